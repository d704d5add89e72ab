"""After surgery: a sensor's displacement in, strain out, with no finite-element solve."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from bmigym.biomech.fem.simulator import StrainSimulator
from bmigym.biomech.implant import Implant
from bmigym.biomech.meshes.mesh import MAX_DISPLACEMENT, Mesh, checked_displacements, von_mises
from bmigym.biomech.monitoring.emulator import MAX_SAMPLES, MIN_SAMPLES, FieldEmulator
from bmigym.biomech.monitoring.fields import Blocks
from bmigym.biomech.monitoring.gauge import Gauge, fit_gauge
from bmigym.biomech.monitoring.samples import StrainSamples
from bmigym.biomech.monitoring.watch import Limits, Watch
from bmigym.core.arrays import Array
from bmigym.core.checks import check_choice, check_count, check_positive, check_type
from bmigym.core.files import PathLike
from bmigym.data.store import Storable

METHODS = ["tensor", "brainguard"]
SPREAD = 100e-6  # The paper's standard deviation of displacement along each axis, m.
SAMPLES = 64  # Enough for solutions without noise.

_PEAK_STRAIN = 0.18  # That a displacement of one `spread` may put on any element.
_EXTREMES = 3 * np.array([[1, 0, 0], [0, 1, 0], [0, 0, -1]])  # In spreads.
_TRIALS, _NARROWING = 8, 0.6


def draw_displacements(samples: int, seed: int = 0, spread: float = SPREAD) -> Array:
    """Gaussian displacements `[samples, 3]` in metres. More samples extend the same list."""
    check_count("samples", samples, MIN_SAMPLES, MAX_SAMPLES)
    check_count("seed", seed, 0)
    check_positive("spread", spread, MAX_DISPLACEMENT / 6, "m")
    return np.random.default_rng(seed).normal(scale=spread, size=(samples, 3))


def usable_spread(simulator: StrainSimulator) -> float:
    """`SPREAD`, or less where that would fold the tissue around a probe, or buckle one; m."""
    equilibrium, small = simulator.equilibrium, 1e-9
    peak = max(von_mises(equilibrium.deviators(small * u)).max() for u in equilibrium.linear)
    spread = min(float(f"{_PEAK_STRAIN * small / peak:.1e}"), SPREAD)
    for _ in range(_TRIALS):
        if equilibrium.settles_directly(spread * _EXTREMES):
            break
        spread *= _NARROWING
    return spread


@dataclass(frozen=True, eq=False, repr=False)
class StrainMonitor(Storable):
    """An emulator of one implant in one brain.

    Displacements are `[3]` or `[n, 3]`, in metres along the array's axes, z out of the brain.
    Those beyond the training range raise an `OutOfRangeWarning`.

    It fits a Gaussian process to each principal component of the strain tensor, with a kernel that
    makes the strain zero at rest. Noisy training displacements shrink every prediction, which is
    the right answer for a sensor as noisy.
    """

    implant: Implant
    mesh: Mesh
    emulator: FieldEmulator
    order: int | None = None  # Of the elements that it learned from, where that is known.

    @classmethod
    def train(
        cls,
        simulator: StrainSimulator,
        samples: int = SAMPLES,
        seed: int = 0,
        *,
        spread: float | None = None,
        method: str = "tensor",
        checkpoint: PathLike | None = None,
        progress: bool = False,
    ) -> Self:
        """Solve for Gaussian displacements, and `fit` to them.

        Parameters
        ----------
        simulator : the implant and its mesh.
        samples, seed : how many displacements to solve for, and the seed that draws them.
        spread : their standard deviation along each axis, m. By default it is 100 µm, or less for
            probes so slender that the tissue would fold. The monitor reaches about three times it.
        method : as for `fit`.
        checkpoint : a file that keeps solutions as they come, so that an interrupted run goes on.
        progress : whether to show a progress bar.

        Returns
        -------
        The monitor.
        """
        check_type("simulator", simulator, StrainSimulator, "Pass StrainSimulator(implant).")
        check_choice("method", method, METHODS)
        draw_displacements(samples, seed)  # Refuses bad arguments before the slow part.
        spread = usable_spread(simulator) if spread is None else spread
        displacements = draw_displacements(samples, seed, spread)
        solved = StrainSamples.solve(
            simulator, displacements, checkpoint=checkpoint, progress=progress
        )
        return cls.fit(solved, method)

    @classmethod
    def fit(
        cls, samples: StrainSamples, method: str = "tensor", fields: Blocks | None = None
    ) -> Self:
        """Learn from solved samples, or from other `fields` in their place, such as noisy ones.

        "tensor" emulates the strain tensor and then takes its norm. "brainguard" emulates von
        Mises strain itself, as He et al. do; a norm has a kink at zero, so it fits far worse.
        """
        check_choice("method", method, METHODS)
        if method == "brainguard" and fields is None:
            fields = Blocks(lambda: (von_mises(part)[:, None] for part in samples.parts()))
        inputs, loads = samples.displacements, 3 if method == "tensor" else 0
        if np.linalg.matrix_rank(inputs) < 3:
            raise ValueError("The training displacements must span all three axes.")
        scales = np.full(3, np.sqrt(np.mean(inputs**2)))
        emulator = FieldEmulator.fit(inputs, fields or samples.tensors, scales, loads)
        return cls(samples.implant, samples.mesh, emulator, samples.order)

    def updated(self, simulator: StrainSimulator, displacement: ArrayLike) -> Self:
        """The posterior monitor after solving for more displacements, which widen its range."""
        if simulator.implant != self.implant or not simulator.mesh.same_as(self.mesh):
            raise ValueError(
                "The simulator has another implant or mesh than this monitor's. Make it as "
                "StrainSimulator(monitor.implant, brain=monitor.mesh)."
            )
        if self.order not in (None, simulator.order):
            raise ValueError(
                f"The simulator has order={simulator.order}, and would contradict this monitor's "
                f"samples. Make it with order={self.order}."
            )
        loads, _ = checked_displacements(displacement)
        check_count("The number of displacements", len(loads), 1, MAX_SAMPLES)
        tensors = np.array([one.astype(np.float32) for one in simulator.deviators(loads)])
        fields = tensors if self.method == "tensor" else von_mises(tensors)[:, None]
        return replace(self, emulator=self.emulator.updated(loads, fields))

    def __repr__(self) -> str:
        return (
            f"StrainMonitor({self.mesh}, {self.method}, {len(self.emulator.fields)} samples, "
            f"rank {self.emulator.rank}, up to {self.reach * 1e6:.0f} µm)"
        )

    @property
    def method(self) -> str:
        return "tensor" if self.emulator.processes.loads else "brainguard"

    @property
    def reach(self) -> float:
        """The longest displacement within the training range, m."""
        return self.emulator.reach * float(self.emulator.scales[0])

    def in_range(self, displacement: ArrayLike) -> Array:
        """Whether each displacement is within `reach`."""
        loads, shape = checked_displacements(displacement)
        return self.emulator.in_range(loads).reshape(shape)

    @overload
    def field(self, displacement: ArrayLike, return_std: Literal[False] = ...) -> Array: ...
    @overload
    def field(self, displacement: ArrayLike, return_std: Literal[True]) -> tuple[Array, Array]: ...
    def field(
        self, displacement: ArrayLike, return_std: bool = False
    ) -> Array | tuple[Array, Array]:
        """Von Mises strain of each tissue element, `[elements]` or `[n, elements]`.

        The standard deviation is that of a new sample, so it includes the training data's noise.
        It leaves out the error of the mesh and of the material model.
        """
        loads, shape = checked_displacements(displacement)
        self.emulator.warn_out_of_range(loads)
        return self.emulator.field(loads, shape, return_std)

    def exposure(self, displacement: ArrayLike) -> Array:
        """Mean strain in the tissue around each probe, `[probes]` or `[n, probes]`."""
        loads, shape = checked_displacements(displacement)
        self.emulator.warn_out_of_range(loads)
        return self.emulator.exposure(loads, self.mesh).reshape(*shape, self.mesh.probes)

    def volume_above(self, displacement: ArrayLike, threshold: float = 0.05) -> Array:
        """The volume of tissue whose strain exceeds `threshold`, m³, one for each displacement."""
        check_positive("threshold", threshold)
        loads, shape = checked_displacements(displacement)
        self.emulator.warn_out_of_range(loads)
        thresholds = np.full(len(loads), threshold)
        return self.emulator.total_above(loads, thresholds, self.mesh.volumes).reshape(shape)

    def watch(self, limits: Limits | None = None) -> Watch:
        """Start following a stream or a trace, with its dose and alarms."""
        check_type("limits", limits, Limits | None, "Pass Limits(threshold=...).")
        return Watch(self.emulator, self.gauge, self.mesh, limits or Limits())

    @cached_property
    def gauge(self) -> Gauge:
        """A compiled fit to `exposure`, for loops and long traces."""
        if self.method != "tensor":
            raise ValueError(
                "A monitor of the brainguard method reads strain at rest, so it cannot add up a "
                "dose. Train one with method='tensor'."
            )
        return fit_gauge(self.emulator, self.mesh)
