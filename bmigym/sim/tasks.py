"""Where targets appear and what counts as a hit. `bmigym.sim.cursor.rules` runs these settings."""

import functools
import itertools
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from bmigym.core.arrays import Array
from bmigym.core.checks import (
    check_choice,
    check_count,
    check_keywords,
    check_number,
    check_positive,
)
from bmigym.data.store import Storable
from bmigym.sim.cursor.state import Order
from bmigym.sim.tuning import MAX_DIMS

MAX_TARGETS = 10_000
USUAL_HALF_WIDTH = 0.2  # metres


def whole_bins(seconds: float, bin_width: float) -> int:
    """The nearest number of bins; halves round up.

    >>> whole_bins(0.15, 0.05), whole_bins(0.125, 0.05)
    (3, 3)
    """
    return math.floor(seconds / bin_width + 0.5 + 1e-9)


@dataclass(frozen=True, kw_only=True)
class Task(Storable, ABC):
    """The rules that all cursor tasks share. A new task gives `order` and `layout`.

    A trial succeeds once the cursor has stayed in the target for `hold`, or on a click inside it.
    After a trial that ran out of time, the cursor is put on the missed target, so that every reach
    has its full length.

    Attributes
    ----------
    target_size : metres, the full width of the window.
    target_shape : "square" or "circle".
    hold : seconds.
    time_limit : seconds from the target's onset to the end of the hold.
    recenter : jump to the centre after each trial, in place of a reach back.
    freeze : seconds for which the cursor stays still at a trial's start.
    max_speed : m/s along each axis.
    bin_width : seconds; by default the subject's.
    workspace : metres, the full width of the square that bounds the cursor. By default 0.4, or
        half as wide again as the targets need if that is more.
    dims : the number of dimensions; by default the subject's.
    selection : "dwell" or "click". With no decoder in control, a click task selects by dwell
        while the user clicks, which gives the data to train a click decoder.
    click_pause : seconds after a selection in which clicks are ignored.
    latency : seconds from the features, or the hand, to the screen. The user is not told of it.
    jitter : seconds, the standard deviation of the latency from bin to bin.
    """

    target_size: float = 0.048
    target_shape: str = "square"
    hold: float = 0.5
    time_limit: float = 5.0
    recenter: bool = False
    freeze: float = 0.0
    max_speed: float = 1.0
    bin_width: float | None = None
    workspace: float | None = None
    dims: int | None = None
    selection: str = "dwell"
    click_pause: float = 0.5
    latency: float = 0.0
    jitter: float = 0.0

    def __post_init__(self) -> None:
        check_positive("target_size", self.target_size, 2, "metres")
        check_choice("target_shape", self.target_shape, ("square", "circle"))
        check_number("hold", self.hold, 0, 3600, "seconds")
        check_positive("time_limit", self.time_limit, 3600, "seconds")
        check_choice("recenter", self.recenter, (False, True))
        check_number("freeze", self.freeze, 0, 3600, "seconds")
        check_positive("max_speed", self.max_speed, 100, "m/s")
        if self.dims is not None:
            check_count("dims", self.dims, 1, MAX_DIMS)
        check_choice("selection", self.selection, ("dwell", "click"))
        check_number("click_pause", self.click_pause, 0, 60, "seconds")
        check_number("latency", self.latency, 0, 5, "seconds")
        check_number("jitter", self.jitter, 0, 1, "seconds")
        step = 0.001 if self.bin_width is None else self.bin_width
        check_number("bin_width", step, 0.001, 1, "seconds")
        needed = whole_bins(self.hold, step) + whole_bins(self.freeze, step)
        if needed >= whole_bins(self.time_limit, step):
            raise ValueError(
                f"No trial can succeed: time_limit ({self.time_limit:g} s) must be at least a bin "
                f"longer than hold ({self.hold:g} s) and freeze ({self.freeze:g} s) together."
            )
        pause = whole_bins(self.click_pause, step) if self.selection == "click" else 0
        if pause >= whole_bins(self.time_limit, step):
            raise ValueError(
                f"No click can count: time_limit ({self.time_limit:g} s) must be at least a bin "
                f"longer than click_pause ({self.click_pause:g} s)."
            )
        if self.workspace is not None:
            check_number("workspace", self.workspace, 2 * self.target_range, 10, "metres")

    @property
    @abstractmethod
    def order(self) -> Order:
        """How the next target comes from `layout`."""

    @abstractmethod
    def layout(self) -> Array:
        """[targets, dims + 1]: coordinates and full width in metres, read as `order` says."""

    def candidates(self) -> Array:
        """[targets, dims + 1], as `layout`: all that could be cued, or none if anywhere could."""
        layout = self.layout()
        if self.order == Order.OUT_AND_BACK and not self.recenter:
            return np.vstack(
                [layout, _with_size(np.zeros((1, layout.shape[1] - 1)), layout[0, -1])]
            )
        return layout[:0] if self.order in (Order.ANYWHERE, Order.RELATIVE) else layout

    @property
    def target_range(self) -> float:
        """Metres from the centre to the farthest target's centre, along any axis."""
        return float(np.abs(self.layout()[:, :-1]).max())

    @property
    def half_width(self) -> float:
        """Metres from the centre to the workspace's walls."""
        if self.workspace is not None:
            return self.workspace / 2
        return max(USUAL_HALF_WIDTH, 1.5 * self.target_range)


@dataclass(frozen=True, kw_only=True)
class CenterOut(Task):
    """Out to one of `targets` points on a circle of `radius` metres, and back (Fan et al. 2014).

    Each reach, out or back, is a trial. `angle` turns the whole ring, in radians. In three
    dimensions the targets are the corners of a cube (Taylor et al. 2002), and in one or more than
    three they lie both ways along each axis.
    """

    order = Order.OUT_AND_BACK

    radius: float = 0.08
    targets: int = 8
    angle: float = 0.0

    def __post_init__(self) -> None:
        check_positive("radius", self.radius, 2, "metres")
        check_count("targets", self.targets, 1, MAX_TARGETS)
        check_number("angle", self.angle)
        if self.dims not in (None, 2) and (self.targets, self.angle) != (CenterOut.targets, 0):
            raise ValueError(
                f"targets and angle describe a ring, but the task has {self.dims} dimensions. "
                'Leave them out, or give the points with task="listed".'
            )
        super().__post_init__()

    def layout(self) -> Array:
        shape = self.dims or 2, self.targets, self.angle
        return _centre_out_layout(*shape, self.radius, self.target_size).copy()


@functools.lru_cache  # A calibration asks for it some fifty times.
def _centre_out_layout(dims: int, targets: int, angle: float, radius: float, size: float) -> Array:
    if dims == 2:
        angles = angle + 2 * np.pi * np.arange(targets) / targets
        directions = np.column_stack([np.cos(angles), np.sin(angles)])
    elif dims == 3:
        directions = np.array(list(itertools.product((1, -1), repeat=3))) / math.sqrt(3)
    else:
        directions = np.vstack([np.eye(dims), -np.eye(dims)])
    return _with_size((radius * directions).round(12) + 0.0, size)


@dataclass(frozen=True, kw_only=True)
class RandomTarget(Task):
    """Targets anywhere in a square or cube `extent` metres wide, clear of the one before."""

    order = Order.ANYWHERE

    extent: float = 0.16

    def __post_init__(self) -> None:
        check_positive("extent", self.extent, 4, "metres")
        super().__post_init__()

    def layout(self) -> Array:
        return _with_size(np.full((1, self.dims or 2), self.extent / 2), self.target_size)


@dataclass(frozen=True, kw_only=True)
class Fingers(Task):
    """A target for each finger group, and all must hold at once (after Willsey et al. 2022).

    Each dimension is one group's flexion, as the distance that its fingertips travel. `extent` is
    the full range in metres, at whose ends the fingers stop.
    """

    order = Order.ANYWHERE

    extent: float = 0.2
    target_size: float = 0.03

    def __post_init__(self) -> None:
        check_positive("target_size", self.target_size, 2, "metres")
        check_number("extent", self.extent, 2 * self.target_size, 4, "metres", above=True)
        check_choice("target_shape", self.target_shape, ("square",))
        if self.workspace is not None:
            raise ValueError("Fingers stop at the ends of their range. Set extent, not workspace.")
        super().__post_init__()

    def layout(self) -> Array:
        farthest = (self.extent - self.target_size) / 2
        return _with_size(np.full((1, self.dims or 2), farthest), self.target_size)

    @property
    def half_width(self) -> float:
        return self.extent / 2


@dataclass(frozen=True, kw_only=True)
class GridSelection(Task):
    """A keyboard of `cells` x `cells` keys, each `target_size` wide (Nuyujukian et al. 2015).

    A dwell or a click on any key selects it, and a wrong key is an error. Dwelling on the key that
    a trial starts on does not select it until the cursor has left it. In other dimensions the
    keyboard has `cells` keys along each axis.
    """

    order = Order.GRID

    cells: int = 6
    target_size: float = 0.04

    def __post_init__(self) -> None:
        check_count("cells", self.cells, 2, math.isqrt(MAX_TARGETS))
        check_choice("target_shape", self.target_shape, ("square",))
        check_count("the number of keys", self.cells ** (self.dims or 2), 2, MAX_TARGETS)
        super().__post_init__()

    def layout(self) -> Array:
        line = (np.arange(self.cells) - (self.cells - 1) / 2) * self.target_size
        keys = np.array(list(itertools.product(line, repeat=self.dims or 2)))[:, ::-1]
        return _with_size(keys, self.target_size)


@dataclass(frozen=True, kw_only=True)
class Fitts(Task):
    """Each target is one of `distances` from the last, in any direction, with one of `sizes`.

    Both are in metres. `target_size` plays no part.
    """

    order = Order.RELATIVE

    distances: tuple[float, ...] = (0.06, 0.1, 0.14)
    sizes: tuple[float, ...] = (0.02, 0.032, 0.048)

    def __post_init__(self) -> None:
        for name in ("distances", "sizes"):
            values = tuple(np.ravel(getattr(self, name)).tolist())
            check_count(f"the number of {name}", len(values), 1, math.isqrt(MAX_TARGETS))
            for value in values:
                check_positive(f"one of the {name}", value, 2, "metres")
            object.__setattr__(self, name, values)
        if self.target_size != Task.target_size:
            raise ValueError("The Fitts task has several target sizes. Set sizes, not target_size.")
        super().__post_init__()

    def layout(self) -> Array:
        unused = [0] * ((self.dims or 2) - 1)
        return np.array([[far, *unused, size] for far in self.distances for size in self.sizes])


@dataclass(frozen=True, kw_only=True)
class ListedTargets(Task):
    """Targets drawn at random from `points`, [targets, dims] in metres, never twice running.

    With `and_back`, a reach to the centre follows each.
    """

    points: tuple[tuple[float, ...], ...]
    and_back: bool = False

    @property
    def order(self) -> Order:
        return Order.OUT_AND_BACK if self.and_back else Order.LISTED

    def __post_init__(self) -> None:
        points = np.asarray(self.points, dtype=float)
        if points.ndim != 2 or not 1 <= points.shape[1] <= MAX_DIMS:
            raise ValueError(f"points has shape {points.shape}, but needs [targets, dims].")
        check_count("the number of points", len(points), 1, MAX_TARGETS)
        check_number("the largest coordinate in points", np.abs(points).max(), 0, 2, "metres")
        object.__setattr__(self, "points", tuple(map(tuple, points.tolist())))
        super().__post_init__()

    def layout(self) -> Array:
        return _with_size(np.array(self.points), self.target_size)


TASKS: dict[str, type[Task]] = {
    "center-out": CenterOut,
    "random": RandomTarget,
    "fingers": Fingers,
    "grid": GridSelection,
    "fitts": Fitts,
    "listed": ListedTargets,
}


def make_task(task: str | Task = "center-out", **settings: Any) -> Task:
    """The task of that name, or the one given, with `settings` applied."""
    if isinstance(task, Task):
        if all(name in vars(task) and vars(task)[name] is settings[name] for name in settings):
            return task
        kind, settings = type(task), vars(task) | settings
    else:
        check_choice("task", task, TASKS)
        kind = TASKS[task]
    check_keywords(kind.__name__, kind, settings)
    return kind(**settings)


def _with_size(points: Array, size: float) -> Array:
    return np.column_stack([points, np.full(len(points), size)])
