"""Dense layers, in NumPy."""

import numpy as np

from bmigym.core.arrays import Array

Layer = tuple[Array, Array]  # Weights [inputs, outputs] and bias, in float32.
Layers = list[Layer]


def as_layer(weights: Array, bias: Array) -> Layer:
    """Float32 copies."""
    return np.array(weights, np.float32, order="C"), np.array(bias, np.float32)


def dense(inputs: Array, layer: Layer) -> Array:
    return inputs @ layer[0] + layer[1]


def activations(inputs: Array, layers: Layers) -> list[Array]:
    """`inputs` and each layer's output, with a rectifier after every layer but the last."""
    outputs = [inputs]
    for layer in layers[:-1]:
        outputs.append(dense(outputs[-1], layer).clip(min=0))
    return [*outputs, dense(outputs[-1], layers[-1])]
