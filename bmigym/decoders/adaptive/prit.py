"""Probabilistic retrospective inference of targets, PRI-T (Wilson et al. 2023)."""

import numpy as np
from scipy.spatial.distance import cdist

from bmigym.core.arrays import Array
from bmigym.core.checks import check_positive
from bmigym.data.recording import Recording
from bmigym.decoders.adaptive.self_labelling import REACTION, SelfLabellingDecoder
from bmigym.decoders.adaptive.target_model import Path, possible_targets, target_posterior

_MOST_CANDIDATES = 500
_SELECTION = 6.0  # The log likelihood ratio of a selection, on the target over off it.
_SWITCHES = 0.5, 0.02  # New targets a second, where selections are not seen and where they are.


class ProbabilisticRetrospectiveDecoder(SelfLabellingDecoder):
    """A Kalman filter that refits on the targets which best explain where it has been steered.

    Unlike `RetrospectiveDecoder`, it learns from reaches that never arrive. Each bin is weighted by
    the square of the confidence in its target. It shares control: it is told the candidate targets
    and when one is selected, and does without them where it is not.

    Parameters
    ----------
    target_size : metres.
    period : seconds between refits.
    half_life : seconds of labelled data in which the past loses half its weight.
    position_feedback : as for `KalmanDecoder`.

    Attributes
    ----------
    extent_ : [2, dims], the corners of the calibration's workspace in metres.
    """

    def __init__(
        self,
        target_size: float = 0.048,
        period: float = 20.0,
        half_life: float = 60.0,
        position_feedback: bool = False,
    ) -> None:
        super().__init__(period, half_life, position_feedback)
        check_positive("target_size", target_size, 2, "metres")
        self.target_size = target_size

    def _fit(self, recording: Recording) -> None:
        super()._fit(recording)
        self.extent_ = np.quantile(recording.position, [0.01, 0.99], axis=0)

    def _targets(self, row: int) -> tuple[Array, Array]:
        runs, candidates = self._runs, self._candidates
        cursor, selected = runs["cursors"][row], runs["selected"][row]
        if candidates is not None and 1 < len(candidates) <= _MOST_CANDIDATES:
            states, size = candidates[:, :-1], float(np.median(candidates[:, -1]))
        else:
            states, size = possible_targets(cursor, self.extent_), self.target_size
        begins, bins = selected | (runs["ages"][row] == 0), np.arange(len(cursor))
        switch = np.where(begins, 1, min(_SWITCHES[candidates is not None] * self.bin_width_, 1))
        on_target = _SELECTION * np.append(selected[1:], False)
        path = Path(cursor, runs["velocities"][row], switch, on_target)
        posterior = target_posterior(path, states, size, self.bin_width_)[0]
        targets = states[posterior.argmax(axis=1)]
        chance = np.vecdot(posterior, cdist(targets, states) < size / 2)
        reacted = (bins - np.maximum.accumulate(bins * begins)) * self.bin_width_ >= REACTION
        return targets, reacted * chance**2
