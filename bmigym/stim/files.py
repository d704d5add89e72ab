"""Sources, potentials and conductivities from users' files."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from bmigym.core.arrays import Array
from bmigym.core.checks import finite_array
from bmigym.core.files import PathLike
from bmigym.data.names import listed, match_names, plain_name, unit_in_name
from bmigym.data.tables import pick_columns, read_table
from bmigym.data.units import metres_in, seconds_in, stated_unit
from bmigym.data.variables import ARRAY_SUFFIXES, read_variables

_TIME_NAMES = ("t", "time", "times")
_UNITS = {
    "potential": {"v": 1.0, "mv": 1e-3, "uv": 1e-6, "μv": 1e-6},
    "source": {"a/m3": 1.0, "ma/m3": 1e-3, "ma/cm3": 1e3, "ma/mm3": 1e6, "a/mm3": 1e9},
}
_ON_NODE = 0.02  # Of a step: how far rounding in a text file may move a node.


class Samples(NamedTuple):
    """The arguments of a model's `direct` or `inverse`, in SI units."""

    values: Array
    points: Array | None
    times: Array | None


def read_array(path: PathLike, variable: str | None = None) -> Array:
    """The array called `variable` in a MAT, HDF5 or NumPy file, or the file's only grid."""
    if Path(path).suffix.lower() not in ARRAY_SUFFIXES:
        raise ValueError(f"{path} is not a file of arrays. Use one of {listed(ARRAY_SUFFIXES)}.")
    return _pick(read_variables(path), variable, path)


def read_samples(path: PathLike, quantity: str, size: Array, variable: str | None) -> Samples:
    """A "source" or "potential" in a box of `size` (m).

    An array is [x, y, ...], or [times, x, y, ...] beside a vector of times. A table has a row for
    each value, with columns x, y, z and t as needed. Units in its header are converted, and are
    SI otherwise. Rows that fill a regular grid from wall to wall become that grid.
    """
    if Path(path).suffix.lower() in ARRAY_SUFFIXES:
        variables = read_variables(path)
        clock = [variables.pop(name) for name in list(variables) if plain_name(name) in _TIME_NAMES]
        return Samples(_pick(variables, variable, path), None, clock[0] if clock else None)

    units = _UNITS[quantity]
    table = read_table(path).rename(columns=lambda name: _bracketed(name, units))
    names = [str(name) for name in table.columns]
    places = match_names(list("xyz"[: len(size)]), names, "the coordinates")
    clocks = [name for name in names if plain_name(name) in _TIME_NAMES][:1]
    others = [name for name in names if name not in places + clocks]
    if unused := [name for name in others if plain_name(name) in ("y", "z")]:
        raise ValueError(f"{path} has a column {unused[0]!r}, but the size has no side for it.")
    if variable is None and len(others) != 1:
        variable = quantity
    name = match_names(variable or others[0], others, f"the {quantity} (see --variable)")[0]

    def column(name: str, scale_of: Callable[[str], float | None], role: str) -> Array:
        unit = unit_in_name(name)
        scale = 1.0 if unit is None else scale_of(unit)
        if scale is None:
            raise ValueError(f"{unit!r} in column {name!r} is not a known unit of {role}. Use SI.")
        return pick_columns(table, name, role)[:, 0] * scale

    values = column(name, lambda unit: units.get(unit.casefold().replace("^", "")), quantity)
    points = np.column_stack([column(place, metres_in, "length") for place in places])
    if not clocks:
        return _gridded(values, points, size, None)
    times, instant = np.unique(column(clocks[0], seconds_in, "time"), return_inverse=True)
    points, place = np.unique(points, axis=0, return_inverse=True)
    if (
        len(values) != len(times) * len(points)
        or pd.Index(instant * len(points) + place).has_duplicates
    ):
        raise ValueError(
            f"{path} has {len(values):,} rows, but needs one for each of its {len(points):,} "
            f"points at each of its {len(times):,} times."
        )
    by_time = np.empty((len(times), len(points)))
    by_time[instant, place] = values
    return _gridded(by_time, points, size, times)


def _bracketed(name: str, units: dict[str, float]) -> str:
    """`x_mm` as `x (mm)`, which is how columns are matched and their units read."""
    unit = None if unit_in_name(name) else stated_unit(name.replace("^", ""), units)
    return f"{name.replace('^', '')[: -len(unit) - 1]} ({unit})" if unit else name


def _gridded(values: Array, points: Array, size: Array, times: Array | None) -> Samples:
    shape = np.array([len(np.unique(axis)) for axis in points.T])
    steps = points / size * (shape - 1)
    nodes = steps.round().astype(int)
    on_grid = shape.min() > 2 and shape.prod(dtype=float) == len(points)
    if on_grid and (np.abs(steps - nodes.clip(0, shape - 1)) < _ON_NODE).all():
        flat = np.ravel_multi_index(tuple(nodes.T), shape)
        if len(np.unique(flat)) == len(flat):
            return Samples(
                values[..., flat.argsort()].reshape(*values.shape[:-1], *shape), None, times
            )
    return Samples(values, points, times)


def _pick(variables: dict[str, Array], variable: str | None, path: PathLike) -> Array:
    grids = [name for name, array in variables.items() if np.ndim(array) > 1] or list(variables)
    if variable is None and len(grids) != 1:
        raise ValueError(f"{path} holds {listed(grids) or 'nothing'}. Name one with --variable.")
    name = match_names(variable or grids[0], list(variables), "the values")[0]
    return finite_array(f"{name} in {path}", variables[name])
