"""Action masks from environments that have ``action_masks()``, as in sb3-contrib."""

import warnings
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from sb3_uwsn.errors import InputError

MASK_METHOD = "action_masks"
MASK_KEY = "action_mask"


class FinalActionMask(gym.Wrapper):
    """Puts the mask of a truncated episode's last observation in ``info["action_mask"]``.

    A ``VecEnv`` resets at once, and ``action_masks()`` then describes the next episode. ``D3QNPER`` adds this
    wrapper to a Gymnasium environment. Add it yourself when you build the ``VecEnv``.
    """

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if truncated and not terminated:
            info = {**info, MASK_KEY: np.array(self.env.get_wrapper_attr(MASK_METHOD)(), dtype=bool)}
        return observation, reward, terminated, truncated, info


def as_masks(masks: Any, n_observations: int, n_actions: int) -> np.ndarray:
    """Booleans (n_observations, n_actions), from one mask for each observation or one for all."""
    valid = np.array(masks, dtype=bool, ndmin=2)
    if valid.size == n_actions:
        return valid.reshape(1, n_actions).repeat(n_observations, axis=0)
    if valid.size != n_observations * n_actions or valid.shape[-1] != n_actions:
        raise InputError(f"Expected action masks of shape {(n_observations, n_actions)}, got {valid.shape}.")
    return valid.reshape(n_observations, n_actions)


def current_masks(env: VecEnv) -> np.ndarray:
    return as_masks(env.env_method(MASK_METHOD), env.num_envs, int(env.action_space.n))  # type: ignore[attr-defined]


def next_masks(masks: np.ndarray, dones: np.ndarray, infos: list[dict[str, Any]]) -> np.ndarray:
    """The masks of a step's next observations, given those read after the step. An unknown one is all False."""
    masks = masks.copy()
    for index in np.flatnonzero(dones):
        masks[index] = infos[index].get(MASK_KEY, False)
        if infos[index].get("TimeLimit.truncated") and MASK_KEY not in infos[index]:
            warnings.warn(
                "The VecEnv resets before the mask of a truncated episode's last observation can be read, so that "
                "one step is left out of learning. To keep it, wrap each environment in "
                "sb3_uwsn.d3qn_per.FinalActionMask.",
                stacklevel=1,
            )
    return masks
