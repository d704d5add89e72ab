"""A user's torch module as a decoder."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from bmigym.core.arrays import Array
from bmigym.data.recording import Recording

_UPDATES, _LEARNING_RATE = 400, 5e-3
_BINS_AN_UPDATE, _RECURRENT_BINS = 512, 16


class ModuleDecoder:
    """Runs a module without gradients, on the device and in the precision of its weights.

    Without a `step` of its own, it is `forward(counts)`, from a tensor [batch, channels] to
    velocity [batch, 2]. That may also take `cursor`, and then a state, which is None at first and
    is returned after the velocity.
    """

    def __init__(self, module: Any) -> None:
        self.module = module.eval()
        further = list(inspect.signature(module.forward).parameters)[1:]
        self.reads_cursor = further[:1] == ["cursor"]
        self.recurrent = len(further) == 1 + self.reads_cursor
        self.takes_tensors: bool | None = None
        weights = (p for p in module.parameters() if p.is_floating_point())
        first = next(weights, torch.zeros(()))
        self.device, self.dtype = first.device, first.dtype
        self.mean = torch.zeros(())
        self.spread = self.speed = torch.ones(())
        self.state = None

    @torch.no_grad()
    def check_runs_are_apart(self, channels: int) -> None:
        """Refuse a sequence model, which would silently take the batch for time."""
        if hasattr(self.module, "step"):
            return
        (counts, cursor), outputs = self._tensors(np.ones((2, channels)), np.zeros((2, 2))), []
        for neighbour in (0.0, 3.0):
            counts[0] = neighbour
            self.reset(2)
            with torch.random.fork_rng(devices=[]):
                outputs.append(self._forward(counts, cursor)[-1])
        if not torch.allclose(outputs[0], outputs[1], atol=1e-6, equal_nan=True):
            raise ValueError(
                "The module mixes the rows of its input, which are separate runs and not moments. "
                "For memory, write forward(counts, state) and return (velocity, state)."
            )

    def fit(self, recording: Recording) -> None:
        """Least squares by Adam. The module then sees and gives values of unit variance."""
        arrays = (recording.counts, recording.position, recording.velocity)
        counts, cursor, velocity = self._tensors(*(values.copy() for values in arrays))
        self.mean, self.spread = counts.mean(dim=0), counts.std(dim=0).clamp(min=0.1)
        self.speed = velocity.std()
        length = _RECURRENT_BINS if self.recurrent else 1
        optimizer = torch.optim.Adam(self.module.train().parameters(), _LEARNING_RATE)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _UPDATES)
        for _ in range(_UPDATES):
            starts = torch.randint(len(counts) - length + 1, (_BINS_AN_UPDATE // length,))
            bins, self.state = starts + torch.arange(length)[:, None], None
            decoded = torch.stack([self._forward(counts[now], cursor[now]) for now in bins])
            optimizer.zero_grad()
            ((decoded - velocity[bins]) / self.speed).square().mean().backward()
            optimizer.step()
            schedule.step()
        self.module.eval()
        self.state = None

    def reset(self, batch: int) -> None:
        self.state = None
        if hasattr(self.module, "reset"):
            self.module.reset(batch)

    @torch.no_grad()
    def step(self, counts: Array, cursor: Array) -> Array:
        if hasattr(self.module, "step"):
            return torch.as_tensor(self._own_step(counts, cursor)).numpy(force=True)
        return self._forward(*self._tensors(counts, cursor)).numpy(force=True)

    def _own_step(self, counts: Array, cursor: Array) -> Any:
        """With arrays, like any decoder; or with tensors, if its first call refuses arrays."""
        if self.takes_tensors is None:
            self.takes_tensors = False
            try:
                return self.module.step(counts, cursor)
            except (TypeError, AttributeError):
                self.takes_tensors = True
                self.reset(len(counts))
        return self.module.step(
            *self._tensors(counts, cursor) if self.takes_tensors else (counts, cursor)
        )

    def _forward(self, counts: torch.Tensor, cursor: torch.Tensor) -> torch.Tensor:
        inputs = [(counts - self.mean) / self.spread, cursor][: 1 + self.reads_cursor]
        if not self.recurrent:
            return self.speed * self.module(*inputs)
        velocity, self.state = self.module(*inputs, self.state)
        return self.speed * velocity

    def _tensors(self, *arrays: Array) -> list[torch.Tensor]:
        return [torch.from_numpy(values).to(self.device, self.dtype) for values in arrays]


def starts_random(module: torch.nn.Module, build: Callable[[], torch.nn.Module]) -> bool:
    """Whether a second build has other weights, which a trained module's would not."""
    pairs = zip(module.parameters(), build().parameters(), strict=True)
    return any(torch.nn.parameter.is_lazy(a) or not torch.equal(a, b) for a, b in pairs)
