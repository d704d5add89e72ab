"""Tuning curves, cosine fits, modulation and variance (Fan et al. 2014).

A rate is a feature over the bin width. That is Hz for counts; see a table's `attrs["unit"]`.
"""

import numpy as np
import pandas as pd

from bmigym.analysis.directions import Directions, ViewLike, planar_directions
from bmigym.analysis.sums import group_sums
from bmigym.core.arrays import Array
from bmigym.data.recording import Recording


def tuning_curves(recording: Recording, view: ViewLike = "prompted") -> pd.DataFrame:
    """Each channel's mean rate in each direction.

    Parameters
    ----------
    recording : in two dimensions, unless the view names a `plane`.
    view : how each bin gets its direction: "prompted", "decoder" or a `View`.

    Returns
    -------
    A row for each `channel` and `angle` (radians), `rate` (Hz), `variance` (Hz², between bins),
    `error` (Hz, the standard error of `rate` if bins were independent) and `bins`.
    """
    directions = planar_directions(recording, view)
    rate, variance = rates_by_direction(recording, directions)
    channels = recording.channels
    table = pd.DataFrame(
        {
            "channel": np.repeat(np.arange(channels), len(rate)),
            "angle": np.tile(directions.angle, channels),
            "rate": rate.T.ravel(),
            "variance": variance.T.ravel(),
            "error": np.sqrt(variance.T / directions.bins).ravel(),
            "bins": np.tile(directions.bins, channels),
        }
    )
    return _with_unit(table, recording)


def fit_tuning(recording: Recording, view: ViewLike = "prompted") -> pd.DataFrame:
    """Fit `rate = baseline + depth * cos(direction - preferred)` to each channel.

    A sector stands at the mean direction of its bins, not at its centre as in Fan et al. (2014), so
    targets off the 45° grid cause no bias.

    Parameters
    ----------
    recording : in two dimensions, unless the view names a `plane`.
    view : how each bin gets its direction: "prompted", "decoder" or a `View`.

    Returns
    -------
    A row a channel. `baseline` and `depth` are in Hz and `preferred` in radians. `r2` is the fit's
    R² on the mean rates of the directions. A channel with the same rate in all directions has NaN
    for `preferred` and `r2`. `variance` (Hz²) is that between bins, averaged over directions.

    The paper measures modulation in two ways, and so does this. `modulation` (Hz) is the fitted
    curve's highest rate less its lowest, as in figure 3. `range` (Hz) is the same for the mean
    rates themselves, and `mdv` (1/Hz) is `range` over `variance`, as in the methods.
    """
    directions = planar_directions(recording, view)
    rate, variance = rates_by_direction(recording, directions)
    spread, noise = np.ptp(rate, axis=0), variance.mean(axis=0)
    columns = cosine_fit(directions.angle, rate)
    columns |= {"modulation": 2 * columns["depth"], "range": spread}
    table = by_channel(columns | {"variance": noise, "mdv": ratio(spread, noise)})
    return _with_unit(table, recording)


def _with_unit(table: pd.DataFrame, recording: Recording) -> pd.DataFrame:
    table.attrs["unit"] = "Hz" if recording.signal == "counts" else "units/s"
    return table


def rates_by_direction(recording: Recording, directions: Directions) -> tuple[Array, Array]:
    """Mean (Hz) and variance (Hz²) of the rate, each `[sectors, channels]`."""
    sums, squares = group_sums(recording.counts, directions.sector, len(directions.bins))
    bins, width = directions.bins[:, None], recording.bin_width
    variance = np.maximum(squares - sums**2 / bins, 0) / (bins - 1)
    return sums / bins / width, variance / width**2


def cosine_basis(angle: Array) -> Array:
    """`[sectors, 3]`: a constant, the cosine and the sine."""
    return np.column_stack([np.ones_like(angle), np.cos(angle), np.sin(angle)])


def cosine_fit(angle: Array, rate: Array) -> dict[str, Array]:
    """The least-squares cosine through `rate` `[sectors, channels]`.

    >>> angle = np.arange(4) * np.pi / 2
    >>> fit = cosine_fit(angle, np.array([[20.0], [35.0], [20.0], [5.0]]))
    >>> {name: round(float(value[0]), 3) for name, value in fit.items()}
    {'baseline': 20.0, 'depth': 15.0, 'preferred': 1.571, 'r2': 1.0}
    """
    basis = cosine_basis(angle)
    weights = np.linalg.pinv(basis) @ rate
    baseline, x, y = weights
    varies = np.ptp(rate, axis=0) > 0
    unexplained = ratio(((rate - basis @ weights) ** 2).mean(axis=0), rate.var(axis=0) * varies)
    return {
        "baseline": baseline,
        "depth": np.hypot(x, y) * varies,
        "preferred": np.where(varies, np.arctan2(y, x), np.nan),
        "r2": 1 - unexplained,
    }


def ratio(top: Array, bottom: Array) -> Array:
    """`top / bottom`, with NaN where `bottom` is 0."""
    return top / np.where(bottom == 0, np.nan, bottom)


def by_channel(columns: dict[str, Array]) -> pd.DataFrame:
    """A table whose index is the channel, counted from 0."""
    return pd.DataFrame(columns).rename_axis("channel")


def check_same_channels(first: Recording, second: Recording) -> None:
    """Require two recordings of the same array."""
    if first.channels != second.channels:
        raise ValueError(
            f"One recording has {first.channels} channels and the other {second.channels}. "
            "They must hold the same channels in the same order."
        )
