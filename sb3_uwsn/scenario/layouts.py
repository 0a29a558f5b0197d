"""Node positions from a user's table."""

from dataclasses import dataclass, field
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from sb3_uwsn.readers.cells import pasted
from sb3_uwsn.readers.columns import LAYOUT_ROLES, Column
from sb3_uwsn.readers.deployments import choose_deployment
from sb3_uwsn.readers.geo import Origin
from sb3_uwsn.readers.positions import Positions, angle_parts, read_depths, read_positions
from sb3_uwsn.readers.tables import Roles, Table, logger
from sb3_uwsn.scenario.sources import LayoutFile

MAX_ROWS = 1_000_000
MAX_NODES = 10_000
MAX_RADIUS = 1_000_000.0
MAX_DEPTH = 11_000.0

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
    roles: Roles = field(default_factory=dict)
    """The column that took each role."""


def read_layout(path: str | PathLike[str] | LayoutFile | pd.DataFrame, **options: Any) -> Layout:
    """Read the positions of one deployment's nodes.

    :param path: A table with one node per row, as a file or a DataFrame, or a :class:`LayoutFile`.
    :param options: Any setting of :class:`LayoutFile`, such as ``where={"year": 2013, "site": 4}``.
    :raises ScenarioError: If the file is unreadable or ambiguous, or mixes deployments.
    """
    source = LayoutFile.of("DataFrame" if isinstance(path, pd.DataFrame) else path, **options)
    table = Table(source, LAYOUT_ROLES, MAX_ROWS, path if isinstance(path, pd.DataFrame) else None)
    table.load(angle_parts(table))
    if name := table.find("name"):  # A spreadsheet's row of sums would otherwise pass for a node.
        codes, names = table.names(name)
        totals = np.array([*(text.lower().rstrip(":") in _SUMMARIES for text in names), False])[codes]
        table.drop(totals, "with a total")
        table.frame = table.frame[~totals]
    choose_deployment(table, source.deployed_on)
    positions = read_positions(table, source.positive_west)
    rows = _placed_rows(table, positions)
    depths = _read_node_depths(table, source, rows)
    nodes = _name_nodes(table, rows, np.column_stack([positions.east, positions.north, depths]))
    rows = np.array(list(nodes.values()))
    if len(rows) > MAX_NODES:
        raise table.error(f"has {len(rows):,} nodes, and the limit is {MAX_NODES:,}; choose some with where")
    flat, origin = positions.project(rows)
    distances = np.hypot(*(flat - np.median(flat, axis=0)).T)
    if distances.max() > MAX_RADIUS:
        raise table.error(
            f"the node on {table.place(rows[distances.argmax()])} lies {distances.max() / 1000:,.0f} km from the"
            " others; correct its position, or choose one array with where"
        )
    has_depths = source.missing_depth is not None or bool(np.isfinite(depths[rows]).any())
    places = np.column_stack([flat, _fill_depths(table, depths[rows], source.missing_depth)])
    return Layout(places, tuple(nodes), origin, table.report(), has_depths, table.roles)


def _placed_rows(table: Table, positions: Positions) -> np.ndarray:
    """The rows with a position. A mistyped or misplaced one is an error, since the array would lose a node."""
    lost = ~positions.known & np.all([table.cells(column).notna() for column in positions.columns], axis=0)
    for column, values, limit in zip(positions.columns, (positions.east, positions.north), (360, 91), strict=True):
        _check_readable(table, column, lost & np.isnan(values))
        size = np.abs(table.numbers(column))
        if positions.geographic and (impossible := lost & (size > limit) & ~np.isin(size, (999, 9999))).any():
            raise table.cell_error(column, impossible, "is out of range; correct it, or list it under missing")
    if positions.geographic:
        _, lat = positions.columns
        answers = dict.fromkeys(table.candidates("lat"), f"lat: {pasted(lat.label)}")
        for column, answer in (answers | dict.fromkeys(table.candidates("x"), "x: null")).items():
            if (elsewhere := (table.cells(lat).isna() & table.cells(column).notna()).to_numpy()).any():
                problem = f"has no {lat.label!r} beside it; fill that in, or drop the row with columns: {{{answer}}}"
                raise table.cell_error(column, elsewhere, problem)
    table.drop(~positions.known, "without a position")
    if not positions.known.any():
        raise table.missing_error("the positions", "lat: ..., lon: ...} or {x: ..., y: ...")
    return np.flatnonzero(positions.known)


def _check_readable(table: Table, column: Column, unknown: np.ndarray) -> None:
    has_digits = table.cells(column).astype(str).str.contains(r"\d", na=False).to_numpy()
    mistyped = unknown & has_digits & np.isnan(table.numbers(column))
    if mistyped.any():
        raise table.cell_error(column, mistyped, "is not a number; correct it, or list it under missing")


def _read_node_depths(table: Table, source: LayoutFile, rows: np.ndarray) -> np.ndarray:
    """The depths of all rows, checked in ``rows``."""
    column = table.find("depth")
    if column is None:
        return np.full(len(table.frame), np.nan)
    table.idle.discard("origin_depth")
    depths = read_depths(table, column, source.origin_depth)
    used = np.isin(np.arange(len(depths)), rows)
    _check_readable(table, column, used & np.isnan(depths))
    if (impossible := used & ((depths < 0) | (depths > MAX_DEPTH))).any():
        problem = (
            "is not a depth in the sea, given the signs of the others; correct it, or list it under missing. If the"
            " column holds heights above the array's centre, give the centre's depth, as in origin_depth: 20"
        )
        raise table.cell_error(column, impossible, problem)
    return depths


def _fill_depths(table: Table, depths: np.ndarray, fill: float | None) -> np.ndarray:
    missing = np.isnan(depths)
    if missing.any():
        table.idle.discard("missing_depth")
    if fill is None and missing.any() and not missing.all():
        fill = float(np.nanmedian(depths))
        message = "%s: %d of %d nodes have no depth and are put at %g m; missing_depth sets another"
        logger.warning(message, table.source.path, missing.sum(), len(depths), fill)
    return np.where(missing, fill or 0.0, depths)


def _name_nodes(table: Table, rows: np.ndarray, places: np.ndarray) -> dict[str, int]:
    """Each distinct node's name, and its row."""
    column = table.find("name")
    if column is None and "name" not in table.named:  # A site with one node is that node's name.
        sites = (group for group in table.candidates("group") if "site" in group.words)
        column = next((site for site in sites if table.cells(site).iloc[rows].nunique() == len(rows)), None)
        if column:
            table.roles["name"] = column.label
    codes, texts = table.names(column) if column else (np.full(len(table.frame), -1), [])
    repeated = pd.DataFrame(np.column_stack([codes, places])[rows]).duplicated().to_numpy()
    table.drop(repeated, "repeated")
    taken = set(texts)
    nodes: dict[str, int] = {}
    for row in rows[~repeated]:
        name = texts[codes[row]] if codes[row] >= 0 else str(len(nodes) + 1)
        if codes[row] < 0 and name in taken:
            name = table.place(row)
        if name in nodes:
            lines = f"{table.rows.noun}s {table.frame.index[nodes[name]]} and {table.frame.index[row]}"
            raise table.error(
                f"node {name!r} has two positions, on {lines}; choose one"
                " deployment with where or deployed_on, or name the nodes with columns: {name: ...}"
            )
        nodes[name] = row
    return nodes
