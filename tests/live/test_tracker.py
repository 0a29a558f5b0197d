import json
import math
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sb3_uwsn import OnlineTracker, Scenario, ScenarioError
from sb3_uwsn.envs.features import TIME_LEFT
from sb3_uwsn.scenario.layouts import Layout

LOUD = np.linspace(100, 104, 9)
TARGET = (40.0, 60.0)
SAMPLE = Path(__file__).with_name("tracker_v1.npz")


@pytest.fixture
def make(grid):
    return lambda scheduler="greedy", **settings: OnlineTracker(Scenario(**settings), scheduler, grid)


@pytest.mark.parametrize(
    ("env_id", "settings", "scheduler"),
    [
        ("UWSNTrack-v0", {}, "pretrained"),
        ("UWSNTrack-v0", {"filter": {"start": "bearings"}, "cluster_size": (0, 3)}, "random"),
        ("UWSNTrack-v0", {"dimensions": 3, "n_steps": 6}, "greedy"),
        ("UWSNTrackPaper-v0", {}, "dp"),
        ("UWSNFaulty-v0", {"n_passes": 3}, "health"),
        ("UWSNLifetime-v0", {"battery": {"capacity": 2.0}}, "battery"),
    ],
)
def test_reproduces_an_episode_across_restarts(env_id, settings, scheduler, record_episode, tmp_path):
    env = gym.make(env_id, **settings)
    positions, steps = record_episode(env, scheduler, seed=3)
    scenario = env.unwrapped.scenario

    def restarted(tracker):
        tracker.save(tmp_path / "state.npz")
        fresh = OnlineTracker(scenario, scheduler, positions)
        fresh.restore(tmp_path / "state.npz")
        return fresh

    tracker = OnlineTracker(scenario, scheduler, positions)
    for number, step in enumerate(steps):
        if step.begins_pass:
            tracker.new_pass(step.time, scenario.n_steps)
            if scenario.filter.start == "cue":
                tracker.cue(step.time, *step.cue)
        assert_array_equal(tracker.listen(step.time, step.levels), step.info["members"])
        tracker = restarted(tracker) if number == 2 else tracker
        state = tracker.update(step.bearings, step.elevations)
        tracker = restarted(tracker) if number == 4 else tracker
        assert_allclose(state.estimate, step.info["estimated_position"], atol=1e-7)
        assert_allclose(state.covariance, step.info["position_covariance"], atol=1e-7)
        assert state.mock_distance == pytest.approx(step.info["mock_distance"])
    tracker.new_pass(float(env.unwrapped.core.simulator.worlds.truth["time"][0]))
    assert_allclose(tracker.state.batteries, env.unwrapped.state.batteries, atol=1e-7)
    assert_allclose(tracker.state.health, env.unwrapped.state.health, atol=1e-6)


def test_calibrates_unless_the_scenario_names_a_tracker(grid, tmp_path):
    (path := tmp_path / "array.yaml").write_text("cluster_size: 3")
    sources = [Scenario(), {}, path, Scenario(tracker="plain"), "UWSNTrack-v0", gym.make("UWSNTrack-v0")]
    kinds = [OnlineTracker(source, "nearest", grid).scenario.tracker for source in sources]
    assert kinds == ["calibrating"] * 3 + ["plain"] * 3


def test_finds_a_biased_compass(make, grid, bearings_to):
    tracker, generator = make("random"), np.random.default_rng(0)
    for time in range(150):
        bearings = bearings_to((2 * time - 150, 70), grid) + generator.normal(0, 0.03, 9)
        bearings[2] += math.radians(12)
        woken = tracker.listen(time, LOUD)
        state = tracker.update({node: bearings[node] for node in woken})
    assert state.health.argmin() == 2
    assert math.degrees(state.biases[2]) == pytest.approx(12, abs=3)


def test_uneven_steps_move_the_track_and_drain_by_the_time_passed(make):
    tracker = make()
    tracker.cue(1.7e9, (0, 0), (3, -1))
    for elapsed in (0.25, 0.5, 7):
        assert len(tracker.listen(1.7e9 + elapsed, {})) == 0
        assert_allclose(tracker.state.estimate, (3 * elapsed, -elapsed))
    assert tracker.state.covariance[0, 0] == pytest.approx(20**2 + (2 * 7) ** 2 + 0.25 * 7**3 / 3)
    assert tracker.state.energy == pytest.approx(9 * 7 * 1e-4)


@pytest.mark.parametrize("n_steps", [5, 30])
def test_an_open_ended_track_never_nears_its_end(make, n_steps):
    tracker = make(n_steps=n_steps)
    observer = tracker.scheduler.observer
    for time in range(40):
        tracker.listen(time, LOUD)
        assert observer.layout.split(observer.features(tracker.state.arrays))[1][0, TIME_LEFT] == 1


def test_split_and_spurious_reports_change_nothing(make, grid, bearings_to):
    clean, messy, bearings = make(), make(), bearings_to(TARGET, grid)
    for time in range(3):
        first, *others = clean.listen(time, LOUD)
        expected = clean.update({node: bearings[node] for node in (first, *others)})

        levels = dict(enumerate(LOUD)) | {"buoy": 120.0, -1: 120.0}
        messy.listen(time, levels)
        assert_array_equal(messy.listen(time, levels), [first, *others])
        asleep = min(set(range(9)) - {first, *others})
        messy.update({first: 1.0}, time=time - 1)
        messy.update({first: math.inf, asleep: 1.0} | {node: bearings[node] for node in others})
        messy.update({str(first): bearings[first]}, time=time)
        state = messy.update({first: 2.0})
        for field in ("estimate", "covariance", "batteries", "health"):
            assert_array_equal(getattr(state, field), getattr(expected, field))
    assert messy.ignored == {"unknown node": 6, "repeated": 30, "late": 3, "not finite": 3, "not woken": 3}


def test_a_state_is_not_changed_by_later_steps(make, grid, bearings_to):
    tracker = make()
    tracker.listen(0, LOUD)
    state, twin = tracker.update(bearings_to(TARGET, grid)), make()
    tracker.listen(50, LOUD)
    twin.listen(0, LOUD)
    assert_array_equal(state.covariance, twin.update(bearings_to(TARGET, grid)).covariance)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tracker: tracker.listen(4, LOUD), "before the latest time"),
        (lambda tracker: tracker.listen(math.nan, LOUD), "finite number of seconds"),
        (lambda tracker: tracker.listen(6, LOUD[:3]), "each of 9 nodes"),
        (lambda tracker: tracker.listen(6, LOUD, np.zeros(9)), "above zero"),
        (lambda tracker: tracker.update(np.full(9, 275.0)), "expected radians"),
        (lambda tracker: tracker.update(np.ones(9), time=6), "call listen"),
        (lambda tracker: tracker.cue(6, (0, math.nan)), "position"),
        (lambda tracker: tracker.cue(6, (0, 0), covariance=-np.eye(4)), "positive definite"),
        (lambda tracker: tracker.new_pass(6, n_steps=0), "n_steps"),
    ],
)
def test_a_refused_call_loses_nothing(make, grid, bearings_to, call, message):
    tracker, twin = make(), make()
    tracker.listen(5, LOUD)
    twin.listen(5, LOUD)
    with pytest.raises(ValueError, match=message):
        call(tracker)
    assert_array_equal(*(each.update(bearings_to(TARGET, grid)).estimate for each in (tracker, twin)))


values = st.lists(st.floats(-7, 7) | st.just(math.nan), min_size=9, max_size=9)
levels = st.lists(st.floats(90, 130) | st.floats(), min_size=9, max_size=9)


@given(st.lists(st.tuples(st.sampled_from([1e-6, 1, 60, 1e7]), levels, values), min_size=1, max_size=8))
def test_any_measurements_leave_a_valid_state(grid, steps):
    tracker, time = OnlineTracker(Scenario(), "greedy", grid), 0.0
    for gap, heard, bearings in steps:
        tracker.listen(time := time + gap, heard)
        state = tracker.update(bearings)
        assert np.isfinite([*state.estimate, *state.health, state.mock_distance]).all()
        assert np.linalg.eigvalsh(state.covariance).min() > 0


def test_nodes_come_from_a_layout_by_name(tmp_path):
    (path := tmp_path / "nodes.csv").write_text("name,x,y,depth\nA,500000,0,20\nB,500200,0,20\nC,500100,200,20\n")
    tracker = OnlineTracker(Scenario(layout=path), "nearest")
    assert [tracker.names[node] for node in tracker.listen(0, {"A": 100, "B": 102})] == ["B", "A"]
    state = tracker.update({"A": math.pi / 4, "B": -math.pi / 4})
    assert_allclose(state.estimate, (500100, 100), atol=1)


def test_positions_must_be_known_and_fit_the_scenario(grid):
    with pytest.raises(ScenarioError, match="where real nodes are"):
        OnlineTracker(Scenario(), "greedy")
    with pytest.raises(ScenarioError, match="m apart"):
        OnlineTracker(Scenario(), "greedy", Layout(50 * grid, tuple("abcdefghi")))
    with pytest.raises(ValueError, match="finite east"):
        OnlineTracker(Scenario(), "greedy", grid * math.nan)


def test_the_stored_sample_opens(make):
    tracker = make("random")
    tracker.restore(SAMPLE)
    assert tracker.time == 12.5
    assert tracker.ignored == {"unknown node": 1}
    assert_allclose(tracker.state.estimate, TARGET, atol=5)
    assert tracker.state.energy == pytest.approx((675_000 - tracker.state.batteries).sum())
    assert tracker.state.energy > 1


def test_a_file_that_does_not_fit_is_refused_and_changes_nothing(make, grid, tmp_path):
    (tmp_path / "cut.npz").write_bytes(SAMPLE.read_bytes()[:-200])
    (tmp_path / "empty.npz").touch()
    np.savez(tmp_path / "pickled.npz", online_tracker=np.array([{}]))
    np.savez(tmp_path / "newer.npz", online_tracker=np.frombuffer(json.dumps({"version": 2}).encode(), np.uint8))
    cases = [(make(), tmp_path / f"{name}.npz", "damaged") for name in ("cut", "empty", "pickled")]
    cases += [(make(), tmp_path / "newer.npz", "upgrade"), (make(tracker="plain"), SAMPLE, "tracker 'calibrating'")]
    cases += [(OnlineTracker(Scenario(), "greedy", grid[::-1]), SAMPLE, "node 0 in another place")]
    for tracker, path, message in cases:
        with pytest.raises(ValueError, match=message):
            tracker.restore(path)
        assert tracker.time is None
