"""The problem of one step, written as a :class:`~sb3_uwsn.subsets.GoalLayout`. It is also the observation.

The goals are the tracks, and the *sectors* of the map. A sector counts as a round track, to which a node adds just the
information that leaves the share of its unseen targets which that node would miss.
"""

import math
from typing import NamedTuple

import numpy as np

from sb3_uwsn.jit import Record, borrow, inlined, inner
from sb3_uwsn.physics import symmetric
from sb3_uwsn.physics.geometry import beyond
from sb3_uwsn.physics.motion import VX, VY, X, Y
from sb3_uwsn.subsets.goals import FIRST_GOAL_FEATURE, GOAL, LINK_SIZE, LINK_XX, PRIOR_XX, WORTH, GoalLayout
from sb3_uwsn.tracking.angles import sight
from sb3_uwsn.tracking.information import information
from sb3_uwsn.tracking.lone import show_node
from sb3_uwsn.tracking.state import position_covariance, position_variance
from sb3_uwsn.traffic import clusters, life, unseen
from sb3_uwsn.traffic.earshot import FARTHEST
from sb3_uwsn.traffic.fusion import false_alarms, share_heard
from sb3_uwsn.traffic.memory import CELLS_IN_RANGE, Networks, track_of
from sb3_uwsn.traffic.sightings import QUICK, direction_variance, list_sightings

N_LINKS = 8
"""A node is listed as serving this many goals: those that it would help most."""

LIMIT = 100.0
"""No entry of an observation is larger in size."""

SOON = 4
"""In steps."""

LEAST_GAIN = 2e-4
"""A link that would gain less than this share of the cut-off is left out."""

NODE_COLUMNS = {
    "available": "1 if the node can be woken. Otherwise its row is all zeros.",
    "cost": "The energy that all would spend on waking it, over that of a report of one bearing from one hop away",
    "track_gain": "The root of the worth that it alone would take from the confirmed tracks",
    "search_gain": "The same for the other goals",
    "bearings": "How many it is expected to report, over 4",
    "asleep": "`n / (8 + n)`, where it last woke `n` steps ago",
    "battery": "The share of its capacity that it has spent",
    "inside": "How far it lies inside the field, in sensing ranges, up to 2",
    "east": "Its place, from the field's centre, over half of the field's longer side",
    "north": "Likewise",
}
CONTEXT_COLUMNS = {
    "track_worth": "The summed worth of the confirmed tracks, over the usual number of targets",
    "search_worth": "The same for the other goals",
}
GOAL_COLUMNS = {
    "confirmed": "1 for a track that is reported",
    "tentative": "1 for any other track. A sector has neither.",
    "number": "The probability that the track exists, or the root of the sector's expected number of targets",
    "spread": "The track's spread, in cut-offs",
    "inward": f"How much farther inside the track's course takes it in {SOON} steps, in sensing ranges",
    "inside": "As for a node",
    "east": "Likewise",
    "north": "Likewise",
}
"""The meaning of the features, in their order. Worth is GOSPA in units of the cut-off."""

AVAILABLE, COST, TRACK_GAIN, SEARCH_GAIN, BEARINGS, ASLEEP, BATTERY, NODE_PLACE = range(8)
CONFIRMED, TENTATIVE, NUMBER, SPREAD, INWARD, GOAL_PLACE = range(FIRST_GOAL_FEATURE, FIRST_GOAL_FEATURE + 6)
N_FEATURES, N_CONTEXT = len(NODE_COLUMNS), len(CONTEXT_COLUMNS)
ROW_SIZE = N_FEATURES + N_LINKS * LINK_SIZE
GOAL_SIZE = FIRST_GOAL_FEATURE + len(GOAL_COLUMNS)


class Sheet(NamedTuple):
    """One network's observation as views, and arrays to work in."""

    rows: np.ndarray  # (n_nodes, ROW_SIZE)
    context: np.ndarray  # (N_CONTEXT,)
    goals: np.ndarray  # (n_goals, GOAL_SIZE) the places of the tracks, and then the sectors row by row
    relevant: np.ndarray  # (rows, columns) the unseen targets of each cell, as far as they matter
    gains: np.ndarray  # (N_LINKS,) of the node at hand


@inner
def sectors_across(cells: int) -> int:
    return (cells + CELLS_IN_RANGE - 1) // CELLS_IN_RANGE


def goal_layout(networks: Networks) -> GoalLayout:
    """That of the observations of these networks."""
    rows, columns = networks.outside.shape
    n_goals = networks.tracks.shape[1] - 1 + sectors_across(rows) * sectors_across(columns)
    return GoalLayout(N_FEATURES, N_LINKS, N_CONTEXT, n_goals, len(GOAL_COLUMNS))


@inlined
def sheet_of(observations: np.ndarray, b: int, n_nodes: int, relevant: np.ndarray, gains: np.ndarray) -> Sheet:
    """For observation ``b`` of a batch of zeros."""
    flat = borrow(observations)[b]
    end = n_nodes * ROW_SIZE
    rows = flat[:end].reshape(n_nodes, ROW_SIZE)
    goals = flat[end + N_CONTEXT :].reshape(-1, GOAL_SIZE)
    return Sheet(rows, flat[end : end + N_CONTEXT], goals, borrow(relevant), borrow(gains))


@inner
def _rooted(entry: float) -> float:
    return math.copysign(min(math.sqrt(abs(entry)), LIMIT), entry)


@inner
def _relevance(outside: float) -> float:
    """How much a target matters that lies this many sensing ranges outside the field, and may come in."""
    return min(max(1 - outside, 0.0), 1.0)


@inner
def _bounded(value: float) -> float:
    return min(max(value, -2.0), 2.0)


@inner
def _write_place(net: Networks, columns: np.ndarray, east: float, north: float) -> float:
    """Write the last three features. Returns how far the place lies outside the field, in sensing ranges."""
    outside = beyond(net.edges, east, north) / net.model.sensing_range
    columns[0] = _bounded(-outside)
    columns[1] = _bounded((east - net.model.centre_east) / net.beliefs.half_side)
    columns[2] = _bounded((north - net.model.centre_north) / net.beliefs.half_side)
    return outside


@inner
def _write_track(net: Networks, index: int, goal: np.ndarray) -> None:
    """A reported track is worth its expected error, and any other the penalty for missing its target."""
    track = track_of(net, index)
    mean = track.mean
    reach = net.model.sensing_range
    outside = _write_place(net, goal[GOAL_PLACE:], mean[X], mean[Y])
    ahead = SOON * net.model.step_time
    soon = beyond(net.edges, mean[X] + ahead * mean[VX], mean[Y] + ahead * mean[VY]) / reach
    variance = position_variance(track)
    is_reported = life.is_reported(net, index)
    goal[CONFIRMED if is_reported else TENTATIVE] = 1.0
    goal[NUMBER] = track.status.existence
    goal[SPREAD] = spread = min(math.sqrt(variance) / net.beliefs.cutoff, 4.0)
    goal[INWARD] = _bounded(outside - soon)
    has_left = is_reported and 0 < outside < soon
    goal[WORTH] = 0.0 if has_left else track.status.existence * _relevance(outside) * (spread if is_reported else 0.5)

    xx, xy, yy, _, _, _ = symmetric.scale(position_covariance(track), 1 / variance)
    floor = 1 / LIMIT**2
    xx, xy, yy, _, _, _ = symmetric.inverse((xx + floor, xy, yy + floor, 0.0, 0.0, 0.0), 2)
    for entry, value in enumerate((xx - 1, xy, yy - 1)):
        goal[PRIOR_XX + entry] = _rooted(value)


@inner
def _write_sectors(net: Networks, sheet: Sheet) -> None:
    beliefs = net.beliefs
    across = sectors_across(beliefs.columns)
    sectors = sheet.goals[len(net.tracks) - 1 :]
    for row in range(beliefs.rows):
        for column in range(beliefs.columns):
            number = sheet.relevant[row, column] = unseen.in_cell(net, row, column) * _relevance(
                net.outside[row, column]
            )
            sectors[row // CELLS_IN_RANGE * across + column // CELLS_IN_RANGE, WORTH] += number / 2
    side = CELLS_IN_RANGE * beliefs.cell
    for sector in range(len(sectors)):
        goal = sectors[sector]
        goal[WORTH] = min(goal[WORTH], LIMIT)
        goal[NUMBER] = math.sqrt(2 * goal[WORTH])
        goal[PRIOR_XX] = goal[PRIOR_XX + 2] = 1.0
        east, north = (sector % across + 0.5) * side, (sector // across + 0.5) * side
        _write_place(net, goal[GOAL_PLACE:], beliefs.west + east, beliefs.south + north)


@inner
def _offer(sheet: Sheet, row: np.ndarray, goal: int, gain: float, xx: float, xy: float, yy: float) -> None:
    """Count a link's gain, and list it in place of the node's weakest if it gains more."""
    row[TRACK_GAIN if sheet.goals[goal, CONFIRMED] > 0 else SEARCH_GAIN] += gain
    weakest = 0
    for place in range(N_LINKS):
        if sheet.gains[place] < sheet.gains[weakest]:
            weakest = place
    if gain > sheet.gains[weakest]:
        sheet.gains[weakest] = gain
        first = N_FEATURES + weakest * LINK_SIZE
        row[first + GOAL] = goal / len(sheet.goals)
        shrunk = min(1.0, LIMIT**2 / 10 / (xx + yy))
        for entry, value in enumerate((xx, xy, yy)):
            row[first + LINK_XX + entry] = _rooted(shrunk * value)


@inner
def _link_tracks(net: Networks, node: Record, sightings: np.ndarray, sheet: Sheet, row: np.ndarray) -> None:
    for i in range(len(sightings)):
        sighting = sightings[i]
        track = track_of(net, sighting.track)
        row[BEARINGS] += track.status.existence * sighting.chance
        worth = sheet.goals[sighting.track, WORTH] * sighting.chance * net.beliefs.delivery
        if worth > LEAST_GAIN:
            shown = show_node(track, node)
            line = sight(net.model, track.mean, shown)
            shown.variance = direction_variance(net.model, line, sighting.level, sighting.level_variance, math.nan)
            added = information(track, shown, line)
            p = position_covariance(track)
            # With h h' for the information, a bearing takes the share `taken` of the variance h' P h.
            seen = p[0] * added[0] + 2 * p[1] * added[1] + p[2] * added[2]
            taken = sighting.chance * net.beliefs.delivery * seen / (1 + seen)
            added = symmetric.scale(added, taken / (1 - taken) / max(seen, 1e-300))
            variance = position_variance(track)
            left = symmetric.trace(symmetric.inverse(symmetric.add(symmetric.inverse(p, 2), added), 2))
            gain = sheet.goals[sighting.track, WORTH] * max(1 - math.sqrt(left / variance), 0.0)
            _offer(sheet, row, sighting.track, gain, variance * added[0], variance * added[1], variance * added[2])


@inner
def _link_sectors(net: Networks, node: Record, heard: float, sheet: Sheet, row: np.ndarray) -> None:
    reach = FARTHEST * net.model.sensing_range
    first_row, end_row, first_column, end_column = unseen.cells_around(net.beliefs, node.east, node.north, reach)
    across = sectors_across(net.beliefs.columns)
    for south in range(first_row - first_row % CELLS_IN_RANGE, end_row, CELLS_IN_RANGE):
        for west in range(first_column - first_column % CELLS_IN_RANGE, end_column, CELLS_IN_RANGE):
            found = 0.0
            for r in range(max(south, first_row), min(south + CELLS_IN_RANGE, end_row)):
                for c in range(max(west, first_column), min(west + CELLS_IN_RANGE, end_column)):
                    found += sheet.relevant[r, c] * unseen.chance_in_cell(net, node, r, c)
            gain = heard * found / 2
            if gain > LEAST_GAIN:
                goal = len(net.tracks) - 1 + south // CELLS_IN_RANGE * across + west // CELLS_IN_RANGE
                added = 2 / max(1 - gain / sheet.goals[goal, WORTH], 0.01) ** 2 - 2
                row[BEARINGS] += 2 * gain
                _offer(sheet, row, goal, gain, added, 0.0, added)


@inner
def pose(net: Networks, sheet: Sheet, room: np.ndarray) -> None:
    """Fill an observation of zeros.

    :param room: A ``SIGHTING`` for each place of a track.
    """
    model = net.model
    for index in range(net.status.n_tracks):
        _write_track(net, index, sheet.goals[index])
    _write_sectors(net, sheet)
    for goal in range(len(sheet.goals)):
        sheet.context[int(sheet.goals[goal, CONFIRMED] == 0)] += sheet.goals[goal, WORTH] / net.beliefs.usual_number
    for entry in range(N_CONTEXT):
        sheet.context[entry] = min(sheet.context[entry], LIMIT)

    heard = share_heard(net)
    for index in range(len(net.nodes)):
        node = net.nodes[index]
        row = sheet.rows[index]
        if clusters.is_available(model, node):
            for place in range(N_LINKS):
                sheet.gains[place] = LEAST_GAIN
            _link_tracks(net, node, list_sightings(net, node, heard, QUICK, room), sheet, row)
            _link_sectors(net, node, heard * net.beliefs.delivery, sheet, row)
            n_bearings = row[BEARINGS] + false_alarms(net)
            row[AVAILABLE] = 1.0
            row[COST] = min((node.path_cost + n_bearings * node.bearing_cost) / net.beliefs.energy_unit, LIMIT)
            row[TRACK_GAIN], row[SEARCH_GAIN] = math.sqrt(row[TRACK_GAIN]), math.sqrt(row[SEARCH_GAIN])
            row[BEARINGS] = min(n_bearings / 4, LIMIT)
            row[ASLEEP] = node.asleep_for / (8 * model.step_time + node.asleep_for)
            _write_place(net, row[NODE_PLACE:], node.east, node.north)
            row[BATTERY] = 1 - node.charge / model.capacity
