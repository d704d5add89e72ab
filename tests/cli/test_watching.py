import sys
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest

from bmigym import Recording, Subject
from bmigym.bench.training.calibration import calibrate
from bmigym.cli import main
from bmigym.viz.replay import Replay


@pytest.fixture
def bmigym(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, and gives its output or its error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(line):
        monkeypatch.setattr(sys, "argv", ["bmigym", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or capsys.readouterr().out

    return run


def test_run_save_and_replay(bmigym):
    printed = bmigym("run center-out --agent kf,refit --trials 2 --set hold=0.2 --save a.npz")
    assert all(word in printed for word in ("KF", "ReFIT", "acquire_time"))
    assert bmigym("replay a.npz --speed 50") == ""  # An unseen window closes at the end.
    bmigym("replay a.npz --last 1 --size 640x360 --export a.png")
    assert iio.imread("a.png").shape == (360, 640, 3)
    assert "--first and --last" in bmigym("replay a.npz --trials 1-2")


def test_hand_control_is_not_credited_to_a_decoder(bmigym):
    assert "Hand control" in bmigym("run CenterOut --trials 2 --set control=hand")


def test_recordings_replay_side_by_side(bmigym):
    for name in ("kf", "oracle"):
        bmigym(f"run CenterOut --agent {name} --trials 2 --render --speed 99 --save {name}.csv")
    assert Recording.load("kf.csv").intent is not None
    assert "Saved both.png" in bmigym("replay kf.csv oracle.csv --export both.png")


def test_saved_decoders_and_users_own_agents(bmigym):
    subject = Subject.synthetic(24, seed=3)
    subject.save("subject.npz")
    calibrate("kf", subject).save("mine.npz")
    Path("rightward.py").write_text(
        "class Right:\n"
        "    def __init__(self, env): pass\n"
        "    def act(self, observation, info): return [0.01, 0]\n"
    )
    common = "run CenterOut --subject subject.npz --trials 1 --agent kf,mine.npz,rightward:Right"
    bmigym(f"{common} --save out.npz")
    built_in, saved, own = (run.frames["cursor"] for run in Replay.load("out.npz").runs)
    np.testing.assert_array_equal(built_in, saved)
    assert own[10] == pytest.approx([0.005, 0])
    assert "would overwrite" in bmigym(f"{common} --save mine.npz")


def test_saving_spares_a_file_that_a_setting_names(bmigym):
    Path("monitor.npz").write_text("an hour of solving")
    assert "would overwrite" in bmigym("run micro --set monitor=monitor.npz --save monitor.npz")


def test_play_reports_its_timekeeping_and_saves(bmigym):
    assert "Simulated 0.20 s" in bmigym("play --decoder oracle --seconds 0.2")
    (saved,) = Path("results").iterdir()
    assert len(Recording.load(saved)) >= 4


def test_play_is_not_lost_when_its_file_cannot_be_written(bmigym, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    Path("taken.npz").mkdir()
    assert "your play is in" in bmigym("play --decoder oracle --seconds 0.1 --save taken.npz")
    assert len(Recording.load(next(tmp_path.glob("bmigym-*/play.npz")))) >= 2


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
@pytest.mark.parametrize("line", ["run CenterOut --render", "play", "replay a.npz"])
def test_no_display_names_the_export_option(bmigym, monkeypatch, line):
    bmigym("run CenterOut --agent zero --trials 1 --save a.npz")
    for name in ("SDL_VIDEODRIVER", "DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    assert "--export" in bmigym(line)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run pong", "must be one of CenterOut"),
        ("run --save a.npz --export a.mp4 --size 333x240", "an even number"),
        ("run --save a.npz --export a.gif --speed 0", "speed is 0"),
        ("run --save a.npz --export a.gif --agent " + "kf," * 9, "agents to show is 9"),
        ("run --set control=person", "bmigym play"),
        ("train --set control=hand", "nothing to learn from"),
        ("run CenterOut --agent kalmann", "kf, rekf"),
        ("run CenterOut --agent kf --set control=hand", "kf would move nothing"),
        ("run CenterOut --set hold", "like hold=0.3"),
        ("run CenterOut --set hold=soon", "hold is 'soon'"),
        ("run CenterOut --save out.txt", "must end in .npz"),
        ("run CenterOut --export out.gif --size big", "like 1280x720"),
        ("run stim --save out.mat", "must end in .npz,"),
        ("run stim --trials 3", "trials"),
        ("run micro --set motion=3", "Pass Micromotion"),
        ("play wrist", "has no cursor"),
        ("replay missing.npz", "missing.npz"),
    ],
)
def test_bad_input_gets_one_line(bmigym, line, message):
    error = bmigym(line)
    assert error.startswith("error: ")
    assert message in error
    assert not list(Path().iterdir())
