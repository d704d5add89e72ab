"""The subject as users meet it: drawn from a preset, fitted to a recording, or practised."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from bmigym.core.checks import check_choice, check_count
from bmigym.sim.cursor.individual import Individual
from bmigym.sim.cursor.presets import FITTED, PRESETS
from bmigym.sim.cursor.user import User
from bmigym.sim.tasks import make_task

if TYPE_CHECKING:
    from bmigym.data.recording import Recording
    from bmigym.decoders.base import Steppable


@dataclass(frozen=True, eq=False)
class Subject(Individual):
    """A simulated user and their neurons. It has the attributes and methods of `Individual`."""

    @classmethod
    def preset(cls, name: str, seed: int = 0, **settings: Any) -> Self:
        """One member of the cohort.

        Parameters
        ----------
        name : "monkey", whose arm is free; "human", whose arm is still; or "textbook". The
            subjects "degenhart", "reach" and "pinball" were each fitted to one monkey's recording.
        seed : which individual. For a fitted one it sets only the drift and any choice of channels.
        settings : `bin_width`, and the settings of `User` and of `Population.synthetic` by name,
            such as `channels`, `dims`, `signal` or `delay`. A fitted one takes `bin_width`,
            `channels` up to its own number, and the settings of `User`.

        Returns
        -------
        The subject on day 0, with no practice.

        >>> Subject.preset("human", seed=1, dims=3).channels
        192
        """
        check_choice("preset", name, (*PRESETS, *FITTED))
        if name in FITTED:
            from bmigym.sim.fit.cohort import fitted_preset

            return cls(**vars(fitted_preset(name, seed, **settings)))
        return cls(**vars(PRESETS[name].draw(seed, **settings)))

    @classmethod
    def synthetic(cls, channels: int = 96, seed: int = 0, **settings: Any) -> Self:
        """The "monkey" preset.

        >>> Subject.synthetic(channels=32, seed=1, delay=0.2, position_tuning=0).channels
        32
        """
        return cls.preset("monkey", seed, channels=channels, **settings)

    @classmethod
    def textbook(cls, channels: int = 96, seed: int = 0, **settings: Any) -> Self:
        """A subject whose channels are independent, Poisson and tuned to velocity alone."""
        return cls.preset("textbook", seed, channels=channels, **settings)

    @classmethod
    def fit(
        cls, recording: "Recording | Sequence[Recording]", days: Sequence[float] | None = None
    ) -> Self:
        """The subject that best explains a recording, as far as its evidence goes.

        Only a subject fitted to hand movement calibrates decoders by hand. The others do so by
        observation, unless `calibrate` is given `open_loop="hand"`. A fitted drift has the measured
        size but a random direction, so `on_day` is no copy of a recorded day.

        Parameters
        ----------
        recording : of any dimensions, with counts or continuous features. Any recording gives the
            neurons. A closed-loop one with targets also gives the user, the `task` and, if it was
            linear, the `decoder`. A list of recordings of the same channels gives the `drift` too.
        days : for a list, the day of each. The earliest is the subject's day 0.

        Returns
        -------
        A subject with the recording's channels and bin width, and its workspace's centre as origin.
        """
        from bmigym.sim.fit.choice import fit_subject

        return cls(**vars(fit_subject(recording, days)))

    def practised(
        self, decoder: "Steppable", trials: int = 500, seed: int = 0, **task: Any
    ) -> Self:
        """The same subject after practice with `decoder`, whose user keeps what they learned.

        Parameters
        ----------
        decoder : a calibrated decoder. One of bmigym's own is left as it was.
        trials : how many trials the practice lasts.
        seed : sets its targets and noise, which no `evaluate` shares.
        task : the task keywords of `evaluate`.

        Returns
        -------
        A subject whose episodes start from that `internal_model`, under any decoder. A
        `UserModel` of your own starts every episode afresh, so its subject comes back unchanged.
        """
        from bmigym.sim.cursor.blocks import run_blocks
        from bmigym.sim.cursor.loop import Loop

        check_count("trials", trials, 0)
        check_count("seed", seed, 0)
        if not trials or not isinstance(self.user, User):
            return self
        loop = Loop(self, make_task(**task), 1, trials)
        run_blocks(loop, decoder, _PRACTICE_SEEDS + seed, record=False)
        return replace(self, internal_model=loop.internal_model(0))


_PRACTICE_SEEDS = 2**64
