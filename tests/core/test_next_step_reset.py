import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers.vector import NormalizeObservation

import sb3_uwsn  # noqa: F401


class OnlyEnergy(gym.Wrapper):
    """Gymnasium cannot stack the infos of clusters of different sizes."""

    def step(self, action):
        *outcome, info = super().step(action)
        return *outcome, {"energy": info["energy"]}


@pytest.mark.parametrize(
    ("env_id", "settings"),
    [
        ("UWSNTrack-v0", {}),
        ("UWSNTrack-v0", {"max_episode_steps": 7}),
        ("UWSNLifetime-v0", {"battery": {"capacity": 2}}),
    ],
)
def test_restarting_in_the_next_step_equals_gymnasiums_own(env_id, settings):
    ours = NormalizeObservation(gym.make_vec(env_id, 3, autoreset_mode="NextStep", **settings))
    stock = NormalizeObservation(gym.make_vec(env_id, 3, "sync", wrappers=[OnlyEnergy], **settings))
    np.testing.assert_array_equal(ours.reset(seed=5)[0], stock.reset(seed=5)[0])
    n_ended = 0
    for actions in np.random.default_rng(0).integers(120, size=(100, 3)):
        *outcome, info = ours.step(actions)
        *expected, expected_info = stock.step(actions)
        for part, expected_part in zip(outcome, expected, strict=True):
            np.testing.assert_array_equal(part, expected_part)
        np.testing.assert_array_equal(info["_energy"], expected_info.get("_energy", False))
        n_ended += np.count_nonzero(~info["_energy"])
    assert n_ended >= 3
