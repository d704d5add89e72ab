"""A vector environment as Stable-Baselines3's `VecEnv`. It needs the [learn] extra."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper

from bmigym.core.arrays import Array
from bmigym.core.checks import check_type, import_extra
from bmigym.envs.history import History, VectorWithHistory, check_next_step_autoreset

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv
else:
    VecEnv = import_extra("stable_baselines3.common.vec_env", "learn").VecEnv


def make_sb3_env(
    env_id: str, num_envs: int = 64, history: History | None = None, **settings: Any
) -> "SB3VecEnv":
    """`gym.make_vec(env_id, num_envs, **settings)`, with a history if given, ready for SB3."""
    env = gym.make_vec(env_id, num_envs, **settings)
    if history is not None:
        env = VectorWithHistory(env, history.frames, history.traces)
    return SB3VecEnv(env)


class SB3VecEnv(VecEnv):
    """Steps all copies in one call, and restarts those that end within the same step.

    To keep Python out of the step, a copy's dict in `infos` is filled only when its episode ends:
    with its info, `terminal_observation`, `TimeLimit.truncated` and the `episode` record that
    `VecMonitor` would add. `info_keys` names entries to fill at every step, at some cost.

    Attributes
    ----------
    env : the Gymnasium vector environment.
    info : its last step's info, a dict of arrays.
    history : the `History` of its observations.
    """

    def __init__(self, env: VectorEnv[Any, Any, Any], info_keys: Sequence[str] = ()) -> None:
        check_type("env", env, VectorEnv, "Make a vector environment with gym.make_vec.")
        check_next_step_autoreset(env)
        self.env, self.info_keys = env, tuple(info_keys)
        self.info: dict[str, Any] = {}
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)
        self.history = next(
            (layer.history for layer in self._layers() if isinstance(layer, VectorWithHistory)),
            History(),
        )
        self._blank_infos: list[dict[str, Any]] = [{}] * self.num_envs
        self._returns, self._lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, np.int64)
        self._started = time.time()

    def reset(self) -> Array:
        seeds: Any = self._seeds
        observations, self.info = self.env.reset(seed=seeds, options=self._options[0] or None)
        self._reset_seeds()
        self._reset_options()
        self._returns[:] = self._lengths[:] = 0
        self.reset_infos = [_row(self.info, row) for row in range(self.num_envs)]
        return observations

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Array, Array, Array, list[dict[str, Any]]]:
        observations, rewards, terminated, truncated, self.info = self.env.step(self._actions)
        self._returns += rewards
        self._lengths += 1
        dones = terminated | truncated
        infos = list(map(dict.copy, self._blank_infos))
        for key in self.info_keys:
            for info, value in zip(infos, self.info[key], strict=True):
                info[key] = value
        if dones.any():
            last = observations
            observations, first = self.env.reset(options={"reset_mask": dones.copy()})
            seconds = round(time.time() - self._started, 6)
            for row in np.flatnonzero(dones).tolist():
                infos[row] = _row(self.info, row) | {
                    "terminal_observation": last[row].copy(),
                    "TimeLimit.truncated": not terminated[row],
                    "episode": {"r": self._returns[row], "l": self._lengths[row], "t": seconds},
                }
                self.reset_infos[row] = _row(first, row)
            self._returns[dones] = self._lengths[dones] = 0
        return observations, rewards.astype(np.float32), dones, infos

    def close(self) -> None:
        self.env.close()

    def get_images(self) -> Sequence[Any]:
        return self.env.render() or [None] * self.num_envs

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        """The vector environment's attribute, which all copies share."""
        return [getattr(self._owner(attr_name), attr_name)] * self._count(indices)

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        self._require_all(indices)
        setattr(self._owner(attr_name), attr_name, value)

    def env_method(
        self, method_name: str, *arguments: Any, indices: Any = None, **keywords: Any
    ) -> list[Any]:
        """Call the vector environment's method once, for all copies."""
        self._require_all(indices)
        return [self.get_attr(method_name)[0](*arguments, **keywords)] * self.num_envs

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        # SB3's evaluation asks for a Monitor to learn whether `episode` records come.
        found = wrapper_class.__name__ == "Monitor"
        found |= any(isinstance(layer, wrapper_class) for layer in self._layers())
        return [found] * self._count(indices)

    def _layers(self) -> list[Any]:
        layers = [self.env]
        while isinstance(layers[-1], VectorWrapper):
            layers.append(layers[-1].env)
        return layers

    def _owner(self, name: str) -> Any:
        return next((layer for layer in self._layers() if hasattr(layer, name)), self.env.unwrapped)

    def _count(self, indices: Any) -> int:
        return len(list(self._get_indices(indices)))

    def _require_all(self, indices: Any) -> None:
        if self._count(indices) != self.num_envs:
            raise ValueError(
                "The copies share one simulation. Leave out indices to reach them all."
            )


def _row(info: dict[str, Any], row: int) -> dict[str, Any]:
    return {
        key: _row(values, row) if isinstance(values, dict) else values[row]
        for key, values in info.items()
        if not key.startswith("_") and info[f"_{key}"][row]
    }
