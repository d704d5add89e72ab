"""A displacement sensor's record, from a table or an array file."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bmigym.biomech.meshes.mesh import checked_displacements
from bmigym.core.arrays import Array
from bmigym.core.checks import check_positive, finite_array
from bmigym.core.files import PathLike
from bmigym.data.read.clocks import TIME_NAMES, read_clock
from bmigym.data.read.names import listed
from bmigym.data.read.source import Reference, Source
from bmigym.data.read.units import UnitError

_WORD = "(?:d|u|disp|displacement|sensor|pos|position)?"
_GAP = 5.0  # A step this many times the usual one is a break in the record.
_NEARBY = 4  # Steps on each side, which say what is usual where the rate has dropped.


@dataclass(frozen=True, eq=False)
class Trace:
    """`displacements` `[n, 3]` in metres at rising `times` `[n]` in seconds.

    `notes` says what was taken from a file, and how.
    """

    times: Array
    displacements: Array
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        times = finite_array("times", self.times)
        loads, _ = checked_displacements(self.displacements)
        if times.shape != (len(loads),) or len(times) < 2:
            raise ValueError("A trace needs at least two samples, and one time for each.")
        if (backwards := np.diff(times) <= 0).any():
            raise ValueError(
                f"Time does not rise at data row {backwards.argmax() + 2}. Sort the rows, remove "
                "repeats, or save the times with more digits."
            )
        object.__setattr__(self, "times", times)
        object.__setattr__(self, "displacements", loads)

    @property
    def durations(self) -> Array:
        """The seconds that each sample stands for. A break in the record counts as one step."""
        steps = np.diff(self.times)
        usual = np.quantile(steps, 0.5, method="lower")
        long = np.flatnonzero(steps > _GAP * usual)
        around = sliding_window_view(np.pad(steps, _NEARBY, constant_values=usual), 2 * _NEARBY + 1)
        nearby = np.median(around[long], axis=1).clip(usual)
        steps[long] = np.where(steps[long] > _GAP * nearby, nearby, steps[long])
        return np.append(steps, usual)

    @classmethod
    def load(
        cls,
        path: PathLike,
        columns: str | Sequence[str] | None = None,
        unit: str | None = None,
        time: str | None = None,
        time_unit: str | None = None,
        rate: float | None = None,
    ) -> Self:
        """Read a table, a workbook or a file of arrays.

        Zero is rest, so subtract a sensor's offset first. A step over five times the usual one, and
        five times those around it, is a break. For a logger that stamps its samples in bursts, give
        `rate`.

        Parameters
        ----------
        path : the file.
        columns : the x, y and z columns, or one `[n, 3]` variable; found by name if left out.
        unit : "m", "cm", "mm", "um" or "nm", unless the names say it, as in `x (um)` or `x_um`.
        time, time_unit : the clock's column and its unit, such as "ms", unless its name says them.
        rate : samples a second, for a file with no clock.

        Returns
        -------
        The trace, in metres and seconds.
        """
        source = Source.read(path)
        try:
            loads, note = _displacements(source, columns, unit)
            times, clock_note = _times(source, len(loads), time, time_unit, rate)
            return cls(times, loads, (note, clock_note))
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None


def _displacements(
    source: Source, columns: str | Sequence[str] | None, unit: str | None
) -> tuple[Array, str]:
    chosen = _find_axes(source) if columns is None else source.resolve(columns, "columns")
    arrays = [source.numbers(reference) for reference in chosen]
    if len(arrays) == 3 and len({array.size for array in arrays}) == 1:
        values = np.column_stack([array.ravel() for array in arrays])
    elif len(arrays) == 1 and arrays[0].ndim == 2 and 3 in arrays[0].shape:
        values = arrays[0] if arrays[0].shape[1] == 3 else arrays[0].T
    else:
        raise ValueError(
            "It is not plain which are the x, y and z displacements. Name three columns of equal "
            "length, or one [n, 3] variable, with columns (--columns), from: "
            f"{listed(source.arrays)}."
        )
    for reference in chosen:
        _refuse_speed(source, reference.name)
    units = [source.unit_of(each.name, "length", unit, "unit") for each in chosen]
    names, symbols = listed(map(str, chosen)), listed(dict.fromkeys(u.symbol for u in units))
    _refuse_gaps(values, names)
    return values * [u.scale for u in units], f"Displacement from {names}, in {symbols}."


def _find_axes(source: Source) -> list[Reference]:
    """Columns named for x, y and z, or else every matrix with a side of three."""
    found = [source.named(f"{_WORD}{axis}{_WORD}") for axis in "xyz"]
    if all(len(names) == 1 for names in found):
        return [Reference(name) for (name,) in found]
    matrices = [name for name, a in source.arrays.items() if len(a.shape) == 2 and 3 in a.shape]
    return [Reference(matrices[0])] if len(matrices) == 1 else []


def _times(
    source: Source, count: int, time: str | None, unit: str | None, rate: float | None
) -> tuple[Array, str]:
    if rate is not None:
        if time is not None:
            raise ValueError("Give time or rate, not both.")
        check_positive("rate", rate, unit="Hz")
        return np.arange(count) / rate, f"Time from the given rate, {rate:g} Hz."
    try:
        name = source.choose("time", time, TIME_NAMES).name
    except ValueError as error:
        raise ValueError(f"{error} Or give the samples a second as rate (--rate).") from None
    times, taken = read_clock(source, name, unit)
    _refuse_gaps(times, name)
    return times, f"Time from {name}, in {taken.symbol}."


def _refuse_speed(source: Source, name: str) -> None:
    """The `unit` option settles a name that is unclear, but not one that is plainly a speed."""
    with contextlib.suppress(UnitError):
        if source.stated_unit(name, "length"):
            return
    with contextlib.suppress(UnitError):
        if source.stated_unit(name, "speed"):
            raise ValueError(
                f"{name!r} is a speed. Name the displacements with columns (--columns)."
            )


def _refuse_gaps(values: Array, names: str) -> None:
    missing = ~np.isfinite(values.reshape(len(values), -1)).all(axis=1)
    if missing.any():
        raise ValueError(
            f"{names}: {missing.sum():,} rows lack a number, the first at data row "
            f"{missing.argmax() + 1}. Remove those rows; the clock keeps the rest in place."
        )
