"""A model is shown energy at the prices that it was trained with, however it is brought."""

from collections import OrderedDict

import gymnasium as gym
import numpy as np
import pytest
import torch as th
import yaml
from stable_baselines3 import DQN

from sb3_uwsn import D3QNPER, OnlineTracker, Scenario, compare
from sb3_uwsn.errors import InputError
from sb3_uwsn.schedulers.adapters import as_scheduler, remake

from .problems import GRID, under_way

TESTED = Scenario(battery={"capacity": 5})
REWARDS = [{"energy_weight": 10}, {"battery_exponent": 8}]


def untrained(algorithm, reward):
    """A model whose random weights make it heed every input."""
    env = gym.make("UWSNTrack-v0", scenario=TESTED, reward=reward)
    model = algorithm("MlpPolicy", env, buffer_size=200, policy_kwargs={"net_arch": [8]}, seed=0)
    for parameter in model.policy.parameters():
        th.nn.init.normal_(parameter, 0, 0.5)
    return model


def zoo_run(folder, model, **config):
    settings = folder / "UWSNTrack-v0"
    settings.mkdir(parents=True)
    (settings / "config.yml").write_text(yaml.dump(OrderedDict(policy="MlpPolicy", **config)))
    model.env.get_attr("scenario")[0].to_yaml(settings / "scenario.yaml")
    model.save(folder / "UWSNTrack-v0.zip")
    return folder


@pytest.mark.parametrize("reward", REWARDS, ids=str)
@pytest.mark.parametrize("algorithm", [D3QNPER, DQN])
def test_a_model_acts_as_in_its_own_environment(algorithm, reward, tmp_path):
    model = untrained(algorithm, reward)
    simulator, shown_today = under_way(TESTED, 60, n_steps=15)
    shown_in_training = under_way(TESTED.replace(reward=reward), 60, n_steps=15)[1]
    table = model.action_space.table
    expected = table[model.predict(shown_in_training, deterministic=True)[0]]
    assert not np.array_equal(expected, table[model.predict(shown_today, deterministic=True)[0]])

    model.save(tmp_path / "model.zip")
    reloaded = algorithm.load(tmp_path / "model.zip", env=gym.make("UWSNTrack-v0", scenario=TESTED))
    forms = [model, model.policy, reloaded, tmp_path / "model.zip", tmp_path]
    schedulers = [as_scheduler(form, TESTED, trust=True) for form in forms]
    schedulers.append(remake(schedulers[0], TESTED))
    assert OnlineTracker({}, model, GRID).scheduler.observer.scenario.reward == TESTED.replace(reward=reward).reward
    del model.action_space.metadata  # as in a model that an earlier release saved
    schedulers += [as_scheduler(form, TESTED, trust=True) for form in (model, zoo_run(tmp_path / "run", model))]
    for scheduler in schedulers:
        assert np.array_equal(scheduler.decide(simulator.networks, shown_today), expected)


def test_a_model_that_was_trained_to_save_energy_saves_it(tmp_path):
    thrifty = {"energy_weight": 10}
    env = gym.make("UWSNTrack-v0", reward=thrifty)
    D3QNPER("MlpPolicy", env, seed=0).learn(3000).save(tmp_path / "model.zip")
    energy = compare({"model": tmp_path / "model.zip"}, n_episodes=40).summary["energy"]
    at_home = compare({"model": tmp_path / "model.zip"}, n_episodes=40, reward=thrifty).summary["energy"]
    assert energy["model"] == at_home["model"] < 0.85 * energy["dp"]


@pytest.mark.parametrize(
    "config", [{"env_wrapper": "gymnasium.wrappers.ClipReward"}, {"vec_env_wrapper": ["a.B"]}, {"frame_stack": 4}]
)
def test_a_zoo_run_that_needs_a_wrapper_is_refused(config, tmp_path):
    model = untrained(D3QNPER, {})
    as_scheduler(zoo_run(tmp_path / "bare", model, **dict.fromkeys(config)), TESTED)
    run = zoo_run(tmp_path / "wrapped", model, **config)
    for path in (run, run / "UWSNTrack-v0.zip"):
        with pytest.raises(InputError, match=f"trained with {next(iter(config))}"):
            as_scheduler(path, TESTED)
