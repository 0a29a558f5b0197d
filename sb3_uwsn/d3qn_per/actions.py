"""All that depends on the kind of action: what a mask means, and how actions are valued and chosen."""

from abc import ABC, abstractmethod

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import nn

from sb3_uwsn.d3qn_per.dueling import Branches
from sb3_uwsn.errors import InputError
from sb3_uwsn.policies.masks import best_valid


def mask_width(space: spaces.Space) -> int:
    """The number of entries in an action mask, or 0 if the space has no masks.

    There is one for each action of a ``Discrete`` space and, as in sb3-contrib, for each choice in each branch of a
    ``MultiDiscrete`` one.
    """
    match space:
        case spaces.Discrete():
            return int(space.n)
        case spaces.MultiDiscrete():
            return int(space.nvec.sum())
    return 0


def leaves_an_action(space: spaces.Space, masks: np.ndarray) -> np.ndarray:
    """Whether each of the masks (batch, width) allows some action."""
    if isinstance(space, spaces.MultiDiscrete):
        first_columns = space.nvec.cumsum(dtype=np.int64) - space.nvec.astype(np.int64)
        return np.all(np.logical_or.reduceat(masks, first_columns, axis=1), axis=1)
    return np.any(masks, axis=1)


class Actions(nn.Module, ABC):
    """How a Q-network values and chooses the actions of one space. A policy holds one as ``policy.actions``.

    Actions are integers (batch, action_dim), and masks are booleans (batch, mask_width). Networks are called as
    modules, so that their hooks run. The methods that take a network must not branch on the values in a tensor, since
    ``compile=True`` traces them.

    :param space: The action space
    :param observed_mask: Reads the masks from a batch of observations, if they show them
    """

    def __init__(self, space: spaces.Space, observed_mask: nn.Module | None = None) -> None:
        super().__init__()
        self.space = space
        self.mask_width = mask_width(space)
        self.observed_mask = observed_mask

    def valid(self, obs: PyTorchObs, masks: th.Tensor | None = None) -> th.Tensor | None:
        """What both the observations and the given masks allow, or None if neither restricts the actions."""
        if self.observed_mask is None:
            return masks
        observed = self.observed_mask(obs)
        return observed if masks is None else observed & masks

    @abstractmethod
    def q_values(self, network: nn.Module, obs: PyTorchObs, actions: th.Tensor) -> th.Tensor:
        """The Q-values (batch, n_branches) of the given actions."""

    @abstractmethod
    def best(self, network: nn.Module, obs: PyTorchObs, valid: th.Tensor | None) -> tuple[th.Tensor, th.Tensor]:
        """The best actions that the masks from :meth:`valid` allow, and their Q-values (batch, n_branches)."""

    @abstractmethod
    def allows(self, valid: th.Tensor, actions: th.Tensor) -> th.Tensor:
        """Whether the masks allow the actions (batch, n_branches)."""

    @abstractmethod
    def random(self, n_rows: int, valid: np.ndarray | None) -> np.ndarray:
        """Valid actions (n_rows, action_dim), drawn evenly with NumPy's global generator."""

    def state_values(
        self, target: nn.Module, chooser: nn.Module | None, obs: PyTorchObs, masks: th.Tensor | None
    ) -> th.Tensor:
        """The target network's value (batch, 1) of the best valid action, as a mean over the branches.

        :param chooser: The network that says which action is best. If None, the target network does.
        """
        valid = self.valid(obs, masks)
        if chooser is None:
            _, values = self.best(target, obs, valid)
        else:
            actions, _ = self.best(chooser, obs, valid)
            values = self.q_values(target, obs, actions)
        return values if values.shape[1] == 1 else values.mean(dim=1, keepdim=True)


def draw_columns(valid: np.ndarray) -> np.ndarray:
    """The index of one true entry along the last axis, each with the same chance."""
    ranks = valid.cumsum(axis=-1)
    return (ranks > np.random.randint(ranks[..., -1:])).argmax(axis=-1)


class DiscreteActions(Actions):
    """One action of n. The network gives the Q-values (batch, n) of all."""

    space: spaces.Discrete

    def __init__(self, space: spaces.Discrete, observed_mask: nn.Module | None = None) -> None:
        if space.start != 0:
            raise InputError(f"Actions must start at 0, not at {space.start}. Shift them with a wrapper.")
        super().__init__(space, observed_mask)

    def q_values(self, network: nn.Module, obs: PyTorchObs, actions: th.Tensor) -> th.Tensor:
        return network(obs).gather(1, actions.long())

    def best(self, network: nn.Module, obs: PyTorchObs, valid: th.Tensor | None) -> tuple[th.Tensor, th.Tensor]:
        q_values = network(obs)
        actions = best_valid(q_values, valid).unsqueeze(1)
        return actions, q_values.gather(1, actions)

    def allows(self, valid: th.Tensor, actions: th.Tensor) -> th.Tensor:
        return valid.gather(1, actions)

    def random(self, n_rows: int, valid: np.ndarray | None) -> np.ndarray:
        return np.random.randint(int(self.space.n), size=(n_rows, 1)) if valid is None else draw_columns(valid)[:, None]


class BranchingActions(Actions):
    """One choice in each branch of a ``MultiDiscrete`` space (Tavakoli et al., 2018).

    The network gives the Q-values (batch, sum of nvec) of every choice, branch after branch.
    """

    space: spaces.MultiDiscrete

    def __init__(self, space: spaces.MultiDiscrete, observed_mask: nn.Module | None = None) -> None:
        if space.nvec.ndim != 1:
            raise InputError(f"As in SB3, MultiDiscrete actions need a flat nvec, not one of shape {space.nvec.shape}.")
        if space.start.any():
            raise InputError(f"Actions must start at 0, not at {space.start}. Shift them with a wrapper.")
        super().__init__(space, observed_mask)
        self.branches = Branches(space.nvec)

    def q_values(self, network: nn.Module, obs: PyTorchObs, actions: th.Tensor) -> th.Tensor:
        return self.branches.take(network(obs), actions)

    def best(self, network: nn.Module, obs: PyTorchObs, valid: th.Tensor | None) -> tuple[th.Tensor, th.Tensor]:
        q_values = network(obs)
        actions = self.branches.best_valid(q_values, valid)
        return actions, self.branches.take(q_values, actions)

    def allows(self, valid: th.Tensor, actions: th.Tensor) -> th.Tensor:
        return self.branches.take(valid, actions)

    def random(self, n_rows: int, valid: np.ndarray | None) -> np.ndarray:
        if valid is None:
            return np.random.randint(self.space.nvec, size=(n_rows, len(self.space.nvec)))
        columns = self.branches.columns.numpy(force=True)
        is_a_choice = np.arange(columns.shape[1]) < self.space.nvec[:, None]
        return draw_columns(valid[:, columns] & is_a_choice)
