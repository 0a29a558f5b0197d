"""Node positions from a user's table."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from os import PathLike
from typing import Any

import numpy as np

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.readers.columns import DEPLOYMENT, LAYOUT_ROLES, Column
from sb3_uwsn.readers.geo import Origin
from sb3_uwsn.readers.positions import Positions, angle_parts, read_depths, read_positions
from sb3_uwsn.readers.tables import Table, listing, logger
from sb3_uwsn.readers.times import EPOCH, read_moments
from sb3_uwsn.scenario.sources import LayoutFile

MAX_ROWS = 1_000_000
MAX_NODES = 10_000
MAX_RADIUS = 1_000_000.0
MAX_DEPTH = 11_000.0

_DAY = 86400.0
_SUMMARIES = ("total", "totals", "sum", "mean", "average")


@dataclass(frozen=True, eq=False)
class Layout:
    """Where the nodes are, in the order of the file."""

    positions: np.ndarray
    """(n, 3): east, north and depth in metres, depth positive down."""
    names: tuple[str, ...]
    """The nodes' names, or their numbers from 1 if the file has none."""
    origin: Origin | None = None
    """Latitude and longitude of the local frame, or None for a file in metres."""
    dropped: dict[str, int] = field(default_factory=dict)
    """The number of dropped rows, by reason."""
    has_depths: bool = True
    """False if no node has a depth and ``missing_depth`` is not set. The depths in ``positions`` are then 0."""


def read_layout(path: str | PathLike[str] | LayoutFile, **options: Any) -> Layout:
    """Read the positions of one deployment's nodes.

    :param path: A table with one node per row, or a :class:`LayoutFile`.
    :param options: Any setting of :class:`LayoutFile`, such as ``where={"year": 2013, "site": 4}``.
    :raises ScenarioError: If the file is unreadable or ambiguous, or mixes deployments.
    """
    source = LayoutFile.of(path, **options)
    table = Table(source, LAYOUT_ROLES, MAX_ROWS)
    groups = [column for column in table.columns if DEPLOYMENT.rank(column.label) is not None]
    table.load(angle_parts(table), names=groups + table.candidates("name"))
    _drop_totals(table)
    if source.deployed_on:
        table.frame = table.frame[_in_water(table, source.deployed_on)]
    _check_groups(table, groups, by_day=source.deployed_on is not None)
    positions = read_positions(table, source.positive_west)
    rows = _placed_rows(table, positions)
    depth_column = table.find("depth")
    depths = _read_node_depths(table, depth_column, rows) if depth_column else np.full(len(rows), np.nan)
    nodes = _name_nodes(table, groups, rows, np.column_stack([positions.east[rows], positions.north[rows], depths]))
    kept = list(nodes.values())
    rows, depths = rows[kept], depths[kept]
    if len(rows) > MAX_NODES:
        raise table.error(f"has {len(rows):,} nodes, and the limit is {MAX_NODES:,}; choose some with where")
    if not source.deployed_on:
        _check_periods(table, rows)
    flat, origin = positions.project(rows)
    distances = np.hypot(*(flat - np.median(flat, axis=0)).T)
    if distances.max() > MAX_RADIUS:
        raise table.error(
            f"the node on line {table.frame.index[rows[distances.argmax()]]} lies {distances.max() / 1000:,.0f} km"
            " from the others; correct its position, or choose one array with where"
        )
    has_depths = source.missing_depth is not None or bool(np.isfinite(depths).any())
    depths = _fill_depths(source, depths)
    return Layout(np.column_stack([flat, depths]), tuple(nodes), origin, table.report(), has_depths)


def _drop_totals(table: Table) -> None:
    """A spreadsheet's row of sums would otherwise pass for a node."""
    if name := table.find("name"):
        codes, names = table.names(name)
        totals = np.array([*(text.lower().rstrip(":") in _SUMMARIES for text in names), False])[codes]
        table.drop(totals, "with a total")
        table.frame = table.frame[~totals]


def _placed_rows(table: Table, positions: Positions) -> np.ndarray:
    """The rows with a position. A mistyped position is an error, since the array would lose a node."""
    filled = np.all([table.cells(column).notna() for column in positions.columns], axis=0)
    for column, values in zip(positions.columns, (positions.east, positions.north), strict=True):
        _check_readable(table, column, filled & np.isnan(values))
    known = positions.known
    if positions.geographic:
        _check_degrees(table, positions, filled)
    table.drop(~known, "without a position")
    if not known.any():
        raise table.missing_error("the positions", "lat: ..., lon: ...} or {x: ..., y: ...")
    return np.flatnonzero(known)


def _check_degrees(table: Table, positions: Positions, filled: np.ndarray) -> None:
    """Refuse to drop a node whose degrees are impossible, or whose position stands in other columns."""
    lon, lat = positions.columns
    for column, limit in ((lat, 91), (lon, 360)):
        size = np.abs(table.numbers(column))
        impossible = filled & ~positions.known & (size > limit) & ~np.isin(size, (999, 9999))
        if impossible.any():
            raise table.cell_error(column, impossible, "is out of range; correct it, or list it under missing")
    for role in ("lat", "x"):
        for column in table.candidates(role):
            elsewhere = table.cells(lat).isna().to_numpy() & table.cells(column).notna().to_numpy()
            if elsewhere.any():
                keep = f"lat: {lat.label}" if role == "lat" else "x: null"
                problem = f"has no {lat.label!r} beside it; fill that in, or drop the row with columns: {{{keep}}}"
                raise table.cell_error(column, elsewhere, problem)


def _check_readable(table: Table, column: Column, unknown: np.ndarray) -> None:
    has_digits = table.cells(column).astype(str).str.contains(r"\d", na=False).to_numpy()
    mistyped = unknown & has_digits & np.isnan(table.numbers(column))
    if mistyped.any():
        raise table.cell_error(column, mistyped, "is not a number; correct it, or list it under missing")


def _read_node_depths(table: Table, column: Column, rows: np.ndarray) -> np.ndarray:
    depths = read_depths(table, column)
    used = np.isin(np.arange(len(depths)), rows)
    _check_readable(table, column, used & np.isnan(depths))
    impossible = used & ((depths < 0) | (depths > MAX_DEPTH))
    if impossible.any():
        problem = "is not a depth in the sea, given the signs of the others; correct it, or list it under missing"
        raise table.cell_error(column, impossible, problem)
    return depths[rows]


def _fill_depths(source: LayoutFile, depths: np.ndarray) -> np.ndarray:
    missing, fill = np.isnan(depths), source.missing_depth
    if fill is None:
        fill = 0.0 if missing.all() else float(np.nanmedian(depths))
        if missing.any():
            message = "%s: %d of %d nodes have no depth and are put at %g m; missing_depth sets another"
            logger.warning(message, source.path, missing.sum(), len(depths), fill)
    return np.where(missing, fill, depths)


def _name_nodes(table: Table, groups: list[Column], rows: np.ndarray, places: np.ndarray) -> dict[str, int]:
    """Each distinct node's name, and its index into ``rows``."""
    column = table.find("name")
    if column is None and "name" not in table.named:  # A site with one node is that node's name.
        sites = (group for group in groups if "site" in group.words)
        column = next((site for site in sites if table.cells(site).iloc[rows].nunique() == len(rows)), None)
    codes, texts = table.names(column) if column else (np.full(len(table.frame), -1), [])
    lines, taken = table.frame.index[rows], set(texts)
    nodes: dict[str, int] = {}
    seen = set()
    for index, code in enumerate(codes[rows]):
        if (code, places[index].tobytes()) in seen:
            table.dropped["repeated"] += 1
            continue
        seen.add((code, places[index].tobytes()))
        name = texts[code] if code >= 0 else str(len(nodes) + 1)
        if code < 0 and name in taken:
            name = f"line {lines[index]}"
        if name in nodes:
            raise table.error(
                f"node {name!r} has two positions, on lines {lines[nodes[name]]} and {lines[index]}; choose one"
                " deployment with where or deployed_on, or name the nodes with columns: {name: ...}"
            )
        nodes[name] = index
    return nodes


def _check_groups(table: Table, groups: list[Column], by_day: bool) -> None:
    """Refuse rows from several years, sites or arrays, unless ``where`` lists them."""
    chosen = {table.column(label, "where") for label, _ in table.source.where}
    name, mixed = table.find("name"), {}
    for column in groups:
        codes, values = table.names(column)
        if column in chosen or column == name or len(values) < 2:
            continue
        is_period = bool({"year", "season"}.intersection(column.words))
        if is_period and by_day:
            continue
        if is_period or len(values) < (codes >= 0).sum():  # A different value in each row labels nodes, not groups.
            mixed[column.label] = values
    if mixed:
        found = "; ".join(f"{label} is {listing(sorted(values), 8)}" for label, values in mixed.items())
        example = ", ".join(f"{label}: {values[0]}" for label, values in mixed.items())
        raise table.error(
            f"holds several deployments ({found}); choose one with where: {{{example}}}, or list the values to combine"
        )


def _periods(table: Table, day_first: bool | None) -> tuple[np.ndarray, np.ndarray]:
    """When each row's node went into the water and came out, NaN where unknown."""
    start, end = (
        read_moments(table, column, day_first).seconds
        if (column := table.find(role))
        else np.full(len(table.frame), np.nan)
        for role in ("deployed", "recovered")
    )
    return start, end


def _in_water(table: Table, day: date) -> np.ndarray:
    start, end = _periods(table, table.source.day_first)
    if np.isnan(start).all():
        raise table.missing_error("the dates that deployed_on needs", "deployed: ..., recovered: ...")
    midnight = (day - EPOCH.date()).days * _DAY
    rows = (start < midnight + _DAY) & ~(end < midnight)
    if not rows.any():
        raise table.error(f"no node was in the water on {day}; check deployed_on")
    if name := table.find("name"):  # A station's later deployment replaces its earlier one.
        codes, names = table.names(name)
        latest = np.full(len(names) + 1, -np.inf)
        np.maximum.at(latest, codes[rows], start[rows])
        rows &= (start == latest[codes]) | (codes < 0)
    return rows


def _check_periods(table: Table, rows: np.ndarray) -> None:
    """Refuse nodes that were never in the water together."""
    if not (table.find("deployed") and table.find("recovered")):
        return
    readings = []
    for day_first in (True, False) if table.source.day_first is None else (table.source.day_first,):
        with suppress(ScenarioError):  # The dates rule this order out. They serve only as a check here.
            readings.append([times[rows] for times in _periods(table, day_first)])
    for start, end in readings:
        if np.isfinite(start).any() and np.isfinite(end).any() and np.nanmax(start) > np.nanmin(end):
            early, late = table.frame.index[rows[[np.nanargmin(end), np.nanargmax(start)]]]
            raise table.error(
                f"the node on line {early} was recovered before the one on line {late} was deployed; choose a day"
                " with deployed_on, check day_first, or keep all with columns: {recovered: null}"
            )
