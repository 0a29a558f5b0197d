"""Policies that choose among valid actions only."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor, NatureCNN
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from stable_baselines3.dqn.policies import DQNPolicy
from torch import nn

from sb3_uwsn.d3qn_per.dueling import DuelingQNetwork, best_valid
from sb3_uwsn.d3qn_per.masks import as_masks
from sb3_uwsn.d3qn_per.subset_network import SubsetMask, SubsetQNetwork
from sb3_uwsn.errors import InputError
from sb3_uwsn.subsets import ItemLayout, SubsetSpace

# Parts that a stored description can name.
EXTRACTORS = (FlattenExtractor, NatureCNN, CombinedExtractor)
ACTIVATIONS = (
    *(nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.PReLU, nn.ELU, nn.SELU, nn.CELU, nn.GELU, nn.SiLU, nn.Mish, nn.Hardswish),
    *(nn.Tanh, nn.Hardtanh, nn.Sigmoid, nn.Softplus, nn.Softsign, nn.Identity),
)

Prediction = tuple[np.ndarray, tuple[np.ndarray, ...] | None]

# SB3's `predict` and `_predict` take no mask, and users override them, so a call's masks travel beside it.
_restrictions: ContextVar[tuple[tuple["D3QNPolicy", Any], ...]] = ContextVar("restrictions", default=())


def _check_layout(actions: SubsetSpace, observations: spaces.Space) -> None:
    layout, shape = actions.layout, observations.shape or ()
    if isinstance(layout, ItemLayout):
        fits = shape == (actions.n_items * layout.row_size + layout.context_size,)
    else:
        fits = layout is None or (len(shape) == 1 and shape[0] >= int(actions.n))
    if not fits:
        raise InputError(
            f"Observations of shape {observations.shape} do not have the layout from which the action space reads "
            "its valid actions. Remove any wrapper that reshapes or stacks them, or pass "
            'policy_kwargs={"reads_layout": False}.'
        )


def _parts(obs: PyTorchObs) -> list[th.Tensor]:
    return list(obs.values()) if isinstance(obs, dict) else [obs]


class D3QNPolicy(DQNPolicy):
    """Policy with an online and a target Q-network. It takes the arguments of SB3's ``DQNPolicy``, and:

    :param dueling: Split the last layer into a state value and advantages
    :param shared_weights: On a subset action space that allows it, score all items with the same weights.
        A custom features extractor turns this off.
    :param reads_layout: On a subset action space with a layout, read the valid actions from the observation. Without
        it, wrappers may change observations freely, weights are not shared, and ``predict`` needs ``action_masks``.
    """

    action_space: spaces.Discrete

    normalization: dict[str, Any] | None = None
    """The ``VecNormalize`` statistics that it was trained under, as JSON. ``predict`` does not apply them."""

    def __init__(
        self, *args: Any, dueling: bool = True, shared_weights: bool = True, reads_layout: bool = True, **kwargs: Any
    ) -> None:
        self.dueling = dueling
        self.shared_weights = shared_weights
        self.reads_layout = reads_layout
        super().__init__(*args, **kwargs)

    def _build(self, lr_schedule: Schedule) -> None:
        space = self.action_space
        self.observed_mask: SubsetMask | None = None
        if self.reads_layout and isinstance(space, SubsetSpace) and space.layout is not None:
            _check_layout(space, self.observation_space)
            self.observed_mask = SubsetMask(space)
        self.shared_weights = (
            self.shared_weights
            and self.reads_layout
            and isinstance(space, SubsetSpace)
            and space.shares_weights
            and self.features_extractor_class is FlattenExtractor
        )
        self.q_net = self.make_q_net()
        self.q_net_target = self.make_q_net()
        self.q_net_target.load_state_dict(self.q_net.state_dict())
        self.q_net_target.set_training_mode(False)
        # As in SB3, the optimizer has the parameters that the network was built with.
        options: dict[str, Any] = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        if self.optimizer_class is th.optim.Adam and not {"foreach", "differentiable"} & set(options):
            options.setdefault("fused", True)
        self._make_optimizer = partial(self.optimizer_class, list(self.q_net.parameters()), **options)

    @cached_property
    def optimizer(self) -> th.optim.Optimizer:  # type: ignore[override]
        """Made on first use: a policy that only predicts is spared PyTorch's slow import of its compiler."""
        return self._make_optimizer()

    def make_q_net(self) -> Any:
        if self.shared_weights and isinstance(self.action_space, SubsetSpace):
            return SubsetQNetwork(self.action_space, self.net_arch, self.activation_fn, self.dueling)
        if self.dueling:
            return DuelingQNetwork(**self._update_features_extractor(self.net_args))
        return super().make_q_net()

    def obs_to_tensor(self, observation: np.ndarray | dict[str, np.ndarray]) -> tuple[PyTorchObs, bool]:
        """As in SB3, but it refuses a value that is not finite, for which every action would tie."""
        if isinstance(observation, tuple) and len(observation) == 2 and isinstance(observation[1], dict):
            raise InputError("predict() got the (observation, info) pair of Gymnasium's reset(). Pass the observation.")
        obs, batched = super().obs_to_tensor(observation)
        if not all(np.isfinite(part.numpy(force=True)).all() for part in _parts(obs) if part.is_floating_point()):
            raise InputError("The observation holds NaN or infinity, so no action is better than another.")
        return obs, batched

    @contextmanager
    def restricted_to(self, action_masks: np.ndarray | None) -> Iterator[None]:
        """Within the block, this policy's predictions keep to these masks too."""
        added = () if action_masks is None else ((self, action_masks),)
        token = _restrictions.set(_restrictions.get() + added)
        try:
            yield
        finally:
            _restrictions.reset(token)

    def valid_actions(self, obs: PyTorchObs, action_masks: th.Tensor | None = None) -> th.Tensor | None:
        """The actions that both the observation and the given masks allow, or None if neither restricts them."""
        if self.observed_mask is None:
            return action_masks
        observed = self.observed_mask(obs)
        return observed if action_masks is None else observed & action_masks

    def _choices(self, obs: PyTorchObs) -> th.Tensor | None:
        """The valid actions within :meth:`restricted_to`."""
        rows = _parts(obs)[0]
        n_actions = int(self.action_space.n)
        given = [as_masks(masks, len(rows), n_actions) for policy, masks in _restrictions.get() if policy is self]
        if not given:
            if not self.reads_layout:
                warnings.warn("This policy cannot see which actions are valid: pass action_masks.", stacklevel=1)
            return self.valid_actions(obs)
        valid = self.valid_actions(obs, th.as_tensor(np.logical_and.reduce(given), device=rows.device))
        if valid is not None and not valid.any(dim=1).all():
            raise InputError("An action mask allows no action. Allow one, or end the episode there.")
        return valid

    def _predict(self, obs: PyTorchObs, deterministic: bool = True) -> th.Tensor:
        """The network's own choice, or the best valid action where that is not valid."""
        actions = super()._predict(obs, deterministic)
        if (valid := self._choices(obs)) is None:
            return actions
        allowed = valid.gather(1, actions.view(-1, 1)).view(-1)
        return actions if allowed.all() else th.where(allowed, actions, best_valid(self.q_net(obs), valid))

    def predict(
        self,
        observation: np.ndarray | dict[str, np.ndarray],
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: np.ndarray | None = None,
        exploration_rate: float = 0.0,
    ) -> Prediction:
        """The best valid action for one observation or a batch, and ``state`` unchanged.

        :param observation: One observation or a batch
        :param state: Unused, for SB3's interface
        :param episode_start: Unused, for SB3's interface
        :param deterministic: Never explore
        :param action_masks: True for each valid action, one row per observation
        :param exploration_rate: Each observation's own chance of a random valid action
        """
        greedy = partial(super().predict, observation, state, episode_start, deterministic)
        with self.restricted_to(action_masks):
            return self.epsilon_greedy(observation, state, 0.0 if deterministic else exploration_rate, greedy)

    def epsilon_greedy(
        self,
        observation: np.ndarray | dict[str, np.ndarray],
        state: tuple[np.ndarray, ...] | None,
        epsilon: float,
        greedy: Callable[[], Prediction],
    ) -> Prediction:
        """What ``greedy()`` predicts, but each row has the chance ``epsilon`` of a random valid action instead."""
        if not epsilon:
            return greedy()
        obs, batched = self.obs_to_tensor(observation)
        n_rows = len(_parts(obs)[0])
        (explorers,) = (np.random.random(n_rows) < epsilon).nonzero()
        if len(explorers) == 0:
            return greedy()
        actions = np.empty(n_rows, np.int64)
        if len(explorers) < n_rows:
            actions[:], state = greedy()
        if (valid := self._choices(obs)) is None:
            actions[explorers] = np.random.randint(int(self.action_space.n), size=len(explorers))
        else:
            ranks = valid.numpy(force=True)[explorers].cumsum(axis=1)
            actions[explorers] = (ranks > np.random.randint(ranks[:, -1:])).argmax(axis=1)
        return (actions if batched else actions.reshape(())), state

    def _get_constructor_parameters(self) -> dict[str, Any]:
        own = {"dueling": self.dueling, "shared_weights": self.shared_weights, "reads_layout": self.reads_layout}
        return super()._get_constructor_parameters() | own


MlpPolicy = D3QNPolicy


class CnnPolicy(D3QNPolicy):
    """:class:`D3QNPolicy` for images."""

    def __init__(self, *args: Any, features_extractor_class: type = NatureCNN, **kwargs: Any) -> None:
        super().__init__(*args, features_extractor_class=features_extractor_class, **kwargs)


class MultiInputPolicy(D3QNPolicy):
    """:class:`D3QNPolicy` for Dict observations."""

    def __init__(self, *args: Any, features_extractor_class: type = CombinedExtractor, **kwargs: Any) -> None:
        super().__init__(*args, features_extractor_class=features_extractor_class, **kwargs)
