"""The Gymnasium environment: a batch of one."""

from typing import Any

import gymnasium as gym
import numpy as np

from sb3_uwsn.envs.base_core import METADATA, Core
from sb3_uwsn.envs.cores import make_core
from sb3_uwsn.envs.rewards import RewardFunction
from sb3_uwsn.envs.user_observation import ObservationFunction
from sb3_uwsn.scenario.presets import DEFAULT_ID, ScenarioLike


class UWSNEnv(gym.Env[np.ndarray, Any]):
    """An underwater sensor network tracks a target from bearings. Each step, choose which nodes wake.

    **Actions.** A :class:`~sb3_uwsn.subsets.SubsetSpace` over the places of the candidate list, loudest first:
    ``Discrete(120)`` for 3 of 10, with ``action_space.encode`` and ``decode``. When fewer nodes qualify, the last
    places are empty, and ``action_masks()`` marks the actions that waste none. An invalid action is no error: its
    empty places wake nobody and cost nothing. A number outside the space raises ``ValueError``. Past 100,000 subsets
    it is a :class:`~sb3_uwsn.subsets.MemberListSpace`, whose action lists the places.

    **Observations.** A flat ``Box`` with a row for each place and a context (see :mod:`sb3_uwsn.envs.features`), or
    for ``UWSNTrackPaper-v0`` the score psi of each action and the time. None depends on the truth.

    **Rewards.** A constant, plus ``accuracy_reward`` (minus the posterior's spread), plus ``energy_reward`` (minus
    the members' priced energy). Both are in units of DP's means, and the constant makes DP score about zero.
    ``UWSNFaulty-v0`` adds ``calibration_reward``, for what the step taught the tracker about compass biases.

    **Start.** A fresh layout and a fresh target. A seed fixes them, and every node's noise, whatever the actions.

    **End.** ``terminated`` after the last pass (the time left is observed) or at the scenario's ``ends_at``.
    ``truncated`` if the passes run out before that event.

    **Info.** ``true_position`` and ``estimated_position`` (m), ``position_covariance``, ``energy`` (J spent by all
    nodes in the step), ``members`` and ``head`` (node indices, -1 for no head), ``bearings`` and
    ``bearing_variances`` (rad and rad² for each member, NaN where no report arrived), ``elevations`` in 3-D,
    ``mock_distance``, and the reward's terms.

    ``UWSNWatch-v0`` and ``UWSNTraffic-v0`` have other actions, observations, rewards and infos: see
    :mod:`sb3_uwsn.envs.watch` and :mod:`sb3_uwsn.envs.traffic`.

    :param env_id: The id whose preset the scenario overrides.
    :param scenario: A :class:`~sb3_uwsn.Scenario`, a dict of settings, a YAML path, or an example's name.
    :param reward_fn: A reward of your own: ``reward_fn(state, outcome) -> float``.
    :param render_mode: ``"rgb_array"`` or ``"human"``.
    :param observation_fn: An observation of your own: ``observation_fn(state) -> array``. A flat array is the whole
        observation. A 2-D one, with a row for each candidate or for each node, adds columns to the candidates' rows.
    :param settings: Fields of the scenario, which override all the rest.
    """

    metadata = METADATA
    action_space: Any  # a space of subsets, or the watch's TeamSpace

    def __init__(
        self,
        env_id: str = DEFAULT_ID,
        scenario: ScenarioLike = None,
        reward_fn: RewardFunction | None = None,
        render_mode: str | None = None,
        observation_fn: ObservationFunction | None = None,
        **settings: Any,
    ) -> None:
        self.use_core(make_core(1, env_id, scenario, reward_fn, render_mode, observation_fn=observation_fn, **settings))

    def use_core(self, core: Core) -> None:
        """Become the interface to this batch of one. ``compare`` does so to play through an env's wrappers."""
        self.core = core
        self.scenario = core.scenario
        self.render_mode = core.render_mode
        self.observation_space = core.observation_space
        self.action_space = core.action_space
        self.recommended_hyperparameters = core.recommended_hyperparameters(1, {})
        self.model_metadata = core.model_metadata
        self._running = False

    @property
    def state(self) -> Any:
        """What the network knows now, before the next action: a ``NetworkState``, or its task's own kind."""
        return self.core.simulator.state()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.core.simulator.seed([seed])
        observation = self.core.reset()[0]
        self._running = True
        if self.render_mode == "human":
            self.render()
        return observation, {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise gym.error.ResetNeeded("no episode is running: call reset()")
        observations, step = self.core.step(action)
        outcomes = step.outcomes
        terminated = outcomes["terminated"].item()
        truncated = outcomes["truncated"].item()
        self._running = not (terminated or truncated)
        if self.render_mode == "human":
            self.render()
        return observations[0], outcomes["reward"].item(), terminated, truncated, self.core.infos(step)[0]

    def action_masks(self) -> np.ndarray:
        """Which actions are valid now."""
        return self.core.action_masks()[0]

    def recommended_hyperparameters_for(self, n_copies: int, policy_kwargs: dict[str, Any]) -> dict[str, Any]:
        """Arguments for ``D3QNPER``, given the number of copies and the user's arguments for its policy."""
        return self.core.recommended_hyperparameters(n_copies, policy_kwargs)

    def render(self) -> Any:
        return self.core.render()

    def close(self) -> None:
        self.core.close()
