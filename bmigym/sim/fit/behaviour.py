"""Refining a user until their simulated trials are like the recorded ones."""

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
from scipy.optimize import least_squares

from bmigym.core.arrays import Array
from bmigym.data.recording import Recording
from bmigym.decoders.base import Steppable
from bmigym.sim.cursor.blocks import run_blocks
from bmigym.sim.cursor.individual import Individual
from bmigym.sim.cursor.loop import Loop
from bmigym.sim.cursor.user import User
from bmigym.sim.fit.neurons import Drive
from bmigym.sim.tasks import whole_bins

_SIMULATED_BINS, _LEAST_TRIALS = 30_000, 100
_SEED = 2**63  # Apart from the seeds of any evaluation.
# What is refined, with the doubt about where it starts, in log units, and its limit. The features
# have already spoken for most of these, so wider doubts would buy trials with unreal features.
_SETTINGS = {
    "speed": (0.15, 10),
    "reach": (0.3, 10),
    "noise": (0.2, 2),
    "vigour_spread": (0.2, 2),
    "aim_spread": (0.7, 2),
    "reaction_spread": (0.3, 2),
}
_EFFORT_ERROR = 0.02  # Of the logarithm of the intent's spread.
_STEP = 0.4  # Wide, because a trial's length moves a whole bin at a time.


def match_behaviour(subject: Individual, real: Array, intent: Array) -> User:
    """The user whose trials, under the subject's task and decoder, are most like `real`.

    This is simulated minimum distance, with the same random numbers at every try. The user must
    also push as hard as in `intent` [bins, dims], to which the neurons' tuning was fitted.
    """
    start = np.array([max(getattr(subject.user, name), 0.01) for name in _SETTINGS])
    doubt, limit = np.transpose(list(_SETTINGS.values()))
    resampled = np.random.default_rng(0).integers(len(real), size=(50, len(real)))
    assert subject.task is not None
    scores = partial(_scores, limit=whole_bins(subject.task.time_limit, subject.bin_width))
    wanted, errors = scores(real), np.std([scores(real[each]) for each in resampled], 0) + 0.01

    def user(x: Array) -> User:
        values = np.minimum(start * np.exp((x - 1) * doubt), limit)
        return replace(subject.user, **dict(zip(_SETTINGS, values.tolist(), strict=True)))

    def misfit(x: Array) -> Array:
        trials, recording = _simulate(replace(subject, user=user(x)), real)
        effort = np.log(np.std(cast(Array, recording.intent)) / intent.std()) / _EFFORT_ERROR
        return np.r_[(scores(trials) - wanted) / errors, effort, 0.5 * (x - 1)]

    def slopes(x: Array) -> Array:
        moved = [misfit(x + step) for step in _STEP * np.eye(len(x))]
        return (moved - misfit(x)).T / _STEP

    return user(least_squares(misfit, np.ones(len(start)), slopes, max_nfev=8, xtol=0.02).x)


def simulated_drive(subject: Individual, real: Array, click: Array) -> Drive:
    """What drives the neurons in blocks like `real`. The task has no click, so `click` repeats."""
    recording = _simulate(subject, real)[1]
    assert recording.intent is not None
    click = np.resize(click, len(recording))
    return Drive(recording.intent, recording.position, click, 0 * recording.intent)


def _simulate(subject: Individual, real: Array) -> tuple[Array, Recording]:
    """Blocks no longer than the real one, so that the user has no more time to learn."""
    assert subject.task is not None
    total = max(_LEAST_TRIALS, int(_SIMULATED_BINS / real["bins"].mean()))
    trials = min(total, len(real))
    loop = Loop(subject, subject.task, round(total / trials), trials, kept_trials=trials)
    recording = run_blocks(loop, cast(Steppable, subject.decoder), _SEED, record=True)
    assert recording is not None
    return loop.trials.ravel(), recording


def _scores(trials: Array, limit: int) -> Array:
    """Mean log length of each fifth of the trials; log speed; straightness; the share timed out.

    Trials that were broken off are left out, since the simulated user never gives up.
    """
    halfway = trials["straight_length"] > (trials["distance"] - trials["target_size"]) / 2
    whole = (halfway & (trials["path_length"] > 0)) | (trials["bins"] >= limit)
    trials = trials[whole] if whole.sum() >= 5 else trials
    logs = np.log(np.sort(trials["bins"]))
    fifths = np.array_split(logs.clip(*np.quantile(logs, [0.03, 0.97])), 5)
    speed = np.log(trials["straight_length"].sum() / trials["bins"].sum() + 1e-12)
    straightness = np.mean(trials["straight_length"] / np.maximum(trials["path_length"], 1e-9))
    timed_out = np.mean(trials["bins"] >= limit)
    return np.array([*(fifth.mean() for fifth in fifths), speed, straightness, timed_out])
