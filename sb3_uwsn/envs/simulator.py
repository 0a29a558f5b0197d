"""The batched core under every environment and under ``compare``."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sb3_uwsn.envs.copies import Copies
from sb3_uwsn.envs.observation import Observer
from sb3_uwsn.envs.outside_tracking import OutsideTracking, without_our_filter
from sb3_uwsn.envs.stepping import ALL_PHASES, MEMBER, OUTCOME, advance
from sb3_uwsn.envs.task import Scale
from sb3_uwsn.errors import InputError
from sb3_uwsn.network import memory
from sb3_uwsn.network.model import build_model
from sb3_uwsn.network.state import NetworkState
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.tracking.outside import OutsideTracker


class Step(NamedTuple):
    """The result of one step of a batch, in fresh arrays. Outcomes and members are zero for copies at rest."""

    features: np.ndarray  # (batch, n_features) for the next step
    outcomes: np.ndarray  # (batch,) stepping.OUTCOME
    members: np.ndarray  # (batch, size) stepping.MEMBER; the woken nodes first, then NOBODY


class Simulator(Copies):
    """Copies of a task of choosing members. It takes the arguments of :class:`~sb3_uwsn.envs.copies.Copies`, and:

    :param scale: The scenario's units, from :func:`sb3_uwsn.envs.scale.measure_scale`.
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
        super().__init__(scenario, n_copies, n_threads)
        self.observer = Observer(scenario, scale)
        model = build_model(scenario if tracker is None else without_our_filter(scenario), self.site)
        self.networks = memory.allocate(model, n_copies, self.site.n_nodes, scenario.n_candidates)
        self._outside = None if tracker is None else OutsideTracking(tracker, self.networks, scenario.dimensions)

    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        """Start the next episode in every copy, or where ``which`` is true, and return the features of all."""
        with self._resetting(which) as orders:
            return self._advance(orders, np.empty((self.n_copies, 0), np.int64)).features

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
        self._in_parts(partial(run, phases))

    def _seed_of(self, index: int) -> int:
        """A seed for a tracker's own draws in an episode. It is a hash, so it gives away none of the world's."""
        return int(np.random.SeedSequence(int(self.worlds.truth["key"][index])).generate_state(1)[0])
