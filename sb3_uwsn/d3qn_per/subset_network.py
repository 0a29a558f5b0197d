"""The Q-network that shares its weights across the items of a subset action space, and that space's mask."""

from collections.abc import Sequence

import torch as th
from stable_baselines3.common.torch_layers import create_mlp
from torch import nn

from sb3_uwsn.subsets import AVAILABLE, COST, GAIN, ItemLayout, SubsetSpace, valid_subsets

N_CRITERIA = 2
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


class SubsetQNetwork(nn.Module):
    """Q-values of all subsets, from weights that depend on neither the number of items nor the subsets' size.

    Information matrices add, so each subset's posterior covariance follows from the observation. Two criteria
    of optimal design summarise it: the spread (the root of its trace) and the mean radius (a root of its
    determinant). The advantage of subset S is::

        A(S) = sum over items i in S of u(item i, context) + w(context) . (criteria of S, cost of S)

    One MLP gives every item's term ``u``, and a second gives the weights ``w``. Both start at zero: nothing says
    beforehand that information is good or that cost is bad.

    :param space: An action space with an :class:`~sb3_uwsn.subsets.ItemLayout`.
    :param net_arch: The hidden layers of each MLP.
    :param activation_fn: Their activation.
    :param dueling: Whether Q is a state value plus the centred advantage, or the advantage alone.
    """

    incidence: th.Tensor

    def __init__(self, space: SubsetSpace, net_arch: list[int], activation_fn: type[nn.Module], dueling: bool) -> None:
        super().__init__()
        if not isinstance(space.layout, ItemLayout):
            raise ValueError("shared weights need an action space with an ItemLayout")
        self.layout = layout = space.layout
        self.register_buffer("incidence", th.tensor(space.incidence), persistent=False)

        def mlp(n_inputs: int, n_outputs: int) -> nn.Sequential:
            layers = nn.Sequential(*create_mlp(n_inputs, n_outputs, net_arch, activation_fn))
            for parameter in layers[-1].parameters():
                nn.init.zeros_(parameter)
            return layers

        n_inputs = layout.n_features + layout.n_context
        self.item_term = mlp(n_inputs, 1)
        self.weights = mlp(layout.n_context, N_CRITERIA + 1)
        self.value = mlp(n_inputs + N_CRITERIA, 1) if dueling else None

    def criteria(self, items: th.Tensor, context: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        """The posterior's spread and mean radius for every subset, each (batch, n)."""
        packed, dimensions = self.layout.n_packed, self.layout.dimensions
        adjugate, determinant = _adjugate(context[:, -packed:, None].unbind(1))
        prior = th.stack(adjugate) / determinant
        information = (items[..., -packed:] * (items[..., GAIN, None].exp() - 1)).permute(2, 0, 1)
        adjugate, determinant = _adjugate((information @ self.incidence + prior).unbind(0))
        trace = adjugate[0] + adjugate[2] if dimensions == 2 else adjugate[0] + adjugate[2] + adjugate[5]
        scale = context[:, :1].exp()
        spread = (trace / determinant).clamp(_TINY, 1).sqrt() * scale
        radius = (determinant.log() * (-0.5 / dimensions)).exp().clamp_max(1) * (scale * dimensions**0.5)
        return spread, radius

    def forward(self, observations: th.Tensor) -> th.Tensor:
        items, context = self.layout.split(observations)
        spread, radius = self.criteria(items, context)
        context = context[:, : self.layout.n_context]
        inputs = th.cat([items[..., : self.layout.n_features], context[:, None].expand(-1, items.shape[1], -1)], 2)

        per_spread, per_radius, per_cost = self.weights(context)[..., None].unbind(1)
        terms = (self.item_term(inputs)[..., 0] + per_cost * items[..., COST]) * items[..., AVAILABLE]
        advantage = terms @ self.incidence + per_spread * spread + per_radius * radius
        if self.value is None:
            return advantage
        summary = th.cat([inputs.mean(1), spread.mean(1, keepdim=True), radius.mean(1, keepdim=True)], 1)
        return advantage + (self.value(summary) - advantage.mean(1, keepdim=True))
