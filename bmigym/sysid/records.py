"""Input-output records: the shapes that users pass, and the layout that fitting reads."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from bmigym.core.arrays import Array
from bmigym.core.checks import finite_array
from bmigym.sysid.recursion import FIRST_INPUT, ONE, OUTPUT

Signal: TypeAlias = ArrayLike  # also a list of records of unequal lengths


@dataclass(frozen=True)
class Records:
    """Checked records, each `[samples, 1 + inputs]` with the output first.

    `shape` is that of the caller's output array, or None for a list of unequal records.
    """

    values: list[Array]
    shape: tuple[int, ...] | None = None

    @classmethod
    def of(cls, u: Signal | None, y: Signal) -> "Records":
        """Pair `y`, `[samples]` or `[records, samples]`, with `u`, which may add an input axis."""
        outputs, shape = split_records("y", y)
        if u is None:
            return cls([np.array(output[:, None]) for output in outputs], shape)
        if shape is None or _is_ragged(u):
            inputs = [finite_array("u", record) for record in _as_sequence(u)]
        else:
            array = finite_array("u", u)
            alone = len(outputs) == 1 and (array.ndim == 1 or array.shape[:1] != (1,))
            inputs = [array] if alone else [*array]
        wanted = [len(output) for output in outputs]
        found = [len(record) if record.ndim in (1, 2) else 0 for record in inputs]
        if found != wanted or len({record.shape[1:] for record in inputs}) > 1:
            raise ValueError(
                f"u has {_describe(u)} and y has {_describe(y)}, but they must have equal "
                "lengths: [samples] or [records, samples], with a last axis on u for several "
                "inputs. Trim or transpose one of them."
            )
        return cls([*map(_side_by_side, outputs, inputs)], shape)

    @classmethod
    def of_inputs(cls, u: Signal, inputs: int) -> "Records":
        """Records of `inputs` inputs, with zero in place of the output."""
        if _is_ragged(u):
            return cls.of(u, [np.zeros(np.shape(record)[:1]) for record in _as_sequence(u)])
        array = finite_array("u", u)
        has_input_axis = inputs > 1 or array.ndim == 3
        if has_input_axis and (array.ndim < 2 or array.shape[-1] != inputs):
            raise ValueError(
                f"u has shape {array.shape}, but this model needs a last axis of {inputs} inputs."
            )
        shape = array.shape[:-1] if has_input_axis else array.shape
        if len(shape) not in (1, 2) or not array.size:
            raise ValueError(
                f"u has shape {array.shape}, but needs [samples] or [records, samples]."
            )
        count = 1 if shape[1:] in ((), (1,)) else shape[0]
        driving = array.reshape(count, -1, array.shape[-1] if has_input_axis else 1)
        values = np.zeros((*driving.shape[:2], 1 + driving.shape[2]))
        values[..., 1:] = driving
        return cls([*values], shape)

    @property
    def inputs(self) -> int:
        return self.values[0].shape[1] - 1

    def shaped(self, outputs: list[Array]) -> Any:
        """One array a record, in the form that the caller used."""
        if self.shape is None:
            return outputs
        return (outputs[0] if len(outputs) == 1 else np.stack(outputs)).reshape(self.shape)


def u_and_y(records: Sequence[Array]) -> tuple[list[Array] | None, list[Array]]:
    """Part `Records.values` again. With no inputs, `u` is None."""
    inputs = [record[:, 1:] for record in records] if records[0].shape[1] > 1 else None
    return inputs, [record[:, 0] for record in records]


def split_records(name: str, signal: Signal) -> tuple[list[Array], tuple[int, ...] | None]:
    """The 1-D records of one signal, and its shape if it is an array. A column is one record."""
    if _is_ragged(signal):
        records, shape = [finite_array(name, record) for record in _as_sequence(signal)], None
    else:
        array = finite_array(name, signal)
        several = array.ndim > 1 and array.shape[1:] != (1,)
        records, shape = [*array] if several else [array.ravel()], array.shape
    if shape == () or not records or any(one.ndim != 1 or not one.size for one in records):
        raise ValueError(
            f"{name} has {_describe(signal)}, but needs [samples], [records, samples] or a list "
            "of records, none of them empty."
        )
    return records, shape


def signal_names(inputs: int, names: Sequence[str] | None = None) -> Sequence[str]:
    """The output's name, then each input's: `names`, or else y and u, or y, u0, u1 and so on."""
    if names is None:
        return ["y", "u"] if inputs == 1 else ["y", *(f"u{index}" for index in range(inputs))]
    if len(names) != inputs + 1:
        raise ValueError(f"names needs {inputs + 1} entries: the output, then each input.")
    return names


def with_past(record: Array, samples: int) -> Array:
    """A periodic `record` after `samples` of its past, which is its own end."""
    return np.concatenate([record[np.arange(-samples, 0) % len(record)], record])


@dataclass(frozen=True)
class Training:
    """Records end to end, as `signals [signal, time]` in a graph's numbering.

    `spans`, one a record, bound the samples that have `memory` samples of their own record behind
    them, so no regressor reaches across a boundary.
    """

    signals: Array
    spans: list[tuple[int, int]]
    memory: int

    @classmethod
    def of(
        cls, records: list[Array], mean: Array, scale: Array, memory: int, periodic: bool
    ) -> "Training":
        """Standardise `records`, each `[samples, 1 + inputs]`, by `mean` and `scale`."""
        if periodic:
            records = [with_past(record, memory) for record in records]
        edges = [0, *itertools.accumulate(map(len, records))]
        signals = np.zeros((FIRST_INPUT + len(mean) - 1, edges[-1]))
        signals[ONE] = 1
        for column, signal in enumerate((OUTPUT, *range(FIRST_INPUT, len(signals)))):
            values = np.concatenate([record[:, column] for record in records])
            signals[signal] = (values - mean[column]) / scale[column]
        spans = [(start + memory, stop) for start, stop in itertools.pairwise(edges)]
        return cls(signals, spans, memory)

    @property
    def inputs(self) -> range:
        """The inputs' signal numbers."""
        return range(FIRST_INPUT, len(self.signals))

    @functools.cached_property
    def rows(self) -> Array:
        """The times of all usable samples."""
        return np.concatenate([np.arange(start, stop) for start, stop in self.spans])

    def lagged(self, signal: int, lags: ArrayLike, rows: Array) -> Array:
        """`[rows, lags]` of one signal's past."""
        return self.signals[signal][rows[:, None] - np.asarray(lags, dtype=int)]


def _side_by_side(output: Array, inputs: Array) -> Array:
    inputs = inputs.reshape(len(output), -1)
    record = np.empty((len(output), 1 + inputs.shape[1]))
    record[:, 0], record[:, 1:] = output, inputs
    return record


def _is_ragged(signal: Any) -> bool:
    if not isinstance(signal, list | tuple) or not signal or np.ndim(signal[0]) == 0:
        return False
    return len({np.shape(record) for record in signal}) > 1


def _as_sequence(signal: Any) -> Sequence[Any]:
    return signal if isinstance(signal, list | tuple) else [*np.atleast_1d(signal)]


def _describe(signal: Any) -> str:
    if not _is_ragged(signal):
        return f"shape {np.shape(signal)}"
    shapes = [str(np.shape(record)) for record in signal[:6]]
    return f"{len(signal)} records of shapes {', '.join(shapes)}{', ...' * (len(signal) > 6)}"
