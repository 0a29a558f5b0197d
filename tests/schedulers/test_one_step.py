import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sb3_uwsn import ScenarioError, make_scheduler
from sb3_uwsn.scenario.presets import resolve

from ..core.harness import rmse
from .problems import DEFAULT, LARGE, SCENARIOS, chosen_places, psi, run, spread_and_energy, subsets, under_way

CASES = st.sampled_from(list(SCENARIOS.values())), st.integers(0, 10**6), st.integers(0, 29)


@given(*CASES, st.floats(0, 1))
def test_dp_equals_brute_force(scenario, seed, n_steps, weight):
    simulator, dp = under_way(scenario, 4, n_steps, seed)[0], make_scheduler("dp", scenario, weight=weight)
    for state in map(simulator.state, range(4)):
        if len(state.candidates):
            score = psi(state, scenario.sizes, weight)
            assert score(chosen_places(dp, state)) >= max(map(score, subsets(state, scenario.sizes))) - 1e-4


@given(*CASES, st.floats(0, 2))
def test_greedy_equals_brute_force(scenario, seed, n_steps, price):
    simulator, greedy = under_way(scenario, 4, n_steps, seed)[0], make_scheduler("greedy", scenario, price=price)
    for state in map(simulator.state, range(4)):
        options = [chosen_places(greedy, state), *subsets(state, scenario.sizes)]
        chosen, *others = (spread_and_energy(state, subset, simulator.observer.scale, price) for subset in options)
        assert chosen == pytest.approx(min(others), rel=1e-5)


def test_the_papers_observation_is_psi_of_every_subset():
    env = gym.make("UWSNTrackPaper-v0")
    observation, state = env.reset(seed=0)[0], env.unwrapped.state
    assert observation[:-1] == pytest.approx(list(map(psi(state, (3, 3), 0.6), subsets(state, (3, 3)))), abs=1e-5)


def test_the_choice_matters_in_the_default_scenario_and_dp_is_a_fair_opponent():
    def result(name, **options):
        outcomes = run(make_scheduler(name, DEFAULT, **options), 1000)
        return outcomes["energy"].mean(), rmse(outcomes)

    energy, error = result("dp")
    assert result("random")[1] >= 1.3 * error
    assert result("dp", weight=0)[0] <= 0.8 * energy
    energies, errors = zip(*(result("greedy", price=price) for price in (0.2, 0.05, 0.02, 0)), strict=True)
    assert energies[0] < energy < energies[-1]
    assert error <= 1.05 * np.interp(energy, energies, errors)
    assert (3 * (256 + 64) + 512) / 5400 == DEFAULT.modem.airtime(3) < DEFAULT.step_time


def test_nearest_wakes_the_candidates_nearest_to_the_estimate():
    simulator, nearest = under_way(DEFAULT, 20)[0], make_scheduler("nearest", DEFAULT)
    for state in map(simulator.state, range(20)):
        ranges = np.linalg.norm(state.node_positions[state.candidates] - [*state.estimate, 20], axis=1)
        assert chosen_places(nearest, state) == sorted(ranges.argsort()[:3])


def test_random_is_uniform():
    random, features = make_scheduler("random", DEFAULT), under_way(DEFAULT, 1)[1]
    assert stats.chisquare(np.bincount(random.predict(features.repeat(6000, 0))[0], minlength=120)).pvalue > 0.001


def test_battery_is_greedy_until_a_member_runs_low():
    simulator = under_way(DEFAULT, 1, 0)[0]
    greedy, battery = make_scheduler("greedy", DEFAULT), make_scheduler("battery", DEFAULT)
    members = greedy.select(simulator.state()).tolist()
    assert battery.select(simulator.state()).tolist() == members
    low = next(node for node in members if node != simulator.state().head)
    simulator.networks.nodes["charge"][0, low] *= 0.05
    assert low in greedy.select(simulator.state()) and low not in battery.select(simulator.state())


def test_health_beats_greedy_where_nodes_lie_and_the_tracker_believes_them():
    scenario = DEFAULT.replace(n_passes=10, faults={"biased_share": 0.2})
    health, greedy = (rmse(run(make_scheduler(name, scenario), 30)) for name in ("health", "greedy"))
    assert health < 0.9 * greedy


def test_healths_bonus_foresees_the_rewards_calibration_term():
    scenario = resolve("UWSNFaulty-v0", faults={"outlier_rate": 0, "miss_rate": 0, "packet_loss": 0})
    simulator = under_way(scenario, 300, n_steps=10)[0]
    problem = simulator.observer.pose(simulator.networks)
    paid, unpaid = (make_scheduler("health", scenario, bonus=bonus) for bonus in (0.7, 0))
    bonuses = unpaid.objective(problem).costs - paid.objective(problem).costs
    listed = problem.available
    nats = np.log(1 + problem.bias_variances[listed] / problem.bearing_variances[listed]) / 2
    np.testing.assert_allclose(bonuses[listed], 0.7 * nats)
    with_bonus, without = (run(rule, 20)["calibration_reward"].mean() for rule in (paid, unpaid))
    assert with_bonus > 1.1 * without


def test_dp_names_what_to_use_where_it_cannot_enumerate():
    with pytest.raises(ScenarioError, match="use ga, greedy or convex"):
        make_scheduler("dp", LARGE)
