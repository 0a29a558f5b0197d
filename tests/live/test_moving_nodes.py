"""Nodes that move, in the live tracker and in the command."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pymap3d
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

from sb3_uwsn import OnlineTracker, read_bearings
from sb3_uwsn.cli import app
from sb3_uwsn.live.replay import replay
from sb3_uwsn.readers.geo import to_geographic, to_local

NAMES = ["=NW", "<i>NE</i>", "_$SE$", "SW"]
CORNERS = np.array([(-1000, 1000), (1000, 1000), (1000, -1000), (-1000, -1000)], float)
TIMES = (600 * np.arange(4)[:, None] + 3 * np.arange(8)).ravel()


def buoys(time):
    return CORNERS + time * np.array([(0.3, -0.1), (0.2, -0.2), (0.3, 0), (0.1, -0.2)])


def whale(time):
    return np.array([time / 2 - 300, 400 - time / 3])


def step(tracker, time):
    places = dict(zip(NAMES, buoys(time), strict=True))
    tracker.listen(time, dict.fromkeys(NAMES, 100.0), positions=places)
    return tracker.update({name: np.arctan2(*(whale(time) - place)) for name, place in places.items()})


def test_a_live_tracker_needs_no_layout_and_carries_on_after_a_restart(tmp_path):
    tracker, twin = (OnlineTracker("sonobuoys", "all", names=NAMES) for _ in range(2))
    for time in TIMES:
        state = step(tracker, time)
        assert_array_equal(step(twin, time).covariance, state.covariance)
        twin.save(tmp_path / "state.npz")
        twin = OnlineTracker("sonobuoys", "all", names=NAMES) if time % 600 == 3 else twin
        twin.restore(tmp_path / "state.npz")
    assert_allclose(state.estimate, whale(time), atol=30)
    assert_allclose(state.node_positions[:, :2], buoys(time))
    with pytest.raises(ValueError, match="saved with the nodes"):
        OnlineTracker("sonobuoys", "all", names=NAMES[::-1]).restore(tmp_path / "state.npz")


def test_a_node_takes_part_once_it_has_a_position():
    tracker = OnlineTracker("sonobuoys", "all")
    assert sorted(tracker.listen(0, np.full(4, 100), positions={0: CORNERS[0], 2: CORNERS[2], 3: None})) == [0, 2]
    assert tracker.ignored == {"no position": 2, "not finite": 1}
    assert sorted(tracker.listen(1, np.full(4, 100), positions={1: (*CORNERS[1], 90)})) == [0, 1, 2]
    assert tracker.state.node_positions[:3, 2].tolist() == [30, 90, 30]


@pytest.mark.parametrize(
    ("positions", "message"),
    [
        (CORNERS[:3], "each of 4"),
        ({0: 5}, "east, north"),
        ({0: (1, 2, -3)}, "downward"),
        (CORNERS / 1e5 + 40, "degrees"),
    ],
)
def test_positions_that_cannot_be_right_change_nothing(positions, message):
    tracker = OnlineTracker("sonobuoys", "all", CORNERS)
    with pytest.raises(ValueError, match=message):
        tracker.listen(0, np.full(4, 100), positions=positions)
    assert tracker.time is None
    assert_array_equal(tracker.state.node_positions[:, :2], CORNERS)


def test_a_state_without_persistent_errors_is_refused_by_a_tracker_with_them(grid):
    with pytest.raises(ValueError, match="persistent errors False"):
        tracker = OnlineTracker({"faults": {"persistent_deg": 3}}, "nearest", grid)
        tracker.restore(Path(__file__).with_name("tracker_v1.npz"))


def logged(origin, path=whale, scale=1):
    """A long log with true bearings on the ellipsoid, whose reports of one call lie a fraction of a second apart."""
    rows = []
    for time in TIMES:
        source = to_geographic(*scale * path(time), origin)
        for number, place in enumerate(zip(*to_geographic(*scale * buoys(time).T, origin), strict=True)):
            azimuth, *_ = pymap3d.geodetic2aer(*source, 0, *place, 0)
            moment = pd.Timestamp("2024-05-01") + pd.Timedelta(seconds=time + number / 5)
            rows.append((moment, NAMES[number], *place, float(azimuth)))
    return pd.DataFrame(rows, columns=["UTC", "Buoy", "BuoyLat", "BuoyLong", "Bearing"])


@pytest.fixture
def track(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(log, *arguments):
        log.to_csv("log.csv", index=False)
        command = ["track", "log.csv", "--out", "out", "--overwrite", *arguments]
        return CliRunner().invoke(app, command, catch_exceptions=False).output

    return run


def places_in(file, origin):
    table = pd.read_csv(f"out/{file}")
    return np.column_stack(to_local(table["latitude"], table["longitude"], origin))


PATH = np.array([whale(time) for time in TIMES])


@pytest.mark.parametrize(("origin", "scale"), [((-17.0, 180.0), 1), ((88.5, 10.0), 10)])
def test_one_command_tracks_a_log_of_drifting_buoys(track, origin, scale):
    log = logged(origin, scale=scale)
    track(
        log.assign(Bearing=(log["Bearing"] - 11.7) % 360),
        "--scenario",
        "sonobuoys",
        "--log-set",
        "declination_deg=11.7",
    )
    for file in ("track.csv", "smoothed.csv"):
        assert_allclose(places_in(file, origin), scale * PATH, atol=8 * scale)
    assert (pd.read_csv("out/track.csv")["n_bearings"] == 4).all()
    assert pd.read_csv("out/biases.csv")["bias_deg"].abs().max() < 0.2
    assert "'=NW" in Path("out/biases.csv").read_text()
    page = Path("out/report.html").read_text()
    assert "&lt;i&gt;NE" in page and "<i>" not in page
    assert page.index("BuoyLat") < page.index("What scheduling would have saved")

    features = json.loads(Path("out/track.geojson").read_text())["features"]
    assert {"bias_deg", "bias_low_deg", "bias_high_deg"} < features[0]["properties"].keys()
    lines = {feature["properties"]["kind"]: feature["geometry"]["coordinates"] for feature in features}
    for kind in ("track", "smoothed track"):
        assert max(map(len, lines[kind])) == 8
        assert all(np.ptp(np.array(line)[:, 0]) < 1 for line in lines[kind])

    first = Path("out/track.csv").read_bytes()
    Path("out/scenario.yaml").rename("again.yaml")
    track(pd.read_csv("log.csv", dtype=str), "--scenario", "again.yaml", "--log-set", "declination_deg=11.7")
    assert Path("out/track.csv").read_bytes() == first


def test_a_gps_table_serves_as_well_and_its_gaps_drop_bearings(track, caplog):
    log = logged((40.0, -30.0))
    is_blind = (log["Buoy"] == "SW") & (log["UTC"] > "2024-05-01 00:25")
    log[~is_blind].drop(columns="Bearing").to_csv("gps.csv", index=False)
    track(log[["UTC", "Buoy", "Bearing"]], "--gps", "gps.csv")
    assert "8 bearings of 'SW' have no position" in caplog.text
    assert_allclose(places_in("smoothed.csv", (40.0, -30.0)), PATH, atol=8)
    with pytest.raises(ValueError, match="say where the nodes are"):
        track(log[["UTC", "Buoy", "Bearing"]])


def test_each_target_gets_a_track_and_its_own_truth(track):
    origin = (40.0, -30.0)
    paths = {"../a": whale, "=b": lambda time: -whale(time)}
    truth = [
        (time, name, *map(float, to_geographic(*path(time), origin))) for name, path in paths.items() for time in TIMES
    ]
    truth = pd.DataFrame(truth, columns=["time", "name", "lat", "lon"])
    truth.assign(time=pd.Timestamp("2024-05-01") + pd.to_timedelta(truth["time"], "s")).to_csv("truth.csv", index=False)
    log = pd.concat([logged(origin, path).assign(whale=name) for name, path in paths.items()])
    assert "of 2 targets" in track(log, "--truth", "truth.csv")
    for file in ("track.csv", "smoothed.csv"):
        table = pd.read_csv(f"out/{file}")
        assert table["target"].tolist() == ["../a"] * 32 + ["'=b"] * 32
        assert_allclose(places_in(file, origin), np.vstack([PATH, -PATH]), atol=8)
        assert table["error_m"].notna().all() and table["error_m"].max() < 10


def test_reports_a_moment_apart_make_one_separate_fix(track):
    pd.DataFrame(CORNERS, columns=["x", "y"]).assign(name=list("ABCD")).to_csv("nodes.csv", index=False)
    sources = np.array([(0, 0), (500, 0)])
    bearings = [np.degrees(np.arctan2(*(source - CORNERS[:3]).T)) % 360 for source in sources]
    log = pd.DataFrame({"time": [0, 0.2, 0.4, 9, 9.2, 9.4], "node": list("ABCABC"), "bearing": np.ravel(bearings)})
    track(log, "--layout", "nodes.csv", "--separate")
    for file in ("track.csv", "smoothed.csv"):
        assert_allclose(pd.read_csv(f"out/{file}")[["east_m", "north_m"]], sources, atol=10)


def test_two_bearings_give_their_crossing_from_where_their_nodes_then_were(track):
    places = np.array([(0, 0), (1700, 0), (400, 300), (2100, 300)])
    sources = np.array([(700, 840), (1000, 1100)])
    bearings = np.degrees(np.arctan2(*(sources.repeat(2, axis=0) - places).T)) % 360
    log = pd.DataFrame(places, columns=["x", "y"]).assign(time=[0, 0, 600, 600], node=list("ABAB"), bearing=bearings)
    track(log, "--separate")
    for file in ("track.csv", "smoothed.csv"):
        table = pd.read_csv(f"out/{file}")
        deviations = np.sqrt(table[["var_east_m2", "var_north_m2"]].to_numpy())
        # A new target's prior draws a fix towards the nodes, by a small part of its spread.
        assert (np.abs(table[["east_m", "north_m"]].to_numpy() - sources) < 0.25 * deviations).all()
        assert deviations.max() < 400


@pytest.mark.parametrize("separate", [False, True])
@pytest.mark.parametrize("has_levels", [False, True])
def test_the_commands_filter_is_the_live_trackers(separate, has_levels):
    generator = np.random.default_rng(0)
    log = logged((40.0, -30.0)).sample(frac=0.8, random_state=0)
    log["Bearing"] += generator.standard_t(2, len(log)) * 4
    log = log.assign(level=generator.uniform(70, 90, len(log))) if has_levels else log
    result = replay(read_bearings(log), {"sensor": {"bearing_noise_deg": 30}}, "all", separate)
    live, compiled = (run.steps.drop(columns="woken") for run in (result.scheduled, result.everyone))
    pd.testing.assert_frame_equal(live, compiled, rtol=1e-9)
