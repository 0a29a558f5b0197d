import json

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from typer.testing import CliRunner

from sb3_uwsn import D3QNPER, make_batched_env, make_scheduler
from sb3_uwsn.cli import app
from sb3_uwsn.integrations.onnx import describe

onnxruntime = pytest.importorskip("onnxruntime")


def export(*arguments):
    CliRunner().invoke(app, ["export", *map(str, arguments)], catch_exceptions=False)


def test_the_runtime_picks_the_shipped_policys_action_on_10000_observations(tmp_path):
    export("pretrained", "--set", "n_candidates=8", "--out", path := tmp_path / "policy.onnx")
    envs = make_batched_env("UWSNTrack-v0", n_envs=500, seed=0, n_candidates=8, n_nodes=24)
    policy, batch, steps = make_scheduler("pretrained", envs), envs.reset(), []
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
    with pytest.raises(ValueError, match="not saved by D3QNPER"):
        export(tmp_path / "model.zip", "--out", tmp_path / "policy.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["model.zip"]
