"""The gated decoder's compiled steps: a few signals, each remembered over many time scales.

A bin's signals are some vectors, of `dims` numbers each, and then some scalars. The last vector is
the cursor's own velocity, and the last scalar is 1, so that its filters tell how long ago the
cursor jumped.
"""

import math
from typing import NamedTuple

import numpy as np

from bmigym.core.arrays import Array
from bmigym.core.jit import FAST_MATH, kernel
from bmigym.decoders.cursor import distance, jumped, length

f32 = np.float32
NOWHERE = 1e3  # Metres: the cursor before a run's first bin, so that the run begins with a jump.
_SOFTENING = f32(0.01)  # Keeps the direction of a vector near zero from being all noise.


class Bank(NamedTuple):
    """The filters of every run.

    Attributes
    ----------
    keeps : [scales], the share of each filter that a bin leaves.
    memory : [batch, signals, scales].
    cursor : [batch, dims], where the cursor last was.
    vectors : how many of the signals' vectors there are.
    per_metre : turns a bin's move into the signals' unit of velocity.
    """

    keeps: Array
    memory: Array
    cursor: Array
    vectors: int
    per_metre: float


@kernel(fastmath=FAST_MATH)
def remember(signals: Array, cursor: Array, sent: Array, bank: Bank) -> Array:
    """Leaky sums of `signals` [rows, n], as [rows, n, scales]. Row k is of run k modulo the batch.

    `sent` [rows, dims] is how far the decoder last asked the cursor to move. After a jump of the
    cursor, what came before was about another target, and is forgotten.
    """
    keeps, dims = bank.keeps, cursor.shape[1]
    filtered = np.empty((len(signals), signals.shape[1], len(keeps)), f32)
    for k in range(len(signals)):
        run = k % len(bank.memory)
        memory, last, now = bank.memory[run], bank.cursor[run], signals[k]
        kept = f32(not jumped(distance(cursor[k], last), length(sent[k])))
        for axis in range(dims):
            moved = kept * (cursor[k, axis] - last[axis])
            now[(bank.vectors - 1) * dims + axis], last[axis] = (
                bank.per_metre * moved,
                cursor[k, axis],
            )
        for i in range(len(now)):
            for j in range(len(keeps)):
                memory[i, j] = now[i] + keeps[j] * (kept * memory[i, j] - now[i])
                filtered[k, i, j] = memory[i, j]
    return filtered


@kernel(fastmath=FAST_MATH)
def describe(filtered: Array, estimate: Array, vectors: int) -> tuple[Array, Array]:
    """Candidate velocities [rows, dims, m], and numbers [rows, ...] that no rotation would change.

    The candidates are the filtered vectors and the linear `estimate` [rows, dims]. The numbers are
    their lengths, their parts along the estimate and along the cursor's course, and the scalars.
    """
    (rows, n, scales), dims = filtered.shape, estimate.shape[1]
    m = vectors * scales + 1
    course = m - 1 - (scales + 1) // 2
    candidates = np.empty((rows, dims, m), f32)
    context = np.zeros((rows, 3 * m + (n - dims * vectors) * scales), f32)
    for k in range(rows):
        lengths, along, onward = context[k], context[k, m:], context[k, 2 * m :]
        for axis in range(dims):
            parts = candidates[k, axis]
            for i in range(vectors):
                for j in range(scales):
                    parts[i * scales + j] = filtered[k, dims * i + axis, j]
            parts[m - 1] = estimate[k, axis]
            estimated, steered = parts[m - 1], parts[course]
            for i in range(m):
                lengths[i] += parts[i] * parts[i]
                along[i] += parts[i] * estimated
                onward[i] += parts[i] * steered
        per_estimate = f32(1 / math.sqrt(lengths[m - 1] + _SOFTENING))
        per_course = f32(1 / math.sqrt(lengths[course] + _SOFTENING))
        for i in range(m):
            lengths[i] = math.sqrt(lengths[i])
            along[i] *= per_estimate
            onward[i] *= per_course
        for i in range(n - dims * vectors):
            for j in range(scales):
                context[k, 3 * m + i * scales + j] = filtered[k, dims * vectors + i, j]
    return candidates, context


@kernel
def capped(velocity: Array, unit: float, top_speed: float) -> Array:
    """`velocity` [rows, dims] times `unit`, slowed to `top_speed` where it is faster."""
    result = np.empty(velocity.shape)
    for k in range(len(velocity)):
        scale = min(unit, top_speed / (length(velocity[k]) + 1e-30))
        for axis in range(velocity.shape[1]):
            result[k, axis] = scale * velocity[k, axis]
    return result
