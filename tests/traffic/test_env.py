"""Traffic's environment: its interfaces, its world, its ledger, and what its network can know."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import kstest, norm

from sb3_uwsn import InputError, make_batched_env, make_scheduler
from sb3_uwsn.envs.traffic.simulator import TrafficSimulator
from sb3_uwsn.scenario.presets import TRAFFIC_ID, resolve
from sb3_uwsn.traffic.posing import GOAL_COLUMNS, NODE_COLUMNS

STORED = Path(__file__).parent / "stored" / f"{TRAFFIC_ID}.npz"
SMALL = {"n_nodes": 25, "field_size": 750, "n_steps": 40, "cluster_size": (0, 8), "traffic": {"n_targets": 2}}


def play(env, seed, scheduler="greedy"):
    rule = make_scheduler(scheduler, env)
    observation, _ = env.reset(seed=seed)
    steps = []
    for _ in range(env.unwrapped.scenario.n_steps):
        steps.append(env.step(rule.predict(observation)[0]))
        observation = steps[-1][0]
    return steps


def scene(tmp_path, places, seconds=400):
    """A tracks file in which each named target creeps east from its place, between two times."""
    rows = [
        (name, time, east + 0.06 * time, north)
        for name, (east, north, *span) in places.items()
        for time in np.arange(*span or (0, seconds + 1), 4)
    ]
    pd.DataFrame(rows, columns=["name", "time", "x", "y"]).to_csv(tmp_path / "scene.csv", index=False)
    return {"tracks": {"path": tmp_path / "scene.csv"}, "vessels": "all"}


def reports_of_node_0(scenario, n_copies=200):
    """(copies, most bearings) in the first step, with NaN for none."""
    simulator = TrafficSimulator(scenario, n_copies)
    simulator.seed(range(n_copies))
    simulator.reset()
    step = simulator.step(np.zeros((n_copies, 1), int))
    is_listed = np.arange(step.reports.shape[2]) < step.members["n_bearings"]
    azimuths, levels = (np.where(is_listed, step.reports[field][:, 0], np.nan) for field in ("azimuth", "level"))
    return azimuths, levels - simulator.networks.model["noise_level"]


LISTENER = {"layout": [(0, 0, 20), (600, 0, 20), (0, 600, 20)], "faults": {"packet_loss": 0}, "n_steps": 100}


def test_it_passes_gymnasiums_checks():
    env = gym.make(TRAFFIC_ID, **SMALL)
    check_env(env.unwrapped, skip_render_check=True)
    *_, (observation, _, terminated, truncated, _) = play(env, 0)
    assert truncated and not terminated and observation in env.observation_space
    layout = env.action_space.layout
    assert (layout.n_features, layout.n_goal_features) == (len(NODE_COLUMNS), len(GOAL_COLUMNS))
    env.reset()
    with pytest.raises(InputError, match="whole number"):
        env.step(np.full(8, 26))


def test_the_batched_interfaces_equal_the_single_one():
    single = play(gym.make(TRAFFIC_ID, **SMALL), 6)
    batched, vector = make_batched_env(TRAFFIC_ID, 2, seed=5, **SMALL), gym.make_vec(TRAFFIC_ID, 2, **SMALL)
    greedy = make_scheduler("greedy", batched)
    observations = batched.reset()
    assert_array_equal(observations, vector.reset(seed=5)[0])
    for expected, reward, _, truncated, info in single:
        actions, _ = greedy.predict(observations)
        observations, rewards, _, infos = batched.step(actions)
        *_, padded = vector.step(actions)
        assert_array_equal(infos[1]["terminal_observation"] if truncated else observations[1], expected)
        assert rewards[1] == pytest.approx(reward)
        for name in ("true_positions", "track_positions", "members", "bearings"):
            assert_array_equal(infos[1][name], info[name])
            assert_array_equal(padded[name][1][: len(info[name])], info[name])
        assert np.isnan(padded["true_positions"][1][len(info["true_positions"]) :]).all()


def test_a_seed_fixes_the_targets_and_each_report_whatever_the_scheduler():
    first, second = (
        [step[4] for step in play(gym.make(TRAFFIC_ID, **SMALL), 3, name)] for name in ("greedy", "random")
    )
    n_shared = 0
    for one, other in zip(first, second, strict=True):
        assert_array_equal(one["true_positions"], other["true_positions"])
        _, own, theirs = np.intersect1d(one["members"], other["members"], return_indices=True)
        assert_array_equal(one["bearings"][own], other["bearings"][theirs])
        n_shared += len(own)
    assert n_shared > 20


def test_a_network_that_wakes_nobody_learns_nothing_of_the_truth():
    env = gym.make(TRAFFIC_ID, **SMALL, node_depth=50)
    runs = []
    for seed in (1, 2):
        env.reset(seed=seed)
        runs.append([env.step(np.full(8, 25)) for _ in range(20)])
    for (observation, reward, *_), (other, other_reward, *_) in zip(*runs, strict=True):
        assert_array_equal(observation, other)
        assert reward == other_reward


def test_the_field_holds_the_stated_number_of_targets_from_the_start():
    simulator = TrafficSimulator(resolve(TRAFFIC_ID), 400)
    simulator.seed(range(400))
    simulator.reset()
    counts = [simulator.step(np.empty((400, 0), int)).outcomes["n_targets"] for _ in range(3)]
    assert np.mean(counts) == pytest.approx(5, abs=0.4)


def test_false_alarms_come_at_their_rate_and_point_anywhere():
    scenario = resolve(TRAFFIC_ID, **LISTENER, traffic={"n_targets": 0, "false_alarms": 1.5, "most_bearings": 12})
    azimuths, snrs = reports_of_node_0(scenario, 1000)
    counts = np.isfinite(azimuths).sum(1)
    assert counts.mean() == pytest.approx(1.5, abs=0.1) and counts.var() == pytest.approx(1.5, abs=0.2)
    assert kstest(azimuths[np.isfinite(azimuths)], "uniform", (-np.pi, 2 * np.pi)).pvalue > 0.01
    assert np.nanmin(snrs) > 6 and not (np.diff(snrs) > 0).any()


@pytest.mark.parametrize("distance", [100, 250, 340, 360])
def test_detection_follows_the_snr_within_range(distance, tmp_path):
    settings = LISTENER | scene(tmp_path, {"a": (0, distance)}) | {"traffic": {"false_alarms": 0}}
    azimuths, _ = reports_of_node_0(resolve(TRAFFIC_ID, **settings, target={"source_level_db": 128}), 1000)
    noise_level = TrafficSimulator(resolve(TRAFFIC_ID)).networks.model["noise_level"][0]
    expected = norm.sf(6, 128 - 15 * np.log10(distance) - noise_level, 3) * (distance < 350)
    assert np.isfinite(azimuths[:, 0]).mean() == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize(("aside", "n_heard"), [(20, 1), (70, 2)])
def test_a_loud_target_masks_a_quiet_one_close_to_it_in_bearing(aside, n_heard, tmp_path):
    settings = LISTENER | scene(tmp_path, {"near": (0, 100), "far": (aside, 200)}) | {"traffic": {"false_alarms": 0}}
    azimuths, _ = reports_of_node_0(resolve(TRAFFIC_ID, **settings, target={"source_level_db": 150}))
    assert (np.isfinite(azimuths).sum(1) == n_heard).all()
    assert np.abs(azimuths[:, 0]).mean() < 0.15


def test_a_scene_runs_in_its_own_time_and_is_halved_by_time(tmp_path):
    places = {"early": (50, 50, 0, 201), "both": (200, 100, 100, 301), "late": (100, 300, 240, 401)}
    settings = LISTENER | scene(tmp_path, places) | {"n_steps": 101}
    counts = [len(step[4]["true_positions"]) for step in play(gym.make(TRAFFIC_ID, **settings), 0, "random")]
    assert counts == [sum(first <= 4 * i < end for *_, first, end in places.values()) for i in range(101)]
    for half, absent in (("train", 300), ("auto", 300), ("test", 50)):
        env = gym.make(TRAFFIC_ID, **settings | {"vessels": half, "n_steps": 49})
        norths = [step[4]["true_positions"][:, 1] for seed in range(3) for step in play(env, seed, "random")[1:]]
        assert set(np.concatenate(norths)) == {50, 100, 300} - {absent}
    with pytest.raises(InputError, match=r"half of the scene.*lower n_steps"):
        gym.make(TRAFFIC_ID, **settings | {"vessels": "train"})


def test_each_packet_is_charged_at_each_hop_and_a_longer_report_costs_more():
    line = [(east, 0, 20) for east in (-1200, -600, 0, 600, 1200)]
    env = gym.make(
        TRAFFIC_ID, layout=line, traffic={"false_alarms": 2}, battery={"idle_power": 0}, faults={"packet_loss": 0}
    )
    env.reset(seed=0)
    assert env.unwrapped.state.heads.tolist() == [1, 2, 2, 2, 3]
    per_bit = (50 + 0.158) / 5400
    assert env.unwrapped.state.energy == pytest.approx(4 * 2 * 64 * per_bit)
    env.step(np.full(5, 5))
    lengths = set()
    for node, hops in [(0, 2), (2, 0), (3, 1)] * 5:
        info = env.step(env.action_space.encode([node]))[4]
        lengths.add(n := np.isfinite(info["bearings"]).sum())
        assert info["energy"] == pytest.approx(0.01 * 4 + n * 1e-3 + hops * (2 * 64 + 32 * n) * per_bit)
    assert len(lengths) > 2


def test_the_ledger_balances_as_heads_tire_and_clusters_form_anew():
    env = gym.make(TRAFFIC_ID, **SMALL | {"n_steps": 200}, battery={"capacity": 40, "head_reserve": 0.3})
    infos = [step[4] for step in play(env, 0)]
    state = env.unwrapped.state
    assert sum(info["energy"] for info in infos) == pytest.approx(state.energy)
    assert_allclose(sum(state.ledger.values()) + state.batteries, 40)
    assert state.batteries.min() >= 0 and state.ledger["handover"].sum() > 0
    masks = env.unwrapped.action_masks().reshape(8, 26)[0, :25]
    assert_array_equal(masks, (state.heads >= 0) & (state.batteries > 0.4))
    assert not masks.all()


def test_a_picture_shows_the_step():
    env = gym.make(TRAFFIC_ID, **SMALL, render_mode="rgb_array")
    env.reset(seed=0)
    before = env.render()
    env.step(np.arange(8))
    assert before.shape == (640, 640, 3) and (env.render() != before).any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dimensions": 3}, "two dimensions"),
        ({"sea": {"current": (0.1, 0)}}, "moored"),
        ({"modem": "nm3"}, "full reports and their commands take"),
        ({"traffic": {"bearing_bits": 4}}, "cannot carry a bearing"),
        ({"n_nodes": 20_000, "field_size": 20_000}, "at most 10,000 nodes"),
        ({"reward_fn": lambda state, outcome: 0.0}, "takes no reward_fn"),
    ],
)
def test_what_cannot_work_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        gym.make(TRAFFIC_ID, **arguments)


def trajectory():
    env = gym.make(TRAFFIC_ID)
    env.reset(seed=0)
    steps = [env.step((np.arange(24) * 4 + i) % 100) for i in range(40)]
    lists = {name: np.concatenate([step[4][name] for step in steps]) for name in ("true_positions", "track_positions")}
    return lists | {"rewards": [step[1] for step in steps], "last": steps[-1][0]}


def test_the_benchmark_has_not_changed():
    for name, values in trajectory().items():
        assert_allclose(values, np.load(STORED)[name], rtol=1e-4, atol=1e-4)


if __name__ == "__main__":
    STORED.parent.mkdir(exist_ok=True)
    np.savez_compressed(STORED, **trajectory())
