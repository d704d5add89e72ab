"""Users' surfaces and volume meshes in, and fields for ParaView out, through meshio."""

import contextlib
import io
from collections.abc import Mapping
from pathlib import Path

import meshio
import numpy as np
from numpy.typing import ArrayLike

from bmigym.biomech.implant import Implant
from bmigym.biomech.meshes.abaqus import read_abaqus
from bmigym.biomech.meshes.labelled import labelled_mesh
from bmigym.biomech.meshes.mesh import MAX_ELEMENTS, Mesh
from bmigym.biomech.meshes.shapes import Surface, checked_cells
from bmigym.biomech.meshes.tetrahedra import match_faces
from bmigym.core.arrays import Array
from bmigym.core.checks import check_choice, check_count, check_positive
from bmigym.core.files import PathLike, atomic_path
from bmigym.data.limits import check_size
from bmigym.data.read.names import listed

_PROBE_LABEL = "is_probe"


def read_brain(
    path: PathLike,
    scale: float = 1.0,
    probes: str | None = None,
    implant: Implant | None = None,
) -> Surface | Mesh:
    """A brain, with z up from the stem, in any format that meshio reads.

    A closed surface, or a volume with no probes, gives a `Surface` for the simulator to mesh.
    Tetrahedra with probes give a `Mesh` that is used as it is, and its probes' bare faces move.

    An Abaqus file must hold one part. Its element sets are not read as labels, so give
    `probes="none"` to mesh its outline.

    Parameters
    ----------
    scale : metres in one of the file's units: 0.001 for millimetres.
    probes : the cell labels of the probes, as in "gmsh:physical=2,3"; or "none".
    implant : gives a `Mesh` its support. Exposure is taken within its `probe_width` of a probe.

    Returns
    -------
    What to pass to `StrainSimulator` as `brain`.
    """
    check_positive("scale", scale, unit="metres")
    file = _read(Path(path))
    try:
        solid = [k for k, block in enumerate(file.cells) if block.dim == 3]
        if not solid:
            return Surface(file.points * scale, _triangles(file))
        if others := {file.cells[k].type for k in solid} - {"tetra", "tetra10"}:
            raise ValueError(f"It has {listed(others)} cells. Export tetrahedra, or the surface.")
        corners = np.concatenate([file.cells[k].data[:, :4] for k in solid])
        check_count("Its number of tetrahedra", len(corners), 1, MAX_ELEMENTS)
        points, tetrahedra = checked_cells(file.points * scale, corners, 4, "tetrahedra")
        labels = {
            name: np.concatenate([blocks[k] for k in solid]).squeeze()
            for name, blocks in file.cell_data.items()
        }
        is_probe = _probe_cells(labels, probes)
        if is_probe is None:
            if probes is None:
                _refuse_sets(file, len(corners))
            return Surface(points, match_faces(tetrahedra)[0])
        return labelled_mesh(points, tetrahedra, is_probe, implant or Implant())
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def write_fields(path: PathLike, mesh: Mesh, **fields: ArrayLike) -> None:
    """Write a mesh and its fields for ParaView.

    Parameters
    ----------
    path : a .vtu or .vtk file.
    mesh : its probes are marked by a field `is_probe`.
    fields : one value for each tissue element. They are NaN in the probes.
    """
    write_mesh(path, mesh, fields, {}, {})


def write_mesh(
    path: PathLike,
    mesh: Mesh,
    on_tissue: Mapping[str, ArrayLike],
    on_elements: Mapping[str, Array],
    on_points: dict[str, Array],
) -> None:
    """`write_fields`, with fields that cover the probes and the points too."""
    check_choice("The file's suffix", Path(path).suffix.lower(), [".vtu", ".vtk"])
    count = len(mesh.tetrahedra)
    data = {name: [field] for name, field in on_elements.items()}
    data[_PROBE_LABEL] = [(np.arange(count) >= mesh.tissue).astype(np.int32)]
    for name, field in on_tissue.items():
        if np.shape(field) != (mesh.tissue,) or not name.isidentifier():
            raise ValueError(
                f"Field {name!r} has shape {np.shape(field)}. It needs shape ({mesh.tissue},), and "
                "a name of letters, digits and underscores."
            )
        data[name] = [np.append(field, np.full(count - mesh.tissue, np.nan))]
    with atomic_path(path) as temporary:
        meshio.Mesh(mesh.points, [("tetra", mesh.tetrahedra)], on_points, data).write(temporary)


def _read(path: Path) -> meshio.Mesh:
    check_size(str(path), path.stat().st_size)
    said = io.StringIO()
    try:
        with (
            contextlib.redirect_stdout(said),
            contextlib.redirect_stderr(said),
            np.errstate(over="ignore"),
        ):
            return read_abaqus(path) if path.suffix.lower() == ".inp" else meshio.read(path)
    except (Exception, SystemExit) as error:  # meshio prints its reason and exits, or raises.
        reason = str(error) if isinstance(error, ValueError | OSError) else repr(error)
        reason = said.getvalue() if isinstance(error, SystemExit) else reason
        raise ValueError(
            f"{path} cannot be read as a mesh ({' '.join(reason.split())[:200]}). Export it again, "
            "as STL, OBJ, PLY, VTU, MSH or INP."
        ) from None


def _triangles(file: meshio.Mesh) -> Array:
    """Every face, as a fan of triangles."""
    corners = {"triangle6": 3, "quad8": 4, "quad9": 4}
    faces = [block.data[:, : corners.get(block.type)] for block in file.cells if block.dim == 2]
    fans = [face[:, [0, k, k + 1]] for face in faces for k in range(1, face.shape[1] - 1)]
    if not fans:
        raise ValueError("It has no triangles or tetrahedra. Export the brain's surface.")
    return np.concatenate(fans)


def _refuse_sets(file: meshio.Mesh, cells: int) -> None:
    """Abaqus marks parts with sets. meshio can put those on the wrong cells, so we read none."""
    sets = {} if "gmsh:geometrical" in file.cell_data else file.cell_sets  # Gmsh has labels too.
    if len(sets) > 1 or any(sum(map(np.size, parts)) < cells for parts in sets.values()):
        raise ValueError(
            f"Its element sets, {listed(sets)}, cannot mark probes. Export it with a label on each "
            'cell, as VTU or MSH, or give probes (--probes) as "none" to mesh its outline anew.'
        )


def _probe_cells(labels: dict[str, Array], probes: str | None) -> Array | None:
    values = {
        name: np.unique(label).astype(int).tolist()
        for name, label in labels.items()
        if label.ndim == 1 and (label == label.round()).all() and np.ptp(label) > 0
    }
    if probes is None and _PROBE_LABEL in values:
        return labels[_PROBE_LABEL] > 0
    if probes == "none" or (probes is None and not values):
        return None
    name, _, numbers = (probes or "").rpartition("=")
    chosen = [number.strip() for number in numbers.split(",")]
    if name not in values or not set(chosen) < set(map(str, values[name])):
        choices = "; ".join(f"{name} has {listed(map(str, v))}" for name, v in values.items())
        raise ValueError(
            'Say which cells are probes with probes (--probes), as "label=2,3", or as "none" to '
            f"mesh its outline anew. Of its labels, {choices or 'none tells cells apart'}."
        )
    return np.isin(labels[name], list(map(int, chosen)))
