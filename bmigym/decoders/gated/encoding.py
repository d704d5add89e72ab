"""How the gated decoder reads the user's aim from the features, and keeps up as they change.

    features = baseline + C (aim, |aim|) + P position + noise

The aim is the direction to the target, fading within the target's width. The decoder reads it by
generalised least squares, which is unbiased for any `C`. So the filters and gates that follow
need not change when the recording does.
"""

import numpy as np

from bmigym.core.arrays import Array
from bmigym.data.recording import Recording
from bmigym.data.store import Storable
from bmigym.decoders.adaptive.target_model import (
    INDEPENDENT_SECONDS,
    Path,
    possible_targets,
    target_posterior,
)
from bmigym.decoders.gated.lean import bowl_products, lean
from bmigym.decoders.networks.layers import Layer, as_layer
from bmigym.decoders.regression import fit_tuning, solve_covariance

_PERIOD, _HALF_LIFE = 5.0, 60.0  # Seconds between refits, and in which the past loses half.
_SWITCHES = 0.8  # New targets a second.
_SLOW_EVIDENCE = 1.5  # Log likelihood ratio that a slow cursor is on its target, a fast one off it.
_OUTLIER = 2.0  # A bin's mean squared error over the median bin's, past which it is an artefact.
# Seconds of data that the calibration counts as. A noise model that adapts faster than this takes
# the errors of the guessed aims for noise, and cancels the signal.
_SLOPES_PRIOR, _NOISE_PRIOR = 10.0, 300.0
_SHRINKAGE = 0.02  # Of each channel's variance.
_CHANCE, _CHANCE_ALONE = 2.0, 12.0  # Squared change over its sampling variance: of all, of one.


class Encoding(Storable):
    """The model above, fitted to a recording and its `errors` [bins, dims] in metres.

    Attributes
    ----------
    slopes : [2 + 2 dims, channels], on the columns (1, aim, |aim|, position).
    noise : [channels, channels].
    products : the mean products of those columns.
    inflation : for each column, how much slow noise adds to the sampling variance of its slopes.
    size, extent : metres: the usual target's width, and the corners [2, dims] of the workspace.
    """

    def __init__(self, recording: Recording, errors: Array, size: float) -> None:
        self.size, self.bin_width, self.dims = size, recording.bin_width, recording.dims
        self.extent = np.quantile(recording.position, [0.005, 0.995], axis=0)
        design = np.column_stack([np.ones(len(errors)), self.aims(errors), recording.position])
        C, d, self.noise = fit_tuning(design[:, 1:], recording.counts)
        self.slopes, self.products = np.vstack([d, C.T]), design.T @ design / len(design)

        self.alive = self.noise.diagonal() > 0
        residuals = (recording.counts - design @ self.slopes)[:, self.alive]
        residuals /= np.sqrt(self.noise.diagonal()[self.alive])
        periods = np.array_split(np.arange(len(design)), 1 + len(design) // self.period)
        scatter = sum(np.mean((design[bins].T @ residuals[bins]) ** 2, axis=1) for bins in periods)
        self.inflation = np.maximum(scatter / np.maximum(np.sum(design**2, axis=0), 1e-12), 1)

    @property
    def period(self) -> int:
        """The bins between refits."""
        return max(2, round(_PERIOD / self.bin_width))

    def aims(self, errors: Array) -> Array:
        """[bins, dims + 1], the aim and its length."""
        distance = np.linalg.norm(errors, axis=1, keepdims=True)
        return np.hstack([errors, distance]) / np.maximum(distance, self.size)

    def reader(self, slopes: Array, noise: Array) -> Layer:
        """The layer from features to the aim and its length, under this model or a later one."""
        C = slopes[1 : self.dims + 2].T
        weighted = solve_covariance(noise, C, _SHRINKAGE)
        weights = weighted @ np.linalg.pinv(C.T @ weighted, hermitian=True)
        return as_layer(weights, -slopes[0] @ weights)

    def initial(self) -> dict[str, Array]:
        """A run's fading sums: of products of the columns and the errors, and for `lean`."""
        return {
            "products": 0 * self.products,
            "cross": 0 * self.slopes,
            "scatter": 0 * self.noise,
            "bowl": np.zeros((self.dims + 3, self.dims + 3)),
        }

    def refit(self, sums: dict[str, Array], features: Array, path: Array) -> Layer:
        """Add a period of use to a run's `sums`, in place, and return its next `reader`.

        `path` [bins, 3 dims + 1] is the cursor, the decoded velocity, and the aim and its length
        as they were read.
        """
        for name, values in self._sums(features, path).items():
            sums[name][:] = 0.5 ** (_PERIOD / _HALF_LIFE) * sums[name] + values
        mean = self.products[0]  # About the mean, the prior leaves the baselines free.
        prior = (self.products - np.outer(mean, mean)) * _SLOPES_PRIOR / self.bin_width
        inverse = np.linalg.pinv(sums["products"] + prior, hermitian=True)
        change, seconds = inverse @ sums["cross"], sums["products"][0, 0] * self.bin_width
        scatter = (sums["scatter"] - sums["cross"].T @ change) * self.bin_width
        noise = (scatter + _NOISE_PRIOR * self.noise) / (seconds + _NOISE_PRIOR)
        variance = np.outer(inverse.diagonal() * self.inflation, noise.diagonal())
        believed = self._believed(change, variance)
        # The sums would take a minute to forget a channel that has fallen silent.
        live = np.ptp(features, axis=0) > 0
        noise = noise * np.outer(live, live)
        weights, bias = self.reader((self.slopes + believed * change) * live, noise)
        share = believed[0].mean()  # The regression took a lean for a change of baselines.
        bias[: self.dims] += share * lean(sums["bowl"])
        return weights, bias

    def _sums(self, features: Array, path: Array) -> dict[str, Array]:
        cursor, velocity, readings = np.hsplit(path, [self.dims, 2 * self.dims])
        speed = np.linalg.norm(velocity, axis=1)
        aims = self._guess(cursor, velocity, speed)
        design = np.column_stack([np.ones(len(cursor)), aims, cursor])
        errors = (features - design @ self.slopes) * self.alive
        surprise = errors**2 @ (1 / np.where(self.alive, self.noise.diagonal(), 1))
        usual = surprise <= _OUTLIER * np.median(surprise)
        design *= usual[:, None]  # An artefact teaches only the noise model.
        return {
            "products": design.T @ design,
            "cross": design.T @ errors,
            "scatter": errors.T @ errors,
            "bowl": bowl_products(readings, usual, self.bin_width),
        }

    def _guess(self, cursor: Array, velocity: Array, speed: Array) -> Array:
        """The expected `aims` of each bin, given how the cursor was steered."""
        switch = np.full(len(cursor), min(_SWITCHES * self.bin_width, 1))
        slow = np.sign(np.median(speed) - speed) * min(1, self.bin_width / INDEPENDENT_SECONDS)
        path = Path(cursor, velocity, switch, _SLOW_EVIDENCE * slow)
        states = possible_targets(cursor, self.extent)
        posterior, distance = target_posterior(path, states, self.size, self.bin_width)
        posterior /= np.maximum(distance, self.size)
        aim = posterior @ states - posterior.sum(axis=1, keepdims=True) * cursor
        return np.column_stack([aim, np.vecdot(posterior, distance)])

    def _believed(self, change: Array, variance: Array) -> Array:
        """The share of each slope's `change` that is neither sampling error nor a fault of labels.

        Guessed targets, or another task, make all channels seem more or less deeply tuned. That
        part is no sign that the recording has changed.
        """
        spread = np.sqrt(np.where(variance > 0, variance, 1))
        aim, speed = slice(1, self.dims + 1), slice(self.dims + 1, self.dims + 2)
        believed = np.zeros(change.shape)
        for rows, like in ((slice(0, 1), speed), (aim, aim), (speed, speed)):
            seen, depth = change[rows] / spread[rows], self.slopes[like] / spread[rows]
            seen -= depth * np.vdot(seen, depth) / (np.vdot(depth, depth) + 1e-300)
            surprise = np.mean(seen**2, axis=0) + 1e-12
            overall = 1 - _CHANCE / surprise[self.alive].mean()
            believed[rows] = np.maximum(1 - _CHANCE_ALONE / surprise, max(overall, 0))
        return believed
