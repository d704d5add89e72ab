"""A report's tables as text, the same for the terminal, HTML and Markdown."""

import math
from collections.abc import Iterable

import pandas as pd

from bmigym.analysis.intervals import MIN_SUBJECTS
from bmigym.bench.suites.report import HEADLINE, Report


def ranked(report: Report, condition: str | None = None) -> dict[str, pd.DataFrame]:
    """For each tuning, a condition's summary by label, best first. By default, the first one's."""
    summary = report.summary.xs(condition or report.suite.conditions[0].name)
    parts = {tuning: summary.xs(tuning) for tuning in summary.index.unique("tuning")}
    order = next(iter(parts.values()))[HEADLINE].sort_values(ascending=False, kind="stable").index
    labels = {entrant.name: entrant.label for entrant in report.suite.decoders}
    return {
        tuning: part.loc[order].assign(label=order.map(labels)) for tuning, part in parts.items()
    }


def reference_label(report: Report) -> str:
    return next(e.label for e in report.suite.decoders if e.name == report.suite.reference)


def leaderboard(report: Report) -> pd.DataFrame:
    """The first condition in brief."""
    own, *tuned = ranked(report).values()
    versus = f"vs {reference_label(report)}, %"
    columns = {"decoder": own["label"].tolist(), "targets/min": _numbers(own[HEADLINE], 1)}
    columns[versus] = _changes(report, own, HEADLINE)
    for part in tuned:
        columns["gain-tuned"] = _numbers(part[HEADLINE], 1)
        columns[f"tuned {versus}"] = _changes(report, part, HEADLINE)
    columns["offline R²"] = _numbers(own["offline_r2"], 2)
    columns["µs a step"] = _numbers(1e6 * own["latency"], 0)
    return pd.DataFrame(columns)


def details(report: Report, condition: str, tuning: str) -> pd.DataFrame:
    """Every score of one condition at one tuning."""
    part = ranked(report, condition)[tuning]
    versus = f"vs {reference_label(report)}, %"
    columns = {
        "decoder": part["label"].tolist(),
        "targets/min": _bounded(part, HEADLINE, ".1f"),
        versus: _changes(report, part, HEADLINE),
        "last quarter": _numbers(part["late_targets_per_minute"], 1),
        "success, %": _numbers(100 * part["success_rate"], 1),
        "acquire time, s": _numbers(part["acquire_time"], 2),
        f"time {versus}": _changes(report, part, "acquire_time"),
        "path efficiency": _numbers(part["path_efficiency"], 2),
        "Fitts bits/s": _numbers(part["throughput"], 2),
    }
    if part["bit_rate"].notna().any():
        columns["typed bits/s"] = _numbers(part["bit_rate"], 2)
    if part["failed_cells"].any():
        columns["failed cells"] = _numbers(part["failed_cells"], 0)
    return pd.DataFrame(columns)


def costs(report: Report) -> pd.DataFrame:
    """What each decoder spends, and its offline accuracy."""
    own, *_ = ranked(report).values()
    columns = {"decoder": own["label"].tolist(), "offline R²": _numbers(own["offline_r2"], 2)}
    columns["calibration trials"] = _numbers(own["calibration_trials"], 0)
    columns["median µs a step"] = _numbers(1e6 * own["latency"], 0)
    columns["99th percentile"] = _numbers(1e6 * own["latency_p99"], 0)
    return pd.DataFrame(columns)


def score_matrix(report: Report, tuning: str) -> pd.DataFrame:
    """Targets a minute, [decoder, condition], in the leaderboard's order."""
    order = ranked(report)[tuning]
    scores = report.summary[HEADLINE].xs(tuning, level="tuning").unstack("condition")
    names = [condition.name for condition in report.suite.conditions]
    return scores.loc[order.index, names].set_axis(order["label"].rename("decoder"))


def across_conditions(report: Report) -> pd.DataFrame:
    """Targets a minute in every condition: as calibrated, then gain-tuned."""
    own, *tuned = (score_matrix(report, tuning) for tuning in ranked(report))
    texts = [matrix.apply(_numbers, digits=1) for matrix in (own, *tuned)]
    table = texts[0] + " / " + texts[1] if tuned else texts[0]
    return table.rename_axis(columns=None).reset_index(allow_duplicates=True)


def method(report: Report) -> str:
    """How the figures were made, in a few sentences."""
    suite = report.suite
    sentences = [
        f"Means over {_counted(len(suite.subjects), 'simulated subject')}, with "
        f"{_counted(len(suite.seeds), 'seed')} each and {_counted(suite.runs, 'block')} of "
        f"{suite.trials} trials a condition."
    ]
    if len(suite.subjects) >= MIN_SUBJECTS:
        sentences += ["Brackets are 95% bootstrap intervals over subjects, paired for a change."]
    else:
        sentences += [f"Intervals need at least {MIN_SUBJECTS} subjects."]
    if len(report.failures):
        sentences += ["A failed cell counts as if all its trials had failed."]
    return " ".join(sentences)


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _numbers(values: Iterable[float], digits: int) -> list[str]:
    return [f"{value:z.{digits}f}" if math.isfinite(value) else "-" for value in values]


def _bounded(part: pd.DataFrame, name: str, form: str, scale: float = 1) -> list[str]:
    texts = []
    for value, low, high in scale * part[[name, f"{name}_low", f"{name}_high"]].to_numpy():
        bounds = f" [{low:{form}}, {high:{form}}]" if math.isfinite(high - low) else ""
        texts.append(f"{value:{form}}{bounds}" if math.isfinite(value) else "-")
    return texts


def _changes(report: Report, part: pd.DataFrame, name: str) -> list[str]:
    texts = _bounded(part, f"{name}_change", "+z.0f", 100)
    pairs = zip(part.index, texts, strict=True)
    return ["" if decoder == report.suite.reference else text for decoder, text in pairs]
