"""Environments and agents by the names that people type."""

import pkgutil
import re
from collections.abc import Iterable
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from bmigym.agents.decoder import DecoderAgent, OracleAgent
from bmigym.bench.training.calibration import calibrate, tune_decoder
from bmigym.bench.training.protocols import PROTOCOLS, label
from bmigym.bench.training.session import Session
from bmigym.core.arrays import Array
from bmigym.core.checks import check_count
from bmigym.decoders.base import Steppable
from bmigym.decoders.oracle import Oracle
from bmigym.envs.scene_data import system_of

# For each system, name -> (label, "module:class", options). The first is the default.
_AGENTS: dict[str, dict[str, tuple[str, str, dict[str, Any]]]] = {
    "wrist": {
        "online": ("Online identifier", "wrist:OnlineIdentifierAgent", {}),
        "multisine": ("Multisine", "wrist:MultisineAgent", {}),
    },
    "micromotion": {
        "pacing": ("Pacing", "micromotion:PacingAgent", {}),
        "steady": ("Steady", "micromotion:SteadyAgent", {}),
    },
    "stimulation": {
        "inverse": ("Inverse model", "stimulation:InverseModelAgent", {}),
        "open-loop": ("No feedback", "stimulation:InverseModelAgent", {"feedback": False}),
        "fixed": ("Fixed setting", "stimulation:FixedSettingAgent", {}),
    },
}
_CONTROLLERS = {"mpc": "kernel", "mpc-arx": "arx"}  # The identifier that each plans with.
_BASELINES = ("random", "zero")
_DEFAULT_DECODER = "refit"
_WITHOUT_DECODER = {"hand": "Hand control", "observe": "Observation"}


class Agent(Protocol):
    def act(self, observation: Array, info: dict[str, Any]) -> Array: ...


class _Baseline:
    """Uniformly random actions, or zeros."""

    def __init__(self, env: gym.Env[Array, Array], random: bool, seed: int) -> None:
        self.space, self.random = env.action_space, random
        self.space.seed(seed)

    def act(self, observation: Array, info: dict[str, Any]) -> Array:
        return self.space.sample() if self.random else np.zeros(self.space.shape or (), np.float32)


def environment_id(name: str) -> str:
    """The registered id for a name or a part of one, in any letter case.

    >>> environment_id("center-out"), environment_id("wrist")
    ('bmigym/CenterOut-v0', 'bmigym/WristPerturbation-v0')
    """
    specs = {spec.name: spec.id for spec in gym.registry.values() if spec.namespace == "bmigym"}
    wanted = _letters(name).replace("centre", "center")
    found = [id_ for id_ in specs.values() if wanted in _letters(id_)]
    if len(found) != 1:
        raise ValueError(f"The environment is {name!r}, but must be one of {', '.join(specs)}.")
    return found[0]


def system_named(name: str) -> str:
    """The system of the environment of that name, such as "cursor". This does not build it."""
    return str(gym.spec(environment_id(name)).entry_point).partition(":")[0].rpartition(".")[2]


def settings_for(system: str, agents: Iterable[str]) -> dict[str, Any]:
    """What those built-in agents need of their environment."""
    learns = system == "wrist" and "online" in map(str.lower, agents)
    return {"task": "predict"} if learns else {}


def make_environment(name: str, **settings: Any) -> gym.Env[Array, Array]:
    """`gym.make` for `environment_id(name)`, with a ValueError for a setting that it lacks."""
    id_ = environment_id(name)
    try:
        return gym.make(id_, **settings)
    except TypeError as error:
        cause = str(error).partition(" was raised from")[0]
        raise ValueError(f"{id_} cannot take these settings: {cause}") from None


def _letters(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower())


def agent_names(system: str) -> list[str]:
    """The built-in agents of a system, with the default first."""
    if system != "cursor":
        return [*_AGENTS.get(system, {}), *(_CONTROLLERS if system == "wrist" else ()), *_BASELINES]
    return list(dict.fromkeys([_DEFAULT_DECODER, *PROTOCOLS, *_BASELINES]))


def make_agent(
    name: str, env: gym.Env[Array, Array], seed: int = 0, tune: bool = False
) -> tuple[str, Agent]:
    """A label and an agent for `env`.

    `name` is one of `agent_names`, or `module:Class` for a class that is built as `Class(env)`
    and has `act(observation, info)`. A cursor environment also takes any decoder that a benchmark
    does. It is calibrated on the subject and task of `env`, with `seed` and `tune` as `calibrate`.
    """
    world = env.get_wrapper_attr("world")
    system, known = system_of(world), name.lower()
    check_count("seed", seed, 0)
    if system == "cursor" and (control := world.loop.control) != "brain":
        if known != "zero":
            raise ValueError(f"With control={control}, {name} would move nothing. Give no agent.")
        return _WITHOUT_DECODER[control], _Baseline(env, False, seed)
    if known in _BASELINES:
        return known, _Baseline(env, known == "random", seed)
    if system == "wrist" and known in _CONTROLLERS:
        return f"Predictive control, {_CONTROLLERS[known]}", _controller(known, env, seed)
    if known in _AGENTS.get(system, {}):
        title, place, options = _AGENTS[system][known]
        return title, pkgutil.resolve_name(f"bmigym.agents.{place}")(env, **options)
    if system != "cursor" and known.endswith(".npz"):
        from bmigym.agents.policy import Policy, PolicyAgent

        return "Policy", PolicyAgent(Policy.load(name), env)
    decoder: Steppable
    if system == "cursor" and known in PROTOCOLS:
        title, decoder = label(known), calibrate(known, world.subject, seed, task=world.task)
    else:
        from bmigym.bench.suites.entrants import Entrant

        entrant = Entrant(name)
        found: Any = entrant.find() if system == "cursor" or ":" in name else None
        if callable(found) and hasattr(found, "act"):
            return entrant.label, found(env)
        if system != "cursor":
            raise ValueError(
                f"The agent is {name!r}, but must be one of {', '.join(agent_names(system))}, a "
                "policy.npz, or module:Class for a class with act(observation, info)."
            )
        try:
            decoder = entrant.calibrate(found, Session(world.subject, world.task, seed))
        except TypeError as error:
            raise ValueError(f"{name} cannot be used: {error}") from error
        title = entrant.label
    if tune:
        decoder = tune_decoder(decoder, world.subject, seed, task=world.task)
    return title, (OracleAgent if isinstance(decoder, Oracle) else DecoderAgent)(decoder, env)


def _controller(name: str, env: gym.Env[Array, Array], seed: int) -> Agent:
    from bmigym.agents.wrist_control import PredictiveAgent
    from bmigym.bench.wrist_control import calibrate_identifier

    model = calibrate_identifier(
        _CONTROLLERS[name], env.get_wrapper_attr("world").participant, seed
    )
    return PredictiveAgent(model, env, feedback=False)
