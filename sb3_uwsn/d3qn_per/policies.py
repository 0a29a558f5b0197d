"""Dueling Q-networks, and policies that choose among valid actions only."""

from functools import cached_property
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor, NatureCNN
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork
from torch import nn

from sb3_uwsn.d3qn_per.masks import as_masks
from sb3_uwsn.d3qn_per.subset_network import SubsetMask, SubsetQNetwork
from sb3_uwsn.subsets import SubsetSpace

# Parts that a stored description can name. None of them behaves differently in training and in evaluation.
EXTRACTORS = (FlattenExtractor, NatureCNN, CombinedExtractor)
ACTIVATIONS = (
    *(nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.PReLU, nn.ELU, nn.SELU, nn.CELU, nn.GELU, nn.SiLU, nn.Mish, nn.Hardswish),
    *(nn.Tanh, nn.Hardtanh, nn.Sigmoid, nn.Softplus, nn.Softsign, nn.Identity),
)
_LAYERS = (nn.Linear, nn.Conv2d, nn.LayerNorm, nn.Flatten, nn.Sequential, nn.ModuleDict, nn.ModuleList, QNetwork)


class DuelingHead(nn.Linear):
    """``Q(s, a) = V(s) + A(s, a) - mean over actions of A(s, .)``. One layer gives the advantages, then the value."""

    def __init__(self, n_features: int, n_actions: int) -> None:
        super().__init__(n_features, n_actions + 1)

    def forward(self, features: th.Tensor) -> th.Tensor:
        advantages, value = super().forward(features).split([self.out_features - 1, 1], dim=1)
        return advantages + (value - advantages.mean(dim=1, keepdim=True))


def best_valid(q_values: th.Tensor, masks: th.Tensor | None) -> th.Tensor:
    """The valid action (batch,) of highest value in each row."""
    return (q_values if masks is None else th.where(masks, q_values, -th.inf)).argmax(dim=1)


class D3QNPolicy(DQNPolicy):
    """Policy with an online and a target Q-network. It takes the arguments of SB3's ``DQNPolicy``, and:

    :param dueling: Split the last layer into a state value and advantages
    :param shared_weights: On a subset action space that allows it, score all items with the same weights.
        A custom features extractor turns this off.
    """

    action_space: spaces.Discrete

    def __init__(self, *args: Any, dueling: bool = True, shared_weights: bool = True, **kwargs: Any) -> None:
        self.dueling = dueling
        self.shared_weights = shared_weights
        super().__init__(*args, **kwargs)

    def _build(self, lr_schedule: Schedule) -> None:
        space = self.action_space
        self.shared_weights = (
            self.shared_weights
            and isinstance(space, SubsetSpace)
            and space.shares_weights
            and self.features_extractor_class is FlattenExtractor
        )
        self.observed_mask = SubsetMask(space) if isinstance(space, SubsetSpace) and space.layout is not None else None
        self.q_net = self.make_q_net()
        self.q_net_target = self.make_q_net()
        self.q_net_target.load_state_dict(self.q_net.state_dict())
        self.q_net_target.eval()
        self._initial_learning_rate = lr_schedule(1)
        modeless = (*EXTRACTORS, *ACTIVATIONS, *_LAYERS, DuelingHead)
        self.has_training_mode = any(
            type(module) not in modeless and type(module).__module__ != SubsetQNetwork.__module__
            for module in self.q_net.modules()
        )

    @cached_property
    def optimizer(self) -> th.optim.Optimizer:  # type: ignore[override]
        """Made on first use: a policy that only predicts is spared PyTorch's slow import of its compiler."""
        options = dict(self.optimizer_kwargs)
        if self.optimizer_class in (th.optim.Adam, th.optim.AdamW) and not {"foreach", "differentiable"} & set(options):
            options.setdefault("fused", True)
        return self.optimizer_class(self.q_net.parameters(), **{"lr": self._initial_learning_rate, **options})

    def make_q_net(self) -> Any:
        if self.shared_weights and isinstance(self.action_space, SubsetSpace):
            return SubsetQNetwork(self.action_space, self.net_arch, self.activation_fn, self.dueling)
        network = super().make_q_net()
        if self.dueling:
            network.q_net[-1] = DuelingHead(network.q_net[-1].in_features, int(self.action_space.n))
        return network

    def set_training_mode(self, mode: bool) -> None:
        # Visiting every module twice a step is costly, and only layers such as dropout need it.
        if self.has_training_mode:
            self.q_net.train(mode)
        if self.training != mode:
            self.training = mode

    def valid_actions(self, obs: PyTorchObs, action_masks: th.Tensor | None = None) -> th.Tensor | None:
        """The actions that both the observation and the given masks allow, or None if neither restricts them."""
        if self.observed_mask is None:
            return action_masks
        observed = self.observed_mask(obs)
        return observed if action_masks is None else observed & action_masks

    def _predict(self, obs: PyTorchObs, deterministic: bool = True) -> th.Tensor:
        return best_valid(self.q_net(obs), self.valid_actions(obs))

    def predict(
        self,
        observation: np.ndarray | dict[str, np.ndarray],
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: np.ndarray | None = None,
        exploration_rate: float = 0.0,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """The best valid action for one observation or a batch, and ``state`` unchanged.

        :param observation: One observation or a batch
        :param state: Unused, for SB3's interface
        :param episode_start: Unused, for SB3's interface
        :param deterministic: Never explore
        :param action_masks: True for each valid action, one row per observation
        :param exploration_rate: Each observation's own chance of a random valid action
        """
        if isinstance(observation, tuple) and len(observation) == 2 and isinstance(observation[1], dict):
            raise ValueError("predict() got the (observation, info) pair of Gymnasium's reset(). Pass the observation.")
        self.set_training_mode(False)
        obs, batched = self.obs_to_tensor(observation)
        some_obs = next(iter(obs.values())) if isinstance(obs, dict) else obs
        n_rows, n_actions = len(some_obs), int(self.action_space.n)
        if self.observed_mask is not None:
            obs = some_obs.float()

        with th.inference_mode():
            if action_masks is None:
                valid = self.valid_actions(obs)
            else:
                given = th.from_numpy(as_masks(action_masks, n_rows, n_actions)).to(some_obs.device)
                valid = self.valid_actions(obs, given)
                if valid is not None and not valid.numpy(force=True).any(axis=1).all():
                    raise ValueError("An action mask allows no action. Allow one, or end the episode there.")
            rate = 0.0 if deterministic else exploration_rate
            explorers = (np.random.random(n_rows) < rate).nonzero()[0] if rate else ()
            if len(explorers) < n_rows:
                actions = best_valid(self.q_net(obs), valid).numpy(force=True)
            else:
                actions = np.empty(n_rows, np.int64)
            if len(explorers) and valid is None:
                actions[explorers] = np.random.randint(n_actions, size=len(explorers))
            elif len(explorers) and valid is not None:
                ranks = valid.numpy(force=True)[explorers].cumsum(axis=1)
                actions[explorers] = (ranks > np.random.randint(ranks[:, -1:])).argmax(axis=1)
        return (actions if batched else actions.reshape(())), state

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {**super()._get_constructor_parameters(), "dueling": self.dueling, "shared_weights": self.shared_weights}


MlpPolicy = D3QNPolicy


class CnnPolicy(D3QNPolicy):
    """:class:`D3QNPolicy` for images."""

    def __init__(self, *args: Any, features_extractor_class: type = NatureCNN, **kwargs: Any) -> None:
        super().__init__(*args, features_extractor_class=features_extractor_class, **kwargs)


class MultiInputPolicy(D3QNPolicy):
    """:class:`D3QNPolicy` for Dict observations."""

    def __init__(self, *args: Any, features_extractor_class: type = CombinedExtractor, **kwargs: Any) -> None:
        super().__init__(*args, features_extractor_class=features_extractor_class, **kwargs)
