import gymnasium as gym
import numpy as np
import pytest

from bmigym import Subject
from bmigym.agents import DecoderAgent, OracleAgent
from bmigym.bench import calibrate, evaluate
from bmigym.decoders import FixedLinearDecoder, LinearSystem, retune
from bmigym.decoders.base import as_action

CENTER_OUT = "bmigym/CenterOut-v0"
SUBJECT = Subject.synthetic(50, seed=2007)
REFIT = calibrate("refit", SUBJECT)


class OwnDecoder:
    """Has nothing but `reset` and `step`, and keeps state."""

    def reset(self, batch):
        self.inner = FixedLinearDecoder(REFIT.system_, 0.05)
        self.inner.reset(batch)

    def step(self, counts, cursor):
        return self.inner.step(counts, cursor)


def episode(env, agent, seed):
    counts, info = env.reset(seed=seed)
    seen, rewards, truncated = [], [], False
    while not truncated:
        seen.append(counts)
        counts, reward, _, truncated, info = env.step(agent.act(counts, info))
        rewards.append(reward)
    return np.array(seen), np.array(rewards)


@pytest.mark.parametrize(
    "decoder", [REFIT, OwnDecoder(), retune(OwnDecoder(), 0.9, 0.05, channels=50, bin_width=0.05)]
)
@pytest.mark.parametrize(
    ("name", "task"), [("CenterOut", "center-out"), ("RandomTarget", "random")]
)
def test_every_interface_gives_the_same_counts(decoder, name, task):
    settings = {"subject": SUBJECT, "trials": 4, "max_speed": 0.7}
    env = gym.make(f"bmigym/{name}-v0", **settings)
    agent = DecoderAgent(decoder, env)
    singles = [[episode(env, agent, seed)[0], episode(env, agent, None)[0]] for seed in (7, 8, 9)]
    recording = evaluate(decoder, seed=7, runs=3, task=task, **settings).recording
    assert np.array_equal(recording.counts, np.vstack([first for first, _ in singles]))

    envs = gym.make_vec(f"bmigym/{name}-v0", 3, **settings)
    agent = DecoderAgent(decoder, envs)
    counts, info = envs.reset(seed=7)
    seen = []
    for _ in range(max(len(first) + 1 + len(second) for first, second in singles)):
        seen.append(counts)
        counts, _, _, _, info = envs.step(agent.act(counts, info))
    for row, (first, second) in zip(np.stack(seen, axis=1), singles, strict=True):
        assert np.array_equal(row[: len(first)], first)
        assert np.array_equal(row[len(first) + 1 :][: len(second)], second)


def test_an_agent_also_serves_gymnasiums_own_vector_environment():
    actions = []
    for mode in ("sync", "vector_entry_point"):
        envs = gym.make_vec(CENTER_OUT, 2, mode, subject=SUBJECT)
        actions.append(DecoderAgent(REFIT, envs).act(*envs.reset(seed=0)))
    assert np.array_equal(*actions)


def test_without_tuning_the_counts_say_nothing_of_target_or_cursor():
    untuned = Subject.synthetic(50, depth=0)
    runs = []
    for action, settings in (([1, 0], {}), ([0, -0.1], {"radius": 0.12, "targets": 3})):
        env = gym.make(CENTER_OUT, subject=untuned, **settings)
        env.reset(seed=0)
        runs.append([env.step(action)[0] for _ in range(300)])
    assert np.array_equal(*runs)
    decoder = calibrate("refit", untuned)
    assert evaluate(decoder, untuned, recenter=True).trials.success.mean() < 0.1


def test_rewards_follow_their_formula():
    totals = {}
    for reward in ("sparse", "dense"):
        env = gym.make(CENTER_OUT, subject=SUBJECT, trials=1, reward=reward)
        totals[reward] = episode(env, OracleAgent(calibrate("oracle", SUBJECT), env), 0)[1].sum()
    left = np.hypot(
        *(env.unwrapped.world.info["cursor"][0] - evaluate(REFIT, SUBJECT, 1).recording.target[0])
    )
    assert totals == pytest.approx({"sparse": 1, "dense": 1 + 1 + (0.08 - left) / 0.1})


def test_an_action_is_a_clipped_share_of_max_speed():
    env = gym.make(CENTER_OUT, max_speed=0.5)
    env.reset(seed=0)
    assert env.step([0.5, -7])[4]["cursor"] == pytest.approx([0.0125, -0.025])


def test_decoders_that_do_not_fit_or_that_diverge_are_named():
    with pytest.raises(ValueError, match="50 channels, but here there are 96"):
        DecoderAgent(REFIT, gym.make(CENTER_OUT))
    with pytest.raises(ValueError, match="bin width"):
        evaluate(REFIT, SUBJECT, bin_width=0.02)
    with pytest.raises(TypeError, match="OracleAgent"):
        DecoderAgent(calibrate("oracle", SUBJECT), gym.make(CENTER_OUT, subject=SUBJECT))
    unstable = LinearSystem(**(REFIT.system_._state() | {"transition": 1.2 * np.eye(2)}))
    with pytest.raises(ValueError, match="diverged"):
        evaluate(FixedLinearDecoder(unstable, 0.05), SUBJECT)
    broken = OwnDecoder()
    for output, cause in ((np.full((1, 2), np.nan), "diverged"), (np.zeros(3), "shape")):
        broken.step = lambda counts, cursor, output=output: output
        with pytest.raises(ValueError, match=cause):
            evaluate(broken, SUBJECT)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("CenterOut", [788.0, -0.0017009, 0.21433, -0.025534]),
        ("RandomTarget", [829.0, -0.26181, 0.20221, -0.052819]),
        ("Fingers", [829.0, -0.26449, 0.20872, -0.052652]),
        ("GridSelection", [890.0, -0.22107, -0.15257, -0.037011]),
        ("Fitts", [879.0, -0.13992, -0.14557, -0.029159]),
    ],
)
def test_v0_keeps_its_trajectory(name, expected):
    """The reward goes with the environment's version, and the rest with the default subject."""
    env = gym.make(f"bmigym/{name}-v0")
    env.reset(seed=0)
    steps = [env.step([0.1, -0.05]) for _ in range(12)]
    seen = [sum(step[0].sum() for step in steps), *steps[-1][4]["intent"], steps[-1][1]]
    assert seen == pytest.approx(expected, rel=1e-3)


def test_an_action_is_a_clipped_share_of_the_top_speed_and_the_sign_of_a_click():
    output = np.array([[0.1, -3, 1e-60], [0.5, 0, -1e9]])
    expected = np.float32([[0.2, -1, 1], [1, 0, -1]])
    np.testing.assert_array_equal(as_action(output, 2, 0.5, click=True), expected)
    np.testing.assert_array_equal(as_action(output, 2, 0.5), expected[:, :2])
    with pytest.raises(ValueError, match="diverged"):
        as_action([[0, 0, np.nan]], 1, 0.5, click=True)
