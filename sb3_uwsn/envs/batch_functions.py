"""The mark by which a user's reward or observation says that it takes all copies at once."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


def batched(function: Function) -> Function:
    """Mark a ``reward_fn`` or an ``observation_fn`` as one that is called once a step, for all copies together.

    It gets a :class:`~sb3_uwsn.network.state.StateBatch` in place of one state. Every field of that and of the outcome
    has a leading axis of copies, and so must the result.
    """
    function.is_batched = True  # type: ignore[attr-defined]
    return function


def is_batched(function: Any) -> bool:
    """Whether a function has that mark."""
    return getattr(function, "is_batched", False) or (isinstance(function, partial) and is_batched(function.func))
