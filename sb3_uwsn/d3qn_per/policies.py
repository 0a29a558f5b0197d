"""Policies that choose among valid actions only."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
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

from sb3_uwsn.d3qn_per.actions import Actions, BranchingActions, DiscreteActions, leaves_an_action
from sb3_uwsn.d3qn_per.dueling import BranchingQNetwork, DuelingQNetwork
from sb3_uwsn.d3qn_per.finite import first_non_finite
from sb3_uwsn.d3qn_per.masks import as_masks
from sb3_uwsn.d3qn_per.set_actions import MemberListActions, NumberedSetActions
from sb3_uwsn.d3qn_per.team_actions import TeamActions
from sb3_uwsn.errors import InputError
from sb3_uwsn.policies.goal_network import GoalQNetwork
from sb3_uwsn.policies.masks import SubsetMask, check_layout
from sb3_uwsn.policies.set_network import SetQNetwork
from sb3_uwsn.policies.team import TeamMask, TeamQNetwork, check_rows
from sb3_uwsn.subsets import GoalLayout, MemberListSpace, Subsets, SubsetSpace
from sb3_uwsn.teams import TeamSpace

# Parts that a stored description can name.
EXTRACTORS = (FlattenExtractor, NatureCNN, CombinedExtractor)
ACTIVATIONS = (
    *(nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.PReLU, nn.ELU, nn.SELU, nn.CELU, nn.GELU, nn.SiLU, nn.Mish, nn.Hardswish),
    *(nn.Tanh, nn.Hardtanh, nn.Sigmoid, nn.Softplus, nn.Softsign, nn.Identity),
)

Prediction = tuple[np.ndarray, tuple[np.ndarray, ...] | None]

# SB3's `predict` and `_predict` take no mask, and users override them, so a call's masks travel beside it.
_restrictions: ContextVar[tuple[tuple["D3QNPolicy", Any], ...]] = ContextVar("restrictions", default=())


@contextmanager
def _restriction(policy: "D3QNPolicy", action_masks: np.ndarray) -> Iterator[None]:
    token = _restrictions.set((*_restrictions.get(), (policy, action_masks)))
    try:
        yield
    finally:
        _restrictions.reset(token)


def _parts(obs: PyTorchObs) -> list[th.Tensor]:
    return list(obs.values()) if isinstance(obs, dict) else [obs]


def _refuse_reset_pair(observation: Any) -> None:
    if isinstance(observation, tuple) and len(observation) == 2 and isinstance(observation[1], dict):
        raise InputError("predict() got the (observation, info) pair of Gymnasium's reset(). Pass the observation.")


def _count_rows(observation: Any, space: spaces.Space) -> int:
    """How many observations a batch holds. ``obs_to_tensor`` checks their shape."""
    _refuse_reset_pair(observation)
    if isinstance(observation, dict) and isinstance(space, spaces.Dict):
        key = next(iter(observation))
        return _count_rows(observation[key], space[key])
    return np.size(observation) // math.prod(space.shape or ())


def _is_in_mode(module: nn.Module, training: bool) -> bool:
    """Whether a module and all within it are in the given mode."""
    if module.training != training:
        return False
    for child in module.children():  # noqa: SIM110 (a generator for each module would double the time)
        if not _is_in_mode(child, training):
            return False
    return True


def is_team(space: spaces.Space, policy_kwargs: dict[str, Any]) -> bool:
    """Whether a policy with these arguments lets the agents of a team share one network."""
    is_flattened = policy_kwargs.get("features_extractor_class", FlattenExtractor) is FlattenExtractor
    is_wanted = all(policy_kwargs.get(switch, True) for switch in ("shared_weights", "reads_layout"))
    return isinstance(space, TeamSpace) and is_flattened and is_wanted


class D3QNPolicy(DQNPolicy):
    """Policy with an online and a target Q-network. It takes the arguments of SB3's ``DQNPolicy``, and:

    :param dueling: Split the last layer into a state value and advantages
    :param layer_norm: Normalize each hidden layer before its activation, and a learned extractor's features
    :param shared_weights: On a subset action space that allows it, score all items with the same weights, and on
        a team's, let all agents share one network. A custom features extractor turns this off.
    :param reads_layout: On a subset action space with a layout, read the valid actions from the observation. Without
        it, wrappers may change observations freely, weights are not shared, and ``predict`` needs ``action_masks``.
    :param set_arch: With shared weights, the hidden layers of the :class:`~sb3_uwsn.policies.SetQNetwork`'s joint term.
        ``D3QNPER`` gives a new model one layer of 32 units.
    :param joint_pace: How fast that term learns beside the additive ones
    :param reads_outcomes: Whether that network is told what a subset would leave, where the layout offers it
    :param temperature: That of a :class:`~sb3_uwsn.policies.team.TeamQNetwork`
    """

    action_space: Any  # whichever `make_actions` accepts
    actions: Actions

    normalization: dict[str, Any] | None = None
    """The ``VecNormalize`` statistics that it was trained under, as JSON. ``predict`` does not apply them."""

    def __init__(
        self,
        *args: Any,
        dueling: bool = True,
        layer_norm: bool = False,
        shared_weights: bool = True,
        reads_layout: bool = True,
        set_arch: Sequence[int] = (),
        joint_pace: float = 1.0,
        reads_outcomes: bool = True,
        temperature: float = 0.0,
        **kwargs: Any,
    ) -> None:
        self.dueling = dueling
        self.layer_norm = layer_norm
        self.shared_weights = shared_weights
        self.reads_layout = reads_layout
        self.temperature = float(temperature)
        self.set_options = {
            "set_arch": [int(width) for width in set_arch],
            "joint_pace": float(joint_pace),
            "reads_outcomes": bool(reads_outcomes),
        }
        super().__init__(*args, **kwargs)

    def _build(self, lr_schedule: Schedule) -> None:
        space = self.action_space
        self.shared_weights = (
            self.shared_weights
            and self.reads_layout
            and (isinstance(space, TeamSpace) or (isinstance(space, Subsets) and space.shares_weights))
            and self.features_extractor_class is FlattenExtractor
        )
        self.actions = self.make_actions()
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

    @property
    def observed_mask(self) -> nn.Module | None:
        """Reads the masks from a batch of observations, if they show them."""
        return self.actions.observed_mask

    def make_actions(self) -> Actions:
        """How this policy's networks value and choose actions. An unsupported action space is refused here."""
        space = self.action_space
        mask = None
        if self.reads_layout and isinstance(space, Subsets) and space.layout is not None:
            check_layout(space, self.observation_space)
            mask = SubsetMask(space)
        match space:
            case TeamSpace() if self.shared_weights:
                check_rows(space, self.observation_space)
                return TeamActions(space, TeamMask(space))
            case SubsetSpace() if self.shared_weights:
                return NumberedSetActions(space, mask)
            case MemberListSpace() if self.shared_weights:
                return MemberListActions(space, mask)
            case spaces.Discrete():
                return DiscreteActions(space, mask)
            case spaces.MultiDiscrete():
                return BranchingActions(space, mask)
        raise InputError(f"D3QNPER needs Discrete or MultiDiscrete actions, not {space}.")

    def make_q_net(self) -> Any:
        if isinstance(self.actions, TeamActions):
            layers = self.net_arch, self.activation_fn, self.dueling, self.layer_norm
            return TeamQNetwork(self.action_space, *layers, self.temperature)
        if self.shared_weights and isinstance(self.action_space.layout, GoalLayout):
            return GoalQNetwork(self.action_space, self.net_arch, self.activation_fn, self.dueling, self.layer_norm)
        if self.shared_weights:
            options: dict[str, Any] = {"dueling": self.dueling, "layer_norm": self.layer_norm, **self.set_options}
            return SetQNetwork(self.action_space, self.net_arch, self.activation_fn, **options)
        network_class = BranchingQNetwork if isinstance(self.action_space, spaces.MultiDiscrete) else DuelingQNetwork
        arguments = self._update_features_extractor(self.net_args)
        return network_class(**arguments, dueling=self.dueling, layer_norm=self.layer_norm)

    def set_training_mode(self, mode: bool) -> None:
        """As in SB3. Every prediction calls it, and reading the modes is quicker than setting them."""
        if self.training != mode or not _is_in_mode(self.q_net, mode):
            super().set_training_mode(mode)

    def obs_to_tensor(self, observation: np.ndarray | dict[str, np.ndarray]) -> tuple[PyTorchObs, bool]:
        """As in SB3, but it refuses a value that is not finite, for which every action would tie."""
        _refuse_reset_pair(observation)
        obs, batched = super().obs_to_tensor(observation)
        for part in observation.values() if isinstance(observation, dict) else [observation]:
            if first_non_finite(part) is not None:
                raise InputError("The observation holds NaN or infinity, so no action is better than another.")
        return obs, batched

    def restricted_to(self, action_masks: np.ndarray | None) -> AbstractContextManager[None]:
        """Within the block, this policy's predictions keep to these masks too."""
        return nullcontext() if action_masks is None else _restriction(self, action_masks)

    def _choices(self, obs: PyTorchObs) -> th.Tensor | None:
        """The valid actions within :meth:`restricted_to`."""
        given = [masks for policy, masks in _restrictions.get() if policy is self]
        if not given:
            if not self.reads_layout:
                warnings.warn("This policy cannot see which actions are valid: pass action_masks.", stacklevel=1)
            return self.actions.valid(obs)
        rows = _parts(obs)[0]
        combined = np.logical_and.reduce([as_masks(masks, len(rows), self.actions.mask_width) for masks in given])
        valid = self.actions.valid(obs, th.as_tensor(combined, device=rows.device))
        assert valid is not None
        if not leaves_an_action(self.action_space, valid.numpy(force=True)).all():
            raise InputError("An action mask allows no action. Allow one, or end the episode there.")
        return valid

    def _predict(self, obs: PyTorchObs, deterministic: bool = True) -> th.Tensor:
        """The network's own choice, or the best valid action where that is not valid."""
        proposed = super()._predict(obs, deterministic)
        if (valid := self._choices(obs)) is None:
            return proposed
        rows = proposed.reshape(len(valid), -1)
        allowed = self.actions.allows(valid, rows)
        if allowed.all():
            return proposed
        best, _ = self.actions.best(self.q_net, obs, valid)
        return th.where(allowed, rows, best).reshape(proposed.shape)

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
        if isinstance(self.actions, TeamActions):
            actions, state = greedy()
            choices: Any = self._choices(self.obs_to_tensor(observation)[0])
            return self.actions.explore(actions, choices.numpy(force=True), epsilon), state
        n_rows = _count_rows(observation, self.observation_space)
        (explorers,) = (np.random.random(n_rows) < epsilon).nonzero()
        if len(explorers) == 0:
            return greedy()
        obs, batched = self.obs_to_tensor(observation)
        shape = self.action_space.shape or ()
        actions = np.empty((n_rows, *shape), np.int64)
        if len(explorers) < n_rows:
            actions[:], state = greedy()
        valid = self._choices(obs)
        explorers_valid = None if valid is None else valid.numpy(force=True)[explorers]
        actions[explorers] = self.actions.random(len(explorers), explorers_valid).reshape(-1, *shape)
        return (actions if batched else actions.squeeze(axis=0)), state

    def _get_constructor_parameters(self) -> dict[str, Any]:
        names = ("dueling", "layer_norm", "shared_weights", "reads_layout", "temperature")
        own = {name: getattr(self, name) for name in names}
        return super()._get_constructor_parameters() | own | self.set_options


MlpPolicy = D3QNPolicy


class CnnPolicy(D3QNPolicy):
    """:class:`D3QNPolicy` for images."""

    def __init__(self, *args: Any, features_extractor_class: type = NatureCNN, **kwargs: Any) -> None:
        super().__init__(*args, features_extractor_class=features_extractor_class, **kwargs)


class MultiInputPolicy(D3QNPolicy):
    """:class:`D3QNPolicy` for Dict observations."""

    def __init__(self, *args: Any, features_extractor_class: type = CombinedExtractor, **kwargs: Any) -> None:
        super().__init__(*args, features_extractor_class=features_extractor_class, **kwargs)
