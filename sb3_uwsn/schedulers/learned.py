"""Policies with shared weights as schedulers, on any number of nodes, candidates and members."""

import copy
import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch as th

from sb3_uwsn.d3qn_per import load_policy
from sb3_uwsn.d3qn_per.dueling import best_valid
from sb3_uwsn.d3qn_per.subset_network import SubsetMask, SubsetQNetwork
from sb3_uwsn.envs.features import CARRY, LIMIT, LOG_SPREAD, named_columns
from sb3_uwsn.envs.observation import observation_kind
from sb3_uwsn.envs.user_observation import ObservationFunction
from sb3_uwsn.errors import InputError
from sb3_uwsn.network.memory import Networks
from sb3_uwsn.planning.problem import Problem
from sb3_uwsn.scenario.groups import Reward
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.schedulers.base import EnvLike, scenario_of, search
from sb3_uwsn.schedulers.one_step import BatteryRule, Greedy, HealthRule, checked, minimise
from sb3_uwsn.schedulers.wrappers import ModelScheduler
from sb3_uwsn.subsets import COST, ItemLayout

WEIGHTS = Path(__file__).parent / "weights"
SHIPPED = {"track": "UWSNTrack-v0", "lifetime": "UWSNLifetime-v0", "faulty": "UWSNFaulty-v0"}
"""The shipped policies, and the environment that each was trained on."""

RULES = {"track": Greedy, "lifetime": BatteryRule, "faulty": HealthRule}
"""The one-step rule for each policy's task."""

_MET_BY_ALL = {"gain": (0.0, 6.2), "range": (0.0, 1.2), "closing": (-1.3, 1.3), "log_spread": (-LIMIT, 2.3)}
_FULL_BATTERIES = {"deficit": (0.0, 0.0), "mean_used": (0.0, 0.0), "head_deficit": (0.0, 0.0)}
_DRAINING_BATTERIES = {"deficit": (-0.5, 0.9), "mean_used": (0.0, 0.5), "head_deficit": (-0.5, 0.7)}
TRAINED_RANGES = {
    "track": _MET_BY_ALL | _FULL_BATTERIES,
    "lifetime": _MET_BY_ALL | _DRAINING_BATTERIES,
    "faulty": _MET_BY_ALL | _FULL_BATTERIES,
}
"""The values that columns of the observation take in each policy's environment. Beyond them a network's output is
arbitrary: one that has only seen full batteries has untrained weights for their columns."""

LEAST_LOG_SPREAD = -0.7
MOST_CARRY = 1.3
"""The policies have learnt what a bearing is worth in later steps, in the scenario's unit of spread. That does not hold
for a track that is far tighter than this unit, nor for one that fades faster than any in training."""

logger = logging.getLogger(__name__)


class Learned(ModelScheduler):
    """The subset of highest Q-value, found by the search that ``greedy`` uses and so with no action space.

    :param network: The Q-network of a trained ``D3QNPER``. It is copied.
    :param price_factor: Multiplies the price of energy that the network observes, which moves its balance of accuracy
        and energy with no retraining.
    :param trained_reward: The reward that it was trained with, whose prices it is shown. By default, the scenario's.
    :param observation_fn: The user's function whose columns it was trained with, if any.
    """

    trade_off = "price_factor"
    is_quick = True

    def __init__(
        self,
        env: EnvLike,
        network: SubsetQNetwork,
        price_factor: float = 1.0,
        trained_reward: Reward | None = None,
        observation_fn: ObservationFunction | None = None,
    ) -> None:
        layout = network.layout
        built_in = replace(layout, n_features=layout.n_features - layout.n_added, n_added=0)
        if (kind := observation_kind(built_in)) is None:
            raise InputError("the model was not trained on this package's observations")
        super().__init__(env, kind, trained_reward, observation_fn)
        shown = self.observer.observation_layout
        if not (isinstance(shown, ItemLayout) and shown.n_added == layout.n_added):
            raise InputError(f"the model needs an observation_fn that adds {layout.n_added} column(s) to each row")
        self._layout = shown  # the network's own, but in this scenario's dimensions
        self.network = copy.deepcopy(network).cpu()
        self.price_factor = checked("price_factor", price_factor)
        # Training at one cluster size cannot reveal a constant in the items' terms, which matters once sizes vary.
        least, most = self.sizes
        self._recentres = least < most and len(self.network.incidence.sum(0).unique()) == 1

    @search
    def choose(self, problem: Problem) -> np.ndarray:
        if self.observation_fn is None:
            return self._search(problem, np.array(problem))
        return self._search(problem, self.observer.observe(problem.networks, np.asarray(problem)))

    def act(self, observation: Any, networks: Networks, masks: Callable[[], np.ndarray]) -> Any:
        if np.array_equal(observation, self.observer.latest[0]):
            return self.observer.action_space.encode_rows(self.decide(networks))[0]
        # The search would take the geometry from the network, so here every action is scored from the observation.
        features = th.tensor(observation, dtype=th.float32)[None]
        items, _ = self._layout.split(features)
        items[..., COST] *= self.price_factor
        network, mask = self._enumerating
        with th.inference_mode():
            return best_valid(network(features), mask(features)).item()

    @cached_property
    def _enumerating(self) -> tuple[SubsetQNetwork, SubsetMask]:
        """The network over this scenario's actions, and their mask."""
        mask = SubsetMask(self.observer.action_space)
        network = copy.deepcopy(self.network)
        network.incidence = mask.incidence
        network.layout = self._layout
        return network, mask

    def _search(self, problem: Problem, features: np.ndarray) -> np.ndarray:
        """The best subsets when the network is shown these features, which are changed."""
        items, context = self._layout.split(features)
        items[..., COST] *= self.price_factor
        spread_weight, costs = self._losses(items, context)
        if self._recentres:
            excess = (costs - items[..., COST]).sum(1) / problem.n_available.clip(1)
            costs -= excess[:, None]
        objective = self.observer.spread_objective(problem, 0.0)
        return minimise(objective._replace(weight=objective.weight * spread_weight, costs=costs), self.observer)

    def _losses(self, items: np.ndarray, context: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the network takes from the Q-value for a unit of spread (batch,), and for each item (batch, places)."""
        with th.inference_mode():
            weight, item_terms, _ = self.network.terms(th.from_numpy(items), th.from_numpy(context))
        return -weight.numpy().ravel().astype(float), -item_terms.numpy().astype(float)


def shipped_policy(scenario: Scenario) -> Path:
    """The file of the shipped policy that was trained for a scenario's task."""
    if scenario.reward.battery_exponent > 0:
        return WEIGHTS / "lifetime.zip"
    calibrates = scenario.observation == "health" and scenario.tracker == "calibrating"
    return WEIGHTS / ("faulty.zip" if calibrates else "track.zip")


class Pretrained(Learned):
    """The shipped policy for the scenario's task: lifetime where the reward prices energy by the battery left, faults
    where health is observed and the tracker calibrates, and otherwise tracking. No pickled code runs.

    It does not extrapolate. Its inputs are held within ``TRAINED_RANGES``, and the task's one-step rule decides a step
    whose track is unlike any in training. If that is over a quarter of the steps, a logged line says so.

    :param price_factor: As for :class:`Learned`.
    :param task: One of ``SHIPPED``, to use that policy whatever the scenario's task.
    """

    reads_wrapped_observations = False  # it was trained under none

    def __init__(self, env: EnvLike, price_factor: float = 1.0, task: str | None = None) -> None:
        self.task = shipped_policy(scenario_of(env)).stem if task is None else task
        if self.task not in list(SHIPPED):
            raise InputError(f"task should be one of {', '.join(SHIPPED)}, got {task!r}")
        network = load_policy(WEIGHTS / f"{self.task}.zip").q_net
        super().__init__(env, network, price_factor)  # type: ignore[arg-type]
        options = {"exponent": self.scenario.reward.battery_exponent} if self.task == "lifetime" else {}
        self._rule = RULES[self.task](self.scenario, **options)
        self._rule.price *= self.price_factor
        row, context = named_columns(self.observer.layout)
        ranges = TRAINED_RANGES[self.task]
        bounds = [ranges.get(column.name, (-LIMIT, LIMIT)) for column in row * self.scenario.n_candidates + context]
        self._lowest, self._highest = np.array(bounds, np.float32).T.copy()
        self._n_steps = self._n_unfamiliar = 0

    @search
    def choose(self, problem: Problem) -> np.ndarray:
        features = np.maximum(np.asarray(problem), self._lowest)
        np.minimum(features, self._highest, out=features)
        context = features[:, -self.observer.layout.context_size :]
        unfamiliar = (context[:, LOG_SPREAD] < LEAST_LOG_SPREAD) | (context[:, CARRY] > MOST_CARRY)
        chosen = self._search(problem, features)
        self._n_steps += int(np.count_nonzero(problem.n_available))
        if np.count_nonzero(unfamiliar):
            chosen[unfamiliar] = self._rule.choose(problem)[unfamiliar]
            self._n_unfamiliar += int(np.count_nonzero(problem.n_available[unfamiliar]))
            if self._n_unfamiliar > max(self._n_steps / 4, 100):
                _say_out_of_range(self.scenario, self.task)
        return chosen


@lru_cache(maxsize=64)
def _say_out_of_range(scenario: Scenario, task: str) -> None:
    """Once for a scenario, however many schedulers a sweep makes."""
    logger.warning(
        "pretrained is out of its range here: the track is unlike those of %s, where it was trained, so a one-step "
        "rule makes many of its decisions. Train a model on this scenario",
        SHIPPED[task],
    )
