"""One-step objectives over subsets of the candidates, and the searches for their minimum.

An objective is a function of the subset's summed information, plus its summed costs. Subsets are rows of candidate
places in rising order, padded with ``NO_ITEM``.
"""

import math
from typing import NamedTuple

import numpy as np

from sb3_uwsn.jit import borrow, inner, kernel
from sb3_uwsn.physics import symmetric
from sb3_uwsn.physics.symmetric import ZERO, Symmetric
from sb3_uwsn.subsets import NO_ITEM

PAPER_WEIGHT = 0.6
"""The paper's lambda."""


class Objective(NamedTuple):
    """A batch of problems: minimise ``weight * criterion(base + sum of information) + sum of costs - offset``."""

    fisher: bool  # the criterion is minus the determinant, or else the root of the inverse's trace
    dimensions: int
    n_available: np.ndarray  # (batch,) the leading places that hold a candidate
    base: np.ndarray  # (batch, 6) packed symmetric matrices
    information: np.ndarray  # (batch, n_candidates, 6)
    costs: np.ndarray  # (batch, n_candidates)
    weight: np.ndarray  # (batch,)
    offset: np.ndarray  # (batch,)


class _Problem(NamedTuple):
    fisher: bool
    dimensions: int
    base: Symmetric
    information: np.ndarray
    costs: np.ndarray
    weight: float


@inner
def _row(matrices: np.ndarray, i: int) -> Symmetric:
    return matrices[i, 0], matrices[i, 1], matrices[i, 2], matrices[i, 3], matrices[i, 4], matrices[i, 5]


@inner
def _problem(batch: Objective, b: int) -> _Problem:
    information, costs = borrow(batch.information)[b], borrow(batch.costs)[b]
    return _Problem(batch.fisher, batch.dimensions, _row(batch.base, b), information, costs, batch.weight[b])


@inner
def _criterion(problem: _Problem, total: Symmetric) -> float:
    adjugate, determinant = symmetric.adjugate(total, problem.dimensions)
    if problem.fisher:
        return -problem.weight * max(determinant, 0.0)
    return problem.weight * math.sqrt(max(symmetric.trace(adjugate), 0.0) / max(determinant, 1e-300))


@inner
def _sums(problem: _Problem, subset: np.ndarray, size: int) -> tuple[Symmetric, float]:
    """The information and the cost of the first ``size`` entries of a subset."""
    total, cost = problem.base, 0.0
    for i in range(size):
        if subset[i] != NO_ITEM:
            total, cost = symmetric.add(total, _row(problem.information, subset[i])), cost + problem.costs[subset[i]]
    return total, cost


@inner
def _loss(problem: _Problem, subset: np.ndarray) -> float:
    total, cost = _sums(problem, subset, len(subset))
    return _criterion(problem, total) + cost


@kernel
def losses(objective: Objective, subsets: np.ndarray) -> np.ndarray:
    """The objective (batch, n) of subsets (batch, n, size); a leading axis of 1 serves the whole batch."""
    result = np.empty((len(objective.costs), subsets.shape[1]))
    for b in range(len(result)):
        problem, own = _problem(objective, b), borrow(subsets)[min(b, len(subsets) - 1)]
        for i in range(len(own)):
            result[b, i] = _loss(problem, own[i]) - objective.offset[b]
    return result


@inner
def _enumerate(problem: _Problem, n: int, size: int, least: float, best: np.ndarray, trial: np.ndarray) -> float:
    """Score every subset of one size; keep in ``best`` any that is below ``least``, and return the new least."""
    stem = size - 1
    for i in range(stem):
        trial[i] = i
    while True:
        total, cost = _sums(problem, trial, stem)
        for last in range(trial[stem - 1] + 1 if stem > 0 else 0, n):
            loss = _criterion(problem, symmetric.add(total, _row(problem.information, last)))
            if loss + cost + problem.costs[last] < least:
                least, trial[stem] = loss + cost + problem.costs[last], last
                for i in range(size):
                    best[i] = trial[i]
        moving = stem - 1
        while moving >= 0 and trial[moving] == n - size + moving:
            moving -= 1
        if moving < 0:
            return least
        trial[moving] += 1
        for i in range(moving + 1, stem):
            trial[i] = trial[i - 1] + 1


@kernel
def best_subsets(objective: Objective, min_size: int, max_size: int) -> np.ndarray:
    """The exact minimum (batch, max_size), by scoring every subset. Empty places fill a subset that is too small."""
    best, trial = np.empty((len(objective.costs), max_size), np.int64), np.empty(max_size, np.int64)
    for b in range(len(best)):
        problem, n = _problem(objective, b), max(objective.n_available[b], min_size)
        for i in range(max_size):
            best[b, i] = i if i < min_size else NO_ITEM
        least = _loss(problem, borrow(best)[b])
        for size in range(max(min_size, 1), min(max_size, n) + 1):
            least = _enumerate(problem, n, size, least, borrow(best)[b], borrow(trial))
    return best


@inner
def _sort(subset: np.ndarray) -> None:
    """Put a subset in rising order, with its padding last."""
    for i in range(1, len(subset)):
        while i > 0 and subset[i] != NO_ITEM and (subset[i - 1] == NO_ITEM or subset[i - 1] > subset[i]):
            subset[i - 1], subset[i] = subset[i], subset[i - 1]
            i -= 1


@kernel
def improve_by_swaps(objective: Objective, subsets: np.ndarray, min_size: int) -> None:
    """Change one member of each subset (batch, max_size) at a time, in place, until no single change helps."""
    for b in range(len(subsets)):
        problem, subset = _problem(objective, b), borrow(subsets)[b]
        least, improved = _loss(problem, subset), True
        while improved:
            improved = False
            for i in range(len(subset)):
                kept, subset[i] = subset[i], NO_ITEM
                total, cost = _sums(problem, subset, len(subset))
                for place in range(NO_ITEM, objective.n_available[b]):
                    held = 0  # for NO_ITEM, how many entries are empty
                    for j in range(len(subset)):
                        held += subset[j] == place
                    if place == NO_ITEM:
                        allowed, loss = len(subset) - held >= min_size, _criterion(problem, total) + cost
                    else:
                        loss = _criterion(problem, symmetric.add(total, _row(problem.information, place))) + cost
                        allowed, loss = held == 0, loss + problem.costs[place]
                    if allowed and loss < least - 1e-12 * (1 + abs(least)):
                        least, kept, improved = loss, place, True
                subset[i] = kept
        _sort(subset)


def first_places(n_available: np.ndarray, min_size: int, max_size: int) -> np.ndarray:
    """The largest valid subsets (batch, max_size) of the leading places."""
    places = np.arange(max_size)
    return np.where(places < np.maximum(n_available, min_size)[:, None], places, NO_ITEM)


def good_subsets(objective: Objective, min_size: int, max_size: int) -> np.ndarray:
    """A local minimum, reached by swaps from the loudest candidates. It needs no enumeration."""
    subsets = first_places(objective.n_available, min_size, max_size)
    improve_by_swaps(objective, subsets, min_size)
    return subsets


@inner
def _greedy_determinant(problem: _Problem, n: int, size: int, taken: np.ndarray) -> float:
    """The determinant of a subset that starts with the most informative candidate and adds the best, one by one."""
    total = problem.base
    for i in range(n):
        taken[i] = False
    for picked in range(size):
        best, most = 0, -math.inf
        for i in range(n):
            trial = symmetric.add(total, _row(problem.information, i))
            gain = symmetric.adjugate(trial, problem.dimensions)[1] if picked else symmetric.trace(trial)
            if gain > most and not taken[i]:
                best, most = i, gain
        total, taken[best] = symmetric.add(total, _row(problem.information, best)), True
    return symmetric.adjugate(total, problem.dimensions)[1]


@inner
def _cost_range(costs: np.ndarray, n: int, n_cheapest: int, n_dearest: int) -> tuple[float, float]:
    cheapest = dearest = 0.0
    for i in range(n):
        rank = 0
        for j in range(n):
            rank += (costs[j] < costs[i]) | ((costs[j] == costs[i]) & (j < i))
        cheapest += costs[i] * (rank < n_cheapest)
        dearest += costs[i] * (rank >= n - n_dearest)
    return cheapest, dearest


@kernel
def scale_as_paper(objective: Objective, weight: float, min_size: int, max_size: int) -> None:
    """Turn a Fisher objective, whose base is the prior and whose costs are shares of batteries, into minus psi.

    Eq. (2) is ``psi = weight * utility + (1 - weight) * thrift``. The utility is the determinant of eq. (3) over that
    of a greedily built subset. The thrift is eq. (4), scaled to 0 for the dearest nodes and 1 for the cheapest. The
    prior is left out, as in the paper, unless only one node can wake, whose determinant alone would be zero.
    """
    taken = np.empty(objective.costs.shape[1], np.bool_)
    for b in range(len(objective.costs)):
        n = objective.n_available[b]
        size = min(n, max_size)
        for entry in range(len(ZERO) if size > 1 else 0):
            objective.base[b, entry] = 0.0
        problem = _problem(objective, b)
        objective.weight[b] = weight / max(_greedy_determinant(problem, n, size, borrow(taken)), 1e-30)
        cheapest, dearest = _cost_range(problem.costs, n, min_size, size)
        per_cost = (1 - weight) / (dearest - cheapest) if dearest - cheapest > 1e-9 * dearest else 0.0
        objective.offset[b] = dearest * per_cost if per_cost > 0 else 1 - weight
        for i in range(n):
            problem.costs[i] *= per_cost
