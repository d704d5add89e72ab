"""What `calibrate` gives: no invented pull, a sensible gain, a click, and shared control."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from scipy.stats import norm

from bmigym import Recording, Subject
from bmigym.agents import DecoderAgent
from bmigym.bench import Session, calibrate, evaluate
from bmigym.bench.training.finishing import with_operator_gain
from bmigym.decoders import (
    Decoder,
    HiddenMarkovClick,
    Oracle,
    make_decoder,
    retune,
    shares_control,
)
from bmigym.decoders.adaptive.target_model import forward_backward
from bmigym.sim import BallisticUser, LatentEncoder, User
from bmigym.sim.tasks import CenterOut, GridSelection

TYPING = {"task": "grid", "selection": "click"}


def summary(decoder, subject, **task):
    return evaluate(decoder, subject, 25, runs=4, record=False, **task).summary()


@pytest.mark.parametrize("name", ["kf", "refit", "fit", "rml"])
@pytest.mark.parametrize("true_pull", [0.0, 1.0])
def test_position_feedback_finds_the_pull_that_there_is(name, true_pull):
    subject = Subject.textbook(baseline=100.0, depth=30.0)
    tuning = subject.population.velocity
    population = type(subject.population)(
        **vars(subject.population) | {"position": true_pull * tuning, "lead": 0.1}
    )
    subject = Subject(population, subject.user)
    fitted = calibrate(name, subject, position_feedback=True).C_[:, 2:] / subject.bin_width
    assert np.linalg.pinv(tuning) @ fitted == pytest.approx(true_pull * np.eye(2), abs=0.25)


@pytest.mark.parametrize(
    "name", ["pva", "ole", "wiener", "velocity-kalman", "rekf", "refit", "fit"]
)
def test_every_classic_decoder_succeeds_as_calibrated(name):
    subject = Subject.synthetic(64, seed=2105, position_tuning=0)
    assert summary(calibrate(name, subject), subject)["success_rate"] >= 0.9


@pytest.mark.parametrize("wrong", [0.2, 5.0])
def test_the_operator_puts_a_wrong_gain_right(wrong):

    subject = Subject.textbook()
    good = calibrate("ole", subject)
    mended = with_operator_gain(retune(good, wrong), Session(subject, CenterOut(), 1))
    times = [summary(d, subject)["acquire_time"] for d in (good, mended, retune(good, wrong))]
    assert times[1] < 1.25 * times[0] < times[2]


def test_a_session_never_records_the_oracle():
    session = Session(Subject.textbook(8), CenterOut(), 0, 5)
    with pytest.raises(TypeError, match="cannot record the oracle"):
        session.closed_loop_block(retune(Oracle(8, 0.05), 2.0, 0.1))


@pytest.mark.parametrize(("user", "closed_loop_runs"), [(BallisticUser(), 2), (User(), 1)])
def test_python_parts_share_a_block_among_runs_unless_the_user_would_learn(user, closed_loop_runs):
    runs = []

    class Counting(LatentEncoder):
        def start(self, rows, keys):
            runs.append(len(rows))
            super().start(rows, keys)

    session = Session(Subject(Counting(32), user), CenterOut(), 0, 40)
    first = session.open_loop_block()
    second = session.closed_loop_block(make_decoder("kalman").fit(first))
    assert runs == [2, closed_loop_runs]
    assert (len(first.trial_starts), len(second.trial_starts), session.spent) == (40, 40, 80)


def env_bins(decoder, subject, trials, **task):
    env = gym.make("bmigym/CenterOut-v0", subject=subject, trials=trials, **task)
    agent, (features, info), bins, done = DecoderAgent(decoder, env), env.reset(seed=0), 0, False
    while not done:
        features, _, *ends, info = env.step(agent.act(features, info))
        bins, done = bins + 1, any(ends)
    return bins


def vector_bins(decoder, subject, trials, **task):
    envs = gym.make_vec("bmigym/CenterOut-v0", 2, subject=subject, trials=trials, **task)
    agent, (features, info) = DecoderAgent(decoder, envs), envs.reset(seed=0)
    for bins in itertools.count(1):
        features, _, *ends, info = envs.step(agent.act(features, info))
        if np.any(ends, axis=0)[0]:
            return bins


@pytest.mark.parametrize("name", ["refit", "mlp"])
@pytest.mark.parametrize("signal", ["counts", "continuous"])
@pytest.mark.parametrize(
    ("dims", "task"), [(1, {}), (3, {}), (5, {}), (2, {"task": "fingers"}), (2, TYPING)]
)
def test_it_controls_every_effector_alike_through_all_three_interfaces(name, signal, dims, task):
    subject = Subject.textbook(64, dims=dims, signal=signal, depth=40.0)
    options = {"updates": 120, "hidden": 32} if name == "mlp" else {}
    decoder = calibrate(name, subject, training_trials=120, options=options, **task)
    result = evaluate(decoder, subject, 12, **task)
    assert result.summary()["success_rate"] > 0.8
    assert env_bins(decoder, subject, 12, **task) == result.steps
    assert vector_bins(decoder, subject, 12, **task) == result.steps


@pytest.mark.parametrize("click", ["hmm", "lda"])
def test_a_click_beats_a_long_dwell_and_survives_saving(click, tmp_path):
    subject = Subject.textbook(64)
    decoder = calibrate("refit", subject, training_trials=200, options={"click": click}, **TYPING)
    decoder.save(tmp_path / "typist.npz")
    typed = summary(Decoder.load(tmp_path / "typist.npz"), subject, **TYPING)
    assert typed == summary(decoder, subject, **TYPING)
    assert typed["bit_rate"] > summary(decoder, subject, task="grid", hold=1.0)["bit_rate"]


def test_the_hidden_markov_click_is_bayes_rule():
    rng, cued = np.random.default_rng(0), np.arange(20_000) % 40 >= 30
    features = (cued + rng.normal(size=len(cued)))[:, None]
    moving = rng.normal(size=(len(cued), 2))
    recording = Recording(features, moving, 0.05, signal="continuous", click=cued)
    model, chance, expected = HiddenMarkovClick().fit(recording), 0.5, []
    for value in features[:200, 0]:
        prior = chance * 0.9 + (1 - chance) / 30
        chance = 1 / (1 + (1 - prior) * norm.pdf(value) / (prior * norm.pdf(value - 1)))
        expected.append(chance)
    odds = np.exp(model.advance(features[:200], np.zeros(1)) + model.threshold_)
    assert odds / (1 + odds) == pytest.approx(expected, abs=0.04)
    with pytest.raises(ValueError, match="Pass click="):
        HiddenMarkovClick().fit(recording.replace(click=None))


def test_forward_backward_is_the_sum_over_all_paths():
    rng = np.random.default_rng(0)
    likelihood, switch, expected = rng.random((5, 3)), rng.random(5), np.zeros((5, 3))
    for path in itertools.product(range(3), repeat=5):
        moves = (1 - switch[1:]) * (np.diff(path) == 0) + switch[1:] / 3
        expected[range(5), path] += moves.prod() * likelihood[range(5), path].prod()
    assert forward_backward(likelihood, switch) == pytest.approx(expected / expected[0].sum())


class Watcher:
    def __init__(self, inner):
        self.reset, self.step, self.seen = inner.reset, inner.step, []

    def observe_task(self, candidates, selected):
        self.seen.append((candidates, selected[0]))


def test_shared_control_tells_candidates_and_selections_in_every_interface():
    subject = Subject.textbook(8)
    plain = calibrate("refit", subject, training_trials=50)
    scored, played = Watcher(plain), Watcher(plain)
    wrapped = retune(played, 1.0, channels=8, bin_width=0.05)
    assert shares_control(wrapped)
    assert not shares_control(retune(plain, 1.0, 0.1))
    trials = evaluate(scored, subject, 30, task="grid").trials[:-1]
    env_bins(wrapped, subject, 30, task="grid")
    for candidates, selected in (zip(*each.seen, strict=True) for each in (scored, played)):
        assert all(np.array_equal(each, GridSelection().layout()) for each in candidates)
        assert sum(selected) == trials["success"].sum() + trials["wrong_target"].sum()
    assert trials["wrong_target"].any()
