"""Whole processes: imports, cold and warm starts, commands, cores and memory."""

import compileall
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
from joblib import Parallel, delayed

import bmigym
from benchmarks.harness import Row, Timing, measure
from benchmarks.peers import NEUROSIM
from bmigym import Subject
from bmigym.bench import calibrate, evaluate

_FIRST_STEP = (
    "import gymnasium as gym; env = gym.make({!r}); env.reset(seed=0);"
    "env.step(env.action_space.sample())"
)
_FLOOR = "importing Gymnasium and Numba alone"


def process(*arguments: str, cache: str | None = None) -> Timing:
    """Python with these arguments, in an empty folder. With an empty `cache` it runs just once."""
    cold = cache is not None and not any(Path(cache).iterdir())
    environment = os.environ | ({"BMIGYM_CACHE_DIR": cache} if cache else {})
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "env": environment, "check": True, "capture_output": True}
        run = partial(subprocess.run, [sys.executable, *arguments], **options)
        return measure(run, memory=False, once=cold)


def limit(seconds: float) -> tuple[Timing, str, float]:
    return Timing(seconds), "the limit that we set", 1


def start_rows() -> Iterator[Row]:
    compileall.compile_dir(bmigym.__path__[0], quiet=1)  # As pip has done for the peer.
    peer = process("-c", "import neurosim")
    yield Row("`import bmigym`", "", process("-c", "import bmigym"), peer, "neurosim")
    yield Row("`bmigym --help`", "", process("-m", "bmigym", "--help"), *limit(0.6))
    for name in ("CenterOut", "WristPerturbation", "Micromotion", "DeepBrainStimulation"):
        script = _FIRST_STEP.format(f"bmigym:bmigym/{name}-v0")
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (process("-c", script, cache=cache) for _ in range(2))
        yield Row(f"{name}, start to first step", "cold cache", cold, *limit(30))
        yield Row(f"{name}, start to first step", "warm cache", warm, *limit(2))
        if name == "CenterOut":
            peer = process("-c", _FIRST_STEP.format(NEUROSIM))
            yield Row(f"{name}, start to first step", "warm cache", warm, peer, "neurosim", 2)
            floor = process("-c", "import gymnasium, numba")
            yield Row(f"{name}, start to first step", "warm cache", warm, floor, _FLOOR)
    with tempfile.TemporaryDirectory() as cache:
        for size in ("cold cache", "warm cache"):
            yield Row("`bmigym demo`", size, process("-m", "bmigym", "demo", cache=cache))
    ours = process("-m", "bmigym", "reproduce", "intention")
    yield Row("`bmigym reproduce intention`", "no file", ours, *limit(180))


def two_cores() -> Row:
    subject = Subject.synthetic(seed=4711)
    block = delayed(partial(evaluate, calibrate("refit", subject), subject, 20_000, record=False))
    one, two = (
        measure(
            lambda jobs=jobs: Parallel(jobs, prefer="threads")(map(block, range(4))), memory=False
        )
        for jobs in (1, 2)
    )
    return Row("`evaluate` on two cores", "4 blocks of 20,000 trials", two, one, "one core")


def long_run(name: str, steps: int = 10_000_000, envs: int = 100) -> Row:
    """The memory column is the growth of the process's resident set over the run."""
    env = gym.make_vec(f"bmigym/{name}-v0", envs)
    env.reset(seed=0)
    action = np.full(env.action_space.shape, 0.1)

    def run(steps: int) -> None:
        for _ in range(steps // envs):
            env.step(action)

    run(steps // 100)
    before = psutil.Process().memory_info().rss
    seconds = measure(partial(run, steps), steps, memory=False, once=True).seconds
    growth = max(psutil.Process().memory_info().rss - before, 0)
    return Row(f"{name}, a step; memory is growth", "10 million steps", Timing(seconds, growth))


def rows() -> Iterator[Row]:
    yield from start_rows()
    yield two_cores()
    for name in ("CenterOut", "WristPerturbation", "Micromotion", "DeepBrainStimulation"):
        yield long_run(name)
