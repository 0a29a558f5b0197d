"""The k-of-n action space: index <-> subset, masks, and how an observation describes the items."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from itertools import combinations
from typing import Any, TypeVar

import numpy as np
from gymnasium import spaces

from sb3_uwsn.errors import InputError
from sb3_uwsn.jit import kernel

MAX_ACTIONS = 100_000
"""The most subsets that an action space enumerates."""

NO_ITEM = -1
"""Pads the row of a subset that is smaller than the largest size."""

AVAILABLE, GAIN, COST = range(3)
"""The first columns of each item in an :class:`ItemLayout`."""

Array = TypeVar("Array", bound=Any)  # a NumPy array or a PyTorch tensor


@dataclass(frozen=True)
class ItemLayout:
    """A flat observation of items that each add information about one vector quantity, at a cost.

    Each item has a row; the rows are followed by one context. Symmetric matrices are packed as xx, xy, yy and, in
    three dimensions, xz, yz, zz.

    - Row: available (0 or 1), gain, cost, further features, extras, direction. The item's information matrix is
      ``expm1(gain) * direction``, in units of the prior's total variance.
    - Context: the log of the prior's spread (the root of its total variance), further features, and the prior
      covariance scaled to unit trace.

    :param dimensions: Of the quantity, 2 or 3.
    :param n_features: The leading columns of a row, which a shared network reads.
    :param n_extras: The columns after those, which it does not.
    :param n_context: The leading entries of the context.
    :param n_added: How many of the ``n_features``, at their end, a user has added to the environment's own.
    """

    dimensions: int
    n_features: int
    n_extras: int
    n_context: int
    n_added: int = 0

    @cached_property
    def n_packed(self) -> int:
        """Entries of a packed symmetric matrix."""
        return self.dimensions * (self.dimensions + 1) // 2

    @cached_property
    def row_size(self) -> int:
        """Columns for each item."""
        return self.n_features + self.n_extras + self.n_packed

    @cached_property
    def context_size(self) -> int:
        """Entries after the last item."""
        return self.n_context + self.n_packed

    def split(self, observations: Array) -> tuple[Array, Array]:
        """Views of a batch as items (batch, n_items, row_size) and context (batch, context_size)."""
        n_items = (observations.shape[1] - self.context_size) // self.row_size
        items = observations[:, : -self.context_size].reshape(-1, n_items, self.row_size)
        return items, observations[:, -self.context_size :]


@dataclass(frozen=True)
class ScoreLayout:
    """A flat observation that starts with one score for each action, which is negative if the action is invalid."""


def count_subsets(n_items: int, min_size: int, max_size: int) -> int:
    """The number of subsets of ``n_items`` with ``min_size`` to ``max_size`` members."""
    return sum(math.comb(n_items, size) for size in range(min_size, max_size + 1))


class SubsetSpace(spaces.Discrete):
    """A ``Discrete`` space whose actions are subsets of items, by size and then in lexicographic order.

    An action is valid if all of its items are available. When fewer than the smallest size are, the valid actions are
    the smallest subsets that hold every available item, so that one action is always valid.

    :param n_items: How many items there are to choose from.
    :param size: How many to choose, or the least and the most.
    :param layout: How the observation describes the items, if it does. The mask then follows from the observation.
    """

    metadata: dict[str, Any] | None = None
    """Notes by the environment. Models of every algorithm keep their action space, and so these. Spaces that differ
    only here are equal."""

    def __init__(
        self, n_items: int, size: int | tuple[int, int], layout: ItemLayout | ScoreLayout | None = None
    ) -> None:
        self.n_items = n_items
        self.layout = layout
        self.min_size, self.max_size = (size, size) if isinstance(size, int) else size
        if not (0 <= self.min_size <= self.max_size <= n_items and self.max_size > 0):
            raise InputError(f"cannot choose {size} of {n_items} items")
        n_actions = count_subsets(n_items, self.min_size, self.max_size)
        if n_actions > MAX_ACTIONS:
            raise InputError(f"{size} of {n_items} makes {n_actions:,} actions, past the limit of {MAX_ACTIONS:,}")
        super().__init__(n_actions)

    @property
    def shares_weights(self) -> bool:
        """Whether the observation lets one network score every item."""
        return isinstance(self.layout, ItemLayout)

    @property
    def table(self) -> np.ndarray:
        """(n, max_size): each action's items in rising order, padded with ``NO_ITEM``. Read-only."""
        return _table(self.n_items, self.min_size, self.max_size)

    @property
    def incidence(self) -> np.ndarray:
        """(n_items, n) float32: 1 where an action holds an item. Read-only."""
        return _incidence(self.n_items, self.min_size, self.max_size)

    def decode(self, action: Any) -> tuple[int, ...]:
        """The items of an action, in rising order."""
        if not 0 <= action < self.n:
            raise InputError(f"action {action} is outside 0..{self.n - 1}")
        return tuple(item for item in self.table[action].tolist() if item != NO_ITEM)

    def encode(self, items: Iterable[int]) -> int:
        """The action that holds these items, given in any order."""
        given = list(items)
        chosen = sorted(set(given) & set(range(self.n_items)))
        if len(chosen) != len(given) or not self.min_size <= len(chosen) <= self.max_size:
            sizes = " to ".join(map(str, sorted({self.min_size, self.max_size})))
            raise InputError(f"expected {sizes} different items in 0..{self.n_items - 1}, got {given}")
        return int(self.encode_rows(np.array([chosen], np.int64))[0])

    def encode_rows(self, rows: np.ndarray) -> np.ndarray:
        """The actions of a batch of subsets that are written like rows of :attr:`table`. They are not checked."""
        return _ranks(rows, self.n_items, self.min_size)

    def masks(self, available: np.ndarray) -> np.ndarray:
        """The valid actions (batch, n), given which items are available (batch, n_items)."""
        return valid_subsets(np.asarray(available, np.float32), self.incidence, self.incidence.sum(0), self.min_size)

    def to_json(self) -> dict[str, Any]:
        """A description from which :meth:`from_json` rebuilds the space."""
        layout = None if self.layout is None else {"kind": type(self.layout).__name__, **asdict(self.layout)}
        return {"n_items": self.n_items, "size": [self.min_size, self.max_size], "layout": layout}

    @classmethod
    def from_json(cls, description: dict[str, Any]) -> "SubsetSpace":
        """The space that :meth:`to_json` described."""
        fields = dict(description["layout"] or {})
        kinds = {kind.__name__: kind for kind in (ItemLayout, ScoreLayout)}
        layout = kinds[fields.pop("kind")](**fields) if fields else None
        return cls(description["n_items"], tuple(description["size"]), layout)

    def __eq__(self, other: object) -> bool:
        return self.to_json() == other.to_json() if isinstance(other, SubsetSpace) else super().__eq__(other)


def valid_subsets(available: Array, incidence: Array, sizes: Array, min_size: int) -> Array:
    """The rule of :class:`SubsetSpace` for valid actions, on floating-point arrays or tensors."""
    held = available @ incidence
    return (held == sizes) | ((held == available.sum(1)[:, None]) & (sizes == min_size))


@lru_cache(maxsize=8)
def _table(n_items: int, min_size: int, max_size: int) -> np.ndarray:
    sizes = range(min_size, max_size + 1)
    rows = [row + (NO_ITEM,) * (max_size - size) for size in sizes for row in combinations(range(n_items), size)]
    table = np.array(rows, np.int64)
    table.flags.writeable = False
    return table


@lru_cache(maxsize=8)
def _incidence(n_items: int, min_size: int, max_size: int) -> np.ndarray:
    table = _table(n_items, min_size, max_size)
    incidence = np.zeros((n_items + 1, len(table)), np.float32)  # the last row takes the padding
    incidence[table.T, np.arange(len(table))] = 1
    incidence.flags.writeable = False
    return incidence[:-1]


@kernel
def _binomial(n: int, k: int) -> int:
    ways = 1 if k <= n else 0
    for i in range(min(k, n - k)):
        ways = ways * (n - i) // (i + 1)
    return ways


@kernel
def _ranks(rows: np.ndarray, n_items: int, min_size: int) -> np.ndarray:
    """Count back from the last subset of each row's size, by the combinatorial number system."""
    ranks = np.empty(len(rows), np.int64)
    for b in range(len(rows)):
        size = 0
        while size < rows.shape[1] and rows[b, size] != NO_ITEM:
            size += 1
        ranks[b] = -1
        for smaller in range(min_size, size + 1):
            ranks[b] += _binomial(n_items, smaller)
        for place in range(size):
            ranks[b] -= _binomial(n_items - 1 - rows[b, place], size - place)
    return ranks
