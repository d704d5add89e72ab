"""Latent force models beside the paper's dense equations and scikit-fem; steering; the loop."""

import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial

import gymnasium as gym
import numpy as np
import skfem
from scipy import linalg
from scipy.optimize import differential_evolution
from skfem.helpers import dot, grad
from skfem.models.poisson import laplace, mass
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel

from benchmarks.harness import Row, Timing, measure
from bmigym.agents.stimulation import InverseModelAgent
from bmigym.bench.papers.stimulation import SIDE, dipole_source, wave_course, wave_shape
from bmigym.bench.papers.stimulation_references import leapfrog_potential
from bmigym.stim import LeadField, PoissonLFM, PulseTrain, WaveLFM

ENV = "bmigym/DeepBrainStimulation-v0"


def solved(problem: Callable, *arguments: object) -> tuple[np.ndarray, np.ndarray]:
    posterior = problem(*arguments)
    return posterior.mean, posterior.std


def dense_covariances(nodes: int, length: float) -> tuple[np.ndarray, ...]:
    """Kuu, Kfu and Kff of Alvarado et al., equations (6) to (8), by Gauss quadrature."""
    x, k = np.linspace(0, SIDE, nodes), np.pi * np.arange(1, nodes - 1) / SIDE
    fine, weights = np.polynomial.legendre.leggauss(6 * nodes)
    fine, weights = (fine + 1) * SIDE / 2, weights * SIDE / 2

    def kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.exp(-np.minimum(np.subtract.outer(a, b) ** 2 / length**2, 100))

    sines, project = (np.sin(np.outer(at, k)) * np.sqrt(2 / SIDE) for at in (x, fine))
    project = project.T * weights
    green = np.kron(sines, sines) / np.add.outer(k**2, k**2).ravel()
    own, cross, modal = (
        kernel(x, x),
        project @ kernel(fine, x),
        project @ kernel(fine, fine) @ project.T,
    )
    return np.kron(own, own), green @ np.kron(cross, cross), green @ np.kron(modal, modal) @ green.T


def dense_posterior(own, cross, other, values, noise) -> tuple[np.ndarray, np.ndarray]:
    factor = linalg.cholesky(own + noise**2 * np.eye(len(own)), lower=True, check_finite=False)
    half = linalg.solve_triangular(factor, cross.T, lower=True, check_finite=False)
    mean = half.T @ linalg.solve_triangular(factor, values.ravel(), lower=True)
    return mean, np.sqrt((other.diagonal() - (half**2).sum(axis=0)).clip(0))


def beside_dense_equations() -> Iterator[Row]:
    """The dense side is given its matrices and its prior. Ours fits the prior in the time shown."""
    for nodes in (31, 61):
        kuu, kfu, kff = dense_covariances(nodes, 0.02)
        source = dipole_source(nodes)
        potential = PoissonLFM((SIDE, SIDE)).direct(source).mean
        for name, values, matrices in (
            ("direct", source, (kuu, kfu, kff)),
            ("inverse", potential, (kff, kfu.T, kuu)),
        ):

            def ours(name: str = name, values: np.ndarray = values) -> tuple[np.ndarray, ...]:
                return solved(getattr(PoissonLFM((SIDE, SIDE)), name), values)

            dense = partial(dense_posterior, *matrices, values, 1e-4 * values.max())
            mean = ours()[0].ravel()
            assert np.linalg.norm(mean - dense()[0]) < 0.01 * np.linalg.norm(mean)
            yield Row(
                f"PoissonLFM.{name}: fit, mean and std",
                f"{nodes} x {nodes}",
                measure(ours),
                measure(dense, memory=False),
                "dense equations (3), (4)",
                100 if nodes == 61 else 2,
            )


def finite_elements(source: np.ndarray, conductivity: Callable | None = None) -> np.ndarray:
    axes = [np.linspace(0, SIDE, nodes) for nodes in source.shape]
    mesh = (skfem.MeshTri if source.ndim == 2 else skfem.MeshTet).init_tensor(*axes)
    basis = skfem.Basis(mesh, mesh.elem())
    form = laplace
    if conductivity:
        form = skfem.BilinearForm(lambda u, v, w: conductivity(w.x[0]) * dot(grad(u), grad(v)))
    load = mass.assemble(basis) @ source.ravel()
    system = skfem.condense(form.assemble(basis), load, D=basis.get_dofs())
    return skfem.solve(
        *system, solver=skfem.solver_iter_pcg(rtol=1e-7) if source.ndim == 3 else None
    )


def layered(x: np.ndarray) -> np.ndarray:
    return np.where(x > 0.62 * SIDE, 2.0, 0.2)


def blob(*shape: int) -> np.ndarray:
    grids = np.meshgrid(*(np.linspace(0, 1, n) for n in shape), indexing="ij", sparse=True)
    noise = np.random.default_rng(0).normal(0, 0.01, shape)
    return np.exp(-sum((x - 0.45) ** 2 for x in grids) / 0.02) + noise


def on_grids() -> Iterator[Row]:
    for shape in ((31, 31), (301, 301), (32,) * 3, (64,) * 3, (138,) * 3):
        values, size = blob(*shape), (SIDE,) * len(shape)
        label = " x ".join(map(str, shape))
        ours = measure(lambda v=values, s=size: solved(PoissonLFM(s).direct, v))
        if values.size < 10**5:
            peer = measure(partial(finite_elements, values), memory=False)
            target = 2 if values.size > 1000 else None
            yield Row("PoissonLFM.direct", label, ours, peer, "scikit-fem, mean only", target)
            continue
        limit = (Timing(1.0), "one second", 1) if shape[0] == 64 else ()
        yield Row("PoissonLFM.direct", label, ours, *limit)
        ours = measure(lambda v=values, s=size: solved(PoissonLFM(s).inverse, v))
        yield Row("PoissonLFM.inverse", label, ours, *limit)
    for shape in ((31, 31), (101, 101), (32,) * 3, (64,) * 3):
        values, label = blob(*shape), " x ".join(map(str, shape))
        tissue = np.multiply.outer(layered(np.linspace(0, SIDE, shape[0])), np.ones(shape[1:]))
        model = partial(PoissonLFM, (SIDE,) * len(shape), conductivity=tissue)
        ours = measure(lambda model=model, values=values: model().direct(values))
        if values.size < 10**5:
            peer = measure(partial(finite_elements, values, layered), memory=False)
            yield Row("PoissonLFM.direct, uneven tissue", label, ours, peer, "scikit-fem", 2)
        else:
            yield Row("PoissonLFM.direct, uneven tissue", label, ours)
    for nodes in (31, 61):
        values = np.pad(blob(nodes - 2, nodes - 2), 1)
        tissue = np.outer(layered(np.linspace(0, SIDE, nodes)), np.ones(nodes))
        model, label = PoissonLFM((SIDE, SIDE), conductivity=tissue), f"{nodes} x {nodes}"
        start = time.perf_counter()
        model.inverse(values)
        yield Row("Uneven tissue: first inverse", label, Timing(time.perf_counter() - start))
        yield Row("Uneven tissue: each later one", label, measure(partial(model.inverse, values)))
    posterior = PoissonLFM((SIDE, SIDE)).inverse(blob(61, 61))
    yield Row("Posterior.sample", "61 x 61, each", measure(partial(posterior.sample, 1000), 1000))


def scattered() -> Iterator[Row]:
    for count in (50, 500, 2000):
        rng = np.random.default_rng(count)
        points = rng.random((count, 2))
        values = np.exp(-((points - 0.45) ** 2).sum(axis=1) / 0.03) + rng.normal(0, 0.02, count)

        def regression(points: np.ndarray = points, values: np.ndarray = values) -> object:
            model = GaussianProcessRegressor(0.1 * RBF([0.2, 0.2]) + WhiteKernel(1e-3))
            grid = np.array(list(itertools.product(np.linspace(0, 1, 41), repeat=2)))
            return model.fit(points, values).predict(grid, return_std=True)

        ours = measure(partial(solved, PoissonLFM((1, 1)).inverse, values, points))
        peer = measure(regression, memory=False)
        name = "scikit-learn, smoothing only"
        yield Row("PoissonLFM.inverse, scattered", f"{count:,} points", ours, peer, name, 2)


def waves() -> Iterator[Row]:
    model = WaveLFM((1, 1))
    for nodes, count in ((31, 21), (61, 101), (61, 1001)):
        times, label = np.linspace(0, 1, count), f"{nodes} x {nodes}, {count:,} times"
        source = np.multiply.outer(wave_course(times), wave_shape(nodes))
        # Leapfrog needs this grid to come within 1e-4 of the answer, as ours does.
        peer = measure(
            partial(leapfrog_potential, wave_shape(241), wave_course, times), memory=False
        )
        ours = measure(partial(model.direct, source, times))
        yield Row("WaveLFM.direct: fit and mean", label, ours, peer, "leapfrog, as accurate", 2)
        potential = model.direct(source, times).mean
        potential += np.random.default_rng(0).normal(0, 1e-3, potential.shape)
        ours = measure(partial(solved, model.inverse, potential, times))
        yield Row("WaveLFM.inverse: fit, mean and std", label, ours)


def global_search(field: LeadField, target: np.ndarray) -> object:
    near = field.region((0, 0, 0), (6e-3, 6e-3, 8e-3))
    unit = np.stack([field.electric_field(PulseTrain(one))[near] for one in np.eye(8) * 1e-3], -1)
    unit, values = unit.reshape(-1, 8).astype(np.float32), np.where(target, 1, -0.25)[near]

    def loss(currents: np.ndarray) -> np.ndarray:
        currents = (currents / np.maximum(1, np.abs(currents).sum(axis=0) / 8)).astype(np.float32)
        return -values @ (
            ((unit @ currents).reshape(len(values), 3, -1) ** 2).sum(axis=1) >= 200**2
        )

    options = {"vectorized": True, "updating": "deferred", "polish": False, "popsize": 5}
    return differential_evolution(loss, [(-3, 3)] * 8, maxiter=100, rng=0, **options)


def leads() -> Iterator[Row]:
    pulses = PulseTrain([0, -2e-3, 0, 0, -1e-3, 0, 0, 0])
    for shape in ((41, 41, 51), (81, 81, 101)):
        label = " x ".join(map(str, shape))
        uneven = np.broadcast_to(layered(np.linspace(0, SIDE, shape[0]))[:, None, None], shape)
        for name, tissue in (("uniform", 0.2), ("uneven", uneven)):
            ours = measure(
                lambda t=tissue, s=shape: LeadField(None, t, shape=s).activated(pulses),
                memory=name == "uniform",
            )
            yield Row(f"LeadField, {name}: 8 contacts' fields", label, ours)
        field = LeadField(shape=shape)
        field.activated(pulses)
        target = field.region((-1e-3, 1e-3, 5e-4), (2e-3, 2.5e-3, 3e-3))
        yield Row(
            "LeadField.activated_volume", label, measure(partial(field.activated_volume, pulses))
        )
        ours, peer = (
            measure(partial(field.steer, target)),
            measure(partial(global_search, field, target), memory=False),
        )
        yield Row("LeadField.steer", label, ours, peer, "SciPy differential evolution", 2)


def stepping(env: gym.Env, steps: int = 10_000) -> Timing:
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(steps)]

    def job() -> None:
        env.reset(seed=0)
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return measure(job, steps)


def episodes(env: gym.vector.VectorEnv, act: Callable, steps: int) -> Timing:
    def job() -> None:
        observations, info = env.reset(seed=0)
        for _ in range(steps):
            observations, _, _, _, info = env.step(act(observations, info))

    return measure(job, steps * env.num_envs, memory=False)


def closed_loop() -> Iterator[Row]:
    cartpole = stepping(gym.make("CartPole-v1"))
    yield Row(
        "Environment step, random actions",
        "1",
        stepping(gym.make(ENV)),
        cartpole,
        "CartPole-v1",
        0.1,
    )
    for count in (16, 256, 2560):
        env = gym.make_vec(ENV, count)
        actions = np.random.default_rng(0).uniform(-1, 1, env.action_space.shape)
        ours = episodes(env, lambda *_, fixed=actions: fixed, 66)
        yield Row("Vector step, each copy", f"{count:,}", ours, cartpole, "CartPole-v1", 0.1)
    env = gym.make_vec(ENV, 16)
    yield Row("InverseModelAgent, each step", "16", episodes(env, InverseModelAgent(env).act, 32))


def rows() -> Iterator[Row]:
    for part in (beside_dense_equations, on_grids, scattered, waves, leads, closed_loop):
        yield from part()
