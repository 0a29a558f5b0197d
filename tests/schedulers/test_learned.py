import gymnasium as gym
import numpy as np
import pytest
import torch as th
from typer.testing import CliRunner

from sb3_uwsn import D3QNPER, Scenario, compare, make_batched_env, make_scheduler
from sb3_uwsn.cli import app
from sb3_uwsn.d3qn_per import load_policy
from sb3_uwsn.scenario.presets import resolve
from sb3_uwsn.schedulers.adapters import as_scheduler
from sb3_uwsn.schedulers.learned import SHIPPED, WEIGHTS, Learned, _say_out_of_range, shipped_policy

from .problems import run


def observations_of(env, n_steps=6):
    observations, generator = [env.reset()], np.random.default_rng(0)
    observations += [env.step(generator.integers(env.action_space.n, size=env.num_envs))[0] for _ in range(n_steps)]
    return np.concatenate(observations)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_the_networks_spreads_are_those_of_the_posterior_covariance(dimensions):
    env = gym.make("UWSNTrack-v0", dimensions=dimensions).unwrapped
    env.reset(seed=0)
    observation, state, space = env.step(0)[0], env.state, env.action_space
    items, context = space.layout.split(th.tensor(observation[None]))
    totals = [amount @ th.tensor(space.incidence) for amount in space.layout.amounts(items, context)]
    spreads = space.layout.outcomes(totals, context)[0][0] * env.core.observer.scale.spread
    posteriors = np.linalg.inv(np.linalg.inv(state.covariance) + state.information[space.table].sum(1))
    np.testing.assert_allclose(spreads, np.sqrt(np.trace(posteriors, axis1=1, axis2=2)), rtol=1e-3)


@pytest.mark.parametrize("task", SHIPPED)
def test_the_search_finds_the_action_of_highest_q_value(task):
    env = make_batched_env(SHIPPED[task], 32, seed=0)
    assert shipped_policy(env.get_attr("scenario")[0]) == WEIGHTS / f"{task}.zip"
    observations, policy = observations_of(env), load_policy(WEIGHTS / task)
    with th.no_grad():
        q_values = policy.q_net(th.tensor(observations)).numpy()
    searched, chosen = make_scheduler("pretrained", env).predict(observations)[0], policy.predict(observations)[0]
    rows = np.arange(len(observations))
    np.testing.assert_allclose(q_values[rows, searched], q_values[rows, chosen], atol=1e-4)


def test_q_values_follow_the_items_when_they_are_reordered():
    env, network = make_batched_env("UWSNTrack-v0", 8, seed=0), load_policy(WEIGHTS / "track").q_net
    space, order = env.action_space, np.random.default_rng(0).permutation(10)
    observations = observations_of(env, 1)
    items, context = space.layout.split(observations)
    shuffled = np.hstack([items[:, order].reshape(len(items), -1), context])
    same = [space.encode(order[list(space.decode(action))]) for action in range(space.n)]
    with th.no_grad():
        np.testing.assert_allclose(network(th.tensor(shuffled)), network(th.tensor(observations))[:, same], atol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {"n_candidates": 6, "cluster_size": 2},
        {"dimensions": 3},
        {"cluster_size": (0, 5)},
        {"n_nodes": 400, "n_candidates": 100, "cluster_size": 8},
    ],
    ids=str,
)
def test_the_shipped_policy_transfers(settings):
    results = compare(["greedy", "pretrained"], Scenario(**settings), n_episodes=30, baseline="greedy")
    assert results.table.loc["pretrained", "cost_percent"] < 3


@pytest.mark.parametrize(
    ("env_id", "rule", "settings", "is_told"),
    [
        ("UWSNTrack-v0", "greedy", {}, False),
        ("UWSNTrack-v0", "greedy", {"battery": {"capacity": 1}}, False),
        ("UWSNTrack-v0", "greedy", {"step_time": 6}, True),
        ("UWSNTrack-v0", "greedy", {"step_time": 10}, True),
        ("UWSNTrack-v0", "greedy", {"step_time": 60, "target": {"speed": 0.5}}, True),
        ("UWSNLifetime-v0", "battery:exponent=5.5", {"step_time": 10, "n_passes": 2}, True),
        ("UWSNFaulty-v0", "health", {"step_time": 10, "n_passes": 2}, True),
    ],
    ids=str,
)
def test_far_from_its_training_the_shipped_policy_stays_near_the_rule(env_id, rule, settings, is_told, caplog):
    _say_out_of_range.cache_clear()
    scenario = resolve(env_id, **settings)
    ours, rules = (run(as_scheduler(name, scenario), 200) for name in ("pretrained", rule))
    assert ours["energy"].mean() < 1.05 * rules["energy"].mean()
    assert np.median(ours["spread"]) < 1.05 * np.median(rules["spread"])
    assert caplog.text.count("out of its range") == is_told


@pytest.mark.parametrize("task", SHIPPED)
def test_a_shipped_policy_decides_for_itself_in_its_own_environment(task):
    env = make_batched_env(SHIPPED[task], 8, seed=0)
    guarded = make_scheduler("pretrained", env)
    bare = Learned(env, guarded.network)
    observations = env.reset()
    alike = []
    for _ in range(600):
        actions = guarded.predict(observations)[0]
        alike.append(actions == bare.predict(observations)[0])
        observations = env.step(actions)[0]
    assert np.mean(alike) > 0.995


def test_a_lower_price_factor_buys_accuracy_with_energy():
    table = compare(["pretrained:price_factor=0.3", "pretrained:price_factor=3"], n_episodes=100).summary
    assert table.rmse.iloc[0] < table.rmse.iloc[1]
    assert table.energy.iloc[0] > table.energy.iloc[1]


def test_a_short_training_comes_near_greedy_from_no_knowledge():
    model = D3QNPER("MlpPolicy", make_batched_env("UWSNTrack-v0", 8), seed=0)
    untrained = Learned("UWSNTrack-v0", model.q_net)
    schedulers = {"greedy": "greedy", "untrained": untrained, "trained": model.learn(8000)}
    excess = compare(schedulers, n_episodes=100, baseline="greedy").table.cost_percent
    assert excess["trained"] < 2 < 10 < excess["untrained"]


def test_pretrain_writes_a_policy_and_keeps_an_earlier_one(tmp_path):
    arguments = ["pretrain", "faulty", str(tmp_path / "mine"), "--steps", "1100"]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    written = (tmp_path / "mine.zip").read_bytes()
    assert load_policy(tmp_path / "mine.zip").action_space == gym.make("UWSNFaulty-v0").action_space
    assert "exists" in str(CliRunner().invoke(app, arguments).exception)
    assert (tmp_path / "mine.zip").read_bytes() == written
