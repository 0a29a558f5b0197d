import json

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from typer.testing import CliRunner

from sb3_uwsn import D3QNPER, make_batched_env
from sb3_uwsn.cli import app
from sb3_uwsn.d3qn_per import load_policy
from sb3_uwsn.integrations.onnx import describe, export_onnx
from sb3_uwsn.schedulers.learned import WEIGHTS, Learned
from sb3_uwsn.subsets import MemberListSpace

from ..policies.tasks import Parcel

onnxruntime = pytest.importorskip("onnxruntime")


def export(*arguments):
    CliRunner().invoke(app, ["export", *map(str, arguments)], catch_exceptions=False)


def test_the_runtime_picks_the_shipped_policys_action_on_10000_observations(tmp_path):
    export("pretrained", "--set", "n_candidates=8", "--out", path := tmp_path / "policy.onnx")
    envs = make_batched_env("UWSNTrack-v0", n_envs=500, seed=0, n_candidates=8, n_nodes=24)
    policy, batch, steps = Learned(envs, load_policy(WEIGHTS / "track").q_net), envs.reset(), []
    for _ in range(20):
        steps.append((batch, policy.predict(batch)[0], np.array(envs.env_method("action_masks"))))
        batch = envs.step(steps[-1][1])[0]
    observations, expected, masks = map(np.concatenate, zip(*steps, strict=True))
    assert 0.1 < masks.all(1).mean() < 0.9

    session = onnxruntime.InferenceSession(path)
    actions, values, places, valid = session.run(None, {"observation": observations})
    rows = np.arange(10_000)
    np.testing.assert_array_equal(valid, masks)
    np.testing.assert_array_equal(places, envs.action_space.table[actions])
    assert masks[rows, actions].all() and np.mean(actions == expected) > 0.999
    np.testing.assert_allclose(values[rows, actions], values[rows, expected], atol=1e-4)  # any other is a tie
    assert session.run(["action"], {"observation": observations[:1]})[0] == actions[:1]

    description = json.loads(path.with_suffix(".json").read_text())
    assert description == json.loads(session.get_modelmeta().custom_metadata_map["sb3_uwsn"])
    assert description["format_version"] == 1 and "normalization" not in description
    assert b"site-packages" not in path.read_bytes()
    with pytest.raises(ValueError, match="--overwrite"):
        export("pretrained", "--out", path)


def test_a_model_of_another_environment_takes_its_mask_as_an_input(tmp_path):
    model = D3QNPER("MlpPolicy", "CartPole-v1", buffer_size=10, seed=0)
    model.save(tmp_path / "model.zip")
    export(tmp_path / "model.zip", "--out", tmp_path / "policy.onnx")
    generator = np.random.default_rng(0)
    observations = generator.normal(size=(300, 4)).astype(np.float32)
    masks = generator.choice([[True, True], [True, False], [False, True]], 300)
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    actions, values = session.run(None, {"observation": observations, "mask": masks})
    np.testing.assert_array_equal(actions, model.predict(observations, deterministic=True, action_masks=masks)[0])
    np.testing.assert_allclose(values, model.q_net(th.from_numpy(observations)).detach(), atol=1e-5)


@pytest.mark.parametrize("source", ["run folder", "zip in it", "model"])
def test_the_statistics_of_vec_normalize_are_in_the_graph(tmp_path, source):
    envs = VecNormalize(make_vec_env("CartPole-v1", seed=0), clip_obs=3.0)
    model = D3QNPER("MlpPolicy", envs, buffer_size=300, learning_starts=300, seed=0).learn(200)
    settings = tmp_path / "CartPole-v1_1" / "CartPole-v1"
    settings.mkdir(parents=True)
    (settings / "config.yml").write_text("normalize: true")
    envs.save(settings / "vecnormalize.pkl")
    model.save(settings.with_suffix(".zip"))
    path = tmp_path / "policy.onnx"
    if source == "model":
        export_onnx(model, path)
    else:
        export(settings.parent if source == "run folder" else settings.with_suffix(".zip"), "--out", path)

    observations = np.random.default_rng(0).normal(0, 0.3, (300, 4)).astype(np.float32)
    normalized = envs.normalize_obs(observations)
    assert np.abs(normalized).max() == 3
    session = onnxruntime.InferenceSession(path)
    values = session.run(["q_values"], {"observation": observations, "mask": np.ones((300, 2), bool)})[0]
    np.testing.assert_allclose(values, model.q_net(th.from_numpy(normalized)).detach(), atol=1e-5)
    assert "normalization" in json.loads(session.get_modelmeta().custom_metadata_map["sb3_uwsn"])


@pytest.mark.parametrize("settings", [{}, {"observation": "health", "dimensions": 3}, {"observation": "paper"}])
def test_every_column_is_named(settings):
    env = gym.make("UWSNTrack-v0", **settings)
    columns = describe(D3QNPER("MlpPolicy", env, buffer_size=10).policy)["inputs"]["observation"]["columns"]
    named, state = dict(zip(columns, env.reset(seed=0)[0], strict=True)), env.unwrapped.state
    if "elapsed" in named:
        assert named["elapsed"] == 0
    else:
        offset = state.node_positions[state.candidates[1]] - (*state.estimate, 20)[:3]
        assert named["candidate_1.range"] == pytest.approx(np.linalg.norm(offset) / 350)
        assert named["time_left"] == 1
        assert named["prior_xx"] == pytest.approx(1 / state.dimensions)


def test_a_foreign_file_is_refused(tmp_path):
    (tmp_path / "model.zip").write_text("no model")
    with pytest.raises(ValueError, match="damaged, or is not a model"):
        export(tmp_path / "model.zip", "--out", tmp_path / "policy.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["model.zip"]


def test_the_search_is_part_of_the_graph_where_actions_are_lists(tmp_path):
    envs = make_vec_env(lambda: Parcel(9, (0, 2), MemberListSpace), 40, seed=0)
    model = D3QNPER("MlpPolicy", envs, learning_starts=40, policy_kwargs={"net_arch": [8]}, seed=0).learn(120)
    description = export_onnx(model, tmp_path / "policy.onnx")
    observations = envs.reset()
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    actions, _, places, masks = session.run(None, {"observation": observations})
    assert list(description["outputs"]) == ["action", "q_value", "places", "mask"]
    assert np.mean(actions == model.predict(observations, deterministic=True)[0]) > 0.95  # any other is a tie
    np.testing.assert_array_equal(places, np.where(actions == 9, -1, actions))
    np.testing.assert_array_equal(masks, envs.env_method("action_masks"))
