"""The watch as a PettingZoo parallel environment, with one agent for each node."""

from itertools import compress
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_uwsn.envs.single import UWSNEnv
from sb3_uwsn.errors import InputError
from sb3_uwsn.extras import require
from sb3_uwsn.scenario.presets import WATCH_ID
from sb3_uwsn.teams import COSTS_KEY, PENALTY_KEY
from sb3_uwsn.watch.inputs import LIMIT

require("pettingzoo", "pettingzoo")

from pettingzoo import ParallelEnv  # noqa: E402


class WatchParallelEnv(ParallelEnv):
    """``UWSNWatch-v0``, whose agents are ``node_0``, ``node_1`` and so on.

    An agent observes its own row of inputs, and its action is its own choice. A sleeper stays in ``agents`` with a row
    of zeros, and needs no action. An agent's reward is minus its own energy and an equal share of the penalty, so the
    rewards add up to the Gymnasium environment's. Its info holds that environment's, its ``action_mask``, and its own
    ``agent_costs``. ``state()`` is all the rows, for a central critic.

    :param arguments: Those of ``gym.make``: a ``scenario``, its fields, and ``render_mode``.
    """

    metadata = UWSNEnv.metadata | {"name": "uwsn_watch_v0"}

    def __init__(self, **arguments: Any) -> None:
        self.env = UWSNEnv(WATCH_ID, **arguments)
        team = self.env.action_space
        self.render_mode = self.env.render_mode
        self.possible_agents = [f"node_{index}" for index in range(team.n_agents)]
        self.agents: list[str] = []
        self.observation_spaces = {name: spaces.Box(-LIMIT, LIMIT, (team.n_inputs,)) for name in self.possible_agents}
        self.action_spaces = {name: spaces.Discrete(team.n_choices) for name in self.possible_agents}
        self.state_space = self.env.observation_space

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[dict, dict]:
        self._state, _ = self.env.reset(seed=seed, options=options)
        self.agents = list(self.possible_agents)
        return self._rows(self._state), {name: {"action_mask": mask} for name, mask in self._masks().items()}

    def step(self, actions: dict[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        if unknown := actions.keys() - self.action_spaces.keys():
            raise InputError(f"there is no agent {unknown.pop()!r}")
        awake = compress(self.agents, np.count_nonzero(self._matrix(self._state), 1).tolist())
        if idle := [name for name in awake if name not in actions]:
            raise InputError(f"{idle[0]} is awake, and needs an action")
        action = np.array([actions.get(name, 0) for name in self.possible_agents])
        self._state, _, terminated, truncated, info = self.env.step(action)

        costs = self._rows(info[COSTS_KEY])
        own_costs = self._matrix(info[COSTS_KEY])[:, 0]
        rewards = dict(zip(costs, (-own_costs - info[PENALTY_KEY] / len(costs)).tolist(), strict=True))
        infos = {name: info | {"action_mask": mask, COSTS_KEY: costs[name]} for name, mask in self._masks().items()}
        if terminated or truncated:
            self.agents = []
        return (
            self._rows(self._state),
            rewards,
            dict.fromkeys(costs, terminated),
            dict.fromkeys(costs, truncated),
            infos,
        )

    def state(self) -> np.ndarray:
        return self._state

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _matrix(self, values: np.ndarray) -> np.ndarray:
        """The team's values, with a row for each agent."""
        return values.reshape(len(self.possible_agents), -1)

    def _rows(self, values: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(self.possible_agents, self._matrix(values), strict=True))

    def _masks(self) -> dict[str, np.ndarray]:
        return self._rows(self.env.action_masks().astype(np.int8))


parallel_env = WatchParallelEnv
