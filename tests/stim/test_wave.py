import numpy as np
import pytest
from scipy.integrate import solve_ivp

from bmigym.bench.papers.stimulation import contact_source, wave_course, wave_shape
from bmigym.bench.papers.stimulation_references import leapfrog_potential
from bmigym.stim import PoissonLFM, WaveLFM

TIMES = np.linspace(0, 1, 21)


@pytest.mark.parametrize("damping", [0, 3])
def test_the_papers_source_agrees_with_time_stepping_both_ways(damping, relative_rms):
    stepped = leapfrog_potential(wave_shape(121), wave_course, TIMES, damping)[:, ::4, ::4]
    source = np.multiply.outer(wave_course(TIMES), wave_shape())
    model = WaveLFM(size=(1, 1), speed=1, damping=damping)
    assert relative_rms(model.direct(source, TIMES).mean, stepped) < 1e-3
    assert relative_rms(model.inverse(stepped, TIMES).mean, source) < 0.02


@pytest.mark.parametrize(
    ("damping", "frequency"),
    [(0, 2.0), (0, 2 * np.pi), (1, 5.0), (4 * np.pi, 5.0), (60, 5.0)],
    ids=["undamped", "resonant", "underdamped", "critical", "overdamped"],
)
def test_one_mode_follows_its_ordinary_equation(damping, frequency):
    times = np.sort(np.random.default_rng(0).uniform(0, 3, 80))
    times[0] = 0
    shape = np.sin(np.linspace(0, np.pi, 9))

    def motion(t, state):
        return state[1], np.cos(frequency * t) - damping * state[1] - 4 * np.pi**2 * state[0]

    truth = solve_ivp(motion, (0, 3), [0, 0], "DOP853", times, rtol=1e-9, atol=1e-12).y[0]
    source = np.outer(np.cos(frequency * times), shape)
    found = WaveLFM([1], speed=2, damping=damping).direct(source, times).mean
    np.testing.assert_allclose(found, np.outer(truth, shape), atol=1e-4 * truth.max())


def test_only_a_damped_wave_settles_on_the_static_solution(relative_rms):
    times = np.linspace(0, 0.5, 51)
    source = np.broadcast_to(contact_source(), (51, 31, 31))
    static = PoissonLFM((0.1, 0.1)).direct(contact_source()).mean / 2**2
    damped = WaveLFM((0.1, 0.1), speed=2, damping=100).direct(source, times).mean
    undamped = WaveLFM((0.1, 0.1), speed=2).direct(source, times).mean
    assert relative_rms(damped[-1], static) < 1e-4
    assert relative_rms(undamped[-10:], static) > 0.5
    assert relative_rms(undamped.mean(axis=0), static) < 0.1


def test_an_insulated_box_in_three_dimensions_accelerates_as_a_whole():
    found = WaveLFM((1, 1, 1), boundary="insulating").direct(np.full((21, 5, 5, 5), 2.0), TIMES)
    np.testing.assert_allclose(found.mean[:, 1, 4, 2], TIMES**2, atol=1e-5)


def test_computed_modes_carry_the_same_wave(relative_rms):
    source = np.multiply.outer(wave_course(TIMES), wave_shape(25))
    computed = WaveLFM((1, 1), conductivity=np.full((25, 25), 4.0)).direct(source, TIMES).mean
    assert relative_rms(computed, WaveLFM((1, 1), speed=2).direct(source, TIMES).mean) < 0.02


@pytest.fixture
def prior_draws(mirrored_kernel, square_root):
    """Sources from the prior on a string, and their potentials by small steps in time."""

    def draw(count, rng):
        x, t = np.linspace(0, 1, 81), np.linspace(0, 1.5, 241)
        in_time = square_root(np.exp(-(np.subtract.outer(t, t) ** 2) / 0.4**2))
        in_space = square_root(mirrored_kernel(x, x, 0.25))
        sources = in_time @ rng.normal(size=(count, 241, 81)) @ in_space.T
        fields = np.zeros_like(sources)
        fields[:, 1] = t[1] ** 2 / 2 * sources[:, 0]
        for i in range(1, 240):
            push = np.pad(np.diff(fields[:, i], 2), [(0, 0), (1, 1)]) / x[1] ** 2 + sources[:, i]
            fields[:, i + 1] = 2 * fields[:, i] - fields[:, i - 1] + t[1] ** 2 * push
        return t[::16], sources[:, ::16, ::4], fields[:, ::16, ::4]

    return draw


@pytest.mark.parametrize("scattered", [False, True])
@pytest.mark.parametrize("problem", ["direct", "inverse"])
def test_intervals_cover_sources_from_the_prior(problem, scattered, prior_draws):
    rng = np.random.default_rng(1)
    times, *fields = prior_draws(40 if problem == "inverse" else 12, rng)
    nodes = np.array([2, 3, 6, 9, 11, 14, 16, 19]) if scattered else np.arange(21)
    covered, scales = [], []
    for given, truth in zip(*(fields if problem == "direct" else fields[::-1]), strict=True):
        values = given[:, nodes] + 0.05 * given.std() * rng.normal(size=(len(times), len(nodes)))
        points = nodes / 20 if scattered else None
        found = getattr(WaveLFM([1]), problem)(values, times, points, (21,))
        low, high = found.interval()
        covered.append(((low <= truth) & (truth <= high))[1:, 1:-1].mean())
        scales.append(found.prior.time_scale)
    assert 0.90 <= np.mean(covered) <= 0.99
    assert np.median(scales) == pytest.approx(0.4, rel=0.15)
    samples = found.sample(3000, seed=0)
    np.testing.assert_allclose(samples.std(axis=0)[1:, 1:-1], found.std[1:, 1:-1], rtol=0.07)


@pytest.mark.parametrize("problem", ["direct", "inverse"])
def test_a_grid_given_as_points_has_the_same_posterior(problem):
    x = np.linspace(0, 1, 13)
    points = np.stack(np.meshgrid(x, x, indexing="ij"), axis=-1).reshape(-1, 2)
    values = np.pad(np.random.default_rng(0).normal(size=(5, 11, 11)), [(0, 0), (1, 1), (1, 1)])
    model = WaveLFM((1, 1), damping=1, length_scale=0.4, time_scale=0.3, amplitude=30, noise=1)
    solve, times = getattr(model, problem), [0.1, 0.3, 0.4, 0.7, 1]
    gridded, scattered = solve(values, times), solve(values.reshape(5, -1), times, points, (13, 13))
    np.testing.assert_allclose(scattered.mean, gridded.mean, atol=1e-4 * gridded.mean.max())
    np.testing.assert_allclose(scattered.std, gridded.std, atol=1e-4 * gridded.std.max())


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([0, 0.2, 0.1], r"must increase, but times\[2\] is 0.1"),
        ([0, 0.1, 0.1], "must increase"),
        ([0.5, 0.55, 0.6], "Sample it from zero"),
        ([-1, 0, 1], "from rest at zero"),
        ([0, np.nan, 1], "NaN"),
        ([0, 1], r"needs \[2, x, y\]"),
        ([100, 100.001, 100.002], "Count times from the start"),
        (np.arange(5000), "the limit"),
    ],
)
def test_bad_times_name_their_cause(times, message):
    with pytest.raises(ValueError, match=message):
        WaveLFM((1, 1)).direct(np.ones((3, 5, 5)), times)
