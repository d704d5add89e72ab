"""Intention estimation: relabelling training data with what the user presumably meant."""

import numpy as np

from bmigym.core.arrays import Array, side_by_side
from bmigym.data.recording import Recording

PAPER_TARGET_SIZE = 0.048


def estimate_intention(recording: Recording, zero_hold: bool = True) -> Recording:
    """Turn each velocity toward the target, and zero it during the hold (Fan et al. 2014).

    Parameters
    ----------
    recording : one with targets. The hold is the stay in the target that ends a reach. Without a
        `target_size`, the target is taken to be the paper's 4.8 cm square.
    zero_hold : False leaves the hold's velocities as they are.

    Returns
    -------
    A copy with the estimated intention as its velocity.
    """
    error = _target_error(recording)
    distance = np.linalg.norm(error, axis=1)
    speed = np.linalg.norm(side_by_side(recording.velocity), axis=1)
    intended, held = error * (speed / np.maximum(distance, 1e-12))[:, None], holding(recording)
    intended[held] = 0 if zero_hold else recording.velocity[held]
    return recording.replace(velocity=intended)


def target_sizes(recording: Recording) -> Array | float:
    """Metres, the target's width in each bin, or the paper's where the recording has none."""
    return PAPER_TARGET_SIZE if recording.target_size is None else recording.target_size


def on_target(recording: Recording) -> Array:
    """[bins], whether the position is inside the target."""
    error = _target_error(recording)
    size = target_sizes(recording)
    if recording.target_shape == "circle":
        return np.linalg.norm(error, axis=1) <= size / 2
    return np.abs(error).max(axis=1) <= size / 2


def holding(recording: Recording) -> Array:
    """[bins], whether the position stays inside the target from here until that target goes."""
    outside = np.cumsum(~on_target(recording))
    ends = _reach_ends(recording)
    last = np.repeat(ends, np.diff(ends, prepend=-1))
    return np.r_[0, outside[:-1]] == outside[last]


def trim_slow_bins(recording: Recording, reaction: float = 0.2) -> Recording:
    """FIT's training set: drop each reach's first `reaction` seconds, and its dial-in.

    What is left of a trial is labelled as separate trials, so that no filter learns across a gap.
    """
    ends = _reach_ends(recording)
    lengths = np.diff(ends, prepend=-1)
    start = np.repeat(ends - lengths + 1, lengths)
    touches = np.r_[0, np.cumsum(on_target(recording))]
    dialling = (touches[1:] > touches[start]) & ~holding(recording)
    since_onset = np.arange(len(recording)) - start
    kept = ~dialling & ((since_onset + 0.5) * recording.bin_width > reaction)
    if not kept.any():
        raise ValueError(f"Too little training data: no trial outlasts {reaction:g} s.")
    pieces = np.cumsum((since_onset == 0) | ~kept)
    return recording.replace(trial=pieces)[kept]


def _reach_ends(recording: Recording) -> Array:
    return np.append(recording.reach_starts[1:], len(recording)) - 1


def _target_error(recording: Recording) -> Array:
    if recording.target is None:
        raise ValueError(
            "Intention estimation needs targets, and this recording has none. Pass target=."
        )
    return side_by_side(recording.target - recording.position)
