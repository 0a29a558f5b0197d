import json
import math
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sb3_uwsn import OnlineTracker, Scenario, ScenarioError
from sb3_uwsn.envs.features import TIME_LEFT
from sb3_uwsn.scenario.layouts import Layout
from sb3_uwsn.scenario.presets import resolve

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
@example(  # two bearings that cross within a hair of a node
    steps=[
        (1e-6, [90.0] * 9, {2: -5.791300587923108}),
        (1e-6, [90.0, 90.0, 90.0, 90.0, 93.0, 90.0, 90.0, 93.0, 90.0], {4: 1e-250, 5: 0.0, 7: 0.0, 8: 0.0}),
    ]
)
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


def write_layout(path, positions, names=None):
    names = names or [f"N{i}" for i in range(len(positions))]
    rows = [",".join(map(str, [name, *row])) for name, row in zip(names, positions, strict=True)]
    path.write_text("\n".join([",".join(["name", "x", "y", "depth"][: 1 + positions.shape[1]]), *rows]))
    return path


@pytest.mark.parametrize("settings", [{}, {"tracker": "plain", "n_nodes": 9}])
def test_positions_give_the_decisions_that_a_file_gives(grid, bearings_to, tmp_path, settings):
    from_file = OnlineTracker(settings | {"layout": write_layout(tmp_path / "nodes.csv", grid)}, "greedy")
    given = OnlineTracker(Scenario(**settings), "greedy", grid)
    assert given.scheduler.observer.scale == from_file.scheduler.observer.scale
    for time in range(10):
        assert_array_equal(given.listen(time, LOUD), from_file.listen(time, LOUD))
        for tracker in (given, from_file):
            tracker.update(bearings_to((10 * time, 60), grid))


@pytest.mark.parametrize("n_steps", [None, 5, 100])
def test_a_scheduler_sees_the_steps_taken_in_this_pass(grid, n_steps):
    seen = []
    tracker = OnlineTracker({}, lambda state: seen.append(state.step) or state.candidates[:3], grid)
    for start in (0, 100):
        tracker.new_pass(start, n_steps)
        for time in range(40):
            tracker.listen(start + time, LOUD)
    assert seen == 2 * list(range(40))


@pytest.mark.parametrize("settings", [{}, {"tracker": "plain"}, {"tracker": "calibrating"}])
def test_a_saved_scenario_gives_the_same_tracker(grid, tmp_path, settings):
    scenario = Scenario(layout=grid, **settings)
    scenario.to_yaml(tmp_path / "array.yaml")
    assert OnlineTracker(tmp_path / "array.yaml", "nearest").scenario == OnlineTracker(scenario, "nearest").scenario


def test_a_number_that_could_be_a_name_or_an_index_is_refused(grid, bearings_to, tmp_path):
    names, bearings = list(range(1, 10)), bearings_to(TARGET, grid)
    tracker = OnlineTracker({"layout": write_layout(tmp_path / "nodes.csv", grid, names)}, "all")
    tracker.listen(0, tracker.nominal_levels(tracker.names))
    with pytest.raises(ValueError, match="the one named '1' or the one at index 1"):
        tracker.update(dict(zip(names, bearings, strict=True)))
    assert_allclose(tracker.update(dict(zip(map(str, names), bearings, strict=True))).estimate, TARGET, atol=1)


def test_a_number_that_is_only_a_name_stands_for_that_node(grid, bearings_to, tmp_path):
    names = list(range(101, 110))
    tracker = OnlineTracker({"layout": write_layout(tmp_path / "nodes.csv", grid, names)}, "all")
    tracker.listen(0, dict(zip(names, LOUD, strict=True)))
    assert_allclose(tracker.update(dict(zip(names, bearings_to(TARGET, grid), strict=True))).estimate, TARGET, atol=1)


def test_a_report_that_may_be_late_is_named_and_gives_way(make, grid, bearings_to, caplog):
    tracker, twin, bearings = make("all"), make("all"), bearings_to(TARGET, grid)
    for each in (tracker, twin):
        each.listen(0, LOUD)
        each.update(dict(enumerate(bearings[:8])))
        each.listen(1, LOUD)
    expected = twin.update(bearings, time=1)
    assert not caplog.messages
    tracker.update({8: bearings[8] + 0.05})
    assert "Node 8 did not report in the last step" in caplog.text
    assert_array_equal(tracker.update(bearings).estimate, expected.estimate)
    assert tracker.ignored == {"late": 1}


def test_nodes_with_empty_batteries_supply_no_levels(make):
    tracker = make(battery={"capacity": 1, "idle_power": 0.01})
    tracker.listen(0, {})
    assert len(tracker.listen(101, LOUD)) == 0
    assert not tracker.state.tracking


def test_node_depth_places_a_layout_that_has_no_depths(grid, tmp_path):
    path = write_layout(tmp_path / "nodes.csv", grid[:, :2])
    tracker = OnlineTracker({"layout": path, "node_depth": [200, 300]}, "nearest")
    assert_array_equal(tracker.state.node_positions[:, 2], 250)
    tracker.save(tmp_path / "state.npz")
    later = OnlineTracker({"layout": path}, "nearest")
    later.restore(tmp_path / "state.npz")
    assert_array_equal(later.state.node_positions[:, 2], 250)


def bursts_of_calls(settings, n_seeds, bearings_to):
    """A whale circles four nodes, and calls 30 times every ten minutes. Returns the errors, and who held the truth."""
    nodes = np.array([(-900, -1100, 30), (1100, -900, 30), (900, 1100, 30), (-1100, 900, 30)], float)
    scenario = resolve(scenario="bowhead", **settings)
    errors, held = [], []
    for seed in range(n_seeds):
        tracker, generator = OnlineTracker(scenario, "all", nodes), np.random.default_rng(seed)
        for time in (600 * burst + 3 * call for burst in range(12) for call in range(30)):
            place = 1500 * np.array([math.cos(time / 1200), math.sin(time / 1200)])
            tracker.listen(time, tracker.nominal_levels(range(4)))
            state = tracker.update(bearings_to(place, nodes) + generator.normal(0, math.radians(4), 4))
            error = state.estimate - place
            errors.append(np.hypot(*error))
            held.append(error @ np.linalg.solve(state.covariance, error) < 5.991)
    return np.median(errors), np.mean(held)


def test_calibration_costs_little_and_stays_honest_through_silences(bearings_to):
    settings = {"target": {"process_noise": 0.01}}
    plain, _ = bursts_of_calls(settings | {"tracker": "plain"}, 4, bearings_to)
    error, held = bursts_of_calls(settings | {"tracker": "calibrating"}, 4, bearings_to)
    assert error < 1.3 * plain
    assert held > 0.93


def test_a_large_drift_radius_does_not_shrink_the_track(bearings_to):
    error, held = bursts_of_calls({"tracker": "calibrating", "faults": {"drift_radius": 300}}, 2, bearings_to)
    assert error < 80
    assert held > 0.93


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
