import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from bmigym import Subject
from bmigym.bench.reports.cohort import Cohort
from bmigym.bench.reports.pages import update_markdown
from bmigym.bench.reports.tables import leaderboard
from bmigym.bench.suites.entrants import Entrant
from bmigym.bench.suites.report import Report
from bmigym.bench.suites.suite import Condition, Suite

HOSTILE = "=1+1 <script>$\\x$|"


@pytest.fixture(scope="module")
def report():
    """Subject i scores 10 + i with the reference, and 1.5 times that with the second decoder."""
    decoders = ["refit", Entrant("kf", HOSTILE), "pva", "ole"]
    subjects = {f"s{index}": Subject.synthetic(4) for index in range(6)}
    suite = Suite("made up", decoders, subjects, (Condition("a"), Condition("<b>")), tune=False)
    rows = []
    for index, subject in enumerate(subjects):
        for entrant, factor in zip(suite.decoders, (1, 1.5, 1, 1), strict=True):
            for condition in suite.conditions:
                row = {"decoder": entrant.name, "subject": subject, "seed": 0, "time_limit": 5.0}
                row |= {"condition": condition.name, "tuning": "as calibrated"}
                row |= {
                    f"{n}_version": "1" for n in ("bmigym", "python", "numpy", "scipy", "numba")
                }
                if entrant.name == "ole" or (entrant.name == "pva" and index == 0):
                    rows.append(row | {"error": "<img src=x>"})
                else:
                    rows.append(
                        row | {"targets_per_minute": factor * (10 + index), "acquire_time": 2}
                    )
    return Report.of(suite, rows)


def test_changes_are_paired_and_failures_are_not_dropped(report):
    summary = report.summary.loc["a"].loc["as calibrated"]
    change = summary.filter(like="targets_per_minute_change").loc[HOSTILE]
    assert change.tolist() == pytest.approx([0.5] * 3)
    assert summary.loc["refit", "targets_per_minute_high"] > 13.5
    assert summary.loc["pva", "targets_per_minute"] == pytest.approx(65 / 6)
    assert summary.loc["pva", "acquire_time"] == pytest.approx((5 + 5 * 2) / 6)
    assert np.isnan(summary.loc["ole", "targets_per_minute"])
    assert summary["failed_cells"].tolist() == [0, 0, 1, 6]
    assert leaderboard(report)["decoder"].tolist() == [HOSTILE, "ReFIT", "population vector", "OLE"]
    turned = report.against(HOSTILE).summary.loc[("a", "as calibrated", "refit")]
    assert turned["targets_per_minute_change"] == pytest.approx(-1 / 3)


def test_the_files_are_self_contained_and_names_stay_text(report, tmp_path):
    report.save(tmp_path)
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((tmp_path / "report.html").read_text("utf-8"))
    assert {HOSTILE, "<b>", "<img src=x>"} <= set(texts)
    links = [a.get("src") or a["href"] for _, a in tags if "src" in a or "href" in a]
    assert [link[:15] for link in links] == ["data:image/png;"] * 2
    assert "'" + HOSTILE in set(pd.read_csv(tmp_path / "results.csv")["decoder"])


def test_markdown_tables_are_replaced_in_place(report, tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# Above\n")
    update_markdown(report, page)
    page.write_text(page.read_text("utf-8").replace("12.5", "99.9") + "Below\n", "utf-8")
    update_markdown(report, page)
    text = page.read_text("utf-8")
    assert text.startswith("# Above\n")
    assert text.endswith("Below\n")
    assert (text.count("| ReFIT | 12.5 |"), text.count("99.9")) == (1, 0)
    assert "Verdicts across the cohort" in text
    assert "The first condition" not in text
    assert not re.search(r"(?<!\\)<(script|img|b)", text)


def test_verdicts_say_what_holds_everywhere_and_what_does_not():
    subjects = {f"{group}-{n}": Subject.synthetic(4) for group in "ab" for n in range(3)}
    suite = Suite("cohort", ["refit", "kf", "ole", "fit", "arm"], subjects, tune=False)
    scores = {"refit": (10, 20), "kf": (15, 22), "ole": (20, 10), "fit": (10, 20.5), "arm": (40,)}
    rows = [
        {"decoder": name, "subject": f"{group}-{n}", "seed": 0, "targets_per_minute": score}
        | {"condition": "as on day 0", "tuning": "as calibrated", "control": name == "arm"}
        for name, each in scores.items()
        for group, score in zip("ab", each, strict=False)
        for n in range(3)
    ]
    cohort = Cohort(Report.of(suite, rows))
    assert cohort.verdicts() == [
        "Ahead of ReFIT, and behind in no case: KF (+23%).",
        "Ahead of ReFIT in some cases and behind in others: OLE (+0%).",
        "Level with ReFIT in every case: FIT (+2%).",
        "First of 2 cases: OLE in 1, KF in 1.",
    ]
    table = cohort.table().set_index("decoder")
    assert table.loc["native arm", "vs ReFIT, %"] == "+300"  # Over the subjects that have one.
    assert table.loc["KF"].iloc[-3:].tolist() == ["2 / 0 / 0", "-9", "-25"]  # 37 / 40.5; 15 / 20
    assert cohort.changes_by("group").loc["OLE"].tolist() == [1, -0.5]
