"""One-step objectives over subsets of the candidates, and the searches for their minimum.

An objective is a function of the subset's summed information, plus its summed costs. Subsets are rows of candidate
places in rising order, padded with ``NO_ITEM``.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from sb3_uwsn.jit import borrow, inner, kernel
from sb3_uwsn.physics import symmetric
from sb3_uwsn.physics.symmetric import Symmetric
from sb3_uwsn.planning.choices import first_places, put_in_order
from sb3_uwsn.planning.problem import Problem
from sb3_uwsn.subsets import NO_ITEM


class Objective(NamedTuple):
    """For each network of a batch, minimise ``weight * criterion(base + sum of information) + sum of costs - offset``.

    The arrays may be shared, so change an objective with ``_replace``.
    """

    fisher: bool  # the criterion is minus the determinant, or else the root of the inverse's trace
    dimensions: int
    n_available: np.ndarray  # (batch,) the leading places that hold a candidate
    base: np.ndarray  # (batch, 6) packed symmetric matrices
    information: np.ndarray  # (batch, n_candidates, 6)
    costs: np.ndarray  # (batch, n_candidates)
    weight: np.ndarray  # (batch,)
    offset: np.ndarray  # (batch,)
    enough: float = 0.0  # a spread below this counts as this, m

    def of_network(self, index: int) -> "Objective":
        """One network's objective, as a batch of one."""
        arrays: dict[str, Any] = {
            name: value for name, value in self._asdict().items() if isinstance(value, np.ndarray)
        }
        return self._replace(**{name: array[index : index + 1] for name, array in arrays.items()})


def spread_objective(problem: Problem, per_metre: float, per_joule: float) -> Objective:
    """``per_metre * sqrt(trace(inverse(P⁻¹ + sum of J))) + per_joule * sum of costs``, where P is the prior's
    covariance and J a member's information: the spread that a subset would leave, and its priced energy."""
    base, information, costs, _ = problem.terms
    weight, offset, price = _uniform_terms(len(costs), per_metre, per_joule)
    priced = costs * price
    return Objective(False, problem.dimensions, problem.n_available, base, information, priced, weight, offset)


@lru_cache(maxsize=16)
def _uniform_terms(batch: int, weight: float, price: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One weight, no offset and one price, as arrays. To make them anew would add a third to a single decision."""
    return np.full(batch, weight), np.zeros(batch), np.array(price)


class _Case(NamedTuple):
    """One network's part of an :class:`Objective`."""

    fisher: bool
    dimensions: int
    base: Symmetric
    information: np.ndarray
    costs: np.ndarray
    weight: float
    enough: float


@inner
def packed_row(matrices: np.ndarray, i: int) -> Symmetric:
    """Row ``i`` of packed matrices (n, 6)."""
    return matrices[i, 0], matrices[i, 1], matrices[i, 2], matrices[i, 3], matrices[i, 4], matrices[i, 5]


@inner
def _case(batch: Objective, b: int) -> _Case:
    information = borrow(batch.information)[b]
    costs = borrow(batch.costs)[b]
    base = packed_row(batch.base, b)
    return _Case(batch.fisher, batch.dimensions, base, information, costs, batch.weight[b], batch.enough)


@inner
def _criterion(case: _Case, total: Symmetric, to_beat: float) -> float:
    """The weighted criterion of summed information. One that is plainly above ``to_beat`` may be given as infinite."""
    adjugate, determinant = symmetric.adjugate(total, case.dimensions)
    if case.fisher:
        return -case.weight * max(determinant, 0.0)
    trace = max(symmetric.trace(adjugate), 0.0)
    determinant = max(determinant, 1e-300)
    # Comparing signed squares spares most subsets the division and the root, which are half of a search's time.
    if case.weight * abs(case.weight) * trace > to_beat * abs(to_beat) * determinant:
        return math.inf
    return case.weight * max(math.sqrt(trace / determinant), case.enough)


@inner
def _sums(case: _Case, subset: np.ndarray, size: int) -> tuple[Symmetric, float]:
    """The information and the cost of the first ``size`` entries of a subset."""
    total = case.base
    cost = 0.0
    for i in range(size):
        if subset[i] != NO_ITEM:
            total = symmetric.add(total, packed_row(case.information, subset[i]))
            cost += case.costs[subset[i]]
    return total, cost


@inner
def _loss(case: _Case, subset: np.ndarray) -> float:
    total, cost = _sums(case, subset, len(subset))
    return _criterion(case, total, math.inf) + cost


@inner
def _loss_with(case: _Case, total: Symmetric, cost: float, place: Any, to_beat: float) -> float:
    """The loss of a subset of this information and cost, with one more member. Above ``to_beat`` it may be infinite."""
    cost += case.costs[place]
    return _criterion(case, symmetric.add(total, packed_row(case.information, place)), to_beat - cost) + cost


def losses(objective: Objective, subsets: np.ndarray) -> np.ndarray:
    """The objective (batch, n) of subsets (batch, n, size); a leading axis of 1 serves the whole batch."""
    return score_subsets(tuple(objective), subsets)


@kernel
def score_subsets(fields: tuple[Any, ...], subsets: np.ndarray) -> np.ndarray:
    """:func:`losses`, from the fields of an objective."""
    objective = Objective(*fields)  # Numba takes a plain tuple from Python twice as fast as a named one
    result = np.empty((len(objective.costs), subsets.shape[1]))
    for b in range(len(result)):
        case = _case(objective, b)
        own = borrow(subsets)[min(b, len(subsets) - 1)]
        for i in range(len(own)):
            result[b, i] = _loss(case, own[i]) - objective.offset[b]
    return result


def best_subsets(objective: Objective, min_size: int, max_size: int) -> np.ndarray:
    """The exact minimum (batch, max_size), by scoring every subset. Empty places fill a subset that is too small."""
    return _best_subsets(tuple(objective), min_size, max_size)


@inner
def _enumerate(case: _Case, n: int, size: int, least: float, best: np.ndarray, trial: np.ndarray) -> float:
    """Score every subset of one size; keep in ``best`` any that is below ``least``, and return the new least."""
    stem = size - 1
    for i in range(stem):
        trial[i] = i
    while True:
        total, cost = _sums(case, trial, stem)
        # Unsigned indices spare the innermost loop Numba's test for negative ones.
        for last in range(np.uint64(trial[stem - 1] + 1 if stem > 0 else 0), np.uint64(n)):
            loss = _loss_with(case, total, cost, last, least)
            if loss < least:
                least = loss
                trial[stem] = last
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
def _best_subsets(fields: tuple[Any, ...], min_size: int, max_size: int) -> np.ndarray:
    objective = Objective(*fields)
    batch = len(objective.costs)
    best = np.empty((batch, max_size), np.int64)
    trial = np.empty(max_size, np.int64)
    for b in range(batch):
        case = _case(objective, b)
        n = max(objective.n_available[b], min_size)
        for i in range(max_size):
            best[b, i] = i if i < min_size else NO_ITEM
        least = _loss(case, borrow(best)[b])
        for size in range(max(min_size, 1), min(max_size, n) + 1):
            if case.dimensions == 2:  # as a constant, which lets the compiler drop the third axis's arithmetic
                flat = _Case(case.fisher, 2, case.base, case.information, case.costs, case.weight, case.enough)
                least = _enumerate(flat, n, size, least, borrow(best)[b], borrow(trial))
            else:
                least = _enumerate(case, n, size, least, borrow(best)[b], borrow(trial))
    return best


def improve_by_swaps(objective: Objective, subsets: np.ndarray, min_size: int) -> None:
    """Change one member of each subset (batch, max_size) at a time, in place, until no single change helps."""
    _improve_by_swaps(tuple(objective), subsets, min_size)


@kernel
def _improve_by_swaps(fields: tuple[Any, ...], subsets: np.ndarray, min_size: int) -> None:
    objective = Objective(*fields)
    for b in range(len(subsets)):
        case = _case(objective, b)
        subset = borrow(subsets)[b]
        least = _loss(case, subset)
        improved = True
        while improved:
            improved = False
            for i in range(len(subset)):
                kept = subset[i]
                subset[i] = NO_ITEM
                total, cost = _sums(case, subset, len(subset))
                for place in range(NO_ITEM, objective.n_available[b]):
                    if place == NO_ITEM:
                        loss = _criterion(case, total, math.inf) + cost
                    else:
                        loss = _loss_with(case, total, cost, np.uint64(place), least)
                    if loss < least - 1e-12 * (1 + abs(least)) and _may_join(subset, place, min_size):
                        least = loss
                        kept = place
                        improved = True
                subset[i] = kept
        put_in_order(subset)


@inner
def _may_join(subset: np.ndarray, place: int, min_size: int) -> bool:
    """Whether a place may fill the gap in a subset; for ``NO_ITEM``, whether the gap may stay."""
    held = 0
    for i in range(len(subset)):
        held += subset[i] == place
    return len(subset) - held >= min_size if place == NO_ITEM else held == 0


def good_subsets(objective: Objective, min_size: int, max_size: int) -> np.ndarray:
    """A local minimum, reached by swaps from the loudest candidates. It needs no enumeration."""
    subsets = first_places(objective.n_available, min_size, max_size)
    improve_by_swaps(objective, subsets, min_size)
    return subsets
