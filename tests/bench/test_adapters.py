import pickle

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from bmigym import Subject
from bmigym.bench import FalconDecoder, Suite, calibrate, evaluate, run_suite

SUBJECT = Subject.textbook(24, depth=40)
SHORT = {"training_trials": 40}


class LeastSquares:
    def fit(self, recording):
        self.model = LinearRegression().fit(recording.counts, recording.velocity)

    def step(self, counts, cursor):
        return counts @ self.model.coef_.T + self.model.intercept_


def rate(decoder, subject=SUBJECT, runs=3, **task):
    return evaluate(decoder, subject, 8, runs=runs, **task).summary()["targets_per_minute"]


def test_every_form_of_one_decoder_meets_the_same_data():
    class OwnProtocol(LeastSquares):
        def calibrate(self, session):
            self.fit(session.open_loop_block())

    class LearnsInUse(LeastSquares):
        blocks = 0

        def reset(self, batch):
            self.blocks += 1
            self.model.coef_ /= self.blocks

    expected = rate(calibrate(LeastSquares, SUBJECT, **SHORT))
    assert expected > 15
    forms = OwnProtocol, LearnsInUse, LeastSquares(), LinearRegression, lambda: LeastSquares()
    for form in (*forms, "sklearn.linear_model:LinearRegression"):
        decoder = calibrate(form, SUBJECT, **SHORT)
        assert rate(decoder) == rate(decoder) == expected


def test_evaluate_calibrates_a_name_or_a_class_and_runs_an_object_as_it_is():
    assert rate("ole") == rate(calibrate("ole", SUBJECT))
    decoder = calibrate(LeastSquares, SUBJECT)
    assert rate(LeastSquares) == rate(decoder) == rate(decoder.decoder) == rate(decoder.model)
    with pytest.raises(TypeError, match="not a decoder"):
        evaluate(3, SUBJECT)


@pytest.mark.parametrize("dims", [1, 3])
def test_a_users_decoder_gets_the_shape_and_a_click_unless_it_has_one(dims):
    class NeverClicks(LeastSquares):
        def __init__(self, dims):
            self.dims = dims

        def step(self, counts, cursor):
            assert cursor.shape[1] == self.dims
            return np.c_[super().step(counts, cursor), -np.ones(len(counts))]

    subject, task = Subject.textbook(64, depth=40, dims=dims), {"selection": "click"}
    assert rate(calibrate(LinearRegression, subject, **SHORT, **task), subject, 1, **task) > 10
    assert rate(calibrate(NeverClicks, subject, **SHORT, **task), subject, **task) == 0


@pytest.fixture
def torch(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr("bmigym.bench.adapters.torch_modules._UPDATES", 100)
    return torch


@pytest.fixture
def readout(torch):
    """A trained linear module."""
    model, module = calibrate(LeastSquares, SUBJECT, **SHORT).model, torch.nn.Linear(24, 2)
    weights = {"weight": torch.tensor(model.coef_), "bias": torch.tensor(model.intercept_)}
    module.load_state_dict(weights)
    return module


def test_a_module_is_built_once_and_trained_only_if_its_weights_are_random(torch, readout):
    built = []

    class Recurrent(torch.nn.Module):
        def __init__(self, channels):
            super().__init__()
            built.append(self)
            self.readout = torch.nn.Linear(channels, 2)

        def forward(self, counts, hidden):
            hidden = self.readout(counts) / 4 + (0 if hidden is None else 0.7 * hidden)
            return hidden, hidden

    class Loaded(torch.nn.Linear):
        def __init__(self):
            super().__init__(24, 2)
            self.load_state_dict(readout.state_dict())

    class OwnStep(Loaded):
        def step(self, counts, cursor):
            return self(counts)

    class Sequential(torch.nn.GRU):
        def forward(self, counts):
            return super().forward(counts)[0]

    def halved(channels, dims):
        return torch.nn.Linear(channels, dims).bfloat16()

    def traced(channels):
        return torch.jit.trace(torch.nn.Linear(channels, 2), torch.zeros(1, channels))

    decoders = [
        LeastSquares,
        halved,
        traced,
        Recurrent,
        readout,
        Loaded,
        OwnStep,
        Sequential(24, 2),
    ]
    suite = Suite("s", decoders, {"s": SUBJECT}, trials=4, runs=2, tune=False, **SHORT)
    cells = run_suite(suite, jobs=0).cells.set_index("decoder")
    offline = cells["offline_r2"]
    assert offline[["halved", "traced"]].tolist() == pytest.approx(
        [offline["LeastSquares"]] * 2, abs=0.05
    )
    assert offline["Recurrent"] > offline["halved"] + 0.05
    assert len(built) == 1
    assert cells["calibration_trials"].tolist() == [40] * 4 + [0] * 4
    assert offline["OwnStep"] == offline["Loaded"] == offline["Linear"]
    assert "mixes the rows" in cells.loc["Sequential", "error"]


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_ordinary_forms_of_a_module_act_alike(torch, readout):
    class Masked(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.readout = readout

        def forward(self, x, mask=None):
            return self.readout(x if mask is None else mask * x)

    example, any_batch = (torch.zeros(2, 24),), ({0: torch.export.Dim("runs")},)
    forms = [
        Masked(),
        torch.compile(Masked()),
        torch.jit.trace(readout, example),
        torch.export.export(readout, example),
        torch.export.export(readout, example, dynamic_shapes=any_batch).module(),
    ]
    expected = rate(readout)
    assert expected > 15
    for form in forms:
        assert rate(form) == rate(calibrate(form, SUBJECT)) == pytest.approx(expected, rel=0.01)
    assert rate(readout.bfloat16()) == pytest.approx(expected, rel=0.2)


def test_a_falcon_decoder_is_scored_unchanged():
    reason = "falcon-challenge is not installed"
    interface = pytest.importorskip("falcon_challenge.interface", reason=reason)
    model = calibrate(LeastSquares, SUBJECT, **SHORT).model

    class Smoothing(interface.BCIDecoder):
        """As FALCON's own examples are: buffers of a fixed batch, and tags that are files."""

        def __init__(self, task_config, batch_size=1):
            super().__init__(task_config, batch_size)
            self.rates = np.zeros((batch_size, task_config.n_channels))
            assert (task_config.out_dim, task_config.bin_size_ms) == (2, 50)

        def reset(self, dataset_tags):
            self.tags = [self._task_config.hash_dataset(tag.stem) for tag in dataset_tags]
            self.rates[:] = 0

        def predict(self, neural_observations):
            self.rates += 0.5 * (neural_observations - self.rates)
            return self.rates @ model.coef_.T + model.intercept_

    class Native:
        def reset(self, runs):
            self.rates = 0

        def step(self, counts, cursor):
            self.rates += 0.5 * (counts.astype(float) - self.rates)
            return self.rates @ model.coef_.T + model.intercept_

    built = calibrate(Smoothing, SUBJECT).decoder.decoder
    assert isinstance(built._task_config, interface.FalconConfig)
    assert rate(Smoothing, runs=6) == rate(built, runs=6) == rate(Native(), runs=6) > 15
    assert built.tags == ["Run1_20201019"] * 4
    assert rate(FalconDecoder(built, scale=0.01)) == 0


def test_falcons_own_example_controls_the_cursor(tmp_path, monkeypatch):
    demos = pytest.importorskip("decoder_demos", reason="falcon-challenge is not installed")
    monkeypatch.syspath_prepend(demos.__path__[0])
    example = pytest.importorskip("decoder_demos.sklearn_decoder")
    subject = Subject.textbook(24, depth=40, bin_width=0.02)
    hand = evaluate(None, subject, 40, control="hand").recording
    rates = example.apply_exponential_filter(hand.counts)
    model = {"task": example.FalconTask.m2, "history": 0}
    model |= {"x_mean": {"Run1_20201019": 0}, "x_std": {"Run1_20201019": 1}}
    model |= {"decoder": LinearRegression().fit(rates, hand.velocity)}
    (tmp_path / "model").write_bytes(pickle.dumps(model))
    decoder = calibrate(example.SKLearnDecoder, subject, options={"model_path": tmp_path / "model"})
    assert evaluate(decoder, subject, 3).summary()["success_rate"] == 1
