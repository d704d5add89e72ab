"""Closed-loop deep brain stimulation: steer current to a goal from a lead that is misplaced."""

import functools
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from bmigym.core.arrays import Array
from bmigym.core.bound import BoundKernel
from bmigym.core.checks import (
    check_count,
    check_keywords,
    check_number,
    check_positive,
    check_type,
    finite_array,
)
from bmigym.envs.base import WorldEnv, WorldVectorEnv
from bmigym.envs.world import SceneData, World
from bmigym.sim import stimulation as sim
from bmigym.stim.leads.axons import Axons
from bmigym.stim.leads.lead import Lead
from bmigym.stim.leads.passing import PassingFibres
from bmigym.stim.leads.pulses import Limits, PulseTrain
from bmigym.stim.leads.sources import LeadSources

MAX_VOXELS = 2_000_000
_STEP_SECONDS = 0.1
_SENSORS = tuple(
    (x, y, z) for z in (-3e-3, 3e-3) for x, y in ((6e-3, 0), (0, 6e-3), (-6e-3, 0), (0, -6e-3))
)


@dataclass(frozen=True)
class StimulationTask:
    """The keywords of `gym.make`, in SI units. Every default is a modelling assumption.

    Attributes
    ----------
    lead, limits, axons
        The hardware, which is planned to stand upright at the origin, and the tissue's fibres.
    pulse_width, frequency : float
        Of the train whose amplitudes the agent sets.
    position_error, roll_error : float
        Standard deviations of the lead's placement, on each axis and about its own.
    conductivity, goal_radius : tuple of float
        (lowest, highest); drawn log-uniformly and uniformly.
    goal_offset : float
        The goal's centre is within this of the origin on each axis.
    sensors, sensor_noise
        [sensors, 3] positions, and the noise on each reading in V.
    spill_cost, energy_cost : float
        The reward's weights; the second is per watt.
    voxel : float
        The side of the cubes in which activation is counted.
    """

    lead: Lead = field(default_factory=Lead)
    limits: Limits = field(default_factory=Limits)
    axons: Axons = field(default_factory=Axons)
    pulse_width: float = 60e-6
    frequency: float = 130.0
    steps: int = 32
    position_error: float = 1e-3
    roll_error: float = 0.35
    conductivity: tuple[float, float] = (0.1, 0.3)
    goal_offset: float = 1e-3
    goal_radius: tuple[float, float] = (2e-3, 3e-3)
    sensors: tuple[tuple[float, ...], ...] = _SENSORS
    sensor_noise: float = 0.01
    spill_cost: float = 0.5
    energy_cost: float = 500.0
    voxel: float = 0.6e-3

    def __post_init__(self) -> None:
        for name, kind in (("lead", Lead), ("limits", Limits), ("axons", Axons)):
            check_type(name, getattr(self, name), kind, f"Pass a bmigym.stim.{kind.__name__}.")
        if any(self.lead.position) or not np.allclose(self.lead.rotation, np.eye(3)):
            raise ValueError(
                "The lead is planned to stand upright at the origin. Leave its position, "
                "direction and roll as they are, and give the sensors relative to it."
            )
        self.pulses(np.zeros(1))
        check_count("steps", self.steps, 1, 10**9)
        check_number("position_error", self.position_error, 0, 0.01, "m")
        check_number("goal_offset", self.goal_offset, 0, 0.01, "m")
        check_number("roll_error", self.roll_error, 0, np.pi, "radians")
        for name in ("sensor_noise", "spill_cost", "energy_cost"):
            check_number(name, getattr(self, name), 0)
        for name, most, unit in (("conductivity", 10, "S/m"), ("goal_radius", 0.02, "m")):
            ends = finite_array(name, getattr(self, name)).ravel()
            if ends.size not in (1, 2):
                raise ValueError(f"{name} must be one number, or a pair (lowest, highest).")
            check_positive(f"The lowest {name}", ends[0], most, unit)
            check_number(f"The highest {name}", ends[-1], ends[0], most, unit)
            object.__setattr__(self, name, (float(ends[0]), float(ends[-1])))
        check_positive("voxel", self.voxel, self.goal_radius[0] / 2, "m, half the goal's radius")
        sensors = finite_array("sensors", self.sensors)
        if sensors.ndim != 2 or sensors.shape[1] != 3 or not 0 < len(sensors) <= 1024:
            raise ValueError(f"sensors has shape {sensors.shape}, but needs [1 to 1,024, 3].")
        check_number("The furthest sensor", np.abs(sensors).max(), 0, 0.2, "m (1 mm is 1e-3)")
        # The lead's axis stays within a square; its corners are rounded by the lead's radius.
        beyond = (np.abs(sensors[:, :2]) - sim.ERROR_BOUND * self.position_error).clip(0)
        if (struck := np.hypot(*beyond.T) <= self.lead.diameter / 2).any():
            raise ValueError(
                f"A misplaced lead could strike sensor {struck.argmax()}. Move the sensors "
                "further from the z axis, or lower position_error."
            )
        object.__setattr__(self, "sensors", tuple(map(tuple, sensors.tolist())))

    def pulses(self, currents: Array) -> PulseTrain:
        """The train that delivers `currents` [contacts], in A."""
        return PulseTrain(currents, self.pulse_width, self.frequency)


class Anatomy(NamedTuple):
    """What all episodes of a task share, in the lead's frame and for a conductivity of 1 S/m."""

    tables: sim.Tables
    voxels: Array  # [voxels, 3], m
    drives: Array  # [contacts, sites, voxels], per ampere


@functools.lru_cache(maxsize=4)
def anatomy_of(task: StimulationTask) -> Anatomy:
    """The lead's drive in every voxel that it could activate or that a goal could hold."""
    lead, timing = task.lead, task.pulses(np.zeros(1))
    model, cable = LeadSources(lead, np.eye(3)), task.axons.cable(timing.width, timing.recharge)
    # A lone point source activates a sphere. The shaft pushes that out by under a diameter.
    activated = cable.reach(task.limits.total_current, task.conductivity[0]) + lead.diameter
    shift = task.goal_offset + sim.ERROR_BOUND * task.position_error
    half_width = max(activated, np.sqrt(2) * shift + task.goal_radius[1])
    half_height = max(activated + lead.length / 2, shift + task.goal_radius[1])
    counts = np.ceil(np.array([half_width, half_width, half_height]) / task.voxel)
    if (2 * counts).prod() > MAX_VOXELS:
        raise ValueError(
            f"These settings need {(2 * counts).prod():,.0f} voxels, over the limit of "
            f"{MAX_VOXELS:,}. Raise voxel or the lowest conductivity, or lower total_current."
        )
    axes = [(np.arange(-count, count) + 0.5) * task.voxel for count in counts]
    voxels = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 3)
    voxels = voxels[~lead.contains(voxels) & (np.hypot(*voxels[:, :2].T) <= half_width)]
    outer = np.hypot(half_width, half_height)
    drives = PassingFibres(model.potential, lead, cable, lead.diameter / 2, outer).drives(voxels)

    def in_blocks(values: Array, padding: float) -> Array:
        """[..., voxels] as [blocks, ..., BLOCK]."""
        widths = [(0, 0)] * (values.ndim - 1) + [(0, -len(voxels) % sim.BLOCK)]
        padded = np.pad(values.astype(np.float32), widths, constant_values=padding)
        return np.moveaxis(padded.reshape(*values.shape[:-1], -1, sim.BLOCK), -2, 0).copy()

    # Strongest first, so that the step can skip whole blocks that are out of reach.
    order = np.argsort(-np.abs(drives).max(axis=(0, 1)), kind="stable")
    voxels, drives = voxels[order], drives.take(order, axis=2)
    blocks = in_blocks(drives.swapaxes(0, 1), 0)
    tables = sim.Tables(
        sources=np.ascontiguousarray(np.column_stack([model.positions, model.strengths]).T),
        sensors=np.array(task.sensors),
        limits=task.limits.per_contact(lead.areas, task.pulse_width),
        power=timing.duty * (model.resistance + model.resistance.T) / 2,
        voxels=in_blocks(voxels.T, 1.0),  # The padding is a metre from any goal.
        drives=blocks,
        reach=np.abs(blocks).max(axis=3),
        reverse=cable.reverse,
    )
    return Anatomy(tables, voxels, drives)


class StimulationData(SceneData):
    """What the stimulation scene draws."""

    system = "stimulation"

    def __init__(self, world: Any) -> None:
        super().__init__(world)
        task = world.task
        reach = task.goal_offset + 2 * task.position_error + task.goal_radius[1]
        self.fixed = {
            "lead": dict(vars(task.lead)),
            "limits": world.anatomy.tables.limits,
            "axons": dict(vars(task.axons)),
            "pulse_width": task.pulse_width,
            "half_view": max(reach, task.lead.length / 2 + 1.5 * task.lead.diameter),
            "steps": task.steps,
        }

    def read(self, rows: Array, first: Array) -> dict[str, Array]:
        episodes = self.world.episodes[rows]
        return {
            **{name: self.world.info[name][rows] for name in ("coverage", "spill", "power")},
            **{name: episodes[name] for name in ("offset", "roll", "conductivity", "goal_radius")},
            "goal": episodes["goal_from_lead"],
            "currents": self.world.currents[rows],
        }


class StimulationWorld(World):
    """Episodes of `DeepBrainStimulationEnv`.

    Attributes
    ----------
    task, anatomy
        What an agent may know.
    episodes : ndarray
        [batch] records of the truth: `offset`, `roll`, `conductivity`, `goal`, ...
    currents : ndarray
        [batch, contacts], A, as applied after the limits.
    """

    scene_data = StimulationData

    def __init__(self, batch: int, **settings: Any) -> None:
        check_keywords("DeepBrainStimulation", StimulationTask, settings)
        self.task = task = StimulationTask(**settings)
        self.anatomy = anatomy_of(task)
        sensors, contacts = len(task.sensors), task.lead.contacts
        high = np.full(sensors + contacts + 4, sim.OBSERVATION_BOUND, dtype=np.float32)
        high[sensors:-4] = 1
        super().__init__(
            batch, gym.spaces.Box(-high, high), gym.spaces.Box(-1, 1, (contacts,)), _STEP_SECONDS
        )
        self.settings = np.zeros(1, sim.SETTINGS)
        for name in sim.SETTINGS.names or ():
            self.settings[name] = getattr(task.limits if name == "total_current" else task, name)
        self.episodes = np.zeros(batch, sim.EPISODE)
        self.currents = np.zeros((batch, contacts))
        self.info = {"first": np.zeros(batch, dtype=bool)}
        self.info |= {name: np.zeros(batch) for name in ("coverage", "spill", "power")}
        self._state = sim.State(
            settings=self.settings,
            episodes=self.episodes,
            gains=np.zeros((batch, sensors, contacts)),
            currents=self.currents,
            actions=self.actions,
            observations=self.observations,
            rewards=self.rewards,
            truncated=self.truncated,
            **self.info,
        )
        self._advance = BoundKernel(sim.advance_episodes, self.anatomy.tables, self._state)

    def start(self, rows: Array, keys: Array) -> None:
        sim.start_episodes(self.anatomy.tables, self._state, rows, keys)
        for name, values in self.info.items():
            values[rows] = name == "first"

    def advance(self) -> bool:
        ended = self._advance()
        if ended < 0:
            raise self.non_finite_action()
        return ended > 0

    def true_lead(self, row: int = 0) -> Lead:
        """The lead where it really is in one episode."""
        episode = self.episodes[row]
        placement = {"position": episode["offset"], "roll": float(episode["roll"])}
        return Lead(**vars(self.task.lead) | placement)


class DeepBrainStimulationEnv(WorldEnv):
    """Activate a goal region with a directional lead whose true place is unknown.

    ## Task
    The lead is misplaced and turned, and the tissue's conductivity is unknown. The potentials
    that each setting makes at fixed sensors reveal both.

    ## Action
    [contacts] in [-1, 1]: each pulse amplitude as a share of that contact's limit (3 mA, or less
    where charge density binds). Negative is cathodic, which fires axons more readily. All shrink
    together to keep the sum of magnitudes within `limits.total_current`.

    ## Observation
    | Entries | Meaning | Unit |
    |---|---|---|
    | sensors (8) | noisy potential during the last pulse | 0.5 V |
    | contacts (8) | the last currents, as applied | as the action |
    | 3 and 1 | the goal's centre and radius | 2 mm |

    ## Reward
    coverage − spill_cost · spill − energy_cost · power. Coverage and spill are the activated
    volumes inside and outside the goal, over the goal's volume. Power is in watts. `info` has all
    three, and `first`.

    ## Start
    No current flows. The placement, conductivity and goal are drawn afresh.

    ## End
    Truncated after `steps` steps; never terminated.

    ## Arguments
    The fields of `bmigym.envs.StimulationTask`, whose defaults are assumptions.

    ## Source
    The inverse problem of Alvarado et al. (2014), as a control task. It has no clinical validity.

    ## Versions
    v0: first.
    """

    world_type = StimulationWorld


class DeepBrainStimulationVectorEnv(WorldVectorEnv):
    """Many copies of `DeepBrainStimulationEnv` in one compiled call."""

    world_type = StimulationWorld
