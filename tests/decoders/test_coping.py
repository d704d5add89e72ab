import numpy as np
import pytest
from scipy.stats import ortho_group
from sklearn.decomposition import FactorAnalysis
from sklearn.linear_model import LinearRegression

from bmigym import Recording, Subject
from bmigym.bench import calibrate, evaluate
from bmigym.decoders import (
    BiasCorrection,
    KalmanDecoder,
    RecursiveMaximumLikelihood,
    SmoothBatch,
    make_decoder,
)
from bmigym.decoders.adaptive.factors import align_loadings, principal_start, refine_factors
from bmigym.sim.cursor.changes import ChannelLoss, TuningDrift, UnitSwap

SUBJECT = Subject.textbook(64, seed=2102, adaptation_time=None)  # The decoder alone must cope.
OLD, NEW = (
    evaluate(None, Subject.synthetic(12, seed), 40, control="hand").recording for seed in (1, 2)
)


def late_acquire_time(decoder, subject, **task):
    trials = evaluate(decoder, subject, 300, runs=2, record=False, **task).trials
    return trials[trials["trial"] >= 200]["acquire_time"].fillna(5).mean()


def test_smoothbatch_goes_half_way_in_a_half_life():
    old, new = KalmanDecoder().fit(OLD), KalmanDecoder().fit(NEW)
    blended = SmoothBatch(old, half_life=len(NEW) * NEW.bin_width).update(NEW)
    for name in ("C_", "d_", "Q_"):
        mean = (getattr(old, name) + getattr(new, name)) / 2
        assert getattr(blended, name) == pytest.approx(mean, abs=1e-6)
    assert np.array_equal(blended.A_, old.A_)


def test_recursive_likelihood_is_weighted_least_squares_in_any_batches():
    adapter = RecursiveMaximumLikelihood(KalmanDecoder().fit(OLD), half_life=10, prior=1e-9)
    for part in (NEW[:200], NEW[200:201], NEW[201:]):
        decoder = adapter.update(part)
    x, weights = decoder.states(NEW), 0.5 ** (np.arange(len(NEW))[::-1] * NEW.bin_width / 10)
    peer = LinearRegression().fit(x, NEW.counts.astype(float), weights)
    noise = np.cov((NEW.counts - peer.predict(x)).T, aweights=weights, bias=True)
    assert pytest.approx(peer.coef_, abs=1e-5) == decoder.C_
    assert pytest.approx(noise, abs=1e-5) == decoder.Q_


@pytest.mark.parametrize("name", ["smoothbatch", "rml"])
def test_supervised_adaptation_rescues_a_stale_decoder(name):
    stale, later = calibrate("refit", SUBJECT), SUBJECT.changed(TuningDrift(0, rotation=2.0))
    adapted = calibrate(name, later, options={"start": stale})
    assert late_acquire_time(adapted, later) < 0.5 * late_acquire_time(stale, later)


def test_bias_correction_finds_a_constant_offset():
    velocity = np.random.default_rng(0).normal(0, 0.1, (8000, 2))
    recording = Recording(5 + velocity, 0 * velocity, 0.05, velocity)
    decoder = BiasCorrection(make_decoder("ole", window=0.05, noise="equal")).fit(recording)
    decoded = decoder.predict(recording.replace(counts=recording.counts + np.array([0.08, -0.05])))
    assert decoded[0] - velocity[0] == pytest.approx([0.08, -0.05], abs=1e-4)
    assert decoded[-1] - velocity[-1] == pytest.approx([0, 0], abs=0.015)


def test_factor_analysis_is_scikit_learns():
    rng = np.random.default_rng(0)
    data = rng.normal(size=(2000, 3)) @ rng.normal(size=(3, 15)) + rng.normal(size=(2000, 15))
    covariance = np.cov(data.T, bias=True)
    loadings, private = refine_factors(covariance, *principal_start(covariance, 3), 1e-6, 300)
    peer = FactorAnalysis(3, tol=1e-8, svd_method="lapack").fit(data)
    assert loadings @ loadings.T + np.diag(private) == pytest.approx(
        peer.get_covariance(), abs=2e-3
    )


def test_alignment_finds_the_changed_channels_and_undoes_the_rotation():
    rng = np.random.default_rng(0)
    reference = rng.normal(size=(40, 4))
    changed = np.vstack([rng.normal(size=(6, 4)), np.zeros((2, 4)), reference[8:]])
    turned, stable = align_loadings(reference, changed @ ortho_group.rvs(4, random_state=0), 32)
    assert np.array_equal(np.flatnonzero(~stable), np.arange(8))
    assert turned == pytest.approx(changed)


@pytest.mark.parametrize("recenter", [False, True])
@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("stabilizer", (ChannelLoss(0.15), UnitSwap(0.25))),
        ("rti", (TuningDrift(1.2, duration=150),)),
        ("prit", (TuningDrift(1.2, duration=150),)),
    ],
)
def test_recalibration_wins_back_a_change_and_does_no_harm_without_one(name, changes, recenter):
    coping = calibrate(name, SUBJECT, recenter=recenter)
    fixed = calibrate(name, SUBJECT, recenter=recenter, options={"period": 3600})
    before, after = (
        [late_acquire_time(decoder, subject, recenter=recenter) for decoder in (coping, fixed)]
        for subject in (SUBJECT, SUBJECT.changed(*changes))
    )
    assert before[0] < 1.15 * before[1]
    assert after[0] < (after[1] + before[1]) / 2 < after[1]


def test_targets_are_inferred_from_the_cursor_alone():
    online = evaluate(calibrate("rml", SUBJECT), SUBJECT, 60).recording
    decoder = make_decoder("rti").fit(online)
    inferred = decoder.infer_targets(online.position, np.arange(len(online)))
    error = np.hypot(*(inferred[4:] - online.target[:-4]).T)  # The user reacts 0.2 s late.
    assert np.isfinite(error).mean() > 0.5
    assert (error[np.isfinite(error)] < 0.034).mean() > 0.9


def test_a_selection_labels_the_reach_before_it_and_a_timeout_labels_nothing():
    cursor = np.repeat([[0.0, 0], [0.08, 0], [0, 0.08]], 100, axis=0)
    ages, selected = np.r_[0:100, 0:200], np.arange(300) == 200
    targets = make_decoder("rti").fit(OLD).selected_targets(cursor, ages, selected)
    assert np.array_equal(np.flatnonzero(np.isfinite(targets[:, 0])), np.arange(105, 200))
    assert targets[105:200] == pytest.approx(cursor[105:200])


def test_a_missed_target_is_never_a_label():
    # After a timeout the cursor is put on the target, which would give it away.
    decoder, wobble = (
        make_decoder("rti").fit(OLD),
        np.random.default_rng(0).normal(0, 1e-3, (300, 2)),
    )
    cursor, ages = np.repeat([[0, 0], [0.08, 0], [0, 0.08]], 100, axis=0), np.arange(300) % 100
    assert np.isnan(decoder.infer_targets(cursor + wobble, ages)).all()


def test_the_stabilizer_comes_back_after_a_long_dropout():
    hand = evaluate(None, SUBJECT, 100, control="hand").recording
    decoder = make_decoder("stabilizer", period=5, half_life=5).fit(hand)
    counts = np.vstack([np.zeros((10_000, hand.channels)), hand.counts])
    decoded = decoder.predict(Recording(counts, np.zeros((len(counts), 2)), 0.05))[-1000:]
    assert np.corrcoef(decoded.ravel(), hand.velocity[-1000:].ravel())[0, 1] > 0.7
