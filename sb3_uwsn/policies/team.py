"""A Q-network that all agents of a team share, and that values their own costs apart from their penalties."""

from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from torch import nn
from torch.nn import functional as F

from sb3_uwsn.errors import InputError
from sb3_uwsn.policies.joint import mlp
from sb3_uwsn.policies.masks import best_valid
from sb3_uwsn.teams import ACTIVE, TeamSpace


def check_rows(team: TeamSpace, observations: spaces.Space) -> None:
    """Refuse observations that do not have a row for each agent."""
    if observations.shape != (team.n_agents * team.n_inputs,):
        raise InputError(
            f"Observations of shape {observations.shape} are not {team.n_agents} rows of {team.n_inputs}, as the "
            "action space says. Remove any wrapper that reshapes or stacks them, or give it a TeamSpace that fits."
        )


def draw(logits: th.Tensor, valid: th.Tensor, dice: th.Tensor) -> th.Tensor:
    """A valid choice (rows,) from the softmax of each row of logits, by dice (rows,) from -1 to 1."""
    cumulative = th.where(valid, logits, -th.inf).softmax(1).cumsum(1)
    luck = ((dice[:, None] + 1) / 2).clamp(1e-6, 1.0)
    return (cumulative < luck * cumulative[:, -1:]).sum(1)


class TeamMask(nn.Module):
    """The action masks of a batch of observations, which may have any number of rows."""

    needs: th.Tensor  # (n_choices, n_inputs) picks the column that each choice needs
    is_first: th.Tensor  # (n_choices,) since choice 0 needs none

    def __init__(self, space: TeamSpace) -> None:
        super().__init__()
        self.register_buffer("needs", th.eye(space.n_inputs)[space.needs], persistent=False)
        self.register_buffer("is_first", th.eye(space.n_choices)[0], persistent=False)

    def forward(self, observations: th.Tensor) -> th.Tensor:
        rows = observations.float().reshape(-1, self.needs.shape[1])
        return (F.linear(rows, self.needs, self.is_first) > 0.5).reshape(observations.shape[0], -1)


class TeamQNetwork(BasePolicy):
    """One agent's Q-values, from its own row alone::

        Q(row, choice) = Q_cost(row, choice) + price * Q_penalty(row, choice)

    Each part is learnt from its own part of the reward, and has its own dueling sum. So a change of the price acts at
    once, with nothing to unlearn.

    If agents that are alike all took the same best choice, they would swing together between doing a job that one of
    them could do and leaving it to the others. With a ``temperature``, each draws its choice from the softmax of its
    Q-values instead, by the dice in its row, and they settle.

    :param space: The team's. The weights fit a team of any size.
    :param net_arch: The hidden layers.
    :param activation_fn: Their activation.
    :param dueling: If False, the last layer gives the parts themselves.
    :param layer_norm: Normalize each hidden layer before its activation.
    :param temperature: In the units of an agent's reward. Above zero, the space must name the column of the dice.
    """

    action_space: TeamSpace
    price: th.Tensor
    """Multiplies the environment's penalty."""

    def __init__(
        self,
        space: TeamSpace,
        net_arch: list[int],
        activation_fn: type[nn.Module],
        dueling: bool = True,
        layer_norm: bool = False,
        temperature: float = 0.0,
    ) -> None:
        if not temperature >= 0 or (temperature and space.dice is None):
            raise InputError(f"temperature should be 0, or above it for a TeamSpace with dice; got {temperature!r}")
        super().__init__(spaces.Box(-np.inf, np.inf, (space.n_agents * space.n_inputs,)), space)
        self.net_arch = net_arch
        self.activation_fn = activation_fn
        self.dueling = dueling
        self.layer_norm = layer_norm
        self.temperature = temperature
        self.layers = mlp(space.n_inputs, net_arch, 2 * (space.n_choices + dueling), activation_fn, layer_norm)
        self.mask = TeamMask(space)
        self.register_buffer("price", th.ones(()))

    def forward(self, observations: th.Tensor, in_parts: bool = False) -> th.Tensor:
        """The Q-values (batch, rows * n_choices) of observations with any number of rows.

        :param in_parts: Give the two parts (batch * rows, 2, n_choices) instead.
        """
        space = self.action_space
        parts = self.layers(observations.float().reshape(-1, space.n_inputs)).unflatten(1, (2, -1))
        if self.dueling:
            advantages, values = parts.split([space.n_choices, 1], 2)
            parts = advantages + (values - advantages.mean(2, keepdim=True))
        return parts if in_parts else self.priced(parts).reshape(observations.shape[0], -1)

    def priced(self, parts: th.Tensor, factor: th.Tensor | float = 1.0) -> th.Tensor:
        """The Q-values (rows, n_choices) of their parts, with the price times a factor."""
        return parts[:, 0] + self.price * factor * parts[:, 1]

    def choose(self, rows: th.Tensor, q_values: th.Tensor, valid: th.Tensor) -> th.Tensor:
        """The choices (rows,) of agents with these Q-values and valid choices (rows, n_choices)."""
        if not self.temperature:
            return best_valid(q_values, valid)
        return draw(q_values / self.temperature, valid, rows[:, self.action_space.dice])

    def _predict(self, observation: Any, deterministic: bool = True) -> th.Tensor:
        space = self.action_space
        rows = observation.reshape(-1, space.n_inputs)
        (deciding,) = th.nonzero(rows[:, ACTIVE] > 0.5, as_tuple=True)
        choices = deciding.new_zeros(len(rows))
        if len(deciding):
            active = rows[deciding]
            choices[deciding] = self.choose(active, self(active), self.mask(active))
        return choices.reshape(observation.shape[0], -1)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        names = ("net_arch", "activation_fn", "dueling", "layer_norm", "temperature")
        return {"space": self.action_space} | {name: getattr(self, name) for name in names}
