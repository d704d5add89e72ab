"""Conventional solvers on a grounded square, which share nothing with the latent force model."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

from bmigym.core.arrays import Array

# The overlap of a node's hat function with its neighbours', on right triangles of unit legs.
_HAT = np.array([[1, 1, 0], [1, 2, 1], [0, 1, 1]]) / 2
_MASS = np.array([[1, 1, 0], [1, 6, 1], [0, 1, 1]]) / 12
_COURANT = 0.5


def finite_element_potential(source: Array, side: float, refinements: int = 0) -> Array:
    """−∇²f = u by linear triangles, at the nodes of `source` [n, n].

    Each refinement splits every triangle in four, and leaves the source as it was.
    """
    for _ in range(refinements):
        finer = np.zeros((2 * len(source) - 1,) * 2)
        finer[::2, ::2] = source
        source = ndimage.correlate(finer, _HAT, mode="constant")
    inner = len(source) - 2
    load = ndimage.correlate(source, _MASS)[1:-1, 1:-1] * (side / (inner + 1)) ** 2
    line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(inner, inner))
    potential = spsolve(sparse.kronsum(line, line, "csc"), load.ravel(), "MMD_AT_PLUS_A")
    return np.pad(potential.reshape(inner, inner), 1)[:: 2**refinements, :: 2**refinements]


def leapfrog_potential(
    shape: Array, course: Callable[[float], float], times: Array, damping: float = 0.0
) -> Array:
    """f_tt + damping f_t = ∇²f + shape·course(t) on the unit square, from rest.

    `shape` is [n, n], `times` are even steps from zero, and the result is [times, n, n].
    """
    h = 1 / (len(shape) - 1)
    substeps = int(np.ceil(times[1] / (_COURANT * h)))
    dt, loss = times[1] / substeps, damping * times[1] / substeps / 2
    fields, now = np.zeros((len(times), *shape.shape)), np.zeros(shape.shape)
    before = dt**2 / 2 * course(0.0) * shape[1:-1, 1:-1]
    for step in range(substeps * (len(times) - 1)):
        middle = now[1:-1, 1:-1].copy()
        curvature = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2] - 4 * middle
        push = curvature / h**2 + course(step * dt) * shape[1:-1, 1:-1]
        now[1:-1, 1:-1] = (2 * middle - (1 - loss) * before + dt**2 * push) / (1 + loss)
        before = middle
        fields[step // substeps + 1] = now
    return fields
