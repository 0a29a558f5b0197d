"""A sum tree: draws slots in proportion to their priorities, in logarithmic time."""

import numpy as np

from sb3_uwsn.jit import kernel

FANOUT = 8  # the children of a node fill one cache line


@kernel
def _assign(nodes: np.ndarray, starts: np.ndarray, slots: np.ndarray, priorities: np.ndarray) -> None:
    for i in range(len(slots)):
        nodes[slots[i]] = priorities[i]
    parents = slots.copy()
    for level in range(1, len(starts)):
        for i in range(len(slots)):
            parents[i] //= FANOUT
            first = starts[level - 1] + parents[i] * FANOUT
            total = 0.0
            for child in range(FANOUT):
                total += nodes[first + child]
            nodes[starts[level] + parents[i]] = total


@kernel
def _fill(nodes: np.ndarray, starts: np.ndarray, first: int, end: int, priority: float) -> None:
    _assign(nodes, starts, np.arange(first, end), np.full(end - first, priority))


@kernel
def _find(nodes: np.ndarray, starts: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    remaining = fractions * nodes[starts[-1]]
    slots = np.zeros(len(fractions), np.int64)
    children = np.empty((FANOUT, len(slots)))
    for level in range(len(starts) - 2, -1, -1):
        # Fetch for the whole batch first, so that its cache misses overlap.
        for child in range(FANOUT):
            for i in range(len(slots)):
                children[child, i] = nodes[np.uint64(starts[level] + slots[i] * FANOUT + child)]
        for i in range(len(slots)):
            chosen, skipped, running = 0, 0.0, 0.0
            for child in range(FANOUT):
                # The last non-empty child that starts at or before the mark: rounding cannot reach an empty slot.
                reached = (running <= remaining[i]) & (children[child, i] > 0.0)
                chosen = child if reached else chosen
                skipped = running if reached else skipped
                running += children[child, i]
            slots[i] = slots[i] * FANOUT + chosen
            remaining[i] -= skipped
    return slots


class SumTree:
    """Non-negative priorities under a tree of partial sums.

    A parent is always summed afresh from its children, in double precision, so the total never drifts.

    :param capacity: Number of slots. All start empty, with priority 0.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        widths: list[int] = []
        width = capacity
        while width > 1 or not widths:
            width = -(-width // FANOUT)
            widths.append(width * FANOUT)
        self._starts = np.cumsum([0, *widths])  # of each level in _nodes, from the leaves to the root
        self._nodes = np.zeros(self._starts[-1] + 1)

    @property
    def total(self) -> float:
        return float(self._nodes[-1])

    @property
    def priorities(self) -> np.ndarray:
        """The leaves, as a view. Change them with :meth:`assign` only."""
        return self._nodes[: self.capacity]

    def assign(self, slots: np.ndarray, priorities: np.ndarray) -> None:
        """Set the priorities of slots, which the caller keeps in range. The last value for a slot wins."""
        _assign(self._nodes, self._starts, slots, priorities)

    def fill(self, first: int, end: int, priority: float) -> None:
        """Give one priority to the slots from ``first`` up to ``end``, which the caller keeps in range."""
        _fill(self._nodes, self._starts, first, end, priority)

    def find(self, fractions: np.ndarray) -> np.ndarray:
        """The slots at the given fractions, from 0 to 1, of the cumulative priority. Never an empty one."""
        return _find(self._nodes, self._starts, fractions)
