"""Schedulers round what is no scheduler: a function of the state, and a model with SB3's ``predict``."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from sb3_uwsn.envs.observation import Observer, check_enumerable
from sb3_uwsn.envs.scale import measure_scale
from sb3_uwsn.errors import InputError
from sb3_uwsn.planning.choices import places_of_nodes
from sb3_uwsn.planning.problem import Problem
from sb3_uwsn.scenario.groups import Reward
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.schedulers.base import EnvLike, Scheduler, scenario_of
from sb3_uwsn.subsets import SubsetSpace

Normalizer = Callable[[np.ndarray], np.ndarray]

MAX_BATCH_ACTIONS = 2_000_000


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


class Predictor(Scheduler):
    """Anything with SB3's ``predict``, fed the kind of observation that it was made for.

    :param model: A model, a policy, or another object whose ``predict`` takes a batch.
    :param normalize: What was done to observations in training.
    :param trained_reward: The reward that it was trained with, whose prices it is shown. By default, the scenario's.
    """

    def __init__(
        self, env: EnvLike, model: Any, normalize: Normalizer | None = None, trained_reward: Reward | None = None
    ) -> None:
        super().__init__(env, _observation_kind(model, scenario_of(env)), trained_reward)
        self.model = model
        self.normalize = normalize
        self.max_batch = max(MAX_BATCH_ACTIONS // self.observer.n_subsets, 1)
        self._arguments = inspect.signature(model.predict).parameters
        self._takes_any = any(argument.kind is argument.VAR_KEYWORD for argument in self._arguments.values())
        self._memory: Any = None

    def reset(self, seeds: np.ndarray) -> None:
        self._memory = None

    def choose(self, problem: Problem) -> np.ndarray:
        networks = problem.networks
        observations = self.observer.observe(networks, np.asarray(problem))
        starts = (networks.status["step"] == 0) & (networks.status["pass_index"] == 0)
        offered = {"state": self._memory, "episode_start": starts, "deterministic": True}
        arguments = {key: value for key, value in offered.items() if self._takes_any or key in self._arguments}
        if "action_masks" in self._arguments:
            arguments["action_masks"] = self.observer.masks(networks)
        answer = self.model.predict(self.normalize(observations) if self.normalize else observations, **arguments)
        actions, self._memory = answer if isinstance(answer, tuple) else (answer, None)

        actions = np.asarray(actions).reshape(-1)
        table = self.observer.action_space.table
        whole = actions.dtype.kind in "iu" and len(actions) == len(observations)
        if not (whole and actions.min() >= 0 and actions.max() < len(table)):
            raise InputError(
                f"{type(self.model).__name__}.predict should return an action in 0..{len(table) - 1} for each of "
                f"{len(observations)} observations, got {actions.tolist()!r:.60}"
            )
        return table[actions]


def _observation_kind(model: Any, scenario: Scenario) -> str:
    """The observation that a model's spaces were made for. A model that names no spaces gets the scenario's."""
    check_enumerable(scenario)
    observations = getattr(model, "observation_space", None)
    actions = getattr(model, "action_space", None)
    scale = measure_scale(scenario)
    shapes = {}
    for kind in dict.fromkeys((scenario.observation, "nodes", "health", "paper")):
        observer = Observer(scenario.replace(observation=kind), scale)
        space = observer.action_space
        shapes[kind] = observer.observation_space.shape
        same = actions == space if isinstance(actions, SubsetSpace) else getattr(actions, "n", None) == space.n
        if (actions is None or same) and (observations is None or observations.shape == shapes[kind]):
            return kind
    raise InputError(
        f"the model does not fit the scenario: it takes observations of shape {getattr(observations, 'shape', None)} "
        f"and has the actions {actions}, but {scenario.cluster_size} of {scenario.n_candidates} candidates in "
        f"{scenario.dimensions}-D make {space.n} actions and the shape {' or '.join(map(str, shapes.values()))}"
    )
