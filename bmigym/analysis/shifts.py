"""Whether preferred directions moved between two recordings (Fan et al. 2014, figure 4)."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bmigym.analysis.bootstrap import resampled_means
from bmigym.analysis.directions import Directions, ViewLike, bin_in_reach, planar_directions
from bmigym.analysis.sums import group_sums
from bmigym.analysis.tuning import (
    check_same_channels,
    cosine_basis,
    cosine_fit,
    rates_by_direction,
)
from bmigym.core.arrays import Array
from bmigym.core.checks import check_count, check_number
from bmigym.data.recording import Recording

_STRETCH = 2.0  # Seconds. A longer reach, or a recording without trials, is resampled in pieces.


def direction_shifts(
    before: Recording,
    after: Recording,
    view: ViewLike | tuple[ViewLike, ViewLike] = "prompted",
    *,
    channels: ArrayLike | None = None,
    min_r2: float = 0.5,
    draws: int = 1000,
    alpha: float = 0.05,
    seed: int = 0,
) -> pd.DataFrame:
    """A bootstrap test of each channel's preferred direction: a row for each that is cosine tuned.

    Rates are resampled within each direction, a reach at a time, because bins of one reach are not
    independent. A shift is significant if it exceeds all but `alpha` of the shifts due to noise.

    Slow drift does not count as noise, and there is no correction for testing many channels.

    Parameters
    ----------
    before, after : recordings of the same channels, in two dimensions or with a `View.plane`.
    view : one for both recordings, or a pair. The paper takes a training set in the decoder's view
        and online control in the prompted one: `("decoder", "prompted")`.
    channels : indices or a mask, to test only these, such as those tuned in every condition.
    min_r2 : a channel is tested if its cosine has a higher R² than this in both recordings.
    draws, alpha, seed : the number of resamples, the level of the test, and their seed.

    Returns
    -------
    Indexed by channel. In radians: `before`, `after`, `shift` (from -pi to pi), `noise` (the
    standard deviation of shifts due to noise) and `threshold`. Then `p` and `significant`.
    """
    check_same_channels(before, after)
    check_number("min_r2", min_r2, high=1)
    check_count("draws", draws, 20, 100_000)
    check_number("alpha", alpha, 0, 1, above=True)
    recordings = (before, after)
    views = view if isinstance(view, tuple | list) else (view, view)
    directions = [planar_directions(r, v) for r, v in zip(recordings, views, strict=True)]
    fits = [
        cosine_fit(d.angle, rates_by_direction(r, d)[0])
        for r, d in zip(recordings, directions, strict=True)
    ]
    tested = np.flatnonzero((fits[0]["r2"] > min_r2) & (fits[1]["r2"] > min_r2))
    if channels is not None:
        try:
            tested = np.intersect1d(tested, np.arange(before.channels)[np.ravel(channels).tolist()])
        except IndexError as error:
            raise ValueError(
                f"channels must be indices, or a mask, of {before.channels} channels: {error}"
            ) from None
    generator = np.random.default_rng(seed)
    old, new = (fit["preferred"][tested] for fit in fits)
    old_errors, new_errors = (
        _resampled_errors(r, d, tested, preferred, draws, generator)
        for r, d, preferred in zip(recordings, directions, (old, new), strict=True)
    )
    shift, noise = wrapped(new - old), np.abs(wrapped(new_errors - old_errors))
    # A sort is several times faster than `np.quantile`.
    threshold = np.sort(noise.T)[:, round((1 - alpha) * (draws - 1))]
    columns = {
        "before": old,
        "after": new,
        "shift": shift,
        "noise": np.sqrt((noise**2).mean(axis=0, dtype=np.float64)),
        "threshold": threshold.astype(np.float64),
        "p": (1 + (noise >= np.abs(shift)).sum(axis=0)) / (1 + draws),
        "significant": np.abs(shift) > threshold,
    }
    return pd.DataFrame(columns, index=pd.Index(tested, name="channel"))


def shift_variance_test(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """The F-test that two tables of `direction_shifts` are equally spread.

    It assumes that the shifts are normal.

    Parameters
    ----------
    first, second : tables from `direction_shifts`.

    Returns
    -------
    One row. `ratio` is `first_variance` over `second_variance` (radians²), and `p` is two-sided.
    """
    from scipy.special import fdtr, fdtrc

    if min(len(first), len(second)) < 2:
        raise ValueError(
            f"The F-test needs at least 2 tuned channels in each table, but they have {len(first)} "
            f"and {len(second)}. Lower min_r2, or use more trials."
        )
    variances = np.array([first["shift"].var(), second["shift"].var()])
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = variances[0] / variances[1]
    test = (len(first) - 1, len(second) - 1, ratio)
    row = {
        "first_variance": variances[0],
        "second_variance": variances[1],
        "ratio": ratio,
        "first_channels": len(first),
        "second_channels": len(second),
        "p": 2 * min(fdtr(*test), fdtrc(*test)),
    }
    return pd.DataFrame([row])


def wrapped(angle: Array) -> Array:
    """The same angles from -pi to pi.

    >>> wrapped(np.radians([350, -190])).round(3)
    array([-0.175,  2.967])
    """
    return angle - 2 * np.pi * np.rint(angle / (2 * np.pi))


def _resampled_errors(
    recording: Recording,
    directions: Directions,
    channels: Array,
    preferred: Array,
    draws: int,
    generator: np.random.Generator,
) -> Array:
    """[draws, channels], radians: resampled preferred directions less their mean."""
    _, within = bin_in_reach(recording)
    stretch = np.cumsum(within % max(round(_STRETCH / recording.bin_width), 1) == 0)
    used, stretches = directions.sector >= 0, stretch[-1] + 1
    # A sample is what one stretch spent in one sector. Sorting by key sorts them by sector.
    keys, inverse = np.unique((directions.sector * stretches + stretch)[used], return_inverse=True)
    sample = np.full(len(recording), -1)
    sample[used] = inverse
    spikes = group_sums(recording.counts, sample, len(keys))[0][:, channels]
    bins = np.bincount(inverse)[:, None]
    # A constant does not turn a cosine, but a feature's large offset would use up the digits.
    totals = np.hstack([spikes - bins * spikes.sum(axis=0) / bins.sum(), bins]).astype(np.float32)
    by_sector = np.split(totals, np.flatnonzero(np.diff(keys // stretches)) + 1)
    if min(map(len, by_sector)) < 2:
        raise ValueError(
            "A direction was visited in only one reach, so its noise cannot be estimated. "
            "Use more trials."
        )
    to_vector = np.linalg.pinv(cosine_basis(directions.angle))[1:].astype(np.float32)
    vector = np.zeros((2, draws, len(channels)), np.float32)
    for weights, part in zip(to_vector.T, by_sector, strict=True):
        drawn = resampled_means(part, draws, generator)
        vector += weights[:, None, None] * (drawn[:, :-1] / drawn[:, -1:])
    errors = wrapped(np.arctan2(vector[1], vector[0]) - preferred.astype(np.float32))
    return errors - errors.mean(axis=0)
