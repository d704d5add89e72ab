"""Steady-state Kalman filters (Wu et al. 2006; Gilja et al. 2012)."""

import numpy as np

from bmigym.core.arrays import Array, side_by_side
from bmigym.data.recording import Recording
from bmigym.decoders.channels import nearly_dead
from bmigym.decoders.linear.system import LinearDecoder, LinearSystem, filtered, is_linear
from bmigym.decoders.position import fit_tuning_with_position
from bmigym.decoders.regression import Tuning, fit_tuning, solve_covariance

_DOUBLINGS = 40


class KalmanDecoder(LinearDecoder):
    """The state x is velocity, or velocity and position; the features are y.

        x[k] - mean = A (x[k-1] - mean) + w,   w ~ N(0, W)
        y[k] = C x[k] + d + q,                 q ~ N(0, Q)

    Parameters
    ----------
    position : whether the state has position as well as velocity.
    position_feedback : online, take the cursor as the position, with no uncertainty, so that
        position tuning is explained away. That tuning is fitted as `bmigym.decoders.position`
        says. Offline there is no cursor, and position is estimated.

    Attributes
    ----------
    A_, W_, C_, Q_, d_, mean_ : the model, with x = (velocity, position). After changing any,
        call `update_gain`.
    """

    def __init__(self, position: bool = True, position_feedback: bool = False) -> None:
        if position_feedback and not position:
            raise ValueError("position_feedback needs a filter with position in its state.")
        self.position, self.position_feedback = position, position_feedback

    def states(self, recording: Recording) -> Array:
        """[bins, dims or 2 dims], the x of each bin."""
        return side_by_side(*[recording.velocity, recording.position][: 1 + self.position])

    def _fit(self, recording: Recording) -> None:
        x = self.states(recording)
        n = x.shape[1]
        self.C_, self.d_, self.Q_ = self._tuning(recording)

        follows = np.flatnonzero(recording.bin_in_trial > 0)
        if len(follows) < 10 * n:
            raise ValueError(
                f"Too little training data: only {len(follows)} bins follow another bin of the "
                "same trial. Check that trial labels each bin with its trial's number."
            )
        self.mean_ = np.ones(len(x)) @ x / len(x)
        centred = (x - self.mean_).T
        before, after = centred.take(follows - 1, axis=1), centred.take(follows, axis=1)
        self.A_ = np.linalg.lstsq(before @ before.T, before @ after.T)[0].T
        error = after - self.A_ @ before
        self.W_ = error @ error.T / len(follows)
        self.update_gain()

    def _tuning(self, recording: Recording) -> Tuning:
        if self.position_feedback:
            C, d, Q = fit_tuning_with_position(recording)
        else:
            C, d, Q = fit_tuning(self.states(recording), recording.counts)
        # Each channel is fitted by itself, so a dead one can be held constant afterwards.
        dead = nearly_dead(recording)
        C[dead], d[dead], Q[dead], Q[:, dead] = 0, recording.counts[0, dead], 0, 0
        return Tuning(C, d, Q)

    def update_gain(self) -> None:
        """Rebuild the steady-state recursion from the model."""
        self.system_, self.filters_ = self._system(self.position_feedback), ()

    def _system(self, feedback: bool) -> LinearSystem:
        n = self.dims if feedback else len(self.A_)
        A, W, C, mean = self.A_[:n, :n], self.W_[:n, :n], self.C_[:, :n], self.mean_[:n]
        weighted = solve_covariance(self.Q_, C).T
        K = steady_covariance(A, W, weighted @ C) @ weighted
        kept = np.eye(n) - K @ C
        return LinearSystem(
            transition=kept @ A,
            gain=K,
            feedback=-K @ self.C_[:, n:] if feedback else np.zeros((n, self.dims)),
            offset=kept @ (mean - A @ mean) - K @ self.d_,
            initial=mean,
        )

    def _predict(self, counts: Array) -> Array:
        if not (self.position_feedback and is_linear(self)):
            return super()._predict(counts)
        velocity = self._system(feedback=False).run(counts, self.centre_)
        for taps in self.filters_:
            velocity = filtered(velocity, taps)
        return velocity


def steady_covariance(A: Array, W: Array, G: Array) -> Array:
    """The filter's limiting covariance after an update, given the information `G = C' Q⁻¹ C`.

    Each pass doubles the steps taken of the Riccati recursion (Anderson 1978). Unlike a Schur
    solver, this needs no observable state, so it copes with one channel or with none tuned.
    """
    identity = np.eye(len(A))
    F, H, P = A.T, G, W
    for _ in range(_DOUBLINGS):
        inverse = np.linalg.inv(identity + H @ P)
        growth = F.T @ P @ inverse @ F
        F, H, P = F @ inverse @ F, H + F @ inverse @ H @ F.T, P + growth
        if np.abs(growth).max() <= 1e-14 * np.abs(P).max():
            break
    return P @ np.linalg.inv(identity + G @ P)
