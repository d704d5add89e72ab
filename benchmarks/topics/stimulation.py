"""The latent force model beside scikit-fem; steering beside SciPy; the inverse; the closed loop."""

from collections.abc import Iterator
from functools import partial

import gymnasium as gym
import numpy as np
import skfem
from scipy.optimize import OptimizeResult, differential_evolution
from skfem.models.poisson import laplace, mass

from benchmarks.harness import Row, measure
from bmigym.stim import Encapsulation, Lead, LeadField, PoissonLFM, PulseTrain
from bmigym.stim.leads.axons import excitation
from bmigym.stim.leads.passing import PassingFibres
from bmigym.stim.leads.sources import LeadSources

SIDE = 0.1
LEAD = Lead.preset("medtronic-b33005")
SHAPES = (41, 41, 51), (89, 89, 109)


def label(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape))


def finite_elements(source: np.ndarray) -> np.ndarray:
    mesh = skfem.MeshTri.init_tensor(*(np.linspace(0, SIDE, nodes) for nodes in source.shape))
    basis = skfem.Basis(mesh, mesh.elem())
    load = mass.assemble(basis) @ source.ravel()
    return skfem.solve(*skfem.condense(laplace.assemble(basis), load, D=basis.get_dofs()))


def potentials() -> Iterator[Row]:
    """Ours also fits a prior and gives a standard deviation, which the peer does not."""
    for nodes in 101, 321:
        x = np.linspace(0, 1, nodes)
        source = np.exp(-((x[:, None] - 0.45) ** 2 + (x - 0.6) ** 2) / 0.02)
        source += np.random.default_rng(0).normal(0, 0.01, source.shape)
        ours = measure(lambda source=source: PoissonLFM((SIDE, SIDE)).direct(source).std)
        peer = measure(partial(finite_elements, source), memory=False)
        yield Row("Potential of a source", label(source.shape), ours, peer, "scikit-fem", 2)


def global_search(drives: np.ndarray, reverse: float, values: np.ndarray, goal: float) -> object:
    """It stops once it scores `goal`, or after 300 generations."""

    def loss(shares: np.ndarray) -> np.ndarray:
        currents = 1e-3 * shares / np.maximum(1, np.abs(shares).sum(axis=0) / 8)
        settings = np.tensordot(drives, currents.astype(np.float32), (0, 0))
        return -values @ (excitation(settings, reverse) >= 1)

    def good_enough(intermediate_result: OptimizeResult) -> bool:
        return -intermediate_result.fun >= goal

    options = {"vectorized": True, "updating": "deferred", "polish": False, "popsize": 5}
    return differential_evolution(
        loss, [(-3, 3)] * 8, maxiter=300, rng=0, callback=good_enough, **options
    )


def steering() -> Iterator[Row]:
    """SciPy gets our model of the fibres, and stops within 1% of our score."""
    for shape in SHAPES:
        field = LeadField(LEAD, shape=shape)
        target = field.region((-1e-3, 1e-3, 5e-4), (2e-3, 2.5e-3, 3e-3))
        near, cable = field.region((0, 0, 0), (5e-3, 5e-3, 7e-3)), field.axons.cable(60e-6, 5)
        potential = LeadSources(LEAD, 0.2 * np.eye(3)).potential
        fibres = PassingFibres(potential, LEAD, cable, LEAD.diameter / 2, 7e-3)
        values = np.where(target, 1, -0.25)[near].astype(np.float32)
        best = field.steer(target, energy_cost=0)
        goal = 0.99 * (best.coverage - 0.25 * best.spill) * target.sum()
        drives = fibres.drives(field.points[near])
        search = partial(global_search, drives, cable.reverse, values, goal)
        ours = measure(partial(field.steer, target, energy_cost=0))
        peer = measure(search, memory=False)
        name = "SciPy's global search, told our score"
        yield Row("Steer to a target", label(shape), ours, peer, name, 2)


def inverse() -> Iterator[Row]:
    """From a new lead with its sheath to the currents and the probability of activation."""
    for shape in SHAPES:
        build = partial(LeadField, LEAD, shape=shape, encapsulation=Encapsulation())
        wanted = build().potential(PulseTrain([0, -2e-3, 0, 0, -1e-3, 0, 5e-4, 0]))
        wanted += np.random.default_rng(0).normal(0, 0.01, shape)

        def job(build: partial = build, wanted: np.ndarray = wanted) -> np.ndarray:
            field = build()
            found = field.inverse(wanted)
            return field.activation_probability(found.pulses, found.draws)

        yield Row("Currents from a potential", label(shape), measure(job, memory=False))


def closed_loop() -> Iterator[Row]:
    for count in 256, 2560:
        env = gym.make_vec("bmigym/DeepBrainStimulation-v0", count)
        actions = np.random.default_rng(0).uniform(-1, 1, env.action_space.shape)

        def job(env: gym.vector.VectorEnv = env, actions: np.ndarray = actions) -> None:
            env.reset(seed=0)
            for _ in range(32):
                env.step(actions)

        yield Row("Stimulation step, each copy", f"{count:,}", measure(job, 32 * count))


def rows() -> Iterator[Row]:
    for part in potentials, steering, inverse, closed_loop:
        yield from part()
