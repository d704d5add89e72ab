import copy

import numpy as np
import pytest
import scipy.io
import scipy.stats
from filterpy.kalman import KalmanFilter
from sklearn.linear_model import Ridge

from bmigym import Recording, Subject
from bmigym.analysis.metrics import r_squared
from bmigym.bench import evaluate
from bmigym.decoders import Decoder, estimate_intention, make_decoder, retune
from bmigym.decoders.intention import trim_slow_bins
from bmigym.decoders.position import fit_position_tuning

HAND = evaluate(None, Subject.synthetic(24, seed=2006), 300, control="hand").recording
NAMES = ["kalman", "velocity-kalman", "wiener"]


def filterpy_velocity(decoder, counts, n):
    peer = KalmanFilter(n, counts.shape[1])
    peer.F, peer.Q, peer.H, peer.R = (
        decoder.A_[:n, :n],
        decoder.W_[:n, :n],
        decoder.C_[:, :n],
        decoder.Q_,
    )
    centred = counts - decoder.d_ - decoder.C_[:, :n] @ decoder.mean_[:n]
    return peer.batch_filter(centred[..., None])[0][:, :2, 0] + decoder.mean_[:2]


def online(decoder, recording):
    decoder.reset(1)
    steps = zip(recording.counts[:, None], recording.position[:, None], strict=True)
    return np.concatenate([decoder.step(*step) for step in steps])


@pytest.mark.parametrize(("name", "n"), [("kalman", 4), ("velocity-kalman", 2)])
def test_the_steady_state_filter_is_where_filterpy_settles(name, n):
    decoder, part = make_decoder(name).fit(HAND), HAND[:500]
    expected = filterpy_velocity(decoder, part.counts, n)
    assert decoder.predict(part)[200:] == pytest.approx(expected[200:], abs=1e-5)


def test_position_feedback_explains_position_away_online_and_is_unused_offline():
    decoder, part = make_decoder("kalman", position_feedback=True).fit(HAND), HAND[:500]
    expected = filterpy_velocity(decoder, part.counts - part.position @ decoder.C_[:, 2:].T, 2)
    assert online(decoder, part)[200:] == pytest.approx(expected[200:], abs=1e-5)
    blind = part.replace(position=0 * part.position, velocity=0 * part.velocity)
    assert np.array_equal(decoder.predict(part), decoder.predict(blind))


def test_position_feedback_fits_the_velocity_to_what_position_tuning_leaves():
    decoder = make_decoder("kalman", position_feedback=True).fit(HAND)
    P, design = fit_position_tuning(HAND), np.column_stack([HAND.velocity, np.ones(len(HAND))])
    left = HAND.counts - HAND.position @ P.T
    weights = np.linalg.lstsq(design, left)[0]
    np.testing.assert_allclose(decoder.C_, np.hstack([weights[:2].T, P]), atol=1e-9)
    np.testing.assert_allclose(decoder.d_, weights[2], atol=1e-9)
    np.testing.assert_allclose(decoder.Q_, np.cov((left - design @ weights).T, ddof=0), atol=1e-9)


def test_wiener_is_ridge_regression_on_lagged_counts():
    decoder = make_decoder("wiener", history=0.25, ridge=0.1).fit(HAND)
    counts = scipy.stats.zscore(HAND.counts.astype(float))
    lagged = np.hstack([np.pad(counts, ((lag, 0), (0, 0)))[: len(HAND)] for lag in range(5)])
    mean = HAND.velocity.mean(axis=0)
    peer = Ridge(0.1 * (lagged**2).sum(axis=0).mean(), fit_intercept=False)
    expected = peer.fit(lagged, HAND.velocity - mean).predict(lagged) + mean
    assert decoder.predict(HAND) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("bin_width", [0.02, 0.2])
def test_wiener_defaults_serve_short_and_long_bins(bin_width):
    subject = Subject.synthetic(24, seed=2006, bin_width=bin_width)
    train, test = (evaluate(None, subject, 150, s, control="hand").recording for s in (0, 1))
    kalman, wiener = (
        r_squared(test.velocity, make_decoder(name).fit(train).predict(test)).mean()
        for name in ("velocity-kalman", "wiener")
    )
    assert wiener > max(kalman - 0.02, 0.4)


def test_wiener_loses_little_on_principal_components(monkeypatch):
    full = make_decoder("wiener").fit(HAND).predict(HAND)
    monkeypatch.setattr("bmigym.decoders.linear.wiener.MAX_WEIGHTS", 14 * 12)
    reduced = make_decoder("wiener").fit(HAND)
    assert np.linalg.matrix_rank(reduced.weights_.reshape(-1, 24)) == 12
    assert r_squared(full, reduced.predict(HAND)).min() > 0.9


@pytest.mark.parametrize("name", NAMES)
def test_silent_duplicated_and_dependent_channels_change_little(name):
    counts = HAND.counts
    extra = [counts, 0 * counts[:, :3], counts[:, :4], counts[:, 4:5] + counts[:, 5:6]]
    messy = HAND.replace(counts=np.hstack(extra))
    clean = make_decoder(name).fit(HAND).predict(HAND)
    assert r_squared(clean, make_decoder(name).fit(messy).predict(messy)).min() > 0.995


@pytest.mark.parametrize("name", NAMES)
def test_one_channel_and_movement_along_one_axis_still_fit(name):
    flat = {key: getattr(HAND, key) * [1, 0] for key in ("position", "velocity")}
    recording = HAND.replace(counts=HAND.counts[:, :1], **flat)
    predicted = make_decoder(name).fit(recording).predict(recording)
    assert predicted[:, 0].any()
    assert predicted[:, 1] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("name", NAMES)
def test_prediction_is_causal_and_survives_saving(name, tmp_path):
    decoder = make_decoder(name).fit(HAND)
    decoder.save(tmp_path / "decoder.npz")
    loaded = Decoder.load(tmp_path / "decoder.npz")
    assert np.array_equal(loaded.predict(HAND[:100]), decoder.predict(HAND)[:100])


def test_exported_matrices_run_on_a_rig_without_bmigym(tmp_path):
    decoder = make_decoder("kalman", position_feedback=True).fit(HAND)
    decoder.export(tmp_path / "rig.mat")
    m = scipy.io.loadmat(tmp_path / "rig.mat", squeeze_me=True)
    state = m["initial"]
    for counts, cursor in zip(HAND.counts[:50], HAND.position, strict=False):
        state = m["transition"] @ state + m["gain"] @ counts + m["feedback"] @ cursor + m["offset"]
    assert state[:2] == pytest.approx(online(decoder, HAND[:50])[-1], abs=1e-6)


class Opaque:
    def __init__(self, decoder):
        self.reset, self.step = decoder.reset, decoder.step


@pytest.mark.parametrize("smoothing", [-0.1, 0, 0.2])
def test_retuning_is_the_same_filter_for_linear_and_other_decoders(smoothing):
    decoder, part = make_decoder("kalman").fit(HAND), HAND[:80]
    linear = online(retune(decoder, 1.5, smoothing), part)
    other = online(retune(Opaque(decoder), 1.5, smoothing, channels=24, bin_width=0.05), part)
    assert linear[5:] == pytest.approx(other[5:], abs=1e-3)
    undone = retune(retune(decoder, 2, smoothing), 0.5, -smoothing)
    assert online(undone, part)[5:] == pytest.approx(online(decoder, part)[5:], abs=1e-3)


def test_retuning_also_applies_offline_under_position_feedback():
    fed_back = make_decoder("kalman", position_feedback=True).fit(HAND)
    plain = copy.copy(fed_back)
    plain.position_feedback = False
    plain.update_gain()
    expected = retune(plain, 2, 0.1).predict(HAND)
    assert retune(fed_back, 2, 0.1).predict(HAND) == pytest.approx(expected, abs=1e-5)


def test_intention_turns_to_the_target_and_stops_only_in_the_hold():
    x = np.array([0, 0.04, 0.07, 0.12, 0.09, 0.08])  # It overshoots the window, then holds.
    recording = Recording(
        np.ones((6, 1)),
        np.column_stack([x, 0 * x]),
        0.1,
        velocity=np.tile([0.03, 0.04], (6, 1)),
        target=np.tile([0.08, 0], (6, 1)),
    )
    intended = estimate_intention(recording).velocity
    assert intended[:, 0] == pytest.approx([0.05, 0.05, 0.05, -0.05, 0, 0])
    assert not intended[:, 1].any()
    kept = estimate_intention(recording, zero_hold=False).velocity
    assert kept == pytest.approx(np.vstack([intended[:4], recording.velocity[4:]]))
    trimmed = trim_slow_bins(recording, reaction=0.1)
    assert trimmed.position[:, 0].tolist() == [0.04, 0.09, 0.08]
    assert trimmed.trial_starts.tolist() == [0, 1]
    with pytest.raises(ValueError, match="needs targets"):
        estimate_intention(recording.replace(target=None))


def test_misuse_is_named():
    with pytest.raises(ValueError, match="Too little training data"):
        make_decoder("kalman").fit(HAND[:20])
    with pytest.raises(ValueError, match="not fitted"):
        make_decoder("kalman").predict(HAND)
    decoder = make_decoder("kalman").fit(HAND)
    with pytest.raises(ValueError, match="24 channels"):
        decoder.predict(HAND.replace(counts=HAND.counts[:, :5]))
    with pytest.raises(ValueError, match="bin width"):
        decoder.predict(HAND.replace(bin_width=0.1))


@pytest.mark.parametrize(("name", "least"), [("kalman", [0.46, 0.76]), ("wiener", [0.62, 0.79])])
def test_offline_scores_on_real_pinball_data(public_data, name, least):
    train, test = (
        Recording(data["rate"], data["kin"][:, :2] / 100, 0.07, data["kin"][:, 2:] / 100 / 0.07)
        for part in ("train", "test")
        for data in [scipy.io.loadmat(public_data(f"wu-pinball/midterm_{part}.mat"))]
    )
    assert (r_squared(test.velocity, make_decoder(name).fit(train).predict(test)) >= least).all()
