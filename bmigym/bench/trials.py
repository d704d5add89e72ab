"""Blocks of closed-loop trials, and their results."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bmigym.analysis.metrics import summarise
from bmigym.core.arrays import Array
from bmigym.core.checks import check_choice, check_count
from bmigym.data.recording import Recording
from bmigym.decoders.base import Steppable, check_compatible, check_origin
from bmigym.sim.cursor.blocks import run_blocks
from bmigym.sim.cursor.loop import Loop
from bmigym.sim.cursor.state import Outcome
from bmigym.sim.subject import Subject
from bmigym.sim.tasks import USUAL_HALF_WIDTH, GridSelection, Task, make_task

MAX_RUNS = 65_536
MAX_TOTAL_TRIALS = 20_000_000


@dataclass(frozen=True, eq=False)
class Result:
    """What happened in `evaluate`.

    Attributes
    ----------
    task : the task that was run, with its bin width filled in.
    recording : every bin, one run after another; None with `record=False`.
    """

    task: Task
    recording: Recording | None
    _log: Array = field(repr=False)

    @property
    def steps(self) -> int:
        """Bins simulated."""
        return int(self._log["bins"].sum())

    @cached_property
    def trials(self) -> pd.DataFrame:
        """A row a trial, in seconds and metres.

        `acquire_time` runs from the target's onset to the last entry into it, without the hold. It
        is `first_touch + dial_in`, and NaN for a failed trial. `path_efficiency` is the straight
        distance from the trial's start to its end over the distance travelled. The target is in
        `target_x`, `target_y` and `target_z`, or past three dimensions in `target_1` and so on.
        """
        return pd.DataFrame(self._columns(), copy=False)

    def summary(self, first: int = 0) -> dict[str, float]:
        """The scores of `bmigym.analysis.summarise`, over all runs from trial `first` on."""
        check_count("first", first, 0, self._log.shape[1] - 1)
        keys = len(self.task.layout()) if isinstance(self.task, GridSelection) else None
        return summarise(self._columns(first), keys)

    def _columns(self, first: int = 0) -> dict[str, Array]:
        """Plain arrays, since making a DataFrame takes longer than a short block does."""
        runs, trials = self._log[:, first:].shape
        log, bin_width = self._log[:, first:].ravel(), self.task.bin_width
        success = log["outcome"] == Outcome.SUCCESS
        first_touch = np.where(log["first_touch"] >= 0, log["first_touch"] * bin_width, np.nan)
        acquire_time = np.where(success, log["entry"] * bin_width, np.nan)
        efficiency = np.minimum((log["straight_length"] + 1e-12) / (log["path_length"] + 1e-12), 1)
        dims = self.task.dims or 2
        axes = "xyz"[:dims] if dims <= 3 else map(str, range(1, dims + 1))
        return {
            "run": np.repeat(np.arange(runs), trials),
            "trial": np.tile(first + np.arange(trials), runs),
            "success": success,
            "first_touch": first_touch,
            "dial_in": acquire_time - first_touch,
            "acquire_time": acquire_time,
            "path_efficiency": np.where(success, efficiency, np.nan),
            "duration": log["bins"] * bin_width,
            "wrong_target": log["outcome"] == Outcome.WRONG_TARGET,
            **{f"target_{name}": log["target"][:, i].copy() for i, name in enumerate(axes)},
            "target_size": log["target_size"].copy(),
            "distance": log["distance"].copy(),
            "time_limit": np.full(len(log), self.task.time_limit),
        }


def run_trials(
    decoder: Steppable | None,
    subject: Subject,
    trials: int = 250,
    seed: int = 0,
    *,
    runs: int = 1,
    record: bool = True,
    control: str = "brain",
    assistance: float = 0.0,
    **task: Any,
) -> Result:
    """`evaluate`, for a decoder that already has `reset` and `step`."""
    check_count("runs", runs, 1, MAX_RUNS)
    check_count("trials", trials, 1, MAX_TOTAL_TRIALS // runs)
    check_count("seed", seed, 0)
    check_choice("control", control, ("brain", "hand", "observe"))
    loop = Loop(
        subject,
        make_task(**task),
        runs,
        trials,
        control=control,
        assistance=assistance,
        kept_trials=trials,
    )
    if control == "brain":
        check_compatible(decoder, subject.channels, loop.bin_width, loop.dims)
        check_origin(decoder, max(loop.task.half_width, USUAL_HALF_WIDTH))
    elif decoder is not None:
        raise ValueError(f'With control="{control}" no decoder moves the cursor. Pass None.')
    return Result(loop.task, run_blocks(loop, decoder, seed, record), loop.trials)
