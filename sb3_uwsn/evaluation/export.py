"""Figures and tables as text, for every kind of output, and CSV files. Names stay text."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from sb3_uwsn.evaluation.equal_terms import equal_terms
from sb3_uwsn.evaluation.measurements import Measurements
from sb3_uwsn.evaluation.statistics import METRICS
from sb3_uwsn.files import atomic_write

_FORMULA_STARTS = ("=", "+", "-", "@")


class Cell(NamedTuple):
    """A figure, and its interval if it has one."""

    value: str
    interval: str = ""


class Grid(NamedTuple):
    """A table that is ready to show."""

    columns: list[str]
    rows: dict[str, list[Cell]]


def number(value: float) -> str:
    """Three significant digits, or all those before the point."""
    if not math.isfinite(value):
        return "n/a" if math.isnan(value) else "unlimited"
    rounded = float(f"{value:.3g}")
    if rounded == 0 or abs(rounded) < 1e-4:
        return f"{value:.3g}"
    return f"{value:,.{max(2 - math.floor(math.log10(abs(rounded))), 0)}f}"


def printable(text: str) -> str:
    """A user's text on one line, with nothing that a terminal would act on."""
    return "".join(mark if mark.isprintable() else " " for mark in text)


def cell(row: pd.Series, column: str) -> Cell:
    """One column of a row with its interval, in the unit that :func:`title` names."""
    values = [row.get(f"{column}{end}", math.nan) for end in ("", "_low", "_high")]
    if column.endswith("percent"):
        texts = [f"{value:+.{2 if abs(values[0]) < 1 else 1}f}" for value in values]
    elif column == "avoidable":
        texts = [f"{100 * value:.{2 if value < 0.01 else 1}f}" for value in values]
    elif column in ("lost", "over_limit", "idle_share", "outlived", "held", "awake", "tracked", "false_tracks"):
        texts = [f"{100 * value:.1f}" for value in values]
    else:
        texts = [number(value * (1e6 if column == "decision_time" else 1)) for value in values]
    if math.isnan(values[0]):
        return Cell("n/a")
    return Cell(
        texts[0],
        "" if math.isnan(values[1]) or (column == "held" and values[1] == values[2]) else f"{texts[1]} to {texts[2]}",
    )


def title(column: str, baseline: str) -> str:
    """The heading of a column of one of the results' tables."""
    special = {
        "lost": "Lost tracks (%)",
        "over_limit": "Over the limit (% of steps)",
        "decision_time": "Decision (µs)",
        "life_ratio": f"Life / {baseline}'s",
        "rmse_shared": "RMSE, shared passes (m)",
        "rmse_shared_percent": f"RMSE, shared passes, vs {baseline} (%)",
        "outlived": "Still alive (%)",
    }
    if column in special:
        return special[column]
    metric = METRICS[column.removesuffix("_percent")]
    return f"{metric.title} vs {baseline} (%)" if column.endswith("_percent") else metric.label


def grid(table: pd.DataFrame, columns: list[str] | dict[str, str], baseline: str) -> Grid:
    """Some columns of a table by scheduler. The baseline is not compared with itself.

    :param columns: Their names, or their headings by name.
    """
    rows = {
        str(name): [
            Cell("") if name == baseline and column.endswith(("percent", "_ratio")) else cell(row, column)
            for column in columns
        ]
        for name, row in table.iterrows()
    }
    headings = columns.values() if isinstance(columns, dict) else (title(column, baseline) for column in columns)
    return Grid(list(headings), rows)


def equal_terms_grid(results: Measurements) -> Grid:
    """A column for each way in which some scheduler was put on equal terms with the baseline."""
    table = equal_terms(results)
    kinds = dict.fromkeys((row["metric"], row["at"]) for _, row in table.iterrows() if not row["withheld"])
    rows = {name: [Cell("")] * len(kinds) for name in results.runs}
    for name, row in table.iterrows():
        for i, kind in enumerate(kinds):
            if kind == (row["metric"], row["at"]):
                rows[str(name)][i] = cell(row, "percent")
    columns = [f"{METRICS[metric].title} vs {results.baseline} (% at equal {METRICS[at].noun})" for metric, at in kinds]
    return Grid(columns, rows)


def as_set_grid(results: Measurements) -> Grid:
    """The figures that matter most, with each scheduler as it was set."""
    columns = ["rmse", "rmse_percent", "energy", "energy_percent", "lost", "nees", "decision_time"]
    life = ["life", "life_percent"] if results.open_ended else []
    columns += ["over_limit"] * (results.spread_limit is not None)
    return grid(results.table, life + columns, results.baseline)


def main_grid(results: Measurements) -> Grid:
    """The differences on equal terms, and then the figures as the schedulers were set."""
    first = equal_terms_grid(results)
    second = as_set_grid(results)
    return Grid(first.columns + second.columns, {name: first.rows[name] + second.rows[name] for name in results.runs})


def method(results: Measurements) -> str:
    """One sentence on the episodes and the intervals."""
    n = len(results.seeds)
    episodes = f"{n:,} paired episode{'s' * (n != 1)}"
    if results.spread_limit is not None:
        episodes = f"A limit of {results.spread_limit:g} m on the spread; {episodes}"
    if results.n_vessels > 1:
        held_out = " held-out" * (results.scenario.vessels == "test")
        return f"{episodes} of {results.n_vessels}{held_out} vessels; 95% intervals by vessel."
    return f"{episodes}{' of one vessel' * results.n_vessels}; " + ("95% intervals." if n > 1 else "no intervals.")


def write_csv(table: pd.DataFrame, path: str | Path) -> None:
    """Write a table with its index. Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def as_text(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS) else value

    flat = table.reset_index()
    for column in flat.select_dtypes(exclude="number"):
        flat[column] = flat[column].map(as_text)
    write_text(flat.to_csv(index=False, lineterminator="\r\n"), path)


def write_text(text: str, path: str | Path) -> None:
    """Write UTF-8. An interruption keeps the old file."""
    with atomic_write(path) as file:
        file.write(text.encode())
