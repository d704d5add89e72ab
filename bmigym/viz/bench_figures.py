"""The benchmark report's figures. Names come from users, so none is read as mathematics."""

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bmigym.viz.figures import new_figure
from bmigym.viz.palette import BLUE, GREY, ORANGE

_SCORE = "targets_per_minute"
_PLAIN_TEXT = {"text.parse_math": False}
_LONGEST_NAME = 32


@matplotlib.rc_context(_PLAIN_TEXT)  # type: ignore[arg-type]
def scores_figure(
    tunings: dict[str, pd.DataFrame], each_subject: pd.Series, reference: str
) -> Figure:
    """Closed-loop score, its paired change, offline R² and latency, with a row a decoder.

    `tunings` is what `bmigym.bench.suites.tables.ranked` gives, and `each_subject` the scores by
    tuning, decoder and subject.
    """
    first = next(iter(tunings.values()))
    figure, (score, change, offline, latency) = new_figure(
        1, 4, (2.9, 1.3 + 0.32 * len(first)), sharey=True, width_ratios=[3, 3, 2, 2]
    )
    rows = np.arange(len(first))
    offsets = (-0.16, 0.16) if len(tunings) > 1 else (0.0,)
    for (tuning, part), colour, offset in zip(
        tunings.items(), (BLUE, ORANGE), offsets, strict=False
    ):
        y = rows + offset
        subjects = each_subject.xs(tuning).unstack("subject").loc[part.index].to_numpy()
        subjects = np.where(part[[_SCORE]].notna(), subjects, np.nan)
        score.plot(subjects.ravel(), y.repeat(subjects.shape[1]), "|", c=colour, ms=4, alpha=0.4)
        for axis, name, scale in ((score, _SCORE, 1), (change, f"{_SCORE}_change", 100)):
            value, low, high = scale * part[[name, f"{name}_low", f"{name}_high"]].to_numpy().T
            axis.plot(np.c_[low, high, low * np.nan].ravel(), y.repeat(3), c=colour)
            axis.plot(value, y, "o", c=colour, ms=5, label=tuning if axis is score else None)
    offline.plot(first["offline_r2"].clip(lower=-1), rows, "o", c=BLUE, ms=5, clip_on=False)
    latency.plot(1e6 * first["latency"], rows, "o", c=BLUE, ms=5)
    change.axvline(0, c=GREY, lw=1, zorder=0)
    score.set_yticks(rows, _shortened(first["label"]))
    score.set(xlabel="targets a minute (ticks: subjects)", xlim=(0, None))
    score.set_ylim(len(first) - 0.5, -0.5)
    change.set_xlabel(f"change from {reference[:_LONGEST_NAME]}, %")
    offline.set(xlabel="offline R² (cut at −1)", xlim=(None, 1))
    slowest = max(1e3, 2e6 * first["latency"].fillna(0).max())
    latency.set(xlabel="µs a step", xlim=(0.5, slowest), xscale="log")
    latency.xaxis.set(major_formatter="{x:,.0f}", minor_formatter="")
    for axis in figure.axes:
        axis.grid(axis="y", color="0.92")
        axis.set_axisbelow(True)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


@matplotlib.rc_context(_PLAIN_TEXT)  # type: ignore[arg-type]
def conditions_figure(matrices: dict[str, pd.DataFrame]) -> Figure:
    """A heat map of targets a minute, [decoder, condition], for each tuning."""
    first = next(iter(matrices.values()))
    size = (max(5.8, 1.5 + 0.55 * first.shape[1]), 1.6 + 0.28 * len(first))
    figure, axes = new_figure(1, len(matrices), size, sharey=True, squeeze=False)
    top = max(1.0, *(matrix.fillna(0).max(axis=None) for matrix in matrices.values()))
    for axis, (tuning, matrix) in zip(axes[0], matrices.items(), strict=True):
        axis.imshow(matrix.to_numpy(), cmap="Blues", vmin=0, vmax=top, aspect="auto")
        for (row, column), value in np.ndenumerate(matrix.to_numpy()):
            text = f"{value:.0f}" if np.isfinite(value) else "failed"
            colour = "white" if value > 0.6 * top else "black"
            axis.text(column, row, text, ha="center", va="center", c=colour, in_layout=False)
        names = _shortened(matrix.columns)
        axis.set_xticks(range(len(names)), names, rotation=30, ha="right", rotation_mode="anchor")
        axis.set_yticks(range(len(matrix)), _shortened(matrix.index))
        axis.set_title(tuning)
    return figure


def _shortened(names: pd.Index | pd.Series) -> list[str]:
    return [n if len(n) <= _LONGEST_NAME else n[: _LONGEST_NAME - 1] + "…" for n in names]
