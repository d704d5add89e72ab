"""A stand-in for the user and their neurons, learned from a closed-loop recording.

It predicts a bin's reading, which is the aim and its length, from the earlier readings, the way to
the target and the cursor's path. It is a gated filter bank like the decoder, and assumes no law of
control. Its noise is drawn from its own errors on the recording.
"""

import numpy as np

from bmigym.core.arrays import Array
from bmigym.data.recording import Recording
from bmigym.decoders.gated.evidence import NOWHERE, Bank, describe, remember
from bmigym.decoders.gated.gates import Training, blend, fit_linear, train_gates
from bmigym.decoders.gated.goals import Goals, last_moves
from bmigym.decoders.networks.layers import activations, dense
from bmigym.decoders.timing import shifted

_TIME_SCALES = np.array([1e-9, 0.04, 0.08, 0.16, 0.32, 0.8, 2.0])  # seconds
_VECTORS, _SCALARS = 4, 4  # Of `_filtered`.
_USUAL_SPEED, _ONSET_SECONDS = 0.2, 0.1  # They make those signals about as large as the rest.
_PRIOR_BINS, _SCARCE_BINS = 10, 1500
_NEAR, _DRAWS = 0.025, 4  # The share of bins, either way, that count as alike, and how many to try.


class StandIn:
    """Fitted to the `readings` [bins, dims + 1] of `recording`, on every `stride`th bin.

    `training` gives the network's width, epochs and seed.
    """

    def __init__(
        self, recording: Recording, goals: Goals, readings: Array, stride: int, training: Training
    ) -> None:
        self._dims, self._bin_width, self._size = recording.dims, recording.bin_width, goals.size
        onsets = np.zeros(len(recording) + goals.reaction, bool)
        onsets[recording.reach_starts + goals.reaction] = True
        self.start(1)
        self._last = shifted(readings, -1)
        seen = goals.errors, onsets[: len(recording)], recording.position, last_moves(recording)
        filtered, readings = self._filtered(*seen)[::stride].copy(), readings[::stride]

        self._linear = fit_linear(filtered, readings, _PRIOR_BINS)
        estimate, candidates, context = self._evidence(filtered)
        training = training._replace(tolerance=np.inf, scarce_bins=_SCARCE_BINS)
        self._layers = train_gates(context, candidates, readings - estimate, training)

        expected = self._expected(filtered)
        order = np.argsort(np.linalg.norm(expected[:, :-1], axis=1))
        self._aims, self._noise = expected[order, :-1], (readings - expected)[order]
        self._lengths = np.linalg.norm(self._aims, axis=1)
        self._range = readings.min(axis=0), readings.max(axis=0)

    def start(self, runs: int) -> None:
        """Begin so many runs side by side."""
        dims, keeps = self._dims, np.exp(-self._bin_width / _TIME_SCALES).astype(np.float32)
        memory = np.zeros((runs, _VECTORS * dims + _SCALARS, len(keeps)), np.float32)
        per_metre = 1 / (_USUAL_SPEED * self._bin_width)
        self._bank = Bank(keeps, memory, np.full((runs, dims), NOWHERE), _VECTORS, per_metre)
        self._last = np.zeros((runs, dims + 1))

    def read(
        self, errors: Array, onsets: Array, cursor: Array, sent: Array, rng: np.random.Generator
    ) -> Array:
        """The next readings [runs, dims + 1].

        `onsets` [runs] marks the bin in which the user turns to a new target. The way to it, the
        cursor and the move that was last `sent` are [runs, dims] in metres.
        """
        expected = self._expected(self._filtered(errors, onsets, cursor, sent))
        self._last = np.clip(expected + self._drawn_noise(expected[:, :-1], rng), *self._range)
        return self._last

    def _filtered(self, errors: Array, onsets: Array, cursor: Array, sent: Array) -> Array:
        distance = np.linalg.norm(errors, axis=1, keepdims=True)
        per_metre, (aim, length) = 1 / np.hypot(distance, self._size), np.hsplit(self._last, [-1])
        vectors = [aim, per_metre * errors, errors / (2 * self._size), 0 * errors]
        scalars = [length, per_metre * distance, onsets * (_ONSET_SECONDS / self._bin_width)]
        signals = np.column_stack([*vectors, *scalars, np.ones(len(errors))]).astype(np.float32)
        return remember(signals, cursor, sent, self._bank)

    def _evidence(self, filtered: Array) -> tuple[Array, Array, Array]:
        """As the decoder's, with one more axis and candidate for the aim's length."""
        estimate = dense(filtered.reshape(len(filtered), -1), self._linear)
        vectors, context = describe(filtered, estimate[:, :-1].copy(), _VECTORS)
        candidates = np.zeros(np.add(vectors.shape, (0, 1, 1)), np.float32)
        candidates[:, :-1, :-1], candidates[:, -1, -1] = vectors, 1
        return estimate, candidates, context

    def _expected(self, filtered: Array) -> Array:
        estimate, candidates, context = self._evidence(filtered)
        return estimate + blend(candidates, activations(context, self._layers)[-1])

    def _drawn_noise(self, aims: Array, rng: np.random.Generator) -> Array:
        """The errors of recorded bins whose expected aim was about as long, and along one line."""
        bins, runs = len(self._lengths), np.arange(len(aims))
        near = max(1, round(_NEAR * bins))
        rank = np.searchsorted(self._lengths, np.linalg.norm(aims, axis=1)).clip(near, bins - near)
        tried = rank + rng.integers(-near, near, (_DRAWS, len(aims)))
        along = np.vecdot(self._aims[tried], aims)
        best = np.abs(along).argmax(axis=0), runs
        noise = self._noise[tried[best]]
        noise[:, :-1] *= np.sign(along[best])[:, None]
        return noise
