"""Rehearsal: the gated decoder steers a `StandIn` through imagined trials, which cost no real ones.

They follow the recording's own targets, sizes and holds, at other gains. Half of the runs keep its
distances, which serves its task, and the others shorten them, which serves smaller layouts.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from bmigym.core.arrays import Array
from bmigym.data.recording import Recording
from bmigym.decoders.gated.goals import Goals
from bmigym.decoders.gated.stand_in import StandIn
from bmigym.decoders.intention import holding

_RUN_SECONDS, _MOST_RUNS, _TIMES_RECORDED = 22.0, 160, 3.0
_SCALES, _GAIN_SPREAD = (0.35, 0.8), 0.2
_PATIENCE = 4.0  # Seconds beyond the hold, after which a trial is given up.

Steer = Callable[[Array, Array, Array], Array]


def rehearsed_runs(recording: Recording) -> int:
    """How many runs make up one rehearsal."""
    seconds = _TIMES_RECORDED * len(recording) * recording.bin_width
    return min(math.ceil(seconds / _RUN_SECONDS), _MOST_RUNS)


def rehearse(
    steer: Steer, user: StandIn, recording: Recording, goals: Goals, rng: np.random.Generator
) -> Iterator[Array]:
    """For each imagined bin, after it is steered, the way to the goal [runs, dims] in metres.

    `steer` takes the readings, the cursor and the move last sent, and gives the velocity.
    """
    assert recording.target is not None
    runs, bin_width, starts = rehearsed_runs(recording), recording.bin_width, recording.reach_starts
    targets, origins, put = recording.target[starts], recording.position[starts], goals.put[starts]
    holds = np.add.reduceat(holding(recording), starts, dtype=int)
    scale, gain = np.ones((runs, 1)), rng.lognormal(0, _GAIN_SPREAD, (runs, 1))
    scale[: runs // 2, 0] = np.geomspace(*_SCALES, runs // 2)

    user.start(runs)
    reach, elapsed, held = rng.integers(len(starts), size=runs), np.zeros(runs), np.zeros(runs)
    cursor = goal = scale * origins[reach]
    sent = 0 * cursor
    for _ in range(round(_RUN_SECONDS / bin_width)):
        target, onsets = scale * targets[reach], elapsed == goals.reaction
        goal = np.where(onsets[:, None], target, goal)
        readings = user.read(goal - cursor, onsets, cursor, sent, rng)
        sent = gain * bin_width * steer(readings, cursor, sent)
        yield goal - cursor

        cursor, elapsed = cursor + sent, elapsed + 1
        held = (held + 1) * (np.abs(target - cursor).max(axis=1) <= goals.sizes[reach] / 2)
        ended = (held > holds[reach]) | (elapsed > holds[reach] + _PATIENCE / bin_width)
        reach, elapsed, held = (reach + ended) % len(starts), elapsed * ~ended, held * ~ended
        placed = (ended & put[reach])[:, None]
        cursor = np.where(placed, scale * origins[reach], cursor)
        goal = np.where(placed, cursor, goal)
