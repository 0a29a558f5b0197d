import gymnasium as gym
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from sb3_uwsn import make_batched_env
from sb3_uwsn.envs.rendering import WIDE, Camera, Scene


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "settings", [{}, {"dimensions": 3, "filter": {"start": "bearings"}}, {"n_nodes": 1, "layout": "line"}]
)
def test_pictures_follow_the_episode(settings):
    env = gym.make("UWSNTrack-v0", render_mode="rgb_array", **settings)
    env.reset(seed=0)
    first = env.render()
    env.step(0)
    second = env.render()
    assert (first.dtype, first.shape) == (np.uint8, (560, 960, 3))
    assert not np.array_equal(first, second)
    assert np.array_equal(second, env.render())
    env.reset(seed=0)
    assert np.array_equal(first, env.render())


def test_a_frame_holds_the_step_as_the_env_reports_it():
    env, camera = gym.make("UWSNTrack-v0", n_steps=3, n_passes=2).unwrapped, Camera()
    env.reset(seed=1)
    camera.take(env.core.simulator, None)
    for step in range(5):
        candidates, info = env.state.candidates, env.step(7)[-1]
        frame = camera.take(env.core.simulator, env.core.last_step)
        assert len(frame.truths) == step % 3 + 1
        assert (frame.candidates.tolist(), frame.members.tolist()) == (candidates.tolist(), info["members"].tolist())
        assert np.array_equal(frame.estimates[-1], info["estimated_position"])

    scene = Scene(Figure(WIDE), env.core.simulator)
    scene.show(frame)
    outline = scene._close.ellipse.get_xy() - info["estimated_position"]
    distances = np.einsum("ni,ij,nj->n", outline, np.linalg.inv(info["position_covariance"]), outline)
    assert distances == pytest.approx(5.991, abs=1e-3)  # 95% of a chi-square with two degrees of freedom
    for start, end in scene._field.bearings.get_segments():
        line, sight = end - start, info["true_position"] - start
        assert line @ sight / np.linalg.norm(line) / np.linalg.norm(sight) > np.cos(np.radians(20))


def test_each_copy_of_a_batch_has_its_own_picture():
    env = make_batched_env(n_envs=2, seed=0, render_mode="rgb_array")
    env.reset()
    assert not np.array_equal(*env.get_images())


@pytest.mark.filterwarnings("error")
def test_the_window_mode_is_quiet_without_a_display():
    env, before = gym.make("UWSNTrack-v0", render_mode="human"), pyplot.get_fignums()
    env.reset(seed=0)
    env.step(0)
    assert env.render() is None
    env.close()
    assert pyplot.get_fignums() == before
