"""A table of transmission loss over range and depth, from a propagation model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ConfigDict, ValidationError

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.readers.columns import DEPTH, LENGTH, Quantity, Role
from sb3_uwsn.readers.options import TableOptions
from sb3_uwsn.readers.tables import Table

MAX_CELLS = 4_000_000

SILENCE = 300.0
"""The loss in dB where a model has no sound at all."""

_LOSS = Quantity({}, "a number")


class LossFile(TableOptions):
    """A table with a row for each range and depth."""

    model_config = ConfigDict(extra="forbid")
    roles = {  # noqa: RUF012
        "range": Role("ranges?|distance|r"),
        "depth": Role("(receiver|rx|node)depth depths?|z", unless="source|tx"),
        "loss": Role("tl|(transmission|propagation)?loss"),
    }


def read_losses(source: Any, **options: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ranges (n,) and the depths (m,) in metres, and the losses (m, n) in dB.

    See :meth:`sb3_uwsn.models.LossTable.read` for the sources.
    """
    name = "the table of losses" if isinstance(source, Mapping | pd.DataFrame) else str(source)
    if isinstance(source, Mapping):
        if missing := {"Ranges", "Depths", "TL Grid"} - set(source):
            raise ScenarioError(f"{name}: pyram's results have {', '.join(sorted(missing))}, and these do not")
        source = pd.DataFrame(source["TL Grid"], source["Depths"], source["Ranges"])
    grid = None if options else _as_grid(source)
    if grid is None:
        grid = _from_rows(source, options)
    if grid.size > MAX_CELLS:
        raise ScenarioError(f"{name}: it has {grid.size:,} cells, and the limit is {MAX_CELLS:,}")
    try:
        grid = grid.rename(index=float, columns=float).sort_index().sort_index(axis=1)
        values = grid.to_numpy().astype(complex)
    except ValueError as error:
        raise ScenarioError(f"{name}: a depth or a loss is no number ({error})") from None
    with np.errstate(divide="ignore"):
        losses = -20 * np.log10(np.abs(values)) if values.imag.any() else values.real
    if np.isnan(losses).any():
        row, column = np.argwhere(np.isnan(losses))[0]
        raise ScenarioError(f"{name}: it has no loss at depth {grid.index[row]:g} and range {grid.columns[column]:g}")
    return grid.columns.to_numpy(float), grid.index.to_numpy(float), np.minimum(losses, SILENCE)


def _are_numbers(labels: Any) -> bool:
    return bool(pd.to_numeric(pd.Series(list(labels), dtype=object), errors="coerce").notna().all())


def _as_grid(source: Any) -> pd.DataFrame | None:
    """The table, if its header lists ranges. In a file the corner is a word or empty, unlike a first row of data."""
    if isinstance(source, pd.DataFrame):
        return source if _are_numbers(source.columns) else None
    try:
        with open(source, encoding="utf-8-sig") as file:
            first_line = next((line for line in file if line.strip()), "")
    except (OSError, ValueError):
        return None  # the reader of rows will name the cause
    separator = next((mark for mark in ";\t," if mark in first_line), ",")
    corner, *ranges = (cell.strip(' "\n').replace(",", ".") for cell in first_line.split(separator))
    if len(ranges) < 2 or _are_numbers([corner]) or not _are_numbers(ranges):
        return None
    most_rows = 2 * MAX_CELLS // len(ranges)
    try:
        cells = pd.read_csv(source, sep=separator, dtype=str, nrows=most_rows).dropna(how="all")
    except pd.errors.ParserError as error:
        raise ScenarioError(f"{source}: {str(error).strip()}") from None
    cells = cells.apply(lambda column: column.str.replace(",", "."))
    return pd.DataFrame(cells.iloc[:, 1:].to_numpy(object), cells.iloc[:, 0], ranges)


def _from_rows(source: Any, options: dict[str, Any]) -> pd.DataFrame:
    try:
        table = Table(LossFile, source, options, MAX_CELLS, strict=True)
    except ValidationError as error:
        problem = error.errors()[0]
        raise ScenarioError(f"{source}: {'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None
    table.load()
    values = {}
    for role, quantity in (("range", LENGTH), ("depth", DEPTH), ("loss", _LOSS)):
        if (column := table.find(role)) is None:
            raise table.missing_error(f"the {role}", f"{role}: NAME")
        values[role] = table.numbers(column, quantity)
    rows = pd.DataFrame(values).dropna(subset=["range", "depth"]).drop_duplicates()
    if rows.duplicated(["range", "depth"]).any():
        raise table.error("has several losses for one range and depth; choose one source or frequency with where")
    if rows["range"].nunique() * rows["depth"].nunique() > MAX_CELLS:
        raise table.error("its ranges and depths do not form a grid")
    table.report()
    return rows.pivot(index="depth", columns="range", values="loss")
