"""What holds for every identifier."""

import copy
import pickle

import numpy as np
import pytest
from scipy.signal import lfilter

from bmigym.sysid import Identifier, UnstableModelError, make_identifier, multisine, vaf
from bmigym.sysid.graph import LagGraph
from bmigym.sysid.recursion import FIRST_INPUT

SMALL = {
    "ar": {},
    "arx": {"input_lags": 4},
    "polynomial": {"input_lags": 4},
    "volterra": {"input_lags": 8},
    "hnn": {"ia_delay": 0, "ii_delay": 1, "restarts": 1},
    "kernel": {"input_lags": 8, "output_lags": 2},
}


@pytest.fixture(scope="module", params=SMALL)
def fitted(request, known):
    u, y = known.sample(600)
    return make_identifier(request.param, **SMALL[request.param]).fit(u, y), u, y


def test_prediction_uses_no_output_newer_than_its_horizon(fitted):
    model, u, y = fitted
    changed = y + (np.arange(len(y)) >= 300)
    differs = model.predict(u, changed, steps=3) != model.predict(u, y, steps=3)
    assert not differs[:303].any()
    assert differs[303] == (type(model).__name__ != "Volterra")


def test_rolling_block_and_free_runs_agree_where_they_should(fitted):
    model, u, y = fitted
    free = model.simulate(u, initial=y[:300])
    assert free[:300] == pytest.approx(y[:300])
    assert free[300:303] == pytest.approx([model.predict(u, y, k)[299 + k] for k in (1, 2, 3)])
    assert free[300:303] == pytest.approx(model.predict(u, y, 3, scoring="block")[300:303])


def test_periodic_blocks_start_at_the_first_sample(fitted):
    model, u, y = fitted
    blocks = model.predict(u, y, 7, periodic=True, scoring="block")
    for ahead in 1, 7:
        rolling = model.predict(u, y, ahead, periodic=True)
        assert blocks[ahead - 1 :: 7] == pytest.approx(rolling[ahead - 1 :: 7])


def test_a_stream_equals_the_whole_record(fitted):
    model, u, y = fitted
    stream, predicted = model.stream(horizon=10), []
    for k in range(100):
        predicted.append(stream.step(u[k]))
        stream.observe(y[k])
    assert predicted[50:] == pytest.approx(model.predict(u, y)[50:100])
    expected = model.simulate(u, initial=y[:100])[100:110]
    assert stream.forecast([-u[100:110], u[100:110]])[1] == pytest.approx(expected)
    assert [stream.step(value) for value in u[100:110]] == pytest.approx(expected)


def test_a_periodic_record_is_its_own_past(fitted):
    model, u, y = fitted
    assert model.predict(u, y, 2, periodic=True) == pytest.approx(
        model.predict(np.tile(u, 2), np.tile(y, 2), 2)[600:]
    )
    settled = model.simulate(np.tile(u, 3))[1200:]
    assert model.simulate(u, periodic=True) == pytest.approx(settled, abs=1e-8)


def test_units_and_offsets_do_not_matter(fitted):
    model, *_ = fitted
    generator = np.random.default_rng(0)
    u = generator.standard_normal(600)
    y = lfilter([0, 1], [1, -0.6], np.tanh(u) + np.abs(u)) + generator.normal(0, 0.2, 600)
    plain = copy.copy(model).fit(u, y).simulate(u)
    moved = copy.copy(model).fit(1e3 * u + 4e3, 1e-6 * y - 0.02).simulate(1e3 * u + 4e3)
    assert (moved + 0.02) * 1e6 == pytest.approx(plain, abs=1e-4)


def test_saves_loads_and_pickles(fitted, tmp_path):
    model, u, y = fitted
    model.save(tmp_path / "model.npz")
    for twin in Identifier.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert repr(twin) == repr(model)
        assert np.array_equal(twin.predict(u, y, 2), model.predict(u, y, 2))


def test_results_have_the_form_of_the_records(fitted):
    model, u, y = fitted
    assert model.predict(u.reshape(3, 200), y.reshape(3, 200)).shape == (3, 200)
    assert (
        model.predict(u[:, None], y[:, None]).shape == model.simulate(u[:, None]).shape == (600, 1)
    )
    assert model.simulate(u[None]).shape == (1, 600)
    unequal = [u[:250], u[250:]], [y[:250], y[250:]]
    assert [*map(len, model.predict(*unequal))] == [250, 350]
    assert [*map(len, model.simulate(unequal[0], initial=[y[:9], y[250:255]]))] == [250, 350]


def test_no_regressor_reaches_across_records(known):
    u = np.random.default_rng(0).uniform(-1, 1, (40, 30))
    y = np.array([known.respond(one) for one in u])
    model = make_identifier("polynomial", input_lags=3).fit(u, y)
    assert model.simulate(u, initial=y[:, :3]) == pytest.approx(y, abs=1e-10)


def test_a_diverging_run_is_an_error():
    u = np.random.default_rng(0).uniform(0, 0.2, 500)
    y = np.zeros(500)
    for k in range(1, 500):
        y[k] = y[k - 1] ** 2 + u[k]
    model = make_identifier("polynomial", input_lags=0, output_lags=1).fit(u, y)
    with pytest.raises(UnstableModelError, match="diverges by sample"):
        model.simulate(u + 1)
    stream = model.stream(horizon=40)
    assert stream.forecast(np.ones((1, 40)))[0, -1] == np.inf
    with pytest.raises(UnstableModelError):
        [stream.step(1.0) for _ in range(40)]


RAMP = np.sin(np.arange(200.0) ** 2)


@pytest.mark.parametrize("name", ["arx", "polynomial", "volterra", "hnn", "kernel"])
@pytest.mark.parametrize(
    ("u", "y", "message"),
    [
        (RAMP, np.where(np.arange(200) == 7, np.nan, RAMP), r"y has 1 NaN.*\[7\]. Cut the record"),
        (np.full(200, 0.1), RAMP, "u is constant"),
        (RAMP, np.zeros(200), "y is constant"),
        (RAMP[:-1], RAMP, "equal lengths"),
        (RAMP[:12], RAMP[:12], "too short"),
        ([], [], "empty"),
    ],
)
def test_bad_records_get_a_clear_error(name, u, y, message):
    with pytest.raises(ValueError, match=message):
        make_identifier(name).fit(u, y)


def test_misuse_gets_a_clear_error(known):
    for model in make_identifier("volterra"), make_identifier("arx", objective="free-run"):
        with pytest.raises(ValueError, match="u is None"):
            model.fit(None, RAMP)
    with pytest.raises(ValueError, match="pass outputs=4"):
        make_identifier("arx", input_lags=1, output_lags=1).fit(*[RAMP.reshape(50, 4)] * 2)
    with pytest.raises(ValueError, match="2 entries, but there are 1 inputs"):
        make_identifier("arx", input_lags=[1, 2]).fit(RAMP, RAMP)
    with pytest.raises(ValueError, match="not fitted"):
        make_identifier("arx").predict(RAMP, RAMP)
    with pytest.raises(ValueError, match=r"has no option terms\. It takes input_lags"):
        make_identifier("volterra", terms=3)
    with pytest.raises(ValueError, match="2 inputs, but this model was fitted on 1"):
        make_identifier("arx").fit(*known.sample()).predict(np.ones((200, 2)), RAMP)
    with pytest.raises(ValueError, match="damaged"):
        LagGraph(1, [np.ones(1)], [np.array([[[9, 0]]])], ["identity"])


@pytest.mark.parametrize("u", [np.arange(400.0), np.sin(np.arange(400.0))], ids=["ramp", "tone"])
@pytest.mark.parametrize("name", ["polynomial", "volterra", "kernel"])
@pytest.mark.filterwarnings("error")
def test_an_input_that_excites_almost_nothing_still_fits(name, u):
    y = u**2 / np.std(u**2) + np.random.default_rng(0).normal(0, 0.01, 400)
    model = make_identifier(name, input_lags=8).fit(u, y)
    assert vaf(y[20:], model.predict(u, y)[20:]) > 99.9


def test_volterra_recovers_a_second_order_system():
    u, fresh = np.random.default_rng(0).standard_normal((2, 1500))

    def system(x):
        return np.roll(x, 2) + 0.5 * np.roll(x, 1) * np.roll(x, 11) - 0.3 * x**2

    model = make_identifier("volterra", input_lags=12).fit(u, system(u), periodic=True)
    assert model.simulate(fresh, periodic=True) == pytest.approx(system(fresh), abs=1e-3)


def test_kernel_picks_the_structure_that_the_system_has():
    generator = np.random.default_rng(0)
    u, fresh = generator.standard_normal((2, 1500))

    def rectifier(x):
        return lfilter(np.hanning(16), 1, np.abs(np.diff(x, prepend=0)))

    def pendulum(x):
        y = np.zeros(len(x))
        for k in range(2, len(x)):
            y[k] = 1.2 * np.sin(y[k - 1]) - 0.6 * y[k - 2] + 0.5 * x[k - 1]
        return y

    for system, structure in (rectifier, "bank"), (pendulum, "feedback"):
        y = system(u) + generator.normal(0, 0.01, len(u))
        model = make_identifier("kernel", input_lags=18, output_lags=2).fit(u, y)
        assert model.structure_ == structure
        assert vaf(system(fresh)[50:], model.simulate(fresh)[50:]) > 99.5


def test_the_network_is_the_papers():
    u = multisine(2).ravel()
    y = lfilter([0] * 5 + [1], [1, -0.8], u + 20 * u**2)
    model = make_identifier("hnn").fit(u, y, periodic=True)
    assert len(model.weights_) == 19

    def unit_range(x):
        return 2 * (x - x.min()) / np.ptp(x) - 1

    def synapse(x, slope):  # The paper's sigmoid, from its own range to [-1, 1].
        floor = 1 / (1 + np.exp(slope * 1.8))
        return 2 * (1 / (1 + np.exp(-slope * (x - 1.8))) - floor + floor) - 1

    p, v, z, w, k = (
        unit_range(u),
        unit_range(u - np.roll(u, 1)),
        unit_range(y) / 2,
        model.weights_,
        99,
    )
    a = synapse(w[:3] @ p[k - 4 : k - 7 : -1] + w[3:6] @ v[k - 4 : k - 7 : -1] + w[6], 0.8)
    b = synapse(w[7:10] @ p[k - 8 : k - 11 : -1] + w[10], 0.8)
    c = synapse(w[11] * a + w[12] * b + w[13:18] @ z[k - 1 : k - 6 : -1] + w[18], 1.6)
    assert model.predict(u, y)[k] == pytest.approx((c + 0.5) * np.ptp(y) + y.min())


def test_multi_step_training_lowers_the_multi_step_error(known):
    u, y = known.sample(800, noise=0)
    y = y + np.random.default_rng(1).normal(0, 0.3, 800)
    one, three = (
        make_identifier("hnn", output_lags=1, ia_delay=1, training_steps=steps).fit(u, y)
        for steps in (1, 3)
    )
    assert vaf(y, three.predict(u, y, 3)) > vaf(y, one.predict(u, y, 3))
    assert vaf(y, three.predict(u, y, 1)) < vaf(y, one.predict(u, y, 1))


@pytest.mark.parametrize("name", ["polynomial", "kernel"])
def test_a_series_needs_no_input(name):
    y = np.full(500, 0.3)
    for k in range(1, 500):
        y[k] = 3.8 * y[k - 1] * (1 - y[k - 1])
    model = make_identifier(name, output_lags=2).fit(None, y)
    assert vaf(y[10:], model.predict(None, y)[10:]) > 99.9
    assert model.simulate(13, initial=y[:10]) == pytest.approx(y[:13], abs=0.02)


@pytest.mark.parametrize("name", ["arx", "polynomial", "volterra", "kernel"])
def test_each_input_has_its_own_lags(name):
    u = np.random.default_rng(0).standard_normal((500, 2))
    y = np.roll(u[:, 0], 1) + np.roll(u[:, 1], 6)
    options = {} if name == "volterra" else {"output_lags": 0}
    right, swapped = (
        make_identifier(name, input_lags=lags, **options).fit(u, y, True).simulate(u, True)
        for lags in ([1, 6], [6, 1])
    )
    assert vaf(y, right) > 99.9
    assert vaf(y, swapped) < 65


def test_a_record_of_one_sample_is_predicted():
    u = np.random.default_rng(0).standard_normal(50)
    model = make_identifier("arx", input_lags=0, output_lags=0).fit(u, 2 * u)
    assert model.predict([3.0], [0.0]) == pytest.approx([6])


def test_a_lag_that_would_overflow_is_refused_before_compiled_code_reads_it():
    graph = LagGraph(1)
    delayed = graph.add([1.0], [(FIRST_INPUT, 5)])
    with pytest.raises(ValueError, match="damaged"):
        graph.add([1.0], [(delayed, 2**63 - 1)])
