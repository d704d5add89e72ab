"""The one form that every fitted model takes: a graph of lagged signals.

A node is an activation of a sum of products of earlier signals at any lags. A polynomial model is
one node; a network or a filter bank is many. One compiled recursion then runs them all.
"""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from bmigym.core.arrays import Array
from bmigym.data.store import Storable
from bmigym.sysid.recursion import (
    ACTIVATIONS,
    FIRST_INPUT,
    NOISE,
    ONE,
    OUTPUT,
    Program,
    Schedule,
    run,
)

_LAG_LIMIT = 2**31  # Under this, sums of lags cannot overflow, so a ring holds all that is read.


@dataclass
class LagGraph(Storable):
    """Nodes in order of computation; the last is the predicted output.

    Signals are numbered: 0 the constant one, 1 the output, 2 the prediction error, then the
    inputs, then the nodes. Node `n` has `coefficients[n] [terms]` and `factors[n] [terms, degree,
    2]`, pairs of signal and lag. Nodes that depend on the output may be read only at lag 0.
    """

    inputs: int
    coefficients: list[Array] = field(default_factory=list)
    factors: list[Array] = field(default_factory=list)
    activations: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        # Adding the nodes again checks a loaded graph, which compiled code reads unchecked.
        nodes = list(zip(self.coefficients, self.factors, self.activations, strict=True))
        self.coefficients, self.factors, self.activations = [], [], []
        self._depths = np.zeros(FIRST_INPUT + self.inputs, dtype=int)
        self._feeds_back = np.zeros(len(self._depths), dtype=bool)
        self._feeds_back[OUTPUT] = self._feeds_back[NOISE] = True
        self._memory = 0
        self._program: Program | None = None
        for node in nodes:
            self.add(*node)

    @property
    def width(self) -> int:
        """The number of signals."""
        return len(self._depths)

    @property
    def memory(self) -> int:
        """The longest reach into the past, in samples."""
        return self._memory

    def depth(self, signal: int) -> int:
        """How far back `signal` reaches, in samples."""
        return int(self._depths[signal])

    def order(self) -> int:
        """The longest lag at which a node reads the output."""
        return max(int(one[one[..., 0] == OUTPUT, 1].max(initial=0)) for one in self.factors)

    def reads(self, signal: int) -> bool:
        """Whether any node has `signal` as a factor."""
        return any((factors[..., 0] == signal).any() for factors in self.factors)

    def add(self, coefficients: ArrayLike, factors: ArrayLike, activation: str = "identity") -> int:
        """Append a node and return its signal. Linear terms may come as `factors [terms, 2]`."""
        weights, pairs = np.asarray(coefficients, dtype=float), np.asarray(factors, dtype=np.int64)
        pairs = pairs[:, None] if pairs.ndim == 2 else pairs
        well_formed = pairs.ndim == 3 and pairs.shape[::2] == (len(weights), 2) and pairs.size
        if not well_formed or pairs.min() < 0 or (pairs >= (self.width, _LAG_LIMIT)).any():
            raise ValueError("The model's graph is damaged: a term reads a signal that it lacks.")
        signals, lags = pairs[..., 0], pairs[..., 1]
        self._depths = np.concatenate([self._depths, [(self._depths[signals] + lags).max()]])
        self._feeds_back = np.concatenate([self._feeds_back, [self._feeds_back[signals].any()]])
        self._memory = max(self._memory, self.depth(-1))
        self.coefficients.append(weights)
        self.factors.append(pairs)
        self.activations.append(activation)
        self._program = None
        return self.width - 1

    def add_linear(
        self, weights: ArrayLike, pairs: ArrayLike, bias: float = 0.0, activation: str = "identity"
    ) -> int:
        """Append `activation(weights · signals + bias)`, with `pairs [terms, 2]`."""
        if bias:
            weights, pairs = np.append(weights, bias), np.vstack([pairs, (ONE, 0)])
        return self.add(weights, pairs, activation)

    def copy(self) -> "LagGraph":
        """A graph that can grow apart from this one."""
        twin = copy.copy(self)
        twin.coefficients, twin.factors = list(self.coefficients), list(self.factors)
        twin.activations = list(self.activations)
        return twin

    def pruned(self) -> "LagGraph":
        """The same model without the nodes that its output does not need."""
        first_node = FIRST_INPUT + self.inputs
        needed = np.arange(self.width) < first_node
        needed[-1] = True
        for signal in reversed(range(first_node, self.width)):
            needed[self.factors[signal - first_node][..., 0]] |= needed[signal]
        renumbered, graph = np.cumsum(needed) - 1, LagGraph(self.inputs)
        for node in np.flatnonzero(needed[first_node:]):
            factors = self.factors[node].copy()
            factors[..., 0] = renumbered[factors[..., 0]]
            graph.add(self.coefficients[node], factors, self.activations[node])
        return graph

    @property
    def program(self) -> Program:
        if self._program is None:
            self._program = self._compile()
        return self._program

    def new_rings(self, batch: int, ahead: int = 1) -> Array:
        """Empty histories `[batch, 2 size]`, with room to look `ahead` samples."""
        return np.zeros((batch, 2 << ((self.memory + ahead + 1) * self.width).bit_length()))

    def trace(self, record: Array, known: int | None = None) -> Array:
        """Every signal `[samples, width]` along `record`; exact from sample `memory` on.

        With `known`, the model runs freely after that many samples.
        """
        signals, predicted = np.empty((len(record), self.width)), np.empty(len(record))
        units = np.zeros((2, 1 + self.inputs))
        units[1] = 1
        schedule = Schedule(0, self.memory, len(record) if known is None else known)
        run(self.program, self.new_rings(1)[0], record, units, schedule, predicted, signals)
        return signals

    def _compile(self) -> Program:
        first_node = FIRST_INPUT + self.inputs
        sizes = np.array([len(weights) for weights in self.coefficients])
        ends = np.cumsum(sizes)
        degrees = [factors.shape[1] for factors in self.factors]
        reach = np.zeros((ends[-1], max(degrees)), dtype=np.int64)
        for factors, end in zip(self.factors, ends, strict=True):
            place = factors[..., 0] - factors[..., 1] * self.width
            reach[end - len(place) : end, : place.shape[1]] = place
        kinds = [ACTIVATIONS.index(name) for name in self.activations]
        nodes = np.column_stack([ends - sizes, ends, degrees, kinds, range(first_node, self.width)])
        late = np.append(self._feeds_back[first_node:-1], True)
        nodes = nodes[np.argsort(late, kind="stable")]
        # Negative offsets wrap round as unsigned numbers, which spares each read a sign test.
        unsigned = reach.view(np.uint64)
        return Program(
            np.concatenate(self.coefficients), unsigned, nodes, int((~late).sum()), self.width
        )


def lags_of(signal: int, lags: Iterable[int]) -> Array:
    """Pairs `[lags, 2]` of one signal at each of `lags`."""
    return np.array([(signal, lag) for lag in lags], dtype=np.int64).reshape(-1, 2)
