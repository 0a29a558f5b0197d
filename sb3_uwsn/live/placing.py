"""A log and its nodes in one frame of metres, whether a layout or the log itself says where they were."""

import logging
from dataclasses import replace

import numpy as np

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.readers.cells import listing
from sb3_uwsn.readers.geo import Origin, to_geographic, to_local
from sb3_uwsn.scenario.bearings import BearingLog
from sb3_uwsn.scenario.layouts import Layout
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.scenario.site import load_layout

logger = logging.getLogger("sb3_uwsn")

NORTH_STEP = 1e-4
"""Degrees of latitude over which a meridian's direction is found."""


def place_log(log: BearingLog, scenario: Scenario) -> tuple[BearingLog, Layout]:
    """The log with a column for each node and bearings from the frame's north, and the nodes in that frame.

    The layout has a node that moves at its median position. Bearings whose node's position is unknown are dropped.
    """
    has_layout = not isinstance(scenario.layout, str)
    if not has_layout and log.positions is None:
        raise ScenarioError(
            "say where the nodes are: give --layout FILE, --gps FILE, or a scenario that names a layout file; or name "
            "the log's own columns of positions, with --log-set 'columns={lat: ..., lon: ...}'"
        )
    if has_layout:
        layout = load_layout(scenario)
        log = log.for_layout(layout)
    else:
        unknown = np.full((len(log.nodes), 3), [np.nan, np.nan, 0.0])
        layout = Layout(unknown, log.nodes, log.origin, has_depths=False)
    is_geographic = (layout.origin if log.positions is None else log.origin) is not None
    origin = scenario.origin or (layout.origin if is_geographic else None) or log.origin
    places = layout.positions.copy()
    places[:, :2] = _reframed(places[:, :2], layout.origin, origin)
    if log.positions is not None:
        if scenario.origin is None and (layout.origin is None) != (log.origin is None):
            _refuse_two_frames(log)
            places[:, :2] = np.nan
        log = _with_moving_nodes(replace(log, positions=_reframed(log.positions, log.origin, origin)), places)
    if is_geographic and origin is not None:
        log = _turned_into_frame(log, places, origin)

    is_placed = np.isfinite(places[:, 0])
    if not is_placed.all():  # those nodes have no bearing left
        log = log.select(nodes=is_placed)
    if len(np.unique(places[is_placed, :2], axis=0)) < 2:
        raise ScenarioError("tracking needs nodes in at least two places")
    return replace(log, origin=origin), Layout(places[is_placed], log.nodes, origin, has_depths=layout.has_depths)


def _reframed(points: np.ndarray, origin: Origin | None, new_origin: Origin | None) -> np.ndarray:
    """(..., 2) points in another frame. Those in plain metres are in it already."""
    if origin is None or new_origin is None or origin == new_origin:
        return points
    moved = points.copy()
    known = np.isfinite(points[..., 0])
    moved[known] = np.column_stack(to_local(*to_geographic(points[known, 0], points[known, 1], origin), new_origin))
    return moved


def _refuse_two_frames(log: BearingLog) -> None:
    """A layout in metres and a log in degrees, or the reverse, do no harm only while the layout places no node."""
    has_position = np.isfinite(np.asarray(log.positions)[..., 0]).any(0)
    if (log.reported.any(0) & ~has_position).any():
        raise ScenarioError(
            "origin: of the layout and the nodes' logged positions, one is in metres and the other in degrees; give "
            "the [lat, lon] of the point (0, 0)"
        )


def _with_moving_nodes(log: BearingLog, places: np.ndarray) -> BearingLog:
    """Give the layout's ``places`` to the nodes for which the log has none, and the others' medians to the layout."""
    positions = np.array(log.positions)
    for node in range(len(log.nodes)):
        path = positions[:, node]
        if len(known := path[np.isfinite(path[:, 0])]):
            places[node, :2] = np.median(known, axis=0)
        else:
            path[:] = places[node, :2]
    is_lost = np.isnan(positions[..., 0])
    counts = np.count_nonzero(is_lost & np.isfinite(log.bearings), axis=0)
    dropped = log.dropped
    if n_lost := int(counts.sum()):
        problem = (
            f"{n_lost:,} bearings of {listing(np.array(log.nodes)[counts > 0])} have no position of their node, since "
            "its fixes are missing, wild or too far apart"
        )
        if 2 * n_lost > np.isfinite(log.bearings).sum():
            raise ScenarioError(f"{problem}; check the clocks, bridge longer gaps with max_gap, or give a layout")
        logger.warning("Dropped: %s", problem)
        dropped = dropped | {"without a position": n_lost}
    levels = None if log.levels is None else np.where(is_lost, np.nan, log.levels)
    bearings = np.where(is_lost, np.nan, log.bearings)
    return replace(log, bearings=bearings, levels=levels, positions=positions, dropped=dropped)


def _turned_into_frame(log: BearingLog, places: np.ndarray, origin: Origin) -> BearingLog:
    """Meridians converge, so a node's north is not the frame's. At 80° of latitude they differ by 1° in 20 km."""
    rows, nodes = np.nonzero(np.isfinite(log.bearings))
    bearings = log.bearings.copy()
    if log.positions is None:
        bearings[rows, nodes] += _direction_of_north(places[:, :2], origin)[nodes]
    else:
        bearings[rows, nodes] += _direction_of_north(log.positions[rows, nodes], origin)
    return replace(log, bearings=bearings % (2 * np.pi))


def _direction_of_north(points: np.ndarray, origin: Origin) -> np.ndarray:
    latitudes, longitudes = to_geographic(points[:, 0], points[:, 1], origin)
    northward = np.column_stack(to_local(np.minimum(latitudes + NORTH_STEP, 90), longitudes, origin))
    southward = np.column_stack(to_local(np.maximum(latitudes - NORTH_STEP, -90), longitudes, origin))
    return np.arctan2(*(northward - southward).T)
