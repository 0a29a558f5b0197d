"""A table of transmission loss over range and depth, from a propagation model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ConfigDict, ValidationError

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.readers.cells import listing
from sb3_uwsn.readers.columns import DEPTH, LENGTH, Quantity, Role
from sb3_uwsn.readers.options import TableOptions
from sb3_uwsn.readers.rows import heads_grid
from sb3_uwsn.readers.tables import Table

MAX_CELLS = 4_000_000

SILENCE = 300.0
"""The loss in dB where a model has no sound at all."""

_LOSS = Quantity({}, "a number")


class LossFile(TableOptions):
    """A table with a row for each range and depth, or a grid with depths down and ranges across."""

    model_config = ConfigDict(extra="forbid")
    may_be_grid = True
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
    is_grid = isinstance(source, pd.DataFrame) and _are_numbers(source.columns)
    grid = source if is_grid and not options else _from_table(source, options)
    if grid.size > MAX_CELLS:
        raise ScenarioError(f"{name}: it has {grid.size:,} cells, and the limit is {MAX_CELLS:,}")
    try:
        grid = grid.rename(index=float, columns=float).sort_index().sort_index(axis=1)
        values = grid.to_numpy().astype(complex)
    except ValueError as error:
        raise ScenarioError(f"{name}: a depth or a loss is no number ({error})") from None
    for what, places in (("range", grid.columns), ("depth", grid.index)):
        if not (np.isfinite(places) & (places >= 0)).all():
            raise ScenarioError(f"{name}: each {what} should be a number of metres, from zero up")
    with np.errstate(divide="ignore"):
        losses = -20 * np.log10(np.abs(values)) if values.imag.any() else values.real
    if np.isnan(losses).any():
        row, column = np.argwhere(np.isnan(losses))[0]
        raise ScenarioError(f"{name}: it has no loss at depth {grid.index[row]:g} and range {grid.columns[column]:g}")
    return grid.columns.to_numpy(float), grid.index.to_numpy(float), np.minimum(losses, SILENCE)


def _are_numbers(labels: Any) -> bool:
    return bool(pd.to_numeric(pd.Series(list(labels), dtype=object), errors="coerce").notna().all())


def _from_table(source: Any, options: dict[str, Any]) -> pd.DataFrame:
    try:
        table = Table(LossFile, source, options, MAX_CELLS, strict=True)
    except ValidationError as error:
        problem = error.errors()[0]
        raise ScenarioError(f"{source}: {'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None
    return _from_grid(table) if heads_grid([column.label for column in table.columns]) else _from_rows(table)


def _from_grid(table: Table) -> pd.DataFrame:
    corner, *columns = table.columns
    names_range = any(LossFile.roles["range"].rank(word) is not None for word in corner.words)
    names_depth = any(LossFile.roles["depth"].rank(word) is not None for word in corner.words)
    if (names_range and not names_depth) or corner.factor(LENGTH) not in (None, 1):
        raise table.error(
            f"its corner says {corner.label!r}, but a grid has depths down and ranges across, both in metres. "
            "If this one has, write depth there"
        )
    ranges = [table.header_number(column, LENGTH) for column in columns]
    if ranges not in (sorted(ranges), sorted(ranges, reverse=True)):  # as when 1.500 was meant as 1500
        raise table.error(f"the ranges in its header are out of order: {listing(f'{value:g}' for value in ranges)}")
    table.load(everything=True)
    has_losses = table.frame[[column.index for column in columns]].notna().any(axis=1)  # unlike a remark
    table.frame = table.frame[has_losses]
    depths = table.numbers(corner, DEPTH)
    table.refuse(corner, np.isnan(depths), "is not a depth")
    # Of all that a cell may hold, only a complex pressure has a j.
    are_pressures = table.frame.iloc[:, 1:].head(1).astype(str).stack().str.contains("j").any()
    cells = [table[column].to_numpy(object) if are_pressures else table.numbers(column, _LOSS) for column in columns]
    return pd.DataFrame(np.column_stack(cells), depths, ranges)


def _from_rows(table: Table) -> pd.DataFrame:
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
