"""What a comparison measured, and the tables that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sb3_uwsn.envs.user_parts import NO_PARTS, UserParts
from sb3_uwsn.errors import InputError, ScenarioError
from sb3_uwsn.evaluation.battery import battery_budget, checked_passes_per_day
from sb3_uwsn.evaluation.frontier import MOST_GAP, Match, find_bracket
from sb3_uwsn.evaluation.statistics import (
    LIFE_METRICS,
    METRICS,
    Bootstrap,
    Interval,
    along_curve,
    by_scheduler,
    estimate,
    percent,
    ratio,
    ratio_terms,
    with_interval,
)
from sb3_uwsn.evaluation.tally import Run
from sb3_uwsn.scenario.settings import Scenario


def is_open_ended(scenario: Scenario) -> bool:
    """Whether an episode's length depends on the scheduler, so that life is what is measured."""
    return scenario.n_passes > 1 and scenario.ends_at != "last_pass"


@dataclass(frozen=True, eq=False)
class Measurements:
    """The runs of a comparison, and their tables. Columns that end in ``_low`` and ``_high`` bound 95% intervals."""

    scenario: Scenario
    """What was simulated. ``gym.make("UWSNTrack-v0", scenario=results.scenario)`` is the same environment."""
    seeds: Sequence[int]
    """Each episode's seed, for ``env.reset``."""
    baseline: str
    runs: dict[str, Run]
    sweeps: dict[str, dict[float, Run]] = field(default_factory=dict)
    """For each swept scheduler, its run at each value of its trade-off."""
    vessels: Sequence[str] = ()
    node_names: Sequence[str] = ()
    probes: dict[str, dict[float, Run]] = field(default_factory=dict)
    """Runs at further values, made to match other schedulers closely."""
    references: Sequence[str] = ()
    """The schedulers that ignore the cluster size, as ``all`` does. They are never ranked."""
    lost_distance: float | None = None
    """The error past which a track counts as lost, m. In files of format 1 it is None: half the nodes' spacing."""
    modem_rows: Sequence[dict[str, Any]] = ()
    tracker_name: str | None = None
    """The class of the user's tracker, if one took the place of our filter."""
    spread_limit: float | None = None
    """The spread past which a step counts as ``over_limit``, m. Without one there is no such metric."""
    parts: UserParts = NO_PARTS
    """The user's code that pictures need to replay an episode. A file does not keep it."""

    @property
    def replay_parts(self) -> UserParts:
        """The parts with which an episode is played again. Our filter would draw another track than the user's."""
        if self.tracker_name and self.parts.tracker is None:
            raise ScenarioError(
                f"these results were tracked by {self.tracker_name}, which their file does not hold: "
                "draw the episode from what compare returned"
            )
        return self.parts

    @property
    def metrics(self) -> list[str]:
        """The metrics that apply to this scenario."""
        absent = LIFE_METRICS * (self.scenario.n_passes == 1) + ("over_limit",) * (self.spread_limit is None)
        return [metric for metric in METRICS if metric not in absent]

    @property
    def open_ended(self) -> bool:
        """Whether an episode's length depends on the scheduler, so that life is what is measured."""
        return is_open_ended(self.scenario)

    @cached_property
    def n_vessels(self) -> int:
        """How many real vessels the episodes hold."""
        return int(np.count_nonzero(self._vessels_met >= 0))

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each scheduler: every metric with its interval."""
        return by_scheduler({name: self._summary(run) for name, run in self.runs.items()})

    @cached_property
    def table(self) -> pd.DataFrame:
        """:attr:`summary`, and each metric's paired difference from the baseline, as ``_diff`` and ``_percent``."""
        rows: dict[str, dict] = {name: {"baseline": self.baseline} for name in self.runs}
        for name, row in rows.items():
            for metric, (own, other) in self._paired_draws(name, self.baseline).items():
                row |= self._bootstrap.change(own, other, prefix=f"{metric}_")
        return self.summary.join(by_scheduler(rows))

    def difference(self, name: str, baseline: str | None = None) -> pd.DataFrame:
        """A row for each metric: ``name`` minus ``baseline`` on the same episodes, as ``diff`` and in ``percent``.

        Where lives differ, ``rmse_shared`` is the RMSE over the passes that both lived to finish.
        """
        pairs = self._paired_draws(name, self.baseline if baseline is None else baseline)
        rows = {metric: self._bootstrap.change(own, other) for metric, (own, other) in pairs.items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("metric")

    def percent_change(self, name: str, metric: str) -> Interval:
        """One figure of :meth:`difference`, for a caller that needs no other."""
        own, base = (self._bootstrap.draws(metric, self._run(each)) for each in (name, self.baseline))
        return self._bootstrap.interval(percent(own, base))

    def lifetime(self, baseline: str | None = None) -> pd.DataFrame:
        """A row for each scheduler: its life, the paired ratio to the baseline's, and the accuracy meanwhile.

        ``outlived`` is the share of episodes whose passes ran out first. Their life counts as ``n_passes``.
        """
        if self.scenario.n_passes == 1:
            raise InputError("these episodes have one pass each: see battery_life(), or use UWSNLifetime-v0")
        base = self._run(self.baseline if baseline is None else baseline)
        bootstrap = self._bootstrap
        rows: dict[str, dict] = {name: {} for name in self.runs}
        for name, run in self.runs.items():
            for metric in (*LIFE_METRICS, "rmse"):
                rows[name] |= with_interval(metric, bootstrap.summary(metric, run))
            own, other = self._shared_rmse(run, base)
            paired = {
                "life_ratio": bootstrap.draws("life", run) / bootstrap.draws("life", base),
                "rmse_shared": own,
                "rmse_shared_percent": percent(own, other),
            }
            for column, draws in paired.items():
                rows[name] |= with_interval(column, bootstrap.interval(draws))
            rows[name]["outlived"] = run.outlived
        return by_scheduler(rows)

    def battery_life(self, passes_per_day: float | None = None) -> pd.DataFrame:
        """A row for each scheduler: a ``node``'s ``drain`` in J a day, idling's share, and the ``days`` that it allows.

        This is a budget, and no forecast. It leaves out level reports and the battery's own ageing, so ``days`` means
        nothing where it is ``past_shelf_life``. ``listening_days`` is the same with the modem always receiving.

        Where episodes end at the first death, the node is each episode's busiest. Otherwise it is the busiest of a
        fixed layout, or the average of a random one, which is new in each episode.

        :param passes_per_day: How many targets cross in a day; by default 24, or as many as fit.
        """
        traffic = checked_passes_per_day(self.scenario, passes_per_day)
        rows = {name: battery_budget(self.scenario, run, traffic, self.node_names) for name, run in self.runs.items()}
        return by_scheduler(rows)

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """A row for each scheduler and episode, with its ``seed`` and, for one pass of a real track, its ``vessel``."""
        tables = {}
        for name, run in self.runs.items():
            table = self._pooled(run, "episode", [metric for metric in self.metrics if metric != "decision_time"])
            if self.vessels and self.scenario.n_passes == 1:
                table.insert(0, "vessel", np.array(self.vessels)[run.passes["vessel"]])
            table.insert(0, "seed", np.array(self.seeds))
            tables[name] = table
        return pd.concat(tables, names=["scheduler", "episode"])

    @cached_property
    def by_step(self) -> pd.DataFrame:
        """A row for each scheduler and step of a pass: ``time`` (s), ``rmse``, ``bound`` and ``energy`` (J a step)."""
        tables = {}
        for name, run in self.runs.items():
            sums = run.by_step
            steps = -(-np.arange(len(sums)) * self.scenario.n_steps // len(sums))  # the first of each span
            columns = {"rmse": sums["squared_error"], "bound": sums["bound"], "energy": sums["energy"]}
            means = {metric: ratio(metric, values, sums["steps"]) for metric, values in columns.items()}
            tables[name] = pd.DataFrame({"time": steps * self.scenario.step_time} | means, steps)
        return pd.concat(tables, names=["scheduler", "step"])

    @cached_property
    def by_pass(self) -> pd.DataFrame:
        """A row for each scheduler and pass: the share of networks ``alive``, and their RMSE, energy and losses."""
        tables = {}
        for name, run in self.runs.items():
            tables[name] = self._pooled(run, "number", ["rmse", "energy", "lost"])
            tables[name].insert(0, "alive", np.bincount(run.passes["number"]) / len(self.seeds))
        return pd.concat(tables, names=["scheduler", "pass"])

    @cached_property
    def frontier(self) -> pd.DataFrame:
        """:attr:`summary` for each swept scheduler, at each value of its trade-off."""
        if not self.sweeps:
            raise InputError("no scheduler was swept: call compare(..., sweep=True)")
        rows = {(name, x): self._summary(run) for name, runs in self.sweeps.items() for x, run in runs.items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["scheduler", "value"])

    def points(self, along: str | Sequence[str]) -> list[Run]:
        """The runs along a frontier: one scheduler's by the value of its trade-off, or several in the order given."""
        if not isinstance(along, str):
            return [self._run(name) for name in along]
        runs = self.sweeps.get(along, {}) | self.probes.get(along, {})
        return [runs[value] for value in sorted(runs)]

    def matched(self, name: str, along: str | Sequence[str], metric: str = "rmse", at: str = "energy") -> pd.Series:
        """The paired difference between a scheduler and a frontier, at the point where they are equal in ``at``.

        The frontier is interpolated linearly within each resample, so the interval covers its doubt too. A match that
        lies beyond the frontier, or over 5% from every point that was run, is refused.

        :param name: The scheduler.
        :param along: A swept scheduler, the baseline, or several schedulers in their order along a frontier.
        :param metric: What to compare, such as ``"rmse"`` or ``"life"``.
        :param at: What to match, such as ``"energy"`` or ``"rmse"``.
        :return: The scheduler's ``value``, the ``frontier``'s, and their ``diff`` and ``percent`` with intervals.
        """
        if reason := self.why_unmatched(name, along, Match(metric, at)):
            raise InputError(f"{name!r} has no match along {along!r}: {reason}; sweep more values near it")
        draws = self._bootstrap.draws
        xs = np.array([draws(at, point) for point in self.points(along)])
        ys = np.array([draws(metric, point) for point in self.points(along)])
        own = draws(metric, self._run(name))
        other = along_curve(xs, ys, draws(at, self._run(name)), METRICS[metric].more_is_better)
        return pd.Series({"value": own[0], "frontier": other[0]} | self._bootstrap.change(own, other))

    def reaches(self, name: str, along: str | Sequence[str], at: str = "energy", metric: str | None = None) -> bool:
        """Whether :meth:`matched` has an answer. By default ``metric`` is what ``at`` is traded against."""
        traded = "rmse" if at != "rmse" else "life" if self.open_ended else "energy"
        return self.why_unmatched(name, along, Match(metric or traded, at)) is None

    def why_unmatched(self, name: str, along: str | Sequence[str], match: Match) -> str | None:
        """Why :meth:`matched` has no answer, or None if it has one."""
        known = [metric for metric in self.metrics if metric != "decision_time"]
        for metric in match:
            if metric not in known:
                raise InputError(f"unknown metric {metric!r} for a match: the metrics are {', '.join(known)}")
        points = self.points(along)
        if len(points) < 2:
            raise InputError(f"{along!r} has no frontier: name it in compare(..., sweep=...), with two values or more")
        bracket = find_bracket(self.scenario, points, self._run(name), match)
        xs = [estimate(match.at, point, self.scenario) for point in points]
        own = estimate(match.at, self._run(name), self.scenario)
        wanted = f"its {METRICS[match.at].noun} is {own:.4g}"
        if bracket is None:
            side = "below" if own < min(xs) else "above"
            return f"{wanted}, {side} a frontier that spans only {min(xs):.4g} to {max(xs):.4g}"
        if bracket.gap > MOST_GAP:
            low, high = sorted(xs[bracket.first : bracket.first + 2])
            return f"{wanted}, and the points on either side, at {low:.4g} and {high:.4g}, are too far apart"
        return None

    @cached_property
    def _vessels_met(self) -> np.ndarray:
        runs = [*self.runs.values(), *(run for name in self.runs for run in self.points(name))]
        return np.unique(np.concatenate([np.unique(run.passes["vessel"]) for run in runs]))

    @cached_property
    def _bootstrap(self) -> Bootstrap:
        return Bootstrap(self.scenario, len(self.seeds), self._vessels_met)

    def _run(self, name: str) -> Run:
        if name not in self.runs:
            raise InputError(f"no scheduler named {name!r} was compared: the names are {', '.join(self.runs)}")
        return self.runs[name]

    def _summary(self, run: Run) -> dict[str, float]:
        row: dict[str, float] = {}
        for metric in self.metrics:
            row |= with_interval(metric, self._bootstrap.summary(metric, run))
        return row

    def _paired_draws(self, name: str, baseline: str) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        run = self._run(name)
        base = self._run(baseline)
        draws = self._bootstrap.draws
        pairs = {metric: (draws(metric, run), draws(metric, base)) for metric in self.metrics}
        if self.open_ended:
            pairs["rmse_shared"] = self._shared_rmse(run, base)
        return pairs

    def _shared_rmse(self, *runs: Run) -> tuple[np.ndarray, np.ndarray]:
        finished = np.minimum(*(np.bincount(run.passes["episode"], run.passes["complete"]) for run in runs))
        first, second = (
            self._bootstrap.draws("rmse", run, run.passes["number"] < finished[run.passes["episode"]]) for run in runs
        )
        return first, second

    def _pooled(self, run: Run, key: str, metrics: list[str]) -> pd.DataFrame:
        """Metrics over the passes that share a value of ``key``."""
        columns = {}
        for metric in metrics:
            terms = ratio_terms(metric, run.passes, self.scenario)
            columns[metric] = ratio(metric, *(np.bincount(run.passes[key], values) for values in terms))
        return pd.DataFrame(columns)
