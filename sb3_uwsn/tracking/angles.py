"""A detection's angles, set against the line of sight that a state implies.

Each angle is multiplied by the range that turns it into a distance across the line of sight. Its gradient is then a
unit vector, and its variance is the direction's variance times the squared slant range. In that form nothing blows up
when the target passes over a node, where the azimuth itself means little.
"""

import math
from typing import NamedTuple

import numpy as np

from sb3_uwsn.jit import Record, inner
from sb3_uwsn.physics import symmetric
from sb3_uwsn.physics.geometry import AT_ONCE, Line, line_of_sight
from sb3_uwsn.physics.motion import VX, VY, VZ, Target, X, Y, Z
from sb3_uwsn.physics.symmetric import Vector
from sb3_uwsn.tracking.state import (
    DRIFT_EAST,
    DRIFT_NORTH,
    NOBODY,
    OFFSET,
    Tracker,
    as_target,
    first_state,
    position_variance,
)


@inner
def sight_of(model: Record, target: Target, state: np.ndarray, node: Record) -> Line:
    """The line of sight to a target, from where a filter state has the node."""
    east, north = node.east, node.north
    if model.drift_variance > 0 and node.slot != NOBODY:
        east += state[first_state(model, node.slot) + DRIFT_EAST]
        north += state[first_state(model, node.slot) + DRIFT_NORTH]
    return line_of_sight(target, east, north, node.depth, model.sound_speed)


@inner
def sight(model: Record, state: np.ndarray, node: Record) -> Line:
    """The line of sight that a filter state implies."""
    return sight_of(model, as_target(model, state), state, node)


@inner
def across(line: Line, vertical: bool) -> Vector:
    """The unit vector (east, north, down) along which the azimuth, or the elevation, grows."""
    if vertical:
        tilt = line.down / (line.flat * line.slant)
        return line.east * tilt, line.north * tilt, -line.flat / line.slant
    return line.north / line.flat, -line.east / line.flat, 0.0


class Angle(NamedTuple):
    """One angle of a detection, its azimuth or its elevation, set against the line of sight that a state implies."""

    line: Line
    across: Vector  # the unit vector along which the angle grows
    along: Vector  # the unit vector away from the node, in the plane of the angle
    range: float  # along that vector, m
    bias_slope: float  # how far a compass bias moves the target across the line, m/rad
    cos: float  # of the residual: the measured angle less the predicted one
    sin: float


@inner
def n_angles(model: Record, detection: Record) -> int:
    """How many angles a detection holds: none, an azimuth, or in 3-D an elevation too."""
    if not math.isfinite(detection.azimuth):
        return 0
    return 2 if model.dimensions == 3 and math.isfinite(detection.elevation) else 1


@inner
def angle_of(tracker: Tracker, detection: Record, state: np.ndarray, vertical: bool) -> Angle:
    """A detection's azimuth or elevation, against a state.

    With an elevation, the two are the components of the measured direction across the line of sight, which keep their
    meaning straight above a node.
    """
    model = tracker.model
    node = tracker.nodes[detection.node]
    line = sight(model, state, node)
    normal = across(line, vertical)
    azimuth = detection.azimuth - (state[first_state(model, node.slot) + OFFSET] if model.calibrates else 0.0)
    measured = math.sin(azimuth), math.cos(azimuth), 0.0
    reach = line.flat
    along = line.east / reach, line.north / reach, 0.0
    if n_angles(model, detection) == 2:
        level = math.cos(detection.elevation)
        measured = level * measured[0], level * measured[1], -math.sin(detection.elevation)
        reach = line.slant
        along = line.east / reach, line.north / reach, line.down / reach
    cos = symmetric.dot(measured, along)
    sin = symmetric.dot(measured, normal)
    size = max(math.sqrt(cos * cos + sin * sin), 1e-300)
    return Angle(line, normal, along, reach, 0.0 if vertical else line.flat, cos / size, sin / size)


@inner
def project(model: Record, node: Record, line: Line, direction: Vector, bias_slope: float, states: np.ndarray) -> float:
    """How far a change of the states moves the line's end along a direction, m: a sparse gradient times a vector."""
    east, north, down = direction
    spatial = model.dimensions == 3
    total = east * states[X] + north * states[Y] + (down * states[Z] if spatial else 0.0)
    if model.sound_speed != AT_ONCE:
        total -= line.delay * (east * states[VX] + north * states[VY] + (down * states[VZ] if spatial else 0.0))
    if model.slot_size > 0:
        first = first_state(model, node.slot)
        total += bias_slope * states[first + OFFSET]
        if model.drift_variance > 0:
            total -= east * states[first + DRIFT_EAST] + north * states[first + DRIFT_NORTH]
    return total


@inner
def covariance_along(
    tracker: Tracker, node: Record, angle: Angle, direction: Vector, bias_slope: float, result: np.ndarray
) -> float:
    """Write ``P h`` for the gradient ``h`` of a direction, and return ``h' P h``."""
    for s in range(len(result)):
        result[s] = project(tracker.model, node, angle.line, direction, bias_slope, tracker.covariance[s])
    return project(tracker.model, node, angle.line, direction, bias_slope, result)


@inner
def cross_range_variance(line: Line, direction_variance: float, position_variance: float) -> float:
    """A detection's variance across the line of sight, m², averaged over the ranges that the target may be at."""
    return direction_variance * (line.slant**2 + position_variance)


@inner
def curvature_variance(distance: float, position_variance: float) -> float:
    """What an angle's slope misses over a round spread at this distance, as a variance in rad² of at most 1."""
    return min(position_variance / 2 / distance**2, 1.0) ** 2


@inner
def azimuth_variance(tracker: Tracker, detection: Record) -> float:
    """The variance in rad² of a detection's azimuth at the estimate. It grows as the line of sight steepens."""
    line = sight(tracker.model, tracker.mean, tracker.nodes[detection.node])
    variance = position_variance(tracker)
    return cross_range_variance(line, detection.variance, variance) / (line.flat**2 + variance)
