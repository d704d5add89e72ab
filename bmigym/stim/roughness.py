"""What the differences between neighbours on a grid say about noise and edges."""

import math

import numpy as np

from bmigym.core.arrays import Array

NOISE_MARGIN = 2.0  # The cap on fitted noise, over the noise that the differences imply.
_DIFFERENCE_ORDER = 4
_SAMPLE, _INSTANTS = 50_000, 32


def roughness(values: Array, axes: int) -> tuple[float, float]:
    """The most noise that `values` [..., *grid] can hold, and their sharpest fourth difference.

    Noise is everywhere, so it cannot much exceed the median difference. The likelihood alone
    cannot tell a point source from noise, as both have a flat spectrum.
    """
    if values.ndim > axes and len(values) > _INSTANTS:
        strength = np.vecdot(*[values.reshape(len(values), -1)] * 2)
        values = values[strength.argsort()[::-1][:: len(values) // _INSTANTS]]
    noise, sharpest = np.inf, 0.0
    for axis in range(-axes, 0):
        order = min(_DIFFERENCE_ORDER, values.shape[axis] - 1)
        differences = np.abs(np.diff(values, order, axis=axis)).ravel()
        sharpest = max(sharpest, differences.max())
        if len(differences) > _SAMPLE:
            differences = np.random.default_rng(0).choice(differences, _SAMPLE)
        # For unit white noise, the median is 0.6745 √C(2n, n).
        expected = 0.6745 * math.comb(2 * order, order) ** 0.5
        noise = min(noise, NOISE_MARGIN * np.median(differences) / expected)
    return float(noise), float(sharpest)


def has_structure(values: Array) -> bool:
    """Whether neighbouring values are more alike than they would be in white noise."""
    flat = values.ravel()
    return bool(flat[1:] @ flat[:-1] > 4 * (flat @ flat) / len(flat) ** 0.5)
