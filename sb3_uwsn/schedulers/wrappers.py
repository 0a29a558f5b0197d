"""Schedulers round what is no scheduler: a function of the state, and a model with SB3's ``predict``."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from sb3_uwsn.envs.scale import measure_scale
from sb3_uwsn.envs.user_observation import ObservationFunction, make_observer
from sb3_uwsn.errors import InputError
from sb3_uwsn.network.memory import Networks
from sb3_uwsn.planning.choices import places_of_nodes
from sb3_uwsn.planning.problem import Problem
from sb3_uwsn.scenario.groups import Reward
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.schedulers.base import EnvLike, Scheduler, scenario_of
from sb3_uwsn.subsets import MAX_ACTIONS, can_be_numbered

Normalizer = Callable[[np.ndarray], np.ndarray]

MAX_BATCH_ACTIONS = 2_000_000


class Wrapping(NamedTuple):
    """What a model must know of the wrappers that ``compare`` will play it through."""

    names: tuple[str, ...] = ()
    changed_spaces: tuple[spaces.Space, spaces.Space] | None = None
    """The outermost observation and action spaces, if either has another shape than the bare environment's."""
    normalize: Normalizer | None = None
    """That of a ``VecNormalize``, for a model that has no statistics of its own."""


UNWRAPPED = Wrapping()


class ModelScheduler(Scheduler):
    """A scheduler round a user's model. Under wrappers it sees their observation; a rule reads the network."""

    reads_wrapped_observations = True

    def act(self, observation: Any, networks: Networks, masks: Callable[[], np.ndarray]) -> Any:
        """The action for one observation as the outermost wrapper gives it. ``masks`` tells the valid actions."""
        raise NotImplementedError


class UserRule(Scheduler):
    """A function ``f(state) -> node indices``, or an object with such a method ``select``.

    It may remember things, so ``compare`` gives it one episode at a time, and calls its ``reset()``, if it has one,
    before each.
    """

    max_batch = 1

    def __init__(self, env: EnvLike, rule: Any) -> None:
        super().__init__(env)
        self.rule = rule
        self._select = getattr(rule, "select", rule)
        self._name = getattr(rule, "__name__", type(rule).__name__)
        try:
            inspect.signature(self._select).bind(None)
        except TypeError:
            raise InputError(f"{self._name} should take one argument, a NetworkState") from None

    def reset(self, seeds: np.ndarray) -> None:
        if hasattr(self.rule, "reset"):
            self.rule.reset()

    def choose(self, problem: Problem) -> np.ndarray:
        return places_of_nodes(self._select, problem, self.sizes, self._name)


class Predictor(ModelScheduler):
    """Anything with SB3's ``predict``, fed the kind of observation that it was made for.

    :param model: A model, a policy, or another object whose ``predict`` takes a batch.
    :param normalize: What was done to observations in training.
    :param trained_reward: The reward that it was trained with, whose prices it is shown. By default, the scenario's.
    :param observation_fn: The user's function that it was trained on, if any.
    :param wrapping: The wrappers that it will act through.
    """

    def __init__(
        self,
        env: EnvLike,
        model: Any,
        normalize: Normalizer | None = None,
        trained_reward: Reward | None = None,
        observation_fn: ObservationFunction | None = None,
        wrapping: Wrapping = UNWRAPPED,
    ) -> None:
        if wrapping.changed_spaces is None:
            kind = _observation_kind(model, scenario_of(env), observation_fn)
        else:
            kind = scenario_of(env).observation
            _check_wrapped_spaces(model, *wrapping.changed_spaces, wrapping.names)
        super().__init__(env, kind, trained_reward, observation_fn)
        self.wrapping = wrapping
        self.model = model
        self.normalize = normalize
        self.max_batch = MAX_BATCH_ACTIONS // min(self.observer.n_subsets, MAX_ACTIONS)
        self._arguments = inspect.signature(model.predict).parameters
        self._takes_any = any(argument.kind is argument.VAR_KEYWORD for argument in self._arguments.values())
        self._memory: Any = None

    def reset(self, seeds: np.ndarray) -> None:
        self._memory = None

    def choose(self, problem: Problem) -> np.ndarray:
        networks = problem.networks
        observations = self.observer.observe(networks, np.asarray(problem))
        actions = self._ask(observations, networks, lambda: self.observer.masks(networks))
        try:
            return self.observer.action_space.decode_rows(actions, len(observations))
        except InputError as error:
            name = type(self.model).__name__
            raise InputError(f"{name}.predict should return an action for each observation: {error}") from None

    def act(self, observation: Any, networks: Networks, masks: Callable[[], np.ndarray]) -> Any:
        if isinstance(observation, dict):
            batch: Any = {key: np.asarray(part)[None] for key, part in observation.items()}
        else:
            batch = np.asarray(observation)[None]
        (action,) = np.atleast_1d(self._ask(batch, networks, lambda: np.asarray(masks())[None]))
        return action

    def _ask(self, observations: Any, networks: Networks, masks: Callable[[], np.ndarray]) -> Any:
        starts = (networks.status["step"] == 0) & (networks.status["pass_index"] == 0)
        offered = {"state": self._memory, "episode_start": starts, "deterministic": True}
        arguments = {key: value for key, value in offered.items() if self._takes_any or key in self._arguments}
        if "action_masks" in self._arguments:
            arguments["action_masks"] = masks()
        answer = self.model.predict(self.normalize(observations) if self.normalize else observations, **arguments)
        actions, self._memory = answer if isinstance(answer, tuple) else (answer, None)
        return actions


def _check_wrapped_spaces(
    model: Any, observations: spaces.Space, actions: spaces.Space, names: tuple[str, ...]
) -> None:
    takes = getattr(model, "observation_space", observations)
    gives = getattr(model, "action_space", actions)
    if takes.shape != observations.shape or gives != actions:
        raise InputError(
            f"the model does not fit the env's wrappers ({', '.join(names)}): it takes observations of shape "
            f"{takes.shape} and has the actions {gives}, but they make the shape {observations.shape} and {actions}"
        )


def _observation_kind(model: Any, scenario: Scenario, observation_fn: ObservationFunction | None) -> str:
    """The observation that a model's spaces were made for. A model that names no spaces gets the scenario's."""
    observations = getattr(model, "observation_space", None)
    actions = getattr(model, "action_space", None)
    scale = measure_scale(scenario)
    shapes = {}
    may_be_paper = observation_fn is None and can_be_numbered(scenario.n_candidates, scenario.sizes)
    kinds = ("nodes", "health", "paper") if may_be_paper else ("nodes", "health")
    for kind in sorted(kinds, key=lambda kind: kind != scenario.observation):
        observer = make_observer(scenario.replace(observation=kind), scale, observation_fn)
        space = observer.action_space
        shapes[kind] = observer.observation_space.shape
        if (actions is None or space == actions) and (observations is None or observations.shape == shapes[kind]):
            return kind
    listed = " or ".join(map(str, dict.fromkeys(shapes.values())))
    raise InputError(
        f"the model does not fit the scenario: it takes observations of shape {getattr(observations, 'shape', None)} "
        f"and has the actions {actions}, but {scenario.cluster_size} of {scenario.n_candidates} candidates in "
        f"{scenario.dimensions}-D make the actions {space} and the shape {listed}"
    )
