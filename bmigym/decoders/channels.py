"""Which channels a decoder can learn from, judged without regard to their unit or offset."""

import numpy as np

from bmigym.core.arrays import Array
from bmigym.data.recording import Recording

_LEAST_RATE = 0.5  # Hz
_ENOUGH_EVENTS = 100  # So many give a channel a sound weight, however slowly they came.
_QUIET = 0.03  # Of the median channel's spread.
_CHANCE = 4.0  # Standard errors within which a correlation may be sampling error.
_SAMPLED_BINS = 512


def nearly_dead(recording: Recording) -> Array:
    """[channels], a mask of those whose weight would be sampling error over a tiny variance.

    Such a weight does no harm until the channel wakes, and then it swamps all the others. A channel
    is nearly dead if it hardly ever leaves its resting value, or if it is far quieter than the rest
    and shows no tuning.
    """
    features, bins = recording.counts, len(recording)
    needed = min(_LEAST_RATE * recording.bin_width * bins, 0.1 * bins, _ENOUGH_EVENTS)
    sample = features[:: 1 + bins // _SAMPLED_BINS]
    # Most channels are plainly alive in the sample, and need no pass over the whole recording.
    resting = np.sort(sample, axis=0)[len(sample) // 2]
    dead = (sample != resting).sum(axis=0) < needed
    dead[dead] = (features[:, dead] != resting[dead]).sum(axis=0) < needed
    if dead.all():  # Then there is nothing better to decode from.
        return ~dead
    spread = sample.std(axis=0)
    quiet = ~dead & (spread < _QUIET * np.median(spread[~dead]))
    if quiet.any():
        correlation = _unit_length(recording.velocity).T @ _unit_length(features[:, quiet])
        dead[quiet] = np.abs(correlation).max(axis=0) < _CHANCE / np.sqrt(bins)
    return dead


def silenced(recording: Recording, channels: Array) -> Recording:
    """`recording` with the channels of a mask held constant, so that no fit gives them weight."""
    if not channels.any():
        return recording
    return recording.replace(counts=np.where(channels, recording.counts[0], recording.counts))


def live(recording: Recording) -> Recording:
    """`recording` with its nearly dead channels silenced."""
    return silenced(recording, nearly_dead(recording))


def spread_of(features: Array) -> Array:
    """[channels], each one's standard deviation, or 1 where it is constant."""
    spread = (features - features[0]).std(axis=0, dtype=np.float64)
    return np.where(spread > 0, spread, 1.0)


def _unit_length(columns: Array) -> Array:
    centred = columns - columns.mean(axis=0, dtype=np.float64)
    return centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
