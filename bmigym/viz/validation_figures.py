"""The simulator beside published and recorded results."""

import re

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bmigym.data.recording import Recording
from bmigym.viz.cursor_figures import draw_paths
from bmigym.viz.figures import new_figure
from bmigym.viz.palette import BLUE, GREY, ORANGE

_PANELS = {
    "Acquire time saved (%)": {"refit_saving": "ReFIT\non Re-KF", "fit_saving": "FIT\non KF"},
    "Acquire time, ratio": {"fit_over_refit": "FIT /\nReFIT", "rekf_over_kf": "Re-KF /\nKF"},
    "With intention estimation, ratio": {
        "modulation": "modula-\ntion",
        "variance": "variance",
        "mdv": "range /\nvariance",
        "information": "informa-\ntion",
    },
    "Channels that shift (%)": {
        "shift_kf": "KF",
        "shift_rekf": "Re-KF",
        "shift_refit": "ReFIT",
        "one_stage_shift_kf": "KF,\n8 cm",
        "one_stage_shift_fit": "FIT,\n8 cm",
    },
}


def plot_paper_results(results: pd.DataFrame, published: dict[str, str]) -> Figure:
    """`paper_results` with intervals, over the range of the two monkeys where it is a range."""
    widths = [len(rows) + 0.5 for rows in _PANELS.values()]
    figure, axes = new_figure(1, len(_PANELS), (3, 3.2), width_ratios=widths)
    for axis, (title, rows) in zip(axes, _PANELS.items(), strict=True):
        x = np.arange(len(rows))
        for at, name in zip(x, rows, strict=True):
            if span := [float(number) for number in re.findall(r"[\d.]+", published[name])]:
                bar = axis.bar(at, span[1] - span[0], 0.7, span[0], color=GREY, alpha=0.35)
                bar.set_label("" if at else "two monkeys")
        for offset, channels in zip((-0.12, 0.12), results.index.unique("channels"), strict=True):
            mean, low, high = results.loc[channels].loc[list(rows)].to_numpy().T
            spread = np.nan_to_num([mean - low, high - mean])
            axis.errorbar(x + offset, mean, spread, fmt="o", label=f"{channels} channels")
        axis.set_xticks(x, rows.values(), fontsize=9)
        axis.set_title(title, fontsize=10)
        axis.use_sticky_edges = False
        if "%" in title:
            axis.set_ylim(0, 80)
        else:
            axis.axhline(1, color=GREY, linestyle=":")
            axis.set_ylim(bottom=0.8)
        axis.set_xlim(-0.6, len(rows) - 0.4)
    axes[0].legend(frameon=False, loc="lower left", fontsize=9)
    return figure


def plot_sweeps(sweeps: pd.DataFrame) -> Figure:
    """A panel for each effect in `sweeps`, whose names read "score by setting"."""
    effects = sweeps.index.unique("effect")
    colours = {name: f"C{i}" for i, name in enumerate(sweeps.index.unique("decoder"))}
    figure, axes = new_figure(1, len(effects), (2.7, 2.8))
    for axis, effect in zip(axes, effects, strict=True):
        for decoder, rows in sweeps.xs(effect).groupby("decoder"):
            x, style = rows.index.get_level_values("setting"), {"color": colours[decoder]}
            axis.plot(x, rows["mean"], "o-", label=decoder, **style)
            axis.fill_between(x, rows["low"], rows["high"], alpha=0.2, linewidth=0, **style)
        score, setting = effect.split(" by ")
        axis.set(xlabel=setting, ylabel=score)
    axes[-1].legend(*axes[1].get_legend_handles_labels(), frameon=False)
    return figure


def plot_prediction(
    paths: dict[str, Recording], times: dict[str, pd.Series], success: dict[str, pd.Series]
) -> Figure:
    """Four titled sets of paths, then baseline acquire times and perturbed success by target."""
    figure, axes = new_figure(2, 3, (3.4, 3.1))
    for axis, (title, recording) in zip(axes[:, :2].flat, paths.items(), strict=True):
        draw_paths(axis, recording, 48)
        axis.set(title=title, ylabel="y (cm)")
    for name, seconds in times.items():
        axes[0, 2].ecdf(seconds.dropna(), label=name)
    axes[0, 2].set(xlim=(0, 2), xlabel="acquire time after the freeze (s)", title="Baseline")
    axes[0, 2].set_ylabel("share of trials")
    axes[0, 2].legend(frameon=False)
    for offset, colour, shares in zip((-8, 8), (BLUE, ORANGE), success.values(), strict=True):
        axes[1, 2].bar(shares.index + offset, 100 * shares, 16, color=colour)
    axes[1, 2].set(xticks=range(0, 360, 45), xlabel="target (°)", ylabel="success (%)")
    axes[1, 2].set_title("Perturbed")
    return figure
