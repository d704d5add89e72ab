"""Who is being recorded: a user, a population and what happens to the recording."""

from dataclasses import dataclass, field, is_dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bmigym.core.arrays import Array
from bmigym.core.checks import check_choice, check_count, check_number, check_type
from bmigym.data.fields import SIGNALS
from bmigym.data.store import Storable
from bmigym.sim.cursor.changes import DAY, Change, QualityChange
from bmigym.sim.cursor.parts import Encoder, SelectedChannels, UserModel
from bmigym.sim.cursor.population import Population
from bmigym.sim.cursor.user import InternalModel, User
from bmigym.sim.tasks import Task
from bmigym.sim.tuning import MAX_CHANNELS, MAX_DIMS, MAX_RATE

MIN_BIN_WIDTH, MAX_BIN_WIDTH = 0.001, 1.0


@dataclass(frozen=True, eq=False)
class Individual(Storable):
    """A subject's identity. An episode's seed sets its noise and targets, and never this.

    The loop and the fit work on this class. `Subject` adds the methods that call them.

    Attributes
    ----------
    population : the neurons: a `Population`, or your own `Encoder`.
    user : the person behind them: a `User`, or your own `UserModel`.
    bin_width : seconds, the default for tasks.
    changes : what happens to the recording over time.
    day : when episodes take place, in days since day 0.
    open_loop : how a decoder is first calibrated: by "hand", or by "observe" if the arm is still.
    drift : how the tuning differs from day to day. It holds still within an episode.
    internal_model : what the user has learned in practice, or None for a naive user.
    task, decoder : those of the recording that the subject was fitted to, where it showed them.
    """

    population: Any
    user: Any = field(default_factory=User)
    bin_width: float = 0.05
    changes: tuple[Change, ...] = ()
    day: float = 0.0
    open_loop: str = "hand"
    drift: Change | None = None
    internal_model: InternalModel | None = None
    task: Task | None = None
    decoder: Storable | None = None

    def __post_init__(self) -> None:
        cure = "Pass a Population, or an object with channels, start and fire."
        check_type("population", self.population, Population | Encoder, cure)
        cure = "Pass a User, or an object with start and intend."
        check_type("user", self.user, User | UserModel, cure)
        for part in (self.population, self.user):
            if isinstance(part, type):
                raise TypeError(f"{part.__name__} is a class. Pass {part.__name__}(...) instead.")
        check_count("channels", self.channels, 1, MAX_CHANNELS)
        check_count("dims", self.dims, 1, MAX_DIMS)
        check_choice("signal", self.signal, SIGNALS)
        check_number("bin_width", self.bin_width, MIN_BIN_WIDTH, MAX_BIN_WIDTH, "seconds")
        check_number("day", self.day, 0, 1e5)
        check_choice("open_loop", self.open_loop, ("hand", "observe"))
        for change in self.changes:
            check_type("A change", change, Change, "Pass a Change, such as BaselineDrift().")
        if self.drift and self.day and not isinstance(self.population, Population):
            raise ValueError(
                "drift rewrites a cosine tuning, which your own encoder does not have. Pass "
                "drift=None, and build any drift into the encoder, which is told the time."
            )
        if self.internal_model and len(self.internal_model.bias) != self.dims:
            raise ValueError(
                f"The user practised in {len(self.internal_model.bias)} dimensions, but the "
                f"population has {self.dims}. Pass internal_model=None."
            )

    @property
    def channels(self) -> int:
        return self.population.channels

    @property
    def dims(self) -> int:
        """The number of dimensions that the subject controls."""
        return getattr(self.population, "dims", 2)

    @property
    def signal(self) -> str:
        """What the features are: "counts" or "continuous"."""
        return getattr(self.population, "signal", "counts")

    @property
    def compiled(self) -> bool:
        """Whether the user and the neurons are the built-in ones, so that no Python steps them."""
        return isinstance(self.user, User) and isinstance(self.population, Population)

    @property
    def user_settings(self) -> User:
        """The user, or the default `User`, whose arm and click serve your own `UserModel`."""
        return self.user if isinstance(self.user, User) else User()

    @property
    def quality(self) -> Array:
        """[channels], the share of its first rate that each channel records on this day."""
        quality, now = np.ones(self.channels), np.array([self.day * DAY])
        for change in self.changes:
            if isinstance(change, QualityChange):
                quality *= change.quality(now, self.channels)[0]
        return quality

    def changed(self, *changes: Change) -> Self:
        """The same subject, with more changes to come.

        A change with the kind and seed of an earlier one takes the next free seed. Otherwise a
        second `ChannelLoss` would strike the channels that are already lost.
        """
        kept = list(replace(self, changes=(*self.changes, *changes)).changes)
        for index in range(len(self.changes), len(kept)):
            taken = {each.seed for each in kept[:index] if type(each) is type(kept[index])}
            while kept[index].seed in taken:
                kept[index] = replace(kept[index], seed=kept[index].seed + 1)
        return replace(self, changes=tuple(kept))

    def on_day(self, day: float) -> Self:
        """The same subject, `day` days after day 0."""
        return replace(self, day=day)

    def with_user(self, **settings: Any) -> Self:
        """The same subject, with some of the user's settings changed."""
        if not settings:
            return self
        user: Any = self.user
        if not is_dataclass(self.user):
            raise TypeError(
                f"{type(user).__name__} has no setting {', '.join(settings)} that can be changed. "
                "Make it a dataclass, or build another Subject."
            )
        return replace(self, user=replace(user, **settings))

    def select(self, channels: ArrayLike) -> Self:
        """The same subject on the `channels` that indices or a mask pick.

        Changes that strike channels at random are drawn again among those that are left.
        """
        try:
            picked = np.arange(self.channels)[np.atleast_1d(channels)]
        except IndexError as error:
            raise ValueError(
                f"channels must be indices from 0 to {self.channels - 1}, or a mask ({error})."
            ) from None
        if isinstance(self.population, Population):
            return replace(self, population=self.population.select(picked), decoder=None)
        return replace(self, population=SelectedChannels(self.population, picked), decoder=None)

    def tuning(self, control: str, times: Array) -> Array:
        """[times, features, channels] at `times`, in seconds since the start of day 0."""
        today = self.population.tuning(control)[None]
        if self.drift and self.day:
            self.drift.apply(today, np.array([self.day * DAY]))
        tuning = np.repeat(today, len(times), axis=0)
        for change in self.changes:
            change.apply(tuning, times)
        if not np.abs(tuning).max() <= MAX_RATE:
            raise ValueError(
                f"The subject's changes make rates NaN or over {MAX_RATE:g} Hz. Make them smaller."
            )
        return tuning
