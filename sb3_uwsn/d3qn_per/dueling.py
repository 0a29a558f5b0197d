"""The dueling Q-network, and the choice among valid actions."""

from typing import Any

import torch as th
from stable_baselines3.common.type_aliases import PyTorchObs
from stable_baselines3.dqn.policies import QNetwork
from torch import nn


class DuelingQNetwork(QNetwork):
    """``Q(s, a) = V(s) + A(s, a) - mean over actions of A(s, .)`` (Wang et al., 2016).

    It has the layers and arguments of SB3's ``QNetwork``. The last layer gives each advantage, and then the value.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        n_hidden = self.net_arch[-1] if self.net_arch else self.features_dim
        self.q_net[-1] = nn.Linear(n_hidden, int(self.action_space.n) + 1)

    def forward(self, obs: PyTorchObs) -> th.Tensor:
        advantages, value = super().forward(obs).split([int(self.action_space.n), 1], dim=1)
        return advantages + (value - advantages.mean(dim=1, keepdim=True))


def best_valid(scores: th.Tensor, valid: th.Tensor | None) -> th.Tensor:
    """The valid column (batch,) of highest score in each row."""
    return (scores if valid is None else th.where(valid, scores, -th.inf)).argmax(dim=1)
