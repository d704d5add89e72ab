"""How hard the user leans against a bias, found without labels.

A user who leans hides the bias: the decoded aim still averages zero. But the aim's length is read
apart from the aim, and is least where the user rests. So we fit a bowl to the length over the aim,
and the lean is how far the mean aim lies from its bottom.
"""

import numpy as np

from bmigym.core.arrays import Array

_SAMPLE_SECONDS = 0.2  # Readings are averaged over this, since their noise flattens the bowl.
_USUAL_LEAN = 0.5  # The prior's standard deviation, as a share of a full push.
_STANDARD_ERRORS = 3.0  # A bowl that is shallower than this may be chance.


def bowl_products(readings: Array, usual: Array, bin_width: float) -> Array:
    """[dims + 3, dims + 3] sums for `lean`, to which those of other periods may be added.

    `readings` [bins, dims + 1] are the aim and its length, and only the `usual` [bins] count.
    """
    readings = readings[usual] - readings[usual].mean(axis=0)
    bins = min(max(1, round(_SAMPLE_SECONDS / bin_width)), len(readings))
    whole = readings[: len(readings) - len(readings) % bins]
    aim, length = np.hsplit(whole.reshape(-1, bins, whole.shape[1]).mean(axis=1), [-1])
    squared = np.vecdot(aim, aim)
    columns = np.column_stack([np.ones(len(aim)), aim, squared - squared.mean(), length])
    return columns.T @ columns


def lean(products: Array) -> Array:
    """[dims], the mean aim. It is zero where the features say too little of the length."""
    inverse, cross = np.linalg.pinv(products[:-1, :-1], hermitian=True), products[:-1, -1]
    weights = inverse @ cross
    variance = inverse.diagonal() * (products[-1, -1] - weights @ cross) / products[0, 0]
    if weights[-1] <= _STANDARD_ERRORS * np.sqrt(abs(variance[-1])):
        return np.zeros(len(weights) - 2)
    curvature = 2 * weights[-1]
    return weights[1:-1] * curvature / (curvature**2 + variance[1:-1] / _USUAL_LEAN**2)
