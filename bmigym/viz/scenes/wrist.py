"""The wrist scene: the angle, the EEG with its prediction or reference, and their spectrum.

A line of the spectrum is "driven" where the angle has over 5% of its largest amplitude.
"""

import numpy as np

from bmigym.core.arrays import Array
from bmigym.viz.drawing.canvas import Box, Canvas
from bmigym.viz.drawing.colours import GREEN, LINE, MUTED, ORANGE, SKY, TEXT, YELLOW, Colour
from bmigym.viz.drawing.panels import Plane, Sweep, figures, panel, round_up
from bmigym.viz.episodes import Episodes
from bmigym.viz.scenes.scene import Scene, is_wide

_SWEEP_SECONDS = 1.5
_TOP_HERTZ, _TICK_HERTZ = 40, 10
_EVOKED_LIMIT, _TOP_AMPLITUDE = 4, 1.2  # Evoked standard deviations
_EXCITED = 0.05  # A line of the angle's spectrum counts from this share of the largest.
_SWING = 0.6  # Radians that the drawn hand turns at the manipulator's limit.


class WristScene(Scene):
    """EEG is drawn about its mean, in standard deviations of the evoked response."""

    def draw(self, canvas: Canvas, box: Box, episodes: Episodes, index: int, ahead: float) -> None:
        frames, fixed = episodes.frames, episodes.fixed
        sweep = Sweep(episodes, index, Sweep.length_for(_SWEEP_SECONDS, episodes.step_seconds))
        if is_wide(box):
            side, plots = box.columns(340, -1)
            wrist, scores, spectrum = side.rows(-2, 62, -3)
            angle, eeg, evoked = plots.rows(-2, -3, -3)
            _draw_wrist(canvas, wrist, frames["angle"][index], fixed["max_angle"])
        else:
            angle, eeg, evoked, scores, spectrum = box.rows(-3, -4, -4, 54, -5)
        limit = round(np.degrees(fixed["max_angle"]), 1)
        title = f"Wrist angle (degrees), {sweep.seconds:.2g} s"
        plane = sweep.axes(canvas, panel(canvas, angle, title), -limit, limit)
        sweep.trace(canvas, plane, np.degrees(frames["angle"][sweep.frames]), GREEN)

        def plot(box: Box, title: str, limit: float, traces: dict[str, tuple[str, Colour]]) -> None:
            plane = sweep.axes(
                canvas, panel(canvas, box, title, dict(traces.values())), -limit, limit
            )
            for name, (_, colour) in traces.items():
                sweep.trace(canvas, plane, _standard(episodes, name, sweep.frames), colour, 1.5)

        predicts = fixed["task"] == "predict"
        measured, clean = {"eeg": ("measured", MUTED)}, {"evoked": ("evoked", SKY)}
        if not predicts and "prediction" in frames:
            measured["prediction"] = ("prediction", ORANGE)
        clean = {"goal": ("prediction", ORANGE) if predicts else ("reference", YELLOW)} | clean
        plot(eeg, "EEG (s.d.)", round_up(max(frames["eeg_peak"][index], _EVOKED_LIMIT)), measured)
        plot(evoked, "Without background", _EVOKED_LIMIT, clean)

        samples = round(1 / episodes.step_seconds)
        second = episodes.recent(index, samples)
        drive = amplitudes(frames["angle"][second], samples)
        response = amplitudes(_standard(episodes, "evoked", second), samples)
        excited = drive > _EXCITED * drive.max()
        _draw_spectrum(canvas, spectrum, response[:_TOP_HERTZ], excited[:_TOP_HERTZ])
        aimed_at = _standard(episodes, "evoked", second)
        error = np.sqrt(np.mean((aimed_at - _standard(episodes, "goal", second)) ** 2))
        share = (response[excited] ** 2).sum() / ((response**2).sum() or 1)
        name = f"RMS {'prediction' if predicts else 'tracking'} error"
        figures(canvas, scores, {name: f"{error:.2f}", "power at driven lines": f"{share:.0%}"})


def _standard(episodes: Episodes, name: str, frames: slice) -> Array:
    fixed = episodes.fixed
    return (episodes.frames[name][frames] - fixed["eeg_mean"]) / fixed["eeg_scale"]


def amplitudes(signal: Array, samples: int) -> Array:
    """Of the sines at 1, 2, ... cycles in `samples` samples. A shorter signal is padded.

    >>> amplitudes(3 * np.sin(2 * np.pi * 2 * np.arange(8) / 8), 8).round(9)
    array([0., 3., 0., 0.])
    """
    return 2 * np.abs(np.fft.rfft(signal - signal.mean(), samples)[1:]) / samples


def _draw_spectrum(canvas: Canvas, box: Box, response: Array, excited: Array) -> None:
    """The response's amplitude at 1, 2, ... Hz. A dot marks each line that the angle drives."""
    room = panel(canvas, box, "Evoked spectrum, 1 s", {"driven": ORANGE, "not": SKY})
    plane = Plane(room.inset(28, 3, 16, 24), (0, 0), (_TOP_HERTZ + 1, _TOP_AMPLITUDE))
    plot, hertz = plane.box, np.arange(1, _TOP_HERTZ + 1)
    canvas.text(f"{_TOP_AMPLITUDE:g}", (plot.x - 6, plot.y + 2), 11, anchor="midright")
    canvas.fill(Box(plot.x, plot.bottom, plot.width, 1), LINE)
    for tick in range(0, _TOP_HERTZ + 1, _TICK_HERTZ):
        place = (plane.place((tick, 0))[0], room.bottom - 5)
        canvas.text(f"{tick}{' Hz' * (tick == _TOP_HERTZ)}", place, 11, anchor="center")
    tips = plane.place(np.column_stack([hertz, response.clip(0, _TOP_AMPLITUDE)]))
    width = 0.6 * plane.gain[0]
    for (x, y), driven in zip(tips.tolist(), excited, strict=True):
        canvas.fill(Box(x - width / 2, y, width, plot.bottom - y), ORANGE if driven else SKY)
        if driven:
            canvas.circle((x, plot.bottom + 6), 2, TEXT)


def _draw_wrist(canvas: Canvas, box: Box, angle: float, max_angle: float) -> None:
    """A forearm, and a hand that turns on it."""
    room = panel(canvas, box, f"Wrist, angle drawn {_SWING / max_angle:.2g}×")
    reach = min(0.3 * room.width, 0.75 * room.height)
    joint = complex(room.x + 0.5 * room.width, room.centre[1])

    def places(points: Array) -> Array:
        return np.column_stack([points.real, points.imag])

    canvas.lines(places(joint + (reach + 14) * np.exp(1j * np.linspace(-0.45, 0.45, 16))), LINE)
    elbow, wrist, hand = places(
        joint + np.array([-0.42 * room.width, 0, reach * np.exp(-1j * _SWING * angle / max_angle)])
    )
    canvas.limb(elbow, wrist, 22, LINE)
    canvas.limb(wrist, hand, 16, GREEN)
    canvas.circle(wrist, 4, TEXT)
