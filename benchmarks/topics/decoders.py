"""Calibrating and running decoders, and training a network beside scikit-learn."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.neural_network import MLPRegressor

from benchmarks.harness import Row, Timing, measure
from benchmarks.topics.cursor import SEED, SIZES
from bmigym import Recording, Subject
from bmigym.bench import calibrate, evaluate
from bmigym.decoders import Decoder, make_decoder


def one_step(decoder: Decoder, use: Recording) -> Timing:
    """As a rig would call it. The refits of an adapting decoder are included."""

    def job() -> None:
        decoder.reset(1)
        for counts, cursor in zip(use.counts[:, None], use.position[:, None], strict=True):
            decoder.step(counts, cursor)

    return measure(job, len(use), memory=False)


def sklearn_mlp(hand: Recording, lags: int = 8) -> None:
    """The same history and hidden layers, trained until a held-out score stops rising."""
    lagged = np.hstack([np.roll(hand.counts, lag, axis=0) for lag in range(lags)])
    MLPRegressor(hidden_layer_sizes=(64, 64), early_stopping=True, random_state=0).fit(
        lagged - lagged.mean(axis=0), hand.velocity / hand.velocity.std()
    )


def rows() -> Iterator[Row]:
    calibrate("best", Subject.synthetic(16), training_trials=50)  # Compile.
    for channels in SIZES:
        subject, size = Subject.synthetic(channels, SEED), f"{channels} channels"
        typist = partial(calibrate, "refit", subject, task="grid", selection="click")
        yield Row('`calibrate("refit")` with a click', size, measure(typist, memory=False))
        made: list[Decoder] = []
        ours = measure(lambda s=subject, m=made: m.append(calibrate("best", s)), memory=False)
        yield Row('`calibrate("best")`', size, ours)
        use = evaluate(made[0], subject, 40).recording
        yield Row("`step` of `best`, adapting", size, one_step(made[0], use), limit=1e-3)
    for trials in (500, 5000):
        hand = evaluate(None, Subject.synthetic(seed=SEED), trials, control="hand").recording
        make_decoder("mlp", updates=1).fit(hand)  # Import torch.
        ours = measure(partial(make_decoder("mlp").fit, hand), memory=False)
        peer = measure(partial(sklearn_mlp, hand), memory=False)
        yield Row("Fit an MLP", f"{trials} trials", ours, peer, "scikit-learn MLPRegressor", 2)
