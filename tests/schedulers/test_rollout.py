import numpy as np
import pytest

from sb3_uwsn import Scenario, make_scheduler
from sb3_uwsn.envs.scale import measure_scale
from sb3_uwsn.network.memory import Networks
from sb3_uwsn.schedulers import rollout

from .problems import DEFAULT, SCENARIOS, run, under_way


@pytest.mark.parametrize("case", ["default", "one node", "free size", "3-D"])
def test_looking_ahead_earns_more_than_greedy(case):
    ahead, greedy = (run(make_scheduler(name, SCENARIOS[case]), 400)["reward"] for name in ("rollout", "greedy"))
    gains = (ahead - greedy).mean(0)
    assert gains.mean() > 2 * gains.std() / np.sqrt(len(gains))


@pytest.mark.parametrize("case", SCENARIOS)
def test_the_last_step_of_a_pass_is_chosen_for_its_own_reward(case):
    scenario, scale = SCENARIOS[case], measure_scale(SCENARIOS[case])
    simulator = under_way(scenario, 100, n_steps=29)[0]
    ahead = make_scheduler("rollout", scenario, shortlist=100, base_price=scale.price / scale.greedy_price)
    exact = make_scheduler("greedy", scenario, price=scale.price).decide(simulator.networks)
    assert (ahead.decide(simulator.networks) == exact).all(1).mean() >= 0.97


@pytest.mark.parametrize("dimensions", [2, 3])
def test_the_spreads_ahead_are_those_of_the_riccati_recursion(dimensions):
    scenario = SCENARIOS["3-D"] if dimensions == 3 else DEFAULT
    networks, scheduler = under_way(scenario, 1)[0].networks, make_scheduler("rollout", scenario)
    scratch, n = networks.rows(np.array([0])), 2 * dimensions
    forecast = scheduler._forecast(scratch, 6)
    (total,) = rollout._spreads_ahead(networks, scratch, forecast, np.array([6]), np.array([[[1, 4, 7]]]))[0]

    motion, added, position = np.eye(n), np.zeros((n, n)), np.eye(n)[[0, 1, 4][:dimensions]]
    for axis, density in [([0, 2], 0.25), ([1, 3], 0.25), ([4, 5], 0.01)][:dimensions]:
        motion[*axis], added[np.ix_(axis, axis)] = 1, density * np.array([[1 / 3, 1 / 2], [1 / 2, 1]])
    covariance, expected = networks.covariance[0], 0
    for step, subset in enumerate([[1, 4, 7], *forecast.plan[1:, 0]]):
        information = forecast.information[step, 0, subset].sum(0)[[[0, 1, 3], [1, 2, 4], [3, 4, 5]],]
        information = position.T @ information[:dimensions, :dimensions] @ position
        covariance = np.linalg.inv(np.linalg.inv(covariance) + information)
        expected += np.sqrt(np.trace(position @ covariance @ position.T))
        covariance = motion @ covariance @ motion.T + added
    assert total == pytest.approx(expected)


def test_in_a_world_without_surprises_the_forecast_comes_true():
    scenario = Scenario(
        target={"process_noise": 0},
        sensor={"level_noise_db": 0},
        filter={"cue_position_sd": 0.01, "cue_velocity_sd": 0.001},
    )
    simulator = under_way(scenario, 5, 0)[0]
    forecast = make_scheduler("rollout", scenario)._forecast(simulator.networks.rows(np.arange(5)), 9)
    for information, plan in zip(forecast.information, forecast.plan, strict=True):
        for b in range(5):
            met = simulator.state(b).information.trace(axis1=1, axis2=2)
            assert information[b, : len(met), [0, 2]].sum(0) == pytest.approx(met, rel=0.01)
        simulator.step(plan)


def test_decisions_change_nothing_and_do_not_depend_on_the_batch(monkeypatch):
    early, late = (under_way(DEFAULT, 20, n_steps)[0].networks for n_steps in (3, 27))
    both = Networks(early.model, *map(np.concatenate, zip(early[1:], late[1:], strict=True)))
    before, scheduler = both.rows(np.arange(40)), make_scheduler("rollout", DEFAULT)
    apart = np.concatenate([scheduler.decide(early), scheduler.decide(late)])
    assert np.array_equal(scheduler.decide(both), apart)
    monkeypatch.setattr(rollout, "ENTRIES_PER_PART", 10_000)
    assert np.array_equal(scheduler.decide(both), apart)
    for field in ("status", "nodes", "mean", "covariance"):
        assert np.array_equal(getattr(both, field), getattr(before, field))
