"""What every scheduler offers: one rule behind ``predict``, ``select``, ``compare`` and live use."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ClassVar, TypeVar

import gymnasium as gym
import numpy as np

from sb3_uwsn.envs.base_core import Core
from sb3_uwsn.envs.core import EnvCore
from sb3_uwsn.envs.observation import Observer
from sb3_uwsn.envs.scale import measure_scale
from sb3_uwsn.envs.stored_problem import StoredProblem, out_of_reach
from sb3_uwsn.envs.user_observation import ObservationFunction, make_observer
from sb3_uwsn.envs.user_parts import NO_PARTS, UserParts
from sb3_uwsn.errors import InputError
from sb3_uwsn.network.memory import Networks
from sb3_uwsn.network.state import NetworkState
from sb3_uwsn.planning.choices import checked_choices, places_of_nodes
from sb3_uwsn.planning.problem import Problem
from sb3_uwsn.scenario.groups import Reward
from sb3_uwsn.scenario.presets import PRESETS, resolve
from sb3_uwsn.scenario.settings import Scenario

EnvLike = Any
"""An environment of this package (single or vector, wrapped or not), an id, a Scenario or a scenario's YAML path."""

NORMALIZED = (
    "a scheduler reads physical values, and this one was made with an env that normalises observations: "
    "make it and run it without VecNormalize or NormalizeObservation"
)

Method = TypeVar("Method", bound=Callable[..., np.ndarray])


def find_cores(env: EnvLike, kind: type = EnvCore) -> list[Any]:
    """The batches under an environment's wrappers that live in this process, in the order of their copies."""
    inner = getattr(env, "unwrapped", None)
    parts: list[Any] = [each.unwrapped for each in getattr(inner, "envs", ())] or [inner]
    return [part.core for part in parts if isinstance(getattr(part, "core", None), kind)]


def parts_of(env: EnvLike) -> UserParts:
    """The user's code in an environment that lives in this process."""
    cores = find_cores(env)
    return cores[0].parts if cores else NO_PARTS


def scenario_of(env: EnvLike) -> Scenario:
    """The scenario that an environment, or a stand-in for one, describes."""
    if isinstance(env, Scenario):
        return env
    if cores := find_cores(env, Core):
        return cores[0].scenario
    if isinstance(env, gym.Env | gym.vector.VectorEnv) or hasattr(env, "get_attr"):
        try:
            return env.get_attr("scenario")[0]
        except AttributeError:
            raise TypeError(f"{env} is not one of this package's environments: {', '.join(PRESETS)}") from None
    looks_like_id = isinstance(env, str) and env.rpartition("-v")[2].isdigit()
    return resolve(env) if looks_like_id else resolve(scenario=env)


def refuse_reset_pair(observation: Any) -> None:
    """Name a common slip in a call of ``predict``."""
    if isinstance(observation, tuple) and any(isinstance(part, dict) for part in observation):
        raise InputError("predict() got the (observation, info) pair of reset(): pass the observation alone")


def normalizes(env: EnvLike) -> bool:
    """Whether a wrapper of the environment normalises its observations."""
    if isinstance(env, gym.Env):
        return env.has_wrapper_attr("obs_rms")
    return hasattr(env, "obs_rms")  # SB3's wrappers pass the question inward


def _has_observation_fn(env: EnvLike) -> bool:
    """Read from the action space, which is at hand even where the copies are in other processes."""
    inner = getattr(env, "unwrapped", None)
    space = getattr(inner, "single_action_space", getattr(inner, "action_space", None))
    return "observation_fn" in (getattr(space, "metadata", None) or {})


def search(choose: Method) -> Method:
    """Mark a ``choose`` that returns what a search of ``planning`` gives. That is valid and in order as it is, so it is
    spared the check, which would add a third to a single decision. An override of it is checked as usual."""
    choose.is_search = True  # type: ignore[attr-defined]
    return choose


class Scheduler:
    """The base of schedulers. A subclass writes :meth:`choose`, which then serves ``predict``, ``select``, ``compare``
    and live use.

    If a subclass overrides :meth:`decide` or :meth:`select` instead, that is its rule in all of those.

    :param env: An environment of this package, an id, a Scenario or a scenario's YAML path.
    :param observation: For a rule that feeds a model: the kind of observation that the model was trained on.
    :param trained_reward: Likewise, the reward whose prices that observation showed.
    :param observation_fn: Likewise, the user's function that made that observation.
    """

    trade_off: ClassVar[str | None] = None
    """The argument that sets the balance of accuracy and energy, if there is one."""

    is_quick: ClassVar[bool] = False
    """Whether it decides fast enough for a comparison to sweep its trade-off unasked."""

    max_batch: int | None = None
    """The most networks that it can decide for at once, if there is a limit."""

    _rule_is_select: ClassVar[bool] = False
    _rule_is_decide: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._rule_is_select = cls.select is not Scheduler.select
        cls._rule_is_decide = cls.decide is not Scheduler.decide
        if cls._rule_is_select and cls._rule_is_decide:
            raise TypeError(f"{cls.__name__} overrides both decide and select, which makes two rules: write choose")
        if cls._rule_is_select:
            cls.max_batch = 1  # it cannot tell whose state it is given, so its memory serves one episode
        if cls._rule_is_decide:
            cls.decide = _with_check(cls.decide)  # type: ignore[method-assign]

    def __init__(
        self,
        env: EnvLike,
        observation: str | None = None,
        trained_reward: Reward | None = None,
        observation_fn: ObservationFunction | None = None,
    ) -> None:
        self.scenario = scenario_of(env)
        if (task := self.scenario.task) != "track":
            raise InputError(
                f"{type(self).__name__} chooses a cluster's members, and this task needs a {task.title()}Scheduler"
            )
        self.sizes = self.scenario.sizes
        self.observation = observation
        self.trained_reward = trained_reward
        self.observation_fn = observation_fn
        self._env_has_observation_fn = _has_observation_fn(env)
        self._cores = find_cores(env)
        self._is_normalized = normalizes(env)
        self.observer = self._env_observer = Observer(self.scenario, measure_scale(self.scenario))
        seen = {
            "observation": observation or self.scenario.observation,
            "reward": trained_reward or self.scenario.reward,
        }
        if observation_fn is not None or any(
            value != getattr(self.scenario, setting) for setting, value in seen.items()
        ):
            self.observer = make_observer(self.scenario.model_copy(update=seen), self.observer.scale, observation_fn)

    def choose(self, problem: Problem) -> np.ndarray:
        """The rule: for each network of the batch, a row of the places to wake, in any order.

        Pad a shorter row with -1. An empty place wakes nobody.
        """
        raise NotImplementedError(f"{type(self).__name__} has no rule: write its method choose(problem)")

    def reset(self, seeds: np.ndarray) -> None:
        """Prepare for a batch of new episodes with these seeds. A scheduler that draws at random reseeds itself."""

    def decide(self, networks: Networks, features: np.ndarray | None = None) -> np.ndarray:
        """The places (batch, most members) to wake in a batch of networks, in rising order and padded with -1.

        :param networks: The batch.
        :param features: The scenario's features of these networks, which saves a learner working them out again.
        """
        return self._solve(self.observer.pose(networks, features if self.observer is self._env_observer else None))

    def select(self, state: NetworkState) -> np.ndarray:
        """The indices of the nodes to wake. No action space is needed."""
        if self._rule_is_select:  # the subclass has called super().select
            problem = self.observer.pose(state.arrays)
            (places,) = checked_choices(self.choose(problem), problem, self.sizes, self)
        else:
            (places,) = self.decide(state.arrays)
        return state.candidates[places[(places >= 0) & (places < len(state.candidates))]]

    def predict(
        self,
        observation: np.ndarray,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
        action_masks: np.ndarray | None = None,
    ) -> tuple[np.ndarray, Any]:
        """The action for one observation or a batch, as an SB3 model gives it.

        Given the latest observation of the env that the scheduler was made with, the rule is put to that env's
        networks. Given any other, it gets as much of the problem as the observation holds.
        """
        refuse_reset_pair(observation)
        if self._is_normalized:
            raise InputError(NORMALIZED)
        observations = np.ascontiguousarray(observation, np.float32)
        if not self._env_has_observation_fn:
            actions = self._actions(observations)
        elif self._are_latest(observations):
            actions = self._present_actions()
        else:  # nothing can be read back from a user's observation
            raise out_of_reach("the network's state")
        return (actions if observations.ndim > 1 else actions.reshape(())), state

    def _actions(self, observations: np.ndarray) -> np.ndarray:
        if self._are_latest(observations):
            return self._present_actions()
        features = self._checked_batch(observations)
        if self._env_observer.as_paper or self._rule_is_decide:
            raise out_of_reach("the network's state")
        places = self._solve(StoredProblem(self._env_observer, features, self.observer is self._env_observer))
        return self.observer.action_space.encode_rows(places)

    def _present_actions(self) -> np.ndarray:
        choices = [self.decide(core.simulator.networks, core.latest_features) for core in self._cores]
        return self.observer.action_space.encode_rows(np.concatenate(choices) if len(choices) > 1 else choices[0])

    def _are_latest(self, observations: np.ndarray) -> bool:
        if not self._cores:
            return False
        latest = [core.observer.latest for core in self._cores]
        if len(latest) == 1 and observations is latest[0]:
            return True
        return observations.size > 0 and observations.tobytes() == b"".join([part.tobytes() for part in latest])

    def _solve(self, problem: Problem) -> np.ndarray:
        if self._rule_is_select:
            returned = places_of_nodes(self.select, problem, self.sizes, type(self).__name__)
        else:
            returned = self.choose(problem)
            if getattr(self.choose, "is_search", False):
                return returned
        return checked_choices(returned, problem, self.sizes, self)

    def _checked_batch(self, observations: np.ndarray) -> np.ndarray:
        shape = self._env_observer.observation_space.shape
        if observations.shape[-1:] != shape or observations.ndim > 2:
            raise InputError(
                f"expected observations of shape {shape}, got {observations.shape}: is the scenario alike?"
            )
        if not np.isfinite(observations).all():
            raise InputError("the observation holds NaN or infinity")
        return observations.reshape(-1, *shape)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_cores": []}


def _with_check(decide: Callable[..., Any]) -> Callable[..., np.ndarray]:
    """A subclass's own ``decide``, with its result checked and put in order as that of ``choose`` is."""

    @wraps(decide)
    def checked(self: Scheduler, networks: Networks, features: np.ndarray | None = None) -> np.ndarray:
        return checked_choices(decide(self, networks, features), self.observer.pose(networks), self.sizes, self)

    return checked
