"""D3QNPER on a team, and the watch's other interfaces for learners."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch as th
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal
from pettingzoo.test import parallel_api_test, parallel_seed_test
from sb3_contrib import MaskablePPO
from stable_baselines3.common.buffers import ReplayBuffer

from sb3_uwsn import D3QNPER, InputError, compare, make_batched_env
from sb3_uwsn.d3qn_per import load_policy
from sb3_uwsn.d3qn_per.team_buffer import TeamReplayBuffer
from sb3_uwsn.envs.watch.each_node import EachNode
from sb3_uwsn.integrations.onnx import export_onnx
from sb3_uwsn.integrations.pettingzoo import parallel_env
from sb3_uwsn.policies.team import draw
from sb3_uwsn.scenario.presets import WATCH_ID
from sb3_uwsn.teams import PRICE_WINDOW, PriceControl, TeamSpace

SMALL = {"n_nodes": 16, "field_size": 600, "n_steps": 200, "watch": {"quiet_time": 40}}


def test_a_transition_runs_from_one_decision_to_the_next():
    generator = np.random.default_rng(0)
    n_steps, gamma = 60, 0.9
    rows = generator.random((n_steps + 1, 2, 3, 2), np.float32)
    rows[..., 0] = generator.random(rows.shape[:3]) < 0.3
    choices = generator.integers(4, size=(n_steps, 2, 3))
    costs = generator.random((n_steps, 2, 3, 2))
    bonuses = generator.random((n_steps, 2))
    ends = {20: "truncated", 40: "terminated"}  # in the first environment
    buffer = TeamReplayBuffer(1000, spaces.Box(0, 1, (6,)), TeamSpace(3, 2, [0] * 4), "cpu", n_envs=2, gamma=gamma)
    for t in range(n_steps):
        infos = [{"agent_costs": costs[t, env], "penalty": 5.0} for env in range(2)]
        infos[0]["TimeLimit.truncated"] = ends.get(t) == "truncated"
        rewards = bonuses[t] - costs[t, ..., 0].sum(1) - 5
        observations = rows[t].reshape(2, 6), rows[t + 1].reshape(2, 6)
        buffer.add(*observations, choices[t], rewards, np.array([t in ends, False]), infos)

    expected = []
    for start, env, agent in np.argwhere(rows[:-1, ..., 0]):
        returns = np.zeros(2)
        for t in range(start, n_steps):
            returns += gamma ** (t - start) * (-3 * costs[t, env, agent] + [bonuses[t, env], 0])
            end = ends.get(t) if env == 0 else None
            if rows[t + 1, env, agent, 0] or end == "terminated":
                discount = 0 if end == "terminated" else gamma ** (t - start + 1)
                ends_of_it = rows[start, env, agent, 1], rows[t + 1, env, agent, 1]
                expected.append([*ends_of_it, choices[start, env, agent], *returns, discount])
            if rows[t + 1, env, agent, 0] or end:
                break
    batch = buffer.sample(5000)
    found = th.cat(
        [batch.observations[:, 1:], batch.next_observations[:, 1:], batch.actions, batch.rewards, batch.discounts], 1
    )
    assert_allclose(np.unique(found.numpy(), axis=0), sorted(expected), rtol=1e-5)
    assert_array_equal(batch.dones, batch.discounts == 0)


def test_the_price_settles_where_the_penalty_meets_its_allowance():
    control = PriceControl()
    price = 1.0
    for _ in range(400):
        control.note([{"penalty": 3 / price, "penalty_allowance": 1.0}] + [{}] * (PRICE_WINDOW // 10))
        price = control.adjusted(price)
    assert 2 < price <= 3


def test_dice_draw_from_the_softmax_of_the_valid_choices():
    dice = th.linspace(-1, 1, 10_001)
    logits = th.tensor([9.0, 0.0, 1.0, 2.0, 9.0]).expand(len(dice), -1)
    choices = draw(logits, th.tensor([False, True, True, True, False]), dice)
    assert_allclose(np.bincount(choices, minlength=5) / len(dice), [0, *logits[0, 1:4].softmax(0), 0], atol=1e-3)


class Chores(gym.Env):
    """A team with nothing of the sea. Each agent sees a number, and should work just if that is above one half."""

    action_space = TeamSpace(5, 2, [0, 0])
    observation_space = spaces.Box(0, 1, (10,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.look(), {}

    def look(self):
        self.needs = self.np_random.random(5, np.float32)
        return np.column_stack([np.ones(5, np.float32), self.needs]).ravel()

    def step(self, action):
        costs = np.column_stack([0.5 * action, self.needs * (1 - action)]) / 5
        return self.look(), -costs.sum(), True, False, {"agent_costs": costs, "penalty": costs[:, 1].sum()}


@pytest.mark.parametrize("options", [{}, {"double_q": False, "dueling": False, "prioritized": False}])
def test_a_team_of_the_users_own_learns_both_parts_of_its_values(options):
    model = D3QNPER("MlpPolicy", Chores(), n_steps=1, seed=0, exploration_final_eps=0.5, **options).learn(1500)
    rows = th.tensor([[1, 0.2], [1, 0.8]])
    expected = [[[0, -0.5], [-0.2, 0]], [[0, -0.5], [-0.8, 0]]]
    assert_allclose(model.q_net(rows, in_parts=True).detach(), expected, atol=0.05)
    observation = rows[[0, 1, 1, 0, 1]].flatten().numpy()
    assert model.predict(observation, deterministic=True)[0].tolist() == [0, 1, 1, 0, 1]


@pytest.fixture(scope="module")
def model():
    env = make_batched_env(WATCH_ID, 32, **SMALL)
    return D3QNPER("MlpPolicy", env, seed=0, batch_size=256, buffer_size=100_000).learn(40_000)


def test_it_learns_to_hold_targets_on_less_power_than_listening(model):
    schedulers = {"d3qn": model, "awake": "awake:limit=-0.9"}
    summary = compare(schedulers, WATCH_ID, 20, equal_terms=False, **SMALL).summary
    assert summary["held"]["d3qn"] > 0.85 and summary["listening"]["d3qn"] < 0.6 * summary["listening"]["awake"]
    assert model.q_net.price != 1


def test_it_keeps_to_the_masks_also_as_it_explores(model):
    env = gym.make(WATCH_ID, **SMALL)
    observation, _ = env.reset(seed=0)
    for step in range(200):
        action, _ = model.policy.predict(observation, exploration_rate=step % 2)
        assert env.unwrapped.action_masks().reshape(16, -1)[np.arange(16), action].all()
        observation, *_ = env.step(action)
    never_sleep = np.tile(np.arange(20) < 2, 16)
    assert model.predict(observation, action_masks=never_sleep)[0].max() < 2


def test_it_saves_resumes_and_exports_one_nodes_policy(model, tmp_path):
    model.save(tmp_path / "model.zip")
    model.save_replay_buffer(tmp_path / "buffer.pkl")
    observations = model._last_obs
    actions, _ = model.predict(observations, deterministic=True)
    assert actions.any()
    assert_array_equal(load_policy(tmp_path / "model.zip").predict(observations, deterministic=True)[0], actions)
    loaded = D3QNPER.load(tmp_path / "model.zip", make_batched_env(WATCH_ID, 32, **SMALL))
    loaded.load_replay_buffer(tmp_path / "buffer.pkl")
    assert loaded.q_net.price == model.q_net.price
    assert loaded.learn(128, reset_num_timesteps=False).replay_buffer.size() >= model.replay_buffer.size()

    description = export_onnx(model, tmp_path / "node.onnx")
    assert description["inputs"]["observation"]["columns"][:2] == ["awake", "hears"]
    session = onnxruntime.InferenceSession(tmp_path / "node.onnx")
    (exported,) = session.run(["action"], {"observation": observations.reshape(32 * 16, -1)})
    assert_array_equal(exported, actions.ravel())
    larger = compare([tmp_path / "model.zip"], WATCH_ID, 2, baseline=None, equal_terms=False, n_steps=300)
    assert larger.summary["held"].item() > 0.5


def test_the_one_line_call_and_a_flat_network_work():
    assert D3QNPER("MlpPolicy", WATCH_ID, learning_starts=50, buffer_size=5000).learn(200)._n_updates > 0
    env = gym.make(WATCH_ID, **SMALL)
    flat = {"shared_weights": False}
    model = D3QNPER("MlpPolicy", env, learning_starts=50, policy_kwargs=flat).learn(200)
    assert compare([model], env, 1, baseline=None).summary["power"].item() > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"n_steps": 3}, "span whole choices"), ({"replay_buffer_class": ReplayBuffer}, "TeamReplayBuffer")],
)
def test_what_a_team_cannot_use_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        D3QNPER("MlpPolicy", gym.make(WATCH_ID, **SMALL), **arguments)


def test_each_node_is_an_environment_for_any_algorithm(tmp_path):
    whole = make_batched_env(WATCH_ID, 2, seed=0, **SMALL)
    split = EachNode(make_batched_env(WATCH_ID, 2, seed=0, **SMALL))
    assert_array_equal(split.reset().ravel(), whole.reset().ravel())
    for actions in np.random.default_rng(0).integers(6, size=(200, 2, 16)):
        _, _, _, infos = whole.step(actions)
        _, rewards, dones, own_infos = split.step(actions.ravel())
        assert_allclose(rewards, -16 * np.concatenate([info["agent_costs"].sum(1) for info in infos]), atol=1e-4)
    assert dones.all() and own_infos[17]["terminal_observation"].shape == (20,)

    MaskablePPO("MlpPolicy", split, n_steps=16, batch_size=256, n_epochs=1, seed=0).learn(1000).save(tmp_path / "ppo")
    results = compare([tmp_path / "ppo.zip"], WATCH_ID, 2, baseline=None, trust=True, **SMALL)
    assert 0.02 < results.summary["awake"].item() < 0.2  # as for sleeps that are drawn evenly
    eager = compare([f"{tmp_path / 'ppo.zip'}:thrift=0.25"], WATCH_ID, 2, baseline=None, trust=True, **SMALL)
    assert eager.summary["awake"].item() > 2 * results.summary["awake"].item()


def test_the_parallel_env_passes_pettingzoos_tests_and_shares_out_the_reward():
    parallel_api_test(parallel_env(**SMALL), num_cycles=250)
    parallel_seed_test(lambda: parallel_env(**SMALL | {"n_steps": 30}))
    parallel, single = parallel_env(**SMALL), gym.make(WATCH_ID, **SMALL)
    rows, _ = parallel.reset(seed=2)
    single.reset(seed=2)
    with pytest.raises(InputError, match="node_0 is awake"):
        parallel.step({})
    for action in np.random.default_rng(0).integers(12, size=(200, 16)):
        rows, rewards, *_ = parallel.step(
            {name: own for name, own in zip(rows, action, strict=True) if rows[name].any()}
        )
        observation, reward, *_ = single.step(action)
        assert_array_equal(np.concatenate(list(rows.values())), observation)
        assert sum(rewards.values()) == pytest.approx(reward)
    assert not parallel.agents
