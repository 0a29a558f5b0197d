"""A sensor's further reading, such as a range or a Doppler shift. It is linearised by differences."""

import math

import numpy as np

from sb3_uwsn.jit import Record, inner
from sb3_uwsn.models.slots import sensor
from sb3_uwsn.physics.motion import X, Y
from sb3_uwsn.physics.symmetric import Vector
from sb3_uwsn.tracking.angles import sight, sight_of
from sb3_uwsn.tracking.linearisation import REACH
from sb3_uwsn.tracking.state import DRIFT_EAST, DRIFT_NORTH, Tracker, absorb, as_target, first_state

NUDGE = 0.01
"""The step in m by which a reading's gradient is found for its Fisher information."""


@inner
def reading_gradient(tracker: Tracker, node: Record) -> Vector:
    """How a node's reading changes as the target moves east, north and down, per m."""
    model = tracker.model
    part = sensor(model)
    target = as_target(model, tracker.mean)
    here = part.reading(sight_of(model, target, tracker.mean, node))
    east = part.reading(sight_of(model, target._replace(east=target.east + NUDGE), tracker.mean, node))
    north = part.reading(sight_of(model, target._replace(north=target.north + NUDGE), tracker.mean, node))
    down = here
    if model.dimensions == 3:
        down = part.reading(sight_of(model, target._replace(depth=target.depth + NUDGE), tracker.mean, node))
    return (east - here) / NUDGE, (north - here) / NUDGE, (down - here) / NUDGE


@inner
def update_with_reading(tracker: Tracker, detection: Record, work: np.ndarray) -> None:
    """Kalman's update, with slopes taken over each state's spread. The curvature there counts as noise."""
    model = tracker.model
    node = tracker.nodes[detection.node]
    probe = work[0]
    slopes = work[1]
    cross = work[2]
    for s in range(len(probe)):
        probe[s] = tracker.mean[s]
        slopes[s] = cross[s] = 0.0
    centre = sensor(model).reading(sight(model, probe, node))
    expected = centre
    variance = detection.reading_variance
    for s in range(2 * model.dimensions):
        step = REACH * math.sqrt(max(tracker.covariance[s, s], 1e-12))
        probe[s] = tracker.mean[s] + step
        forward = sensor(model).reading(sight(model, probe, node))
        probe[s] = tracker.mean[s] - step
        backward = sensor(model).reading(sight(model, probe, node))
        probe[s] = tracker.mean[s]
        slopes[s] = (forward - backward) / (2 * step)
        curvature = (forward + backward - 2 * centre) / REACH**2
        expected += curvature / 2
        variance += curvature**2 / 2
    if model.drift_variance > 0:  # a node that moves east is a target that moves west
        slopes[first_state(model, node.slot) + DRIFT_EAST] = -slopes[X]
        slopes[first_state(model, node.slot) + DRIFT_NORTH] = -slopes[Y]
    for s in range(len(slopes)):
        if slopes[s] != 0:
            for t in range(len(cross)):
                cross[t] += slopes[s] * tracker.covariance[s, t]
    for s in range(len(slopes)):
        variance += slopes[s] * cross[s]
    absorb(tracker, cross, detection.reading - expected, variance)
