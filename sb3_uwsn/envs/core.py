"""What the three adapters share: construction from an id's settings, actions, infos and rendering."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sb3_uwsn.envs.observation import check_enumerable
from sb3_uwsn.envs.recommended import recommended_hyperparameters
from sb3_uwsn.envs.rewards import RewardFunction, rewarded_step
from sb3_uwsn.envs.scale import measure_scale
from sb3_uwsn.envs.simulator import Simulator, Step
from sb3_uwsn.envs.stepping import OUTCOME
from sb3_uwsn.errors import InputError
from sb3_uwsn.scenario.presets import DEFAULT_ID, ScenarioLike, resolve
from sb3_uwsn.subsets import SubsetSpace

if TYPE_CHECKING:
    from sb3_uwsn.envs.rendering import Renderer

METADATA: dict[str, Any] = {"render_modes": ["rgb_array", "human"], "render_fps": 5}

ARRAY_INFO = ("true_position", "estimated_position", "position_covariance", "members")
SCALAR_INFO = ("energy", "head", "mock_distance", "accuracy_reward", "energy_reward", "calibration_reward")
_SCALARS = OUTCOME[[*SCALAR_INFO, "n_members"]]


class EnvCore:
    """A batch of one environment id. Its arguments are those of :class:`~sb3_uwsn.envs.single.UWSNEnv`."""

    def __init__(
        self,
        n_copies: int,
        env_id: str = DEFAULT_ID,
        scenario: ScenarioLike = None,
        reward_fn: RewardFunction | None = None,
        render_mode: str | None = None,
        n_threads: int | None = None,
        **settings: Any,
    ) -> None:
        if render_mode not in (None, *METADATA["render_modes"]):
            raise InputError(f"render_mode should be 'rgb_array', 'human' or None, got {render_mode!r}")
        self.env_id, self.render_mode, self.reward_fn = env_id, render_mode, reward_fn
        resolved = resolve(env_id, scenario, **settings)
        self.scenario = resolved.replace(tracker=resolved.tracker)  # named, so that a live tracker keeps it
        check_enumerable(self.scenario)
        self.simulator = Simulator(self.scenario, measure_scale(self.scenario), n_copies, n_threads)
        self.observer = self.simulator.observer
        self.action_space: SubsetSpace = self.observer.action_space
        self.observation_space = self.observer.observation_space
        self.recommended_hyperparameters = recommended_hyperparameters(self.scenario, int(self.action_space.n))
        self.model_metadata = {"env_id": env_id, "scenario": self.scenario.model_dump(mode="json")}
        self._step, self._table = rewarded_step(self.simulator, reward_fn), self.action_space.table
        self.last_step: Step | None = None

    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        """Start new episodes, in all copies or where ``which`` is true, and return the observations of all."""
        self.last_step = None
        return self.observer.observe(self.simulator.networks, self.simulator.reset(which))

    def step(self, actions: Sequence[int] | np.ndarray) -> tuple[np.ndarray, Step]:
        """Apply one action in each copy, and return the observations and the step."""
        indices = np.asarray(actions).reshape(-1)
        listed = indices.tolist()
        whole = indices.dtype.kind in "iu" and len(listed) == self.simulator.n_copies
        if not (whole and min(listed) >= 0 and max(listed) < len(self._table)):
            wanted = f"{self.simulator.n_copies} whole number(s) in 0..{len(self._table) - 1}"
            raise InputError(f"the action should be {wanted}, got {actions!r:.80}")
        chosen = self._table.take(indices, 0)
        self.last_step = step = self._step(chosen)
        return self.observer.observe(self.simulator.networks, step.features), step

    def step_and_reset(self, actions: np.ndarray) -> tuple[np.ndarray, Step, np.ndarray, np.ndarray]:
        """Step, and restart the copies that end. Returns observations, the step, who ended, and their last ones."""
        if not self.simulator.running.all():
            raise RuntimeError("call reset() before step()")
        observations, step = self.step(actions)
        ended = ~self.simulator.running
        return (self.reset(ended) if ended.any() else observations), step, ended, observations

    def action_masks(self) -> np.ndarray:
        """The valid actions (batch, n_actions)."""
        return self.observer.masks(self.simulator.networks)

    def infos(self, step: Step) -> list[dict[str, Any]]:
        """Each copy's info."""
        full = step.members.shape[1]
        return [
            {
                "true_position": truth,
                "estimated_position": estimate,
                "position_covariance": covariance,
                "energy": energy,
                "members": members if n == full else members[:n],
                "head": head,
                "mock_distance": distance,
                "accuracy_reward": accuracy,
                "energy_reward": thrift,
                "calibration_reward": learnt,
            }
            for truth, estimate, covariance, members, (energy, head, distance, accuracy, thrift, learnt, n) in zip(
                *self.info_arrays(step), step.outcomes.view(_SCALARS).tolist(), strict=False
            )
        ]

    def info_arrays(self, step: Step) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """True positions, estimates, covariances and members (padded with -1), over the batch."""
        outcomes, d = step.outcomes, self.scenario.dimensions
        truth, estimate = outcomes["true_position"][:, :d], outcomes["estimated_position"][:, :d]
        return truth, estimate, outcomes["position_covariance"][:, :d, :d], step.members["node"]

    def render(self, index: int = 0) -> np.ndarray | None:
        """Draw one copy, in the render mode."""
        return None if self.render_mode is None else self._renderer.draw(self.simulator, self.last_step, index)

    def close(self) -> None:
        """Close the window, if one is open."""
        if renderer := self.__dict__.pop("_renderer", None):
            renderer.close()

    @cached_property
    def _renderer(self) -> "Renderer":
        from sb3_uwsn.envs.rendering import Renderer

        return Renderer(window=self.render_mode == "human", fps=METADATA["render_fps"])
