"""The gated filter bank: bmigym's own decoder, `"best"`."""

import numpy as np

from bmigym.core.arrays import Array
from bmigym.core.checks import check_choice, check_count
from bmigym.core.threads import one_blas_thread
from bmigym.data.recording import Recording
from bmigym.decoders.channels import live
from bmigym.decoders.gated.encoding import Encoding
from bmigym.decoders.gated.evidence import NOWHERE, Bank, capped, describe, remember
from bmigym.decoders.gated.gates import Training, blend, fit_linear, train_gates
from bmigym.decoders.gated.goals import CLOSING_TIME, Goals, last_moves
from bmigym.decoders.gated.projection import fit_projection
from bmigym.decoders.gated.rehearsal import rehearse, rehearsed_runs
from bmigym.decoders.gated.stand_in import StandIn
from bmigym.decoders.networks.layers import Layer, activations, as_layer, dense
from bmigym.decoders.position import fit_position_tuning
from bmigym.decoders.stateful import StatefulDecoder

_TIME_SCALES = (1e-9, 0.04, 0.08, 0.16, 0.32, 0.64)  # seconds
_GOAL_SCALES = (1.3, 2.6)  # A goal lasts longer than a velocity.
_PRIOR_BINS = 100  # The linear estimate's ridge is this over the number of bins.
_SAMPLE_SECONDS = 0.05  # Narrower bins than this are too alike to train on every one.
_HEADROOM = 1.5
_GOAL_TOLERANCE = 0.3  # Of the labels' standard deviation.
_EPOCH_SHARES = (0.5, 0.25, 0.6)  # Before each rehearsal, and after the last.

Example = tuple[Array, Array]  # Filtered signals, and the velocity wanted of them.


class GatedDecoder(StatefulDecoder):
    """A bank of linear filters, blended by gates that follow the strength of the evidence.

    Each bin's features are projected to a few vectors and speeds, and each of those is filtered
    over time scales from one bin to seconds. The velocity is a linear estimate from the
    filters plus a gated sum of the filtered vectors. A small network sets the gates from lengths
    and angles alone, so it cannot favour any direction.

    Parameters
    ----------
    goal_directed : learn the way to the target, from a closed-loop recording with targets, and use
        the cursor's own path as evidence. Otherwise learn the recording's velocity, from the
        features alone.
    hidden, epochs, seed : the width of the network's two layers, and its training.
    adapts : whether each run of a goal-directed decoder refits its projection, without labels.
    rehearses : whether a goal-directed decoder also trains on imagined trials, with a model of the
        user that it learns from the recording.

    Attributes
    ----------
    speed_ : m/s, the unit of every velocity inside.
    top_speed_ : m/s, a cap, because gates far from their training data can be huge.
    projection_, position_ : a layer from features to signals, and the cursor's weights on those.
    encoding_ : the model from which the projection is refitted, or None if it is fixed.
    linear_ : a layer from the filtered signals to the linear estimate.
    layers_ : the network. A layer is (weights [inputs, outputs], bias) in float32.
    """

    adapts = rehearses = False
    encoding_: Encoding | None = None

    def __init__(
        self,
        goal_directed: bool = False,
        hidden: int = 32,
        epochs: int = 15,
        seed: int = 0,
        adapts: bool = True,
        rehearses: bool = True,
    ) -> None:
        check_choice("goal_directed", goal_directed, (False, True))
        check_choice("adapts", adapts, (False, True))
        check_choice("rehearses", rehearses, (False, True))
        check_count("hidden", hidden, 1, 1024)
        check_count("epochs", epochs)
        check_count("seed", seed, 0)
        self.goal_directed, self.adapts, self.rehearses = goal_directed, adapts, rehearses
        self.hidden, self.epochs, self.seed = hidden, epochs, seed

    def _fit(self, recording: Recording) -> None:
        recording = live(recording)
        goals = Goals(recording) if self.goal_directed else None
        wanted = self._fit_aim(recording, goals) if goals else self._fit_movement(recording)
        self.speed_ = float(wanted.std()) or 1.0
        self.top_speed_ = _HEADROOM * float(np.linalg.norm(wanted, axis=1).max())
        scales = np.array(_TIME_SCALES + (_GOAL_SCALES if goals else ()))
        self.keeps_ = np.exp(-self.bin_width_ / scales).astype(np.float32)

        signals = dense(recording.counts, self.projection_)
        self._remove_position(signals, recording.position)
        filtered = self._filtered(
            signals, recording.position, last_moves(recording), self._banks(1)
        )
        examples = [(filtered[:: self._stride], wanted[:: self._stride])]
        if goals and self.rehearses:
            self._rehearse(recording, goals, signals[:, self._read_columns()], examples)
        else:
            self._fit_gates(examples, self.epochs)

    def _fit_movement(self, recording: Recording) -> Array:
        """Fit the projection to the recording's velocity, and return that."""
        weights, self.vectors_ = fit_projection(recording)
        mean = recording.counts.mean(axis=0, dtype=np.float64)
        self.projection_ = self._with_room((weights, -mean @ weights))
        self.position_ = np.zeros((self.dims, len(self.projection_[1])))
        return recording.velocity

    def _fit_aim(self, recording: Recording, goals: Goals) -> Array:
        """Fit the projection to the user's aim, and return the velocity that closes the error."""
        encoding = Encoding(recording, goals.errors, goals.size)
        self.vectors_, self.encoding_ = 2, encoding if self.adapts else None
        self.projection_ = self._with_room(encoding.reader(encoding.slopes, encoding.noise))
        aimed = recording.replace(velocity=encoding.aims(goals.errors)[:, :-1])
        self.position_ = -fit_position_tuning(aimed).T @ self.projection_[0]
        return goals.errors / CLOSING_TIME

    def _with_room(self, layer: Layer) -> Layer:
        """`layer` with outputs for the cursor's velocity and a constant: see `evidence.py`."""
        weights, bias = layer
        places = [(self.vectors_ - 1) * self.dims] * self.dims + [len(bias)]
        return as_layer(
            np.insert(weights, places, 0, axis=1), np.insert(bias, places, [0] * self.dims + [1])
        )

    def _read_columns(self) -> list[int]:
        """Where the aim and its length are among a goal-directed decoder's signals."""
        return [*range(self.dims), 2 * self.dims]

    @property
    def _stride(self) -> int:
        return max(1, round(_SAMPLE_SECONDS / self.bin_width_))

    def _training(self, epochs: float) -> Training:
        # Where two goals are likely, least squares would steer between them, and end a hold.
        tolerance = _GOAL_TOLERANCE if self.goal_directed else np.inf
        return Training(self.hidden, epochs, self.seed, tolerance)

    def _fit_gates(self, examples: list[Example], epochs: float) -> None:
        filtered, wanted = (np.concatenate(parts) for parts in zip(*examples, strict=True))
        wanted = (wanted / self.speed_).astype(np.float32)
        self.linear_ = fit_linear(filtered, wanted, _PRIOR_BINS)
        estimate, candidates, context = self._evidence(filtered)
        self.layers_ = train_gates(context, candidates, wanted - estimate, self._training(epochs))

    def _rehearse(
        self, recording: Recording, goals: Goals, readings: Array, examples: list[Example]
    ) -> None:
        """Fit the gates in rounds, each of which adds imagined `examples` for the next."""
        user = StandIn(recording, goals, readings, self._stride, self._training(self.epochs))
        rng, runs = np.random.default_rng(self.seed), rehearsed_runs(recording)
        signals = np.ones((runs, self.position_.shape[1]), np.float32)

        def steer(readings: Array, cursor: Array, sent: Array) -> Array:
            signals[:, self._read_columns()] = readings
            return self._blended(self._filtered(signals, cursor, sent, banks))

        for share in _EPOCH_SHARES[:-1]:
            self._fit_gates(examples, share * self.epochs)
            banks = self._banks(runs)
            for k, errors in enumerate(rehearse(steer, user, recording, goals, rng)):
                if k % self._stride == 0:
                    examples.append((banks["memory"].copy(), errors / CLOSING_TIME))
        self._fit_gates(examples, _EPOCH_SHARES[-1] * self.epochs)

    def _banks(self, runs: int) -> dict[str, Array]:
        return {name: values[None].repeat(runs, 0) for name, values in self._empty_bank().items()}

    def _empty_bank(self) -> dict[str, Array]:
        memory = np.zeros((self.position_.shape[1], len(self.keeps_)), np.float32)
        return {"memory": memory, "cursor": np.full(self.dims, NOWHERE)}

    def _initial(self) -> dict[str, Array]:
        state = self._empty_bank() | {"sent": np.zeros(self.dims)}
        if self.encoding_ is None:
            return state
        bins = self.encoding_.period
        return (
            state
            | self.encoding_.initial()
            | {
                "weights": self.projection_[0],
                "bias": self.projection_[1],
                "clock": np.zeros((), np.int64),
                "features": np.zeros((bins, self.channels_), np.float32),
                "path": np.zeros((bins, 3 * self.dims + 1)),
            }
        )

    def _remove_position(self, signals: Array, cursor: Array) -> None:
        """Take position tuning out of `signals`, in place, so that `_advance` logs them without."""
        if self.goal_directed:
            signals += cursor @ self.position_

    def _filtered(
        self, signals: Array, cursor: Array, sent: Array, runs: dict[str, Array]
    ) -> Array:
        if not self.goal_directed:
            cursor = sent = np.zeros(cursor.shape)
        per_metre = 1 / (self.speed_ * self.bin_width_)
        bank = Bank(self.keeps_, runs["memory"], runs["cursor"], self.vectors_, per_metre)
        return remember(signals, cursor, sent, bank)

    def _evidence(self, filtered: Array) -> tuple[Array, Array, Array]:
        estimate = dense(filtered.reshape(len(filtered), -1), self.linear_)
        return estimate, *describe(filtered, estimate, self.vectors_)

    def _blended(self, filtered: Array) -> Array:
        estimate, candidates, context = self._evidence(filtered)
        gates = activations(context, self.layers_)[-1]
        return capped(estimate + blend(candidates, gates), self.speed_, self.top_speed_)

    def _advance(self, counts: Array, cursor: Array) -> Array:
        if self.encoding_ is None:
            return self._velocity(dense(counts, self.projection_), cursor)
        runs = self._runs
        signals = (counts[:, None] @ runs["weights"])[:, 0] + runs["bias"]
        velocity = self._velocity(signals, cursor)
        now = np.arange(self._batch), runs["clock"]
        runs["features"][now] = counts
        runs["path"][now] = np.hstack([cursor, velocity, signals[:, self._read_columns()]])
        runs["clock"] = (runs["clock"] + 1) % runs["path"].shape[1]
        if not runs["clock"].all():
            self._refit(self.encoding_, np.flatnonzero(runs["clock"] == 0))
        return velocity

    def _velocity(self, signals: Array, cursor: Array) -> Array:
        self._remove_position(signals, cursor)
        velocity = self._blended(self._filtered(signals, cursor, self._runs["sent"], self._runs))
        self._runs["sent"] = velocity[-self._batch :] * self.gain_ * self.bin_width_
        return velocity

    @one_blas_thread
    def _refit(self, encoding: Encoding, rows: Array) -> None:
        for row in rows:
            run = {name: values[row] for name, values in self._runs.items()}
            reader = encoding.refit(run, run["features"], run["path"])
            run["weights"][:], run["bias"][:] = self._with_room(reader)

    def _predict(self, counts: Array) -> Array:
        if not self.goal_directed:
            return super()._predict(counts)
        # Offline it moves a cursor of its own, which leaks back to the centre, and does not adapt.
        runner, cursor = self._runner(), self.centre_[None]
        signals, velocity = dense(counts, self.projection_), np.empty((len(counts), self.dims))
        for k in range(len(counts)):
            velocity[k] = runner._velocity(signals[k : k + 1], cursor)
            leak = (1 - self.keeps_[-1]) * (self.centre_ - cursor)
            cursor = cursor + runner._runs["sent"] + leak
        return self.gain_ * velocity
