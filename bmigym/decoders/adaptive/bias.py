"""Running correction of a velocity bias (Jarosiewicz et al. 2015)."""

import copy
from collections.abc import Callable

import numpy as np

from bmigym.core.arrays import Array
from bmigym.core.checks import check_number, check_positive
from bmigym.core.jit import kernel
from bmigym.data.recording import Recording
from bmigym.decoders.base import Decoder
from bmigym.decoders.cursor import length
from bmigym.decoders.linear.kalman import KalmanDecoder
from bmigym.decoders.stateful import StatefulDecoder


class BiasCorrection(StatefulDecoder):
    """Any decoder, less a running mean of its fast velocities.

    A user can cancel a bias on average, so the plain mean does not show it. Movements along the
    bias are still faster than those against it, so the mean of the fast ones does.

    Parameters
    ----------
    inner : the decoder, by default a Kalman filter. `fit` fits a copy of it.
    half_life : seconds of fast movement in which the running mean forgets half its past.
    quantile : a velocity is fast above this quantile of the decoded speeds in training.

    Attributes
    ----------
    fast_speed_ : m/s.
    """

    def __init__(
        self, inner: Decoder | None = None, half_life: float = 30.0, quantile: float = 0.66
    ) -> None:
        if inner is not None and not (isinstance(inner, Decoder) and hasattr(inner, "restart")):
            raise TypeError(f"inner is {inner!r}, but must be a Decoder with restart(mask).")
        check_positive("half_life", half_life, unit="seconds")
        check_number("quantile", quantile, 0, 1)
        self.inner = KalmanDecoder() if inner is None else inner
        self.half_life, self.quantile = half_life, quantile

    def _fit(self, recording: Recording) -> None:
        self.inner = copy.copy(self.inner).fit(recording)
        speeds = np.linalg.norm(self.inner.predict(recording), axis=1)
        self.fast_speed_ = float(np.quantile(speeds, self.quantile))

    def reset(self, batch: int) -> None:
        super().reset(batch)
        self._inner = copy.copy(self.inner)
        self._inner.reset(batch)

    def restart(self, rows: Array) -> None:
        super().restart(rows)
        self._inner.restart(rows)

    @property
    def observe_task(self) -> Callable[[Array, Array], None]:
        """The inner decoder's, if it has one: see `SharesControl`."""
        return getattr(self, "_inner", self.inner).observe_task  # type: ignore[union-attr]

    def _initial(self) -> dict[str, Array]:
        return {"bias": np.zeros(self.dims)}

    def _advance(self, counts: Array, cursor: Array) -> Array:
        return self._corrected(self._inner.step(counts, cursor), self._runs["bias"])

    def _predict(self, counts: Array) -> Array:
        return self.gain_ * self._corrected(self.inner._predict(counts), np.zeros((1, self.dims)))

    def _corrected(self, velocity: Array, biases: Array) -> Array:
        rate = 1 - 0.5 ** (self.bin_width_ / self.half_life)
        return _subtract_bias(velocity, biases, self.fast_speed_, rate)


@kernel
def _subtract_bias(velocity: Array, biases: Array, fast_speed: float, rate: float) -> Array:
    corrected = velocity.copy()
    for k in range(len(velocity)):
        bias, now = biases[k % len(biases)], corrected[k]
        for axis in range(len(now)):
            now[axis] -= bias[axis]
        if length(now) > fast_speed:
            for axis in range(len(now)):
                bias[axis] += rate * now[axis]
    return corrected
