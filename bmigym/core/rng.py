"""Counter-based random numbers for compiled code.

A draw is a pure function of a 64-bit key and a counter (SplitMix64; Steele et al. 2014), so a
run does not depend on batch size or worker count, and a copied state is a checkpoint.
"""

import math

import numpy as np

from bmigym.core.jit import subkernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIX_1 = np.uint64(0xBF58476D1CE4E5B9)
_MIX_2 = np.uint64(0x94D049BB133111EB)


@subkernel(inlined=False)
def random_bits(key: np.uint64, counter: int) -> np.uint64:
    """64 random bits. They also serve as the key of an independent stream."""
    z = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * _GOLDEN
    z = (z ^ (z >> np.uint64(30))) * _MIX_1
    z = (z ^ (z >> np.uint64(27))) * _MIX_2
    return z ^ (z >> np.uint64(31))


@subkernel(inlined=False)
def uniform(key: np.uint64, counter: int) -> float:
    """Uniform on the open interval (0, 1)."""
    return (float(random_bits(key, counter) >> np.uint64(12)) + 0.5) * 2.0**-52


@subkernel(inlined=False)
def normal_pair(key: np.uint64, counter: int) -> tuple[float, float]:
    """Two independent standard normal values (Box and Muller 1958)."""
    bits = random_bits(key, counter)
    radius = math.sqrt(-2 * math.log((float(np.int64(bits >> np.uint64(24))) + 0.5) * 2.0**-40))
    angle = np.float32(np.int32(bits & np.uint64(2**24 - 1))) * np.float32(2 * math.pi / 2**24)
    return radius * math.cos(angle), radius * math.sin(angle)


@subkernel
def near_normal(key: np.uint64, counter: int) -> float:
    """The sum of four uniform values, at unit variance. It is quicker to draw than a normal one.

    It is for the steps of an autoregression, whose state sums many of them.
    """
    bits, mask = random_bits(key, counter), np.uint64(0x0000FFFF0000FFFF)
    pairs = (bits & mask) + ((bits >> np.uint64(16)) & mask)
    total = np.int64((pairs & np.uint64(0xFFFFFFFF)) + (pairs >> np.uint64(32)))
    return float(total - 2 * 0xFFFF) * (math.sqrt(3) * 2.0**-16)


@subkernel
def random_word(low: np.uint32, high: np.uint32, counter: np.uint32) -> np.uint32:
    """32 random bits from the halves of a key. A loop draws eight or more of these at once.

    This is the finaliser of MurmurHash3, with a half of the key before each of its two rounds.
    """
    z = np.uint32(low + np.uint32(counter * np.uint32(0x9E3779B9)))
    z = np.uint32(np.uint32(z ^ (z >> np.uint32(16))) * np.uint32(0x85EBCA6B))
    z = np.uint32(z ^ high)
    z = np.uint32(np.uint32(z ^ (z >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    return np.uint32(z ^ (z >> np.uint32(16)))


def draw_key(generator: np.random.Generator) -> np.uint64:
    """The key of one episode."""
    return np.uint64(generator.bit_generator.random_raw())
