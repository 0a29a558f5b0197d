"""The Fisher information about the position that a node's report would add."""

from sb3_uwsn.jit import Record, inner
from sb3_uwsn.physics import symmetric
from sb3_uwsn.physics.geometry import Line
from sb3_uwsn.physics.motion import X, Y, Z
from sb3_uwsn.physics.symmetric import Symmetric, Vector
from sb3_uwsn.tracking.angles import across, cross_range_variance
from sb3_uwsn.tracking.readings import reading_gradient
from sb3_uwsn.tracking.state import NOBODY, Tracker, first_state, position_covariance, position_variance


@inner
def _nuisance(tracker: Tracker, node: Record, line: Line, gradient: Vector) -> tuple[Vector, float]:
    """The part of an azimuth's error that is bias and drift: its covariance with the position, and its variance."""
    model = tracker.model
    p = tracker.covariance
    if node.slot == NOBODY:
        return (0.0, 0.0, 0.0), line.flat**2 * (node.bias_variance + model.persistent_variance) + model.drift_variance
    first = first_state(model, node.slot)
    across_east, across_north, _ = gradient
    weights = line.flat, -across_east, -across_north  # of OFFSET, DRIFT_EAST and DRIFT_NORTH
    east = north = down = variance = 0.0
    for i in range(model.n_seen_states):
        east += weights[i] * p[first + i, X]
        north += weights[i] * p[first + i, Y]
        down += weights[i] * p[first + i, Z] if model.dimensions == 3 else 0.0
        for j in range(model.n_seen_states):
            variance += weights[i] * weights[j] * p[first + i, first + j]
    return (east, north, down), variance


@inner
def information(tracker: Tracker, detection: Record, line: Line) -> Symmetric:
    """The sum of ``h h' / variance`` over what a detection would measure, 1/m². Only its variances are read.

    Doubt about the node's bias or drift lowers it, and so does the part of the position's error that the same bias
    has caused already.
    """
    model = tracker.model
    node = tracker.nodes[detection.node]
    variance = cross_range_variance(line, detection.variance, position_variance(tracker))
    gradient = across(line, False)
    further = 0.0
    if model.slot_size > 0:
        shared, further = _nuisance(tracker, node, line, gradient)
        slope = symmetric.times(symmetric.inverse(position_covariance(tracker), model.dimensions), shared)
        gradient = symmetric.add_vector(gradient, slope, 1.0)
        further = max(further - symmetric.dot(slope, shared), 0.0)
    total = symmetric.outer(gradient, 1 / (variance + further))
    if model.dimensions == 3:
        total = symmetric.add(total, symmetric.outer(across(line, True), 1 / variance))
    if model.has_reading:
        gradient = reading_gradient(tracker, node)
        variance = detection.reading_variance + model.drift_variance * symmetric.dot(gradient, gradient)
        total = symmetric.add(total, symmetric.outer(gradient, 1 / variance))
    return total
