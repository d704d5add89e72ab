"""The dynamic latent force model."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline

from bmigym.core.arrays import Array
from bmigym.core.checks import check_number, check_positive, finite_array
from bmigym.core.threads import one_blas_thread
from bmigym.stim.lfm.model import LatentForceModel
from bmigym.stim.lfm.oscillators import Oscillators
from bmigym.stim.lfm.posterior import Posterior
from bmigym.stim.lfm.prior import SHORTEST, Bounds
from bmigym.stim.lfm.scattered import ScatteredPosterior
from bmigym.stim.lfm.wave_grid import WaveGridPosterior

MAX_TIMES = 4_096
_LONGEST = 10.0  # The longest time scale, in durations.


@dataclass(frozen=True, eq=False)
class WaveLFM(LatentForceModel):
    """f_tt + damping f_t = speed² ∇·(σ∇f) + S u in a box, from rest at time zero.

    This is equation (5) of Alvarado et al. (2014), with losses and a conductivity added. Under a
    steady source, a damped potential settles on `PoissonLFM`'s divided by speed².

    It takes up to 4,096 times, and its work grows with the number of time scales in the record. For
    long trains of short pulses, use `LeadField.potential(pulses, times)`.

    Parameters
    ----------
    speed : float
        m/s where `conductivity`, which here is relative, is 1.
    damping : float
        1/s; σ/ε in a lossy dielectric.
    time_scale : float, optional
        s; see `Prior`. It is fitted if left out.
    size, conductivity, boundary, length_scale, amplitude, noise, interpolation, sensitivity
        As for `PoissonLFM`.
    """

    speed: float = 1.0
    _: KW_ONLY
    damping: float = 0.0
    time_scale: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive("speed", self.speed, 3e8, "m/s")
        check_number("damping", self.damping, 0, 1e20, "1/s")
        if self.time_scale is not None:
            check_positive("time_scale", self.time_scale, unit="s")

    @one_blas_thread
    def direct(
        self,
        source: ArrayLike,
        times: ArrayLike,
        points: ArrayLike | None = None,
        shape: Sequence[int] | None = None,
    ) -> Posterior:
        """The potential [times, x, y, ...], given the source (eq. 3).

        Parameters
        ----------
        source : array_like
            [times, x, y, ...] on a regular grid, walls included, or [times, points].
        times : array_like
            s, rising from zero. They need not be even.
        points, shape
            For scattered values, as for `PoissonLFM.direct`.

        Returns
        -------
        Posterior
            The potential on a grid, at each time.
        """
        return self._solve(source, times, False, points, shape)

    @one_blas_thread
    def inverse(
        self,
        potential: ArrayLike,
        times: ArrayLike,
        points: ArrayLike | None = None,
        shape: Sequence[int] | None = None,
    ) -> Posterior:
        """The source, given the potential (eq. 4). The arguments are as for `direct`."""
        return self._solve(potential, times, True, points, shape)

    def _solve(
        self,
        values: ArrayLike,
        times: ArrayLike,
        inverse: bool,
        points: ArrayLike | None,
        shape: Sequence[int] | None,
    ) -> Posterior:
        times = _check_times(times)
        data = self._observe(values, inverse, points, shape, times)
        shortest, longest = self._time_scales(times)
        if not inverse and self.time_scale is None and times[0] > 2 * np.diff(times).max():
            raise ValueError(
                f"The source is given from {times[0]:g} s, but the potential depends on all of it "
                "since time zero. Sample it from zero, or count times from its start."
            )
        low, high = data.bounds.low, data.bounds.high
        bounds = Bounds(replace(low, time_scale=shortest), replace(high, time_scale=longest))
        data = data._replace(bounds=bounds)
        stiffness = self.speed**2 * data.modes.eigenvalues
        oscillators = Oscillators(times, stiffness, self.damping, inverse)
        if data.points is not None:
            return self._with_sensitivity(ScatteredPosterior(data, oscillators), inverse)
        posterior = WaveGridPosterior(data, oscillators)
        if inverse:
            posterior.mean += self.speed**2 * data.modes.wall_source(data.values)
        if data.lift is not None:
            course = CubicSpline(times, data.lift)
            posterior.mean += self.speed**2 * data.modes.conduct(data.lift)
            posterior.mean += course(times, 2) + self.damping * course(times, 1)
        return self._with_sensitivity(posterior, inverse)

    def _stiffest(self, eigenvalue: float, times: Array | None) -> float:
        assert times is not None
        fastest = np.pi / float(np.median(np.diff(times)))
        return self.speed**2 * eigenvalue + (self.damping + fastest) * fastest

    def _time_scales(self, times: Array) -> tuple[float, float]:
        steps = np.diff(times)
        affordable = times[-1] / max(4 * len(times), 400)
        if self.time_scale is not None:
            check_number("time_scale", self.time_scale, affordable, 100 * times[-1], "s here")
            return self.time_scale, self.time_scale
        if affordable > 2 * np.median(steps):
            raise ValueError(
                f"The samples are {np.median(steps):g} s apart, but cover little of the "
                f"{times[-1]:g} s since the field was at rest, at time zero. Count times from the "
                "start of the source, and sample all of it."
            )
        return max(SHORTEST * steps.min(), affordable), _LONGEST * times[-1]


def _check_times(times: ArrayLike) -> Array:
    array = finite_array("times", times)
    if array.ndim != 1 or not 2 <= len(array) <= MAX_TIMES:
        raise ValueError(
            f"times has shape {array.shape}, but needs 2 to {MAX_TIMES:,} instants, the limit."
        )
    if (stalls := np.diff(array) <= 0).any():
        at = int(stalls.argmax()) + 1
        raise ValueError(
            f"times must increase, but times[{at}] is {array[at]:g}, after {array[at - 1]:g}. "
            "Sort the samples by time, and drop repeats."
        )
    if array[0] < 0:
        raise ValueError(f"times start at {array[0]:g}, but the field starts from rest at zero.")
    return array.copy()
