"""Recorded bearings and received levels from a user's log, long or wide."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.readers.columns import BEARING_ROLES, POSITION_ROLES, RADIANS, Column, Role, squash
from sb3_uwsn.readers.tables import Table, listing
from sb3_uwsn.readers.times import Times, read_times
from sb3_uwsn.scenario.layouts import Layout
from sb3_uwsn.scenario.sources import BearingsFile

MAX_ROWS = 10_000_000
MAX_CELLS = 100_000_000

_NO_VALUE = (999, 999.9, 999.99, 9999, 99999)  # with either sign
_QUANTITY = re.compile(
    r"(?<![a-z])(bearings?|azimuth|az|doa|aoa|brg|levels?|rl|spl|rms|received|deg|degrees|rad|radians|db|true)"
    r"(?:(?![a-z])|(?-i:(?<=[a-z])(?=[A-Z])))|\(.*\)|\[.*\]|°",
    re.IGNORECASE,
)
_NOT_A_NODE = Role("index|row|id|no|depth|comment|comments|note|notes|frequency|freq", "comment notes sigma error")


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

    def for_layout(self, layout: Layout) -> Self:
        """This log with one column for each node of a layout, in its order, and NaN for nodes that never reported.

        Nodes are matched by name. Nodes that the log only numbers are matched by position if the counts agree.

        :raises ScenarioError: If a node of the log is not in the layout.
        """
        places = _match(self.nodes, layout.names)
        if places is None:
            known = set(layout.names)
            raise ScenarioError(
                f"the log's nodes {listing(node for node in self.nodes if node not in known)} are not among the"
                f" layout's {len(known)}: {listing(layout.names)}; use the same names in both files, or pick the"
                " layout's rows with where and its names with columns: {name: ...}"
            )
        count = len(layout.names)
        levels = None if self.levels is None else _spread(self.levels, places, count)
        return replace(self, nodes=layout.names, bearings=_spread(self.bearings, places, count), levels=levels)


@dataclass(frozen=True)
class _Reports:
    """Values as the file has them. ``places`` gives the index into ``nodes`` of each row of a long file."""

    nodes: list[str]
    bearings: np.ndarray
    levels: np.ndarray | None
    places: np.ndarray | None = None


def read_bearings(path: str | PathLike[str] | BearingsFile, **options: Any) -> BearingLog:
    """Read a log of bearings.

    :param path: A long table (time, node, bearing), a wide one (a column per node), or a :class:`BearingsFile`.
    :param options: Any setting of :class:`BearingsFile`, such as ``unit="radians"``.
    :raises ScenarioError: If the file is unreadable or ambiguous.
    """
    source = BearingsFile.of(path, **options)
    table = Table(source, BEARING_ROLES, MAX_ROWS)
    is_long = _is_long(table)
    table.load(
        () if is_long else _node_columns(table, "bearing"), names=table.candidates("node") + table.candidates("event")
    )
    reports = _read_long(table, source) if is_long else _read_wide(table, source)
    times = read_times(table, source.time_unit)
    if source.levels_path:
        reports = replace(reports, levels=_read_levels_file(table, source, reports, times))
    seconds, start = times.from_start() if times else (None, None)

    event = table.find("event") if is_long and (times is None or "event" in table.named) else None
    if event:
        codes = table.names(event)[0]
        keys = np.where(codes < 0, np.nan, codes)
        if seconds is not None:  # An event happens when the first node hears it.
            keys = pd.Series(seconds).groupby(keys).transform("min").to_numpy()
    elif seconds is not None:
        keys = seconds
    elif is_long:
        raise table.missing_error("the time or event that groups the reports", "time: ...} or {event: ...")
    else:
        keys = np.arange(len(table.frame), dtype=float)
    moments, bearings, levels = _gather(table, reports, keys)
    if np.isnan(bearings).all():
        raise table.missing_error("the bearings", "bearing: ...")
    return BearingLog(None if times is None else moments, start, tuple(reports.nodes), bearings, levels, table.report())


def _is_long(table: Table) -> bool:
    """Whether a column names each row's node. In a wide table, an id or a name is the row's own."""
    bearings = table.candidates("bearing")
    if not table.candidates("node") or len(table.named.get("bearing", ())) > 1:
        return False
    return len(bearings) == 1 or any(squash(c.label) not in ("id", "name", "label") for c in table.candidates("node"))


def _read_long(table: Table, source: BearingsFile) -> _Reports:
    node, bearing, level = (table.find(role) for role in ("node", "bearing", "level"))
    if node is None or bearing is None:
        raise table.missing_error("the nodes or the bearings", "node: ..., bearing: ...")
    codes, names = table.names(node)
    nodes = sorted(names, key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name))
    places = np.append(pd.Index(nodes).get_indexer(names), -1)[codes]
    levels = _read_values(table, [level]) if level else None
    return _Reports(nodes, _read_angles(table, source, [bearing]), levels, places)


def _read_wide(table: Table, source: BearingsFile) -> _Reports:
    columns = _node_columns(table, "bearing")
    if not table.candidates("bearing"):  # Under bare node names, a column of words is a remark.
        columns = [c for c in columns if table.cells(c).isna().all() or np.isfinite(table.numbers(c)).any()]
    if not columns:
        raise table.missing_error("the bearings", "bearing: [..., ...]")
    nodes = [_node_name(column) for column in columns]
    if len(set(nodes)) < len(nodes):
        labels = listing(column.label for column in columns)
        raise table.error(f"the columns {labels} repeat a node; choose with columns: {{bearing: [..., ...]}}")
    levels = _read_wide_levels(table, table.candidates("level"), nodes) if table.candidates("level") else None
    return _Reports(nodes, _read_angles(table, source, columns), levels)


def _read_wide_levels(table: Table, columns: list[Column], nodes: list[str]) -> np.ndarray:
    in_order = len(table.named.get("level", ())) == len(nodes)
    places = _match(tuple(map(_node_name, columns)), tuple(nodes)) or (list(range(len(nodes))) if in_order else None)
    if places is None:
        raise table.error(
            f"the level columns {listing(column.label for column in columns)} do not fit the nodes {listing(nodes)};"
            " list one per node with columns: {level: [..., ...]}, or ignore them with columns: {level: null}"
        )
    return _spread(_read_values(table, columns), places, len(nodes))


def _read_levels_file(table: Table, source: BearingsFile, reports: _Reports, times: Times | None) -> np.ndarray:
    """The levels of a second wide file, for each row of the first: by time if both have one, else by row."""
    if reports.places is not None:
        raise table.error("is a long table, so its levels belong in a column of its own and not in levels_path")
    other = Table(BearingsFile.of(source, path=source.levels_path, where={}, columns={}), BEARING_ROLES, MAX_ROWS)
    columns = _node_columns(other, "level")
    other.load(columns)
    levels = pd.DataFrame(_read_wide_levels(other, columns, reports.nodes))
    other_times = read_times(other, source.time_unit)
    table.dropped.update(other.dropped)
    if times and other_times:
        levels = levels.groupby(other_times.seconds).first().reindex(times.seconds)
        if levels.isna().all(axis=None):
            raise other.error(f"shares no time with {source.path}; check levels_path")
        return levels.to_numpy()
    if table.length == other.length:  # Rows without any value are not loaded, but still count.
        levels.index = other.frame.index - other.header.lines
        return levels.reindex(table.frame.index - table.header.lines).to_numpy()
    if len(levels) != len(table.frame):
        raise other.error(f"has {len(levels):,} rows and {source.path} has {len(table.frame):,}; check levels_path")
    return levels.to_numpy()


def _node_columns(table: Table, role: str) -> list[Column]:
    """A wide table's columns of one quantity: those named for it, else all that have no other meaning."""
    if named := table.candidates(role):
        return named
    taken = {column for other in table.roles for column in table.candidates(other)}
    if len(table.candidates("time")) > 1:  # Beside a time column, T is the node after S.
        taken -= {column for column in taken if column.label == "T"}
    others = (_NOT_A_NODE, POSITION_ROLES["lat"], POSITION_ROLES["lon"])
    unused = [column for column in table.columns if column.label and column not in taken]
    return [column for column in unused if all(other.rank(column.label) is None for other in others)]


def _node_name(column: Column) -> str:
    """``"bearing_A (deg)"`` belongs to node A."""
    return _QUANTITY.sub("", column.label).strip(" _-.:/") or "1"


def _read_values(table: Table, columns: list[Column]) -> np.ndarray:
    values = np.column_stack([table.numbers(column) for column in columns])
    for column, own in zip(columns, values.T, strict=True):
        table.drop(table.check_readable(column, own), "unreadable values")
    values[np.isin(np.abs(values), _NO_VALUE)] = np.nan
    return values


def _read_angles(table: Table, source: BearingsFile, columns: list[Column]) -> np.ndarray:
    values = _read_values(table, columns)
    factors = [RADIANS[source.unit] if source.unit else column.factor(RADIANS) for column in columns]
    known = values[np.isfinite(values)]
    if not any(factors) and len(known) > 3 and np.abs(known).max() < 6.3 and (known % 1).any():
        raise table.error("all bearings lie within 2π, so they may be radians; set unit to radians or degrees")
    default = next((factor for factor in factors if factor), RADIANS["degrees"])
    angles = values * [factor or default for factor in factors]
    angles = (np.pi / 2 - angles if source.convention == "math" else angles) % (2 * np.pi)
    angles[angles == 2 * np.pi] = 0.0  # what a tiny negative angle rounds to
    return angles


def _gather(table: Table, reports: _Reports, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The distinct keys in order, with their bearings and levels. Of a node's repeated reports the first counts."""
    usable = np.isfinite(keys)
    table.drop(~usable, "without a time")
    if reports.places is not None:
        table.drop(usable & (reports.places < 0), "without a node")
        usable &= reports.places >= 0
    moments, slots = np.unique(keys[usable], return_inverse=True)
    shape = (len(moments), len(reports.nodes))
    if shape[0] * shape[1] > MAX_CELLS:
        raise table.error(
            f"has {shape[0]:,} moments of {shape[1]:,} nodes, and the limit on their product is {MAX_CELLS:,};"
            " choose some with where"
        )
    targets = slots[:, None] * shape[1] + (
        np.arange(shape[1]) if reports.places is None else reports.places[usable, None]
    )

    def place(values: np.ndarray) -> tuple[np.ndarray, int]:
        known = np.isfinite(values)
        cells, firsts = np.unique(targets[known], return_index=True)
        grid = np.full(shape, np.nan)
        grid.flat[cells] = values[known][firsts]
        return grid, int(known.sum()) - len(cells)

    bearings, repeats = place(reports.bearings[usable])
    table.dropped += {"repeated bearings": repeats}
    return moments, bearings, None if reports.levels is None else place(reports.levels[usable])[0]


def _match(names: tuple[str, ...], known: tuple[str, ...]) -> list[int] | None:
    """The index into ``known`` of each name, or None if they cannot all be told."""
    by_number = [_number] if _bare(names) or _bare(known) else []
    simplifications: list[Callable[[str], object]] = [str, str.casefold, squash, *by_number]
    for simplify in simplifications:
        index = {simplify(name): place for place, name in enumerate(known)}
        places = [index.get(simplify(name), -1) for name in names]
        if len(index) == len(known) and None not in index and -1 not in places and len(set(places)) == len(names):
            return places
    numbers = [_number(name) for name in names]
    for first in (0, 1):
        if _bare(names) and set(numbers) == set(range(first, first + len(known))) and len(names) == len(known):
            return [int(number or 0) - first for number in numbers]
    return None


def _number(name: str) -> int | None:
    """The number in a name such as ``node_07``."""
    match = re.fullmatch(r"\D*([0-9]{1,18})", name)
    return int(match[1]) if match else None


def _bare(names: tuple[str, ...]) -> bool:
    """Whether names are only numbers, perhaps after a word that says nothing about the node."""
    return all(re.fullmatch(r"(node|sensor|ch|channel|b|v)?\d+", squash(name)) for name in names)


def _spread(values: np.ndarray, places: list[int], count: int) -> np.ndarray:
    spread = np.full((len(values), count), np.nan)
    spread[:, places] = values
    return spread
