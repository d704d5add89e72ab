"""Least squares that silent, duplicated and dependent columns do not upset."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from bmigym.core.arrays import Array

_BLOCK = 1024
_ROUNDING = 1e-12  # Of a variance. It keeps the noise of noiseless features positive.


class Tuning(NamedTuple):
    """Slopes `C` [channels, n], baselines `d` [channels], and the noise's covariance `Q`."""

    C: Array
    d: Array
    Q: Array


def centred_gram(left: Array, right: Array) -> tuple[Array, Array]:
    """The covariance of the columns of `[left, right]`, and their means, in float64.

    It works through blocks of rows, so that float32 counts are never copied whole.
    """
    # Less the first row, a constant column is exactly zero and a large mean cannot cancel.
    first, split = np.concatenate([left[0], right[0], [0.0]]), left.shape[1]
    buffer = np.empty((min(len(left), _BLOCK), len(first)))
    sums = np.zeros((len(first), len(first)))
    for start in range(0, len(left), _BLOCK):
        block, rows = buffer[: len(left) - start], slice(start, start + _BLOCK)
        block[:, :split], block[:, split:-1], block[:, -1] = left[rows], right[rows], 1
        block -= first
        sums += block.T @ block
    mean = sums[-1, :-1] / len(left)
    return sums[:-1, :-1] / len(left) - np.outer(mean, mean), mean + first[:-1]


def solve_covariance(covariance: Array, right: Array, ridge: float = 1e-7) -> Array:
    """`inv(covariance) @ right`, with each variance raised by the share `ridge` of itself."""
    variance = covariance.diagonal()
    ridged = covariance + np.diag(np.where(variance > 0, ridge * variance, 1.0))
    return scipy.linalg.cho_solve(scipy.linalg.cho_factor(ridged), right)


def fit_tuning(states: Array, features: Array) -> Tuning:
    """Least squares for `features = C states + d + noise`, from [bins, n] and [bins, channels]."""
    return tuning_from_gram(*centred_gram(states, features), states.shape[1])


def tuning_from_gram(gram: Array, mean: Array, n: int) -> Tuning:
    """`fit_tuning` from the `centred_gram` of `n` states and the features."""
    C = gram[n:, :n] @ np.linalg.pinv(gram[:n, :n], hermitian=True)
    rounding = _ROUNDING * np.diag(gram.diagonal()[n:])
    return Tuning(C, mean[n:] - C @ mean[:n], gram[n:, n:] - C @ gram[:n, n:] + rounding)
