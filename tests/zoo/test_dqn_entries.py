import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.envs.registration import EnvSpec

from sb3_uwsn.d3qn_per import read_description
from sb3_uwsn.integrations import zoo


def test_an_env_without_an_entry_gets_the_zoos_for_dqn(tmp_path, monkeypatch):
    # CartPole stands in for the lander, which needs Box2D.
    monkeypatch.setitem(gym.registry, "LunarLander-v3", EnvSpec("LunarLander-v3", CartPoleEnv, max_episode_steps=20))
    zoo.train(["--env", "LunarLander-v3", "-n", "8", "--eval-freq", "-1", "-f", str(tmp_path)])
    settings = read_description(next(tmp_path.rglob("LunarLander-v3.zip")))["hyperparameters"]
    assert settings["target_update_interval"] == 250
    assert settings["policy_kwargs"] == {"net_arch": [256, 256]}
