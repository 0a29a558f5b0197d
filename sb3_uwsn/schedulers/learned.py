"""Policies with shared weights as schedulers, on any number of nodes, candidates and members."""

import copy
import logging
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch as th

from sb3_uwsn.d3qn_per import load_policy
from sb3_uwsn.envs.features import CARRY, LIMIT, LOG_SPREAD, named_columns
from sb3_uwsn.envs.observation import observation_kind
from sb3_uwsn.envs.user_observation import ObservationFunction
from sb3_uwsn.errors import InputError
from sb3_uwsn.network.memory import Networks
from sb3_uwsn.planning.choices import checked_choices
from sb3_uwsn.planning.problem import Problem
from sb3_uwsn.policies.masks import best_valid
from sb3_uwsn.policies.set_network import FEW_SUBSETS, SetQNetwork
from sb3_uwsn.scenario.groups import Reward
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.schedulers.base import EnvLike, scenario_of
from sb3_uwsn.schedulers.one_step import BatteryRule, Greedy, HealthRule, checked, minimise
from sb3_uwsn.schedulers.wrappers import ModelScheduler
from sb3_uwsn.subsets import AVAILABLE, COST, ItemLayout, MemberListSpace, SubsetSpace
from sb3_uwsn.subsets.layouts import Array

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

BATCH = 128
"""Networks are decided for in batches of this many, whose work fits the processor's cache."""

logger = logging.getLogger(__name__)


class Learned(ModelScheduler):
    """The subset of highest Q-value, by a set network that may have been trained at other sizes.

    Without a joint term the network only sets the weights of ``greedy``'s objective, and ``greedy``'s search serves.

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
        network: SetQNetwork,
        price_factor: float = 1.0,
        trained_reward: Reward | None = None,
        observation_fn: ObservationFunction | None = None,
    ) -> None:
        layout = network.layout
        kind = None
        if isinstance(layout, ItemLayout):
            kind = observation_kind(replace(layout, n_features=layout.n_features - layout.n_added, n_added=0))
        if kind is None or not isinstance(layout, ItemLayout):
            raise InputError("the model was not trained on this package's observations")
        super().__init__(env, kind, trained_reward, observation_fn)
        shown = self.observer.observation_layout
        if not (isinstance(shown, ItemLayout) and shown.n_added == layout.n_added):
            raise InputError(f"the model needs an observation_fn that adds {layout.n_added} column(s) to each row")
        self._layout = shown  # the network's own, but in this scenario's dimensions
        self.network = copy.deepcopy(network).cpu()
        self.price_factor = checked("price_factor", price_factor)
        space_class = SubsetSpace if self.observer.n_subsets <= FEW_SUBSETS else MemberListSpace
        self._resized = self.network.resized(space_class(self.scenario.n_candidates, self.sizes, shown))
        self._prices = [COST, *range(shown.n_features, shown.n_features + shown.n_extras)]  # each extra is an energy
        # Training at one cluster size cannot reveal a constant in the items' terms, which matters once sizes vary.
        least, most = self.sizes
        self._recentres = least < most and network.action_space.min_size == network.action_space.max_size

    def choose(self, problem: Problem) -> np.ndarray:
        if self.observation_fn is None:
            return self._best(np.array(problem), problem)
        return self._best(self.observer.observe(problem.networks, np.asarray(problem)), problem)

    def act(self, observation: Any, networks: Networks, masks: Callable[[], np.ndarray]) -> Any:
        problem = self.observer.pose(networks)
        is_unchanged = np.array_equal(observation, self.observer.latest[0])
        rows = self._best(np.array(observation, np.float32)[None], problem if is_unchanged else None)
        return self.observer.action_space.encode_rows(checked_choices(rows, problem, self.sizes, self))[0]

    @th.inference_mode()
    def _best(self, features: np.ndarray, problem: Problem | None) -> np.ndarray:
        """The best subsets when the network is shown these features, which are changed.

        :param problem: What the features encode, unless a wrapper has altered them.
        """
        items, context = self._layout.split(features)
        if self.price_factor != 1:
            items[..., self._prices] *= self.price_factor
        network = self._resized
        if problem is None or network.joint is not None or not network.n_outcomes:
            actions = th.cat([self._best_actions(part) for part in th.from_numpy(features).split(BATCH)])
            return network.action_space.decode_rows(actions.numpy(), len(features))

        weight, terms, _ = network.additive_terms(th.from_numpy(items), th.from_numpy(context))
        costs = -self._recentred(terms.numpy() * items[..., AVAILABLE], items).astype(float)
        objective = self.observer.spread_objective(problem, 0.0)
        return minimise(objective._replace(weight=-objective.weight * weight.numpy()[:, 0], costs=costs), self.observer)

    def _best_actions(self, features: th.Tensor) -> th.Tensor:
        network = self._resized
        encoding = network.encode(features)
        encoding.amounts[:, 0] = self._recentred(encoding.amounts[:, 0], self._layout.split(features)[0])
        if network.scores_all:
            return best_valid(network.score(encoding, network.all_subsets()), network.mask(features))
        return network.search(encoding, encoding.available)

    def _recentred(self, terms: Array, items: Array) -> Array:
        """The items' own terms, shifted if need be so that on average each takes just its cost from the Q-value."""
        if not self._recentres:
            return terms
        excess = (terms + items[..., COST]).sum(1) / items[..., AVAILABLE].sum(1).clip(1)
        return terms - excess[:, None]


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

    def choose(self, problem: Problem) -> np.ndarray:
        features = np.maximum(np.asarray(problem), self._lowest)
        np.minimum(features, self._highest, out=features)
        context = features[:, -self.observer.layout.context_size :]
        unfamiliar = (context[:, LOG_SPREAD] < LEAST_LOG_SPREAD) | (context[:, CARRY] > MOST_CARRY)
        chosen = self._best(features, problem)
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
