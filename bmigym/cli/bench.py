"""`bmigym bench`: is a decoder better, by how much, and does it last?"""

import re
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bmigym.cli import runner_options as flags
from bmigym.cli.app import app
from bmigym.cli.printing import print_table

if TYPE_CHECKING:
    import pandas as pd

    from bmigym.bench.suites.agent_suite import AgentSuite
    from bmigym.bench.suites.report import Report
    from bmigym.bench.suites.suite import Suite


@app.command()
def bench(
    suite: Annotated[
        list[str] | None,
        typer.Option(
            help="quick (the default), standard, drift, wrist, micromotion, stimulation or a TOML "
            "file. May be repeated."
        ),
    ] = None,
    decoder: Annotated[
        list[str] | None,
        typer.Option(
            help="Add a decoder: module:Class, file.py:Class, a saved decoder or policy, or a "
            "built-in or entry-point name. NAME=... names it. May be repeated."
        ),
    ] = None,
    agent: Annotated[
        list[str] | None,
        typer.Option(
            help="Add an agent to a suite of another system: module:Class, a saved policy or a "
            "built-in name. NAME=... names it. May be repeated."
        ),
    ] = None,
    only: Annotated[
        bool, typer.Option("--only", help="Run only those added and the reference.")
    ] = False,
    subject: Annotated[
        list[Path] | None,
        typer.Option(help="A saved subject to use in place of the suite's. May be repeated."),
    ] = None,
    reference: Annotated[
        str | None, typer.Option(help="The one that the others are compared with.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The folder for results. [default: results/SUITE]")
    ] = None,
    restart: flags.Restart = False,
    jobs: flags.Jobs = -1,
    scheduler: flags.Scheduler = None,
    timeout: flags.Timeout = 600,
    markdown: Annotated[
        Path | None, typer.Option(help="Also put the main tables in this Markdown page.")
    ] = None,
    show: Annotated[
        bool, typer.Option("--show", help="Print the suite's TOML, to copy and edit, and stop.")
    ] = False,
) -> None:
    """Rank decoders or agents in closed loop, on the same subjects, targets and noise.

    It prints the verdicts and writes results.csv, summary.csv and report.html. Run it again to
    resume, or to add a decoder. The exit status is 1 if any cell failed.
    """
    from bmigym.bench.reports.pages import update_markdown
    from bmigym.bench.suites.files import suite_path
    from bmigym.bench.suites.run import run_suite

    names = suite or ["quick"]
    if show:
        print(*(suite_path(name).read_text("utf-8") for name in names), end="")
        return
    if markdown and markdown.suffix.lower() != ".md":
        raise ValueError(f"--markdown is {markdown}, but must name a .md file.")
    suites = [_suite(name, decoder, agent, subject, reference, only) for name in names]
    failed = False
    for chosen in suites:
        folder = (out or Path("results")) / re.sub(r"[^\w-]+", "-", chosen.name)
        folder = out if out and len(suites) == 1 else folder
        report = run_suite(
            chosen,
            out=folder,
            restart=restart,
            jobs=-1 if jobs is None else jobs,
            scheduler=scheduler,
            timeout=timeout,
            progress=True,
        )
        _print_report(report)
        print(f"Wrote report.html, results.csv and summary.csv in {folder}.")
        failed |= bool(len(report.failures))
        if markdown:
            update_markdown(report, markdown)
    raise typer.Exit(failed)


def _suite(
    name: str,
    decoders: list[str] | None,
    agents: list[str] | None,
    subjects: list[Path] | None,
    reference: str | None,
    only: bool,
) -> "Suite | AgentSuite":
    """The suite of that name, as the flags alter it."""
    import dataclasses

    from bmigym.bench.suites.files import load_suite
    from bmigym.bench.suites.plan import check_distinct
    from bmigym.bench.suites.suite import Suite
    from bmigym.sim.subject import Subject

    suite = load_suite(name)
    if isinstance(suite, Suite):
        if agents:
            raise ValueError(f"{suite.name} ranks decoders. Add yours with --decoder, not --agent.")
        if subjects:
            check_distinct("subjects", (path.stem for path in subjects))
            suite = suite.with_subjects({path.stem: Subject.load(path) for path in subjects})
    elif decoders or subjects:
        raise ValueError(
            f"{suite.name} ranks agents. It takes --agent, not --decoder or --subject."
        )
    added = flags.entrants(decoders or agents, suite.system)
    suite = dataclasses.replace(suite.with_decoders(added), reference=reference or suite.reference)
    return suite.with_decoders(added, only=only)


def _print_report(report: "Report") -> None:
    from bmigym.bench.reports.sections import contents

    method, sections = contents(report)
    print(f"Suite {report.suite.name}, version {report.suite.version}. {method}\n")
    for section in (each for each in sections if each.brief):
        print(section.heading, *(f"- {point}" for point in section.points), sep="\n")
        for caption, table in section.tables.items():
            if section.style == "alert":  # Its long errors are folded, and must not be parted.
                print_table(table)
            else:
                _print_in_parts(table, caption)
        print(section.text + "\n" * bool(section.text))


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
