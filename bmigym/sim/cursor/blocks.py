"""Running whole blocks of trials with a decoder in the loop."""

import copy

import numpy as np

from bmigym.core.arrays import Array
from bmigym.core.rng import draw_key
from bmigym.data.recording import Recording
from bmigym.decoders.base import (
    Decoder,
    Steppable,
    as_action,
    check_compatible,
    diverged,
    shares_control,
)
from bmigym.decoders.linear.oracle import Oracle
from bmigym.decoders.linear.system import LinearDecoder, is_linear
from bmigym.sim.cursor.bin_log import BinLog
from bmigym.sim.cursor.loop import Loop
from bmigym.sim.cursor.state import TRACE, selected
from bmigym.sim.cursor.step import Exchange, FusedDecoder, run_row

_CHUNK_COUNTS = 2**20  # A compiled call returns after this many, so that Ctrl-C is heard.


def start_blocks(loop: Loop, seed: int) -> None:
    """Start row i of `loop` as an environment that is reset with `seed + i`."""
    loop.start(*_rows_and_keys(loop, seed))


def _rows_and_keys(loop: Loop, seed: int) -> tuple[Array, Array]:
    rows = np.arange(len(loop.states))
    keys = [draw_key(np.random.default_rng(int(seed) + row)) for row in rows.tolist()]
    return rows, np.array(keys)


def run_blocks(loop: Loop, decoder: Steppable | None, seed: int, record: bool) -> Recording | None:
    """Run every row from `start_blocks` to its end. Rows follow one another in the recording.

    Hand control and observation need no decoder.
    """
    if decoder is None:  # Such control ignores the action.
        decoder = Oracle(loop.subject.channels, loop.bin_width, loop.dims)
    check_compatible(decoder, loop.subject.channels, loop.bin_width, loop.dims)
    log = BinLog(loop) if record else None
    if loop.compiled and is_linear(decoder) and (isinstance(decoder, Oracle) or not loop.clicks):
        loop.prepare(*_rows_and_keys(loop, seed))
        _run_fused(loop, decoder, log)
    else:
        start_blocks(loop, seed)
        run_stepped(loop, copy.copy(decoder) if isinstance(decoder, Decoder) else decoder, log)
    return log.recording() if log else None


def _run_fused(loop: Loop, decoder: LinearDecoder, log: BinLog | None) -> None:
    system, channels = decoder.system_, loop.subject.channels
    steps = _CHUNK_COUNTS // max(channels, 64)
    trace = np.empty((steps if log else 0, loop.dims), TRACE)
    counts = np.empty((len(trace), channels), np.float32)
    for row in range(len(loop.states)):
        fused = FusedDecoder(
            *system.packed,
            state=system.initial.copy(),
            spare=system.initial.copy(),
            cursor=np.zeros(loop.dims),
            command=np.zeros(loop.dims, np.float32),
            reads_command=isinstance(decoder, Oracle),
        )
        done = steps
        while done == steps:
            done = run_row(row, fused, steps, trace, counts, loop.arrays)
            if done < 0:
                raise diverged()
            if log:
                log.add(np.full(done, row), trace[:done], counts[:done])


def run_stepped(loop: Loop, decoder: Steppable, log: BinLog | None) -> None:
    """Run a started `loop` a step at a time. After an error, `log` holds the bins so far."""
    batch, info, oracle = len(loop.states), loop.info, isinstance(decoder, Oracle)
    exchange = Exchange(
        actions=np.zeros((batch, loop.dims + loop.clicks)),
        rewards=np.zeros(batch),
        ended=np.zeros(batch, dtype=bool),
        trace=np.zeros((batch if log else 0, loop.dims), TRACE),
    )
    advance, inputs = loop.stepper(exchange), info["command"] if oracle else loop.counts
    decoder.reset(batch)
    finished, candidates = 0, loop.task.candidates()
    while finished < batch:
        if shares_control(decoder):
            decoder.observe_task(candidates, selected(info["outcome"]))
        # Copies, so that a decoder may keep or alter what it is given.
        output = decoder.step(inputs.copy(), info["cursor"].copy())
        if oracle and loop.clicks:
            output = np.column_stack([output, info["click"]])
        exchange.actions[:] = as_action(output, batch, loop.task.max_speed, loop.dims, loop.clicks)
        if log:
            rows = np.flatnonzero(~exchange.ended)
            counts = loop.counts[rows]
        finished = advance()
        if log:
            log.add(rows, exchange.trace[rows], counts)
