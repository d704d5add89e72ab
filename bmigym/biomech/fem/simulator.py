"""The finite-element model: a displacement of the array in, strain in the tissue out."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bmigym.biomech.fem.elements import COMPONENTS
from bmigym.biomech.fem.equilibrium import Equilibrium
from bmigym.biomech.fem.solution import Solution
from bmigym.biomech.gp import covariance
from bmigym.biomech.implant import Implant
from bmigym.biomech.meshes.mesh import Mesh, checked_displacements, von_mises
from bmigym.biomech.meshes.meshing import build_mesh
from bmigym.biomech.meshes.shapes import Shape
from bmigym.core.arrays import Array
from bmigym.core.checks import check_choice, check_type, finite_array

_BATCH = 16  # Loads solved side by side, or half as many for a mesh with over `_LARGE` nodes.
_LARGE = 150_000
_ANCHORS = 96  # Solutions kept to guess from.
_LENGTH, _NUGGET = 10.0, 3e-14  # Of the kernel that interpolates them.


class StrainSimulator:
    """Large-deformation strain in a brain whose implant is displaced.

    Where a probe slips, the traction along it is μ (1 - slip) / (slip · probe_width) times the
    sliding, and the two neither overlap nor part. The array stands normal to the cortex, and a
    round probe is an octagon of the same area. Exposure covers one probe width, or runs half-way to
    the next probe where the gap is under 2.5 widths (5 for round probes).

    A model may have 5,000,000 elements, a factor of 16 GiB and 1,024 probes. Probes may be as
    narrow as 5 µm, and brains from 5 mm to 0.5 m long.

    Parameters
    ----------
    implant : materials, geometry and support.
    elements : about how many tetrahedra. The probes set a floor, 17,000 for the default array.
    order : 2 for quadratic elements, or 1 for linear ones, which are too stiff near the probes.
    brain : a `ParametricBrain` or `Surface` to mesh, or a `Mesh`, which brings its own probes.
    """

    def __init__(
        self,
        implant: Implant | None = None,
        elements: int = 65_000,
        order: int = 2,
        brain: Shape | Mesh | None = None,
    ) -> None:
        check_choice("order", order, [1, 2])
        check_type("implant", implant, Implant | None, "Pass an Implant, and any brain as brain=.")
        self.implant, self.order = implant or Implant(), order
        check_type("brain", brain, Shape | Mesh | None, "Pass read_brain(path) to use a file.")
        self.mesh = brain if isinstance(brain, Mesh) else build_mesh(self.implant, elements, brain)
        if self.mesh.support != self.implant.support:
            raise ValueError(
                f"The implant has support={self.implant.support!r}, but the mesh was made with "
                f"{self.mesh.support!r}. Give both the same."
            )

    @cached_property
    def equilibrium(self) -> Equilibrium:
        """The factored problem, made on first use."""
        return Equilibrium(self.mesh, self.implant, self.order)

    def solve(self, displacement: ArrayLike, stiffness_ratio: ArrayLike | None = None) -> Array:
        """Solve for the strain in the tissue.

        Parameters
        ----------
        displacement : `[3]` or `[n, 3]`, in metres along the array's axes, z out of the brain.
        stiffness_ratio : one or `[n]`, in place of the implant's. It is quick within a factor of 5.

        Returns
        -------
        Von Mises strain of each tissue element, `[elements]` or `[n, elements]`. Where there is no
        equilibrium to be found, it raises `ConvergenceError`.
        """
        loads, shape = checked_displacements(displacement)
        strain = np.empty((len(loads), self.mesh.tissue))
        for row, deviators in zip(strain, self.deviators(loads, stiffness_ratio), strict=True):
            row[:] = von_mises(deviators)
        return strain.reshape(*shape, self.mesh.tissue)

    def solution(self, displacement: ArrayLike) -> Solution:
        """Solve for everything that one displacement causes.

        Parameters
        ----------
        displacement : `[3]`, in metres along the array's axes.

        Returns
        -------
        The displacement, strain and stress throughout, and the force on the tether.
        """
        loads, shape = checked_displacements(displacement)
        if shape:
            raise ValueError(f"Give one displacement, as [x, y, z], in place of {len(loads)}.")
        u = np.tensordot(loads, self.equilibrium.linear, 1)
        self.equilibrium.settle(loads, np.array([self.implant.stiffness_ratio]), u)
        return Solution.of(self.equilibrium, u[0])

    def exposure(self, displacement: ArrayLike) -> Array:
        """Mean strain in the tissue around each probe, `[probes]` or `[n, probes]`."""
        return self.mesh.around_probes(self.solve(displacement))

    def deviators(
        self, displacement: ArrayLike, stiffness_ratio: ArrayLike | None = None
    ) -> Iterator[Array]:
        """Yield each displacement's strain tensors, `[5, elements]`, with von Mises as norm."""
        loads, _ = checked_displacements(displacement)
        own = self.implant.stiffness_ratio
        ratios = finite_array(
            "stiffness_ratio", own if stiffness_ratio is None else stiffness_ratio
        )
        if ratios.shape not in [(), (len(loads),)] or (ratios <= 0).any():
            raise ValueError("stiffness_ratio must be positive: one, or one for each displacement.")
        ratios = np.broadcast_to(ratios, len(loads))
        if not loads.any():
            yield from (np.zeros((COMPONENTS, self.mesh.tissue)) for _ in loads)
            return

        # Each guess is the linear response, plus the rest interpolated from earlier solutions.
        equilibrium = self.equilibrium
        linear = equilibrium.linear.reshape(3, -1)
        inputs = np.column_stack([loads / np.abs(loads).max() * 3, np.log(ratios / own) * 3])
        size = _BATCH if len(equilibrium.points) < _LARGE else _BATCH // 2
        kept = min(_ANCHORS, (len(loads) - 1) // size * size)
        remainders = np.empty((kept, linear.shape[1]))
        for start in range(0, len(loads), size):
            batch, known = slice(start, start + size), min(start, kept)
            anchors = inputs[:known]
            gram = covariance(anchors, anchors, _LENGTH, 3) + _NUGGET * np.eye(known)
            weights = np.linalg.solve(gram, covariance(anchors, inputs[batch], _LENGTH, 3))
            u = loads[batch] @ linear
            u += weights.T @ remainders[:known]
            nodal = u.reshape(len(u), -1, 3)
            equilibrium.settle(loads[batch], ratios[batch], nodal)
            if start < kept:
                remainders[batch] = u - loads[batch] @ linear
            yield from map(equilibrium.deviators, nodal)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "equilibrium"}
