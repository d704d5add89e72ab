"""A user's torch module as a decoder."""

import inspect
from typing import Any, Self

import numpy as np
import torch

from bmigym.core.arrays import Array
from bmigym.data.recording import Recording

_UPDATES, _LEARNING_RATE = 400, 5e-3
_BINS_AN_UPDATE, _RECURRENT_BINS = 512, 16
_LEAST_SPREAD = 0.1  # Spikes a bin, so that a nearly silent channel is not blown up.


class TorchDecoder:
    """Runs a module without gradients, on the device and in the precision of its weights.

    A module with a `step` of its own follows the decoder protocol. Otherwise `forward` takes the
    counts [runs, channels] and gives velocity [runs, dims]. If its next parameter is named
    `cursor`, that gets the cursor. If it returns `(velocity, state)`, the state comes back as the
    next argument, which is None at first. Other parameters keep their defaults.

    If a class or function builds a module whose weights torch has just drawn at random, `calibrate`
    trains it. Weights that were loaded are kept, and so are those of a module that is passed as an
    object; wrap it in this class to have it trained. A module with a state can be compiled or
    scripted, but not traced or exported.

    Parameters
    ----------
    module : plain, or from `torch.compile`, `torch.jit` or `torch.export`.
    """

    def __init__(self, module: Any) -> None:
        self.module = _plain(module)
        _set_training(self.module, False)
        further = _further_parameters(self.module)
        self._reads_cursor = next(iter(further), None) == "cursor"
        further.pop("cursor", None)
        self._state_name = "state" if "state" in further else next(iter(further), None)
        self._needs_state = further.get(self._state_name or "", False)
        self._fixed_runs = _fixed_runs(self.module)
        weights = (p for p in self.module.parameters() if p.is_floating_point())
        first = next(weights, torch.zeros(()))
        self._device, self._dtype = first.device, first.dtype
        self._mean, self._spread, self._speed = np.float32(0), np.float32(1), 1.0
        self._takes_tensors: bool | None = None
        self._state, self._checked = None, False

    def fit(self, recording: Recording) -> Self:
        """Least squares by Adam. The module then sees and gives values of unit variance.

        An output after the velocity learns the click, where the recording has one.
        """
        spread = recording.counts.std(axis=0)
        least = _LEAST_SPREAD if recording.signal == "counts" else 0
        self._mean, self._spread = recording.counts.mean(axis=0), np.maximum(spread, least)
        self._spread[self._spread == 0] = 1
        self._speed = float(recording.velocity.std())
        # Adam's small steps are lost in 16 bits.
        precision, self._dtype = self._dtype, torch.promote_types(self._dtype, torch.float32)
        self.module.to(self._dtype)
        self._check_runs_are_apart(recording.channels, recording.dims)
        clicks = [] if recording.click is None else [2.0 * recording.click - 1]
        wanted = np.column_stack([recording.velocity / self._speed, *clicks])
        self._descend(*self._inputs(recording.counts, recording.position), self._tensor(wanted))
        self.module.to(precision)
        self._dtype = precision
        return self

    @property
    def observe_task(self) -> Any:
        """The module's, if it opts in to shared control."""
        return self.module.observe_task

    def reset(self, batch: int) -> None:
        self._state = None
        if hasattr(self.module, "reset"):
            self.module.reset(batch)

    @torch.no_grad()
    def step(self, counts: Array, cursor: Array) -> Array:
        if hasattr(self.module, "step"):
            return _array(self._own_step(counts, cursor))
        if not self._checked:
            self._check_runs_are_apart(counts.shape[1], cursor.shape[1])
            self.reset(len(counts))
        return self._speed * _array(self._forward(*self._inputs(counts, cursor)))

    def _descend(self, counts: torch.Tensor, cursor: torch.Tensor, wanted: torch.Tensor) -> None:
        # The check has just run the module, so a state is left if it keeps one.
        length = 1 if self._state is None else _RECURRENT_BINS
        _set_training(self.module, True)
        optimizer = torch.optim.Adam(self.module.parameters(), _LEARNING_RATE)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _UPDATES)
        for _ in range(_UPDATES):
            starts = torch.randint(len(counts) - length + 1, (_BINS_AN_UPDATE // length,))
            bins = starts + torch.arange(length)[:, None]
            self.reset(len(starts))
            decoded = torch.stack([self._forward(counts[now], cursor[now]) for now in bins])
            shared = min(decoded.shape[-1], wanted.shape[-1])
            optimizer.zero_grad()
            (decoded[..., :shared] - wanted[bins, :shared]).square().mean().backward()
            optimizer.step()
            schedule.step()
        _set_training(self.module, False)
        self.reset(1)

    @torch.no_grad()
    def _check_runs_are_apart(self, channels: int, dims: int) -> None:
        """Refuse a sequence model, which would silently take the runs for time."""
        counts, outputs = np.ones((2, channels), np.float32), []
        for neighbour in (0.0, 3.0):
            counts[0] = neighbour
            self.reset(2)
            with torch.random.fork_rng(devices=[]):
                inputs = self._tensor(counts), self._tensor(np.zeros((2, dims)))
                outputs.append(self._forward(*inputs)[-1])
        if not torch.allclose(outputs[0], outputs[1], atol=1e-6, equal_nan=True):
            raise ValueError(
                "The module mixes the rows of its input, which are separate runs and not moments. "
                "For memory, write forward(counts, state) and return (velocity, state)."
            )
        self._checked = True

    def _own_step(self, counts: Array, cursor: Array) -> Any:
        """With arrays, like any decoder; or with tensors, if its first call refuses arrays."""
        if self._takes_tensors is None:
            self._takes_tensors = False
            try:
                return self.module.step(counts, cursor)
            except (TypeError, AttributeError):
                self._takes_tensors = True
                self.reset(len(counts))
        inputs = self._inputs(counts, cursor) if self._takes_tensors else (counts, cursor)
        return self.module.step(*inputs)

    def _forward(self, counts: torch.Tensor, cursor: torch.Tensor) -> torch.Tensor:
        inputs = (counts, cursor) if self._reads_cursor else (counts,)
        if self._fixed_runs:
            return _in_batches(self.module, inputs, self._fixed_runs)
        name, given = self._state_name, self._needs_state or self._state is not None
        output = self.module(*inputs, **{name: self._state} if name and given else {})
        if isinstance(output, tuple | list):
            output, self._state = output
        return output.reshape(len(counts), -1)

    def _inputs(self, counts: Array, cursor: Array) -> tuple[torch.Tensor, torch.Tensor]:
        return self._tensor((counts - self._mean) / self._spread), self._tensor(cursor)

    def _tensor(self, values: Array) -> torch.Tensor:
        return torch.tensor(values, dtype=self._dtype, device=self._device)


def _array(output: Any) -> Array:
    return torch.as_tensor(output).cpu().double().numpy(force=True)  # NumPy has no bfloat16.


def _plain(module: Any) -> Any:
    """The module inside an exported program, or inside one of torch's own wrappers.

    What `torch.compile` wraps gives the same numbers, and is not compiled anew for each batch size.
    """
    if isinstance(module, torch.export.ExportedProgram):
        return module.module()
    if isinstance(module, torch.jit.ScriptModule) or not type(module).__module__.startswith(
        "torch"
    ):
        return module
    first, *_ = inspect.signature(module.forward).parameters.values()
    children = list(module.children())
    return children[0] if first.kind == first.VAR_POSITIONAL and len(children) == 1 else module


def _further_parameters(module: Any) -> dict[str, bool]:
    """For each of `forward`'s parameters after the counts, whether it must be given."""
    if isinstance(module, torch.jit.ScriptModule):
        method: Any = module.forward
        return {p.name: not p.has_default_value() for p in method.schema.arguments[2:]}
    parameters = list(inspect.signature(module.forward).parameters.values())[1:]
    named = (p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    return {p.name: p.default is p.empty for p in named}


def _set_training(module: Any, training: bool) -> None:
    if not isinstance(module, torch.fx.GraphModule):  # An exported graph has its mode built in.
        module.train(training)


def _fixed_runs(module: Any) -> int | None:
    """The one batch size that an exported program takes, unless it was exported for any."""
    if not isinstance(module, torch.fx.GraphModule):
        return None
    example = module.graph.find_nodes(op="placeholder")[0].meta.get("val")
    return example.shape[0] if example is not None and isinstance(example.shape[0], int) else None


def _in_batches(module: Any, inputs: tuple[torch.Tensor, ...], size: int) -> torch.Tensor:
    runs = len(inputs[0])
    batches = torch.arange(runs + -runs % size).clamp(max=runs - 1).split(size)
    return torch.cat([module(*(each[rows] for each in inputs)) for rows in batches])[:runs]
