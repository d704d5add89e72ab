"""An identifier of your own. See docs/extending.md."""

import numpy as np

from bmigym.sysid import Identifier, vaf
from bmigym.sysid.graph import LagGraph
from bmigym.sysid.identifier import Training


class RectifiedFilter(Identifier):
    """The output is a filter of the input's distance from its mean."""

    def _memory(self) -> int:
        return 8

    def _fit(self, training: Training) -> LagGraph:  # Its signals are standardised.
        (signal,), rows, lags = training.inputs, training.rows, range(9)
        design = np.column_stack([np.abs(training.lagged(signal, lags, rows)), np.ones(len(rows))])
        weights = np.linalg.lstsq(design, training.signals[1, rows])[0]  # Signal 1 is the output.
        graph = LagGraph(inputs=1)
        rectified = graph.add_linear([1], [(signal, 0)], activation="abs")
        graph.add_linear(weights[:-1], [(rectified, lag) for lag in lags], bias=weights[-1])
        return graph


u = np.random.default_rng(0).normal(size=2000)
y = np.roll(np.abs(u), 3)
explained = vaf(y, RectifiedFilter().fit(u, y, periodic=True).simulate(u, periodic=True))
print(f"The free run accounts for {explained:.1f}% of the variance.")
assert explained > 99
