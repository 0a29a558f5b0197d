"""The search for a subset of high value, which scores only single changes and so enumerates nothing."""

from collections.abc import Callable

import torch as th

from sb3_uwsn.policies.masks import best_valid

N_SWEEPS = 2
"""How often each member is reconsidered. It is fixed, so that the search compiles and exports as one graph."""


def membership(lists: th.Tensor, n_items: int) -> th.Tensor:
    """(batch, n_items) with 1 for each listed item. In the lists (batch, size), ``n_items`` stands for nobody."""
    return th.zeros(lists.shape[0], n_items + 1, device=lists.device).scatter(1, lists.long(), 1.0)[:, :-1]


def search_by_swaps(
    score_additions: Callable[[th.Tensor], th.Tensor], allowed: th.Tensor, min_size: int, max_size: int
) -> th.Tensor:
    """Start from the first items, and replace each member in turn by the best item, or by nobody.

    :param score_additions: Given a subset (batch, n_items + 1), its scores (batch, n_items + 1) with each item added in
        turn. The last item stands for nobody, and must add nothing.
    :param allowed: Which items (batch, n_items) may be members. If they are too few, all of them are members.
    :return: The members (batch, max_size) in no order, with ``n_items`` for nobody.
    """
    n_items = allowed.shape[1]
    earliness = th.arange(n_items, 0, -1, device=allowed.device)
    ranks, first = (allowed * earliness).topk(max_size)
    entries = list(th.where(ranks > 0, first, n_items).unbind(1))
    members = membership(th.stack(entries, 1), n_items + 1)
    items = th.arange(n_items + 1, device=allowed.device)
    for _ in range(N_SWEEPS):
        for entry in range(max_size):
            others = th.where((items == entries[entry][:, None]) | (items == n_items), 0.0, members)
            free = allowed & (others[:, :-1] == 0)
            may_stay_empty = (others.sum(1) >= min_size) | ~free.any(1)
            entries[entry] = best_valid(score_additions(others), th.cat([free, may_stay_empty[:, None]], 1))
            members = th.where(items == entries[entry][:, None], 1.0, others)
    return th.stack(entries, 1)
