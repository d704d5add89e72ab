"""Training protocols: each takes a `Session` and returns a fitted decoder."""

import math
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from bmigym.bench.training.adaptive import rml, smoothbatch
from bmigym.bench.training.finishing import with_click, with_operator_gain
from bmigym.bench.training.gated import best
from bmigym.bench.training.session import Session, fitted_here
from bmigym.core.checks import check_choice, check_positive
from bmigym.data.recording import Recording
from bmigym.decoders.adaptive.bias import BiasCorrection
from bmigym.decoders.adaptive.retrospective import RetrospectiveDecoder
from bmigym.decoders.adaptive.stabilizer import Stabilizer
from bmigym.decoders.base import Decoder
from bmigym.decoders.click import CLICKS
from bmigym.decoders.cursor import peak_speed
from bmigym.decoders.intention import estimate_intention, trim_slow_bins
from bmigym.decoders.linear.kalman import KalmanDecoder
from bmigym.decoders.linear.oracle import Oracle
from bmigym.decoders.networks.decoders import GRUDecoder, MLPDecoder, NetworkDecoder
from bmigym.decoders.registry import make_decoder
from bmigym.decoders.timing import led_by_neurons
from bmigym.decoders.tuned import retune

_MOST_SCALING = 10.0


def kf(session: Session, position_feedback: bool = False) -> Decoder:
    """KF: one stage of hand control or observation."""
    if position_feedback:
        session.reach_back()
    return KalmanDecoder(position_feedback=position_feedback).fit(session.open_loop_block())


def second_stage(session: Session, position_feedback: bool) -> Recording:
    """The closed-loop block under a first-pass KF, from which Re-KF and ReFIT learn."""
    return session.closed_loop_block(kf(session, position_feedback), session.second_stage_trials)


def rekf(session: Session, position_feedback: bool = False) -> Decoder:
    """Re-KF: refitted on the cursor's own movement under KF."""
    recording = second_stage(session, position_feedback)
    return KalmanDecoder(position_feedback=position_feedback).fit(recording)


def refit(session: Session, position_feedback: bool = True) -> Decoder:
    """ReFIT: as Re-KF, with intention estimation."""
    recording = estimate_intention(second_stage(session, position_feedback))
    return KalmanDecoder(position_feedback=position_feedback).fit(recording)


def fit_training_set(session: Session) -> Recording:
    """Hand reaches to random targets, with intention estimation and without their slow parts."""
    return trim_slow_bins(estimate_intention(session.open_loop_block(random_targets=True)))


def fit(session: Session, position_feedback: bool = True) -> Decoder:
    """FIT: intention estimation in one stage."""
    return KalmanDecoder(position_feedback=position_feedback).fit(fit_training_set(session))


def one_stage(name: str) -> Callable[..., Decoder]:
    """The protocol that fits `make_decoder(name)` on one open-loop stage."""

    def protocol(session: Session, **options: Any) -> Decoder:
        return make_decoder(name, **options).fit(session.open_loop_block())

    return protocol


def network(
    kind: Callable[..., NetworkDecoder],
    session: Session,
    position_feedback: bool = True,
    assistance: float = 0.0,
    **options: Any,
) -> Decoder:
    """ReFIT for a network (Willsey et al. 2022): it trains a little further on its relabelled use.

    Least squares shrinks speeds, so each stage's output is scaled to the first one's peak speed.
    """
    if position_feedback:
        session.reach_back()
    open_loop, trials = session.open_loop_block(), session.second_stage_trials

    def scaled(decoder: Decoder, recording: Recording) -> Decoder:
        ratio = peak_speed(open_loop.velocity) / peak_speed(decoder.predict(recording))
        return retune(decoder, min(ratio, _MOST_SCALING))

    options = {"seed": session.next_seed(), "position_feedback": position_feedback} | options
    first = kind(**options).fit(led_by_neurons(open_loop))
    runs = math.gcd(trials, 20)
    online = session.closed_loop_block(scaled(first, open_loop), trials, assistance, runs)
    # Labels of zero in the hold would teach a network to ignore every gentle push.
    return scaled(first.fine_tuned(estimate_intention(online, zero_hold=False)), online)


def bias_correction(session: Session, position_feedback: bool = True, **options: Any) -> Decoder:
    """ReFIT, less a running estimate of its bias."""
    decoder = BiasCorrection(KalmanDecoder(position_feedback, position_feedback), **options)
    return decoder.fit(estimate_intention(second_stage(session, position_feedback)))


def rti(session: Session, position_feedback: bool = True, **options: Any) -> Decoder:
    """ReFIT that goes on learning from the places that the user selects, less its running bias."""
    names = ("target_size", "hold", "time_limit", "recenter")
    rules = {name: getattr(session.task, name) for name in names}
    if session.task.selection == "click":
        rules["hold"] = 0.0
    decoder = BiasCorrection(
        RetrospectiveDecoder(position_feedback=position_feedback, **rules | options)
    )
    return decoder.fit(estimate_intention(second_stage(session, position_feedback)))


def prit(session: Session, position_feedback: bool = True, **options: Any) -> Decoder:
    """ReFIT that goes on learning from the targets that a hidden Markov model infers."""
    options = {"target_size": session.task.target_size} | options
    decoder = make_decoder("prit", position_feedback=position_feedback, **options)
    return decoder.fit(estimate_intention(second_stage(session, position_feedback)))


def stabilizer(session: Session, position_feedback: bool = True, **options: Any) -> Decoder:
    """ReFIT on latent factors that are kept aligned."""
    defaults: dict[str, Any] = {
        "factors": min(10, max(2, session.channels // 4)),
        "onset": 1.0 if session.task.recenter else None,
    }
    decoder = Stabilizer(position_feedback=position_feedback, **defaults | options)
    return decoder.fit(estimate_intention(second_stage(session, position_feedback)))


def oracle(session: Session) -> Decoder:
    """The ceiling. It needs no training."""
    return Oracle(session.channels, session.bin_width, session.dims)


def _finished(train: Callable[..., Decoder]) -> Callable[..., Decoder]:
    """`train`, and then what every protocol ends with. A `gain` takes the operator's place."""

    @wraps(train)
    def protocol(
        session: Session, click: str = "hmm", gain: float | None = None, **options: Any
    ) -> Decoder:
        check_choice("click", click, CLICKS)
        if gain is not None:
            check_positive("gain", gain, 100)
            session.gain_trials = 0
        decoder = with_click(fitted_here(train(session, **options)), session, click)
        return with_operator_gain(decoder, session) if gain is None else retune(decoder, gain)

    return protocol


_TRAINING: dict[str, Callable[..., Decoder]] = {
    "kf": kf,
    "rekf": rekf,
    "refit": refit,
    "fit": fit,
    "velocity-kalman": one_stage("velocity-kalman"),
    "wiener": one_stage("wiener"),
    "pva": one_stage("pva"),
    "ole": one_stage("ole"),
    "gru": partial(network, partial(GRUDecoder, splice=0.3)),
    "mlp": partial(network, partial(MLPDecoder, history=0.15)),
    "smoothbatch": smoothbatch,
    "rml": rml,
    "bias-correction": bias_correction,
    "rti": rti,
    "prit": prit,
    "stabilizer": stabilizer,
    "best": best,
    "oracle": oracle,
}
PROTOCOLS = {name: _finished(train) for name, train in _TRAINING.items()}

_LABELS = {
    "kf": "KF",
    "rekf": "Re-KF",
    "refit": "ReFIT",
    "fit": "FIT",
    "velocity-kalman": "velocity KF",
    "wiener": "Wiener",
    "pva": "population vector",
    "ole": "OLE",
    "gru": "GRU",
    "mlp": "MLP",
    "smoothbatch": "SmoothBatch",
    "rml": "RML",
    "bias-correction": "bias correction",
    "rti": "RTI",
    "prit": "PRI-T",
    "best": "gated filter bank (best)",
    "oracle": "oracle (ceiling)",
}


def label(name: str) -> str:
    """How a protocol is named in tables and figures."""
    return _LABELS.get(name, name)
