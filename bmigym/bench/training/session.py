"""A calibration session: the trials that a protocol may spend."""

from typing import Any

import numpy as np

from bmigym.bench.evaluation import evaluate
from bmigym.core.checks import check_count
from bmigym.data.recording import Recording
from bmigym.decoders.base import Steppable
from bmigym.sim.subject import Subject
from bmigym.sim.tasks import RandomTarget, Task, make_task

_SHARED_RULES = ("target_size", "target_shape", "hold", "time_limit", "max_speed", "bin_width")


class Session:
    """Collects training data from one subject, as an experimenter could.

    Its seeds never meet those that a user passes to `evaluate`. Sessions with the same seed give
    the same first stage, so protocols are compared on the same data. The recordings have no
    `intent`: no experimenter knows it.

    Attributes
    ----------
    trials : trials a stage.
    open_loop : "hand", or "observe" for a user who cannot move.
    spent : trials run so far.
    """

    def __init__(
        self, subject: Subject, task: Task, seed: int, trials: int = 500, open_loop: str = "hand"
    ) -> None:
        check_count("seed", seed, 0)
        self._subject, self.task = subject, task
        self.trials, self.open_loop, self.spent = trials, open_loop, 0
        self.channels, self.bin_width = subject.channels, task.bin_width or subject.bin_width
        self._seeds = np.random.default_rng([seed, *b"calibration"])

    def next_seed(self) -> int:
        return int(self._seeds.integers(2**62, 2**63))

    def require_hold(self, seconds: float) -> None:
        """Lengthen the hold of all later blocks to `seconds`, if it is shorter."""
        if (extra := seconds - self.task.hold) > 0:
            limit = min(self.task.time_limit + extra + self.bin_width, 3600)
            self.task = make_task(self.task, hold=seconds, time_limit=limit)

    def open_loop_block(self, random_targets: bool = False) -> Recording:
        """A stage without a decoder, on the task or on random targets under the task's rules."""
        task = self.task
        if random_targets and not isinstance(task, RandomTarget):
            task = RandomTarget(**{name: getattr(task, name) for name in _SHARED_RULES})
        return self._block(None, self.trials, task=task, control=self.open_loop)

    def closed_loop_block(
        self,
        decoder: Steppable,
        trials: int | None = None,
        assistance: float = 0.0,
        runs: int = 1,
        task: Task | None = None,
    ) -> Recording:
        """A stage, or `trials` trials, under `decoder`, shared among `runs` side by side.

        `task` replaces the session's for this block.
        """
        each = max(1, (trials or self.trials) // runs)
        return self._block(decoder, each, task=task or self.task, assistance=assistance, runs=runs)

    def _block(self, decoder: Steppable | None, trials: int, **options: Any) -> Recording:
        result = evaluate(decoder, self._subject, trials, self.next_seed(), **options)
        self.spent += trials * options.get("runs", 1)
        assert result.recording is not None
        return result.recording.replace(intent=None)
