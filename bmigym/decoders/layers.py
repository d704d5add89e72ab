"""Compiled forward passes of the networks. Weights are float32 [inputs, outputs]."""

import numpy as np

from bmigym.core.arrays import Array
from bmigym.core.jit import FAST_MATH, kernel
from bmigym.decoders.tiles import LANES, ROWS, tile

f32 = np.float32
Layers = list[tuple[Array, Array]]  # Weights and bias.

_CACHED_WEIGHTS = 2**19  # Past the cache, BLAS's repacking and its threads pay for themselves.
_block, _block_edge = tile(ROWS, 2 * LANES), tile(ROWS, LANES, ragged=True)
_line, _line_edge = tile(1, 4 * LANES), tile(1, LANES, ragged=True)


def as_layer(weights: Array, bias: Array) -> tuple[Array, Array]:
    """Copies of the type and order that `dense` takes."""
    return np.array(weights, f32, order="C"), np.array(bias, f32)


@kernel(fastmath=FAST_MATH, allocates=False)
def tanh(x: np.float32) -> np.float32:
    """Within 1e-6, and unlike `math.tanh` it vectorises: Lambert's fraction at x / 2, doubled."""
    half = min(max(f32(0.5) * x, f32(-4.5)), f32(4.5))
    s = half * half
    top = half * (f32(135135) + s * (f32(17325) + s * (f32(378) + s)))
    bottom = f32(135135) + s * (f32(62370) + s * (f32(3150) + s * f32(28)))
    return f32(2) * top * bottom / (top * top + bottom * bottom)


@kernel
def dense(inputs: Array, weights: Array, bias: Array, rectify: bool) -> Array:
    """`inputs @ weights + bias` in float32, with negative values zeroed if `rectify`."""
    rows, (depth, width) = len(inputs), weights.shape
    if inputs.shape[1] != depth or len(bias) != width:
        raise ValueError("The network's layers do not fit together. Fit or save it again.")
    floor = f32(0) if rectify else f32(-np.inf)
    if weights.size > _CACHED_WEIGHTS:
        outputs = np.dot(inputs, weights)
        for row in range(rows):
            for column in range(width):
                outputs[row, column] = max(outputs[row, column] + bias[column], floor)
        return outputs
    outputs = np.empty((rows, width), f32)
    blocked = rows - rows % ROWS
    for row in range(0, blocked, ROWS):
        whole = width - width % (2 * LANES)
        for column in range(0, whole, 2 * LANES):
            _block(inputs, weights, bias, floor, outputs, row, column)
        for column in range(whole, width, LANES):
            _block_edge(inputs, weights, bias, floor, outputs, row, column)
    for row in range(blocked, rows):
        whole = width - width % (4 * LANES)
        for column in range(0, whole, 4 * LANES):
            _line(inputs, weights, bias, floor, outputs, row, column)
        for column in range(whole, width, LANES):
            _line_edge(inputs, weights, bias, floor, outputs, row, column)
    return outputs


@kernel(fastmath=FAST_MATH)
def gru(drive: Array, weights: Array, bias: Array, hidden: Array) -> Array:
    """Run `hidden` [batch, n] through `drive` [steps x batch, 3 n], and return every state.

    `drive` is the input's share of the reset, update and new gates, in torch's order.
    """
    batch, n = hidden.shape
    states = np.empty((len(drive), n), f32)
    for start in range(0, len(drive), batch):
        recurrent = dense(hidden, weights, bias, False)
        for run in range(batch):
            x, r, h, state = drive[start + run], recurrent[run], hidden[run], states[start + run]
            for i in range(2 * n):
                r[i] = f32(0.5) + f32(0.5) * tanh(f32(0.5) * (x[i] + r[i]))
            x_new, r_new, update = x[2 * n :], r[2 * n :], r[n:]
            for i in range(n):
                new = tanh(x_new[i] + r[i] * r_new[i])
                state[i] = new + update[i] * (h[i] - new)
            _copy(state, h)
    return states


@kernel
def feed_forward(counts: Array, memory: Array, layers: tuple[Array, ...]) -> Array:
    """Velocity [rows, 2] in float64. Row k of `counts` goes to run k modulo the batch.

    `memory` [batch, lags x features] is each run's window, and `layers` are the weights and bias of
    the projection, two hidden layers and the readout.
    """
    features = dense(counts, layers[0], layers[1], False)
    (batch, width), n = memory.shape, features.shape[1]
    windows = memory if len(counts) == batch else np.empty((len(counts), width), f32)
    past, all_windows = memory.reshape(-1), windows.reshape(-1)
    for start in range(0, len(counts), batch):
        _copy(past[n:], past)  # Every window moves on by a bin, and its end is then overwritten.
        for run in range(batch):
            _copy(features[start + run], memory[run, width - n :])
        if len(counts) != batch:
            _copy(past, all_windows[start * width :])
    hidden = dense(dense(windows, layers[2], layers[3], True), layers[4], layers[5], True)
    return dense(hidden, layers[6], layers[7], False).astype(np.float64)


@kernel(allocates=False)
def _copy(source: Array, target: Array) -> None:
    """Into the start of `target`. Numba's own slice assignment is slow to compile and to run."""
    for i in range(len(source)):
        target[i] = source[i]
