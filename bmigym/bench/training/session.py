"""A calibration session: the trials that a protocol may spend."""

import copy
from typing import Any

import numpy as np

from bmigym.bench.trials import Result, run_trials
from bmigym.core.checks import check_choice, check_count
from bmigym.data.recording import Recording
from bmigym.decoders.base import Decoder, Steppable
from bmigym.decoders.linear.oracle import Oracle
from bmigym.decoders.linear.system import is_linear
from bmigym.sim.cursor.state import Order
from bmigym.sim.cursor.user import User
from bmigym.sim.subject import Subject
from bmigym.sim.tasks import RandomTarget, Task, make_task

_SHARED_RULES = (
    *("target_shape", "hold", "time_limit", "max_speed", "bin_width"),
    *("dims", "selection", "click_pause", "latency", "jitter"),
)
_GAIN_SHARE = 0.2
_SHORTEST_RUN, _SHORTEST_RECORDED_RUN = 4, 20  # trials
_MOST_RECORDED_RUNS = 64
_CLICK_HOLD = 0.5  # Seconds on the target, in which to record the user's click.


class Session:
    """Collects training data from one subject, as an experimenter could.

    Its seeds never meet those that a user passes to `evaluate`. Sessions with the same seed give
    the same first stage, so protocols are compared on the same data. The recordings have no
    `intent`: no experimenter knows it.

    A step with a user or encoder in Python takes about as long for many runs as for one. So their
    blocks in open loop or under a linear decoder are shared among runs of 20 trials or more. A
    block stays whole if the subject has changes, or the built-in user would learn a decoder in it.

    Parameters
    ----------
    trials : trials a stage.
    open_loop : "hand", or "observe" for a user who cannot move. By default the subject's.

    Attributes
    ----------
    channels, dims, bin_width : what a decoder must be made for.
    gain_trials : trials that the built-in protocols keep back from their second stage, in which to
        set the gain.
    first_block : the first open-loop block, or None before it.
    spent : trials run so far.
    """

    def __init__(
        self,
        subject: Subject,
        task: Task,
        seed: int,
        trials: int = 500,
        open_loop: str | None = None,
    ) -> None:
        check_count("seed", seed, 0)
        check_choice("open_loop", open_loop, ("hand", "observe", None))
        self._subject, self.task = subject, make_task(task, dims=task.dims or subject.dims)
        self._training_task, self.open_loop = self.task, open_loop or subject.open_loop
        self.trials, self.gain_trials, self.spent = trials, int(_GAIN_SHARE * trials), 0
        self.channels, self.dims = subject.channels, subject.dims
        self.bin_width = task.bin_width or subject.bin_width
        self.first_block: Recording | None = None
        self._seeds = np.random.default_rng([seed, *b"calibration"])

    @property
    def second_stage_trials(self) -> int:
        return self.trials - self.gain_trials

    @property
    def shape(self) -> dict[str, Any]:
        """`channels`, `bin_width` and `dims`, as keywords."""
        return {"channels": self.channels, "bin_width": self.bin_width, "dims": self.dims}

    def next_seed(self) -> int:
        return int(self._seeds.integers(2**62, 2**63))

    def reach_back(self) -> None:
        """In all later blocks, have the user bring back a cursor that the task would recentre.

        Reaches that all start from one place cannot tell position tuning from velocity tuning.
        """
        self._training_task = make_task(self._training_task, recenter=False)

    def require_hold(self, seconds: float) -> None:
        """Lengthen the hold of all later blocks to `seconds`, if it is shorter."""
        self._training_task = self._held(self._training_task, seconds)

    def rules(self) -> dict[str, Any]:
        """The task's settings that do not depend on its layout, as keywords for another task."""
        return {name: getattr(self._training_task, name) for name in _SHARED_RULES}

    def open_loop_block(self, random_targets: bool = False, trials: int | None = None) -> Recording:
        """A stage, or `trials` trials, without a decoder: on the task, or on random targets."""
        task = self._training_task
        if random_targets and task.order != Order.ANYWHERE:
            task = RandomTarget(target_size=task.target_size, **self.rules())
        if task.selection == "click":
            task = self._held(task, _CLICK_HOLD)
        block = self._block(None, trials or self.trials, task=task, control=self.open_loop)
        self.first_block = self.first_block or block
        return block

    def closed_loop_block(
        self,
        decoder: Steppable,
        trials: int | None = None,
        assistance: float = 0.0,
        runs: int = 1,
        task: Task | None = None,
    ) -> Recording:
        """A stage, or `trials` trials, under `decoder`, shared among `runs` side by side.

        Targets are selected by dwell, so the decoder needs no click. `task` replaces the session's
        for this block. `assistance` is the share of the velocity that the computer supplies.
        """
        if isinstance(decoder, Oracle):
            raise TypeError(
                "A session cannot record the oracle, whose velocity is the user's intent. "
                "Steer with a decoder, or use open_loop_block()."
            )
        each = max(1, (trials or self.trials) // runs)
        task = make_task(task or self._training_task, selection="dwell")
        return self._block(decoder, each, task=task, assistance=assistance, runs=runs)

    def scores(self, decoder: Steppable, trials: int) -> dict[str, float]:
        """The `summary` of so many trials of the task itself, which are not recorded."""
        fused = is_linear(decoder) and self._subject.compiled
        runs = 1 if fused else max(1, trials // _SHORTEST_RUN)
        result = self._run(decoder, trials // runs, runs=runs, record=False, task=self.task)
        return result.summary()

    def _held(self, task: Task, seconds: float) -> Task:
        if (extra := seconds - task.hold) <= 0:
            return task
        limit = min(task.time_limit + extra + self.bin_width, 3600)
        return make_task(task, hold=seconds, time_limit=limit)

    def _block(
        self, decoder: Steppable | None, trials: int, runs: int = 1, **options: Any
    ) -> Recording:
        subject = self._subject
        steady = decoder is None or (is_linear(decoder) and not isinstance(subject.user, User))
        if runs == 1 and steady and not (subject.compiled or subject.changes):
            runs = _even_runs(trials)
            trials //= runs
        recording = self._run(decoder, trials, runs=runs, **options).recording
        assert recording is not None
        return recording.replace(intent=None)

    def _run(self, decoder: Steppable | None, trials: int, **options: Any) -> Result:
        if isinstance(decoder, Decoder):
            decoder = fitted_here(decoder)
        self.spent += trials * options.get("runs", 1)
        return run_trials(decoder, self._subject, trials, self.next_seed(), **options)


def _even_runs(trials: int) -> int:
    """The most runs that share `trials` equally, with a reach back for every reach out."""
    most = min(trials // _SHORTEST_RECORDED_RUN, _MOST_RECORDED_RUNS)
    return max((runs for runs in range(1, most + 1) if trials % (2 * runs) == 0), default=1)


def fitted_here(decoder: Decoder) -> Decoder:
    """A copy that is known to share the simulation's origin, however its targets lay about it."""
    if not hasattr(decoder, "centre_"):
        return decoder
    placed = copy.copy(decoder)
    placed.origin_ = np.zeros(decoder.dims)
    return placed
