"""The spaces, infos and advice to a learner of the tasks of choosing members, over a batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sb3_uwsn.envs.base_core import METADATA, Core
from sb3_uwsn.envs.recommended import asks_for_flat_network, recommended_hyperparameters
from sb3_uwsn.envs.rewards import rewarded_step
from sb3_uwsn.envs.simulator import Simulator, Step
from sb3_uwsn.envs.stepping import OUTCOME
from sb3_uwsn.envs.user_observation import make_observer
from sb3_uwsn.envs.user_parts import UserParts
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.subsets import Subsets

SCALAR_INFO = ("energy", "head", "mock_distance", "accuracy_reward", "energy_reward", "calibration_reward")
_SCALARS = OUTCOME[[*SCALAR_INFO, "n_members"]]


class EnvCore(Core):
    """A batch of one of those ids, with the user's own parts."""

    scalar_info = SCALAR_INFO
    simulator: Simulator

    def __init__(
        self,
        env_id: str,
        resolved: Scenario,
        parts: UserParts,
        n_copies: int,
        n_threads: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(env_id, resolved, render_mode)
        self.parts = parts
        self.simulator = parts.simulator(self.scenario, n_copies, n_threads)
        self.observer = make_observer(self.scenario, self.simulator.observer.scale, parts.observation_fn)
        self.action_space: Subsets = self.observer.action_space
        self.observation_space = self.observer.observation_space
        self.model_metadata = self.observer.metadata | self.model_metadata
        self._step = rewarded_step(self.simulator, parts.reward_fn, self.observer)
        self.latest_features: np.ndarray | None = None

    @property
    def shows_masks(self) -> bool:
        return self.action_space.layout is not None

    def recommended_hyperparameters(self, n_copies: int, policy_kwargs: dict[str, Any]) -> dict[str, Any]:
        is_flat = not self.action_space.shares_weights or asks_for_flat_network(policy_kwargs)
        return recommended_hyperparameters(self.scenario, n_copies, self.parts.reward_fn is not None, is_flat)

    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        self.last_step = None
        return self._observe(self.simulator.reset(which))

    def step(self, actions: Sequence[int] | np.ndarray) -> tuple[np.ndarray, Step]:
        chosen = self.action_space.decode_rows(actions, self.simulator.n_copies)
        self.last_step = step = self._step(chosen)
        return self._observe(step.features), step

    def _observe(self, features: np.ndarray) -> np.ndarray:
        self.latest_features = features
        return self.observer.observe(self.simulator.networks, features)

    def action_masks(self) -> np.ndarray:
        return self.observer.masks(self.simulator.networks)

    def infos(self, step: Step) -> list[dict[str, Any]]:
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
        """Rows of members are padded with -1, and their bearings with NaN."""
        members = step.members
        arrays = self._positions(step.outcomes) | {
            "members": members["node"],
            "bearings": members["azimuth"],
            "bearing_variances": members["azimuth_variance"],
        }
        if self.scenario.dimensions == 3:
            arrays["elevations"] = members["elevation"]
        return arrays

    def _make_renderer(self) -> Any:
        from sb3_uwsn.envs.rendering import Renderer

        return Renderer(window=self.render_mode == "human", fps=METADATA["render_fps"])
