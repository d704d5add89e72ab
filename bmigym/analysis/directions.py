"""Gives each bin a direction of movement, in the two ways of Fan et al. (2014)."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from bmigym.core.arrays import Array
from bmigym.core.checks import check_choice, check_count, check_number
from bmigym.data.recording import Recording
from bmigym.data.runs import runs_of


@dataclass(frozen=True)
class View:
    """How bins get their direction. `"prompted"` and `"decoder"` stand for the default views.

    Attributes
    ----------
    kind : "prompted" is the direction from where a reach began to its target, during `window`.
        "decoder" is the direction of the recording's velocity, in bins faster than `min_speed`.
    window : seconds after the target appeared. A bin counts if its middle is inside.
    min_speed : m/s.
    sectors : how many equal sectors the directions fall into; the first is centred on +x.
    """

    kind: str = "prompted"
    window: tuple[float, float] = (0.15, 0.55)
    min_speed: float = 0.0
    sectors: int = 8

    def __post_init__(self) -> None:
        check_choice("view", self.kind, ("prompted", "decoder"))
        check_number("The window's start", self.window[0], 0, unit="seconds")
        check_number("The window's end", self.window[1], self.window[0], unit="seconds", above=True)
        check_number("min_speed", self.min_speed, 0, unit="m/s")
        check_count("sectors", self.sectors, 4, 360)


ViewLike: TypeAlias = View | str


@dataclass(frozen=True)
class Directions:
    """The sectors that a recording visits in at least two bins, in order of angle from +x.

    Attributes
    ----------
    sector : [bins], an index into the other two; -1 for a bin that has no direction.
    angle : [sectors], radians, the mean direction of a sector's bins.
    bins : [sectors], how many bins each has.
    """

    sector: Array
    angle: Array
    bins: Array


def bin_in_reach(recording: Recording) -> tuple[Array, Array]:
    """`[bins]` twice: each bin's reach, and how many of that reach's bins came before it."""
    return runs_of(np.diff(recording.reach_starts, append=len(recording)))


def target_offset(recording: Recording) -> Array:
    """[bins, 2], metres from the hand or cursor to the target."""
    if recording.target is None:
        raise ValueError(
            "This needs targets, and the recording has none. Name them when loading it, or, for "
            'tuning, use the direction of movement with view="decoder".'
        )
    return recording.target - recording.position


def bin_directions(recording: Recording, view: ViewLike) -> Directions:
    """Sort the bins into sectors of direction."""
    view = view if isinstance(view, View) else View(view)
    if view.kind == "decoder":
        heading = recording.velocity
        length = np.hypot(*heading.T)
        used = length > view.min_speed
    else:
        _, within = bin_in_reach(recording)
        heading = target_offset(recording)[np.arange(len(recording)) - within]
        length = np.hypot(*heading.T)
        middle = (within + 0.5) * recording.bin_width + 1e-9
        used = (length > 0) & (middle >= view.window[0]) & (middle < view.window[1])
    x, y = heading[used].T / length[used]
    nearest = np.rint(np.arctan2(y, x) * view.sectors / (2 * np.pi)).astype(np.int64) % view.sectors
    bins, x_sum, y_sum = (np.bincount(nearest, weights, view.sectors) for weights in (None, x, y))
    visited = bins > 1
    if visited.sum() < 4:
        raise ValueError(
            f"In the {view.kind} view the recording has {visited.sum()} directions, and a cosine "
            "needs at least 4 to be fitted and judged. Use trials in more directions."
        )
    sector = np.full(len(recording), -1)
    sector[used] = np.where(visited, np.cumsum(visited) - 1, -1)[nearest]
    return Directions(sector, np.arctan2(y_sum, x_sum)[visited], bins[visited])
