"""Ordinary PyTorch and SB3 code, with stock DQN as the oracle."""

import io
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from stable_baselines3 import DQN, dqn
from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnvWrapper
from torch import nn
from torch.nn.utils import parametrizations, prune

from sb3_uwsn.d3qn_per import D3QNPER, D3QNPolicy, PrioritizedReplayBuffer, load_policy
from sb3_uwsn.policies import SetQNetwork

from .toys import SMALL, VALID, MaskedMaze, Noise, Shelf, small_model, weights


def stock_model(env, policy="MlpPolicy", **arguments):
    policy_kwargs = {"net_arch": [8], **arguments.pop("policy_kwargs", {})}
    return DQN(policy, env, policy_kwargs=policy_kwargs, **SMALL | arguments)


def replace_a_layer(layers):
    layers[0] = nn.Linear(3, 8)


CHANGES = {
    "replace": replace_a_layer,
    "insert": lambda layers: layers.insert(1, nn.LayerNorm(8)),
    "prune": lambda layers: prune.l1_unstructured(layers[-1], "weight", 0.5),
    "weight norm": lambda layers: parametrizations.weight_norm(layers[-1]),
    "spectral norm": lambda layers: parametrizations.spectral_norm(layers[0]),
    "hook": lambda layers: layers[-1].register_forward_hook(lambda _, __, output: 3 * output),
    "freeze": lambda layers: layers[0].requires_grad_(False),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_network_trains_as_dqns_does(change):
    ours = small_model(Noise(), dueling=False, double_q=False, prioritized=False, gradient_steps=0).learn(40)
    stock = stock_model(Noise(), gradient_steps=0).learn(1)
    stock.replay_buffer = ours.replay_buffer
    for model in (ours, stock):
        model.set_random_seed(1)
        model.lr_schedule = lambda _: 0.01
        CHANGES[change](model.q_net.q_net)
        model.train(gradient_steps=5, batch_size=16)
    th.testing.assert_close(weights(ours), weights(stock), atol=1e-5, rtol=0)


@pytest.mark.parametrize("change", CHANGES)
def test_the_dueling_head_uses_the_changed_layers(change):
    model = small_model(Noise())
    for network in (model.q_net, model.q_net_target):
        CHANGES[change](network.q_net)
    model.learn(32).policy.set_training_mode(False)
    observations = th.randn(50, 3)
    advantages, value = model.q_net.q_net(observations).split([3, 1], dim=1)
    th.testing.assert_close(model.q_net(observations), value + advantages - advantages.mean(dim=1, keepdim=True))
    assert model.predict(observations.numpy(), deterministic=True)[0].tolist() == advantages.argmax(1).tolist()


class NormedPolicy(D3QNPolicy):
    def make_q_net(self):
        network = super().make_q_net()
        network.q_net.insert(1, nn.LayerNorm(8))
        return network


def test_a_layer_from_make_q_net_is_trained_and_saved():
    model = small_model(Noise(), NormedPolicy).learn(32)
    model.save(file := io.BytesIO())
    observations = th.randn(5, 3)
    assert model.q_net.q_net[1].bias.any()
    assert th.equal(D3QNPER.load(file, device="cpu").q_net(observations), model.q_net(observations))


def test_hooks_run_as_often_as_in_dqn():
    def count_calls(model):
        calls = Counter()
        for name, module in model.policy.named_modules():
            module.register_forward_hook(lambda *_, name=name: calls.update([name]))
        model.policy.optimizer.register_step_post_hook(lambda *_: calls.update(["step"]))
        model.learn(40)
        return calls

    greedy = {"exploration_initial_eps": 0, "exploration_final_eps": 0}
    expected = count_calls(stock_model(Noise(), **greedy))
    assert count_calls(small_model(Noise(), double_q=False, **greedy)) == expected
    assert expected["step"] == 6


@pytest.mark.filterwarnings("error")
def test_pytorchs_schedulers_see_the_optimizers_steps():
    model = small_model(Noise())
    scheduler = th.optim.lr_scheduler.StepLR(model.policy.optimizer, 1)
    model.learn(24)
    scheduler.step()  # it warns if it has seen no step
    assert type(model.policy.optimizer) is th.optim.Adam


class BatchNormed(FlattenExtractor):
    def __init__(self, observation_space):
        super().__init__(observation_space)
        self.flatten = nn.BatchNorm1d(self.features_dim)


def test_batch_norm_moves_once_in_an_update():
    settings = {"policy_kwargs": {"features_extractor_class": BatchNormed}, "gradient_steps": 2}
    models = [make(Noise(), **settings).learn(40) for make in (small_model, stock_model)]
    assert [model.q_net.features_extractor.flatten.num_batches_tracked for model in models] == [12, 12]


@pytest.mark.parametrize("env", [Noise, Shelf])
def test_a_layer_added_later_follows_the_training_mode(env):
    model = small_model(env())
    model.q_net.add_module("dropout", nn.Dropout())
    for mode in (False, True):
        model.policy.set_training_mode(mode)
        assert model.q_net.dropout.training == mode


@pytest.mark.parametrize("owner", ["policy", "q_net"])
def test_an_overridden_predict_step_chooses_the_actions(owner):
    greedy = {"exploration_initial_eps": 0, "exploration_final_eps": 0, "learning_starts": 0}
    for make in (small_model, stock_model):
        model = make(Noise(), **greedy)
        getattr(model, owner)._predict = lambda obs, deterministic: th.arange(len(obs)) % 3
        assert model.predict(np.zeros((4, 3)))[0].tolist() == [0, 1, 2, 0]
        assert not model.learn(20).replay_buffer.actions.any()


def with_dqns_predict(base):
    class Subclass(base):
        n_calls = 0

        def predict(self, observation, state=None, episode_start=None, deterministic=False):
            self.n_calls += 1
            return super().predict(observation, state, episode_start, deterministic)

    return Subclass


@pytest.mark.parametrize("env", [Noise, MaskedMaze, Shelf])  # the last two raise on an invalid action
def test_subclasses_with_dqns_predict_signature_learn_within_the_masks(env):
    model = with_dqns_predict(D3QNPER)(with_dqns_predict(D3QNPolicy), env(), exploration_final_eps=0.5, **SMALL)
    stock = with_dqns_predict(DQN)(dqn.MlpPolicy, Noise(), **SMALL)
    assert model.learn(60).n_calls == stock.learn(60).n_calls == 44
    assert 0 < model.policy.n_calls < 44


def test_the_subset_network_has_the_methods_of_sb3s(tmp_path):
    model = small_model(Shelf()).learn(24)
    observation, _ = Shelf().reset(seed=0)
    obs, batched = model.q_net.obs_to_tensor(observation)
    model.q_net.save(tmp_path / "network")
    assert not batched
    assert (
        model.q_net.predict(observation)[0]
        == th.where(model.policy.observed_mask(obs), model.q_net(obs), -th.inf).argmax()
    )
    assert th.equal(SetQNetwork.load(tmp_path / "network", "cpu")(obs), model.q_net(obs))


def not_implemented(self, *args, **kwargs):
    raise NotImplementedError


STUBS = {
    "none": lambda self, *args, **kwargs: None,
    "empty": lambda self, *args, **kwargs: [],
    "nones": lambda self, *args, **kwargs: [None] * self.num_envs,
    "render modes": lambda self, *args, **kwargs: ["rgb_array"] * self.num_envs,
    "raises": not_implemented,
}


@pytest.mark.parametrize("stub", STUBS)
def test_a_vec_env_with_stubs_trains(stub):
    env = DummyVecEnv([Noise] * 2)
    env.__class__ = type("Stubbed", (DummyVecEnv,), {"get_attr": STUBS[stub], "env_method": STUBS[stub]})
    assert small_model(env).learn(40)._n_updates == stock_model(env).learn(40)._n_updates == 3


def test_masks_count_beside_a_stub_get_attr():
    env = DummyVecEnv([MaskedMaze] * 2)
    env.get_attr = lambda *_: [None] * 2
    with pytest.warns(UserWarning, match="FinalActionMask"):
        assert small_model(env).learn(60).replay_buffer.next_action_masks is not None


def test_a_fault_in_the_masks_beside_a_stub_get_attr_is_not_taken_for_a_stub():
    env = DummyVecEnv([MaskedMaze] * 2)
    env.get_attr = lambda *_: [None] * 2
    env.envs[0].action_masks = lambda: VALID[4]
    with pytest.raises(IndexError):
        small_model(env).learn(1)


class Foreign(VecEnvWrapper):
    """As in SuperSuit: a wrapper that skips its base's constructor, round something that is no VecEnv."""

    def __init__(self):
        self.venv = gym.vector.SyncVectorEnv([Noise] * 2, autoreset_mode="SameStep")
        self.num_envs = 2
        self.observation_space = self.venv.single_observation_space
        self.action_space = self.venv.single_action_space

    def reset(self):
        return self.venv.reset()[0]

    def step(self, actions):
        observations, rewards, terminated, truncated, _ = self.venv.step(actions)
        return observations, rewards, terminated | truncated, [{}, {}]

    step_wait = not_implemented

    def __getattr__(self, name):
        raise AttributeError(name)


def test_a_vec_env_like_supersuits_trains():
    models = [make(Foreign(), seed=None).learn(40) for make in (small_model, stock_model)]
    assert [model._n_updates for model in models] == [3, 3]


def test_many_envs_get_dqns_warning():
    with pytest.warns(UserWarning) as caught:
        small_model(make_vec_env(Noise, 4), train_freq=1, target_update_interval=2).learn(24)
    assert any("number of environments used is greater" in str(warning.message) for warning in caught)


@pytest.mark.parametrize("alpha", [0.0, 0.1, 0.6])
def test_a_loaded_buffer_takes_the_models_alpha_even_without_a_buffer_to_replace(alpha, tmp_path):
    model = small_model(Noise()).learn(12)
    errors = np.linspace(0.5, 4, 12)
    model.replay_buffer.update_priorities(np.arange(12), errors)
    model.save(tmp_path / "model")
    model.save_replay_buffer(tmp_path / "buffer")
    loaded = D3QNPER.load(tmp_path / "model", env=Noise(), per_alpha=alpha, n_steps=2)
    loaded.replay_buffer = None
    loaded.load_replay_buffer(tmp_path / "buffer")
    buffer = loaded.replay_buffer
    assert (buffer.alpha, buffer.n_steps) == (alpha, 2)
    assert buffer.max_priority == pytest.approx(4**alpha)
    assert buffer.tree.total == pytest.approx((errors**alpha).sum(), rel=1e-5)
    np.testing.assert_allclose(buffer.tree.priorities[:12], errors**alpha, rtol=1e-5)


def test_loading_a_buffer_changes_no_array_and_returns_still_stop_at_its_end(tmp_path):
    model = small_model(Noise(), n_steps=3, prioritized=False, train_freq=1).learn(4)
    model.save_replay_buffer(tmp_path / "buffer")
    model.load_replay_buffer(tmp_path / "buffer")
    assert isinstance(model.replay_buffer, NStepReplayBuffer)
    assert not model.replay_buffer.timeouts.any()
    batch = model.learn(4, reset_num_timesteps=False).replay_buffer.sample(200)
    assert batch.discounts[batch.indices == 3].unique().tolist() == pytest.approx([model.gamma])


def test_continuous_actions_get_dqns_kind_of_error():
    for make in (small_model, stock_model):
        with pytest.raises(AssertionError):
            make("Pendulum-v1")


def test_the_buffer_takes_lists_as_sb3s_does():
    buffers = [make(Noise()).replay_buffer for make in (small_model, stock_model)]
    for buffer in buffers:
        buffer.add([[0.1, 0.2, 0.3]], [[0.4, 0.5, 0.6]], np.array([2]), [1.5], [True], [{}])
    for name in ("observations", "next_observations", "actions", "rewards", "dones"):
        np.testing.assert_array_equal(*(getattr(buffer, name) for buffer in buffers))


def test_stock_dqn_is_told_that_it_leaves_the_priorities_alone():
    with pytest.warns(UserWarning, match="update_priorities"):
        stock_model(Noise(), replay_buffer_class=PrioritizedReplayBuffer).learn(40)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("exploration_rate", [0.0, 1.0])
def test_predict_refuses_an_observation_that_is_not_finite(value, exploration_rate, tmp_path):
    model = small_model(Noise())
    model.exploration_rate = exploration_rate
    model.save(tmp_path / "model")
    for each in (model, load_policy(tmp_path / "model")):
        with pytest.raises(ValueError, match="NaN or infinity"):
            each.predict([0.0, value, 0.0])
