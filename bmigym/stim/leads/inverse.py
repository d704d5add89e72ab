"""From a wanted potential or volume to a lead's currents, by the latent force model's inverse.

The latent force has two parts: the contacts' currents, and a Gaussian-process source in the tissue
for all that the lead cannot make. Equation (4) of Alvarado et al. (2014) gives the belief about
both. The currents that come closest to the potential of both are linear in them, so they have a
Gaussian belief too.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.spatial import KDTree

from bmigym.core.arrays import Array
from bmigym.core.threads import one_blas_thread
from bmigym.data.store import Storable
from bmigym.stim.leads.pulses import MAX_AMPERES, PulseTrain
from bmigym.stim.leads.steering import Allowed
from bmigym.stim.lfm.covariance import Sensors
from bmigym.stim.lfm.domain import Grid
from bmigym.stim.lfm.poisson import Statics
from bmigym.stim.lfm.prior import Bounds
from bmigym.stim.lfm.scattered_evidence import fit_scattered
from bmigym.stim.lfm.sine_modes import SineModes

DRAWS = 100
_CELLS = 400  # Readings are averaged over so many cells, which are smallest beside the contacts.
_MODES = 11  # On each axis, for the source in the tissue.
_SPARE_READINGS = 4  # Beyond the unknown currents: the fewest that can tell of the noise.
_NOISE_FLOOR = 1e-6  # Of the readings' size.
_CURRENT_SPREAD = MAX_AMPERES / 10  # The currents' standard deviation under the prior.


@dataclass(frozen=True, eq=False)
class CurrentPosterior(Storable):
    """A Gaussian belief about the currents that come closest to what was wanted.

    Attributes
    ----------
    mean, covariance : ndarray
        [contacts] in A and [contacts, contacts] in A², with no regard to limits.
    pulses : PulseTrain
        The closest setting within the limits.
    draws : ndarray
        [100, contacts], A: draws from the belief, each brought within the limits in the same way.
    mismatch : float
        The relative RMS difference between what `pulses` make and the wanted potential, or, on
        the edge of a wanted volume, between `pulses` and the fibres' thresholds.
    """

    mean: Array
    covariance: Array
    pulses: PulseTrain
    draws: Array
    mismatch: float

    @property
    def std(self) -> Array:
        """[contacts], A."""
        return np.sqrt(self.covariance.diagonal())


class Belief(NamedTuple):
    """The currents that best make gains @ currents equal to values, before any limits."""

    mean: Array
    covariance: Array
    gains: Array  # [readings, contacts]
    values: Array  # [readings]
    metric: Array  # [contacts, contacts]: how much each departure from the mean spoils the match


def from_potential(
    points: Array, gains: Array, values: Array, region: tuple[Array, Array] | None = None
) -> Belief:
    """The belief, given `values` [points] in V and the lead's `gains` [points, contacts] in V/A.

    The match is sought over the points and gains of `region`, or else over those given.
    """
    _check_enough(len(points), gains.shape[1] + 1, "points in the tissue")
    # The unknown reference is one more contact, whose potential is the same everywhere.
    with_offset = partial(np.insert, obj=gains.shape[1], values=100 * np.abs(gains).max(), axis=1)
    matched, values = region[1] if region else gains, values - values.mean()
    forces = _LatentForces(points, with_offset(gains), values)
    mean, covariance = forces.closest(region and (region[0], with_offset(matched)))
    metric = np.atleast_2d(np.cov(matched.T))
    return Belief(mean[:-1], covariance[:-1, :-1], gains - gains.mean(axis=0), values, metric)


def edge_of(volume: Array, tissue: Array) -> Array:
    """[2, pairs]: neighbours on either side of the `volume`'s edge, by their index in `tissue`."""
    index, pairs = np.cumsum(tissue).reshape(tissue.shape) - 1, []
    for axis in range(3):
        inside, present, at = (np.moveaxis(grid, axis, 0) for grid in (volume, tissue, index))
        crossing = (inside[1:] != inside[:-1]) & present[1:] & present[:-1]
        pairs.append([at[1:][crossing], at[:-1][crossing]])
    return np.hstack(pairs)


def from_edge(points: Array, drives: Array, reverse: float, best: Array) -> Belief:
    """The belief about the currents `best`, which put a volume's edge nearest to `points`.

    The readings are that each fibre there is just at threshold. `drives` is [contacts, sites,
    points], and the logarithm of a fibre's drive is taken to be linear in the currents.
    """
    _check_enough(len(points), len(best), "places on the volume's edge")
    if not best.any():
        raise ValueError(
            "No setting within the limits activates more of this volume than of the tissue "
            "outside it. Raise the limits, or let `steer` trade coverage against spill."
        )
    both = np.concatenate([drives, -reverse * drives], axis=1, dtype=float).T
    firing = both[np.arange(len(both)), (both @ best).argmax(axis=1)]  # [points, contacts]
    gains, values = firing / (firing @ best)[:, None], 1 - np.log(firing @ best)
    covariance = _LatentForces(points, gains, values).currents()[1]
    return Belief(best, covariance, gains, values, gains.T @ gains)


def deliverable(belief: Belief, allowed: Allowed, timing: PulseTrain) -> CurrentPosterior:
    """Bring the belief's mean, and draws from it, within the limits."""

    def nearest(currents: Array) -> Array:
        start = allowed.clip(currents)
        if not (size := (start - currents) @ belief.metric @ (start - currents)):
            return start

        def loss(other: Array) -> tuple[float, Callable[[], Array]]:
            pull = belief.metric @ (other - currents) / size
            return pull @ (other - currents), lambda: 2 * pull

        return allowed.minimise(loss, start, 1e-6)

    rng, best = np.random.default_rng(0), nearest(belief.mean)
    draws = rng.multivariate_normal(belief.mean, belief.covariance, DRAWS, check_valid="ignore")
    error = np.linalg.norm(belief.gains @ best - belief.values)
    return CurrentPosterior(
        belief.mean,
        belief.covariance,
        replace(timing, amplitude=best),
        np.array([nearest(draw) for draw in draws]),
        float(error / (np.linalg.norm(belief.values) or 1)),
    )


def _check_enough(readings: int, unknowns: int, kind: str) -> None:
    if readings < unknowns + _SPARE_READINGS:
        raise ValueError(
            f"There are {readings} {kind}, but this lead's currents need at least "
            f"{unknowns + _SPARE_READINGS}. Give more points, a larger volume or a finer grid."
        )


class _LatentForces:
    """The belief about the currents and the tissue's source, given `values` at `points`.

    Both are scaled to weights that are standard normal under the prior, the currents first.
    """

    @one_blas_thread
    def __init__(self, points: Array, gains: Array, values: Array) -> None:
        low, high = points.min(axis=0), points.max(axis=0)
        size = high - low + 0.2 * (high - low).max() + 1e-4
        grid = Grid(tuple(size), (_MODES,) * 3, ((False, False),) * 3)
        self._modes, self._corner = SineModes(grid, np.ones(3)), (low + high - size) / 2
        # The constant mode is left out, since it has no source.
        eigenvalues, wavenumbers = self._modes.eigenvalues[1:], self._modes.wavenumbers[:, 1:]

        cells, lead, basis = self._measured = self._in_cells(points, gains)
        readings = cells @ values
        # The prior is fitted to what no currents could explain (restricted maximum likelihood).
        rest, peak = linalg.qr(lead)[0][:, lead.shape[1] :], max(np.abs(readings).max(), 1e-12)
        bounds = Bounds.around(grid, peak * eigenvalues.max(), (_NOISE_FLOOR * peak, peak))
        sensors = Sensors(basis @ rest, wavenumbers, Statics(eigenvalues, True), slice(None))
        prior = fit_scattered((readings @ rest)[None], sensors, bounds)[0][1]
        self._spread = prior.variances(wavenumbers) ** 0.5 / eigenvalues

        left, singular, self._seen = np.linalg.svd(self._field(lead, basis), full_matrices=False)
        total = singular**2 + prior.noise**2
        self._mean, self._kept = singular / total * (readings @ left), prior.noise / total**0.5
        self._contacts = gains.shape[1]

    def currents(self) -> tuple[Array, Array]:
        """The mean and covariance of the lead's own currents."""
        return self._moments(_CURRENT_SPREAD * np.eye(self._contacts, self._seen.shape[1]))

    def closest(self, region: tuple[Array, Array] | None) -> tuple[Array, Array]:
        """The same, of the currents that best match the field of both forces in `region`."""
        _, lead, basis = self._in_cells(*region) if region else self._measured
        return self._moments(np.linalg.lstsq(lead, self._field(lead, basis), rcond=1e-9)[0])

    def _field(self, lead: Array, basis: Array) -> Array:
        return np.hstack([_CURRENT_SPREAD * lead, basis.T * self._spread])

    def _moments(self, per_weight: Array) -> tuple[Array, Array]:
        along = per_weight @ self._seen.T
        # A sum of squares, as the usual difference of two covariances would cancel to rounding.
        root = np.hstack([along * self._kept, per_weight - along @ self._seen])
        return along @ self._mean, root @ root.T

    def _in_cells(self, points: Array, gains: Array) -> tuple[sparse.csr_array, Array, Array]:
        """The averaging, scaled to keep noise white; the lead's gains; and the modes' values."""
        cells = _cells(points, gains)
        roots = np.sqrt(cells.sum(axis=1))
        cells = sparse.csr_array(cells / roots[:, None])
        middles = cells @ points / roots[:, None] - self._corner
        return cells, cells @ gains, self._modes.at(middles)[1:] * roots


def _cells(points: Array, gains: Array) -> sparse.csr_array:
    """[cells, points], one where a point is in a cell."""
    cell = np.arange(len(points))
    if len(points) > _CELLS:
        leverage = np.linalg.norm(np.linalg.svd(gains, full_matrices=False)[0], axis=1) ** 2
        rng = np.random.default_rng(0)
        middles = rng.choice(points, _CELLS, replace=False, p=leverage / leverage.sum())
        cell = np.unique(KDTree(middles).query(points)[1], return_inverse=True)[1]
    return sparse.csr_array((np.ones(len(points)), (cell, np.arange(len(points)))))
