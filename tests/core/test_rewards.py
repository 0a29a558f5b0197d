import gymnasium as gym
import numpy as np
import pytest

from sb3_uwsn import CLUSTER_IDS, make_scheduler
from sb3_uwsn.envs.scale import measure_scale
from sb3_uwsn.scenario.presets import resolve

from .harness import fly, places, started


def test_the_tracking_reward_is_spread_and_priced_energy_in_the_scenarios_units():
    env = gym.make("UWSNTrack-v0", reward={"energy_weight": 2})
    scale = measure_scale(env.unwrapped.scenario)
    env.reset(seed=0)
    for _ in range(30):
        costs = env.unwrapped.state.costs
        _, reward, _, _, info = env.step(0)
        assert info["accuracy_reward"] == pytest.approx(-np.sqrt(info["position_covariance"].trace()) / scale.spread)
        assert info["energy_reward"] == pytest.approx(-2 * scale.price * costs[:3].sum() / scale.energy)
        assert reward == pytest.approx(1 + 2 * scale.price + info["accuracy_reward"] + info["energy_reward"])


def test_every_id_has_the_same_units_and_they_are_dps_means():
    (scale,) = {measure_scale(resolve(env_id)) for env_id in CLUSTER_IDS}
    outcomes = fly(started(1000)).outcomes
    assert outcomes["spread"].mean() == pytest.approx(scale.spread, rel=0.06)
    assert outcomes["member_energy"].mean() == pytest.approx(scale.energy, rel=0.15)
    assert 0 < scale.greedy_price <= scale.price


def test_the_papers_reward_is_psi_and_then_the_settlement():
    env = gym.make("UWSNTrackPaper-v0")
    scale = measure_scale(env.unwrapped.scenario)
    for seed in (0, 1):
        observation, distance, energy = env.reset(seed=seed)[0], 0, 0
        for t in range(30):
            assert observation[-1] == pytest.approx(t / 30)
            assert np.array_equal(observation[:-1] >= 0, env.unwrapped.action_masks())
            psi, (observation, reward, _, _, info) = observation[2], env.step(2)
            distance += 0.8 * info["mock_distance"] / (30 * scale.mock_distance)
            energy += 0.23 * info["energy"] / (30 * scale.step_energy)
            assert reward == pytest.approx(psi if t < 29 else 1500 * (0.8 - distance) + 2000 * (0.23 - energy))


def test_dp_scores_about_the_papers_goals():
    env = gym.make_vec("UWSNTrackPaper-v0", 1000)
    dp, observations = make_scheduler("dp", env), env.reset(seed=0)[0]
    for _ in range(30):
        observations, settlements, *_ = env.step(dp.predict(observations)[0])
    assert abs(settlements.mean()) < 0.05 * (1500 * 0.8 + 2000 * 0.23)


@pytest.mark.parametrize("rule", [places(0, 1, 2), places(7, 8, 9), places(9)], ids=["loudest", "faintest", "one"])
def test_lifetime_rewards_are_never_negative_so_an_early_end_never_pays(rule):
    outcomes = fly(started(20, env_id="UWSNLifetime-v0", n_passes=15), rule).outcomes
    assert outcomes["reward"].min() >= 0
    assert (outcomes["accuracy_reward"] + outcomes["energy_reward"]).min() < -outcomes["reward"].max() < 0


def test_a_life_ends_at_the_first_death_and_batteries_carry_over():
    env = gym.make("UWSNLifetime-v0", battery={"capacity": 10})
    dp, observation, ended, spent = make_scheduler("dp", env), env.reset(seed=0)[0], False, 0
    while not ended:
        observation, _, ended, truncated, info = env.step(dp.predict(observation)[0])
        state, spent = env.unwrapped.state, spent + info["energy"]
        assert ended == (state.batteries.min() <= 0.1) and not truncated
    assert state.pass_index > 1
    assert spent == pytest.approx(640 - state.batteries.sum())
    assert state.ledger["idle"].sum() < 0.1 * spent


def test_a_life_that_outlasts_its_passes_is_truncated():
    last = fly(started(env_id="UWSNLifetime-v0", n_passes=2, battery={"capacity": 1000})).outcomes[59, 0]
    assert (last["terminated"], last["truncated"]) == (False, True)


def test_coverage_ends_after_the_first_pass_that_is_mostly_too_thin():
    simulator, thin = started(env_id="UWSNLifetime-v0", ends_at="coverage", battery={"capacity": 3}), []
    while simulator.running.all():
        thin.append(len(simulator.state().candidates) < 2)
        fly(simulator, n_steps=1)
    shares = np.reshape(thin, (-1, 30)).mean(1)
    assert shares[-1] > 0.5 >= shares[:-1].max()


def test_a_users_reward_sees_the_state_before_and_the_outcome():
    calls = []
    env = gym.make("UWSNTrack-v0", reward_fn=lambda state, outcome: calls.append((state, outcome)) or 7.0)
    env.reset(seed=0)
    before = env.unwrapped.state
    _, reward, _, _, info = env.step(0)
    ((state, outcome),) = calls
    assert (reward, outcome.energy, state.step) == (7, info["energy"], 0)
    assert np.array_equal(state.covariance, before.covariance)
    assert np.array_equal(outcome.estimate, info["estimated_position"])


def test_a_users_reward_must_be_finite():
    env = gym.make("UWSNTrack-v0", reward_fn=lambda state, outcome: float("nan"))
    env.reset()
    with pytest.raises(ValueError, match="reward_fn returned nan at step 0"):
        env.step(0)
