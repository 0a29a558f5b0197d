from copy import deepcopy

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env

from sb3_uwsn.d3qn_per import D3QNPER

from .toys import SMALL, VALID, MaskedMaze, Maze, Noise, Shelf, exact_q_values, small_model, weights


@pytest.mark.parametrize(("n_steps", "max_grad_norm"), [(1, 10), (3, 0.01)])
def test_with_the_switches_off_updates_equal_dqns(n_steps, max_grad_norm):
    settings = SMALL | {"learning_rate": 0.01, "n_steps": n_steps, "max_grad_norm": max_grad_norm, "gradient_steps": 0}
    ours = D3QNPER("MlpPolicy", "CartPole-v1", dueling=False, double_q=False, prioritized=False, **settings).learn(1)
    stock = DQN("MlpPolicy", "CartPole-v1", **settings).learn(100)
    ours.policy.load_state_dict(stock.policy.state_dict())
    for name in ("observations", "next_observations", "actions", "rewards", "dones", "timeouts", "pos"):
        setattr(ours.replay_buffer, name, getattr(stock.replay_buffer, name))
    before = weights(ours)
    for model in (ours, stock):
        np.random.seed(1)
        model.train(gradient_steps=4, batch_size=32)
    assert (weights(ours) - before).abs().max() > 0.01
    th.testing.assert_close(weights(ours), weights(stock), atol=1e-5, rtol=0)
    assert ours.logger.name_to_value["train/loss"] == pytest.approx(stock.logger.name_to_value["train/loss"], rel=1e-5)


@pytest.mark.parametrize("env", [MaskedMaze, Shelf])
@pytest.mark.parametrize("double_q", [False, True])
@pytest.mark.parametrize("loss", ["huber", "mse"])
def test_an_update_follows_the_equations(env, double_q, loss):
    plain_descent = {"optimizer_class": th.optim.SGD}
    settings = {"gamma": 0.9, "n_steps": 2, "learning_rate": 0.1, "max_grad_norm": np.inf, "gradient_steps": 0}
    model = small_model(env(), double_q=double_q, loss=loss, policy_kwargs=plain_descent, **settings).learn(60)
    for parameter in model.policy.parameters():
        th.nn.init.normal_(parameter, std=0.5)
    buffer = model.replay_buffer
    buffer.update_priorities(np.arange(60), np.linspace(0.1, 3, 60))
    batch = buffer.sample(16)
    buffer.sample = lambda *_, **__: batch

    online, terms, errors = deepcopy(model.q_net), [], []
    for j in range(16):
        state, following = batch.observations[j, None], batch.next_observations[j, None]
        valid = VALID[following.item()] if env is MaskedMaze else model.policy.observed_mask(following)[0]
        judged = model.q_net_target(following)[0].detach()
        ranked = online(following)[0] if double_q else judged
        best = max(np.flatnonzero(valid), key=lambda action: ranked[action].item())
        target = batch.rewards[j] + (0 if batch.dones[j] else batch.discounts[j] * judged[best])
        error = (online(state)[0, batch.actions[j]] - target).abs()
        huber = error**2 / 2 if error < 1 else error - 0.5
        terms.append(batch.weights[j] * (error**2 if loss == "mse" else huber))
        errors.append(error.item())
    gradient = th.nn.utils.parameters_to_vector(th.autograd.grad(sum(terms) / 16, list(online.parameters())))
    expected = weights(model) - 0.1 * gradient

    model.train(gradient_steps=1, batch_size=16)
    assert batch.weights.min() < 0.9
    th.testing.assert_close(weights(model), expected, atol=1e-4, rtol=1e-4)
    np.testing.assert_allclose(buffer.tree.priorities[batch.indices], np.array(errors) ** 0.6, rtol=1e-3)


@pytest.mark.parametrize("net_arch", [[], [8, 5]])
def test_the_dueling_head_centres_each_rows_advantages(net_arch):
    network, observations = small_model(Noise(), policy_kwargs={"net_arch": net_arch}).q_net, th.randn(7, 3)
    advantages, value = network.q_net(observations).split([3, 1], dim=1)
    th.testing.assert_close(network(observations), value + advantages - advantages.mean(dim=1, keepdim=True))


@pytest.mark.parametrize("env", [Maze, MaskedMaze])
def test_it_learns_the_exact_q_values(env):
    settings = {"gamma": 0.6, "batch_size": 64, "target_update_interval": 80, "exploration_final_eps": 1.0}
    rate = {"learning_rate": lambda remaining: 0.03 * remaining, "train_freq": 1, "buffer_size": 1000}
    model = small_model(make_vec_env(env, 4, seed=0), policy_kwargs={"net_arch": [16]}, **settings, **rate)
    if env is MaskedMaze:
        with pytest.warns(UserWarning, match="FinalActionMask"):
            model.learn(2400)
    else:
        model.learn(2400)
    valid = VALID if env is MaskedMaze else np.ones_like(VALID)
    learned = model.q_net(th.arange(4)).detach().numpy()
    np.testing.assert_allclose(learned[valid], exact_q_values(0.6, valid)[valid], atol=0.02)


def test_the_double_target_overestimates_less():
    """Every true Q-value is zero, so any rise is bias."""

    def bias(double_q, seed):
        settings = {"learning_rate": 0.03, "target_update_interval": 40, "train_freq": 2, "gamma": 0.9, "seed": seed}
        model = small_model(Noise(spaces.Discrete(5), 20), double_q=double_q, batch_size=32, **settings).learn(600)
        return model.q_net(th.arange(5)).mean().item()

    # Each seed's rewards shift both estimates alike, so they are compared seed by seed.
    double, single = np.array([[bias(double_q, seed) for seed in range(4)] for double_q in (True, False)])
    assert (double < single).all()
    assert single.mean() > 0.5


def test_beta_rises_linearly_to_one():
    model, betas = small_model(per_beta=0.2, learning_starts=0, train_freq=25), []
    model.learn(100, callback=lambda *_: betas.append(model.replay_buffer.beta) or True)
    np.testing.assert_allclose([*betas[::25], model.replay_buffer.beta], [0.2, 0.4, 0.6, 0.8, 1.0])


def test_the_same_seed_gives_the_same_weights():
    first, again, other = (weights(small_model(Noise(), seed=seed, n_steps=2).learn(80)) for seed in (1, 1, 2))
    assert th.equal(first, again)
    assert not th.equal(first, other)
