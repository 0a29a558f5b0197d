import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from gymnasium.wrappers import FrameStackObservation
from sb3_contrib.common.maskable.evaluation import evaluate_policy as evaluate_with_masks
from scipy import stats
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

from sb3_uwsn.d3qn_per import FinalActionMask
from sb3_uwsn.policies import SetQNetwork

from .toys import VALID, MaskedMaze, Noise, Shelf, small_model

# MaskedMaze and Shelf raise on an invalid action, in warm-up, exploration and the greedy choice alike.


@pytest.mark.parametrize("prioritized", [False, True])
@pytest.mark.parametrize("make", [MaskedMaze, lambda: make_vec_env(MaskedMaze, 3, wrapper_class=FinalActionMask)])
@pytest.mark.filterwarnings("error")
def test_the_stored_mask_is_the_next_observations_even_at_a_time_limit(make, prioritized):
    model = small_model(make(), prioritized=prioritized, n_steps=2, exploration_final_eps=0.5).learn(300)
    batch = model.replay_buffer.sample(500)
    going_on = batch.dones.ravel() == 0
    assert model.replay_buffer.timeouts.sum() > 20
    assert batch.weights.all()
    np.testing.assert_array_equal(batch.next_action_masks[going_on], VALID[batch.next_observations.ravel()[going_on]])


@pytest.mark.parametrize("prioritized", [False, True])
def test_a_step_whose_next_mask_is_lost_is_left_out(prioritized):
    with pytest.warns(UserWarning, match="FinalActionMask"):
        model = small_model(make_vec_env(MaskedMaze, 3), prioritized=prioritized, n_steps=3).learn(300)
    batch = model.replay_buffer.sample(500)
    kept = batch.weights.ravel() > 0
    np.testing.assert_array_equal(kept, model.replay_buffer.timeouts.take(batch.indices) == 0)
    going_on = kept & (batch.dones.ravel() == 0)
    np.testing.assert_array_equal(batch.next_action_masks[going_on], VALID[batch.next_observations.ravel()[going_on]])


def test_sb3_contribs_evaluation_passes_its_masks():
    _, lengths = evaluate_with_masks(
        small_model(MaskedMaze()), make_vec_env(MaskedMaze, 2, seed=0), 20, return_episode_rewards=True
    )
    assert len(lengths) == 20


def test_each_observation_flips_its_own_coin_and_explores_valid_actions_evenly():
    model, mask = small_model(Noise(n_actions=5)), np.array([0, 1, 1, 0, 1])
    model.exploration_rate, observations = 0.3, np.zeros((3000, 3))
    greedy, _ = model.predict(observations[0], deterministic=True, action_masks=mask)
    counts = np.bincount(model.predict(observations, action_masks=mask)[0], minlength=5)
    expected = 3000 * (0.1 * mask + 0.7 * (np.arange(5) == greedy))
    assert greedy.shape == ()
    assert not counts[mask == 0].any()
    assert stats.chisquare(counts[mask == 1], expected[mask == 1]).pvalue > 0.01


@pytest.mark.parametrize(("masks", "reason"), [([0, 0, 0], "allows no action"), ([1, 1], "shape")])
def test_a_useless_mask_is_refused(masks, reason):
    with pytest.raises(ValueError, match=reason):
        small_model(Noise()).predict(np.zeros(3), action_masks=masks)


@pytest.mark.parametrize("shared", [False, True])
def test_a_subset_space_is_masked_under_stock_evaluation(shared):
    model, env = small_model(make_vec_env(Shelf, 2), policy_kwargs={"shared_weights": shared}), make_vec_env(Shelf, 2)
    callback = EvalCallback(env, eval_freq=20, n_eval_episodes=2, verbose=0)
    model.learn(80, callback=callback)
    evaluate_policy(model, env, 2, deterministic=False)
    evaluate_policy(model.policy, env, 2)
    observations = env.reset()
    assert model.policy(th.as_tensor(observations)).tolist() == model.policy.predict(observations)[0].tolist()
    assert np.isfinite(callback.best_mean_reward)
    assert isinstance(model.q_net, SetQNetwork) == shared
    assert model.replay_buffer.next_action_masks is None


def test_training_goes_on_with_valid_actions_after_a_callback_stopped_it():
    model = small_model(Shelf())
    for _ in range(10):
        model.learn(50, callback=lambda *_: model.num_timesteps % 3 > 0, reset_num_timesteps=False)
    assert model.num_timesteps == 30


def test_what_would_garble_an_observed_mask_is_refused():
    with pytest.raises(ValueError, match="norm_obs=False"):
        small_model(VecNormalize(make_vec_env(Shelf)))
    model = small_model(VecNormalize(make_vec_env(Shelf), norm_obs=False)).learn(24)
    model.set_env(VecNormalize(make_vec_env(Shelf)))
    with pytest.raises(ValueError, match="norm_obs=False"):
        model.learn(1)
    with pytest.raises(ValueError, match="layout"):
        small_model(FrameStackObservation(Shelf(), 2))


def test_a_buffer_that_cannot_hold_masks_is_refused():
    with pytest.raises(ValueError, match="cannot store"):
        small_model(MaskedMaze(), replay_buffer_class=ReplayBuffer).learn(1)


def test_actions_must_start_at_zero():
    env = Noise()
    env.action_space = spaces.Discrete(3, start=-1)
    with pytest.raises(ValueError, match="start at 0"):
        small_model(env)
