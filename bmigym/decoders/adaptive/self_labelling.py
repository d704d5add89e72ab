"""Kalman filters that guess their user's targets, and refit on those guesses."""

from abc import abstractmethod

import numpy as np

from bmigym.core.arrays import Array
from bmigym.data.recording import Recording
from bmigym.decoders.adaptive.adaptation import RecursiveMaximumLikelihood
from bmigym.decoders.adaptive.recalibrating import RecalibratingDecoder
from bmigym.decoders.cursor import peak_speed
from bmigym.decoders.regression import fit_tuning, solve_covariance

REACTION = 0.25  # Seconds after a new target in which the user is taken not to aim at it yet.


class SelfLabellingDecoder(RecalibratingDecoder):
    """Recursive maximum likelihood, with each bin labelled as aimed at an inferred target.

    Attributes
    ----------
    filter_ : the calibrated `KalmanDecoder`, from which each run starts.
    speed_ : m/s, the label's speed far from the target; it fades within the target.
    """

    target_size: float
    _candidates: Array | None = None  # None until it is told of the task.

    @abstractmethod
    def _targets(self, row: int) -> tuple[Array, Array]:
        """For a run's full log, each bin's target [bins, dims], and the confidence in it."""

    def _fit(self, recording: Recording) -> None:
        self.filter_ = self._unfitted_filter().fit(recording)
        self.speed_ = peak_speed(recording.velocity)
        reacted = recording.bin_in_trial * self.bin_width_ >= REACTION
        if recording.target is not None and reacted.any():
            # Its own labels must give tuning as deep as the calibration's, or the gain would move.
            aiming = recording[reacted]
            C, P = np.hsplit(self.filter_.C_, [self.dims])
            features = aiming.counts - aiming.position[:, : P.shape[1]] @ P.T
            own = fit_tuning(self._aim(aiming.target - aiming.position), features).C
            weighted = solve_covariance(self.filter_.Q_, C)
            self.speed_ *= abs(np.vdot(weighted, own) / np.vdot(weighted, C))

    def _aim(self, error: Array) -> Array:
        distance = np.hypot(np.linalg.norm(error, axis=1), self.target_size / 2)
        return self.speed_ * error / distance[:, None]

    def _initial(self) -> dict[str, Array]:
        own = {"adapter": np.array(None), "selected": np.zeros(self._piece_bins(), bool)}
        return self._filter_and_log(*self.filter_.system_.packed) | own

    def reset(self, batch: int) -> None:
        super().reset(batch)
        self._candidates = None

    def observe_task(self, candidates: Array, selected: Array) -> None:
        """See `SharesControl`."""
        self._candidates = candidates
        self._runs["selected"][np.arange(self._batch), self._runs["clock"]] = selected

    def _recalibrate(self, rows: Array) -> None:
        runs = self._runs
        for row in rows:
            targets, confidence = self._targets(row)
            if not len(known := np.flatnonzero(confidence > 0)):
                continue
            # A reach begins with bins that have no weight, and they show where it began.
            bins = np.arange(known[-1] + 1)
            cursor, targets = (
                runs["cursors"][row, bins],
                targets[known[np.searchsorted(known, bins)]],
            )
            aim, features = self._aim(targets - cursor), runs["counts"][row, bins]
            batch = Recording(features, cursor, self.bin_width_, aim, targets, signal="continuous")
            if runs["adapter"][row] is None:
                runs["adapter"][row] = RecursiveMaximumLikelihood(self.filter_, self.half_life)
            decoder = runs["adapter"][row].update(batch, confidence[bins])
            runs["gain"][row], runs["dynamics"][row] = decoder.system_.packed
