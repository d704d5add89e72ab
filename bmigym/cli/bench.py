"""`bmigym bench`: is a decoder better, by how much, and does it last?"""

import re
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bmigym.cli.app import app
from bmigym.cli.printing import print_table

if TYPE_CHECKING:
    import pandas as pd


@app.command()
def bench(
    suite: Annotated[
        list[str] | None,
        typer.Option(help="quick (the default), standard, drift or a TOML file. May be repeated."),
    ] = None,
    decoder: Annotated[
        list[str] | None,
        typer.Option(
            help="Add a decoder: module:Class, file.py:Class, a saved decoder or policy, or a "
            "built-in or entry-point name. NAME=... names it. May be repeated."
        ),
    ] = None,
    only: Annotated[
        bool, typer.Option("--only", help="Run only the added decoders and the reference.")
    ] = False,
    subject: Annotated[
        list[Path] | None,
        typer.Option(help="A saved subject to use in place of the suite's. May be repeated."),
    ] = None,
    reference: Annotated[
        str | None, typer.Option(help="The decoder that the others are compared with.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The folder for results. [default: results/SUITE]")
    ] = None,
    restart: Annotated[
        bool, typer.Option("--restart", help="Discard the folder's results; do not resume.")
    ] = False,
    jobs: Annotated[int, typer.Option(help="Processes; -1 for one a core.")] = -1,
    scheduler: Annotated[
        str | None, typer.Option(help="The address of a Dask scheduler to run on.")
    ] = None,
    markdown: Annotated[
        Path | None, typer.Option(help="Also put the tables in this Markdown page.")
    ] = None,
    show: Annotated[
        bool, typer.Option("--show", help="Print the suite's TOML, to copy and edit, and stop.")
    ] = False,
) -> None:
    """Score decoders in closed loop, on the same subjects, targets and calibration budget.

    It prints a table and writes results.csv, summary.csv and report.html. Run it again to resume,
    or to add a decoder. The exit status is 1 if any cell failed.
    """
    import dataclasses

    from bmigym.bench.suites import tables
    from bmigym.bench.suites.entrants import Entrant
    from bmigym.bench.suites.files import load_suite, suite_path
    from bmigym.bench.suites.pages import update_markdown
    from bmigym.bench.suites.run import run_suite
    from bmigym.bench.suites.suite import check_distinct
    from bmigym.sim.subject import Subject

    names = suite or ["quick"]
    if show:
        print(*(suite_path(name).read_text("utf-8") for name in names), end="")
        return
    if markdown and markdown.suffix.lower() != ".md":
        raise ValueError(f"--markdown is {markdown}, but must name a .md file.")
    added = [Entrant(source, name) for name, source in map(_name_and_source, decoder or [])]
    check_distinct("subjects", (path.stem for path in subject or []))
    changes: dict = {"reference": reference} if reference else {}
    if subject:
        changes["subjects"] = {path.stem: Subject.load(path) for path in subject}
    suites = [load_suite(name).with_decoders(added) for name in names]
    suites = [dataclasses.replace(each, **changes) for each in suites]
    failed = False
    for chosen in suites:
        folder = (out or Path("results")) / re.sub(r"[^\w-]+", "-", chosen.name)
        folder = out if out and len(suites) == 1 else folder
        report = run_suite(
            chosen,
            added,
            only=only,
            out=folder,
            restart=restart,
            jobs=jobs,
            scheduler=scheduler,
            progress=True,
        )
        title = f"{chosen.name}, version {chosen.version}: {chosen.conditions[0].name}"
        _print_in_parts(tables.leaderboard(report), title)
        if len(chosen.conditions) > 1:
            title = "Targets a minute in each condition" + ", as calibrated / tuned" * chosen.tune
            _print_in_parts(tables.across_conditions(report), title)
        if len(report.failures):
            print_table(report.failures, "Failed cells")
            failed = True
        print(tables.method(report))
        print(f"Wrote report.html, results.csv and summary.csv in {folder}.")
        if markdown:
            update_markdown(report, markdown)
    raise typer.Exit(failed)


def _print_in_parts(table: "pd.DataFrame", title: str) -> None:
    """Columns that a terminal has no room for go below, two at a time, under the names again."""
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else 200
    widths = [3 + max(map(len, [str(name), *cells])) for name, cells in table.items()]
    shown = [0]
    for first in range(1, len(widths), 2):
        pair = list(range(first, min(first + 2, len(widths))))
        if len(shown) > 1 and sum(widths[column] for column in shown + pair) >= room:
            print_table(table.iloc[:, shown], title)
            shown, title = [0], ""
        shown += pair
    print_table(table.iloc[:, shown], title)


def _name_and_source(text: str) -> tuple[str, str]:
    name, equals, source = text.partition("=")
    return (name, source) if equals and not Path(text).exists() else ("", text)
