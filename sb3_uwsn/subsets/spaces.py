"""The k-of-n action spaces. An action is a subset's number while there are few enough, and else the subset itself."""

import math
from collections.abc import Iterable
from dataclasses import asdict
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_uwsn.errors import InputError
from sb3_uwsn.jit import kernel
from sb3_uwsn.subsets.goals import GoalLayout
from sb3_uwsn.subsets.layouts import Array, ItemLayout, Layout, RowLayout, Rows, ScoreLayout

MAX_ACTIONS = 100_000
"""The most subsets that an action space enumerates."""

NO_ITEM = -1
"""Pads the row of a subset that is smaller than the largest size."""

LAYOUTS = {kind.__name__: kind for kind in (RowLayout, ItemLayout, GoalLayout, ScoreLayout)}
"""The layouts that a description can name."""

Size = int | tuple[int, int]


def count_subsets(n_items: int, min_size: int, max_size: int) -> int:
    """The number of subsets of ``n_items`` with ``min_size`` to ``max_size`` members."""
    return sum(math.comb(n_items, size) for size in range(min_size, max_size + 1))


class Subsets(spaces.Space):
    """What :class:`SubsetSpace` and :class:`MemberListSpace` share.

    A *row* is a subset written as its items in rising order, padded with ``NO_ITEM`` to the largest size.
    """

    metadata: dict[str, Any] | None = None
    """Notes by the environment. Models of every algorithm keep their action space, and so these. Spaces that differ
    only here are equal."""

    def _describe(self, n_items: int, size: Size, layout: Layout | None) -> None:
        self.n_items = int(n_items)
        self.layout = layout
        self.min_size, self.max_size = (int(end) for end in np.broadcast_to(size, 2))
        if not (0 <= self.min_size <= self.max_size <= n_items and self.max_size > 0):
            raise InputError(f"cannot choose {size} of {n_items} items")

    @property
    def shares_weights(self) -> bool:
        """Whether the observation lets one network score every item."""
        return isinstance(self.layout, Rows)

    def decode(self, action: Any) -> tuple[int, ...]:
        """The items of an action, in rising order."""
        return tuple(item for item in self.decode_rows(action, 1)[0].tolist() if item != NO_ITEM)

    def encode(self, items: Iterable[int]) -> Any:
        """The action that holds these items, given in any order."""
        given = list(items)
        chosen = sorted(set(given) & set(range(self.n_items)))
        if len(chosen) != len(given) or not self.min_size <= len(chosen) <= self.max_size:
            sizes = " to ".join(map(str, sorted({self.min_size, self.max_size})))
            raise InputError(f"expected {sizes} different items in 0..{self.n_items - 1}, got {given}")
        (action,) = self.encode_rows(np.array([chosen + [NO_ITEM] * (self.max_size - len(chosen))], np.int64))
        return action if action.ndim else int(action)

    def decode_rows(self, actions: Any, batch: int) -> np.ndarray:
        """The rows (batch, max_size) of ``batch`` actions. Anything else is refused."""
        raise NotImplementedError

    def encode_rows(self, rows: np.ndarray) -> np.ndarray:
        """The actions of a batch of rows. They are not checked."""
        raise NotImplementedError

    def masks(self, available: np.ndarray) -> np.ndarray:
        """The action masks of a batch, given which items are available (batch, n_items)."""
        raise NotImplementedError

    def to_json(self) -> dict[str, Any]:
        """A description from which :meth:`from_json` rebuilds the space."""
        layout: Any = self.layout
        described = None if layout is None else {"kind": type(layout).__name__, **asdict(layout)}
        return {"n_items": self.n_items, "size": [self.min_size, self.max_size], "layout": described}

    @classmethod
    def from_json(cls, description: dict[str, Any]) -> Any:
        """The space that :meth:`to_json` described."""
        fields = dict(description["layout"] or {})
        layout = LAYOUTS[fields.pop("kind")](**fields) if fields else None
        return cls(description["n_items"], tuple(description["size"]), layout)  # type: ignore[arg-type]

    def __eq__(self, other: object) -> bool:
        return super().__eq__(other) is True and (not isinstance(other, Subsets) or self.to_json() == other.to_json())


class SubsetSpace(Subsets, spaces.Discrete):
    """A ``Discrete`` space whose actions are subsets of items, by size and then in lexicographic order.

    An action is valid if all of its items are available. When fewer than the smallest size are, the valid actions are
    the smallest subsets that hold every available item, so that one action is always valid.

    :param n_items: How many items there are to choose from.
    :param size: How many to choose, or the least and the most.
    :param layout: How the observation describes the items, if it does. The mask then follows from the observation.
    """

    def __init__(self, n_items: int, size: Size, layout: Layout | None = None) -> None:
        self._describe(n_items, size, layout)
        n_actions = count_subsets(n_items, self.min_size, self.max_size)
        if n_actions > MAX_ACTIONS:
            raise InputError(
                f"{size} of {n_items} makes {n_actions:,} actions, past the limit of {MAX_ACTIONS:,}: "
                "use a MemberListSpace"
            )
        spaces.Discrete.__init__(self, n_actions)

    @property
    def table(self) -> np.ndarray:
        """(n, max_size): each action's items in rising order, padded with ``NO_ITEM``. Read-only."""
        return _table(self.n_items, self.min_size, self.max_size)

    @property
    def incidence(self) -> np.ndarray:
        """(n_items, n) float32: 1 where an action holds an item. Read-only."""
        return _incidence(self.n_items, self.min_size, self.max_size)

    def decode_rows(self, actions: Any, batch: int) -> np.ndarray:
        table = self.table
        return table.take(_whole_numbers(actions, batch, len(table) - 1), 0)

    def encode_rows(self, rows: np.ndarray) -> np.ndarray:
        return _ranks(rows, self.n_items, self.min_size)

    def encode_members(self, members: np.ndarray) -> np.ndarray:
        """The actions of subsets (batch, n_items) with 1 for a member. The first other items fill one too small."""
        is_member = members > 0
        n_missing = self.min_size - is_member.sum(1, keepdims=True)
        is_member |= (~is_member).cumsum(1) <= n_missing
        items = np.argsort(~is_member, axis=1, kind="stable")[:, : self.max_size]
        return self.encode_rows(np.where(np.take_along_axis(is_member, items, 1), items, NO_ITEM))

    def masks(self, available: np.ndarray) -> np.ndarray:
        """The valid actions (batch, n), given which items are available (batch, n_items)."""
        if np.count_nonzero(available) == np.size(available):  # as in most steps
            return np.ones((len(available), int(self.n)), bool)
        return valid_subsets(np.asarray(available, np.float32), self.incidence, self.incidence.sum(0), self.min_size)


class MemberListSpace(Subsets, spaces.MultiDiscrete):
    """A ``MultiDiscrete`` space whose action is the subset itself, for when there are too many to number.

    An action lists the members in any order, in as many entries as the largest size. The number ``n_items`` stands for
    nobody, and an item that is listed twice counts once. It takes the arguments of :class:`SubsetSpace`.

    As in sb3-contrib, a mask says for each entry in turn which numbers it may hold: those of the available items, and
    nobody's if the size is free or too few items are available.
    """

    def __init__(self, n_items: int, size: Size, layout: Rows | None = None) -> None:
        self._describe(n_items, size, layout)
        if isinstance(layout, ScoreLayout):
            raise InputError("a ScoreLayout has a score for each numbered action, so it needs a SubsetSpace")
        spaces.MultiDiscrete.__init__(self, [n_items + 1] * self.max_size)

    def sample(self, mask: Any = None, probability: Any = None) -> np.ndarray:
        """A random subset of an allowed size. With a mask or probabilities, the entries are drawn independently."""
        if mask is not None or probability is not None:
            return super().sample(mask, probability)
        size = self.np_random.integers(self.min_size, self.max_size + 1)
        return self.encode(self.np_random.choice(self.n_items, size, replace=False).tolist())

    def decode_rows(self, actions: Any, batch: int) -> np.ndarray:
        listed = _whole_numbers(actions, batch * self.max_size, self.n_items)
        rows = np.sort(listed.astype(np.int64).reshape(batch, self.max_size))
        rows[:, 1:][rows[:, 1:] == rows[:, :-1]] = self.n_items
        rows.sort()
        return np.where(rows == self.n_items, NO_ITEM, rows)

    def encode_rows(self, rows: np.ndarray) -> np.ndarray:
        return np.where(rows == NO_ITEM, self.n_items, rows)

    def masks(self, available: np.ndarray) -> np.ndarray:
        """The numbers (batch, max_size * (n_items + 1)) that each entry may hold."""
        return valid_entries(np.asarray(available, bool), self.min_size, self.max_size)


def can_be_numbered(n_items: int, size: Size) -> bool:
    """Whether there are at most ``MAX_ACTIONS`` subsets, so that each can have a number, and all can be tried."""
    return count_subsets(n_items, *np.broadcast_to(size, 2).tolist()) <= MAX_ACTIONS


def subset_space(n_items: int, size: Size, layout: Any = None) -> SubsetSpace | MemberListSpace:
    """A :class:`SubsetSpace` up to ``MAX_ACTIONS`` subsets, and a :class:`MemberListSpace` beyond."""
    return (SubsetSpace if can_be_numbered(n_items, size) else MemberListSpace)(n_items, size, layout)


def _whole_numbers(actions: Any, count: int, most: int) -> np.ndarray:
    numbers = np.asarray(actions).reshape(-1)
    listed = numbers.tolist()
    if not (numbers.dtype.kind in "iu" and len(listed) == count and min(listed) >= 0 and max(listed) <= most):
        raise InputError(f"the action should be {count} whole number(s) in 0..{most}, got {actions!r:.80}")
    return numbers


def valid_subsets(available: Array, incidence: Array, sizes: Array, min_size: int) -> Array:
    """The rule of :class:`SubsetSpace` for valid actions, on floating-point arrays or tensors."""
    held = available @ incidence
    return (held == sizes) | ((held == available.sum(1)[:, None]) & (sizes == min_size))


def valid_entries(available: Array, min_size: int, max_size: int) -> Array:
    """The rule of :class:`MemberListSpace` for masks, on boolean arrays or tensors."""
    n_items = available.shape[1]
    may_be_nobody = (available.sum(1) < max_size) | (min_size < max_size)
    choices = available[:, [*range(n_items), 0]]
    choices[:, n_items] = may_be_nobody
    return choices[:, None][:, [0] * max_size].reshape(-1, max_size * (n_items + 1))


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
