"""Episodes as plain arrays: what the scenes draw, and what `bmigym run --save` keeps."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bmigym.core.arrays import Array
from bmigym.core.checks import check_positive
from bmigym.data.store import Storable

LOOK_BACK = 512  # Frames. No scene draws one that is older.


@dataclass(frozen=True, eq=False, repr=False)
class Episodes(Storable):
    """One agent's episodes, end to end. A frame is the state after a reset or a step.

    Each system adds frames of its own. The cursor has `cursor`, `velocity`, `intent`, `click`,
    `target`, `target_size`, `held`, `trial`, `outcome` and running scores. The wrist has `angle`,
    `eeg`, `evoked`, `goal`, `eeg_peak` and an agent's `prediction`. Micromotion has `displacement`,
    `sensor`, `reading`, `activity`, `dose`, `alarm`, `alarms` and `strain`. Stimulation has
    `currents`, `coverage`, `spill`, `power`, `offset`, `roll`, `conductivity`, `goal` and
    `goal_radius`. Kept frames may take 4 GiB.

    Attributes
    ----------
    system : "cursor", "wrist", "micromotion", "stimulation" or "other". It picks the scene.
    label : who acted, such as "ReFIT".
    step_seconds : time from one frame to the next.
    fixed : what all frames share, such as the layout of the targets.
    frames : name -> [frames, ...], in SI units. All systems have `step` (0 at a reset) and
        `observation`. Simulated ones have the `action` that led to the frame, its `reward`, the
        episode's `total_reward` so far, and `ended`.
    """

    system: str
    label: str
    step_seconds: float
    fixed: dict[str, Any]
    frames: dict[str, Array]

    def __post_init__(self) -> None:
        check_positive("step_seconds", self.step_seconds)
        lengths = {len(values) for values in self.frames.values()}
        if "step" not in self.frames or len(lengths) != 1 or 0 in lengths:
            raise ValueError("frames needs a `step`, and arrays of one length, which is not zero.")

    def __len__(self) -> int:
        return len(self.frames["step"])

    def __repr__(self) -> str:
        return f"Episodes({self.system}, {self.label!r}, {len(self):,} frames)"

    def recent(self, index: int, count: int) -> slice:
        """Up to `count` frames that end with frame `index`, all from its episode."""
        return slice(index - min(count - 1, int(self.frames["step"][index]), index), index + 1)

    @cached_property
    def chapter_starts(self) -> Array:
        """The first frame of each trial, or of each episode where there are no trials."""
        starts = self.frames["step"] == 0
        if "trial" in self.frames:
            changes = np.diff(self.frames["trial"], prepend=-1) != 0
            starts |= changes & ~self.frames["ended"]
        starts[0] = True
        return np.flatnonzero(starts)
