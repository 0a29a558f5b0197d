"""The row of inputs from which a node decides. It follows from that node's own record, track and chart alone."""

import math

import numpy as np

from sb3_uwsn.jit import inner
from sb3_uwsn.physics.geometry import beyond
from sb3_uwsn.physics.motion import VX, VY, X, Y
from sb3_uwsn.tracking.state import position_variance
from sb3_uwsn.watch.memory import Watchers, track_of
from sb3_uwsn.watch.tracks import variance_after

LIMIT = 4.0
"""No input is larger in size."""

SOON = 8
"""In steps."""

STEPS_UNIT = 16.0
"""The steps to the closest approach are counted in this unit."""

COLUMNS = {
    "awake": "1 if the node is awake, and so decides. A sleeper's row is all zeros.",
    "hears": "1 if it has a bearing, and so can report",
    "level": "The level above the threshold, in units of 10 dB",
    "knows": "1 if it has a track. Otherwise the next seven are zero.",
    "spread": "The log of the track's spread over `hold_radius`",
    "gain": "The share of the track's variance that the node's bearing would remove",
    "distance": "From the node to the track, in sensing ranges",
    "closest": "The least distance that the track's course will bring, in sensing ranges",
    "until_closest": f"The steps until then, over {STEPS_UNIT:g}; negative once it has passed",
    "outside": "How far the track lies outside the field, in sensing ranges; negative inside",
    "outside_soon": f"The same, {SOON} steps ahead",
    "packet": "`4 / (4 + n)`, where a packet last came or went `n` steps ago",
    "heard": "The same, for when it last heard a target",
    "fresh": "`2 / (2 + n)`, where it woke `n` steps ago",
    "on_air": "The packets that were on air around it in the last step, over `cluster_size`",
    "inside": "How far the node lies inside the field, in sensing ranges",
    "east": "Its place in the field, from -1 to 1",
    "north": "Likewise",
    "battery": "The share of its capacity that it has spent",
    "dice": "A random number of its own from -1 to 1, with which nodes can fall out of step",
}
"""The meaning of each input, in their order."""

AWAKE, HEARS, LEVEL, KNOWS, SPREAD, GAIN, DISTANCE, CLOSEST, UNTIL_CLOSEST, OUTSIDE, OUTSIDE_SOON = range(11)
PACKET, HEARD, FRESH, ON_AIR, INSIDE, EAST, NORTH, BATTERY, DICE = range(11, len(COLUMNS))

PACKET_HALF_LIFE = 4.0
FRESH_HALF_LIFE = 2.0
"""After this many steps those inputs are one half."""


@inner
def _bounded(value: float) -> float:
    return min(max(value, -LIMIT), LIMIT)


@inner
def _write_track(net: Watchers, index: int, row: np.ndarray) -> None:
    node = net.nodes[index]
    track = track_of(net, index)
    reach = net.model.sensing_range
    variance = position_variance(track)
    row[KNOWS] = 1.0
    row[SPREAD] = _bounded(math.log(variance / net.costs.hold_radius**2) / 2)
    if node.hears:
        row[GAIN] = min(max(1 - variance_after(track, node) / variance, 0.0), 1.0)

    east, north = track.mean[X], track.mean[Y]
    dx, dy = east - node.east, north - node.north
    step_east, step_north = track.mean[VX] * net.model.step_time, track.mean[VY] * net.model.step_time
    until_closest = -(dx * step_east + dy * step_north) / max(step_east**2 + step_north**2, 1e-12)
    ahead = max(until_closest, 0.0)
    row[DISTANCE] = _bounded(math.sqrt(dx * dx + dy * dy) / reach)
    row[CLOSEST] = _bounded(math.sqrt((dx + ahead * step_east) ** 2 + (dy + ahead * step_north) ** 2) / reach)
    row[UNTIL_CLOSEST] = _bounded(until_closest / STEPS_UNIT)
    row[OUTSIDE] = _bounded(beyond(net.edges, east, north) / reach)
    row[OUTSIDE_SOON] = _bounded(beyond(net.edges, east + SOON * step_east, north + SOON * step_north) / reach)


@inner
def write_inputs(net: Watchers, index: int, row: np.ndarray) -> None:
    """Fill the row of zeros of a node that is awake."""
    model = net.model
    node = net.nodes[index]
    row[AWAKE] = 1.0
    if node.hears:
        row[HEARS] = 1.0
        row[LEVEL] = _bounded((node.level - model.member_level) / 10)
    if net.tracks[index].tracking:
        _write_track(net, index, row)
    row[PACKET] = PACKET_HALF_LIFE / (PACKET_HALF_LIFE + node.since_packet)
    row[HEARD] = PACKET_HALF_LIFE / (PACKET_HALF_LIFE + node.since_heard)
    row[FRESH] = FRESH_HALF_LIFE / (FRESH_HALF_LIFE + node.awake_for)
    row[ON_AIR] = _bounded(node.n_on_air / net.costs.most_reports)
    row[INSIDE] = _bounded(-beyond(net.edges, node.east, node.north) / model.sensing_range)
    row[EAST] = _bounded(2 * (node.east - model.centre_east) / net.costs.width)
    row[NORTH] = _bounded(2 * (node.north - model.centre_north) / net.costs.height)
    row[BATTERY] = 1 - node.charge / model.capacity
    row[DICE] = 2 * node.dice - 1
