"""An id is a benchmark. A new design needs a new version of it. A fix of a fault keeps the id: run this file to
renew the stored trajectories, in a commit of their own, and retrain the shipped policies."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from sb3_uwsn import CLUSTER_IDS

STORED = Path(__file__).parent / "stored"
INFO = ("true_position", "estimated_position", "position_covariance", "energy", "head", "mock_distance")


def trajectory(env_id):
    """What 45 arbitrary actions lead to, into a second pass or episode."""
    env = gym.make(env_id)
    observation, rows = env.reset(seed=11)[0], []
    for step in range(45):
        next_observation, reward, terminated, _, info = env.step(step * 37 % 120)
        rows.append({"observation": observation, "reward": reward} | {key: info[key] for key in INFO})
        observation = env.reset()[0] if terminated else next_observation
    arrays = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    return arrays | {"scenario": np.array(env.unwrapped.scenario.model_dump_json())}


@pytest.mark.parametrize("env_id", CLUSTER_IDS)
def test_an_id_keeps_its_trajectory_and_defaults(env_id):
    now = trajectory(env_id)
    with np.load(STORED / f"{env_id}.npz") as stored:
        settings = json.loads(now.pop("scenario").item())
        for key, value in json.loads(stored["scenario"].item()).items():  # later settings may be added
            assert value.items() <= settings[key].items() if isinstance(value, dict) else value == settings[key], key
        for key, values in now.items():
            np.testing.assert_allclose(values, stored[key], rtol=1e-4, atol=1e-5, err_msg=key)


if __name__ == "__main__":
    for each_id in CLUSTER_IDS:
        np.savez_compressed(STORED / f"{each_id}.npz", **trajectory(each_id))
