"""The contact currents that activate the most valuable tissue, within limits."""

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from bmigym.core.arrays import Array
from bmigym.stim.leads.axons import excitation

# Activation is a step, which has no gradient. It is smoothed to s^n / (1 + s^n), for s the pulse
# over the fibre's threshold, and n = 2^k is raised through these k.
_SHARPNESS = (3, 5, 7)
_FIRST_STARTS, _KEPT_STARTS = 4, 3
_SAME = 0.04  # Of the total current: settings that differ by less are refined as one.

# From currents to a value, and a function that gives its gradient. A line search needs none.
Loss = Callable[[Array], tuple[float, Callable[[], Array]]]


class Allowed(NamedTuple):
    """The limits on each contact's current [contacts] and on the sum of their sizes, A."""

    per_contact: Array
    total: float

    def clip(self, currents: Array) -> Array:
        """`currents` cut to each contact's limit, and then scaled together to the total's."""
        currents = currents.clip(-self.per_contact, self.per_contact)
        return currents / max(1, np.abs(currents).sum() / self.total)

    def minimise(self, loss: Loss, start: Array, tolerance: float) -> Array:
        """The allowed currents near `start` with the least `loss`."""
        # Anodic and cathodic parts are separate unknowns, which makes the total's limit linear.
        to_currents = self.total * np.hstack([np.eye(len(start)), -np.eye(len(start))])

        @functools.lru_cache(maxsize=1)
        def loss_at(parts: bytes) -> tuple[float, Callable[[], Array]]:
            return loss(to_currents @ np.frombuffer(parts))

        parts = minimize(
            lambda parts: loss_at(parts.tobytes())[0],
            np.concatenate([start, -start]).clip(0) / self.total,
            jac=lambda parts: loss_at(parts.tobytes())[1]() @ to_currents,
            method="SLSQP",
            bounds=[(0, limit) for limit in np.tile(self.per_contact / self.total, 2)],
            constraints={
                "type": "ineq",
                "fun": lambda parts: 1 - parts.sum(),
                "jac": lambda parts: -np.ones_like(parts),
            },
            options={"ftol": tolerance, "maxiter": 40},
        ).x
        return self.clip(to_currents @ parts)


class Objective(NamedTuple):
    """Σ values · activated − Iᵀ cost I, for currents I [contacts].

    Attributes
    ----------
    drives, reverse
        [contacts, sites, points] per ampere, and the recharge's share; see `Cable`.
    values : ndarray
        [points], what activating each is worth; negative where it does harm.
    cost : ndarray
        [contacts, contacts], per A².
    """

    drives: Array
    reverse: float
    values: Array
    cost: Array

    def score(self, currents: Array) -> float:
        """The objective itself."""
        activated = excitation(self._drives(currents), self.reverse) >= 1
        return float(self.values @ activated - currents @ self.cost @ currents)

    def loss(self, currents: Array, squarings: int) -> tuple[float, Callable[[], Array]]:
        """A `Loss`: minus the smoothed objective, over its exponent n.

        SLSQP's first step is the gradient itself, so a sharper objective needs a smaller one.
        """
        drives, cost, n = self._drives(currents), self.cost @ currents, 2**squarings
        highest, lowest = drives.max(axis=0), drives.min(axis=0)
        strength = np.maximum(highest, -self.reverse * lowest)
        bound = 2.0 ** (40 / n)  # Keeps the power within float32.
        power = strength.clip(1 / bound, bound)
        for _ in range(squarings):
            power *= power
        resting = 1 / (1 + power)
        gain = self.values * power * resting

        def gradient() -> Array:
            firing = np.where(highest == strength, highest, lowest)
            sites = drives == firing  # Sites that tie share the gradient.
            slope = gain * resting / (firing * sites.sum(axis=0, dtype=np.uint8) + 1e-9)
            rise = self.drives.reshape(len(currents), -1) @ (sites * slope).ravel()
            return 2 * cost / n - rise

        return (currents @ cost - float(gain.sum())) / n, gradient

    def _drives(self, currents: Array) -> Array:
        flat = currents.astype(np.float32) @ self.drives.reshape(len(currents), -1)
        return flat.reshape(self.drives.shape[1:])


def best_currents(objective: Objective, allowed: Allowed, start: Array | None = None) -> Array:
    """The currents [contacts], in A, that maximise `objective`.

    The problem is not convex, so the answer is the best of some local optima. Given a `start`,
    the search refines that setting alone.
    """
    drives, reverse, values, cost = objective
    contacts, reach = len(drives), np.maximum(drives.max(axis=1), -drives.min(axis=1))
    most = np.minimum(allowed.total * reach.max(axis=0), allowed.per_contact @ reach)
    (keep,) = np.nonzero((values != 0) & (most >= 1))
    if not (worth := values[keep].clip(0).sum()):
        return np.zeros(contacts)
    weights = (values[keep] / worth).astype(np.float32)
    objective = Objective(drives.take(keep, axis=2), float(reverse), weights, cost / worth)

    def refine(currents: Array, squarings: int) -> Array:
        loss = functools.partial(objective.loss, squarings=squarings)
        tolerance = 1e-3 if squarings == _SHARPNESS[0] else 1e-4
        return allowed.minimise(loss, currents, tolerance / 2**squarings)

    @functools.cache
    def score(currents: tuple[float, ...]) -> float:
        return objective.score(np.array(currents))

    def ranked(settings: Iterable[Array]) -> list[Array]:
        return sorted(settings, key=lambda currents: score(tuple(currents)), reverse=True)

    def distinct(settings: list[Array]) -> list[Array]:
        """Without those that have come to the same optimum as an earlier one."""
        gaps = cdist(settings, settings, "cityblock") / allowed.total
        return [each for at, each in enumerate(settings) if (gaps[at, :at] > _SAME).all()]

    if start is None:
        near = reach[:, keep] @ weights.clip(0)
        shapes = [*np.eye(contacts), (near / near.max()) ** 4]
        cathodic = -allowed.total * np.array([0.03, 0.1, 0.2, 0.35, 0.6, 1])
        tried = ranked(ranked(allowed.clip(k * s / s.sum()) for k in cathodic)[0] for s in shapes)
        rough = ranked(refine(currents, _SHARPNESS[0]) for currents in tried[:_FIRST_STARTS])
        # Smoothing can wash out a small target, so the best plain start goes on as it is, too.
        settings = [tried[0], *rough[:_KEPT_STARTS]]
    else:
        tried = settings = [allowed.clip(start)]
    for squarings in _SHARPNESS[1:]:
        settings = [refine(currents, squarings) for currents in distinct(settings)]
        tried = [*tried, *settings]
    best = ranked([np.zeros(contacts), *tried])[0]
    return np.where(np.abs(best) < 1e-6 * allowed.total, 0.0, best)
