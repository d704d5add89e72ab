"""What every identifier shares: checks, scaling, prediction and free runs."""

import copy
import operator
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bmigym.core.arrays import Array
from bmigym.core.checks import check_choice, check_count
from bmigym.core.threads import one_blas_thread
from bmigym.data.store import Storable
from bmigym.sysid.graph import LagGraph
from bmigym.sysid.records import Records, Signal, Training, split_records, with_past
from bmigym.sysid.recursion import DIVERGED, NOISE, run

if TYPE_CHECKING:
    from bmigym.sysid.stream import Stream

MAX_LAG = 2_000
MAX_STEPS = 10_000
SCORINGS = ("rolling", "block")
_MIN_SAMPLES = 10
_NOISE_SETTLING = 512  # samples for a periodic record's prediction errors to forget their start
_SETTLING_SAMPLES = 50_000
_NO_TRACE = np.empty((0, 0))


class UnstableModelError(ValueError):
    """A model's own output grew without bound."""


class Identifier(Storable, ABC):
    """A model of an output `y` driven by inputs `u`.

    `y` is `[samples]`, `[records, samples]` or a list of records of any lengths. `u` has the same
    shape, plus a last axis if there are several inputs. Results have the shape and unit of `y`.
    `periodic=True` says that each record is a whole number of periods in steady state, so that its
    end is its own past.

    Attributes
    ----------
    mean_, scale_ : [1 + inputs], the training mean and standard deviation, output first.
    origin_ : [1 + inputs]. `graph_` works on `(signal - origin_) / scale_`.
    """

    uses_input: ClassVar[bool] = True
    mean_: Array
    scale_: Array
    origin_: Array
    graph_: LagGraph

    @abstractmethod
    def _memory(self) -> int:
        """Samples of the past that one training row needs."""

    @abstractmethod
    def _fit(self, training: Training) -> LagGraph:
        """Learn from standardised signals."""

    @one_blas_thread
    def fit(self, u: Signal | None, y: Signal, periodic: bool = False) -> Self:
        """Learn from the records, and return the model."""
        records = self._records(u, y)
        memory = self._memory()
        shortest = min(len(record) for record in records.values)
        usable = sum(len(record) - memory * (not periodic) for record in records.values)
        if shortest <= memory or usable < _MIN_SAMPLES:
            raise ValueError(
                f"The records are too short: the shortest has {shortest} samples, but this model "
                f"looks back {memory} and needs {_MIN_SAMPLES} more. Give longer records "
                "([samples] or [records, samples]) or smaller lags."
            )
        mean, scale = _mean_and_scale(records.values)
        # A copy learns, so that a failed fit leaves this model as it was.
        fresh = copy.copy(self)
        fresh.mean_, fresh.scale_, fresh.origin_ = mean, scale, mean
        fresh.graph_ = fresh._fit(Training.of(records.values, mean, scale, memory, periodic))
        vars(self).update(vars(fresh))
        return self

    def predict(
        self,
        u: Signal | None,
        y: Signal,
        steps: int = 1,
        periodic: bool = False,
        scoring: str = "rolling",
    ) -> Any:
        """Predict each sample `k` from inputs up to `k` and measured outputs up to `k - steps`.

        `scoring="block"` instead restarts from measured outputs every `steps` samples, which mixes
        errors of 1 to `steps` steps and so flatters a model. A record that is not periodic is taken
        to have rested at its first values, so leave the first `memory + steps` samples unscored.
        """
        check_count("steps", steps, 1, MAX_STEPS)
        check_choice("scoring", scoring, SCORINGS)
        records = self._matching(self._records(u, y))
        lead = self.memory + steps + _NOISE_SETTLING * (periodic and self.graph_.reads(NOISE))
        outputs = []
        for index, record in enumerate(records.values):
            output, bounded = self._run(
                record, lead, periodic, lead + len(record), steps, scoring == "block"
            )
            outputs.append(output[lead:])
            if not bounded:
                self._check_stable(f"{steps}-step prediction", index, record, outputs[-1])
        return records.shaped(outputs)

    def simulate(self, u: Signal, periodic: bool = False, initial: Signal | None = None) -> Any:
        """Run freely on the model's own output, or raise `UnstableModelError`.

        A periodic run is repeated until it settles. Otherwise the output begins with `initial`,
        `[samples]` or `[records, samples]`, or else starts from its training mean.
        """
        if periodic and initial is not None:
            raise ValueError(
                "A periodic run has no start. Give periodic=True or initial, not both."
            )
        graph = self.fitted_graph()
        records = Records.of_inputs(u, graph.inputs or 1)
        if not self.uses_input:
            records = Records([record[:, :1].copy() for record in records.values], records.shape)
        starts = _starts(initial, self._matching(records))
        outputs, lead = [], graph.memory
        for index, (record, start) in enumerate(zip(records.values, starts, strict=True)):
            record[:, 0] = self.mean_[0]
            record[: len(start), 0] = start
            if periodic:
                output, bounded = self._settle(record)
            else:
                output, bounded = self._run(record, lead, False, lead + len(start))
            outputs.append(output[-len(record) :])
            outputs[-1][: len(start)] = start
            if not bounded:
                self._check_stable("free run", index, record, outputs[-1])
        return records.shaped(outputs)

    def stream(
        self, batch: int | None = None, horizon: int = 1, limit: float | None = None
    ) -> "Stream":
        """A predictor that takes one sample at a time, for use in a loop."""
        from bmigym.sysid.stream import Stream

        return Stream(self, batch, horizon, limit)

    @property
    def inputs(self) -> int:
        """How many inputs the fitted model takes."""
        return self.fitted_graph().inputs

    @property
    def memory(self) -> int:
        """How many samples the fitted model looks back."""
        return self.fitted_graph().memory

    def fitted_graph(self) -> LagGraph:
        if not hasattr(self, "graph_"):
            raise ValueError(f"This {type(self).__name__} is not fitted. Call fit(u, y) first.")
        return self.graph_

    @property
    def units(self) -> Array:
        """`origin_` and `scale_`, as `[2, 1 + inputs]`."""
        return np.array([self.origin_, self.scale_])

    def standardise(self, record: Array) -> Array:
        """`[samples, 1 + inputs]` in the graph's units."""
        return (record - self.origin_) / self.scale_

    def __repr__(self) -> str:
        settings = (f"{name}={value!r}" for name, value in self._state().items() if name[-1] != "_")
        return f"{type(self).__name__}({', '.join(settings)})"

    def _records(self, u: Signal | None, y: Signal) -> Records:
        if u is None and self.uses_input:
            raise ValueError('u is None. For a model with no input, use make_identifier("ar").')
        return Records.of(u if self.uses_input else None, y)

    def _matching(self, records: Records) -> Records:
        if records.inputs != self.inputs:
            raise ValueError(
                f"u has {records.inputs} inputs, but this model was fitted on {self.inputs}."
            )
        return records

    def _run(
        self,
        record: Array,
        lead: int,
        periodic: bool,
        known: int,
        steps: int = 1,
        blocks: bool = False,
    ) -> tuple[Array, bool]:
        """Predictions for `lead` samples of the past and `record`, and whether all are small."""
        graph, predicted = self.graph_, np.zeros(lead + len(record))
        schedule = graph.memory, known, steps, lead if blocks else -1
        if periodic:
            record, lead = with_past(record, lead), 0
        state = graph.new_rings(1, steps)[0], record, self.units, lead
        return predicted, run(*graph.program, *state, *schedule, predicted, _NO_TRACE)

    def _settle(self, record: Array) -> tuple[Array, bool]:
        tail = max(self.memory, 1)
        lead = 2 * tail + 256
        while True:
            output, bounded = self._run(record, lead, True, self.memory)
            with np.errstate(invalid="ignore"):  # A run that diverged is reported afterwards.
                drift = np.abs(output[lead - tail : lead] - output[-tail:]).max()
            if not drift > 1e-10 * self.scale_[0] or lead > _SETTLING_SAMPLES:
                return output, bounded
            lead *= 4

    def _check_stable(self, what: str, index: int, record: Array, output: Array) -> None:
        # A stable model may answer a large signal with a large output.
        limit = DIVERGED * max(1.0, np.abs(self.standardise(record)).max()) * self.scale_[0]
        if not (bounded := np.abs(output - self.origin_[0]) < limit).all():
            raise UnstableModelError(
                f"The {what} is unstable: it diverges by sample {bounded.argmin()} of record "
                f"{index}. Use fewer terms or a lower degree, or fit on inputs that cover this "
                "one's range and bandwidth."
            )


def check_lags(input_lags: int, output_lags: int, delay: int = 0) -> None:
    """Require sensible largest lags, and a shortest input lag within them."""
    check_count("input_lags", input_lags, 0, MAX_LAG)
    check_count("output_lags", output_lags, 0, MAX_LAG)
    check_count("delay", delay, 0, input_lags)


def _mean_and_scale(records: list[Array]) -> tuple[Array, Array]:
    samples = sum(map(len, records))
    columns = np.concatenate(records, out=np.empty((records[0].shape[1], samples)).T).T
    mean = columns.sum(axis=1) / samples
    columns -= mean[:, None]
    scale = np.sqrt(np.vecdot(columns, columns) / samples)
    if (constant := scale <= 1e-13 * np.abs(mean)).any():
        index = constant.argmax()
        name = "y" if index == 0 else "u" if len(mean) == 2 else f"Input {index - 1} of u"
        raise ValueError(
            f"{name} is constant at {mean[index]:g}, so nothing can be learned from it. "
            "Check that it is the right signal, or leave it out."
        )
    return mean, scale


def _starts(initial: Any, records: Records) -> list[Array]:
    if initial is None:
        return [np.empty(0)] * len(records.values)
    count = len(records.values)
    if count > 1 and np.iterable(initial) and np.ndim(next(iter(initial), 0)):
        starts = [split_records("initial", start)[0][0] for start in initial]
    else:
        starts = split_records("initial", np.atleast_1d(initial))[0] * count
    if len(starts) != count or any(map(operator.gt, map(len, starts), map(len, records.values))):
        raise ValueError(
            f"initial must hold the first outputs of each of the {count} records, and be "
            "no longer than they are."
        )
    return starts
