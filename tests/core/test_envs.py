import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env as gymnasium_check
from stable_baselines3.common.env_checker import check_env as sb3_check

from sb3_uwsn import CLUSTER_IDS, D3QNPER, ScenarioError, make_batched_env

from .harness import dp, fly, places, positions, started

SPARSE = {"n_nodes": 14}
"""Few enough nodes that the number of candidates varies from none up."""


@pytest.mark.parametrize("env_id", CLUSTER_IDS)
def test_both_checkers_pass_without_a_warning(env_id):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        gymnasium_check(gym.make(env_id).unwrapped, skip_render_check=True)
        sb3_check(gym.make(env_id))


def test_the_default_episode():
    env = gym.make("UWSNTrack-v0")
    assert env.action_space == gym.spaces.Discrete(120)
    env.reset(seed=0)
    for t in range(30):
        state = env.unwrapped.state
        _, _, terminated, truncated, info = env.step(env.action_space.encode([5, 0, 2]))
        assert (terminated, truncated, state.step) == (t == 29, False, t)
        assert (info["members"].tolist(), info["head"]) == (state.candidates[[0, 2, 5]].tolist(), state.head)
        assert info["true_position"].shape == info["estimated_position"].shape == (2,)
        assert info["energy"] == pytest.approx((state.batteries - env.unwrapped.state.batteries).sum())
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


def test_each_episode_is_fresh_and_a_seed_repeats_them_all():
    def layouts(seed):
        env = gym.make("UWSNTrack-v0")
        return [(env.reset(seed=s), env.unwrapped.state.node_positions.tobytes())[1] for s in (seed, None, None)]

    assert layouts(1) == layouts(1)
    assert len({*layouts(1), *layouts(2), *layouts(None), *layouts(None)}) == 12


@pytest.mark.parametrize("env_id", CLUSTER_IDS)
def test_the_three_interfaces_agree_across_episodes(env_id):
    settings = {"n_passes": 2} if env_id in ("UWSNLifetime-v0", "UWSNFaulty-v0") else {}
    singles, vector = [gym.make(env_id, **settings) for _ in range(3)], gym.make_vec(env_id, 3, **settings)
    batched = make_batched_env(env_id, 3, seed=5, **settings)
    first = [env.reset(seed=5 + b)[0] for b, env in enumerate(singles)]
    np.testing.assert_array_equal(vector.reset(seed=5)[0], first)
    np.testing.assert_array_equal(batched.reset(), first)
    n_ended = 0
    for actions in np.random.default_rng(0).integers(120, size=(125, 3)):
        observations, rewards, terminations, truncations, columns = vector.step(actions)
        sb3_observations, sb3_rewards, dones, infos = batched.step(actions)
        for b, env in enumerate(singles):
            observation, reward, terminated, truncated, info = env.step(actions[b])
            assert (rewards[b], terminations[b], truncations[b]) == (reward, terminated, truncated)
            assert (sb3_rewards[b], dones[b]) == (np.float32(reward), terminated or truncated)
            assert infos[b]["TimeLimit.truncated"] == truncated
            for key, value in info.items():
                assert np.array_equal(infos[b][key], value, equal_nan=True)
                assert np.array_equal(
                    columns[key][b][: len(value)] if key == "members" else columns[key][b], value, equal_nan=True
                )
            if dones[b]:
                assert np.array_equal([columns["final_obs"][b], infos[b]["terminal_observation"]], [observation] * 2)
                assert infos[b]["episode"]["l"] == 30 * settings.get("n_passes", 1)
                observation, n_ended = env.reset()[0], n_ended + 1
            assert np.array_equal([observations[b], sb3_observations[b]], [observation] * 2)
            assert np.array_equal(batched.env_method("action_masks")[b], env.unwrapped.action_masks())
    assert n_ended >= 6


def test_copies_that_end_at_different_times_leave_each_other_alone():
    settings = {"env_id": "UWSNLifetime-v0", "battery": {"capacity": 2}}
    batch, ends = make_batched_env(n_envs=4, seed=0, **settings), set()
    alone = [make_batched_env(n_envs=1, seed=b, **settings) for b in range(4)]
    for env in (batch, *alone):
        env.reset()
    for _ in range(100):
        observations, _, dones, _ = batch.step(np.zeros(4, int))
        assert np.array_equal(observations, [env.step(np.zeros(1, int))[0][0] for env in alone])
        ends.add(dones.sum())
    assert 1 in ends


@pytest.mark.parametrize("n_threads", [2, 3])
def test_results_do_not_depend_on_the_threads(n_threads):
    alone, shared = (fly(started(400, n_threads=n)) for n in (1, n_threads))
    assert np.array_equal(alone.features, shared.features)
    assert np.array_equal(alone.outcomes, shared.outcomes)


@pytest.mark.parametrize("kind", ["single", "vector", "batched"])
def test_returned_arrays_are_never_written_again(kind):
    def arrays(value):
        parts = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
        own = [value] if isinstance(value, np.ndarray) and value.dtype != object else []
        return own + [array for part in parts for array in arrays(part)]

    make = {"single": gym.make, "vector": gym.make_vec, "batched": make_batched_env}[kind]
    env, kept = make("UWSNTrack-v0"), []
    for _ in range(2):
        kept += [(array, array.copy()) for array in arrays(env.reset())]
        for _ in range(30):
            kept += [(array, array.copy()) for array in arrays(env.step(7 if kind == "single" else np.array([7])))]
    assert len(kept) > 300
    assert all(np.array_equal(array, copy, equal_nan=True) for array, copy in kept)


def test_a_seed_fixes_the_world_and_each_nodes_noise_whatever_the_actions():
    faults = {"biased_share": 0.2, "outlier_rate": 0.1, "miss_rate": 0.1, "drift_radius": 5, "failure_rate": 0.005}
    ours, theirs = (started(10, faults=faults, n_passes=2, target={"turn_rate_deg": 3}) for _ in range(2))
    one, other = fly(ours), fly(theirs, places(0, 1, 2, 3, 4, 5))
    assert np.array_equal(positions(ours.networks.nodes), positions(theirs.networks.nodes))
    assert np.array_equal(one.outcomes["true_position"], other.outcomes["true_position"])
    assert not np.array_equal(one.outcomes["estimated_position"], other.outcomes["estimated_position"])
    a, b = np.broadcast_arrays(one.members[..., None], other.members[..., None, :])
    both = a["node"] == b["node"]
    assert both.sum() > 1000
    np.testing.assert_array_equal(a["azimuth"][both], b["azimuth"][both])


@pytest.mark.parametrize("reward_fn", [None, lambda state, outcome: outcome.estimate[0] + outcome.mock_distance])
@pytest.mark.parametrize("env_id", CLUSTER_IDS)
def test_the_same_measurements_give_the_same_observations_and_rewards_whatever_the_truth(env_id, reward_fn):
    """Moving the target and, unknown to the network, every node alike changes the truth and no measurement."""
    honest, moved = (gym.make(env_id, reward_fn=reward_fn, n_passes=1, sensor={"range": 2000}) for _ in range(2))
    assert np.array_equal(honest.reset(seed=4)[0], moved.reset(seed=4)[0])
    worlds = moved.unwrapped.core.simulator.worlds
    for axis, shift in (("east", 400), ("north", -300)):
        worlds.truth[axis] += shift
        worlds.nodes[f"drift_{axis}"] += shift
    for action in range(0, 120, 4):
        (observation, reward, *_, info), (other, other_reward, *_, other_info) = honest.step(action), moved.step(action)
        assert other_info["true_position"] - info["true_position"] == pytest.approx([400, -300])
        assert other == pytest.approx(observation, abs=1e-5)
        assert other_reward == pytest.approx(reward, abs=1e-3 if abs(reward) > 10 else 1e-6)


def test_masks_mark_the_actions_that_waste_no_place_and_an_empty_place_wakes_nobody():
    env, counts = gym.make("UWSNTrack-v0", **SPARSE), set()
    for seed in range(150):
        env.reset(seed=seed)
        state, mask = env.unwrapped.state, env.unwrapped.action_masks()
        n = len(state.candidates)
        assert mask.tolist() == [sum(p < n for p in env.action_space.decode(a)) == min(n, 3) for a in range(120)]
        woken = [place for place in (0, 2, 9) if place < n]
        info = env.step(env.action_space.encode([0, 2, 9]))[4]
        assert info["members"].tolist() == state.candidates[woken].tolist()
        assert info["energy"] == pytest.approx(state.costs[woken].sum() + 14e-4)
        counts.add(n)
    assert counts >= {0, 1, 2, 3, 6}


@pytest.mark.parametrize("action", [-1, 120, 1.5, [1, 2], "1", None])
def test_what_is_no_action_raises_and_changes_nothing(action):
    env = gym.make("UWSNTrack-v0").unwrapped
    env.reset(seed=0)
    with pytest.raises(ValueError, match=r"whole number.* in 0\.\.119"):
        env.step(action)
    assert env.state.step == 0


def test_the_papers_observation_refuses_too_many_actions_with_the_way_out():
    with pytest.raises(ScenarioError, match=r"186,087,894,300 actions.*at most 100,000.*observation='nodes'"):
        gym.make("UWSNTrackPaper-v0", n_candidates=100, cluster_size=8)


def test_past_the_limit_an_action_lists_the_places():
    env = gym.make("UWSNTrack-v0", n_nodes=400, n_candidates=100, cluster_size=(0, 8))
    env.reset(seed=0)
    for action, woken in (([9, 3, 40, 3, 100, 100, 0, 9], [0, 3, 9, 40]), ([100] * 8, [])):
        candidates = env.unwrapped.state.candidates
        assert env.step(np.array(action))[4]["members"].tolist() == candidates[woken].tolist()
    for bad in (3, [0] * 7, [101] * 8, [-1] * 8, [0.5] * 8):
        with pytest.raises(ValueError, match=r"8 whole number\(s\) in 0\.\.100"):
            env.step(bad)
    vector = gym.make_vec("UWSNTrack-v0", 3, n_nodes=400, n_candidates=100, cluster_size=8)
    vector.reset(seed=0)
    assert vector.step(vector.action_space.sample())[4]["members"].shape == (3, 8)


def test_a_state_is_a_read_only_snapshot():
    simulator = started()
    state, same = simulator.state(), started().state()
    simulator.step(dp(simulator))
    assert np.array_equal(state.estimate, same.estimate) and np.array_equal(state.batteries, same.batteries)
    with pytest.raises(AttributeError, match="read-only"):
        state.head = 3
    with pytest.raises(ValueError, match="read-only"):
        state.batteries[0] = 0


def test_the_batched_env_answers_for_each_copy():
    env = make_batched_env("UWSNTrack-v0", 3, seed=0, **SPARSE)
    env.reset()
    assert np.array_equal([masks() for masks in env.get_attr("action_masks")], env.action_masks())
    assert [spec.id for spec in env.get_attr("spec", [0, -1])] == ["UWSNTrack-v0"] * 2
    env.set_attr("label", "all")
    env.set_attr("label", "last", -1)
    assert env.get_attr("label") == ["all", "all", "last"] and not env.has_attr("num_envs")
    for name in ("scenario", "n_nodes"):
        with pytest.raises(AttributeError, match="make another env"):
            env.set_attr(name, 5)


def test_the_vector_env_takes_a_numpy_seed():
    env = gym.make_vec("UWSNTrack-v0", 2)
    assert np.array_equal(env.reset(seed=np.int64(3))[0], env.reset(seed=[3, 4])[0])


@pytest.mark.parametrize("n_envs", [0, 2.0, "2", 10**7])
def test_a_wrong_number_of_copies_is_refused(n_envs):
    with pytest.raises(ValueError, match="n_envs: expected a whole number"):
        make_batched_env("UWSNTrack-v0", n_envs)


def test_recommendations_follow_the_copies_the_network_and_the_users_changes():
    def values(env, **arguments):
        model = D3QNPER("MlpPolicy", env, buffer_size=1000, **arguments)
        return model.train_freq.frequency, model.gradient_steps, model.gamma

    assert values("UWSNTrack-v0") == (64, 1, 0.7)
    assert values(make_batched_env(n_envs=16)) == (4, 1, 0.7)
    assert values(make_batched_env(n_envs=128)) == (1, 2, 0.7)
    assert values("UWSNTrack-v0", policy_kwargs={"shared_weights": False}) == (8, 1, 0.7)
    assert values(make_batched_env("UWSNTrackPaper-v0", 4)) == (1, 4, 0.93)
    changed = gym.make("UWSNTrack-v0")
    changed.unwrapped.recommended_hyperparameters["gamma"] = 0.5
    assert values(changed) == (64, 1, 0.5)
