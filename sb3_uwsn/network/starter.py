"""Starting a track with no prior: a broad one from the levels, and a robust fix from the first bearings."""

import math

import numpy as np

from sb3_uwsn.jit import inner
from sb3_uwsn.network.filter import open_track, position_variance
from sb3_uwsn.network.memory import Networks
from sb3_uwsn.physics.acoustics import NEPERS_PER_DB
from sb3_uwsn.physics.motion import X, Y, wrap

BROAD = 0.15
"""A track whose spread is past this share of the sensing range is too broad to linearise about its mean."""


@inner
def open_blind(net: Networks, heard: np.ndarray) -> None:
    """Open a track at the power-weighted centre of the nodes that hear, or over the whole field if none does."""
    model = net.model
    east, north, variance = model.centre_east, model.centre_north, model.field_variance
    if len(heard) > 0:
        total = east = north = square = 0.0
        first = net.nodes[heard[0].node]
        for i in range(len(heard)):
            node = net.nodes[heard[i].node]
            power = math.exp(NEPERS_PER_DB * min(max(heard[i].level - heard[0].level, -300.0), 300.0))
            total += power
            east += power * (node.east - first.east)
            north += power * (node.north - first.north)
            square += power * ((node.east - first.east) ** 2 + (node.north - first.north) ** 2)
        east, north = east / total, north / total
        variance = max((square / total - east * east - north * north) / 4, (model.sensing_range / 5) ** 2)
        east, north = east + first.east, north + first.north
    depth = model.target_depth
    open_track(net, (east, north, depth), (0.0, 0.0), variance, 1 + depth * depth / 12, model.velocity_variance)
    net.status.tracking = len(heard) > 0


@inner
def _misfit(net: Networks, east: float, north: float) -> float:
    """Minus twice the log posterior of a position, with heavy tails on the bearings."""
    total = 2 * ((east - net.mean[X]) ** 2 + (north - net.mean[Y]) ** 2) / position_variance(net)
    for c in range(net.status.n_candidates):
        candidate = net.candidates[c]
        if math.isfinite(candidate.azimuth):
            node = net.nodes[candidate.node]
            error = wrap(candidate.azimuth - math.atan2(east - node.east, north - node.north))
            total += 5 * math.log1p(error * error / (4 * (candidate.variance + net.model.compass_variance)))
    return total


@inner
def first_guess(net: Networks) -> tuple[float, float]:
    """Where to start the update: the track's mean or, for a broad track, the best crossing of two bearings."""
    east, north = net.mean[X], net.mean[Y]
    if position_variance(net) < (BROAD * net.model.sensing_range) ** 2:
        return east, north
    best = _misfit(net, east, north)
    for i in range(net.status.n_candidates):
        for j in range(i):
            a, b = net.candidates[i], net.candidates[j]
            if math.isfinite(a.azimuth + b.azimuth):
                start, other = net.nodes[a.node], net.nodes[b.node]
                dx, dy = other.east - start.east, other.north - start.north
                reach = (dx * math.cos(b.azimuth) - dy * math.sin(b.azimuth)) / math.sin(a.azimuth - b.azimuth)
                x, y = start.east + reach * math.sin(a.azimuth), start.north + reach * math.cos(a.azimuth)
                misfit = _misfit(net, x, y)
                if reach > 0 and misfit < best:
                    east, north, best = x, y, misfit
    return east, north
