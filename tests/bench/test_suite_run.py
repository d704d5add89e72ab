import dataclasses
import sys

import numpy as np
import pytest
from sklearn.metrics import r2_score

from bmigym import Subject
from bmigym.bench import AgentCondition, AgentSuite, calibrate, evaluate, tune_decoder
from bmigym.bench.suites.entrants import Entrant
from bmigym.bench.suites.run import run_suite
from bmigym.bench.suites.suite import Condition, Suite
from bmigym.decoders import Decoder
from bmigym.sim import BallisticUser, BaselineDrift, LatentEncoder
from bmigym.sim.tasks import make_task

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


class LeastSquares:
    def fit(self, recording):
        inputs = np.c_[recording.counts, np.ones(len(recording))]
        *weights, self.bias = np.linalg.lstsq(inputs, recording.velocity)[0]
        self.weights = np.array(weights)

    def step(self, counts, cursor):
        return counts @ self.weights + self.bias


def scores(report, decoder):
    return report.cells.query("decoder == @decoder")["acquire_time"].tolist()


def test_a_cell_is_what_calibration_practice_and_tuning_for_its_task_give():
    task = make_task(hold=1.0)
    conditions = (Condition("stable"), Condition("long hold", task))
    settings = {"tune": True, "tuning_trials": 24, "practice": 20, "conditions": conditions}
    suite = dataclasses.replace(SUITE, decoders=["refit"], reference="", **settings)
    first, own, _, tuned = run_suite(suite).cells.query("subject == 's1'").itertuples()
    subject, seed = SUITE.subjects["s1"], own.calibration_seed
    decoder = calibrate("refit", subject, seed, training_trials=40)
    skilled = subject.practised(decoder, 20, seed)
    retuned = tune_decoder(decoder, skilled, seed, trials=24, score="targets_per_minute", task=task)
    for cell, used in ((own, decoder), (tuned, retuned)):
        result = evaluate(used, skilled, 8, cell.evaluation_seed, runs=2, task=task)
        assert cell.targets_per_minute == result.summary()["targets_per_minute"]
        assert cell.calibration_trials == 80
    assert (tuned.gain, tuned.smoothing) == tuple(retuned.tuning_.values())
    hand = evaluate(None, subject, 100, first.evaluation_seed + 2, control="hand").recording
    assert first.offline_r2 == pytest.approx(r2_score(hand.velocity, decoder.predict(hand)))
    assert 0 < first.latency <= first.latency_p99


def test_a_cohort_with_other_parts_a_click_and_rows_for_scale(tmp_path):
    class Sharing(LeastSquares):
        def observe_task(self, candidates, selected):
            pass

    subjects = {
        "free-0": SUITE.subjects["s0"],
        "still-0": dataclasses.replace(SUITE.subjects["s1"], open_loop="observe"),
        "other-0": Subject(LatentEncoder(24), BallisticUser()),
    }
    typing = Condition(
        "typing", make_task("grid", selection="click"), calibrate=True, groups="free"
    )
    suite = dataclasses.replace(SUITE, subjects=subjects, conditions=(Condition("reach"), typing))
    report = run_suite(suite, [Sharing, "arm", "blind-sweep"], jobs=0)
    assert report.failures.empty
    cells = report.cells.set_index("decoder")
    assert cells.loc["arm", "subject"].tolist() == ["free-0", "other-0"]
    assert cells.dropna(subset="bit_rate")["subject"].to_dict() == {
        "kf": "free-0",
        "Sharing": "free-0",
    }
    assert report.labels["Sharing"] == "Sharing (shared control)"
    rates = (
        report.by_subject["targets_per_minute"].xs("free-0", level="subject")["reach"].droplevel(0)
    )
    assert rates["arm"] > rates["kf"] > rates["blind-sweep"] > 0
    paths = report.movements["arm", "free-0"]
    assert np.allclose([path[-1] for path in paths["paths"]], paths["targets"], atol=0.024)


def test_one_subject_gets_intervals_over_sessions():
    report = run_suite(SUITE.with_subjects({"mine": SUITE.subjects["s0"]}))
    rates = report.cells.query("condition == 'stable'")["targets_per_minute"]
    low, high = report.summary.iloc[0][["targets_per_minute_low", "targets_per_minute_high"]]
    assert high - low == pytest.approx(2 * 2.365 * rates.sem(), rel=0.2)  # Student's t for 8.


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

    report = run_suite(SUITE, [Raises, Exits, Greedy, NaNAfterDrift], jobs=0)
    assert scores(report, "kf") == scores(run_suite(SUITE), "kf")
    errors = report.failures.set_index("decoder")
    assert errors["cells"].to_dict() == {"Raises": 4, "Exits": 4, "Greedy": 4, "NaNAfterDrift": 2}
    assert "'oops' (test_suite_run.py, line" in errors.loc["Raises", "error"]
    assert "budget is 80" in errors.loc["Greedy", "error"]
    assert "NaN" in errors.loc["NaNAfterDrift", "error"]


def test_a_subclass_that_adapts_meets_each_condition_as_calibrated():
    class Adapting(Decoder):
        _fit = LeastSquares.fit

        def reset(self, batch):
            pass

        def step(self, counts, cursor):
            self.bias -= 0.01 * (counts @ self.weights + self.bias).mean(axis=0)
            return counts @ self.weights + self.bias

    suite = dataclasses.replace(SUITE, conditions=(*SUITE.conditions, Condition("again")))
    cells = run_suite(suite, [Adapting], jobs=0).cells.query("decoder == 'Adapting'")
    efficiency = cells.set_index(["condition", "subject"])["path_efficiency"]
    assert efficiency["stable"].any()
    assert efficiency["stable"].equals(efficiency["again"])


def test_entry_points_files_and_saved_decoders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "entered.py").write_text("from sklearn.linear_model import Ridge")
    metadata = tmp_path / "plugin-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: plugin\nVersion: 1")
    (metadata / "entry_points.txt").write_text("[bmigym.decoders]\nplugged = entered:Ridge")
    calibrate("kf", SUITE.subjects["s0"], training_trials=40).save("saved.npz")
    report = run_suite(SUITE, ["plugged", "entered.py:Ridge", "saved.npz"], jobs=0)
    assert scores(report, "plugged") == scores(report, "Ridge")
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


def test_agents_meet_the_same_episodes_alone_or_together(tmp_path):
    class Still:
        def __init__(self, env):
            self.shape = env.action_space.shape

        def act(self, observation, info):
            assert np.ndim(info["first"]) == getattr(self, "vectorized", 0)
            return np.zeros(self.shape)

    class Together(Still):
        vectorized = True

    class Broken(Still):
        needs = {"task": "predict"}  # noqa: RUF012

        def act(self, observation, info):
            return np.full(self.shape, np.nan)

    conditions = [
        AgentCondition(task, {"task": task, "duration": 0.25}) for task in ("track", "predict")
    ]
    suite = AgentSuite(
        "tiny", "wrist", ["zero", "online", "random"], conditions=conditions, episodes=6
    )
    report = run_suite(suite, [Still, Together, Broken], jobs=0, out=tmp_path)
    rewards = report.cells.pivot(index=["condition", "seed"], columns="agent", values="reward")
    np.testing.assert_allclose(rewards["zero"], rewards["Still"], rtol=1e-12)
    assert rewards["zero"].equals(rewards["Together"])
    tracking = report.summary.loc["track"].index
    assert set(report.labels) - set(tracking) == {"online", "Broken"}
    summary, difference = (
        report.summary.loc["predict"],
        (rewards["random"] - rewards["zero"])["predict"],
    )
    assert summary.loc["random", "reward_change"] == pytest.approx(difference.mean())
    assert summary.loc["random", "reward_change_high"] < 0
    assert np.isnan(summary.loc["Broken", "reward"])
    assert "NaN or infinity" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("system", "truth"), [("wrist", "evoked"), ("micromotion", "dose"), ("stimulation", "coverage")]
)
def test_an_agent_cannot_read_what_only_the_simulation_knows(system, truth):
    class Peeking:
        def __init__(self, env):
            self.shape = env.action_space.shape

        def act(self, observation, info):
            return np.full(self.shape, info[truth])

    cells = run_suite(AgentSuite("tiny", system, [Peeking], episodes=2), jobs=0).cells
    assert cells["error"].str.contains(f"'{truth}'.*withholds").all()
