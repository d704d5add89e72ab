"""Running a suite: in this process, in several, or on a Dask cluster, with the same numbers."""

import contextlib
import dataclasses
import functools
import itertools
import sys
import uuid
import warnings
from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from bmigym.bench.adapters import can_decode
from bmigym.bench.suites.entrants import Entrant
from bmigym.bench.suites.files import load_suite
from bmigym.bench.suites.fingerprints import code_digest, digest, package_digest, state_digest
from bmigym.bench.suites.jobs import Job, Row, repeatable
from bmigym.bench.suites.report import Report
from bmigym.bench.suites.store import JobStore
from bmigym.bench.suites.suite import Suite
from bmigym.core.checks import check_count, import_extra
from bmigym.core.files import PathLike
from bmigym.core.progress import track
from bmigym.decoders.base import Decoder

MAX_JOBS = 1024
_CONNECT_SECONDS = 15
_PROCESS = uuid.uuid4().hex
_IMPORTED: dict[int, str] = {}


def run_suite(
    suite: Suite | PathLike = "quick",
    decoders: Iterable[Any] | Mapping[str, Any] = (),
    *,
    only: bool = False,
    out: PathLike | None = None,
    restart: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: bool = False,
) -> Report:
    """Score a suite's decoders, and yours beside them.

    Parameters
    ----------
    suite : a `Suite`, a built-in one's name or a TOML file.
    decoders : more decoders, as a list or by name; see `bmigym.bench.suites.entrants.Entrant`.
    only : leave out the suite's own decoders, but for its reference.
    out : a folder for the CSV files and the HTML report. Work that is already there is not done
        again, unless `restart` discards it.
    jobs : processes; -1 for one a core.
    scheduler : the address of a Dask scheduler, whose workers then do the work.
    """
    if jobs != -1:
        check_count("jobs", jobs, 1, MAX_JOBS)
    suite = suite if isinstance(suite, Suite) else load_suite(suite)
    suite = suite.with_decoders(decoders, only=only)
    suite = dataclasses.replace(suite, decoders=tuple(map(_loaded, suite.decoders)))
    identities = {entrant: _identity(suite, entrant) for entrant in suite.decoders}
    planned = {}
    for entrant, subject, seed in itertools.product(suite.decoders, suite.subjects, suite.seeds):
        key = digest(entrant.name, identities[entrant], subject, seed)
        planned[key] = _job(suite, entrant, subject, seed)
    store, done = None, {}
    if out is not None:
        store = JobStore(Path(out), suite.settings() | {"bmigym": package_digest()}, restart)
        done = {key: rows for key in planned if (rows := store.get(key))}
    # The user's decoders come last in a suite, and run first so that their faults show at once.
    pending = {key: job for key, job in reversed(planned.items()) if key not in done}
    warned = set()
    if progress and done:
        print(f"{len(done)} of {len(planned)} calibrations are already in {out}.", file=sys.stderr)
    with contextlib.closing(_completed(pending, jobs, scheduler)) as completed:
        for key, rows in track(
            completed, suite.name, len(pending), show=progress and bool(pending)
        ):
            done[key], name = rows, pending[key].entrant.name
            errors = [row["error"] for row in rows if "error" in row]
            if progress and errors and name not in warned:
                print(f"{name} failed, and the run goes on: {errors[0]}", file=sys.stderr)
                warned.add(name)
            if store and not any(row.get("retry") for row in rows):
                store.put(key, rows)
    report = Report.of(
        suite,
        [
            row
            | {"decoder": job.entrant.name, "subject": job.subject_name, "seed": job.seed}
            | {"decoder_digest": identities[job.entrant]}
            for key, job in planned.items()
            for row in done[key]
        ],
    )
    if out is not None:
        report.save(out)
    return report


def _job(suite: Suite, entrant: Entrant, subject: str, seed: int) -> Job:
    own = {"entrant": entrant, "subject_name": subject, "subject": suite.subjects[subject]}
    shared = [field.name for field in dataclasses.fields(Job) if field.name not in (*own, "seed")]
    return Job(**own, seed=seed, **{name: getattr(suite, name) for name in shared})  # type: ignore[arg-type]


def _loaded(entrant: Entrant) -> Entrant:
    """A saved decoder is read once: workers may not see its file, and training may rewrite it."""
    found = entrant.find()
    return dataclasses.replace(entrant, source=found) if isinstance(found, Decoder) else entrant


def _identity(suite: Suite, entrant: Entrant) -> str:
    """Changes when the decoder does: its code, or settings and weights from anywhere."""
    found = entrant.find()
    if entrant.built_in:
        return digest(entrant.source, state_digest(sorted(entrant.options.items())))
    if not (callable(found) or can_decode(found)):
        raise ValueError(f"{entrant.name} is a {type(found).__name__}, not a decoder or its class.")
    session = _job(suite, entrant, next(iter(suite.subjects)), 0).session(budget=0)
    counts = np.random.default_rng(0).poisson(2, (10, 2, session.channels)).astype(np.float32)

    def probe() -> list[str]:
        parts = []
        # One that must be trained stops at the empty budget. A faulty one fails in its cells.
        with repeatable(0), contextlib.suppress(Exception, SystemExit):
            parts.append(state_digest(entrant.build(found, session)))
            decoder = entrant.calibrate(found, session)
            decoder.reset(2)
            parts.append(state_digest([decoder.step(bin_, np.zeros((2, 2))) for bin_ in counts]))
        return parts

    return digest(code_digest(found), state_digest(entrant.options), _with_torch_seeded(probe))


def _with_torch_seeded(work: Callable[[], list[Any]]) -> list[Any]:
    """Do `work` again if it imported torch, too late for that generator to be seeded."""
    had_torch, result = "torch" in sys.modules, work()
    return work() if "torch" in sys.modules and not had_torch else result


def _completed(pending: dict[str, Job], jobs: int, scheduler: str | None) -> Generator[Any]:
    """Each job's key and rows, as soon as it ends."""
    if not pending:
        return
    entrants = {job.entrant for job in pending.values()}
    codes = {each: code_digest(each.find()) for each in entrants if not each.built_in}
    with contextlib.ExitStack() as stack:
        # joblib takes a worker's import of torch for a leak, and replaces it. Nothing is lost.
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        if scheduler is None:
            jobs = min(joblib.effective_n_jobs(jobs), len(pending))
        else:
            client = stack.enter_context(_dask_client(scheduler))
            stack.enter_context(joblib.parallel_config(backend="dask", client=client))
            jobs = -1
        # joblib reuses its processes while `initargs` stay the same, old modules and all.
        parallel = joblib.Parallel(
            jobs,
            batch_size=1,
            return_as="generator_unordered",
            max_nbytes=None,
            initializer=len,
            initargs=(sorted(codes.values()),),
        )
        work = joblib.delayed(_work)
        try:
            yield from parallel(
                work(key, job, package_digest(), codes.get(job.entrant), _PROCESS)
                for key, job in pending.items()
            )
        except BrokenExecutor:
            raise ChildProcessError(
                "A worker died, from a crash in compiled code or a lack of memory. Finished work "
                "is kept in the output folder: run again to resume, with fewer --jobs."
            ) from None


def _dask_client(address: str) -> Any:
    try:
        return import_extra("distributed", "cluster").Client(address, timeout=_CONNECT_SECONDS)
    except OSError as error:
        raise ConnectionError(
            f"No Dask scheduler answers ({error}). Give the address that `dask scheduler` prints."
        ) from None


def _work(key: str, job: Job, package: str, code: str, sender: str) -> tuple[str, list[Row]]:
    entrant, found = job.entrant, job.entrant.find()
    imported = isinstance(entrant.source, str) and not entrant.built_in and sender != _PROCESS
    if package != package_digest() or (imported and code != _digest_at_import(found)):
        raise ValueError(
            f"A worker has other code than this process, for bmigym or for {entrant.name}. "
            "Install the same on both, and start both again."
        )
    work = functools.partial(job.run, found)
    return key, work() if entrant.built_in else _with_torch_seeded(work)


def _digest_at_import(found: Any) -> str:
    """Editing a file after a worker has imported it does no harm."""
    return _IMPORTED.setdefault(id(found), code_digest(found))
