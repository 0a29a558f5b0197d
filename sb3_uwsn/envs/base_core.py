"""What the three interfaces need of a task's batch, and the restarting of its copies."""

from abc import ABC, abstractmethod
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from sb3_uwsn.errors import InputError
from sb3_uwsn.scenario.settings import Scenario

METADATA: dict[str, Any] = {"render_modes": ["rgb_array", "human"], "render_fps": 5}


class Core(ABC):
    """A batch of one environment id. A *step* of it has ``outcomes``, with each copy's reward and ending."""

    scalar_info: ClassVar[tuple[str, ...]]
    """The fields of an outcome that are in ``info`` as they are."""

    simulator: Any
    observation_space: spaces.Box
    action_space: Any
    last_step: Any = None

    def __init__(self, env_id: str, scenario: Scenario, render_mode: str | None) -> None:
        if render_mode not in (None, *METADATA["render_modes"]):
            raise InputError(f"render_mode should be 'rgb_array', 'human' or None, got {render_mode!r}")
        self.render_mode = render_mode
        self.env_id = env_id
        self.scenario = scenario.replace(tracker=scenario.tracker)  # named, so that a live tracker keeps it
        self.model_metadata: dict[str, Any] = {"env_id": env_id, "scenario": self.scenario.model_dump(mode="json")}

    @property
    def shows_masks(self) -> bool:
        """Whether the valid actions can be read from an observation."""
        return True

    @abstractmethod
    def recommended_hyperparameters(self, n_copies: int, policy_kwargs: dict[str, Any]) -> dict[str, Any]:
        """Arguments for ``D3QNPER``, when it trains on this many copies with the user's arguments for its policy."""

    @abstractmethod
    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        """Start new episodes, in all copies or where ``which`` is true, and return the observations of all."""

    @abstractmethod
    def step(self, actions: Any) -> tuple[np.ndarray, Any]:
        """Apply one action in each copy, and return the observations and the step."""

    @abstractmethod
    def action_masks(self) -> np.ndarray:
        """The valid actions (batch, mask width)."""

    @abstractmethod
    def infos(self, step: Any) -> list[dict[str, Any]]:
        """Each copy's info."""

    @abstractmethod
    def info_arrays(self, step: Any) -> dict[str, np.ndarray]:
        """The entries of ``info`` that are arrays, over the batch."""

    def _positions(self, outcomes: np.ndarray) -> dict[str, np.ndarray]:
        """The truth and the estimate for ``info``, in the scenario's dimensions."""
        d = self.scenario.dimensions
        return {
            "true_position": outcomes["true_position"][:, :d],
            "estimated_position": outcomes["estimated_position"][:, :d],
            "position_covariance": outcomes["position_covariance"][:, :d, :d],
        }

    @abstractmethod
    def _make_renderer(self) -> Any:
        """An object with ``draw(simulator, step, index)`` and ``close()``."""

    def render(self, index: int = 0) -> np.ndarray | None:
        """Draw one copy, in the render mode."""
        return None if self.render_mode is None else self._renderer.draw(self.simulator, self.last_step, index)

    def close(self) -> None:
        """Close the window, if one is open."""
        if renderer := self.__dict__.pop("_renderer", None):
            renderer.close()

    @cached_property
    def _renderer(self) -> Any:
        return self._make_renderer()


class Restarts:
    """Restarts the copies of a batch as they end.

    :param max_episode_steps: Truncates episodes, as the ``TimeLimit`` that ``gym.make`` adds to a single env.
    """

    final_masks: np.ndarray
    """The valid actions (batch, mask width) before the latest restart. Kept only if no observation shows them."""

    def __init__(self, core: Core, max_episode_steps: int | None) -> None:
        if not (max_episode_steps is None or (isinstance(max_episode_steps, Integral) and max_episode_steps > 0)):
            raise InputError(f"max_episode_steps should be a whole number above 0, got {max_episode_steps!r}")
        self._core = core
        self.max_episode_steps = max_episode_steps
        self._elapsed = np.zeros(core.simulator.n_copies, np.int64)

    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        """As :meth:`Core.reset`."""
        self._elapsed = np.where(True if which is None else which, 0, self._elapsed)
        return self._core.reset(which)

    def step_within_limit(self, actions: np.ndarray) -> tuple[np.ndarray, Any, np.ndarray]:
        """Step, and apply the time limit. Returns observations, the step, and which copies have ended."""
        observations, step = self._core.step(actions)
        ended = ~self._core.simulator.running
        if self.max_episode_steps is not None:
            self._elapsed += 1
            step.outcomes["truncated"] |= self._elapsed >= self.max_episode_steps
            ended |= step.outcomes["truncated"]
        return observations, step, ended

    def step_and_reset(self, actions: np.ndarray) -> tuple[np.ndarray, Any, np.ndarray, np.ndarray]:
        """Step, and restart the copies that end. Returns observations, the step, who ended, and their last ones."""
        if not self._core.simulator.running.all():
            raise RuntimeError("call reset() before step()")
        observations, step, ended = self.step_within_limit(actions)
        if not ended.any():
            return observations, step, ended, observations
        if not self._core.shows_masks:
            self.final_masks = self._core.action_masks()
        return self.reset(ended), step, ended, observations
