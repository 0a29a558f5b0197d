"""Recorded bearings and received levels from a user's log, long or wide."""

import math
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.readers.cells import listing
from sb3_uwsn.readers.geo import Origin
from sb3_uwsn.readers.node_state import POSITION_ROLES, note_roles, read_node_points, state_columns
from sb3_uwsn.readers.paths import points_at
from sb3_uwsn.readers.reports import Reports, match_nodes, read_reports, read_wide_levels, spread
from sb3_uwsn.readers.tables import Roles, Table
from sb3_uwsn.readers.targets import check_one_target, read_targets
from sb3_uwsn.readers.times import Times, read_times
from sb3_uwsn.scenario.layouts import Layout
from sb3_uwsn.scenario.node_paths import NodePaths
from sb3_uwsn.scenario.sources import BearingsFile

MAX_ROWS = 10_000_000
MAX_CELLS = 100_000_000
MAX_AT_ONCE = 256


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
    """(rows, nodes) radians clockwise from true north in [0, 2π), NaN where missing."""
    levels: np.ndarray | None = None
    """(rows, nodes) received levels in dB, NaN where missing, or None for a file with none."""
    dropped: dict[str, int] = field(default_factory=dict)
    """The number of dropped rows and values, by reason."""
    roles: Roles = field(default_factory=dict)
    """The column that took each role. A wide table has a tuple of them for its bearings and its levels."""
    positions: np.ndarray | None = None
    """(rows, nodes, 2) where each node that reported was, in metres east and north; NaN where that is unknown. None
    for a file that does not say."""
    origin: Origin | None = None
    """Latitude and longitude of the frame of ``positions``, or None if the file has them in metres."""
    targets: np.ndarray | None = None
    """(rows,) the name of each row's target, in a log that was read ``by_target`` and has several. Each target's rows
    lie together, and the times increase within them."""
    is_unlabelled: bool = False
    """Whether it was read so. A node's several bearings of one moment then lie in as many rows of that time."""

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
        positions = None if self.positions is None else spread(self.positions, places, count)
        bearings = spread(self.bearings, places, count)
        return replace(self, nodes=layout.names, bearings=bearings, levels=levels, positions=positions)

    def with_positions(self, paths: NodePaths) -> Self:
        """This log with the nodes' positions from ``read_gps``, in place of any that it has itself.

        :raises ScenarioError: If the two share no clock or no node.
        """
        if self.times is None:
            raise ScenarioError("the log has no times, so no GPS fixes can be matched to it")
        if (paths.start is None) != (self.start is None):
            raise ScenarioError(
                "either the log or the GPS table has dates and the other plain numbers; write both alike"
            )
        places = match_nodes(self.nodes, paths.names, by_order=False)
        if places is None:  # Some nodes may be moored, and have their places in a layout.
            places = [(match_nodes([node], paths.names, by_order=False) or [-1])[0] for node in self.nodes]
        if max(places) < 0:
            raise ScenarioError(
                f"the log's nodes {listing(self.nodes)} are not among the GPS table's {listing(paths.names)}; use the "
                "same names in both files"
            )
        offset = (self.start - paths.start).total_seconds() if self.start and paths.start else 0.0
        rows, nodes = np.nonzero(self.reported)
        points = points_at(paths.fixes, np.array(places)[nodes], self.times[rows] + offset, paths.max_gap)
        for node, place in enumerate(places):
            if place >= 0 and (nodes == node).any() and np.isnan(points[nodes == node]).all():
                raise ScenarioError(
                    f"the GPS table has no fix of node {self.nodes[node]!r} near any of its bearings; check that both "
                    "files keep one clock and time zone, or bridge longer gaps with max_gap"
                )
        positions = np.full((*self.bearings.shape, 2), np.nan)
        positions[rows, nodes] = np.column_stack([points.real, points.imag])
        roles = {role: label for role, label in self.roles.items() if role not in POSITION_ROLES}
        roles |= {f"GPS {role}": label for role, label in paths.roles.items()}
        return replace(self, positions=positions, origin=paths.origin, roles=roles)

    def select(self, rows: slice = slice(None), nodes: np.ndarray | slice = slice(None)) -> Self:
        """Some of the rows, and the nodes that a mask or a slice picks."""

        def part(values: np.ndarray | None) -> np.ndarray | None:
            return None if values is None else values[rows] if values.ndim == 1 else values[rows, nodes]

        return replace(
            self,
            times=part(self.times),
            nodes=tuple(np.array(self.nodes, object)[nodes]),
            bearings=self.bearings[rows, nodes],
            levels=part(self.levels),
            positions=part(self.positions),
            targets=part(self.targets),
        )

    @cached_property
    def begins_target(self) -> np.ndarray:
        """(rows,) true in each target's first row."""
        changes = (
            np.zeros(len(self.bearings) - 1, bool) if self.targets is None else self.targets[1:] != self.targets[:-1]
        )
        return np.append(True, changes)

    @cached_property
    def reported(self) -> np.ndarray:
        """(rows, nodes) where there is a bearing or a level."""
        return np.isfinite(self.bearings if self.levels is None else np.fmax(self.bearings, self.levels))


def read_bearings(
    path: str | PathLike[str] | BearingsFile | pd.DataFrame,
    *,
    by_target: bool = False,
    unlabelled: bool = False,
    **options: Any,
) -> BearingLog:
    """Read a log of bearings.

    :param path: A long table (time, node, bearing) or a wide one (a column per node), as a file or a DataFrame, or a
        :class:`BearingsFile`.
    :param by_target: Let a column that names several targets split the log, which is otherwise refused.
    :param unlabelled: Let a node have several bearings at one time, in as many rows. No column names their targets.
    :param options: Any setting of :class:`BearingsFile`, such as ``unit="radians"``.
    :raises ScenarioError: If the file is unreadable or ambiguous.
    """
    table = Table(BearingsFile, path, options, MAX_ROWS)
    reports = read_reports(table)
    times = read_times(table)
    if table.source.levels_path:
        reports = replace(reports, levels=_read_levels_file(table, reports, times))
    seconds, start = times.from_start() if times else (None, None)
    targets = None
    if unlabelled and not times:
        raise table.missing_error("the time, which several targets need,", "time: ...")
    if times and by_target and not unlabelled:
        targets = read_targets(table, reports.places)
    elif times and not unlabelled:  # Otherwise each row stands alone.
        check_one_target(table, reports.places)
    grid = _Grid(table, reports, _row_keys(table, reports, seconds), targets, unlabelled)
    bearings = grid.place(reports.bearings)
    grid.check_repeats(table, reports, bearings)
    if np.isnan(bearings).all():
        raise table.missing_error("the bearings", "bearing: ...")
    levels = None if reports.levels is None else grid.place(reports.levels)
    positions, origin = _read_positions(table, reports, seconds, grid)
    moments = grid.moments if times else None
    described = table.report(), table.roles, positions, origin, grid.targets, unlabelled
    return BearingLog(moments, start, reports.nodes, bearings, levels, *described)


def _read_positions(
    table: Table[BearingsFile], reports: Reports, seconds: np.ndarray | None, grid: "_Grid"
) -> tuple[np.ndarray | None, Origin | None]:
    """The log's ``positions`` and their ``origin``. Without any, a warning names the columns that may hold some."""
    found = read_node_points(table, reports.views, reports.node_indices, seconds)
    note_roles(table, reports.views)
    if found is None:
        headings = {column for view in reports.views for column in view.candidates["heading"]}
        unused = [column for column in state_columns(table) if column.label not in reports.nodes]
        is_meant = bool(table.named.keys() & POSITION_ROLES)
        if not is_meant and (unused := [column for column in unused if column not in headings]):
            table.warn(
                f"not used: {listing(unused)}, which may not be the nodes' own. If they are, name them with columns: "
                "{lat: ..., lon: ...} or {x: ..., y: ...}"
            )
        return None, None
    return np.stack([grid.place(found.points.real), grid.place(found.points.imag)], axis=-1), found.origin


def _read_levels_file(table: Table[BearingsFile], reports: Reports, times: Times | None) -> np.ndarray:
    """The levels of a second wide table, for each row of the first: by time if both have one, else by row."""
    if reports.places is not None:
        raise table.error("is a long table, so its levels belong in a column of its own and not in levels_path")
    options: dict[str, Any] = {
        "path": table.source.levels_path,
        "where": (),
        "columns": (),
        "header": (),
        "offsets_deg": {},
    }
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


class _Grid:
    """Where each of a table's reports goes among the log's rows and nodes. Of a node's repeated ones the first counts.

    :param keys: For each of the table's rows, a number that it shares with the other reports of its moment or event.
    :param unlabelled: Whether a node's different bearings of one moment each get a row.
    """

    def __init__(
        self, table: Table, reports: Reports, keys: np.ndarray, targets: pd.Categorical | None, unlabelled: bool
    ) -> None:
        self._usable = table.drop(np.isnan(keys), "without a time")
        if reports.places is not None:
            self._usable &= table.drop(self._usable & (reports.places < 0), "without a node")
        if targets is not None:
            self._usable &= table.drop(self._usable & targets.isna(), "without a target")
        self.moments, rows = np.unique(keys[self._usable], return_inverse=True)
        self.targets = None
        if targets is not None:
            n_moments = len(self.moments)
            pairs, rows = np.unique(targets.codes[self._usable].astype(int) * n_moments + rows, return_inverse=True)
            self.moments = self.moments[pairs % n_moments]
            self.targets = targets.categories.to_numpy(object)[pairs // n_moments]
        if unlabelled:
            ranks = self._ranks(table, reports, rows)
            pairs, rows = np.unique(rows * MAX_AT_ONCE + ranks, return_inverse=True)
            self.moments = self.moments[pairs // MAX_AT_ONCE]
        self._shape = len(self.moments), len(reports.nodes)
        if math.prod(self._shape) > MAX_CELLS:
            size = f"{len(self.moments):,} moments of {len(reports.nodes):,} nodes"
            raise table.error(f"has {size}, and the limit on their product is {MAX_CELLS:,}; choose some with where")
        self._cells = rows[:, None] * len(reports.nodes) + reports.node_indices[self._usable]

    def _ranks(self, table: Table, reports: Reports, moments: np.ndarray) -> np.ndarray:
        """Each row's number among those of its moment and node. A row that repeats another shares its number."""
        sources = moments * len(reports.nodes) + reports.node_indices[self._usable, 0]
        rows = np.column_stack([sources, np.nan_to_num(reports.bearings[self._usable], nan=-1.0)])
        order = np.lexsort(rows.T[::-1])
        counts = np.cumsum(np.diff(rows[order], axis=0, prepend=-2).any(1))
        ranks = np.empty(len(rows), np.int64)
        ranks[order] = counts - np.maximum.accumulate(counts * (np.diff(sources[order], prepend=-1) != 0))
        if ranks.max(initial=0) >= MAX_AT_ONCE:
            raise table.error(
                f"has over {MAX_AT_ONCE} bearings of one node at once; name a finer time with columns: {{time: ...}}"
            )
        return ranks

    def place(self, values: np.ndarray) -> np.ndarray:
        """(rows, nodes) from values in the shape of the reports' bearings."""
        values = values[self._usable]
        known = np.isfinite(values)
        grid = np.full(math.prod(self._shape), np.nan)
        grid[self._cells[known][::-1]] = values[known][::-1]  # Of the values for one index, NumPy keeps the last.
        return grid.reshape(self._shape)

    def check_repeats(self, table: Table, reports: Reports, bearings: np.ndarray) -> None:
        """Count the bearings that lost their place to another, and refuse a log in which many of those differ."""
        reported = reports.bearings[self._usable]
        count = np.count_nonzero(np.isfinite(reported))
        table.dropped += {"repeated bearings": int(count - np.count_nonzero(np.isfinite(bearings)))}
        if (clashes := np.count_nonzero(np.abs(bearings.take(self._cells) - reported) > 0)) > max(1, count / 4):
            raise table.error(
                f"{clashes:,} of {count:,} bearings differ from another of the same node and time. If they are of"
                " several targets, add --several, or unlabelled=True in Python. Otherwise choose one target"
                " with where, or name a finer time or an event with columns: {time: ...} or {event: ...}, from"
                f" {listing(table.columns, 40)}"
            )
