"""Running any agent in any of the environments, and keeping what happened."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import pandas as pd

from bmigym.bench.evaluation import Result
from bmigym.bench.lineup import Agent
from bmigym.core.arrays import Array
from bmigym.core.checks import check_count, check_type
from bmigym.core.progress import track
from bmigym.envs.cursor import CursorWorld
from bmigym.envs.lookup import world_of
from bmigym.envs.scene_data import system_of
from bmigym.envs.tape import Tape
from bmigym.viz.episodes import Episodes

MAX_EPISODES = 1_000_000
# Entries of an episode's last `info` that score it.
_FINAL_SCORES = {"micromotion": ("dose",), "stimulation": ("coverage", "spill")}


class Run(NamedTuple):
    """What `run_episodes` gives.

    Attributes
    ----------
    scores : a row an episode: `seed`, `steps`, `total_reward` and the system's own scores.
    episodes : every frame, or None without `record`.
    """

    scores: pd.DataFrame
    episodes: Episodes | None


def run_episodes(
    env: gym.Env[Array, Array],
    agent: Agent,
    episodes: int = 1,
    seed: int = 0,
    *,
    label: str = "",
    record: bool = True,
    progress: bool = False,
) -> Run:
    """Run `episodes` episodes of a single environment. Episode i is reset with `seed + i`."""
    check_count("episodes", episodes, 1, MAX_EPISODES)
    check_count("seed", seed, 0)
    check_type("env", env, gym.Env, "Pass a single environment, from gym.make.")
    world, label = world_of(env), label or type(agent).__name__
    tape, system, rows = Tape(world) if record else None, system_of(world), []
    for episode_seed in track(range(seed, seed + episodes), label, episodes, show=progress):
        observation, info = env.reset(seed=episode_seed)
        if tape:
            tape.after_reset(None, **dict.fromkeys(_forecast(agent, system), np.nan))
        steps, total, trials, ended = 0, 0.0, [], False
        while not ended:
            observation, reward, terminated, truncated, info = env.step(
                agent.act(observation, info)
            )
            steps, total, ended = steps + 1, total + float(reward), terminated or truncated
            if tape:
                tape.after_step(None, **_forecast(agent, system))
            if isinstance(world, CursorWorld) and info["outcome"]:
                trials.append(world.loop.trials[0].copy())
        scores = {name: info[name] for name in _FINAL_SCORES.get(system, ())}
        if isinstance(world, CursorWorld) and trials:
            scores = Result(world.task, None, np.concatenate(trials)[None]).summary()
        rows.append({"seed": episode_seed, "steps": steps, "total_reward": total} | scores)
    return Run(pd.DataFrame(rows), tape.episodes(label) if tape else None)


def _forecast(agent: Any, system: str) -> dict[str, float]:
    """A wrist agent's `prediction` of the EEG sample that its last action brings, if it has one."""
    predicts = system == "wrist" and hasattr(agent, "prediction")
    return {"prediction": float(np.ravel(agent.prediction)[0])} if predicts else {}
