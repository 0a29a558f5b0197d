"""What a comparison found, as tables."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from sb3_uwsn.errors import InputError
from sb3_uwsn.evaluation import export, storage
from sb3_uwsn.evaluation.statistics import (
    DAY,
    LIFE_METRICS,
    METRICS,
    Bootstrap,
    along_curve,
    percent,
    ratio,
    ratio_terms,
)
from sb3_uwsn.evaluation.tally import Run
from sb3_uwsn.scenario.settings import Scenario

PASSES_PER_DAY = 24.0


def _spread(name: str, interval: tuple[float, float, float]) -> dict[str, float]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), interval, strict=True))


def _by_scheduler(rows: dict[str, dict]) -> pd.DataFrame:
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("scheduler")


@dataclass(frozen=True, eq=False)
class Results:
    """The outcome of :func:`~sb3_uwsn.compare`. Printing it gives the main table.

    Columns that end in ``_low`` and ``_high`` bound 95% intervals.
    """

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

    @property
    def metrics(self) -> list[str]:
        """The metrics that apply to this scenario."""
        return [metric for metric in METRICS if self.scenario.n_passes > 1 or metric not in LIFE_METRICS]

    @property
    def open_ended(self) -> bool:
        """Whether an episode's length depends on the scheduler, so that life is what is measured."""
        return self.scenario.n_passes > 1 and self.scenario.ends_at != "last_pass"

    @cached_property
    def n_vessels(self) -> int:
        """How many real vessels the episodes hold."""
        return int(np.count_nonzero(self._vessels_met >= 0))

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each scheduler: every metric with its interval."""
        return _by_scheduler({name: self._summary(run) for name, run in self.runs.items()})

    @cached_property
    def table(self) -> pd.DataFrame:
        """:attr:`summary`, and each metric's paired difference from the baseline, as ``_diff`` and ``_percent``."""
        rows: dict[str, dict] = {name: {"baseline": self.baseline} for name in self.runs}
        for name, row in rows.items():
            for metric, (difference, change) in self._differences(name, self.baseline).items():
                row |= _spread(f"{metric}_diff", difference) | _spread(f"{metric}_percent", change)
        return self.summary.join(_by_scheduler(rows))

    def difference(self, name: str, baseline: str | None = None) -> pd.DataFrame:
        """A row for each metric: ``name`` minus ``baseline`` on the same episodes, as ``diff`` and in ``percent``.

        Where lives differ, ``rmse_shared`` is the RMSE over the passes that both lived to finish.
        """
        pairs = self._differences(name, self.baseline if baseline is None else baseline)
        rows = {metric: _spread("diff", plain) | _spread("percent", share) for metric, (plain, share) in pairs.items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("metric")

    def lifetime(self, baseline: str | None = None) -> pd.DataFrame:
        """A row for each scheduler: its life, the paired ratio to the baseline's, and the accuracy meanwhile.

        ``outlived`` is the share of episodes whose passes ran out first. Their life counts as ``n_passes``.
        """
        if self.scenario.n_passes == 1:
            raise InputError("these episodes have one pass each: see battery_life(), or use UWSNLifetime-v0")
        base, bootstrap = self._run(self.baseline if baseline is None else baseline), self._bootstrap
        rows: dict[str, dict] = {name: {} for name in self.runs}
        for name, run in self.runs.items():
            for metric in (*LIFE_METRICS, "rmse"):
                rows[name] |= _spread(metric, bootstrap.summary(metric, run))
            own, other = self._shared_rmse(run, base)
            paired = {"life_ratio": bootstrap.draws("life", run) / bootstrap.draws("life", base), "rmse_shared": own}
            for column, draws in (paired | {"rmse_shared_percent": percent(own, other)}).items():
                rows[name] |= _spread(column, bootstrap.interval(draws))
            rows[name]["outlived"] = run.passes["truncated"].sum() / len(self.seeds)
        return _by_scheduler(rows)

    def battery_life(self, passes_per_day: float | None = None) -> pd.DataFrame:
        """A row for each scheduler: the ``days`` until a ``node`` is exhausted, and the share that idling takes.

        Where episodes end at the first death, that node is each episode's busiest. Otherwise it is the busiest of a
        fixed layout, or the average of a random one, which is new in each episode.

        :param passes_per_day: How many targets cross in a day; by default 24, or as many as fit.
        """
        passes_per_day, battery = checked_passes_per_day(self.scenario, passes_per_day), self.scenario.battery
        usable, idle, rows = battery.capacity * (1 - battery.member_reserve), battery.idle_power * DAY, {}
        for name, run in self.runs.items():
            if self.scenario.ends_at == "first_death" and self.open_ended:
                node, spent = "first exhausted", run.most_spent.sum()
            elif self.scenario.layout == "random":
                node, spent = "average", run.spent.mean()
            else:
                busiest = int(run.spent.argmax())
                node, spent = self.node_names[busiest] if self.node_names else str(busiest), run.spent[busiest]
            share_per_day = passes_per_day * self.scenario.n_steps / run.passes["steps"].sum()
            drain, average = idle + share_per_day * np.array([spent, run.spent.mean()])
            with np.errstate(divide="ignore", invalid="ignore"):
                rows[name] = {"days": usable / drain, "node": node, "idle_share": idle / drain}
                rows[name] |= {"average_node_days": usable / average, "passes_per_day": passes_per_day}
        return _by_scheduler(rows)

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

    def matched(self, name: str, along: str | Sequence[str], metric: str = "rmse", at: str = "energy") -> pd.Series:
        """The paired difference between a scheduler and a frontier, at the point where they are equal in ``at``.

        The frontier is interpolated linearly within each resample, so the interval covers its doubt too.

        :param name: The scheduler.
        :param along: A swept scheduler, or several schedulers in their order along a frontier.
        :param metric: What to compare, such as ``"rmse"`` or ``"life"``.
        :param at: What to match, such as ``"energy"`` or ``"rmse"``.
        :return: The scheduler's ``value``, the ``frontier``'s, and their ``diff`` and ``percent`` with intervals.
        """
        (x, xs), (y, ys) = self._on_frontier(name, along, at), self._on_frontier(name, along, metric)
        if not self.reaches(name, along, at):
            raise InputError(
                f"the {at} of {name!r} is {x[0]:.4g}, but the frontier of {along!r} spans only {xs[:, 0].min():.4g} to "
                f"{xs[:, 0].max():.4g}: sweep more values"
            )
        bootstrap = self._bootstrap
        other = along_curve(xs, ys, x, METRICS[metric].more_is_better)
        paired = _spread("diff", bootstrap.interval(y - other)) | _spread(
            "percent", bootstrap.interval(percent(y, other))
        )
        return pd.Series({"value": y[0], "frontier": other[0]} | paired)

    def reaches(self, name: str, along: str | Sequence[str], at: str = "energy") -> bool:
        """Whether the frontier spans the scheduler's ``at``, as :meth:`matched` needs."""
        x, xs = self._on_frontier(name, along, at)
        return bool(xs[:, 0].min() <= x[0] <= xs[:, 0].max())

    def save(self, path: str | Path) -> None:
        """Write a file for :meth:`load`. It holds arrays and JSON, and no pickle."""
        storage.save(path, self)

    @classmethod
    def load(cls, path: str | Path) -> "Results":
        """Read a file from :meth:`save`."""
        return cls(**storage.load(path))

    def to_csv(self, path: str | Path) -> None:
        """Write :attr:`table`. :func:`sb3_uwsn.evaluation.export.write_csv` writes any of the others."""
        export.write_csv(self.table, path)

    def to_latex(self, path: str | Path | None = None) -> str:
        """The main table for LaTeX's ``booktabs``, written to ``path`` if one is given."""
        return export.latex(self, path)

    def to_html(
        self, path: str | Path, learning_curve: pd.DataFrame | None = None, passes_per_day: float | None = None
    ) -> None:
        """Write the report, as one self-contained page.

        :param learning_curve: From :class:`~sb3_uwsn.evaluation.learning.LearningCurve`.
        :param passes_per_day: For :meth:`battery_life`.
        """
        from sb3_uwsn.evaluation.report import write_report

        write_report(self, path, learning_curve, passes_per_day)

    def save_figures(self, folder: str | Path, format: str = "pdf") -> list[Path]:
        """Write the report's figures as ``pdf``, ``svg`` or ``png``, and return their paths."""
        from sb3_uwsn.evaluation.figures import save_figures

        return save_figures(self, Path(folder), format)

    def save_animation(self, path: str | Path, name: str | None = None) -> None:
        """Write the first episode, up to 120 steps, as a GIF. ``name`` is the scheduler; by default the first."""
        from sb3_uwsn.evaluation.replay import save_animation

        save_animation(self.scenario, self.seeds[0], self._run(name or next(iter(self.runs))).opening, path)

    def __repr__(self) -> str:
        return export.plain_text(self)

    @cached_property
    def _vessels_met(self) -> np.ndarray:
        runs = [*self.runs.values(), *(run for sweep in self.sweeps.values() for run in sweep.values())]
        return np.unique(np.concatenate([np.unique(run.passes["vessel"]) for run in runs]))

    @cached_property
    def _bootstrap(self) -> Bootstrap:
        return Bootstrap(self.scenario, len(self.seeds), self._vessels_met)

    def _run(self, name: str) -> Run:
        if name not in self.runs:
            raise InputError(f"no scheduler named {name!r} was compared: the names are {', '.join(self.runs)}")
        return self.runs[name]

    def _on_frontier(self, name: str, along: str | Sequence[str], metric: str) -> tuple[np.ndarray, np.ndarray]:
        """The draws of a metric for one scheduler, and for each point of a frontier."""
        if metric not in self.metrics:
            raise InputError(f"unknown metric {metric!r}: the metrics are {', '.join(self.metrics)}")
        points = list(self.sweeps.get(along, {}).values() if isinstance(along, str) else map(self._run, along))
        if len(points) < 2:
            raise InputError(f"{along!r} has no frontier: name it in compare(..., sweep=...), with two values or more")
        own, *others = (self._bootstrap.draws(metric, run) for run in (self._run(name), *points))
        return own, np.array(others)

    def _summary(self, run: Run) -> dict[str, float]:
        columns = (_spread(metric, self._bootstrap.summary(metric, run)) for metric in self.metrics)
        return {key: value for column in columns for key, value in column.items()}

    def _differences(self, name: str, baseline: str) -> dict[str, tuple[tuple[float, float, float], ...]]:
        run, base, bootstrap = self._run(name), self._run(baseline), self._bootstrap
        pairs = {metric: (bootstrap.draws(metric, run), bootstrap.draws(metric, base)) for metric in self.metrics}
        if self.open_ended:
            pairs["rmse_shared"] = self._shared_rmse(run, base)
        return {key: (bootstrap.interval(a - b), bootstrap.interval(percent(a, b))) for key, (a, b) in pairs.items()}

    def _shared_rmse(self, *runs: Run) -> tuple[np.ndarray, np.ndarray]:
        finished = np.minimum(*(np.bincount(run.passes["episode"], run.passes["complete"]) for run in runs))
        first, second = (
            self._bootstrap.draws("rmse", run, run.passes["number"] < finished[run.passes["episode"]]) for run in runs
        )
        return first, second

    def _pooled(self, run: Run, key: str, metrics: list[str]) -> pd.DataFrame:
        terms = {metric: ratio_terms(metric, run.passes, self.scenario) for metric in metrics}
        sums = {metric: [np.bincount(run.passes[key], values) for values in pair] for metric, pair in terms.items()}
        return pd.DataFrame({metric: ratio(metric, *pair) for metric, pair in sums.items()})


def checked_passes_per_day(scenario: Scenario, passes_per_day: float | None) -> float:
    """The traffic for a battery estimate, which must fit in a day."""
    most = DAY / (scenario.n_steps * scenario.step_time)
    if passes_per_day is None:
        return min(PASSES_PER_DAY, most)
    if not 0 <= passes_per_day <= most:
        raise InputError(f"passes_per_day should be from 0 to {most:.6g}, which fill the day; got {passes_per_day}")
    return passes_per_day
