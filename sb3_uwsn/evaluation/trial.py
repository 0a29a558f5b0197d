"""Running schedulers through one fixed set of episodes."""

import math
from collections.abc import Callable, Iterator, Sequence
from time import perf_counter
from typing import NamedTuple

import numpy as np

from sb3_uwsn.envs.rewards import rewarded_step
from sb3_uwsn.envs.simulator import Simulator, Step
from sb3_uwsn.envs.user_parts import NO_PARTS, UserParts
from sb3_uwsn.evaluation.bound import Bound
from sb3_uwsn.evaluation.diagnosis import lost_distance
from sb3_uwsn.evaluation.tally import MAX_STEP_BINS, PASS, STEP, Run, add_step
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.schedulers.base import Scheduler
from sb3_uwsn.subsets import NO_ITEM

MAX_BATCH = 1024
MAX_BATCH_BYTES = 32_000_000
MAX_OPENING = 120
"""How many steps of the first episode are kept for pictures."""


class Played(NamedTuple):
    """One step of a batch."""

    running: np.ndarray  # (batch,) the copies that took it
    truths: np.ndarray  # (batch,) the worlds' truth before it
    nodes: np.ndarray  # (batch, n_nodes) the worlds' nodes after it
    chosen: np.ndarray  # (batch, size) candidate places
    step: Step


class Trial:
    """The episodes that every scheduler faces.

    :param scenario: What to simulate.
    :param seeds: One for each episode, as ``env.reset`` takes it.
    :param parts: The user's own, in place of the scenario's.
    """

    spread_limit = math.inf
    """The steps whose spread is over this are counted, m."""

    def __init__(self, scenario: Scenario, seeds: Sequence[int], parts: UserParts = NO_PARTS) -> None:
        self.scenario = scenario
        self.seeds = np.array(seeds)
        self.parts = parts
        single = parts.simulator(scenario)
        self.site = single.site
        self.lost_distance = lost_distance(scenario, self.site)
        self._simulators = {1: single}
        self._bytes_per_copy = sum(array.nbytes for array in single.networks) + single.worlds.nodes.nbytes

    def run(self, scheduler: Scheduler, progress: Callable[[float], None] | None = None) -> Run:
        """Play every episode, a batch at a time. ``progress`` is told the share that is done."""
        scenario = self.scenario
        n_episodes = len(self.seeds)
        finished = bytearray()  # PASS records, since an array for each step would cost far more than its records
        by_step = np.zeros(min(scenario.n_steps, MAX_STEP_BINS), STEP)
        spent = np.zeros(self.site.n_nodes)
        most_spent = np.zeros(n_episodes)
        opening = []
        clock = Clock()
        for episodes in np.array_split(np.arange(n_episodes), math.ceil(n_episodes / self._batch_size(scheduler))):
            simulator = self._simulator(len(episodes))
            passes = np.zeros(len(episodes), PASS)
            bound = Bound(scenario, len(episodes), self.lost_distance)
            for tick, played in enumerate(self._play(simulator, scheduler, self.seeds[episodes], clock), 1):
                least = bound.advance(played.truths, played.nodes, played.step)
                ended = add_step(
                    scenario.n_steps,
                    scenario.dimensions,
                    self.lost_distance,
                    self.spread_limit,
                    played.step.outcomes,
                    played.running,
                    least,
                    passes,
                    by_step,
                )
                if ended.any():
                    passes["episode"] = episodes
                    finished += passes[ended].tobytes()
                    passes[ended] = 0
                if episodes[0] == 0 and played.running[0] and tick <= MAX_OPENING:
                    opening.append(played.chosen[0].copy())
                if progress:
                    left = simulator.running.sum() * (1 - tick / (scenario.n_steps * scenario.n_passes))
                    progress((episodes[-1] + 1 - left) / n_episodes)
            by_node = simulator.networks.nodes["ledger"].sum(axis=2)
            spent += by_node.sum(axis=0)
            most_spent[episodes] = by_node.max(axis=1)
        table = np.frombuffer(finished, PASS)
        table = table[np.argsort(table["episode"], kind="stable")]
        return Run(table, by_step, spent, most_spent, clock.timing, _padded(opening))

    def _play(self, simulator: Simulator, scheduler: Scheduler, seeds: np.ndarray, clock: "Clock") -> Iterator[Played]:
        simulator.seed(seeds)
        scheduler.reset(seeds)
        features = simulator.reset()
        advance = rewarded_step(simulator, self.parts.reward_fn)
        while (running := simulator.running).any():
            truths = simulator.worlds.truth.copy()
            start = perf_counter()
            chosen = scheduler.decide(simulator.networks, features)
            clock.add((perf_counter() - start) / len(seeds))
            chosen = np.array(chosen, np.int64, order="C")
            step = advance(chosen)
            features = step.features
            yield Played(running, truths, simulator.worlds.nodes, chosen, step)

    def _batch_size(self, scheduler: Scheduler) -> int:
        return max(min(MAX_BATCH, MAX_BATCH_BYTES // self._bytes_per_copy, scheduler.max_batch or MAX_BATCH), 1)

    def _simulator(self, n_copies: int) -> Simulator:
        if n_copies not in self._simulators:
            self._simulators[n_copies] = self.parts.simulator(self.scenario, n_copies)
        return self._simulators[n_copies]


class Clock:
    """The running mean and variance of durations. The first may include compiling, so the second replaces it."""

    def __init__(self) -> None:
        self._calls = 0
        self._total = self._squares = 0.0

    def add(self, seconds: float) -> None:
        if self._calls == 1:
            self._total = self._squares = 0.0
        self._calls += 1
        self._total += seconds
        self._squares += seconds**2

    @property
    def timing(self) -> np.ndarray:
        n = max(self._calls - 1, 1)
        mean = self._total / n
        return np.array([n, mean, max(self._squares / n - mean**2, 0.0)])


def _padded(rows: list[np.ndarray]) -> np.ndarray:
    table = np.full((len(rows), max(map(len, rows))), NO_ITEM)
    for target, row in zip(table, rows, strict=True):
        target[: len(row)] = row
    return table
