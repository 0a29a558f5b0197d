"""Choosing k of n items: the action spaces, and how an observation describes the items."""

from sb3_uwsn.subsets.goals import GoalLayout
from sb3_uwsn.subsets.layouts import AVAILABLE, COST, GAIN, ItemLayout, Layout, RowLayout, Rows, ScoreLayout
from sb3_uwsn.subsets.spaces import (
    MAX_ACTIONS,
    NO_ITEM,
    MemberListSpace,
    Subsets,
    SubsetSpace,
    can_be_numbered,
    count_subsets,
    subset_space,
)

__all__ = [
    "AVAILABLE",
    "COST",
    "GAIN",
    "MAX_ACTIONS",
    "NO_ITEM",
    "GoalLayout",
    "ItemLayout",
    "Layout",
    "MemberListSpace",
    "RowLayout",
    "Rows",
    "ScoreLayout",
    "SubsetSpace",
    "Subsets",
    "can_be_numbered",
    "count_subsets",
    "subset_space",
]
