"""The rewards that replace the simulator's own: the paper's, and a user's."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sb3_uwsn.envs.simulator import Simulator, Step
from sb3_uwsn.errors import InputError
from sb3_uwsn.network.state import NetworkState
from sb3_uwsn.planning.objective import losses

DISTANCE_GOAL = 0.8
ENERGY_GOAL = 0.23
DISTANCE_WEIGHT = 1500.0
ENERGY_WEIGHT = 2000.0
"""Table 1 of the paper."""


class Outcome(NamedTuple):
    """What the network knows once it has acted. It holds nothing of the truth."""

    members: np.ndarray
    """The nodes that woke."""
    estimate: np.ndarray
    """The updated position, m."""
    covariance: np.ndarray
    """Its covariance, m²."""
    energy: float
    """Spent by all nodes in this step, J."""
    mock_distance: float
    """The Mahalanobis distance of eq. (8)."""
    bearings: np.ndarray
    """Each member's, in rad clockwise from north; NaN where no report arrived."""
    bearing_variances: np.ndarray
    """Theirs, rad²."""


RewardFunction = Callable[[NetworkState, Outcome], float]
"""A user's reward, from the state before the action and what came of it."""


class PaperReward:
    """Eqs. (7)-(10): psi at each step, and the settlement at the last step of a pass.

    The mock-data distance and the energy are scaled so that DP scores the paper's goals on average.
    """

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        self._totals = np.zeros((3, simulator.n_copies))  # in this pass: distance, steps with reports, energy

    def step(self, chosen: np.ndarray) -> Step:
        """Step the simulator, and rewrite the rewards."""
        simulator = self._simulator
        observer = simulator.observer
        running = simulator.running
        scale = observer.scale
        n_steps = simulator.scenario.n_steps
        psi = -losses(observer.paper_objective(observer.pose(simulator.networks)), chosen[:, None].copy())[:, 0]
        step = simulator.step(chosen)
        outcomes = step.outcomes
        self._totals[:, outcomes["step"] == 0] = 0
        self._totals += (outcomes["mock_distance"], outcomes["n_reports"] > 0, outcomes["energy"])
        distance, n_reported, energy = self._totals
        distance = np.where(n_reported > 0, distance / np.maximum(n_reported, 1) / scale.mock_distance, 1.0)
        settlement = DISTANCE_WEIGHT * DISTANCE_GOAL * (1 - distance)
        settlement += ENERGY_WEIGHT * ENERGY_GOAL * (1 - energy / (n_steps * scale.step_energy))
        settlement *= simulator.scenario.reward.settlement_scale
        outcomes["reward"] = np.where(outcomes["step"] == n_steps - 1, settlement, psi) * running
        return step


class CustomReward:
    """A user's function, called once for each running copy."""

    def __init__(self, simulator: Simulator, function: RewardFunction) -> None:
        if not callable(function):
            raise TypeError(f"reward_fn should be a function of (state, outcome), got {function!r}")
        self._simulator = simulator
        self._function = function

    def step(self, chosen: np.ndarray) -> Step:
        """Step the simulator, and rewrite the rewards."""
        simulator = self._simulator
        d = simulator.scenario.dimensions
        states = {b: simulator.state(b) for b in np.flatnonzero(simulator.running).tolist()}
        step = simulator.step(chosen)
        for b, state in states.items():
            row = step.outcomes[b]
            members = step.members[b, : row["n_members"]]
            outcome = Outcome(  # of copies, since views lead to the truth
                members=members["node"].copy(),
                estimate=row["estimated_position"][:d].copy(),
                covariance=row["position_covariance"][:d, :d].copy(),
                energy=float(row["energy"]),
                mock_distance=float(row["mock_distance"]),
                bearings=members["azimuth"].copy(),
                bearing_variances=members["azimuth_variance"].copy(),
            )
            row["reward"] = _finite_reward(self._function(state, outcome), state)
        return step


def _finite_reward(returned: Any, state: NetworkState) -> float:
    try:
        reward = float(returned)
    except (TypeError, ValueError):
        reward = math.nan
    if not math.isfinite(reward):
        raise InputError(f"reward_fn returned {returned!s:.60} at step {state.step}; it should be finite")
    return reward


def rewarded_step(simulator: Simulator, reward_fn: RewardFunction | None = None) -> Callable[[np.ndarray], Step]:
    """The simulator's ``step``, with the reward that the user or else the scenario asks for."""
    if reward_fn is not None:
        return CustomReward(simulator, reward_fn).step
    return PaperReward(simulator).step if simulator.scenario.reward.kind == "paper" else simulator.step
