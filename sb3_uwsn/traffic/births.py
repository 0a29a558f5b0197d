"""A bearing that may be a new target's opens a tentative track: a long ellipse on its ray.

Other nodes' bearings then sharpen it, and their silence ends it. A ghost, which is the crossing of two targets' rays,
loses its bearings to the true tracks as soon as a third node has spoken.
"""

import math
from typing import NamedTuple

from sb3_uwsn.jit import Record, inner
from sb3_uwsn.models.slots import propagation
from sb3_uwsn.physics.motion import X, Y
from sb3_uwsn.tracking.initiator import open_at
from sb3_uwsn.traffic import unseen
from sb3_uwsn.traffic.earshot import density_of_level, line_at
from sb3_uwsn.traffic.memory import Networks, track_of
from sb3_uwsn.traffic.sightings import direction_variance, fault_variance

N_POINTS = 8
"""Along a ray."""


class Ray(NamedTuple):
    """What the unseen targets make of one bearing."""

    density: float  # that one of them gives this bearing and level, per rad and dB
    distance: float  # its mean, m
    variance: float


@inner
def along_ray(net: Networks, node: Record, azimuth: float, level: float) -> Ray:
    """Sum the map along a bearing, as far as the level allows each distance."""
    model = net.model
    beliefs = net.beliefs
    east, north = math.sin(azimuth - node.bias), math.cos(azimuth - node.bias)
    spacing = model.sensing_range / N_POINTS
    total = 1e-300
    first = second = 0.0
    for point in range(N_POINTS):
        distance = (point + 0.5) * spacing
        expected = beliefs.source_level - propagation(model).loss(line_at(model, distance, node.depth))
        weight = unseen.density_at(net, node.east + distance * east, node.north + distance * north) * distance * spacing
        weight *= density_of_level(model, level, expected, beliefs.source_variance)
        total += weight
        first += weight * distance
        second += weight * distance * distance
    mean = first / total
    return Ray(beliefs.most_chance * total, mean, max(second / total - mean * mean, 0.0) + spacing**2 / 4)


@inner
def free_place(net: Networks, existence: float) -> int:
    """A place for a new track. In a full list it is that of the least probable one, if that is less so, or else -1."""
    status = net.status
    if status.n_tracks < len(net.tracks) - 1:
        status.n_tracks += 1
        return status.n_tracks - 1
    weakest = 0
    for index in range(status.n_tracks):
        if net.tracks[index].existence < net.tracks[weakest].existence:
            weakest = index
    status.n_crowded_out += net.tracks[weakest].existence > 0.5
    return weakest if net.tracks[weakest].existence < existence else -1


@inner
def open_track(net: Networks, place: int, east: float, north: float, existence: float) -> None:
    """Open a track at a point, with the usual speeds and source level. The caller gives the position its covariance."""
    track = track_of(net, place)
    status = track.status
    status.n_slots = status.identity = status.n_witnesses = 0
    status.n_judged = status.n_gated = status.pass_time = status.unheard_for = 0.0
    status.existence = existence
    status.source_level = net.beliefs.source_level
    status.source_variance = net.beliefs.source_variance
    open_at(track, east, north)


@inner
def open_on_ray(net: Networks, index: int, azimuth: float, level: float, existence: float) -> None:
    """Open a tentative track from one bearing of a node."""
    place = free_place(net, existence)
    if place < 0:
        return
    model = net.model
    node = net.nodes[index]
    ray = along_ray(net, node, azimuth, level)
    east, north = math.sin(azimuth - node.bias), math.cos(azimuth - node.bias)
    open_track(net, place, node.east + ray.distance * east, node.north + ray.distance * north, existence)

    line = line_at(model, math.sqrt(ray.distance**2 + ray.variance), node.depth)
    expected = net.beliefs.source_level - propagation(model).loss(line)
    noise = direction_variance(model, line, expected, net.beliefs.source_variance + model.level_variance, level)
    across = noise * line.slant**2 + fault_variance(model, node, line)
    p = net.covariances[place]
    p[X, X] = ray.variance * east * east + across * north * north
    p[Y, Y] = ray.variance * north * north + across * east * east
    p[X, Y] = p[Y, X] = (ray.variance - across) * east * north
    net.tracks[place].witnesses[0] = index
    net.tracks[place].n_witnesses = 1
