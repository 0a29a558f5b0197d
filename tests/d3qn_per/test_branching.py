"""MultiDiscrete actions, and layer norm."""

from copy import deepcopy

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from sb3_contrib.common.maskable.evaluation import evaluate_policy as evaluate_with_masks
from scipy import stats
from stable_baselines3.common.env_util import make_vec_env
from torch import nn

from sb3_uwsn.d3qn_per import D3QNPER, D3QNPolicy, FinalActionMask, load_policy

from .toys import NVEC, Dials, MaskedDials, Noise, small_model, weights


def by_branch(row):
    return th.as_tensor(row).split(NVEC)


def test_each_branch_centres_its_own_advantages_on_the_shared_value():
    network = small_model(Dials()).q_net
    observations = th.randn(7, sum(NVEC))
    *advantages, value = network.q_net(observations).split([*NVEC, 1], dim=1)
    expected = th.cat([value + branch - branch.mean(dim=1, keepdim=True) for branch in advantages], dim=1)
    th.testing.assert_close(network(observations), expected)


@pytest.mark.parametrize(("double_q", "dueling"), [(True, True), (False, False)])
def test_a_branching_update_follows_the_equations(double_q, dueling):
    settings = {"gamma": 0.9, "learning_rate": 0.1, "max_grad_norm": np.inf, "gradient_steps": 0, "n_steps": 1}
    switches = {"double_q": double_q, "dueling": dueling, "loss": "mse", "per_alpha": 0.6}
    model = small_model(MaskedDials(), policy_kwargs={"optimizer_class": th.optim.SGD}, **settings, **switches)
    for parameter in model.learn(60).policy.parameters():
        nn.init.normal_(parameter, std=0.5)
    buffer = model.replay_buffer
    buffer.update_priorities(np.arange(60), np.linspace(0.1, 3, 60))
    batch = buffer.sample(16)
    buffer.sample = lambda *_, **__: batch

    online = deepcopy(model.q_net)
    loss = 0
    summed_errors = []
    for j in range(16):
        following = batch.next_observations[j, None]
        judged = by_branch(model.q_net_target(following)[0].detach())
        ranked = by_branch(online(following)[0].detach()) if double_q else judged
        valid = by_branch(MaskedDials.masks_of(following[0].numpy()))
        best = [
            max(np.flatnonzero(allowed), key=scores.__getitem__) for allowed, scores in zip(valid, ranked, strict=True)
        ]
        target = batch.rewards[j, 0] + 0.9 * np.mean(
            [values[choice] for values, choice in zip(judged, best, strict=True)]
        )
        own = by_branch(online(batch.observations[j, None])[0])
        errors = th.stack([values[choice] - target for values, choice in zip(own, batch.actions[j], strict=True)])
        loss += batch.weights[j] * (errors**2).mean() / 16
        summed_errors.append(errors.abs().sum().item())
    expected = weights(model) - 0.1 * nn.utils.parameters_to_vector(th.autograd.grad(loss, list(online.parameters())))

    model.train(gradient_steps=1, batch_size=16)
    th.testing.assert_close(weights(model), expected, atol=1e-4, rtol=1e-4)
    np.testing.assert_allclose(buffer.tree.priorities[batch.indices], np.array(summed_errors) ** 0.6, rtol=1e-3)


def test_it_learns_each_branchs_best_choice():
    settings = {"gamma": 0, "learning_rate": 0.02, "batch_size": 64, "train_freq": 1, "exploration_final_eps": 1.0}
    model = small_model(make_vec_env(Dials, 8, seed=0), policy_kwargs={"net_arch": []}, buffer_size=2000, **settings)
    observations = np.random.default_rng(0).uniform(-1, 1, (300, sum(NVEC)))
    best = [[branch.argmax() for branch in by_branch(row)] for row in observations]
    assert (model.learn(2000).predict(observations, deterministic=True)[0] == best).mean() > 0.85


@pytest.mark.filterwarnings("error")
def test_masks_hold_in_every_branch_and_are_stored():  # MaskedDials raises on an invalid action
    env = make_vec_env(MaskedDials, 3, wrapper_class=FinalActionMask)
    model = small_model(env, n_steps=2, exploration_final_eps=0.5).learn(150)
    evaluate_with_masks(model, env, 3)
    batch = model.replay_buffer.sample(200)
    expected = [MaskedDials.masks_of(row) for row in batch.next_observations.numpy()]
    np.testing.assert_array_equal(batch.next_action_masks, expected)


@pytest.mark.parametrize("mask", [None, np.array([0, 1, 1, 1, 0, 1, 1, 1, 0, 1])])
def test_exploration_is_even_over_each_branchs_valid_choices(mask):
    model = small_model(Dials())
    model.exploration_rate = 1.0
    actions, _ = model.predict(np.zeros((3000, sum(NVEC))), action_masks=mask)
    for chosen, valid in zip(actions.T, by_branch(np.ones(sum(NVEC)) if mask is None else mask), strict=True):
        choices, counts = np.unique(chosen, return_counts=True)
        assert choices.tolist() == np.flatnonzero(valid).tolist()
        assert len(choices) == 1 or stats.chisquare(counts).pvalue > 0.001


def test_a_branch_without_a_valid_choice_is_refused_or_left_out():
    model = small_model(Dials()).learn(4)
    mask = np.array([[0, 0, 1, 1, 1, 1, 1, 1, 1, 1]], bool)
    with pytest.raises(ValueError, match="allows no action"):
        model.predict(np.zeros(sum(NVEC)), action_masks=mask)
    model.replay_buffer.set_next_action_masks(mask)
    assert model.replay_buffer.unusable.sum() == 1


@pytest.mark.parametrize("space", [spaces.MultiDiscrete([3]), spaces.MultiDiscrete([100, 100, 100], dtype=np.int8)])
@pytest.mark.parametrize("exploration_rate", [0.0, 1.0])
def test_predictions_are_actions_of_the_space(space, exploration_rate):
    env = Noise()
    env.action_space = space
    model = small_model(env).learn(24)
    model.exploration_rate = exploration_rate
    action, _ = model.predict(np.zeros(3), action_masks=np.ones(space.nvec.sum()))
    assert space.contains(action.astype(space.dtype))
    assert model.predict(np.zeros((5, 3)))[0].shape == (5, *space.shape)


@pytest.mark.parametrize(
    ("space", "reason"),
    [
        (spaces.MultiDiscrete([[2, 2], [2, 2]]), "flat nvec"),
        (spaces.MultiDiscrete([2, 2], start=[0, 1]), "start at 0"),
        (spaces.MultiBinary(3), "Discrete or MultiDiscrete"),
        (spaces.Box(-1, 1, (2,)), "Discrete or MultiDiscrete"),
        (spaces.Tuple([spaces.Discrete(2)]), "Discrete or MultiDiscrete"),
    ],
)
def test_other_action_spaces_are_refused(space, reason):
    env = Noise()
    env.action_space = space
    with pytest.raises(ValueError, match=reason):
        small_model(env)


@pytest.mark.parametrize("env", [Dials, Noise])
@pytest.mark.parametrize("dueling", [False, True])
def test_every_way_of_saving_keeps_branches_and_layer_norm(env, dueling, tmp_path):
    model = small_model(env(), dueling=dueling, policy_kwargs={"layer_norm": True}).learn(32)
    for name, part in {"model": model, "policy": model.policy, "network": model.q_net}.items():
        part.save(tmp_path / name)
    observations = th.randn(5, *model.observation_space.shape)
    for network in (
        D3QNPER.load(tmp_path / "model", device="cpu").q_net,
        load_policy(tmp_path / "model").q_net,
        D3QNPolicy.load(tmp_path / "policy", "cpu").q_net,
        type(model.q_net).load(tmp_path / "network", "cpu"),
    ):
        assert [type(layer) for layer in network.q_net] == [nn.Linear, nn.LayerNorm, nn.ReLU, nn.Linear]
        assert th.equal(network(observations), model.q_net(observations))


def test_layer_norm_reaches_an_image_network_without_hidden_layers():
    env = Noise(spaces.Box(0, 255, (1, 36, 36), np.uint8))
    model = small_model(env, "CnnPolicy", policy_kwargs={"net_arch": [], "layer_norm": True})
    assert [type(layer) for layer in model.q_net.q_net] == [nn.LayerNorm, nn.Linear]
