import collections
import dataclasses
import functools
import importlib
import logging
import subprocess
import sys
import uuid

import numba
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import r2_score

from bmigym import Subject
from bmigym.bench import calibrate, evaluate
from bmigym.bench.suites.entrants import Entrant
from bmigym.bench.suites.fingerprints import code_digest, state_digest
from bmigym.bench.suites.report import TIMINGS
from bmigym.bench.suites.run import run_suite
from bmigym.bench.suites.suite import Condition, Suite
from bmigym.decoders import Decoder
from bmigym.sim import BaselineDrift

SUITE = Suite(
    "tiny",
    ["kf"],
    {f"s{seed}": Subject.textbook(24, seed, depth=40) for seed in range(2)},
    (Condition("stable"), Condition("drifted", changes=(BaselineDrift(40),))),
    trials=8,
    runs=2,
    training_trials=40,
    tune=False,
)
MODULE = """
import os
import signal
import numpy as np
from {helper} import GAIN

class Noisy:
    def fit(self, recording):
        with open({log!r}, "a") as log:
            log.write("x")
        if str(os.path.getsize({log!r})) == os.environ.get("KILL_AT_FIT"):
            os.kill(os.getpid(), signal.SIGKILL)
        self.mean = recording.counts.mean(axis=0)
        self.weights = np.linalg.lstsq(recording.counts - self.mean, recording.velocity)[0]

    def step(self, counts, cursor):
        return GAIN * (counts - self.mean) @ self.weights + 0.1 * np.random.randn(len(counts), 2)
"""


class LeastSquares:
    def fit(self, recording):
        self.model = LinearRegression().fit(recording.counts, recording.velocity)
        self.weights, self.bias = self.model.coef_.T, self.model.intercept_

    def step(self, counts, cursor):
        return counts @ self.weights + self.bias


@pytest.fixture
def user_module(tmp_path, monkeypatch, request):
    """The name of a decoder in a module of its own, and the file in which it counts its fits."""
    name, log = f"own_{request.node.originalname}", tmp_path / "fits"
    (tmp_path / f"{name}.py").write_text(MODULE.format(helper=f"{name}_gain", log=str(log)))
    (tmp_path / f"{name}_gain.py").write_text("GAIN = 1.0")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    return f"{name}:Noisy", log


def numbers(report):
    return report.cells.drop(columns=TIMINGS)


def scores(report, decoder):
    return report.cells.query("decoder == @decoder")["acquire_time"].tolist()


def test_a_cell_is_what_calibrate_and_evaluate_give_with_its_seeds():
    suite = dataclasses.replace(SUITE, decoders=["refit"], reference="", tune=True)
    cells = run_suite(suite).cells.query("subject == 's1' and condition == 'stable'")
    assert cells["tuning"].tolist() == ["as calibrated", "gain-tuned"]
    subject = SUITE.subjects["s1"]
    for tune, cell in enumerate(cells.itertuples()):
        decoder = calibrate("refit", subject, cell.calibration_seed, bool(tune), training_trials=40)
        result = evaluate(decoder, subject, 8, cell.evaluation_seed, runs=2)
        assert cell.targets_per_minute == result.summary()["targets_per_minute"]
        assert cell.calibration_trials == 80
        if not tune:
            hand = evaluate(None, subject, 100, cell.evaluation_seed + 2, control="hand").recording
            assert cell.offline_r2 == pytest.approx(r2_score(hand.velocity, decoder.predict(hand)))
            assert 0 < cell.latency <= cell.latency_p99


def test_every_style_of_one_decoder_meets_the_same_data():
    class FromArrays(LeastSquares):
        def fit(self, counts, velocity):
            model = LinearRegression().fit(counts, velocity)
            self.weights, self.bias = model.coef_.T, model.intercept_

    class OwnProtocol(LeastSquares):
        def calibrate(self, session):
            self.fit(session.open_loop_block())

    class LearnsInUse(LeastSquares):
        blocks = 0

        def reset(self, batch):
            self.blocks += 1
            self.weights = self.weights / self.blocks

    styles = [FromArrays, OwnProtocol, LearnsInUse, LinearRegression]
    report = run_suite(SUITE, [LeastSquares, *styles])
    for style in styles:
        assert scores(report, style.__name__) == scores(report, "LeastSquares")
    stable, drifted = report.summary.xs("LeastSquares", level="decoder")["targets_per_minute"]
    assert stable > max(15, drifted)


def test_a_faulty_decoder_fails_its_own_cells_only():
    class Raises:
        def step(self, counts, cursor):
            raise KeyError("oops")

    class Exits(LeastSquares):
        def fit(self, recording):
            sys.exit(3)

    class Greedy(LeastSquares):
        def calibrate(self, session):
            while True:
                session.open_loop_block()

    class NaNAfterDrift(LeastSquares):
        def step(self, counts, cursor):
            self.seen = getattr(self, "seen", 0) + counts
            self.bins = getattr(self, "bins", 0) + 1
            silent = self.bins > 100 and not self.seen.all()
            return super().step(counts, cursor) * (np.nan if silent else 1)

    report = run_suite(SUITE, [Raises, Exits, Greedy, NaNAfterDrift])
    assert scores(report, "kf") == scores(run_suite(SUITE), "kf")
    errors = report.failures.set_index("decoder")
    assert errors["cells"].to_dict() == {"Raises": 4, "Exits": 4, "Greedy": 4, "NaNAfterDrift": 2}
    assert "'oops' (test_suite_run.py, line" in errors.loc["Raises", "error"]
    assert "budget is 80" in errors.loc["Greedy", "error"]
    assert "NaN" in errors.loc["NaNAfterDrift", "error"]
    assert set(
        report.cells.query("decoder == 'NaNAfterDrift'").dropna(subset="error").condition
    ) == {"drifted"}


@pytest.mark.skipif(sys.platform == "win32", reason="It needs SIGKILL.")
def test_a_killed_run_resumes_with_nothing_lost_or_repeated(user_module, tmp_path, monkeypatch):
    source, log = user_module
    (tmp_path / "s.toml").write_text(
        'decoders = ["kf"]\ntune = false\ntrials = 4\nruns = 2\ntraining_trials = 30\n'
        "[[subjects]]\ncount = 4\nchannels = 16"
    )
    monkeypatch.setenv("KILL_AT_FIT", "3")
    script = f"from bmigym.bench.suites.run import run_suite as r; r('s.toml', {source!r}, out='a')"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -9
    monkeypatch.delenv("KILL_AT_FIT")
    resumed = run_suite("s.toml", source, out="a")
    assert log.read_text() == "x" * 5  # Two before the kill, the one it cut short, and two more.
    pd.testing.assert_frame_equal(numbers(resumed), numbers(run_suite("s.toml", source)))
    assert len(pd.read_csv("a/results.csv")) == 8


def test_other_settings_are_refused_and_changed_code_runs_again(user_module, tmp_path, monkeypatch):
    monkeypatch.setattr("bmigym.bench.suites.report.Report.save", lambda *_: None)
    source, log = user_module
    first = run_suite(SUITE, source, out="a")
    longer = dataclasses.replace(SUITE, trials=9)
    with pytest.raises(ValueError, match=r"other settings \(trials\)"):
        run_suite(longer, source, out="a")
    pd.testing.assert_frame_equal(run_suite(SUITE, source, out="a").cells, first.cells)
    assert log.read_text() == "xx"

    module = source.partition(":")[0]
    (tmp_path / f"{module}_gain.py").write_text("GAIN = 0.25")
    for name in (f"{module}_gain", module):
        importlib.reload(sys.modules[name])
    edited = run_suite(SUITE, source, out="a")
    assert scores(edited, "Noisy") != scores(first, "Noisy")
    pd.testing.assert_frame_equal(*(r.cells.query("decoder == 'kf'") for r in (edited, first)))
    assert set(run_suite(longer, out="a", restart=True).cells["trials"]) == {9}


def test_files_that_no_run_made_are_not_overwritten(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(FileExistsError, match="another folder"):
        run_suite(SUITE, out=tmp_path, restart=True)
    assert (tmp_path / "results.csv").read_text() == "mine"


def test_a_module_that_is_imported_late_counts_as_the_decoders_code(tmp_path, monkeypatch):
    (tmp_path / "late_package").mkdir()
    main = "class Decoder:\n    def fit(self, recording):\n        from . import part"
    (tmp_path / "late_package" / "main.py").write_text(main)
    monkeypatch.syspath_prepend(tmp_path)
    digests = []
    for text in ("RIDGE = 1", "RIDGE = 2", "RIDGE = 1"):
        (tmp_path / "late_package" / "part.py").write_text(text)
        digests.append(code_digest(importlib.import_module("late_package.main").Decoder))
    assert digests[0] == digests[2] != digests[1]


def test_new_weights_in_a_file_are_not_mistaken_for_the_old(tmp_path, monkeypatch):
    monkeypatch.setattr("bmigym.bench.suites.report.Report.save", lambda *_: None)

    class Pretrained:
        def __init__(self, channels):
            self.weights = np.load(tmp_path / "weights.npy")[:channels]

        def step(self, counts, cursor):
            return counts @ self.weights

    offline = []
    for weight in (0.0, 0.01):
        np.save(tmp_path / "weights.npy", np.full((30, 2), weight))
        offline.append(run_suite(SUITE, Pretrained, out=tmp_path).cells["offline_r2"].iloc[-1])
    assert offline[1] < offline[0] - 1


def test_settings_from_outside_the_code_are_not_mistaken_either(tmp_path, monkeypatch):
    monkeypatch.setattr("bmigym.bench.suites.report.Report.save", lambda *_: None)
    results = [
        run_suite(SUITE, {"ridge": lambda alpha=alpha: Ridge(alpha)}, out=tmp_path).cells.iloc[-1]
        for alpha in (1, 1e6, 1)
    ]
    assert results[0]["offline_r2"] > 0.5 > results[1]["offline_r2"]
    assert results[0]["latency"] == results[2]["latency"]


@dataclasses.dataclass(slots=True)
class Slotted:
    gain: int


@pytest.mark.parametrize(
    "holding",
    [
        Slotted,
        lambda n: collections.deque(maxlen=n),
        lambda n: functools.partial(np.multiply, n),
        lambda n: lambda counts: n * counts,
        lambda n: lambda counts, gain=n: gain * counts,
        lambda n: Slotted(n).__repr__,
        lambda n: {n, "channel"},
        lambda n: np.array([n, None]),
        lambda n: numba.njit(lambda counts: n * counts),
        lambda n: (n, logging.getLogger(str(uuid.uuid4()))),
        range,
        np.random.default_rng,
    ],
)
def test_a_setting_is_seen_wherever_it_is_held(holding):
    first, again, other = (state_digest({"setting": holding(n)}) for n in (1, 1, 2))
    assert first == again != other


def test_a_subclass_that_adapts_meets_each_condition_as_calibrated():
    class Adapting(Decoder):
        _fit = LeastSquares.fit

        def reset(self, batch):
            pass

        def step(self, counts, cursor):
            self.bias -= 0.01 * (counts @ self.weights + self.bias).mean(axis=0)
            return counts @ self.weights + self.bias

    suite = dataclasses.replace(SUITE, conditions=(*SUITE.conditions, Condition("again")))
    cells = run_suite(suite, [Adapting]).cells.query("decoder == 'Adapting'")
    efficiency = cells.set_index(["condition", "subject"])["path_efficiency"]
    assert efficiency["stable"].any()
    assert efficiency["stable"].equals(efficiency["again"])


def test_processes_and_dask_give_the_same_numbers(user_module):
    distributed = pytest.importorskip("distributed")
    source, _ = user_module
    alone = numbers(run_suite(SUITE, source))
    pd.testing.assert_frame_equal(numbers(run_suite(SUITE, source, jobs=2)), alone)
    with distributed.LocalCluster(
        n_workers=2, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        on_dask = run_suite(SUITE, source, scheduler=cluster.scheduler_address)
        assert cluster.scheduler.n_tasks >= 4
    pd.testing.assert_frame_equal(numbers(on_dask), alone)


def test_entry_points_files_and_saved_decoders(user_module, tmp_path, monkeypatch):
    source, _ = user_module
    metadata = tmp_path / "plugin-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: plugin\nVersion: 1")
    (metadata / "entry_points.txt").write_text(f"[bmigym.decoders]\nplugged = {source}")
    monkeypatch.syspath_prepend(tmp_path)
    calibrate("kf", SUITE.subjects["s0"], training_trials=40).save("saved.npz")
    report = run_suite(SUITE, ["plugged", source.replace(":", ".py:"), "saved.npz"])
    assert scores(report, "plugged") == scores(report, "Noisy")
    saved = report.cells.query("decoder == 'saved.npz' and condition == 'stable'")
    assert saved["calibration_trials"].tolist() == [0, 0]
    assert saved["offline_r2"].iloc[0] > 0.5 > saved["offline_r2"].iloc[1]


@pytest.mark.parametrize(
    ("decoder", "message"),
    [
        ("kalmann", "one of kf"),
        ("absent_module:Decoder", "No module named"),
        ("mine.py", "mine.py:MyDecoder"),
        ("random.py:Random", "change the file's name"),
        (Entrant("kf", options={"position_feedback": True}), "Two decoders"),
        ([3], "not a decoder"),
    ],
)
def test_a_wrong_name_stops_the_run_before_it_starts(decoder, message, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    with pytest.raises(ValueError, match=message):
        run_suite(SUITE, decoder)


def test_torch_modules_are_trained_only_if_they_start_random(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr("bmigym.bench.torch_adapter._UPDATES", 100)

    class Recurrent(torch.nn.Module):
        def __init__(self, channels):
            super().__init__()
            self.readout = torch.nn.Linear(channels, 2)

        def forward(self, counts, state):
            state = self.readout(counts) / 4 + (0 if state is None else 0.7 * state)
            return state, state

    class Sequential(torch.nn.GRU):
        def forward(self, counts):
            return super().forward(counts)[0]

    class OwnStep(torch.nn.Linear):
        def step(self, counts, cursor):
            return self(counts)

    def plain(channels):
        return torch.nn.Linear(channels, 2)

    suite = dataclasses.replace(SUITE, subjects={"s0": SUITE.subjects["s0"]})
    fixed, stepping = torch.nn.Linear(24, 2), OwnStep(24, 2)
    stepping.load_state_dict(fixed.state_dict())

    def doubled(channels):
        return plain(channels).double()

    decoders = [LeastSquares, plain, doubled, Recurrent, fixed, stepping, Sequential(24, 2)]
    cells = run_suite(suite, decoders).cells.groupby("decoder").first()
    offline = cells["offline_r2"]
    assert offline["plain"] == pytest.approx(offline["LeastSquares"], abs=0.05)
    assert offline["doubled"] == pytest.approx(offline["plain"], abs=1e-3)
    assert offline["Recurrent"] > offline["plain"] + 0.1
    assert cells.loc[["plain", "Linear"], "calibration_trials"].tolist() == [40, 0]
    assert offline["OwnStep"] == offline["Linear"]
    assert "mixes the rows" in cells.loc["Sequential", "error"]
