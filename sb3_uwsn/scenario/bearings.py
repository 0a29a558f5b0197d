"""Recorded bearings and received levels from a user's log, long or wide."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.readers.cells import listing
from sb3_uwsn.readers.columns import BEARING_ROLES
from sb3_uwsn.readers.nodes import match_nodes, spread
from sb3_uwsn.readers.reports import Reports, check_one_target, read_levels_file, read_reports
from sb3_uwsn.readers.tables import Roles, Table
from sb3_uwsn.readers.times import read_times
from sb3_uwsn.scenario.layouts import Layout
from sb3_uwsn.scenario.sources import BearingsFile

MAX_ROWS = 10_000_000
MAX_CELLS = 100_000_000


@dataclass(frozen=True, eq=False)
class BearingLog:
    """What the nodes measured: one row per moment or event, one column per node."""

    times: np.ndarray | None
    """(rows,) increasing seconds, or None for a file with no time, whose rows keep their order."""
    start: datetime | None
    """The UTC moment of second 0, or None for a file with no dates."""
    nodes: tuple[str, ...]
    """The nodes' names."""
    bearings: np.ndarray
    """(rows, nodes) radians clockwise from north in [0, 2π), NaN where missing."""
    levels: np.ndarray | None = None
    """(rows, nodes) received levels in dB, NaN where missing, or None for a file with none."""
    dropped: dict[str, int] = field(default_factory=dict)
    """The number of dropped rows and values, by reason."""
    roles: Roles = field(default_factory=dict)
    """The column that took each role. A wide table has a tuple of them for its bearings and its levels."""

    def for_layout(self, layout: Layout) -> Self:
        """This log with one column for each node of a layout, in its order, and NaN for nodes that never reported.

        Nodes are matched by name. Nodes that the log only numbers are matched by position if the counts agree.

        :raises ScenarioError: If a node of the log is not in the layout.
        """
        places = match_nodes(self.nodes, layout.names)
        if places is None:
            known = set(layout.names)
            raise ScenarioError(
                f"the log's nodes {listing(node for node in self.nodes if node not in known)} are not among the"
                f" layout's {len(known)}: {listing(layout.names)}; use the same names in both files, or pick the"
                " layout's rows with where and its names with columns: {name: ...}"
            )
        count = len(layout.names)
        levels = None if self.levels is None else spread(self.levels, places, count)
        return replace(self, nodes=layout.names, bearings=spread(self.bearings, places, count), levels=levels)


def read_bearings(path: str | PathLike[str] | BearingsFile | pd.DataFrame, **options: Any) -> BearingLog:
    """Read a log of bearings.

    :param path: A long table (time, node, bearing) or a wide one (a column per node), as a file or a DataFrame, or a
        :class:`BearingsFile`.
    :param options: Any setting of :class:`BearingsFile`, such as ``unit="radians"``.
    :raises ScenarioError: If the file is unreadable or ambiguous.
    """
    source = BearingsFile.of("DataFrame" if isinstance(path, pd.DataFrame) else path, **options)
    table = Table(source, BEARING_ROLES, MAX_ROWS, path if isinstance(path, pd.DataFrame) else None)
    reports = read_reports(table, source.unit, source.convention)
    times = read_times(table, source.time_unit)
    if source.levels_path:
        levels_source = BearingsFile.of(source, path=source.levels_path, where={}, columns={}, header=())
        other = Table(levels_source, BEARING_ROLES, MAX_ROWS)
        reports = replace(reports, levels=read_levels_file(table, other, reports, times, source.time_unit))
    seconds, start = times.from_start() if times else (None, None)
    if times:  # Otherwise each row stands alone.
        check_one_target(table, reports)
    moments, bearings, levels = _gather(table, reports, _row_keys(table, reports, seconds))
    if np.isnan(bearings).all():
        raise table.missing_error("the bearings", "bearing: ...")
    return BearingLog(moments if times else None, start, reports.nodes, bearings, levels, table.report(), table.roles)


def _row_keys(table: Table, reports: Reports, seconds: np.ndarray | None) -> np.ndarray:
    """For each of the table's rows, a number that it shares with the other reports of its moment or event."""
    if reports.places is None:
        return np.arange(len(table.frame), dtype=float) if seconds is None else seconds
    if (seconds is None or "event" in table.named) and (event := table.find("event")):
        codes, _ = table.names(event)
        keys = np.where(codes < 0, np.nan, codes)
        # An event happens when the first node hears it.
        return keys if seconds is None else pd.Series(seconds).groupby(keys).transform("min").to_numpy()
    if seconds is not None:
        return seconds
    if "node" in table.named and len(reports.nodes) == len(table.frame):  # one bearing from each node
        return np.zeros(len(table.frame))
    raise table.missing_error("the time or event that groups the reports", "time: ...} or {event: ...")


def _gather(table: Table, reports: Reports, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The distinct keys in order, with their bearings and levels. Of a node's repeated reports the first counts."""
    usable = np.isfinite(keys)
    table.drop(~usable, "without a time")
    if reports.places is not None:
        table.drop(usable & (reports.places < 0), "without a node")
        usable &= reports.places >= 0
    moments, slots = np.unique(keys[usable], return_inverse=True)
    n_nodes = len(reports.nodes)
    if len(moments) * n_nodes > MAX_CELLS:
        raise table.error(
            f"has {len(moments):,} moments of {n_nodes:,} nodes, and the limit on their product is {MAX_CELLS:,};"
            " choose some with where"
        )
    cells = slots[:, None] * n_nodes + (np.arange(n_nodes) if reports.places is None else reports.places[usable, None])

    def place(values: np.ndarray) -> np.ndarray:
        known = np.isfinite(values)
        filled, firsts = np.unique(cells[known], return_index=True)
        grid = np.full((len(moments), n_nodes), np.nan)
        grid.flat[filled] = values[known][firsts]
        return grid

    reported = reports.bearings[usable]
    bearings = place(reported)
    count = int(np.isfinite(reported).sum())
    table.dropped += {"repeated bearings": count - int(np.isfinite(bearings).sum())}
    clashes = int((np.abs(bearings.flat[cells] - reported) > 0).sum()) if "repeated bearings" in table.dropped else 0
    if clashes > max(1, count / 4):
        raise table.error(
            f"{clashes:,} of {count:,} bearings differ from another of the same node and time. Choose one target with"
            " where, or name a finer time or an event with columns: {time: ...} or {event: ...}, from"
            f" {listing((column.label for column in table.columns), 40)}"
        )
    return moments, bearings, None if reports.levels is None else place(reports.levels[usable])
