"""What the gated decoder learns from closed-loop data: the way to the target."""

import numpy as np

from bmigym.core.arrays import Array
from bmigym.data.recording import Recording
from bmigym.decoders.cursor import jumped
from bmigym.decoders.intention import target_sizes
from bmigym.decoders.timing import best_shift, shifted

CLOSING_TIME = 0.18  # Seconds in which the decoder is taught to close the error, at a gain of 1.
_EARLY = 0.85  # Of the usual reaction time: the label must not wait where the user has not.


def last_moves(recording: Recording) -> Array:
    """[bins, dims], the metres that the bin before asked the cursor to move."""
    return np.pad(recording.velocity[:-1], ((1, 0), (0, 0))) * recording.bin_width


class Goals:
    """The target that the neurons have reacted to, in each bin of a recording.

    With the target on the screen as the label, a decoder would learn the task's timing.

    Attributes
    ----------
    reaction : bins, as found from the features.
    errors : [bins, dims], metres from the cursor to that target.
    put : [bins], where the task has just put the cursor somewhere.
    sizes : [reaches], metres, each target's width.
    size : metres, the usual one.
    """

    def __init__(self, recording: Recording) -> None:
        target = recording.target
        if target is None:
            raise ValueError(
                "A goal-directed decoder learns from targets, and this recording has none. "
                "Pass target=, or use goal_directed=False."
            )
        moved = np.diff(recording.position, axis=0, prepend=np.inf)
        self.put = jumped.py_func(  # type: ignore[attr-defined]
            np.linalg.norm(moved, axis=1), np.linalg.norm(last_moves(recording), axis=1)
        )
        bins = np.arange(len(recording))
        since_put = (bins - np.maximum.accumulate(bins * self.put))[:, None]

        def errors(reaction: int) -> Array:
            return (shifted(target, -reaction) - recording.position) * (since_put >= reaction)

        self.reaction = round(_EARLY * best_shift(recording, errors))
        self.errors = errors(self.reaction)
        self.sizes = np.broadcast_to(target_sizes(recording), len(bins))[recording.reach_starts]
        # By reaches and not by bins, of which small targets take the most.
        self.size = float(np.median(self.sizes))
