"""Schedulers that weigh nothing: the nearest nodes, random nodes, and every candidate."""

from typing import Any, NoReturn

import numpy as np

from sb3_uwsn.errors import InputError
from sb3_uwsn.planning.choices import first_places, lowest_places
from sb3_uwsn.planning.problem import Problem
from sb3_uwsn.schedulers.base import EnvLike, Scheduler
from sb3_uwsn.schedulers.one_step import counted

__all__ = ["Everyone", "Nearest", "Random", "lowest_places"]


class Nearest(Scheduler):
    """The candidates nearest to the estimate, as many as may wake."""

    def choose(self, problem: Problem) -> np.ndarray:
        least, most = self.sizes
        return lowest_places(problem.ranges.min(1), problem.available, np.maximum(problem.n_available, least), most)


class Random(Scheduler):
    """Candidates drawn uniformly; with a range of sizes, the size is drawn uniformly first.

    :param seed: Of its own generator.
    """

    def __init__(self, env: EnvLike, seed: int = 0) -> None:
        super().__init__(env)
        self.seed = counted("seed", seed, least=0, most=2**64)
        self._generator = np.random.default_rng(seed)

    def reset(self, seeds: np.ndarray) -> None:
        self._generator = np.random.default_rng([self.seed, *seeds.tolist()])

    def choose(self, problem: Problem) -> np.ndarray:
        least, most = self.sizes
        available = problem.available
        sizes = self._generator.integers(least, problem.n_available.clip(least, most), endpoint=True)
        return lowest_places(self._generator.random(available.shape), available, sizes, most)


class Everyone(Scheduler):
    """Every candidate, whatever the cluster size and the airtime. A reference, which no action space holds."""

    def __init__(self, env: EnvLike) -> None:
        super().__init__(env)
        self.sizes = (0, self.scenario.n_candidates)

    def choose(self, problem: Problem) -> np.ndarray:
        return first_places(problem.n_available, *self.sizes)

    def predict(self, *arguments: Any, **options: Any) -> NoReturn:
        raise InputError("waking every candidate is no action of the env: use 'all' in compare() or through select()")
