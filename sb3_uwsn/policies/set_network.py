"""A Q-network over subsets, whose weights depend on neither the number of items nor the subsets' size."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from torch import nn
from torch.nn import functional as F

from sb3_uwsn.errors import InputError
from sb3_uwsn.policies.joint import JointTerm, mlp, with_context
from sb3_uwsn.policies.masks import SubsetMask, best_valid
from sb3_uwsn.policies.search import membership, search_by_swaps
from sb3_uwsn.subsets import Rows, Subsets, SubsetSpace

SET_ARCH = (32,)
"""The hidden layers of the joint term, unless others are asked for."""

FEW_SUBSETS = 1024
"""Up to this many subsets, to score them all in one pass is quicker than the search."""

_PACE_OF_WEIGHTS = 3.0
_PACE_OF_CONTEXT = 0.3
_PACE_OF_ITEMS = 0.05
"""Adam moves all parameters at one pace. These factors let the two weights that matter most settle first, and keep
the noise of the items' terms below the small differences between good subsets."""


class Encoding(NamedTuple):
    """All that the network needs of a batch of observations, worked out once for any number of subsets."""

    context: th.Tensor  # (batch, context_size)
    available: th.Tensor  # (batch, n_items) booleans
    amounts: th.Tensor  # (batch, n_amounts, n_items): each item's own term, and then the layout's amounts
    weight: th.Tensor  # (batch, 1) of the first outcome
    value: th.Tensor  # (batch, 1) of the state
    embeddings: th.Tensor  # (batch, n_items, width): each item's input to the joint term
    situation: th.Tensor  # (batch, 1, width): the context's input to it


class SetQNetwork(BasePolicy):
    """The Q-value of a subset S of items, as a learned function of its members and the context::

        A(S) = rho(sum over i in S of phi(item i, context), context, outcomes of S)      the joint term
               + w(context) * first outcome of S + sum over i in S of (c * cost(i) + u(item i, context))
        Q(S) = V + A(S) - A(reference)

    The joint term can take any form (Zaheer et al., 2017). The additive terms learn a simple trade-off within a few
    hundred updates, and leave it the rest. All start at zero: nothing says beforehand what is good.

    The reference is the empty subset. Where subsets are many, and so large, that is too far from any real choice to
    centre the advantages, and the first items take its place.

    ``V`` also holds half of ``w`` times the empty subset's first outcome, which leaves ``w`` a nearly centred input.
    With none, ``w`` would start with the wrong sign: the worst states are those in which a subset improves most on the
    empty one. With all, it would take up the errors of ``V``.

    :param space: An action space whose layout has a row for each item.
    :param net_arch: The hidden layers of ``phi``, ``u``, ``w`` and ``V``.
    :param activation_fn: Their activation.
    :param dueling: If False, ``Q(S) = A(S)``.
    :param set_arch: The hidden layers of ``rho``; the first is as wide as ``phi``'s output. Without any there is no
        joint term, and on numbered actions the advantage is centred on its mean over all of them.
    :param joint_pace: Scales the joint term, and so how fast it learns beside the additive terms. Lower it where the
        reward is known to be close to their form. Without outcomes they can do little, and it is ignored.
    :param reads_outcomes: Whether to use the outcomes that the layout offers.
    :param layer_norm: Normalize each hidden layer before its activation.
    """

    action_space: Subsets
    reference: th.Tensor

    def __init__(
        self,
        space: Subsets,
        net_arch: list[int],
        activation_fn: type[nn.Module],
        dueling: bool = True,
        set_arch: Sequence[int] = SET_ARCH,
        joint_pace: float = 1.0,
        reads_outcomes: bool = True,
        layer_norm: bool = False,
    ) -> None:
        if not (isinstance(space, Subsets) and isinstance(space.layout, Rows)):
            raise InputError(f"a set network needs a subset space with a RowLayout or an ItemLayout, not {space}")
        self.layout = layout = space.layout
        n_columns = layout.size(space.n_items)
        super().__init__(spaces.Box(-np.inf, np.inf, (n_columns,)), space)
        self.net_arch = net_arch
        self.activation_fn = activation_fn
        self.dueling = dueling
        self.set_arch = list(set_arch)
        self.joint_pace = joint_pace
        self.reads_outcomes = reads_outcomes
        self.layer_norm = layer_norm
        self.n_outcomes = layout.n_outcomes if reads_outcomes else 0
        self.mask = SubsetMask(space)
        reference_size = 0 if self.scores_all else space.max_size
        self.register_buffer("reference", (th.arange(space.n_items) < reference_size).float(), persistent=False)

        make_mlp = partial(mlp, activation_fn=activation_fn, layer_norm=layer_norm)
        self.item_net = make_mlp(layout.n_features + layout.n_context, net_arch, 2)
        self.context_net = make_mlp(layout.n_context, net_arch, 2) if layout.n_context else None
        self.per_spread = nn.Parameter(th.zeros(1))
        self.per_cost = nn.Parameter(th.zeros(1))
        self.joint: JointTerm | None = None
        if set_arch:
            self.joint = JointTerm(layout, self.n_outcomes, net_arch, set_arch, activation_fn, make_mlp)

    @property
    def scores_all(self) -> bool:
        """Whether the best subset is found by scoring all. Without a joint term, each Q-value needs them all anyway."""
        space = self.action_space
        return isinstance(space, SubsetSpace) and (int(space.n) <= FEW_SUBSETS or not self.set_arch)

    def forward(self, observations: th.Tensor, members: th.Tensor | None = None) -> th.Tensor:
        """The Q-values (batch, n) of all numbered actions, or those (batch, 1) of the given subsets.

        :param members: One subset for each observation (batch, n_items), with 1 for a member.
        """
        encoding = self.encode(observations)
        has_reference = self.joint is not None or not isinstance(self.action_space, SubsetSpace)
        subsets = self.all_subsets() if members is None else members[:, None]
        if not self.dueling:
            return self.score(encoding, subsets)
        if has_reference:
            scores = self.score(encoding, th.cat([subsets, self.reference.expand(subsets.shape[0], 1, -1)], 1))
            return scores[:, :-1] + (self.state_value(encoding) - scores[:, -1:])
        scores = self.score(encoding, subsets)
        of_all = scores if members is None else self.score(encoding, self.all_subsets())
        return scores + (encoding.value - of_all.mean(1, keepdim=True))

    def state_value(self, encoding: Encoding) -> th.Tensor:
        """``V`` (batch, 1)."""
        if self.joint is None or not (self.scores_all and self.n_outcomes):
            return encoding.value
        nothing = encoding.amounts.new_zeros(encoding.amounts.shape[0], 1)
        outcome, *_ = self.layout.outcomes([nothing] * (encoding.amounts.shape[1] - 1), encoding.context)
        return encoding.value.addcmul(encoding.weight, outcome * self.joint.outcome_in_value)

    def additive_terms(self, items: th.Tensor, context: th.Tensor) -> tuple[th.Tensor, th.Tensor, th.Tensor]:
        """``w`` (batch, 1), each item's ``c * cost + u`` (batch, n_items), and their share of ``V`` (batch, 1)."""
        layout = self.layout
        context = context[:, : layout.n_context]
        own, worth = self.item_net(with_context(items[..., : layout.n_features], context)).unbind(2)
        terms = _PACE_OF_ITEMS * own
        if layout.cost_column is not None:
            terms = terms.addcmul(items[..., layout.cost_column], self.per_cost, value=_PACE_OF_WEIGHTS)

        weight = _PACE_OF_WEIGHTS * self.per_spread
        value = worth.mean(1, keepdim=True)
        if self.context_net is not None:
            context_weight, context_value = self.context_net(context).split(1, 1)
            weight = weight.add(context_weight, alpha=_PACE_OF_CONTEXT)
            value = value + context_value
        return weight, terms, value

    def encode(self, observations: th.Tensor) -> Encoding:
        """Run the networks that read the items and the context."""
        items, context = self.layout.split(observations.float())
        available = self.layout.available(items)
        weight, terms, value = self.additive_terms(items, context)
        amounts = th.stack([terms, *(self.layout.amounts(items, context) if self.n_outcomes else ())], 1)
        embeddings = situation = value  # not read without a joint term
        if self.joint is not None:
            embeddings, situation, joint_value = self.joint.encode(items, context, available)
            value = value + joint_value
        return Encoding(context, available, amounts * available[:, None], weight, value, embeddings, situation)

    def score(self, encoding: Encoding, subsets: th.Tensor) -> th.Tensor:
        """``A(S)`` (batch, n_subsets), for subsets (batch or 1, n_subsets, n_items) with 1 for a member."""
        if subsets.shape[1] > 2 * FEW_SUBSETS:  # in parts, so that memory does not grow with their number
            return th.cat([self.score(encoding, part) for part in subsets.split(2 * FEW_SUBSETS, 1)], 1)
        subsets = subsets.expand(encoding.amounts.shape[0], -1, -1)
        inputs = None if self.joint is None else encoding.situation.baddbmm(subsets, encoding.embeddings)
        return self._score_sums(encoding, encoding.amounts.bmm(subsets.mT), inputs)

    def _score_additions(self, encoding: Encoding, members: th.Tensor) -> th.Tensor:
        """``A`` (batch, n_items) of one subset (batch, n_items) with each item added in turn."""
        totals = encoding.amounts + encoding.amounts.bmm(members[..., None])
        inputs = None
        if self.joint is not None:
            inputs = encoding.embeddings + encoding.situation.baddbmm(members[:, None], encoding.embeddings)
        return self._score_sums(encoding, totals, inputs)

    def _score_sums(self, encoding: Encoding, totals: th.Tensor, joint_inputs: th.Tensor | None) -> th.Tensor:
        scores, *amounts = totals.unbind(1)
        outcomes = self.layout.outcomes(amounts, encoding.context) if self.n_outcomes else []
        if outcomes:
            scores = scores.addcmul(encoding.weight, outcomes[0])
        if self.joint is not None:
            scores = scores.add(self.joint(joint_inputs, outcomes), alpha=self.joint_pace if outcomes else 1.0)
        return scores

    def all_subsets(self) -> th.Tensor:
        if not isinstance(self.action_space, SubsetSpace):
            raise InputError("There are too many subsets to give a Q-value for each: pass the members of one.")
        return self.mask.incidence.T[None]

    def search(self, encoding: Encoding, allowed: th.Tensor) -> th.Tensor:
        """A good subset of the allowed items (batch, n_items), as a list (batch, max_size) of its members."""
        space = self.action_space
        padded = encoding._replace(amounts=F.pad(encoding.amounts, (0, 1)))  # nobody is an item that adds nothing
        if self.joint is not None:
            padded = padded._replace(embeddings=F.pad(encoding.embeddings, (0, 0, 0, 1)))
        return search_by_swaps(partial(self._score_additions, padded), allowed, space.min_size, space.max_size)

    def _predict(self, observation: Any, deterministic: bool = True) -> th.Tensor:
        space = self.action_space
        if self.scores_all:
            return best_valid(self(observation), self.mask(observation))
        encoding = self.encode(observation)
        lists = self.search(encoding, encoding.available)
        if not isinstance(space, SubsetSpace):
            return lists
        members = membership(lists, space.n_items).numpy(force=True)
        return th.as_tensor(space.encode_members(members), device=lists.device)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        names = ("net_arch", "activation_fn", "dueling", "set_arch", "joint_pace", "reads_outcomes", "layer_norm")
        return {"space": self.action_space} | {name: getattr(self, name) for name in names}

    def resized(self, space: Subsets) -> "SetQNetwork":
        """A network with these weights for another number of items or of members."""
        arguments = self._get_constructor_parameters()
        arguments["space"] = space
        with th.random.fork_rng(devices=[]):  # the initial weights must not disturb the caller's random numbers
            network = SetQNetwork(**arguments)
        network.load_state_dict(self.state_dict())
        return network.eval()
