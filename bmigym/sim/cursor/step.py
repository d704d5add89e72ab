"""One step of the closed loop, and the compiled drivers that every interface runs it through.

A step has three phases: move and judge, intend, fire. Where a Python object stands in for the user
or the neurons, the drivers stop before its phase, and `Loop` carries on from there.

Numba optimises a function together with all that it calls, so each level of calls compiles the
whole step again. So the phases, `intend` and `fire` are pasted in with `inline="always"`.
"""

import math
from typing import NamedTuple

import numpy as np

from bmigym.core.arrays import Array
from bmigym.core.jit import kernel, subkernel
from bmigym.core.rng import random_bits
from bmigym.decoders.linear.recursion import DIVERGED_SPEED, decode
from bmigym.sim.cursor.firing import fire
from bmigym.sim.cursor.intent import (
    draw_trial_traits,
    intend,
    intend_click,
    notice_target,
    remember,
    reset_internal_model,
)
from bmigym.sim.cursor.learning import replan
from bmigym.sim.cursor.movement import move
from bmigym.sim.cursor.rules import begin_trial, closeness, judge, log_trial
from bmigym.sim.cursor.state import LoopArrays, Outcome, Run

_FIRST_PLAN_REPEATS = 20  # A practised user's inverse model has no last one to start from.


class Exchange(NamedTuple):
    """What a batch of loops takes and gives in one step."""

    actions: Array  # [batch, dims], with one more column for a click.
    rewards: Array  # [batch]
    ended: Array  # [batch]
    trace: Array  # [batch, dims] of `TRACE` for the bin that ends, or [0, dims].


class Starts(NamedTuple):
    """Which loops to begin, and the records that they begin with: zeros, but for any practice."""

    wanted: Array  # [batch]
    keys: Array  # [batch]
    state: Array  # [1] of `STATE`.
    axes: Array  # [dims] of `AXIS`.
    couplings: Array  # [dims, dims] of `COUPLING`.


class FusedDecoder(NamedTuple):
    """The arguments of `decode`, and room for the cursor and for the oracle's input."""

    gain: Array
    dynamics: Array
    state: Array
    spare: Array
    cursor: Array
    command: Array
    reads_command: bool


@kernel(inline="always")  # Numba cannot return a tuple that holds records.
def run_of(loop: LoopArrays, row: int) -> Run:
    return Run(
        loop.settings[0], loop.states[row], loop.axes[row], loop.couplings[row], loop.memories[row]
    )


@kernel(inline="always")
def _move_and_judge(loop: LoopArrays, row: int, click: bool, trace: Array, slot: int) -> float:
    """Returns the reward. The bin that ends goes to `trace[slot]`, unless `slot` is negative."""
    run = run_of(loop, row)
    settings, state = run.settings, run.state
    reward = -closeness(run) if settings.dense else 0.0
    if slot >= 0:
        for i, axis in enumerate(run.axes):
            moment = trace[slot, i]
            moment.cursor, moment.intent, moment.target = axis.cursor, axis.intent, axis.target
            moment.target_size, moment.trial = state.target_size, state.trial
            moment.touching = state.entry >= 0
    click = move(run, click)
    remember(run, state.elapsed < settings.freeze)
    if slot >= 0:
        for i, axis in enumerate(run.axes):
            trace[slot, i].velocity = axis.velocity
    state.outcome = judge(run, click)
    if settings.dense:
        reward += closeness(run)
    if state.outcome != Outcome.ONGOING:
        reward += (state.outcome == Outcome.SUCCESS) - (state.outcome == Outcome.WRONG_TARGET)
        log_trial(run, loop.trials[row, state.trial % loop.trials.shape[1]])
        state.trial += 1
        _next_trial(run, loop.layout, settings.recenter or state.outcome == Outcome.TIMEOUT)
    state.step, state.first = state.step + 1, False
    return reward


@subkernel(inlined=False)
def _next_trial(run: Run, layout: Array, places_cursor: bool) -> None:
    if places_cursor:
        for axis in run.axes:
            axis.cursor = 0.0 if run.settings.recenter else axis.target
        reset_internal_model(run)
    begin_trial(run, layout)
    draw_trial_traits(run)


@kernel(inline="always")
def _intend_and_fire(loop: LoopArrays, row: int) -> None:
    run = run_of(loop, row)
    if run.settings.outside_user or run.settings.by_person:
        notice_target(run)
        for axis in run.axes:
            axis.believed, axis.command = axis.cursor, axis.intent
    else:
        intend(run)
    if run.settings.user_clicks:
        intend_click(run)
    for i, axis in enumerate(run.axes):
        loop.reported[0, row, i], loop.reported[1, row, i] = axis.cursor, axis.target
        loop.reported[2, row, i], loop.reported[3, row, i] = axis.intent, axis.command
    if not run.settings.outside_encoder:
        fire(run, loop.neurons, row, loop.counts[row])


@kernel(allocates=False)
def start_rows(starts: Starts, loop: LoopArrays) -> None:
    """Begin an episode in each row that is `wanted`, and stop before the user intends."""
    for row in range(len(starts.wanted)):
        if not starts.wanted[row]:
            continue
        loop.states[row] = starts.state[0]
        run, key = run_of(loop, row), starts.keys[row]
        for i in range(len(run.axes)):
            run.axes[i] = starts.axes[i]
            for j in range(len(run.axes)):
                run.couplings[i, j] = starts.couplings[i, j]
        state = run.state
        state.target_key, state.user_key = random_bits(key, 0), random_bits(key, 1)
        state.neuron_key, state.link_key = random_bits(key, 2), random_bits(key, 3)
        state.first = True
        replan(run, _FIRST_PLAN_REPEATS)
        _next_trial(run, loop.layout, True)


@kernel(allocates=False)
def resume_rows(waiting: Array, loop: LoopArrays) -> None:
    """Intend and fire in each row that is `waiting`: at its start, or after a Python user."""
    for row in range(len(waiting)):
        if waiting[row]:
            _intend_and_fire(loop, row)


@kernel(allocates=False)
def advance_rows(exchange: Exchange, loop: LoopArrays) -> int:
    """Step each unfinished row once. Returns how many have ended, or -1 for a bad action."""
    settings, actions, dims = loop.settings[0], exchange.actions, loop.axes.shape[1]
    for row in range(len(actions)):
        for i in range(actions.shape[1]):
            if not math.isfinite(actions[row, i]):
                return -1
    finished = 0
    for row in range(len(actions)):
        if loop.states[row].trial < settings.trials:
            for i in range(dims):
                loop.axes[row, i].action = actions[row, i]
            click = actions.shape[1] > dims and actions[row, dims] > 0
            slot = row if len(exchange.trace) else -1
            exchange.rewards[row] = _move_and_judge(loop, row, click, exchange.trace, slot)
            if not settings.outside_user:
                _intend_and_fire(loop, row)
        exchange.ended[row] = loop.states[row].trial >= settings.trials
        finished += exchange.ended[row]
    return finished


@kernel(allocates=False)
def run_row(
    row: int, decoder: FusedDecoder, steps: int, trace: Array, log: Array, loop: LoopArrays
) -> int:
    """Up to `steps` steps of one row with a linear decoder. Returns how many, or -1 if it diverged.

    It carries on from `start_rows` or from itself, so its steps begin with the user's intent.
    `trace` and `log` receive the bins and their counts, unless they are empty.
    """
    run, counts = run_of(loop, row), loop.counts[row]
    inputs = decoder.command if decoder.reads_command else counts
    for done in range(steps):
        _intend_and_fire(loop, row)
        if run.state.trial >= run.settings.trials:
            return done
        for i, axis in enumerate(run.axes):
            decoder.cursor[i], decoder.command[i] = axis.cursor, axis.command
        decode(decoder.gain, decoder.dynamics, decoder.state, decoder.spare, inputs, decoder.cursor)
        for i, axis in enumerate(run.axes):
            if not abs(decoder.state[i]) < DIVERGED_SPEED:
                return -1
            # Rounded as an agent's action is, so that every interface follows the same path.
            axis.action = np.float32(decoder.state[i] / run.settings.max_speed)
        if len(trace):
            for channel in range(len(counts)):
                log[done, channel] = counts[channel]
        click = decoder.reads_command and run.state.click > 0
        _move_and_judge(loop, row, click, trace, done if len(trace) else -1)
    return steps
