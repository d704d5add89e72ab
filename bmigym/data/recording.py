"""Binned neural features with the movement that went with them."""

import functools
import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bmigym.core.arrays import Array
from bmigym.core.checks import check_choice, check_keywords, check_positive
from bmigym.core.files import PathLike
from bmigym.data.fields import (
    CONTROLS,
    SIGNALS,
    can_be_counts,
    checked_clicks,
    checked_features,
    checked_labels,
    checked_points,
    checked_position,
    checked_sizes,
)
from bmigym.data.runs import label_changes

if TYPE_CHECKING:
    from bmigym.data.load.options import LoadOptions, LoadReport
    from bmigym.data.read.source import Source


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Recording:
    """A real or simulated session.

    Attributes
    ----------
    counts : [bins, channels], float32: spikes a bin, or continuous features in any unit.
    position : [bins, dims], metres: where the hand or cursor was during the bin. `dims` is 1 to 8.
    bin_width : seconds.
    velocity : [bins, dims], m/s. Derived within each trial when it is not given.
    target : [bins, dims], metres, or None.
    trial : [bins], a label that changes where a trial starts, or None.
    control : "hand", "brain" (closed loop) or "observe" (watching the cursor move).
    intent : [bins, dims], m/s, the true intended velocity of a simulated user, or None.
    target_size : [bins], metres, the target's full width, or None when unknown.
    target_shape : "square" or "circle", or None when unknown.
    signal : "counts", or "continuous" for band power, z-scored values or latent factors. Values
        that cannot be counts of spikes, such as fractions, always make it "continuous".
    click : [bins], true where the user was cued to click, or None.
    """

    counts: Array
    position: Array
    bin_width: float
    velocity: Array
    target: Array | None
    trial: Array | None
    control: str
    intent: Array | None
    target_size: Array | None
    target_shape: str | None
    signal: str
    click: Array | None

    def __init__(
        self,
        counts: ArrayLike,
        position: ArrayLike,
        bin_width: float,
        velocity: ArrayLike | None = None,
        target: ArrayLike | None = None,
        trial: ArrayLike | None = None,
        control: str = "hand",
        intent: ArrayLike | None = None,
        target_size: ArrayLike | None = None,
        target_shape: str | None = None,
        signal: str = "counts",
        click: ArrayLike | None = None,
    ) -> None:
        check_positive("bin_width", bin_width, 2, "seconds")
        check_choice("control", control, CONTROLS)
        check_choice("target_shape", target_shape, ("square", "circle", None))
        check_choice("signal", signal, SIGNALS)
        counts = checked_features(counts, signal)
        bins = len(counts)
        position = checked_position(position, bins)
        if signal == "counts" and not can_be_counts(counts, bin_width):
            signal = "continuous"
        values = {
            "counts": counts,
            "position": position,
            "bin_width": float(bin_width),
            "velocity": checked_points("velocity", velocity, position.shape),
            "target": checked_points("target", target, position.shape),
            "trial": checked_labels(trial, bins),
            "control": control,
            "intent": checked_points("intent", intent, position.shape),
            "target_size": checked_sizes(target_size, bins),
            "target_shape": target_shape,
            "signal": signal,
            "click": checked_clicks(click, bins),
        }
        vars(self).update(values)
        if velocity is None:
            vars(self)["velocity"] = self._derived_velocity()

    def __len__(self) -> int:
        return len(self.counts)

    def __repr__(self) -> str:
        kind = "continuous " * (self.signal == "continuous")
        extras = f", {self.dims}-D" * (self.dims != 2) + ", with clicks" * (self.click is not None)
        return (
            f"Recording({len(self):,} bins of {self.bin_width * 1e3:g} ms, {self.channels} {kind}"
            f"channels, {len(self.trial_starts):,} trials, {self.control} control{extras})"
        )

    def __getitem__(self, bins: Any) -> Self:
        """The bins that a slice, a mask or an index array picks."""
        per_bin = {name: v[bins] for name, v in vars(self).items() if isinstance(v, np.ndarray)}
        return self.replace(**per_bin)

    def replace(self, **changes: Any) -> Self:
        """A copy with some attributes changed."""
        return type(self)(**(vars(self) | changes))

    @staticmethod
    def load(path: PathLike, **options: Any) -> "Recording":
        """Read an NWB, MAT, HDF5, NPZ, CSV, TSV, Parquet or XLSX file.

        What the file makes plain needs no keyword; for the rest, the error lists the candidates.
        A warning says what was left out or mended, such as empty trials and NaN stretches.

        Spike times are binned from the start of each trial. Position is interpolated at the middle
        of a bin, or at its start for `control="brain"`. A bin is left out if it lies between
        trials, touches `invalid_times`, lies outside any unit's `obs_intervals`, or misses two
        samples of behaviour. To drop units that were seen only briefly, pick the others:
        `counts="spike_times[0:80]"`. A binned NWB series is taken to be stamped at each bin's
        start.

        Where several sheets hold tables, a column is named `Sheet.column`. Fingers are ordered from
        the thumb, and a constant third coordinate is dropped.

        Parameters
        ----------
        counts, position, velocity, target : a variable (`"trials.pos"`, or just `"pos"`), some of
            its columns (`"kin[0:2]"`), a pattern (`"unit*"`) or a list of these. `counts` may also
            name spike times. `"none"` ignores a velocity or target that the file has.
        click : a variable that is 1 in the rows where the user was cued to click, or `"none"`.
        signal : `"continuous"` for band power, z-scores or latent factors not named as such.
        trial : a variable with a label a bin, or with each trial's first bin.
        time : a variable with the time of each row of `position`.
        start, stop : variables that say where to cut each trial, such as `start="idx_go_cue"`.
        bin_width : seconds, or the variable that holds them. Spike times are binned at this width.
        rebin : seconds, a multiple of the file's bin width, to merge its bins.
        length_unit : `"m"`, `"cm"`, `"mm"`, ..., or how many metres one unit is.
        counts_unit : `"spikes"` or `"Hz"`, needed where the values look like rates.
        trials : which to keep, counted from 1 in the file's order: `"161-320,911-"`, or numbers.
        where : keep trials whose fields have these values: `{"type": "baseline", "success": 1}`.
        control, target_size, target_shape : as the attributes; `control` is `"hand"` unless given.
        """
        from bmigym.data.load.loading import open_source
        from bmigym.data.load.options import LoadOptions, LoadReport

        check_keywords("Recording.load", LoadOptions, options)
        chosen, report = LoadOptions(**options), LoadReport()
        with open_source(path) as source:
            recording = Recording.from_source(source, chosen, report)
        if report.notes:
            warnings.warn(f"{source.name}: {' '.join(report.notes)}", stacklevel=2)
        return recording

    @staticmethod
    def from_source(source: "Source", options: "LoadOptions", report: "LoadReport") -> "Recording":
        """`load` for a file that is open. `report` is filled in as far as loading gets."""
        from bmigym.data.load.loading import load_fields

        fields, width = load_fields(source, options, report)
        recording = Recording(**fields)
        return recording.rebinned(width) if width else recording

    def rebinned(self, width: float) -> "Recording":
        """In bins of `width` seconds, merged from each trial's start; a remainder is dropped.

        Counts are summed, continuous features are averaged, and any click marks its bin.
        """
        check_positive("width", width, unit="seconds")
        factor = round(width / self.bin_width)
        if not math.isclose(factor * self.bin_width, width, rel_tol=0.01):
            raise ValueError(
                f"Bins of {width:g} s cannot be made from bins of {self.bin_width:g} "
                "s. Choose a whole multiple."
            )
        if factor == 1:
            return self
        lasts = np.flatnonzero(self.bin_in_trial % factor == factor - 1)
        if not len(lasts):
            raise ValueError(f"No trial lasts one bin of {width:g} s. Choose narrower bins.")
        members = lasts[:, None] + np.arange(1 - factor, 1)
        first = self[members[:, 0]]
        changes = {
            name: values[members].mean(axis=1)
            for name in ("velocity", "intent", *["position"] * (self.control != "brain"))
            if (values := getattr(self, name)) is not None
        }
        if self.click is not None:
            changes["click"] = self.click[members].any(axis=1)
        merge = np.sum if self.signal == "counts" else np.mean
        return first.replace(counts=merge(self.counts[members], axis=1), bin_width=width, **changes)

    def save(self, path: PathLike, subject: Mapping[str, Any] | None = None) -> None:
        """Write NPZ, MAT, NWB, CSV, TSV or Parquet atomically, as the suffix says.

        `Recording.load(path)` gives every attribute back, with no keywords.

        NPZ and MAT hold the attributes by name, with `dims`, `length_unit` and `bmigym_format` (2;
        format 1 had two dimensions, and no `click`, `signal` or `dims`). A table has `time (s)`,
        `position_x (m)`, `counts_0` and so on, and repeats the single values down their columns.
        NWB has the series in its `behavior` and `ecephys` modules, a trials table, and the single
        values as JSON in `notes`. Its units table spaces the spikes evenly within their bins.

        Parameters
        ----------
        subject : for NWB, who was recorded, as keywords of `pynwb.file.Subject`, such as
            `{"subject_id": "J", "species": "Macaca mulatta"}`. The rest is marked as unknown.
        """
        from bmigym.data.export import export_recording

        export_recording(vars(self), path, subject)

    @property
    def channels(self) -> int:
        return self.counts.shape[1]

    @property
    def dims(self) -> int:
        """How many coordinates a position has."""
        return self.position.shape[1]

    @property
    def trial_starts(self) -> Array:
        """The first bin of each trial. Without trial labels, the recording is one trial."""
        if self.trial is None:
            return np.zeros(1, dtype=np.int64)
        return np.flatnonzero(label_changes(self.trial))

    @property
    def reach_starts(self) -> Array:
        """The first bin of each reach: where a trial starts or the target moves."""
        begins = np.zeros(len(self), dtype=bool)
        begins[self.trial_starts] = True
        if self.target is not None:
            moved = self.target[1:] != self.target[:-1]
            begins[1:] |= functools.reduce(np.logical_or, moved.T)
        return np.flatnonzero(begins)

    @property
    def trial_index(self) -> Array:
        """[bins], each bin's trial, counted from 0 in order of time."""
        starts = self.trial_starts
        return np.repeat(np.arange(len(starts)), np.diff(starts, append=len(self)))

    @property
    def bin_in_trial(self) -> Array:
        """[bins], how many bins of the same trial came before each bin."""
        return np.arange(len(self)) - self.trial_starts[self.trial_index]

    def _derived_velocity(self) -> Array:
        """Differences within each trial: central for a hand, forward for a decoded cursor.

        A cursor's step to the next bin is exactly what the decoder made of this bin's counts.
        """
        begins = np.zeros(len(self) + 1, dtype=bool)
        begins[self.trial_starts] = begins[-1] = True
        here = np.arange(len(self))
        before, after = here - ~begins[:-1], here + ~begins[1:]
        if self.control == "brain":
            before = np.where(after > here, here, before)
        span = np.maximum(after - before, 1)[:, None] * self.bin_width
        return (self.position.take(after, axis=0) - self.position.take(before, axis=0)) / span
