"""Subsets as actions of a set network, which is asked for one subset at a time and searches for the best."""

from typing import Any

import numpy as np
import torch as th
from torch import nn

from sb3_uwsn.d3qn_per.actions import Actions, DiscreteActions
from sb3_uwsn.policies.search import membership
from sb3_uwsn.subsets import MemberListSpace, SubsetSpace


class NumberedSetActions(DiscreteActions):
    """The actions of a :class:`~sb3_uwsn.subsets.SubsetSpace`."""

    space: SubsetSpace
    observed_mask: Any

    def q_values(self, network: nn.Module, obs: Any, actions: th.Tensor) -> th.Tensor:
        return network(obs, self.observed_mask.incidence.T[actions[:, 0].long()])

    def state_values(self, target: Any, chooser: Any, obs: Any, masks: th.Tensor | None) -> th.Tensor:
        # A search keeps to the available items, but not to a mask that forbids single subsets.
        if target.scores_all or masks is not None:
            return super().state_values(target, chooser, obs, masks)
        network = target if chooser is None else chooser
        encoding = network.encode(obs)
        lists = network.search(encoding, encoding.available)
        return target(obs, membership(lists, self.space.n_items))


class MemberListActions(Actions):
    """The actions of a :class:`~sb3_uwsn.subsets.MemberListSpace`. An item is allowed if every entry may hold it."""

    space: MemberListSpace

    def _allowed_items(self, valid: Any) -> Any:
        return valid.reshape(-1, self.space.max_size, self.space.n_items + 1).all(1)[:, :-1]

    def q_values(self, network: nn.Module, obs: Any, actions: th.Tensor) -> th.Tensor:
        return network(obs, membership(actions, self.space.n_items))

    def best(self, network: Any, obs: Any, valid: th.Tensor | None) -> tuple[th.Tensor, th.Tensor]:
        actions = network.search(network.encode(obs), self._allowed_items(valid))
        return actions, self.q_values(network, obs, actions)

    def allows(self, valid: th.Tensor, actions: th.Tensor) -> th.Tensor:
        is_member = membership(actions, self.space.n_items) > 0
        return ~(is_member & ~self._allowed_items(valid)).any(1, keepdim=True)

    def random(self, n_rows: int, valid: np.ndarray | None) -> np.ndarray:
        """The size is drawn first, since nearly all subsets have the largest."""
        space = self.space
        allowed = self._allowed_items(valid)
        sizes = np.random.randint(space.min_size, space.max_size + 1, (n_rows, 1))
        items = np.where(allowed, np.random.random(allowed.shape), np.inf).argsort(axis=1)[:, : space.max_size]
        is_member = np.take_along_axis(allowed, items, 1) & (np.arange(space.max_size) < sizes)
        return np.where(is_member, items, space.n_items)
