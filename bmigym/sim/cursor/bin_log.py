"""The bins of running blocks, gathered into a `Recording`."""

import numpy as np

from bmigym.core.arrays import Array
from bmigym.data.recording import Recording
from bmigym.sim.cursor.loop import Loop
from bmigym.sim.cursor.state import TRACE
from bmigym.sim.tasks import whole_bins

MAX_RECORDED_BYTES = 8 * 2**30
_BYTES_TO_FORECAST = 2**26
_USUAL_CLICK_REACTION = 0.2  # seconds


class BinLog:
    """Bins as they come, in any order of rows. It refuses early what will be too large."""

    def __init__(self, loop: Loop) -> None:
        self.loop, self.bins = loop, 0
        self.parts: list[tuple[Array, Array, Array]] = []
        self._bytes_a_bin = loop.dims * TRACE.itemsize + loop.counts[0].nbytes
        (settings,) = loop.settings
        self._trials = len(loop.states) * int(settings["trials"])
        self._check_size(self._trials * (1 if loop.clicks else int(settings["hold"]) + 1))

    def add(self, rows: Array, trace: Array, counts: Array) -> None:
        """Copy `trace` [bins, dims] and `counts` [bins, channels], from `rows` [bins]."""
        as_bytes = trace.view(np.uint8)  # NumPy copies and joins records slowly.
        self.parts.append((rows, as_bytes.copy(), counts.copy()))
        self.bins += len(rows)
        if self.bins * self._bytes_a_bin > _BYTES_TO_FORECAST:
            states = self.loop.states
            begun = min(states["trial"].sum() + np.count_nonzero(states["step"]), self._trials)
            self._check_size(self.bins * self._trials / begun)

    def recording(self) -> Recording:
        rows, trace, counts = (np.concatenate(part) for part in zip(*self.parts, strict=True))
        self.parts.clear()
        trace = trace.view(TRACE)
        if (rows[1:] < rows[:-1]).any():
            order = np.argsort(rows, kind="stable")
            rows, trace, counts = rows[order], trace[order], counts[order]
        loop = self.loop
        click = click_cue(trace["touching"][:, 0], rows, loop.bin_width) if loop.clicks else None
        return Recording(
            counts,
            trace["cursor"],
            loop.bin_width,
            velocity=trace["velocity"],
            target=trace["target"],
            trial=trace["trial"][:, 0] + rows * loop.settings["trials"],
            control=loop.control,
            intent=trace["intent"],
            target_size=trace["target_size"][:, 0],
            target_shape=loop.task.target_shape,
            signal=loop.subject.signal,
            click=click,
        )

    def _check_size(self, bins: float) -> None:
        if (size := bins * self._bytes_a_bin) > MAX_RECORDED_BYTES:
            raise ValueError(
                f"The recording would take {size / 2**30:.3g} GiB or more, and the limit is "
                f"{MAX_RECORDED_BYTES / 2**30:.3g} GiB. Pass record=False, or run fewer trials."
            )


def click_cue(touching: Array, runs: Array, bin_width: float) -> Array:
    """[bins], as a lab would label it: the cursor is on the target, and the user follows."""
    lag = whole_bins(_USUAL_CLICK_REACTION, bin_width)
    cue = np.roll(touching, lag) & (np.roll(runs, lag) == runs)
    cue[:lag] = False
    return cue
