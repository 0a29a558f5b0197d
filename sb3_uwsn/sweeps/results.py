"""What a sweep found, as tables with intervals over seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from sb3_uwsn.errors import InputError
from sb3_uwsn.evaluation import Results, export
from sb3_uwsn.evaluation.statistics import METRICS, percent
from sb3_uwsn.sweeps.cells import Cell
from sb3_uwsn.sweeps.store import Store

_INDEX = ["scenario", "name", "seed"]


def mean_interval(values: Sequence[float] | np.ndarray) -> tuple[float, float, float]:
    """The mean of independent values and Student's 95% interval, which one value does not have."""
    series = pd.Series(values)
    mean, reach = series.mean(), _reach(series.std(), series.count())
    return mean, mean - reach, mean + reach


def _reach(deviation: Any, n: Any) -> Any:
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
    def cells(self) -> pd.DataFrame:
        """A row for each scenario, name and seed: the metrics, the training's CPU ``seconds``, and the ``model``."""
        rows = []
        for cell, record in self.finished:
            row = {"scenario": cell.scenario_name, "name": cell.name, "seed": cell.seed}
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
        keys, metrics = self.cells.index, self.cells.filter(METRICS)
        base = metrics.reindex([(scenario, reference, seed) for scenario, _, seed in keys])
        changes = pd.DataFrame(percent(metrics.to_numpy(), base.to_numpy()), keys, metrics.columns + "_percent")
        groups = pd.concat([metrics, changes], axis=1).groupby(_INDEX[:2], sort=False)
        mean, reach = groups.mean(), _reach(groups.std(), groups.count())
        low, high = mean - reach, mean + reach
        never_negative = metrics.columns.difference(["return"])
        low[never_negative] = low[never_negative].clip(lower=0)
        table = {"n_seeds": groups.size(), "reference": reference}
        for column in mean:
            table |= {column: mean[column], f"{column}_low": low[column], f"{column}_high": high[column]}
        return pd.DataFrame(table)

    @cached_property
    def curves(self) -> pd.DataFrame:
        """The learning curves: the ``step`` at which a training episode ended, and its ``return``."""
        rows = [
            (cell.scenario_name, cell.name, cell.seed, step, value)
            for cell, record in self.finished
            if cell.trains
            for step, value in zip(*map(record["training"]["curve"].get, ("step", "return")), strict=True)
        ]
        return pd.DataFrame(rows, columns=[*_INDEX, "step", "return"]).set_index(_INDEX)

    def results(self, scenario: str, name: str, seed: int) -> Results:
        """One cell's evaluation, episode by episode and step by step, as ``compare`` gave it."""
        return Results.load(Path(self.cells["record"][scenario, name, seed]).with_suffix(".npz"))

    def write(self, out: Path) -> None:
        """Write ``summary.csv``, ``cells.csv`` and ``curves.csv``."""
        for name, table in (("summary", self.summary), ("cells", self.cells), ("curves", self.curves)):
            export.write_csv(table, out / f"{name}.csv")

    def __repr__(self) -> str:
        parts = [self._table(str(scenario), table) for scenario, table in self.summary.groupby("scenario", sort=False)]
        if parts:
            parts.append("Means over seeds, with 95% intervals. Changes are paired by seed.")
        if len({str(record["versions"]) for _, record in self.finished}) > 1:
            parts.append("These cells ran under different versions of Python or of a package: see their records.")
        return "\n\n".join([*parts, *(f"Failed: {cell}: {cause}" for cell, cause in self.failures.items())])

    def _table(self, scenario: str, table: pd.DataFrame) -> str:
        table = table.droplevel("scenario")
        life = ["life", "life_percent"] if "life" in table and table["life"].nunique() > 1 else []
        titles, rows = export.grid(table, [*life, "rmse", "rmse_percent", "energy", "energy_percent"], self.reference)
        lines = [["Seeds", *titles]]
        for name, cells in rows.items():
            texts = (f"{cell.value} ({cell.interval})" if cell.interval else cell.value for cell in cells)
            lines.append([table.loc[name, "n_seeds"], *texts])
        return pd.DataFrame(lines[1:], list(rows), pd.Index(lines[0], name=scenario)).to_string()
