"""Policies that choose among valid actions only."""

from functools import cached_property
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor, NatureCNN
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork
from torch import nn

from sb3_uwsn.d3qn_per.dueling import DuelingQNetwork, best_actions
from sb3_uwsn.d3qn_per.masks import as_masks
from sb3_uwsn.d3qn_per.optimizer import FusedAdam
from sb3_uwsn.d3qn_per.subset_network import SubsetMask, SubsetQNetwork
from sb3_uwsn.errors import InputError
from sb3_uwsn.subsets import ItemLayout, SubsetSpace

# Parts that a stored description can name. None of them behaves differently in training and in evaluation.
EXTRACTORS = (FlattenExtractor, NatureCNN, CombinedExtractor)
ACTIVATIONS = (
    *(nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.PReLU, nn.ELU, nn.SELU, nn.CELU, nn.GELU, nn.SiLU, nn.Mish, nn.Hardswish),
    *(nn.Tanh, nn.Hardtanh, nn.Sigmoid, nn.Softplus, nn.Softsign, nn.Identity),
)
_LAYERS = (nn.Linear, nn.Conv2d, nn.LayerNorm, nn.Flatten, nn.Sequential, nn.ModuleDict, nn.ModuleList, QNetwork)


def _check_layout(actions: SubsetSpace, observations: spaces.Space) -> None:
    layout, shape = actions.layout, observations.shape or ()
    if isinstance(layout, ItemLayout):
        fits = shape == (actions.n_items * layout.row_size + layout.context_size,)
    else:
        fits = layout is None or (len(shape) == 1 and shape[0] >= int(actions.n))
    if not fits:
        raise InputError(
            f"Observations of shape {observations.shape} do not have the layout from which the action space reads "
            "its valid actions. Remove any wrapper that reshapes or stacks them."
        )


class D3QNPolicy(DQNPolicy):
    """Policy with an online and a target Q-network. It takes the arguments of SB3's ``DQNPolicy``, and:

    :param dueling: Split the last layer into a state value and advantages
    :param shared_weights: On a subset action space that allows it, score all items with the same weights.
        A custom features extractor turns this off.
    """

    action_space: spaces.Discrete
    _on_device: th.Tensor

    normalization: dict[str, Any] | None = None
    """The ``VecNormalize`` statistics that it was trained under, as JSON. ``predict`` does not apply them."""

    def __init__(self, *args: Any, dueling: bool = True, shared_weights: bool = True, **kwargs: Any) -> None:
        self.dueling = dueling
        self.shared_weights = shared_weights
        super().__init__(*args, **kwargs)

    def _build(self, lr_schedule: Schedule) -> None:
        self.register_buffer("_on_device", th.empty(0), persistent=False)
        space = self.action_space
        if isinstance(space, SubsetSpace):
            _check_layout(space, self.observation_space)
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
        modeless = (*EXTRACTORS, *ACTIVATIONS, *_LAYERS, DuelingQNetwork)
        self.has_training_mode = any(
            type(module) not in modeless and type(module).__module__ != SubsetQNetwork.__module__
            for module in self.q_net.modules()
        )

    @cached_property
    def optimizer(self) -> th.optim.Optimizer:  # type: ignore[override]
        """Made on first use: a policy that only predicts is spared PyTorch's slow import of its compiler."""
        options: dict[str, Any] = {"lr": self._initial_learning_rate, **self.optimizer_kwargs}
        if self.optimizer_class is th.optim.Adam and not {"fused", "foreach", "differentiable"} & set(options):
            return FusedAdam(self.q_net.parameters(), **options)
        return self.optimizer_class(self.q_net.parameters(), **options)

    def make_q_net(self) -> Any:
        if self.shared_weights and isinstance(self.action_space, SubsetSpace):
            return SubsetQNetwork(self.action_space, self.net_arch, self.activation_fn, self.dueling)
        if self.dueling:
            return DuelingQNetwork(**self._update_features_extractor(self.net_args))
        return super().make_q_net()

    @property
    def device(self) -> th.device:
        return self._on_device.device  # SB3 searches the modules for a parameter, at every prediction

    def obs_to_tensor(self, observation: np.ndarray | dict[str, np.ndarray]) -> tuple[PyTorchObs, bool]:
        # An array of exactly the space's shape needs none of SB3's costly checks and conversions.
        shape = self.observation_space.shape
        if isinstance(observation, np.ndarray) and shape and shape in (observation.shape, observation.shape[1:]):
            batched = observation.ndim > len(shape)
            return th.from_numpy(np.array(observation, order="C", ndmin=len(shape) + 1)).to(self.device), batched
        return super().obs_to_tensor(observation)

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
        return best_actions(self.q_net, obs, self.valid_actions(obs))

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
            raise InputError("predict() got the (observation, info) pair of Gymnasium's reset(). Pass the observation.")
        self.set_training_mode(False)
        obs, batched = self.obs_to_tensor(observation)
        some_obs = next(iter(obs.values())) if isinstance(obs, dict) else obs
        n_rows, n_actions = some_obs.shape[0], int(self.action_space.n)
        if self.observed_mask is not None:
            obs = some_obs.float()

        with th.no_grad():
            if action_masks is None:
                valid = self.valid_actions(obs)
            else:
                given = th.from_numpy(as_masks(action_masks, n_rows, n_actions)).to(some_obs.device)
                valid = self.valid_actions(obs, given)
                if valid is not None and not valid.numpy(force=True).any(axis=1).all():
                    raise InputError("An action mask allows no action. Allow one, or end the episode there.")
            rate = 0.0 if deterministic else exploration_rate
            explorers = (np.random.random(n_rows) < rate).nonzero()[0] if rate else ()
            if len(explorers) < n_rows:
                actions = best_actions(self.q_net, obs, valid).numpy(force=True)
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
