"""The replay buffer of a team, in which a transition runs from one decision of an agent to its next."""

from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecNormalize

from sb3_uwsn.d3qn_per.buffers import PrioritizedReplayBuffer, ReplaySamples, require_finite
from sb3_uwsn.errors import InputError
from sb3_uwsn.jit import kernel, record
from sb3_uwsn.teams import ACTIVE, PriceControl, TeamSpace, agent_rewards

_OPEN = record(is_open=bool, choice=np.int64, returns=(float, 2), discount=float)


@kernel
def _follow_agents(
    step: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    gamma: float,
    opened: np.ndarray,
    opened_rows: np.ndarray,
    stored: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    position: int,
) -> int:
    """Open, extend and close each agent's transition. Store the closed ones from ``position`` on, and count them."""
    rows, next_rows, choices, rewards, ended, terminated = step
    observations, next_observations, actions, returns, discounts = stored
    count = 0
    for env in range(rows.shape[0]):
        for agent in range(rows.shape[1]):
            own = opened[env, agent]
            if rows[env, agent, ACTIVE] > 0.5:
                own.is_open = True
                own.choice = choices[env, agent]
                own.returns[0] = own.returns[1] = 0.0
                own.discount = 1.0
                for column in range(rows.shape[2]):
                    opened_rows[env, agent, column] = rows[env, agent, column]
            if not own.is_open:
                continue
            for part in range(2):
                own.returns[part] += own.discount * rewards[env, agent, part]
            own.discount *= gamma
            if terminated[env] or next_rows[env, agent, ACTIVE] > 0.5:
                slot = (position + count) % len(discounts)
                for column in range(rows.shape[2]):
                    observations[slot, 0, column] = opened_rows[env, agent, column]
                    next_observations[slot, 0, column] = next_rows[env, agent, column]
                actions[slot, 0, 0] = own.choice
                returns[slot, 0], returns[slot, 1] = own.returns[0], own.returns[1]
                discounts[slot] = 0.0 if terminated[env] else own.discount
                count += 1
                own.is_open = False
            if ended[env]:  # a time limit leaves an agent that is not deciding nothing to bootstrap from
                own.is_open = False
    return count


class TeamReplayBuffer(PrioritizedReplayBuffer):
    """Takes a team's steps, and gives single agents' transitions: rows, one choice, and two discounted returns.

    However long a choice runs, it is one transition, with the discount of all its steps (a semi-Markov decision
    process). Its rewards are those of :func:`~sb3_uwsn.teams.agent_rewards`.

    It takes the arguments of :class:`PrioritizedReplayBuffer`. ``buffer_size`` counts agents' transitions.
    """

    action_space: TeamSpace

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space,
        action_space: TeamSpace,
        device: th.device | str = "auto",
        n_envs: int = 1,
        optimize_memory_usage: bool = False,
        n_steps: int = 1,
        **kwargs: Any,
    ) -> None:
        if optimize_memory_usage or n_steps != 1:
            raise InputError("A team's transitions span whole choices: leave n_steps and optimize_memory_usage unset.")
        row = spaces.Box(-np.inf, np.inf, (action_space.n_inputs,))
        super().__init__(buffer_size, row, spaces.Discrete(action_space.n_choices), device, **kwargs)
        self.observation_space = observation_space
        self.action_space = action_space
        self.n_envs = n_envs
        self.rewards = np.zeros((self.buffer_size, 2), np.float32)
        self.discounts = np.zeros(self.buffer_size, np.float32)
        self._opened = np.zeros((n_envs, action_space.n_agents), _OPEN)
        self._opened_rows = np.zeros((*self._opened.shape, action_space.n_inputs), np.float32)
        self.price_control = PriceControl()

    def add(self, obs: Any, next_obs: Any, action: Any, reward: Any, done: Any, infos: list[dict]) -> None:
        """Take one step of each environment. A non-finite value raises, and leaves the buffer as it was."""
        shape = self._opened_rows.shape
        rewards = agent_rewards(reward, infos, shape[1])
        require_finite("observation", next_obs)
        require_finite("reward", rewards)

        ended = np.asarray(done, bool)
        is_cut = np.array([info.get("TimeLimit.truncated", False) for info in infos]) & self.handle_timeout_termination
        rows, next_rows = (np.ascontiguousarray(each, np.float32).reshape(shape) for each in (obs, next_obs))
        step = rows, next_rows, np.asarray(action, np.int64).reshape(shape[:2]), rewards, ended, ended & ~is_cut
        stored = self.observations, self.next_observations, self.actions, self.rewards, self.discounts
        count = _follow_agents(step, self.gamma, self._opened, self._opened_rows, stored, self.pos)
        self.tree.assign((self.pos + np.arange(count)) % self.buffer_size, np.full(count, self.max_priority))
        self.full |= self.pos + count >= self.buffer_size
        self.pos = (self.pos + count) % self.buffer_size
        self.price_control.note(infos)

    def set_next_action_masks(self, masks: np.ndarray, lost: np.ndarray | bool = False) -> None:
        raise InputError("A team's valid choices must follow from its agents' rows, so a wrapper cannot forbid more.")

    def truncate_last_trajectory(self) -> None:
        self._opened["is_open"] = False

    def reset(self) -> None:
        super().reset()
        self.truncate_last_trajectory()

    def _gather(self, slots: np.ndarray, weights: np.ndarray, env: VecNormalize | None) -> ReplaySamples:
        discounts = self.discounts[slots, None]
        return ReplaySamples(
            observations=self._tensor(self.observations[:, 0].take(slots, 0)),
            actions=self._tensor(self.actions[slots, 0]),
            next_observations=self._tensor(self.next_observations[:, 0].take(slots, 0)),
            dones=self._tensor((discounts == 0).astype(np.float32)),
            rewards=self._tensor(self._normalize_reward(self.rewards.take(slots, 0), env)),
            discounts=self._tensor(discounts),
            weights=self._tensor(weights[:, None].astype(np.float32)),
            indices=slots,
            next_action_masks=None,
        )
