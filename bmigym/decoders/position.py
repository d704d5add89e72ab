"""Position tuning, told apart from the timing of reaches.

Neurons lead the movement, and any labels of velocity lag what the user intends. What is left over
is about the acceleration, which in a bounded workspace points against the position. A plain
regression takes that for position tuning, and a filter that explains it away pushes the cursor
outward. So we regress on the error and the whole reach's displacement too. Position tuning is then
only what differs between like reaches in different places.
"""

import numpy as np

from bmigym.core.arrays import Array, side_by_side
from bmigym.data.recording import Recording
from bmigym.decoders.regression import Tuning, centred_gram, tuning_from_gram

_PRIOR = 2.5  # Seconds of data that the prior counts as.
_AHEAD = (0.2, 0.5)  # Seconds on, where the position stands in for a target that is not known.


def fit_position_tuning(recording: Recording) -> Array:
    """[channels, dims], the features' change per metre, shrunk toward none."""
    none = np.zeros((recording.channels, recording.dims))
    products = position_products(recording, recording.counts[0])
    return position_tuning(products, none, recording.bin_width)


def fit_tuning_with_position(recording: Recording) -> Tuning:
    """Tuning to (velocity, position), in one pass over the features.

    The position's is that of `fit_position_tuning`, and the velocity's is fitted to what it leaves.
    """
    design, dims = _design(recording), recording.dims
    (gram, mean), n = centred_gram(design, recording.counts), design.shape[1]
    products = len(design) * gram[:n]
    products[0, 0] = len(design)  # Every column is centred but the constant.
    P = position_tuning(products, np.zeros((recording.channels, dims)), recording.bin_width)
    # The moments of `counts - position @ P.T` follow from those of its two terms.
    position, velocity, counts = slice(1, 1 + dims), slice(1 + dims, 1 + 2 * dims), slice(n, None)
    gram[counts] -= P @ gram[position]
    gram[:, counts] -= gram[:, position] @ P.T
    mean[counts] -= P @ mean[position]
    kept = np.r_[velocity, n : len(mean)]
    C, d, Q = tuning_from_gram(gram[np.ix_(kept, kept)], mean[kept], dims)
    return Tuning(np.hstack([C, P]), d, Q)


def position_products(recording: Recording, rest: Array, weights: Array | float = 1.0) -> Array:
    """Sums of products for `position_tuning`, to which those of other recordings may be added.

    `rest` [channels] is any fixed level of the features, and `weights` [bins] weighs the bins.
    """
    design = _design(recording)
    weighted = design.T * weights
    return np.hstack([weighted @ design, weighted @ (recording.counts - rest)])


def _design(recording: Recording) -> Array:
    """[bins, 1 + 4 dims]: a constant, the position, the velocity and two measures of the reach."""
    position, bins = recording.position, np.arange(len(recording))
    if recording.target is None:
        leads = [max(1, round(seconds / recording.bin_width)) for seconds in _AHEAD]
        reach = [position.take(bins + lead, axis=0, mode="clip") - position for lead in leads]
    else:
        error, starts = recording.target - position, recording.reach_starts
        reach = [error, np.repeat(error[starts], np.diff(starts, append=len(bins)), axis=0)]
    return side_by_side(np.ones((len(bins), 1)), position, recording.velocity, *reach)


def position_tuning(products: Array, prior: Array, bin_width: float) -> Array:
    """[channels, dims], the features' change per metre.

    It stays at `prior` where the data cannot tell, as when every reach starts from one place.
    """
    gram, cross = np.hsplit(products.copy(), [len(products)])
    axes = np.arange(1, 1 + prior.shape[1])
    variance = np.mean(gram[axes, axes] / gram[0, 0] - (gram[0, axes] / gram[0, 0]) ** 2)
    ridge = max(variance, 1e-6) * _PRIOR / bin_width
    gram[axes, axes] += ridge
    cross[axes] += ridge * prior.T
    return (np.linalg.pinv(gram, rtol=1e-12, hermitian=True) @ cross)[axes].T
