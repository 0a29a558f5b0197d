"""The paper's objective, psi of eq. (2), scaled so that its two terms are alike in size."""

import math

import numpy as np

from sb3_uwsn.jit import borrow, inner, kernel
from sb3_uwsn.network.memory import Networks
from sb3_uwsn.physics import symmetric
from sb3_uwsn.physics.symmetric import ZERO, Symmetric
from sb3_uwsn.planning.objective import Objective, packed_row, score_subsets
from sb3_uwsn.planning.posing import N_PACKED, pose_terms
from sb3_uwsn.planning.problem import Problem

PAPER_WEIGHT = 0.6
"""The paper's lambda."""


def paper_objective(problem: Problem, sizes: tuple[int, int], weight: float = PAPER_WEIGHT) -> Objective:
    """Minus psi, where ``psi = weight * utility + (1 - weight) * thrift``.

    The utility is the determinant of eq. (3) over that of a greedily built subset. The thrift is eq. (4), scaled to 0
    for the dearest nodes and 1 for the cheapest. The prior is left out, as in the paper, unless only one node can wake,
    whose determinant alone would be zero.
    """
    prior_information, information, _, drains = problem.terms
    base, costs, weights, offsets = _scaled_terms(
        problem.dimensions, problem.n_available, prior_information, information, drains, float(weight), *sizes
    )
    return Objective(True, problem.dimensions, problem.n_available, base, information, costs, weights, offsets)


@kernel
def psi(networks: Networks, subsets: np.ndarray, min_size: int, max_size: int) -> np.ndarray:
    """The psi (batch, n) of subsets (batch or 1, n, size) at the paper's weight, from the networks in one call."""
    dimensions = networks.model[0].dimensions
    n_available = networks.status["n_candidates"].copy()
    prior_information, information, _, drains = pose_terms(networks)
    base, costs, weights, offsets = _scaled_terms(
        dimensions, n_available, prior_information, information, drains, PAPER_WEIGHT, min_size, max_size
    )
    return -score_subsets((True, dimensions, n_available, base, information, costs, weights, offsets, 0.0), subsets)


@inner
def _greedy_determinant(
    base: Symmetric, information: np.ndarray, dimensions: int, size: int, taken: np.ndarray
) -> float:
    """The determinant of a subset that starts with the most informative candidate and adds the best, one by one."""
    total = base
    for i in range(len(taken)):
        taken[i] = False
    for picked in range(size):
        best = 0
        most = -math.inf
        for i in range(len(taken)):
            trial = symmetric.add(total, packed_row(information, i))
            gain = symmetric.adjugate(trial, dimensions)[1] if picked else symmetric.trace(trial)
            if gain > most and not taken[i]:
                best = i
                most = gain
        total = symmetric.add(total, packed_row(information, best))
        taken[best] = True
    # Nodes in line with the target leave a determinant that is only rounding.
    return max(symmetric.adjugate(total, dimensions)[1], 1e-12 * symmetric.trace(total) ** dimensions, 1e-300)


@inner
def _cost_range(costs: np.ndarray, n: int, n_cheapest: int, n_dearest: int) -> tuple[float, float]:
    """The summed costs of the cheapest few of the first ``n`` places, and of the dearest few."""
    cheapest = dearest = 0.0
    for i in range(n):
        rank = 0
        for j in range(n):
            rank += (costs[j] < costs[i]) | ((costs[j] == costs[i]) & (j < i))
        cheapest += costs[i] * (rank < n_cheapest)
        dearest += costs[i] * (rank >= n - n_dearest)
    return cheapest, dearest


@kernel
def _scaled_terms(
    dimensions: int,
    n_available: np.ndarray,
    prior_information: np.ndarray,
    information: np.ndarray,
    drains: np.ndarray,
    weight: float,
    min_size: int,
    max_size: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    batch, n_places = drains.shape
    bases = np.empty((batch, N_PACKED))
    costs = np.empty((batch, n_places))
    weights = np.empty(batch)
    offsets = np.empty(batch)
    taken = np.empty(n_places, np.bool_)
    for b in range(batch):
        n = n_available[b]
        size = min(n, max_size)
        base = ZERO if size > 1 else packed_row(prior_information, b)
        for entry in range(N_PACKED):
            bases[b, entry] = base[entry]
        weights[b] = weight / _greedy_determinant(base, borrow(information)[b], dimensions, size, borrow(taken)[:n])

        cheapest, dearest = _cost_range(borrow(drains)[b], n, min_size, size)
        per_cost = (1 - weight) / (dearest - cheapest) if dearest - cheapest > 1e-9 * dearest else 0.0
        offsets[b] = dearest * per_cost if per_cost > 0 else 1 - weight
        for place in range(n_places):
            costs[b, place] = drains[b, place] * per_cost
    return bases, costs, weights, offsets
