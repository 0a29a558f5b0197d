"""The threshold rule: the cheapest subset that keeps the spread under a limit."""

import numpy as np

from sb3_uwsn.planning.objective import losses, spread_objective
from sb3_uwsn.planning.problem import Problem
from sb3_uwsn.schedulers.base import EnvLike, Scheduler, search
from sb3_uwsn.schedulers.one_step import checked, minimise

MARGIN = 0.032
FALLBACK_PRICE = 0.17
"""The rule's defaults, as ``benchmarks/tune_rules.py`` prints them."""

_PRIORITY = 1e6
"""Of the spread over the energy, each in the scenario's units, for as long as the spread is too large."""


class Threshold(Scheduler):
    """The cheapest subset whose predicted spread is within a limit. Where there is none, ``greedy`` decides.

    It is exact while subsets can be enumerated, and a search by swaps beyond.

    :param limit: In metres. By default it is DP's mean spread.
    :param margin: The share of the limit by which it aims lower, since the update may leave more than was predicted.
    :param price: ``greedy``'s, in the steps where the limit is out of reach.
    """

    trade_off = "limit"
    is_quick = True

    def __init__(
        self, env: EnvLike, limit: float | None = None, margin: float = MARGIN, price: float = FALLBACK_PRICE
    ) -> None:
        super().__init__(env)
        self.limit = checked("limit", self.observer.scale.spread if limit is None else limit)
        self.margin = checked("margin", margin, 1)
        self.price = checked("price", price)

    @search
    def choose(self, problem: Problem) -> np.ndarray:
        aim = self.limit * (1 - self.margin)
        within = self.observer.spread_objective(problem, 1 / _PRIORITY)._replace(enough=aim)
        chosen = minimise(within, self.observer)
        spreads = losses(spread_objective(problem, per_metre=1.0, per_joule=0.0), chosen[:, None].copy())[:, 0]
        fails = spreads > aim
        if fails.any():
            chosen[fails] = minimise(self.observer.spread_objective(problem, self.price), self.observer)[fails]
        return chosen
