"""Masks that users add, in each place where they can be offered. The toys raise on an invalid action."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import NormalizeObservation, TransformObservation
from sb3_contrib.common.maskable.utils import get_action_masks
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecCheckNan, VecEnvWrapper, VecFrameStack, VecNormalize

from sb3_uwsn.d3qn_per import D3QNPER, FinalActionMask, load_policy
from sb3_uwsn.envs.batched import make_batched_env

from .toys import VALID, MaskedMaze, Maze, Shelf, small_model

EXPLORING = {"exploration_final_eps": 0.5}


class InfoMask(gym.Wrapper):
    def __init__(self, env, rule):
        super().__init__(env)
        self.rule = rule

    def reset(self, **arguments):
        observation, info = super().reset(**arguments)
        return observation, info | {"action_mask": self.rule(self.env).astype(np.int8)}

    def step(self, action):
        *outcome, info = super().step(action)
        return *outcome, info | {"action_mask": self.rule(self.env).astype(np.int8)}


class VecMask(VecEnvWrapper):
    def __init__(self, venv, mask):
        super().__init__(venv)
        self.mask = mask

    def action_masks(self):
        return np.tile(self.mask, (self.num_envs, 1))

    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        return self.venv.step_wait()


def offers(make, batched, mask):
    """Each way to add a constant mask to an environment."""
    return {
        "ActionMasker": lambda: ActionMasker(make(), lambda _: mask),
        "ActionMasker in a VecEnv": lambda: make_vec_env(
            lambda: FinalActionMask(ActionMasker(make(), lambda _: mask)), 2
        ),
        "info": lambda: InfoMask(make(), lambda _: mask),
        "info in a VecEnv": lambda: make_vec_env(lambda: FinalActionMask(InfoMask(make(), lambda _: mask)), 2),
        "VecEnvWrapper": lambda: VecCheckNan(VecMask(batched(), mask)),
    }


WAYS = list(offers(None, None, None))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.filterwarnings("ignore:The VecEnv resets")
def test_a_users_mask_holds_on_the_tracking_env(way):
    mask = np.arange(gym.make("UWSNTrack-v0").action_space.n) % 3 == 0
    env = offers(lambda: gym.make("UWSNTrack-v0"), lambda: make_batched_env(n_envs=2), mask)[way]()
    model = small_model(env, **EXPLORING).learn(120)
    actions = model.replay_buffer.actions[: model.replay_buffer.pos]
    assert model.policy.shared_weights
    assert len(np.unique(actions)) > 10
    assert mask[actions].all()
    assert not model.replay_buffer.sample(200).next_action_masks[:, ~mask].any()


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.filterwarnings("ignore:The VecEnv resets")
def test_a_users_mask_is_combined_with_the_envs(way):
    mask = np.array([False, True, True])
    model = small_model(offers(MaskedMaze, lambda: make_vec_env(MaskedMaze, 2), mask)[way](), **EXPLORING).learn(120)
    batch = model.replay_buffer.sample(300)
    going_on = batch.dones.ravel() == 0
    expected = VALID[batch.next_observations.ravel()] & mask
    assert mask[batch.actions].all()
    np.testing.assert_array_equal(batch.next_action_masks[going_on], expected[going_on])


@pytest.mark.filterwarnings("error")
def test_a_mask_in_info_alone_follows_resets_and_further_calls_of_learn():
    env = make_vec_env(lambda: InfoMask(Maze(), lambda maze: VALID[maze.state]), 2)
    model = small_model(VecCheckNan(env), train_freq=1, **EXPLORING)
    for _ in range(20):
        model.learn(8, reset_num_timesteps=False)
    buffer = model.replay_buffer
    batch = buffer.sample(300)
    assert VALID[buffer.observations[: buffer.pos], buffer.actions[: buffer.pos]].all()
    np.testing.assert_array_equal(batch.next_action_masks, VALID[batch.next_observations.ravel()])


def test_a_wrapper_that_renumbers_actions_has_the_last_word():
    class Reversed(gym.Wrapper):
        def action_masks(self):
            return self.env.action_masks()[::-1]

        def step(self, action):
            return super().step(2 - action)

    env = Reversed(MaskedMaze())
    for seed in range(8):
        env.reset(seed=seed)
        np.testing.assert_array_equal(FinalActionMask(env).action_masks(), get_action_masks(env))


class MaskedShelf(Shelf):
    def action_masks(self):
        return self.valid


@pytest.mark.filterwarnings("error")
def test_a_mask_that_the_observation_shows_is_not_stored():
    assert small_model(make_vec_env(MaskedShelf, 2)).learn(60).replay_buffer.next_action_masks is None


def test_normalized_observations_train_on_the_envs_own_mask(tmp_path):
    env = NormalizeObservation(MaskedShelf())
    small_model(env, **EXPLORING).learn(150).save(tmp_path / "model")
    for loaded in (D3QNPER.load(tmp_path / "model"), load_policy(tmp_path / "model")):
        observation, _ = env.reset()
        mask = get_action_masks(env)
        assert mask[loaded.predict(observation, action_masks=mask)[0]]
        with pytest.warns(UserWarning, match="pass action_masks"):
            loaded.predict(observation, deterministic=True)


CHANGED = {
    "transformed": lambda: TransformObservation(MaskedShelf(), lambda observation: observation / 10, None),
    "normalized": lambda: VecNormalize(make_vec_env(MaskedShelf, wrapper_class=FinalActionMask)),
    "stacked": lambda: VecFrameStack(make_vec_env(MaskedShelf, wrapper_class=FinalActionMask), 2),
}


@pytest.mark.parametrize("kind", CHANGED)
def test_other_changes_to_observations_are_refused_with_a_cure_that_works(kind):
    with pytest.raises(ValueError, match="reads_layout"):
        small_model(CHANGED[kind]()).learn(60)
    model = small_model(CHANGED[kind](), policy_kwargs={"reads_layout": False}, **EXPLORING).learn(60)
    assert model.replay_buffer.next_action_masks is not None
