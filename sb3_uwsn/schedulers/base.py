"""What every scheduler offers: one rule behind ``predict``, ``select`` and ``compare``."""

from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from sb3_uwsn.envs.core import EnvCore
from sb3_uwsn.envs.observation import Observer
from sb3_uwsn.envs.scale import measure_scale
from sb3_uwsn.errors import InputError
from sb3_uwsn.network.memory import Networks
from sb3_uwsn.network.state import NetworkState
from sb3_uwsn.scenario.presets import PRESETS, resolve
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.subsets import AVAILABLE

EnvLike = Any
"""An environment of this package (single or vector, wrapped or not), an id, a Scenario or a scenario's YAML path."""


def find_cores(env: EnvLike) -> list[EnvCore]:
    """The batches under an environment's wrappers that live in this process, in the order of their copies."""
    inner = getattr(env, "unwrapped", None)
    parts: list[Any] = [each.unwrapped for each in getattr(inner, "envs", ())] or [inner]
    return [part.core for part in parts if isinstance(getattr(part, "core", None), EnvCore)]


def scenario_of(env: EnvLike) -> Scenario:
    """The scenario that an environment, or a stand-in for one, describes."""
    if isinstance(env, Scenario):
        return env
    if cores := find_cores(env):
        return cores[0].scenario
    if isinstance(env, gym.Env | gym.vector.VectorEnv) or hasattr(env, "get_attr"):
        try:
            return env.get_attr("scenario")[0]
        except AttributeError:
            raise TypeError(f"{env} is not one of this package's environments: {', '.join(PRESETS)}") from None
    looks_like_id = isinstance(env, str) and env.rpartition("-v")[2].isdigit()
    return resolve(env) if looks_like_id else resolve(scenario=env)


def _normalizes(env: EnvLike) -> bool:
    if isinstance(env, gym.Env):
        return env.has_wrapper_attr("obs_rms")
    return hasattr(env, "obs_rms")  # SB3's wrappers pass the question inward


class Scheduler:
    """The base of schedulers. A subclass implements :meth:`choose`, or :meth:`decide` if it needs the whole state.

    Both return candidate places (batch, most members) in rising order, padded with ``NO_ITEM``. Where there are fewer
    candidates than the least members, the first empty places fill the row.

    :param env: An environment of this package, an id, a Scenario or a scenario's YAML path.
    :param observation: The kind of observation that the rule reads, if it may differ from the environment's.
    """

    trade_off: ClassVar[str | None] = None
    """The argument that sets the balance of accuracy and energy, if there is one."""

    max_batch: int | None = None
    """The most networks that it can decide for at once, if there is a limit."""

    @property
    def is_quick(self) -> bool:
        """Whether it decides fast enough for a comparison to sweep its trade-off unasked."""
        return type(self).__module__.removeprefix("sb3_uwsn.schedulers.") in ("one_step", "convex", "learned")

    def __init__(self, env: EnvLike, observation: str | None = None) -> None:
        self.scenario, self._cores = scenario_of(env), find_cores(env)
        self.observer = self._env_observer = Observer(self.scenario, measure_scale(self.scenario))
        if observation not in (None, self.scenario.observation):
            self.observer = Observer(self.scenario.replace(observation=observation), self.observer.scale)
        self.sizes, self._is_normalized = self.scenario.sizes, _normalizes(env)

    def choose(self, features: np.ndarray) -> np.ndarray:
        """The rule, on a batch of the candidates' features."""
        raise NotImplementedError(f"{type(self).__name__} decides from the network's state, not from features alone")

    def decide(self, networks: Networks, features: np.ndarray | None = None) -> np.ndarray:
        """The rule, on a batch of networks. ``features`` saves working them out again."""
        return self.choose(self.observer.features(networks, features))

    def reset(self, seeds: np.ndarray) -> None:
        """Prepare for a batch of new episodes with these seeds. A scheduler that draws at random reseeds itself."""

    def select(self, state: NetworkState) -> np.ndarray:
        """The indices of the nodes to wake. No action space is needed."""
        places = self.decide(state.arrays)[0]
        return state.candidates[places[(places >= 0) & (places < len(state.candidates))]]

    def predict(
        self,
        observation: np.ndarray,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
        action_masks: np.ndarray | None = None,
    ) -> tuple[np.ndarray, Any]:
        """The action for one observation or a batch, as an SB3 model gives it. The action is always valid."""
        if isinstance(observation, tuple) and any(isinstance(part, dict) for part in observation):
            raise InputError("predict() got the (observation, info) pair of reset(): pass the observation alone")
        observations, shape = np.ascontiguousarray(observation, np.float32), self._env_observer.observation_space.shape
        if observations.shape[-1:] != shape or observations.ndim > 2:
            raise InputError(
                f"expected observations of shape {shape}, got {observations.shape}: is the scenario alike?"
            )
        if not np.isfinite(observations).all():
            raise InputError("the observation holds NaN or infinity")
        if self._is_normalized:
            raise InputError(
                "a scheduler reads physical values, and this one was made with an env that normalises observations: "
                "make it and run it without VecNormalize or NormalizeObservation"
            )
        actions = self._actions(observations.reshape(-1, *shape))
        return (actions if observations.ndim == 2 else actions.reshape(())), state

    def n_available(self, features: np.ndarray) -> np.ndarray:
        """(batch,) how many candidates the features list."""
        return np.count_nonzero(self.observer.layout.split(features)[0][..., AVAILABLE], axis=1)

    def _actions(self, observations: np.ndarray) -> np.ndarray:
        if self.observer is not self._env_observer or self.observer.as_paper or type(self).choose is Scheduler.choose:
            places = np.concatenate([self.decide(networks) for networks in self._networks_behind(observations)])
        else:
            places = self.choose(observations)
        return self.observer.action_space.encode_rows(places)

    def _networks_behind(self, observations: np.ndarray) -> list[Networks]:
        """The environment's networks, for a rule that needs more than the observation holds."""
        batches = [core.simulator.networks for core in self._cores]
        if batches and np.array_equal(np.concatenate(list(map(self._env_observer.observe, batches))), observations):
            return batches
        raise InputError(
            f"{type(self).__name__} needs more than this observation holds, so predict() works only on the latest "
            "observation of the env that it was made with, in this process; else use select(state) or compare()"
        )

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_cores": []}
