"""What is known of each node's faults: its states in the filter, and its health."""

import math

from sb3_uwsn.jit import Record, inner
from sb3_uwsn.network.filter import BIAS, first_state, forget
from sb3_uwsn.network.memory import NOBODY, Networks

SUSPECT_OFFSET = math.radians(4)
"""The standing mock-data residual at which a node's health is one half."""

LARGEST_RESIDUAL = math.radians(25)
"""Residuals count as no more than this, so that one outlier does not condemn a node."""

MEMORY = 0.99
"""The weight that a node's earlier residuals keep at each new report."""


@inner
def admit_reporters(net: Networks) -> None:
    """Give each node that has reported a slot in the filter. None of them loses its slot to another."""
    status = net.status
    for c in range(status.n_candidates):
        if math.isfinite(net.candidates[c].azimuth):
            status.n_wakeups += 1
            net.nodes[net.candidates[c].node].last_woken = status.n_wakeups
    for c in range(status.n_candidates):
        candidate = net.candidates[c]
        if math.isfinite(candidate.azimuth) and net.nodes[candidate.node].slot == NOBODY:
            _admit(net, candidate.node)


@inner
def _admit(net: Networks, index: int) -> None:
    """Give a node a slot. If none is free, the least recently woken node leaves, and remembers its bias."""
    model = net.model
    status = net.status
    node = net.nodes[index]
    slot = status.n_slots
    if slot < len(net.slots):
        status.n_slots += 1
    else:
        slot = 0
        for other in range(len(net.slots)):
            if net.nodes[net.slots[other]].last_woken < net.nodes[net.slots[slot]].last_woken:
                slot = other
        leaver = net.nodes[net.slots[slot]]
        leaver.bias, leaver.bias_variance = compass_bias(net, leaver)
        leaver.slot = NOBODY
    net.slots[slot], node.slot = index, slot
    for offset in range(model.slot_size):
        mean, variance = (node.bias, node.bias_variance) if offset == BIAS else (0.0, model.drift_variance)
        forget(net, first_state(model, slot) + offset, mean, variance)


@inner
def compass_bias(net: Networks, node: Record) -> tuple[float, float]:
    """The estimate of a node's bias in rad, and its variance. Both are zero with the plain tracker."""
    if node.slot == NOBODY:
        return float(node.bias), float(node.bias_variance)
    state = first_state(net.model, node.slot) + BIAS
    return net.mean[state], net.covariance[state, state]


@inner
def members_bias_entropy(net: Networks) -> float:
    """The summed entropy of the woken nodes' biases, in nats and up to a constant."""
    total = 0.0
    for c in range(net.status.n_candidates):
        if net.candidates[c].woken:
            total += math.log(max(compass_bias(net, net.nodes[net.candidates[c].node])[1], 1e-30)) / 2
    return total


@inner
def note_residual(node: Record, residual: float, variance: float) -> None:
    """Record the angle from the mock bearing to the node's own, before any correction for its bias."""
    bounded = min(max(residual, -LARGEST_RESIDUAL), LARGEST_RESIDUAL)
    node.residual_sum = MEMORY * node.residual_sum + bounded / variance
    node.residual_weight = MEMORY * node.residual_weight + 1 / variance


@inner
def health(node: Record) -> float:
    """1 for a node whose bearings agree with the mock data on average, falling towards 0 with a standing offset."""
    offset = node.residual_sum / (node.residual_weight + 1 / SUSPECT_OFFSET**2)
    return 1 / (1 + (offset / SUSPECT_OFFSET) ** 2)
