"""Retrospective target inference (Jarosiewicz et al. 2015)."""

import itertools
from typing import NamedTuple

import numpy as np

from bmigym.core.arrays import Array
from bmigym.core.checks import check_choice, check_number, check_positive
from bmigym.core.jit import kernel
from bmigym.decoders.adaptive.self_labelling import REACTION, SelfLabellingDecoder
from bmigym.decoders.cursor import distance

_MIN_DWELL = 0.3  # seconds


class _Rules(NamedTuple):
    """The target's `size` in metres, and times in bins."""

    size: float
    hold: int
    look_back: int
    limit: int
    reaction: int
    recenter: bool


class RetrospectiveDecoder(SelfLabellingDecoder):
    """A Kalman filter that takes each place the user selected to have been their target.

    Every `period` seconds, the bins before each selection are labelled as aimed at it, and the
    tuning is refitted. It shares control: it is told when a selection is made, and ignores the
    candidates. Where it is not told, it takes for a selection a dwell of `hold` seconds within
    `target_size` or, with `recenter`, the place from which the cursor jumped back before
    `time_limit`. Those guesses cost it some of its targets.

    Parameters
    ----------
    target_size, hold, time_limit, recenter : the task's rules, in metres and seconds.
    look_back : seconds before a selection that may be labelled.
    half_life : seconds of labelled data in which the past loses half its weight.
    position_feedback : as for `KalmanDecoder`.
    """

    def __init__(
        self,
        target_size: float = 0.048,
        hold: float = 0.5,
        time_limit: float = 5.0,
        recenter: bool = False,
        look_back: float = 5.0,
        period: float = 20.0,
        half_life: float = 60.0,
        position_feedback: bool = False,
    ) -> None:
        super().__init__(period, half_life, position_feedback)
        check_positive("target_size", target_size, 2, "metres")
        check_number("hold", hold, 0, unit="seconds")
        check_positive("time_limit", time_limit, unit="seconds")
        check_choice("recenter", recenter, (False, True))
        check_positive("look_back", look_back, unit="seconds")
        self.target_size, self.hold, self.time_limit = target_size, hold, time_limit
        self.recenter, self.look_back = recenter, look_back

    def _targets(self, row: int) -> tuple[Array, Array]:
        cursor, ages, selected = (self._runs[name][row] for name in ("cursors", "ages", "selected"))
        if self._candidates is not None:
            targets = self.selected_targets(cursor, ages, selected)
        else:
            targets = self.infer_targets(cursor, ages)
        return targets, 1.0 - np.isnan(targets[:, 0])

    def selected_targets(self, cursor: Array, ages: Array, selected: Array) -> Array:
        """As `infer_targets`, where `selected` [bins] marks the bin after each selection."""
        hold, look_back, reaction = (
            round(seconds / self.bin_width_) for seconds in (self.hold, self.look_back, REACTION)
        )
        targets, begins = np.full(cursor.shape, np.nan), np.flatnonzero(selected | (ages == 0))
        for start, end in itertools.pairwise([0, *begins]):
            if selected[end] and end > start:
                place = cursor[max(start, end - max(hold, 1)) : end].mean(axis=0)
                targets[max(start + reaction, end - look_back) : end] = place
        return targets

    def infer_targets(self, cursor: Array, ages: Array) -> Array:
        """[bins, dims], the selection that each bin led up to, or NaN where none can be told.

        `ages` [bins] counts the bins since the task last put the cursor somewhere.
        """
        dwell = self.hold if self.recenter else max(self.hold, _MIN_DWELL, 2 * self.bin_width_)
        hold, look_back, limit, reaction = (
            round(seconds / self.bin_width_)
            for seconds in (dwell, self.look_back, self.time_limit, REACTION)
        )
        rules = _Rules(float(self.target_size), hold, look_back, limit, reaction, self.recenter)
        return _infer(cursor, ages, rules)


@kernel
def _infer(cursor: Array, ages: Array, rules: _Rules) -> Array:
    targets = np.full(cursor.shape, np.nan)
    start, end = 0, 0  # The present reach.
    place, failed = np.full(cursor.shape[1], np.nan), False  # Where it has dwelt.
    for k in range(1, len(cursor)):
        if rules.recenter:
            selected = ages[k] == 0 and ages[k - 1] + 1 < rules.limit
            if selected:
                end, place = k, _middle(cursor[max(start, k - max(rules.hold, 1)) : k])
        else:
            if k - start >= rules.hold + rules.reaction:
                path = cursor[k - rules.hold : k + 1]
                middle = _middle(path)
                if _dwells(path, middle, rules.size):
                    end, place = k - rules.reaction, middle
            # A user who is stuck dwells too. Only one who has made a selection then leaves.
            selected = ages[k] > 0 and distance(cursor[k], place) > 0.75 * rules.size
        if selected:
            for past in range(max(start + rules.reaction, end - rules.look_back), end):
                for axis in range(len(place)):
                    targets[past, axis] = place[axis]
            start, place[0] = end, np.nan
        elif ages[k] == 0:  # A trial ran out of time, so nothing in it was selected.
            targets[max(0, k - rules.limit) : k] = np.nan
            start, place[0], failed = k, np.nan, True
    if failed and not rules.recenter:  # The trial under way may fail too.
        targets[-rules.limit :] = np.nan
    return targets


@kernel(allocates=False)
def _dwells(path: Array, middle: Array, size: float) -> bool:
    """Whether `path` stays near its `middle` without being pinned, as by a wall."""
    for k in range(len(path)):
        for axis in range(len(middle)):
            pinned = path[k, axis] == path[k - 1, axis]
            if pinned or abs(path[k, axis] - middle[axis]) > 0.4 * size:
                return False
    return True


@kernel
def _middle(path: Array) -> Array:
    middle = np.zeros(path.shape[1])
    for point in path:
        for axis in range(len(middle)):
            middle[axis] += point[axis] / len(path)
    return middle
