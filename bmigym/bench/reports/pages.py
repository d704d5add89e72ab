"""A report as one self-contained HTML page, or as tables in a Markdown page."""

import base64
import io
import re
from pathlib import Path

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from bmigym.bench.reports.sections import contents
from bmigym.bench.suites.results import Results
from bmigym.core.files import PathLike, atomic_path


def html_page(results: Results) -> str:
    """The page. It loads nothing and has no script, and names stay text."""
    method, sections = contents(results)
    templates = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = templates.from_string(Path(__file__).with_name("report.html").read_text("utf-8"))
    versions = {
        name: ", ".join(results.cells[f"{name.lower()}_version"].dropna().unique())
        for name in ("bmigym", "Python", "NumPy", "SciPy", "Numba")
    }
    return template.render(
        suite=results.suite, method=method, sections=sections, embedded=_embedded, versions=versions
    )


def update_markdown(results: Results, path: PathLike) -> None:
    """Put the main tables between the suite's two marker comments, or else at the end."""
    suite, path, (method, sections) = results.suite, Path(path), contents(results)
    start, end = (f"<!-- {word} {_escaped(suite.name)} -->" for word in ("bmigym bench:", "end of"))
    parts = [f"Suite {_escaped(suite.name)}, version {suite.version}. {method}"]
    for section in (each for each in sections if each.brief and not each.detail):
        points = "\n".join(f"- {_escaped(point)}" for point in section.points)
        parts += [f"### {_escaped(section.heading)}", points, _escaped(section.text)]
        for caption, table in section.tables.items():
            parts += [caption and f"{_escaped(caption)}:", _markdown(table)]
    block = "\n\n".join([start, *filter(None, parts), end])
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
    figure.savefig(picture, format="png", dpi=120)
    return f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
