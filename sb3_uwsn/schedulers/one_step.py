"""Schedulers that optimise the next step: DP, greedy, and greedy's variants for batteries and for health."""

import numpy as np

from sb3_uwsn.envs import features as columns
from sb3_uwsn.envs.observation import Observer
from sb3_uwsn.envs.task import scarcity
from sb3_uwsn.errors import InputError, ScenarioError
from sb3_uwsn.planning.objective import PAPER_WEIGHT, Objective, best_subsets, good_subsets
from sb3_uwsn.schedulers.base import EnvLike, Scheduler
from sb3_uwsn.subsets import MAX_ACTIONS

MAX_DP_SUBSETS = 10_000_000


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

    def __init__(self, env: EnvLike, weight: float = PAPER_WEIGHT) -> None:
        super().__init__(env)
        self.weight = checked("weight", weight, 1)
        if self.observer.n_subsets > MAX_DP_SUBSETS:
            raise ScenarioError(
                f"dp would score {self.observer.n_subsets:,} subsets a step, past its limit of {MAX_DP_SUBSETS:,}; "
                "use ga, greedy or convex"
            )

    def choose(self, features: np.ndarray) -> np.ndarray:
        return best_subsets(self.observer.paper_objective(features, self.weight), *self.sizes)

    def _actions(self, observations: np.ndarray) -> np.ndarray:
        if self.observer.as_paper and self.weight == PAPER_WEIGHT:  # that observation is this objective
            return observations[:, :-1].argmax(1)
        return super()._actions(observations)


class Greedy(Scheduler):
    """The least posterior spread plus a price on energy. It is exact while subsets can be enumerated, and a search
    by swaps beyond.

    :param price: What DP's mean energy is worth, as a share of DP's mean spread. The default strikes the reward's
        balance.
    """

    trade_off = "price"

    def __init__(self, env: EnvLike, price: float | None = None, observation: str | None = None) -> None:
        super().__init__(env, observation)
        default = self.observer.scale.greedy_price * self.scenario.reward.energy_weight
        self.price = checked("price", default if price is None else price)

    def objective(self, features: np.ndarray) -> Objective:
        """What is minimised."""
        return self.observer.spread_objective(features, self.price)

    def choose(self, features: np.ndarray) -> np.ndarray:
        return minimise(self.objective(features), self.observer)


class BatteryRule(Greedy):
    """Greedy, with each node's energy dearer by ``exp(exponent * deficit)``, as in the lifetime reward.

    :param price: As for :class:`Greedy`, for a node with the mean battery.
    :param exponent: Per share of the capacity by which the node's battery is below the mean.
    """

    def __init__(self, env: EnvLike, price: float | None = None, exponent: float = 5.5) -> None:
        super().__init__(env, price)
        self.exponent = checked("exponent", exponent, 20)

    def objective(self, features: np.ndarray) -> Objective:
        objective, layout = super().objective(features), self.observer.layout
        items, context = layout.split(features.astype(float))
        mean = 1 - context[:, columns.MEAN_USED, None]
        own_charge, head_charge = mean - items[..., columns.DEFICIT], mean - context[:, columns.HEAD_DEFICIT, None]
        head = self.price * items[..., layout.n_features + columns.HEAD_ENERGY]
        costs = (objective.costs - head) * scarcity(mean, own_charge, self.exponent)
        return objective._replace(costs=costs + head * scarcity(mean, head_charge, self.exponent))


class HealthRule(Greedy):
    """Greedy, with the information of suspect nodes discounted by their health to a power.

    :param price: As for :class:`Greedy`.
    :param distrust: That power. The default is tuned for the scenario's tracker.
    """

    def __init__(self, env: EnvLike, price: float | None = None, distrust: float | None = None) -> None:
        super().__init__(env, price, observation="health")
        default = {"plain": 1.0, "calibrating": 0.05}[self.scenario.tracker]
        self.distrust = checked("distrust", default if distrust is None else distrust)

    def objective(self, features: np.ndarray) -> Objective:
        objective = super().objective(features)
        health = 1 - self.observer.layout.split(features)[0][..., columns.SUSPICION, None]
        return objective._replace(information=objective.information * health**self.distrust)
