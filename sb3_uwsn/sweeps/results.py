"""What a sweep found, as tables with intervals over seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import stdtrit

from sb3_uwsn.errors import InputError
from sb3_uwsn.evaluation import Results, export
from sb3_uwsn.evaluation.figures import encode
from sb3_uwsn.evaluation.statistics import METRICS, percent
from sb3_uwsn.files import atomic_write
from sb3_uwsn.sweeps.cells import Cell
from sb3_uwsn.sweeps.figure import draw
from sb3_uwsn.sweeps.store import Store
from sb3_uwsn.sweeps.tables import METHOD, latex, plain_text

_INDEX = ["scenario", "name", "seed"]


def mean_interval(values: Sequence[float] | np.ndarray) -> tuple[float, float, float]:
    """The mean of independent values and Student's 95% interval, which one value does not have."""
    series = pd.Series(values)
    mean = series.mean()
    reach = _reach(series.std(), series.count())
    return mean, mean - reach, mean + reach


def _reach(deviation: Any, n: Any) -> Any:
    """Half of Student's 95% interval: t(0.975, n - 1) s / sqrt(n)."""
    return stdtrit(n - 1, 0.975) * deviation / np.sqrt(n)


@dataclass(frozen=True, eq=False)
class SweepResults:
    """The outcome of :func:`~sb3_uwsn.sweeps.run_sweep`. Printing it gives the summary."""

    store: Store
    reference: str
    finished: list[tuple[Cell, dict[str, Any]]]
    """Each finished cell, with its stored record."""
    failures: dict[str, str]
    """Each failed cell, with the cause."""
    n_reused: int
    """How many of the finished cells an earlier run had stored."""

    @cached_property
    def axes(self) -> list[str]:
        """The columns of :attr:`cells` and :attr:`summary` that hold the values of the sweep's axes."""
        points = [cell.scenario.point for cell in self._rows.values()] + [cell.point for cell in self._rows.values()]
        return list(dict.fromkeys(axis for point in points for axis in point))

    @cached_property
    def _rows(self) -> dict[tuple[str, str], Cell]:
        """One of the cells behind each row of the summary."""
        return {(cell.scenario_name, cell.name): cell for cell, _ in self.finished}

    @cached_property
    def cells(self) -> pd.DataFrame:
        """A row for each scenario, name and seed: axes, metrics, the training's CPU ``seconds``, and the ``model``."""
        rows = []
        for cell, record in self.finished:
            row = {"scenario": cell.scenario_name, "name": cell.name, "seed": cell.seed}
            row |= {axis: cell.point.get(axis) for axis in self.axes}
            row |= {metric: np.nan if value is None else value for metric, value in record["metrics"].items()}
            if cell.trains:
                row |= {"seconds": record["training"]["seconds"], "model": str(self.store.path(cell, ".zip"))}
            rows.append(row | {"record": str(self.store.path(cell))})
        return pd.DataFrame(rows, columns=None if rows else _INDEX).set_index(_INDEX)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each scenario and name: each metric's mean, and in ``_percent`` its change from the reference.

        Changes are paired by seed. Columns that end in ``_low`` and ``_high`` bound 95% intervals over the seeds.
        """
        return self._summary(self.reference)

    def against(self, reference: str) -> pd.DataFrame:
        """:attr:`summary`, with another reference."""
        if reference not in (names := self.cells.index.unique("name")):
            raise InputError(f"{reference!r} has no finished cell: the names are {', '.join(names)}")
        return self._summary(reference)

    def _summary(self, reference: str) -> pd.DataFrame:
        keys = self.cells.index
        metrics = self.cells.filter(METRICS)
        base = metrics.reindex([(scenario, reference, seed) for scenario, _, seed in keys])
        changes = pd.DataFrame(percent(metrics.to_numpy(), base.to_numpy()), keys, metrics.columns + "_percent")
        groups = pd.concat([metrics, changes], axis=1).groupby(["scenario", "name"], sort=False)
        mean = groups.mean()
        reach = _reach(groups.std(), groups.count())
        low = mean - reach
        high = mean + reach
        never_negative = metrics.columns.difference(["return"])
        low[never_negative] = low[never_negative].clip(lower=0)
        table: dict[str, Any] = {axis: [self._rows[row].point.get(axis) for row in mean.index] for axis in self.axes}
        table |= {"n_seeds": groups.size(), "reference": reference}
        for column in mean:
            table |= {column: mean[column], f"{column}_low": low[column], f"{column}_high": high[column]}
        return pd.DataFrame(table, mean.index)

    @cached_property
    def curves(self) -> pd.DataFrame:
        """The learning curves: the ``step`` at which a training episode ended, and its ``return``."""
        curves = [(cell, record["training"]["curve"]) for cell, record in self.finished if cell.trains]
        rows = [
            (cell.scenario_name, cell.name, cell.seed, *(cell.point.get(axis) for axis in self.axes), step, value)
            for cell, curve in curves
            for step, value in zip(curve["step"], curve["return"], strict=True)
        ]
        return pd.DataFrame(rows, columns=[*_INDEX, *self.axes, "step", "return"]).set_index(_INDEX)

    def results(self, scenario: str, name: str, seed: int) -> Results:
        """One cell's evaluation, episode by episode and step by step, as ``compare`` gave it."""
        return Results.load(Path(self.cells["record"][scenario, name, seed]).with_suffix(".npz"))

    def figure(self) -> Figure:
        """The main metrics with their intervals, against each axis, or else by scenario."""
        return draw(self._shown, self._rows, self.axes)

    def to_latex(self) -> str:
        """The main metrics with their intervals as a table for ``booktabs``, with a column for each axis."""
        return latex(self._shown, self._rows, self.axes, self.reference)

    @cached_property
    def _shown(self) -> pd.DataFrame:
        """The summary with each scenario's rows together, also if some seeds failed."""
        return self.summary.loc[self.summary.index.unique("scenario")]

    def write(self, out: Path) -> None:
        """Write ``cells.csv``, ``curves.csv``, and the summary as ``.csv``, ``.tex``, ``.pdf`` and ``.png``."""
        # Drawn first: it takes the longest, and an interruption should not leave a new table beside an old figure.
        figure = self.figure()
        images = {kind: encode(figure, kind) for kind in ("pdf", "png")}
        for name, table in (("summary", self.summary), ("cells", self.cells), ("curves", self.curves)):
            export.write_csv(table, out / f"{name}.csv")
        export.write_text(self.to_latex(), out / "summary.tex")
        for kind, image in images.items():
            with atomic_write(out / f"summary.{kind}") as file:
                file.write(image)

    def __repr__(self) -> str:
        scenarios = self.summary.groupby("scenario", sort=False)
        parts = [plain_text(str(scenario), table, self.reference) for scenario, table in scenarios]
        if parts:
            parts.append(METHOD)
        if len({str(record["versions"]) for _, record in self.finished}) > 1:
            parts.append("These cells ran under different builds of Python or of a package: see their records.")
        return "\n\n".join([*parts, *(f"Failed: {cell}: {cause}" for cell, cause in self.failures.items())])
