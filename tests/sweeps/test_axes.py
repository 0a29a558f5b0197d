"""Lists of values as axes, and the columns, the figure and the LaTeX table that come of them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from sb3_uwsn import D3QNPER, compare
from sb3_uwsn.sweeps import run_sweep
from sb3_uwsn.sweeps.spec import Sweep

TINY = {"n_timesteps": 8, "buffer_size": 100}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sweep(**settings):
    return run_sweep({"seeds": 2, "episodes": 3, **settings}, "out", n_jobs=1)


@pytest.mark.parametrize(
    ("text", "points"),
    [
        ("{cluster_size: [0, 3], field_size: [900, 600], origin: [50, -1], node_depth: [5, 9]}", [{}]),
        ("{target: {speed: [2, 4], source_level_db: [130, 135]}, faults: {bias_deg: [1, 2]}}", [{}]),
        ("{layout: {path: a.csv, missing: [x, y], where: {site: [A, B]}}}", [{}]),
        ("{layout: [[0, 0, 50], [1e2, 0, 50]]}", [{}]),
        ("{n_nodes: [25, 64]}", [{"n_nodes": 25}, {"n_nodes": 64}]),
        ("{cluster_size: [1, 2, 3]}", [{"cluster_size": size} for size in (1, 2, 3)]),
        ("{cluster_size: [2, [0, 3]]}", [{"cluster_size": 2}, {"cluster_size": "[0, 3]"}]),
        ("{target: {speed: [[2, 2], [4, 4]]}}", [{"target.speed": "[2, 2]"}, {"target.speed": "[4, 4]"}]),
        ("{sensor: {range: [1e2, 300]}}", [{"sensor.range": 100}, {"sensor.range": 300}]),
        ("{layout: [grid, line]}", [{"layout": "grid"}, {"layout": "line"}]),
        ("{modem: [nm3], dimensions: [2, 3]}", [{"modem": "nm3", "dimensions": n} for n in (2, 3)]),
        ("{scenario: [dense, rough]}", [{"scenario_file": "dense"}, {"scenario_file": "rough"}]),
    ],
)
def test_which_lists_of_a_scenario_are_axes(text, points):
    variants = Sweep(schedulers="dp", scenarios={"a": yaml.safe_load(text)}).scenario_variants
    assert [variant.point for variant, _ in variants] == points


def test_arrays_on_an_axis_get_short_names_of_their_own():
    first, second = np.ones((2, 2000, 3))
    second[1000] = 2
    variants = Sweep(schedulers="dp", scenarios={"a": {"layout": [first, second, [[0, 0]], "grid"]}}).scenario_variants
    names = [variant.point["layout"].partition(" (")[0] for variant, _ in variants]
    assert names == ["2000 nodes", "2000 nodes", "1 nodes", "grid"]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("{train_freq: [1, episode], policy_kwargs: {net_arch: [8, 8], optimizer_kwargs: {betas: [0.9, 0.9]}}}", [""]),
        ("{policy_kwargs: {net_arch: {pi: [8], vf: [8, 8]}}}", [""]),
        ("{train_freq: [1, 4]}", [", train_freq=1", ", train_freq=4"]),
        ("{learning_rate: [1e-3, lin_1e-3]}", [", learning_rate=0.001", ", learning_rate=lin_1e-3"]),
        ("{policy_kwargs: {net_arch: [[8], []]}}", [", policy_kwargs.net_arch=[8]", ", policy_kwargs.net_arch=[]"]),
        ("{n_steps: [1, 3]}", [", hyperparameters.n_steps=1", ", hyperparameters.n_steps=3"]),
    ],
)
def test_which_lists_of_hyperparameters_are_axes(text, names):
    spec = Sweep(scenarios={"n_steps": [10, 20]}, algorithms={"dqn": {"hyperparameters": yaml.safe_load(text)}})
    assert spec.names == [f"dqn{name}" for name in names]


def test_each_point_equals_compare_and_is_in_the_columns_the_figure_and_the_table():
    results = sweep(scenarios={"field": {"n_nodes": [64, 25], "cluster_size": [1, 3]}}, schedulers=["dp", "nearest"])
    summary = pd.read_csv("out/summary.csv").set_index(["name", "n_nodes"])
    direct = [compare(["nearest"], n_episodes=3, seed=seed, n_nodes=25, cluster_size=[1, 3]) for seed in (0, 1)]
    rmse = np.mean([each.summary.loc["nearest", "rmse"] for each in direct])
    assert summary.loc[("nearest", 25), "rmse"] == pytest.approx(rmse)
    assert pd.read_csv("out/cells.csv")["n_nodes"].tolist() == [64, 64, 25, 25] * 2

    panel = results.figure().axes[0]
    line, _, (bars,) = panel.containers[1]
    drawn = summary.loc["nearest"].sort_index()
    assert line.get_xydata() == pytest.approx(drawn["rmse"].reset_index().to_numpy())
    assert np.array(bars.get_segments())[..., 1] == pytest.approx(drawn[["rmse_low", "rmse_high"]].to_numpy())
    assert f"field & nearest & 25 & {rmse:.3g} &" in Path("out/summary.tex").read_text()
    assert Path("out/summary.pdf").read_bytes().startswith(b"%PDF")
    assert sweep(scenarios={"one": {"n_nodes": 25, "cluster_size": [1, 3]}}, schedulers="dp").n_reused == 2


def test_a_learners_axes_reach_its_training():
    learner = {"hyperparameters": TINY | {"gamma": [0.3, 0.6]}, "train_on": {"reward": {"energy_weight": [2]}}}
    results = sweep(seeds=1, schedulers="dp", algorithms={"d3qn_per": learner})
    assert results.axes == ["gamma", "train_on.reward.energy_weight"]
    for _, row in results.cells.dropna(subset="gamma").iterrows():
        model = D3QNPER.load(row["model"])
        assert (model.gamma, model.metadata["scenario"]["reward"]["energy_weight"]) == (row["gamma"], 2)
    assert results.summary["gamma"].tolist()[1:] == [0.3, 0.6]
    level = results.figure().axes[0].lines[-1]
    assert level.get_ydata()[0] == results.summary["rmse"].iloc[0]


def test_users_text_stays_text():
    name = r"a_b & $\oops{ 5% #1"
    Path("=$x^^$.csv").write_text("x,y\n" + "".join(f"{150 * (i % 4)},{150 * (i // 4)}\n" for i in range(16)))
    results = sweep(seeds=1, scenarios={name: {"layout": ["grid", "=$x^^$.csv"]}}, schedulers={name: "nearest"})
    escaped = r"a\_b \& \$\textbackslash{}oops\{ 5\% \#1"
    assert f"{escaped} & {escaped} & grid &" in results.to_latex()
    assert "oops{" not in results.to_latex()
    assert pd.read_csv("out/summary.csv")["layout"].tolist() == ["grid", "'=$x^^$.csv"]
    assert Path("out/summary.png").stat().st_size > 5000  # Matplotlib cannot draw those names as formulas
