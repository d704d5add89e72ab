"""The array type used in annotations, and a quick layout for points."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def side_by_side(*points: Array) -> Array:
    """`np.hstack` of [bins, few] arrays, stored by column. NumPy is slow along short rows."""
    return np.array([column for each in points for column in each.T]).T
