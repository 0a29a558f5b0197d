"""Policies with shared weights as schedulers, on any number of nodes, candidates and members."""

import copy
from pathlib import Path

import numpy as np
import torch as th

from sb3_uwsn.d3qn_per import load_policy
from sb3_uwsn.d3qn_per.subset_network import SubsetQNetwork
from sb3_uwsn.envs.observation import observation_kind
from sb3_uwsn.errors import InputError
from sb3_uwsn.planning.problem import Problem
from sb3_uwsn.scenario.groups import Reward
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.schedulers.base import EnvLike, Scheduler, scenario_of
from sb3_uwsn.schedulers.one_step import checked, minimise
from sb3_uwsn.subsets import COST

WEIGHTS = Path(__file__).parent / "weights"
SHIPPED = {"track": "UWSNTrack-v0", "lifetime": "UWSNLifetime-v0", "faulty": "UWSNFaulty-v0"}
"""The shipped policies, and the environment that each was trained on."""


class Learned(Scheduler):
    """The subset of highest Q-value, found by the search that ``greedy`` uses and so with no action space.

    :param network: The Q-network of a trained ``D3QNPER``. It is copied.
    :param price_factor: Multiplies the price of energy that the network observes, which moves its balance of accuracy
        and energy with no retraining.
    :param trained_reward: The reward that it was trained with, whose prices it is shown. By default, the scenario's.
    """

    trade_off = "price_factor"
    is_quick = True

    def __init__(
        self, env: EnvLike, network: SubsetQNetwork, price_factor: float = 1.0, trained_reward: Reward | None = None
    ) -> None:
        if (kind := observation_kind(network.layout)) is None:
            raise InputError("the model was not trained on this package's observations")
        super().__init__(env, kind, trained_reward)
        self.network = copy.deepcopy(network).cpu()
        self.price_factor = checked("price_factor", price_factor)
        # Training at one cluster size cannot reveal a constant in the items' terms, which matters once sizes vary.
        least, most = self.sizes
        self._recentres = least < most and len(self.network.incidence.sum(0).unique()) == 1

    def choose(self, problem: Problem) -> np.ndarray:
        items, context = self.observer.layout.split(np.array(problem))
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

    :param price_factor: As for :class:`Learned`.
    :param task: One of ``SHIPPED``, to use that policy whatever the scenario's task.
    """

    def __init__(self, env: EnvLike, price_factor: float = 1.0, task: str | None = None) -> None:
        self.task = shipped_policy(scenario_of(env)).stem if task is None else task
        if self.task not in list(SHIPPED):
            raise InputError(f"task should be one of {', '.join(SHIPPED)}, got {task!r}")
        network = load_policy(WEIGHTS / f"{self.task}.zip").q_net
        super().__init__(env, network, price_factor)  # type: ignore[arg-type]
