"""The batched core under every environment and under ``compare``."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from sb3_uwsn.envs.observation import Observer
from sb3_uwsn.envs.outside_tracking import OutsideTracking, without_our_filter
from sb3_uwsn.envs.stepping import ALL_PHASES, MEMBER, OUTCOME, RESET, REST, STEP, advance
from sb3_uwsn.envs.task import Scale
from sb3_uwsn.errors import InputError, ScenarioError
from sb3_uwsn.jit import CONFIG
from sb3_uwsn.network import memory
from sb3_uwsn.network.model import build_model
from sb3_uwsn.network.state import NetworkState
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.scenario.site import load_site
from sb3_uwsn.tracking.outside import OutsideTracker
from sb3_uwsn.world import truth

MAX_NODES_IN_ALL = 50_000_000
COPIES_PER_THREAD = 128
"""Fewer copies than this do not repay the waking of a thread."""


class Step(NamedTuple):
    """The result of one step of a batch, in fresh arrays. Outcomes and members are zero for copies at rest."""

    features: np.ndarray  # (batch, n_features) for the next step
    outcomes: np.ndarray  # (batch,) stepping.OUTCOME
    members: np.ndarray  # (batch, size) stepping.MEMBER; the woken nodes first, then NOBODY


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor()


class Simulator:
    """Copies of one scenario, stepped together. A copy whose episode has ended rests until it is reset.

    :param scenario: What to simulate.
    :param scale: Its units, from :func:`sb3_uwsn.envs.scale.measure_scale`.
    :param n_copies: The size of the batch.
    :param n_threads: The most threads to step with; by default ``NUMBA_NUM_THREADS``, which is every core unless set.
        Results do not depend on it.
    :param tracker: A tracker of the user's, in place of our filter.
    """

    def __init__(
        self,
        scenario: Scenario,
        scale: Scale,
        n_copies: int = 1,
        n_threads: int | None = None,
        tracker: OutsideTracker | None = None,
    ) -> None:
        self.scenario = scenario
        self.site = load_site(scenario)
        self.n_copies = n_copies
        most = MAX_NODES_IN_ALL // self.site.n_nodes
        if not (isinstance(n_copies, int | np.integer) and 1 <= n_copies <= most):
            raise ScenarioError(f"n_envs: expected a whole number from 1 to {most:,}, got {n_copies!r}")
        self.observer = Observer(scenario, scale)
        model = build_model(scenario if tracker is None else without_our_filter(scenario), self.site)
        self.networks = memory.allocate(model, n_copies, self.site.n_nodes, scenario.n_candidates)
        self._outside = None if tracker is None else OutsideTracking(tracker, self.networks, scenario.dimensions)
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

    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        """Start the next episode in every copy, or where ``which`` is true, and return the features of all."""
        orders = np.where(True if which is None else which, np.full(self.n_copies, RESET), REST)
        features = self._advance(orders, np.empty((self.n_copies, 0), np.int64)).features
        self._orders[orders == STEP] = STEP
        return features

    def step(self, chosen: np.ndarray) -> Step:
        """Wake the candidate places (batch, size) in each running copy. Empty places and ``NO_ITEM`` wake nobody."""
        return self._advance(self._orders, chosen)

    def state(self, index: int = 0) -> NetworkState:
        """What one copy's network knows now."""
        return NetworkState(self.networks, index)

    def _advance(self, orders: np.ndarray, chosen: np.ndarray) -> Step:
        if len(chosen) != self.n_copies:
            raise InputError(f"expected a choice for each of {self.n_copies} copies, got {len(chosen)}")
        features = np.empty((self.n_copies, self.observer.n_features), np.float32)
        step = Step(features, np.zeros(self.n_copies, OUTCOME), np.zeros(chosen.shape, MEMBER))
        arguments = (self.observer.task, self.worlds, self.networks, orders, chosen, *step)
        if self._outside is None:
            self._run(arguments, ALL_PHASES)
        else:
            self._outside.advance(partial(self._run, arguments), orders, step.outcomes, step.members, self._seed_of)
        return step

    def _run(self, arguments: tuple[Any, ...], phases: int) -> None:
        run: Callable[..., None] = partial(advance, *arguments)
        others = [_pool(os.getpid()).submit(run, phases, *part) for part in self._other_parts]
        run(phases, *self._own_part)
        for other in others:
            other.result()

    def _seed_of(self, index: int) -> int:
        """A seed for a tracker's own draws in an episode. It is a hash, so it gives away none of the world's."""
        return int(np.random.SeedSequence(int(self.worlds.truth["key"][index])).generate_state(1)[0])
