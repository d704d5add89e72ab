"""The gated decoder's small network, which weighs candidate velocities, and its training.

It is trained in NumPy, because "best" must run wherever bmigym does, with or without torch.
"""

import math
from typing import NamedTuple

import numpy as np

from bmigym.core.arrays import Array
from bmigym.decoders.networks.layers import Layer, Layers, activations, as_layer
from bmigym.decoders.regression import centred_gram, solve_covariance

_BATCH, _LEARNING_RATE, _WEIGHT_DECAY = 256, 0.005, 0.05
_MOMENTUM, _POWER_MEMORY = 0.9, 0.99
_WHITENING_FLOOR = 0.02


class Training(NamedTuple):
    """How a network is trained.

    Attributes
    ----------
    hidden : the width of its two layers.
    tolerance : of the loss; see `gradients`.
    scarce_bins : noise on the context is one standard deviation up to so many bins, then fades.
    """

    hidden: int
    epochs: float
    seed: int
    tolerance: float
    scarce_bins: int = 6000


def fit_linear(filtered: Array, wanted: Array, prior_bins: float) -> Layer:
    """The layer from flattened `filtered` [rows, signals, scales] to `wanted`, by ridge."""
    gram, mean = centred_gram(filtered.reshape(len(filtered), -1), wanted)
    n = len(mean) - wanted.shape[1]
    weights = solve_covariance(gram[:n, :n], gram[:n, n:], prior_bins / len(wanted))
    return as_layer(weights, mean[n:] - mean[:n] @ weights)


def blend(candidates: Array, gates: Array) -> Array:
    """[rows, dims], the sum of `candidates` [rows, dims, m] weighted by `gates` [rows, m]."""
    return np.vecdot(candidates, gates[:, None])


def gradients(
    layers: Layers, context: Array, candidates: Array, wanted: Array, tolerance: float
) -> list[Array]:
    """Of the blend's summed loss, for each layer's weights and then its bias.

    The loss is Cauchy's: half the squared error within `tolerance`, and logarithmic beyond it.
    """
    *inputs, gates = activations(context, layers)
    error = blend(candidates, gates) - wanted
    error /= 1 + np.vecdot(error, error)[:, None] / tolerance**2
    upstream = (error[:, None] @ candidates)[:, 0]
    found: list[Array] = []
    for index in reversed(range(len(layers))):
        found[:0] = inputs[index].T @ upstream, upstream.sum(axis=0)
        if index:
            upstream = upstream @ layers[index][0].T * (inputs[index] > 0)
    return found


def train_gates(context: Array, candidates: Array, wanted: Array, training: Training) -> Layers:
    """Layers whose blend is near `wanted` [rows, dims], by AdamW with noise on the input.

    Training sees a standardised context and decorrelated candidates. The result has that folded
    in. Both arrays are overwritten.
    """
    generator = np.random.default_rng(training.seed)
    hidden, m = training.hidden, candidates.shape[2]
    mean, spread = context.mean(axis=0), context.std(axis=0) + np.float32(0.01)
    context -= mean
    context /= spread
    flat = candidates.reshape(-1, m)
    variances, axes = np.linalg.eigh((flat.T @ flat).astype(float) / len(flat))
    whitening = (axes / np.sqrt(variances + _WHITENING_FLOOR) @ axes.T).astype(np.float32)
    flat[:] = flat @ whitening

    start = [
        (generator.normal(0, inputs**-0.5, (inputs, hidden)), np.zeros(hidden))
        for inputs in (context.shape[1], hidden)
    ]
    start.append((np.zeros((hidden, m)), np.zeros(m)))  # At first, no correction.
    noise = generator.standard_normal((16, _BATCH, context.shape[1]), np.float32)
    noise *= min(1.0, training.scarce_bins / len(context))
    updates = math.ceil(training.epochs * len(context) / _BATCH)
    # The layers are views of one vector, so that a step of AdamW is a few calls and not dozens.
    parts = [part for layer in start for part in layer]
    weights = np.concatenate(parts, axis=None, dtype=np.float32)
    pieces = np.split(weights, np.cumsum([part.size for part in parts[:-1]]))
    views = [piece.reshape(part.shape) for piece, part in zip(pieces, parts, strict=True)]
    layers = list(zip(views[::2], views[1::2], strict=True))
    momentum, power = np.zeros((2, len(weights)), np.float32)
    for update, rows in enumerate(generator.integers(len(context), size=(updates, _BATCH)), 1):
        noisy = context.take(rows, axis=0) + noise[update % 16]
        found = gradients(layers, noisy, candidates[rows], wanted[rows], training.tolerance)
        gradient = np.concatenate(found, axis=None)
        rate = _LEARNING_RATE * (1 - (update - 1) / updates)
        unbias = (1 - _POWER_MEMORY**update) ** 0.5 / (1 - _MOMENTUM**update)
        momentum += (1 - _MOMENTUM) * (gradient - momentum)
        power += (1 - _POWER_MEMORY) * (gradient * gradient + 1e-16 - power)
        weights -= rate * (_WEIGHT_DECAY * weights + unbias * momentum / np.sqrt(power))

    (first, first_bias), middle, (last, last_bias) = layers
    first = first / spread[:, None]
    return [
        as_layer(first, first_bias - mean @ first),
        as_layer(*middle),
        as_layer(last @ whitening, last_bias @ whitening),
    ]
