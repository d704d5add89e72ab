"""The neurons in the loop: from intent to spike counts or continuous features.

The loop's tuning table keeps only the rows of `bmigym.sim.tuning` that are in use, in a bin's
units. They are padded to a multiple of `ROWS_A_PASS`, and the `FIXED_ROWS` come last.
"""

import math
from typing import Any

import numpy as np

from bmigym.core.arrays import Array
from bmigym.core.jit import kernel, subkernel
from bmigym.core.rng import near_normal, normal_pair, random_bits, uniform
from bmigym.sim.cursor.poisson import draw_bits, draw_counts
from bmigym.sim.cursor.state import Neurons, Run
from bmigym.sim.tuning import (
    ACCELERATION,
    BASELINE,
    BURST,
    CLICK,
    OWN_NOISE,
    POSITION,
    SHARED,
    SPEED,
    VELOCITY,
    WHITE_NOISE,
)

ROWS_A_PASS = 5
FIXED_ROWS = (BASELINE, OWN_NOISE, WHITE_NOISE)
_BASELINE, _OWN_SIZE, _WHITE_SIZE = range(-len(FIXED_ROWS), 0)
_SHARED_DRAWS = -2  # The counter from which the shared factors draw, downward.
_BYTE_SPREAD = math.sqrt((256**2 - 1) / 12)  # The standard deviation of a uniform byte.
_PER_LEVEL, _LOWEST_STEP = np.float32(1 / _BYTE_SPREAD), np.float32(-127.5 / _BYTE_SPREAD)


@kernel(inline="always")
def fire(run: Run, neurons: Neurons, row: int, counts: Array) -> None:
    """Draw one bin's `counts` [channels] for that row of the batch."""
    state, sampler = run.state, neurons.sampler[0]
    while state.step >= neurons.knots[state.knot + 1]:
        state.knot += 1
    key, tuning = random_bits(state.neuron_key, state.step), neurons.tunings[state.knot]
    draw_bits(key, sampler, len(counts))
    _update_features(run, key)
    _start_means(neurons.own_steps[min(state.step, 1)], tuning, neurons.own_noise[row], sampler)
    _weigh_features(run, tuning, sampler.mean)
    if run.settings.continuous:
        _add_white_noise(key, sampler.mean, tuning[_WHITE_SIZE], counts)
    else:
        draw_counts(key, sampler, counts)


@subkernel
def _update_features(run: Run, key: np.uint64) -> None:
    settings, features, squared = run.settings, run.state.features, 0.0
    for i, axis in enumerate(run.axes):
        change = settings.acceleration_fresh * (axis.intent - features[VELOCITY + i])
        features[ACCELERATION + i] = (
            settings.acceleration_keep * features[ACCELERATION + i] + change
        )
        features[VELOCITY + i], features[POSITION + i] = axis.intent, axis.believed
        squared += axis.intent**2
    features[SPEED], features[CLICK] = math.sqrt(squared), run.state.click
    if settings.burst_starts:
        chance = 1 - settings.burst_ends if features[BURST] else settings.burst_starts
        features[BURST] = uniform(key, -1) < chance
    fresh = settings.shared_fresh if run.state.step else settings.shared_start
    for i in range(settings.factors):
        step = fresh[i] * near_normal(key, _SHARED_DRAWS - i)
        features[SHARED + i] = settings.shared_keep[i] * features[SHARED + i] + step


@subkernel(fastmath={"contract"})
def _start_means(steps: Array, tuning: Array, noise: Array, sampler: Any) -> None:
    """Step each channel's own `noise`, an autoregression, and add its effect to the baseline.

    Uniform steps are quick to draw, and their sum is near normal.
    """
    baseline, sizes = tuning[_BASELINE], tuning[_OWN_SIZE]
    for i in range(len(noise)):
        step = np.float32(np.int32(sampler.bits[i] & np.uint32(0xFF))) * _PER_LEVEL + _LOWEST_STEP
        noise[i] = steps[0, i] * noise[i] + steps[1, i] * step
    for i in range(len(noise)):
        sampler.mean[i] = baseline[i] + sizes[i] * noise[i]


@subkernel(fastmath={"contract"})
def _weigh_features(run: Run, tuning: Array, means: Array) -> None:
    features, feature_of_row = run.state.features, run.settings.feature_of_row
    rows = len(tuning) - len(FIXED_ROWS)
    for row in range(0, rows, ROWS_A_PASS):
        weights = (
            features[feature_of_row[row]],
            features[feature_of_row[row + 1]],
            features[feature_of_row[row + 2]],
            features[feature_of_row[row + 3]],
            features[feature_of_row[row + 4]],
        )
        rectify = row + ROWS_A_PASS == rows and not run.settings.continuous
        floor, block = np.float32(0 if rectify else -np.inf), tuning[row:]
        for i in range(tuning.shape[1]):
            mean = means[i]
            for j in range(ROWS_A_PASS):
                mean += weights[j] * block[j, i]
            means[i] = max(mean, floor)


@subkernel(inlined=False)
def _add_white_noise(key: np.uint64, means: Array, sizes: Array, features: Array) -> None:
    for i in range(0, len(features), 2):
        first, second = normal_pair(key, i)
        features[i] = means[i] + sizes[i] * first
        if i + 1 < len(features):
            features[i + 1] = means[i + 1] + sizes[i + 1] * second
