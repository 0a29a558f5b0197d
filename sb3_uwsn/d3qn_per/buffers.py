"""Replay buffers with n-step returns and action masks, for array and Dict observations.

They keep SB3's arrays of shape (rows, n_envs, ...). One transition is a *slot*: ``row * n_envs + env``.
"""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.type_aliases import PyTorchObs
from stable_baselines3.common.vec_env import VecNormalize

from sb3_uwsn.d3qn_per.actions import leaves_an_action, mask_width
from sb3_uwsn.d3qn_per.finite import first_non_finite
from sb3_uwsn.d3qn_per.replay_kernels import follow_episodes, outcomes, priorities_from_errors
from sb3_uwsn.d3qn_per.sum_tree import SumTree
from sb3_uwsn.errors import InputError

FORMAT_VERSION = 1
_CPU = th.device("cpu")
_ROUNDS_BEFORE_WARNING = 5  # of adding and then sampling, with no priority updated


class ReplaySamples(NamedTuple):
    """SB3's ``ReplayBufferSamples``, followed by what prioritized replay and masks add."""

    observations: PyTorchObs
    actions: th.Tensor  # (batch, action_dim)
    next_observations: PyTorchObs
    dones: th.Tensor  # (batch, 1), 1 if the episode terminated; a time limit is not a termination
    rewards: th.Tensor  # (batch, 1), the discounted sum over up to n steps
    discounts: th.Tensor | None  # (batch, 1), gamma ** steps summed; None for one-step returns
    weights: th.Tensor  # (batch, 1), the factor of each transition's loss
    indices: np.ndarray  # (batch,), the slots
    next_action_masks: th.Tensor | None  # (batch, mask width), None if no masks were stored


def _take(array: np.ndarray, slots: np.ndarray) -> np.ndarray:
    return array.reshape((-1, *array.shape[2:])).take(slots, 0)


def _as_arrays(observation: Any) -> Any:
    if isinstance(observation, dict):
        return {key: np.asarray(part) for key, part in observation.items()}
    return np.asarray(observation)


def require_finite(name: str, values: Any) -> None:
    """Refuse what an environment gave, if it holds NaN or infinity."""
    if isinstance(values, dict):
        for key, part in values.items():
            require_finite(f"{name} {key!r}", part)
    elif (first := first_non_finite(values)) is not None:
        raise InputError(
            f"The environment gave a non-finite {name}: {np.atleast_1d(values)[first]} at index {first}, where the "
            "first number is the environment's. It was not stored."
        )


class UniformReplayBuffer(NStepReplayBuffer):
    """Draws the same transitions as SB3's buffers, and adds masks and n-step returns for Dict observations.

    :param buffer_size: Maximum number of transitions, over all environments
    :param observation_space: Observation space
    :param action_space: Action space
    :param device: Device of the sampled tensors
    :param n_envs: Number of parallel environments
    :param optimize_memory_usage: Store each observation once. As in SB3, this needs
        ``handle_timeout_termination=False`` and an observation space other than Dict.
    :param handle_timeout_termination: Bootstrap from the last observation when a time limit ends an episode
    :param n_steps: Number of rewards that a return sums
    :param gamma: Discount within an n-step return
    """

    _is_interrupted = False
    """Whether the next transitions belong to other episodes than the newest ones."""

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        device: th.device | str = "auto",
        n_envs: int = 1,
        optimize_memory_usage: bool = False,
        handle_timeout_termination: bool = True,
        n_steps: int = 1,
        gamma: float = 0.99,
    ) -> None:
        if n_steps < 1:
            raise InputError(f"n_steps must be 1 or more, not {n_steps}.")
        if optimize_memory_usage and isinstance(observation_space, spaces.Dict):
            raise InputError("optimize_memory_usage does not support Dict observations, as in SB3.")
        self._storage_class = DictReplayBuffer if isinstance(observation_space, spaces.Dict) else ReplayBuffer
        allocate: Any = self._storage_class.__init__
        allocate(
            self,
            buffer_size,
            observation_space,
            action_space,
            device,
            n_envs,
            optimize_memory_usage,
            handle_timeout_termination,
        )
        self.format_version = FORMAT_VERSION
        self.n_steps = n_steps
        self.gamma = gamma
        self.next_action_masks: np.ndarray | None = None  # one bit per action, allocated on first use
        self.unusable = np.zeros((self.buffer_size, n_envs), bool)  # no value to bootstrap from

    @classmethod
    def from_sb3(cls, stock: ReplayBuffer) -> Self:
        """A buffer that takes over the arrays of one of SB3's, of which it makes no copy."""
        buffer = cls(
            stock.buffer_size * stock.n_envs,
            stock.observation_space,
            stock.action_space,
            stock.device,
            stock.n_envs,
            stock.optimize_memory_usage,
            stock.handle_timeout_termination,
        )
        vars(buffer).update(vars(stock))
        return buffer

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"This replay buffer has format version {state['format_version']}, and this version of sb3_uwsn "
                f"reads up to {FORMAT_VERSION}. Upgrade sb3_uwsn."
            )
        self.__dict__.update(state)

    @property
    def _newest_row(self) -> int:
        return (self.pos - 1) % self.buffer_size

    def add(
        self, obs: Any, next_obs: Any, action: np.ndarray, reward: np.ndarray, done: np.ndarray, infos: list[dict]
    ) -> None:
        """Store one transition from each environment. A non-finite value raises, and leaves the buffer as it was."""
        require_finite("observation", obs)
        require_finite("observation", next_obs)
        require_finite("reward", reward)
        if self._is_interrupted:
            self._end_running_episodes()
        self.timeouts[self.pos] = 0
        self.unusable[self.pos] = False
        if self.next_action_masks is not None:
            self.next_action_masks[self.pos] = 0xFF
        store: Any = self._storage_class.add
        store(self, _as_arrays(obs), _as_arrays(next_obs), np.asarray(action), reward, done, infos)

    def set_next_action_masks(self, masks: np.ndarray, lost: np.ndarray | bool = False) -> None:
        """Store the valid actions in the next observations of the transitions just added.

        A transition whose mask allows no action or is lost is left out of learning, unless its episode terminated.

        :param masks: Booleans (n_envs, mask width)
        :param lost: For each environment, whether its mask could not be read
        """
        row = self._newest_row
        packed = np.packbits(masks, axis=1)
        if self.next_action_masks is None:
            self.next_action_masks = np.full((self.buffer_size, *packed.shape), 0xFF, np.uint8)
        self.next_action_masks[row] = packed
        has_no_value = lost | ~leaves_an_action(self.action_space, np.asarray(masks, bool))
        self.unusable[row] = has_no_value & (self.dones[row] <= self.timeouts[row])

    def truncate_last_trajectory(self) -> None:
        """Keep n-step returns from running on into the next transitions. Call it on resetting mid-episode."""
        self._is_interrupted = self.size() > 0

    def _end_running_episodes(self) -> None:
        self._is_interrupted = False
        running = self._newest_row, self.dones[self._newest_row] == 0
        self.timeouts[running] = 1
        self.unusable[running] |= self.optimize_memory_usage  # the next episode overwrites their next observations

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> ReplaySamples:  # type: ignore[override]
        """Draw transitions, with replacement.

        :param batch_size: Number of transitions
        :param env: Normalizes the observations and rewards, if given
        """
        if self.size() == 0:
            raise InputError("The replay buffer is empty: add transitions before sampling.")
        return self._gather(*self._draw(batch_size), env)

    def _draw(self, batch_size: int) -> tuple[np.ndarray, np.ndarray]:
        """Slots and their loss weights."""
        if self.optimize_memory_usage and self.full:  # the observations of row `pos` are already overwritten
            rows = (np.random.randint(1, self.buffer_size, size=batch_size) + self.pos) % self.buffer_size
        else:
            rows = np.random.randint(0, self.size(), size=batch_size)
        return rows * self.n_envs + np.random.randint(0, self.n_envs, size=batch_size), np.ones(batch_size)

    def _gather(self, slots: np.ndarray, weights: np.ndarray, env: VecNormalize | None) -> ReplaySamples:
        last, discounts = slots, None
        if self.n_steps == 1:
            returns = self._normalize_reward(self.rewards.take(slots), env)
        else:
            paths, lengths = follow_episodes(
                slots, self.n_steps, self._newest_row, self.dones, self.timeouts, self.unusable
            )
            steps = np.arange(self.n_steps + 1)
            powers = (self.gamma**steps).astype(np.float32)
            rewards = self._normalize_reward(self.rewards.take(paths), env)
            returns = (rewards * (steps[:-1] < lengths[:, None])) @ powers[:-1]
            last, discounts = paths[:, -1].copy(), self._tensor(powers[lengths, None])

        if self.optimize_memory_usage:
            next_observations = self._observe(self.observations, (last + self.n_envs) % self.dones.size, env)
        else:
            next_observations = self._observe(self.next_observations, last, env)
        masks = None
        if self.next_action_masks is not None:
            bits = np.unpackbits(_take(self.next_action_masks, last), axis=1, count=mask_width(self.action_space))
            masks = self._tensor(bits.view(bool))
        terminated, weights = outcomes(slots, last, weights, self.dones, self.timeouts, self.unusable)
        return ReplaySamples(
            observations=self._observe(self.observations, slots, env),
            actions=self._tensor(_take(self.actions, slots)),
            next_observations=next_observations,
            dones=self._tensor(terminated),
            rewards=self._tensor(returns[:, None]),
            discounts=discounts,
            weights=self._tensor(weights),
            indices=slots,
            next_action_masks=masks,
        )

    def _observe(self, stored: Any, slots: np.ndarray, env: VecNormalize | None) -> PyTorchObs:
        if isinstance(stored, dict):
            parts: Any = self._normalize_obs({key: _take(array, slots) for key, array in stored.items()}, env)
            return {key: self._tensor(part) for key, part in parts.items()}
        return self._tensor(self._normalize_obs(_take(stored, slots), env))

    def _tensor(self, array: Any) -> th.Tensor:
        return th.from_numpy(array) if self.device == _CPU else th.as_tensor(array, device=self.device)


class PrioritizedReplayBuffer(UniformReplayBuffer):
    """Proportional prioritized replay (Schaul et al., 2016).

    Transition j has the priority ``p_j = (|TD error| + epsilon) ** alpha`` and is drawn with the probability
    ``P_j = p_j / sum(p)``. Its loss weight is ``(N * P_j) ** -beta``, divided by the largest weight in the batch.
    A new transition gets the highest priority seen so far.

    It takes the arguments of :class:`UniformReplayBuffer`, and:

    :param alpha: How much the errors count, from 0 (uniform draws) to 1
    :param beta: How much the weights undo the bias of the draws, from 0 to 1. Set the attribute to anneal it.
    :param epsilon: Keeps a transition without error in the draw
    """

    _sampled_at: frozenset[int] = frozenset()
    """The positions at which batches were drawn since priorities were last updated."""

    def __init__(self, *args: Any, alpha: float = 0.6, beta: float = 0.4, epsilon: float = 1e-6, **kwargs: Any) -> None:
        if not (0 <= alpha <= 1 and 0 <= beta <= 1 and 0 < epsilon < np.inf):
            raise InputError(
                f"Prioritized replay needs alpha and beta from 0 to 1 and a positive epsilon, not {alpha=}, {beta=}, "
                f"{epsilon=}."
            )
        super().__init__(*args, **kwargs)
        self.alpha, self.beta, self.epsilon = float(alpha), float(beta), float(epsilon)
        self.max_priority = 1.0
        self.tree = SumTree(self.dones.size)

    @classmethod
    def from_sb3(cls, stock: ReplayBuffer) -> Self:
        """A buffer that takes over the arrays of one of SB3's. Its transitions start with equal priorities."""
        buffer = super().from_sb3(stock)
        buffer.tree.fill(0, buffer.size() * buffer.n_envs, buffer.max_priority)
        if buffer.optimize_memory_usage:
            buffer._set_row(buffer.pos, 0.0)
        return buffer

    def reset(self) -> None:
        super().reset()
        self.max_priority = 1.0
        self.tree = SumTree(self.dones.size)

    def set_alpha(self, alpha: float) -> None:
        """Change the exponent, also in the priorities that are stored. Those stored at 0 are equal, and stay so."""
        if not 0 <= alpha <= 1:
            raise InputError(f"Prioritized replay needs alpha from 0 to 1, not {alpha=}.")
        if self.alpha not in (0, alpha):
            filled = np.flatnonzero(self.tree.priorities)
            self.tree.assign(filled, self.tree.priorities[filled] ** (alpha / self.alpha))
            self.max_priority **= alpha / self.alpha
        self.alpha = float(alpha)

    def _set_row(self, row: int, priority: float) -> None:
        self.tree.fill(row * self.n_envs, (row + 1) * self.n_envs, priority)

    def add(self, *args: Any, **kwargs: Any) -> None:
        super().add(*args, **kwargs)
        self._set_row(self._newest_row, self.max_priority)
        if self.optimize_memory_usage:
            self._set_row(self.pos, 0.0)

    def set_next_action_masks(self, masks: np.ndarray, lost: np.ndarray | bool = False) -> None:
        super().set_next_action_masks(masks, lost)
        slots = self._newest_row * self.n_envs + np.arange(self.n_envs)
        self.tree.assign(slots, self.max_priority * ~self.unusable[self._newest_row])

    def _draw(self, batch_size: int) -> tuple[np.ndarray, np.ndarray]:
        if self.tree.total == 0:
            raise InputError("The replay buffer holds no usable transition: none has a valid next action.")
        self._warn_if_never_updated()
        # One draw from each of batch_size equal parts of the total priority.
        slots = self.tree.find((np.arange(batch_size) + np.random.random(batch_size)) / batch_size)
        priorities = self.tree.priorities.take(slots)
        return slots, (priorities[priorities.argmin()] / priorities) ** self.beta

    def _warn_if_never_updated(self) -> None:
        if len(self._sampled_at) < _ROUNDS_BEFORE_WARNING:
            self._sampled_at |= {self.pos}
            if len(self._sampled_at) == _ROUNDS_BEFORE_WARNING:
                warnings.warn(
                    "Batches are sampled but update_priorities is not called, so replay is not prioritized. SB3's own "
                    "algorithms never call it. For DQN with priorities, use D3QNPER(dueling=False, double_q=False).",
                    stacklevel=1,
                )

    def update_priorities(self, indices: np.ndarray, td_errors: np.ndarray | th.Tensor) -> None:
        """Set the priorities of sampled transitions. Bad input raises, and changes no priority.

        :param indices: The ``indices`` of a batch
        :param td_errors: Their unweighted errors, of either sign. A row (n_branches,) counts as the sum of its
            absolute values, as in Tavakoli et al. (2018).
        """
        if isinstance(td_errors, th.Tensor):
            td_errors = td_errors.numpy(force=True)
        slots = np.asarray(indices, np.int64).ravel()
        errors = np.asarray(td_errors, np.float64)
        has_branches = errors.ndim == 2 and len(errors) == len(slots) < errors.size
        errors = np.abs(errors).sum(axis=1) if has_branches else errors.ravel()
        if len(slots) != len(errors):
            raise InputError(f"Got {len(errors)} TD errors for {len(slots)} indices.")
        priorities, largest = priorities_from_errors(self.tree.priorities, slots, errors, self.alpha, self.epsilon)
        self.tree.assign(slots, priorities)
        self.max_priority = max(self.max_priority, largest)
        self._sampled_at = frozenset()
