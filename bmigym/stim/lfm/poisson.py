"""The static latent force model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bmigym.core.arrays import Array
from bmigym.core.threads import one_blas_thread
from bmigym.stim.lfm.evidence import fit_independent
from bmigym.stim.lfm.iterative import ConductionSolver
from bmigym.stim.lfm.model import LatentForceModel, Observations
from bmigym.stim.lfm.posterior import Posterior
from bmigym.stim.lfm.prior import OFFSET_SPREAD, Prior
from bmigym.stim.lfm.scattered import ScatteredPosterior
from bmigym.stim.lfm.sine_modes import sines_are_exact

_SPREAD_DRAWS, _DRAW_TOLERANCE = 100, 1e-3


@dataclass(frozen=True, eq=False)
class PoissonLFM(LatentForceModel):
    """−∇·(σ∇f) = S u in a box, with a Gaussian-process prior on u (Alvarado et al. 2014).

    With σ in S/m and the source u in A/m³, the potential f is in volts.

    Between insulating walls a source sums to zero. Noise on a grid is capped at twice what the
    data's fourth differences imply, because the likelihood cannot tell a point source from noise.
    `inverse` amplifies coarse rounding, so thin such a grid first. In a thin box, 20 points can be
    mistaken for noise. In uneven tissue the direct `std` comes from 100 draws, and is good to about
    7%.

    A grid may have 256³ values, and scattered values may number 10,000. Uneven or oblique tissue
    may have 10,000 nodes, except in `direct` on a grid.

    Parameters
    ----------
    size : sequence of float
        The box's one to three sides, m. Coordinates start at zero.
    conductivity : array_like
        A number, one for each axis or a tensor; either once, or at each node.
    boundary : str or sequence
        "grounded" or "insulating"; or for each axis, one of those or a pair. `inverse` on a grid
        also takes "open", for a box cut out of a larger tissue.
    length_scale, amplitude, noise : float, optional
        See `Prior`. Those left out are fitted to each call's data.
    interpolation : str
        How a gridded source runs between nodes: "smooth" as the paper's kernel has it, or
        "linear". "auto" is linear for sources with edges, at which smooth would ring.
    sensitivity : float
        The paper's S, the strength with which the source acts on the potential.

    >>> PoissonLFM(size=[1]).direct(np.full(21, 8.0)).mean[::5].round(3)  # 4x(1 − x)
    array([0.  , 0.75, 1.  , 0.75, 0.  ])
    """

    @one_blas_thread
    def direct(
        self,
        source: ArrayLike,
        points: ArrayLike | None = None,
        shape: Sequence[int] | None = None,
    ) -> Posterior:
        """The potential, given the source (eq. 3).

        Parameters
        ----------
        source : array_like
            [x, y, ...] on a regular grid, walls included, or [points].
        points : array_like, optional
            [points, axes], m, where scattered values lie.
        shape : sequence of int, optional
            The result's nodes on each axis, for scattered values.

        Returns
        -------
        Posterior
            The potential on a grid, V.
        """
        iterate = points is None and not sines_are_exact(self._tensors)
        data = self._observe(source, False, points, shape, plain_sines=iterate)
        grid = data.modes.grid
        if grid.floating and data.points is None:
            net = np.average(data.values, weights=grid.volumes)
            chance = 4 * data.bounds.high.noise / data.values.size**0.5
            if abs(net) > 0.01 * np.abs(data.values).mean() + chance:
                raise ValueError(
                    f"The source's mean is {net:.3g}, but no current can leave a box whose walls "
                    "all insulate. Add a return current, or ground a wall."
                )
        posterior = _IteratedPosterior(data, self._tensors) if iterate else _solve(data, False)
        return self._with_sensitivity(posterior, inverse=False)

    @one_blas_thread
    def inverse(
        self,
        potential: ArrayLike,
        points: ArrayLike | None = None,
        shape: Sequence[int] | None = None,
    ) -> Posterior:
        """The source, given the potential (eq. 4).

        Unless a wall is grounded, a constant added to the potential changes nothing.

        Parameters
        ----------
        potential, points, shape
            Laid out as for `direct`, with the potential in V.

        Returns
        -------
        Posterior
            The source on a grid, A/m³.
        """
        data = self._observe(potential, True, points, shape)
        return self._with_sensitivity(_solve(data, inverse=True), inverse=True)


def _solve(data: Observations, inverse: bool) -> Posterior:
    if data.points is None:
        return _GridPosterior(data, inverse)
    statics = Statics(data.modes.eigenvalues, inverse)
    return ScatteredPosterior(data._replace(values=data.values[None]), statics, static=True)


def _gains(eigenvalues: Array, inverse: bool) -> tuple[Array, Array]:
    """What is observed and what is wanted, per unit of a mode of the source.

    A floating box's constant mode is neither: its source and its mean potential are zero.
    """
    source = (eigenvalues > 0).astype(float)
    potential = np.divide(1, eigenvalues, out=np.zeros_like(source), where=eigenvalues > 0)
    return (potential, source) if inverse else (source, potential)


class Statics:
    """The static problem as a dynamic one with a single instant."""

    def __init__(self, eigenvalues: Array, inverse: bool) -> None:
        self.inverse = inverse
        self._observed, self._wanted = np.array(_gains(eigenvalues, inverse))[..., None, None]
        if inverse and eigenvalues[0] == 0:  # The readings' common offset is unknown.
            self._observed[0] = OFFSET_SPREAD * self._observed.max()

    def observed(self, time_scale: float | None, modes: Array, times: Array | slice) -> Array:
        return self._observed.take(modes, 0)

    def wanted(self, time_scale: float | None, modes: Array) -> Array:
        return self._wanted.take(modes, 0)


def _fit(seen: Array, data: Observations, inverse: bool) -> Prior:
    modes, used = data.modes, slice(int(data.modes.grid.floating), None)
    gains = _gains(modes.eigenvalues[used], inverse)[0] ** 2
    terms = seen[used] ** 2, gains, modes.wavenumbers[:, used], np.ones_like(gains)
    return fit_independent(*terms, float(modes.grid.spacing.prod()), data.bounds)[0]


class _GridPosterior(Posterior):
    """Equations (3) and (4), which on a grid fall apart into one scalar equation a mode."""

    def __init__(self, data: Observations, inverse: bool) -> None:
        modes = data.modes
        self._inverse, self._cell = inverse, float(modes.grid.spacing.prod())
        seen = modes.analyse(data.values, at_walls=not inverse)
        super().__init__(modes, _fit(seen, data, inverse))

        cross, signal = np.zeros((2, len(seen)))
        for variance, observed, wanted in self._aliases():
            variance *= observed
            cross += variance * wanted
            signal += variance * observed
        total = signal + self._cell * self.prior.noise**2
        self._filter = cross / total
        if data.linear:  # The spread stays the kernel's: it is about the source between nodes.
            cross = signal * _gains(modes.eigenvalues, inverse)[1] * modes.linear_gain()
        self.mean = modes.synthesise(cross / total * seen)
        if inverse:
            self.mean += modes.wall_source(data.values)
        if data.lift is not None:
            self.mean += modes.conduct(data.lift)

    def _aliases(self) -> Iterator[tuple[Array, Array, Array]]:
        """Prior variances and gains of all the modes that look alike on the grid."""
        for wavenumbers, eigenvalues in self._modes.aliases():
            yield self.prior.variances(wavenumbers), *_gains(eigenvalues, self._inverse)

    def _modal_variance(self) -> Array:
        # A sum of squares, as the usual difference of two variances would cancel to rounding.
        total = self._filter**2 * self._cell * self.prior.noise**2
        for variance, observed, wanted in self._aliases():
            total += variance * (wanted - self._filter * observed) ** 2
        return total

    def _variance(self) -> Array:
        return self._modes.synthesise(self._modal_variance(), power=2)

    def _deviations(self, count: int, rng: np.random.Generator) -> Array:
        spread = np.sqrt(self._modal_variance())
        return self._modes.synthesise(spread * rng.standard_normal((count, len(spread))))


class _IteratedPosterior(Posterior):
    """Equation (3) without the tissue's modes: the source's posterior, then a solve for each field.

    The standard deviation comes from draws, and is good to about 7%.
    """

    def __init__(self, data: Observations, tensors: Array) -> None:
        sines, grid = data.modes, data.modes.grid
        seen = sines.analyse(data.values)
        super().__init__(sines, _fit(seen, data, inverse=False))
        signal = self.prior.variances(sines.wavenumbers)
        noise = grid.spacing.prod() * self.prior.noise**2
        self._spread = np.sqrt(signal * noise / (signal + noise))
        self._solver = ConductionSolver(grid, tensors)
        source = sines.synthesise(signal / (signal + noise) * seen)
        self.mean = self._solver.potentials(source[None] * grid.volumes)[0]

    def _variance(self) -> Array:
        rng, total = np.random.default_rng(0), np.zeros_like(self.mean)
        for _ in range(_SPREAD_DRAWS):
            total += self._deviations(1, rng)[0] ** 2
        return total / _SPREAD_DRAWS

    def _deviations(self, count: int, rng: np.random.Generator) -> Array:
        sources = self._modes.synthesise(self._spread * rng.normal(size=(count, len(self._spread))))
        return self._solver.potentials(sources * self._modes.grid.volumes, _DRAW_TOLERANCE)
