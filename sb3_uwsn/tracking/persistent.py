"""The update with a bearing whose error persists.

The position is then uncertain mostly by what the nodes' offsets hide, and many bearings in a row do not narrow that.
A filter must not take its own jitter, or the scatter of the measured rays, for new points of view. It would grow sure
of offsets that it has not seen, and of a wrong position with them. So this update keeps to the predicted line of sight,
counts the curvature as noise, and carries what it knows of the offsets along with the estimate.
"""

import math

import numpy as np

from sb3_uwsn.jit import Record, inner, scratch
from sb3_uwsn.physics.motion import X, Y
from sb3_uwsn.tracking.angles import (
    angle_of,
    covariance_along,
    cross_range_variance,
    curvature_variance,
    project,
)
from sb3_uwsn.tracking.outliers import WILD_VARIANCE, judge
from sb3_uwsn.tracking.quadrature import GOOD, on_position, position_moments
from sb3_uwsn.tracking.state import OFFSET, Tracker, absorb, first_state, n_states, position_variance

FORETOLD = 1.0
"""A track foretells a lone bearing if its standard deviation is under this, rad. Simulation chose it: at a quarter of
that, the lone bearings of a near node seem to tell the range."""

VAGUE = 0.25
"""It is vague once its spread across a line of sight is this share of that line, and of the array. Simulation chose
it: the grid is of no use more often, and a linear update fails after longer silences."""

CURVATURE_REPEATS = 8.0
"""What a linear bearing misses is much the same from one step to the next, so it does not average out as noise does.
It counts this many times. Simulation chose that: at 1, a track creeps up to a near node as its ellipse shrinks."""

MOST_STRETCH = 2.0
"""One update changes a slope by at most this factor, however close to a node it ends."""


@inner
def _doubt_across(tracker: Tracker, detection: Record, work: np.ndarray) -> tuple[float, float]:
    """The standard deviation in m of what the track predicts across a bearing's line of sight, and its range."""
    angle = angle_of(tracker, detection, tracker.mean, False)
    variance = covariance_along(tracker, tracker.nodes[detection.node], angle, angle.across, angle.bias_slope, work[0])
    return math.sqrt(max(variance, 0.0)), angle.range


@inner
def foretells(tracker: Tracker, detection: Record, work: np.ndarray) -> bool:
    """Whether the track says at least roughly in which direction a node will hear the target."""
    doubt, distance = _doubt_across(tracker, detection, work)
    return doubt < FORETOLD * distance


@inner
def is_vague(tracker: Tracker, detections: np.ndarray, work: np.ndarray) -> bool:
    """Whether the track hardly foretells some bearing, as after a silence.

    Right beside a node that is always so, and does no harm. So the doubt must also be large beside the array.
    """
    first = tracker.nodes[detections[0].node]
    baseline = 0.0
    for i in range(len(detections)):
        node = tracker.nodes[detections[i].node]
        baseline = max(baseline, math.hypot(node.east - first.east, node.north - first.north))
    for i in range(len(detections)):
        if math.isfinite(detections[i].azimuth):
            doubt, distance = _doubt_across(tracker, detections[i], work)
            if doubt > VAGUE * max(distance, baseline):
                return True
    return False


@inner
def update_on_predicted_line(tracker: Tracker, detection: Record, vertical: bool, work: np.ndarray) -> float:
    """Update the track with one angle, and return its squared residual in standard deviations.

    This is a second-order Kalman update, for an angle that is good with the probability ``p``::

        S    =  h' P h + noise + CURVATURE_REPEATS curvature
        mean <- mean + p P h residual / S
        P    <- P - p (1 - (1 - p) residual² / S) P h h' P / S
    """
    angle = angle_of(tracker, detection, tracker.mean, vertical)
    residual = angle.range * math.atan2(angle.sin, angle.cos)
    cross = work[0]
    spread = position_variance(tracker)
    node = tracker.nodes[detection.node]
    variance = max(covariance_along(tracker, node, angle, angle.across, angle.bias_slope, cross), 0.0)
    variance += cross_range_variance(angle.line, detection.variance, spread)
    variance += CURVATURE_REPEATS * curvature_variance(angle.range, spread) * angle.range**2
    surprise = residual**2 / variance
    good = judge(tracker, surprise, variance / angle.range**2)
    detection.rejected |= good < 0.5
    east, north = tracker.mean[X], tracker.mean[Y]
    shrinking = good * (1 - (1 - good) * surprise) / variance
    for s in range(len(cross)):
        tracker.mean[s] += good * cross[s] * residual / variance
        for t in range(len(cross)):
            tracker.covariance[s, t] -= shrinking * cross[s] * cross[t]
    _recentre_offsets(tracker, east, north, tracker.mean[X], tracker.mean[Y])
    return surprise


@inner
def update_vague_track(tracker: Tracker, detections: np.ndarray, work: np.ndarray) -> int:
    """Update a 2-D track with bearings that cross, and return how many of them it rejects.

    The position gets the moments of its whole posterior. Kalman's update about that mean only says how the other
    states depend on it.
    """
    model = tracker.model
    mean = scratch(1, 2)[0]
    spread = scratch(2, 2)
    table = position_moments(tracker, detections, mean, spread)
    _recentre_offsets(tracker, tracker.mean[X], tracker.mean[Y], mean[X], mean[Y])
    cross = work[0]
    point = work[1]
    change = work[2]
    n_rejected = 0
    for i in range(len(table)):
        detection = detections[i]
        if not math.isfinite(detection.azimuth):
            continue
        for s in range(len(point)):
            point[s] = mean[s] if s <= Y else tracker.mean[s]
            change[s] = point[s] - tracker.mean[s]
        node = tracker.nodes[detection.node]
        angle = angle_of(tracker, detection, point, False)
        residual = angle.range * math.atan2(angle.sin, angle.cos)
        residual += project(model, node, angle.line, angle.across, angle.bias_slope, change)
        predicted = max(covariance_along(tracker, node, angle, angle.across, angle.bias_slope, cross), 0.0)
        noise = cross_range_variance(angle.line, detection.variance, spread[X, X] + spread[Y, Y])
        good = table[i, GOOD]
        absorb(
            tracker,
            cross,
            residual,
            predicted + (noise + (1 - good) * WILD_VARIANCE * angle.range**2) / max(good, 1e-9),
        )
        detection.rejected = good < 0.5
        n_rejected += detection.rejected
    _set_position(tracker, mean, spread, work)
    return n_rejected


@inner
def _set_position(tracker: Tracker, mean: np.ndarray, spread: np.ndarray, work: np.ndarray) -> None:
    """Give the position other moments, and keep the law of the other states for a known position."""
    p = tracker.covariance
    east = work[0]
    north = work[1]
    for s in range(len(east)):
        east[s], north[s] = on_position(p, s)
    dx, dy = mean[X] - tracker.mean[X], mean[Y] - tracker.mean[Y]
    xx, xy, yy = spread[X, X] - p[X, X], spread[X, Y] - p[X, Y], spread[Y, Y] - p[Y, Y]
    for s in range(len(east)):
        tracker.mean[s] += east[s] * dx + north[s] * dy
        for t in range(s + 1):
            p[s, t] += east[s] * (xx * east[t] + xy * north[t]) + north[s] * (xy * east[t] + yy * north[t])
            p[t, s] = p[s, t]


@inner
def _recentre_offsets(tracker: Tracker, old_east: float, old_north: float, east: float, north: float) -> None:
    """Turn and scale each offset's dependence on the position, as a move of the estimate does its node's slope.

    Bearings tell only the sum of a node's offset and the target's direction, so the two errors are correlated by the
    slope of that direction. As complex numbers, that slope is in proportion to ``1 / conj(position - node)``.
    """
    model = tracker.model
    p = tracker.covariance
    for slot in range(tracker.status.n_slots):
        node = tracker.nodes[tracker.slots[slot]]
        old = complex(old_east - node.east, node.north - old_north)
        new = complex(east - node.east, node.north - north)
        if old == 0 or new == 0:
            continue
        ratio = old / new
        ratio *= min(max(abs(ratio), 1 / MOST_STRETCH), MOST_STRETCH) / abs(ratio)
        for which in (OFFSET, model.compass_state):
            state = first_state(model, slot) + which
            by_east, by_north = on_position(p, state)
            change = complex(by_east, by_north) * (ratio - 1)
            _add_position(p, n_states(tracker), state, change.real, change.imag)


@inner
def _add_position(covariance: np.ndarray, n: int, state: int, east: float, north: float) -> None:
    """The covariance once a state's error has gained these multiples of the position's."""
    for other in range(n):
        covariance[state, other] += east * covariance[X, other] + north * covariance[Y, other]
    covariance[state, state] += east * covariance[state, X] + north * covariance[state, Y]
    for other in range(n):
        covariance[other, state] = covariance[state, other]
