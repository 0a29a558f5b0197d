"""Node positions from a user's table."""

from dataclasses import dataclass, field
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from sb3_uwsn.readers.cells import pasted
from sb3_uwsn.readers.deployments import choose_deployment
from sb3_uwsn.readers.geo import Origin
from sb3_uwsn.readers.positions import Positions, read_depths, read_positions
from sb3_uwsn.readers.tables import Roles, Table
from sb3_uwsn.scenario.sources import LayoutFile

MAX_ROWS = 1_000_000
MAX_NODES = 10_000
MAX_RADIUS = 1_000_000.0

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
    table = Table(LayoutFile, path, options, MAX_ROWS, strict=True)
    table.load()
    if name := table.find("name"):  # A spreadsheet's row of sums would otherwise pass for a node.
        names = table.names(name)
        totals = names.isin([text for text in names.categories if text.lower().rstrip(":") in _SUMMARIES])
        table.frame = table.frame[table.drop(totals, "with a total")]
    choose_deployment(table, table.source.deployed_on)
    positions = read_positions(table)
    rows = _placed_rows(table, positions)
    depths = _read_node_depths(table, positions.known)
    nodes = _name_nodes(table, rows, np.column_stack([positions.east, positions.north, depths]))
    rows = np.array(list(nodes.values()))
    if len(rows) > MAX_NODES:
        raise table.error(f"has {len(rows):,} nodes, and the limit is {MAX_NODES:,}; choose some with where")
    points, origin = positions.project(rows)
    distances = np.abs(points - complex(np.median(points.real), np.median(points.imag)))
    if distances.max() > MAX_RADIUS:
        raise table.error(
            f"the node on {table.place(rows[distances.argmax()])} lies {distances.max() / 1000:,.0f} km from the"
            " others; correct its position, or choose one array with where"
        )
    missing = np.isnan(depths[rows])
    fill = table.use("missing_depth") if missing.any() else None
    has_depths = fill is not None or not missing.all()
    if fill is None and missing.any() and has_depths:
        fill = np.nanmedian(depths[rows])
        table.warn(f"{missing.sum()} of {len(rows)} nodes have no depth and get {fill:g} m; missing_depth sets another")
    places = np.column_stack([points.real, points.imag, np.where(missing, fill or 0.0, depths[rows])])
    return Layout(places, tuple(nodes), origin, table.report(), has_depths, table.roles)


def _placed_rows(table: Table, positions: Positions) -> np.ndarray:
    """The rows with a position. One in other columns than the rest is an error, since the array would lose a node."""
    _, lat = positions.columns
    if positions.geographic and table[lat].hasnans:
        for role, answer in (("lat", pasted(lat)), ("x", "null")):
            problem = f"has no {lat.label!r} beside it; add that, or drop the row with columns: {{{role}: {answer}}}"
            for column in table.candidates[role]:
                table.refuse(column, (table[lat].isna() & table[column].notna()).to_numpy(), problem)
    if not positions.known.any():
        raise table.missing_error("the positions", "lat: ..., lon: ...} or {x: ..., y: ...")
    return np.flatnonzero(table.drop(~positions.known, "without a position"))


def _read_node_depths(table: Table, placed: np.ndarray) -> np.ndarray:
    """The depths of all rows, checked in those that are ``placed``."""
    column = table.find("depth")
    if column is None:
        return np.full(len(placed), np.nan)
    depths = read_depths(table, column, table.use("origin_depth"))
    problem = (
        "is not a depth in the sea, given the signs of the others; correct it, or list it under missing. If the"
        " column holds heights above the array's centre, give the centre's depth, as in origin_depth: 20"
    )
    table.refuse(column, placed & (depths < 0), problem)
    return depths


def _name_nodes(table: Table, rows: np.ndarray, places: np.ndarray) -> dict[str, int]:
    """Each distinct node's name, and its row."""
    column = table.find("name")
    if column is None and "name" not in table.named:  # A site with one node is that node's name.
        sites = (group for group in table.candidates["group"] if "site" in group.words)
        if column := next((site for site in sites if table[site].iloc[rows].nunique() == len(rows)), None):
            table.roles["name"] = column.label
    names = table.names(column) if column else pd.Categorical([None] * len(places))
    repeated = pd.DataFrame(np.column_stack([names.codes, places])[rows]).duplicated().to_numpy()
    nodes: dict[str, int] = {}
    for row in rows[table.drop(repeated, "repeated")]:
        number = str(len(nodes) + 1)
        name = names[row] if names.codes[row] >= 0 else table.place(row) if number in names.categories else number
        if name in nodes:
            raise table.error(
                f"node {name!r} has two positions, on {table.rows.noun}s {table.frame.index[nodes[name]]} and"
                f" {table.frame.index[row]}; choose one deployment with where or deployed_on, or name the nodes with"
                " columns: {name: ...}"
            )
        nodes[name] = row
    return nodes
