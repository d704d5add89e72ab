"""A batch of closed loops: the arrays that the compiled step works on, and any Python parts."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from bmigym.core.arrays import Array
from bmigym.core.bound import BoundKernel
from bmigym.core.checks import check_choice, check_count, check_number, check_type
from bmigym.sim.cursor.changes import DAY
from bmigym.sim.cursor.faults import FaultyChannels
from bmigym.sim.cursor.individual import Individual
from bmigym.sim.cursor.parts import RunningPart
from bmigym.sim.cursor.settings import build_neurons, loop_settings, memory_length
from bmigym.sim.cursor.state import AXIS, COUPLING, MEMORY, REPORTED, STATE, TRIAL, LoopArrays
from bmigym.sim.cursor.step import Exchange, Starts, advance_rows, resume_rows, start_rows
from bmigym.sim.cursor.user import InternalModel
from bmigym.sim.tasks import Task, make_task

CONTROLS = ("brain", "hand", "observe", "person")
MAX_TRIALS = 10**12


class Loop:
    """Everything but the decoder, for `batch` independent blocks of `trials` trials.

    `control` says what moves the cursor: the action ("brain"), the user's arm ("hand") or the
    computer ("observe"). With "person" it is the action, and the caller writes `axes["intent"]`
    and `states["click"]` in place of the simulated user. `assistance` is the share of the velocity
    that the computer supplies. The last `kept_trials` trials stay in `trials`.

    Attributes
    ----------
    task : the task, with its bin width and dimensions filled in.
    clicks : whether the action has one more entry, which clicks.
    states, axes : [batch] of `STATE` and [batch, dims] of `AXIS`, from `bmigym.sim.cursor.state`.
    trials : [batch, kept_trials] of `TRIAL`; trial n is at n modulo `kept_trials`.
    counts : [batch, channels], the present bin's features.
    """

    def __init__(
        self,
        subject: Individual,
        task: Task,
        batch: int,
        trials: int,
        *,
        control: str = "brain",
        assistance: float = 0.0,
        dense_reward: bool = False,
        kept_trials: int = 1,
    ) -> None:
        check_type("subject", subject, Individual, "Make one with Subject.preset, .fit or .load.")
        check_count("trials", trials, 1, MAX_TRIALS)
        check_choice("control", control, CONTROLS)
        check_number("assistance", assistance, 0, 1)
        self.subject, self.task, self.dims = subject, task_for(subject, task), subject.dims
        self.bin_width = task.bin_width or subject.bin_width
        self.control = "brain" if control == "person" else control
        self.clicks = task.selection == "click"

        self.settings = settings = loop_settings(subject, self.task, self.bin_width, control)
        settings["trials"], settings["dense"] = trials, dense_reward
        settings["assistance"] = 1 if control == "observe" else assistance
        longest_episode = trials * (task.time_limit + self.bin_width)
        self.states, self.axes = np.zeros(batch, STATE), np.zeros((batch, self.dims), AXIS)
        self.trials = np.zeros((batch, kept_trials), TRIAL)
        self.counts = np.zeros((batch, subject.channels), np.float32)
        self.arrays = LoopArrays(
            settings=settings,
            states=self.states,
            axes=self.axes,
            couplings=np.zeros((batch, self.dims, self.dims), COUPLING),
            memories=np.zeros((batch, memory_length(settings), self.dims), MEMORY),
            layout=np.ascontiguousarray(self.task.layout(), dtype=np.float64),
            trials=self.trials,
            neurons=build_neurons(subject, settings, self.control, batch, longest_episode),
            counts=self.counts,
            reported=np.zeros((len(REPORTED), batch, self.dims)),
        )
        self._starts = _starts_for(subject, batch)
        self._start_rows = BoundKernel(start_rows, self._starts, self.arrays)
        self._user = self._encoder = self._faults = None
        if settings["outside_user"]:
            self._user = RunningPart(subject.user, "intend", batch, self.dims, self.bin_width)
        if settings["outside_encoder"]:
            encoder = subject.population
            self._encoder = RunningPart(encoder, "fire", batch, subject.channels, self.bin_width)
            if subject.changes:
                self._faults = FaultyChannels(subject, self.bin_width, longest_episode)

    @property
    def compiled(self) -> bool:
        """Whether the whole step is compiled, with no user or encoder in Python."""
        return not (self._user or self._encoder)

    @property
    def info(self) -> dict[str, Array]:
        """What an environment reports: views, each [batch, ...], that follow the loop."""
        of_run = ("first", "outcome", "click") if self.clicks else ("first", "outcome")
        points = dict(zip(REPORTED, self.arrays.reported, strict=True))
        return points | {name: self.states[name] for name in of_run}

    def start(self, rows: Array, keys: Array) -> None:
        """Begin a block in each of `rows`, with its uint64 key, and fire its first bin."""
        self.prepare(rows, keys)
        if self._user:
            self._user.start(rows, self.states["user_key"][rows])
        else:
            self._resume_rows()
        if self._encoder:
            self._encoder.start(rows, self.states["neuron_key"][rows])
        self._run_python_phases(rows, new=True)

    def prepare(self, rows: Array, keys: Array) -> None:
        """`start` without the first bin, which `run_row` fires for itself."""
        self._starts.wanted[:] = False
        self._starts.wanted[rows], self._starts.keys[rows] = True, keys
        self._start_rows()

    def stepper(self, exchange: Exchange) -> Callable[[], int]:
        """A function that steps every unfinished row with `exchange.actions`.

        It returns how many rows have ended, or -1, with nothing changed, for a non-finite action.
        """
        advance = BoundKernel(advance_rows, exchange, self.arrays)
        return advance if self.compiled else partial(self._step_with_python_phases, advance)

    def internal_model(self, row: int) -> InternalModel:
        """What the user of that row has learned so far."""
        couplings = self.arrays.couplings[row]
        return InternalModel(
            gain=couplings["learned_gain"].copy(),
            pull=couplings["learned_pull"].copy(),
            bias=self.axes["learned_bias"][row].copy(),
            lag=float(self.states["learned_lag"][row]),
        )

    @cached_property
    def _resume_rows(self) -> Callable[[], None]:
        """Bound when first needed, so that a fused run never waits for it to compile."""
        return BoundKernel(resume_rows, self._starts.wanted, self.arrays)

    def _step_with_python_phases(self, advance: Callable[[], int]) -> int:
        ended = advance()
        if ended >= 0:
            self._starts.wanted[:] = True
            self._run_python_phases(np.arange(len(self.states)), new=False)
        return ended

    def _run_python_phases(self, rows: Array, new: bool) -> None:
        if self._user:
            self._user(self._what_the_user_sees, self.axes["intent"], new)
            self._resume_rows()
        if self._encoder:
            self._encoder(self._what_the_neurons_encode, self.counts, new)
        if self._faults:
            steps, keys = self.states["step"][rows], self.states["neuron_key"][rows]
            self.counts[rows] = self._faults.apply(self.counts[rows], steps, keys)

    def _what_the_user_sees(self, rows: Array) -> tuple[Array, ...]:
        new_trial = self.states["elapsed"][rows] == 0
        return self.axes["cursor"][rows], self.axes["target"][rows], new_trial

    def _what_the_neurons_encode(self, rows: Array) -> tuple[Array, ...]:
        intent = self.axes["intent"][rows]
        if self.clicks:
            intent = np.column_stack([intent, self.states["click"][rows]])
        time = self.subject.day * DAY + self.bin_width * self.states["step"][rows]
        return intent, self.axes["cursor"][rows], time


def _starts_for(subject: Individual, batch: int) -> Starts:
    dims = subject.dims
    model = subject.internal_model or InternalModel.naive(dims, subject.user_settings.model_lag)
    state, axes = np.zeros(1, STATE), np.zeros(dims, AXIS)
    couplings = np.zeros((dims, dims), COUPLING)
    couplings["learned_gain"], couplings["learned_pull"] = model.gain, model.pull
    axes["learned_bias"], state["learned_lag"] = model.bias, model.lag
    return Starts(np.zeros(batch, bool), np.zeros(batch, np.uint64), state, axes, couplings)


def task_for(subject: Individual, task: Task) -> Task:
    """`task` with the subject's dimensions, and their bin width unless it has its own."""
    bin_width, dims = task.bin_width or subject.bin_width, task.dims or subject.dims
    task = make_task(task, bin_width=bin_width, dims=dims)
    if (task_dims := task.layout().shape[1] - 1) != subject.dims:
        raise ValueError(
            f"The task's targets have {task_dims} dimensions, but the subject has {subject.dims}. "
            f'Make the subject with dims={task_dims}, as in Subject.preset("monkey", '
            f"dims={task_dims}), or give the task {subject.dims}."
        )
    return task
