"""The watch's figures with their intervals, as they were set and at the promised share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sb3_uwsn.errors import InputError
from sb3_uwsn.evaluation.statistics import DAY, Bootstrap, by_scheduler, ratio, with_interval
from sb3_uwsn.evaluation.watch.runs import WatchRun
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.watch.memory import LEDGER

METRICS = ("held", "power", "delay", "days", "average_days", "awake", "reports", "return")
_SIZES = {*METRICS, *LEDGER} - {"return"}  # which cannot be negative
COMPARED = ("power", "days")

NEARBY = 3.0
"""A run is near the promise if it misses within this factor of what that allows."""

Draws = dict[str, np.ndarray]
"""Each metric's estimate, followed by its value in each resample."""


@dataclass(frozen=True, eq=False, repr=False)
class WatchTables:
    """The tables of a comparison. Columns that end in ``_low`` and ``_high`` bound 95% intervals.

    | Column | Meaning |
    |---|---|
    | ``held`` | The share of the targets' steps in the field in which the track was within ``hold_radius`` |
    | ``power`` | Of all nodes together, W. Each of ``LEDGER``'s accounts has a column too. |
    | ``delay`` | A target's mean time in the field before it is first held, s. If it never is, all its time counts. |
    | ``days``, ``average_days`` | Until the busiest node's battery is down to its reserve, and the average node's |
    | ``awake`` | The share of the nodes that listen |
    | ``reports`` | In an hour |
    | ``return`` | Of an episode |
    """

    scenario: Scenario
    seeds: Sequence[int]
    baseline: str
    runs: dict[str, dict[float, WatchRun]]
    """Each scheduler's runs, by the factor on its thrift. That of 1 is the scheduler as it was set."""
    edges: np.ndarray
    """The field's outline."""
    node_names: Sequence[str] = ()

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each scheduler, as it was set."""
        return by_scheduler({name: self._row(draws) for name, draws in self._as_set.items()})

    @cached_property
    def table(self) -> pd.DataFrame:
        """:attr:`summary`, with the paired differences of power and days from the baseline's, in ``_percent``."""
        return self.summary.join(by_scheduler({name: self._changes(self._as_set, name) for name in self.runs}))

    @cached_property
    def equal_terms(self) -> pd.DataFrame:
        """The same at the promised share, on the line between the two runs on either side of it.

        ``thrift`` is the factor on the scheduler's own that gives that share. A scheduler that held more in
        every run has the figures of its thriftiest. One that held less in all has those of its best, and
        ``keeps_promise`` is false.
        """
        at_promise = {name: self._at_promise(name) for name in self.runs}
        rows = {}
        for name, draws in at_promise.items():
            keeps = any(run.held >= self.scenario.hold_share for run in self.runs[name].values())
            rows[name] = {"keeps_promise": keeps, "thrift": float(draws["thrift"][0])}
            rows[name] |= self._row(draws) | self._changes(at_promise, name)
        return by_scheduler(rows)

    def difference(self, name: str, other: str | None = None, at_promise: bool = False) -> pd.DataFrame:
        """A row for each metric: how far one scheduler is from another, by default the baseline, in paired episodes."""
        other = self.baseline if other is None else other
        if unknown := {name, other} - set(self.runs):
            raise InputError(f"there is no scheduler {unknown.pop()!r}: the names are {', '.join(self.runs)}")
        own, base = (self._at_promise(each) if at_promise else self._as_set[each] for each in (name, other))
        return pd.DataFrame({metric: self._bootstrap.change(own[metric], base[metric]) for metric in METRICS}).T

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """A row for each scheduler and episode, as it was set."""
        tables = {}
        for name, runs in self.runs.items():
            sums = pd.DataFrame(runs[1.0].visits).groupby("episode").sum()
            columns = {"held": sums["held"] / sums["present"], "power": sums["energy"] / self._seconds}
            columns |= {"steps_present": sums["present"].astype(int), "return": sums["reward"]}
            tables[name] = pd.DataFrame({"seed": self.seeds} | columns)
        return pd.concat(tables, names=["scheduler", "episode"])

    def node_power(self, name: str) -> np.ndarray:
        """(n_nodes,) each node's mean power in W, in the run that is nearest to the promise."""
        return self.nearest_run(name).spent.mean(0) / self._seconds

    def nearest_run(self, name: str) -> WatchRun:
        """The one of a scheduler's runs whose share held is nearest to the promised one."""
        return min(self.runs[name].values(), key=lambda run: abs(run.held - self.scenario.hold_share))

    @property
    def n_targets(self) -> int:
        """How many came into the field, in all episodes."""
        return int(np.count_nonzero(self._visits["present"]))

    @property
    def n_vessels(self) -> int:
        """How many real vessels those were, or 0."""
        return len(set(self._visits["vessel"][self._visits["present"] > 0].tolist()) - {-1})

    @property
    def _visits(self) -> np.ndarray:
        return self.runs[self.baseline][1.0].visits

    @property
    def _seconds(self) -> float:
        return self.scenario.n_steps * self.scenario.step_time

    @cached_property
    def _bootstrap(self) -> Bootstrap:
        return Bootstrap(self.scenario, len(self.seeds), np.unique(self._visits["vessel"]))

    @cached_property
    def _as_set(self) -> dict[str, Draws]:
        return {name: self._draws(runs[1.0]) for name, runs in self.runs.items()}

    def _draws(self, run: WatchRun) -> Draws:
        scenario = self.scenario
        bootstrap = self._bootstrap
        visits = run.visits

        def per(numerator: str, denominator: np.ndarray) -> np.ndarray:
            return ratio("", bootstrap.sums(visits[numerator], visits), bootstrap.sums(denominator, visits))

        seconds = visits["steps"] * scenario.step_time
        power = per("energy", seconds)
        # A node of a random layout is another one in each episode, and so is the busiest.
        busiest = run.spent.max(1) if scenario.layout == "random" else run.spent[:, run.spent.sum(0).argmax()]
        usable = scenario.battery.capacity * (1 - scenario.battery.member_reserve) / DAY
        return {
            "held": per("held", visits["present"]),
            "power": power,
            "delay": per("delay", (visits["present"] > 0) / scenario.step_time),
            "days": usable * self._seconds / bootstrap.means(busiest[:, None])[:, 0],
            "average_days": usable * run.spent.shape[1] / power,
            "awake": per("awake", visits["steps"]),
            "reports": per("reports", seconds / 3600),
            "return": per("reward", visits["steps"] / scenario.n_steps),
        } | dict(zip(LEDGER, bootstrap.means(run.accounts).T / self._seconds, strict=True))

    def _at_promise(self, name: str) -> Draws:
        """The draws on the line between the two runs that lie on either side of the promise, or else of the nearest.

        A resample of those runs does not hold just the promised share. It is moved there along the slope of all nearby
        runs, since two close ones differ mostly by luck.
        """
        runs = self.runs[name]
        points = {factor: self._draws(run) for factor, run in runs.items()}
        for factor, point in points.items():
            point["thrift"] = np.full_like(point["held"], factor)
        share = self.scenario.hold_share
        kept = max((factor for factor in runs if runs[factor].held >= share), default=None)
        if kept is None:
            return points[max(runs, key=lambda factor: runs[factor].held)]
        if (broken := min((factor for factor in runs if factor > kept), default=None)) is None:
            return points[kept]

        excess = {factor: np.log(max(1 - run.held, 1e-6) / (1 - share)) for factor, run in runs.items()}
        weight = excess[kept] / (excess[kept] - excess[broken])
        between = {key: (1 - weight) * points[kept][key] + weight * points[broken][key] for key in points[kept]}
        surplus = (between["held"] - between["held"][0]) / (1 - between["held"][0])
        near = [factor for factor in runs if abs(excess[factor]) < np.log(NEARBY) or factor in (kept, broken)]
        for key, draws in between.items():
            slope, _ = np.polyfit([excess[factor] for factor in near], [points[factor][key][0] for factor in near], 1)
            between[key] = draws + slope * surplus
        return between | {"held": np.full_like(surplus, share)}

    def _row(self, draws: Draws) -> dict[str, Any]:
        row: dict[str, Any] = {}
        for metric in (*METRICS, *LEDGER):
            row |= with_interval(metric, self._bootstrap.interval(draws[metric]))
        row["held_high"] = np.minimum(row["held_high"], 1.0)
        return row | {f"{metric}_low": np.maximum(row[f"{metric}_low"], 0.0) for metric in draws if metric in _SIZES}

    def _changes(self, draws: dict[str, Draws], name: str) -> dict[str, float]:
        columns: dict[str, float] = {}
        for metric in COMPARED:
            columns |= self._bootstrap.change(draws[name][metric], draws[self.baseline][metric], f"{metric}_")
        return columns
