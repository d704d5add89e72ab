"""Spike counts for a whole array at once: Poisson, or more or less regular than that.

A channel of mean m and Fano factor d counts

    d = 1    Poisson(m)
    d > 1    a negative binomial with mean m and variance d m
    d < 1    Poisson(m - r), plus a regular part r that is rounded up or down at random

The part r is the one that gives the variance d m, or all of m if whole numbers cannot be that
regular. The first two laws have P(k + 1) / P(k) = (a + b k) / (k + 1), with a = m / d and
b = 1 - 1 / d (Katz 1965). Most draws invert that series in float32 without branches, which LLVM
vectorises across channels. High means and the upper tail, where that would run out of digits, are
drawn in float64, so nothing is truncated or approximated by a normal law.
"""

import math
from typing import Any

import numpy as np

from bmigym.core.arrays import Array
from bmigym.core.jit import subkernel
from bmigym.core.rng import normal_pair, random_bits, random_word, uniform
from bmigym.sim.tuning import MAX_CHANNELS

LANES = 16  # Channels are padded to a multiple of this, which is a whole number of vectors.
_ROW = MAX_CHANNELS + 5 * LANES  # Rows a power of two apart would evict each other from the cache.

# One record, so that the compiler knows that its rows never overlap. The caller fills `mean`.
# `regularity` is how far d is under 1, `a_per_mean` is a / m, and `silence` is -log2 P(0) / m.
SAMPLER = np.dtype(
    [(name, np.uint32, _ROW) for name in ("channel", "bits")]
    + [(name, np.float32, _ROW) for name in ("regularity", "a_per_mean", "b", "silence")]
    + [
        (name, np.float32, _ROW) for name in ("mean", "a", "fraction", "remaining", "term", "count")
    ],
    align=True,
)

_TERMS_A_PASS = 6
_FAST_SILENCE = np.float32(29)  # A Poisson mean of 20.
_TAIL = np.float32(1 - 2.0**-13)
_REJECTION_MEAN = 30.0
_ONE, _ZERO = np.float32(1), np.float32(0)
_EXP2_SERIES = np.polynomial.Chebyshev.interpolate(np.exp2, 5, (-0.5, 0.5)).convert(
    kind=np.polynomial.Polynomial
)
_EXP2_TERMS = _EXP2_SERIES.coef[::-1].astype(np.float32)


def new_sampler(dispersion: Array) -> Array:
    """A one-entry array of `SAMPLER`, for channels whose Fano factors are `dispersion`."""
    sampler, lanes = np.zeros(1, SAMPLER), padded(len(dispersion))
    dispersion = np.r_[dispersion, np.ones(lanes - len(dispersion))]
    fano = np.maximum(dispersion, 1 + 1e-9)
    sampler["regularity"][0, :lanes] = np.maximum(1 - dispersion, 0)
    sampler["a_per_mean"][0, :lanes], sampler["b"][0, :lanes] = 1 / fano, 1 - 1 / fano
    sampler["silence"][0, :lanes] = np.log1p(fano - 1) / (fano - 1) / math.log(2)
    sampler["channel"][0, :lanes] = range(lanes)  # A loop's own index has 64 bits, which is slow.
    return sampler


@subkernel
def padded(channels: int) -> int:
    return (channels + LANES - 1) // LANES * LANES


@subkernel
def draw_bits(key: np.uint64, sampler: Any, channels: int) -> None:
    """A word for each channel. `draw_counts` barely depends on its lowest byte, which is spare."""
    low, high = np.uint32(key), np.uint32(key >> np.uint64(32))
    for i in range(padded(channels)):
        sampler.bits[i] = random_word(low, high, sampler.channel[i])


@subkernel(fastmath={"contract"}, inlined=False)
def draw_counts(key: np.uint64, sampler: Any, counts: Array) -> None:
    """Fill `counts` [channels] with draws of the non-negative `sampler.mean`, after `draw_bits`."""
    lanes = padded(len(counts))
    _take_regular_part(sampler, lanes)
    if _start_series(sampler, lanes):
        for i in range(lanes):
            if _is_slow(sampler, i):
                sampler.count[i] += _draw_one(key, i, sampler.bits[i], sampler.a[i], sampler.b[i])
                sampler.remaining[i] = sampler.term[i] = _ZERO
    first = 0
    while _count_partial_sums(sampler, lanes, first):
        first += _TERMS_A_PASS
    for i in range(len(counts)):
        counts[i] = sampler.count[i]


@subkernel(fastmath={"contract"})
def _take_regular_part(sampler: Any, lanes: int) -> None:
    """Move it from each `mean` to the `count`. The word's lower half rounds it up or down."""
    for i in range(lanes):
        deficit = sampler.regularity[i] * sampler.mean[i]
        regular = min(np.floor(deficit) + np.sqrt(deficit - np.floor(deficit)), sampler.mean[i])
        chance = np.float32(np.int32(sampler.bits[i] & np.uint32(0xFFFF))) * np.float32(2.0**-16)
        sampler.count[i] = np.floor(regular + chance)
        sampler.mean[i] -= regular


@subkernel(fastmath={"contract"})
def _start_series(sampler: Any, lanes: int) -> int:
    """Set `remaining` to u / P(0), for a uniform u. Returns how many channels are slow."""
    slow = np.int32(0)
    for i in range(lanes):
        slow = np.int32(slow + np.int32(_is_slow(sampler, i)))
        silence = min(sampler.mean[i] * sampler.silence[i], _FAST_SILENCE)
        whole = np.rint(silence)
        sampler.remaining[i] = _uniform(sampler, i) * _exp2_of_whole(whole)
        sampler.fraction[i], sampler.a[i] = silence - whole, sampler.mean[i] * sampler.a_per_mean[i]
    for i in range(lanes):  # The processor overlaps two short loops better than one long one.
        sampler.remaining[i] *= _exp2_of_fraction(sampler.fraction[i])
        sampler.term[i] = _ONE
    return int(slow)


@subkernel
def _uniform(sampler: Any, i: int) -> np.float32:
    return np.float32(np.int32(sampler.bits[i] >> np.uint32(8))) * np.float32(2.0**-24)


@subkernel
def _is_slow(sampler: Any, i: int) -> Any:
    return (_uniform(sampler, i) >= _TAIL) | (sampler.mean[i] * sampler.silence[i] > _FAST_SILENCE)


@subkernel(fastmath={"contract"})
def _count_partial_sums(sampler: Any, lanes: int, first: int) -> bool:
    """Count the next partial sums that lie under u / P(0). Returns whether any series goes on."""
    unfinished = np.int32(0)
    for i in range(lanes):
        remaining, product, b = sampler.remaining[i], sampler.term[i], sampler.b[i]
        factor, divisor, count = sampler.a[i] + b * np.float32(first), _ONE, np.int32(0)
        for k in range(_TERMS_A_PASS):  # The divisors are the same in every channel.
            remaining -= product * (_ONE / divisor)
            count = np.int32(count + np.int32(remaining > _ZERO))
            product, factor = product * factor, factor + b
            divisor *= np.float32(first + k + 1)
        # A finished channel's term is cleared before it can shrink to a slow subnormal number.
        term = product * (_ONE / divisor) if remaining > _ZERO else _ZERO
        sampler.remaining[i], sampler.term[i] = remaining, term
        sampler.count[i] += np.float32(count)
        unfinished = np.int32(unfinished | np.int32(term > _ZERO))
    return bool(unfinished)


@subkernel
def _exp2_of_whole(x: np.float32) -> np.float32:
    """2 ** x for a whole number up to 30. A call to libm would stop vectorisation."""
    return np.float32(np.int32(np.int32(1) << (np.int32(x) & np.int32(31))))


@subkernel(fastmath={"contract"})
def _exp2_of_fraction(x: np.float32) -> np.float32:
    """2 ** x on [-0.5, 0.5], to float32 precision."""
    series = _EXP2_TERMS[0]
    for k in range(1, len(_EXP2_TERMS)):
        series = series * x + _EXP2_TERMS[k]
    return series


@subkernel(inlined=False)
def _draw_one(key: np.uint64, channel: int, bits: np.uint32, a: float, b: float) -> float:
    own_key, a, b = random_bits(key, channel), np.float64(a), np.float64(b)
    silence = -a * math.log1p(-b) / b
    if silence >= _REJECTION_MEAN:
        # A negative binomial count is a Poisson count whose mean has a gamma law.
        mean = _gamma(random_bits(own_key, -1), a / b) * b / (1 - b) if b > 1e-6 else a
        if mean >= _REJECTION_MEAN:
            return _transformed_rejection(own_key, mean)
        return _invert(uniform(own_key, 0), mean, 0.0, mean)
    # The same uniform as the fast pass, with more digits, so that the two passes share one law.
    u = (float(bits >> np.uint32(16)) + uniform(own_key, 0)) * 2.0**-16
    return _invert(u, a, b, silence)


@subkernel(inlined=False)
def _invert(remaining: float, a: float, b: float, silence: float) -> float:
    count, term = 0.0, math.exp(-silence)
    while remaining > term and (term > 1e-18 or count * (1 - b) < a):
        remaining -= term
        term *= (a + b * count) / (count + 1)
        count += 1.0
    return count


@subkernel(inlined=False)
def _gamma(key: np.uint64, shape: float) -> float:
    """Marsaglia and Tsang (2000), for a shape of at least 1."""
    d, attempt = shape - 1 / 3, 0
    while True:
        x = normal_pair(key, 2 * attempt)[0]
        v = (1 + x / math.sqrt(9 * d)) ** 3
        if v > 0 and math.log(uniform(key, 2 * attempt + 1)) < x * x / 2 + d * (
            1 - v + math.log(v)
        ):
            return d * v
        attempt += 1


@subkernel(inlined=False)
def _transformed_rejection(key: np.uint64, mean: float) -> float:
    """Algorithm PTRS of Hörmann (1993)."""
    b = 0.931 + 2.53 * math.sqrt(mean)
    a = -0.059 + 0.02483 * b
    attempt = 0
    while True:
        u, v = uniform(key, 2 * attempt) - 0.5, uniform(key, 2 * attempt + 1)
        attempt += 1
        margin = 0.5 - abs(u)
        k = np.floor((2 * a / margin + b) * u + mean + 0.43)
        if margin >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2):
            return k
        if k < 0 or (margin < 0.013 and v > margin):
            continue
        hat = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / margin**2 + b)
        if math.log(hat) <= k * math.log(mean) - mean - math.lgamma(k + 1):
            return k
