"""The code that a sweep file may name, and that an edit to any of it runs the cells again."""

import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from stable_baselines3 import DQN, PPO
from typer.testing import CliRunner

from sb3_uwsn import ScenarioError
from sb3_uwsn.cli import app
from sb3_uwsn.sweeps import run_sweep
from sb3_uwsn.sweeps.algorithms import BY_NAME
from sb3_uwsn.sweeps.store import read_record

RULE = "\ndef mine(state): return state.candidates[PART]"
FIRST = "PART = slice(0, 3)"
LATER = "PART = slice(7, 10)"
QUICK = {"n_timesteps": 64, "n_steps": 64, "n_epochs": 1}


def write(files):
    for name, text in files.items():
        Path("study", name).parent.mkdir(parents=True, exist_ok=True)
        Path("study", name).write_text(text)


def sweep(trust=False, **settings):
    write({"sweep.yaml": yaml.safe_dump({"seeds": 1, "episodes": 2, **settings}, sort_keys=False)})
    return run_sweep("study/sweep.yaml", "out", n_jobs=1, trust=trust)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sb3_uwsn.sweeps.results.encode", lambda *_: b"")  # slow, and tested with the axes


@pytest.mark.parametrize(
    ("scheduler", "files", "edited"),
    [
        ("pkg.rules:mine", {"pkg/__init__.py": ""}, "pkg/rules.py"),
        ("pkg.rules:mine", {}, "pkg/rules.py"),
        ("pkg.rules:mine", {"pkg/rules.py": "from . import PART"}, "pkg/__init__.py"),
        ("pkg.sub.rules:mine", {"pkg/sub/rules.py": "from ..choice import *"}, "pkg/choice.py"),
        ("pkg/rules.py:mine", {"pkg/rules.py": "from pkg import choice; PART = choice.PART"}, "pkg/choice.py"),
        ("pkg/rules.py:mine", {"pkg/rules.py": "from choice import PART"}, "pkg/choice.py"),
        ("top.py:mine", {"top.py": "import pkg.rules; PART = pkg.rules.PART"}, "pkg/rules.py"),
        ("top:mine", {"top.py": "import importlib; PART = importlib.import_module('cho' + 'ice').PART"}, "choice.py"),
        (
            "top:mine",
            {"top.py": "import pathlib; exec(pathlib.Path(__file__).with_name('a.txt').read_text())"},
            "a.txt",
        ),
        ("top:mine", {"top.py": "from far import PART"}, "../on_path/far.py"),
        ("far:mine", {}, "../on_path/far.py"),
        ("far:mine", {}, "../site-packages/far/__init__.py"),
    ],
)
def test_an_edit_to_anything_that_a_rule_imports_runs_it_again(scheduler, files, edited, monkeypatch):
    write({name: text + RULE for name, text in (files | {edited: FIRST}).items()})
    for folder in ("on_path", "site-packages"):
        monkeypatch.syspath_prepend(Path(folder).resolve())
    first = sweep(schedulers={"mine": scheduler})
    assert not first.failures
    write({"unrelated/notes.py": "pass"})
    assert sweep(schedulers={"mine": scheduler}).n_reused == 1

    write({edited: LATER + RULE})
    second = sweep(schedulers={"mine": scheduler})
    assert second.n_reused == 0
    assert second.cells["rmse"].item() > first.cells["rmse"].item()


def test_a_file_that_is_no_python_is_refused_and_one_that_lacks_a_package_fails_alone():
    write({"broken.py": "def mine(:", "needy.py": "import only_on_the_cluster"})
    with pytest.raises(ScenarioError, match=r"broken\.py"):
        sweep(schedulers=["dp", "broken:mine"])
    results = sweep(schedulers=["dp", "needy:mine"])
    assert len(results.cells) == 1 and "only_on_the_cluster" in repr(results)


def test_a_module_that_the_caller_imported_before_an_edit_is_not_used(monkeypatch):
    write({"held.py": FIRST + RULE})
    monkeypatch.syspath_prepend(Path("study").resolve())
    import held

    first = sweep(schedulers=["held:mine"]).cells["rmse"].item()
    write({"held.py": LATER + RULE})
    assert sweep(schedulers=["held:mine"]).cells["rmse"].item() > first
    assert sys.modules.pop("held") is held


@pytest.mark.parametrize(
    "path", ["subprocess:Popen", f"{subprocess.__file__}:Popen", "own.py:Popen", "own:subprocess.Popen", "this:s"]
)
@pytest.mark.parametrize("place", ["scheduler", "reward_fn", "algorithm"])
def test_code_that_is_not_the_users_is_refused_before_anything_runs(path, place):
    write({"own.py": "import subprocess\nfrom subprocess import Popen"})
    settings = {"schedulers": {"dp": "dp", "bad": f"{path}:args=touch ran,shell=true"}}
    if place != "scheduler":
        settings = {"schedulers": ["dp"], "algorithms": {"dqn": {place: path}}}
    with pytest.raises(ScenarioError, match="not your own code"):
        sweep(**settings)
    assert not Path("ran").exists() and not Path("out").exists() and "this" not in sys.modules


@pytest.mark.parametrize(
    "hyperparameters",
    [{"policy": "this.Policy"}, {"policy_kwargs": {"activation_fn": "open('ran', 'w')"}}, {"callback": "this.Call"}],
)
def test_no_hyperparameter_is_evaluated_or_imported(hyperparameters):
    assert sweep(algorithms={"ppo": {"hyperparameters": QUICK | hyperparameters}}).failures
    assert not Path("ran").exists() and "this" not in sys.modules


def test_a_pickled_model_needs_trust(monkeypatch):
    Path("study").mkdir()
    DQN("MlpPolicy", "UWSNTrack-v0", buffer_size=1).save("study/dqn.zip")
    with monkeypatch.context() as patch, pytest.raises(ScenarioError, match="--trust"):
        patch.setattr(pickle, "loads", lambda *_: pytest.fail("a pickle was opened"))
        sweep(schedulers=["dp", "dqn.zip"])
    assert not Path("out").exists()
    done = CliRunner().invoke(app, ["sweep", "study/sweep.yaml", "--jobs", "1", "--trust"], catch_exceptions=False)
    assert done.exit_code == 0 and "dqn.zip" in done.output


def test_every_algorithm_for_discrete_actions_trains_by_name():
    small = {"policy_kwargs": {"net_arch": [4]}, "n_timesteps": 60}
    steps = small | {"n_steps": 60, "batch_size": 60}
    given = {"A2C": small, "ppo": steps, "trpo": steps, "ARS": small | {"n_delta": 1}, "RecurrentPPO": steps}
    results = sweep(algorithms={name: {"hyperparameters": values} for name, values in given.items()})
    assert not results.failures
    assert results.curves.groupby("name")["step"].apply(list).tolist() == [[30, 60]] * 5
    assert results.cells["rmse"].nunique() == 5
    assert len(set(BY_NAME.values())) == len(given) + 4  # those with configs are trained in the zoo's tests


def test_an_algorithm_by_import_path_equals_the_one_by_name():
    paths = {"named": "ppo", "colon": "stable_baselines3:PPO", "dots": "stable_baselines3.ppo.PPO"}
    results = sweep(algorithms={name: {"algorithm": path, "hyperparameters": QUICK} for name, path in paths.items()})
    assert len(results.cells) == 3 and results.cells["rmse"].nunique() == 1


def test_a_subclass_starts_from_its_bases_config_and_runs_again_when_edited():
    source = (
        "from stable_baselines3 import DQN\n"
        "class Mine(DQN):\n"
        "    def __init__(self, *args, patience=1, **kwargs):\n"
        "        super().__init__(*args, **kwargs)\n"
        "        self.patience = patience * FACTOR\n"
    )
    mine = {"mine": {"algorithm": "algos.py:Mine", "hyperparameters": {"n_timesteps": 16, "patience": 3}}}
    for factor in (1, 2):
        write({"algos.py": f"FACTOR = {factor}\n{source}"})
        row = sweep(algorithms=mine).cells.iloc[0]
        model = DQN.load(row["model"])
        assert (model.patience, model.gamma) == (3 * factor, 0.2)
    assert read_record(row["record"])["inputs"].popitem()[1] == str(Path("study/algos.py").resolve())


def test_a_model_with_the_users_own_policy_opens_without_the_sweep():
    source = (
        "from stable_baselines3 import ppo\n"
        "class Policy(ppo.MlpPolicy): mark = 7\n"
        "class Mine(ppo.PPO): policy_aliases = {'MlpPolicy': Policy}\n"
    )
    write({"algos.py": source})
    results = sweep(algorithms={"mine": {"algorithm": "algos:Mine", "hyperparameters": QUICK}})
    assert PPO.load(results.cells["model"].item()).policy.mark == 7
