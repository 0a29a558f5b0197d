"""``greedy`` and ``dp``, which weigh tracking, search and energy; and ``nearest``, ``random`` and ``all``."""

from typing import Any, NoReturn

import numpy as np

from sb3_uwsn.errors import InputError, ScenarioError
from sb3_uwsn.planning.choices import lowest_places
from sb3_uwsn.schedulers.base import EnvLike
from sb3_uwsn.schedulers.one_step import checked, counted
from sb3_uwsn.schedulers.traffic.base import TrafficProblem, TrafficScheduler
from sb3_uwsn.subsets import MAX_ACTIONS, NO_ITEM, SubsetSpace, count_subsets
from sb3_uwsn.subsets.goals import GoalObjective

PRICE = 0.0038
SEARCH = 0.38
CONFIRM = 0.57
"""``greedy``'s defaults, as ``benchmarks/traffic.py tune`` prints them."""

UNAVAILABLE = 1e9
"""The cost of a node that cannot be woken."""

LEAST_WORTH = 0.05
"""``nearest`` follows the tentative tracks that are worth this much."""


class Greedy(TrafficScheduler):
    """The least error after this step, with a term for the targets that are not yet found, plus a price on energy. The
    subset is found by a local search.

    :param price: What a usual waking is worth, in cut-offs. The default is tuned to the reward, and grows with its
        ``energy_weight``.
    :param search: The weight of the sectors, where that of the confirmed tracks is 1.
    :param confirm: That of the tentative tracks.
    """

    trade_off = "price"
    is_quick = True

    def __init__(
        self, env: EnvLike, price: float | None = None, search: float = SEARCH, confirm: float = CONFIRM
    ) -> None:
        super().__init__(env)
        self.price = checked("price", PRICE * self.scenario.reward.energy_weight if price is None else price)
        self.search = checked("search", search)
        self.confirm = checked("confirm", confirm)

    def objective(self, problem: TrafficProblem) -> GoalObjective:
        """What is minimised."""
        goals = problem.goals
        weights = np.where(goals["confirmed"], 1.0, np.where(goals["tentative"], self.confirm, self.search))
        costs = np.where(problem.available, self.price * problem.nodes["cost"], UNAVAILABLE)
        return problem.objective(weights * goals["worth"], costs)

    def choose(self, problem: TrafficProblem) -> np.ndarray:
        return self.objective(problem).good_subsets(problem.available, *self.sizes)


class DP(Greedy):
    """The exact optimum of :class:`Greedy`'s objective, with its arguments. It scores every subset."""

    is_quick = False

    def __init__(
        self, env: EnvLike, price: float | None = None, search: float = SEARCH, confirm: float = CONFIRM
    ) -> None:
        super().__init__(env, price, search, confirm)
        if (n_subsets := count_subsets(self.action_space.n_items, *self.sizes)) > MAX_ACTIONS:
            raise ScenarioError(
                f"dp would score {n_subsets:.3g} subsets a step, past its limit of {MAX_ACTIONS:,}; lower cluster_size "
                "or n_nodes, or use greedy or ga"
            )
        self._subsets = SubsetSpace(self.action_space.n_items, self.sizes).table

    def choose(self, problem: TrafficProblem) -> np.ndarray:
        objective = self.objective(problem)
        return self._subsets[[objective.of_row(b).losses(self._subsets[None]).argmin() for b in range(len(problem))]]


class Nearest(TrafficScheduler):
    """The nodes nearest to each track, and then those that have slept longest.

    :param size: How many to wake. By default it is the middle of ``cluster_size``.
    :param per_track: How many for each track.
    """

    def __init__(self, env: EnvLike, size: int | None = None, per_track: int = 2) -> None:
        super().__init__(env)
        self.size = counted("size", (sum(self.sizes) + 1) // 2 if size is None else size, *self.sizes)
        self.per_track = counted("per_track", per_track, least=0)
        self._ties = np.random.default_rng(0).random(self.action_space.n_items) * 1e-4

    def choose(self, problem: TrafficProblem) -> np.ndarray:
        nodes, goals = problem.nodes, problem.goals
        is_followed = goals["worth"] * (goals["confirmed"] + goals["tentative"]) > LEAST_WORTH * goals["tentative"]
        networks, tracks = np.nonzero(is_followed)
        distances = np.hypot(
            *(nodes[axis][networks] - goals[axis][networks, tracks, None] for axis in ("east", "north"))
        )
        nearest = np.where(problem.available[networks], distances, np.inf).argsort(1)[:, : self.per_track]
        keys = self.per_track + 1 - nodes["asleep"] + self._ties
        np.minimum.at(keys, (networks[:, None], nearest), np.arange(nearest.shape[1]) + self._ties[nearest])
        return lowest_places(keys, problem.available, self.size, self.sizes[1])


class Random(TrafficScheduler):
    """Nodes drawn uniformly; with a range of sizes, the size is drawn uniformly first.

    :param seed: Of its own generator.
    """

    def __init__(self, env: EnvLike, seed: int = 0) -> None:
        super().__init__(env)
        self.seed = counted("seed", seed, least=0, most=2**64)
        self._generator = np.random.default_rng(seed)

    def reset(self, seeds: np.ndarray) -> None:
        self._generator = np.random.default_rng([self.seed, *seeds.tolist()])

    def choose(self, problem: TrafficProblem) -> np.ndarray:
        sizes = self._generator.integers(*self.sizes, len(problem), endpoint=True)
        return lowest_places(self._generator.random(problem.available.shape), problem.available, sizes, self.sizes[1])


class Everyone(TrafficScheduler):
    """Every node, whatever the cluster size and the airtime. A reference, which no action space holds."""

    def __init__(self, env: EnvLike) -> None:
        super().__init__(env)
        self.sizes = 0, self.action_space.n_items

    def choose(self, problem: TrafficProblem) -> np.ndarray:
        return np.where(problem.available, np.arange(self.sizes[1]), NO_ITEM)

    def predict(self, *arguments: Any, **options: Any) -> NoReturn:
        raise InputError("waking every node is no action of the env: use 'all' in compare() or in an OnlineTracker")
