"""The search over goals, traffic's rules, and its learner."""

from itertools import combinations

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sb3_uwsn import D3QNPER, InputError, TrafficScheduler, compare, make_batched_env, make_scheduler
from sb3_uwsn.d3qn_per import load_policy
from sb3_uwsn.integrations.onnx import export_onnx
from sb3_uwsn.policies.goal_network import GoalQNetwork
from sb3_uwsn.policies.search import membership
from sb3_uwsn.scenario.presets import TRAFFIC_ID
from sb3_uwsn.schedulers.adapters import as_scheduler
from sb3_uwsn.schedulers.traffic import TrafficProblem
from sb3_uwsn.subsets.goals import GoalObjective

TINY = {"n_nodes": 12, "field_size": 600, "cluster_size": (0, 4), "traffic": {"n_targets": 2}, "n_steps": 30}


@pytest.fixture(scope="module")
def midway():
    """An environment of 32 copies, and their observations once tracks have formed."""
    env = gym.make_vec(TRAFFIC_ID, 32, **TINY)
    greedy = make_scheduler("greedy", env)
    observations, _ = env.reset(seed=0)
    for _ in range(12):
        observations, *_ = env.step(greedy.predict(observations)[0])
    return env, observations


def random_goals(generator, n_items, n_goals=4, n_links=3):
    """An objective, and the loss of a subset by plain matrix algebra."""
    directions = generator.normal(0, 2, (n_items, n_links, 2)) * (generator.random((n_items, n_links, 1)) < 0.8)
    added = directions[..., None] * directions[..., None, :]
    priors = generator.normal(0, 1, (n_goals, 2, 2))
    priors = priors @ priors.transpose(0, 2, 1)
    served = np.array([generator.permutation(n_goals)[:n_links] for _ in range(n_items)])
    weights, costs = generator.random(n_goals), 0.1 * generator.random(n_items)

    def stored(first, matrices):
        packed = matrices[..., [0, 0, 1], [0, 1, 1]]
        return np.concatenate([first[..., None], np.sign(packed) * np.sqrt(np.abs(packed))], -1)[None]

    def loss(subset):
        totals = np.eye(2) + priors
        np.add.at(totals, served[list(subset)], added[list(subset)])
        return weights @ np.sqrt(np.trace(np.linalg.inv(totals), axis1=1, axis2=2)) + costs[list(subset)].sum()

    return GoalObjective(stored(served / n_goals, added), stored(weights, priors), weights[None], costs[None]), loss


@given(st.integers(0, 10**6))
def test_losses_are_those_of_the_matrices(seed):
    objective, loss = random_goals(np.random.default_rng(seed), 5)
    pairs = list(combinations(range(5), 2))
    subsets = np.array([[(*pair, -1) for pair in pairs]])
    assert_allclose(objective.losses(subsets)[0], [loss(pair) - loss(()) for pair in pairs], atol=1e-5)


@given(st.integers(0, 10**6), st.integers(0, 3), st.integers(0, 3))
def test_no_single_change_improves_the_searchs_subset(seed, least, spare):
    generator = np.random.default_rng(seed)
    objective, loss = random_goals(generator, 8)
    allowed = generator.random(8) < 0.7
    most = max(least + spare, 1)
    found = [item for item in objective.good_subsets(allowed[None], least, most)[0] if item >= 0]
    assert len(set(found)) == len(found) >= min(least, allowed.sum()) and allowed[found].all()
    for dropped in [set(), *({item} for item in found)]:
        for added in [set(), *({item} for item in np.flatnonzero(allowed))]:
            if least <= len(other := set(found) - dropped | added) <= most:
                assert loss(found) <= loss(other) + 1e-5


def test_dp_is_exact_and_the_searches_come_close(midway):
    env, observations = midway
    rules = {name: make_scheduler(name, env) for name in ("dp", "greedy", "ga", "random")}
    objective = rules["dp"].objective(TrafficProblem(rules["dp"].layout, observations))
    losses = {name: objective.losses(rule.decide(observations)[:, None])[:, 0] for name, rule in rules.items()}
    assert all((losses["dp"] <= own + 1e-9).all() for own in losses.values())
    for name in ("greedy", "ga"):
        assert losses[name].sum() < 0.98 * losses["dp"].sum() < losses["random"].sum() < 0


def test_nearest_wakes_the_nodes_nearest_to_each_track(midway):
    env, observations = midway
    chosen = make_scheduler("nearest", env.unwrapped.scenario.replace(cluster_size=8), per_track=1).decide(observations)
    n_checked = 0
    for b, row in enumerate(chosen):
        state = env.unwrapped.core.simulator.state(b)
        for position in state.tracks.positions[state.tracks.inside] if len(state.tracks.inside) < 6 else ():
            assert np.linalg.norm(state.node_positions[:, :2] - position, axis=1).argmin() in row
            n_checked += 1
    assert n_checked > 10 and (chosen >= 0).all()


def test_a_users_function_and_class_serve_alike(midway):
    def busiest(problem):
        return [[gains.argmax()] if gains.any() else [] for gains in problem.nodes["track_gain"]]

    class Busiest(TrafficScheduler):
        def choose(self, problem):
            return busiest(problem)

    env, observations = midway
    first, second = (as_scheduler(thing, env).predict(observations)[0] for thing in (busiest, Busiest))
    assert_array_equal(first, second)
    assert (first[:, 0] < 12).any() and (first[:, 1:] == 12).all()


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ([[12]], "from 0 to 11"),
        ([1], "a row of nodes"),
        ([[0.5]], "a row"),
        ([[1, 1]], "once"),
        ([range(5)], "at most 4"),
    ],
)
def test_a_wrong_choice_is_named(returned, message, midway):
    env, observations = midway
    with pytest.raises(InputError, match=message):
        as_scheduler(lambda problem: returned, env).predict(observations[0])


def test_what_does_not_fit_is_refused(midway):
    env, observations = midway
    for call, message in (
        (lambda: make_scheduler("dp", TRAFFIC_ID), "past its limit"),
        (lambda: make_scheduler("sentry", env), "another task"),
        (lambda: make_scheduler("all", env).predict(observations), "no action"),
        (lambda: make_scheduler("greedy", TRAFFIC_ID).predict(observations), "of shape"),
        (lambda: as_scheduler(make_scheduler("greedy", TRAFFIC_ID), env), "another field"),
        (lambda: as_scheduler(make_scheduler("greedy", "UWSNTrack-v0"), env), "no scheduler of traffic"),
    ):
        with pytest.raises(InputError, match=message):
            call()


def test_the_networks_q_values_are_the_objective_that_its_search_minimises(midway):
    env, observations = midway
    th.manual_seed(0)
    network = GoalQNetwork(env.single_action_space, [16], th.nn.ReLU)
    for parameter in network.parameters():
        th.nn.init.normal_(parameter, 0.1, 0.1)
    with th.no_grad():
        batch = th.tensor(observations)
        encoding = network.encode(batch)
        best = network.search(encoding, encoding.available)
        advantages = network(batch, membership(best, 12)) - encoding.value
    objective = TrafficProblem(network.layout, observations).objective(
        encoding.weights.numpy(), -encoding.terms.numpy()
    )
    rows = env.single_action_space.decode_rows(best.numpy(), 32)
    assert_allclose(advantages, -objective.losses(rows[:, None]), rtol=1e-3, atol=1e-4)
    assert advantages.min() > 0


def test_a_model_learns_is_saved_and_runs_on_another_field(midway, tmp_path):
    model = D3QNPER("MlpPolicy", make_batched_env(TRAFFIC_ID, 16, **TINY), seed=0, batch_size=64).learn(12_000)
    model.save(tmp_path / "model.zip")
    _, observations = midway
    expected, _ = model.predict(observations, deterministic=True)
    for opened in (D3QNPER.load(tmp_path / "model.zip"), load_policy(tmp_path / "model.zip")):
        assert_array_equal(opened.predict(observations, deterministic=True)[0], expected)
    assert_array_equal(as_scheduler(model, midway[0]).predict(observations)[0], np.sort(expected))
    schedulers = {"model": tmp_path / "model.zip", "random": "random"}
    returns = compare(schedulers, TRAFFIC_ID, 4, n_steps=60, equal_terms=False).summary["return"]
    assert returns["model"] > (returns["greedy"] + returns["random"]) / 2
    with pytest.raises(InputError, match="cannot be exported"):
        export_onnx(model, tmp_path / "policy.onnx")


def test_the_search_can_be_traced_into_one_graph(midway):
    env, observations = midway
    network = make_scheduler("pretrained", env).network
    traced = th.compile(network._predict, fullgraph=True, backend="aot_eager")
    with th.no_grad():
        assert_array_equal(traced(th.tensor(observations)), network._predict(th.tensor(observations)))
