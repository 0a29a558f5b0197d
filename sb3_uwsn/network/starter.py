"""Starting a track with no prior: a broad one from the levels, and a robust fix from the first bearings.

A broad track cannot tell a wild bearing from a good one, so the bearings must outvote each other. Their errors are
then taken to follow Student's t. The search starts from the most probable crossing of two bearings, and reweights
each bearing as it iterates.
"""

import math

import numpy as np

from sb3_uwsn.jit import Record, inner
from sb3_uwsn.network.bearings import Angle, angle_of, cross_range_variance, n_angles, position_covariance, sight
from sb3_uwsn.network.filter import open_track, position_variance
from sb3_uwsn.network.memory import Networks
from sb3_uwsn.physics import symmetric
from sb3_uwsn.physics.acoustics import NEPERS_PER_DB
from sb3_uwsn.physics.motion import VX, VY, VZ, X, Y, Z, wrap

BROAD = 0.15
VERY_BROAD = 0.6
"""The spreads of such tracks, as shares of the sensing range."""

VAGUE = 0.3
"""A fix whose spread is past this share of a member's range is vague."""

MOST_SPEEDUP = 3.0
"""A target that is found again is taken to be at most this many times faster than targets usually are."""

FREEDOM = 4.0
"""The degrees of freedom of a bearing's error, in a fix."""

MOST_CROSSED = 16
"""Only this many of the loudest reports are crossed with each other. All of them judge each crossing."""

MAX_ITERATIONS = 10
TOLERANCE = 0.03
"""The search for a fix stops once it moves by less than this share of the fix's spread."""


@inner
def takes_fix(net: Networks) -> bool:
    """Whether the track is too broad to linearise about its mean, and there are bearings to cross."""
    n_reports = 0
    if position_variance(net) >= (BROAD * net.model.sensing_range) ** 2:
        for c in range(net.status.n_candidates):
            n_reports += math.isfinite(net.candidates[c].azimuth)
    return n_reports >= 2


@inner
def _power(heard: np.ndarray, i: int) -> float:
    """A level as a power, relative to the first one."""
    return math.exp(NEPERS_PER_DB * min(max(heard[i].level - heard[0].level, -300.0), 300.0))


@inner
def _centre_of_hearing(net: Networks, heard: np.ndarray) -> tuple[float, float, float]:
    """The power-weighted centre of the nodes that hear, and the variance of the target about it on each axis.

    Nodes all around the target would fill a disc of the sensing range, with a mean square radius of half its square.
    Whatever their own scatter lacks of that, the target may be off to one side: outside a small array, say. Nor is the
    centre better than a mean of as many points of that disc as carry the weight.
    """
    total = squares = east = north = 0.0
    for i in range(len(heard)):
        node = net.nodes[heard[i].node]
        power = _power(heard, i)
        total += power
        squares += power * power
        east += power * node.east
        north += power * node.north
    east /= total
    north /= total
    scatter = 0.0
    for i in range(len(heard)):
        node = net.nodes[heard[i].node]
        scatter += ((node.east - east) ** 2 + (node.north - north) ** 2) / len(heard)
    disc = net.model.sensing_range**2 / 4  # the variance of its points on each axis
    return east, north, max(disc - scatter / 2, disc * squares / total**2, (net.model.sensing_range / 5) ** 2)


@inner
def _mean_square(net: Networks, state: int, about: float) -> float:
    return (net.mean[state] - about) ** 2 + net.covariance[state, state]


@inner
def open_blind(net: Networks, heard: np.ndarray) -> None:
    """Open a track among the nodes that hear, or over the whole field if none does.

    A target that is found again may have dived or sped up since its pass began, as far as the lost track suggests.
    """
    model = net.model
    east, north, variance = model.centre_east, model.centre_north, model.field_variance
    if len(heard) > 0:
        east, north, variance = _centre_of_hearing(net, heard)
    depth = model.target_depth
    depth_variance = 1 + depth * depth / 12
    speed_variance = model.velocity_variance
    dive_variance = model.dive_variance
    if net.status.tracking or net.status.strikes > 0:
        lost_speed = (_mean_square(net, VX, 0.0) + _mean_square(net, VY, 0.0)) / 2
        speed_variance = min(max(lost_speed, speed_variance), MOST_SPEEDUP**2 * speed_variance)
        if model.dimensions == 3:
            depth_variance += min(_mean_square(net, Z, depth), model.sensing_range**2)
            dive_variance += min(_mean_square(net, VZ, 0.0), speed_variance)
    open_track(net, (east, north, depth), (0.0, 0.0), (variance, depth_variance), (speed_variance, dive_variance))
    net.status.tracking = len(heard) > 0


@inner
def trusts_fix(net: Networks, fix: np.ndarray, fix_variance: float) -> bool:
    """Whether the update should be linearised about a fix. One that is vague beside a member's range would seem sharper
    than it is, unless the track is so broad that nothing else is known."""
    if position_variance(net) >= (VERY_BROAD * net.model.sensing_range) ** 2:
        return True
    for c in range(net.status.n_candidates):
        report = net.candidates[c]
        slant = sight(net.model, fix, net.nodes[report.node]).slant
        if n_angles(net.model, report) > 0 and fix_variance > (VAGUE * slant) ** 2:
            return False
    return True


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
def _first_guess(net: Networks) -> tuple[float, float]:
    """Where to start the search for a fix: the best point on a bearing's ray.

    The points tried on each ray are its crossings with the others, and the one as far from the node as the mean is.
    """
    east, north = net.mean[X], net.mean[Y]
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
def surprise_in_fix(model: Record, report: Record, angle: Angle, fix_variance: float) -> float:
    """An angle's squared residual from a fix, in standard deviations."""
    variance = cross_range_variance(angle.line, report.variance, fix_variance) + _fault_variance(model, angle)
    return (angle.range * math.atan2(angle.sin, angle.cos)) ** 2 / variance


@inner
def variance_in_fix(model: Record, report: Record, angle: Angle, fix_variance: float) -> float:
    """An angle's variance across the line of sight, m². It grows with the residual, as Student's t has it."""
    variance = cross_range_variance(angle.line, report.variance, fix_variance)
    surprise = surprise_in_fix(model, report, angle, fix_variance)
    return variance + (variance + _fault_variance(model, angle)) * surprise / FREEDOM


@inner
def _fault_variance(model: Record, angle: Angle) -> float:
    return angle.bias_slope**2 * model.compass_variance + model.drift_variance


@inner
def find_fix(net: Networks, state: np.ndarray) -> float:
    """Put the most probable position into a copy of the mean, and return the total variance of that position, m².

    These are Gauss-Newton steps in the position alone, in which a node's bias and drift count as noise.
    """
    model = net.model
    spatial = model.dimensions == 3
    state[X], state[Y] = _first_guess(net)
    prior = symmetric.inverse(position_covariance(net), model.dimensions)
    fix_variance = min(position_variance(net), (BROAD * model.sensing_range) ** 2)
    for _ in range(MAX_ITERATIONS):
        information = prior
        offset = net.mean[X] - state[X], net.mean[Y] - state[Y], net.mean[Z] - state[Z] if spatial else 0.0
        pull = symmetric.times(prior, offset)
        for c in range(net.status.n_candidates):
            report = net.candidates[c]
            for which in range(n_angles(model, report)):
                angle = angle_of(net, report, state, which == 1)
                weight = 1 / (variance_in_fix(model, report, angle, fix_variance) + _fault_variance(model, angle))
                information = symmetric.add(information, symmetric.outer(angle.across, weight))
                pull = symmetric.add_vector(pull, angle.across, weight * angle.range * math.atan2(angle.sin, angle.cos))
        posterior = symmetric.inverse(information, model.dimensions)
        fix_variance = symmetric.trace(posterior)
        east, north, down = symmetric.times(posterior, pull)
        state[X] += east
        state[Y] += north
        if spatial:
            state[Z] += down
        if east * east + north * north + down * down < TOLERANCE**2 * fix_variance:
            break
    return fix_variance
