"""Counter-based random numbers for compiled code.

A draw is a pure function of a 64-bit key and a counter (SplitMix64; Steele et al. 2014), so a
run does not depend on batch size or worker count, and a copied state is a checkpoint.
"""

import math

import numpy as np

from bmigym.core.arrays import Array
from bmigym.core.jit import kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIX_1 = np.uint64(0xBF58476D1CE4E5B9)
_MIX_2 = np.uint64(0x94D049BB133111EB)
_LAYERS, _TAIL = 256, 3.6541528853610088  # With this start of the tail, the top strip ends at 0.


@kernel
def random_bits(key: np.uint64, counter: int) -> np.uint64:
    """64 random bits. They also serve as the key of an independent stream."""
    z = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * _GOLDEN
    z = (z ^ (z >> np.uint64(30))) * _MIX_1
    z = (z ^ (z >> np.uint64(27))) * _MIX_2
    return z ^ (z >> np.uint64(31))


@kernel
def uniform(key: np.uint64, counter: int) -> float:
    """Uniform on the open interval (0, 1)."""
    return (float(random_bits(key, counter) >> np.uint64(12)) + 0.5) * 2.0**-52


def _ziggurat_edges() -> Array:
    """The right edges of `_LAYERS` strips of equal area under exp(-x²/2), from the base up."""
    height = math.exp(-0.5 * _TAIL**2)
    area = _TAIL * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    edges = [area / height, _TAIL]
    while len(edges) < _LAYERS:
        height += area / edges[-1]
        edges.append(math.sqrt(-2 * math.log(height)))
    return np.array([*edges, 0.0])


_EDGES = _ziggurat_edges()


@kernel(allocates=False)
def normal_pair(key: np.uint64, counter: int) -> tuple[float, float]:
    """Two independent standard normal values (the ziggurat of Marsaglia and Tsang 2000)."""
    bits = random_bits(key, counter)
    return _normal(bits), _normal(random_bits(bits, -2))


@kernel(allocates=False)
def _normal(bits: np.uint64) -> float:
    layer, x = _in_strip(bits)
    return x if abs(x) < _EDGES[layer + 1] else _past_the_edge(bits)


@kernel(allocates=False)
def _in_strip(bits: np.uint64) -> tuple[np.intp, float]:
    """A strip, from the low bits, and a signed place along it, from the high ones."""
    layer = np.intp(bits & np.uint64(_LAYERS - 1))
    return layer, float(np.int64(bits) >> 11) * 2.0**-52 * _EDGES[layer]


@kernel
def _past_the_edge(bits: np.uint64) -> float:
    """The 1.5% of draws that the strip above does not cover: the tail, and the curved ends."""
    while True:
        layer, x = _in_strip(bits)
        if layer == 0 and abs(x) >= _TAIL:
            while True:
                beyond = -math.log(uniform(bits, 0)) / _TAIL
                if -2 * math.log(uniform(bits, 1)) > beyond**2:
                    return math.copysign(_TAIL + beyond, x)
                bits = random_bits(bits, 2)
        low, high = math.exp(-0.5 * _EDGES[layer] ** 2), math.exp(-0.5 * _EDGES[layer + 1] ** 2)
        if low + uniform(bits, 0) * (high - low) < math.exp(-0.5 * x * x):
            return x
        bits = random_bits(bits, 2)


def draw_key(generator: np.random.Generator) -> np.uint64:
    """The key of one episode."""
    return np.uint64(generator.bit_generator.random_raw())
