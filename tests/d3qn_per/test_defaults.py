"""Which defaults a model gets, and how they fit what the user and the environment set."""

import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv
from stable_baselines3 import DQN, HerReplayBuffer, dqn
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.type_aliases import TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv
from torch import nn

from sb3_uwsn.d3qn_per import D3QNPER, D3QNPolicy, UniformReplayBuffer, read_description
from sb3_uwsn.d3qn_per.hyperparameters import VECTOR_DEFAULTS

from .toys import Noise

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

VECTOR = spaces.Box(-1, 1, (3,))
IMAGE = spaces.Box(0, 255, (1, 36, 36), np.uint8)


def has_layer_norm(model):
    return any(isinstance(module, nn.LayerNorm) for module in model.q_net.modules())


def assert_has_vector_defaults(model):
    assert (model.n_steps, model.loss, model.gamma, model.exploration_fraction) == (4, "mse", 0.995, 0.02)
    assert (model.replay_buffer.n_steps, model.replay_buffer.gamma) == (4, 0.995)
    assert has_layer_norm(model)


def assert_has_dqns_defaults(model, **settings):
    stock = DQN("MlpPolicy", "CartPole-v1", **{"buffer_size": 100} | settings)
    for name in {*VECTOR_DEFAULTS, "gradient_steps"} - {"loss", "policy_kwargs", "buffer_size"}:
        assert getattr(model, name) == getattr(stock, name), name
    assert model.loss == "huber"
    assert not has_layer_norm(model)


def test_it_balances_the_pole_untuned():
    model = D3QNPER("MlpPolicy", "CartPole-v1", seed=0, device="cpu").learn(10_000)
    mean, _ = evaluate_policy(model, make_vec_env("CartPole-v1", 10, seed=1000))
    assert mean > 150  # a random policy gets 22


def test_it_learns_in_short_calls_with_saving_in_between(tmp_path):
    model = D3QNPER("MlpPolicy", gym.make("CartPole-v1", max_episode_steps=200), seed=0, device="cpu").learn(200)
    model.save(tmp_path / "model")
    model = D3QNPER.load(tmp_path / "model", env=model.env, device="cpu")
    assert_has_vector_defaults(model)
    for _ in range(50):
        model.learn(200, reset_num_timesteps=False)
    assert model.policy.optimizer.param_groups[0]["lr"] == pytest.approx(5e-4)
    assert evaluate_policy(model, make_vec_env("CartPole-v1", 10, seed=1000))[0] > 100


@pytest.mark.parametrize(
    ("policy", "space"),
    [
        ("MlpPolicy", VECTOR),
        (dqn.MlpPolicy, spaces.Discrete(5)),
        (D3QNPolicy, spaces.Box(-1, 1, (4, 3))),
        ("MlpPolicy", spaces.MultiBinary(3)),
        ("MultiInputPolicy", spaces.Dict({"a": VECTOR, "b": spaces.Discrete(2)})),
    ],
)
def test_observations_without_an_image_get_the_vector_defaults(policy, space):
    model = D3QNPER(policy, Noise(space))
    assert_has_vector_defaults(model)
    assert model.learn(128)._n_updates == 4  # as in DQN, updates begin after 100 steps


class OwnExtractor(FlattenExtractor):
    pass


class OwnPolicy(D3QNPolicy):
    pass


@pytest.mark.parametrize(
    ("policy", "space", "policy_kwargs"),
    [
        ("CnnPolicy", IMAGE, None),
        ("MlpPolicy", IMAGE, None),
        ("MultiInputPolicy", spaces.Dict({"a": VECTOR, "b": IMAGE}), None),
        ("MultiInputPolicy", spaces.Dict({"b": spaces.Box(0, 1, IMAGE.shape)}), {"normalize_images": False}),
        ("MlpPolicy", VECTOR, {"features_extractor_class": OwnExtractor}),
        (OwnPolicy, VECTOR, None),
    ],
)
def test_images_and_users_networks_keep_dqns_defaults(policy, space, policy_kwargs):
    assert_has_dqns_defaults(D3QNPER(policy, Noise(space), buffer_size=100, policy_kwargs=policy_kwargs))


def test_a_recipe_that_was_tuned_for_dqn_keeps_dqns_defaults():
    tuned = {"learning_rate": 1e-3, "target_update_interval": 250, "train_freq": 256}
    model = D3QNPER("MlpPolicy", Noise(), **tuned)
    assert_has_dqns_defaults(model, **tuned)
    assert model.buffer_size == 1_000_000


def test_a_recommendation_is_laid_over_dqns_defaults():
    env = Noise()
    env.recommended_hyperparameters = {"gamma": 0.9}
    assert_has_dqns_defaults(D3QNPER("MlpPolicy", env), gamma=0.9)


@pytest.mark.parametrize("setting", [{"learning_rate": 1e-3}, {"target_update_interval": 250}, {"batch_size": 7}])
def test_one_setting_changes_only_itself(setting):
    untuned = D3QNPER("MlpPolicy", Noise()).hyperparameters
    assert D3QNPER("MlpPolicy", Noise(), **setting).hyperparameters == untuned | setting


def test_policy_kwargs_are_merged_key_by_key():
    given = {"net_arch": [5]}
    model = D3QNPER("MlpPolicy", Noise(), policy_kwargs=given)
    assert_has_vector_defaults(model)
    assert model.policy.net_arch == [5]
    assert given == {"net_arch": [5]}
    assert not has_layer_norm(D3QNPER("MlpPolicy", Noise(), policy_kwargs={"layer_norm": False}))
    assert has_layer_norm(D3QNPER("MlpPolicy", Noise()))


@pytest.mark.parametrize("n_envs", [1, 3, 8, 64])
@pytest.mark.parametrize("train_freq", [None, 8, (24, "step"), TrainFreq(8, TrainFrequencyUnit.STEP)])
def test_there_is_one_update_in_eight_transitions_and_no_warning(n_envs, train_freq):
    model = D3QNPER("MlpPolicy", make_vec_env(Noise, n_envs), train_freq=train_freq, learning_starts=0).learn(192)
    assert model._n_updates == model.num_timesteps / 8


@pytest.mark.parametrize("n_envs", [1, 4])
@pytest.mark.parametrize(("gradient_steps", "n_updates"), [(2, 16), (-1, 64), (0, 0)])
def test_gradient_steps_alone_multiplies_the_updates(n_envs, gradient_steps, n_updates):
    model = D3QNPER("MlpPolicy", make_vec_env(Noise, n_envs), gradient_steps=gradient_steps, learning_starts=0)
    assert model.learn(64)._n_updates == n_updates


@pytest.mark.parametrize("train_freq", [1, (1, "episode")])
def test_training_after_each_step_or_episode_makes_an_update_per_transition(train_freq):
    model = D3QNPER("MlpPolicy", "CartPole-v1", train_freq=train_freq, learning_starts=0).learn(30)
    assert model._n_updates == model.num_timesteps


def test_a_soft_target_update_follows_each_gradient_step():
    assert D3QNPER("MlpPolicy", Noise(), tau=0.005).target_update_interval == 8
    assert D3QNPER("MlpPolicy", Noise(), tau=0.005, target_update_interval=3).target_update_interval == 3


@pytest.mark.parametrize("buffer_class", [ReplayBuffer, NStepReplayBuffer, HerReplayBuffer])
def test_sb3s_buffers_get_dqns_returns(buffer_class):
    env, policy = (BitFlippingEnv(3), "MultiInputPolicy") if buffer_class is HerReplayBuffer else (Noise(), "MlpPolicy")
    model = D3QNPER(policy, env, replay_buffer_class=buffer_class).learn(128)
    assert (model.n_steps, model.gamma, model._n_updates) == (1, 0.99, 4)
    assert getattr(model.replay_buffer, "gamma", 0.99) == 0.99


@pytest.mark.parametrize(
    "setting",
    [
        {"replay_buffer_class": UniformReplayBuffer},
        {"optimize_memory_usage": True, "replay_buffer_kwargs": {"handle_timeout_termination": False}},
    ],
)
def test_our_buffers_keep_the_n_step_returns(setting):
    assert_has_vector_defaults(D3QNPER("MlpPolicy", Noise(), **setting).learn(128))


@pytest.mark.parametrize("env", [None, "CartPole-v1"])
def test_a_loaded_dqn_takes_none_of_the_vector_defaults(env, tmp_path):
    DQN("MlpPolicy", "CartPole-v1", buffer_size=100).save(tmp_path / "dqn")
    assert_has_dqns_defaults(D3QNPER.load(tmp_path / "dqn", env))


def test_a_released_model_keeps_its_values():
    file = Path(__file__).parent / "stored" / "model_v1.zip"
    model = D3QNPER.load(file)
    stored = read_description(file)["hyperparameters"]
    assert all(model.hyperparameters[name] == stored[name] for name in VECTOR_DEFAULTS)
    assert not has_layer_norm(model)


def test_a_value_that_the_file_lacks_is_dqns(tmp_path):
    D3QNPER("MlpPolicy", Noise(), 1e-3, target_update_interval=9).save(tmp_path / "model.zip", ["learning_rate"])
    assert D3QNPER.load(tmp_path / "model.zip", Noise()).learning_rate == 1e-4


class AdvisingByCopies(CartPoleEnv):
    def __init__(self):
        super().__init__()
        self.recommended_hyperparameters = self.recommended_hyperparameters_for(1, {})
        self.lock = threading.Lock()  # cannot be pickled

    def recommended_hyperparameters_for(self, n_envs, policy_kwargs):
        return {"batch_size": 10 * n_envs, "train_freq": 4, "gradient_steps": 3}


@pytest.mark.parametrize(("kind", "options"), [(DummyVecEnv, {}), (SubprocVecEnv, {"start_method": "fork"})])
def test_a_recommendation_for_the_number_of_copies_is_used_as_it_is(kind, options):
    env = make_vec_env(AdvisingByCopies, 2, vec_env_cls=kind, vec_env_kwargs=options)
    model = D3QNPER("MlpPolicy", env)
    env.close()
    assert_has_dqns_defaults(model, batch_size=20, train_freq=4, gradient_steps=3)


def test_load_takes_the_policy_kwargs_that_the_model_was_built_with(tmp_path):
    D3QNPER("MlpPolicy", "CartPole-v1", policy_kwargs={"net_arch": [8]}).save(tmp_path / "model")
    assert D3QNPER.load(tmp_path / "model", policy_kwargs={"net_arch": [8]}).policy.layer_norm
    with pytest.raises(ValueError, match="policy kwargs"):
        D3QNPER.load(tmp_path / "model", policy_kwargs={"net_arch": [9]})
