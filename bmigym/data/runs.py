"""Runs of equal labels, such as the bins of a trial."""

import numpy as np

from bmigym.core.arrays import Array


def label_changes(labels: Array) -> Array:
    """[rows], true where a label differs from the one before, and in the first row."""
    changes = np.ones(len(labels), dtype=bool)
    changes[1:] = labels[1:] != labels[:-1]
    return changes


def runs_of(lengths: Array) -> tuple[Array, Array]:
    """For each row of runs this long, its run and its place in that run, both from 0.

    >>> runs_of(np.array([2, 0, 3]))
    (array([0, 0, 2, 2, 2]), array([0, 1, 0, 1, 2]))
    """
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - (lengths.cumsum() - lengths)[run]
