"""`bmigym bench`: whole suites against their time limits, and users' decoders beside neurosim."""

import dataclasses
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial

import joblib
import numpy as np
from scipy import stats

from benchmarks.harness import Row, Timing, measure
from benchmarks.peers import neurosim_step
from bmigym import Recording, Subject
from bmigym.analysis.intervals import RESAMPLES, paired_change
from bmigym.bench.suites.report import Report
from bmigym.bench.suites.run import run_suite
from bmigym.bench.suites.suite import Suite

SEED = 4711  # No default was tuned on these subjects.


class NumpyDecoder:
    """What a user would write."""

    def fit(self, recording: Recording) -> None:
        self.mean = recording.counts.mean(axis=0)
        self.weights = np.linalg.lstsq(recording.counts - self.mean, recording.velocity)[0]

    def step(self, counts: np.ndarray, cursor: np.ndarray) -> np.ndarray:
        return (counts - self.mean) @ self.weights


def torch_module(channels: int) -> object:
    from torch import nn

    return nn.Sequential(nn.Linear(channels, 32), nn.Tanh(), nn.Linear(32, 2))


def command_rows() -> Iterator[Row]:
    for name, limit in (("quick", 60), ("drift", None), ("standard", 600)):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "bmigym", "bench", "--suite", name, "--out", folder]
            job = partial(subprocess.run, command, check=True, capture_output=True)
            ours = measure(partial(job.func, [*command, "--restart"], **job.keywords), memory=False)
            size = f"{joblib.cpu_count()} cores"
            peer = (Timing(limit), "its time limit", 1) if limit else ()
            yield Row(f"`bmigym bench --suite {name}`", size, ours, *peer)
            yield Row("The same, all already done", size, measure(job, memory=False))


def steps_of(report: Report) -> float:
    """Bins scored: successes over their rate is the time that the blocks took."""
    cells = report.cells
    successes = cells["success_rate"] * cells["trials"] * cells["runs"]
    return (60 * successes / cells["targets_per_minute"]).sum() / 0.05


def own_decoder_rows() -> Iterator[Row]:
    for channels in (16, 96, 1024):
        subjects = {"one": Subject.synthetic(channels, SEED)}
        suite = Suite("timed", NumpyDecoder, subjects, runs=256, trials=100, tune=False)
        for style, decoder in (("NumPy class", NumpyDecoder), ("torch module", torch_module)):
            job = partial(run_suite, dataclasses.replace(suite, decoders=decoder, reference=""))
            ours = measure(job, steps_of(job()), memory=False)
            feature = f"`run_suite`, own {style}, 256 runs, a step with calibration"
            target = 25 if channels == 96 and decoder is NumpyDecoder else 2
            peer = neurosim_step(channels)
            yield Row(feature, f"{channels} channels", ours, peer, "neurosim", target)


def scipy_change(values: np.ndarray, reference: np.ndarray) -> None:
    stats.bootstrap(
        (values, reference),
        lambda a, b, axis: a.mean(axis) / b.mean(axis) - 1,
        n_resamples=RESAMPLES,
        paired=True,
        method="percentile",
    )


def report_rows() -> Iterator[Row]:
    for subjects in (12, 120):
        values, reference = np.random.default_rng(SEED).gamma(9, size=(2, subjects, 100))
        ours = measure(partial(paired_change, values, reference))
        peer = measure(partial(scipy_change, values, reference), memory=False)
        yield Row("100 paired intervals", f"{subjects} subjects", ours, peer, "SciPy", 2)
        drawn = {str(index): Subject.synthetic(16, SEED + index) for index in range(subjects)}
        suite = Suite("timed", ["kf", "ole"], drawn, trials=8, training_trials=50, tune=False)
        with tempfile.TemporaryDirectory() as folder:
            ours = measure(partial(run_suite, suite, out=folder, restart=True))
        yield Row("`run_suite`, tiny jobs, with all its files", f"{subjects} subjects", ours)


def rows() -> Iterator[Row]:
    for part in (own_decoder_rows, report_rows, command_rows):
        yield from part()
