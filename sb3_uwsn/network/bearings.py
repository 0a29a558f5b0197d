"""The measurement model, and the Fisher information of a candidate's report.

Each angle is multiplied by the range that turns it into a distance across the line of sight. Its gradient is then a
unit vector, and its variance is the direction's variance times the squared slant range. In that form nothing blows up
when the target passes over a node, where the azimuth itself means little.
"""

import math
from typing import NamedTuple

import numpy as np

from sb3_uwsn.jit import Record, inner
from sb3_uwsn.network.filter import BIAS, DRIFT_EAST, DRIFT_NORTH, first_state, position_variance
from sb3_uwsn.network.memory import NOBODY, Networks
from sb3_uwsn.physics import symmetric
from sb3_uwsn.physics.motion import VX, VY, VZ, X, Y, Z, travel_time
from sb3_uwsn.physics.symmetric import Symmetric, Vector


class Sight(NamedTuple):
    """The line from a node to where it hears the target, in m."""

    east: float
    north: float
    down: float
    flat: float  # horizontal range
    slant: float
    delay: float  # s


@inner
def sight(model: Record, state: np.ndarray, node: Record) -> Sight:
    """The line of sight that a filter state implies."""
    spatial = model.dimensions == 3
    east, north = state[X] - node.east, state[Y] - node.north
    down, delay = (state[Z] if spatial else model.target_depth) - node.depth, 0.0
    if model.drift_variance > 0 and node.slot != NOBODY:
        east -= state[first_state(model, node.slot) + DRIFT_EAST]
        north -= state[first_state(model, node.slot) + DRIFT_NORTH]
    if model.delayed:
        vz = state[VZ] if spatial else 0.0
        delay = travel_time(east, north, down, state[VX], state[VY], vz, model.sound_speed)
        east, north, down = east - delay * state[VX], north - delay * state[VY], down - delay * vz
    if east == 0 and north == 0:
        north = 1e-6
    flat_squared = east * east + north * north
    return Sight(east, north, down, math.sqrt(flat_squared), math.sqrt(flat_squared + down * down), delay)


@inner
def across(line: Sight, vertical: bool) -> Vector:
    """The unit vector (east, north, down) along which the azimuth, or the elevation, grows."""
    if vertical:
        tilt = line.down / (line.flat * line.slant)
        return line.east * tilt, line.north * tilt, -line.flat / line.slant
    return line.north / line.flat, -line.east / line.flat, 0.0


class Angle(NamedTuple):
    """One angle of a report, its azimuth or its elevation, set against the line of sight that a state implies."""

    line: Sight
    across: Vector  # the unit vector along which the angle grows
    along: Vector  # the unit vector away from the node, in the plane of the angle
    range: float  # along that vector, m
    bias_slope: float  # how far a compass bias moves the target across the line, m/rad
    cos: float  # of the residual: the measured angle less the predicted one
    sin: float


@inner
def n_angles(model: Record, report: Record) -> int:
    """How many angles a report holds: none, an azimuth, or in 3-D an elevation too."""
    if not math.isfinite(report.azimuth):
        return 0
    return 2 if model.dimensions == 3 and math.isfinite(report.elevation) else 1


@inner
def angle_of(net: Networks, report: Record, state: np.ndarray, vertical: bool) -> Angle:
    """A report's azimuth or elevation, against a state.

    With an elevation, the two are the components of the measured direction across the line of sight, which keep their
    meaning straight above a node.
    """
    model = net.model
    node = net.nodes[report.node]
    line = sight(model, state, node)
    normal = across(line, vertical)
    azimuth = report.azimuth - (state[first_state(model, node.slot) + BIAS] if model.calibrates else 0.0)
    measured = math.sin(azimuth), math.cos(azimuth), 0.0
    reach = line.flat
    along = line.east / reach, line.north / reach, 0.0
    if n_angles(model, report) == 2:
        level = math.cos(report.elevation)
        measured = level * measured[0], level * measured[1], -math.sin(report.elevation)
        reach = line.slant
        along = line.east / reach, line.north / reach, line.down / reach
    cos = symmetric.dot(measured, along)
    sin = symmetric.dot(measured, normal)
    size = max(math.sqrt(cos * cos + sin * sin), 1e-300)
    return Angle(line, normal, along, reach, 0.0 if vertical else line.flat, cos / size, sin / size)


@inner
def project(
    model: Record, node: Record, line: Sight, direction: Vector, bias_slope: float, states: np.ndarray
) -> float:
    """How far a change of the states moves the line's end along a direction, m: a sparse gradient times a vector."""
    east, north, down = direction
    spatial = model.dimensions == 3
    total = east * states[X] + north * states[Y] + (down * states[Z] if spatial else 0.0)
    if model.delayed:
        total -= line.delay * (east * states[VX] + north * states[VY] + (down * states[VZ] if spatial else 0.0))
    if model.slot_size > 0:
        first = first_state(model, node.slot)
        total += bias_slope * states[first + BIAS]
        if model.drift_variance > 0:
            total -= east * states[first + DRIFT_EAST] + north * states[first + DRIFT_NORTH]
    return total


@inner
def cross_range_variance(line: Sight, direction_variance: float, position_variance: float) -> float:
    """A report's variance across the line of sight, m², averaged over the ranges that the target may be at."""
    return direction_variance * (line.slant**2 + position_variance)


@inner
def azimuth_variance(net: Networks, report: Record) -> float:
    """The variance in rad² of a report's azimuth at the estimated position. It grows as the line of sight steepens."""
    line = sight(net.model, net.mean, net.nodes[report.node])
    variance = position_variance(net)
    return cross_range_variance(line, report.variance, variance) / (line.flat**2 + variance)


@inner
def position_covariance(net: Networks) -> Symmetric:
    """The covariance of the estimated position, m²."""
    p = net.covariance
    if net.model.dimensions == 3:
        return p[X, X], p[X, Y], p[Y, Y], p[X, Z], p[Y, Z], p[Z, Z]
    return p[X, X], p[X, Y], p[Y, Y], 0.0, 0.0, 0.0


@inner
def _nuisance(net: Networks, node: Record, line: Sight, gradient: Vector) -> tuple[Vector, float]:
    """The part of an azimuth's error that is the node's bias and drift: its covariance with the position, and its
    variance."""
    model, p = net.model, net.covariance
    if node.slot == NOBODY:
        return (0.0, 0.0, 0.0), line.flat**2 * node.bias_variance + model.drift_variance
    first, weights = first_state(model, node.slot) + BIAS, (line.flat, -gradient[0], -gradient[1])
    east = north = down = variance = 0.0
    for i in range(model.slot_size):
        east += weights[i] * p[first + i, X]
        north += weights[i] * p[first + i, Y]
        down += weights[i] * p[first + i, Z] if model.dimensions == 3 else 0.0
        for j in range(model.slot_size):
            variance += weights[i] * weights[j] * p[first + i, first + j]
    return (east, north, down), variance


@inner
def information(net: Networks, candidate: Record, line: Sight) -> Symmetric:
    """The Fisher information about the position that a candidate's report would add, 1/m².

    Doubt about the node's bias or drift lowers it, and so does the part of the position's error that the same bias
    has caused already.
    """
    model, node = net.model, net.nodes[candidate.node]
    variance = cross_range_variance(line, candidate.variance, position_variance(net))
    gradient, further = across(line, False), 0.0
    if model.slot_size > 0:
        shared, further = _nuisance(net, node, line, gradient)
        slope = symmetric.times(symmetric.inverse(position_covariance(net), model.dimensions), shared)
        gradient = gradient[0] + slope[0], gradient[1] + slope[1], gradient[2] + slope[2]
        further = max(further - symmetric.dot(slope, shared), 0.0)
    total = symmetric.outer(gradient, 1 / (variance + further))
    if model.dimensions == 3:
        total = symmetric.add(total, symmetric.outer(across(line, True), 1 / variance))
    return total
