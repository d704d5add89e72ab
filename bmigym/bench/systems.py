"""The table of systems, which the runner, the report and the commands read."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class BuiltInAgent:
    """An agent that people ask for by name.

    Attributes
    ----------
    label : its name in tables and figures.
    maker : `module:name` of what is called as `maker(env, **options)`. Only agents that are used
        are imported.
    seeded : whether `maker` also takes `seed`, for a calibration of its own.
    settings : keywords that it needs of its environment.
    """

    label: str
    maker: str
    options: dict[str, Any] = field(default_factory=dict)
    seeded: bool = False
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class System:
    """One of the simulated systems.

    Attributes
    ----------
    environment : the id of its usual environment.
    agents : by name, with the default first. The cursor's agents are the decoders' protocols.
    mean_scores, final_scores : entries of `info` that score an episode, by their mean over its
        steps or by their last value. Each has its label, with any unit.
    unmeasurable : entries of `info` that only a simulation knows, which a suite keeps from agents.
    """

    environment: str
    agents: dict[str, BuiltInAgent] = field(default_factory=dict)
    mean_scores: dict[str, str] = field(default_factory=dict)
    final_scores: dict[str, str] = field(default_factory=dict)
    unmeasurable: tuple[str, ...] = ()


# Agents that every system has, with their labels.
BASELINES = {"random": "random", "zero": "zero"}


def _calibrated_wrist_agent(label: str, job: str, identifier: str) -> BuiltInAgent:
    return BuiltInAgent(
        f"{label}, {identifier}",
        f"bmigym.bench.wrist_control:calibrated_{job}",
        {"identifier": identifier},
        seeded=True,
        settings={"task": "track" if job == "controller" else "predict"},
    )


SYSTEMS = {
    "cursor": System("bmigym/CenterOut-v0"),
    "wrist": System(
        "bmigym/WristPerturbation-v0",
        {
            "online": BuiltInAgent(
                "Online identifier",
                "bmigym.agents.wrist:OnlineIdentifierAgent",
                settings={"task": "predict"},
            ),
            "multisine": BuiltInAgent("Multisine", "bmigym.agents.wrist:MultisineAgent"),
            "mpc": _calibrated_wrist_agent("Predictive control", "controller", "kernel"),
            "mpc-arx": _calibrated_wrist_agent("Predictive control", "controller", "arx"),
            "model": _calibrated_wrist_agent("Fitted model", "predictor", "kernel"),
            "model-arx": _calibrated_wrist_agent("Fitted model", "predictor", "arx"),
        },
        unmeasurable=("evoked",),
    ),
    "micromotion": System(
        "bmigym/Micromotion-v0",
        {
            "pacing": BuiltInAgent("Pacing", "bmigym.agents.micromotion:PacingAgent"),
            "steady": BuiltInAgent("Steady", "bmigym.agents.micromotion:SteadyAgent"),
        },
        mean_scores={"alarm": "share of time in alarm"},
        final_scores={"dose": "dose, strain × s"},
        unmeasurable=("displacement", "exposure", "dose"),
    ),
    "stimulation": System(
        "bmigym/DeepBrainStimulation-v0",
        {
            "inverse": BuiltInAgent("Inverse model", "bmigym.agents.stimulation:InverseModelAgent"),
            "open-loop": BuiltInAgent(
                "No feedback", "bmigym.agents.stimulation:InverseModelAgent", {"feedback": False}
            ),
            "fixed": BuiltInAgent("Fixed setting", "bmigym.agents.stimulation:FixedSettingAgent"),
        },
        mean_scores={"power": "power, W"},
        final_scores={"coverage": "coverage", "spill": "spill"},
        unmeasurable=("coverage", "spill"),
    ),
}
