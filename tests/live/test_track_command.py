import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from stable_baselines3 import DQN
from typer.testing import CliRunner

from sb3_uwsn import read_bearings
from sb3_uwsn.cli import app
from sb3_uwsn.live.replay import replay
from sb3_uwsn.readers.geo import to_geographic, to_local

ORIGIN = (-17.0, 180.0)
NAMES = ["=A1+1", "<b>two</b>", "$three^$", *"defghi"]
TIMES = np.cumsum(np.tile([1.0, 2.0], 15))
PATH = np.column_stack([5 * TIMES - 110, 70 - TIMES / 4])
START = pd.Timestamp("2024-03-30 23:59:50")


def dated(seconds):
    return START + pd.to_timedelta(seconds, unit="s")


@pytest.fixture
def reports(grid, bearings_to, tmp_path, monkeypatch):
    """A long log. The working folder holds it, its layout and its truth, across the 180th meridian."""
    monkeypatch.chdir(tmp_path)
    latitudes, longitudes = to_geographic(*grid[:, :2].T, ORIGIN)
    pd.DataFrame({"name": NAMES, "lat": latitudes, "lon": longitudes, "depth": 20}).to_csv("nodes.csv", index=False)
    seconds = np.arange(-20.0, 60, 10)
    latitudes, longitudes = to_geographic(5 * seconds - 110, 70 - seconds / 4, ORIGIN)
    pd.DataFrame({"time": dated(seconds), "lat": latitudes, "lon": longitudes}).to_csv("truth.csv", index=False)
    bearings = np.degrees([bearings_to(place, grid) for place in PATH]).ravel()
    bearings += np.random.default_rng(0).normal(0, 2, bearings.shape)
    levels = 135 - 15 * np.log10(np.linalg.norm(PATH[:, None] - grid[:, :2], axis=2)).ravel()
    log = pd.DataFrame({"time": dated(TIMES.repeat(9)), "node": NAMES * 30, "bearing": bearings % 360, "level": levels})
    log.to_csv("log.csv", index=False)
    return log


def track(*arguments):
    command = ["track", "log.csv", "--layout", "nodes.csv", "--scheduler", "greedy", "--out", "out", *arguments]
    return CliRunner().invoke(app, command, catch_exceptions=False).output


def replayed(log, scheduler="greedy"):
    log.to_csv("changed.csv", index=False)
    return replay(read_bearings("changed.csv"), {"layout": "nodes.csv"}, scheduler)


def test_writes_the_track_and_scores_it_against_the_truth(reports, tmp_path):
    printed, table = track("--truth", "truth.csv"), pd.read_csv("out/track.csv")
    errors = np.hypot(*(np.column_stack(to_local(table["latitude"], table["longitude"], ORIGIN)) - PATH).T)
    assert errors.mean() < 8
    assert_allclose(table["error_m"], errors, atol=0.05)
    assert f"Its RMSE is {np.sqrt(np.mean(table['error_m'] ** 2)):.2f} m" in printed
    assert f"less energy than waking every node: {table['energy_j'].sum():#.3g} J" in printed
    assert "do not trust" not in printed
    assert table["time"][0] == "2024-03-30T23:59:51.000Z"
    assert not table["woken"].str.startswith("=").any()

    features = json.loads((tmp_path / "out/track.geojson").read_text())["features"]
    assert [feature["properties"]["name"] for feature in features[:9]] == NAMES
    assert features[10]["geometry"]["coordinates"] == pytest.approx(table.loc[0, ["longitude", "latitude"]].tolist())
    west, east = features[9]["geometry"]["coordinates"]
    assert west[-1][0] > 179 > -179 > east[0][0]
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;b&gt;two" in page and "<b>two" not in page

    before = (tmp_path / "out/track.csv").read_bytes()
    with pytest.raises(ValueError, match="--overwrite"):
        track()
    assert (tmp_path / "out/track.csv").read_bytes() == before


def test_a_pickled_model_is_opened_only_with_trust(reports):
    DQN("MlpPolicy", gym.make("UWSNTrack-v0"), buffer_size=10, seed=0).save("dqn.zip")
    with pytest.raises(ValueError, match="add --trust"):
        track("--scheduler", "dqn.zip")
    assert "dqn.zip spends" in track("--scheduler", "dqn.zip", "--trust")


def test_a_later_run_leaves_no_stale_map_and_never_takes_an_input(reports, grid):
    track()
    pd.DataFrame(grid, columns=["x", "y", "depth"]).assign(name=NAMES).to_csv("nodes.csv", index=False)
    track("--overwrite")
    assert not Path("out/track.geojson").exists()
    Path("truth.csv").replace("out/track.csv")
    with pytest.raises(ValueError, match="one of the inputs"):
        track("--overwrite", "--truth", "out/track.csv")


def test_the_users_scenario_may_lie_in_the_folder_of_the_results(reports):
    Path("scenario.yaml").write_text("layout: nodes.csv")
    CliRunner().invoke(app, "track log.csv --scenario scenario.yaml --out . --overwrite", catch_exceptions=False)
    assert Path("scenario.yaml").read_text() == "layout: nodes.csv" and Path("track.csv").exists()


def test_a_truth_in_metres_needs_the_origin_of_a_layout_in_degrees(reports):
    pd.DataFrame({"time": dated(TIMES), "x": PATH[:, 0], "y": PATH[:, 1]}).to_csv("truth.csv", index=False)
    with pytest.raises(ValueError, match="the truth in metres"):
        track("--truth", "truth.csv")
    track("--truth", "truth.csv", "--set", f"origin={list(ORIGIN)}")
    assert pd.read_csv("out/track.csv")["error_m"].mean() < 8


def test_sleeping_nodes_bearings_are_never_seen(reports):
    first = replayed(reports).scheduled.steps
    awake = [name in woken.split("|") for woken in first["woken"] for name in NAMES]
    spoiled = replayed(reports.assign(bearing=reports["bearing"].where(awake, 7.0)))
    pd.testing.assert_frame_equal(spoiled.scheduled.steps, first)
    assert (first["n_bearings"] == 3).all() and (spoiled.everyone.steps["n_bearings"] == 9).all()


def test_waking_everyone_saves_and_loses_nothing(reports):
    scores = replayed(reports, "all").scores()
    assert_allclose(scores.loc["scheduled"], scores.loc["everyone"])
    assert scores.loc["everyone", "mock_score"] == pytest.approx(0.85, abs=0.3)
    assert scores.loc["everyone", "bearing_sigma"] == pytest.approx(2, abs=0.5)


def test_staggered_time_stamps_make_the_same_steps(reports):
    staggered = reports.assign(time=reports["time"] + pd.to_timedelta(np.arange(len(reports)) % 9 * 20, unit="ms"))
    pd.testing.assert_frame_equal(replayed(staggered).scheduled.steps, replayed(reports).scheduled.steps)


def test_the_wrong_convention_is_pointed_out(reports):
    assert "do not trust" in track("--log-set", "convention=math")


def test_a_log_without_levels_is_tracked(reports):
    assert replayed(reports.drop(columns="level")).scores(PATH).loc["scheduled", "rmse"] < 10


def test_without_times_each_row_is_its_own_fix(reports, grid, tmp_path):
    order = np.random.default_rng(0).permutation(30)
    pd.DataFrame(reports["bearing"].to_numpy().reshape(30, 9)[order]).add_prefix("bearing_").to_csv(
        "log.csv", index=False
    )
    pd.DataFrame(grid, columns=["x", "y", "depth"]).assign(name=NAMES).to_csv("nodes.csv", index=False)
    printed = track()
    assert "its own fix" in printed and "no GeoJSON" in printed
    assert np.median(np.hypot(*(pd.read_csv("out/track.csv")[["east_m", "north_m"]].to_numpy() - PATH[order]).T)) < 12
    with pytest.raises(ValueError, match="no times"):
        track("--truth", "truth.csv", "--overwrite")


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (lambda log: log.assign(level=-40), [], "loudest level is -40.0 dB"),
        (lambda log: log.replace({"node": {"d": "z"}}), [], "not among the layout"),
        (lambda log: log.assign(time=log["time"] + pd.Timedelta("1h")), ["--truth", "truth.csv"], "covers none"),
        (lambda log: log.assign(time=TIMES.repeat(9)), ["--truth", "truth.csv"], "write both alike"),
        (lambda log: log, ["--set", "dimensions=3"], "no elevations"),
    ],
)
def test_a_log_that_cannot_be_scored_is_refused_with_the_reason(reports, tmp_path, change, arguments, message):
    change(reports).to_csv("log.csv", index=False)
    with pytest.raises(ValueError, match=message):
        track(*arguments)
    assert not (tmp_path / "out").exists()
