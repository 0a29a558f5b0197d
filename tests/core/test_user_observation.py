import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from sb3_uwsn import InputError, make_batched_env, make_scheduler

ID = "UWSNTrack-v0"


def whole(state):
    return np.concatenate([state.estimate, state.batteries[:3]])


def by_candidate(state):
    return np.column_stack([state.candidates, state.levels])


def by_node(state):
    levels = np.zeros(len(state.batteries))
    levels[state.candidates] = state.levels
    return np.column_stack([np.arange(len(levels)), levels])


def by_place(state):
    return np.pad(by_candidate(state), [(0, 10 - len(state.candidates)), (0, 0)], constant_values=9)


@pytest.mark.parametrize(
    ("function", "settings"),
    [
        *((function, {"sensor": {"range": 200}}) for function in (by_candidate, by_node, by_place)),
        *((function, {"n_nodes": 9, "sensor": {"range": 2000}}) for function in (by_candidate, by_node)),
        (by_candidate, {"n_nodes": 10, "sensor": {"range": 2000}}),
    ],
)
def test_columns_join_the_rows_of_their_candidates(function, settings):
    env = gym.make(ID, observation_fn=function, **settings)
    plain = gym.make(ID, **settings)
    env.reset(seed=1)
    plain.reset(seed=1)
    for _ in range(10):
        rows, context = env.action_space.layout.split(env.step(0)[0][None])
        usual_rows, usual_context = plain.action_space.layout.split(plain.step(0)[0][None])
        expected = np.zeros((rows.shape[1], 2), np.float32)
        added = by_candidate(env.unwrapped.state)
        expected[: len(added)] = added
        assert np.array_equal(rows[0, :, 6:8], expected)
        assert np.array_equal(np.delete(rows, [6, 7], axis=2), usual_rows)
        assert np.array_equal(context, usual_context)


@pytest.mark.parametrize("function", [whole, by_node])
def test_the_three_interfaces_agree(function):
    arguments = {"observation_fn": function, "max_episode_steps": 3}
    single = gym.make(ID, **arguments)
    check_env(single.unwrapped, skip_render_check=True)
    vector = gym.make_vec(ID, 2, **arguments)
    batched = make_batched_env(ID, 2, seed=4, **arguments)
    first = single.reset(seed=5)[0]
    assert np.array_equal(vector.reset(seed=4)[0][1], first)
    assert np.array_equal(batched.reset()[1], first)
    for step in range(6):
        observation, _, _, truncated, _ = single.step(7)
        observations, _, _, truncations, info = vector.step(np.array([7, 7]))
        _, _, dones, infos = batched.step(np.array([7, 7]))
        assert truncated == truncations[1] == dones[1] == infos[1]["TimeLimit.truncated"] == (step % 3 == 2)
        if truncated:
            assert np.array_equal(info["final_obs"][1], observation)
            assert np.array_equal(infos[1]["terminal_observation"], observation)
            if function is whole:
                assert np.array_equal(observation, whole(single.unwrapped.state).astype(np.float32))
                assert np.array_equal(infos[1]["action_mask"], single.unwrapped.action_masks())
            observation = single.reset()[0]
        assert np.array_equal(observations[1], observation)


@pytest.mark.parametrize("env_id", [ID, "UWSNTrackPaper-v0"])
def test_a_rule_reads_the_network_and_never_a_users_columns(env_id):
    size = gym.make(env_id).observation_space.shape
    env = gym.make(env_id, observation_fn=lambda state: np.full(size, state.step))
    plain = gym.make(env_id)
    rule = make_scheduler("dp", env)
    observation = env.reset(seed=0)[0]
    assert rule.predict(observation)[0] == make_scheduler("dp", plain).predict(plain.reset(seed=0)[0])[0]
    env.step(0)
    with pytest.raises(InputError, match="latest observation"):
        rule.predict(observation)


@pytest.mark.parametrize(
    ("function", "settings", "message"),
    [
        (lambda state: np.zeros(2 + state.step), {}, r"shape \(3,\) at step 1"),
        (lambda state: np.zeros((64, 1 + state.step)), {}, r"shape \(64, 2\) at step 1"),
        (lambda state: [np.nan if state.step else 0], {}, "NaN or infinity at step 1"),
        (lambda state: [1e300], {}, "NaN or infinity"),
        (lambda state: state.covariance, {}, r"shape \(2, 2\)"),
        (lambda state: 1.0, {}, r"shape \(\)"),
        (lambda state: {"a": 1}, {}, "array of numbers"),
        ("whole", {}, "should be a function"),
        (by_node, {"n_nodes": 10}, "could be one for each node or"),
        (by_node, {"observation": "paper"}, "no rows"),
    ],
)
def test_a_bad_observation_is_refused(function, settings, message):
    def play():
        env = gym.make(ID, observation_fn=function, **settings)
        env.reset(seed=0)
        env.step(0)

    with pytest.raises(InputError, match=message):
        play()


@pytest.mark.parametrize("dimensions", [2, 3])
def test_info_and_the_outcome_hold_the_members_bearings(dimensions):
    outcomes = []
    arguments = {"dimensions": dimensions, "faults": {"miss_rate": 0.3}, "cluster_size": (1, 3)}
    single = gym.make(ID, reward_fn=lambda state, outcome: outcomes.append(outcome) or 0, **arguments)
    vector = gym.make_vec(ID, 1, **arguments)
    single.reset(seed=0)
    vector.reset(seed=0)
    errors = []
    for _ in range(29):
        info = single.step(10)[-1]
        padded = vector.step(np.array([10]))[-1]
        assert ("elevations" in info) == (dimensions == 3)
        for key in ("bearings", "bearing_variances"):
            assert np.array_equal(padded[key][0], [*info[key], np.nan], equal_nan=True)
            assert np.array_equal(getattr(outcomes[-1], key), info[key], equal_nan=True)
        east, north = (info["true_position"][:2] - single.unwrapped.state.node_positions[info["members"], :2]).T
        error = np.angle(np.exp(1j * (info["bearings"] - np.arctan2(east, north))))
        assert np.array_equal(np.isnan(error), np.isnan(info["bearing_variances"]))
        errors += list(error**2 / info["bearing_variances"])
    assert 0.1 < np.isnan(errors).mean() < 0.5
    assert 0.5 < np.nanmean(errors) < 2
