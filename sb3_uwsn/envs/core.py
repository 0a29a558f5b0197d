"""What the three adapters share: construction from an id's settings, actions, infos and rendering."""

from collections.abc import Sequence
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from sb3_uwsn.envs.recommended import recommended_hyperparameters
from sb3_uwsn.envs.rewards import RewardFunction, rewarded_step
from sb3_uwsn.envs.simulator import Step
from sb3_uwsn.envs.stepping import OUTCOME
from sb3_uwsn.envs.user_observation import ObservationFunction, make_observer
from sb3_uwsn.envs.user_parts import UserParts, split_tracker
from sb3_uwsn.errors import InputError
from sb3_uwsn.scenario.presets import DEFAULT_ID, ScenarioLike, resolve
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.subsets import Subsets

if TYPE_CHECKING:
    from sb3_uwsn.envs.rendering import Renderer

METADATA: dict[str, Any] = {"render_modes": ["rgb_array", "human"], "render_fps": 5}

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
        observation_fn: ObservationFunction | None = None,
        **settings: Any,
    ) -> None:
        if render_mode not in (None, *METADATA["render_modes"]):
            raise InputError(f"render_mode should be 'rgb_array', 'human' or None, got {render_mode!r}")
        self.render_mode = render_mode
        tracker, settings = split_tracker(settings)
        resolved = resolve(env_id, scenario, **settings)
        self._build(env_id, resolved, UserParts(reward_fn, observation_fn, tracker), n_copies, n_threads)

    def _build(self, env_id: str, resolved: Scenario, parts: UserParts, n_copies: int, n_threads: int | None) -> None:
        self.env_id = env_id
        self.parts = parts
        self.scenario = resolved.replace(tracker=resolved.tracker)  # named, so that a live tracker keeps it
        self.simulator = parts.simulator(self.scenario, n_copies, n_threads)
        self.observer = make_observer(self.scenario, self.simulator.observer.scale, parts.observation_fn)
        self.action_space: Subsets = self.observer.action_space
        self.observation_space = self.observer.observation_space
        described = {"env_id": env_id, "scenario": self.scenario.model_dump(mode="json")}
        self.model_metadata = self.observer.metadata | described
        self._step = rewarded_step(self.simulator, parts.reward_fn)
        self.last_step: Step | None = None
        self.latest_features: np.ndarray | None = None

    def recommended_hyperparameters(self, n_copies: int, policy_kwargs: dict[str, Any]) -> dict[str, Any]:
        """Arguments for ``D3QNPER``, when it trains on this many copies with the user's arguments for its policy."""
        is_flat = (
            not self.action_space.shares_weights
            or not all(policy_kwargs.get(switch, True) for switch in ("shared_weights", "reads_layout"))
            or "features_extractor_class" in policy_kwargs
        )
        return recommended_hyperparameters(self.scenario, n_copies, self.parts.reward_fn is not None, is_flat)

    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        """Start new episodes, in all copies or where ``which`` is true, and return the observations of all."""
        self.last_step = None
        return self._observe(self.simulator.reset(which))

    def step(self, actions: Sequence[int] | np.ndarray) -> tuple[np.ndarray, Step]:
        """Apply one action in each copy, and return the observations and the step."""
        chosen = self.action_space.decode_rows(actions, self.simulator.n_copies)
        self.last_step = step = self._step(chosen)
        return self._observe(step.features), step

    def _observe(self, features: np.ndarray) -> np.ndarray:
        self.latest_features = features
        return self.observer.observe(self.simulator.networks, features)

    def action_masks(self) -> np.ndarray:
        """The valid actions (batch, n_actions)."""
        return self.observer.masks(self.simulator.networks)

    def infos(self, step: Step) -> list[dict[str, Any]]:
        """Each copy's info."""
        arrays = self.info_arrays(step)
        elevations = arrays.pop("elevations", None)
        n_places = step.members.shape[1]
        infos = []
        # The list comes first, as it ends the loop: an array ends one by raising, which is slow.
        rows = zip(step.outcomes.view(_SCALARS).tolist(), *arrays.values(), strict=False)
        for scalars, true_position, estimate, covariance, members, bearings, variances in rows:
            energy, head, mock_distance, accuracy_reward, energy_reward, calibration_reward, n_members = scalars
            if n_members < n_places:
                members = members[:n_members]
                bearings = bearings[:n_members]
                variances = variances[:n_members]
            infos.append(
                {
                    "true_position": true_position,
                    "estimated_position": estimate,
                    "position_covariance": covariance,
                    "energy": energy,
                    "members": members,
                    "bearings": bearings,
                    "bearing_variances": variances,
                    "head": head,
                    "mock_distance": mock_distance,
                    "accuracy_reward": accuracy_reward,
                    "energy_reward": energy_reward,
                    "calibration_reward": calibration_reward,
                }
            )
        if elevations is not None:
            for info, padded in zip(infos, elevations, strict=True):
                info["elevations"] = padded[: len(info["members"])]
        return infos

    def info_arrays(self, step: Step) -> dict[str, np.ndarray]:
        """The arrays of ``info``, over the batch. Rows of members are padded with -1, and their bearings with NaN."""
        outcomes = step.outcomes
        members = step.members
        d = self.scenario.dimensions
        arrays = {
            "true_position": outcomes["true_position"][:, :d],
            "estimated_position": outcomes["estimated_position"][:, :d],
            "position_covariance": outcomes["position_covariance"][:, :d, :d],
            "members": members["node"],
            "bearings": members["azimuth"],
            "bearing_variances": members["azimuth_variance"],
        }
        if d == 3:
            arrays["elevations"] = members["elevation"]
        return arrays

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


class VectorCore(EnvCore):
    """A batch whose copies restart by themselves.

    :param max_episode_steps: Truncates episodes, as the ``TimeLimit`` that ``gym.make`` adds to a single env.
    """

    final_masks: np.ndarray
    """The valid actions (batch, n_actions) before the latest restart. Kept only if no observation shows them."""

    def __init__(self, n_copies: int, max_episode_steps: int | None = None, **arguments: Any) -> None:
        if not (max_episode_steps is None or (isinstance(max_episode_steps, Integral) and max_episode_steps > 0)):
            raise InputError(f"max_episode_steps should be a whole number above 0, got {max_episode_steps!r}")
        super().__init__(n_copies, **arguments)
        self.max_episode_steps = max_episode_steps
        self._elapsed = np.zeros(n_copies, np.int64)

    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        self._elapsed = np.where(True if which is None else which, 0, self._elapsed)
        return super().reset(which)

    def step_within_limit(self, actions: np.ndarray) -> tuple[np.ndarray, Step, np.ndarray]:
        """Step, and apply the time limit. Returns observations, the step, and which copies have ended."""
        observations, step = self.step(actions)
        ended = ~self.simulator.running
        if self.max_episode_steps is not None:
            self._elapsed += 1
            step.outcomes["truncated"] |= self._elapsed >= self.max_episode_steps
            ended |= step.outcomes["truncated"]
        return observations, step, ended

    def step_and_reset(self, actions: np.ndarray) -> tuple[np.ndarray, Step, np.ndarray, np.ndarray]:
        """Step, and restart the copies that end. Returns observations, the step, who ended, and their last ones."""
        if not self.simulator.running.all():
            raise RuntimeError("call reset() before step()")
        observations, step, ended = self.step_within_limit(actions)
        if not ended.any():
            return observations, step, ended, observations
        if self.action_space.layout is None:
            self.final_masks = self.action_masks()
        return self.reset(ended), step, ended, observations
