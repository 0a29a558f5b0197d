"""Items that each serve a few of many goals: the layout of such an observation, and the search for a good subset."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sb3_uwsn.jit import borrow, inner, kernel
from sb3_uwsn.subsets.layouts import Array, Rows

LINK_SIZE = 4
GOAL, LINK_XX, LINK_XY, LINK_YY = range(LINK_SIZE)
WORTH, PRIOR_XX, PRIOR_XY, PRIOR_YY, FIRST_GOAL_FEATURE = range(5)

N_KINDS = 2
"""A goal's features start with this many flags of its kind, and then how many things it stands for."""

MAX_SWEEPS = 4
"""How often the search reconsiders each member, at most."""


@dataclass(frozen=True)
class GoalLayout(Rows):
    """A flat observation of items that each add information to some *goals*, which are positions in a plane.

    A subset leaves each goal the share ``sqrt(trace(inverse(I + B + sum of J)))`` of its spread. Here ``I + B`` is the
    prior's information and ``J`` a member's, both in units of the prior's total variance. Matrices are packed as xx, xy
    and yy, and each entry is stored as its signed square root.

    - Row: available (0 or 1), cost, further features, and then the links. A link is its goal's number over
      ``n_goals``, and ``J``. One that is not in use holds zeros.
    - Context: the features of the whole, and then for each goal its worth, ``B`` and its features. A goal that is not
      in use holds zeros.

    :param n_features: The leading columns of a row.
    :param n_links: How many goals an item can serve.
    :param n_context: The leading entries of the context.
    :param n_goals: How many goals there is room for.
    :param n_goal_features: Of each.
    """

    n_features: int
    n_links: int
    n_context: int
    n_goals: int
    n_goal_features: int

    marks_available = True
    cost_column = 1

    @property
    def row_size(self) -> int:
        return self.n_features + self.n_links * LINK_SIZE

    @property
    def context_size(self) -> int:
        return self.n_context + self.n_goals * (FIRST_GOAL_FEATURE + self.n_goal_features)

    def links(self, items: Array) -> Array:
        """(batch, n_items, n_links, 4)."""
        return items[..., self.n_features :].reshape(*items.shape[:2], self.n_links, LINK_SIZE)

    def goals(self, context: Array) -> Array:
        """(batch, n_goals, 4 + n_goal_features)."""
        return context[:, self.n_context :].reshape(context.shape[0], self.n_goals, -1)


@inner
def unrooted(stored: Any) -> Any:
    """A matrix's entry, from its signed square root. It takes numbers or tensors, as does the next."""
    return stored * abs(stored)


@inner
def share_left(xx: Any, xy: Any, yy: Any) -> Any:
    """Of a goal's spread, where ``B + sum of J`` has these entries."""
    return ((xx + yy + 2) / ((xx + 1) * (yy + 1) - xy * xy)) ** 0.5


class GoalObjective(NamedTuple):
    """For each row of a batch, minimise ``sum over goals of weight * share left + sum of the members' costs``."""

    links: np.ndarray  # (batch, n_items, n_links, 4) as they are stored
    goals: np.ndarray  # (batch, n_goals, at least 4) likewise
    weights: np.ndarray  # (batch, n_goals)
    costs: np.ndarray  # (batch, n_items)

    def of_row(self, index: int) -> "GoalObjective":
        """One row's objective, as a batch of one."""
        return GoalObjective(*(array[index : index + 1] for array in self))

    def losses(self, subsets: np.ndarray) -> np.ndarray:
        """(batch, n) of subsets (batch or 1, n, size), padded with -1. The empty subset's is zero."""
        return _losses(*self._typed(), np.ascontiguousarray(subsets, np.int64))

    def good_subsets(self, allowed: np.ndarray, min_size: int, max_size: int) -> np.ndarray:
        """A local minimum (batch, max_size) among the allowed items (batch, n_items), in no order and padded with -1.

        It adds the best item while that helps, and then replaces each member by the best item or by nobody.
        """
        return _good_subsets(*self._typed(), np.ascontiguousarray(allowed, bool), min_size, max_size)

    def _typed(self) -> "GoalObjective":
        """One type for each argument, so that the kernels compile once."""
        return GoalObjective(*map(np.ascontiguousarray, self, (np.float32, np.float32, float, float)))


@inner
def _goal_of(link: np.ndarray, n_goals: int) -> int:
    """Its number, or -1 for a link that is not in use."""
    return min(max(int(link[GOAL] * n_goals + 0.5), 0), n_goals - 1) if link[LINK_XX] + link[LINK_YY] > 0 else -1


@inner
def _set_priors(goals: np.ndarray, totals: np.ndarray) -> None:
    for goal in range(len(goals)):
        for entry in range(3):
            totals[goal, entry] = unrooted(np.float64(goals[goal, PRIOR_XX + entry]))


@inner
def _add_link(totals: np.ndarray, goal: int, link: np.ndarray, sign: float) -> None:
    for entry in range(3):
        totals[goal, entry] += sign * unrooted(np.float64(link[LINK_XX + entry]))


@inner
def _left(totals: np.ndarray, goal: int) -> float:
    return share_left(totals[goal, 0], totals[goal, 1], totals[goal, 2])


@kernel
def _losses(
    links: np.ndarray, goals: np.ndarray, weights: np.ndarray, costs: np.ndarray, subsets: np.ndarray
) -> np.ndarray:
    result = np.zeros((len(links), subsets.shape[1]))
    room = np.empty((goals.shape[1], 3))
    for b in range(len(links)):
        totals = borrow(room)
        _set_priors(borrow(goals)[b], totals)
        own = borrow(subsets)[min(b, len(subsets) - 1)]
        for i in range(len(own)):
            for sign in (1.0, -1.0):  # the second round puts the totals back
                for member in range(own.shape[1]):
                    item = own[i, member]
                    for place in range(links.shape[2] if item >= 0 else 0):
                        link = borrow(links)[b, item, place]
                        goal = _goal_of(link, len(totals))
                        if goal >= 0:
                            before = _left(totals, goal)
                            _add_link(totals, goal, link, sign)
                            result[b, i] += (sign > 0) * weights[b, goal] * (_left(totals, goal) - before)
                    result[b, i] += costs[b, item] if sign > 0 and item >= 0 else 0.0
    return result


class _Search(NamedTuple):
    """One row's search. A member changes only its own goals, so only the other links to those are scored again."""

    links: np.ndarray
    weights: np.ndarray
    totals: np.ndarray  # (n_goals, 3) B and the members' J
    first_link: np.ndarray  # (n_goals + 1,) where each goal's links begin in the next two
    items: np.ndarray  # (all links,) the item of each
    entries: np.ndarray  # (all links, 4) its J, and how it would change the loss
    changes: np.ndarray  # (n_items,) how each would change the loss


@inner
def _sort_links(search: _Search) -> None:
    """A counting sort: each goal's count becomes its end, and then moves back to its start."""
    links = search.links
    starts = search.first_link
    n_goals = len(search.totals)
    for goal in range(len(starts)):
        starts[goal] = 0
    for item in range(len(links)):
        for place in range(links.shape[1]):
            goal = _goal_of(links[item, place], n_goals)
            starts[max(goal, 0)] += goal >= 0
    for goal in range(1, len(starts)):
        starts[goal] += starts[goal - 1]
    for item in range(len(links)):
        for place in range(links.shape[1]):
            goal = _goal_of(links[item, place], n_goals)
            if goal >= 0:
                starts[goal] -= 1
                search.items[starts[goal]] = item
                for entry in range(3):
                    search.entries[starts[goal], entry] = unrooted(np.float64(links[item, place, LINK_XX + entry]))
                search.entries[starts[goal], 3] = 0.0


@inner
def _rescore(search: _Search, goal: int) -> None:
    xx, xy, yy = search.totals[goal, 0], search.totals[goal, 1], search.totals[goal, 2]
    now = share_left(xx, xy, yy)
    entries = search.entries
    for k in range(search.first_link[goal], search.first_link[goal + 1]):
        change = search.weights[goal] * (share_left(xx + entries[k, 0], xy + entries[k, 1], yy + entries[k, 2]) - now)
        search.changes[search.items[k]] += change - entries[k, 3]
        entries[k, 3] = change


@inner
def _toggle(search: _Search, item: int, sign: float) -> None:
    for place in range(search.links.shape[1] if item >= 0 else 0):
        link = search.links[item, place]
        goal = _goal_of(link, len(search.totals))
        if goal >= 0:
            _add_link(search.totals, goal, link, sign)
            _rescore(search, goal)


@inner
def _best_item(changes: np.ndarray, is_free: np.ndarray, may_stay_empty: bool) -> int:
    best = -1
    least = -1e-12 if may_stay_empty else np.inf
    for item in range(len(changes)):
        if changes[item] < least and is_free[item]:
            best = item
            least = changes[item]
    return best


@inner
def _choose(search: _Search, is_free: np.ndarray, min_size: int, members: np.ndarray) -> None:
    size = 0
    for _ in range(1 + MAX_SWEEPS):
        is_settled = True
        has_spare = True  # until nobody is worth adding
        for entry in range(len(members)):
            old = members[entry]
            if old >= 0 or has_spare:
                _toggle(search, old, -1.0)
                if old >= 0:
                    is_free[old] = True
                    size -= 1
                new = members[entry] = _best_item(search.changes, is_free, size >= min_size)
                _toggle(search, new, 1.0)
                if new >= 0:
                    is_free[new] = False
                    size += 1
                has_spare &= new >= 0
                is_settled &= new == old
        if is_settled:
            return


@kernel
def _good_subsets(
    links: np.ndarray,
    goals: np.ndarray,
    weights: np.ndarray,
    costs: np.ndarray,
    allowed: np.ndarray,
    min_size: int,
    max_size: int,
) -> np.ndarray:
    batch, n_items, n_links, _ = links.shape
    chosen = np.full((batch, max_size), -1)
    totals = np.empty((goals.shape[1], 3))
    first_link = np.empty(len(totals) + 1, np.int64)
    items = np.empty(n_items * n_links, np.int64)
    entries = np.empty((len(items), 4))
    changes = costs.copy()
    is_free = allowed.copy()
    for b in range(batch):
        search = _Search(
            borrow(links)[b],
            borrow(weights)[b],
            borrow(totals),
            borrow(first_link),
            borrow(items),
            borrow(entries),
            borrow(changes)[b],
        )
        _set_priors(borrow(goals)[b], search.totals)
        _sort_links(search)
        for goal in range(len(totals)):
            _rescore(search, goal)
        _choose(search, borrow(is_free)[b], min_size, borrow(chosen)[b])
    return chosen
