"""Neural networks. Training needs torch; running, saving and loading never do."""

import math
from abc import abstractmethod
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bmigym.core.arrays import Array
from bmigym.core.checks import check_choice, check_count, check_positive, import_extra
from bmigym.data.recording import Recording
from bmigym.decoders.base import check_compatible, check_training_data, lags_in
from bmigym.decoders.channels import live
from bmigym.decoders.networks.layers import Layers, activations, dense
from bmigym.decoders.networks.training import SCORED_BINS, TorchLayers, TrainingSet, descend
from bmigym.decoders.position import fit_position_tuning
from bmigym.decoders.stateful import StatefulDecoder

MAX_HIDDEN = 4096
LEARNING_RATE = 0.01  # At first. It falls in a line to nothing.
_FINE_TUNING = 0.15  # Of the first training's updates, and of its learning rate.
_QUIET_START = 0.3  # A random projection is noise that training must first remove.
_PASSES, _FEWEST_UPDATES, _MOST_UPDATES = 32, 200, 1200  # More passes only learn the noise.


class NetworkDecoder(StatefulDecoder):
    """Features to velocity through layers that begin and end with a linear one.

    Parameters
    ----------
    updates, seed : the steps of training, and its random numbers.
    device : a torch device to train on, such as "cuda". Decoding stays on the CPU.
    position_feedback : read the cursor, and take its position's share out of the features. As a
        free input, the cursor would teach the network where the training task's targets are.

    Attributes
    ----------
    layers_ : (weights [inputs, outputs], bias) in float32, from the features to m/s.
    mean_count_ : [channels], the input that stands for the time before a run began.
    position_tuning_ : [channels, dims], the features' change per metre, or None without feedback.
    """

    layers_: Layers
    updates: int | None
    device: str | None = None
    splice: float | None = None
    position_feedback = False
    position_tuning_: Array | None = None
    _snippets: int

    def __init__(self, hidden: int, seed: int, device: str | None, position_feedback: bool) -> None:
        check_count("hidden", hidden, 1, MAX_HIDDEN)
        check_count("seed", seed, 0)
        check_choice("position_feedback", position_feedback, (False, True))
        self.hidden, self.seed, self.position_feedback = hidden, seed, position_feedback
        self.device = None if device is None else str(device)

    def fine_tuned(self, recording: Recording) -> Self:
        """A copy that is trained a little further on `recording`, from the present weights."""
        check_training_data(recording)
        check_compatible(self, recording.channels, recording.bin_width, recording.dims)
        tuned = self._from_state(self._state())
        tuned._train(recording, self.layers_)
        return tuned

    def _fit(self, recording: Recording) -> None:
        self._train(recording, None)

    def _train(self, recording: Recording, start: Layers | None) -> None:
        recording = live(recording)
        self.position_tuning_ = fit_position_tuning(recording) if self.position_feedback else None
        features = self._inputs(recording.counts, recording.position)
        data = TrainingSet(features, recording.velocity, self.seed)
        wanted = _PASSES * data.bins // (self._snippets * SCORED_BINS)
        updates = self.updates or min(max(wanted, _FEWEST_UPDATES), _MOST_UPDATES)
        share = _FINE_TUNING if start else 1
        rates = np.linspace(share * LEARNING_RATE, 0, math.ceil(share * updates), endpoint=False)
        cut_chance = self.bin_width_ / self.splice if self.splice else 0
        batches = data.batches(len(rates), self._snippets, self._warm_up(), cut_chance)
        start = data.standardised(start) if start else self._random_layers(data)
        trained = descend(self._forward, start, batches, rates, self.device or "cpu")
        self.layers_, self.mean_count_ = data.restored(trained), data.mean.astype(np.float32)

    def _inputs(self, counts: Array, cursor: Array) -> Array:
        if self.position_tuning_ is None:
            return counts
        return counts - (cursor @ self.position_tuning_.T).astype(np.float32)

    def _advance(self, counts: Array, cursor: Array) -> Array:
        drive = dense(self._inputs(counts, cursor), self.layers_[0])
        velocity = self._run(drive.reshape(-1, self._batch, drive.shape[1]))
        return velocity.reshape(cursor.shape).astype(np.float64)

    @abstractmethod
    def _random_layers(self, data: TrainingSet) -> Layers: ...

    @abstractmethod
    def _warm_up(self) -> int:
        """The bins at the start of a training snippet that are not scored."""

    @abstractmethod
    def _forward(self, layers: TorchLayers, features: Any) -> Any:
        """In torch, from snippets [bins, snippets, channels] to velocity after the warm-up."""

    @abstractmethod
    def _run(self, drive: Array) -> Array:
        """In NumPy, from the first layer's output [bins, batch, width] to velocity."""


class GRUDecoder(NetworkDecoder):
    """One layer of `hidden` gated recurrent units (Cho et al. 2014).

    Its layers are the input's and the state's weights on the gates, and the readout. With
    `splice`, it trains on pieces of about that many seconds, joined at random. It then cannot learn
    how reaches usually go, which helps offline but overrules the user online. The other parameters
    are `NetworkDecoder`'s.
    """

    _snippets = 32

    def __init__(
        self,
        hidden: int = 48,
        updates: int = 400,
        seed: int = 0,
        device: str | None = None,
        position_feedback: bool = False,
        splice: float | None = None,
    ) -> None:
        super().__init__(hidden, seed, device, position_feedback)
        check_count("updates", updates)
        if splice is not None:
            check_positive("splice", splice, unit="seconds")
        self.updates, self.splice = updates, splice

    def _random_layers(self, data: TrainingSet) -> Layers:
        n = self.hidden
        shapes = [(self.channels_, 3 * n), (n, 3 * n), (n, self.dims)]
        return [data.random_layer(shape, n) for shape in shapes]

    def _warm_up(self) -> int:
        return 8

    def _forward(self, layers: TorchLayers, features: Any) -> Any:
        torch = import_extra("torch", "learn")
        # On "meta" it has no weights of its own, so torch's random numbers are left as they were.
        body = torch.nn.GRU(self.channels_, self.hidden, device="meta")
        weights: dict[str, Any] = {}
        for name, (weight, bias) in zip(("ih", "hh"), layers, strict=False):
            weights |= {f"weight_{name}_l0": weight, f"bias_{name}_l0": bias}
        states = torch.func.functional_call(body, weights, features)[0]
        return torch.nn.functional.linear(states[self._warm_up() :], *layers[2])

    def _initial(self) -> dict[str, Array]:
        return {"hidden": np.zeros(self.hidden, np.float32)}

    def _run(self, drive: Array) -> Array:
        state, n = self._runs["hidden"], self.hidden
        states = np.empty((len(drive), *state.shape), np.float32)
        for k, inputs in enumerate(drive):  # The gates are in torch's order: reset, update, new.
            recurrent = dense(state, self.layers_[1])
            gates = 0.5 + 0.5 * np.tanh(0.5 * (inputs[:, : 2 * n] + recurrent[:, : 2 * n]))
            new = np.tanh(inputs[:, 2 * n :] + gates[:, :n] * recurrent[:, 2 * n :])
            states[k] = state[:] = new + gates[:, n:] * (state - new)
        return dense(states, self.layers_[2])


class MLPDecoder(NetworkDecoder):
    """A small feed-forward network, after Willsey et al. (2022).

    Each bin is projected to `features` values. The last `history` seconds of those feed two
    layers of `hidden` rectified units. By default `updates` makes 32 passes over the data, within
    200 to 1,200 steps. The other parameters are `NetworkDecoder`'s.
    """

    _snippets = 16

    def __init__(
        self,
        hidden: int = 64,
        history: float = 0.4,
        features: int = 16,
        updates: int | None = None,
        seed: int = 0,
        device: str | None = None,
        position_feedback: bool = False,
    ) -> None:
        super().__init__(hidden, seed, device, position_feedback)
        if updates is not None:
            check_count("updates", updates)
        check_positive("history", history, 10, "seconds")
        check_count("features", features, 1, MAX_HIDDEN)
        self.history, self.features, self.updates = history, features, updates

    @property
    def lags(self) -> int:
        return lags_in("history", self.history, self.bin_width_)

    def _random_layers(self, data: TrainingSet) -> Layers:
        n, features = self.hidden, self.features
        shapes = [(self.channels_, features), (self.lags * features, n), (n, n), (n, self.dims)]
        layers = [data.random_layer(shape, shape[0]) for shape in shapes]
        layers[0][0][:] *= _QUIET_START
        return layers

    def _warm_up(self) -> int:
        return self.lags - 1

    def _forward(self, layers: TorchLayers, features: Any) -> Any:
        linear = import_extra("torch", "learn").nn.functional.linear
        windows = linear(features, *layers[0]).unfold(0, self.lags, 1).mT
        hidden = windows.reshape(-1, self.lags * self.features)
        for layer in layers[1:-1]:
            hidden = linear(hidden, *layer).relu_()
        return linear(hidden, *layers[-1]).view(len(windows), -1, self.dims)

    def _initial(self) -> dict[str, Array]:
        return {"past": np.tile(dense(self.mean_count_, self.layers_[0]), (self.lags - 1, 1))}

    def _run(self, drive: Array) -> Array:
        series = np.concatenate([self._runs["past"], drive.swapaxes(0, 1)], axis=1)
        self._runs["past"] = series[:, len(drive) :]
        if len(drive) > 1:  # There is one run, and it takes a series.
            series = sliding_window_view(series[0], self.lags, axis=0).mT
        return activations(series.reshape(len(series), -1), self.layers_[1:])[-1]
