"""The true positions at a log's times, for scoring a replay. No tracker sees them."""

import numpy as np

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.readers.cells import listing
from sb3_uwsn.readers.geo import Origin
from sb3_uwsn.readers.tables import Table
from sb3_uwsn.scenario.bearings import BearingLog
from sb3_uwsn.scenario.sources import TracksFile
from sb3_uwsn.scenario.tracks import MAX_ROWS, Track, tracks_and_start

ROUNDING = 1e-4
"""Seconds by which one stamp may differ between two files."""


def read_truth(source: TracksFile, log: BearingLog, origin: Origin | None, origin_given: bool = False) -> list[Track]:
    """The pieces of the targets' tracks in a file, on the log's clock and in the layout's frame.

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
    names = sorted({track.name for track in tracks})
    if log.targets is None and len(names) > 1:
        raise ScenarioError(f"{source.path} holds the targets {listing(names)}; choose one with where")
    if log.targets is not None and not set(names) & set(log.targets):
        raise ScenarioError(
            f"the log has the targets {listing(dict.fromkeys(log.targets))}, and {source.path} has {listing(names)}; "
            "use the same names in both, or choose one of the log's with where"
        )
    if (start is None) != (log.start is None):
        raise ScenarioError("either the log or the truth has dates and the other plain numbers; write both alike")
    offset = (start - log.start).total_seconds() if start and log.start else 0.0
    pieces = [Track(track.name, track.times + offset, track.positions) for track in tracks]
    if np.isnan(true_positions(pieces, log)).all():
        first = pieces[0].times[0] - log.times.min()
        last = pieces[-1].times[-1] - log.times.min()
        raise ScenarioError(
            f"{source.path} covers none of the log's times: it runs from {first:,.0f} to {last:,.0f} s after the "
            f"log's start, and the log lasts {np.ptp(log.times):,.0f} s"
        )
    return pieces


def true_positions(pieces: list[Track], log: BearingLog) -> np.ndarray:
    """(rows, 2) where the target of each of a log's rows was, or NaN."""
    times = np.asarray(log.times)
    if log.targets is None:
        return positions_at(pieces, times)
    positions = np.empty((len(times), 2))
    for own in np.split(np.arange(len(times)), np.flatnonzero(log.begins_target)[1:]):
        positions[own] = positions_at([piece for piece in pieces if piece.name == log.targets[own[0]]], times[own])
    return positions


def positions_at(pieces: list[Track], times: np.ndarray) -> np.ndarray:
    """(times, 2) east and north, interpolated within each piece and NaN outside them."""
    positions = np.full((len(times), 2), np.nan)
    for piece in pieces:
        within = slice(*np.searchsorted(times, [piece.times[0] - ROUNDING, piece.times[-1] + ROUNDING]))
        for axis in range(2):
            positions[within, axis] = np.interp(times[within], piece.times, piece.positions[:, axis])
    return positions
