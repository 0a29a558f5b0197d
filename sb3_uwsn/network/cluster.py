"""The dynamic cluster of eq. (1): the head, and the candidates for member."""

import math

import numpy as np

from sb3_uwsn.jit import Record, inner
from sb3_uwsn.models.slots import propagation, sensor
from sb3_uwsn.network.energy import battery, price, separation
from sb3_uwsn.network.memory import NOBODY, Networks
from sb3_uwsn.physics.acoustics import NEPERS_PER_DB
from sb3_uwsn.physics.geometry import AT_ONCE, Line, line_of_sight
from sb3_uwsn.physics.motion import Target
from sb3_uwsn.tracking.state import as_target, position_variance

HEAD_LOYALTY = 0.7
"""The head stays until another node scores less than this share of its score, since a hand-over costs energy."""

PROPAGATION_VARIANCE = 1.0
"""How far the loss to a node is taken to stray from the formula, dB²."""


@inner
def _charted_line(estimate: Target, node: Record) -> Line:
    """From a node's charted position to the estimate. For levels, drift and the sound's delay are too fine a point."""
    return line_of_sight(estimate, node.east, node.north, node.depth, AT_ONCE)


@inner
def _choose_head(net: Networks, heard: np.ndarray, estimate: Target) -> None:
    """Of the nodes above the heads' thresholds, take the least distance to the estimate per joule of battery."""
    model = net.model
    status = net.status
    status.head = NOBODY
    best = math.inf
    for i in range(len(heard)):
        node = net.nodes[heard[i].node]
        left = battery(status, node)
        if heard[i].level > model.head_level and left >= model.head_reserve and left > 0:
            loyalty = HEAD_LOYALTY if heard[i].node == status.holder else 1.0
            score = _charted_line(estimate, node).slant / left * loyalty
            if score < best:
                status.head = heard[i].node
                best = score


@inner
def _keep_loudest(net: Networks, heard: np.ndarray) -> None:
    """List the loudest nodes that are above the members' thresholds and within reach of the head."""
    model = net.model
    candidates = net.candidates
    head = net.nodes[net.status.head]
    n = 0
    quietest = model.member_level
    for i in range(len(heard)):
        level = heard[i].level
        node = net.nodes[heard[i].node]
        if level <= quietest or battery(net.status, node) <= model.member_reserve:
            continue
        if separation(node, head) > model.modem_range:
            continue
        # Insert it in order. A full list loses its last.
        n = min(n + 1, len(candidates))
        place = n - 1
        while place > 0 and candidates[place - 1].level < level:
            candidates[place].node = candidates[place - 1].node
            candidates[place].level = candidates[place - 1].level
            place -= 1
        candidates[place].node = heard[i].node
        candidates[place].level = level
        if n == len(candidates):
            quietest = candidates[n - 1].level
    net.status.n_candidates = n


@inner
def _source_level(net: Networks, heard: np.ndarray, estimate: Target) -> float:
    """The mean of the source levels that the measured levels imply at the estimated ranges."""
    total = 0.0
    for i in range(len(heard)):
        total += heard[i].level + propagation(net.model).loss(_charted_line(estimate, net.nodes[heard[i].node]))
    return total / len(heard)


@inner
def _likely_snr(net: Networks, level: float, line: Line, source_level: float) -> float:
    """A candidate's true SNR in dB, as its own level and all the others suggest.

    The loudest levels are those that noise has raised, so trusting them would make the filter overconfident. Each is
    therefore shrunk towards the one that all levels together predict at its range.
    """
    model = net.model
    predicted = source_level - propagation(model).loss(line)
    loss_per_metre = model.spreading / NEPERS_PER_DB / max(line.slant, 1.0)
    doubt = PROPAGATION_VARIANCE + loss_per_metre**2 * position_variance(net) / 2
    trust = doubt / (doubt + model.level_variance)
    # A bearing's variance is convex in the level, so its mean is that of a somewhat lower one.
    allowance = NEPERS_PER_DB / 2 * trust * model.level_variance
    return predicted + (level - predicted) * trust - allowance - model.noise_level


@inner
def form_cluster(net: Networks, heard: np.ndarray) -> None:
    """Choose the head and the candidates from the levels heard. With no head there are no candidates."""
    model = net.model
    status = net.status
    estimate = as_target(model, net.mean)
    status.n_candidates = 0
    _choose_head(net, heard, estimate)
    if status.head == NOBODY:
        return
    _keep_loudest(net, heard)
    source_level = _source_level(net, heard, estimate)
    for c in range(status.n_candidates):
        candidate = net.candidates[c]
        node = net.nodes[candidate.node]
        line = _charted_line(estimate, node)
        snr = _likely_snr(net, candidate.level, line, source_level)
        candidate.variance = sensor(model).bearing_variance(line, snr)
        candidate.reading_variance = sensor(model).reading_variance(line, snr)
        candidate.woken = candidate.rejected = False
        candidate.azimuth = candidate.elevation = candidate.reading = math.nan
        price(model, candidate, separation(node, net.nodes[status.head]), candidate.node == status.head)
