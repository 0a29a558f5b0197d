"""The batched core under the watch's environments, its tuning and its comparisons."""

from functools import partial

import numpy as np

from sb3_uwsn.envs.copies import Copies
from sb3_uwsn.envs.watch.stepping import OUTCOME, Step, advance
from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.jit import as_record
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.watch import memory
from sb3_uwsn.watch.inputs import COLUMNS
from sb3_uwsn.watch.state import WatchState
from sb3_uwsn.world.visits import VISIT


class WatchSimulator(Copies):
    """Copies of one watch, stepped together. Its arguments are those of :class:`~sb3_uwsn.envs.copies.Copies`."""

    max_nodes_in_all = 5_000_000

    def __init__(self, scenario: Scenario, n_copies: int = 1, n_threads: int | None = None) -> None:
        super().__init__(scenario, n_copies, n_threads)
        self.watchers = memory.allocate(scenario, self.site, n_copies, self.site.n_nodes)
        self.sleeps = np.array(scenario.watch.sleeps)
        self._visits = np.zeros(n_copies, VISIT)
        if not (listening := float(self.watchers.costs["listen"][0])):
            raise ScenarioError("listening costs nothing, so there is nothing to save: set modem.listen_power")
        self._task = as_record(
            energy_unit=listening * self.site.n_nodes,
            miss_price=scenario.watch.miss_price,
            hold_share=scenario.hold_share,
            quiet_time=scenario.watch.quiet_time,
        )

    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        """Start the next episode in every copy, or where ``which`` is true, and return the inputs of all."""
        with self._resetting(which) as orders:
            return self._advance(orders, np.empty((self.n_copies, 0), np.int64)).inputs

    def step(self, choices: np.ndarray) -> Step:
        """Apply each node's choice (batch, n_nodes), which must be in range. Those of sleepers are not read."""
        return self._advance(self._orders, choices)

    def state(self, index: int = 0) -> WatchState:
        """One copy's nodes as they are now."""
        return WatchState(self.watchers, index)

    def _advance(self, orders: np.ndarray, choices: np.ndarray) -> Step:
        shape = self.n_copies, self.site.n_nodes
        step = Step(
            np.zeros((*shape, len(COLUMNS)), np.float32), np.zeros(self.n_copies, OUTCOME), np.zeros((*shape, 2))
        )
        state = self.worlds, self._visits, self.watchers
        self._in_parts(partial(advance, self._task, self.sleeps, *state, orders, choices, *step))
        return step
