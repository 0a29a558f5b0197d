"""Recorded bearings and received levels from a user's log, long or wide."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.readers.cells import listing
from sb3_uwsn.readers.reports import Reports, check_one_target, match_nodes, read_reports, read_wide_levels, spread
from sb3_uwsn.readers.tables import Roles, Table
from sb3_uwsn.readers.times import Times, read_times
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
    table = Table(BearingsFile, path, options, MAX_ROWS)
    reports = read_reports(table)
    times = read_times(table)
    if table.source.levels_path:
        reports = replace(reports, levels=_read_levels_file(table, reports, times))
    seconds, start = times.from_start() if times else (None, None)
    if times:  # Otherwise each row stands alone.
        check_one_target(table, reports)
    moments, bearings, levels = _gather(table, reports, _row_keys(table, reports, seconds))
    if np.isnan(bearings).all():
        raise table.missing_error("the bearings", "bearing: ...")
    return BearingLog(moments if times else None, start, reports.nodes, bearings, levels, table.report(), table.roles)


def _read_levels_file(table: Table[BearingsFile], reports: Reports, times: Times | None) -> np.ndarray:
    """The levels of a second wide table, for each row of the first: by time if both have one, else by row."""
    if reports.places is not None:
        raise table.error("is a long table, so its levels belong in a column of its own and not in levels_path")
    options = {"path": table.source.levels_path, "where": (), "columns": (), "header": ()}
    other = Table(BearingsFile, table.source, options, MAX_ROWS)
    other.load(everything=not other.candidates["level"])
    levels = pd.DataFrame(read_wide_levels(other, reports.nodes, alone=True), other.frame.index - other.rows.first)
    table.roles["level"] = other.roles["level"]
    table.dropped += other.dropped
    if times and (other_times := read_times(other)):
        levels = levels.groupby(other_times.seconds).first().reindex(times.seconds)
        if levels.isna().all(axis=None):
            raise other.error(f"shares no time with {table.source.path}; check levels_path")
    elif table.length == other.length:  # Rows without any value are not loaded, but still count.
        levels = levels.reindex(table.frame.index - table.rows.first)
    elif len(levels) != len(table.frame):
        counts = f"has {len(levels):,} rows and {table.source.path} has {len(table.frame):,}"
        raise other.error(f"{counts}; check levels_path")
    return levels.to_numpy()


def _row_keys(table: Table, reports: Reports, seconds: np.ndarray | None) -> np.ndarray:
    """For each of the table's rows, a number that it shares with the other reports of its moment or event."""
    if reports.places is None:
        return np.arange(len(table.frame), dtype=float) if seconds is None else seconds
    if (seconds is None or "event" in table.named) and (event := table.find("event")):
        codes = table.names(event).codes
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
    usable = table.drop(np.isnan(keys), "without a time")
    if reports.places is not None:
        usable &= table.drop(usable & (reports.places < 0), "without a node")
    moments, slots = np.unique(keys[usable], return_inverse=True)
    n_nodes = len(reports.nodes)
    if len(moments) * n_nodes > MAX_CELLS:
        size = f"{len(moments):,} moments of {n_nodes:,} nodes"
        raise table.error(f"has {size}, and the limit on their product is {MAX_CELLS:,}; choose some with where")
    cells = slots[:, None] * n_nodes + (np.arange(n_nodes) if reports.places is None else reports.places[usable, None])

    def place(values: np.ndarray) -> np.ndarray:
        known = np.isfinite(values)
        grid = np.full(len(moments) * n_nodes, np.nan)
        grid[cells[known][::-1]] = values[known][::-1]  # Of the values for one index, NumPy keeps the last.
        return grid.reshape(len(moments), n_nodes)

    reported = reports.bearings[usable]
    bearings = place(reported)
    count = np.count_nonzero(np.isfinite(reported))
    table.dropped += {"repeated bearings": int(count - np.count_nonzero(np.isfinite(bearings)))}
    if (clashes := np.count_nonzero(np.abs(bearings.take(cells) - reported) > 0)) > max(1, count / 4):
        raise table.error(
            f"{clashes:,} of {count:,} bearings differ from another of the same node and time. Choose one target with"
            " where, or name a finer time or an event with columns: {time: ...} or {event: ...}, from"
            f" {listing(table.columns, 40)}"
        )
    return moments, bearings, None if reports.levels is None else place(reports.levels[usable])
