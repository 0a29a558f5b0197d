"""The dueling Q-network, and the two questions that an update asks of any Q-network."""

from typing import Any

import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.type_aliases import PyTorchObs
from stable_baselines3.dqn.policies import QNetwork
from torch import nn


class DuelingQNetwork(QNetwork):
    """``Q(s, a) = V(s) + A(s, a) - mean over actions of A(s, .)``, on the layers and arguments of SB3's ``QNetwork``.

    The last layer has one row of weights for each advantage, and then one for the value.
    """

    centring: th.Tensor
    _layers: tuple[Any, ...]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        n_actions = int(self.action_space.n)
        self.q_net[-1] = nn.Linear([self.features_dim, *self.net_arch][-1], n_actions + 1)
        self._layers = tuple(self.q_net)  # looking up a module's children is slow
        # V - mean(A) is this row times the last layer's outputs.
        self.register_buffer("centring", th.tensor([[-1 / n_actions] * n_actions + [1.0]]), persistent=False)
        space = self.observation_space
        is_vector = isinstance(space, spaces.Box) and len(space.shape) == 1
        self._needs_extractor = not (is_vector and type(self.features_extractor) is FlattenExtractor)

    def _hidden(self, obs: Any) -> th.Tensor:
        hidden = self.extract_features(obs, self.features_extractor) if self._needs_extractor else obs.float()
        for layer in self._layers[:-1]:
            hidden = layer.forward(hidden)
        return hidden

    def advantages(self, obs: PyTorchObs) -> th.Tensor:
        """(batch, n_actions), not centred. They rank the actions as Q does."""
        return self._layers[-1].forward(self._hidden(obs))[:, :-1]

    def forward(self, obs: PyTorchObs) -> th.Tensor:
        outputs = self._layers[-1].forward(self._hidden(obs))
        return outputs[:, :-1] + outputs @ self.centring.T

    def values_of(self, obs: PyTorchObs, actions: th.Tensor) -> th.Tensor:
        """Q (batch,) of one action in each row. Q is linear in the last layer, so other actions need no output."""
        head, centring = self._layers[-1], self.centring
        weight, bias = head.weight, head.bias
        products = th.linalg.vecdot(weight.index_select(0, actions) + centring.mm(weight), self._hidden(obs))
        return products + bias.index_select(0, actions) + centring.mv(bias)


def best_actions(network: nn.Module, obs: PyTorchObs, valid: th.Tensor | None) -> th.Tensor:
    """The valid action (batch,) of highest value for each observation."""
    return best_valid(network.advantages(obs) if type(network) is DuelingQNetwork else network(obs), valid)


def best_valid(scores: th.Tensor, valid: th.Tensor | None) -> th.Tensor:
    """The valid column (batch,) of highest score in each row."""
    return (scores if valid is None else th.where(valid, scores, -th.inf)).argmax(dim=1)


def action_values(network: nn.Module, obs: PyTorchObs, actions: th.Tensor) -> th.Tensor:
    """Q (batch,) of the given actions (batch,)."""
    # On a GPU the whole last layer costs no more, and picking rows has a backward pass that is not reproducible.
    if type(network) is DuelingQNetwork and actions.is_cpu:
        return network.values_of(obs, actions)
    return network(obs).gather(1, actions[:, None]).view(-1)
