"""What the simulators of all tasks share: the worlds of a batch, their seeds, and the threads that step them."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import pairwise

import numpy as np

from sb3_uwsn.envs.stepping import RESET, REST, STEP
from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.jit import CONFIG
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.scenario.site import load_site
from sb3_uwsn.world import truth

COPIES_PER_THREAD = 128
"""Fewer copies than this do not repay the waking of a thread."""


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor()


class Copies:
    """Copies of one scenario. A copy whose episode has ended rests until it is reset.

    :param scenario: What to simulate.
    :param n_copies: The size of the batch.
    :param n_threads: The most threads to step with; by default ``NUMBA_NUM_THREADS``, which is every core unless set.
        Results do not depend on it.
    """

    max_nodes_in_all = 50_000_000

    def __init__(self, scenario: Scenario, n_copies: int, n_threads: int | None) -> None:
        self.scenario = scenario
        self.site = load_site(scenario)
        self.n_copies = n_copies
        most = self.max_nodes_in_all // self.site.n_nodes
        if not (isinstance(n_copies, int | np.integer) and 1 <= n_copies <= most):
            raise ScenarioError(f"n_envs: expected a whole number from 1 to {most:,}, got {n_copies!r}")
        self.worlds = truth.allocate(scenario, self.site, n_copies)
        self.worlds.truth["seed"] = np.random.SeedSequence().generate_state(n_copies, np.uint64)
        self._orders = np.full(n_copies, REST)
        n_parts = max(min(n_threads or CONFIG.NUMBA_NUM_THREADS, n_copies // COPIES_PER_THREAD), 1)
        self._own_part, *self._other_parts = pairwise(np.linspace(0, n_copies, n_parts + 1).astype(int).tolist())

    @property
    def running(self) -> np.ndarray:
        """(batch,) which copies are in an episode."""
        return self._orders == STEP

    def seed(self, seeds: Sequence[int | None] | np.ndarray) -> None:
        """Make each copy's next episode the first of its seed. A copy whose seed is None goes on as it was."""
        given = [b for b, seed in enumerate(seeds) if seed is not None]
        self.worlds.truth["seed"][given] = [int(seeds[b] or 0) % 2**64 for b in given]
        self.worlds.truth["episode"][given] = 0

    @contextmanager
    def _resetting(self, which: np.ndarray | None) -> Iterator[np.ndarray]:
        """Orders that reset all copies, or those where ``which`` is true. The block is to carry them out."""
        orders = np.where(True if which is None else which, np.full(self.n_copies, RESET), REST)
        yield orders
        self._orders[orders == STEP] = STEP

    def _in_parts(self, run: Callable[[int, int], None]) -> None:
        """Call a kernel with the first copy and the end of each thread's part."""
        others = [_pool(os.getpid()).submit(run, *part) for part in self._other_parts]
        run(*self._own_part)
        for other in others:
            other.result()
