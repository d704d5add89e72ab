"""Least squares that silent, duplicated and dependent columns do not upset."""

import numpy as np
import scipy.linalg

from bmigym.core.arrays import Array

_BLOCK = 1024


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
    """`inv(covariance) @ right`, with `ridge` times the mean variance added to the diagonal."""
    floor = ridge * (np.trace(covariance) / len(covariance) or 1.0)
    factor = scipy.linalg.cho_factor(covariance + floor * np.eye(len(covariance)))
    return scipy.linalg.cho_solve(factor, right)
