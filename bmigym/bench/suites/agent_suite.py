"""A benchmark of agents in the wrist, micromotion or stimulation environment."""

import dataclasses
import itertools
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import gymnasium as gym
import numpy as np

from bmigym.agents.policy import Policy, PolicyAgent
from bmigym.bench.adapters.seeding import seeded
from bmigym.bench.episodes import Agent, Rollout, rollout
from bmigym.bench.lineup import built_in_agent, settings_for
from bmigym.bench.runner.rows import Row, stage
from bmigym.bench.suites.entrants import Entrant, as_entrants, joined
from bmigym.bench.suites.plan import Measures, check_plan, settings_of
from bmigym.bench.systems import SYSTEMS
from bmigym.core.arrays import Array
from bmigym.core.checks import check_choice, check_count

_MAX_EPISODES = 10_000


@dataclass(frozen=True)
class AgentCondition:
    """A name for some `settings`, which are keywords of `gym.make`."""

    name: str
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class AgentSuite:
    """A benchmark of agents, ranked by their mean reward a step. `load_suite` reads one from TOML.

    Every agent meets the same `episodes` episodes for each subject and condition. Its `info` lacks
    what no experiment could measure, such as the evoked response or the true strain.

    Attributes
    ----------
    system : "wrist", "micromotion" or "stimulation".
    agents : built-in names, saved policies, `"module:Class"` or classes, as a list or by name. A
        class is built as `Class(env)` and has `act(observation, info)`. It gets a single
        environment, or a vector one if it has `vectorized = True`. With `needs`, a dict of
        settings, it is left out of conditions that have others.
    subjects : by name, the keywords of `gym.make` that say who or what is simulated.
    reference : the agent that the others are compared with; by default the first.
    """

    name: str
    system: str
    agents: tuple[Entrant, ...]
    subjects: dict[str, dict[str, Any]] = field(default_factory=lambda: {"default": {}})
    conditions: tuple[AgentCondition, ...] = (AgentCondition("default"),)
    episodes: int = 16
    seed: int = 0
    version: int = 1
    description: str = ""
    reference: str = ""

    def __post_init__(self) -> None:
        check_choice("system", self.system, [name for name in SYSTEMS if name != "cursor"])
        check_count("episodes", self.episodes, 1, _MAX_EPISODES)
        check_count("seed", self.seed, 0)
        agents = as_entrants(self.agents, self.system)
        vars(self).update(agents=agents, conditions=tuple(self.conditions))
        check_plan(self, "agents", self.agents, range(self.episodes))

    @property
    def entrants(self) -> tuple[Entrant, ...]:
        return self.agents

    @property
    def measures(self) -> Measures:
        system = SYSTEMS[self.system]
        scores = ["reward", *system.final_scores, *system.mean_scores, "step_time"]
        return Measures(["condition", "agent"], scores, ["reward"], relative=False)

    def with_decoders(
        self, agents: Iterable[Any] | Mapping[str, Any], *, only: bool = False
    ) -> Self:
        """This suite with more agents; with `only`, with just those and the reference."""
        added = as_entrants(agents, self.system)
        return dataclasses.replace(
            self, agents=joined(self.agents, added, self.reference if only else None)
        )

    def settings(self) -> dict[str, str]:
        """A digest of each setting that results depend on, the agents aside."""
        return settings_of(self)


@dataclass(frozen=True, eq=False)
class AgentJob:
    """One agent's episodes, from seed `first` on, in an environment made with `settings`."""

    entrant: Entrant
    subject_name: str
    condition: str
    settings: dict[str, Any]
    episodes: int
    first: int

    def blank_rows(self) -> list[Row]:
        """A row for each episode."""
        which = {"agent": self.entrant.name, "subject": self.subject_name}
        seeds = range(self.first, self.first + self.episodes)
        return [which | {"condition": self.condition, "seed": seed} for seed in seeds]

    def run(self, found: Any) -> list[Row]:
        return seeded(partial(self._rows, found), self.first)

    def _rows(self, found: Any) -> list[Row]:
        system, rows = SYSTEMS[self.entrant.system], self.blank_rows()
        together = self.entrant.built_in or isinstance(found, Policy)
        together = together or getattr(found, "vectorized", False)
        failure: Row = {}
        with stage(failure):
            make = partial(gym.make_vec, num_envs=self.episodes) if together else gym.make
            env = make(system.environment, **self.settings)
            agent = _Blinded(self._agent(found, env), system.unmeasurable)
        # Copy i of a vector environment is the single one at `seed + i`, so the pairing holds.
        for batch in [rows] if together else [[row] for row in rows]:
            if not failure:
                with stage(failure):
                    started, kept = time.process_time(), system.final_scores | system.mean_scores
                    result = rollout(env, agent, batch[0]["seed"], kept)
                    self._score(batch, result, time.process_time() - started)
        return [row | failure for row in rows]

    def _agent(self, found: Any, env: Any) -> Agent:
        if self.entrant.built_in:
            # Its own seed is past those of the episodes that it is scored on.
            seed = self.first + self.episodes
            return built_in_agent(self.entrant.source, env, seed, **self.entrant.options)
        if isinstance(found, Policy):
            return PolicyAgent(found, env)
        return found(env, **self.entrant.options)

    def _score(self, rows: list[Row], result: Rollout, seconds: float) -> None:
        system = SYSTEMS[self.entrant.system]
        scores = {"reward": np.nanmean(result.rewards, axis=0)}
        scores |= {name: result.final(name) for name in system.final_scores}
        scores |= {name: np.nanmean(result.info[name], axis=0) for name in system.mean_scores}
        for index, row in enumerate(rows):
            row |= {name: float(values[index]) for name, values in scores.items()}
            row["step_time"] = seconds / int(result.lengths.sum())


class _Blinded:
    """An agent whose `info` lacks the `hidden` entries."""

    def __init__(self, agent: Agent, hidden: tuple[str, ...]) -> None:
        self._agent, self._hidden = agent, hidden

    def act(self, observation: Array, info: dict[str, Any]) -> Array:
        shown = {name: value for name, value in info.items() if name not in self._hidden}
        try:
            return self._agent.act(observation, shown)
        except KeyError as error:
            if not error.args or error.args[0] not in self._hidden:
                raise
            raise ValueError(
                f"The agent read info[{error}], which no experiment could measure, so a suite "
                "withholds it. Use the observation."
            ) from error


def agent_jobs(suite: AgentSuite) -> Iterator[AgentJob]:
    """A job for each agent, subject and condition.

    An agent is left out of the conditions that it is not made for, as long as it suits some.
    """
    for entrant in (each.checked() for each in suite.agents):
        jobs = []
        for name, condition in itertools.product(suite.subjects, suite.conditions):
            entropy = np.random.SeedSequence([suite.seed, zlib.crc32(name.encode())])
            first, settings = (
                int(entropy.generate_state(1)[0]),
                suite.subjects[name] | condition.settings,
            )
            jobs.append(AgentJob(entrant, name, condition.name, settings, suite.episodes, first))
        yield from [job for job in jobs if _suits(entrant, job.settings)] or jobs


def _suits(entrant: Entrant, settings: dict[str, Any]) -> bool:
    found = entrant.find()
    if isinstance(found, Policy):
        env = gym.make(SYSTEMS[entrant.system].environment, **settings)
        return (env.observation_space.shape, env.action_space.shape) == (
            (found.size,),
            (found.actions,),
        )
    needs = (
        settings_for(entrant.system, [entrant.source])
        if entrant.built_in
        else getattr(found, "needs", {})
    )
    return all(settings.get(key, value) == value for key, value in needs.items())
