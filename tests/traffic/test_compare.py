"""Comparisons on traffic: their figures, how well the tracker does, their files and the commands."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from typer.testing import CliRunner

from sb3_uwsn import InputError, compare, make_scheduler
from sb3_uwsn.cli import app
from sb3_uwsn.evaluation import Results, TrafficResults, gospa
from sb3_uwsn.scenario.presets import TRAFFIC_ID
from sb3_uwsn.traffic.memory import LEDGER

SMALL = {"n_nodes": 25, "field_size": 750, "n_steps": 30, "cluster_size": (0, 8), "traffic": {"n_targets": 2}}


@pytest.fixture(scope="module")
def default():
    return compare(["pretrained", "greedy", "random", "all"], TRAFFIC_ID, 16)


def test_greedy_tracks_most_of_the_time_with_few_false_tracks(default):
    greedy = default.summary.loc["greedy"]
    assert default.targets_at_once > 4
    assert greedy["tracked_low"] > 0.85 and greedy["false_tracks_high"] < 0.1 and greedy["switches"] < 0.1
    assert default.summary["gospa"].idxmin() == "all"


def test_at_equal_energy_the_shipped_policy_is_level_with_greedy_and_random_is_not(default):
    table = default.equal_terms
    assert table["percent_low"]["pretrained"] < 0 and table["percent_low"]["random"] > 20
    assert np.isnan(table["percent"]["all"]) and "was not compared at equal energy" in default.verdict[-1]
    curve = default.frontier.loc["greedy"].sort_values("energy")
    assert np.abs(curve["energy"] / table["energy"]["random"] - 1).min() < 0.031
    between = np.exp(np.interp(np.log(table["energy"]["random"]), np.log(curve["energy"]), np.log(curve["gospa"])))
    assert table["baseline_gospa"]["random"] == pytest.approx(between)


def test_the_figures_are_those_of_playing_the_environment_and_the_reward_foretells_them(default):
    env = gym.make(TRAFFIC_ID)
    greedy = make_scheduler("greedy", env)
    episodes = default.episodes.loc["greedy"][:6]
    expected = []
    for episode in episodes.to_dict("records"):
        observation, _ = env.reset(seed=episode["seed"])
        rows = []
        for _ in range(200):
            observation, reward, *_, info = env.step(greedy.predict(observation)[0])
            rows.append([*gospa(info["true_positions"], info["track_positions"]), info["energy"], 200 * reward])
            expected.append(info["track_error"] + info["search_error"])
        names = ("gospa", "position", "missed", "false", "energy", "return")
        assert_allclose(np.mean(rows, 0), [episode[name] for name in names])
    assert np.mean(expected) == pytest.approx(episodes["gospa"].mean(), rel=0.15)
    assert_allclose(default.summary[list(LEDGER)].sum(axis=1), default.summary["energy"])


def test_the_calibrating_tracker_undoes_most_of_the_harm_of_biased_compasses():
    def error(tracker, share):
        settings = {"tracker": tracker, "faults": {"biased_share": share}, "n_steps": 400}
        return compare(["greedy"], TRAFFIC_ID, 2, **settings).summary["gospa"].iloc[0]

    healthy, plain, calibrated = error("plain", 0), error("plain", 0.2), error("calibrating", 0.2)
    assert plain > 1.5 * healthy and calibrated - healthy < 0.35 * (plain - healthy)


def test_results_are_saved_whole_and_names_stay_text(tmp_path):
    name = "=<b>$x$"
    results = compare({name: "nearest"}, TRAFFIC_ID, 3, sweep={"greedy": [0.02]}, **SMALL)
    assert 0.02 / make_scheduler("greedy", TRAFFIC_ID).price in results.runs["greedy"]
    results.save(tmp_path / "results.npz")
    loaded = Results.load(tmp_path / "results.npz")
    assert isinstance(loaded, TrafficResults) and str(loaded) == str(results)
    pd.testing.assert_frame_equal(loaded.frontier, results.frontier)
    loaded.to_html(tmp_path / "report.html")
    loaded.to_csv(tmp_path / "results.csv")
    assert "<b>" not in (tmp_path / "report.html").read_text() and f"'{name}" in (tmp_path / "results.csv").read_text()
    assert r"\$x\$" in loaded.to_latex()


def test_an_empty_sea_and_a_huge_job_are_named():
    assert "No target came" in compare(["greedy"], TRAFFIC_ID, 2, **SMALL | {"traffic": {"n_targets": 0}}).verdict[0]
    with pytest.raises(InputError, match="lower the episodes"):
        compare(["greedy"], TRAFFIC_ID, 200_000)


def test_the_commands(tmp_path):
    common = ["--env", TRAFFIC_ID, "--episodes", "2"]
    common += [word for key in ("n_nodes=16", "field_size=600", "n_steps=6") for word in ("--set", key)]
    printed = CliRunner().invoke(app, ["demo", *common, "--steps", "1100", "--out", str(tmp_path / "demo")]).output
    assert "GOSPA" in printed and "At equal energy" in printed
    table = pd.read_csv(tmp_path / "demo/results.csv", index_col=0)
    assert list(table.index) == ["d3qn", "pretrained", "greedy", "nearest", "random", "all"]
    assert {"gospa", "position", "missed", "false", "switches", "energy"} <= set(table.columns)
    command = ["compare", str(tmp_path / "demo"), *common, "--animation", "--out", str(tmp_path / "again")]
    assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == 0
    with Image.open(tmp_path / "again/episode.gif") as animation:
        assert animation.n_frames == 6
