"""What a sweep computes, what it stores, and what a rerun does. All of it runs in this process."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

from sb3_uwsn import D3QNPER, Scenario, ScenarioError, compare
from sb3_uwsn.cli import app
from sb3_uwsn.errors import BusyError
from sb3_uwsn.evaluation import Results
from sb3_uwsn.files import claimed
from sb3_uwsn.sweeps import plan, run_sweep, work
from sb3_uwsn.sweeps.store import read_record

SAMPLE = Path(__file__).parent / "stored"
TINY = {"n_timesteps": 120, "n_envs": 2, "learning_starts": 60}
DIGITS = list(range(10))
LAYOUT = "x,y\n" + "".join(f"{150 * (i % 4)},{150 * (i // 4)}\n" for i in range(16))


def sweep(seeds=1, **settings):
    return run_sweep({"seeds": seeds, "episodes": 4, **settings}, "out", n_jobs=1)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sb3_uwsn.sweeps.results.encode", lambda *_: b"")  # slow, and tested with the axes


def test_cells_equal_compare_and_the_summary_equals_scipys_intervals():
    results = sweep([3, 4, 5], schedulers=["random", "dp"])
    rmse = pd.DataFrame([compare(["random", "dp"], n_episodes=4, seed=seed).summary["rmse"] for seed in (3, 4, 5)])
    assert results.cells["rmse"].xs("random", level="name").tolist() == rmse["random"].tolist()

    row = pd.read_csv("out/summary.csv", index_col="name").loc["random"]
    for column, values in (("rmse", rmse["random"]), ("rmse_percent", 100 * (rmse["random"] / rmse["dp"] - 1))):
        expected = stats.ttest_1samp(values, 0).confidence_interval()
        assert row[[column, f"{column}_low", f"{column}_high"]].tolist() == pytest.approx([values.mean(), *expected])


def test_a_trained_cell_keeps_its_model_curve_settings_and_versions():
    Path("nodes.csv").write_text(LAYOUT)
    learner = {"hyperparameters": TINY | {"learning_rate": "lin_1e-3", "buffer_size": "1e3"}}
    results = sweep([7], scenarios={"site": {"layout": "nodes.csv"}}, algorithms={"d3qn_per": learner})
    row = results.cells.loc["site", "d3qn_per", 7]
    record, model = read_record(row["record"]), D3QNPER.load(row["model"])

    assert (record["format_version"], record["seed"], record["versions"]["numpy"]) == (1, 7, np.__version__)
    assert results.curves["step"].tolist() == [60, 60, 120, 120]
    assert results.curves["return"].tolist() == [float(episode["r"]) for episode in model.ep_info_buffer]
    assert (model.buffer_size, model.lr_schedule(0.5)) == (1000, 5e-4)
    scenario = results.results("site", "d3qn_per", 7).scenario
    assert scenario.layout.path == Path("nodes.csv").resolve() == Path(model.metadata["scenario"]["layout"]["path"])
    assert compare([row["model"]], scenario, 4, 7, baseline=None).summary["rmse"].item() == row["rmse"]

    shutil.copy(row["model"], "saved.zip")
    again = sweep([7], scenarios={"site": {"layout": "nodes.csv"}}, schedulers=["saved.zip"])
    assert again.cells["rmse"].item() == row["rmse"]


@pytest.mark.parametrize(
    "train_on", [{"observation": "paper", "reward": {"kind": "paper"}}, {"reward": {"energy_weight": 9}}]
)
def test_a_model_trained_on_another_task_acts_as_it_does_there(train_on):
    flat = TINY | {"policy_kwargs": {"shared_weights": False}}
    results = sweep(algorithms={"d3qn_per": {"train_on": train_on, "hyperparameters": flat}})
    row = results.cells.iloc[0]
    at_home = compare([row["model"]], Scenario(**train_on), 4, baseline=None).summary.iloc[0]
    assert (row["rmse"], row["energy"]) == (at_home["rmse"], at_home["energy"])
    assert row["return"] != at_home["return"]  # it is scored by the common reward


def test_a_stock_algorithm_trained_on_another_reward_acts_as_it_does_there():
    dear = {"reward": {"energy_weight": 900}}
    row = sweep(algorithms={"dqn": {"train_on": dear, "hyperparameters": TINY}}).cells.iloc[0]
    at_home = compare([row["model"]], Scenario(**dear), 4, baseline=None, trust=True).summary.iloc[0]
    assert (row["rmse"], row["energy"]) == (at_home["rmse"], at_home["energy"])


def test_a_reward_of_ones_own():
    Path("pay.py").write_text("def flat(state, outcome): return 2.0")
    results = sweep(algorithms={"dqn": {"reward_fn": "pay:flat", "hyperparameters": TINY}})
    assert set(results.curves["return"]) == {60.0}


def test_a_rerun_does_only_what_is_new_or_changed():
    first = sweep(2, schedulers={"a": "nearest", "b": "greedy:price=0.1"})
    stamps = {path: path.stat().st_mtime_ns for path in Path("out/cells").iterdir()}
    assert sweep(2, schedulers={"renamed": "nearest", "b": "greedy:price=0.1"}).n_reused == 4
    assert sweep(3, schedulers={"a": "nearest", "b": "greedy:price=0.9"}).n_reused == 2
    assert sweep(2, schedulers=["nearest"], episodes=5).n_reused == 0
    assert sweep(2, schedulers=["nearest"], scenarios={"same": {"n_nodes": 64}, "other": {"pass_gap": 1}}).n_reused == 2
    pd.testing.assert_frame_equal(sweep(2, schedulers={"a": "nearest", "b": "greedy:price=0.1"}).cells, first.cells)
    assert stamps == {path: path.stat().st_mtime_ns for path in stamps}


def test_a_cell_is_redone_when_a_file_that_it_reads_changes_but_not_when_the_folder_moves():
    Path("a").mkdir()
    Path("a/nodes.csv").write_text(LAYOUT)
    Path("a/site.yaml").write_text("layout: nodes.csv")
    Path("a/rule.py").write_text("from choice import PART\ndef mine(state): return state.candidates[PART]")
    Path("a/choice.py").write_text("PART = slice(3)")
    Path("a/sweep.yaml").write_text("{seeds: 1, episodes: 2, scenarios: site.yaml, schedulers: [nearest, 'rule:mine']}")
    first = run_sweep("a/sweep.yaml", "out", 1).cells["rmse"].tolist()

    Path("a").rename("b")
    assert run_sweep("b/sweep.yaml", "out", 1).n_reused == 2
    Path("b/choice.py").write_text("PART = slice(-3, None)")
    edited = run_sweep("b/sweep.yaml", "out", 1)
    assert edited.n_reused == 1 and edited.cells["rmse"].iloc[1] > first[1]
    Path("b/nodes.csv").write_text(LAYOUT.replace("150", "140"))
    assert run_sweep("b/sweep.yaml", "out", 1).n_reused == 0


def test_a_failing_cell_is_reported_and_tried_again_and_the_rest_go_on():
    Path("rule.py").write_text("def broken(state): raise SystemExit('no luck')")
    Path("sweep.yaml").write_text("{seeds: 1, episodes: 2, schedulers: {dp: 'rule.py:broken', gredy: , nearest: }}")
    for _ in range(2):
        done = CliRunner().invoke(app, ["sweep", "sweep.yaml", "--jobs", "1"], catch_exceptions=False)
        assert done.exit_code == 1
        assert "dp / seed 0: SystemExit: no luck" in done.output and "did you mean 'greedy'" in done.output
    assert pd.read_csv("results/sweep/summary.csv")["name"].tolist() == ["nearest"]
    assert any(str(Path("rule.py").resolve()) in path.read_text() for path in Path("results").rglob("*.error.txt"))


def test_a_sweep_in_which_everything_fails_says_why():
    assert "did you mean 'gamma'" in repr(sweep(algorithms={"dqn": {"hyperparameters": {"gama": 0.5}}}))


def test_a_damaged_cell_is_redone_and_a_newer_one_is_refused():
    record = Path(sweep(schedulers="nearest").cells["record"].item())
    record.write_text(record.read_text()[:100])
    assert sweep(schedulers="nearest").n_reused == 0
    record.with_suffix(".npz").unlink()
    assert sweep(schedulers="nearest").n_reused == 0
    record.write_text(newer := json.dumps({"format_version": 2}))
    with pytest.raises(ValueError, match="upgrade"):
        sweep(schedulers="nearest")
    assert record.read_text() == newer


@pytest.mark.parametrize("suffix", [".npz", ".zip"])
def test_a_cell_with_a_truncated_or_altered_file_is_redone(suffix):
    learner = {"dqn": {"hyperparameters": {"n_timesteps": 1, "buffer_size": 16}}}
    file = Path(sweep(algorithms=learner).cells["record"].item()).with_suffix(suffix)
    for damage in (lambda content: content[:-40], lambda content: content[:-40] + bytes(40)):
        file.write_bytes(damage(file.read_bytes()))
        assert sweep(algorithms=learner).n_reused == 0
    assert sweep(algorithms=learner).n_reused == 1


def test_a_second_sweep_on_a_folder_is_refused():
    with claimed("out"), pytest.raises(BusyError):
        sweep(schedulers="nearest")
    assert not list(Path("out").iterdir())


@pytest.mark.parametrize("package", ["sb3_uwsn", "torch"])
def test_cells_of_other_code_are_kept_but_not_mixed_in(package, monkeypatch, caplog):
    caplog.set_level("INFO", "sb3_uwsn")
    shutil.copytree(SAMPLE, "out/cells")
    earlier = Path(sweep(schedulers="nearest").cells["record"].item())
    assert "1 stored cells come from other versions" in caplog.text

    upgraded = plan.our_code() | {package: "next"}
    monkeypatch.setattr(plan, "our_code", lambda: upgraded)
    (cause,) = sweep(schedulers="nearest").failures.values()  # as when a cluster's worker was not upgraded
    assert "install the same everywhere" in cause
    monkeypatch.setattr(work, "our_code", lambda: upgraded)
    results = sweep(2, schedulers="nearest")
    assert (results.n_reused, len(results.cells)) == (0, 2)
    assert earlier.is_file() and Path("out/cells/cell.npz").read_bytes() == (SAMPLE / "cell.npz").read_bytes()


def test_a_cell_of_format_1_opens():
    record = read_record(SAMPLE / "cell.json")
    assert (record["name"], record["seed"], record["training"]["curve"]["step"]) == ("dqn", 0, [30, 60])
    assert Results.load(SAMPLE / "cell.npz").summary["rmse"].item() == pytest.approx(record["metrics"]["rmse"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seeds: 2", "nothing to run"),
        ("schedulrs: [dp]", "did you mean 'schedulers'"),
        ("schedulers: [dp, dp]", "'dp' is given twice"),
        ("{schedulers: [dp], seeds: [1, 1]}", "'seed 1' is given twice"),
        ("{schedulers: [dp], seeds: [-1]}", "seeds"),
        ("{schedulers: [dp, ga], seeds: 99999}", "199,998 cells"),
        ("{schedulers: [dp], reference: ga}", "reference"),
        ("{schedulers: [dp], version: 2}", "upgrade"),
        ("schedulers: {'=cmd()': dp}", "starts with a letter"),
        ("schedulers: {dp: {weight: 0.5}}", "greedy:price=0.1"),
        ("schedulers: ['gone.py:rule']", "cannot read .*gone.py"),
        ("schedulers: [gone.zip]", "cannot read .*gone.zip"),
        ("{schedulers: [dp], scenarios: {a: {n_nodes: []}}}", "n_nodes: .*at least one"),
        ("{schedulers: [dp], scenarios: {a: {n_nodes: [9, 9]}}}", "'a, n_nodes=9' is given twice"),
        ("{schedulers: [dp], scenarios: {a: {n_nodes: [9, 0]}}}", "scenarios.a, n_nodes=0: n_nodes"),
        ("{schedulers: [dp], scenarios: {a: {target: {speed: [9, 2]}}}}", "lower end first"),
        ("{schedulers: [dp], scenarios: {a: [9, 16]}}", "under a setting"),
        (f"algorithms: {{dqn: {{hyperparameters: {dict.fromkeys('abcdefghijkl', DIGITS)}}}}}", "000,000 cells"),
        ("algorithms: {ppo: {config: UWSNTrack-v0}}", "PPO has no entry"),
        ("algorithms: ['stable_baselines3:HerReplayBuffer']", "is no BaseAlgorithm"),
        ("algorithms: [sac]", "unknown algorithm 'sac'"),
        ("algorithms: {dqn: {hyperparameters: {n_timesteps: many}}}", "n_timesteps"),
        ("algorithms: {dqn: {train_on: {observaton: paper}}}", "algorithms.dqn: .*'observation'"),
        ("{schedulers: [dp], scenarios: {big: {n_node: 99}}}", "scenarios.big: .*'n_nodes'"),
        ("{schedulers: [dp], scenarios: {site: {layout: gone.csv}}}", "cannot read .*gone.csv"),
    ],
)
def test_a_wrong_sweep_file_is_refused_before_anything_runs(text, message):
    Path("sweep.yaml").write_text(text)
    with pytest.raises(ScenarioError, match=rf"sweep\.yaml: .*{message}"):
        run_sweep("sweep.yaml", "out")
    assert not Path("out").exists()
