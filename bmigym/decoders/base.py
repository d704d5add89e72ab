"""What a decoder is."""

import copy
import math
from abc import ABC, abstractmethod
from typing import Any, Protocol, Self, TypeGuard

import numpy as np

from bmigym.core.arrays import Array
from bmigym.core.checks import check_type
from bmigym.core.jit import kernel
from bmigym.core.threads import one_blas_thread
from bmigym.data.recording import Recording
from bmigym.data.store import Storable
from bmigym.decoders.linear.recursion import DIVERGED_SPEED
from bmigym.decoders.origin import workspace_centre

MAX_LAGS = 200
_OFF_CENTRE = 0.1  # Of the distance to the walls: 2 cm in the usual workspace.
_MIN_BINS, _SPARE_BINS = 50, 10
_PASS_A_RECORDING = "Pass Recording(counts, position, bin_width)."


class Steppable(Protocol):
    """All that `evaluate` and `DecoderAgent` need of a decoder."""

    def reset(self, batch: int) -> Any:
        """Forget the past, and prepare for `batch` independent runs."""

    def step(self, counts: Array, cursor: Array) -> Any:
        """Features [batch, channels] and cursor [batch, dims] (m) to velocity [batch, dims] (m/s).

        For a task that selects by click there is one more column, which is positive to click.
        """


class SharesControl(Protocol):
    """A decoder opts in to what the task knows by having this method, and is labelled for it."""

    def observe_task(self, candidates: Array, selected: Array) -> None:
        """Called before each `step`. It is never told which target is cued.

        Parameters
        ----------
        candidates : [targets, dims + 1], the centre and width in metres of everything that could be
            selected. It has no rows where targets can be anywhere.
        selected : [batch], whether the last bin ended in a selection, right or wrong.
        """


def shares_control(decoder: object) -> TypeGuard[SharesControl]:
    """Whether `decoder` has opted in to the task's candidate targets and selections."""
    return hasattr(decoder, "observe_task")


class Decoder(Storable, ABC):
    """A decoder that can be fitted, run online or offline, and saved.

    The constructor stores settings, learned values end in an underscore, and running state starts
    with one. `reset` binds new state and never writes into the old, so shallow copies run apart.

    Attributes
    ----------
    channels_, bin_width_ : what it was fitted on.
    centre_ : [dims], metres, the mean training position. It stands in for the cursor offline.
    origin_ : [dims], metres, the centre of the workspace that it was fitted in, if that is known.
    """

    channels_: int
    bin_width_: float
    centre_: Array
    origin_: Array | None = None
    _batch = 0  # Until `reset`, and again once the running state no longer suits the weights.

    @property
    def dims(self) -> int:
        """The number of dimensions that it controls."""
        return len(self.centre_)

    @one_blas_thread
    def fit(self, recording: Recording) -> Self:
        """Learn from `recording`, and return this decoder. After an error it is as it was."""
        check_training_data(recording)
        before = vars(self).copy()
        try:
            for name in ("tuning_", "gain_"):  # They were set for the old weights.
                vars(self).pop(name, None)
            self.origin_ = workspace_centre(recording)
            self.channels_, self.bin_width_ = recording.channels, recording.bin_width
            # A product is several times faster than `mean` down a few columns.
            self.centre_ = np.ones(len(recording)) @ recording.position / len(recording)
            self._batch = 0
            self._fit(recording)
        except BaseException:
            self.__dict__ = before
            raise
        return self

    def predict(self, recording: Recording) -> Array:
        """Offline velocity [bins, dims] in m/s, causally and from the features alone."""
        check_type("recording", recording, Recording, _PASS_A_RECORDING)
        check_compatible(self, recording.channels, recording.bin_width, recording.dims)
        return self._predict(recording.counts)

    @abstractmethod
    def reset(self, batch: int) -> None:
        """Forget the past, and prepare for `batch` independent runs."""

    @abstractmethod
    def step(self, counts: Array, cursor: Array) -> Array:
        """Features [batch, channels] and cursor [batch, dims] (m) to velocity [batch, dims] (m/s).

        For a task that selects by click there is one more column, which is positive to click.
        """

    @abstractmethod
    def _fit(self, recording: Recording) -> None: ...

    def _predict(self, counts: Array) -> Array:
        runner, velocity = self._runner(), np.empty((len(counts), self.dims))
        # Copies, since `step` may alter its inputs or reuse its output.
        for k in range(len(counts)):
            output = runner.step(counts[k : k + 1].copy(), self.centre_[None].copy())
            velocity[k] = np.asarray(output)[0, : self.dims]
        return velocity

    def _runner(self) -> Self:
        """A copy that is ready for one run."""
        runner = copy.copy(self)
        runner.reset(1)
        return runner


def check_training_data(recording: Recording) -> None:
    check_type("recording", recording, Recording, _PASS_A_RECORDING)
    # Silent channels need no data. A recording longer than `head` is long enough for them all.
    head = recording.counts[: max(_MIN_BINS, recording.channels + _SPARE_BINS)]
    active = int((head != head[:1]).any(axis=0).sum())
    needed = max(_MIN_BINS, active + _SPARE_BINS)
    if len(recording) < needed:
        raise ValueError(
            f"Too little training data: {len(recording)} bins, but {active} active channels "
            f"need at least {needed}, and several thousand to decode well. Record more trials."
        )
    if not active and (recording.counts == head[0]).all():
        raise ValueError("No channel's counts vary, so there is nothing to decode from.")
    if not recording.velocity.any():
        raise ValueError("The training data has no movement. Check position and velocity.")


def lags_in(name: str, seconds: float, bin_width: float) -> int:
    """The bins, at least one, in the setting `name`."""
    lags = max(1, round(seconds / bin_width))
    if lags > MAX_LAGS:
        raise ValueError(
            f"A {name} of {seconds:g} s is {lags} bins, and the limit is {MAX_LAGS}. "
            f"Use a shorter {name} or wider bins."
        )
    return lags


def step_inputs(
    counts: Array, cursor: Array, batch: int, channels: int, dims: int
) -> tuple[Array, Array]:
    """`step`'s arguments, checked, as the compiled steps take them."""
    if not batch:
        raise ValueError("Call reset(batch) before step.")
    counts, cursor = np.asarray(counts, np.float32, "C"), np.asarray(cursor, np.float64, "C")
    if counts.shape != (batch, channels) or cursor.shape != (batch, dims):
        raise ValueError(
            f"counts and cursor have shapes {counts.shape} and {cursor.shape}, but after "
            f"reset({batch}) with {channels} channels and {dims} dimensions they need "
            f"({batch}, {channels}) and ({batch}, {dims})."
        )
    return counts, cursor


def check_compatible(
    decoder: object, channels: int, bin_width: float, dims: int | None = None
) -> None:
    """Refuse what is no decoder, or one of ours that is unfitted or was fitted on other data."""
    if isinstance(decoder, type) or not all(hasattr(decoder, name) for name in ("reset", "step")):
        raise TypeError(
            f"{decoder!r} is not a decoder. Pass an object with reset(batch) and "
            'step(counts, cursor), such as calibrate("refit", subject).'
        )
    if not isinstance(decoder, Decoder):
        return
    check_fitted(decoder)
    if decoder.channels_ != channels:
        raise ValueError(
            f"The decoder was fitted on {decoder.channels_} channels, but here there are "
            f"{channels}. Calibrate it on this subject or recording."
        )
    if dims not in (None, decoder.dims):
        raise ValueError(
            f"The decoder controls {decoder.dims} dimensions, but here there are {dims}. "
            "Calibrate it on this subject or recording."
        )
    if not math.isclose(decoder.bin_width_, bin_width, rel_tol=1e-4):
        raise ValueError(
            f"The decoder was fitted on a bin width of {decoder.bin_width_:g} s, but here it is "
            f"{bin_width:g} s. Pass the same bin_width to both, or calibrate again."
        )


def check_origin(decoder: object, half_width: float) -> None:
    """Refuse a decoder that reads the cursor and was fitted about another centre than zero.

    A lab's origin may be anywhere, but a simulated workspace, whose walls are `half_width` metres
    out, is centred on zero. Such a decoder would push the cursor one way all the time.
    """
    if not isinstance(decoder, Decoder):
        return
    origin = decoder.centre_ if decoder.origin_ is None else decoder.origin_
    if np.abs(origin).max() <= _OFF_CENTRE * half_width:
        return
    counts = np.zeros((1, decoder.channels_), np.float32)
    there, here = (decoder._runner().step(counts, np.array([at])) for at in (origin, 0 * origin))
    if not np.array_equal(there, here):
        place = ", ".join(f"{x:.3g}" for x in origin)
        raise ValueError(
            f"The decoder reads the cursor, and was fitted on positions around ({place}) m, but "
            "this workspace is centred on zero. Fit it on bmigym.sim.fit.rig.centred(recording), "
            "as Subject.fit does. If the recording's zero is this workspace's, set the decoder's "
            "origin_ to zeros."
        )


def check_fitted(decoder: Decoder) -> None:
    if not hasattr(decoder, "channels_"):
        raise ValueError(
            f"This {type(decoder).__name__} is not fitted. Call fit(recording), or use calibrate()."
        )


def as_action(
    velocity: Any, batch: int, max_speed: float, dims: int = 2, click: bool = False
) -> Array:
    """A decoder's output, checked, as a float32 action [batch, dims + click] within [-1, 1].

    Velocities become shares of `max_speed`, and a click keeps its sign. A click that the task has
    no use for is dropped.
    """
    output = np.asarray(velocity, np.float64, "C")
    if output.shape not in ((batch, dims + click), (batch, dims + 1)):
        clicks = ' and a click. Calibrate it with selection="click"' if click else ""
        raise ValueError(
            f"The decoder's step returned shape {output.shape}, but must return "
            f"({batch}, {dims + click}): for each run, a velocity in {dims} dimensions{clicks}."
        )
    action = np.empty((batch, dims + click), np.float32)
    if not _fill_action(action, output, float(max_speed), dims):
        raise diverged()
    return action


@kernel(allocates=False)
def _fill_action(action: Array, output: Array, max_speed: float, dims: int) -> bool:
    """Returns whether the output is sane."""
    sane = True
    for row in range(len(action)):
        for axis in range(dims):
            sane &= abs(output[row, axis]) < DIVERGED_SPEED
            action[row, axis] = min(max(output[row, axis] / max_speed, -1.0), 1.0)
        if action.shape[1] > dims:
            sane &= not np.isnan(output[row, dims])
            action[row, dims] = np.sign(output[row, dims])
    return sane


def diverged() -> ValueError:
    return ValueError(
        f"The decoder diverged: its velocity is NaN, infinite or over {DIVERGED_SPEED:g} m/s. "
        "Check that its recursion is stable and that it returns metres a second."
    )
