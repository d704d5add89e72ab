"""The compiled recursion that runs every fitted model.

Signals live in a ring, one time step after another: signal `s` at time `k` is at
`(k * width + s) & (len(ring) - 1)`. A program is a graph's three tables:

coefficients : [terms]
reach : [terms, degree], where each factor lies, counted from the start of its time step
nodes : [nodes, 5]: first term, last term + 1, degree, activation and the signal to write.
    Nodes that read only inputs come first; `split` is their count. The last node is the output.

`units [2, 1 + inputs]` hold the origin and the scale of the output and of each input. The ring is
in standard units, and all else in the signals' own.
"""

import math

import numpy as np

from bmigym.core.arrays import Array
from bmigym.core.jit import kernel

ONE, OUTPUT, NOISE, FIRST_INPUT = range(4)
DIVERGED = 1e3  # standard deviations of the training output
ACTIVATIONS = ("identity", "abs", "relu", "tanh", "sin", "reciprocal")


@kernel(fastmath={"contract"}, allocates=False, forceinline=True)
def evaluate(
    coefficients: Array, reach: Array, nodes: Array, first: int, last: int, ring: Array, k: int
) -> float:
    """Compute nodes `first` to `last - 1` at time `k`; return the last one's value."""
    mask = np.uint64(len(ring) - 1)
    now = np.uint64(k * (nodes[-1, 4] + 1))
    value = 0.0
    for node in range(first, last):
        start, stop = np.uint64(nodes[node, 0]), np.uint64(nodes[node, 1])
        degree, activation = nodes[node, 2], nodes[node, 3]
        value = 0.0
        if degree == 1:
            for term in range(start, stop):
                value += coefficients[term] * ring[(now + reach[term, 0]) & mask]
        else:
            for term in range(start, stop):
                product = coefficients[term] * ring[(now + reach[term, 0]) & mask]
                product *= ring[(now + reach[term, 1]) & mask]
                if degree > 2:  # Spelled out, since so short a loop costs more than its body.
                    product *= ring[(now + reach[term, 2]) & mask]
                    if degree > 3:
                        for factor in range(3, degree):
                            product *= ring[(now + reach[term, factor]) & mask]
                value += product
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
        ring[(now + np.uint64(nodes[node, 4])) & mask] = value
    return value


@kernel(inline="always")
def slot(nodes: Array, ring: Array, k: int, signal: int) -> np.uint64:
    """Where `signal` at time `k` lies in `ring`."""
    return np.uint64((k * (nodes[-1, 4] + 1) + signal) & (len(ring) - 1))


@kernel(inline="always")
def standard(value: float, units: Array, column: int) -> float:
    """`value` of the output (column 0) or of an input, in standard units."""
    return (value - units[0, column]) / units[1, column]


@kernel(inline="always")
def drive(
    coefficients: Array,
    reach: Array,
    nodes: Array,
    split: int,
    ring: Array,
    k: int,
    u: Array,
    units: Array,
) -> None:
    """Take the inputs of time `k`, and compute all that depends on inputs alone."""
    ring[slot(nodes, ring, k, ONE)] = 1.0
    for index in range(len(u)):
        ring[slot(nodes, ring, k, FIRST_INPUT + index)] = standard(u[index], units, 1 + index)
    if split:
        evaluate(coefficients, reach, nodes, 0, split, ring, k)


@kernel(inline="always")
def respond(
    coefficients: Array, reach: Array, nodes: Array, split: int, ring: Array, k: int
) -> float:
    """Predict the output of time `k`, and let it stand until it is observed."""
    predicted = evaluate(coefficients, reach, nodes, split, len(nodes), ring, k)
    ring[slot(nodes, ring, k, OUTPUT)] = predicted
    ring[slot(nodes, ring, k, NOISE)] = 0.0
    return predicted


@kernel(inline="always")
def observe(nodes: Array, ring: Array, k: int, y: float, keep_error: bool) -> None:
    """Replace the prediction of time `k` with the measured output."""
    if keep_error:
        ring[slot(nodes, ring, k, NOISE)] = y - ring[slot(nodes, ring, k, OUTPUT)]
    ring[slot(nodes, ring, k, OUTPUT)] = y


@kernel(allocates=False)
def run(
    coefficients: Array,
    reach: Array,
    nodes: Array,
    split: int,
    ring: Array,
    record: Array,
    units: Array,
    lead: int,
    warm: int,
    known: int,
    steps: int,
    blocks_from: int,
    predicted: Array,
    trace: Array,
) -> bool:
    """Predict `record [samples, 1 + inputs]`, after `lead` copies of its first sample.

    Times count from the first copy. Each prediction looks `steps` ahead, outputs are seen before
    time `known`, and errors before `warm` count as zero. With `blocks_from >= 0`, a forecast starts
    only there and every `steps` samples on, and all of it is kept. It fills `predicted [times]` and
    `trace [times or 0, width]`, and returns whether all predictions stay within `DIVERGED`.
    """
    times, driven, bounded = lead + len(record), 0, True
    for k in range(times):
        starts = blocks_from < 0 or (k - blocks_from) % steps == 0
        end = min(k + steps, times) if starts else k + 1
        for time in range(k, end):
            if time == driven:
                inputs = record[max(time - lead, 0), 1:]
                drive(coefficients, reach, nodes, split, ring, time, inputs, units)
                driven += 1
            value = respond(coefficients, reach, nodes, split, ring, time)
            if starts and (blocks_from >= 0 or time == k + steps - 1):
                predicted[time] = value * units[1, 0] + units[0, 0]
                bounded &= abs(value) < DIVERGED
        if k < known:
            observe(nodes, ring, k, standard(record[max(k - lead, 0), 0], units, 0), k >= warm)
        if len(trace):
            for signal in range(trace.shape[1]):
                trace[k, signal] = ring[slot(nodes, ring, k, signal)]
    return bounded


@kernel(allocates=False)
def run_ahead(
    coefficients: Array,
    reach: Array,
    nodes: Array,
    split: int,
    rings: Array,
    k: int,
    u: Array,
    units: Array,
    predicted: Array,
) -> None:
    """Free runs from time `k`: `u [batch, plans, horizon, inputs]` fills `predicted`.

    Only times from `k` on are written, so the past serves every plan. Past `DIVERGED`, a
    prediction is infinity.
    """
    for row in range(u.shape[0]):
        ring = rings[row]
        for plan in range(u.shape[1]):
            for ahead in range(u.shape[2]):
                inputs = u[row, plan, ahead]
                drive(coefficients, reach, nodes, split, ring, k + ahead, inputs, units)
                value = respond(coefficients, reach, nodes, split, ring, k + ahead)
                predicted[row, plan, ahead] = (
                    value * units[1, 0] + units[0, 0] if abs(value) < DIVERGED else math.inf
                )
