"""A report as one self-contained HTML page, or as tables in a Markdown page."""

import base64
import io
import re
from pathlib import Path

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from bmigym.bench.suites import tables
from bmigym.bench.suites.report import HEADLINE, Report
from bmigym.core.files import PathLike, atomic_path
from bmigym.viz.bench_figures import conditions_figure, scores_figure

MAX_DRAWN = 60  # Decoders or conditions; a picture of more cannot be read.


def html_report(report: Report) -> str:
    """The page. It loads nothing and has no script, and names stay text."""
    suite, first = report.suite, tables.ranked(report)
    pictures = {}
    if len(suite.decoders) <= MAX_DRAWN:
        each_subject = report.by_subject[HEADLINE].xs(suite.conditions[0].name)
        figure = scores_figure(first, each_subject, tables.reference_label(report))
        pictures["scores"] = _embedded(figure)
        if 1 < len(suite.conditions) <= MAX_DRAWN:
            matrices = {tuning: tables.score_matrix(report, tuning) for tuning in first}
            pictures["conditions"] = _embedded(conditions_figure(matrices))
    templates = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = templates.from_string(Path(__file__).with_name("report.html").read_text("utf-8"))
    return template.render(
        suite=suite,
        method=tables.method(report),
        leaderboard=tables.leaderboard(report),
        costs=tables.costs(report),
        failures=report.failures,
        details={
            condition: {tuning: tables.details(report, condition, tuning) for tuning in first}
            for condition in (each.name for each in suite.conditions)
        },
        pictures=pictures,
        versions={
            name: ", ".join(report.cells[f"{name.lower()}_version"].unique())
            for name in ("bmigym", "Python", "NumPy", "SciPy", "Numba")
        },
    )


def update_markdown(report: Report, path: PathLike) -> None:
    """Put the tables between the suite's two marker comments, or at the end if there are none."""
    suite, path = report.suite, Path(path)
    start, end = (f"<!-- {word} {_escaped(suite.name)} -->" for word in ("bmigym bench:", "end of"))
    first = _escaped(suite.conditions[0].name)
    parts = [f"Suite {_escaped(suite.name)}, version {suite.version}. {tables.method(report)}"]
    parts += [f"First condition, {first}:", _markdown(tables.leaderboard(report))]
    if len(suite.conditions) > 1:
        parts += [
            f"Targets a minute in each condition{', as calibrated / gain-tuned' * suite.tune}:"
        ]
        parts += [_markdown(tables.across_conditions(report))]
    if len(report.failures):
        parts += ["Failed cells:", _markdown(report.failures)]
    block = "\n\n".join([start, *parts, end])
    text = path.read_text("utf-8") if path.exists() else ""
    before, started, rest = text.partition(start)
    _, ended, after = rest.partition(end)
    if started and not ended:
        raise ValueError(f"{path} has {start} without {end} after it. Put that back.")
    with atomic_path(path) as temporary:
        page = before + block + after if started else f"{text}\n{block}\n".lstrip("\n")
        temporary.write_text(page, "utf-8")


def _markdown(table: pd.DataFrame) -> str:
    rows = [[_escaped(cell) for cell in row] for row in [table.columns, *table.to_numpy()]]
    rows.insert(1, ["---"] + ["--:"] * (table.shape[1] - 1))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _escaped(text: object) -> str:
    return re.sub(r"([\\`*_|<>&~$]|(?<=\])[(\[])", r"\\\1", " ".join(str(text).split()))


def _embedded(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=144)
    return f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
