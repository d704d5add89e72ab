"""Several outputs: a model for each, run side by side."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from bmigym.core.arrays import Array
from bmigym.core.checks import check_count, check_type
from bmigym.core.jit import kernel
from bmigym.sysid.graph import LagGraph
from bmigym.sysid.identifier import Identifier, each_input
from bmigym.sysid.models.polynomial import AR, ARX, Polynomial
from bmigym.sysid.records import Records, Signal, Training, signal_names
from bmigym.sysid.recursion import (
    DIVERGED,
    Program,
    Schedule,
    drive,
    forecast_times,
    observe,
    respond,
    standard,
)

if TYPE_CHECKING:
    import pandas as pd

MAX_OUTPUTS = 256


class MultiOutput(Identifier):
    """A copy of `model` for each of several outputs. `y` gains a last axis of that length.

    A polynomial, ARX or AR model that is fitted one step ahead also reads the other outputs' past,
    up to `output_lags`, so one output can drive another. Any other model reads only the inputs and
    its own past.

    Parameters
    ----------
    model : an unfitted identifier.
    outputs : how many there are.

    Attributes
    ----------
    models_ : the fitted model of each output. Its inputs are `u`, then any other outputs.
    """

    models_: list[Identifier]

    def __init__(self, model: Identifier, outputs: int) -> None:
        check_type("model", model, Identifier, "Pass what make_identifier returns.")
        check_count("outputs", outputs, 2, MAX_OUTPUTS)
        self.model, self.outputs, self.objective = model, outputs, model.objective

    def fit(self, u: Signal | None, y: Signal, periodic: bool = False) -> Self:
        records = self.records(u, y)
        template, models = self._template(records.inputs), []
        for columns in self._columns(records.inputs):
            own = Records([record[:, columns] for record in records.values])
            models.append(copy.copy(template).fit(own.u, own.y, periodic))
        samples = np.concatenate(records.values)
        self.models_, self.scale_ = models, samples.std(axis=0)
        self.mean_ = self.origin_ = samples.mean(axis=0)
        return self

    def records(self, u: Signal | None, y: Signal) -> Records:
        return Records.of(u if self.model.uses_input else None, y, self.outputs)

    def table(self, names: Sequence[str] | None = None) -> "pd.DataFrame":
        """Each polynomial's `table`, under its output's name. `names`: outputs, then inputs."""
        import pandas as pd

        tables = {own[0]: model.table(own) for model, own in self._polynomials(names)}
        return pd.concat(tables, names=["output", None])

    def equation(self, names: Sequence[str] | None = None, digits: int = 5) -> str:
        """Each polynomial as text. `names` are the outputs', then the inputs'."""
        return "\n\n".join(model.equation(own, digits) for model, own in self._polynomials(names))

    @property
    def inputs(self) -> int:
        self._fitted()
        return len(self.mean_) - self.outputs

    @property
    def memory(self) -> int:
        return max(model.memory for model in self._fitted())

    def fitted_graph(self) -> LagGraph:
        raise ValueError("This needs a model of one output. Pass one of models_.")

    def __str__(self) -> str:
        has_equation = hasattr(self, "models_") and isinstance(self.model, Polynomial)
        return self.equation() if has_equation else repr(self)

    @property
    def _coupled(self) -> bool:
        model = self.model
        return (
            isinstance(model, Polynomial)
            and model.objective == "one-step"
            and model.output_lags > 0
        )

    def _columns(self, inputs: int) -> Array:
        """`[outputs, signals]`: the columns of a record that each model reads, its output first."""
        every, driving = range(self.outputs), range(self.outputs, self.outputs + inputs)
        others = [[other for other in every if other != own and self._coupled] for own in every]
        return np.array([[own, *driving, *others[own]] for own in every])

    def _template(self, inputs: int) -> Identifier:
        """`model`, with lags for the other outputs after those for the inputs."""
        model = copy.copy(self.model)
        if not (self._coupled and isinstance(model, Polynomial)):
            return model
        if isinstance(model, AR):
            model = ARX(0, model.output_lags, noise_lags=model.noise_lags)
        others = self.outputs - 1
        longest = each_input("input_lags", model.input_lags, inputs) + [model.output_lags] * others
        model.input_lags, model.delay = (
            longest,
            each_input("delay", model.delay, inputs) + [1] * others,
        )
        return model

    def _fitted(self) -> list[Identifier]:
        if not hasattr(self, "models_"):
            raise ValueError("This model is not fitted. Call fit(u, y) first.")
        return self.models_

    def _polynomials(self, names: Sequence[str] | None) -> list[tuple[Polynomial, list[str]]]:
        names, found = signal_names(self.inputs, names, self.outputs), []
        for model, columns in zip(self.models_, self._columns(self.inputs), strict=True):
            if not isinstance(model, Polynomial):
                raise ValueError(f"A {type(model).__name__} model has no equation to show.")
            found.append((model, [names[column] for column in columns]))
        return found

    def _memory(self) -> int:
        return self.model.reach

    def _fit(self, training: Training) -> LagGraph:
        raise TypeError("Each output's own model is fitted, by `fit`.")

    def _has_noise_terms(self) -> bool:
        return any(model._has_noise_terms() for model in self.models_)

    def _estimate_state(self, start: Array) -> None:
        for model, columns in zip(self.models_, self._columns(self.inputs), strict=True):
            model._estimate_state(own := start[:, columns])
            start[:, columns[0]] = own[:, 0]

    def _recur(self, record: Array, schedule: Schedule) -> tuple[Array, bool]:
        graphs = [model.graph_ for model in self.models_]
        size = max(graph.new_rings(1, schedule.steps).size for graph in graphs)
        predicted = np.zeros((schedule.lead + len(record), self.outputs))
        bounded = _run_together(
            tuple(graph.program for graph in graphs),
            np.zeros((self.outputs, size)),
            record,
            self._columns(self.inputs),
            np.array([model.units for model in self.models_]),
            schedule,
            predicted,
        )
        return predicted, bounded


@kernel
def _run_together(
    programs: tuple[Program, ...],
    rings: Array,
    record: Array,
    columns: Array,
    units: Array,
    schedule: Schedule,
    predicted: Array,
) -> bool:
    """`recursion.run` for several models, each of which reads `columns` of the record."""
    outputs, lead, bounded = len(rings), schedule.lead, True
    sample, u = np.empty(record.shape[1]), np.empty(columns.shape[1] - 1)

    def drive_all(time: int) -> None:
        for own in range(outputs):
            for index in range(len(u)):
                u[index] = sample[columns[own, 1 + index]]
            drive(programs[own], rings[own], time, u, units[own])

    def take_sample(time: int) -> None:
        for column in range(len(sample)):
            sample[column] = record[max(time - lead, 0), column]
        drive_all(time)

    for k in range(len(predicted)):
        kept, end = forecast_times(schedule, k, len(predicted))
        for time in range(k, end):
            take_sample(time)  # No model reads another's output until a sample later.
            for own in range(outputs):
                value = respond(programs[own], rings[own], time)
                sample[own] = value * units[own, 1, 0] + units[own, 0, 0]
                if time >= kept:
                    predicted[time, own] = sample[own]
                    bounded &= abs(value) < DIVERGED
            drive_all(time)
        if k < schedule.known:
            take_sample(k)
            for own in range(outputs):
                measured = standard(sample[own], units[own], 0)
                observe(programs[own].width, rings[own], k, measured, k >= schedule.warm)
    return bounded
