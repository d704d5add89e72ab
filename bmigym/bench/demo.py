"""The paper's four decoders, side by side on one subject."""

from typing import Any

import pandas as pd

from bmigym.bench.evaluation import Result, evaluate
from bmigym.bench.training.calibration import calibrate
from bmigym.bench.training.protocols import label
from bmigym.sim.subject import Subject

PAPER_PROTOCOLS = ("kf", "rekf", "refit", "fit")


def compare_protocols(
    subject: Subject, trials: int = 250, seed: int = 0, tune: bool = False, **task: Any
) -> dict[str, Result]:
    """Calibrate KF, Re-KF, ReFIT and FIT, and run them and the oracle on the same targets."""
    return {
        label(name): evaluate(
            calibrate(name, subject, seed, tune, **task), subject, trials, seed, **task
        )
        for name in (*PAPER_PROTOCOLS, "oracle")
    }


def comparison_table(results: dict[str, Result]) -> pd.DataFrame:
    """A row a decoder, with headings for people."""
    table = pd.DataFrame({name: result.summary() for name, result in results.items()}).T
    table["success_rate"] *= 100
    headings = {
        "success_rate": "success %",
        "acquire_time": "acquire s",
        "dial_in": "dial-in s",
        "path_efficiency": "efficiency",
        "targets_per_minute": "per min",
        "throughput": "bits/s",
    }
    return table[list(headings)].rename(columns=headings).rename_axis("decoder")
