"""What a sweep found, as tables with intervals over seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from sb3_uwsn.evaluation import Results, export
from sb3_uwsn.evaluation.statistics import METRICS, percent
from sb3_uwsn.sweeps.cells import Cell
from sb3_uwsn.sweeps.store import Store

_INDEX = ["scenario", "name", "seed"]


def mean_interval(values: Sequence[float] | np.ndarray) -> tuple[float, float, float]:
    """The mean of independent values and Student's 95% interval, which one value does not have."""
    mean, n = float(np.mean(values)), len(values)
    reach = float(stdtrit(n - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(n)) if n > 1 else np.nan
    return mean, mean - reach, mean + reach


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
        """:meth:`against` the sweep's reference."""
        return self.against(self.reference)

    def against(self, reference: str) -> pd.DataFrame:
        """A row for each scenario and name: each metric's mean over seeds, and its paired change in ``_percent``.

        Columns that end in ``_low`` and ``_high`` bound 95% intervals over the seeds.
        """
        metrics = [metric for metric in METRICS if metric in self.cells]
        groups = {key: table.droplevel([0, 1]) for key, table in self.cells[metrics].groupby(_INDEX[:2], sort=False)}
        rows = []
        for (scenario, name), table in groups.items():
            row = {"scenario": scenario, "name": name, "n_seeds": len(table), "reference": reference}
            base = groups.get((scenario, reference), table[:0])
            paired = table.index.intersection(base.index)
            for metric in metrics:
                mean, low, high = mean_interval(table[metric].to_numpy())
                row |= _columns(metric, mean, low if metric == "return" else np.maximum(low, 0.0), high)
                changes = percent(table.loc[paired, metric].to_numpy(), base.loc[paired, metric].to_numpy())
                row |= _columns(f"{metric}_percent", *mean_interval(changes if len(paired) else [np.nan]))
            rows.append(row)
        return pd.DataFrame(rows, columns=None if rows else _INDEX[:2]).set_index(_INDEX[:2])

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


def _columns(name: str, *interval: float) -> dict[str, float]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), interval, strict=True))
