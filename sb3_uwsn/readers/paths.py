"""Where a moving node was between its fixes, as far as they can tell."""

import numpy as np
import pandas as pd

from sb3_uwsn.readers.cleaning import CLOCK_SLACK, JITTER, Fixes, find_wild
from sb3_uwsn.readers.tables import Table

MAX_SPEED = 60.0
"""No node is faster, m/s."""

LONGEST_GAP = 3700.0
"""s. Drifters that report by satellite do so about once an hour."""

GAP_FACTOR = 3.0
SHORT_WAY = 300.0
"""A straight line stands for a gap of at most this many usual intervals, or in which the node got this far, in m."""

LONGEST_HOLD = 600.0
"""s. Beside a gap or an end, a fix stands for as long as the node takes to move ``JITTER``, and no longer than this."""

NOWHERE = complex(np.nan, np.nan)


def usable_fixes(table: Table, is_placed: np.ndarray, seconds: np.ndarray, names: pd.Categorical) -> np.ndarray:
    """Which rows of a table have a position, a time and a name. The others are counted as dropped."""
    usable = table.drop(~is_placed, "without a position")
    usable &= table.drop(usable & np.isnan(seconds), "without a time")
    usable &= table.drop(usable & names.isna(), "without a name")
    if not usable.any():
        raise table.error(f"has no usable fix (dropped {table.summary()})")
    return usable


def sound_fixes(nodes: np.ndarray, times: np.ndarray, points: np.ndarray) -> tuple[Fixes, np.ndarray]:
    """The fixes that have a node, a time and a place, in order and without repeats; and the indices of the wild ones.

    :param nodes: Each fix's node, or -1.
    :param points: East + i north, m.
    """
    rows = np.flatnonzero((nodes >= 0) & np.isfinite(times) & np.isfinite(points))
    rows = rows[np.lexsort((times[rows], nodes[rows]))]
    fixes = Fixes(nodes[rows], times[rows], points[rows], rows)
    fixes = fixes[fixes.first | (fixes.intervals > 0)]
    wild = find_wild(fixes, MAX_SPEED) if len(rows) else np.zeros(0, bool)
    return fixes[~wild], fixes.rows[wild]


def points_at(fixes: Fixes, nodes: np.ndarray, times: np.ndarray, max_gap: float | None) -> np.ndarray:
    """Where each of these nodes was at its time, as east + i north. NaN where the fixes do not show it.

    :param max_gap: The longest time in s that a straight line may bridge, in place of our rule.
    """
    points = np.full(len(nodes), NOWHERE)
    for node, asked in pd.Series(nodes).groupby(nodes).indices.items():
        own = slice(*np.searchsorted(fixes.targets, [node, node + 1]))
        if own.start < own.stop:
            points[asked] = _along_path(fixes.times[own], fixes.points[own], times[asked], max_gap)
    return points


def _along_path(times: np.ndarray, points: np.ndarray, asked: np.ndarray, max_gap: float | None) -> np.ndarray:
    intervals = np.diff(times)
    ways = np.abs(np.diff(points))
    is_bridged = intervals <= (max_gap or LONGEST_GAP)
    hold = CLOCK_SLACK
    if len(intervals):
        hold = np.clip(JITTER / max(np.median(ways / intervals), 1e-9), CLOCK_SLACK, LONGEST_HOLD)
        if max_gap is None:
            is_bridged &= (intervals <= GAP_FACTOR * np.median(intervals)) | (ways <= SHORT_WAY)

    following = np.searchsorted(times, asked)
    before = np.maximum(following - 1, 0)
    after = np.minimum(following, len(times) - 1)
    nearest = np.where(asked - times[before] < times[after] - asked, before, after)
    held = np.where(np.abs(asked - times[nearest]) <= hold, points[nearest], NOWHERE)
    return np.where(np.pad(is_bridged, 1)[following], np.interp(asked, times, points), held)
