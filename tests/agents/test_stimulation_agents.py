import gymnasium as gym
import numpy as np
import pytest

from bmigym.agents.stimulation import FixedSettingAgent, InverseModelAgent
from bmigym.bench.papers.stimulation import compare_stimulation_agents
from bmigym.stim import Lead

ID = "bmigym/DeepBrainStimulation-v0"


def test_feedback_is_what_beats_the_fixed_setting():
    rewards = compare_stimulation_agents(episodes=8, seed=100, steps=8)["reward"]
    assert rewards["inverse model"] > rewards["best fixed setting"] + 0.2
    assert rewards["inverse model"] > rewards["inverse model, no feedback"] + 0.15


def test_no_nearby_or_plain_setting_beats_the_fixed_one():
    env = gym.make_vec(ID, 500, steps=1000)
    observations, info = env.reset(seed=200)
    fixed = FixedSettingAgent(env).act(observations, info)
    rivals = [fixed + nudge for nudge in np.random.default_rng(0).normal(0, 0.05, (8, 8))]
    rings = np.array([0, 1, 1, 1, 1, 1, 1, 0])
    rivals += [np.tile(-size * rings, (500, 1)) for size in (0.1, 0.15, 0.2, 0.3)]
    assert env.step(fixed)[1].mean() > max(env.step(rival)[1].mean() for rival in rivals) - 0.01


def test_the_agent_finds_the_lead_from_observations_alone_in_every_episode():
    env, stranger = gym.make(ID, steps=5), gym.make(ID, steps=5)
    agent = InverseModelAgent(stranger)  # It has no way to the episode's truth.
    for seed in (300, 301):
        observation, info = env.reset(seed=seed)
        for _ in range(5):
            observation, *_, info = env.step(agent.act(observation, {"first": info["first"]}))
        truth = env.unwrapped.world.episodes[0]
        assert np.linalg.norm(agent.estimates[0, :3] - truth["offset"]) < 0.5e-3
        assert agent.estimates[0, 4] == pytest.approx(truth["conductivity"], rel=0.05)


def test_a_vector_agent_acts_as_single_ones_do_across_an_autoreset():
    settings = {"steps": 2, "lead": Lead((1, 1, 1, 1)), "sensor_noise": 0, "roll_error": 0}
    many, one = gym.make_vec(ID, 2, **settings), gym.make(ID, **settings)
    agents = InverseModelAgent(many), InverseModelAgent(one)
    (observations, infos), (observation, info) = many.reset(seed=0), one.reset(seed=1)
    for step in range(5):
        actions, action = agents[0].act(observations, infos), agents[1].act(observation, info)
        np.testing.assert_allclose(actions[1], action, atol=1e-3)
        observations, *_, infos = many.step(actions)
        observation, *_, info = one.reset() if step == 2 else one.step(action)


def test_another_environment_is_refused():
    with pytest.raises(TypeError, match="stimulation environments"):
        InverseModelAgent(gym.make("CartPole-v1"))
