from importlib.resources import files

import gymnasium as gym
import pytest
import yaml
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.envs.registration import EnvSpec

from sb3_uwsn.d3qn_per import read_description
from sb3_uwsn.integrations import zoo
from sb3_uwsn.integrations.zoo_entries import CONFIGS


def trained_settings(env_id, folder):
    zoo.train(["--env", env_id, "-n", "8", "--eval-freq", "-1", "-f", str(folder)])
    return read_description(next(folder.rglob(f"{env_id}.zip")))["hyperparameters"]


def register_stand_in(env_id, monkeypatch):
    monkeypatch.setitem(gym.registry, env_id, EnvSpec(env_id, CartPoleEnv, max_episode_steps=20))


def test_an_env_without_an_entry_gets_the_zoos_for_dqn(tmp_path, monkeypatch):
    register_stand_in("LunarLander-v3", monkeypatch)  # the lander needs Box2D
    settings = trained_settings("LunarLander-v3", tmp_path)
    assert settings["target_update_interval"] == 250
    assert settings["policy_kwargs"] == {"net_arch": [256, 256]}
    assert (settings["n_steps"], settings["loss"]) == (1, "huber")


def test_an_env_that_nobody_has_tuned_for_gets_the_vector_defaults(tmp_path, monkeypatch):
    register_stand_in("Untuned-v0", monkeypatch)
    settings = trained_settings("Untuned-v0", tmp_path)
    assert (settings["n_steps"], settings["policy_kwargs"]) == (4, {"layer_norm": True})


@pytest.mark.parametrize("config", [CONFIGS / "d3qn_per.yml", files("rl_zoo3") / "hyperparams" / "dqn.yml"])
def test_each_tuned_entry_sets_the_two_values_that_keep_dqns_defaults(config):
    entries = yaml.safe_load(config.read_text())
    tuned = [entry for name, entry in entries.items() if name != "default" and not name.startswith("UWSN")]
    assert tuned
    assert all({"learning_rate", "target_update_interval"} <= set(entry) for entry in tuned)


def test_a_run_with_the_vector_defaults_goes_on_without_trust(tmp_path, monkeypatch):
    register_stand_in("Untuned-v0", monkeypatch)
    first = trained_settings("Untuned-v0", tmp_path / "first")
    file = next(tmp_path.rglob("Untuned-v0.zip"))
    zoo.train(["--env", "Untuned-v0", "-n", "8", "--eval-freq", "-1", "-f", str(tmp_path / "second"), "-i", str(file)])
    second = read_description(next((tmp_path / "second").rglob("Untuned-v0.zip")))["hyperparameters"]
    assert second["learning_rate"] == first["learning_rate"]
    assert second["policy_kwargs"]["layer_norm"]
