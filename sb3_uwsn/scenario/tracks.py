"""Target tracks from an AIS download or a plain table of time, x and y."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from os import PathLike
from typing import Any, overload

import numpy as np
import pandas as pd

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.readers.cells import listing
from sb3_uwsn.readers.cleaning import JITTER, Fixes, find_breaks, find_moored, find_wild, runs
from sb3_uwsn.readers.geo import Origin
from sb3_uwsn.readers.paths import usable_fixes
from sb3_uwsn.readers.positions import read_depths, read_positions
from sb3_uwsn.readers.tables import Roles, Table
from sb3_uwsn.readers.times import read_times
from sb3_uwsn.scenario.sources import TracksFile

MAX_ROWS = 50_000_000

_AIS_MIN_SPEED = 0.25  # m/s
_MIN_SPEED = 0.05


@dataclass(frozen=True, eq=False)
class Track:
    """One unbroken stretch of a target's travel, of two fixes or more."""

    name: str
    """The target. All pieces of one target share it."""
    times: np.ndarray
    """(m,) increasing seconds. Dates count from the file's earliest; plain numbers keep their zero."""
    positions: np.ndarray
    """(m, 2) east and north in metres, or (m, 3) with the depth if the file has one."""


@dataclass(frozen=True, eq=False)
class Tracks(Sequence[Track]):
    """The tracks of a file, ordered by name and then by time."""

    tracks: tuple[Track, ...] = field(repr=False)
    origin: Origin | None = None
    """Latitude and longitude of the local frame, or None for a file in metres."""
    dropped: dict[str, int] = field(default_factory=dict)
    """The number of dropped rows, by reason."""
    roles: Roles = field(default_factory=dict)
    """The column that took each role."""

    @overload
    def __getitem__(self, index: int) -> Track: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Track]: ...
    def __getitem__(self, index: int | slice) -> Track | Sequence[Track]:
        return self.tracks[index]

    def __len__(self) -> int:
        return len(self.tracks)


def read_tracks(
    path: str | PathLike[str] | TracksFile | pd.DataFrame, origin: Origin | None = None, **options: Any
) -> Tracks:
    """Read tracks, split at gaps and without wild fixes and moored spells.

    :param path: A table with one fix per row, as a file or a DataFrame, or a :class:`TracksFile`.
    :param origin: Latitude and longitude of the frame to project into, such as a layout's. By default the median of
        the fixes. A file in metres keeps its coordinates, and its tracks have no origin.
    :param options: Any setting of :class:`TracksFile`, such as ``where={"MMSI": 235013375}``.
    :raises ScenarioError: If the file is unreadable or ambiguous, or no target in it moves.
    """
    if origin is not None and not (np.shape(origin) == (2,) and abs(origin[0]) <= 90 and abs(origin[1]) <= 360):
        raise ScenarioError(f"origin should be a latitude and a longitude in degrees, got {origin!r}")
    return tracks_and_start(Table(TracksFile, path, options, MAX_ROWS), origin, intervals_only=True)[0]


def tracks_and_start(
    table: Table[TracksFile], origin: Origin | None, intervals_only: bool = False
) -> tuple[Tracks, datetime | None]:
    """The tracks of a table, and the moment of their second 0 if it has dates.

    :param intervals_only: The moment is not needed, so the order of day and month may not matter.
    """
    table.load()
    positions = read_positions(table)
    times = read_times(table, intervals_only)
    if times is None:
        raise table.missing_error("the time", "time: ...")
    targets = _read_targets(table)
    usable = usable_fixes(table, positions.known, times.seconds, targets)

    seconds, start = times.from_start()
    rows = np.flatnonzero(usable)
    rows = rows[np.argsort(seconds[rows], kind="stable")]
    rows = rows[np.argsort(targets.codes[rows], kind="stable")]
    points, origin = positions.project(rows, None if origin is None else (float(origin[0]), float(origin[1])))
    fixes = Fixes(targets.codes[rows], seconds[rows], points, rows)
    _check_targets(table, fixes)
    fixes, breaks = _clean(table, fixes)

    places = np.column_stack([fixes.points.real, fixes.points.imag])
    if depth_column := table.find("depth"):
        places = _add_depths(places, fixes, read_depths(table, depth_column)[fixes.rows])
    names = targets.categories.tolist()
    tracks = tuple(
        Track(names[fixes.targets[first]], fixes.times[first : first + length], places[first : first + length])
        for first, length in zip(*runs(breaks), strict=True)
    )
    return Tracks(tracks, origin, table.report(), table.roles), start


def _read_targets(table: Table) -> pd.Categorical:
    """Each row's target, with the names in order. An id that differs in each row names none."""
    column = table.find("name")
    if column is None or (column.words == {"id"} and "name" not in table.named and table[column].is_unique):
        table.roles.pop("name", None)
        return pd.Categorical.from_codes(np.zeros(len(table.frame), np.int8), ["1"])
    names = table.names(column)
    return names.reorder_categories(sorted(names.categories))


def _clean(table: Table[TracksFile], fixes: Fixes) -> tuple[Fixes, np.ndarray]:
    """The fixes worth keeping, and a mask of those that start a track."""
    source = table.source
    fixes = fixes[table.drop(~fixes.first & (fixes.intervals == 0), "repeated")]
    fixes = fixes[table.drop(find_wild(fixes, source.max_speed), "wild")]
    breaks = find_breaks(fixes, source.max_gap, source.max_speed)
    is_ais = any("mmsi" in column.words for column in table.columns)
    min_speed = source.min_speed if source.min_speed is not None else _AIS_MIN_SPEED if is_ais else _MIN_SPEED
    moored = find_moored(fixes, breaks, min_speed)
    breaks |= np.diff(moored, prepend=False)
    keep = table.drop(moored, "moored") & table.drop(breaks & np.append(breaks[1:], True) & ~moored, "isolated")
    if not keep.any():
        advice = "check min_speed, max_speed, max_gap and time_unit"
        raise table.error(f"has no moving target (dropped {table.summary()}); {advice}")
    return fixes[keep], breaks[keep]


def _check_targets(table: Table, fixes: Fixes) -> None:
    """Refuse fixes that one target cannot have made: several at one time, or ones that hop between places."""
    is_named = "name" in table.roles or "name" in table.named
    if is_named and "time" in table.roles:
        return
    twice = ~fixes.first & (fixes.intervals == 0) & (fixes.moves != 0)
    if "time" not in table.roles and twice.mean() > 0.25 and not (fixes.intervals % 86400).any():
        raise table.missing_error("the time of day, which tells one day's fixes apart,", "time: ...")
    # One target is further away after several fixes than after one. Interleaved ones come back.
    points = fixes.points[:1000]
    moves = [np.median(np.abs(points[lag:] - points[:-lag])) for lag in range(1, min(len(points) // 3, 30))]
    if not is_named and (twice.mean() > 0.25 or (moves and moves[0] > max(JITTER, 3 * min(moves)))):
        raise table.error(
            "seems to hold several targets; name the column that tells them apart with columns: {name: ...}, from"
            f" {listing(table.columns)}, or set columns: {{name: null}} if there is one"
        )


def _add_depths(places: np.ndarray, fixes: Fixes, depths: np.ndarray) -> np.ndarray:
    """Missing depths are interpolated in time, or 0 for a target that has none."""
    for start, length in zip(*runs(fixes.first), strict=True):
        times = fixes.times[start : start + length]
        own = depths[start : start + length]
        known = np.isfinite(own)
        own[:] = np.interp(times, times[known], own[known]) if known.any() else 0.0
    return np.column_stack([places, depths])
