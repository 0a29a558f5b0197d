"""Cutting raw fixes into clean stretches of travel. All targets are handled at once, as runs of one sorted array."""

from dataclasses import dataclass

import numpy as np

WINDOW = 7  # fixes in a running median, which therefore sees through three wild ones in a row
JITTER = 50.0  # m that a good fix may be off
CLOCK_SLACK = 5.0  # s that a time stamp may be off
WILD_FACTOR = 4.0  # times the usual pace
GAP_FACTOR, SHORTEST_GAP = 5.0, 200.0
MOORED_TIME = 300.0

_BATCH = 20_000


@dataclass(frozen=True)
class Fixes:
    """Fixes sorted by target, then by time. ``points`` are east + i north, and ``rows`` index the file's rows."""

    targets: np.ndarray
    times: np.ndarray
    points: np.ndarray
    rows: np.ndarray

    def __getitem__(self, keep: np.ndarray) -> "Fixes":
        return Fixes(self.targets[keep], self.times[keep], self.points[keep], self.rows[keep])

    @property
    def first(self) -> np.ndarray:
        """True at each target's first fix."""
        return np.diff(self.targets, prepend=-1) != 0

    @property
    def intervals(self) -> np.ndarray:
        """Seconds since the fix before. Meaningless at a target's first fix."""
        return np.diff(self.times, prepend=self.times[:1])

    @property
    def steps(self) -> np.ndarray:
        """Metres from the fix before. Meaningless at a target's first fix."""
        return np.abs(np.diff(self.points, prepend=self.points[:1]))


def runs(first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The start and length of each run, given a mask of their first items."""
    starts = np.flatnonzero(first)
    return starts, np.diff(starts, append=len(first))


def find_wild(fixes: Fixes, max_speed: float) -> np.ndarray:
    """Fixes that lie much further from their neighbours' median than the target's own pace can explain."""
    first, steps = fixes.first, fixes.steps
    speeds = steps / np.maximum(fixes.intervals, 1e-3)
    wild = np.zeros(len(first), bool)
    # Only a fix close in order to a leap can be wild, which spares most fixes of a dense file the medians below.
    near_leap = np.convolve((steps > JITTER) & ~first, np.ones(WINDOW), "full")[WINDOW // 2 :][: len(first)] > 0
    starts, lengths = runs(first)
    for part in _batches(near_leap):
        run = np.searchsorted(starts, part, side="right") - 1
        near = _windows(part, starts[run], lengths[run], WINDOW)
        off = np.abs(fixes.points[part] - _median(fixes.points.real[near]) - 1j * _median(fixes.points.imag[near]))
        far = (off > JITTER) & (lengths[run] > 2)
        part, run, near, off = part[far], run[far], near[far], off[far]
        wide, narrow = (
            _median(speeds[_windows(part, starts[run] + 1, lengths[run] - 1, size)]) for size in (2 * WINDOW + 1, 5)
        )
        # At a target's ends the window is lopsided, and a brief departure from a mooring must not look wild.
        pace = np.where(near[:, WINDOW // 2] == part, wide, narrow)
        span = _median(np.abs(fixes.times[near] - fixes.times[part, None])) + CLOCK_SLACK
        wild[part] = off > JITTER + np.minimum(WILD_FACTOR * pace, max_speed) * span
    return wild


def find_breaks(fixes: Fixes, max_gap: float | None, max_speed: float) -> np.ndarray:
    """True at each fix that starts a new piece: a target's first, or one after a silence or an impossible jump."""
    first, intervals = fixes.first, fixes.intervals
    breaks = first | (fixes.steps > JITTER + max_speed * (intervals + CLOCK_SLACK))
    if max_gap is not None:
        return breaks | (intervals > max_gap)
    silent = ~first & (intervals > SHORTEST_GAP)
    if not silent.any():
        return breaks
    starts, lengths = runs(first)
    overall = np.median(intervals[~first])
    for long in _batches(silent):
        run = np.searchsorted(starts, long, side="right") - 1
        # Transponders report less often when slow, so the usual interval is that of the fixes nearby.
        usual = _median(intervals[_windows(long, starts[run] + 1, lengths[run] - 1, 2 * WINDOW + 1)])
        # A target with a handful of fixes has no usual interval of its own.
        usual = np.where(lengths[run] > WINDOW, usual, np.minimum(usual, overall))
        breaks[long] |= intervals[long] > GAP_FACTOR * usual
    return breaks


def find_moored(fixes: Fixes, breaks: np.ndarray, min_speed: float) -> np.ndarray:
    """Fixes in a spell of five minutes or more in which the target got no further than ``min_speed`` would take it."""
    times, points, count = fixes.times, fixes.points, len(breaks)
    starts, lengths = runs(breaks)
    clock = np.cumsum(np.where(breaks, 0.0, fixes.intervals))
    piece_end = np.repeat(starts + lengths - 1, lengths)
    ends = np.searchsorted(clock, clock + MOORED_TIME - 1e-3)
    begins = np.flatnonzero(ends <= piece_end)
    for share in (1.0, 0.5, 0.25, 0.75):  # The points in between tell a round trip from a stay.
        probes = begins + ((ends[begins] - begins) * share).astype(int)
        begins = begins[np.abs(points[probes] - points[begins]) < min_speed * (times[ends[begins]] - times[begins])]
    edges = np.bincount(begins, minlength=count + 1) - np.bincount(ends[begins] + 1, minlength=count + 1)
    moored = np.cumsum(edges[:-1]) > 0

    # What is left may be too short for that test: a brief piece, or a swing at anchor between two spells.
    starts, lengths = runs(breaks | (np.diff(moored, prepend=False)))
    reach = np.maximum.reduceat(np.abs(points - np.repeat(points[starts], lengths)), starts)
    duration = times[starts + lengths - 1] - times[starts]
    has_moored = np.isin(fixes.targets[starts], fixes.targets[starts[moored[starts]]])
    return moored | np.repeat(reach < min_speed * np.where(has_moored, 2 * MOORED_TIME, duration), lengths)


def _batches(mask: np.ndarray) -> list[np.ndarray]:
    """The indices where a mask is true, in portions whose windows take little memory."""
    indices = np.flatnonzero(mask)
    return np.array_split(indices, len(indices) // _BATCH + 1)


def _windows(centres: np.ndarray, starts: np.ndarray, lengths: np.ndarray, size: int) -> np.ndarray:
    """(n, size) indices around each centre, moved to stay inside its run. A shorter run is spread over the window."""
    spans = np.minimum(lengths, size)
    lowest = np.clip(centres - size // 2, starts, starts + lengths - spans)
    return lowest[:, None] + (2 * np.arange(size) + 1) * spans[:, None] // (2 * size)


def _median(windows: np.ndarray) -> np.ndarray:
    return np.sort(windows, axis=1)[:, windows.shape[1] // 2]
