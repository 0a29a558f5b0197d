"""The half of the algorithm that acts: it reads an environment's masks, keeps to them, and stores them."""

import inspect
from functools import partial
from typing import Any

import numpy as np
from stable_baselines3 import DQN
from stable_baselines3.common.base_class import maybe_make_env
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import MaybeCallback, RolloutReturn
from stable_baselines3.common.vec_env import VecEnv

from sb3_uwsn.d3qn_per import checks
from sb3_uwsn.d3qn_per.buffers import UniformReplayBuffer
from sb3_uwsn.d3qn_per.masks import MASK_METHOD, FinalActionMask, OfferedMasks
from sb3_uwsn.d3qn_per.policies import D3QNPolicy


class MaskedDQN(DQN):
    """``DQN`` that takes only valid actions. It is the base of ``D3QNPER``, whose update uses the stored masks."""

    policy: D3QNPolicy
    _offered_masks: OfferedMasks | None = None
    _last_masks: np.ndarray | None = None  # the valid actions in `_last_obs`, unless it shows them itself

    @staticmethod
    def _wrap_env(env: Any, verbose: int = 0, monitor_wrapper: bool = True) -> VecEnv:
        env = maybe_make_env(env, verbose)
        if not isinstance(env, VecEnv) and hasattr(env, "has_wrapper_attr") and env.has_wrapper_attr(MASK_METHOD):
            env = FinalActionMask(env)
        return DQN._wrap_env(env, verbose, monitor_wrapper)

    def _setup_learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        reset_num_timesteps: bool = True,
        tb_log_name: str = "run",
        progress_bar: bool = False,
    ) -> tuple[int, BaseCallback]:
        assert self.env is not None
        resets = reset_num_timesteps or self._last_obs is None
        if resets and isinstance(self.replay_buffer, UniformReplayBuffer):
            self.replay_buffer.truncate_last_trajectory()
        result = super()._setup_learn(total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar)
        if resets or self._offered_masks is None or self._offered_masks.env is not self.env:
            self._offered_masks = OfferedMasks(self.env)
        if resets:
            self._offered_masks.note(np.ones(self.n_envs, bool), infos=[])
        self._read_masks(self._last_obs, is_first=True)
        return result

    def collect_rollouts(self, *args: Any, **kwargs: Any) -> RolloutReturn:
        rollout = super().collect_rollouts(*args, **kwargs)
        if not rollout.continue_training:
            self._last_obs = None  # a callback stopped after the environment moved on, so this one is stale
        return rollout

    def predict(
        self,
        observation: np.ndarray | dict[str, np.ndarray],
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: np.ndarray | None = None,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """The epsilon-greedy valid action for one observation or a batch, and ``state`` unchanged.

        :param observation: One observation or a batch
        :param state: Unused, for SB3's interface
        :param episode_start: Unused, for SB3's interface
        :param deterministic: Never explore
        :param action_masks: True for each valid action. A subset action space with a layout needs none.
        """
        greedy = partial(self.policy.predict, observation, state, episode_start, deterministic)
        epsilon = 0.0 if deterministic else self.exploration_rate
        with self.policy.restricted_to(action_masks):
            return self.policy.epsilon_greedy(observation, state, epsilon, greedy)

    def _sample_action(
        self, learning_starts: int, action_noise: Any = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        assert self._last_obs is not None
        predict = partial(self.predict, self._last_obs, deterministic=False)
        if self._last_masks is not None and "action_masks" in inspect.signature(self.predict).parameters:
            predict = partial(predict, action_masks=self._last_masks)  # for a subclass that explores in its own way
        with self.policy.restricted_to(self._last_masks):
            if self.num_timesteps < learning_starts:
                actions, _ = self.policy.epsilon_greedy(self._last_obs, None, 1.0, predict)
            else:
                actions, _ = predict()
        return actions, actions

    def _read_masks(self, observations: Any, is_first: bool = False) -> None:
        assert self._offered_masks is not None
        masks = self._offered_masks.current()
        # A mask that forbids nothing adds nothing to the observation's. The first shows whether that can be read.
        if masks is None or (self.policy.observed_mask is not None and not is_first and masks.all()):
            self._last_masks = None
        else:
            self._last_masks = masks if checks.says_more_than_observations(masks, observations, self.policy) else None

    def _store_transition(
        self,
        replay_buffer: ReplayBuffer,
        buffer_action: np.ndarray,
        new_obs: np.ndarray | dict[str, np.ndarray],
        reward: np.ndarray,
        dones: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        super()._store_transition(replay_buffer, buffer_action, new_obs, reward, dones, infos)
        assert self._offered_masks is not None
        had_masks = self._last_masks is not None or getattr(replay_buffer, "next_action_masks", None) is not None
        self._offered_masks.note(dones, infos)
        self._read_masks(new_obs)
        if had_masks or self._last_masks is not None:
            buffer: Any = replay_buffer
            checks.check_stores_masks(buffer)
            buffer.set_next_action_masks(*self._offered_masks.following(self._last_masks, dones, infos))

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_offered_masks", "_last_masks"]
