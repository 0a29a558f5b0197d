"""The Stable-Baselines3 vector environment."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecMonitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from sb3_uwsn.envs.base_core import METADATA, Restarts
from sb3_uwsn.envs.cores import make_core
from sb3_uwsn.envs.lazy_info import Pending
from sb3_uwsn.envs.user_parts import NO_PARTS
from sb3_uwsn.scenario.presets import DEFAULT_ID
from sb3_uwsn.scenario.settings import Scenario

_SHARED = (
    "scenario",
    "spec",
    "metadata",
    "render_mode",
    "observation_space",
    "action_space",
    "recommended_hyperparameters",
    "model_metadata",
)
_METHODS = ("action_masks", "render", "recommended_hyperparameters_for")


class BatchedVecEnv(VecEnv):
    """Copies of :class:`~sb3_uwsn.envs.single.UWSNEnv`, with its arguments, stepped by one compiled call.

    ``get_attr`` answers for each copy as a single env would. ``set_attr`` keeps attributes of your own, but the
    env's own and the scenario's are fixed.
    """

    def __init__(self, n_envs: int, max_episode_steps: int | None = None, **arguments: Any) -> None:
        self.core = core = make_core(n_envs, **arguments)
        self.restarts = Restarts(core, max_episode_steps)
        self.scenario = core.scenario
        self.render_mode = core.render_mode
        self.recommended_hyperparameters = core.recommended_hyperparameters(1, {})
        self.model_metadata = core.model_metadata
        self.spec = gym.spec(core.env_id)
        self._user_attributes: dict[tuple[str, int], Any] = {}
        self._info_keys: frozenset[str] = frozenset()
        super().__init__(n_envs, core.observation_space, core.action_space)
        self.metadata = METADATA

    def reset(self) -> np.ndarray:
        self.core.simulator.seed(self._seeds)
        self._reset_seeds()
        self._reset_options()
        return self.restarts.reset()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, step, ended, last = self.restarts.step_and_reset(self._actions)
        self._info_keys = self._info_keys or frozenset(self.core.infos(step)[0])
        pending = Pending(self._info_keys, partial(self.core.infos, step))
        infos = pending.infos(self.num_envs, {"TimeLimit.truncated": False})
        for b in np.flatnonzero(ended).tolist():
            infos[b]["terminal_observation"] = last[b]
            # As in SB3, an episode that also terminates does not count as truncated.
            infos[b]["TimeLimit.truncated"] = not step.outcomes["terminated"][b]
            if not self.core.shows_masks:  # a learner cannot read it from the last observation
                infos[b]["action_mask"] = self.restarts.final_masks[b]
        if self.render_mode == "human":
            self.core.render()
        return observations, step.outcomes["reward"].astype(np.float32), ended, infos

    def action_masks(self) -> np.ndarray:
        """Which actions are valid now (n_envs, n_actions)."""
        return self.core.action_masks()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [self._attribute(attr_name, b) for b in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if attr_name in (*_SHARED, *_METHODS, "state", *vars(NO_PARTS), *Scenario.model_fields):
            raise AttributeError(f"cannot set {attr_name!r}: it is fixed when the env is made, so make another env")
        self._user_attributes |= {(attr_name, b): value for b in self._get_indices(indices)}

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        if method_name == "action_masks":
            return list(self.action_masks()[self._get_indices(indices)])
        if method_name == "render":
            return [self.core.render(b) for b in self._get_indices(indices)]
        if method_name == "recommended_hyperparameters_for":
            return [self.core.recommended_hyperparameters(*args, **kwargs) for _ in self._get_indices(indices)]
        raise AttributeError(f"the copies of a batched env have the methods {', '.join(_METHODS)}, not {method_name}")

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def get_images(self) -> Sequence[np.ndarray | None]:
        return self.env_method("render")

    def close(self) -> None:
        self.core.close()

    def _get_indices(self, indices: VecEnvIndices) -> list[int]:
        copies = range(self.num_envs)
        return [copies[b] for b in super()._get_indices(indices)]

    def _attribute(self, name: str, index: int) -> Any:
        if name in _SHARED:
            return getattr(self, name)
        if name == "state":
            return self.core.simulator.state(index)
        if name in _METHODS:
            return partial(self._call, name, index)
        if (name, index) not in self._user_attributes:
            raise AttributeError(f"copy {index} of the batched env has no attribute {name!r}")
        return self._user_attributes[name, index]

    def _call(self, name: str, index: int, *args: Any) -> Any:
        return self.env_method(name, *args, indices=index)[0]


def make_batched_env(env_id: str = DEFAULT_ID, n_envs: int = 1, seed: int | None = None, **arguments: Any) -> VecEnv:
    """A monitored SB3 ``VecEnv`` of ``n_envs`` copies, in which copy ``i`` equals ``gym.make`` with ``seed + i``.

    :param env_id: One of the package's ids.
    :param n_envs: How many copies. From 256 on they are shared among the cores, unless ``n_threads=1`` is given.
    :param seed: The seed of the first copy's first episode.
    :param arguments: Those of ``gym.make``: ``scenario``, its fields, ``reward_fn``, ``observation_fn``,
        ``max_episode_steps`` and ``render_mode``.
    """
    env = VecMonitor(BatchedVecEnv(n_envs, env_id=env_id, **arguments))
    if seed is not None:
        env.seed(seed)
    return env
