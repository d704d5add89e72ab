"""The figures of docs/decoders.md."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bmigym.analysis.metrics import r_squared, summarise
from bmigym.bench.evaluation import evaluate
from bmigym.bench.papers.degenhart import TASK, DegenhartExperiment, load_degenhart
from bmigym.bench.training.calibration import GAINS, calibrate, tune_decoder
from bmigym.bench.training.protocols import label
from bmigym.core.progress import track
from bmigym.data.recording import Recording
from bmigym.decoders.base import Decoder
from bmigym.decoders.registry import make_decoder
from bmigym.decoders.tuned import retune
from bmigym.sim.subject import Subject
from bmigym.sim.tasks import CenterOut, GridSelection, RandomTarget, Task

FIRST_SUBJECT = 7000
LAYOUTS: dict[str, Task] = {
    "5 targets at 12 cm": CenterOut(radius=0.12, targets=5, angle=0.3),
    "random": RandomTarget(),
    "6 x 6 grid": GridSelection(),
}
FILES = ("20160325.mat", "center_out_data.mat", "midterm_train.mat", "midterm_test.mat")
_RUNS, _TRIALS = 32, 30
_RECOVERY_TRIALS, _SETTLING_TRIALS = 440, 320  # About the real stabilised and scored blocks.

Splits = dict[str, tuple[Recording, Recording]]


def load_public(folder: Path) -> tuple[DegenhartExperiment, Splits]:
    """The Degenhart experiment, and each real recording's training and test parts."""
    found = {name: next(folder.rglob(name), None) for name in FILES}
    paths = [path for path in found.values() if path]
    if len(paths) < len(FILES):
        missing = ", ".join(name for name, path in found.items() if not path)
        raise ValueError(f"{folder} lacks {missing}. docs/decoders.md says where they come from.")
    experiment = load_degenhart(paths[0])
    pinball: dict[str, Any] = {"counts": "rate", "position": "kin[0:2]", "velocity": "kin[2:4]"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # Notes on layouts that are known here.
        reaches = Recording.load(paths[1], length_unit="cm")
        train, test = (
            Recording.load(path, bin_width=0.07, length_unit="cm", **pinball) for path in paths[2:]
        )
    cut = int(0.8 * len(reaches))
    return experiment, {
        "pinball": (train, test),
        "hand reaches": (reaches[:cut], reaches[cut:]),
        "Degenhart": (experiment.blocks["baseline"], experiment.blocks["later baseline"]),
    }


def offline_table(splits: Splits, names: Sequence[str]) -> pd.DataFrame:
    """Velocity R² along x and y on each test part, from counts alone."""
    rows: dict[str, dict[str, float]] = {label(name): {} for name in names}
    for name in names:
        for title, (train, test) in splits.items():
            x, y = r_squared(test.velocity, make_decoder(name).fit(train).predict(test))
            rows[label(name)] |= {f"{title} x": x, f"{title} y": y}
    return pd.DataFrame(rows).T.rename_axis("decoder")


def gap_table(groups: Mapping[str, Sequence[Subject]], progress: bool = False) -> pd.DataFrame:
    """Mean acquire times in seconds for each group of subjects on each of `LAYOUTS`.

    Decoders are calibrated and tuned on the layout, with a new seed for each entry of a group.
    "ReFIT, any gain" is the least of ReFIT's scores over all `GAINS` on the scored trials
    themselves, which favours it.
    """
    cells = [
        (group, name, subject, seed)
        for group in groups
        for seed, subject in enumerate(groups[group])
        for name in LAYOUTS
    ]
    rows = [
        {"subjects": group, "layout": name} | acquire_times(subject, LAYOUTS[name], seed)
        for group, name, subject, seed in track(cells, "Layouts", len(cells), show=progress)
    ]
    table = pd.DataFrame(rows)
    table["least gap closed %"] = _gap_closed(table)
    grouped = table.groupby(["subjects", "layout"], sort=False)
    means = grouped.mean().drop(columns="least gap closed %")
    means["gap closed %"] = _gap_closed(means)
    means["least gap closed %"] = grouped["least gap closed %"].min()
    means["faster %"] = 100 * (1 - means["best"] / means["ReFIT, any gain"])
    return means


def _gap_closed(table: pd.DataFrame) -> pd.Series:
    return 100 * (table["ReFIT"] - table["best"]) / (table["ReFIT"] - table["oracle"])


def acquire_times(subject: Subject, task: Task, seed: int = 0) -> dict[str, float]:
    """One row of `gap_table`."""
    first = 1 + seed * _RUNS

    def score(decoder: Decoder) -> float:
        result = evaluate(decoder, subject, _TRIALS, first, runs=_RUNS, record=False, task=task)
        return result.summary()["acquire_time"]

    def tuned(name: str) -> Decoder:
        return calibrate(name, subject, seed, tune=True, task=task)

    refit, best = tuned("refit"), calibrate("best", subject, seed, task=task)
    gains = np.array(GAINS) / vars(refit)["tuning_"]["gain"]
    return {
        "ReFIT": score(refit),
        "ReFIT, any gain": min(score(retune(refit, gain)) for gain in gains),
        "RML": score(tuned("rml")),
        "best, untuned": score(best),
        "best": score(tune_decoder(best, subject, seed, task=task)),
        "oracle": score(tuned("oracle")),
    }


def recovery_table(experiment: DegenhartExperiment, seeds: int = 4) -> pd.DataFrame:
    """Targets a minute on the fitted subject, before and after the real perturbation.

    Each decoder is calibrated before it and gets no label after it. The score is for the last
    120 of 440 trials, and "won back" is its share of the same decoder's rate without it.
    """
    subject, rows = experiment.subject, []
    perturbed = subject.changed(experiment.perturbation())

    def rate(decoder: Decoder, who: Subject, seed: int, first: int, last: int) -> float:
        trials = evaluate(decoder, who, last, 100 * seed, runs=4, record=False, task=TASK).trials
        return summarise(trials[trials["trial"] >= first])["targets_per_minute"]

    for seed in range(1, seeds + 1):
        decoders: dict[str, Decoder] = {"the real decoder, fixed": experiment.decoder}
        for name in ("bias-correction", "rti", "stabilizer"):
            decoders[label(name)] = calibrate(name, subject, seed, task=TASK)
        scored = (_SETTLING_TRIALS, _RECOVERY_TRIALS)
        rows += [
            {
                "decoder": name,
                "baseline": rate(decoder, subject, seed, *scored),
                "first 16 trials": rate(decoder, perturbed, seed, 0, 16),
                "settled": rate(decoder, perturbed, seed, *scored),
            }
            for name, decoder in decoders.items()
        ]
    table = pd.DataFrame(rows).groupby("decoder", sort=False).mean()
    table["won back %"] = 100 * table["settled"] / table["baseline"]
    table["of the real decoder's baseline %"] = 100 * table["settled"] / table["baseline"].iloc[0]
    return table
