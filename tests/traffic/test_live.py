"""Several targets from real, unlabelled bearings: step by step, and from a log."""

import json

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

from sb3_uwsn import InputError, OnlineTracker, make_scheduler, read_bearings
from sb3_uwsn.cli import app
from sb3_uwsn.live import TrafficTracker, track_several
from sb3_uwsn.live.log_track import track_log
from sb3_uwsn.scenario.presets import TRAFFIC_ID

NODES = np.array([(east, north) for north in (-150, 0, 150) for east in (-150, 0, 150)], float)
NAMES = [f"N{i}" for i in range(9)]
TIMES = np.arange(40.0)
PATHS = np.array([[-110, 70], [90, -100], [60, 120]]) + TIMES[:, None, None] * np.array([[5, -1], [-4, 3], [1, -6]])
"""(times, targets, 2). The ways cross."""


def azimuths(places, nodes=NODES):
    """(nodes, targets)."""
    return np.arctan2(*(places - nodes[:, None]).transpose(2, 0, 1))


def tracker(**settings):
    return OnlineTracker({"task": "traffic", "cluster_size": [0, 6]} | settings, "greedy", NODES)


def heard(time, generator):
    noisy = azimuths(PATHS[int(time)]) + generator.normal(0, np.radians(2), (9, 3))
    return dict(enumerate(generator.permuted(noisy, axis=1)))


def test_it_makes_the_environments_choices_and_tracks_from_its_reports():
    layout = np.column_stack([NODES, np.full(9, 60)]) * [2, 2, 1]
    env = gym.make(TRAFFIC_ID, layout=layout, n_steps=40, faults={"packet_loss": 0}).unwrapped
    observation, _ = env.reset(seed=0)
    greedy, live = make_scheduler("greedy", env), OnlineTracker(env, "greedy")
    assert isinstance(live, TrafficTracker)
    for step in range(40):
        observation, *_, info = env.step(greedy.predict(observation)[0])
        assert_array_equal(live.listen(4.0 * step), info["members"])
        tracks = live.update(
            *(dict(zip(info["members"], info[key], strict=True)) for key in ("bearings", "levels"))
        ).tracks
        order = np.argsort(info["track_identities"])
        assert_array_equal(tracks.identities[tracks.inside], info["track_identities"][order])
        assert_allclose(tracks.positions[tracks.inside], info["track_positions"][order], atol=1e-6)
    live.accept(160.0, {})
    assert len(order) and live.state.energy == pytest.approx(env.state.energy)


def test_crossing_targets_keep_their_identities_and_no_ghost_is_confirmed():
    live, generator = tracker(), np.random.default_rng(0)
    owners = set()
    for time in TIMES:
        tracks = live.accept(time, heard(time, generator)).tracks
        if time >= 3:
            distances = np.linalg.norm(tracks.positions[:, None] - PATHS[int(time)], axis=2)
            assert distances.shape == (3, 3) and distances.min(0).max() < 15
            owners |= set(zip(tracks.identities, distances.argmin(1), strict=True)) if time in (3, 39) else set()
    assert len(owners) == 3


def test_two_nodes_confirm_nothing_unless_that_is_asked_for():
    for least_nodes, n_tracks in ((3, 0), (2, 1)):
        live = tracker(traffic={"least_nodes": least_nodes})
        for time in TIMES[:10]:
            state = live.accept(time, {node: azimuths(PATHS[int(time), :1])[node] for node in (4, 7)})
        assert len(state.tracks.identities) == n_tracks


def test_silence_ends_a_track_and_a_missing_report_does_not():
    for reports, n_tracks in ((dict.fromkeys(range(9), ()), 0), ({}, 1)):
        live = tracker()
        assert live.cue(0, (10, 20), (5, 0)) == 1
        tracks = live.accept(2, reports).tracks
        assert len(tracks.identities) == n_tracks
    assert_allclose([*tracks.positions[0], tracks.unheard_for[0]], [20, 20, 2])


def test_it_finds_a_biased_compass():
    live, generator = tracker(), np.random.default_rng(0)
    for time in TIMES:
        reports = heard(time, generator)
        state = live.accept(time, reports | {1: reports[1] + np.radians(10)})
    assert_allclose(np.degrees(state.biases), 10 * (np.arange(9) == 1), atol=2)


def test_a_restored_tracker_goes_on_alike_from_the_middle_of_a_step(tmp_path):
    first, second, generator = tracker(), tracker(), np.random.default_rng(0)
    for time in TIMES[:6]:
        first.accept(time, heard(time, generator))
    nodes, reports = first.listen(6), heard(6, generator)
    first.update({nodes[0]: reports[nodes[0]]})
    first.save(tmp_path / "state.npz")
    second.restore(tmp_path / "state.npz")
    one, other = (each.update(reports) for each in (first, second))
    assert_array_equal(one.tracks.positions, other.tracks.positions)
    assert one.energy == other.energy and second.ignored == {"repeated": 1, "not woken": 9 - len(nodes)}
    assert_array_equal(first.listen(7), second.listen(7))
    single = OnlineTracker({}, "greedy", NODES)
    with pytest.raises(InputError, match="saved with several targets True"):
        single.restore(tmp_path / "state.npz")
    single.save(tmp_path / "single.npz")
    with pytest.raises(InputError, match="saved with several targets False"):
        first.restore(tmp_path / "single.npz")


@pytest.mark.parametrize(
    ("bearings", "levels", "message"),
    [
        ({0: [0.1], 1: [120.0]}, None, "radians"),
        ({0: [0.1, 0.2]}, {0: [90.0]}, "as many levels"),
        ({0: ["north"]}, None, "a list"),
        ({0: [[0.1]]}, None, "a list"),
        ({0: [0.1] * 300}, None, "at most 256"),
        ([0.1] * 9, None, "mapping"),
    ],
)
def test_a_refused_call_changes_nothing(bearings, levels, message):
    live = tracker()
    with pytest.raises(InputError, match=message):
        live.accept(5.0, bearings, levels)
    assert live.time is None


def test_late_and_unknown_reports_are_counted_and_one_target_takes_no_lists():
    live = tracker()
    live.accept(5, {0: [0.1], "stranger": [0.2]})
    live.accept(4, {0: [0.1]})
    assert live.ignored == {"unknown node": 1, "late": 1}
    with pytest.raises(InputError, match="task: traffic"):
        OnlineTracker({}, "greedy", NODES).accept(0, {0: [0.1, 0.2]})


def long_log(scale=1.0, jitter=0.0):
    """Each node hears each target four times in five, and has a false alarm in one step of five."""
    generator = np.random.default_rng(1)
    rows = []
    for time in TIMES:
        for node, own in heard(time, generator).items():
            kept = [*own[generator.random(3) < 0.8], *generator.uniform(-np.pi, np.pi, generator.poisson(0.2))]
            rows += [(scale * time + jitter * generator.random(), NAMES[node], np.degrees(each) % 360) for each in kept]
    return pd.DataFrame(rows, columns=["time", "node", "bearing"])


def layout(scale=1.0):
    return pd.DataFrame({"name": NAMES, "x": scale * NODES[:, 0], "y": scale * NODES[:, 1], "depth": 20})


def assert_one_track_each(tracks, scale=1.0):
    assert tracks["target"].nunique() == 3
    owners = set()
    for _, own in tracks.groupby("target"):
        truth = PATHS[(own["time_s"] / scale).astype(int)]
        errors = np.linalg.norm(own[["east_m", "north_m"]].to_numpy()[:, None] / scale - truth, axis=2).mean(0)
        assert errors.min() < 10 and np.ptp(own["time_s"]) > 30 * scale
        owners.add(errors.argmin())
    assert len(owners) == 3


@pytest.mark.parametrize(("scale", "jitter"), [(1, 0), (1, 0.2), (4, 0), (20, 0)])
def test_a_log_gives_one_track_each_at_any_scale_with_no_settings(scale, jitter):
    log = read_bearings(long_log(scale, jitter), unlabelled=True)
    result = track_several(log, {"layout": layout(scale)})
    assert_one_track_each(result.tracks, scale)
    assert result.chosen == ("ranges", "noise") and result.recording.scenario.sensor.bearing_floor_deg == 2


def test_the_order_of_a_logs_rows_and_repeats_of_them_change_nothing():
    clean = long_log()
    messy = pd.concat([clean, clean[:50]]).sample(frac=1, random_state=0)
    logs = [read_bearings(table, unlabelled=True) for table in (clean, messy)]
    assert logs[1].dropped == {"repeated bearings": 50} and np.isfinite(logs[1].bearings).sum() == len(clean)
    pd.testing.assert_frame_equal(*(track_several(log, {"layout": layout()}).tracks for log in logs))
    with pytest.raises(InputError, match="use track_several"):
        track_log(logs[0], {"layout": layout()})


def test_the_command_writes_a_track_for_each_target(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    long_log().to_csv("log.csv", index=False)
    layout().to_csv("nodes.csv", index=False)
    command = ["track", "log.csv", "--layout", "nodes.csv", "--out", "out", "--set", "origin=[50,-1]"]
    for options, message in (([], "add --several"), (["--several", "--separate"], "one target at a time")):
        with pytest.raises(InputError, match=message):
            CliRunner().invoke(app, [*command, *options], catch_exceptions=False)
    assert "3 tracks from" in CliRunner().invoke(app, [*command, "--several"], catch_exceptions=False).output
    assert_one_track_each(pd.read_csv("out/track.csv"))
    features = json.loads((tmp_path / "out/track.geojson").read_text())["features"]
    assert [each["properties"]["kind"] for each in features] == ["node"] * 9 + ["track"] * 3
    again = ["track", "log.csv", "--scenario", "out/scenario.yaml", "--out", "again"]
    CliRunner().invoke(app, again, catch_exceptions=False)
    assert (tmp_path / "again/track.csv").read_text() == (tmp_path / "out/track.csv").read_text()
