"""Before surgery: which of several implants strains the least tissue."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from bmigym.biomech.fem.simulator import StrainSimulator
from bmigym.biomech.implant import Implant
from bmigym.biomech.meshes.mesh import von_mises
from bmigym.biomech.meshes.shapes import Shape
from bmigym.biomech.meshes.tetrahedra import signed_volumes
from bmigym.biomech.monitoring.fields import LowRank
from bmigym.biomech.selection import AMPLITUDES, VARIATION, log_spread
from bmigym.core.arrays import Array
from bmigym.core.checks import check_count, check_positive, check_type
from bmigym.core.progress import track

THRESHOLDS = (5e-3, 5e-4, 5e-5)

_PATIENTS, _AT_ONCE = 1000, 20
# The axes of an icosahedron, which cover all directions evenly. Strain is the same both ways.
_GOLDEN = (1 + 5**0.5) / 2
_AXES = np.array([np.roll([0, sign, _GOLDEN], k) for sign in (-1, 1) for k in range(3)])
_LARGEST_DEVIATE = 8**0.5  # Moduli are clipped at this many standard deviations.
_KNOTS = np.array([-2.5, 0, 2.5])  # The solved stiffness ratios, in standard deviations of theirs.
_SMALL = 1e-9  # A displacement whose response is linear, m.
_NEAR = 0.25  # Of the brain's length. Further tissue, such as a bent stem, does not count.


class _Candidate:
    """One implant's strain under `loads` `[patients, axes, 3]`, m.

    Strain is linear in the load, and a parabola through `_KNOTS` in the log of the stiffness ratio,
    which is `spread` times each patient's entry of `deviates`.
    """

    def __init__(
        self, simulator: StrainSimulator, loads: Array, deviates: Array, spread: float
    ) -> None:
        self.mesh, implant = simulator.mesh, simulator.implant
        ratios = implant.stiffness_ratio * np.exp(spread * _KNOTS)
        units = np.tile(_SMALL * np.eye(3), (len(ratios), 1))
        responses = np.array([*simulator.deviators(units, ratios.repeat(3))], dtype=np.float32)
        shares = np.vander(deviates, 3) @ np.linalg.inv(np.vander(_KNOTS))
        scores = np.einsum("pk,pai->paki", shares, loads / _SMALL)
        self.fields = LowRank(scores.reshape(-1, len(responses)), responses)
        forces = implant.brain_modulus * loads @ simulator.equilibrium.stiffness
        self.force = np.linalg.norm(forces, axis=2).mean()

        points, (tissue, probes) = (
            self.mesh.points,
            np.split(self.mesh.tetrahedra, [self.mesh.tissue]),
        )
        self.own_volume = signed_volumes(points, probes).sum()
        offsets = points[tissue].mean(axis=1) - self.mesh.probe_centres.mean(axis=0)
        near = np.linalg.norm(offsets, axis=1) < _NEAR * np.ptp(points, axis=0).max()
        # By the triangle inequality, no patient strains an element by more than this.
        self.bounds = near * (np.abs(self.fields.scores).max(axis=0) @ von_mises(responses))

    def strained(self, threshold: float, patients: int = _PATIENTS) -> tuple[Array, Array]:
        """The first `patients`' volumes above `threshold`, and exposures `[patients, probes]`."""
        needed = self.bounds > threshold
        needed[: self.mesh.sheaths[-1]] = True
        fields = LowRank(self.fields.scores, self.fields.basis.compress(needed, axis=2))
        volumes = self.mesh.volumes[needed]
        strain, parts = np.empty((_AT_ONCE * len(_AXES), len(volumes)), np.float32), []
        for start in range(0, patients * len(_AXES), len(strain)):
            fields.rows(slice(start, start + len(strain))).norms(strain)
            above = (strain > threshold) @ volumes
            parts.append(np.column_stack([above, self.mesh.around_probes(strain)]))
        means = np.vstack(parts).reshape(patients, len(_AXES), -1).mean(axis=1)
        return means[:, 0], means[:, 1:]

    def resolves(self, threshold: float) -> bool:
        """Whether it strains its own volume. Less lies on the probes' rims, and never converges."""
        return bool(self.strained(threshold, _AT_ONCE)[0].mean() >= self.own_volume)


def rank_probes(
    candidates: Mapping[str, Implant],
    elements: int = 65_000,
    order: int = 2,
    brain: Shape | None = None,
    *,
    threshold: float | None = None,
    variation: float = VARIATION,
    seed: int = 0,
    progress: bool = False,
) -> pd.DataFrame:
    """Rank named implants by the volume of tissue that they strain, least first.

    Every candidate meets the same 1,000 simulated patients. Breath and pulse peak together, and
    the result is averaged over all directions. The strain is that of small displacements.

    A volume smaller than the probes' own lies on their rims, and depends on the mesh.

    Parameters
    ----------
    candidates : the implants by name. They must have the same `support`.
    elements, order, brain : as for `StrainSimulator`.
    threshold : the von Mises strain above which tissue counts as strained. By default it is
        the highest of `THRESHOLDS` at which every candidate strains at least its own volume.
    variation : the coefficient of variation of the brain's and the probes' moduli.
    seed, progress : the patients' seed, and whether to show a progress bar.

    Returns
    -------
    A row for each candidate, with means over the patients.

    - `volume`, m³ above the `threshold`; `volume_low` to `volume_high` spans 95% of patients.
    - `chance_best`: the share of patients in whom it strains the least.
    - `force` on the tether, N, at the nominal moduli.
    - `exposure`, with its span from `low` to `high`, its `worst_probe`, and its parts from
      `respiration` and `pulsation`. These are taken within a probe's own width, so they compare
      only probes of one size.
    """
    if not isinstance(candidates, Mapping) or not candidates:
        raise ValueError("Give at least one candidate, as {name: Implant(...)}.")
    for name, implant in candidates.items():
        check_type(f"Candidate {name!r}", implant, Implant, "Pass Implant.preset(name).")
    if len({implant.support for implant in candidates.values()}) > 1:
        raise ValueError(
            "Some candidates have support='stem' and some 'skull', which would decide the ranking "
            "by itself. Give them all the same."
        )
    if threshold is not None:
        check_positive("threshold", threshold, 1, "(0.5% strain is 0.005)")
    check_count("seed", seed, 0)
    generator, spread = np.random.default_rng(seed), 2**0.5 * log_spread(variation)

    def deviates() -> Array:
        return generator.normal(size=_PATIENTS).clip(-_LARGEST_DEVIATE, _LARGEST_DEVIATE)

    brains, turns = deviates(), Rotation.random(_PATIENTS, rng=generator).as_matrix()
    sizes = {name: generator.uniform(*span, _PATIENTS) for name, span in AMPLITUDES.items()}
    size = sizes["respiration"] + sizes["pulsation"]
    loads = _AXES / np.hypot(1, _GOLDEN) @ turns * size[:, None, None]
    solved = [
        _Candidate(
            StrainSimulator(implant, elements, order, brain),
            loads,
            (deviates() - brains) / 2**0.5,
            spread,
        )
        for implant in track(candidates.values(), "Candidates", len(candidates), show=progress)
    ]
    resolved = (level for level in THRESHOLDS if all(one.resolves(level) for one in solved))
    threshold = threshold or next(resolved, THRESHOLDS[-1])
    rows, volumes = [], []
    for candidate in solved:
        volume, exposures = candidate.strained(threshold)
        exposure = exposures.mean(axis=1)
        volumes.append(volume)
        rows.append(
            _mean_and_span(volume, "volume", "volume_")
            | {"threshold": threshold, "force": candidate.force}
            | _mean_and_span(exposure, "exposure", "")
            | {"worst_probe": exposures.max(axis=1).mean()}
            | {name: np.mean(exposure * part / size) for name, part in sizes.items()}
        )
    table = pd.DataFrame(rows, index=pd.Index(list(candidates), name="candidate"))
    least = np.equal(volumes, np.min(volumes, axis=0))
    table.insert(3, "chance_best", (least / least.sum(axis=0)).mean(axis=1))
    return table.sort_values(["volume", "force"])


def _mean_and_span(values: Array, name: str, prefix: str) -> dict[str, float]:
    low, high = np.quantile(values, [0.025, 0.975])
    return {name: values.mean(), f"{prefix}low": low, f"{prefix}high": high}
