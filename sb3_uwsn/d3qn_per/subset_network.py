"""The Q-network that shares its weights across the items of a subset action space, and that space's mask."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import create_mlp
from torch import nn

from sb3_uwsn.errors import InputError
from sb3_uwsn.subsets import AVAILABLE, COST, GAIN, ItemLayout, SubsetSpace, valid_subsets

_PACE_OF_WEIGHTS, _PACE_OF_CONTEXT, _PACE_OF_ITEMS = 3.0, 0.3, 0.05
"""Adam moves all parameters at one pace. These factors let the two weights that matter most settle first, and keep
the noise of the items' terms below the small differences between good subsets."""

_TINY = 1e-12


class SubsetMask(nn.Module):
    """The valid actions (batch, n), read from raw observations.

    :param space: An action space with a layout.
    """

    incidence: th.Tensor
    sizes: th.Tensor

    def __init__(self, space: SubsetSpace) -> None:
        super().__init__()
        self.layout, self.min_size, self.n_actions = space.layout, space.min_size, int(space.n)
        self.register_buffer("incidence", th.tensor(space.incidence), persistent=False)
        self.register_buffer("sizes", self.incidence.sum(0), persistent=False)

    def forward(self, observations: th.Tensor) -> th.Tensor:
        if not isinstance(self.layout, ItemLayout):
            return observations[:, : self.n_actions] >= 0
        available = self.layout.split(observations)[0][..., AVAILABLE] > 0.5
        return valid_subsets(available.float(), self.incidence, self.sizes, self.min_size)


def _adjugate(matrix: Sequence[th.Tensor]) -> tuple[list[th.Tensor], th.Tensor]:
    """The adjugate and the determinant of packed symmetric matrices, given entry by entry."""
    if len(matrix) == 3:
        xx, xy, yy = matrix
        adjugate = [yy, -xy, xx]
        return adjugate, (xx * yy - xy * xy).clamp_min(_TINY)
    xx, xy, yy, xz, yz, zz = matrix
    adjugate = [yy * zz - yz * yz, xz * yz - xy * zz, xx * zz - xz * xz]
    adjugate += [xy * yz - xz * yy, xy * xz - xx * yz, xx * yy - xy * xy]
    return adjugate, (xx * adjugate[0] + xy * adjugate[1] + xz * adjugate[3]).clamp_min(_TINY)


class SubsetQNetwork(BasePolicy):
    """Q-values of all subsets, from weights that depend on neither the number of items nor the subsets' size.

    Information matrices add, so the spread that each subset would leave (the root of the posterior covariance's
    trace) follows from the observation. The advantage of subset S is::

        A(S) = w(context) * spread(S) + sum over items i in S of (c * cost(i) + u(item i, context))

    One MLP gives every item's term ``u`` and its share of the state value. A second gives ``w`` and the rest of the
    state value. ``w``, ``c`` and ``u`` start at zero: nothing says beforehand that spread or cost is bad.

    :param space: An action space with an :class:`~sb3_uwsn.subsets.ItemLayout`.
    :param net_arch: The hidden layers of each MLP.
    :param activation_fn: Their activation.
    :param dueling: Whether Q is the state value plus the centred advantage, or the advantage alone.
    """

    incidence: th.Tensor

    def __init__(self, space: SubsetSpace, net_arch: list[int], activation_fn: type[nn.Module], dueling: bool) -> None:
        if not isinstance(space.layout, ItemLayout):
            raise InputError("shared weights need an action space with an ItemLayout")
        n_columns = space.n_items * space.layout.row_size + space.layout.context_size
        super().__init__(spaces.Box(-np.inf, np.inf, (n_columns,)), space)
        self.layout = space.layout
        self.net_arch = net_arch
        self.activation_fn = activation_fn
        self.dueling = dueling
        self.register_buffer("incidence", th.tensor(space.incidence), persistent=False)

        def mlp(n_inputs: int) -> nn.Sequential:
            layers = nn.Sequential(*create_mlp(n_inputs, 2, net_arch, activation_fn))
            for parameter in layers[-1].parameters():
                nn.init.zeros_(parameter)
            return layers

        self.item_net = mlp(self.layout.n_features + self.layout.n_context)
        self.context_net = mlp(self.layout.n_context)
        self.per_spread, self.per_cost = nn.Parameter(th.zeros(1)), nn.Parameter(th.zeros(1))

    def terms(self, items: th.Tensor, context: th.Tensor) -> tuple[th.Tensor, th.Tensor, th.Tensor]:
        """The spread's weight (batch, 1), each item's term (batch, n_items), and the state value (batch, 1).

        They hold for any number of items, so the best subset can be searched for without enumerating actions.
        """
        context = context[:, : self.layout.n_context]
        inputs = th.cat([items[..., : self.layout.n_features], context[:, None].expand(-1, items.shape[1], -1)], 2)
        own, worth = self.item_net(inputs).unbind(2)
        weight, value = self.context_net(context).split(1, 1)
        item_terms = _PACE_OF_ITEMS * own + _PACE_OF_WEIGHTS * self.per_cost * items[..., COST]
        weight = _PACE_OF_CONTEXT * weight + _PACE_OF_WEIGHTS * self.per_spread
        return weight, item_terms * items[..., AVAILABLE], value + worth.mean(1, keepdim=True)

    def spreads(self, items: th.Tensor, context: th.Tensor) -> th.Tensor:
        """The spread (batch, n) that each subset would leave."""
        packed = self.layout.n_packed
        adjugate, determinant = _adjugate(context[:, -packed:, None].unbind(1))
        prior = th.stack(adjugate) / determinant
        information = (items[..., -packed:] * (items[..., GAIN, None].exp() - 1)).permute(2, 0, 1).contiguous()
        adjugate, determinant = _adjugate((information @ self.incidence).add_(prior).unbind(0))
        trace = adjugate[0] + adjugate[2] if packed == 3 else adjugate[0] + adjugate[2] + adjugate[5]
        return trace.div_(determinant).clamp_(_TINY, 1.0).sqrt_().mul_(context[:, :1].exp())

    def forward(self, observations: th.Tensor) -> th.Tensor:
        items, context = self.layout.split(observations.float())
        weight, item_terms, value = self.terms(items, context)
        advantage = th.addcmul(item_terms @ self.incidence, weight, self.spreads(items, context))
        return advantage + (value - advantage.mean(1, keepdim=True)) if self.dueling else advantage

    def _predict(self, observation: Any, deterministic: bool = True) -> th.Tensor:
        return self(observation).argmax(dim=1)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {
            "space": self.action_space,
            "net_arch": self.net_arch,
            "activation_fn": self.activation_fn,
            "dueling": self.dueling,
        }
