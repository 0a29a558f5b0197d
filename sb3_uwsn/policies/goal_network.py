"""A set network for items that serve goals. Its weights depend on the number of neither, nor on the subsets' size."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from torch import nn

from sb3_uwsn.errors import InputError
from sb3_uwsn.policies.joint import mlp, with_context
from sb3_uwsn.subsets import GoalLayout, MemberListSpace
from sb3_uwsn.subsets.goals import (
    FIRST_GOAL_FEATURE,
    GOAL,
    LINK_XX,
    N_KINDS,
    PRIOR_XX,
    WORTH,
    GoalObjective,
    share_left,
    unrooted,
)

_PACE_OF_WEIGHTS = 3.0
_PACE_OF_GOALS = 0.15
_PACE_OF_COST = 0.03
_PACE_OF_OWN_VALUES = 0.1
"""Adam moves all parameters at one pace. One member is worth about a hundredth of the reward, and what sets one goal's
weight apart from another's is small beside the reward's noise."""


class Encoding(NamedTuple):
    """All that the network needs of a batch of observations."""

    available: th.Tensor  # (batch, n_items) booleans
    links: th.Tensor  # (batch, n_items, n_links, 4)
    goals: th.Tensor  # (batch, n_goals, columns)
    weights: th.Tensor  # (batch, n_goals)
    terms: th.Tensor  # (batch, n_items)
    value: th.Tensor  # (batch, 1)


def _search(
    links: th.Tensor, goals: th.Tensor, weights: th.Tensor, costs: th.Tensor, allowed: th.Tensor, least: int, most: int
) -> th.Tensor:
    objective = GoalObjective(*(tensor.numpy(force=True) for tensor in (links, goals, weights, costs)))
    chosen = objective.good_subsets(allowed.numpy(force=True), least, most)
    return th.as_tensor(np.where(chosen < 0, allowed.shape[1], chosen), device=allowed.device)


_search_in_graph = th.library.custom_op("sb3_uwsn::goal_search", _search, mutates_args=())
_search_in_graph.register_fake(lambda links, *rest: links.new_empty(links.shape[0], rest[-1], dtype=th.int64))


class GoalQNetwork(BasePolicy):
    """The Q-value of a subset S, from what it would take off each goal's spread::

        Q(S) = V + sum over goals of worth * w(goal, context) * (1 - share left by S) + c * cost of S
        V = v(context) + sum over goals of (worth * v'(goal, context) + number * v"(goal, context))

    ``w`` learns what it is worth in the long run to serve a goal now. It is one scale times a positive factor: where
    single goals' weights may turn negative, the policy comes to shun them. All terms start at zero. The best subset is
    found by the search of :class:`~sb3_uwsn.subsets.goals.GoalObjective`.

    :param space: An action space with a :class:`~sb3_uwsn.subsets.GoalLayout`.
    :param net_arch: The hidden layers of each function.
    :param activation_fn: Their activation.
    :param dueling: If False, there is no ``V``.
    :param layer_norm: Normalize each hidden layer before its activation.
    """

    action_space: MemberListSpace

    def __init__(
        self,
        space: MemberListSpace,
        net_arch: list[int],
        activation_fn: type[nn.Module],
        dueling: bool = True,
        layer_norm: bool = False,
    ) -> None:
        if not (isinstance(space, MemberListSpace) and isinstance(space.layout, GoalLayout)):
            raise InputError(f"a GoalLayout needs a MemberListSpace, not {space}")
        self.layout = layout = space.layout
        super().__init__(spaces.Box(-np.inf, np.inf, (layout.size(space.n_items),)), space)
        self.net_arch = net_arch
        self.activation_fn = activation_fn
        self.dueling = dueling
        self.layer_norm = layer_norm
        make_mlp = partial(mlp, hidden=net_arch, activation_fn=activation_fn, layer_norm=layer_norm)
        self.weight_net = make_mlp(layout.n_goal_features + layout.n_context, n_outputs=1)
        self.value_net = make_mlp(1 + layout.n_goal_features + layout.n_context, n_outputs=2)
        self.context_net = make_mlp(layout.n_context, n_outputs=1)
        self.per_worth = nn.Parameter(th.zeros(2))
        self.per_kind = nn.Parameter(th.zeros(N_KINDS))
        self.per_cost = nn.Parameter(th.zeros(1))

    def encode(self, observations: th.Tensor) -> Encoding:
        """Run the networks that read the goals and the context."""
        layout = self.layout
        items, rest = layout.split(observations.float())
        context, goals = rest[:, : layout.n_context], layout.goals(rest)
        available = layout.available(items)
        terms = _PACE_OF_COST * self.per_cost * items[..., layout.cost_column]
        worth = goals[..., WORTH]
        features = with_context(goals[..., FIRST_GOAL_FEATURE:], context)
        logs = features[..., :N_KINDS] @ self.per_kind + _PACE_OF_GOALS * self.weight_net(features)[..., 0]
        weights = worth * _PACE_OF_WEIGHTS * self.per_worth[0] * logs.exp()
        per_worth, own = self.value_net(th.cat([worth[..., None], features], 2)).unbind(2)
        values = (
            worth * (per_worth + _PACE_OF_WEIGHTS * self.per_worth[1])
            + _PACE_OF_OWN_VALUES * own * features[..., N_KINDS]
        )
        value = self.context_net(context) + values.sum(1, keepdim=True)
        return Encoding(available, layout.links(items), goals, weights, terms * available, value)

    def forward(self, observations: th.Tensor, members: th.Tensor) -> th.Tensor:
        """The Q-values (batch, 1) of one subset for each observation (batch, n_items), with 1 for a member."""
        encoding = self.encode(observations)
        links = encoding.links
        served = (links[..., GOAL] * self.layout.n_goals).round().long().clamp(0, self.layout.n_goals - 1)
        added = unrooted(links[..., LINK_XX:]) * members[..., None, None]
        priors = unrooted(encoding.goals[..., PRIOR_XX:FIRST_GOAL_FEATURE])
        totals = priors.scatter_add(1, served.flatten(1)[..., None].expand(-1, -1, 3), added.flatten(1, 2))
        taken = share_left(*priors.unbind(2)) - share_left(*totals.unbind(2))
        advantages = (encoding.weights * taken).sum(1, keepdim=True) + (encoding.terms * members).sum(1, keepdim=True)
        return advantages + encoding.value if self.dueling else advantages

    def search(self, encoding: Encoding, allowed: th.Tensor) -> th.Tensor:
        """A good subset of the allowed items (batch, n_items), as a list (batch, max_size) of its members."""
        search = _search_in_graph if th.compiler.is_compiling() else _search
        space = self.action_space
        objective = encoding.links, encoding.goals, encoding.weights.detach(), -encoding.terms.detach()
        return search(*objective, allowed, space.min_size, space.max_size)

    def _predict(self, observation: Any, deterministic: bool = True) -> th.Tensor:
        encoding = self.encode(observation)
        return self.search(encoding, encoding.available)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        names = ("net_arch", "activation_fn", "dueling", "layer_norm")
        return {"space": self.action_space} | {name: getattr(self, name) for name in names}
