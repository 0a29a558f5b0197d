"""Which of one node's bearings is which track's, by belief propagation (Williams and Lau, 2014).

A track makes at most one bearing, and a bearing has at most one track. The probabilities are exact where tracks and
bearings form no loop, and each round costs only tracks times bearings.
"""

import math

import numpy as np

from sb3_uwsn.jit import inner

MAX_ROUNDS = 100
TOLERANCE = 1e-3
"""The rounds end once no message changes by more than this share."""


@inner
def associate(ratios: np.ndarray, messages: np.ndarray, unclaimed: np.ndarray) -> float:
    """Turn likelihood ratios into the probability that each bearing is each track's::

        mu(i, j) = ratio(i, j) / (1 + sum over k != j of ratio(i, k) nu(k, i))      from track i to bearing j
        nu(j, i) = 1 / (1 + sum over k != i of mu(k, j))                            and back

    :param ratios: (tracks, bearings) the weight of each pairing, over that of the track missed and the bearing another
        source's. It is overwritten with the probabilities.
    :param messages: Room of the same shape.
    :param unclaimed: (bearings,) takes the probability that a bearing is no track's.
    :return: Bethe's estimate of the log of the summed weights of all ways to pair them.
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
