"""A decoder as an agent in the cursor environments."""

import copy
from typing import Any

import numpy as np

from bmigym.core.arrays import Array
from bmigym.decoders.base import (
    Decoder,
    Steppable,
    as_action,
    check_compatible,
    check_origin,
    shares_control,
)
from bmigym.decoders.linear.oracle import Oracle
from bmigym.envs.cursor import CursorWorld
from bmigym.envs.lookup import whole_info, world_of
from bmigym.sim.cursor.state import selected
from bmigym.sim.tasks import USUAL_HALF_WIDTH


class DecoderAgent:
    """Turns neural features into actions in a single or vector environment.

    It reads only `cursor` and `first` from `info`, and the selections in `outcome` for a decoder
    that shares control. The decoder keeps its state from trial to trial and loses it between
    episodes. A vector environment's episodes end at different times, so give your decoder
    `restart(mask)` to clear single runs; without it, runs that restart together get their
    own copy of the decoder, which is slower.

    Parameters
    ----------
    decoder : a calibrated decoder, or any object with `reset(batch)` and `step(counts, cursor)`.
    env : the environment that it will act in.
    """

    def __init__(self, decoder: Steppable, env: Any) -> None:
        world = world_of(env, CursorWorld)
        if isinstance(decoder, Oracle) != isinstance(self, OracleAgent):
            raise TypeError("The oracle reads the intent: use OracleAgent for it, and only for it.")
        check_compatible(decoder, world.subject.channels, world.step_seconds, world.subject.dims)
        check_origin(decoder, max(world.task.half_width, USUAL_HALF_WIDTH))
        self.decoder = copy.copy(decoder) if isinstance(decoder, Decoder) else decoder
        self._action_form = world.task.max_speed, world.loop.dims, world.loop.clicks
        self._candidates = world.task.candidates() if shares_control(decoder) else None
        self._env, self._started = env, False
        self._cohorts: list[_Cohort] = []

    def act(self, counts: Array, info: dict[str, Any]) -> Array:
        """The action for one observation, or for a batch of them."""
        return self._act(counts, whole_info(self._env, info))

    def _act(self, counts: Array, info: dict[str, Any]) -> Array:
        cursor, first = info["cursor"], info["first"]
        if self._candidates is not None:
            self._selected = selected(np.atleast_1d(info["outcome"]))
        if counts.ndim == 1:
            if first or not self._started:
                self._reset(1)
            return self._action(self.decoder, counts[None], cursor[None])[0]
        starting = np.count_nonzero(first)
        if not self._started or starting == len(counts):
            self._reset(len(counts))
        elif starting:
            self._restart(first)
        if not self._cohorts:
            return self._action(self.decoder, counts, cursor)
        actions = np.empty((len(counts), sum(self._action_form[1:])), np.float32)
        for cohort in self._cohorts:  # Later cohorts overwrite the rows that they took over.
            rows = cohort.rows
            actions[rows] = self._action(cohort.decoder, counts[rows], cursor[rows], rows)
        return actions

    def _action(self, decoder: Steppable, counts: Array, cursor: Array, rows: Any = ...) -> Array:
        if self._candidates is not None and shares_control(decoder):
            decoder.observe_task(self._candidates, self._selected[rows])
        return as_action(decoder.step(counts, cursor), len(counts), *self._action_form)

    def _reset(self, batch: int) -> None:
        self.decoder.reset(batch)
        self._started, self._cohorts = True, []

    def _restart(self, mask: Array) -> None:
        if hasattr(self.decoder, "restart"):
            self.decoder.restart(mask)
            return
        cohorts = self._cohorts or [_Cohort(self.decoder, np.arange(len(mask)))]
        for cohort in cohorts:
            cohort.live &= ~mask[cohort.rows]
        fresh = _Cohort(copy.deepcopy(self.decoder), np.flatnonzero(mask))
        fresh.decoder.reset(len(fresh.rows))
        self._cohorts = [cohort for cohort in cohorts if cohort.live.any()] + [fresh]


class OracleAgent(DecoderAgent):
    """Not a decoder: it reads the user's noise-free command, and their click, from `info`."""

    def _act(self, counts: Array, info: dict[str, Any]) -> Array:
        self._click = np.atleast_1d(info["click"]) if "click" in info else None
        return super()._act(info["command"], info)

    def _action(self, decoder: Steppable, counts: Array, cursor: Array, rows: Any = ...) -> Array:
        output = decoder.step(counts, cursor)
        if self._click is not None:
            output = np.column_stack([output, self._click])
        return as_action(output, len(counts), *self._action_form)


class _Cohort:
    """Runs that began together, their decoder, and which of them have not restarted since."""

    def __init__(self, decoder: Steppable, rows: Array) -> None:
        self.decoder, self.rows, self.live = decoder, rows, np.ones(len(rows), dtype=bool)
