"""A batched reward or observation gives what the same function gives one copy at a time."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest

from sb3_uwsn import InputError, OnlineTracker, batched, compare, make_batched_env
from sb3_uwsn.network.state import StateBatch

SPARSE = {"n_nodes": 14, "cluster_size": (1, 3), "n_steps": 6}  # so that places are empty, and sizes differ
WHOLE_FIELDS = ("step", "estimate", "velocity", "covariance", "node_positions", "batteries", "health", "biases")


def reward(state, outcome):
    drained = state.batteries[outcome.members].sum() / 1e6
    heard = np.nansum(outcome.bearings * outcome.bearing_variances)
    return drained + heard + np.trace(outcome.covariance) + outcome.energy * state.step + outcome.estimate[0]


@batched
def rewards(states, outcomes):
    drained = (np.take_along_axis(states.batteries, outcomes.members, 1) * (outcomes.members >= 0)).sum(1) / 1e6
    heard = np.nansum(outcomes.bearings * outcomes.bearing_variances, 1)
    spread = np.trace(outcomes.covariance, axis1=1, axis2=2)
    return drained + heard + spread + outcomes.energy * states.step + outcomes.estimate[:, 0]


def columns(state):
    return np.log(np.column_stack([state.levels, state.costs]))


@batched
def all_columns(states):
    with np.errstate(divide="ignore"):
        return np.log(np.stack([states.levels, states.costs], 2))


def whole(state):
    return [*state.estimate, state.step]


@batched
def all_whole(states):
    return np.column_stack([states.estimate, states.step])


@pytest.mark.parametrize(("one", "many"), [(columns, all_columns), (whole, all_whole)])
def test_both_forms_give_the_same_episodes(one, many):
    each = make_batched_env(n_envs=7, seed=0, reward_fn=reward, observation_fn=one, **SPARSE)
    together = make_batched_env(n_envs=7, seed=0, reward_fn=partial(rewards), observation_fn=many, **SPARSE)
    assert each.observation_space == together.observation_space
    assert each.action_space == together.action_space
    np.testing.assert_array_equal(each.reset(), together.reset())
    for actions in np.random.default_rng(0).integers(each.action_space.n, size=(15, 7)):
        expected, found = each.step(actions), together.step(actions)
        np.testing.assert_array_equal(found[0], expected[0])
        np.testing.assert_allclose(found[1], expected[1], rtol=1e-6)
    assert not StateBatch(together.core.simulator.networks).available.all()


@pytest.mark.parametrize("settings", [SPARSE, SPARSE | {"dimensions": 3, "tracker": "calibrating"}])
def test_each_field_of_a_batch_is_that_of_its_states(settings):
    env = make_batched_env(n_envs=5, seed=1, **settings)
    env.reset()
    for _ in range(3):
        env.step(np.full(5, 12))
    states = StateBatch(env.core.simulator.networks)
    for b, state in enumerate(env.get_attr("state")):
        n = len(state.candidates)
        for name in WHOLE_FIELDS:
            np.testing.assert_array_equal(getattr(states, name)[b], getattr(state, name))
        for name, padding in {"candidates": -1, "levels": 0, "costs": 0, "information": 0}.items():
            np.testing.assert_array_equal(getattr(states, name)[b, :n], getattr(state, name))
            assert (getattr(states, name)[b, n:] == padding).all()
        np.testing.assert_array_equal(states.ledger["sending"][b], state.ledger["sending"])
        assert states.head[b] == (-1 if state.head is None else state.head)


def test_a_comparison_shows_it_only_the_episodes_that_still_run():
    sizes = set()

    @batched
    def counting(states, outcomes):
        sizes.add(len(states))
        return rewards(states, outcomes)

    options = {"env": "UWSNLifetime-v0", "n_episodes": 6, "baseline": None, "battery": {"capacity": 3}}
    each, together = (compare(["nearest"], reward_fn=function, **options) for function in (reward, counting))
    np.testing.assert_allclose(together.episodes["return"], each.episodes["return"])
    assert max(sizes) == 6
    assert 0 < min(sizes) < 6


def test_a_live_tracker_shows_a_model_its_batched_observation():
    class Model:
        def predict(self, observations):
            self.seen = observations
            return np.zeros(len(observations), int)

    model = Model()
    nodes = np.random.default_rng(0).uniform(0, 300, (12, 3))
    OnlineTracker({}, model, nodes, observation_fn=all_whole).listen(0.0, np.linspace(100, 110, 12))
    assert model.seen.shape == (1, 3)


@pytest.mark.parametrize("returned", [1.0, [1.0, 2.0], [np.nan, 0, 0], ["a", "b", "c"], np.zeros((3, 1))])
def test_a_reward_of_another_form_is_refused(returned):
    env = make_batched_env(n_envs=3, reward_fn=batched(lambda states, outcomes: returned))
    env.reset()
    with pytest.raises(InputError, match="a finite number for each of 3 copies"):
        env.step(np.zeros(3, int))


def test_an_observation_of_another_form_is_refused():
    with pytest.raises(InputError, match=r"\(copies, 10, columns\)"):
        gym.make("UWSNTrack-v0", observation_fn=batched(lambda states: states.node_positions))
    env = gym.make("UWSNTrack-v0", observation_fn=batched(lambda states: np.zeros((len(states), 1 + states.step[0]))))
    env.reset()
    with pytest.raises(InputError, match="its first result calls for"):
        env.step(0)
    with pytest.raises(InputError, match="NaN"):
        gym.make("UWSNTrack-v0", observation_fn=batched(lambda states: states.estimate * np.nan)).reset()
