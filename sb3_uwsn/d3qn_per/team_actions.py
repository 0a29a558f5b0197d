"""The choices of a team's agents. They act together, and learn from one agent's transition at a time."""

from typing import Any

import numpy as np
import torch as th
from torch import nn

from sb3_uwsn.d3qn_per.actions import Actions, draw_columns
from sb3_uwsn.teams import TeamSpace


class TeamActions(Actions):
    """The actions of a :class:`~sb3_uwsn.teams.TeamSpace`.

    In an update an observation is one agent's row, and the two "branches" of its values are those of its cost and of
    its penalty.
    """

    space: TeamSpace

    def _by_agent(self, columns: Any) -> Any:
        return columns.reshape(-1, self.space.n_choices)

    def q_values(self, network: nn.Module, obs: Any, actions: th.Tensor) -> th.Tensor:
        return network(obs, in_parts=True).take_along_dim(actions.long()[..., None], 2)[..., 0]

    def best(self, network: Any, obs: Any, valid: Any) -> tuple[th.Tensor, th.Tensor]:
        q_values = self._by_agent(network(obs))
        actions = network.choose(obs.reshape(-1, self.space.n_inputs), q_values, self._by_agent(valid))[:, None]
        return actions.reshape(obs.shape[0], -1), q_values.gather(1, actions).reshape(obs.shape[0], -1)

    def state_values(self, target: nn.Module, chooser: Any, obs: Any, masks: th.Tensor | None) -> th.Tensor:
        actions, _ = self.best(target if chooser is None else chooser, obs, self.valid(obs, masks))
        return self.q_values(target, obs, actions)

    def allows(self, valid: th.Tensor, actions: th.Tensor) -> th.Tensor:
        return self._by_agent(valid).gather(1, actions.reshape(-1, 1)).reshape(actions.shape)

    def random(self, n_rows: int, valid: Any) -> np.ndarray:
        return draw_columns(self._by_agent(valid)).reshape(n_rows, -1)

    def explore(self, actions: np.ndarray, valid: np.ndarray, epsilon: float) -> np.ndarray:
        """The actions, but each agent has its own chance ``epsilon`` of a random valid choice.

        If a whole team explored at once, no agent would learn what its choice is worth among sensible ones.
        """
        choices = actions.flatten()
        (explorers,) = (np.random.random(len(choices)) < epsilon).nonzero()
        choices[explorers] = draw_columns(self._by_agent(valid)[explorers])
        return choices.reshape(actions.shape)
