"""The bearings and levels in each row of a log, long (one report per row) or wide (one column per node)."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.readers.cells import listing, pasted
from sb3_uwsn.readers.columns import NODE_STATE, RADIANS, ROW_NAMES, VAGUE_NAMES, Column, Role, squash
from sb3_uwsn.readers.nodes import are_labels, match_nodes, names_a_node, node_name, spread
from sb3_uwsn.readers.tables import Table, logger
from sb3_uwsn.readers.times import Times, read_times

_TURN = 2 * np.pi
_NO_VALUE = (999, 999.9, 999.99, 9999, 99999)  # with either sign
_MAYBE_NO_VALUE = (-1, -9, -88, -99, -99.9, 400, 511, 555, 666, 777, 888)  # each could also be an angle to wrap
_MAX_LEVEL = 400.0  # dB, far above any sound in the sea
_NOT_A_NODE = Role(r"^$|index|row(names)?|no|unnamed\d+|comments?|notes?|(depth|freq|frequency|snr|range|toa|tdoa)\d*")


@dataclass(frozen=True)
class Reports:
    """The values in a table's rows, NaN where missing."""

    nodes: tuple[str, ...]
    bearings: np.ndarray
    """Radians clockwise from north: (rows, 1) in a long table, (rows, nodes) in a wide one."""
    levels: np.ndarray | None
    """dB, in the shape of ``bearings``."""
    places: np.ndarray | None = None
    """In a long table, each row's index into ``nodes``, or -1."""


def read_reports(table: Table, unit: str | None, convention: str) -> Reports:
    """Load a log, and read it with the settings ``unit`` and ``convention``."""
    bearings = table.candidates("bearing")
    # In a wide table, an id or a name is the row's own.
    nodes = [c for c in table.candidates("node") if len(bearings) == 1 or squash(c.label) not in VAGUE_NAMES]
    is_long = nodes and len(table.named.get("bearing", ())) < 2
    table.load(() if bearings or is_long else table.columns)
    if is_long:
        reports = _read_long(table, unit, convention)
    else:
        columns = _wide_columns(table, "bearing")
        names = tuple(map(node_name, columns))
        levels = _read_wide_levels(table, table.candidates("level"), names) if table.candidates("level") else None
        reports = Reports(names, _read_angles(table, columns, unit, convention), levels)
    unused = [c.label for c in table.columns if NODE_STATE.rank(c.label) is not None and c.label not in reports.nodes]
    if unused:
        message = "%s: not used: %s. Nodes stay where the layout puts them, and bearings count from true north"
        logger.warning(message, table.source.path, listing(unused))
    return reports


def check_one_target(table: Table, reports: Reports) -> None:
    """Refuse a log in which a column tells several targets apart."""
    nodes = np.zeros(len(table.frame), int) if reports.places is None else reports.places
    for column, targets in table.groups("target").items():
        if column.label == table.roles.get("node"):
            continue
        if squash(column.label) in VAGUE_NAMES and "target" not in table.named:
            # Such a column may instead name nodes, which keep one name, or calls, which a node hears once.
            codes, _ = table.names(column)
            pairs = pd.DataFrame({"node": nodes, "target": codes})[codes >= 0]
            if pairs.duplicated().mean() < 0.25 or pairs.groupby("node")["target"].nunique().max() == 1:
                continue
        raise table.error(
            f"{column.label!r} may name several targets ({listing(targets, 8)}); choose one with where:"
            f" {{{pasted(column.label)}: {pasted(targets[0])}}}, or keep all rows with columns: {{target: null}}"
        )


def read_levels_file(table: Table, other: Table, reports: Reports, times: Times | None, unit: str | None) -> np.ndarray:
    """The levels of a second wide table, for each row of the first: by time if both have one, else by row."""
    if reports.places is not None:
        raise table.error("is a long table, so its levels belong in a column of its own and not in levels_path")
    other.load(() if other.candidates("level") else other.columns)
    levels = pd.DataFrame(_read_wide_levels(other, _wide_columns(other, "level", reports.nodes), reports.nodes))
    other_times = read_times(other, unit)
    table.dropped.update(other.dropped)
    table.roles["level"] = other.roles["level"]
    if times and other_times:
        levels = levels.groupby(other_times.seconds).first().reindex(times.seconds)
        if levels.isna().all(axis=None):
            raise other.error(f"shares no time with {table.source.path}; check levels_path")
    elif table.length == other.length:  # Rows without any value are not loaded, but still count.
        levels = levels.set_axis(other.frame.index - other.rows.first).reindex(table.frame.index - table.rows.first)
    elif len(levels) != len(table.frame):
        counts = f"has {len(levels):,} rows and {table.source.path} has {len(table.frame):,}"
        raise other.error(f"{counts}; check levels_path")
    return levels.to_numpy()


def _read_long(table: Table, unit: str | None, convention: str) -> Reports:
    if len(rivals := table.rivals("bearing")) > 1 and all(map(names_a_node, rivals)):
        raise _shape_error(table, "bearing", rivals)
    bearing = table.find("bearing")
    node = table.find("node")
    if node is None or bearing is None:
        raise table.missing_error("the nodes or the bearings", "node: ..., bearing: ...")
    if table.numbers_rows(node):
        raise table.missing_error(f"the nodes, as {node.label!r} may only number the rows,", "node: ...")
    codes, names = table.names(node)
    nodes = sorted(names, key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name))
    places = np.append(pd.Index(nodes).get_indexer(names), -1)[codes]
    levels = _read_levels(table, [level]) if (level := table.find("level")) else None
    return Reports(tuple(nodes), _read_angles(table, [bearing], unit, convention), levels, places)


def _wide_columns(table: Table, role: str, nodes: tuple[str, ...] = ()) -> list[Column]:
    """A wide table's columns of one quantity: those named for it, else bare names that are plainly nodes'."""
    columns = table.candidates(role)
    taken = {column for other in table.known for column in table.candidates(other)}
    taken -= {column for column in taken if column.label == "T" and table.rivals("time") != [column]}  # a node
    others = [column for column in table.columns if column not in taken and _NOT_A_NODE.rank(column.label) is None]
    if not columns:  # Under bare names, a column of words is a remark.
        columns = [c for c in others if table.cells(c).isna().all() or np.isfinite(table.numbers(c)).any()]
        is_plain = bool(columns) and (bool(nodes) or are_labels(columns))
    elif len(columns) == 1 and not (names_a_node(columns[0]) and are_labels(columns)):
        if others and "node" not in table.named and role == "bearing":
            answer = ROW_NAMES if table.columns[0].label == ROW_NAMES else "..."
            raise table.missing_error("the nodes", f"node: {answer}}}, or, for one fixed node, columns: {{node: null")
        is_plain = True
    else:
        is_plain = role in table.named or all(map(names_a_node, columns))
    if not is_plain or len(set(map(node_name, columns))) < len(columns):
        raise _shape_error(table, role, columns)
    table.roles[role] = tuple(column.label for column in columns)
    return columns


def _shape_error(table: Table, role: str, columns: list[Column]) -> ScenarioError:
    return table.error(
        f"cannot tell the {role}s among {listing((column.label for column in table.columns), 40)}. For one report in"
        f" each row, set columns: {{node: ..., {role}: ...}}; for a column for each node, list them, as in"
        f" columns: {{{role}: [{', '.join(pasted(column.label) for column in columns[:40]) or '..., ...'}]}}"
    )


def _read_wide_levels(table: Table, columns: list[Column], nodes: tuple[str, ...]) -> np.ndarray:
    in_order = list(range(len(nodes))) if len(table.named.get("level", ())) == len(nodes) else None
    places = match_nodes([node_name(column) for column in columns], nodes) or in_order
    if places is None:
        raise table.error(
            f"the level columns {listing(column.label for column in columns)} do not fit the nodes {listing(nodes)};"
            " list one per node with columns: {level: [..., ...]}, or ignore them with columns: {level: null}"
        )
    table.roles["level"] = tuple(column.label for column in columns)
    return spread(_read_levels(table, columns), places, len(nodes))


def _read_levels(table: Table, columns: list[Column]) -> np.ndarray:
    levels = np.column_stack([table.numbers(column) for column in columns])
    for column, own in zip(columns, levels.T, strict=True):
        problem = "is no level in dB; list it under missing, or ignore the levels with columns: {level: null}"
        _check_range(table, column, own, _MAX_LEVEL, problem)
    return levels


def _read_angles(table: Table, columns: list[Column], unit: str | None, convention: str) -> np.ndarray:
    stated = [RADIANS[unit] if unit else column.factor(RADIANS) for column in columns]
    factors = np.array([factor or next(filter(None, stated), RADIANS["degrees"]) for factor in stated])
    values = np.column_stack([table.numbers(c, RADIANS, factor) for c, factor in zip(columns, factors, strict=True)])
    for column, own, factor in zip(columns, values.T, factors, strict=True):
        problem = "is too large for a bearing; check unit and columns: {bearing: ...}, or list it under missing"
        _check_range(table, column, own, 2.5 * _TURN / factor, problem)  # A logger may add a turn or two.
    if magnetic := [column.label for column in columns if {"mag", "magnetic"}.intersection(column.words)]:
        logger.warning("%s: %s is taken as true; add the declination first", table.source.path, listing(magnetic))
    known = values[np.isfinite(values)]
    if not any(stated) and len(known) > 3 and np.abs(known).max() < 6.3 and (known % 1).any():
        raise table.error("all bearings lie within 2π, so they may be radians; set unit: radians or unit: degrees")
    angles = values * factors
    outside = (angles < 0) | (angles > _TURN + 1e-9)
    if outside.any() and np.isin(values[outside], _MAYBE_NO_VALUE).all():
        first = int(outside.any(axis=0).argmax())
        marks = ", ".join([*map(pasted, table.source.missing), *(f"{mark:g}" for mark in np.unique(values[outside]))])
        problem = f"may stand for no bearing; set missing: [{marks}], or write it as a positive angle within one turn"
        raise table.cell_error(columns[first], outside[:, first], problem)
    angles = (np.pi / 2 - angles if convention == "math" else angles) % _TURN
    angles[angles == _TURN] = 0.0  # what a tiny negative angle rounds to
    return angles


def _check_range(table: Table, column: Column, values: np.ndarray, limit: float, problem: str) -> None:
    """Blank the usual marks for no value, in place, and refuse any other value beyond a limit."""
    table.drop(table.check_readable(column, values), "unreadable values")
    size = np.abs(values)
    values[np.isin(size, _NO_VALUE) & (size > limit / 2)] = np.nan  # In mils, 999 is a bearing like any other.
    if (beyond := np.abs(values) > limit).any():
        raise table.cell_error(column, beyond, problem)
