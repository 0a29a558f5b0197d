"""The Gymnasium vector environment behind ``gym.make_vec``."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from sb3_uwsn.envs.base_core import METADATA, Restarts
from sb3_uwsn.envs.cores import make_core
from sb3_uwsn.errors import InputError


class UWSNVectorEnv(VectorEnv):
    """Copies of :class:`~sb3_uwsn.envs.single.UWSNEnv`, with its arguments. Copy ``i`` takes ``seed + i``.

    A copy restarts in the step that ends its episode, as in SB3. That step's last observation is in
    ``info["final_obs"]`` and its info in ``info["final_info"]`` too. Rows of ``info["members"]`` are padded with -1,
    and those of their bearings with NaN.

    :param autoreset_mode: With ``"NextStep"``, which Gymnasium's vector observation wrappers need, a copy restarts in
        the following step instead. That step ignores its action, and gives it no reward and no info.
    """

    metadata = METADATA | {"autoreset_mode": AutoresetMode.SAME_STEP}

    def __init__(
        self,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = "SameStep",
        max_episode_steps: int | None = None,
        **arguments: Any,
    ) -> None:
        modes = (AutoresetMode.SAME_STEP, AutoresetMode.NEXT_STEP)
        if autoreset_mode not in (*modes, *(mode.value for mode in modes)):
            raise InputError(f"autoreset_mode should be 'SameStep' or 'NextStep', got {autoreset_mode!r}")
        self.metadata = self.metadata | {"autoreset_mode": AutoresetMode(autoreset_mode)}
        self._ended: np.ndarray | None = None  # the copies that wait to restart; None before the first reset
        self.core = core = make_core(num_envs, **arguments)
        self.restarts = Restarts(core, max_episode_steps)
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
        which = (options or {}).get("reset_mask")
        self._ended = np.zeros(self.num_envs, bool) if which is None or self._ended is None else self._ended & ~which
        return self.restarts.reset(which), {}

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if self.metadata["autoreset_mode"] == AutoresetMode.NEXT_STEP:
            return self._step_or_restart(actions)
        observations, step, ended, last = self.restarts.step_and_reset(actions)
        outcomes = step.outcomes
        values = self._info_values(step)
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

    def _step_or_restart(
        self, actions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if (restarting := self._ended) is None:
            raise RuntimeError("call reset() before step()")
        observations, step, ended = self.restarts.step_within_limit(actions)
        if restarting.any():
            observations = self.restarts.reset(restarting)
        stepped = ~restarting
        self._ended = ended & stepped
        outcomes = step.outcomes
        values = self._info_values(step)
        if self.render_mode == "human":
            self.core.render()
        return (
            observations,
            np.where(stepped, outcomes["reward"], 0.0),
            outcomes["terminated"] & stepped,
            outcomes["truncated"] & stepped,
            _with_presence(values, stepped),
        )

    def _info_values(self, step: Any) -> dict[str, np.ndarray]:
        return self.core.info_arrays(step) | {name: step.outcomes[name] for name in self.core.scalar_info}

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
