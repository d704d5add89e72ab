"""Prediction one sample at a time."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from bmigym.core.arrays import Array
from bmigym.core.bound import BoundKernel
from bmigym.core.checks import check_count, check_positive, finite_array
from bmigym.core.jit import kernel
from bmigym.sysid.graph import LagGraph
from bmigym.sysid.recursion import (
    DIVERGED,
    MAX_STEPS,
    Program,
    UnstableModelError,
    drive,
    observe,
    respond,
    run_ahead,
    standard,
)

_BAD_INPUT, _OUT_OF_RANGE = 1, 2


class Fitted(Protocol):
    """What a stream needs of a fitted `Identifier`."""

    mean_: Array

    @property
    def units(self) -> Array: ...

    def fitted_graph(self) -> LagGraph: ...


class _Buffers(NamedTuple):
    """What a stream's kernels work on. The output is held within `allowed`, in standard units."""

    rings: Array
    units: Array
    allowed: Array
    clock: Array
    u: Array
    y: Array


class Stream:
    """A fitted model in a loop: `step(u)` predicts a sample, and `observe(y)` corrects it.

    `Identifier.stream` makes one.

    Without `observe` it runs freely. With `batch`, every argument and result gains a first axis of
    that length. `horizon` is the longest `forecast`. It starts at rest at the training means.

    A diverging output is an error, unless `limit` is given: the output then saturates that many
    training standard deviations from its mean, and `saturated` says whether the last step did.
    """

    def __init__(
        self,
        model: Fitted,
        batch: int | None = None,
        horizon: int = 1,
        limit: float | None = None,
    ) -> None:
        check_count("batch", 1 if batch is None else batch)
        check_count("horizon", horizon, 1, MAX_STEPS)
        if limit is not None:
            check_positive("limit", limit)
        graph, mean, units = model.fitted_graph(), model.mean_, model.units
        self.batch, self.horizon, self.limit, self.saturated = batch, horizon, limit, False
        self._program, self._memory, self._mean = graph.program, graph.memory, mean
        middle, reach = (mean[0] - units[0, 0]) / units[1, 0], limit or DIVERGED
        self._u, self._y = np.zeros((batch or 1, graph.inputs)), np.zeros(batch or 1)
        self._buffers = _Buffers(
            rings=graph.new_rings(batch or 1, horizon),
            units=units,
            allowed=np.array([middle - reach, middle + reach]),
            clock=np.array([graph.memory]),
            u=self._u,
            y=self._y,
        )
        self._step = BoundKernel(_step, self._program, self._buffers)
        self._observe = BoundKernel(_observe, self._program.width, self._buffers)
        self.reset()

    def reset(self, rows: ArrayLike | None = None) -> None:
        """Forget the past, of all the batch or of the indices in `rows`."""
        chosen = np.arange(len(self._y))[slice(None) if rows is None else np.asarray(rows)]
        _rest(self._program, self._buffers, np.atleast_1d(chosen), self._memory, self._mean)

    def step(self, u: Any = 0.0) -> Any:
        """Take the next sample's input, a number or `[inputs]`, and predict its output."""
        if self.batch is None and isinstance(u, float) and self._u.size <= 1:
            self._u.fill(u)
        elif self._u.size:
            self._u[:] = _reshaped("u", u, self._u.shape)
        fault = self._step()
        if fault == _BAD_INPUT:
            finite_array("u", self._u)
        self.saturated = fault == _OUT_OF_RANGE
        if self.saturated and self.limit is None:
            raise UnstableModelError(
                "The model is unstable: its output has diverged. Keep the input within the range "
                "and bandwidth that it was fitted on, or use fewer terms, and start again."
            )
        return self._y.item() if self.batch is None else self._y.copy()

    def observe(self, y: Any) -> None:
        """Take the measured output of the sample that `step` last predicted."""
        plain = self.batch is None and isinstance(y, float)
        self._y[:] = y if plain else _reshaped("y", y, self._y.shape)
        if not self._observe():
            finite_array("y", self._y)

    def forecast(self, plans: ArrayLike) -> Array:
        """The outputs that each plan of future inputs would give; the stream does not move.

        `plans [plans, samples]`, with a last axis for several inputs, gives `[plans, samples]`.
        A plan that makes the model diverge gives infinity from there on.
        """
        u = finite_array("plans", plans)
        batch, inputs = self._u.shape
        u = u[None] if self.batch is None else u
        u = u[..., None][..., :inputs] if u.ndim == 3 else u
        if u.ndim != 4 or u.shape[::3] != (batch, inputs) or u.shape[2] > self.horizon:
            raise ValueError(
                f"plans has shape {np.shape(plans)}, but needs [plans, samples], after the batch "
                f"and before the inputs if any, with at most horizon={self.horizon} samples."
            )
        outputs = np.empty(u.shape[:3])
        buffers = self._buffers
        run_ahead(self._program, buffers.rings, buffers.clock[0], u.copy(), buffers.units, outputs)
        return outputs[0] if self.batch is None else outputs


def _reshaped(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Array:
    array = np.asarray(values, dtype=float)
    if array.size != math.prod(shape) or (array.ndim == 2 and len(array) != shape[0]):
        raise ValueError(f"{name} has shape {array.shape}, but this stream needs {shape}.")
    return array.reshape(shape)


@kernel(allocates=False)
def _rest(program: Program, buffers: _Buffers, rows: Array, memory: int, mean: Array) -> None:
    for row in rows:
        ring = buffers.rings[row]
        ring[:] = 0.0
        for k in range(buffers.clock[0] - memory, buffers.clock[0]):
            drive(program, ring, k, mean[1:], buffers.units)
            observe(program.width, ring, k, standard(mean[0], buffers.units, 0), False)


@kernel(allocates=False)
def _step(program: Program, buffers: _Buffers) -> int:
    """Fills `y`, moves the clock on, and returns any fault."""
    for value in buffers.u.flat:
        if not math.isfinite(value):
            return _BAD_INPUT
    k, units, fault = buffers.clock[0], buffers.units, 0
    lowest, highest = buffers.allowed[0], buffers.allowed[1]
    for row in range(len(buffers.rings)):
        ring = buffers.rings[row]
        drive(program, ring, k, buffers.u[row], units)
        value = respond(program, ring, k)
        if not lowest < value < highest:
            fault, value = _OUT_OF_RANGE, lowest if value < highest else highest
            observe(program.width, ring, k, value, False)
        buffers.y[row] = value * units[1, 0] + units[0, 0]
    buffers.clock[0] += 1
    return fault


@kernel(allocates=False)
def _observe(width: int, buffers: _Buffers) -> bool:
    for value in buffers.y:
        if not math.isfinite(value):
            return False
    for row in range(len(buffers.rings)):
        measured = standard(buffers.y[row], buffers.units, 0)
        observe(width, buffers.rings[row], buffers.clock[0] - 1, measured, True)
    return True
