import json
from itertools import combinations
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from sb3_contrib import MaskablePPO
from stable_baselines3.common.env_util import make_vec_env

from sb3_uwsn import D3QNPER, InputError, Scenario, compare, make_batched_env
from sb3_uwsn.d3qn_per import load_policy
from sb3_uwsn.policies import MaskableSetPolicy, SetQNetwork
from sb3_uwsn.policies.search import membership, search_by_swaps
from sb3_uwsn.schedulers.learned import WEIGHTS
from sb3_uwsn.subsets import MemberListSpace, RowLayout, SubsetSpace

from .tasks import Parcel, Weighed, mean_reward, observations

STORED = Path(__file__).parent / "stored"
QUICK = {"learning_starts": 64, "batch_size": 16, "buffer_size": 1000, "seed": 0}


def random_network(space, **options):
    th.manual_seed(0)
    network = SetQNetwork(space, [8], th.nn.ReLU, **{"set_arch": [8]} | options)
    for parameter in network.parameters():
        th.nn.init.normal_(parameter, std=0.5)
    return network.requires_grad_(False)


@pytest.mark.parametrize(
    "options", [{}, {"set_arch": []}, {"dueling": False}, {"set_arch": [8, 4], "layer_norm": True}]
)
@pytest.mark.parametrize("layout", [RowLayout, Weighed])
def test_one_subsets_value_is_its_entry_in_the_table_wherever_its_items_stand(layout, options):
    env = Parcel(5, (0, 3), layout=layout)
    space = env.action_space
    network = random_network(space, **options)
    batch = th.tensor(observations(env, 4))
    table = network(batch)
    order = [3, 0, 4, 1, 2]
    items, context = space.layout.split(batch)
    shuffled = th.cat([items[:, order].flatten(1), context], 1)
    for action in range(space.n):
        members = th.tensor(space.incidence[:, action]).expand(4, -1)
        th.testing.assert_close(network(batch, members)[:, 0], table[:, action], atol=1e-4, rtol=1e-4)
        th.testing.assert_close(network(shuffled, members[:, order])[:, 0], table[:, action], atol=1e-4, rtol=1e-4)


@given(st.integers(0, 10**6), st.integers(0, 4), st.integers(0, 3))
@settings(max_examples=40, deadline=None, derandomize=True)
def test_the_search_is_exact_where_scores_add_up(seed, least, extra):
    most = max(least + extra, 1)
    generator = np.random.default_rng(seed)
    scores = generator.normal(size=8).astype(np.float32)
    allowed = generator.random(8) < 0.7
    padded = th.tensor([[*scores, 0.0]])
    lists = search_by_swaps(lambda others: others @ padded.T + padded, th.tensor(allowed[None]), least, most)
    items = np.flatnonzero(allowed).tolist()
    sizes = range(min(least, len(items)), most + 1)
    best = max((subset for size in sizes for subset in combinations(items, size)), key=lambda s: scores[[*s]].sum())
    assert sorted(item for item in lists[0].tolist() if item != 8) == list(best)


def test_the_search_finds_nearly_the_best_of_all_subsets():
    env = make_batched_env("UWSNTrack-v0", 64, seed=0, n_nodes=100, n_candidates=15, cluster_size=4)
    policy = load_policy(WEIGHTS / "track", env.observation_space, env.action_space)
    env.reset()
    batch = env.step(np.zeros(64, int))[0]
    with th.no_grad():
        table = th.where(policy.observed_mask(th.tensor(batch)), policy.q_net(th.tensor(batch)), -th.inf).numpy()
        encoding = policy.q_net.encode(th.tensor(batch))
        members = membership(policy.q_net.search(encoding, encoding.available), 15).numpy()
    np.testing.assert_array_equal(policy.predict(batch)[0], table.argmax(1))  # exact, as it has no joint term
    regrets = table.max(1) - table[np.arange(64), env.action_space.encode_members(members)]
    assert np.mean(regrets == 0) > 0.8 and regrets.mean() < 0.002


def test_the_joint_term_learns_what_no_sum_over_items_can():
    rewards = {}
    for name, set_arch in (("joint", [32]), ("additive", [])):
        env = make_vec_env(Parcel, 16, seed=0)
        options = {"set_arch": set_arch, "net_arch": [16]}
        model = D3QNPER("MlpPolicy", env, batch_size=128, train_freq=1, gradient_steps=1, policy_kwargs=options, seed=0)
        model.learn(5000)
        rewards[name] = mean_reward(Parcel(), lambda obs, model=model: model.predict(obs, deterministic=True)[0])
    assert rewards["joint"] > -0.13 and rewards["joint"] > rewards["additive"] + 0.05


def test_an_outcome_of_the_users_own_is_learnt_at_once_and_saved(tmp_path):
    env = make_vec_env(lambda: Parcel(30, (0, 6), MemberListSpace, Weighed), 16, seed=0)
    model = D3QNPER("MlpPolicy", env, train_freq=1, gradient_steps=1, policy_kwargs={"net_arch": [8]}, seed=0)
    model.learn(1600).save(tmp_path / "model")
    loaded = D3QNPER.load(tmp_path / "model")
    parcel = Parcel(30, (0, 6), MemberListSpace, Weighed)
    drawn = mean_reward(parcel, lambda obs: loaded.policy.predict(obs, exploration_rate=1.0)[0], 50)
    assert mean_reward(parcel, lambda obs: loaded.predict(obs, deterministic=True)[0], 50) > -0.15 > -0.7 > drawn
    with pytest.raises(InputError, match="custom layout Weighed"):
        load_policy(tmp_path / "model")


@pytest.mark.parametrize("space", [SubsetSpace, MemberListSpace])
@pytest.mark.parametrize("double_q", [True, False])
def test_a_searching_learner_keeps_to_the_items_that_are_available(space, double_q, tmp_path):
    env = Parcel(13, 10 if space is MemberListSpace else (8, 10), space)  # often fewer are available than are wanted
    model = D3QNPER("MlpPolicy", env, double_q=double_q, train_freq=32, **QUICK).learn(130)
    assert not model.q_net.scores_all
    model.save(tmp_path / "model")
    batch = observations(env, 20)
    np.testing.assert_array_equal(load_policy(tmp_path / "model").predict(batch)[0], model.policy.predict(batch)[0])


def test_a_users_mask_holds_on_listed_actions():
    env = Parcel(12, 3, MemberListSpace)
    model = D3QNPER("MlpPolicy", env, **QUICK)
    batch = observations(env, 50)
    mask = np.tile(np.arange(13) >= 5, 3)
    for exploration_rate in (0.0, 1.0):
        actions = model.policy.predict(batch, action_masks=mask, exploration_rate=exploration_rate)[0]
        for action, observation in zip(actions, batch, strict=True):
            allowed = {item for item in range(5, 12) if observation[2 * item]}
            chosen = set(env.action_space.decode(action))
            assert chosen <= allowed and len(chosen) == min(3, len(allowed))


def test_rows_may_be_a_matrix_with_no_context():
    env = gym.wrappers.TransformObservation(Parcel(), lambda obs: obs[:-1].reshape(6, 2), spaces.Box(0, 1, (6, 2)))
    env.action_space = SubsetSpace(6, 2, RowLayout(2, marks_available=True))
    assert isinstance(D3QNPER("MlpPolicy", env, **QUICK).learn(100).q_net, SetQNetwork)
    env.action_space = SubsetSpace(6, 2, RowLayout(3))
    with pytest.raises(InputError, match="6 rows of 3"):
        D3QNPER("MlpPolicy", env)


def test_without_outcomes_the_layout_is_never_asked_for_them(monkeypatch):
    env = gym.make("UWSNTrack-v0")
    monkeypatch.setattr(type(env.action_space.layout), "outcomes", None)
    model = D3QNPER("MlpPolicy", env, policy_kwargs={"reads_outcomes": False}, **QUICK).learn(200)
    assert model._n_updates > 0 and model.q_net.per_spread.item() == 0


def test_training_at_8_of_100_learns_and_its_model_runs_at_other_sizes():
    many = Scenario(n_nodes=400, n_candidates=100, cluster_size=8)
    model = D3QNPER("MlpPolicy", make_batched_env(scenario=many, n_envs=32), batch_size=32, seed=0).learn(6000)
    assert isinstance(model.action_space, MemberListSpace)
    for scenario in (many, Scenario()):
        results = compare({"d3qn": model, "random": "random"}, scenario, 10, baseline="greedy", equal_terms=False)
        assert results.table.cost_percent["d3qn"] < 5 < 25 < results.table.cost_percent["random"]


def test_a_shared_network_of_format_1_gives_the_same_q_values_and_trains_on():
    expected = json.loads((STORED / "expected_v1.json").read_text())
    model = D3QNPER.load(STORED / "model_v1.zip", env=gym.make("UWSNTrack-v0", n_candidates=5, cluster_size=(1, 2)))
    for each in (model, load_policy(STORED / "model_v1.zip")):
        th.testing.assert_close(each.q_net(th.tensor(expected["observations"])), th.tensor(expected["q_values"]))
    assert model.learn(80, reset_num_timesteps=False).num_timesteps == 480


def test_a_model_of_format_2_gives_the_same_q_values_also_when_saved_again(tmp_path):
    expected = json.loads((STORED / "expected_v2.json").read_text())
    model = D3QNPER.load(STORED / "model_v2.zip")
    model.save(tmp_path / "again.zip")
    for each in (model, load_policy(STORED / "model_v2.zip"), load_policy(tmp_path / "again.zip")):
        th.testing.assert_close(each.q_net(th.tensor([expected["observation"]]))[0], th.tensor(expected["q_values"]))


def test_maskable_ppo_learns_with_the_set_policy_and_reloads(tmp_path):
    env = make_batched_env("UWSNTrack-v0", 64, seed=0)
    options = {"n_steps": 8, "batch_size": 256, "n_epochs": 2, "gamma": 0.4, "learning_rate": 0.01}
    model = MaskablePPO(MaskableSetPolicy, env, policy_kwargs={"joint_pace": 0.01}, seed=0, **options).learn(8000)
    model.save(tmp_path / "ppo")
    schedulers = {"ppo": str(tmp_path / "ppo.zip"), "nearest": "nearest"}
    excess = compare(schedulers, n_episodes=50, baseline="greedy", trust=True, equal_terms=False).table.cost_percent
    assert excess["ppo"] < excess["nearest"] / 2
    with pytest.raises(InputError, match="needs a SubsetSpace"):
        MaskablePPO(MaskableSetPolicy, "CartPole-v1")


def test_a_dozen_updates_already_beat_dp():
    model = D3QNPER("MlpPolicy", "UWSNTrack-v0", seed=0).learn(1700)
    costs = compare({"model": model}, n_episodes=200, equal_terms=False).summary["cost"]
    assert model._n_updates <= 12
    assert costs["model"] < costs["dp"]
