"""Without --trust no file runs code: no pickle is opened, and no Python in a YAML file or a study is evaluated."""

import base64
import json
import pickle
import shutil
import sys
import zipfile
from pathlib import Path

import cloudpickle
import optuna
import pytest
import rl_zoo3
import torch as th
import yaml
from typer.testing import CliRunner

from sb3_uwsn import D3QNPER
from sb3_uwsn.cli import app
from sb3_uwsn.errors import InputError
from sb3_uwsn.integrations.zoo_trust import check_entry

RUN = Path("logs/d3qn_per/CartPole-v1_1")
MODEL = RUN / "CartPole-v1.zip"
TRAIN = "train --env CartPole-v1 -n 64 --eval-freq -1 --seed 1"
ENJOY = "enjoy --env CartPole-v1 --no-render -n 100"
TOUCH = "open('ran', 'w').close()"


class Touch:
    """Unpickling it makes the file `ran`."""

    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def run(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def refused(line):
    with pytest.raises(InputError, match="--trust"):
        run(line)
    assert not Path("ran").exists()


def write_config(**entry):
    entry = {"policy": "MlpPolicy", "n_timesteps": 64, "learning_starts": 16} | entry
    Path("own.yml").write_text(yaml.safe_dump({"CartPole-v1": entry}))


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_pickle(monkeypatch):
    def forbid():
        for module, name in ((pickle, "load"), (pickle, "loads"), (cloudpickle, "loads")):
            monkeypatch.setattr(module, name, lambda *_, **__: pytest.fail("a pickle was opened"))

    return forbid


def test_our_own_run_is_watched_without_pickle_as_sb3s_loader_shows_it(no_pickle):
    write_config(normalize="dict(norm_reward=False)", policy_kwargs="dict(activation_fn=nn.Tanh, net_arch=[8] * 2)")
    run(f"{TRAIN} -conf own.yml --env-kwargs max_episode_steps:40 -params policy_kwargs:dict(activation_fn=nn.ELU)")
    trusted = run(f"{ENJOY} --trust")
    no_pickle()
    assert "Episodes" in trusted
    assert run(ENJOY).partition("Episode Reward")[2] == trusted.partition("Episode Reward")[2]


def test_training_goes_on_without_pickle_as_it_does_with_it():
    write_config(policy_kwargs="dict(activation_fn=nn.Tanh, net_arch=[8])", learning_rate="lin_0.01", gamma=0.3)
    run(f"{TRAIN} -conf own.yml")
    write_config(batch_size=8)
    run(f"{TRAIN} -conf own.yml -i {MODEL} --trust")
    with zipfile.ZipFile(MODEL) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    trap = {"trap": {":serialized:": base64.b64encode(pickle.dumps(Touch())).decode()}}
    members["data"] = json.dumps(json.loads(members["data"]) | trap)
    with zipfile.ZipFile(MODEL, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)

    run(f"{TRAIN} -conf own.yml -i {MODEL}")
    run(f"{ENJOY} --exp-id 1")
    assert not Path("ran").exists()
    trusted, plain = (D3QNPER.load(RUN.with_name(f"CartPole-v1_{n}") / MODEL.name) for n in (2, 3))
    assert (plain.gamma, plain.batch_size, plain.lr_schedule(0.5)) == (0.3, 8, 0.005)
    th.testing.assert_close(plain.get_parameters()["policy"], trusted.get_parameters()["policy"], rtol=0, atol=0)


def test_another_algorithms_model_needs_trust():
    run(f"{TRAIN} --algo dqn")
    refused(f"{ENJOY} --algo dqn")
    refused(f"{TRAIN} --algo dqn -i logs/dqn/CartPole-v1_1/CartPole-v1.zip")
    shutil.copytree("logs/dqn", "logs/d3qn_per")
    with pytest.raises(InputError, match="not saved by D3QNPER"):
        run(ENJOY)


@pytest.mark.parametrize("name", ["replay_buffer.pkl", "CartPole-v1/vecnormalize.pkl"])
def test_a_pickle_beside_a_model_needs_trust(name):
    run(TRAIN)
    (RUN / name).write_bytes(pickle.dumps(Touch()))
    refused(f"{TRAIN} -i {MODEL}")
    assert len(list(RUN.parent.iterdir())) == 1


def test_statistics_in_the_working_folder_are_not_unpickled():
    Path("CartPole-v1").mkdir()
    Path("CartPole-v1/vecnormalize.pkl").write_bytes(pickle.dumps(Touch()))
    refused(TRAIN)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("config.yml", f'x: !!python/object/apply:builtins.exec ["{TOUCH}"]'),
        ("args.yml", f'env_kwargs: !!python/object/apply:builtins.exec ["{TOUCH}"]'),
        ("config.yml", f'normalize: "{TOUCH}"'),
        ("config.yml", "env_wrapper: [{subprocess.Popen: {}}]"),
    ],
)
def test_code_in_a_runs_yaml_needs_trust(name, text):
    run(TRAIN)
    (RUN / "CartPole-v1/vecnormalize.pkl").write_bytes(pickle.dumps(Touch()))
    (RUN / "CartPole-v1" / name).write_text(text)
    refused(ENJOY)


@pytest.mark.parametrize(
    "entry",
    [
        *({key: TOUCH} for key in ("policy_kwargs", "normalize", "monitor_kwargs", "replay_buffer_class")),
        {"replay_buffer_kwargs": f"dict(a=[{TOUCH}])"},
        {"policy_kwargs": "dict(activation_fn=th.load)"},
        {"policy_kwargs": "dict(a=nn.Module.__init__.__globals__)"},
        {"callback": [{"subprocess.Popen": {"args": "touch ran", "shell": True}}]},
        {"callback": {"stable_baselines3.common.save_util.load_from_pkl": {"path": "trap.pkl"}}},
        {"env_wrapper": "this.Wrapper"},
        {"vec_env_wrapper": "this.Wrapper"},
        {"policy": "this.Policy"},
    ],
    ids=str,
)
def test_code_in_a_config_needs_trust(entry):
    write_config(**entry)
    refused(f"{TRAIN} -conf own.yml")
    assert "this" not in sys.modules and not Path("logs").exists()


def test_a_trusted_config_runs_its_code():
    write_config(policy_kwargs=f"{TOUCH} or dict()")
    run(f"{TRAIN} -conf own.yml --trust")
    assert Path("ran").exists()


def test_a_config_may_name_sb3s_parts_and_the_users_own():
    Path("my_wrappers.py").write_text("import gymnasium\nclass Mine(gymnasium.Wrapper): pass")
    wrappers = ["my_wrappers.Mine", {"gymnasium.wrappers.TimeLimit": {"max_episode_steps": 5}}]
    write_config(env_wrapper=wrappers, callback="rl_zoo3.callbacks.RawStatisticsCallback")
    run(f"{TRAIN} -conf own.yml -tb board")
    assert "Mean episode length: 5.00" in run(ENJOY)


def test_the_python_in_the_zoos_own_configs_is_plain():
    files = sorted(Path(rl_zoo3.__file__).with_name("hyperparams").glob("*.yml"))
    entries = [entry for file in files for entry in yaml.safe_load(file.read_bytes()).values()]
    assert len(entries) > 100
    for entry in entries:
        check_entry({key: value for key, value in entry.items() if key != "env_wrapper"}, "the zoo")


def test_code_in_a_study_needs_trust():
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend("study.log"))
    params = {"one_minus_gamma": 0.5, "width": 8, "normalize": TOUCH}
    kinds = {name: optuna.distributions.CategoricalDistribution([value]) for name, value in params.items()}
    trial = optuna.create_trial(params=params, distributions=kinds, value=0)
    optuna.create_study(storage=storage, study_name="s").add_trial(trial)
    refused("train --storage study.log --study-name s --trial-id 0")


def test_a_plot_from_a_pickle_needs_trust():
    Path("table.pkl").write_bytes(pickle.dumps(Touch()))
    refused("zoo-plot from-file -i table")
