"""The one loop that trains the networks, in torch, on noisy snippets of a recording."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bmigym.core.arrays import Array
from bmigym.core.checks import import_extra
from bmigym.core.threads import one_torch_thread
from bmigym.decoders.channels import spread_of
from bmigym.decoders.networks.layers import Layer, Layers, as_layer

_ADAMW: dict[str, Any] = {"weight_decay": 0.3, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8}
_ADAMW |= {"fused": True, "amsgrad": False, "maximize": False}
SCORED_BINS = 24  # Of a snippet, after its warm-up.
# Noise in standard deviations of a channel: fresh in each bin, and constant over a snippet. The
# second teaches the network to bear small changes of baseline (Sussillo et al. 2016).
_BIN_NOISE, _OFFSET_NOISE = 0.5, 0.2
# Each batch takes another stretch of pools that are drawn once: so many batches, and snippets.
_NOISE_POOL, _OFFSET_POOL = 8, 2048

TorchLayers = list[tuple[Any, Any]]  # As torch keeps them: weights [outputs, inputs], and bias.
# Layers and features [bins, snippets, channels] to the velocity in the bins after the warm-up.
Forward = Callable[[TorchLayers, Any], Any]


class TrainingSet:
    """Features [bins, channels] and velocity [bins, dims], in units of their own spread.

    Attributes
    ----------
    mean, spread : [channels], in the features' unit.
    speed : m/s, the root mean square of velocity.
    """

    def __init__(self, features: Array, velocity: Array, seed: int) -> None:
        self.generator, self.bins = np.random.default_rng(seed), len(features)
        self.mean, self.spread = features.mean(axis=0, dtype=np.float64), spread_of(features)
        self.speed = float(np.sqrt(np.mean(velocity**2)))
        self._active = (features != features[0]).any(axis=0)
        self._features = ((features - self.mean) / self.spread).astype(np.float32)
        self._velocity = (velocity / self.speed).astype(np.float32)

    def batches(
        self, updates: int, snippets: int, warm_up: int, cut_chance: float
    ) -> Iterator[tuple[Array, Array]]:
        """Features [warm_up + bins, snippets, channels], and velocity [bins, snippets, dims].

        At each bin, a snippet goes on from somewhere else in the recording with `cut_chance`.
        """
        if self.bins <= warm_up:
            raise ValueError(
                f"Too little training data: {self.bins} bins for a history of {warm_up + 1}. "
                "Record more, or use a shorter history."
            )
        length = min(warm_up + SCORED_BINS, self.bins)
        noise = self._noise(_BIN_NOISE, _NOISE_POOL * length, snippets)
        offsets = self._noise(_OFFSET_NOISE, _OFFSET_POOL)
        for update in range(updates):
            starts = self.generator.integers(self.bins - length + 1, size=snippets)
            bins = np.arange(length)[:, None] + starts
            if cut_chance:
                cuts = self.generator.random(bins.shape) < cut_chance
                jumps = cuts * self.generator.integers(self.bins, size=bins.shape)
                bins = (bins + jumps.cumsum(axis=0)) % self.bins
            features = self._features.take(bins, axis=0)
            features += offsets[self.generator.integers(_OFFSET_POOL - snippets) :][:snippets]
            features += noise[update % (len(noise) - length) :][:length]
            yield features, self._velocity.take(bins[warm_up:], axis=0)

    def random_layer(self, shape: tuple[int, int], fan_in: int) -> Layer:
        """Uniform weights and bias within one over the root of `fan_in`, as in torch."""
        weights, bias = (self.generator.uniform(-1, 1, size) for size in (shape, shape[1]))
        return as_layer(weights / fan_in**0.5, bias / fan_in**0.5)

    def standardised(self, layers: Layers) -> Layers:
        """The same network, for these units in place of the recording's."""
        return _rescaled(layers, -self.mean / self.spread, 1 / self.spread, 1 / self.speed)

    def restored(self, layers: Layers) -> Layers:
        """The inverse of `standardised`. A channel that never varied gets no weight."""
        return _rescaled(layers, self.mean, np.where(self._active, self.spread, np.inf), self.speed)

    def _noise(self, size: float, *shape: int) -> Array:
        return size * self.generator.standard_normal((*shape, len(self.mean)), np.float32)


def descend(
    forward: Forward,
    start: Layers,
    batches: Iterator[tuple[Array, Array]],
    rates: Array,
    device: str,
) -> Layers:
    """Minimise the squared error by AdamW, with one of the learning `rates` for each batch."""
    torch = import_extra("torch", "learn")
    arrays = [np.ascontiguousarray(part.T) for layer in start for part in layer]
    try:
        parts = [torch.tensor(part, device=device, requires_grad=True) for part in arrays]
    except (AssertionError, RuntimeError) as error:
        raise ValueError(
            f"torch cannot use the device {device!r} ({error}). Leave device out to use the CPU."
        ) from None
    layers = list(zip(parts[::2], parts[1::2], strict=True))
    # AdamW as a function, since its class takes as long over an update as a small layer does.
    adamw = import_extra("torch.optim.adamw", "learn").adamw
    means, squares = ([torch.zeros_like(part) for part in parts] for _ in range(2))
    steps = [torch.zeros((), device=device) for _ in parts]
    # One thread is faster at this size, and the weights then ignore the number of cores.
    with one_torch_thread(torch), torch.enable_grad():
        for rate, batch in zip(rates, batches, strict=True):
            features, velocity = (torch.as_tensor(part, device=device) for part in batch)
            loss = torch.nn.functional.mse_loss(forward(layers, features), velocity)
            gradients = list(torch.autograd.grad(loss, parts))
            with torch.no_grad():
                adamw(parts, gradients, means, squares, [], steps, lr=float(rate), **_ADAMW)
    return [(weights.numpy(force=True).T, bias.numpy(force=True)) for weights, bias in layers]


def _rescaled(layers: Layers, mean: Array, spread: Array, speed: float) -> Layers:
    """Layers that take x and give `speed` times what `layers` give for `(x - mean) / spread`."""
    (first, first_bias), *middle, (last, last_bias) = layers
    first = first / spread[:, None]
    scaled = [(first, first_bias - mean @ first), *middle, (speed * last, speed * last_bias)]
    return [as_layer(*layer) for layer in scaled]
