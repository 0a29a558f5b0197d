"""The batched core under traffic's environments and comparisons."""

from functools import partial

import numpy as np

from sb3_uwsn.envs.copies import Copies
from sb3_uwsn.envs.traffic.stepping import MEMBER, OUTCOME, POINT, Step, advance
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.traffic import memory
from sb3_uwsn.traffic.posing import goal_layout
from sb3_uwsn.traffic.state import TrafficState
from sb3_uwsn.world import crowd
from sb3_uwsn.world.reports import REPORTED

WAKE_PRICE = 0.006
"""What the reward charges for a usual waking at an ``energy_weight`` of 1, in cut-offs."""


class TrafficSimulator(Copies):
    """Copies of one traffic scenario, stepped together. It takes the arguments of :class:`Copies`."""

    max_nodes_in_all = 2_000_000

    def __init__(self, scenario: Scenario, n_copies: int = 1, n_threads: int | None = None) -> None:
        super().__init__(scenario, n_copies, n_threads)
        self.networks = memory.allocate(scenario, self.site, n_copies)
        self.layout = goal_layout(self.networks)
        self.crowds = crowd.allocate(scenario, self.site, n_copies)
        unit = float(self.networks.beliefs["energy_unit"][0])
        self._energy_price = WAKE_PRICE * scenario.reward.energy_weight * scenario.cutoff / unit

    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        """Start the next episode in every copy, or where ``which`` is true, and return the observations of all."""
        with self._resetting(which) as orders:
            return self._advance(orders, np.empty((self.n_copies, 0), np.int64)).observations

    def step(self, chosen: np.ndarray) -> Step:
        """Wake nodes (batch, any width), which must be in range and differ in each row. Rows are padded with -1."""
        return self._advance(self._orders, np.ascontiguousarray(chosen, np.int64))

    def state(self, index: int = 0) -> TrafficState:
        """What one copy's network knows now."""
        return TrafficState(self.networks, index)

    def _advance(self, orders: np.ndarray, chosen: np.ndarray) -> Step:
        step = Step(
            np.zeros((self.n_copies, self.layout.size(self.site.n_nodes)), np.float32),
            np.zeros(self.n_copies, OUTCOME),
            np.zeros(chosen.shape, MEMBER),
            np.zeros((*chosen.shape, self.scenario.traffic.most_bearings), REPORTED),
            np.zeros(self.crowds.targets.shape, POINT),
            np.zeros(self.networks.tracks.shape, POINT),
        )
        state = self.worlds, self.crowds, self.networks
        self._in_parts(partial(advance, self._energy_price, *state, orders, chosen, step))
        return step
