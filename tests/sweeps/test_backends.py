"""The same numbers in this process, on local cores and on a Dask cluster, and no loss when a process is killed."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import psutil
import pytest
from distributed import LocalCluster

from sb3_uwsn.sweeps import run_sweep, runner

RULES = """
import os, signal, time
from pathlib import Path

def loudest(state):
    return state.candidates[:3]

def crash(state):
    os._exit(3)

def kill_once(state):
    '''Kills whom the file `victim` names, if it is there: this process, or the Dask worker that started it.'''
    try:
        Path(FOLDER, "victim").rename(taken := Path(FOLDER, "taken"))
    except FileNotFoundError:
        return loudest(state)
    os.kill(os.getppid() if taken.read_text() == "worker" else os.getpid(), signal.SIGKILL)
    time.sleep(60)

def wait(state):
    Path(FOLDER, "started").touch()
    while Path(FOLDER, "hold").exists():
        time.sleep(0.05)
    return loudest(state)
"""
SWEEP = """
seeds: [3]
episodes: 4
scenarios: {site: {layout: nodes.csv, tracks: tracks.csv}}
schedulers: [random, ga, "rules.py:kill_once"]
algorithms:
  d3qn_per: {hyperparameters: {n_timesteps: 120, n_envs: 2, learning_starts: 60}}
"""
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}


def write_inputs(folder):
    nodes = "".join(f"{150 * (i % 4)},{150 * (i // 4)}\n" for i in range(16))
    fixes = "".join(f"v{v},{t},{20 + 4 * t},{100 * v + t}\n" for v in range(4) for t in range(0, 100, 5))
    (folder / "nodes.csv").write_text(f"x,y\n{nodes}")
    (folder / "tracks.csv").write_text(f"name,time,x,y\n{fixes}")
    (folder / "rules.py").write_text(f"FOLDER = {str(folder)!r}\n{RULES}")
    (folder / "sweep.yaml").write_text(SWEEP)
    return folder / "sweep.yaml"


def assert_same_numbers(results, expected):
    assert not results.failures and len(results.cells) == 4
    timings_and_paths = ["decision_time", "seconds", "model", "record"]
    tables = [each.cells.drop(columns=timings_and_paths) for each in (results, expected)]
    pd.testing.assert_frame_equal(*tables, check_exact=True)
    pd.testing.assert_frame_equal(results.curves, expected.curves, check_exact=True)
    assert all(Path(model).is_file() for model in results.cells["model"].dropna())


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serial")
    return run_sweep(write_inputs(folder), folder / "out", n_jobs=1)


def test_local_cores_give_the_serial_numbers_though_a_process_is_killed_and_python_greets(
    serial, tmp_path, monkeypatch, capsys
):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("print('Welcome', flush=True); print('aboard', end='', flush=True)")
    monkeypatch.syspath_prepend(tmp_path / "site")
    (tmp_path / "victim").write_text("process")
    assert_same_numbers(run_sweep(write_inputs(tmp_path), tmp_path / "out", n_jobs=2), serial)
    assert "Welcome\naboard" in capsys.readouterr().err
    assert (tmp_path / "taken").exists()


def test_a_cluster_gives_the_serial_numbers_without_the_files_and_though_a_worker_is_killed(
    serial, tmp_path, monkeypatch
):
    def start_without_files(*arguments, start=runner._start):
        for name in ("nodes.csv", "tracks.csv", "rules.py"):
            (tmp_path / name).unlink()
        return start(*arguments)

    monkeypatch.setattr(runner, "_start", start_without_files)
    (tmp_path / "victim").write_text("worker")
    with LocalCluster(n_workers=2, threads_per_worker=1, local_directory=tmp_path / "dask", **LOOPBACK) as cluster:
        results = run_sweep(write_inputs(tmp_path), tmp_path / "out", cluster=cluster.scheduler_address)
        assert not [name for name in cluster.scheduler.worker_plugins if "sb3_uwsn" in name]
    assert_same_numbers(results, serial)
    assert (tmp_path / "taken").exists()


def test_a_worker_that_joins_late_takes_over_from_one_that_leaves(tmp_path):
    sweep, hold = write_inputs(tmp_path), tmp_path / "hold"
    sweep.write_text("{seeds: 1, episodes: 2, schedulers: ['rules:wait']}")
    hold.touch()
    options = LOOPBACK | {"processes": False, "protocol": "tcp", "local_directory": tmp_path / "dask"}
    with ThreadPoolExecutor() as thread, LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        running = thread.submit(run_sweep, sweep, tmp_path / "out", cluster=cluster.scheduler_address)
        wait_until(lambda: (tmp_path / "started").exists() or running.done())
        cluster.sync(cluster.workers[0].close)
        hold.unlink()
        cluster.scale(2)
        assert len(running.result(timeout=300).cells) == 1


def test_a_crashing_cell_fails_alone_and_killing_the_command_loses_no_finished_cell(tmp_path):
    sweep, cells, hold = write_inputs(tmp_path), tmp_path / "out" / "cells", tmp_path / "hold"
    sweep.write_text("{seeds: 1, episodes: 2, schedulers: ['rules:crash', 'rules:loudest', 'rules:wait']}")
    hold.touch()
    line = [sys.executable, "-m", "sb3_uwsn", "sweep", sweep, "--out", cells.parent, "--jobs", "2"]
    with subprocess.Popen(line) as command:
        try:
            wait_until(lambda: command.poll() is not None or (any(cells.glob("*.json")) and any(cells.glob("*.txt"))))
            workers = psutil.Process(command.pid).children()
        finally:
            command.kill()
    assert "exited (3)" in next(cells.glob("*.error.txt")).read_text()

    def is_gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert workers
    wait_until(lambda: all(map(is_gone, workers)))
    hold.unlink()
    sweep.write_text(sweep.read_text().replace("'rules:crash', ", ""))
    resumed = run_sweep(sweep, cells.parent, n_jobs=1)
    assert (resumed.n_reused, len(resumed.cells)) == (1, 2)
