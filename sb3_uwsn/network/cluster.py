"""The dynamic cluster of eq. (1): the head, and the candidates for member."""

import math

import numpy as np

from sb3_uwsn.jit import Record, inner
from sb3_uwsn.network.energy import battery, price, separation
from sb3_uwsn.network.filter import position_variance, target_depth
from sb3_uwsn.network.memory import NOBODY, Networks
from sb3_uwsn.physics.acoustics import NEPERS_PER_DB, bearing_variance, transmission_loss
from sb3_uwsn.physics.motion import X, Y

HEAD_LOYALTY = 0.7
"""The head stays until another node scores less than this share of its score, since a hand-over costs energy."""

PROPAGATION_VARIANCE = 1.0
"""How far the loss to a node is taken to stray from the formula, dB²."""


@inner
def _distance(net: Networks, node: Record) -> float:
    """The slant range from a node to the estimate."""
    east, north, down = net.mean[X] - node.east, net.mean[Y] - node.north, target_depth(net) - node.depth
    return math.sqrt(east * east + north * north + down * down)


@inner
def _choose_head(net: Networks, heard: np.ndarray) -> None:
    """Of the nodes above the heads' thresholds, take the least distance to the estimate per joule of battery."""
    model, status = net.model, net.status
    status.head, best = NOBODY, math.inf
    for i in range(len(heard)):
        node = net.nodes[heard[i].node]
        left = battery(status, node)
        if heard[i].level > model.head_level and left >= model.head_reserve and left > 0:
            score = _distance(net, node) / left * (HEAD_LOYALTY if heard[i].node == status.holder else 1.0)
            if score < best:
                status.head, best = heard[i].node, score


@inner
def _keep_loudest(net: Networks, heard: np.ndarray) -> None:
    """List the loudest nodes that are above the members' thresholds and within reach of the head."""
    model, status, candidates = net.model, net.status, net.candidates
    head, n, quietest = net.nodes[status.head], 0, model.member_level
    for i in range(len(heard)):
        level, node = heard[i].level, net.nodes[heard[i].node]
        if level <= quietest or battery(status, node) <= model.member_reserve:
            continue
        if separation(node, head) > model.modem_range:
            continue
        n = min(n + 1, len(candidates))
        place = n - 1
        while place > 0 and candidates[place - 1].level < level:
            candidates[place].node, candidates[place].level = candidates[place - 1].node, candidates[place - 1].level
            place -= 1
        candidates[place].node, candidates[place].level = heard[i].node, level
        if n == len(candidates):
            quietest = candidates[n - 1].level
    status.n_candidates = n


@inner
def _source_level(net: Networks, heard: np.ndarray) -> float:
    """The mean of the source levels that the measured levels imply at the estimated ranges."""
    total = 0.0
    for i in range(len(heard)):
        distance = _distance(net, net.nodes[heard[i].node])
        total += heard[i].level + transmission_loss(distance, net.model.spreading, net.model.absorption)
    return total / len(heard)


@inner
def form_cluster(net: Networks, heard: np.ndarray) -> None:
    """Choose the head and the candidates from the levels heard. With no head there are no candidates.

    The loudest levels are those that noise has raised, so trusting them would make the filter overconfident. Each
    candidate's level is therefore shrunk towards the one that all levels together predict at its range.
    """
    model, status = net.model, net.status
    status.n_candidates = 0
    _choose_head(net, heard)
    if status.head == NOBODY:
        return
    _keep_loudest(net, heard)
    source_level, spread_squared = _source_level(net, heard), position_variance(net)
    for c in range(status.n_candidates):
        candidate = net.candidates[c]
        node = net.nodes[candidate.node]
        distance = max(_distance(net, node), 1.0)
        predicted = source_level - transmission_loss(distance, model.spreading, model.absorption)
        doubt = PROPAGATION_VARIANCE + (model.spreading / NEPERS_PER_DB / distance) ** 2 * spread_squared / 2
        level = predicted + (candidate.level - predicted) * doubt / (doubt + model.level_variance)
        # The variance is convex in the level, so its mean is that of a somewhat lower one.
        level -= NEPERS_PER_DB / 2 * doubt * model.level_variance / (doubt + model.level_variance)
        candidate.variance = bearing_variance(model, level)
        candidate.woken = candidate.rejected = False
        candidate.azimuth = candidate.elevation = math.nan
        price(model, candidate, separation(node, net.nodes[status.head]), candidate.node == status.head)
