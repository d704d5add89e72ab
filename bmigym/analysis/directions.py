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

    Without a plane, the sectors are the octants in three dimensions, and otherwise the two ways
    along each axis.

    Attributes
    ----------
    kind : "prompted" is the direction from where a reach began to its target, during `window`.
        "decoder" is the direction of the recording's velocity, in bins faster than `min_speed`.
    window : seconds after the target appeared. A bin counts if its middle is inside.
    min_speed : m/s.
    sectors : how many equal sectors the directions fall into; the first is centred on +x.
    plane : two axes, such as `(0, 2)`, to take directions in, for a recording that has more.
    """

    kind: str = "prompted"
    window: tuple[float, float] = (0.15, 0.55)
    min_speed: float = 0.0
    sectors: int = 8
    plane: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        check_choice("view", self.kind, ("prompted", "decoder"))
        check_number("The window's start", self.window[0], 0, unit="seconds")
        check_number("The window's end", self.window[1], self.window[0], unit="seconds", above=True)
        check_number("min_speed", self.min_speed, 0, unit="m/s")
        check_count("sectors", self.sectors, 4, 360)
        if self.plane is not None and not len(self.plane) == len(set(self.plane)) == 2:
            raise ValueError(f"plane is {self.plane}, but must be two different axes, like (0, 2).")


ViewLike: TypeAlias = View | str


@dataclass(frozen=True)
class Directions:
    """The sectors that a recording visits in at least two bins; in a plane, by angle from +x.

    Attributes
    ----------
    sector : [bins], an index into the other two; -1 for a bin that has no direction.
    angle : [sectors], radians, the mean direction of a sector's bins. NaN outside a plane.
    bins : [sectors], how many bins each has.
    """

    sector: Array
    angle: Array
    bins: Array


def bin_in_reach(recording: Recording) -> tuple[Array, Array]:
    """`[bins]` twice: each bin's reach, and how many of that reach's bins came before it."""
    return runs_of(np.diff(recording.reach_starts, append=len(recording)))


def target_offset(recording: Recording) -> Array:
    """[bins, dims], metres from the hand or cursor to the target."""
    if recording.target is None:
        raise ValueError(
            "This needs targets, and the recording has none. Name them when loading it, or, for "
            'tuning, use the direction of movement with view="decoder".'
        )
    return recording.target - recording.position


def bin_directions(recording: Recording, view: ViewLike) -> Directions:
    """Sort the bins into sectors of direction, in any number of dimensions.

    Outside a plane, the sectors are those of the center-out targets: the eight octants in three
    dimensions, and otherwise the two ways along each axis.
    """
    view = view if isinstance(view, View) else View(view)
    used, heading = _headings(recording, view)
    dims = heading.shape[1]
    if dims == 2:
        turns = np.arctan2(heading[:, 1], heading[:, 0]) / (2 * np.pi)
        nearest = np.rint(turns * view.sectors).astype(np.int64) % view.sectors
        angle = np.arctan2(*(np.bincount(nearest, heading[:, axis]) for axis in (1, 0)))
    else:
        both_ways = np.hstack([heading, -heading])
        nearest = (heading < 0) @ [1, 2, 4] if dims == 3 else both_ways.argmax(axis=1)
        angle = np.full(nearest.max(initial=-1) + 1, np.nan)
    bins = np.bincount(nearest)
    visited, needed = bins > 1, 4 if dims == 2 else 2  # A cosine has three parameters.
    if visited.sum() < needed:
        raise ValueError(
            f"In the {view.kind} view the recording has {visited.sum()} directions, and this "
            f"needs at least {needed}. Use trials in more directions."
        )
    sector = np.full(len(recording), -1)
    sector[used] = np.where(visited, np.cumsum(visited) - 1, -1)[nearest]
    return Directions(sector, angle[visited], bins[visited])


def planar_directions(recording: Recording, view: ViewLike) -> Directions:
    """`bin_directions` for an analysis that needs an angle."""
    if recording.dims != 2 and getattr(view, "plane", None) is None:
        cure = "Pick two axes with view=View(plane=(0, 1)), or use" if recording.dims > 2 else "Use"
        raise ValueError(
            f"A preferred direction is an angle in a plane, and this recording is "
            f"{recording.dims}-D. {cure} mutual_information, which takes any dimensions."
        )
    return bin_directions(recording, view)


def _headings(recording: Recording, view: View) -> tuple[Array, Array]:
    """[bins], which have a direction; and [those bins, dims], that direction as a unit vector."""
    if view.kind == "decoder":
        heading, shortest = recording.velocity, view.min_speed
        used = np.ones(len(recording), bool)
    else:
        _, within = bin_in_reach(recording)
        heading = target_offset(recording)[np.arange(len(recording)) - within]
        middle = (within + 0.5) * recording.bin_width + 1e-9
        used, shortest = (middle >= view.window[0]) & (middle < view.window[1]), 0
    if view.plane is not None:
        for axis in view.plane:
            check_count("An axis of the plane", axis, 0, recording.dims - 1)
        heading = heading[:, view.plane]
    length = norms(heading)
    kept = (length > shortest) & used
    return kept, heading[kept] / length[kept, None]


def norms(vectors: Array) -> Array:
    """The length of each row."""
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
