"""Prediction one sample at a time."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bmigym.core.arrays import Array
from bmigym.core.checks import check_count, check_positive, finite_array
from bmigym.core.jit import kernel
from bmigym.sysid.identifier import MAX_STEPS, UnstableModelError
from bmigym.sysid.recursion import DIVERGED, drive, observe, respond, run_ahead, standard

if TYPE_CHECKING:
    from bmigym.sysid.identifier import Identifier

_BAD_INPUT, _OUT_OF_RANGE = 1, 2


class Stream:
    """A fitted model in a loop: `step(u)` predicts a sample, and `observe(y)` corrects it.

    Without `observe` it runs freely. With `batch`, every argument and result gains a first axis of
    that length. `horizon` is the longest `forecast`. It starts at rest at the training means.

    A diverging output is an error, unless `limit` is given: the output then saturates that many
    training standard deviations from its mean, and `saturated` says whether the last step did.
    """

    def __init__(
        self,
        model: "Identifier",
        batch: int | None = None,
        horizon: int = 1,
        limit: float | None = None,
    ) -> None:
        check_count("batch", 1 if batch is None else batch)
        check_count("horizon", horizon, 1, MAX_STEPS)
        if limit is not None:
            check_positive("limit", limit)
        graph = model.fitted_graph()
        self.batch, self.horizon, self.limit, self.saturated = batch, horizon, limit, False
        self._program, self._memory = graph.program, graph.memory
        self._mean, self._units = model.mean_, model.units
        middle, reach = float(model.standardise(model.mean_)[0]), limit or DIVERGED
        self._allowed = middle - reach, middle + reach
        self._rings = graph.new_rings(batch or 1, horizon)
        self._u = np.zeros((batch or 1, graph.inputs))
        self._y = np.zeros(batch or 1)
        self._time = graph.memory
        self.reset()

    def reset(self, rows: ArrayLike | None = None) -> None:
        """Forget the past, of all the batch or of the indices in `rows`."""
        chosen = np.arange(len(self._y))[slice(None) if rows is None else np.asarray(rows)]
        times = (self._time - self._memory, self._time)
        _rest(*self._program, self._rings, np.atleast_1d(chosen), *times, self._mean, self._units)

    def step(self, u: Any = 0.0) -> Any:
        """Take the next sample's input, a number or `[inputs]`, and predict its output."""
        if self.batch is None and isinstance(u, float) and self._u.size <= 1:
            self._u.fill(u)
        elif self._u.size:
            self._u[:] = _reshaped("u", u, self._u.shape)
        fault = _step(
            *self._program, self._rings, self._time, self._units, *self._allowed, self._u, self._y
        )
        if fault == _BAD_INPUT:
            finite_array("u", self._u)
        self.saturated = fault == _OUT_OF_RANGE
        if self.saturated and self.limit is None:
            raise UnstableModelError(
                "The model is unstable: its output has diverged. Keep the input within the range "
                "and bandwidth that it was fitted on, or use fewer terms, and start again."
            )
        self._time += 1
        return self._y.item() if self.batch is None else self._y.copy()

    def observe(self, y: Any) -> None:
        """Take the measured output of the sample that `step` last predicted."""
        plain = self.batch is None and isinstance(y, float)
        self._y[:] = y if plain else _reshaped("y", y, self._y.shape)
        if not _observe(self._program.nodes, self._rings, self._time - 1, self._units, self._y):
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
        run_ahead(*self._program, self._rings, self._time, u.copy(), self._units, outputs)
        return outputs[0] if self.batch is None else outputs


def _reshaped(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Array:
    array = np.asarray(values, dtype=float)
    if array.size != math.prod(shape) or (array.ndim == 2 and len(array) != shape[0]):
        raise ValueError(f"{name} has shape {array.shape}, but this stream needs {shape}.")
    return array.reshape(shape)


@kernel(allocates=False)
def _rest(
    coefficients: Array,
    reach: Array,
    nodes: Array,
    split: int,
    rings: Array,
    rows: Array,
    start: int,
    stop: int,
    mean: Array,
    units: Array,
) -> None:
    for row in rows:
        ring = rings[row]
        ring[:] = 0.0
        for k in range(start, stop):
            drive(coefficients, reach, nodes, split, ring, k, mean[1:], units)
            observe(nodes, ring, k, standard(mean[0], units, 0), False)


@kernel(allocates=False)
def _step(
    coefficients: Array,
    reach: Array,
    nodes: Array,
    split: int,
    rings: Array,
    k: int,
    units: Array,
    lowest: float,
    highest: float,
    u: Array,
    y: Array,
) -> int:
    """Fills `y`, held from `lowest` to `highest` in standard units, and returns any fault."""
    for value in u.flat:
        if not math.isfinite(value):
            return _BAD_INPUT
    fault = 0
    for row in range(len(rings)):
        drive(coefficients, reach, nodes, split, rings[row], k, u[row], units)
        value = respond(coefficients, reach, nodes, split, rings[row], k)
        if not lowest < value < highest:
            fault, value = _OUT_OF_RANGE, lowest if value < highest else highest
            observe(nodes, rings[row], k, value, False)
        y[row] = value * units[1, 0] + units[0, 0]
    return fault


@kernel(allocates=False)
def _observe(nodes: Array, rings: Array, k: int, units: Array, y: Array) -> bool:
    for value in y:
        if not math.isfinite(value):
            return False
    for row in range(len(rings)):
        observe(nodes, rings[row], k, standard(y[row], units, 0), True)
    return True
