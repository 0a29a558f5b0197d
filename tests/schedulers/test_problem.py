"""The problem that a rule is given, and the one check of what it returns."""

import re
import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from sb3_uwsn import OnlineTracker, Scheduler, compare, make_batched_env, make_scheduler
from sb3_uwsn.envs import features
from sb3_uwsn.envs.stored_problem import StoredProblem
from sb3_uwsn.errors import InputError
from sb3_uwsn.planning.choices import lowest_places
from sb3_uwsn.scenario.presets import resolve
from sb3_uwsn.schedulers.one_step import DP, Greedy
from sb3_uwsn.subsets import AVAILABLE, COST, GAIN

from .problems import DEFAULT, GRID, SCENARIOS, posed, under_way

WORN = resolve("UWSNFaulty-v0", n_nodes=20, battery={"capacity": 20})
"""Batteries, health and biases all differ between nodes, and some places are empty."""


@pytest.mark.parametrize("scenario", [WORN, SCENARIOS["two to four"]], ids=["2-D", "3-D"])
def test_the_problem_holds_what_the_state_does(scenario):
    problem = posed(scenario, 12, n_steps=20)
    assert not problem.available.all()
    for b in range(len(problem)):
        state = problem.state(b)
        nodes = state.candidates
        target = [*state.estimate, scenario.target.depth][:3]
        lines = target - state.node_positions[nodes]
        ranges = np.linalg.norm(lines, axis=1)
        expected = [
            (problem.information[b, 0], state.information),
            (problem.ranges[b, 0], ranges),
            (problem.closing_speeds[b, 0], -lines[:, :2] @ state.velocity[:2] / ranges),
            (problem.costs[b], state.costs),
            (problem.own_costs[b] + problem.head_costs[b], state.costs),
            (problem.batteries[b], state.batteries[nodes]),
            (problem.health[b], state.health[nodes]),
            (problem.bias_variances[b], state.bias_variances[nodes]),
            (problem.nodes[b] + 1.0, nodes + 1),
        ]
        for field, values in expected:
            assert field.dtype == np.float64
            np.testing.assert_allclose(field[: len(nodes)], values, rtol=1e-6, atol=1e-12)
            assert not field[len(nodes) :].any()
        np.testing.assert_allclose(problem.priors[b, 0], state.covariance)
        assert problem.mean_batteries[b] == pytest.approx(state.batteries.mean())
        assert problem.steps_left[b] == scenario.n_steps - 20


def test_a_stored_observation_gives_the_same_problem_but_for_its_axes():
    simulator, observations = under_way(WORN, 12, n_steps=20)
    true = simulator.observer.pose(simulator.networks)
    stored = StoredProblem(simulator.observer, observations, True)
    assert np.array_equal(stored.available, true.available)
    for name in ("ranges", "costs", "own_costs", "head_costs", "batteries", "head_batteries", "health", "bias_shares"):
        np.testing.assert_allclose(getattr(stored, name), getattr(true, name), rtol=1e-4, atol=1e-6, err_msg=name)
    for_one_report = [np.linalg.eigvalsh(np.linalg.inv(p.priors)[:, :, None] + p.information) for p in (stored, true)]
    np.testing.assert_allclose(*for_one_report, rtol=1e-3)
    for name in ("nodes", "steps_left", "closing_speeds", "bias_variances", "bearing_variances"):
        with pytest.raises(InputError, match="this observation does not hold"):
            getattr(stored, name)


@pytest.mark.parametrize("name", ["dp", "ga", "greedy", "convex", "battery", "health", "nearest", "pretrained"])
def test_a_rule_decides_alike_from_a_stored_observation(name):
    simulator, observations = under_way(WORN, 50, n_steps=20)
    scheduler = make_scheduler(name, WORN)
    table = simulator.observer.action_space.table
    assert np.array_equal(table[scheduler.predict(observations)[0]], scheduler.decide(simulator.networks))


@pytest.mark.parametrize("name", ["dp", "ga", "greedy", "convex", "battery", "health", "nearest", "rollout"])
def test_a_rule_does_not_read_the_observation(name):
    simulator, observations = under_way(WORN, 5)
    scheduler = make_scheduler(name, WORN)
    blinded = scheduler.decide(simulator.networks, np.zeros_like(observations))
    assert np.array_equal(blinded, scheduler.decide(simulator.networks, observations))


def test_a_problem_also_reads_as_its_features():
    simulator, observations = under_way(DEFAULT, 3)
    problem = simulator.observer.pose(simulator.networks)
    assert np.array_equal(problem, observations)
    assert np.array_equal(simulator.observer.layout.split(problem)[0], simulator.observer.layout.split(observations)[0])


def test_the_table_of_columns_names_every_column_as_the_manual_does():
    layout = features.item_layout(3, with_health=True)
    row, context = features.named_columns(layout)
    assert (len(row), len(context)) == (layout.row_size, layout.context_size)
    docs = Path(__file__).parents[2] / "docs"
    fill_in = runpy.run_path(str(docs / "hooks.py"))["on_page_markdown"]
    manual = fill_in((docs / "environments.md").read_text(encoding="utf-8"))
    constants = vars(features) | {"AVAILABLE": AVAILABLE, "GAIN": GAIN, "COST": COST}
    for table in (features.ROW_COLUMNS, features.EXTRA_COLUMNS, features.CONTEXT_COLUMNS):
        for index, column in enumerate(table):
            assert constants[column.name.upper()] == index
            assert re.search(f"`{column.name}`", manual, re.IGNORECASE)


def returning(row, scenario=DEFAULT):
    class Fixed(Scheduler):
        def choose(self, problem):
            return [row] * len(problem)

    return Fixed(scenario)


def test_places_may_come_in_any_order():
    env = gym.make("UWSNTrack-v0")
    observation = env.reset(seed=0)[0]
    assert env.action_space.decode(returning([9, 0, 4]).predict(observation)[0]) == (0, 4, 9)
    free = SCENARIOS["free size"]
    assert returning([-1, 5, -1, -1, 2], free).decide(under_way(free, 1)[0].networks).tolist() == [[2, 5, -1, -1]]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([0, 1], "should wake 3 of the 10"),
        ([0, 1, 2, 3], "should wake 3 of the 10"),
        ([0, 1, 1], "repeated"),
        ([0, 1, 10], "not node indices"),
        ([0, 1, -2], "not node indices"),
        ([0.0, 1.0, 2.0], "whole numbers"),
        ([True] * 3, "whole numbers"),
        ([0, [1, 2]], "whole numbers"),
        (None, "whole numbers"),
    ],
)
def test_a_bad_choice_is_refused_by_every_caller(row, message):
    simulator, observations = under_way(DEFAULT, 1)
    rule = returning(row)
    for call in (lambda: rule.predict(observations), lambda: rule.select(simulator.state()), lambda: compare([rule])):
        with pytest.raises(InputError, match=f"Fixed returned.*{message}"):
            call()


@given(arrays(float, (4, 7), elements=st.sampled_from([-1.0, 0.0, 0.5, 2.0, np.inf, np.nan])), st.integers(0, 5))
def test_lowest_places_are_those_of_a_stable_sort(keys, size):
    chosen = lowest_places(keys, np.ones(keys.shape, bool), size, 5)
    assert np.array_equal(chosen[:, :size], np.sort(keys.argsort(kind="stable")[:, :size]))
    assert (chosen[:, size:] == -1).all()


class ByChoose(Greedy):
    def choose(self, problem):
        return np.tile([2, 0, 1], (len(problem), 1))


class ByDecide(Greedy):
    def decide(self, networks, features=None):
        return super().decide(networks, features) * 0 + [2, 0, 1]


class BySelect(Greedy):
    def select(self, state):
        return state.candidates[: len(super().select(state))][::-1]


class Inheriting(BySelect):
    pass


class OnThePapersObservation(DP):
    choose = ByChoose.choose


@pytest.mark.parametrize("kind", [ByChoose, ByDecide, BySelect, Inheriting, OnThePapersObservation])
def test_whichever_method_a_subclass_overrides_is_its_one_rule(kind):
    env = make_batched_env("UWSNTrackPaper-v0", 4, seed=0)
    rule = kind(env)
    assert rule.predict(env.reset())[0].tolist() == [0] * 4
    state = env.get_attr("state")[0]
    assert set(rule.select(state)) == set(state.candidates[:3])

    def loudest(state):
        return state.candidates[:3]

    summary = compare({"rule": kind, "loudest": loudest}, n_episodes=2, baseline=None).summary
    assert summary.loc["rule", "rmse"] == summary.loc["loudest", "rmse"]

    tracker = OnlineTracker({}, kind, positions=GRID)
    assert sorted(tracker.listen(0, np.arange(9) + 100.0)) == [6, 7, 8]


def test_two_rules_in_one_class_are_refused():
    with pytest.raises(TypeError, match="two rules"):
        type("Both", (BySelect,), {"decide": ByDecide.decide})
