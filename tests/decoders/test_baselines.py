import numpy as np
import pytest

from bmigym import Recording
from bmigym.decoders import make_decoder

RNG = np.random.default_rng(0)
VELOCITY = RNG.normal(0, 0.1, (400, 2))


def noiseless(angles):
    tuning = np.linspace(8, 12, len(angles)) * np.array([np.cos(angles), np.sin(angles)])
    return Recording(10 + VELOCITY @ tuning, np.zeros((400, 2)), 0.05, VELOCITY)


def test_the_population_vector_is_exact_only_for_even_directions():
    even, clustered = noiseless(np.arange(12) * np.pi / 6), noiseless(np.linspace(0, 1, 12))
    decoded = make_decoder("pva", window=0.05).fit(even).predict(even)
    assert decoded == pytest.approx(VELOCITY, abs=1e-5)
    decoded = make_decoder("pva", window=0.05).fit(clustered).predict(clustered)
    assert np.abs(decoded - VELOCITY).mean() > 0.03


@pytest.mark.parametrize("noise", ["full", "variance", "equal"])
def test_the_optimal_estimator_is_a_moving_average_of_the_truth_for_any_directions(noise):
    clustered = noiseless(np.linspace(0, 1, 12))
    jitter = np.random.default_rng(1).normal(0, 1e-3, clustered.counts.shape)
    noisy = clustered.replace(counts=clustered.counts + jitter)
    decoded = make_decoder("ole", window=0.15, noise=noise).fit(noisy).predict(clustered)
    assert decoded[2:] == pytest.approx(
        (VELOCITY[2:] + VELOCITY[1:-1] + VELOCITY[:-2]) / 3, abs=1e-4
    )
