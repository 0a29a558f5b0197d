"""Starting a track with no prior: a broad one from the levels, and a robust fix from the first bearings.

A broad track cannot tell a wild bearing from a good one, so the bearings must outvote each other. Their errors are
then taken to follow Student's t. The update starts from the most probable crossing of two bearings, and reweights
each bearing as it iterates.
"""

import math

import numpy as np

from sb3_uwsn.jit import inner
from sb3_uwsn.network.bearings import Sight, cross_range_variance
from sb3_uwsn.network.filter import open_track, position_variance
from sb3_uwsn.network.memory import Networks
from sb3_uwsn.physics.acoustics import NEPERS_PER_DB
from sb3_uwsn.physics.motion import X, Y, wrap

BROAD = 0.15
"""A track whose spread is past this share of the sensing range is broad."""

FREEDOM = 4.0
"""The degrees of freedom of a bearing's error, in a fix."""

MOST_CROSSED = 16
"""Only this many of the loudest reports are crossed with each other. All of them judge each crossing."""


@inner
def takes_fix(net: Networks) -> bool:
    """Whether the track is too broad to linearise about its mean, and there are bearings to cross."""
    n_reports = 0
    if position_variance(net) >= (BROAD * net.model.sensing_range) ** 2:
        for c in range(net.status.n_candidates):
            n_reports += math.isfinite(net.candidates[c].azimuth)
    return n_reports >= 2


@inner
def open_blind(net: Networks, heard: np.ndarray) -> None:
    """Open a track at the power-weighted centre of the nodes that hear, or over the whole field if none does.

    Nodes all around the target would fill a disc of the sensing range, with a mean square radius of half its square.
    Whatever their own scatter lacks of that, the target may be off to one side: outside a small array, say.
    """
    model = net.model
    east, north, variance = model.centre_east, model.centre_north, model.field_variance
    if len(heard) > 0:
        total = east = north = 0.0
        for i in range(len(heard)):
            node = net.nodes[heard[i].node]
            power = math.exp(NEPERS_PER_DB * min(max(heard[i].level - heard[0].level, -300.0), 300.0))
            total, east, north = total + power, east + power * node.east, north + power * node.north
        east, north, scatter = east / total, north / total, 0.0
        for i in range(len(heard)):
            node = net.nodes[heard[i].node]
            scatter += ((node.east - east) ** 2 + (node.north - north) ** 2) / len(heard)
        variance = max((model.sensing_range**2 / 2 - scatter) / 2, (model.sensing_range / 5) ** 2)
    depth = model.target_depth
    open_track(net, (east, north, depth), (0.0, 0.0), variance, 1 + depth * depth / 12, model.velocity_variance)
    net.status.tracking = len(heard) > 0


@inner
def _misfit(net: Networks, east: float, north: float) -> float:
    """Minus twice the log posterior of a position."""
    total = 2 * ((east - net.mean[X]) ** 2 + (north - net.mean[Y]) ** 2) / position_variance(net)
    for c in range(net.status.n_candidates):
        candidate = net.candidates[c]
        if math.isfinite(candidate.azimuth):
            node = net.nodes[candidate.node]
            error = wrap(candidate.azimuth - math.atan2(east - node.east, north - node.north))
            variance = candidate.variance + net.model.compass_variance
            total += (FREEDOM + 1) * math.log1p(error * error / (FREEDOM * variance))
    return total


@inner
def first_guess(net: Networks) -> tuple[float, float]:
    """Where to start the update: the track's mean or, for a fix, the best point on a bearing's ray.

    The points tried on each ray are its crossings with the others, and the one as far from the node as the mean is.
    """
    east, north = net.mean[X], net.mean[Y]
    if not takes_fix(net):
        return east, north
    best, n_crossed = _misfit(net, east, north), 0
    for i in range(net.status.n_candidates):
        n_crossed += math.isfinite(net.candidates[i].azimuth)
        for j in range(i + 1 if n_crossed <= MOST_CROSSED else 0):
            a, b = net.candidates[i], net.candidates[j]
            if math.isfinite(a.azimuth + b.azimuth):
                start, other = net.nodes[a.node], net.nodes[b.node]
                dx, dy = other.east - start.east, other.north - start.north
                reach = (dx * math.cos(b.azimuth) - dy * math.sin(b.azimuth)) / math.sin(a.azimuth - b.azimuth)
                if i == j:
                    distance = math.sqrt((net.mean[X] - start.east) ** 2 + (net.mean[Y] - start.north) ** 2)
                    reach = max(distance, BROAD * net.model.sensing_range)
                x, y = start.east + reach * math.sin(a.azimuth), start.north + reach * math.cos(a.azimuth)
                misfit = _misfit(net, x, y)
                if reach > 0 and misfit < best:
                    east, north, best = x, y, misfit
    return east, north


@inner
def report_variance(net: Networks, line: Sight, direction_variance: float, residual: float) -> float:
    """The variance in m² with which the update weighs a report that passes ``residual`` m from its latest iterate.

    In a fix it grows with the residual, as Student's t has it. The range is then the fix's, which is known
    far better than the prior's spread says.
    """
    if not takes_fix(net):
        return cross_range_variance(line, direction_variance, position_variance(net))
    variance = cross_range_variance(line, direction_variance, (BROAD * net.model.sensing_range) ** 2)
    return (FREEDOM * variance + residual**2) / (FREEDOM + 1)
