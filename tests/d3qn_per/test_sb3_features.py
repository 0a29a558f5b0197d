import inspect
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import DQN, HerReplayBuffer, dqn
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecNormalize
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sb3_uwsn.d3qn_per import D3QNPER, PrioritizedReplayBuffer, load_policy

from .toys import Noise, small_model, weights

IMAGE = spaces.Box(0, 255, (36, 36, 3), np.uint8)
OBSERVATIONS = {
    "float64": ("MlpPolicy", spaces.Box(np.array([-np.inf, 0.1]), np.inf, dtype=np.float64)),
    "matrix": ("MlpPolicy", spaces.Box(-1, 1, (2, 3))),
    "discrete": ("MlpPolicy", spaces.Discrete(4)),
    "multi-discrete": ("MlpPolicy", spaces.MultiDiscrete([2, 3])),
    "binary": ("MlpPolicy", spaces.MultiBinary(3)),
    "image": ("CnnPolicy", IMAGE),
    "dict": ("MultiInputPolicy", spaces.Dict([("v", spaces.Box(0, 1)), ("d", spaces.Discrete(3)), ("i", IMAGE)])),
}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not th.cuda.is_available(), reason="needs CUDA"))]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", OBSERVATIONS)
def test_each_observation_space_trains_saves_and_predicts(kind, device, tmp_path):
    policy, space = OBSERVATIONS[kind]
    env = make_vec_env(partial(Noise, space), 2)
    model = small_model(env, policy, n_steps=3, train_freq=2, device=device)
    before = weights(model)
    model.learn(28).save(tmp_path / "model")
    assert not th.equal(weights(model), before)
    observations = env.reset()
    expected, _ = model.predict(observations, deterministic=True)
    for loaded in (D3QNPER.load(tmp_path / "model", device=device), load_policy(tmp_path / "model", device=device)):
        assert th.equal(weights(loaded), weights(model))
        assert loaded.observation_space == model.observation_space
        assert loaded.predict(observations, deterministic=True)[0].tolist() == expected.tolist()
        assert loaded.predict(space.sample())[0].shape == ()


def test_arguments_keep_dqns_order_and_defaults():
    stock = inspect.signature(DQN).parameters
    assert list(inspect.signature(D3QNPER).parameters)[: len(stock)] == list(stock)
    tuned = {"learning_rate": 1e-4, "target_update_interval": 10_000}
    ours, plain = (algorithm(dqn.MlpPolicy, "CartPole-v1", **tuned) for algorithm in (D3QNPER, DQN))
    for name in set(stock) - {"policy", "env", "replay_buffer_class", "stats_window_size", "_init_setup_model"}:
        assert getattr(ours, name) == getattr(plain, name), name


def test_vec_normalize_stores_raw_values_and_samples_normalized_ones():
    env = VecNormalize(make_vec_env(partial(Noise, spaces.Box(100, 101, (3,))), 2, seed=0))
    buffer = small_model(env).learn(200).replay_buffer
    assert buffer.observations.min() >= 100
    assert buffer.sample(50, env).next_observations.abs().max() < 3


def test_callbacks_tensorboard_schedules_and_the_progress_bar(tmp_path):
    class Watcher(BaseCallback):
        def _on_step(self):
            return {"actions", "rewards", "dones", "infos", "new_obs"} <= set(self.locals)

    model = small_model(Noise(), tensorboard_log=str(tmp_path), learning_rate=lambda remaining: 1e-3 + remaining)
    model.learn(40, callback=Watcher(), log_interval=1, progress_bar=True)
    assert model.num_timesteps == 40
    assert model.policy.optimizer.param_groups[0]["lr"] == pytest.approx(1e-3)
    tags = EventAccumulator(str(tmp_path / "D3QNPER_1")).Reload().Tags()
    assert {"train/loss", "train/per_beta", "rollout/exploration_rate"} <= set(tags["scalars"])
    assert "hyperparameters/text_summary" in tags["tensors"]


class NormalizingExtractor(FlattenExtractor):
    def __init__(self, observation_space):
        super().__init__(observation_space)
        self.flatten = th.nn.Sequential(th.nn.Flatten(), th.nn.BatchNorm1d(self.features_dim), th.nn.Dropout())


def test_custom_extractors_optimizers_and_activations(tmp_path):
    parts = {
        "features_extractor_class": NormalizingExtractor,
        "optimizer_class": th.optim.RMSprop,
        "activation_fn": th.nn.Tanh,
    }
    model = small_model(Noise(), policy_kwargs=parts, target_update_interval=10).learn(40)
    observations = np.zeros((200, 3))
    assert len(set(model.predict(observations, deterministic=True)[0])) == 1
    assert model.q_net_target.features_extractor.flatten[1].running_mean.any()
    assert isinstance(model.policy.optimizer, th.optim.RMSprop)
    model.save(tmp_path / "model")
    assert th.equal(weights(D3QNPER.load(tmp_path / "model")), weights(model))
    with pytest.raises(ValueError, match="NormalizingExtractor"):
        load_policy(tmp_path / "model")


class OwnBuffer(PrioritizedReplayBuffer):
    pass


def test_custom_buffers():
    model = small_model(replay_buffer_class=OwnBuffer, replay_buffer_kwargs={"alpha": 0.3}, n_steps=3).learn(24)
    assert (type(model.replay_buffer), model.replay_buffer.alpha, model.replay_buffer.n_steps) == (OwnBuffer, 0.3, 3)
    hindsight = small_model(BitFlippingEnv(3), "MultiInputPolicy", replay_buffer_class=HerReplayBuffer)
    before = weights(hindsight)
    assert not th.equal(weights(hindsight.learn(24)), before)
    assert not hindsight.prioritized


def test_optimize_memory_usage():
    model = small_model(optimize_memory_usage=True, replay_buffer_kwargs={"handle_timeout_termination": False})
    assert not hasattr(model.learn(24).replay_buffer, "next_observations")


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"loss": "l1"}, "loss must be"),
        ({"per_alpha": -1}, "alpha=-1"),
        ({"n_steps": 0}, "n_steps"),
        ({"prioritized": True, "replay_buffer_class": ReplayBuffer}, "contradicts"),
        ({"optimize_memory_usage": True}, "handle_timeout_termination"),
        ({"policy": type("Own", (dqn.MlpPolicy,), {})}, "D3QNPolicy"),
    ],
)
def test_bad_settings_are_refused(arguments, reason):
    with pytest.raises(ValueError, match=reason):
        small_model(**arguments)


def test_a_target_network_that_would_never_lag_gets_a_warning():
    settings = {"env": make_vec_env(Noise, 16), "target_update_interval": 30, "train_freq": 1}
    with pytest.warns(UserWarning, match="always equal"):
        assert small_model(**settings).learn(48)._n_updates == 2
    for remedy in ({"gradient_steps": 8}, {"tau": 0.05}, {"target_update_interval": 160}):
        model = small_model(**settings | remedy).learn(48)
        assert not th.equal(*(network.q_net[0].weight for network in (model.q_net, model.q_net_target)))


@pytest.mark.parametrize("what", ["reward", "observation"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_non_finite_value_stops_training_before_it_is_stored(what, value):
    class Breaking(Noise):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            if self.time < 7:
                return observation, reward, *rest
            return (observation, value, *rest) if what == "reward" else (observation + value, reward, *rest)

    model = small_model(Breaking(), learning_starts=0)
    with pytest.raises(ValueError, match=f"non-finite {what}: {value}"):
        model.learn(20)
    assert model.replay_buffer.pos == 6
    assert np.isfinite(model.replay_buffer.tree.total)


@pytest.mark.parametrize("prioritized", [False, True])
def test_divergence_stops_training_before_it_reaches_the_weights(prioritized):
    model = small_model(Noise(), prioritized=prioritized).learn(20)
    th.nn.init.constant_(model.q_net_target.q_net[0].bias, np.nan)
    with pytest.raises(ValueError, match="not finite"):
        model.train(1, 8)
    assert weights(model).isfinite().all()


def advising(**recommended):
    env = Noise()
    env.recommended_hyperparameters = recommended
    return gym.Wrapper(env)


def test_explicit_values_beat_recommended_ones_which_beat_dqns(tmp_path):
    network = {"net_arch": [5], "activation_fn": th.nn.Tanh}
    env = advising(gamma=0.7, batch_size=99, double_q=False, loss="mse", policy_kwargs=network)
    D3QNPER("MlpPolicy", env, batch_size=32, policy_kwargs={"net_arch": [6]}).save(tmp_path / "model")
    model = D3QNPER.load(tmp_path / "model", env=advising(gamma=0.1))
    assert (model.gamma, model.batch_size, model.double_q, model.loss, model.tau) == (0.7, 32, False, "mse", 1.0)
    assert (model.policy.net_arch, model.policy.activation_fn, network["net_arch"]) == ([6], th.nn.Tanh, [5])
    with pytest.raises(ValueError, match="gama"):
        D3QNPER("MlpPolicy", advising(gama=0.7))


@pytest.mark.parametrize("n_envs", [1, 2, 3, 8])
@pytest.mark.parametrize("explicit", [{}, {"train_freq": 4}])
def test_recommended_updates_per_transition_do_not_depend_on_the_number_of_envs(n_envs, explicit):
    env = make_vec_env(partial(advising, train_freq=4, gradient_steps=1), n_envs)
    assert small_model(env, learning_starts=0, **explicit).learn(96)._n_updates == 24
