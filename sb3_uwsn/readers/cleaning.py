"""Cutting raw fixes into clean stretches of travel. All targets are handled at once, as runs of one sorted array."""

import numpy as np

WINDOW = 7  # fixes in a running median, which therefore sees through three wild ones in a row
JITTER = 50.0  # m that a good fix may be off
CLOCK_SLACK = 5.0  # s that a time stamp may be off
WILD_FACTOR = 4.0  # times the usual pace
GAP_FACTOR = 5.0
SHORTEST_GAP = 200.0
MOORED_TIME = 300.0

_BATCH = 20_000


class Fixes:
    """Fixes sorted by target, then by time. ``points`` are east + i north, and ``rows`` index the file's rows."""

    def __init__(self, targets: np.ndarray, times: np.ndarray, points: np.ndarray, rows: np.ndarray) -> None:
        self.targets = targets
        self.times = times
        self.points = points
        self.rows = rows
        self.first = np.diff(targets, prepend=-1) != 0  # true at each target's first fix
        self.intervals = np.ediff1d(times, to_begin=0)  # from the fix before, so meaningless at a target's first

    @property
    def moves(self) -> np.ndarray:
        """The way from the fix before, which is too large to keep."""
        return np.ediff1d(self.points, to_begin=0)

    def __getitem__(self, keep: np.ndarray) -> "Fixes":
        return self if keep.all() else Fixes(self.targets[keep], self.times[keep], self.points[keep], self.rows[keep])


def runs(first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The start and length of each run, given a mask of their first items."""
    starts = np.flatnonzero(first)
    return starts, np.diff(starts, append=len(first))


def find_wild(fixes: Fixes, max_speed: float) -> np.ndarray:
    """Fixes that lie much further from their neighbours' median than the target's own pace can explain."""
    first = fixes.first
    moves = fixes.moves
    steps = np.abs(moves)
    wild = np.zeros(len(first), bool)
    # Only a fix close in order to a leap can be wild. And in a window that keeps heading into one quadrant, the middle
    # fix is itself the median. That spares most fixes the medians below.
    turns = np.diff(moves.real > 0, prepend=False) | np.diff(moves.imag > 0, prepend=False)
    suspects = _widen((steps > JITTER) & ~first) & _widen(turns | first | np.roll(first, -1))
    starts, lengths = runs(first)
    for part in _batches(suspects):
        run = np.searchsorted(starts, part, side="right") - 1
        near = _windows(part, starts[run], lengths[run], WINDOW)
        off = np.abs(fixes.points[part] - _median(fixes.points.real[near]) - 1j * _median(fixes.points.imag[near]))
        far = (off > JITTER) & (lengths[run] > 2)
        part = part[far]
        run = run[far]
        near = near[far]
        off = off[far]
        windows = (_windows(part, starts[run] + 1, lengths[run] - 1, size) for size in (2 * WINDOW + 1, 5))
        wide, narrow = (_median(steps[window] / np.maximum(fixes.intervals[window], 1e-3)) for window in windows)
        # At a target's ends the window is lopsided, and a brief departure from a mooring must not look wild.
        pace = np.where(near[:, WINDOW // 2] == part, wide, narrow)
        span = _median(np.abs(fixes.times[near] - fixes.times[part, None])) + CLOCK_SLACK
        wild[part] = off > JITTER + np.minimum(WILD_FACTOR * pace, max_speed) * span
    return wild


def find_breaks(fixes: Fixes, max_gap: float | None, max_speed: float) -> np.ndarray:
    """True at each fix that starts a new piece: a target's first, or one after a silence or an impossible jump."""
    first = fixes.first
    intervals = fixes.intervals
    breaks = first | (np.abs(fixes.moves) > JITTER + max_speed * (intervals + CLOCK_SLACK))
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
    times = fixes.times
    points = fixes.points
    moored = _find_spells(fixes, breaks, min_speed)

    # What is left may be too short for that test: a brief piece, or a swing at anchor between two spells.
    starts, lengths = runs(breaks | (np.diff(moored, prepend=False)))
    homes = np.repeat(points[starts], lengths)
    reach = np.maximum.reduceat(np.abs(np.subtract(points, homes, out=homes)), starts)
    duration = times[starts + lengths - 1] - times[starts]
    has_moored = np.isin(fixes.targets[starts], fixes.targets[starts[moored[starts]]])
    return moored | np.repeat(reach < min_speed * np.where(has_moored, 2 * MOORED_TIME, duration), lengths)


def _find_spells(fixes: Fixes, breaks: np.ndarray, min_speed: float) -> np.ndarray:
    """Fixes that some stay of five minutes, within one piece, covers."""
    starts, lengths = runs(breaks)
    clock = np.cumsum(np.where(breaks, 0.0, fixes.intervals))
    ends = np.searchsorted(clock, clock + MOORED_TIME - 1e-3)
    in_piece = ends < np.repeat(starts + lengths, lengths)
    begins = np.concatenate([_stays(fixes, part, ends[part], min_speed) for part in _batches(in_piece)])
    edges = np.zeros(len(breaks) + 1, np.int32)
    edges[begins] = 1
    np.subtract.at(edges, ends[begins] + 1, np.int32(1))
    return np.cumsum(edges[:-1], dtype=np.int32) > 0


def _stays(fixes: Fixes, begins: np.ndarray, ends: np.ndarray, min_speed: float) -> np.ndarray:
    """Those of ``begins`` from which the target got no further, up to its end, than ``min_speed`` would take it."""
    homes = fixes.points[begins]
    reach = min_speed * (fixes.times[ends] - fixes.times[begins])
    stays = np.abs(fixes.points[ends] - homes) < reach
    begins, spans, homes, reach = begins[stays], (ends - begins)[stays], homes[stays], reach[stays]
    # The points in between tell a round trip from a stay.
    probes = begins + spans * np.array([[1], [2], [3]]) // 4
    return begins[(np.abs(fixes.points[probes] - homes) < reach).all(axis=0)]


def _widen(mask: np.ndarray) -> np.ndarray:
    """True within half a window of a true item."""
    padded = np.pad(mask, WINDOW // 2)
    return np.any([padded[shift : shift + len(mask)] for shift in range(WINDOW)], axis=0)


def _batches(mask: np.ndarray) -> list[np.ndarray]:
    """The indices where a mask is true, in portions whose windows take little memory."""
    indices = np.flatnonzero(mask)
    return np.array_split(indices, len(indices) // _BATCH + 1)


def _windows(centres: np.ndarray, starts: np.ndarray, lengths: np.ndarray, size: int) -> np.ndarray:
    """(n, size) indices around each centre, moved to stay inside its run. A shorter run is spread over the window."""
    spans = np.minimum(lengths, size)
    lowest = np.clip(centres - size // 2, starts, starts + lengths - spans)
    offsets = np.outer(np.arange(size + 1), 2 * np.arange(size) + 1) // (2 * size)  # by span
    return lowest[:, None] + offsets.take(spans, axis=0)


def _median(windows: np.ndarray) -> np.ndarray:
    return np.sort(windows, axis=1)[:, windows.shape[1] // 2]
