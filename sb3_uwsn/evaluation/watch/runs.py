"""One scheduler's episodes of the watch, summed up visit by visit."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.scenario.site import load_site
from sb3_uwsn.schedulers.watch.base import WatchScheduler, play
from sb3_uwsn.watch.memory import LEDGER

SUMMED = {"energy": "energy", "reward": "reward", "present": "target_present", "held": "held", "reports": "n_reports"}
VISIT = np.dtype(
    [("episode", np.int64), ("vessel", np.int64), *((name, float) for name in (*SUMMED, "steps", "awake", "delay"))]
)
"""A target's visit with the quiet spell before it, or the end of an episode. ``delay`` counts the steps that it spent
in the field before it was first held, and ``awake`` the share of the nodes that listened, summed over the steps."""

ASLEEP, LISTENING, REPORTING = range(3)
ABSENT, MISSED, HELD = range(3)
OPENING_STEPS = 450


class WatchRun(NamedTuple):
    """What is kept of a run."""

    visits: np.ndarray  # VISIT, by episode and then in the order of time
    accounts: np.ndarray  # (episodes, len(LEDGER)) J by all nodes
    spent: np.ndarray  # (episodes, n_nodes) J
    positions: np.ndarray  # (n_nodes, 2) in the first episode, m
    modes: np.ndarray  # (steps, n_nodes) ASLEEP, LISTENING or REPORTING, as the first episode opens
    holding: np.ndarray  # (steps,) ABSENT, MISSED or HELD, likewise

    @property
    def held(self) -> float:
        """The share of the targets' steps in the field. It is NaN if there were none."""
        present = self.visits["present"].sum()
        return float(self.visits["held"].sum() / present) if present else np.nan


def run_watch(
    scheduler: WatchScheduler, scenario: Scenario, seeds: Sequence[int], factor: float, advance: Callable[[float], None]
) -> WatchRun:
    """Play the episodes.

    :param factor: Multiplies the scheduler's thrift.
    :param advance: Is told the share that is done.
    """
    n_nodes = load_site(scenario).n_nodes
    accounts = np.zeros((len(seeds), len(LEDGER)))
    spent = np.zeros((len(seeds), n_nodes))
    ongoing = np.zeros(len(seeds), VISIT)
    ongoing["episode"] = np.arange(len(seeds))
    closed = []
    modes = []
    holding = []
    thrift = {"thrift": np.full(len(seeds), factor * scheduler.values["thrift"])}
    for count, (episodes, simulator, step) in enumerate(play(scheduler, scenario, seeds, thrift)):
        outcomes = step.outcomes
        nodes = simulator.watchers.nodes
        own = ongoing[episodes]
        for name, field in SUMMED.items():
            own[name] += outcomes[field]
        own["steps"] += 1
        own["awake"] += outcomes["n_awake"] / n_nodes
        own["delay"] += outcomes["target_present"] & (own["held"] == 0)
        own["vessel"] = outcomes["vessel"] if scenario.tracks else -1
        if (is_over := outcomes["has_left"] | outcomes["truncated"]).any():
            closed.append(own[is_over])
            for name in (*SUMMED, "steps", "awake", "delay"):
                own[name][is_over] = 0
        if outcomes["truncated"][0]:
            accounts[episodes] = nodes["ledger"].sum(1)
            spent[episodes] = nodes["ledger"].sum(2)

        if count < min(OPENING_STEPS, scenario.n_steps):
            positions = np.column_stack([nodes["east"][0], nodes["north"][0]])
            modes.append(np.where(nodes["has_reported"][0], REPORTING, nodes["is_awake"][0]).astype(np.int8))
            holding.append(int(outcomes["target_present"][0]) + int(outcomes["held"][0]))
        advance((episodes.start + len(own) * (count % scenario.n_steps + 1) / scenario.n_steps) / len(seeds))
    visits = np.concatenate(closed)
    visits = visits[np.argsort(visits["episode"], kind="stable")]
    return WatchRun(visits, accounts, spent, positions, np.array(modes), np.array(holding, np.int8))
