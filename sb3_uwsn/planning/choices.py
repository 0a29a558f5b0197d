"""Making, checking and ordering choices.

A choice is a row of places in the candidate list. In order, it rises and is padded with ``NO_ITEM``. An empty place
wakes nobody: where there are fewer candidates than the least members, the first empty places fill the row.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from sb3_uwsn.errors import InputError
from sb3_uwsn.jit import borrow, inner, kernel
from sb3_uwsn.network.state import NetworkState
from sb3_uwsn.planning.problem import Problem
from sb3_uwsn.subsets import NO_ITEM

SOUND, OUTSIDE, REPEATED, WRONG_SIZE = range(4)
"""What the check finds in a row."""


@inner
def put_in_order(subset: np.ndarray) -> None:
    """Sort a row in place, with its padding last."""
    for i in range(1, len(subset)):
        while i > 0 and subset[i] != NO_ITEM and (subset[i - 1] == NO_ITEM or subset[i - 1] > subset[i]):
            subset[i - 1], subset[i] = subset[i], subset[i - 1]
            i -= 1


def first_places(n_available: np.ndarray, min_size: int, max_size: int) -> np.ndarray:
    """The largest valid subsets (batch, max_size) of the leading places."""
    places = np.arange(max_size)
    return np.where(places < np.maximum(n_available, min_size)[:, None], places, NO_ITEM)


def lowest_places(keys: np.ndarray, available: np.ndarray, sizes: np.ndarray | int, width: int) -> np.ndarray:
    """The ``sizes`` places (batch, width) with the lowest keys (batch, places), in order. Empty places rank last."""
    keys = np.ascontiguousarray(np.where(available, keys, np.inf), float)
    return _lowest(keys, np.full(len(keys), sizes, np.int64), width)


@kernel
def _lowest(keys: np.ndarray, sizes: np.ndarray, width: int) -> np.ndarray:
    chosen = np.full((len(keys), width), NO_ITEM, np.int64)
    for b in range(len(keys)):
        row = borrow(chosen)[b]
        size = min(sizes[b], width)
        for place in range(keys.shape[1] if size > 0 else 0):  # an insertion sort that keeps the first few; NaN is last
            key = keys[b, place]
            i = min(place, size)
            while i > 0 and not (key >= keys[b, row[i - 1]] or np.isnan(key)):
                if i < size:
                    row[i] = row[i - 1]
                i -= 1
            if i < size:
                row[i] = place
        put_in_order(row)
    return chosen


@inner
def _tidy(given: np.ndarray, n_available: int, n_places: int, min_size: int, row: np.ndarray) -> int:
    """Write the given places into ``row``, in order, and say what is wrong with them."""
    size = n_woken = 0
    for i in range(len(given)):
        place = given[i]
        if place == NO_ITEM:
            continue
        if place < 0 or place >= n_places:
            return OUTSIDE
        if size == len(row):
            return WRONG_SIZE
        for earlier in range(size):
            if row[earlier] == place:
                return REPEATED
        row[size] = place
        size += 1
        n_woken += place < n_available
    if size < min_size and n_woken < n_available:
        return WRONG_SIZE
    for i in range(size, len(row)):
        row[i] = NO_ITEM
    for i in range(min_size if size < min_size else 0):  # every candidate, and then the first empty places
        row[i] = i
    put_in_order(row)
    return SOUND


@kernel
def _tidy_all(given: np.ndarray, n_available: np.ndarray, n_places: int, min_size: int, chosen: np.ndarray) -> int:
    """Tidy each row until one is at fault. That row times 4 plus its fault is returned, or else ``SOUND``."""
    for b in range(len(given)):
        fault = _tidy(borrow(given)[b], n_available[b], n_places, min_size, borrow(chosen)[b])
        if fault != SOUND:
            return 4 * b + fault
    return SOUND


def checked_choices(returned: Any, problem: Problem, sizes: tuple[int, int], rule: object) -> np.ndarray:
    """What a rule returned for a problem, as rows in order (batch, most members). Anything else is refused.

    :param returned: A row of places for each network, in any order, and padded with ``NO_ITEM`` if need be.
    :param problem: What it answers.
    :param sizes: The least and the most members.
    :param rule: Who returned it, for the message.
    """
    least, most = sizes
    batch = len(problem.n_available)
    try:
        given = np.asarray(returned, order="C")
    except ValueError:  # rows of different lengths
        given = np.empty(0)
    if given.ndim != 2 or len(given) != batch or (given.dtype.kind not in "iu" and given.size):
        raise InputError(
            f"{type(rule).__name__} returned {returned!r:.80}: it should return whole numbers of shape ({batch}, "
            f"members), a row of places for each network, padded with {NO_ITEM}"
        )
    chosen = np.empty((batch, most), np.int64)
    if found := _tidy_all(given.astype(np.int64, copy=False), problem.n_available, problem.n_places, least, chosen):
        row, fault = divmod(found, 4)
        reason = {
            OUTSIDE: f"places are positions in the candidate list, 0 to {problem.n_places - 1}, not node indices",
            REPEATED: "a place is repeated",
            WRONG_SIZE: _wanted_members(sizes, problem.n_available[row]),
        }[fault]
        raise InputError(f"{type(rule).__name__} returned the places {given[row].tolist()!r:.80}: {reason}")
    return chosen


def places_of_nodes(
    select: Callable[[NetworkState], Any], problem: Problem, sizes: tuple[int, int], name: str
) -> np.ndarray:
    """Ask a function of the state for each network's members, and give their places (batch, most members)."""
    least, most = sizes
    places = np.full((len(problem), most), NO_ITEM)
    for b, row in enumerate(places):
        state = problem.state(b)
        candidates = state.candidates.tolist()
        returned = select(state)
        nodes = list(returned) if np.iterable(returned) else [returned]
        if not all(isinstance(node, int | np.integer) and not isinstance(node, bool) for node in nodes):
            reason = "it should return node indices, as whole numbers"
        elif strangers := [int(node) for node in nodes if node not in candidates]:
            reason = f"node {strangers[0]} is not among state.candidates, which are {candidates}"
        elif len(set(nodes)) < len(nodes):
            reason = "a node is repeated"
        elif not min(least, len(candidates)) <= len(nodes) <= most:
            reason = _wanted_members(sizes, len(candidates))
        else:
            row[: len(nodes)] = [candidates.index(node) for node in nodes]
            continue
        raise InputError(f"{name} returned {returned!r:.80} at step {state.step}: {reason}")
    return places


def _wanted_members(sizes: tuple[int, int], n_available: int) -> str:
    """The advice for a rule that wakes too few or too many."""
    wanted = " to ".join(map(str, sorted({min(size, n_available) for size in sizes})))
    return f"it should wake {wanted} of the {n_available} candidates (see cluster_size)"
