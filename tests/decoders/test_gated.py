import copy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bmigym import Subject
from bmigym.analysis.metrics import summarise
from bmigym.bench import calibrate, evaluate
from bmigym.bench.papers import decoders as results
from bmigym.decoders.gated.decoder import GatedDecoder
from bmigym.decoders.gated.evidence import describe
from bmigym.decoders.gated.gates import Training, gradients
from bmigym.decoders.gated.goals import Goals, last_moves
from bmigym.decoders.gated.lean import bowl_products, lean
from bmigym.decoders.gated.rehearsal import rehearse
from bmigym.decoders.gated.stand_in import StandIn
from bmigym.sim import ChannelLoss, NoiseBursts, UnitSwap


def draw(rng, *shape):
    return rng.standard_normal(shape, np.float32)


@pytest.mark.parametrize("tolerance", [1.0, 1e3])
def test_the_gradients_are_torchs(tolerance):
    rng = np.random.default_rng(0)
    layers = [(draw(rng, n, m), draw(rng, m)) for n, m in [(5, 4), (4, 4), (4, 3)]]
    context, candidates, wanted = draw(rng, 9, 5), draw(rng, 9, 2, 3), draw(rng, 9, 2)
    a, b, c, d, e, f = peer = [torch.tensor(p, requires_grad=True) for ab in layers for p in ab]
    gates = ((torch.tensor(context) @ a + b).relu() @ c + d).relu() @ e + f
    error = torch.einsum("rxm,rm->rx", torch.tensor(candidates), gates) - torch.tensor(wanted)
    (torch.log1p(error.square().sum(1) / tolerance**2).sum() * tolerance**2 / 2).backward()
    ours = gradients(layers, context, candidates, wanted, tolerance)
    for found, parameter in zip(ours, peer, strict=True):
        assert found == pytest.approx(parameter.grad.numpy(), rel=1e-4, abs=1e-4)


@given(st.floats(-4, 4))
def test_the_gates_cannot_see_direction(angle):
    rng = np.random.default_rng(0)
    filtered, estimate = draw(rng, 4, 8, 5), draw(rng, 4, 2)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]], np.float32)
    turned = filtered.copy()
    turned[:, :6] = (turn @ filtered[:, :6].reshape(4, 3, 2, 5)).reshape(4, 6, 5)
    candidates, context = describe(filtered, estimate, 3)
    after = describe(turned, estimate @ turn.T, 3)
    assert after[0] == pytest.approx(turn @ candidates, abs=1e-5)
    assert after[1] == pytest.approx(context, abs=1e-5)


def test_it_is_ahead_of_refit_and_wins_back_a_fault_without_labels():
    subject = Subject.synthetic(48, seed=2103)
    faulty = subject.changed(ChannelLoss(0.2), UnitSwap(0.4))
    best, refit = (calibrate(name, subject) for name in ("best", "refit"))
    fixed = copy.copy(best)
    fixed.encoding_ = None

    def rate(decoder, who):
        trials = evaluate(decoder, who, 120, runs=3, record=False).trials
        return summarise(trials[trials["trial"] >= 60])["targets_per_minute"]

    assert rate(best, subject) > max(rate(refit, subject), 0.95 * rate(fixed, subject))
    assert rate(best, faulty) > 1.1 * rate(fixed, faulty)
    assert rate(best, subject.changed(NoiseBursts(size=150.0, rate=0.2))) > 0.8 * rate(
        best, subject
    )


@pytest.mark.parametrize("dims", [1, 2, 5])
def test_a_lean_is_found_from_the_length_whatever_the_bias(dims):
    rng, leaning = np.random.default_rng(0), np.linspace(0.4, -0.2, dims)
    aims = leaning + rng.normal(0, 0.6, (20_000, dims))
    readings = np.column_stack([aims, np.linalg.norm(aims, axis=1)])
    readings += rng.normal(0, 0.1, readings.shape) + rng.normal(0, 3, dims + 1)
    usual = np.ones(len(aims), bool)
    # The length is a cone, so a bowl overshoots a little.
    assert lean(bowl_products(readings, usual, 0.2)) == pytest.approx(leaning, rel=0.25, abs=0.02)
    readings[:, -1] = rng.normal(size=len(aims))  # No channel is tuned to speed.
    assert not lean(bowl_products(readings, usual, 0.2)).any()


def test_the_stand_in_follows_a_user_whom_it_has_not_seen_make_those_reaches():
    subject = Subject.synthetic(seed=11)
    decoder = calibrate("refit", subject)
    seen, unseen = (evaluate(decoder, subject, 300, seed=seed).recording for seed in (0, 1))
    rng = np.random.default_rng(0)

    def readings(recording):
        intent = recording.intent / 0.3
        exact = np.column_stack([intent, np.linalg.norm(intent, axis=1)])
        return (exact + rng.normal(0, 0.3, exact.shape)).astype(np.float32)

    user = StandIn(seen, goals := Goals(seen), readings(seen), 1, Training(32, 15, 0, np.inf))
    real, errors = readings(unseen), Goals(unseen).errors
    onsets = np.isin(np.arange(len(unseen)) - goals.reaction, unseen.reach_starts)
    user.start(1)
    bins = zip(errors, onsets, unseen.position, last_moves(unseen), strict=True)
    drawn = np.vstack([user.read(*(each[None] for each in now), rng) for now in bins])
    assert drawn.std(axis=0) == pytest.approx(real.std(axis=0), rel=0.1)
    assert np.corrcoef(drawn[:, :2].ravel(), unseen.intent.ravel())[0, 1] > 0.65


def test_rehearsal_gets_more_from_the_same_recordings():
    subject = Subject.synthetic(seed=12)

    def rate(recording, rehearses):
        decoder = GatedDecoder(True, adapts=False, rehearses=rehearses).fit(recording)
        return evaluate(decoder, subject, 24, runs=32, record=False).summary()["targets_per_minute"]

    recordings = [
        evaluate("refit", subject, 150, seed, task="fitts").recording for seed in range(3)
    ]
    plain, rehearsed = (sum(rate(each, flag) for each in recordings) for flag in (False, True))
    assert rehearsed > 1.05 * plain


@pytest.mark.parametrize("hold", [0, 1.5])
def test_rehearsed_trials_have_the_recordings_hold(hold):
    recording = evaluate(None, Subject.synthetic(8), 100, control="hand", hold=hold).recording
    goals, bin_width = Goals(recording), recording.bin_width
    mind_reader = SimpleNamespace(start=lambda runs: None, read=lambda errors, *_: errors)

    def leap(errors, cursor, sent):
        return errors / bin_width

    errors = np.stack([*rehearse(leap, mind_reader, recording, goals, np.random.default_rng(0))])
    turns = np.diff((np.linalg.norm(errors, axis=2) > 0.025).astype(int), axis=0) > 0
    a_trial = len(errors) * bin_width / np.median(turns.sum(axis=0))
    assert a_trial == pytest.approx(goals.reaction * bin_width + hold, abs=0.25)


def test_without_goals_it_ignores_the_cursor():
    hand = evaluate(None, Subject.synthetic(16), 40, control="hand").recording
    decoder, velocities = GatedDecoder(epochs=1).fit(hand), []
    for cursor in (0.05, np.nan):
        decoder.reset(1)
        velocities.append(decoder.step(hand.counts[:1], np.full((1, 2), cursor)))
    assert np.array_equal(*velocities)


def test_it_cannot_reach_targets_without_tuning():
    untuned = Subject.synthetic(16, depth=0)
    decoder = calibrate("best", untuned, training_trials=50)
    trials = evaluate(decoder, untuned, 20, runs=8, record=False).trials
    assert trials[trials["trial"] % 2 == 0]["success"].mean() < 0.2


@pytest.fixture(scope="module")
def public(public_data):
    return results.load_public(public_data("degenhart-bci").parent)


def test_it_beats_wiener_on_real_recordings(public):
    wiener, best = results.offline_table(public[1], ["wiener", "best"]).to_numpy()
    assert ((best - wiener).reshape(-1, 2).mean(axis=1) > 0).all()


def test_a_label_free_decoder_wins_back_the_real_perturbation(public):
    won_back = results.recovery_table(public[0], seeds=1)["won back %"]
    assert won_back.iloc[0] < 50
    assert won_back.max() > 90


def test_a_channel_that_falls_silent_loses_its_weight_at_the_next_refit():
    subject = Subject.synthetic(32, seed=5)
    recording = evaluate("refit", subject, 150).recording
    decoder = GatedDecoder(goal_directed=True, epochs=1, rehearses=False).fit(recording)
    encoding = decoder.encoding_
    period = recording[: encoding.period]
    features = period.counts * (np.arange(32) >= 8)
    readings = period.counts @ encoding.reader(encoding.slopes, encoding.noise)[0]
    path = np.hstack([period.position, period.velocity, readings])
    weights, _ = encoding.refit(encoding.initial(), features, path)
    assert not weights[:8].any()
    assert encoding.slopes[1:4] @ weights == pytest.approx(np.eye(3), abs=0.1)
