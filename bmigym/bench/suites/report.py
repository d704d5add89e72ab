"""What a suite found, and the files that hold it."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from bmigym.bench.reports.pages import html_page
from bmigym.bench.reports.sections import leaderboard
from bmigym.bench.runner.rows import Row
from bmigym.bench.runner.work import VERSIONS
from bmigym.bench.suites.agent_suite import AgentSuite
from bmigym.bench.suites.results import Results
from bmigym.bench.suites.suite import DECODER_FACTS, EARNED, TIMES, Suite
from bmigym.core.files import PathLike, atomic_path
from bmigym.data.read.tables import write_table

FILES = ("results.csv", "summary.csv", "report.html")
TIMINGS = ["latency", "latency_p99", "calibration_cpu_time"]  # The columns that do not repeat.
_DECODER_COLUMNS = (
    *("decoder", "subject", "seed", "condition", "tuning"),
    *(*EARNED, "bit_rate", *TIMES, "dial_in", *DECODER_FACTS, "calibration_cpu_time"),
    *("gain", "smoothing", "error", "trials", "runs", "practice", "time_limit"),
    *("calibration_seed", "evaluation_seed", "control", "shared_control"),
)


@dataclass(frozen=True, eq=False, repr=False)
class Report(Results):
    """What `run_suite` found. Printing it shows the leaderboard.

    It has the `cells`, `by_subject`, `summary` and `failures` of `Results`.

    A cell is the score of one decoder, subject, seed, condition and tuning. A change from the
    reference is a ratio of means for decoders, and a difference for agents.
    """

    @classmethod
    def of(cls, suite: Suite | AgentSuite, rows: list[Row]) -> Self:
        """The report on some jobs' rows."""
        kind, found = suite.measures.keys[-1], pd.DataFrame(rows)
        agent_columns = (kind, "subject", "seed", "condition", *suite.measures.scores, "error")
        own = _DECODER_COLUMNS if isinstance(suite, Suite) else agent_columns
        made_by = ("decoder_digest", "bmigym_digest", *VERSIONS)
        cells = found.reindex(columns=["suite", "suite_version", *own, "label", *made_by])
        cells = cells.astype({"error": "string", "label": "string"})
        labels = cells[kind].map({entrant.name: entrant.label for entrant in suite.entrants})
        cells = cells.assign(suite=suite.name, suite_version=suite.version)
        cells["label"] = cells["label"].fillna(labels)
        if isinstance(suite, Suite):
            cells = cells.assign(trials=suite.trials, runs=suite.runs, practice=suite.practice)
            cells[["control", "shared_control"]] = cells[["control", "shared_control"]].eq(True)
            cells.loc[cells["shared_control"], "label"] += " (shared control)"
        drawn = (row for row in rows if "movement" in row)
        return cls(suite, cells, {(row[kind], row["subject"]): row["movement"] for row in drawn})

    def __repr__(self) -> str:
        return leaderboard(self).to_string(index=False)

    def against(self, reference: str) -> Self:
        """The same cells, compared with another of the entrants."""
        return dataclasses.replace(self, suite=dataclasses.replace(self.suite, reference=reference))

    def save(self, folder: PathLike) -> None:
        """Write `results.csv`, `summary.csv` and `report.html`."""
        cells, summary, page = (Path(folder) / name for name in FILES)
        write_table(self.cells, cells)
        write_table(self.summary, summary)
        with atomic_path(page) as temporary:
            temporary.write_text(html_page(self), "utf-8")
