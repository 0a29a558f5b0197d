"""Policies with shared weights as schedulers, on any number of nodes, candidates and members."""

import copy
from pathlib import Path

import numpy as np
import torch as th

from sb3_uwsn.d3qn_per import load_policy
from sb3_uwsn.d3qn_per.subset_network import SubsetQNetwork
from sb3_uwsn.envs.observation import observation_kind
from sb3_uwsn.errors import InputError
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
    """

    trade_off = "price_factor"

    def __init__(self, env: EnvLike, network: SubsetQNetwork, price_factor: float = 1.0) -> None:
        if (kind := observation_kind(network.layout)) is None:
            raise InputError("the model was not trained on this package's observations")
        super().__init__(env, kind)
        self.network, self.price_factor = copy.deepcopy(network).cpu(), checked("price_factor", price_factor)
        # Training at one cluster size cannot reveal a constant in the items' terms, which matters once sizes vary.
        self._recentres = self.sizes[0] < self.sizes[1] and len(self.network.incidence.sum(0).unique()) == 1

    def choose(self, features: np.ndarray) -> np.ndarray:
        items, context = self.observer.layout.split(features.copy())
        items[..., COST] *= self.price_factor
        with th.inference_mode():
            weight, item_terms, _ = self.network.terms(th.from_numpy(items), th.from_numpy(context))
        objective = self.observer.spread_objective(features, 0.0)
        objective.weight[:] *= -weight.numpy()[:, 0]
        objective.costs[:] = -item_terms.numpy()
        if self._recentres:
            excess = (objective.costs - items[..., COST]).sum(1) / objective.n_available.clip(1)
            objective.costs[:] -= excess[:, None]
        return minimise(objective, self.observer)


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
    """

    def __init__(self, env: EnvLike, price_factor: float = 1.0) -> None:
        network = load_policy(shipped_policy(scenario_of(env))).q_net
        super().__init__(env, network, price_factor)  # type: ignore[arg-type]
