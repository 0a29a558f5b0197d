"""Schedulers that weigh nothing: the nearest nodes, random nodes, and every candidate."""

import numpy as np

from sb3_uwsn.envs.features import RANGE
from sb3_uwsn.errors import InputError
from sb3_uwsn.planning.objective import first_places
from sb3_uwsn.schedulers.base import EnvLike, Scheduler
from sb3_uwsn.subsets import AVAILABLE, NO_ITEM


def lowest_places(keys: np.ndarray, available: np.ndarray, sizes: np.ndarray | int, width: int) -> np.ndarray:
    """The ``sizes`` places (batch, width) with the lowest keys. Empty places come last."""
    order = np.argsort(np.where(available, keys, np.inf), axis=1, kind="stable")[:, :width]
    wanted = np.arange(width) < np.reshape(sizes, (-1, 1))
    return np.where(wanted, np.sort(np.where(wanted, order, keys.shape[1])), NO_ITEM)


class Nearest(Scheduler):
    """The candidates nearest to the estimate, as many as may wake."""

    def choose(self, features: np.ndarray) -> np.ndarray:
        items = self.observer.layout.split(features)[0]
        sizes = self.n_available(features).clip(*self.sizes)
        return lowest_places(items[..., RANGE], items[..., AVAILABLE] > 0, sizes, self.sizes[1])


class Random(Scheduler):
    """Candidates drawn uniformly; with a range of sizes, the size is drawn uniformly first.

    :param seed: Of its own generator.
    """

    def __init__(self, env: EnvLike, seed: int = 0) -> None:
        super().__init__(env)
        self.seed, self._generator = seed, np.random.default_rng(seed)

    def reset(self, seeds: np.ndarray) -> None:
        self._generator = np.random.default_rng([self.seed, *seeds.tolist()])

    def choose(self, features: np.ndarray) -> np.ndarray:
        available = self.observer.layout.split(features)[0][..., AVAILABLE] > 0
        sizes = self._generator.integers(self.sizes[0], available.sum(1).clip(*self.sizes), endpoint=True)
        return lowest_places(self._generator.random(available.shape), available, sizes, self.sizes[1])


class Everyone(Scheduler):
    """Every candidate, whatever the cluster size and the airtime. A reference, which no action space holds."""

    def choose(self, features: np.ndarray) -> np.ndarray:
        return first_places(self.n_available(features), 0, self.scenario.n_candidates)

    def _actions(self, observations: np.ndarray) -> np.ndarray:
        raise InputError("waking every candidate is no action of the env: use 'all' in compare() or through select()")
