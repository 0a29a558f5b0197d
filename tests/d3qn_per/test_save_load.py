import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.env_util import make_vec_env

from sb3_uwsn.d3qn_per import D3QNPER, D3QNPolicy, load_policy, read_description, save_policy

from .toys import MaskedMaze, Noise, Shelf, small_model, weights

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def saved(tmp_path):
    small_model().learn(24).save(tmp_path / "model")
    return tmp_path / "model.zip"


def replace_member(path, name, content):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()} | {name: content}
    with zipfile.ZipFile(path, "w") as archive:
        for member, data in members.items():
            archive.writestr(member, data)


def test_a_loaded_model_and_buffer_train_exactly_as_the_originals(tmp_path):
    model = small_model(MaskedMaze(), n_steps=2, per_alpha=0.8, loss="mse", learning_rate=0.01).learn(60)
    model.save(tmp_path / "model")
    model.save_replay_buffer(tmp_path / "buffer")
    loaded = D3QNPER.load(tmp_path / "model", env=MaskedMaze(), device="cpu")
    loaded.load_replay_buffer(tmp_path / "buffer")
    loaded.set_logger(model.logger)
    for each in (model, loaded):
        np.random.seed(0)
        each.train(5, 8)
    assert th.equal(weights(loaded), weights(model))
    np.testing.assert_array_equal(loaded.replay_buffer.tree.priorities, model.replay_buffer.tree.priorities)
    assert loaded.learn(20, reset_num_timesteps=False).replay_buffer.pos == 80


def test_beta_resumes_from_a_checkpoint(tmp_path):
    checkpoints = CheckpointCallback(60, str(tmp_path), "run", save_replay_buffer=True)
    small_model(per_beta=0.5, train_freq=20).learn(100, callback=checkpoints)
    model, betas = D3QNPER.load(tmp_path / "run_60_steps", env="CartPole-v1"), []
    model.load_replay_buffer(tmp_path / "run_replay_buffer_60_steps")
    model.learn(40, callback=lambda *_: betas.append(model.replay_buffer.beta) or True, reset_num_timesteps=False)
    np.testing.assert_allclose([*betas[::20], model.replay_buffer.beta], [0.7, 0.9, 1.0])


def test_settings_survive_repeated_saving_with_several_envs():
    env = make_vec_env(Noise, 4)
    model = small_model(env, target_update_interval=400, dueling=False, prioritized=False, n_steps=2)
    expected = model.hyperparameters
    for _ in range(2):
        model.save(file := io.BytesIO())
        model = D3QNPER.load(file, env=env)
    assert model.hyperparameters == read_description(file)["hyperparameters"] == expected
    assert (model.target_update_interval, model.policy.dueling, model.replay_buffer.n_steps) == (400, False, 2)


def test_sb3s_own_policy_files_and_set_parameters(saved, tmp_path):
    model = small_model(seed=1)
    model.set_parameters(str(saved))
    model.policy.save(tmp_path / "policy.pth")
    assert th.equal(weights(D3QNPolicy.load(tmp_path / "policy.pth", "cpu")), weights(load_policy(saved)))


def test_a_folder_of_the_same_name_does_not_hide_the_model(saved):
    saved.with_suffix("").mkdir()
    assert D3QNPER.load(saved.with_suffix("")).num_timesteps == 24


@pytest.mark.parametrize("method", ["save", "save_replay_buffer"])
def test_an_interrupted_save_keeps_the_old_file(method, tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    model, path = small_model(), tmp_path / "file.bin"
    getattr(model, method)(path)
    before = path.read_bytes()
    monkeypatch.setattr("os.fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        getattr(model.learn(24), method)(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        ({"env": make_vec_env("CartPole-v1", 2)}, "n_envs 2"),
        ({"env": Noise()}, "observation_space"),
        ({"prioritized": False}, "UniformReplayBuffer"),
    ],
)
def test_a_buffer_that_does_not_fit_is_refused(other, reason, tmp_path):
    small_model(**other).save_replay_buffer(tmp_path / "buffer")
    model = small_model().learn(8)
    with pytest.raises(ValueError, match=reason):
        model.load_replay_buffer(tmp_path / "buffer")
    assert model.replay_buffer.pos == 8


def test_newer_formats_are_refused(saved):
    replace_member(saved, "d3qn_per.json", json.dumps({"format_version": 4}))
    for load in (D3QNPER.load, load_policy):
        with pytest.raises(ValueError, match="version 4"):
            load(saved)
    buffer = small_model().replay_buffer
    buffer.format_version = 2
    with pytest.raises(ValueError, match="version 2"):
        pickle.loads(pickle.dumps(buffer))


class LeavesATrace:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
def test_load_policy_runs_no_pickled_code(saved, tmp_path):
    replace_member(saved, "data", "SB3's pickled attributes are never read")
    assert load_policy(saved).predict(np.zeros(4))[0] in (0, 1)
    th.save(LeavesATrace(tmp_path / "trace"), file := io.BytesIO())
    replace_member(saved, "policy.pth", file.getvalue())
    with pytest.raises(ValueError, match="damaged"):
        load_policy(saved)
    assert not (tmp_path / "trace").exists()


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(path.read_bytes()[:-300]),
        lambda path: path.write_text("hello"),
        lambda path: DQN("MlpPolicy", "CartPole-v1", buffer_size=1).save(path),
        lambda path: replace_member(path, "policy.pth", ""),
        lambda path: replace_member(path, "d3qn_per.json", "[]"),
        lambda path: replace_member(path, "d3qn_per.json", '{"format_version": 1}'),
    ],
)
def test_a_damaged_or_foreign_file_gets_one_line(saved, damage):
    damage(saved)
    with pytest.raises(ValueError, match=r"^\S+model.zip is damaged, or was not saved by D3QNPER.$"):
        load_policy(saved)


def test_weights_that_do_not_fit_get_one_line(saved):
    with pytest.raises(ValueError, match=r"^The weights in .* do not fit .*Discrete\(3\).$"):
        load_policy(saved, action_space=spaces.Discrete(3))


def test_a_small_policy_file_keeps_metadata_and_fits_other_subset_sizes(tmp_path):
    env, larger = Shelf(6, 2), Shelf(9, 4)
    env.model_metadata = {"scenario": {"nodes": 6}}
    model, full, small = small_model(env).learn(24), tmp_path / "full.zip", tmp_path / "small.zip"
    model.save(full)
    save_policy(model.policy, small, model.metadata)
    assert read_description(full)["metadata"] == read_description(small)["metadata"] == env.model_metadata
    assert small.stat().st_size < full.stat().st_size / 3
    assert load_policy(small).action_space == env.action_space
    policy = load_policy(small, larger.observation_space, larger.action_space)
    action, _ = policy.predict(larger.reset(seed=0)[0])
    assert larger.valid[action]
    assert th.equal(weights(policy), weights(model))
    with pytest.raises(ValueError, match="load_policy"):
        D3QNPER.load(small)


def test_files_of_format_1_still_open():
    expected = json.loads((STORED / "expected_v1.json").read_text())
    model = D3QNPER.load(STORED / "model_v1.zip", env="CartPole-v1", device="cpu")
    for each in (model, load_policy(STORED / "model_v1.zip"), load_policy(STORED / "policy_v1.zip")):
        th.testing.assert_close(each.q_net(th.tensor(expected["observations"])), th.tensor(expected["q_values"]))
    model.load_replay_buffer(STORED / "buffer_v1.pkl")
    assert model.replay_buffer.tree.total == expected["total_priority"]
    assert model.learn(8, reset_num_timesteps=False).num_timesteps == 48
