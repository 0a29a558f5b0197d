"""The watch as one SB3 environment for each node, on which any algorithm learns one policy that all nodes share."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from sb3_uwsn.errors import InputError
from sb3_uwsn.teams import PriceControl, TeamSpace, agent_rewards


class EachNode(VecEnvWrapper):
    """Node ``i`` of copy ``b`` is environment ``b * n_nodes + i``, with ``Discrete`` actions and masks.

    A node's reward is that from which ``D3QNPER`` learns, and the :attr:`price` of its penalty follows the promise in
    the same way. A sleeper takes steps too, in which only action 0 is valid.

    :param venv: From ``make_batched_env("UWSNWatch-v0", ...)``.
    """

    def __init__(self, venv: VecEnv) -> None:
        team: Any = venv.action_space
        if not isinstance(team, TeamSpace):
            raise InputError(f"EachNode needs the watch's action space, not {team}")
        bounds: Any = venv.observation_space
        row = spaces.Box(bounds.low[: team.n_inputs], bounds.high[: team.n_inputs])
        self._n_nodes = team.n_agents
        super().__init__(venv, row, spaces.Discrete(team.n_choices))
        self.num_envs *= team.n_agents
        self.price = 1.0
        self._control = PriceControl()

    def reset(self) -> np.ndarray:
        return np.reshape(self.venv.reset(), (self.num_envs, -1))  # type: ignore[arg-type]

    def step_async(self, actions: np.ndarray) -> None:
        self.venv.step_async(np.reshape(actions, (-1, self._n_nodes)))

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        parts = agent_rewards(rewards, infos, self._n_nodes).reshape(-1, 2)
        own_infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for copy in np.flatnonzero(dones).tolist():
            for node, row in enumerate(infos[copy]["terminal_observation"].reshape(self._n_nodes, -1)):
                own_infos[copy * self._n_nodes + node] = infos[copy] | {"terminal_observation": row}
        own_rewards = (parts @ [1.0, self.price]).astype(np.float32)
        self._control.note(infos)
        self.price = self._control.adjusted(self.price)
        rows = np.reshape(observations, (self.num_envs, -1))  # type: ignore[arg-type]
        return rows, own_rewards, dones.repeat(self._n_nodes), own_infos

    def action_masks(self) -> np.ndarray:
        """Which actions are valid now (n_envs, n_choices)."""
        return np.reshape(self.venv.env_method("action_masks"), (self.num_envs, -1))

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        if method_name == "action_masks":
            return list(self.action_masks()[list(self._get_indices(indices))])
        return self.venv.env_method(method_name, *args, indices=self._copies(indices), **kwargs)

    def has_attr(self, attr_name: str) -> bool:
        return not attr_name.startswith("recommended_") and self.venv.has_attr(attr_name)  # that advice is for a team

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self.venv.get_attr(attr_name, self._copies(indices))

    def _copies(self, indices: VecEnvIndices) -> list[int]:
        return [index // self._n_nodes for index in self._get_indices(indices)]
