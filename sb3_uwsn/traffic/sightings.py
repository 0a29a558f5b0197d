"""What a node should hear of each track, and how well a bearing fits that."""

import math

import numpy as np

from sb3_uwsn.jit import Record, inner, record
from sb3_uwsn.models.slots import propagation, sensor
from sb3_uwsn.physics.acoustics import NEPERS_PER_DB
from sb3_uwsn.physics.geometry import Line, wrap
from sb3_uwsn.physics.motion import X, Y
from sb3_uwsn.tracking.angles import cross_range_variance, sight
from sb3_uwsn.tracking.lone import Track
from sb3_uwsn.tracking.state import position_variance
from sb3_uwsn.traffic.earshot import below, chance_of_level, density_of_level, line_at, normal_density
from sb3_uwsn.traffic.memory import Networks, track_of

MOST_MASKED = 0.99
"""No track is more surely masked than this."""

LEAST_MASKER = 0.5
"""Only a track that is this probable masks others."""

THOROUGH, QUICK = (0.0, 2.5), (0.02, 1.2)
"""The least existence of a track that is listed, and by how many spreads it may lie out of range. A report is fused
thoroughly. Planning looks at every node, and so leaves out what hardly matters to it."""

SIGHTING = record(
    track=np.int64,
    azimuth=float,  # rad
    azimuth_variance=float,  # from the track's spread alone
    level=float,  # dB
    level_variance=float,  # without the measurement's
    unmasked=float,  # the chance that no louder target hides it
    chance=float,  # that the node hears it, if it exists
)
"""A track that may be within a node's range."""


@inner
def _variance_along(track: Track, east: float, north: float) -> float:
    p = track.covariance
    return east * east * p[X, X] + 2 * east * north * p[X, Y] + north * north * p[Y, Y]


@inner
def _level_at(track: Track, node: Record, distance: float, distance_variance: float) -> tuple[float, float]:
    """The mean and the variance of the track's level, if it lies at about this horizontal distance from a node."""
    model = track.model
    line = line_at(model, math.sqrt(distance * distance + distance_variance), node.depth)
    slope = model.spreading / NEPERS_PER_DB * line.flat / line.slant**2
    level = track.status.source_level - propagation(model).loss(line)
    return level, track.status.source_variance + slope * slope * distance_variance


@inner
def _sight(track: Track, node: Record, sighting: Record) -> None:
    model = track.model
    line = sight(model, track.mean, node)
    along = max(_variance_along(track, line.east / line.flat, line.north / line.flat), 0.0) + model.drift_variance
    sighting.azimuth = math.atan2(line.east, line.north)
    sighting.azimuth_variance = max(position_variance(track) - along, 0.0) / line.flat**2
    sighting.level, sighting.level_variance = _level_at(track, node, line.flat, along)
    in_range = below((model.sensing_range - line.flat) / math.sqrt(along + 1e-6))
    sighting.chance = in_range * chance_of_level(model, sighting.level, sighting.level_variance)
    sighting.unmasked = 1.0


@inner
def _mask(net: Networks, sightings: np.ndarray) -> None:
    for loud in range(len(sightings)):
        masker = sightings[loud]
        present = net.tracks[masker.track].existence * masker.chance
        for quiet in range(len(sightings) if present > LEAST_MASKER else 0):
            masked = sightings[quiet]
            apart = abs(wrap(masker.azimuth - masked.azimuth))
            variance = masker.azimuth_variance + masked.azimuth_variance + 1e-6
            angle = net.beliefs.mask_angle
            if quiet != loud and max(apart - angle, 0.0) ** 2 < 9 * variance:
                doubt = math.sqrt(variance)
                is_close = below((angle - apart) / doubt) - below((-angle - apart) / doubt)
                is_louder = below(
                    (masker.level - masked.level) / math.sqrt(masker.level_variance + masked.level_variance)
                )
                masked.unmasked *= 1 - present * is_close * is_louder


@inner
def list_sightings(
    net: Networks, node: Record, share_heard: float, care: tuple[float, float], room: np.ndarray
) -> np.ndarray:
    """The tracks that a node may hear, in the front of an array with a ``SIGHTING`` for each place of a track."""
    reach = net.model.sensing_range
    least_existence, spreads = care
    n = 0
    for index in range(net.status.n_tracks):
        squared = (net.means[index, X] - node.east) ** 2 + (net.means[index, Y] - node.north) ** 2
        if squared < ((1 + spreads) * reach) ** 2 and net.tracks[index].existence > least_existence:
            track = track_of(net, index)
            if squared < (reach + spreads * math.sqrt(position_variance(track) + net.model.drift_variance)) ** 2:
                room[n].track = index
                _sight(track, node, room[n])
                n += 1
    sightings = room[:n]
    _mask(net, sightings)
    for i in range(n):
        sighting = sightings[i]
        sighting.unmasked = share_heard * net.beliefs.most_chance * max(sighting.unmasked, 1 - MOST_MASKED)
        sighting.chance *= sighting.unmasked
    return sightings


@inner
def direction_variance(model: Record, line: Line, level: float, variance: float, measured: float) -> float:
    """That of a bearing in rad², whose level was expected with this mean and variance, and was measured or is NaN."""
    trust = variance / (variance + model.level_variance)
    if not math.isnan(measured):
        level += trust * (measured - level)
    # A bearing's variance is convex in the level, so its mean is that of a somewhat lower one.
    snr = level - NEPERS_PER_DB / 2 * trust * model.level_variance - model.noise_level
    return sensor(model).bearing_variance(line, snr)


@inner
def fault_variance(model: Record, node: Record, line: Line) -> float:
    """What the doubt about a node's compass and place adds across a line of sight, m²."""
    return line.flat**2 * (node.bias_variance + model.persistent_variance) + model.drift_variance


@inner
def likelihood(track: Track, node: Record, sighting: Record, azimuth: float, level: float) -> float:
    """The density per rad and dB that the track's target, if it exists, gives the node this bearing and level.

    The track's Gaussian is integrated along the measured ray, so this holds for a broad track close to the node too.
    """
    model = track.model
    line = sight(model, track.mean, node)
    east, north = math.sin(azimuth - node.bias), math.cos(azimuth - node.bias)
    aside = north * line.east - east * line.north
    p = track.covariance
    total = position_variance(track)
    noise = direction_variance(model, line, sighting.level, sighting.level_variance, level)
    along = _variance_along(track, east, north)
    across = total - along + cross_range_variance(line, noise, total) + fault_variance(model, node, line)
    if aside * aside > 36 * across:
        return 0.0

    shared = east * north * (p[X, X] - p[Y, Y]) + (north * north - east * east) * p[X, Y]
    distance = east * line.east + north * line.north - shared / across * aside
    variance = max(along - shared * shared / across, 0.0) + model.drift_variance + 1e-6
    ahead = (distance + math.sqrt(distance * distance + 0.64 * variance)) / 2  # about the mean of its positive part
    in_range = below((model.sensing_range - distance) / math.sqrt(variance))
    is_behind = distance < -3 * math.sqrt(variance)
    expected, expected_variance = _level_at(track, node, ahead, variance)
    fit = normal_density(aside, across) * ahead * density_of_level(model, level, expected, expected_variance)
    return 0.0 if is_behind else sighting.unmasked * in_range * fit
