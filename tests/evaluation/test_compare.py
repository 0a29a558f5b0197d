import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from stable_baselines3.common.env_util import make_vec_env

from sb3_uwsn import Scenario, compare, make_batched_env, make_scheduler
from sb3_uwsn.envs.scale import FIRST_SEED as PILOT_SEED
from sb3_uwsn.errors import InputError
from sb3_uwsn.evaluation import episode_seeds, learning, trial
from sb3_uwsn.evaluation.episodes import MAX_EPISODES, MAX_SEED, check_length
from sb3_uwsn.scenario.presets import resolve
from sb3_uwsn.scenario.site import load_site

SHORT_LIFE = {"n_steps": 10, "battery": {"capacity": 3.0}}


def acting(name, scenario):
    scheduler = make_scheduler(name, scenario)
    return lambda observation, env: scheduler.predict(observation)[0]


def column(episodes, key):
    return np.array([info[key] for infos in episodes for info in infos])


@pytest.mark.parametrize("settings", [{}, {"dimensions": 3, "n_passes": 2, "faults": {"miss_rate": 0.7}}])
def test_metrics_equal_those_of_the_env_on_the_same_seeds(replay, settings):
    results = compare(["greedy"], n_episodes=5, seed=3, **settings)
    episodes = replay(results.scenario, results.seeds, acting("greedy", results.scenario))
    squared, energy, distance = (column(episodes, key) for key in ("squared", "energy", "mock_distance"))
    pairs = zip(column(episodes, "error"), column(episodes, "position_covariance"), strict=True)
    expected = {
        "rmse": np.sqrt(squared.mean()),
        "energy": 30 * energy.mean(),
        "nees": np.mean([error @ np.linalg.solve(covariance, error) for error, covariance in pairs]),
        "return": column(episodes, "reward").sum() / 5,
        "cost": -(column(episodes, "accuracy_reward") + column(episodes, "energy_reward")).mean(),
        "members": np.mean([len(info["members"]) for infos in episodes for info in infos]),
        "mock_distance": distance[distance > 0].mean(),
    }
    assert results.summary.loc["greedy", list(expected)].to_dict() == pytest.approx(expected)
    assert np.allclose(results.episodes.loc["greedy", "rmse"], np.sqrt(squared.reshape(5, -1).mean(1)))
    assert np.allclose(results.by_step.loc["greedy", "rmse"], np.sqrt(squared.reshape(-1, 30).mean(0)))
    assert np.allclose(results.by_step.loc["greedy", "energy"], energy.reshape(-1, 30).mean(0))


def test_a_track_is_lost_beyond_a_quarter_of_the_sensing_range(replay):
    results = compare(["dp"], n_episodes=20, faults={"miss_rate": 1.0})
    episodes = replay(results.scenario, results.seeds, acting("dp", results.scenario))
    lost = [infos[-1]["squared"] > 87.5**2 for infos in episodes]
    assert 0 < sum(lost) < 20
    assert results.episodes["lost"].tolist() == lost


def test_life_and_shared_passes_equal_those_of_the_env(replay):
    results = compare(["battery", "dp"], "UWSNLifetime-v0", n_episodes=4, **SHORT_LIFE)
    rule, dp = (replay(results.scenario, results.seeds, acting(name, results.scenario)) for name in results.runs)
    lives = np.array([[len(infos) for infos in episodes] for episodes in (rule, dp)])
    shared = lives.min(0) // 10 * 10
    own, other = (
        np.sqrt(column([infos[:n] for infos, n in zip(episodes, shared, strict=True)], "squared").mean())
        for episodes in (rule, dp)
    )
    row = results.lifetime().loc["battery"]
    assert row["life"] == pytest.approx(lives[0].mean() / 10)
    assert row["life_days"] == pytest.approx((lives[0] + (lives[0] - 1) // 10 * 30).mean() / 86_400)
    assert row["life_ratio"] == pytest.approx(lives[0].sum() / lives[1].sum())
    assert row["rmse_shared"] == pytest.approx(own)
    assert row["rmse_shared_percent"] == pytest.approx(100 * (own / other - 1))
    assert row["outlived"] == 0
    assert results.by_pass.loc["dp", "alive"].sum() == pytest.approx(np.ceil(lives[1] / 10).mean())


def test_networks_that_outlive_their_passes_are_counted():
    lifetime = compare(["dp"], "UWSNLifetime-v0", n_episodes=3, n_passes=2).lifetime()
    assert lifetime.loc["dp", ["life", "outlived"]].tolist() == [2, 1]


def test_tracking_fails_at_the_first_lost_pass(replay):
    settings = {"ends_at": "coverage", "n_nodes": 16, "field_size": 400, "battery": {"capacity": 3.0}}
    results = compare(["dp"], "UWSNLifetime-v0", n_episodes=8, faults={"miss_rate": 0.99}, **settings)
    dp = make_scheduler("dp", results.scenario)

    def from_the_state(observation, env):  # the observation of so wide a track is clipped
        return env.action_space.encode_rows(dp.decide(env.state.arrays))[0]

    episodes = replay(results.scenario, results.seeds, from_the_state)
    ends = [[info["squared"] > 87.5**2 for info in infos[29::30]] for infos in episodes]
    assert any(map(any, ends))
    assert results.episodes["life"].tolist() == [len(lost) for lost in ends]
    assert results.episodes["tracking_life"].tolist() == [[*lost, True].index(True) for lost in ends]


@pytest.mark.parametrize("layout", ["grid", "random"])
def test_battery_life_follows_from_the_ledger(replay, layout):
    results = compare(["dp"], n_episodes=6, layout=layout)
    episodes = replay(results.scenario, results.seeds, acting("dp", results.scenario))
    per_pass = np.mean([675_000 - infos[-1]["state"].batteries - 30e-4 for infos in episodes], axis=0)
    daily = 100 * (per_pass.max() if layout == "grid" else per_pass.mean()) + 8.64
    row = results.battery_life(100).loc["dp"]
    assert (row["days"], row["idle_share"]) == pytest.approx((0.99 * 675_000 / daily, 8.64 / daily))
    assert row["node"] == (str(per_pass.argmax()) if layout == "grid" else "average")
    with pytest.raises(ValueError, match="from 0 to 2880"):
        results.battery_life(3000)


def test_battery_life_at_the_simulated_traffic_is_the_simulated_life():
    results = compare(["battery"], "UWSNLifetime-v0", n_episodes=10, **SHORT_LIFE)
    days = results.battery_life(passes_per_day=86_400 / (10 + 30))["days"]
    assert days.tolist() == pytest.approx(results.summary["life_days"].tolist(), rel=0.1)


def test_results_do_not_depend_on_the_batches_or_on_the_other_schedulers(monkeypatch):
    whole = compare(["nearest", "battery"], "UWSNLifetime-v0", n_episodes=7, **SHORT_LIFE).episodes
    monkeypatch.setattr(trial, "MAX_BATCH", 3)
    parts = compare(["battery"], "UWSNLifetime-v0", n_episodes=7, **SHORT_LIFE).episodes
    pd.testing.assert_frame_equal(whole.loc["battery"], parts.loc["battery"], check_exact=True)


def test_seeds_are_apart_from_each_other_and_from_training():
    assert 2**33 < learning.FIRST_SEED < learning.FIRST_SEED + MAX_EPISODES < episode_seeds(1)[0]
    assert episode_seeds(MAX_EPISODES, 4)[-1] < episode_seeds(1, 5)[0]
    assert episode_seeds(MAX_EPISODES, MAX_SEED)[-1] < PILOT_SEED


@pytest.mark.parametrize(
    "make",
    [
        gym.make,
        lambda env_id, **arguments: gym.make_vec(env_id, 2, **arguments),
        lambda env_id, **arguments: make_batched_env(env_id, 2, **arguments),
        lambda env_id, **arguments: make_vec_env(env_id, 2, env_kwargs=arguments),
    ],
)
def test_an_envs_settings_and_reward_count(make):
    env = make("UWSNTrack-v0", n_steps=10, reward_fn=lambda state, outcome: -outcome.energy)
    results = compare(["dp"], env, n_episodes=3, tracker="calibrating")
    assert (results.scenario.n_steps, results.scenario.tracker) == (10, "calibrating")
    assert results.summary.loc["dp", "return"] == pytest.approx(-results.summary.loc["dp", "energy"])


@pytest.mark.parametrize(
    ("schedulers", "baseline", "names", "chosen"),
    [
        (["greedy"], "dp", ["greedy", "dp"], "dp"),
        ({"Exact": "dp", "g": "greedy"}, "dp", ["Exact", "g"], "Exact"),
        (["greedy", "nearest"], None, ["greedy", "nearest"], "greedy"),
        ("greedy", "all", ["greedy", "all"], "all"),
    ],
)
def test_the_baseline_is_found_or_added(schedulers, baseline, names, chosen):
    results = compare(schedulers, n_episodes=2, baseline=baseline)
    assert (list(results.summary.index), results.baseline) == (names, chosen)
    assert results.table.loc[chosen, "rmse_diff_high"] == 0


def test_it_works_past_the_action_limit():
    scenario = Scenario(n_nodes=400, n_candidates=100, cluster_size=8, n_steps=3)
    results = compare({"greedy": "greedy", "own": lambda state: state.candidates[:8]}, scenario, n_episodes=2)
    assert results.baseline == "greedy"
    assert results.summary["members"].tolist() == [8, 8]


def test_real_tracks_are_reported_on_held_out_vessels(harbour):
    results = compare(["dp"], n_episodes=60, **harbour)
    trained_on, reported = set(load_site(Scenario(**harbour)).vessels), set(results.episodes["vessel"])
    assert len(trained_on) == len(reported) == results.n_vessels == 6
    assert not trained_on & reported
    assert "6 held-out vessels" in str(results)
    assert compare(["dp"], n_episodes=200, vessels="all", **harbour).n_vessels == 12


def test_a_sweep_equals_runs_at_each_value():
    results = compare(["dp", "greedy:price=0.3", "greedy"], n_episodes=30, sweep={"greedy": [0.3, 0.01, 3], "dp": None})
    assert results.frontier.loc["greedy"].index.tolist() == [0.01, 0.3, 3]
    assert results.frontier.loc[("greedy", 0.3), "rmse"] == results.summary.loc["greedy:price=0.3", "rmse"]
    assert results.frontier.loc["dp", "energy"].is_monotonic_increasing
    assert results.matched("greedy:price=0.3", "greedy")["diff"] == pytest.approx(0)

    sums = [(run.passes["energy"].mean(), run.passes["squared_error"].mean()) for run in results.points("greedy")]
    energies, squared_errors = np.array(sorted(sums)).T
    expected = np.interp(results.summary.loc["dp", "energy"], energies, np.sqrt(squared_errors / 30))
    matched = results.matched("dp", "greedy")
    assert matched["frontier"] == pytest.approx(expected)
    assert matched["diff_low"] < results.summary.loc["dp", "rmse"] - expected < matched["diff_high"]


def test_a_frontier_is_not_extended_to_reach_a_scheduler():
    results = compare(["random", "dp"], n_episodes=5, sweep=True)
    with pytest.raises(ValueError, match="spans only"):
        results.matched("random", "dp")
    with pytest.raises(ValueError, match="has no frontier"):
        results.matched("dp", "random")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"schedulers": []}, "at least one"),
        ({"schedulers": ["dp", "dp"]}, "two schedulers are called"),
        ({"n_episodes": 0}, "n_episodes"),
        ({"n_episodes": 2.5}, "n_episodes"),
        ({"seed": -1}, "seed"),
        ({"baseline": "mine"}, "baseline 'mine'"),
        ({"sweep": ["greedy"]}, "cannot sweep 'greedy'"),
        ({"sweep": ["nearest"]}, "no trade-off"),
        ({"sweep": {"dp": 0.5}}, "list of numbers"),
        ({"sweep": {"dp": ["much"]}}, "list of numbers"),
        ({"sweep": {"dp": [0.5, 2]}}, "weight"),
        ({"sweep": 3}, "sweep should be"),
        ({"baseline": 3}, "name of a scheduler"),
        ({"n_node": 5}, "n_nodes"),
        ({"env": "UWSNTrak-v0"}, "unknown environment"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        compare(**{"schedulers": ["nearest"]} | arguments)


@pytest.mark.parametrize("ends_at", ["first_death", "coverage"])
def test_lives_past_the_step_limit_are_refused_before_any_simulation(monkeypatch, ends_at):
    monkeypatch.setattr("sb3_uwsn.evaluation.episodes.measure_scale", lambda scenario: pytest.fail("it simulated"))
    with pytest.raises(InputError, match=r"fewer than 1,000,000,000.*battery\.capacity"):
        compare(["greedy"], "UWSNLifetime-v0", 100_000, battery={"capacity": 675_000}, ends_at=ends_at)


def test_the_step_limit_counts_the_passes_that_batteries_allow():
    check_length(resolve("UWSNLifetime-v0"), 100_000)  # the cap of 10,000 passes is never reached
    check_length(resolve("UWSNLifetime-v0", battery={"capacity": 675_000}, n_passes=300), 100_000)
    with pytest.raises(InputError, match="fewer than 1,000,000,000"):
        check_length(resolve("UWSNLifetime-v0", battery={"capacity": 2000}), 100_000)
