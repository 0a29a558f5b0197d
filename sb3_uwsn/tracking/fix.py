"""The update of a broad track, about the most probable position.

A broad track cannot tell a wild bearing from a good one, so the bearings must outvote each other. Their errors are
then taken to follow Student's t. The search starts from the most probable crossing of two bearings, and reweights
each bearing as it iterates.
"""

import math

import numpy as np

from sb3_uwsn.jit import Record, inner
from sb3_uwsn.physics import symmetric
from sb3_uwsn.physics.geometry import wrap
from sb3_uwsn.physics.motion import X, Y, Z
from sb3_uwsn.tracking.angles import Angle, angle_of, covariance_along, cross_range_variance, n_angles, project, sight
from sb3_uwsn.tracking.outliers import WILD_VARIANCE, wild_share
from sb3_uwsn.tracking.state import Tracker, absorb, position_covariance, position_variance

BROAD = 0.15
VERY_BROAD = 0.6
"""The spreads of such tracks, as shares of the sensing range."""

VAGUE = 0.3
"""A fix whose spread is past this share of a member's range is vague."""

FREEDOM = 4.0
"""The degrees of freedom of a bearing's error, in a fix."""

MOST_CROSSED = 16
"""Only this many of the loudest reports are crossed with each other. All of them judge each crossing."""

MAX_ITERATIONS = 10
TOLERANCE = 0.03
"""The search for a fix stops once it moves by less than this share of the fix's spread."""


@inner
def _trusts_fix(tracker: Tracker, detections: np.ndarray, fix: np.ndarray, fix_variance: float) -> bool:
    """Whether the update should be linearised about a fix. One that is vague beside a member's range would seem sharper
    than it is, unless the track is so broad that nothing else is known."""
    if position_variance(tracker) >= (VERY_BROAD * tracker.model.sensing_range) ** 2:
        return True
    for i in range(len(detections)):
        detection = detections[i]
        slant = sight(tracker.model, fix, tracker.nodes[detection.node]).slant
        if n_angles(tracker.model, detection) > 0 and fix_variance > (VAGUE * slant) ** 2:
            return False
    return True


@inner
def _misfit(tracker: Tracker, detections: np.ndarray, east: float, north: float) -> float:
    """Minus twice the log posterior of a position."""
    total = 2 * ((east - tracker.mean[X]) ** 2 + (north - tracker.mean[Y]) ** 2) / position_variance(tracker)
    for i in range(len(detections)):
        detection = detections[i]
        if math.isfinite(detection.azimuth):
            node = tracker.nodes[detection.node]
            error = wrap(detection.azimuth - math.atan2(east - node.east, north - node.north))
            variance = detection.variance + tracker.model.offset_variance
            total += (FREEDOM + 1) * math.log1p(error * error / (FREEDOM * variance))
    return total


@inner
def _first_guess(tracker: Tracker, detections: np.ndarray) -> tuple[float, float]:
    """Where to start the search for a fix: the best point on a bearing's ray.

    The points tried on each ray are its crossings with the others, and the one as far from the node as the mean is.
    """
    east, north = tracker.mean[X], tracker.mean[Y]
    best = _misfit(tracker, detections, east, north)
    n_crossed = 0
    for i in range(len(detections)):
        n_crossed += math.isfinite(detections[i].azimuth)
        for j in range(i + 1 if n_crossed <= MOST_CROSSED else 0):
            a = detections[i]
            b = detections[j]
            if math.isfinite(a.azimuth + b.azimuth):
                start = tracker.nodes[a.node]
                other = tracker.nodes[b.node]
                dx, dy = other.east - start.east, other.north - start.north
                reach = (dx * math.cos(b.azimuth) - dy * math.sin(b.azimuth)) / math.sin(a.azimuth - b.azimuth)
                if i == j:
                    distance = math.sqrt((tracker.mean[X] - start.east) ** 2 + (tracker.mean[Y] - start.north) ** 2)
                    reach = max(distance, BROAD * tracker.model.sensing_range)
                x, y = start.east + reach * math.sin(a.azimuth), start.north + reach * math.cos(a.azimuth)
                misfit = _misfit(tracker, detections, x, y)
                if reach > 0 and misfit < best:
                    east, north = x, y
                    best = misfit
    return east, north


@inner
def _surprise_in_fix(model: Record, detection: Record, angle: Angle, fix_variance: float) -> float:
    """An angle's squared residual from a fix, in standard deviations."""
    variance = cross_range_variance(angle.line, detection.variance, fix_variance) + _fault_variance(model, angle)
    return (angle.range * math.atan2(angle.sin, angle.cos)) ** 2 / variance


@inner
def _variance_in_fix(model: Record, detection: Record, angle: Angle, fix_variance: float) -> float:
    """An angle's variance across the line of sight, m². It grows with the residual, as Student's t has it."""
    variance = cross_range_variance(angle.line, detection.variance, fix_variance)
    surprise = _surprise_in_fix(model, detection, angle, fix_variance)
    return variance + (variance + _fault_variance(model, angle)) * surprise / FREEDOM


@inner
def _fault_variance(model: Record, angle: Angle) -> float:
    return angle.bias_slope**2 * model.offset_variance + model.drift_variance


@inner
def _find_fix(tracker: Tracker, detections: np.ndarray, state: np.ndarray) -> float:
    """Put the most probable position into a copy of the mean, and return the total variance of that position, m².

    These are Gauss-Newton steps in the position alone, in which a node's bias and drift count as noise.
    """
    model = tracker.model
    spatial = model.dimensions == 3
    state[X], state[Y] = _first_guess(tracker, detections)
    prior = symmetric.inverse(position_covariance(tracker), model.dimensions)
    fix_variance = min(position_variance(tracker), (BROAD * model.sensing_range) ** 2)
    for _ in range(MAX_ITERATIONS):
        information = prior
        offset = tracker.mean[X] - state[X], tracker.mean[Y] - state[Y], tracker.mean[Z] - state[Z] if spatial else 0.0
        pull = symmetric.times(prior, offset)
        for i in range(len(detections)):
            detection = detections[i]
            for which in range(n_angles(model, detection)):
                angle = angle_of(tracker, detection, state, which == 1)
                weight = 1 / (_variance_in_fix(model, detection, angle, fix_variance) + _fault_variance(model, angle))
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


@inner
def update_at_fix(tracker: Tracker, detections: np.ndarray, work: np.ndarray) -> bool:
    """Kalman's update with every angle linearised about the fix. Returns whether it was made.

    It is for a track that is too broad to linearise about its mean, and needs two bearings to cross.
    """
    model = tracker.model
    n_bearings = 0
    for i in range(len(detections)):
        n_bearings += n_angles(model, detections[i]) > 0
    if n_bearings < 2 or position_variance(tracker) < (BROAD * model.sensing_range) ** 2:
        return False
    fix = work[0]
    cross = work[1]
    offset = work[2]
    for s in range(len(fix)):
        fix[s] = tracker.mean[s]
    fix_variance = _find_fix(tracker, detections, fix)
    if not _trusts_fix(tracker, detections, fix, fix_variance):
        return False

    precision = 0.0
    for i in range(len(detections)):
        detection = detections[i]
        node = tracker.nodes[detection.node]
        for which in range(n_angles(model, detection)):
            angle = angle_of(tracker, detection, fix, which == 1)
            for s in range(len(fix)):
                offset[s] = fix[s] - tracker.mean[s]
            residual = angle.range * math.atan2(angle.sin, angle.cos)
            residual += project(model, node, angle.line, angle.across, angle.bias_slope, offset)
            variance = max(covariance_along(tracker, node, angle, angle.across, angle.bias_slope, cross), 0.0)
            absorb(tracker, cross, residual, variance + _variance_in_fix(model, detection, angle, fix_variance))
            detection.rejected |= _surprise_in_fix(model, detection, angle, fix_variance) > model.gate_squared
            precision += 1 / (detection.variance + model.offset_variance)

    # Few bearings cannot outvote a wild one, so the position bears some of the variance that outliers have.
    widening = wild_share(tracker) * WILD_VARIANCE / (n_bearings - 1) ** 2 * precision / n_bearings
    for s in (X, Y):
        for t in (X, Y):
            tracker.covariance[s, t] *= 1 + widening
    return True
