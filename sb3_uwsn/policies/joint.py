"""The part of a set network that has no fixed form."""

from collections.abc import Callable, Sequence

import torch as th
from stable_baselines3.common.torch_layers import create_mlp
from torch import nn

from sb3_uwsn.subsets import Rows


def mlp(
    n_inputs: int,
    hidden: Sequence[int],
    n_outputs: int,
    activation_fn: type[nn.Module],
    layer_norm: bool,
    starts_at_zero: bool = True,
) -> nn.Sequential:
    """SB3's MLP. By default its last layer starts at zero."""
    norms: list[type[nn.Module]] = [nn.LayerNorm] if layer_norm else []
    layers = nn.Sequential(*create_mlp(n_inputs, n_outputs, list(hidden), activation_fn, post_linear_modules=norms))
    if starts_at_zero:
        for parameter in layers[-1].parameters():
            nn.init.zeros_(parameter)
    return layers


def with_context(items: th.Tensor, context: th.Tensor) -> th.Tensor:
    """Each item's row (batch, n_items, columns), followed by the context."""
    return th.cat([items, context[:, None].expand(-1, items.shape[1], -1)], 2)


class JointTerm(nn.Module):
    """``rho(sum over i in S of phi(item i, context), context, outcomes of S)`` (Zaheer et al., 2017).

    The output of ``phi`` is added straight to the first hidden layer of ``rho``, so a subset costs one sum. The mean of
    ``phi`` over all items joins the context, which tells ``rho`` and the state value what else is on offer.

    :param layout: That of the observations.
    :param n_outcomes: How many of its outcomes are read.
    :param net_arch: The hidden layers of ``phi`` and of the state value.
    :param set_arch: Those of ``rho``.
    :param activation_fn: The activation of all.
    :param make_mlp: :func:`mlp`, with the activation and the normalization given.
    """

    outcome_in_value: th.Tensor
    """The share of the empty subset's weighed outcome that the state value holds. In format 2 it was none."""

    def __init__(
        self,
        layout: Rows,
        n_outcomes: int,
        net_arch: Sequence[int],
        set_arch: Sequence[int],
        activation_fn: type[nn.Module],
        make_mlp: Callable[..., nn.Sequential],
    ) -> None:
        super().__init__()
        self.n_columns, self.n_context = layout.n_read
        width, *further_layers = set_arch
        self.phi = make_mlp(self.n_columns + self.n_context, net_arch, width, starts_at_zero=False)
        self.from_context = nn.Linear(self.n_context + width, width)
        self.from_outcomes = nn.Parameter(th.empty(n_outcomes, width).uniform_(-0.5, 0.5))
        # There is a row of activations for every subset, and to allocate them anew takes longer than the arithmetic.
        in_place = {"inplace": True} if activation_fn is nn.ReLU else {}
        self.rho = nn.Sequential(activation_fn(**in_place), *make_mlp(width, further_layers, 1))
        self.value_net = make_mlp(self.n_context + width, net_arch, 1)
        self.register_buffer("outcome_in_value", th.full((1,), 0.5))
        self.register_load_state_dict_pre_hook(_migrate_format_2)

    def encode(
        self, items: th.Tensor, context: th.Tensor, available: th.Tensor
    ) -> tuple[th.Tensor, th.Tensor, th.Tensor]:
        """Each item's ``phi`` (batch, n_items, width), the context's input to ``rho`` (batch, 1, width), and this
        term's share of the state value (batch, 1)."""
        context = context[:, : self.n_context]
        embeddings = self.phi(with_context(items[..., : self.n_columns], context)) * available[..., None]
        situation = th.cat([context, embeddings.mean(1)], 1)
        return embeddings, self.from_context(situation)[:, None], self.value_net(situation)

    def forward(self, inputs: th.Tensor, outcomes: Sequence[th.Tensor]) -> th.Tensor:
        """The term (batch, n_subsets), from each subset's outcomes and its summed inputs (batch, n_subsets, width).

        The inputs are overwritten.
        """
        if outcomes:
            inputs.baddbmm_(th.stack(list(outcomes), 1).mT, self.from_outcomes.expand(inputs.shape[0], -1, -1))
        return self.rho(inputs)[..., 0]


def _migrate_format_2(joint: JointTerm, weights: dict[str, th.Tensor], prefix: str, *_: object) -> None:
    weights.setdefault(f"{prefix}outcome_in_value", th.zeros(1))
