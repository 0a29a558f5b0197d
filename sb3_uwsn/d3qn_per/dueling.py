"""The dueling Q-networks, and the choice among valid actions."""

from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import PyTorchObs
from stable_baselines3.dqn.policies import QNetwork
from torch import nn

from sb3_uwsn.d3qn_per.compiling import with_plain_sizes

_FEW_ACTIONS = 32
"""Up to here, one product with a square matrix is quicker than the three operations of the dueling sum."""


class Branches(nn.Module):
    """Works on rows (batch, sum of sizes) that hold one entry for each choice, branch after branch.

    :param sizes: The number of choices in each branch
    """

    sizes: th.Tensor  # (n_branches,)
    first_columns: th.Tensor  # (n_branches,)
    branch_of_column: th.Tensor  # (sum of sizes,)
    columns: th.Tensor  # (n_branches, largest size); a smaller branch repeats its last column

    def __init__(self, sizes: np.ndarray) -> None:
        super().__init__()
        counts = th.tensor(sizes.tolist())
        first_columns = counts.cumsum(0) - counts
        choices = th.minimum(th.arange(int(counts.max())), counts[:, None] - 1)
        self.register_buffer("sizes", counts, persistent=False)
        self.register_buffer("first_columns", first_columns, persistent=False)
        self.register_buffer("branch_of_column", th.repeat_interleave(counts), persistent=False)
        self.register_buffer("columns", first_columns[:, None] + choices, persistent=False)

    def take(self, rows: th.Tensor, choices: th.Tensor) -> th.Tensor:
        """The entries (batch, n_branches) of the given choices."""
        return rows.gather(1, self.first_columns + choices.long())

    def best_valid(self, scores: th.Tensor, valid: th.Tensor | None) -> th.Tensor:
        """Each branch's valid choice of highest score (batch, n_branches)."""
        if valid is not None:
            scores = th.where(valid, scores, -th.inf)
        return scores[:, self.columns].argmax(dim=2)  # a tie goes to the first, so never to a repeated column

    def means(self, rows: th.Tensor) -> th.Tensor:
        """For each column, the mean of its branch."""
        sums = rows.new_zeros(rows.shape[0], len(self.sizes)).index_add(1, self.branch_of_column, rows)
        return (sums / self.sizes).index_select(1, self.branch_of_column)


class DuelingQNetwork(QNetwork):
    """``Q(s, a) = V(s) + A(s, a) - mean over actions of A(s, .)`` (Wang et al., 2016).

    It has the layers and arguments of SB3's ``QNetwork``. The last layer gives each advantage, and then the value.

    :param dueling: If False, the last layer gives the Q-values themselves
    :param layer_norm: Normalize each hidden layer before its activation, and a learned extractor's features
    """

    centring: th.Tensor  # (n_advantages + 1, 1): outputs @ centring = V - mean A
    combination: th.Tensor | None  # (n_advantages + 1, n_advantages): outputs @ combination = Q

    def __init__(self, *args: Any, dueling: bool = True, layer_norm: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.dueling = dueling
        self.layer_norm = layer_norm
        self.n_advantages = int(self.action_space.n)
        self._plain_space = with_plain_sizes(self.observation_space)
        if dueling:
            n_hidden = self.net_arch[-1] if self.net_arch else self.features_dim
            self.q_net[-1] = nn.Linear(n_hidden, self.n_advantages + 1)
        if layer_norm:
            self.q_net = self._with_layer_norm(self.q_net)
        centring = [-1 / self.n_advantages] * self.n_advantages + [1.0]
        self.register_buffer("centring", th.tensor(centring)[:, None], persistent=False)
        self.register_buffer("combination", self._as_matrix(), persistent=False)

    def _with_layer_norm(self, layers: nn.Sequential) -> nn.Sequential:
        normed = nn.Sequential()
        if list(self.features_extractor.parameters()):  # raw observations would lose their scale
            normed.append(nn.LayerNorm(self.features_dim))
        *hidden, head = layers
        for layer in hidden:
            normed.append(layer)
            if isinstance(layer, nn.Linear):
                normed.append(nn.LayerNorm(layer.out_features))
        return normed.append(head)

    def extract_features(self, obs: PyTorchObs, features_extractor: BaseFeaturesExtractor) -> th.Tensor:
        return features_extractor(preprocess_obs(obs, self._plain_space, self.normalize_images))

    def forward(self, obs: PyTorchObs) -> th.Tensor:
        outputs = super().forward(obs)
        if not self.dueling:
            return outputs
        combination = self.combination
        return self._combine(outputs) if combination is None else outputs.mm(combination)

    def _combine(self, outputs: th.Tensor) -> th.Tensor:
        return outputs.narrow(1, 0, self.n_advantages) + outputs.mm(self.centring)

    def _as_matrix(self) -> th.Tensor | None:
        """The linear map of :meth:`_combine`, where that is the quicker way."""
        return self._combine(th.eye(self.n_advantages + 1)) if self.n_advantages <= _FEW_ACTIONS else None

    def _predict(self, observation: PyTorchObs, deterministic: bool = True) -> th.Tensor:
        return self(observation).argmax(dim=1)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"dueling": self.dueling, "layer_norm": self.layer_norm}


class BranchingQNetwork(DuelingQNetwork):
    """``Q_d(s, a_d) = V(s) + A_d(s, a_d) - mean A_d(s, .)`` for each branch d (Tavakoli et al., 2018).

    It takes a ``MultiDiscrete`` action space, and gives the Q-values (batch, sum of nvec), branch after branch.
    """

    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.MultiDiscrete, *args: Any, **kwargs: Any
    ) -> None:
        super().__init__(observation_space, spaces.Discrete(int(action_space.nvec.sum())), *args, **kwargs)
        self.action_space = action_space  # type: ignore[assignment]
        self.branches = Branches(action_space.nvec)

    def _as_matrix(self) -> None:
        return None

    def _combine(self, outputs: th.Tensor) -> th.Tensor:
        advantages, value = outputs.split([self.n_advantages, 1], dim=1)
        return advantages + (value - self.branches.means(advantages))

    def _predict(self, observation: PyTorchObs, deterministic: bool = True) -> th.Tensor:
        return self.branches.best_valid(self(observation), None)
