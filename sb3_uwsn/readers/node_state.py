"""The columns of a log that say where each node was, and which way it faced."""

from copy import copy
from typing import NamedTuple

import numpy as np

from sb3_uwsn.readers.columns import NODE_STATE, Column, split_words
from sb3_uwsn.readers.geo import Origin
from sb3_uwsn.readers.paths import NOWHERE, points_at, sound_fixes
from sb3_uwsn.readers.positions import Positions, read_positions
from sb3_uwsn.readers.tables import Table

POSITION_ROLES = tuple(f"{angle}{part}" for angle in ("lat", "lon") for part in ("", "_min", "_sec", "_side"))
POSITION_ROLES += ("x", "y")
STATE_ROLES = (*POSITION_ROLES, "heading")

SAME_PLACE = 0.75
"""Positions are not the nodes' if those of different nodes lie nearer than this share of one node's successive ones."""


class NodePoints(NamedTuple):
    """Where the node of each bearing was."""

    points: np.ndarray  # east + i north in m, in the shape of the bearings; NaN where unknown
    origin: Origin | None


def state_columns(table: Table) -> list[Column]:
    """The columns whose names suggest a position or a heading, and that have no other role."""
    others = {column for role, own in table.candidates.items() if role not in STATE_ROLES for column in own}
    return [column for column in table.columns if NODE_STATE.rank(column.label) is not None and column not in others]


def views_by_node(table: Table, nodes: tuple[str, ...]) -> list[Table]:
    """A wide table as each node sees it: ``lat_A`` and ``A heading`` are node A's, and a bare ``heading`` shared."""
    columns = state_columns(table)
    views = []
    for node in nodes:
        rests = {column: rest for column in columns if (rest := _without_name(column, node))}
        view = copy(table)
        view.roles = {}
        view.candidates = dict(table.candidates)
        for role in STATE_ROLES:
            own = [column for column, rest in rests.items() if table.source.roles[role].rank(rest) is not None]
            may_be_shared = role == "heading" or len(nodes) == 1
            shared = [column for column in table.candidates[role] if may_be_shared and column.label not in nodes]
            view.candidates[role] = shared if role in table.named else own or shared
        views.append(view)
    return views


def note_roles(table: Table, views: list[Table]) -> None:
    """Note in a table's roles what its views have found: a label where they agree, and else a tuple of them."""
    for role in STATE_ROLES:
        if labels := tuple(dict.fromkeys(str(view.roles[role]) for view in views if role in view.roles)):
            table.roles[role] = labels[0] if len(labels) == 1 else labels


def read_node_points(
    table: Table, views: list[Table], nodes: np.ndarray, seconds: np.ndarray | None
) -> NodePoints | None:
    """The positions in a log's rows, if it has any. A missing one comes from the node's other rows, if they are near.

    :param views: One for each column of ``nodes``.
    :param nodes: The node of each bearing, or -1: (rows, 1) in a long table, (rows, nodes) in a wide one.
    :param seconds: (rows,) the times, if there are any.
    """
    found = {index: read_positions(view) for index, view in enumerate(views) if _has_positions(view)}
    if not any(positions.known.any() for positions in found.values()):
        return None
    if len({positions.geographic for positions in found.values()}) > 1:
        raise table.error("gives some nodes' positions in degrees and others' in metres; write them all alike")
    east = np.full(nodes.shape, np.nan)
    north = np.full(nodes.shape, np.nan)
    for index, positions in found.items():
        east[:, index] = positions.east
        north[:, index] = positions.north
    joint = Positions(east.ravel(), north.ravel(), positions.columns, positions.geographic)
    points = np.full(nodes.size, NOWHERE)
    points[joint.known], origin = joint.project(np.flatnonzero(joint.known))
    times = None if seconds is None else seconds.repeat(nodes.shape[1])

    is_named = any(table.named.get(role) for role in POSITION_ROLES)
    if nodes.shape[1] == 1 and not is_named and _follow_one_path(nodes.ravel(), times, points):
        for role in POSITION_ROLES:
            views[0].roles.pop(role, None)
        return None
    if times is not None:
        _mend(table, nodes.ravel(), times, points)
    return NodePoints(points.reshape(nodes.shape), origin)


def _without_name(column: Column, node: str) -> str:
    """The rest of a header that begins or ends with a node's name, apart from its unit. Empty for other headers."""
    words = split_words(column.label.partition("(")[0].partition("[")[0])
    name = split_words(node)
    if words[: len(name)] == name:
        return " ".join(words[len(name) :])
    return " ".join(words[: -len(name)]) if words[-len(name) :] == name else ""


def _has_positions(table: Table) -> bool:
    return any(table.rivals(first) and table.rivals(second) for first, second in (("lat", "lon"), ("x", "y")))


def _follow_one_path(nodes: np.ndarray, times: np.ndarray | None, points: np.ndarray) -> bool:
    """Whether the rows' positions are one thing's, whichever node reports."""
    rows = np.flatnonzero((nodes >= 0) & np.isfinite(points))
    rows = rows if times is None else rows[np.argsort(times[rows], kind="stable")]
    between_nodes = np.abs(np.diff(points[rows]))[np.diff(nodes[rows]) != 0]
    rows = rows[np.argsort(nodes[rows], kind="stable")]
    within_nodes = np.abs(np.diff(points[rows]))[np.diff(nodes[rows]) == 0]
    usual_move = np.median(within_nodes) if len(within_nodes) else 0.0
    return bool(len(between_nodes) and np.median(between_nodes) <= SAME_PLACE * usual_move)


def _mend(table: Table, nodes: np.ndarray, times: np.ndarray, points: np.ndarray) -> None:
    """Fill in the missing points, and remove the wild ones."""
    fixes, wild = sound_fixes(nodes, times, points)
    missing = np.flatnonzero(np.isnan(points) & (nodes >= 0) & np.isfinite(times))
    if len(missing):
        points[missing] = points_at(fixes, nodes[missing], times[missing], table.use("max_gap"))
    points[wild] = NOWHERE
    table.dropped += {"wild positions": len(wild)}
