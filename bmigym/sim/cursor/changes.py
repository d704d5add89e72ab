"""Recordings that change over simulated minutes or days.

A `Change` rewrites the tuning matrix as a function of time. Its size grows linearly from nothing at
`start` to the full amount at `start + duration`, so a zero `duration` is abrupt. Time counts in
seconds from the start of day 0: an episode of `subject.on_day(d)` begins at `d * DAY`. Changes
compose in the order given to `Subject.changed`. They are modelling assumptions, not fits; the
measured change from day to day is `DailyDrift`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from bmigym.core.arrays import Array
from bmigym.core.checks import check_count, check_number, check_positive, finite_array
from bmigym.data.store import Storable
from bmigym.sim.tuning import BASELINE, BURST, turned, velocity_rows

DAY = 86_400.0


@dataclass(frozen=True, kw_only=True)
class Change(Storable, ABC):
    """Subclass this, or `QualityChange`, as a frozen dataclass.

    A change grows from nothing at `start` to its full size `duration` later, in seconds since day
    0. The built-in ones are `BaselineDrift`, `TuningDrift`, `ChannelLoss`, `GainChange`,
    `UnitSwap`, `NoiseBursts`, `Rewiring` and `StrainDamage`. To see one without the daily drift,
    start from `dataclasses.replace(subject, drift=None)`.
    """

    start: float = 0.0
    duration: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        check_number("start", self.start, 0, unit="seconds")
        check_number("duration", self.duration, 0, unit="seconds")
        check_count("seed", self.seed, 0)

    @abstractmethod
    def apply(self, tuning: Array, times: Array) -> None:
        """Alter `tuning` [times, features, channels] in place; see `bmigym.sim.tuning`."""

    def progress(self, times: Array) -> Array:
        """[times, 1], from 0 before the change to 1 after it."""
        if not self.duration:
            return (times >= self.start)[:, None].astype(float)
        return np.clip((times - self.start) / self.duration, 0, 1)[:, None]

    def generator(self) -> np.random.Generator:
        """The same draws at every call, and different ones for each kind of change."""
        return np.random.default_rng([self.seed, *type(self).__name__.encode()])

    def _struck(self, times: Array, channels: int, share: float) -> Array:
        """[times, channels], true for a random `share` of channels, one after another."""
        order = self.generator().permutation(channels)
        return order < np.round(self.progress(times) * share * channels)


@dataclass(frozen=True, kw_only=True)
class QualityChange(Change):
    """A change in signal quality: the share of its first rate that each channel still records."""

    @abstractmethod
    def quality(self, times: Array, channels: int) -> Array:
        """[times, channels], 1 for an intact channel and 0 for a lost one."""

    def apply(self, tuning: Array, times: Array) -> None:
        tuning *= self.quality(times, tuning.shape[2])[:, None]


@dataclass(frozen=True)
class BaselineDrift(Change):
    """Each baseline moves by a normal amount with standard deviation `size`, in Hz."""

    size: float = 8.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("size", self.size, 0, 1000, "Hz")

    def apply(self, tuning: Array, times: Array) -> None:
        moves = self.generator().normal(0, self.size, tuning.shape[2])
        tuning[:, BASELINE] += self.progress(times) * moves


@dataclass(frozen=True)
class TuningDrift(Change):
    """Each preferred direction turns by `rotation` plus a normal angle of spread `size` (rad).

    With more than two dimensions, `rotation` is in the plane of the first two.
    """

    size: float = 0.7
    rotation: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("size", self.size, 0, 100, "radians")
        check_number("rotation", self.rotation, -100, 100, "radians")

    def apply(self, tuning: Array, times: Array) -> None:
        generator, progress = self.generator(), self.progress(times)
        vectors = velocity_rows(tuning).swapaxes(1, 2)
        angles = generator.normal(0, self.size, tuning.shape[2])
        vectors[:] = turned(vectors, progress * angles, generator)
        vectors[..., :2] = turned(vectors[..., :2], progress * self.rotation, generator)


@dataclass(frozen=True)
class ChannelLoss(QualityChange):
    """A random `share` of channels falls silent."""

    share: float = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("share", self.share, 0, 1)

    def quality(self, times: Array, channels: int) -> Array:
        return 1.0 - self._struck(times, channels, self.share)


@dataclass(frozen=True)
class GainChange(QualityChange):
    """Each channel's rate is scaled by `gain` times a log-normal factor of log spread `size`."""

    size: float = 0.3
    gain: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("size", self.size, 0, 2)
        check_positive("gain", self.gain, 100)

    def quality(self, times: Array, channels: int) -> Array:
        logs = self.generator().normal(np.log(self.gain), self.size, channels)
        return np.exp(self.progress(times) * logs)


@dataclass(frozen=True)
class UnitSwap(Change):
    """A random `share` of channels each record another channel's unit in place of their own."""

    share: float = 0.15

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("share", self.share, 0, 1)

    def apply(self, tuning: Array, times: Array) -> None:
        channels = tuning.shape[2]
        order = self.generator().permutation(channels)
        next_in_line = np.argsort(order)[(order + 1) % channels]
        struck = self._struck(times, channels, self.share)[:, None]
        tuning[:] = np.where(struck, tuning[:, :, next_in_line], tuning)


@dataclass(frozen=True, eq=False)
class Rewiring(Change):
    """A given perturbation: channel i records `(rate[source[i]] + offset[i]) * gain[i]`.

    Each array is [channels]; `offset` is in Hz.
    """

    source: Array
    offset: Array
    gain: Array

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("source", "offset", "gain"):
            object.__setattr__(self, name, finite_array(name, getattr(self, name)))
        known = np.isin(self.source, np.arange(self.source.size)).all()
        if not known or not self.source.shape == self.offset.shape == self.gain.shape:
            raise ValueError(
                "source, offset and gain need one entry a channel, and source counts from 0."
            )

    def apply(self, tuning: Array, times: Array) -> None:
        if self.source.shape != tuning.shape[2:]:
            raise ValueError(
                f"Rewiring is for {self.source.size} channels; the subject has {tuning.shape[2]}."
            )
        rewired = tuning[:, :, self.source.astype(int)]
        rewired[:, BASELINE] += self.offset
        tuning += self.progress(times)[:, None] * (rewired * self.gain - tuning)


@dataclass(frozen=True)
class NoiseBursts(Change):
    """Artefacts: `rate` times a second, for `length` seconds, channels gain about `size` Hz.

    Both the gaps and the bursts last an exponential time. Several `NoiseBursts` on one subject
    share one train of bursts, with the sum of their rates and sizes and their mean length.
    """

    size: float = 60.0
    rate: float = 0.1
    length: float = 0.3

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("size", self.size, 0, 10_000, "Hz")
        check_number("rate", self.rate, 0, 100, "Hz")
        check_positive("length", self.length, 60, "seconds")

    def apply(self, tuning: Array, times: Array) -> None:
        pickup = self.generator().exponential(self.size, tuning.shape[2])
        tuning[:, BURST] += self.progress(times) * pickup
