"""The true positions at a log's times, for scoring a replay. No tracker sees them."""

import numpy as np

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.readers.cells import listing
from sb3_uwsn.readers.geo import Origin
from sb3_uwsn.readers.tables import Table
from sb3_uwsn.scenario.bearings import BearingLog
from sb3_uwsn.scenario.sources import TracksFile
from sb3_uwsn.scenario.tracks import MAX_ROWS, Track, tracks_and_start


def read_truth(source: TracksFile, log: BearingLog, origin: Origin | None, origin_given: bool = False) -> list[Track]:
    """The pieces of the one target's track in a file, on the log's clock and in the layout's frame.

    :param origin: Latitude and longitude of that frame, or None for a layout in metres that has none.
    :param origin_given: Whether the user set it. The centre that we choose for a layout says nothing of their metres.
    """
    if log.times is None:
        raise ScenarioError("the log has no times, so no truth can be matched to it")
    options = {"min_speed": source.min_speed or 0.0}  # A target that lies still has a true position too.
    tracks, start = tracks_and_start(Table(TracksFile, source, options, MAX_ROWS), origin)
    if origin is None and tracks.origin is not None:
        raise ScenarioError("origin: the layout is in metres and the truth in degrees; give the layout's [lat, lon]")
    if origin is not None and tracks.origin is None and not origin_given:
        raise ScenarioError(
            "origin: the layout is in degrees and the truth in metres; give the [lat, lon] of the truth's (0, 0)"
        )
    if len(names := sorted({track.name for track in tracks})) > 1:
        raise ScenarioError(f"{source.path} holds the targets {listing(names)}; choose one with where")
    if (start is None) != (log.start is None):
        raise ScenarioError("either the log or the truth has dates and the other plain numbers; write both alike")
    offset = (start - log.start).total_seconds() if start and log.start else 0.0
    pieces = [Track(track.name, track.times + offset, track.positions) for track in tracks]
    if np.isnan(positions_at(pieces, log.times)).all():
        first = pieces[0].times[0] - log.times[0]
        last = pieces[-1].times[-1] - log.times[0]
        raise ScenarioError(
            f"{source.path} covers none of the log's times: it runs from {first:,.0f} to {last:,.0f} s after the "
            f"log's start, and the log lasts {np.ptp(log.times):,.0f} s"
        )
    return pieces


def positions_at(pieces: list[Track], times: np.ndarray) -> np.ndarray:
    """(times, 2) east and north, interpolated within each piece and NaN outside them."""
    positions = np.full((len(times), 2), np.nan)
    for piece in pieces:
        within = slice(np.searchsorted(times, piece.times[0]), np.searchsorted(times, piece.times[-1], "right"))
        for axis in range(2):
            positions[within, axis] = np.interp(times[within], piece.times, piece.positions[:, axis])
    return positions
