"""The wrappers of a user's environment: finding them, and borrowing them for a comparison."""

import copy
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers as gym_wrappers
from stable_baselines3.common import vec_env
from stable_baselines3.common.monitor import Monitor

from sb3_uwsn.d3qn_per.masks import FinalActionMask
from sb3_uwsn.envs.core import EnvCore
from sb3_uwsn.envs.single import UWSNEnv
from sb3_uwsn.errors import InputError
from sb3_uwsn.schedulers.base import scenario_of
from sb3_uwsn.schedulers.wrappers import Normalizer, Wrapping

# These exact classes change no observation, action, reward or ending. A subclass may.
_BYPASSED = (
    gym_wrappers.OrderEnforcing,
    gym_wrappers.PassiveEnvChecker,
    gym_wrappers.Autoreset,
    gym_wrappers.HumanRendering,
    gym_wrappers.RenderCollection,
    gym_wrappers.RecordVideo,
    FinalActionMask,
)
_PASSIVE = (*_BYPASSED, Monitor, gym_wrappers.RecordEpisodeStatistics, UWSNEnv)
_PASSIVE_VECTOR = (
    vec_env.VecMonitor,
    vec_env.VecCheckNan,
    vec_env.VecVideoRecorder,
    gym_wrappers.vector.RecordEpisodeStatistics,
    gym_wrappers.vector.DictInfoToList,
)


class WrapperStack:
    """The layers of one copy of an environment, from the bare ``UWSNEnv`` outward. What cannot be applied is refused.

    :param env: A single or a vector environment of this package.
    """

    def __init__(self, env: Any) -> None:
        vector_wrappers = []
        while isinstance(env, vec_env.VecEnvWrapper | gym.vector.VectorWrapper):
            vector_wrappers.append(env)
            env = env.venv if isinstance(env, vec_env.VecEnvWrapper) else env.env
        self.layers = _layers_of_a_copy(env)
        self.names = tuple(type(layer).__name__ for layer in (*self.layers[1:], *reversed(vector_wrappers)))
        self._normalize: Normalizer | None = None

        active: list[Any] = [wrapper for wrapper in vector_wrappers if type(wrapper) not in _PASSIVE_VECTOR]
        if active and type(active[-1]) is vec_env.VecNormalize:
            self._add_normalizer(active.pop(), env)
        if active:
            raise InputError(
                f"compare cannot apply the vector wrapper {type(active[0]).__name__}: give it a single env with "
                "Gymnasium wrappers to the same effect, or the env without this one"
            )

    def _add_normalizer(self, normalizer: vec_env.VecNormalize, inner: Any) -> None:
        """Its statistics are applied as they stand: neither of these methods updates them."""
        if normalizer.norm_obs:
            self._normalize = normalizer.normalize_obs  # type: ignore[assignment]
        if normalizer.norm_reward:
            self.layers = self.layers or [_single_like(inner)]

            def scaled(reward: Any) -> float:
                return normalizer.normalize_reward(np.asarray(reward)).item()

            self.layers.append(gym_wrappers.TransformReward(self.layers[-1], scaled))

    @property
    def is_passive(self) -> bool:
        """Whether no layer changes anything, so that episodes can be played in batches without them."""
        return all(type(layer) in _PASSIVE for layer in self.layers)

    @property
    def wrapping(self) -> Wrapping:
        """What a model must know of them."""
        changed_spaces = None
        if self.layers and not _have_like_spaces(self.layers[0], outer := self.layers[-1]):
            changed_spaces = (outer.observation_space, outer.action_space)
        return Wrapping(self.names, changed_spaces, self._normalize)

    def check_fits(self, core: EnvCore) -> None:
        """Refuse settings under which the spaces that a wrapper has declared no longer hold."""
        if _have_like_spaces(core, self.layers[0]):
            return
        for wrapper in self.layers[1:]:
            keeps_observations = wrapper.observation_space is wrapper.env.observation_space
            if not (keeps_observations and wrapper.action_space is wrapper.env.action_space):
                raise InputError(
                    f"{type(wrapper).__name__} was made for the env's own spaces, which the settings given to compare "
                    "change: give those settings to gym.make instead"
                )

    @contextmanager
    def around(self, core: EnvCore) -> Iterator[gym.Env]:
        """The outermost layer, with ``core`` beneath it. Each layer has its own attributes back afterwards.

        The layers work on deep copies of their attributes. Copies of the layers themselves would not do: a wrapper's
        function, such as ``lambda observation: f(env.unwrapped.state)``, would go on reading the user's idle env.
        """
        bare, *wrappers = self.layers
        originals = [vars(layer) for layer in self.layers]
        stand_ins: dict[int, Any] = {id(layer): layer for layer in self.layers} | {id(bare.core): core}
        stand_ins |= {id(layer.results_writer): None for layer in wrappers if isinstance(layer, Monitor)}
        try:
            for layer in self.layers:
                layer.__dict__ = _working_attributes(layer, stand_ins)
            bare.use_core(core)
            yield self.layers[-1]
        finally:
            for layer, original in zip(self.layers, originals, strict=True):
                layer.__dict__ = original


def _working_attributes(layer: Any, stand_ins: dict[int, Any]) -> dict[str, Any]:
    if type(layer) in _BYPASSED:
        return vars(layer) | {"step": layer.env.step, "reset": layer.env.reset}
    try:
        attributes = copy.deepcopy(dict(vars(layer)), stand_ins)
    except (TypeError, RuntimeError, ValueError, copy.Error) as error:  # an open file, a lock, a tensor's graph
        raise InputError(
            f"compare cannot apply {type(layer).__name__} without disturbing it, as it cannot be copied: {error}"
        ) from None
    return attributes | {"allow_early_resets": True} if isinstance(layer, Monitor) else attributes


def _have_like_spaces(one: Any, other: Any) -> bool:
    return one.observation_space.shape == other.observation_space.shape and one.action_space == other.action_space


def _layers_of_a_copy(env: Any) -> list[Any]:
    """There are none where the copies have no wrappers within reach, and need none."""
    if isinstance(env, gym.Env):
        return [*_layers_of_a_copy(env.env), env] if isinstance(env, gym.Wrapper) else [env]
    if hasattr(env, "core"):  # one of our batches
        if env.restarts.max_episode_steps is None:
            return []
        return _layers_of_a_copy(gym_wrappers.TimeLimit(_single_like(env), env.restarts.max_episode_steps))
    if hasattr(env, "envs"):
        first, *others = map(_layers_of_a_copy, env.envs)
        for layers in others:
            if _active_kinds(layers) != _active_kinds(first):
                raise InputError(f"the env's copies have different wrappers, {first[-1]} and {layers[-1]}: give one")
        return first

    # Of copies in other processes only the text can be had, as in <Monitor<UWSNEnv<UWSNTrack-v0>>>.
    texts = env.env_method("__str__") if isinstance(env, vec_env.VecEnv) else env.call("__str__")
    passive = {kind.__name__ for kind in _PASSIVE}
    for name in re.findall(r"<(\w+)(?=[< ])", "".join(texts)):
        if name not in passive:
            raise InputError(f"compare cannot apply {name}, which is in another process: give it a single wrapped env")
    return []


def _single_like(batch: Any) -> UWSNEnv:
    """A bare env of a batch's id and scenario, to put wrappers round."""
    metadata = batch.core.model_metadata if hasattr(batch, "core") else batch.get_attr("model_metadata")[0]
    return UWSNEnv(metadata["env_id"], scenario_of(batch))


def _active_kinds(layers: list[Any]) -> list[type]:
    return [type(layer) for layer in layers if type(layer) not in _PASSIVE]
