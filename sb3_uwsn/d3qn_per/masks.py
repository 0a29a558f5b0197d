"""The action masks that an environment and its wrappers offer: ``action_masks()`` and ``info["action_mask"]``."""

import inspect
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from sb3_uwsn.d3qn_per.actions import mask_width
from sb3_uwsn.d3qn_per.vec_envs import STUB_ERRORS, layers, reports_attributes
from sb3_uwsn.errors import InputError

MASK_METHOD = "action_masks"
MASK_KEY = "action_mask"


class FinalActionMask(gym.Wrapper):
    """Puts the mask of a truncated episode's last observation in ``info["action_mask"]``.

    A ``VecEnv`` resets at once, and ``action_masks()`` then describes the next episode. ``D3QNPER`` adds this
    wrapper to a Gymnasium environment. Add it yourself when you build the ``VecEnv``.
    """

    def action_masks(self) -> np.ndarray:
        """The actions that the environment and its wrappers all allow, as far in as actions keep their meaning."""
        masks = []
        layer = self.env
        while True:
            if offers := hasattr(layer, MASK_METHOD):
                masks.append(np.asarray(getattr(layer, MASK_METHOD)(), bool).ravel())
            if not isinstance(layer, gym.Wrapper):
                break
            # A wrapper with both a mask and a step of its own may be renumbering the actions.
            may_renumber = isinstance(layer, gym.ActionWrapper) or (offers and type(layer).step is not gym.Wrapper.step)
            if masks and (may_renumber or layer.action_space != layer.env.action_space):
                break
            layer = layer.env
        return np.logical_and.reduce(masks)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if truncated and not terminated:
            mask = self.action_masks()
            if (reported := _mask_in(info, mask.size)) is not None:
                mask = mask & reported
            info = {**info, MASK_KEY: mask}
        return observation, reward, terminated, truncated, info


def as_masks(masks: Any, n_observations: int, width: int) -> np.ndarray:
    """Booleans (n_observations, width), from one mask for each observation or one for all."""
    valid = np.array(masks, dtype=bool, ndmin=2)
    if valid.size == width:
        return valid.reshape(1, width).repeat(n_observations, axis=0)
    if valid.size != n_observations * width or valid.shape[-1] != width:
        raise InputError(f"Expected action masks of shape {(n_observations, width)}, got {valid.shape}.")
    return valid.reshape(n_observations, width)


def _mask_in(info: dict[str, Any], width: int) -> np.ndarray | None:
    """The mask in an info. One of another size is that of the actions beneath a wrapper, and does not count."""
    mask = info.get(MASK_KEY)
    return np.asarray(mask, bool).ravel() if mask is not None and np.size(mask) == width else None


def _copies_have_masks(env: VecEnv) -> bool:
    if reports_attributes(env):
        return env.has_attr(MASK_METHOD)
    try:
        return np.ndim(env.env_method(MASK_METHOD)) > 1
    except STUB_ERRORS:
        return False


class OfferedMasks:
    """Reads every mask that a ``VecEnv`` offers. An action is valid if all of them allow it.

    :param env: It must have been reset.
    """

    def __init__(self, env: VecEnv) -> None:
        self._n_envs = env.num_envs
        self._width = mask_width(env.action_space)
        self.env = env
        self._reported: list[np.ndarray | None] = []
        self._layers = list(layers(env))
        alike = [layer for layer in self._layers if mask_width(layer.action_space) == self._width]
        # A static look-up, because a wrapper passes on the attributes of what it wraps.
        offering = [layer for layer in alike if inspect.getattr_static(layer, MASK_METHOD, None) is not None]
        self._methods: list[Callable[[], Any]] = [getattr(layer, MASK_METHOD) for layer in offering]
        if (len(alike) == len(self._layers) or not offering) and _copies_have_masks(env):
            self._methods.append(partial(env.env_method, MASK_METHOD))
        self._wrapper_has_masks = any(isinstance(layer, VecEnvWrapper) for layer in offering)

    def _reset_info(self, index: int) -> dict[str, Any]:
        """The info of one copy's latest reset. SB3's wrappers do not pass it on."""
        for layer in self._layers:
            if (infos := vars(layer).get("reset_infos")) and infos[index]:
                return infos[index]
        return {}

    def note(self, restarted: np.ndarray, infos: Sequence[dict[str, Any]]) -> None:
        """Take the masks from the latest infos: a reset's for the copies that have restarted, and else the step's."""
        latest = [self._reset_info(index) if fresh else infos[index] for index, fresh in enumerate(restarted)]
        self._reported = [_mask_in(info, self._width) for info in latest]

    def current(self) -> np.ndarray | None:
        """The valid actions (n_envs, width) now, or None if no mask is offered."""
        masks = [as_masks(method(), self._n_envs, self._width) for method in self._methods]
        if any(mask is not None for mask in self._reported):
            all_valid = np.ones(self._width, bool)
            masks.append(np.array([all_valid if mask is None else mask for mask in self._reported]))
        return np.logical_and.reduce(masks) if masks else None

    def following(
        self, current: np.ndarray | None, dones: np.ndarray, infos: Sequence[dict[str, Any]]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The masks of a step's next observations, given those read after the step, and which of them are lost."""
        lost = np.zeros(self._n_envs, bool)
        masks = np.ones((self._n_envs, self._width), bool) if current is None else current.copy()
        for index in np.flatnonzero(dones).tolist():
            final = _mask_in(infos[index], self._width)
            lost[index] = self._wrapper_has_masks or (final is None and bool(self._methods))
            masks[index] = True if final is None else final
            if lost[index] and infos[index].get("TimeLimit.truncated"):
                warnings.warn(
                    "The VecEnv resets before the mask of a truncated episode's last observation can be read, so that "
                    "one step is left out of learning. To keep it, offer the masks in each environment, and wrap that "
                    "in sb3_uwsn.d3qn_per.FinalActionMask.",
                    stacklevel=1,
                )
        masks[lost] = False
        return masks, lost
