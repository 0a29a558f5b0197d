"""The fixes of moving nodes, from a table of their own."""

from dataclasses import dataclass, field
from datetime import datetime
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from sb3_uwsn.readers.cleaning import Fixes
from sb3_uwsn.readers.geo import Origin
from sb3_uwsn.readers.paths import NOWHERE, sound_fixes, usable_fixes
from sb3_uwsn.readers.positions import read_positions
from sb3_uwsn.readers.tables import Roles, Table
from sb3_uwsn.readers.times import read_times
from sb3_uwsn.scenario.sources import GpsFile

MAX_ROWS = 50_000_000


@dataclass(frozen=True, eq=False)
class NodePaths:
    """Where some nodes were over time. :meth:`BearingLog.with_positions` puts it to use."""

    names: tuple[str, ...]
    """The nodes' names."""
    fixes: Fixes = field(repr=False)
    """Their fixes, by node and then by time."""
    origin: Origin | None
    """Latitude and longitude of the local frame, or None for a file in metres."""
    start: datetime | None
    """The UTC moment of second 0, or None for a file with no dates."""
    max_gap: float | None = None
    """As in :class:`GpsFile`."""
    dropped: dict[str, int] = field(default_factory=dict)
    """The number of dropped rows, by reason."""
    roles: Roles = field(default_factory=dict)
    """The column that took each role."""


def read_gps(path: str | PathLike[str] | GpsFile | pd.DataFrame, **options: Any) -> NodePaths:
    """Read the fixes of moving nodes.

    :param path: A table with a time, a node and a position in each row, as a file or a DataFrame, or a
        :class:`GpsFile`.
    :param options: Any setting of :class:`GpsFile`, such as ``max_gap=7200``.
    :raises ScenarioError: If the file is unreadable or ambiguous.
    """
    table = Table(GpsFile, path, options, MAX_ROWS)
    table.load()
    positions = read_positions(table)
    times = read_times(table)
    node = table.find("node")
    if times is None:
        raise table.missing_error("the time", "time: ...")
    if node is None or table.numbers_rows(node):
        raise table.missing_error("the nodes", "node: ...")
    names = table.names(node)
    usable = usable_fixes(table, positions.known, times.seconds, names)

    seconds, start = times.from_start()
    points = np.full(len(usable), NOWHERE)
    points[usable], origin = positions.project(np.flatnonzero(usable))
    fixes, wild = sound_fixes(names.codes, seconds, points)
    n_repeated = int(usable.sum()) - len(fixes.rows) - len(wild)
    if n_repeated > len(fixes.rows) / 4 and len(np.unique(points[usable])) > 1.25 * len(fixes.rows):
        raise table.error(
            "puts its nodes in several places at one time; name a finer time or the right nodes, with columns: "
            "{time: ...} or {node: ...}"
        )
    table.dropped += {"repeated": n_repeated, "wild": len(wild)}
    return NodePaths(tuple(names.categories), fixes, origin, start, table.use("max_gap"), table.report(), table.roles)
