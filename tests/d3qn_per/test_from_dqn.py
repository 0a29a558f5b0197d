"""Carrying on from a run of SB3's own DQN."""

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import DQN, PPO, HerReplayBuffer, dqn
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.utils import obs_as_tensor
from stable_baselines3.common.vec_env import VecNormalize

from sb3_uwsn.d3qn_per import D3QNPER, D3QNPolicy, PrioritizedReplayBuffer, UniformReplayBuffer, load_policy
from sb3_uwsn.d3qn_per.hyperparameters import DQN_DEFAULTS

from .toys import SMALL, MaskedMaze, Maze, Noise, Shelf, small_model, weights

DICT = spaces.Dict({"a": spaces.Box(-1, 1, (2,)), "b": spaces.Discrete(3)})
IMAGE = spaces.Box(0, 255, (36, 36, 1), np.uint8)


class Opinionated(Noise):
    recommended_hyperparameters = {  # noqa: RUF012
        "n_steps": 5,
        "gamma": 0.5,
        "dueling": False,
        "per_alpha": 0.1,
        "policy_kwargs": {"layer_norm": True, "net_arch": [3]},
    }


class AnythingGoes(Shelf):
    """A DQN, which knows no masks, can act here."""

    def step(self, action):
        return Noise.step(self, action)


RUNS = {
    "plain": (Opinionated, "MlpPolicy", {}),
    "n-step": (lambda: make_vec_env(Noise, 2), "MlpPolicy", {"n_steps": 3}),
    "dict": (lambda: Noise(DICT), "MultiInputPolicy", {}),
    "image": (lambda: Noise(IMAGE), "CnnPolicy", {}),
    "many actions": (
        lambda: Noise(n_actions=50),
        "MlpPolicy",
        {"policy_kwargs": {"optimizer_class": th.optim.Adagrad}},
    ),
    "subsets": (AnythingGoes, "MlpPolicy", {}),
    "normalized subsets": (lambda: VecNormalize(make_vec_env(AnythingGoes)), "MlpPolicy", {}),
    "lean": (
        Noise,
        "MlpPolicy",
        {"optimize_memory_usage": True, "replay_buffer_kwargs": {"handle_timeout_termination": False}},
    ),
}


def saved_dqn(folder, env, policy="MlpPolicy", **settings):
    stock = DQN(policy, env, **SMALL | {"buffer_size": 32, "learning_rate": 0.01} | settings).learn(40)
    stock.save(folder / "dqn")
    stock.save_replay_buffer(folder / "buffer")
    return stock


def assert_same_q_values(model, stock):
    observations = obs_as_tensor(stock.env.reset(), stock.device)
    th.testing.assert_close(model.q_net(observations), stock.q_net(observations))
    th.testing.assert_close(model.q_net_target(observations), stock.q_net_target(observations))


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.filterwarnings("error", "ignore:This policy cannot see")
def test_a_dqns_run_goes_on_from_the_same_q_values_settings_and_transitions(run, tmp_path):
    make_env, policy, settings = RUNS[run]
    stock = saved_dqn(tmp_path, make_env(), policy, **settings)
    model = D3QNPER.load(tmp_path / "dqn", make_env(), device="cpu")
    assert (model.dueling, model.double_q, model.prioritized, model.per_alpha) == (True, True, True, 0.6)
    assert_same_q_values(model, stock)
    kept = set(DQN_DEFAULTS) - {"replay_buffer_class", "replay_buffer_kwargs", "policy_kwargs"}
    for name in (*kept, "num_timesteps", "_n_calls", "_n_updates", "exploration_rate"):
        assert getattr(model, name) == getattr(stock, name), name
    assert model.exploration_schedule(0.95) == stock.exploration_schedule(0.95)

    model.load_replay_buffer(tmp_path / "buffer")
    buffer = model.replay_buffer
    assert type(buffer) is PrioritizedReplayBuffer
    assert buffer.n_steps == stock.n_steps
    assert buffer.tree.total == 32 - stock.optimize_memory_usage
    np.testing.assert_equal(buffer.observations, stock.replay_buffer.observations)

    before = weights(model)
    model.learn(16, reset_num_timesteps=False).save(tmp_path / "ours")
    assert model.num_timesteps == 56
    assert not th.equal(weights(model), before)
    assert th.equal(weights(D3QNPER.load(tmp_path / "ours", device="cpu")), weights(model))
    assert th.equal(weights(load_policy(tmp_path / "ours")), weights(model))


@pytest.mark.parametrize("n_steps", [1, 3])
def test_with_the_switches_off_the_next_updates_are_dqns(n_steps, tmp_path):
    stock = saved_dqn(tmp_path, Noise(), n_steps=n_steps, buffer_size=100)
    model = D3QNPER.load(tmp_path / "dqn", device="cpu", dueling=False, double_q=False, prioritized=False)
    model.load_replay_buffer(tmp_path / "buffer")
    model.set_logger(stock.logger)
    assert type(model.replay_buffer) is UniformReplayBuffer
    for each in (model, stock):
        np.random.seed(1)
        each.train(gradient_steps=3, batch_size=16)
    th.testing.assert_close(weights(model), weights(stock), atol=1e-5, rtol=0)


def test_the_hidden_layers_keep_their_momentum(tmp_path):
    stock = saved_dqn(tmp_path, Noise())
    model = D3QNPER.load(tmp_path / "dqn", device="cpu")
    ours, theirs = (each.policy.optimizer.state[each.q_net.q_net[0].weight] for each in (model, stock))
    assert th.equal(ours["exp_avg"], theirs["exp_avg"])
    assert model.policy.optimizer.param_groups[0]["fused"]


def test_set_parameters_takes_a_dqns_file_and_dict(tmp_path):
    stock = saved_dqn(tmp_path, Noise(), policy_kwargs={"net_arch": [8]})
    for source in (tmp_path / "dqn", stock.get_parameters()):
        model = small_model(Noise(), policy_kwargs={"layer_norm": False}).learn(24)
        model.set_parameters(source)
        assert_same_q_values(model, stock)
        model.learn(24)


def test_masks_hold_from_the_first_step_on(tmp_path):
    saved_dqn(tmp_path, Maze(), buffer_size=100)
    model = D3QNPER.load(tmp_path / "dqn", MaskedMaze())  # which raises on an invalid action
    model.load_replay_buffer(tmp_path / "buffer")
    assert model.learn(40, reset_num_timesteps=False).replay_buffer.size() == 80


def test_a_buffer_without_priorities_is_kept(tmp_path):
    saved_dqn(tmp_path, BitFlippingEnv(3), "MultiInputPolicy", replay_buffer_class=HerReplayBuffer, buffer_size=100)
    model = D3QNPER.load(tmp_path / "dqn", BitFlippingEnv(3))
    model.load_replay_buffer(tmp_path / "buffer")
    assert not model.learn(8, reset_num_timesteps=False).prioritized
    assert type(model.replay_buffer) is HerReplayBuffer


class CustomPolicy(dqn.MlpPolicy):
    pass


def test_a_custom_policy_needs_a_counterpart(tmp_path):
    stock = saved_dqn(tmp_path, Noise(), CustomPolicy)
    with pytest.raises(ValueError, match="policy_class="):
        D3QNPER.load(tmp_path / "dqn")
    assert_same_q_values(D3QNPER.load(tmp_path / "dqn", device="cpu", policy_class=D3QNPolicy), stock)


def test_another_algorithms_file_is_refused(tmp_path):
    PPO("MlpPolicy", Noise(), device="cpu").save(tmp_path / "ppo")
    with pytest.raises(ValueError, match="not saved by D3QNPER"):
        D3QNPER.load(tmp_path / "ppo")


def test_our_own_run_takes_no_recommendation_or_new_default(tmp_path):
    model = small_model(Noise(), n_steps=1, policy_kwargs={"layer_norm": False})
    model.policy_kwargs.pop("layer_norm")  # as in a file from before that switch
    model.save(tmp_path / "model")
    loaded = D3QNPER.load(tmp_path / "model", Opinionated(), device="cpu")
    assert loaded.hyperparameters == model.hyperparameters
    assert not loaded.policy.layer_norm
