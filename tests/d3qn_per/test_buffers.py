import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from sb3_uwsn.d3qn_per import PrioritizedReplayBuffer, UniformReplayBuffer
from sb3_uwsn.d3qn_per.sum_tree import SumTree

from .toys import Noise

BOX, ACTIONS = spaces.Box(-np.inf, np.inf, (3,)), spaces.Discrete(3)


def fill(buffer, n_rows):
    """An observation is the transition's running number; its next observation is that of the env's next one."""
    rng, n_envs = np.random.default_rng(0), buffer.n_envs
    for row in range(n_rows):
        obs = np.repeat(np.arange(n_envs, dtype=np.float32)[:, None] + row * n_envs, 3, axis=1)
        pair = [{"x": x} if isinstance(buffer.observation_space, spaces.Dict) else x for x in (obs, obs + n_envs)]
        dones = rng.random(n_envs) < 0.25
        infos = [{"TimeLimit.truncated": done and rng.random() < 0.5} for done in dones]
        buffer.add(*pair, rng.integers(3, size=n_envs), rng.normal(size=n_envs), dones, infos)
    return buffer


def prioritized(capacity, n_rows, n_envs=1, **arguments):
    np.random.seed(0)
    return fill(PrioritizedReplayBuffer(capacity, BOX, ACTIONS, "cpu", n_envs, **arguments), n_rows)


@given(st.lists(st.sampled_from([0.0, 1.0, 2.0, 7.0]), min_size=1, max_size=600).filter(any), st.integers(0, 99))
def test_the_tree_agrees_with_a_cumulative_sum(priorities, seed):
    tree = SumTree(len(priorities))
    tree.assign(np.arange(len(priorities)), np.array(priorities))
    fractions = np.append(np.random.default_rng(seed).random(50), 0.0)
    assert tree.total == sum(priorities)
    expected = np.searchsorted(np.cumsum(priorities), fractions * tree.total, side="right")
    assert tree.find(fractions).tolist() == expected.tolist()
    assert tree.find(np.array([1.0]))[0] == np.flatnonzero(priorities)[-1]


def test_the_root_equals_the_sum_of_the_leaves_after_a_million_updates():
    tree, rng = SumTree(5000), np.random.default_rng(0)
    for _ in range(1000):
        tree.assign(rng.integers(3001, size=1000), 10 ** rng.uniform(-8, 8, 1000))
    assert tree.total == pytest.approx(tree.priorities.sum(), rel=1e-14)
    tree.assign(np.arange(3001), np.full(3001, 1e-8))
    assert tree.total == pytest.approx(3001e-8, rel=1e-14)
    assert tree.find(np.linspace(0, 1, 10_000)).max() == 3000


@pytest.mark.parametrize(("n_rows", "n_envs"), [(7, 1), (100, 1), (7, 3), (33, 3)])
def test_draws_follow_the_priorities_before_and_after_wrapping(n_rows, n_envs):
    buffer = prioritized(60, n_rows, n_envs, alpha=0.7)
    n_stored = min(60, n_rows * n_envs)
    errors = np.random.default_rng(1).uniform(-3, 3, n_stored)
    buffer.update_priorities(np.arange(n_stored), errors)
    drawn = np.concatenate([buffer.sample(5).observations[:, 0].long() % 60 for _ in range(2000)])
    counts, expected = np.bincount(drawn), (abs(errors) + 1e-6) ** 0.7
    assert len(counts) == n_stored
    assert stats.chisquare(counts, expected / expected.sum() * len(drawn)).pvalue > 0.01


def test_weights_undo_the_draw_and_peak_at_one():
    buffer = prioritized(8, 8, alpha=0.5, beta=0.7)
    errors = np.arange(1.0, 9.0)
    buffer.update_priorities(np.arange(8), th.tensor(errors)[:, None])
    batch = buffer.sample(64)
    expected = (8 * (errors**0.5 / (errors**0.5).sum())[batch.indices]) ** -0.7
    np.testing.assert_allclose(batch.weights, (expected / expected.max())[:, None], rtol=1e-5)


def test_new_transitions_get_the_highest_priority_and_reset_forgets_it():
    buffer = prioritized(4, 4, alpha=1)
    buffer.update_priorities(np.arange(4), [0.1, 5.0, 0.1, 0.1])
    np.testing.assert_allclose(fill(buffer, 1).tree.priorities, [5, 5, 0.1, 0.1], rtol=1e-4)
    buffer.reset()
    assert fill(buffer, 1).tree.priorities.tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize("n_steps", [1, 4])
@pytest.mark.parametrize("n_rows", [9, 47])
@pytest.mark.parametrize("variant", ["box", "dict", "normalized"])
def test_transitions_equal_those_of_sb3s_n_step_buffer(n_steps, n_rows, variant):
    normalizer = None
    if variant == "normalized":
        normalizer = VecNormalize(make_vec_env(Noise), clip_obs=1e3, clip_reward=0.4)
        normalizer.obs_rms.mean[:], normalizer.ret_rms.var = 5.0, np.float64(9.0)
    space, settings = spaces.Dict(x=BOX) if variant == "dict" else BOX, {"n_steps": n_steps, "gamma": 0.9}
    ours = fill(PrioritizedReplayBuffer(60, space, ACTIONS, "cpu", 3, **settings), n_rows).sample(120, normalizer)
    np.random.seed(0)
    oracle = fill(NStepReplayBuffer(60, BOX, ACTIONS, "cpu", 3, **settings), n_rows).sample(2000, normalizer)
    if variant == "dict":
        ours = ours._replace(observations=ours.observations["x"], next_observations=ours.next_observations["x"])
    same = (ours.observations[:, None, 0] == oracle.observations[None, :, 0]).int().argmax(dim=1)
    for name in oracle._fields[: None if n_steps > 1 else -1]:
        th.testing.assert_close(getattr(ours, name), getattr(oracle, name)[same], check_dtype=False)


@pytest.mark.parametrize("compact", [False, True])
def test_the_uniform_buffer_draws_the_same_batches_as_sb3s(compact):
    batches = []
    for buffer_class in (UniformReplayBuffer, ReplayBuffer):
        np.random.seed(0)
        batches.append(fill(buffer_class(30, BOX, ACTIONS, "cpu", 3, compact, not compact), 25).sample(50)[:5])
    th.testing.assert_close(*batches)


def test_the_compact_buffer_never_draws_the_overwritten_row():
    batch = prioritized(12, 9, 2, optimize_memory_usage=True, handle_timeout_termination=False).sample(100)
    assert set(batch.observations[:, 0].tolist()) == set(range(8, 18))
    assert th.equal(batch.next_observations, batch.observations + 2)


def test_returns_stop_where_the_environment_was_reset():
    buffer = PrioritizedReplayBuffer(4, BOX, ACTIONS, "cpu", n_steps=3, gamma=1)
    for reward in (1.0, 10.0, 100.0):
        buffer.add(np.zeros((1, 3)), np.zeros((1, 3)), np.array([0]), np.array([reward]), np.array([False]), [{}])
        if reward == 10:
            buffer.truncate_last_trajectory()
    batch = buffer.sample(3)
    assert batch.rewards.ravel().tolist() == [11, 10, 100]
    assert not batch.dones.any()


@pytest.mark.parametrize(
    ("indices", "errors", "reason"),
    [([0, 1], [2, np.nan], "not finite"), ([0, 8], [2, 2], "outside"), ([-1], [2], "outside"), ([0], [2, 2], "for 1")],
)
def test_a_bad_priority_update_changes_nothing(indices, errors, reason):
    buffer = prioritized(8, 4)
    with pytest.raises(ValueError, match=reason):
        buffer.update_priorities(indices, errors)
    assert (buffer.tree.total, buffer.max_priority) == (4, 1)


def test_an_unfilled_slot_cannot_be_given_a_priority():
    buffer = prioritized(8, 4)
    buffer.update_priorities([6], [100.0])
    assert buffer.sample(100).indices.max() == 3


def test_an_empty_buffer_says_so():
    with pytest.raises(ValueError, match="empty"):
        prioritized(8, 0).sample(1)
