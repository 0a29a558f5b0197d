"""Each feature once, as a user meets it. ``make test-lowest`` runs this on the oldest libraries that we allow."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from distributed import LocalCluster
from pettingzoo.test import parallel_api_test
from typer.main import get_command
from typer.testing import CliRunner

import sb3_uwsn
from sb3_uwsn import D3QNPER
from sb3_uwsn.cli import app
from sb3_uwsn.integrations.pettingzoo import parallel_env

NODES = np.array([(east, north) for east in (-150, 0, 150) for north in (-150, 0, 150)], float)
SWEEP = """
seeds: [0, 1]
episodes: 3
schedulers: [greedy]
algorithms:
  d3qn_per: {hyperparameters: {n_timesteps: 120, n_envs: 2, learning_starts: 60}}
"""


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize("command", ["", *get_command(app).commands])
def test_help(command):
    assert "Usage" in run(f"{command} --help")


def test_a_wrong_option_gets_the_usage():
    for line in ("compare", "compare dp --figures bmp", "pretrain nothing out.zip"):
        result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        assert result.exit_code == 2 and "Usage" in result.output


@pytest.mark.parametrize("env_id", sb3_uwsn.CLUSTER_IDS)
def test_an_episode(env_id):
    env = gym.make(env_id, n_passes=1, render_mode="rgb_array")
    scheduler = sb3_uwsn.make_scheduler("greedy", env)
    observation, _ = env.reset(seed=0)
    for _ in range(30):
        observation, _, terminated, truncated, _ = env.step(scheduler.predict(observation)[0])
    assert (terminated or truncated) and env.render().ndim == 3


@pytest.mark.parametrize("mode", ["vector_entry_point", "sync"])
def test_a_vector_env_counts_its_episodes(mode):
    envs = gym.wrappers.vector.RecordEpisodeStatistics(gym.make_vec("UWSNTrack-v0", 2, vectorization_mode=mode))
    envs.reset(seed=0)
    infos = [envs.step(np.zeros(2, int))[-1] for _ in range(95)]
    assert [info["episode"]["l"].tolist() for info in infos if "episode" in info] == [[30, 30]] * 3


def test_training_saving_and_exporting():
    envs = sb3_uwsn.make_batched_env("UWSNTrack-v0", n_envs=4, seed=0)
    model = D3QNPER("MlpPolicy", envs, learning_starts=100, seed=0).learn(300, progress_bar=True)
    model.save("model.zip")
    observations = envs.reset()
    actions = model.predict(observations, deterministic=True)[0]
    assert D3QNPER.load("model.zip").predict(observations, deterministic=True)[0].tolist() == actions.tolist()
    run("export model.zip")
    exported = onnxruntime.InferenceSession("policy.onnx").run(["action"], {"observation": observations})[0]
    assert exported.tolist() == actions.tolist()


def test_the_watch():
    run("demo --env UWSNWatch-v0 --steps 2500 --episodes 2 --set n_steps=300 --out demo")
    assert "Who sleeps when" in Path("demo/report.html").read_text(encoding="utf-8")
    run("export demo/model.zip")
    parallel_api_test(parallel_env(n_nodes=9, n_steps=20), num_cycles=30)


def test_the_demo():
    run("demo --steps 1100 --episodes 3 --set n_steps=10 --out demo")
    assert "d3qn" in Path("demo/report.html").read_text(encoding="utf-8")


def test_a_comparison_with_all_its_files():
    names = "pretrained ga convex rollout nearest"
    run(f"compare {names} --episodes 4 --set n_steps=10 --latex --figures pdf --animation --out out")
    assert pd.read_csv("out/results.csv")["rmse"].between(1, 30).all()
    assert Path("out/episode.gif").exists() and Path("out/figures/scene.pdf").exists()


def test_the_readers_and_a_replay():
    degrees = {"lat": 50 + NODES[:, 1] / 111_230, "lon": NODES[:, 0] / 71_700}
    pd.DataFrame({"name": list("abcdefghi"), **degrees, "depth": 20}).to_csv("nodes.csv", index=False)
    times = pd.date_range("2024-01-01", periods=40, freq="s")
    path = np.column_stack([5 * np.arange(40) - 100, np.full(40, 70)])
    pd.DataFrame({"time": times, "lat": 50 + path[:, 1] / 111_230, "lon": path[:, 0] / 71_700}).to_csv(
        "truth.csv", index=False
    )
    bearings = np.degrees(np.arctan2(*(path[:, None] - NODES).reshape(-1, 2).T)) % 360
    log = {"time": times.repeat(9), "node": list("abcdefghi") * 40, "bearing": bearings}
    pd.DataFrame(log).to_csv("log.csv", index=False)
    run("track log.csv --layout nodes.csv --truth truth.csv --out out")
    assert pd.read_csv("out/track.csv")["error_m"].median() < 5
    assert json.loads(Path("out/track.geojson").read_text())["type"] == "FeatureCollection"


def test_a_zoo_run_its_plot_and_its_tuning():
    tiny = "--algo d3qn_per --env UWSNTrack-v0 -n 200 -params learning_starts:60 n_envs:2"
    run(f"train {tiny}")
    run("compare logs/d3qn_per/UWSNTrack-v0_1 --episodes 2 --frontier none")
    run("zoo-plot train -a d3qn_per -e UWSNTrack-v0 -f logs -w 2 --save curve.png")
    run(f"train {tiny} -optimize --n-trials 2 --n-evaluations 1 --eval-episodes 1 --no-optim-plots")
    assert Path("curve.png").exists() and list(Path("logs/d3qn_per").glob("report_*.csv"))


def test_a_sweep_on_cores_and_on_a_cluster():
    Path("sweep.yaml").write_text(SWEEP)
    run("sweep sweep.yaml --jobs 2 --out cores")
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        run(f"sweep sweep.yaml --cluster {cluster.scheduler_address} --out cluster")
    assert (
        {file.name for file in Path("cores").glob("*.csv")}
        == {file.name for file in Path("cluster").glob("*.csv")}
        != set()
    )
