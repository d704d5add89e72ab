"""What the report on a cursor suite says, in order."""

from collections.abc import Iterator
from functools import partial

from bmigym.bench.reports import tables
from bmigym.bench.reports.cohort import LEVEL, Cohort
from bmigym.bench.reports.document import MAX_DRAWN, Section
from bmigym.bench.reports.text import about_intervals, counted, reference_label
from bmigym.bench.suites.results import Results
from bmigym.bench.suites.suite import HEADLINE, Suite
from bmigym.viz import bench_figures

_MEASURES = [
    "Targets a minute are successes over all the time spent, holds and failures included. “Last "
    "quarter” counts only the last quarter of each block's trials.",
    "Acquire time runs from the target's onset to the last entry into it. A failed trial counts "
    "as the time limit.",
    "Offline R² is of velocity in a held-out open-loop block, from the counts alone. A decoder "
    "that was refitted in closed loop loses there, as tuning differs between the two.",
    "The time of a step is the wall time of one call for one run. It depends on the machine and "
    "its load; no other figure does.",
    "The native arm, the oracle and the blind sweep are not decoders. The arm's row covers only "
    "subjects whose arm moves. The oracle follows the user's command, free of motor noise. The "
    "blind sweep ignores the neurons and holds each center-out target in turn.",
    "A decoder marked “shared control” was told the candidate targets and each selection, but "
    "never the cued target.",
]


def method(results: Results, suite: Suite) -> str:
    """How the figures were made, in a few sentences."""
    return (
        f"Means over {counted(len(suite.subjects), 'simulated subject')}, with "
        f"{counted(len(suite.seeds), 'session')} each and {counted(suite.runs, 'block')} of "
        f"{suite.trials} trials a condition, after {counted(suite.practice, 'trial')} of practice "
        f"with each decoder. {about_intervals(results, 'session')}"
    )


def sections(results: Results, suite: Suite) -> Iterator[Section]:
    names, first = tables.conditions(results), tables.ranked(results)
    drawn = max(len(results.labels), len(names), len(suite.groups)) <= MAX_DRAWN
    if len(names) * len(suite.groups) > 1 and suite.reference in results.labels:
        yield from _cohort_sections(Cohort(results), suite, drawn)
    summed_up = len(suite.groups) > 1 and suite.reference in results.labels
    each_subject = results.by_subject[HEADLINE].xs(names[0])
    scores = partial(bench_figures.scores_figure, first, each_subject, reference_label(results))
    yield Section(
        f"The first condition: {names[0]}",
        tables={"": tables.leaderboard(results)},
        figures={"That table, with each subject's score": scores} if drawn else {},
        brief=True,
        detail=summed_up,
    )
    if len(names) > 1:
        heading = "Targets a minute in each condition" + ", as calibrated / gain-tuned" * suite.tune
        across = tables.across_conditions(results)
        yield Section(heading, tables={"": across}, brief=True, detail=summed_up)
    if drawn:
        yield from _movement_sections(results, names[0])
    if suite.tune:
        yield Section(
            "Gain / smoothing that tuning chose",
            text="These are medians over subjects, of a factor on the calibrated decoder's "
            "velocity and of a lag in seconds, which cancels lag if it is negative. Tuning is done "
            "for each condition's task, on other seeds and outside the budget of "
            f"{suite.budget:,} calibration trials. It is not done again after a change to the "
            "recording or a later day, so the tuned score can be the lower one there.",
            tables={"": tables.chosen_tuning(results)},
        )
    yield Section("Offline accuracy and cost", tables={"": tables.costs(results)})
    for name in names:
        parts = tables.ranked(results, name).items()
        every = {tuning.capitalize(): tables.details(results, part) for tuning, part in parts}
        yield Section(f"Every score: {name}", tables=every, style="folded")
    yield Section("Measures", _MEASURES)


def _cohort_sections(cohort: Cohort, suite: Suite, drawn: bool) -> Iterator[Section]:
    reference = reference_label(cohort.results)
    yield Section(
        "Verdicts across the cohort",
        cohort.verdicts(),
        f"A case is one group of subjects in one condition, and it is level within {LEVEL:.0%}. "
        f"Cases are judged {cohort.tunings[-1]}. A rate is the mean over subjects of their mean "
        "over conditions. The strongest rival is the best other decoder in each case.",
        {"": cohort.table()},
        brief=True,
    )
    if len(cohort.decoders) > 1:
        changes = {f"by {level}": cohort.changes_by(level) for level in ("group", "condition")}
        heat_maps = partial(bench_figures.changes_figure, changes, reference)
        yield Section(
            "Where they disagree",
            tables={
                "The first decoder in each case, and its lead over the second": cohort.winners()
            },
            figures={f"Each decoder's change from {reference}": heat_maps} if drawn else {},
            brief=len(suite.groups) > 1,
        )


def _movement_sections(results: Results, condition: str) -> Iterator[Section]:
    first, *_ = tables.ranked(results).values()
    for subject in dict.fromkeys(subject for _, subject in results.movements):
        movements = {
            results.labels[name]: results.movements[name, subject]
            for name in first.index
            if (name, subject) in results.movements
        }
        figure = partial(bench_figures.movements_figure, movements, reference_label(results))
        yield Section(
            f"Paths and speed: {subject}",
            text=f"Each decoder as calibrated, in {condition}: two reaches to each target, "
            "and below them the mean speed since the target appeared, with the reference in grey.",
            figures={"Cursor paths and speed profiles": figure},
        )
