"""Running a suite of any of the four systems."""

from collections.abc import Iterable, Mapping
from typing import Any

from bmigym.bench.runner.schedule import TIMEOUT, Runner
from bmigym.bench.runner.store import open_store
from bmigym.bench.runner.work import Job
from bmigym.bench.suites.agent_suite import AgentSuite, agent_jobs
from bmigym.bench.suites.files import load_suite
from bmigym.bench.suites.jobs import cursor_jobs
from bmigym.bench.suites.report import FILES, Report
from bmigym.bench.suites.suite import Suite
from bmigym.core.files import PathLike


def run_suite(
    suite: Suite | AgentSuite | PathLike = "quick",
    decoders: Iterable[Any] | Mapping[str, Any] = (),
    *,
    only: bool = False,
    out: PathLike | None = None,
    restart: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    timeout: float = TIMEOUT,
    progress: bool = False,
) -> Report:
    """Score a suite's decoders or agents, and yours beside them.

    Results that involve your own code are reused only after an interruption, since nothing can tell
    whether a file that it reads has changed. A first run spends up to a minute of `timeout`
    compiling. An object that cannot be pickled runs unprotected in this process, and so does a
    function with `jobs=1`.

    Each job runs on one thread, with the global generators of Python, NumPy and torch seeded. A
    cluster needs the same bmigym and the modules that you name.

    Parameters
    ----------
    suite : a `Suite` or `AgentSuite`, a built-in one's name, or a TOML file.
    decoders : more decoders or agents, as a list or by name: anything that `calibrate` takes, or
        `Entrant`s.
    only : leave out the suite's own entrants, but for its reference.
    out : a folder for the CSV files and the HTML report, which also keep the entrants of earlier
        runs there. An interrupted run goes on where it stopped, and built-in entrants are not
        scored twice.
    restart : discard what `out` holds.
    jobs : processes; -1 for one a core. Your classes and objects run in a process apart even with
        1, so that a crash fails their own cells alone. With 0 all stays here, as a debugger needs.
    scheduler : the address of a Dask scheduler, whose workers then do the work.
    timeout : seconds that your own code may take over one calibration, tuning or block.
    progress : report progress and failures on standard error.

    Returns
    -------
    The report on the entrants of this run.
    """
    runner = Runner(jobs, scheduler, timeout, progress)
    suite = suite if isinstance(suite, Suite | AgentSuite) else load_suite(suite)
    suite = suite.with_decoders(decoders, only=only)
    planned: list[Job] = list(cursor_jobs(suite) if isinstance(suite, Suite) else agent_jobs(suite))
    with open_store(out, suite.settings(), FILES, restart) as store:
        rows = runner.run(planned, store, suite.name)
        report = Report.of(suite, rows)
        if store:
            earlier = store.other_rows([entrant.name for entrant in suite.entrants])
            (Report.of(suite, rows + earlier) if earlier else report).save(store.folder)
    return report
