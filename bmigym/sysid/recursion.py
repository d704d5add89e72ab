"""The compiled recursion that runs every fitted model.

Signals live in a ring, one time step after another: signal `s` at time `k` is at
`(k * width + s) % size`. The ring is stored twice over, so that a term reads its past without
wrapping round.

`units [2, 1 + inputs]` hold the origin and the scale of the output and of each input. The ring is
in standard units, and all else in the signals' own.
"""

import math
from typing import NamedTuple

import numpy as np

from bmigym.core.arrays import Array
from bmigym.core.jit import kernel

ONE, OUTPUT, NOISE, FIRST_INPUT = range(4)
DIVERGED = 1e3  # standard deviations of the training output
MAX_STEPS = 10_000
ACTIVATIONS = ("identity", "abs", "relu", "tanh", "sin", "reciprocal", "clip")


class UnstableModelError(ValueError):
    """A model's own output grew without bound."""


class Program(NamedTuple):
    """A graph as three tables.

    Attributes
    ----------
    coefficients : [terms]
    reach : [terms, degree], where each factor lies, counted from the start of its time step.
    nodes : [nodes, 5]: first term, last term + 1, degree, activation and the signal to write.
        The last node is the output.
    split : how many nodes read only inputs. They come first.
    width : the number of signals.
    """

    coefficients: Array
    reach: Array
    nodes: Array
    split: int
    width: int


class Schedule(NamedTuple):
    """When a run sees measured outputs, and how far it looks ahead. Times include the `lead`.

    Attributes
    ----------
    lead : copies of the record's first sample that go before it.
    warm : prediction errors before this time count as zero.
    known : outputs are seen before this time.
    steps : how far ahead each prediction looks.
    blocks_from : if not negative, a forecast starts only there and every `steps` samples on, and
        all of it is kept.
    """

    lead: int
    warm: int
    known: int
    steps: int = 1
    blocks_from: int = -1


@kernel(fastmath={"contract"}, allocates=False, forceinline=True)
def evaluate(program: Program, first: int, last: int, ring: Array, k: int) -> float:
    """Compute nodes `first` to `last - 1` at time `k`; return the last one's value."""
    coefficients, reach, nodes = program.coefficients, program.reach, program.nodes
    width = program.width
    # Placed so that this time step ends in the ring's second half, with all its past before it.
    now = slot(width, ring, k, width) + np.uint64(len(ring) // 2 - width)
    value = 0.0
    for node in range(first, last):
        start, stop = np.uint64(nodes[node, 0]), np.uint64(nodes[node, 1])
        degree, activation = nodes[node, 2], nodes[node, 3]
        value = other = 0.0  # Two sums take turns, so that neither waits for its last addition.
        if degree == 1:
            for term in range(start, stop):
                product = coefficients[term] * ring[now + reach[term, 0]]
                value, other = other + product, value
        else:
            for term in range(start, stop):
                product = coefficients[term] * ring[now + reach[term, 0]]
                product *= ring[now + reach[term, 1]]
                if degree > 2:  # Spelled out, since so short a loop costs more than its body.
                    product *= ring[now + reach[term, 2]]
                    if degree > 3:
                        for factor in range(3, degree):
                            product *= ring[now + reach[term, factor]]
                value, other = other + product, value
        value += other
        if activation == 1:
            value = abs(value)
        elif activation == 2:
            value = max(value, 0.0)
        elif activation == 3:
            value = math.tanh(value)
        elif activation == 4:
            value = math.sin(value)
        elif activation == 5:
            value = 1.0 / value
        elif activation == 6:
            value = min(max(value, -1.0), 1.0)
        _put(width, ring, k, nodes[node, 4], value)
    return value


@kernel(inline="always")
def slot(width: int, ring: Array, k: int, signal: int) -> np.uint64:
    """Where `signal` at time `k` lies in the first half of `ring`."""
    return np.uint64((k * width + signal) & (len(ring) // 2 - 1))


@kernel(inline="always")
def _put(width: int, ring: Array, k: int, signal: int, value: float) -> None:
    place = slot(width, ring, k, signal)
    ring[place] = ring[place + np.uint64(len(ring) // 2)] = value


@kernel(inline="always")
def standard(value: float, units: Array, column: int) -> float:
    """`value` of the output (column 0) or of an input, in standard units."""
    return (value - units[0, column]) / units[1, column]


@kernel(inline="always")
def drive(program: Program, ring: Array, k: int, u: Array, units: Array) -> None:
    """Take the inputs of time `k`, and compute all that depends on inputs alone."""
    _put(program.width, ring, k, ONE, 1.0)
    for index in range(len(u)):
        _put(program.width, ring, k, FIRST_INPUT + index, standard(u[index], units, 1 + index))
    if program.split:
        evaluate(program, 0, program.split, ring, k)


@kernel(inline="always")
def respond(program: Program, ring: Array, k: int) -> float:
    """Predict the output of time `k`, and let it stand until it is observed."""
    predicted = evaluate(program, program.split, len(program.nodes), ring, k)
    _put(program.width, ring, k, OUTPUT, predicted)
    _put(program.width, ring, k, NOISE, 0.0)
    return predicted


@kernel(inline="always")
def observe(width: int, ring: Array, k: int, y: float, keep_error: bool) -> None:
    """Replace the prediction of time `k` with the measured output."""
    if keep_error:
        _put(width, ring, k, NOISE, y - ring[slot(width, ring, k, OUTPUT)])
    _put(width, ring, k, OUTPUT, y)


@kernel(inline="always")
def forecast_times(schedule: Schedule, k: int, times: int) -> tuple[int, int]:
    """Of the forecast that starts at time `k`: the first time that is kept, and the end."""
    end = min(k + schedule.steps, times)
    if schedule.blocks_from < 0:
        return k + schedule.steps - 1, end
    return (k, end) if (k - schedule.blocks_from) % schedule.steps == 0 else (k + 1, k + 1)


@kernel(allocates=False)
def run(
    program: Program,
    ring: Array,
    record: Array,
    units: Array,
    schedule: Schedule,
    predicted: Array,
    trace: Array,
) -> bool:
    """Predict `record [samples, 1 + inputs]` into `predicted [times]`.

    It fills `trace [times or 0, width]` with every signal, and returns whether all predictions
    stay within `DIVERGED`.
    """
    width, lead = program.width, schedule.lead
    times, driven, bounded = lead + len(record), 0, True
    for k in range(times):
        free = k >= schedule.known and not len(trace)  # The rest is then one long forecast.
        kept, end = (k, times) if free else forecast_times(schedule, k, times)
        for time in range(k, end):
            if time == driven:
                drive(program, ring, time, record[max(time - lead, 0), 1:], units)
                driven += 1
            value = respond(program, ring, time)
            if time >= kept:
                predicted[time] = value * units[1, 0] + units[0, 0]
                bounded &= abs(value) < DIVERGED
        if free:
            break
        if k < schedule.known:
            measured = standard(record[max(k - lead, 0), 0], units, 0)
            observe(width, ring, k, measured, k >= schedule.warm)
        if len(trace):
            for signal in range(trace.shape[1]):
                trace[k, signal] = ring[slot(width, ring, k, signal)]
    return bounded


@kernel(allocates=False)
def run_ahead(
    program: Program, rings: Array, k: int, u: Array, units: Array, predicted: Array
) -> None:
    """Free runs from time `k`: `u [batch, plans, horizon, inputs]` fills `predicted`.

    Only times from `k` on are written, so the past serves every plan. Past `DIVERGED`, a
    prediction is infinity.
    """
    for row in range(u.shape[0]):
        ring = rings[row]
        for plan in range(u.shape[1]):
            for ahead in range(u.shape[2]):
                drive(program, ring, k + ahead, u[row, plan, ahead], units)
                value = respond(program, ring, k + ahead)
                predicted[row, plan, ahead] = (
                    value * units[1, 0] + units[0, 0] if abs(value) < DIVERGED else math.inf
                )
