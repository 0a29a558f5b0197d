"""What is known of each node's faults: its states in the filter, and its health."""

import math

import numpy as np

from sb3_uwsn.jit import Record, inner
from sb3_uwsn.physics.geometry import wrap
from sb3_uwsn.tracking.angles import angle_of, cross_range_variance, n_angles
from sb3_uwsn.tracking.state import NOBODY, OFFSET, Tracker, first_state, forget

SUSPECT_OFFSET = math.radians(4)
"""The standing mock-data residual at which a node's health is one half."""

LARGEST_RESIDUAL = math.radians(25)
"""Residuals count as no more than this, so that one outlier does not condemn a node."""

MEMORY = 0.99
"""The weight that a node's earlier residuals keep at each new detection."""


@inner
def admit_reporters(tracker: Tracker, detections: np.ndarray) -> None:
    """Give each node that has reported a slot in the filter. None of them loses its slot to another."""
    for i in range(len(detections)):
        tracker.status.n_wakeups += 1
        tracker.nodes[detections[i].node].last_woken = tracker.status.n_wakeups
    for i in range(len(detections)):
        if tracker.nodes[detections[i].node].slot == NOBODY:
            _admit(tracker, detections[i].node)


@inner
def _admit(tracker: Tracker, index: int) -> None:
    """Give a node a slot. If none is free, the least recently woken node leaves, and remembers its bias."""
    model = tracker.model
    status = tracker.status
    node = tracker.nodes[index]
    slot = status.n_slots
    if slot < len(tracker.slots):
        status.n_slots += 1
    else:
        slot = 0
        for other in range(len(tracker.slots)):
            if tracker.nodes[tracker.slots[other]].last_woken < tracker.nodes[tracker.slots[slot]].last_woken:
                slot = other
        leaver = tracker.nodes[tracker.slots[slot]]
        leaver.bias, leaver.bias_variance = compass_bias(tracker, leaver)
        leaver.slot = NOBODY
    tracker.slots[slot] = index
    node.slot = slot
    first = first_state(model, slot)
    for state in range(model.slot_size):
        is_angle = state == OFFSET or state == model.compass_state
        mean, variance = (node.bias, node.bias_variance) if is_angle else (0.0, model.drift_variance)
        forget(tracker, first + state, mean, variance)
    if model.persistent_variance > 0:  # the offset is the bias, and an error of which nothing is known yet
        offset = first + OFFSET
        compass = first + model.compass_state
        tracker.covariance[offset, compass] = tracker.covariance[compass, offset] = node.bias_variance
        tracker.covariance[offset, offset] += model.persistent_variance


@inner
def compass_bias(tracker: Tracker, node: Record) -> tuple[float, float]:
    """The estimate of a node's bias in rad, and its variance. Both are zero with the plain tracker."""
    if node.slot == NOBODY:
        return float(node.bias), float(node.bias_variance)
    state = first_state(tracker.model, node.slot) + tracker.model.compass_state
    return tracker.mean[state], tracker.covariance[state, state]


@inner
def _note_residual(node: Record, residual: float, variance: float) -> None:
    """Record the angle from the mock bearing to the node's own, before any correction for its bias."""
    bounded = min(max(residual, -LARGEST_RESIDUAL), LARGEST_RESIDUAL)
    node.residual_sum = MEMORY * node.residual_sum + bounded / variance
    node.residual_weight = MEMORY * node.residual_weight + 1 / variance


@inner
def compare_with_mock_data(tracker: Tracker, detections: np.ndarray, prior_variance: float) -> float:
    """The Mahalanobis distance of eq. (8), in which a rejected angle counts as the gate. Health is noted too.

    :param prior_variance: The position's total variance with which the update weighed the angles, m².
    """
    model = tracker.model
    squared = 0.0
    for i in range(len(detections)):
        detection = detections[i]
        node = tracker.nodes[detection.node]
        for which in range(n_angles(model, detection)):
            angle = angle_of(tracker, detection, tracker.mean, which == 1)
            residual = angle.range * math.atan2(angle.sin, angle.cos)
            variance = cross_range_variance(angle.line, detection.variance, prior_variance)
            squared += model.gate_squared if detection.rejected else residual**2 / variance
            if which == 0:
                bias = tracker.mean[first_state(model, node.slot) + OFFSET] if model.calibrates else 0.0
                _note_residual(node, wrap(residual / angle.line.flat + bias), variance / angle.line.flat**2)
    return math.sqrt(squared)


@inner
def health(node: Record) -> float:
    """1 for a node whose bearings agree with the mock data on average, falling towards 0 with a standing offset."""
    offset = node.residual_sum / (node.residual_weight + 1 / SUSPECT_OFFSET**2)
    return 1 / (1 + (offset / SUSPECT_OFFSET) ** 2)
