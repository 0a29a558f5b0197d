"""One scheduler's episodes of traffic, scored step by step."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sb3_uwsn.envs.traffic.film import Film, frame, joined
from sb3_uwsn.envs.traffic.simulator import TrafficSimulator
from sb3_uwsn.envs.traffic.stepping import Step
from sb3_uwsn.evaluation.traffic.scoring import best_pairs, count_switches
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.scenario.site import load_site
from sb3_uwsn.schedulers.traffic.base import TrafficScheduler
from sb3_uwsn.traffic.memory import LEDGER

NODES_IN_A_BATCH = 3200
"""Episodes are played side by side, with about this many nodes in all."""

OPENING_STEPS = 120

PARTS = ("position", "missed", "false")
_OUTCOMES = {"energy": "energy", "return": "reward", "woken": "n_members", "target_steps": "n_targets"}
EPISODE = np.dtype(
    [(name, float) for name in (*PARTS, *_OUTCOMES, "targets", "tracks", "false_tracks", "switches", *LEDGER)]
)
"""Sums over an episode. ``targets`` and ``tracks`` count those that were ever in the field, and ``false_tracks`` those
of the tracks that had a target in fewer than half of their steps."""


class TrafficRun(NamedTuple):
    """What is kept of a run."""

    episodes: np.ndarray  # EPISODE
    by_step: np.ndarray  # (n_steps,) the mean GOSPA, m
    opening: np.ndarray  # (steps, 5) GOSPA's parts, the energy and the switches so far, as the first episode opens
    nodes: np.ndarray  # (n_nodes, 2) in that episode, m
    targets: np.ndarray  # the three tables of its film
    tracks: np.ndarray
    bearings: np.ndarray

    @property
    def film(self) -> Film:
        """The opening of the first episode. Its steps count from 1."""
        return Film(self.targets, self.tracks, self.bearings)

    @property
    def energy(self) -> float:
        """In all, J."""
        return float(self.episodes["energy"].sum())


class _Scorer:
    """Scores the steps of one batch of episodes into their records."""

    def __init__(self, records: np.ndarray, cutoff: float) -> None:
        self._records = records
        self._cutoff = cutoff
        self._seen: dict[str, list[np.ndarray]] = {"targets": [], "tracks": [], "pairs": []}

    def add(self, step: Step) -> np.ndarray:
        """Returns GOSPA's parts (3, batch)."""
        outcomes = step.outcomes
        positions = []
        for name, points in (("targets", step.targets), ("tracks", step.tracks)):
            counts = outcomes[f"n_{name}"]
            listed = points[:, : counts.max()]
            is_listed = np.arange(listed.shape[1]) < counts[:, None]
            positions.append(np.where(is_listed[..., None], listed["position"], np.nan))
            self._seen[name].append(np.nonzero(is_listed)[0] + len(counts) * listed["identity"][is_listed])
        episodes, targets, tracks, distances = best_pairs(positions[0], positions[1], self._cutoff)
        identities = step.targets["identity"][episodes, targets], step.tracks["identity"][episodes, tracks]
        self._seen["pairs"].append(np.stack([episodes, *identities]))

        n_pairs = np.bincount(episodes, minlength=len(outcomes))
        unpaired = [self._cutoff / 2 * (outcomes[count] - n_pairs) for count in ("n_targets", "n_tracks")]
        parts = np.stack([np.bincount(episodes, distances, len(outcomes)), *unpaired])
        for name, values in zip(PARTS, parts, strict=True):
            self._records[name] += values
        for name, field in _OUTCOMES.items():
            self._records[name] += outcomes[field]
        return parts

    def switches(self) -> np.ndarray:
        """(batch,) so far."""
        episodes, targets, tracks = np.concatenate(self._seen["pairs"], axis=1)
        return count_switches(episodes, targets, tracks, len(self._records))

    def finish(self) -> None:
        """Count the targets, the tracks and the switches. Each is known by ``episode + batch * identity``."""
        records = self._records
        n = len(records)
        episodes, _, tracks = np.concatenate(self._seen["pairs"], axis=1)
        records["switches"] = self.switches()
        records["targets"] = np.bincount(np.unique(np.concatenate(self._seen["targets"])) % n, minlength=n)
        known, n_steps = np.unique(np.concatenate(self._seen["tracks"]), return_counts=True)
        n_paired = np.bincount(np.searchsorted(known, episodes + n * tracks), minlength=len(known))
        records["tracks"] = np.bincount(known % n, minlength=n)
        records["false_tracks"] = np.bincount(known % n, 2 * n_paired < n_steps, n)


def run_traffic(
    scheduler: TrafficScheduler, scenario: Scenario, seeds: Sequence[int], advance: Callable[[float], None]
) -> TrafficRun:
    """Play the episodes.

    :param advance: Is told the share that is done.
    """
    episodes = np.zeros(len(seeds), EPISODE)
    by_step = np.zeros(scenario.n_steps)
    frames = []
    opening = []
    size = max(NODES_IN_A_BATCH // load_site(scenario).n_nodes, 1)
    for first in range(0, len(seeds), size):
        own = episodes[first : first + size]
        simulator = TrafficSimulator(scenario, len(own), n_threads=1)
        simulator.seed(seeds[first : first + size])
        scheduler.reset(np.array(seeds[first : first + size]))
        scorer = _Scorer(own, scenario.cutoff)
        observations = simulator.reset()
        if first == 0:
            nodes = simulator.state().node_positions[:, :2]
        for number in range(scenario.n_steps):
            step = simulator.step(scheduler.decide(observations))
            observations = step.observations
            parts = scorer.add(step)
            by_step[number] += parts.sum() / len(seeds)
            if first == 0 and number < OPENING_STEPS:
                frames.append(frame(step, 0, number + 1))
                opening.append([*parts[:, 0], step.outcomes["energy"][0], scorer.switches()[0]])
            advance((first + len(own) * (number + 1) / scenario.n_steps) / len(seeds))
        scorer.finish()
        for account, joules in zip(LEDGER, simulator.networks.nodes["ledger"].sum(1).T, strict=True):
            own[account] = joules
    return TrafficRun(episodes, by_step, np.array(opening), nodes, *joined(frames))
