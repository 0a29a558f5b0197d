"""Schedulers that optimise the next step: DP, greedy, and greedy's variants for batteries and for health."""

import numpy as np

from sb3_uwsn.envs.observation import Observer
from sb3_uwsn.envs.task import scarce_energy
from sb3_uwsn.errors import InputError, ScenarioError
from sb3_uwsn.jit import kernel
from sb3_uwsn.planning.objective import Objective, best_subsets, good_subsets
from sb3_uwsn.planning.paper import PAPER_WEIGHT
from sb3_uwsn.planning.problem import Problem
from sb3_uwsn.schedulers.base import EnvLike, Scheduler, search
from sb3_uwsn.subsets import MAX_ACTIONS

MAX_DP_SUBSETS = 10_000_000

MAX_BIAS_SHARE = 1 - 1e-6
"""A bearing with no noise would teach without end."""

BATTERY_EXPONENT = 4.4
DISTRUST = {"plain": 4.3, "calibrating": 0.071}
BONUS_SHARE = 0.49
"""The rules' defaults, as ``benchmarks/tune_rules.py`` prints them."""


def checked(name: str, value: float, most: float = np.inf) -> float:
    """A scheduler's argument, which must lie between 0 and ``most``."""
    if not (isinstance(value, int | float | np.number) and 0 <= value <= most and np.isfinite(value)):
        raise InputError(f"{name} should be a number from 0 to {most}, got {value!r}")
    return float(value)


def counted(name: str, value: int, least: int = 1, most: int = 2**32) -> int:
    """A scheduler's argument, which must be a whole number within limits."""
    if not (isinstance(value, int | np.integer) and least <= value <= most):
        raise InputError(f"{name} should be a whole number from {least} to {most:,}, got {value!r}")
    return int(value)


def minimise(objective: Objective, observer: Observer) -> np.ndarray:
    """The best subsets: exactly while an action space could hold them all, and by swaps beyond."""
    return (best_subsets if observer.n_subsets <= MAX_ACTIONS else good_subsets)(objective, *observer.sizes)


class DP(Scheduler):
    """The exact optimum of the paper's eq. (2), fairly scaled. It looks one step ahead, so it scores every subset.

    :param weight: The paper's lambda: the weight of information against energy.
    """

    trade_off = "weight"
    is_quick = True

    def __init__(self, env: EnvLike, weight: float = PAPER_WEIGHT) -> None:
        super().__init__(env)
        self.weight = checked("weight", weight, 1)
        if self.observer.n_subsets > MAX_DP_SUBSETS:
            raise ScenarioError(
                f"dp would score {self.observer.n_subsets:,} subsets a step, past its limit of {MAX_DP_SUBSETS:,}; "
                "use ga, greedy or convex"
            )

    @search
    def choose(self, problem: Problem) -> np.ndarray:
        return best_subsets(self.observer.paper_objective(problem, self.weight), *self.sizes)

    def _actions(self, observations: np.ndarray) -> np.ndarray:
        own_rule = type(self).choose is DP.choose and not (self._rule_is_decide or self._rule_is_select)
        if self.observer.as_paper and self.weight == PAPER_WEIGHT and own_rule:  # that observation is this objective
            return self._checked_batch(observations)[:, : self.observer.n_subsets].argmax(1)
        return super()._actions(observations)


class Greedy(Scheduler):
    """The least posterior spread plus a price on energy. It is exact while subsets can be enumerated, and a search
    by swaps beyond.

    :param price: What DP's mean energy is worth, as a share of DP's mean spread. The default strikes the reward's
        balance.
    """

    trade_off = "price"
    is_quick = True

    def __init__(self, env: EnvLike, price: float | None = None) -> None:
        super().__init__(env)
        default = self.observer.scale.greedy_price * self.scenario.reward.energy_weight
        self.price = checked("price", default if price is None else price)

    def objective(self, problem: Problem) -> Objective:
        """What is minimised."""
        return self.observer.spread_objective(problem, self.price)

    @search
    def choose(self, problem: Problem) -> np.ndarray:
        return minimise(self.objective(problem), self.observer)


class BatteryRule(Greedy):
    """Greedy, with each node's energy dearer by ``exp(exponent * deficit)``, as in the lifetime reward.

    :param price: As for :class:`Greedy`, for a node with the mean battery.
    :param exponent: Per share of the capacity by which the node's battery is below the mean.
    """

    def __init__(self, env: EnvLike, price: float | None = None, exponent: float = BATTERY_EXPONENT) -> None:
        super().__init__(env, price)
        self.exponent = checked("exponent", exponent, 20)

    def objective(self, problem: Problem) -> Objective:
        costs = _scarce_costs(*problem.details, self.scenario.battery.capacity, self.exponent)
        return super().objective(problem)._replace(costs=costs * (self.price / self.observer.scale.energy))


@kernel
def _scarce_costs(steps: np.ndarray, candidates: np.ndarray, capacity: float, exponent: float) -> np.ndarray:
    """Each place's energy (batch, places) in J, weighed by the scarcity of its payers' batteries."""
    costs = np.empty(candidates.shape)
    for b in range(len(steps)):
        for place in range(candidates.shape[1]):
            row = candidates[b, place]
            costs[b, place] = scarce_energy(steps[b], row.own_cost, row.battery, row.head_cost, capacity, exponent)
    return costs


class HealthRule(Greedy):
    """Greedy, with suspect nodes' information discounted, and a bonus for what a report teaches about a node's bias.

    A node's information is multiplied by ``health ** distrust``. With a bias variance ``b`` and a bearing variance
    ``r``, a report is expected to teach ``log(1 + b / r) / 2`` nats: the reward's calibration term, before the event.

    :param price: As for :class:`Greedy`.
    :param distrust: That power. The default is tuned for the scenario's tracker.
    :param bonus: What a nat is worth, as a share of DP's mean spread. By default it is a tuned share of the reward's
        ``calibration_weight``. The plain tracker learns no biases, so it has no effect there.
    """

    def __init__(
        self, env: EnvLike, price: float | None = None, distrust: float | None = None, bonus: float | None = None
    ) -> None:
        super().__init__(env, price)
        self.distrust = checked("distrust", DISTRUST[self.scenario.tracker] if distrust is None else distrust)
        self.bonus = checked("bonus", BONUS_SHARE * self.scenario.reward.calibration_weight if bonus is None else bonus)

    def objective(self, problem: Problem) -> Objective:
        objective = super().objective(problem)
        information = objective.information * (problem.health**self.distrust)[..., None]
        costs = objective.costs - self.bonus * _expected_nats(problem.bias_shares) if self.bonus else objective.costs
        return objective._replace(information=information, costs=costs)


def _expected_nats(bias_shares: np.ndarray) -> np.ndarray:
    """``log(1 + b / r) / 2``, from ``b / (b + r)``."""
    return -np.log1p(-np.minimum(bias_shares, MAX_BIAS_SHARE)) / 2
