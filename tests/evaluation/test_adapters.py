import base64
import json
import pickle
import sys
import zipfile
from collections import OrderedDict

import gymnasium as gym
import numpy as np
import pytest
import torch as th
import yaml
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import DQN
from stable_baselines3.common.vec_env import VecNormalize

from sb3_uwsn import D3QNPER, Scenario, Scheduler, compare, make_batched_env, make_scheduler
from sb3_uwsn.errors import InputError
from sb3_uwsn.schedulers import SCHEDULERS
from sb3_uwsn.schedulers.adapters import as_scheduler, remake
from sb3_uwsn.schedulers.learned import Learned

SHORT = Scenario(n_steps=10)
SMALL = {"policy_kwargs": {"net_arch": [8]}, "seed": 0}


def errors(thing, scenario=SHORT, **options):
    return compare({"it": thing}, scenario, n_episodes=3, baseline=None, **options).episodes["rmse"].tolist()


def replayed(replay, act, scenario=SHORT):
    episodes = replay(scenario, compare("dp", SHORT, n_episodes=3).seeds, act)
    return pytest.approx([np.sqrt(np.mean([info["squared"] for info in infos])) for infos in episodes])


def scrambled(model):
    th.manual_seed(0)
    for parameter in model.policy.parameters():
        parameter.data.normal_(0, 0.5)
    return model


def d3qn(env, **policy_kwargs):
    return scrambled(D3QNPER("MlpPolicy", env, buffer_size=200, policy_kwargs={"net_arch": [8], **policy_kwargs}))


def loudest(state):
    return state.candidates[:3]


@pytest.fixture(scope="module")
def shared():
    return d3qn(gym.make("UWSNTrack-v0", scenario=SHORT))


@pytest.fixture
def no_pickle(monkeypatch):
    def refuse(*arguments, **options):
        pytest.fail("pickle was used")

    for name in ("cloudpickle.loads", "pickle.loads", "pickle.load"):
        monkeypatch.setattr(name, refuse)


def test_options_follow_a_name():
    scheduler = as_scheduler("Battery:price=1e-2, exponent=3", SHORT)
    assert (scheduler.price, scheduler.exponent) == (0.01, 3)


@pytest.mark.parametrize("name", SCHEDULERS)
def test_every_built_in_scheduler_can_be_made_again(name):
    scheduler = make_scheduler(name, SHORT)
    assert errors(remake(scheduler, SHORT)) == errors(scheduler)


def test_a_function_wakes_the_nodes_that_it_returns(replay):
    sparse = SHORT.replace(n_nodes=8)  # often fewer than three candidates
    assert errors(loudest, sparse) == replayed(replay, lambda observation, env: 0, sparse)
    assert errors(make_scheduler("greedy", SHORT).select) == errors("greedy")


def test_an_object_sees_one_episode_at_a_time():
    class Counter:
        def reset(self):
            self.steps = 0

        def select(self, state):
            assert state.step == self.steps
            self.steps += 1
            return set(state.candidates[:3].tolist())

    class Subclass(Scheduler):
        select = staticmethod(loudest)

    assert errors(Counter) == errors(Counter()) == errors(Subclass) == errors(loudest)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda state: state.candidates[:4], "should wake 3 of"),
        (lambda state: state.candidates[:2], "should wake 3 of"),
        (lambda state: state.candidates[[0, 0, 1]], "repeated"),
        (lambda state: [*state.candidates[:2], 99], "node 99 is not among"),
        (lambda state: state.levels[:3], "whole numbers"),
        (lambda state: state.levels > 0, "whole numbers"),
        (lambda state: None, "whole numbers"),
        (lambda state, other: [], "one argument"),
        (42, "is no scheduler"),
        ("gredy", "did you mean 'greedy'"),
        ("greedy:prize=1", "prize"),
        ("greedy:price=", "key=value"),
        ("no_such_module:rule", "cannot import"),
        ("sb3_uwsn.schedulers.simple:Rule", "simple has no 'Rule'"),
        ("rules.py", "say which function"),
        ("missing.zip", "no such model file"),
    ],
)
def test_a_bad_scheduler_is_told_why(rule, message):
    with pytest.raises(ValueError, match=message):
        errors(rule)


def test_import_paths(tmp_path, monkeypatch):
    (tmp_path / "my_rules.py").write_text(
        "from dataclasses import dataclass\n@dataclass\nclass From:\n  first: int = 5\n"
        "  def select(self, state): return state.candidates[self.first:][:3]\nrule = From(0).select"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", sys.path.copy())
    assert errors("my_rules:rule") == errors(f"{tmp_path}/my_rules.py:From:first=0") == errors(loudest)


@pytest.mark.parametrize("other", [{"n_nodes": 100, "n_candidates": 12, "cluster_size": 4}, {"field_size": 500}])
def test_a_scheduler_of_another_scenario_is_made_again_or_refused(other):
    class Mine(Scheduler):
        select = staticmethod(loudest)

    assert errors(make_scheduler("greedy", Scenario(**other), price=0.2)) == errors("greedy:price=0.2")
    with pytest.raises(ValueError, match=next(iter(other))):
        errors(Mine(Scenario(**other)))


@pytest.mark.parametrize("kind", ["nodes", "health", "paper"])
def test_a_model_gets_the_observation_that_it_was_trained_on(replay, kind):
    own = SHORT.replace(observation=kind)
    model = scrambled(DQN("MlpPolicy", gym.make("UWSNTrack-v0", scenario=own), buffer_size=10, **SMALL))
    expected = replayed(replay, lambda observation, env: model.predict(observation, deterministic=True)[0], own)
    assert errors(model) == expected
    assert errors(model.policy, SHORT.replace(observation="paper")) == expected


def test_masks_reach_a_model_that_takes_them(replay):
    sparse = SHORT.replace(n_nodes=8)
    model = scrambled(MaskablePPO("MlpPolicy", gym.make("UWSNTrack-v0", scenario=sparse), **SMALL))

    def act(observation, env):
        return model.predict(observation, deterministic=True, action_masks=env.action_masks())[0]

    assert errors(model, sparse) == replayed(replay, act, sparse)


def test_a_recurrent_model_keeps_its_memory_for_an_episode(replay):
    model = scrambled(RecurrentPPO("MlpLstmPolicy", "UWSNTrack-v0", n_steps=8, policy_kwargs={"lstm_hidden_size": 8}))
    memory = [None]

    def act(observation, env):
        action, memory[0] = model.predict(observation, memory[0] if env.state.step else None, deterministic=True)
        return action

    assert errors(model) == replayed(replay, act)


def test_shared_weights_act_as_the_model_does_and_fit_any_size(replay, shared):
    assert isinstance(as_scheduler(shared, SHORT), Learned)
    assert errors(shared) == replayed(
        replay, lambda observation, env: shared.predict(observation, deterministic=True)[0]
    )
    results = compare({"d3qn": shared}, SHORT, n_episodes=2, n_candidates=6, cluster_size=2, sweep=True)
    assert results.summary.loc["d3qn", "members"] == 2
    assert results.frontier.loc["d3qn", "energy"].nunique() > 1


def test_a_shipped_policy_keeps_its_weights_in_another_scenario():
    tracking = make_scheduler("pretrained", SHORT)
    moved = as_scheduler(tracking, "UWSNLifetime-v0")
    assert all(map(th.equal, tracking.network.parameters(), moved.network.parameters()))


def test_our_file_opens_without_pickle(shared, tmp_path, no_pickle, caplog):
    shared.save(tmp_path / "model.zip")
    assert errors(tmp_path / "model.zip") == errors(str(tmp_path / "model")) == errors(tmp_path) == errors(shared)
    assert not caplog.messages


def test_our_file_without_its_description_is_not_unpickled(shared, tmp_path, no_pickle):
    DQN.save(shared, tmp_path / "model.zip")
    with pytest.raises(ValueError, match="damaged"):
        errors(tmp_path / "model.zip")


def zoo_run(folder, make_model, protocol=4):
    venv = VecNormalize(make_batched_env(n_envs=4, seed=0, scenario=SHORT), clip_obs=2.0)
    venv.reset()
    model = make_model(venv)
    (folder / "UWSNTrack-v0").mkdir()
    (folder / "UWSNTrack-v0/config.yml").write_text(yaml.dump(OrderedDict(normalize=True, policy="MlpPolicy")))
    (folder / "UWSNTrack-v0/vecnormalize.pkl").write_bytes(pickle.dumps(venv, protocol))
    model.save(folder / "UWSNTrack-v0.zip")
    return model, lambda observation, env: model.predict(venv.normalize_obs(observation), deterministic=True)[0]


@pytest.mark.parametrize("protocol", [4, 5])
def test_a_zoo_run_keeps_its_normalisation_and_is_unpickled_only_if_trusted(replay, tmp_path, protocol):
    model, act = zoo_run(tmp_path, lambda venv: scrambled(DQN("MlpPolicy", venv, buffer_size=10, **SMALL)), protocol)
    expected = replayed(replay, act)
    with pytest.raises(InputError, match="--trust"):
        errors(tmp_path)
    assert errors(tmp_path, trust=True) == expected
    assert errors(model) == expected
    assert errors(tmp_path / "UWSNTrack-v0.zip", trust=True) == expected
    assert errors(model.policy) != expected

    (tmp_path / "UWSNTrack-v0/vecnormalize.pkl").unlink()
    with pytest.raises(ValueError, match=r"vecnormalize\.pkl is missing"):
        errors(tmp_path, trust=True)


class Touch:
    """Makes a file when it is unpickled."""

    def __init__(self, file):
        self.file = str(file)

    def __reduce__(self):
        return open, (self.file, "w")


@pytest.mark.parametrize("claim", ["nothing", "per_alpha", "our module", "description", "custom part", "no archive"])
@pytest.mark.parametrize("name", ["model.zip", "model.onnx", "model"])
def test_no_file_is_unpickled_without_trust_whatever_it_claims(shared, tmp_path, claim, name):
    shared.save(tmp_path / "real.zip")
    description = json.loads(zipfile.ZipFile(tmp_path / "real.zip").read("d3qn_per.json"))
    payload = pickle.dumps(Touch(tmp_path / "ran"), protocol=2)
    module = "sb3_uwsn.d3qn_per" if claim == "our module" else "stable_baselines3"
    data = {"policy_class": {":serialized:": base64.b64encode(payload).decode(), "__module__": module}}
    with zipfile.ZipFile(tmp_path / name, "w") as archive:
        archive.writestr("data", json.dumps(data | ({"per_alpha": 0.6} if claim == "per_alpha" else {})))
        archive.writestr("policy.pth", payload)
        if claim in ("description", "custom part"):
            extra = {"custom_part": "activation"} if claim == "custom part" else {}
            archive.writestr("d3qn_per.json", json.dumps(description | extra))
    if claim == "no archive":
        (tmp_path / name).write_bytes(payload)
    with pytest.raises(InputError, match=r"--trust|damaged"):
        as_scheduler(tmp_path / name, SHORT)
    assert not (tmp_path / "ran").exists()


def test_our_model_with_a_custom_part_opens_if_trusted(tmp_path):
    model = d3qn(gym.make("UWSNTrack-v0", scenario=SHORT), activation_fn=th.nn.Tanhshrink)
    model.save(tmp_path / "model.zip")
    with pytest.raises(InputError, match="--trust"):
        errors(tmp_path / "model.zip")
    assert errors(tmp_path / "model.zip", trust=True) == errors(model)


def test_statistics_are_read_without_running_what_they_name(shared, tmp_path):
    zoo_run(tmp_path, lambda venv: shared)
    (tmp_path / "UWSNTrack-v0/vecnormalize.pkl").write_bytes(pickle.dumps(Touch(tmp_path / "ran")))
    with pytest.raises(ValueError, match="damaged"):
        errors(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_files_that_cannot_serve_get_one_line(shared, tmp_path):
    shared.save(tmp_path / "whole.zip")
    (tmp_path / "cut.zip").write_bytes((tmp_path / "whole.zip").read_bytes()[:2000])
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        archive.writestr("data", "[]")
    D3QNPER("MlpPolicy", "CartPole-v1", buffer_size=10).save(tmp_path / "pole.zip")
    d3qn(gym.make("UWSNTrack-v0", cluster_size=7, step_time=2), shared_weights=False).save(tmp_path / "seven.zip")
    reasons = {"cut": "damaged", "photos": "not a model", "pole": "does not fit", "seven": "does not fit"}
    for name, reason in reasons.items():  # 7 of 10 has as many actions as 3 of 10
        with pytest.raises(ValueError, match=rf"\A.*{name}\.zip.*{reason}.*\Z"):
            errors(tmp_path / f"{name}.zip")
