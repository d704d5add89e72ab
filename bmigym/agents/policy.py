"""A trained policy as an agent, or as a decoder."""

import math
import zipfile
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bmigym.agents.network import PolicyNetwork
from bmigym.agents.sb3_model import check_statistics, preprocessing
from bmigym.core.arrays import Array
from bmigym.core.checks import check_positive, import_extra
from bmigym.core.files import PathLike
from bmigym.data.recording import Recording
from bmigym.data.store import Storable
from bmigym.decoders.base import Decoder
from bmigym.envs.cursor import CursorWorld
from bmigym.envs.history import History, Memory
from bmigym.envs.lookup import bare_copies, whole_info, world_of
from bmigym.envs.world import World

_NO_CLIP = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class Policy(Storable):
    """A network, and all that it was trained to expect. It saves as arrays, with no pickle.

    An `MlpPolicy` with tanh or ReLU runs without torch. bmigym never opens SB3's own `.zip` files,
    which can run code.

    Attributes
    ----------
    network : a `PolicyNetwork`, or any other SB3 policy, which runs but does not save.
    size : values in one of the environment's own observations.
    history : what the network sees of them.
    mean, scale, clip : its input is `(history - mean) * scale`, kept within `clip`.
    step_seconds : seconds a step.
    max_speed : m/s for an action of 1, in a cursor task.
    click : whether the action's last entry is a click.
    oldest_first : whether the network sees the history's frames in reverse.
    padding : [size], the frames from before an episode's start; by default its first observation.
    """

    network: Any
    size: int
    history: History
    mean: Array
    scale: Array
    clip: float
    step_seconds: float
    max_speed: float
    click: bool = False
    oldest_first: bool = False
    padding: Array | None = None

    def __post_init__(self) -> None:
        check_positive("step_seconds", self.step_seconds, unit="seconds")
        check_positive("max_speed", self.max_speed, unit="m/s")
        if not self.mean.shape == self.scale.shape == (self.size * self.history.slots,):
            raise ValueError("mean and scale need one value for each that the history holds.")

    @classmethod
    def from_sb3(
        cls,
        model: Any,
        history: History | None = None,
        step_seconds: float | None = None,
        max_speed: float | None = None,
        *,
        normalised: bool | None = None,
        ignore: Collection[type] = (),
    ) -> Self:
        """The deterministic policy of an SB3 model. It acts as the model does, or is refused.

        A model that still has the bmigym environment it learned in needs no further arguments.

        Parameters
        ----------
        model : an SB3 algorithm. Its environment's history, `VecNormalize` and `VecFrameStack`
            become part of the policy. Other wrappers of observations or actions are refused.
        history, step_seconds, max_speed : what it learned with, for a model without its
            environment. `max_speed` is in m/s; give 1 outside the cursor tasks.
        normalised : whether a loaded model learned through `VecNormalize`, where that cannot be
            told from the model.
        ignore : classes of your own wrappers that change neither observations nor actions.

        Returns
        -------
        A copy, which further training does not change.
        """
        env = model.get_env() if hasattr(model, "get_env") else None
        fields: dict[str, Any] = {} if env is None else preprocessing(env, ignore) | _units(env)
        check_statistics(model, env, "mean" in fields, normalised)
        if env is not None:
            fields.setdefault("history", History())
        given = {"history": history, "step_seconds": step_seconds, "max_speed": max_speed}
        for name, value in given.items():
            if value is not None and fields.setdefault(name, value) != value:
                raise ValueError(
                    f"{name} is {value}, but the model's environment has {fields[name]}. "
                    "Leave it out."
                )
        if env is None and None in (step_seconds, max_speed):
            raise ValueError(
                "The model has no environment to say what it learned with. Pass the whole model, "
                "loaded as PPO.load(path, env), or give Policy.from_sb3 its history, step_seconds "
                "and max_speed."
            )
        values = math.prod(model.observation_space.shape)
        ones = np.ones(values, np.float32)
        for name, plain in {"mean": 0 * ones, "scale": ones, "clip": _NO_CLIP}.items():
            fields.setdefault(name, plain)
        fields.setdefault("max_speed", 1.0)
        size, spare = divmod(values, fields.setdefault("history", History()).slots)
        if spare:
            raise ValueError(
                f"The model's observations, of shape {model.observation_space.shape}, cannot be "
                f"{history}. Give the history that it was trained with."
            )
        return cls(_network(model), size, **fields)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read what `save` wrote."""
        _refuse_sb3_archive(path)
        return super().load(path)

    @property
    def actions(self) -> int:
        """The number of values in an action."""
        space = getattr(self.network, "action_space", self.network)
        return int(space.low.size)


def is_sb3_model(candidate: Any) -> bool:
    """Whether it is an SB3 algorithm or policy, or acts like one. This imports nothing."""
    has = [hasattr(candidate, name) for name in ("predict", "observation_space", "step")]
    return has == [True, True, False]


def _network(model: Any) -> Any:
    """The model's network as plain arrays where it has that form, and else a copy of it."""
    if not model.predict.__module__.startswith("stable_baselines3"):
        return model  # Its own `predict` decides what it does.
    actor = getattr(model, "policy", model)
    # `deepcopy` refuses the tensors that a policy keeps from its last forward pass.
    pickler = import_extra("cloudpickle", "learn")
    return PolicyNetwork.from_sb3(actor) or pickler.loads(pickler.dumps(actor))


def _units(env: Any) -> dict[str, Any]:
    """The fields of a `Policy` that say what a step and an action mean in `env`."""
    first, *others = (_world_units(world_of(each)) for each in bare_copies(env))
    if any(other != first for other in others):
        raise ValueError("A policy needs copies with the same bin width, top speed and selection.")
    return first


def _world_units(world: World) -> dict[str, Any]:
    if not isinstance(world, CursorWorld):
        return {"step_seconds": world.step_seconds}
    return {
        "step_seconds": world.step_seconds,
        "max_speed": world.task.max_speed,
        "click": bool(world.loop.clicks),
    }


class _Run:
    """A policy under way in `batch` episodes."""

    def __init__(self, policy: Policy, batch: int) -> None:
        self.policy = policy
        self.memory = Memory(policy.history, batch, policy.size, policy.step_seconds)
        self.state, self.first = None, np.ones(batch, bool)

    def restart(self, mask: Array) -> None:
        self.first = self.first | mask

    def act(self, observations: Array) -> Array:
        policy, memory, batch = self.policy, self.memory, len(self.first)
        if observations.shape != (batch, policy.size):
            raise ValueError(
                f"The observations have shape {observations.shape}, but this policy needs "
                f"{(batch, policy.size)}."
            )
        memory.push(observations)
        if np.count_nonzero(self.first):
            memory.start(observations, self.first)
            if policy.padding is not None:
                memory.slots[self.first, 1:] = policy.padding
        slots = memory.slots[:, ::-1] if policy.oldest_first else memory.slots
        seen = (slots.reshape(batch, -1) - policy.mean) * policy.scale
        actions, self.state = policy.network.predict(
            seen.clip(-policy.clip, policy.clip, out=seen),
            self.state,
            self.first,
            deterministic=True,
        )
        self.first = np.zeros(batch, bool)
        return actions


class PolicyAgent:
    """A policy as an agent in any system.

    Parameters
    ----------
    policy : from `train_policy`, `Policy.from_sb3` or `Policy.load`.
    env : single or vector, and without a history wrapper, since the agent keeps its own.
    """

    def __init__(self, policy: Policy, env: Any) -> None:
        self._env, self._single = env, not hasattr(env, "num_envs")
        prefix = "" if self._single else "single_"
        seen, taken = (
            math.prod(getattr(env, f"{prefix}{name}_space").shape)
            for name in ("observation", "action")
        )
        if seen != policy.size:
            raise ValueError(
                f"The policy takes {policy.size} values a step, but the environment gives "
                f"{seen}. Use the one it learned in, without a history wrapper."
            )
        units = _units(env)
        if taken != policy.actions or units.get("click", False) != policy.click:
            raise ValueError(
                f"The policy's action has {policy.actions} values{', with a click' * policy.click}"
                f", but this environment's has {taken}{', with a click' * units.get('click', 0)}. "
                "Use the settings that it learned with."
            )
        if not math.isclose(units["step_seconds"], policy.step_seconds, rel_tol=1e-4):
            raise ValueError(
                f"The policy learned with steps of {policy.step_seconds:g} s, but here they are "
                f"{units['step_seconds']:g} s. Use the settings that it learned with."
            )
        # The same velocity, whatever the top speed. A click keeps its sign.
        self._scale = policy.max_speed / units.get("max_speed", policy.max_speed)
        self._run = _Run(policy, getattr(env, "num_envs", 1))

    def act(self, observation: Array, info: dict[str, Any]) -> Array:
        """The action for one observation, or for a batch of them."""
        self._run.restart(np.atleast_1d(whole_info(self._env, info)["first"]))
        rows = observation.reshape(1 if self._single else len(observation), -1)
        actions = self._scale * self._run.act(rows)
        return actions[0] if self._single else actions


class PolicyDecoder(Decoder):
    """A `Policy`, or an SB3 model, that learned in a cursor task. It reads the features alone."""

    def __init__(self, policy: Any) -> None:
        self.policy = policy if isinstance(policy, Policy) else Policy.from_sb3(policy)
        self.channels_, self.bin_width_ = self.policy.size, self.policy.step_seconds
        self.centre_ = np.zeros(self.policy.actions - self.policy.click)

    def reset(self, batch: int) -> None:
        self._run = _Run(self.policy, batch)

    def restart(self, rows: Array) -> None:
        """Forget the past in the runs that a mask picks."""
        self._run.restart(rows)

    def step(self, counts: Array, cursor: Array) -> Array:
        return self.policy.max_speed * self._run.act(np.asarray(counts)).astype(np.float64)

    def _fit(self, recording: Recording) -> None:
        raise ValueError("A policy learns from reward, not from a recording. Use train_policy.")


def load_decoder(path: PathLike) -> Decoder:
    """The decoder, or the policy as a decoder, in a file that bmigym saved."""
    _refuse_sb3_archive(path)
    try:
        return PolicyDecoder(Policy.load(path))
    except ValueError:
        return Decoder.load(path)


def _refuse_sb3_archive(path: PathLike) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if "_stable_baselines3_version" in archive.namelist():
                raise ValueError(
                    f"{path} is a Stable-Baselines3 archive. It holds pickles, which can run code, "
                    "so bmigym does not open it. If you trust it, load it yourself and save a safe "
                    'copy: Policy.from_sb3(PPO.load(path, env)).save("policy.npz"), where env '
                    "has every wrapper that it learned through."
                )
