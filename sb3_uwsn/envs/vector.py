"""The Gymnasium vector environment behind ``gym.make_vec``."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from sb3_uwsn.envs.core import METADATA, SCALAR_INFO, VectorCore
from sb3_uwsn.errors import InputError


class UWSNVectorEnv(VectorEnv):
    """Copies of :class:`~sb3_uwsn.envs.single.UWSNEnv`, with its arguments. Copy ``i`` takes ``seed + i``.

    A copy restarts in the step that ends its episode, as in SB3. That step's last observation is in
    ``info["final_obs"]`` and its info in ``info["final_info"]`` too. Rows of ``info["members"]`` are padded with -1,
    and those of their bearings with NaN.
    """

    metadata = METADATA | {"autoreset_mode": AutoresetMode.SAME_STEP}

    def __init__(self, num_envs: int = 1, **arguments: Any) -> None:
        self.core = core = VectorCore(num_envs, **arguments)
        self.num_envs = num_envs
        self.scenario = core.scenario
        self.render_mode = core.render_mode
        self.single_observation_space = core.observation_space
        self.single_action_space = core.action_space
        self.observation_space = batch_space(core.observation_space, num_envs)
        self.action_space = batch_space(core.action_space, num_envs)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
            seed = range(seed, seed + self.num_envs)
        if seed is not None:
            if len(seed) != self.num_envs:
                raise InputError(f"expected one seed or {self.num_envs}, got {len(seed)}")
            self.core.simulator.seed(seed)
        return self.core.reset((options or {}).get("reset_mask")), {}

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        observations, step, ended, last = self.core.step_and_reset(actions)
        outcomes = step.outcomes
        values = self.core.info_arrays(step) | {name: outcomes[name] for name in SCALAR_INFO}
        info = _with_presence(values, np.ones(self.num_envs, bool))
        if ended.any():
            final = np.full(self.num_envs, None)
            for b in np.flatnonzero(ended):
                final[b] = last[b]
            info |= _with_presence({"final_obs": final, "final_info": _with_presence(values, ended)}, ended)
        if self.render_mode == "human":
            self.core.render()
        return (
            observations,
            outcomes["reward"].copy(),
            outcomes["terminated"].copy(),
            outcomes["truncated"].copy(),
            info,
        )

    def action_masks(self) -> np.ndarray:
        """Which actions are valid now (num_envs, n_actions)."""
        return self.core.action_masks()

    def render(self) -> Any:
        return tuple(self.core.render(b) for b in range(self.num_envs))

    def close_extras(self, **kwargs: Any) -> None:
        self.core.close()


def _with_presence(values: dict[str, Any], present: np.ndarray) -> dict[str, Any]:
    """Add Gymnasium's masks, which say for which copies each key holds a value."""
    return values | {f"_{name}": present for name in values}
