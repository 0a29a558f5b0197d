"""The genetic algorithm on traffic."""

from functools import partial

import numpy as np

from sb3_uwsn.schedulers.base import EnvLike
from sb3_uwsn.schedulers.genetic import checked_effort, evolve
from sb3_uwsn.schedulers.one_step import counted
from sb3_uwsn.schedulers.traffic.base import TrafficProblem
from sb3_uwsn.schedulers.traffic.rules import CONFIRM, SEARCH, Greedy
from sb3_uwsn.subsets import NO_ITEM
from sb3_uwsn.subsets.goals import GoalObjective


class Genetic(Greedy):
    """The search of :class:`sb3_uwsn.schedulers.genetic.Genetic` on :class:`Greedy`'s objective, with the arguments of
    both."""

    is_quick = False

    def __init__(
        self,
        env: EnvLike,
        price: float | None = None,
        search: float = SEARCH,
        confirm: float = CONFIRM,
        population: int | None = None,
        generations: int | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(env, price, search, confirm)
        self.seed = counted("seed", seed, least=0)
        n_nodes = self.action_space.n_items
        self.population, self.generations = checked_effort(n_nodes, self.sizes[1], population, generations)

    def choose(self, problem: TrafficProblem) -> np.ndarray:
        objective = self.objective(problem)
        chosen = np.full((len(problem), self.sizes[1]), NO_ITEM)
        for b, available in enumerate(problem.available):
            nodes = np.append(np.flatnonzero(available), NO_ITEM)  # so that a padded place stays one
            best = nodes[:-1]
            if len(best) > self.sizes[0]:
                score = partial(_losses, objective.of_row(b), nodes)
                best = nodes[evolve(score, len(best), self.sizes, self.population, self.generations, self.seed)[0]]
            chosen[b, : len(best)] = best
        return chosen


def _losses(objective: GoalObjective, nodes: np.ndarray, places: np.ndarray) -> np.ndarray:
    return objective.losses(nodes[places])
