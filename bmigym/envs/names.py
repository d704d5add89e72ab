"""Environments by the names that people type."""

import re
from typing import Any

import gymnasium as gym

from bmigym.core.arrays import Array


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
