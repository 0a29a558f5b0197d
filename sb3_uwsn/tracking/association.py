"""Which of one node's bearings is which track's, by belief propagation.

A track makes at most one bearing, and a bearing has at most one track. Messages between tracks and bearings (Williams
and Lau, 2014) cost only tracks times bearings, but are too sure where two tracks and two bearings nearly coincide. For
a short report they are therefore passed from track to track, over the sets of bearings that are taken, which is exact.
"""

import math

import numpy as np

from sb3_uwsn.jit import inner, scratch

SHORT = 4
"""The most bearings of a short report."""

MAX_ROUNDS = 100
TOLERANCE = 1e-3
"""The rounds end once no message changes by more than this share."""


@inner
def associate(ratios: np.ndarray, messages: np.ndarray, unclaimed: np.ndarray) -> float:
    """Turn likelihood ratios into the probability that each bearing is each track's.

    :param ratios: (tracks, bearings) the weight of each pairing, over that of the track missed and the bearing another
        source's. It is overwritten with the probabilities.
    :param messages: Room of the same shape.
    :param unclaimed: (bearings,) takes the probability that a bearing is no track's.
    :return: The log of the summed weights of all ways to pair them.
    """
    if ratios.shape[1] <= SHORT:
        return along_tracks(ratios, messages, unclaimed)
    return between_tracks_and_bearings(ratios, messages, unclaimed)


@inner
def _weigh_sets(ratios: np.ndarray, skipped: int, weights: np.ndarray) -> float:
    """Write the summed weight of the ways in which the tracks but one take each set of bearings, and their total."""
    for taken in range(len(weights)):
        weights[taken] = taken == 0
    for i in range(len(ratios)):
        for taken in range(len(weights) - 1 if i != skipped else 0, 0, -1):
            for j in range(ratios.shape[1]):
                if taken >> j & 1:
                    weights[taken] += weights[taken ^ 1 << j] * ratios[i, j]
    return weights.sum()


@inner
def _weight_without(weights: np.ndarray, bearing: int) -> float:
    total = 0.0
    for taken in range(len(weights)):
        total += 0.0 if taken >> bearing & 1 else weights[taken]
    return total


@inner
def along_tracks(ratios: np.ndarray, messages: np.ndarray, unclaimed: np.ndarray) -> float:
    """As :func:`associate`, exactly. A message holds a weight for each set of bearings."""
    n_tracks, n_bearings = ratios.shape
    weights = scratch(1, 1 << n_bearings)[0]
    total = _weigh_sets(ratios, -1, weights)
    for j in range(n_bearings):
        unclaimed[j] = _weight_without(weights, j) / total
    for i in range(n_tracks):
        _weigh_sets(ratios, i, weights)
        for j in range(n_bearings):
            messages[i, j] = _weight_without(weights, j) / total
    for i in range(n_tracks):
        for j in range(n_bearings):
            ratios[i, j] *= messages[i, j]
    return math.log(total)


@inner
def between_tracks_and_bearings(ratios: np.ndarray, messages: np.ndarray, unclaimed: np.ndarray) -> float:
    """As :func:`associate`, exactly where the pairings form no loop. The weight is Bethe's estimate::

    mu(i, j) = ratio(i, j) / (1 + sum over k != j of ratio(i, k) nu(k, i))      from track i to bearing j
    nu(j, i) = 1 / (1 + sum over k != i of mu(k, j))                            and back
    """
    n_tracks, n_bearings = ratios.shape
    for i in range(n_tracks):
        for j in range(n_bearings):
            messages[i, j] = 0.0
    for j in range(n_bearings):
        unclaimed[j] = 1.0  # until the end it holds 1 + sum over k of mu(k, j)

    for _ in range(MAX_ROUNDS):
        is_settled = True
        for i in range(n_tracks):
            total = _total_weight(ratios, messages, unclaimed, i)
            for j in range(n_bearings):
                others = max(unclaimed[j] - messages[i, j], 1.0)
                message = ratios[i, j] / max(total - ratios[i, j] / others, 1.0)
                is_settled &= abs(message - messages[i, j]) <= TOLERANCE * (message + 1e-3)
                unclaimed[j] = others + message
                messages[i, j] = message
        if is_settled:
            break

    log_weight = 0.0
    for i in range(n_tracks):
        total = _total_weight(ratios, messages, unclaimed, i)
        for j in range(n_bearings):
            others = max(unclaimed[j] - messages[i, j], 1.0)
            ratios[i, j] /= others * total
            log_weight -= math.log1p(messages[i, j] / others)
        log_weight += math.log(total)
    for j in range(n_bearings):
        log_weight += math.log(unclaimed[j])
        unclaimed[j] = 1 / unclaimed[j]
    return log_weight


@inner
def _total_weight(ratios: np.ndarray, messages: np.ndarray, sums: np.ndarray, i: int) -> float:
    """``1 + sum over j of ratio(i, j) nu(j, i)``."""
    total = 1.0
    for j in range(ratios.shape[1]):
        total += ratios[i, j] / max(sums[j] - messages[i, j], 1.0)
    return total
