"""Closed-loop effects from other papers, to which no default was fitted."""

from typing import Any

import numpy as np
import pandas as pd

from bmigym.analysis.intervals import mean_interval
from bmigym.bench.evaluation import evaluate
from bmigym.bench.papers.intention import TEST_TRIALS, one_stage, two_stage
from bmigym.bench.papers.intention_tables import for_each, interval_text, subject_seeds
from bmigym.bench.training.calibration import calibrate, tune_decoder
from bmigym.decoders.base import Decoder
from bmigym.decoders.tuned import retune
from bmigym.sim.subject import Subject

BIN_WIDTHS = (0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3)
GAINS = (0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0)
DELAYS = (0.1, 0.2, 0.3, 0.4, 0.5)
_COMPARISONS = {
    "ReFIT below Re-KF, 12 cm (%)": (two_stage, "refit", "rekf"),
    "FIT below KF, 8 cm (%)": (one_stage, "fit", "kf"),
}


def acquire_time(decoder: Decoder, subject: Subject, seed: int, **task: Any) -> float:
    result = evaluate(decoder, subject, TEST_TRIALS, seed, record=False, **task)
    return result.summary()["acquire_time"]


def sweep_subject(seed: int) -> dict[tuple[str, float], float]:
    """One subject's scores, by (effect, setting)."""
    subject, scores = Subject.synthetic(96, seed), {}
    for width in BIN_WIDTHS:  # Cunningham et al. 2011
        decoder = calibrate("kf", subject, seed, bin_width=width)
        hand = evaluate(None, subject, TEST_TRIALS, seed, control="hand", bin_width=width).recording
        assert hand is not None
        error = decoder.predict(hand) - hand.velocity
        scores["KF offline error (cm/s) by bin width (s)", width] = 100 * np.sqrt(np.mean(error**2))
        refit = calibrate("refit", subject, seed, bin_width=width)
        for name, used in (("KF", decoder), ("ReFIT", refit)):
            online = acquire_time(used, subject, seed, bin_width=width)
            scores[f"{name} acquire time (s) by bin width (s)", width] = online
    refit = calibrate("refit", subject, seed)
    for gain in GAINS:  # Willett et al. 2017
        scores["ReFIT acquire time (s) by gain", gain] = acquire_time(
            retune(refit, gain), subject, seed
        )
    for delay in DELAYS:
        late = subject.with_user(delay=delay)
        scores["ReFIT acquire time (s) by delay (s)", delay] = acquire_time(refit, late, seed)
    return scores


def sweeps(subjects: int = 20) -> pd.DataFrame:
    """Indexed by effect and setting: the `mean` over subjects, and its 95% `low` and `high`."""
    each = pd.DataFrame(for_each(sweep_subject, zip(subject_seeds(subjects)), "Sweeps"))
    index = pd.MultiIndex.from_tuples(each.columns, names=["effect", "setting"])
    table = pd.DataFrame(np.transpose(mean_interval(each)), index, ["mean", "low", "high"])
    return table.loc[list(index.unique("effect"))]


def tuned_savings(seed: int) -> list[list[float]]:
    """[comparisons, 2]: one subject's savings in percent, as calibrated and with `tune=True`."""
    subject, savings = Subject.synthetic(96, seed), []
    for run, better, worse in _COMPARISONS.values():
        experiment = run(subject, seed)
        task = experiment.task
        tuned = (
            tune_decoder(experiment.decoders[name], subject, seed, task=task)
            for name in (better, worse)
        )
        fast, slow = (acquire_time(decoder, subject, seed, task=task) for decoder in tuned)
        as_calibrated = experiment.score(better) / experiment.score(worse)
        savings.append([100 * (1 - as_calibrated), 100 * (1 - fast / slow)])
    return savings


def tuning_table(subjects: int = 20) -> pd.DataFrame:
    """How much of intention estimation's benefit survives tuning gain (Willett et al. 2018)."""
    each = for_each(tuned_savings, zip(subject_seeds(subjects)), "Gain tuning")
    cells = [[interval_text(*cell) for cell in row] for row in np.stack(mean_interval(each), -1)]
    index = pd.Index(list(_COMPARISONS), name="acquire time")
    return pd.DataFrame(cells, index, ["as calibrated", "gain and smoothing tuned"])
