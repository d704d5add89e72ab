"""Python objects that stand in for the built-in user or neurons, written with NumPy or torch."""

import copy
from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import numpy as np

from bmigym.core.arrays import Array
from bmigym.data.store import Storable


@runtime_checkable
class UserModel(Protocol):
    """A user of your own, for `Subject(population, user=...)`.

    Runs that start together share one deep copy of the object. If it has a `bin_width` attribute,
    that is set to the task's. In a click task the loop clicks for it, as the built-in user does.
    """

    def start(self, rows: Array, keys: Array) -> Any:
        """Begin a batch of runs, numbered by `rows`. Draw any noise from `Streams(keys)`."""

    def intend(self, cursor: Array, target: Array, new_trial: Array) -> Any:
        """The intended velocity [batch, dims] in m/s, for the coming bin.

        `cursor` and `target` are [batch, dims] in metres, as they are on the screen now, so any
        delay is the model's own. `new_trial` is [batch], true in a trial's first bin.
        """


@runtime_checkable
class Encoder(Protocol):
    """Neurons of your own, for `Subject(population=...)`.

    It is copied and told the `bin_width` as a `UserModel` is. It may also have the attributes
    `dims`, which is otherwise 2, and `signal`, which is otherwise "counts".

    `ChannelLoss`, `GainChange`, `UnitSwap` and `Subject.select` work on any encoder. Build other
    changes into `fire`, which may return a NumPy array or a torch tensor.
    """

    channels: int

    def start(self, rows: Array, keys: Array) -> Any:
        """Begin a batch of runs, numbered by `rows`. Draw any noise from `Streams(keys)`."""

    def fire(self, intent: Array, cursor: Array, time: Array) -> Any:
        """One bin's features, [batch, channels].

        `intent` is [batch, dims] in m/s. In a click task it has one more column, which is 1 while
        the user clicks. `cursor` is [batch, dims] in metres, and `time` is [batch], in seconds
        since the start of day 0.
        """


class SelectedChannels(Storable):
    """An `Encoder` with only the channels that the index array `picked` names."""

    def __init__(self, encoder: Encoder, picked: Array) -> None:
        self.encoder, self.picked, self.channels = encoder, picked, len(picked)
        self.dims, self.signal = getattr(encoder, "dims", 2), getattr(encoder, "signal", "counts")
        self.bin_width = 0.0

    def start(self, rows: Array, keys: Array) -> None:
        _start(self.encoder, keys, self.bin_width)

    def fire(self, intent: Array, cursor: Array, time: Array) -> Array:
        return _as_array(self.encoder.fire(intent, cursor, time))[:, self.picked]


class RunningPart:
    """The copies of a user or encoder that serve a batch of runs, which may start apart."""

    def __init__(self, part: Any, method: str, batch: int, width: int, bin_width: float) -> None:
        self._part, self._method, self._width, self._bin_width = part, method, width, bin_width
        self._copy_of_row = np.full(batch, -1)
        self._copies: dict[int, tuple[Any, Array]] = {}
        self._started = 0

    def start(self, rows: Array, keys: Array) -> None:
        """Give `rows` a copy of their own, and drop the copies that no run uses any more."""
        self._started += 1
        self._copy_of_row[rows] = self._started
        self._copies = {n: self._copies[n] for n in set(self._copy_of_row) & set(self._copies)}
        part = copy.deepcopy(self._part)
        _start(part, keys, self._bin_width)
        self._copies[self._started] = part, rows.copy()

    def __call__(self, inputs: Callable[[Array], tuple[Array, ...]], out: Array, new: bool) -> None:
        """Fill the rows of `out` from `inputs(rows)`: all of them, or only the `new` copy's."""
        # Oldest first, so that a copy overwrites the rows that it took over.
        for number in [self._started] if new else sorted(self._copies):
            part, rows = self._copies[number]
            output = _as_array(getattr(part, self._method)(*inputs(rows)))
            if output.shape != (len(rows), self._width):
                raise ValueError(
                    f"{self._name()} returned shape {output.shape}, but for this subject and "
                    f"{len(rows)} runs it must return {(len(rows), self._width)}."
                )
            if not np.isfinite(output).all():
                raise ValueError(f"{self._name()} returned NaN or infinity. It may have diverged.")
            if new and self._method == "fire" and getattr(part, "signal", "counts") == "counts":
                self._check_counts(output)
            out[rows] = output

    def _check_counts(self, output: Array) -> None:
        if (output < 0).any() or (output % 1).any():
            raise ValueError(
                f"{self._name()} returned negative or fractional values, which are not counts. "
                'Draw counts with Streams.poisson, or give the encoder signal = "continuous".'
            )

    def _name(self) -> str:
        return f"{type(self._part).__name__}.{self._method}"


def _start(part: Any, keys: Array, bin_width: float) -> None:
    if hasattr(part, "bin_width"):
        part.bin_width = bin_width
    part.start(np.arange(len(keys)), keys.copy())


def _as_array(values: Any) -> Array:
    return np.asarray(values.detach().cpu().float() if hasattr(values, "detach") else values)
