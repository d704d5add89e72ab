import copy
import os
import pickle
import subprocess
import sys

import gymnasium as gym
import imageio.v3 as iio
import numpy as np
import pygame
import pytest

import bmigym
from bmigym.envs.tape import Tape
from bmigym.viz.episodes import LOOK_BACK

IDS = [spec.id for spec in gym.registry.values() if spec.namespace == bmigym.__name__]
CURSOR = "bmigym/CenterOut-v0"


def wander(env, steps, seed=0):
    env.action_space.seed(seed)
    for _ in range(steps):
        env.step(0.2 * env.action_space.sample())


@pytest.mark.parametrize("name", IDS)
def test_frames_follow_the_episode_and_survive_pickling(name):
    env = gym.make(name, render_mode="rgb_array")
    env.reset(seed=0)
    first = env.render()
    wander(env, 12)
    frame = env.render()
    assert frame.shape == (544, 960, 3)
    assert frame.dtype == np.uint8
    assert (frame != first).any(axis=2).mean() > 0.001
    twins = [pickle.loads(pickle.dumps(env)), copy.deepcopy(env)]
    for each in (env, *twins):
        wander(each, 3, seed=1)
    for twin in twins:
        np.testing.assert_array_equal(twin.render(), env.render())
    env.reset(seed=0)
    np.testing.assert_array_equal(env.render(), first)


def test_each_copy_of_a_vector_looks_like_its_single_environment_across_autoreset():
    settings = {"render_mode": "rgb_array", "trials": 2, "time_limit": 0.6}
    vector, single = gym.make_vec(CURSOR, 2, **settings), gym.make(CURSOR, **settings)
    vector.reset(seed=4)
    single.reset(seed=5)
    actions, ended, restarts = np.random.default_rng(0).uniform(-0.2, 0.2, (30, 2, 2)), False, 0
    for action in actions:
        vector.step(action)
        restarts += ended
        ended = single.reset() is None if ended else single.step(action[1])[3]
        below_title = slice(40, None)
        np.testing.assert_array_equal(vector.render()[1][below_title], single.render()[below_title])
    assert restarts == 1


def test_a_partial_reset_leaves_the_other_copies_alone():
    vector = gym.make_vec(CURSOR, 2, render_mode="rgb_array")
    vector.reset(seed=0)
    wander(vector, 5)
    before = vector.render()
    vector.reset(options={"reset_mask": np.array([True, False])})
    assert (vector.render()[0] != before[0]).any()
    np.testing.assert_array_equal(vector.render()[1], before[1])


def test_rendering_changes_no_result():
    plain, watched = gym.make(CURSOR), gym.make(CURSOR, render_mode="human")
    plain.reset(seed=3)
    watched.reset(seed=3)
    for action in np.random.default_rng(0).uniform(-0.3, 0.3, (20, 2)):
        np.testing.assert_equal(watched.step(action), plain.step(action))
    assert watched.render() is None
    watched.close()
    watched.close()


def test_a_closed_window_stays_closed_and_the_episode_goes_on():
    env = gym.make(CURSOR, render_mode="human")
    env.reset(seed=0)
    window = env.unwrapped._renderer._view._window
    assert window.is_open
    pygame.event.post(pygame.Event(pygame.WINDOWCLOSE))
    wander(env, 3)
    assert not window.is_open


def test_rendering_outlives_another_library_ending_pygame():
    watched, drawn = (
        gym.make(CURSOR, render_mode="human"),
        gym.make(CURSOR, render_mode="rgb_array"),
    )
    watched.reset(seed=0)
    drawn.reset(seed=0)
    before = drawn.render()
    pygame.quit()
    for env in (watched, drawn):
        wander(env, 2)
    assert (drawn.render() != before).any()
    watched.close()


@pytest.mark.parametrize("vector", [False, True])
def test_record_video(tmp_path, vector):
    pytest.importorskip("moviepy")
    folder = str(tmp_path / "videos")
    if vector:
        made = gym.make_vec(CURSOR, 2, render_mode="rgb_array")
        env = gym.wrappers.vector.RecordVideo(made, folder, record_first_only=True)
    else:
        env = gym.wrappers.RecordVideo(gym.make(CURSOR, render_mode="rgb_array"), folder)
    env.reset(seed=0)
    wander(env, 5)
    env.close()
    (video,) = (tmp_path / "videos").glob("*.mp4")
    assert iio.imread(video, plugin="FFMPEG").shape[1:] == (544, 960, 3)


def test_a_bounded_tape_holds_the_end_of_a_whole_one():
    env = gym.make(CURSOR)
    env.reset(seed=0)
    whole, bounded = Tape(env.unwrapped.world), Tape(env.unwrapped.world, LOOK_BACK)
    for tape in (whole, bounded):
        tape.after_reset()
    counts = []
    for _ in range(LOOK_BACK + 40):
        counts.append(env.step(np.zeros(2))[0])
        whole.after_step()
        bounded.after_step()
    np.testing.assert_array_equal(whole.episodes().frames["observation"][1:], counts)
    np.testing.assert_array_equal(bounded.episodes().frames["observation"], counts[-LOOK_BACK:])


def test_misuse_is_explained():
    with pytest.raises(gym.error.ResetNeeded, match="reset"):
        gym.make(CURSOR, render_mode="rgb_array").unwrapped.render()
    with pytest.warns(UserWarning, match="render_mode"):
        assert gym.make(CURSOR).unwrapped.render() is None
    with pytest.raises(ValueError, match="too many to render"):
        gym.make_vec(CURSOR, 2000, render_mode="rgb_array")


def test_pygame_is_imported_only_to_render_and_no_display_names_the_export():
    script = f"""
import sys, gymnasium as gym, bmigym
env = gym.make({CURSOR!r}, render_mode="rgb_array")
env.reset(seed=0)
env.step(env.action_space.sample())
assert "pygame" not in sys.modules
env = gym.make({CURSOR!r}, render_mode="human")
env.reset(seed=0)
env.step(env.action_space.sample())
"""
    hidden = ("SDL_VIDEODRIVER", "DISPLAY", "WAYLAND_DISPLAY")
    bare = {name: value for name, value in os.environ.items() if name not in hidden}
    done = subprocess.run([sys.executable, "-c", script], env=bare, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    if sys.platform == "linux":
        assert done.stderr.count("--export") == 1
