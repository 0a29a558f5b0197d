"""How an observation describes the items, and what a subset of them would leave."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from sb3_uwsn.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

AVAILABLE, GAIN, COST = range(3)
"""The first columns of each item in an :class:`ItemLayout`."""

Array = TypeVar("Array", bound=Any)  # a NumPy array or a PyTorch tensor

_TINY = 1e-12

_LOG_GAIN = 10.0
"""A reward may turn on a few percent of the spread, and a network learns steep slopes slowly."""


class Rows:
    """An observation with a row of features for each item, and then a context. This is what a set network reads.

    A subclass may offer *outcomes*: what a subset would leave, such as its total weight or the area that it covers.
    They must follow from sums over the members, which is what lets a search try one swap after another.
    """

    n_features: int
    n_context: int
    marks_available: bool

    n_outcomes: ClassVar[int] = 0
    """How many tensors :meth:`outcomes` returns."""

    cost_column: ClassVar[int | None] = None
    """The column of a row that holds the item's price, if there is one."""

    @property
    def row_size(self) -> int:
        """Columns for each item."""
        return self.n_features

    @property
    def context_size(self) -> int:
        """Entries after the last item."""
        return self.n_context

    @property
    def n_read(self) -> tuple[int, int]:
        """How many leading entries of a row, and of the context, a network may read."""
        return self.row_size, self.context_size

    def size(self, n_items: int) -> int:
        """The length of a flat observation."""
        return n_items * self.row_size + self.context_size

    def split(self, observations: Array) -> tuple[Array, Array]:
        """Views of a batch as items (batch, n_items, row_size) and context (batch, context_size)."""
        flat = observations if len(observations.shape) == 2 else observations.reshape(observations.shape[0], -1)
        n_items = (flat.shape[1] - self.context_size) // self.row_size
        first_context = n_items * self.row_size
        return flat[:, :first_context].reshape(-1, n_items, self.row_size), flat[:, first_context:]

    def available(self, items: Array) -> Array:
        """Which items (batch, n_items) may be chosen."""
        return (items[..., AVAILABLE] > 0.5) | (not self.marks_available)

    def amounts(self, items: "Tensor", context: "Tensor") -> list["Tensor"]:
        """What each item brings to a subset, as tensors (batch, n_items)."""
        return []

    def outcomes(self, totals: Sequence["Tensor"], context: "Tensor") -> list["Tensor"]:
        """What subsets would leave, as tensors (batch, n_subsets), with the one that matters most first.

        :param totals: Each of the :meth:`amounts`, summed over the members of each subset (batch, n_subsets).
        :param context: That of the observations (batch, context_size).
        """
        return []


@dataclass(frozen=True)
class RowLayout(Rows):
    """The layout of any k-of-n task. The observation is flat, or without a context may be (n_items, n_features).

    :param n_features: The length of each item's row.
    :param n_context: How many entries follow the last row.
    :param marks_available: Whether a row starts with 1 if its item may be chosen, and with 0 if not.
    """

    n_features: int
    n_context: int = 0
    marks_available: bool = False

    def __post_init__(self) -> None:
        if self.n_features < 1 or self.n_context < 0:
            raise InputError(f"a layout needs one feature or more, and a context of no negative length, got {self}")


@dataclass(frozen=True)
class ItemLayout(Rows):
    """A flat observation of items that each add information about one vector quantity, at a cost.

    Each item has a row; the rows are followed by one context. Symmetric matrices are packed as xx, xy, yy and, in
    three dimensions, xz, yz, zz.

    - Row: available (0 or 1), gain, cost, further features, extras, direction. The item's information matrix is
      ``expm1(gain) * direction``, in units of the prior's total variance.
    - Context: the log of the prior's spread (the root of its total variance), further features, and the prior
      covariance scaled to unit trace.

    :param dimensions: Of the quantity, 2 or 3.
    :param n_features: The leading columns of a row, which every part of a set network reads.
    :param n_extras: The columns after those, which its additive terms do not.
    :param n_context: The leading entries of the context.
    :param n_added: How many of the ``n_features``, at their end, a user has added to the environment's own.
    """

    dimensions: int
    n_features: int
    n_extras: int
    n_context: int
    n_added: int = 0

    marks_available = True
    n_outcomes = 3
    cost_column = COST

    @property
    def n_packed(self) -> int:
        """Entries of a packed symmetric matrix."""
        return self.dimensions * (self.dimensions + 1) // 2

    @property
    def row_size(self) -> int:
        return self.n_features + self.n_extras + self.n_packed

    @property
    def context_size(self) -> int:
        return self.n_context + self.n_packed

    @property
    def n_read(self) -> tuple[int, int]:
        """Of each matrix only xx, xy and yy, so that the same weights serve in two and in three dimensions."""
        return self.n_features + self.n_extras + 3, self.n_context + 3

    def amounts(self, items: "Tensor", context: "Tensor") -> list["Tensor"]:
        """An item's cost, and the entries of its information matrix."""
        information = items[..., -self.n_packed :] * (items[..., GAIN, None].exp() - 1)
        return [items[..., COST], *information.unbind(2)]

    def outcomes(self, totals: Sequence["Tensor"], context: "Tensor") -> list["Tensor"]:
        """The spread ``sqrt(trace(inverse(P⁻¹ + sum of J)))``, a multiple of its logarithm, and the cost."""
        cost, *information = totals
        adjugate, determinant = _adjugate(context[:, -self.n_packed :, None].unbind(1))
        posterior = [added + prior / determinant for added, prior in zip(information, adjugate, strict=True)]
        adjugate, determinant = _adjugate(posterior)
        trace = adjugate[0] + adjugate[2] if self.dimensions == 2 else adjugate[0] + adjugate[2] + adjugate[5]
        log_spread = (trace / determinant).clamp(_TINY, 1.0).log() / 2 + context[:, :1]
        return [log_spread.exp(), _LOG_GAIN * log_spread, cost]


def _adjugate(matrix: Sequence["Tensor"]) -> tuple[list["Tensor"], "Tensor"]:
    """The adjugate and the determinant of packed symmetric matrices, given entry by entry."""
    if len(matrix) == 3:
        xx, xy, yy = matrix
        return [yy, -xy, xx], (xx * yy - xy * xy).clamp_min(_TINY)
    xx, xy, yy, xz, yz, zz = matrix
    adjugate = [yy * zz - yz * yz, xz * yz - xy * zz, xx * zz - xz * xz]
    adjugate += [xy * yz - xz * yy, xy * xz - xx * yz, xx * yy - xy * xy]
    return adjugate, (xx * adjugate[0] + xy * adjugate[1] + xz * adjugate[3]).clamp_min(_TINY)


@dataclass(frozen=True)
class ScoreLayout:
    """A flat observation that starts with one score for each action, which is negative if the action is invalid."""


Layout = Rows | ScoreLayout
