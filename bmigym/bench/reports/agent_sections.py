"""What the report on a wrist, micromotion or stimulation suite says, in order."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from bmigym.bench.reports import text
from bmigym.bench.reports.document import MAX_DRAWN, Section
from bmigym.bench.reports.tables import conditions
from bmigym.bench.suites.agent_suite import AgentSuite
from bmigym.bench.suites.results import Results
from bmigym.bench.systems import SYSTEMS
from bmigym.viz.bench_figures import rewards_figure


def method(results: Results, suite: AgentSuite) -> str:
    """How the figures were made, in a few sentences."""
    subjects = len(suite.subjects)
    return (
        f"Means over {text.counted(suite.episodes, 'episode')} a condition"
        + f" for each of {subjects:,} simulated subjects" * (subjects > 1)
        + f", the same for every agent. {text.about_intervals(results, 'episode')}"
    )


def leaderboard(results: Results, condition: str | None = None) -> pd.DataFrame:
    """One condition's scores, best first. By default, the first one's."""
    part, system = _ranked(results, condition), SYSTEMS[results.suite.system]
    difference = text.with_bounds(part, "reward_change", "+z.3f")
    columns = {
        "agent": part["label"].tolist(),
        "reward a step": text.with_bounds(part, "reward", "z.3f"),
        f"less that of {text.reference_label(results)}": text.versus(
            results, part.index, difference
        ),
    }
    for name, label in (system.final_scores | system.mean_scores).items():
        columns[label] = text.numbers(part[name], ".3g")
    columns["µs a step"] = text.numbers(1e6 * part["step_time"], ",.0f")
    return pd.DataFrame(columns)


def sections(results: Results, suite: AgentSuite) -> Iterator[Section]:
    parts = {name: _ranked(results, name) for name in conditions(results)}
    drawn = max(len(results.labels), len(parts)) <= MAX_DRAWN
    figure = partial(rewards_figure, parts, text.reference_label(results))
    yield Section(
        "Verdicts",
        [_verdict(results, name, part) for name, part in parts.items()],
        figures={"The tables below, with their intervals": figure} if drawn else {},
        brief=True,
    )
    for index, name in enumerate(parts):
        table = leaderboard(results, name)
        yield Section(f"Condition: {name}", tables={"": table}, brief=True, detail=index > 0)
    yield Section(
        "Measures",
        [
            f"The reward is that of {SYSTEMS[suite.system].environment}, as a mean over the steps.",
            "The time of a step is processor time for the agent and the environment together. It "
            "depends on the machine, and is lower for agents that act in many episodes at once.",
        ],
    )


def _ranked(results: Results, condition: str | None) -> pd.DataFrame:
    part = results.summary.xs(condition or conditions(results)[0])
    part = part.sort_values("reward", ascending=False, kind="stable")
    return part.assign(label=part.index.map(results.labels))


def _verdict(results: Results, condition: str, part: pd.DataFrame) -> str:
    if part["reward"].isna().all():
        return f"{condition}: no agent finished."
    sentence = f"{condition}: {part['label'].iloc[0]} is first."
    ahead, behind = part["reward_change_low"] > 0, part["reward_change_high"] < 0
    for side, clear in (("ahead of", ahead), ("behind", behind)):
        if clear.any():
            names = "; ".join(part.loc[clear, "label"])
            sentence += f" Clearly {side} {text.reference_label(results)}: {names}."
    return sentence
