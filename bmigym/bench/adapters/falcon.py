"""A decoder written for the FALCON benchmark (Karpowicz et al. 2024) as a decoder here."""

import copy
from pathlib import Path
from typing import Any

import numpy as np

from bmigym.core.arrays import Array
from bmigym.core.checks import check_positive

# The least of the batch sizes that FALCON allows in its movement tasks.
BATCH_SIZE = 4
# A name in the form of FALCON's public files, which `FalconConfig.hash_dataset` can read.
_DATASET = "sub-MonkeyN-held-in-calib_ses-2020-10-19-Run1_behavior+ecephys.nwb"


def is_falcon(candidate: Any) -> bool:
    """Whether a class or an object has the interface of `falcon_challenge`'s `BCIDecoder`."""
    return hasattr(candidate, "predict") and hasattr(candidate, "on_done")


class FalconDecoder:
    """Calls a `BCIDecoder` as FALCON's evaluator does in its movement tasks.

    Those tasks are continual: `reset` comes once a block, and `on_done` never. Runs are served in
    batches of the decoder's `batch_size`, padded with zeros, each by a copy of its own.

    A class is given a `task_config` with the subject's shape and a `batch_size` of 4; pass anything
    else in the `options` of `calibrate`. It is already trained, so give it a subject that was
    fitted to the same recording.

    Parameters
    ----------
    decoder : the `BCIDecoder`, already trained.
    dataset : the file name that `reset` is given for every run. A decoder that keeps weights for
        each session needs the name of the one that the subject was fitted to.
    scale : m/s for an output of 1.
    """

    def __init__(self, decoder: Any, dataset: str | Path = _DATASET, scale: float = 1.0) -> None:
        check_positive("scale", scale, unit="m/s")
        self.decoder, self.dataset, self.scale = decoder, Path(dataset), scale
        self._size = getattr(decoder, "batch_size", 1)

    def reset(self, batch: int) -> None:
        others = (copy.deepcopy(self.decoder) for _ in range((batch - 1) // self._size))
        self._copies = [self.decoder, *others]
        for each in self._copies:
            each.reset(dataset_tags=[self.dataset] * self._size)

    def step(self, counts: Array, cursor: Array) -> Array:
        batches = np.zeros((len(self._copies), self._size, counts.shape[1]), counts.dtype)
        batches.reshape(-1, counts.shape[1])[: len(counts)] = counts
        pairs = zip(self._copies, batches, strict=True)
        outputs = np.vstack([each.predict(batch) for each, batch in pairs])
        return self.scale * outputs[: len(counts)]


def falcon_config(channels: int, dims: int, bin_width: float) -> Any:
    """A `FalconConfig` with a subject's shape, named after the FALCON task that is most like it."""
    from falcon_challenge.config import FalconConfig, FalconTask

    class SimulatedConfig(FalconConfig):
        n_channels, out_dim = channels, dims

    task = FalconTask.h1 if dims == FalconConfig(FalconTask.h1).out_dim else FalconTask.m2
    return SimulatedConfig(task, round(1000 * bin_width))
