"""Sensor selection by convex relaxation (Joshi and Boyd, 2009), with a price on energy."""

import math

import numpy as np

from sb3_uwsn.jit import borrow, inner, kernel
from sb3_uwsn.physics import symmetric
from sb3_uwsn.physics.symmetric import ZERO, Symmetric
from sb3_uwsn.planning.choices import lowest_places
from sb3_uwsn.planning.objective import Objective, improve_by_swaps, packed_row
from sb3_uwsn.planning.problem import Problem
from sb3_uwsn.schedulers.base import search
from sb3_uwsn.schedulers.one_step import Greedy

TOLERANCE = 1e-5
"""The relaxation is solved once no exchange of weight has a slope above this."""

MAX_EXCHANGES = 2000


@inner
def _matrix(matrices: np.ndarray, i: int, n: int) -> Symmetric:
    """Row ``i`` of packed matrices, and zero past the first ``n``."""
    return packed_row(matrices, i) if i < n else ZERO


@inner
def _trace_of_product(a: Symmetric, b: Symmetric) -> float:
    return a[0] * b[0] + a[2] * b[2] + a[5] * b[5] + 2 * (a[1] * b[1] + a[3] * b[3] + a[4] * b[4])


@inner
def _curvature(covariance: Symmetric, change: Symmetric) -> float:
    """The trace of (covariance times change) squared: the second derivative of minus the log determinant."""
    c = covariance
    x = symmetric.times(change, (c[0], c[1], c[3]))
    y = symmetric.times(change, (c[1], c[2], c[4]))
    z = symmetric.times(change, (c[3], c[4], c[5]))
    return x[0] ** 2 + y[1] ** 2 + z[2] ** 2 + 2 * (x[1] * y[0] + x[2] * z[0] + y[2] * z[1])


@kernel
def relax(objective: Objective, min_size: int, max_size: int) -> np.ndarray:
    """The weights (batch, n_candidates) in [0, 1], whose sum lies between the sizes, that minimise
    ``sum(weights * costs) - log det(base + sum(weights * information)) / (2 * dimensions)``.

    The second term is the log of a geometric-mean spread, so prices mean what they do for greedy. Weight moves from the
    worst candidate that has some to the best that has room, by a damped Newton step. One more, empty candidate holds
    the weight that is not used.
    """
    batch, n_candidates = objective.costs.shape
    result = np.zeros((batch, n_candidates))
    weights = np.empty(n_candidates + 1)
    scale = 2 * objective.dimensions
    for b in range(batch):
        n = objective.n_available[b]
        information = borrow(objective.information)[b]
        costs = borrow(objective.costs)[b]
        total = _matrix(objective.base, b, batch)
        most = min(max_size, n)
        spare = max(most - min_size, 0)
        weights[n] = 0.0
        for i in range(n):
            weights[i] = 1.0 if i < most else 0.0
            total = symmetric.add(total, symmetric.scale(_matrix(information, i, n), weights[i]))
        for _ in range(MAX_EXCHANGES):
            covariance = symmetric.inverse(total, objective.dimensions)
            taker = n
            giver = n
            best = -math.inf
            worst = math.inf
            for i in range(n + 1):
                gain = _trace_of_product(covariance, _matrix(information, i, n)) - scale * costs[i] if i < n else 0.0
                if gain > best and weights[i] < (1 if i < n else spare):
                    taker = i
                    best = gain
                if gain < worst and weights[i] > 0:
                    giver = i
                    worst = gain
            if not best - worst > TOLERANCE * scale:
                break
            change = symmetric.add(_matrix(information, taker, n), symmetric.scale(_matrix(information, giver, n), -1))
            curvature = max(_curvature(covariance, change), 1e-300)
            room = (1 if taker < n else spare) - weights[taker]
            moved = min((best - worst) / (curvature + (best - worst) * math.sqrt(curvature)), room, weights[giver])
            weights[taker], weights[giver] = weights[taker] + moved, weights[giver] - moved
            total = symmetric.add(total, symmetric.scale(change, moved))
        for i in range(n):
            result[b, i] = weights[i]
    return result


class Convex(Greedy):
    """Lets each candidate wake by a fraction, wakes those with the largest, and then swaps members while that lowers
    greedy's objective. Its work grows with the number of candidates, not of subsets.

    :param price: As for :class:`~sb3_uwsn.schedulers.one_step.Greedy`.
    """

    @search
    def choose(self, problem: Problem) -> np.ndarray:
        least, most = self.sizes
        objective = self.objective(problem)
        weights = relax(objective, least, most)
        chosen = lowest_places(-weights, problem.available, weights.sum(1).round().clip(least, most), most)
        improve_by_swaps(objective, chosen, least)
        return chosen
