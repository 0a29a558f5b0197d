"""The rewards that replace the simulator's own: the paper's, and a user's."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sb3_uwsn.envs.batch_functions import is_batched
from sb3_uwsn.envs.observation import Observer
from sb3_uwsn.envs.simulator import Simulator, Step
from sb3_uwsn.errors import InputError
from sb3_uwsn.jit import as_record, kernel, record
from sb3_uwsn.network.state import NetworkState, StateBatch
from sb3_uwsn.planning.paper import psi

DISTANCE_GOAL = 0.8
ENERGY_GOAL = 0.23
DISTANCE_WEIGHT = 1500.0
ENERGY_WEIGHT = 2000.0
"""Table 1 of the paper."""


class Outcome(NamedTuple):
    """What the network knows once it has acted. It holds nothing of the truth.

    For a batched reward each field has a leading axis of copies. Rows of members are padded with -1, and their
    bearings with NaN.
    """

    members: np.ndarray
    """The nodes that woke."""
    estimate: np.ndarray
    """The updated position, m."""
    covariance: np.ndarray
    """Its covariance, m²."""
    energy: Any
    """Spent by all nodes in this step, J."""
    mock_distance: Any
    """The Mahalanobis distance of eq. (8)."""
    bearings: np.ndarray
    """Each member's, in rad clockwise from north; NaN where no report arrived."""
    bearing_variances: np.ndarray
    """Theirs, rad²."""


RewardFunction = Callable[[Any, Outcome], Any]
"""A user's reward, from the state before the action and what came of it."""


_PASS_TOTALS = record(distance=float, n_reported=np.int64, energy=float)


class PaperReward:
    """Eqs. (7)-(10): psi at each step, and the settlement at the last step of a pass.

    The mock-data distance and the energy are scaled so that DP scores the paper's goals on average.

    :param observer: One that observes the simulator after every step. If it has scored the actions, that serves.
    """

    def __init__(self, simulator: Simulator, observer: Observer | None) -> None:
        self._simulator = simulator
        self._observer = observer
        self._copies = np.arange(simulator.n_copies)
        self._totals = np.zeros(simulator.n_copies, _PASS_TOTALS)
        scenario = simulator.scenario
        scale = simulator.observer.scale
        self._terms = as_record(
            n_steps=scenario.n_steps,
            usual_distance=scale.mock_distance,
            usual_energy=scenario.n_steps * scale.step_energy,
            settlement_scale=float(scenario.reward.settlement_scale),
        )

    def step(self, chosen: np.ndarray) -> Step:
        """Step the simulator, and rewrite the rewards."""
        running = self._simulator.running
        scores = self._psi_of(chosen)
        step = self._simulator.step(chosen)
        _pay(self._terms, scores, running, self._totals, step.outcomes)
        return step

    def _psi_of(self, chosen: np.ndarray) -> np.ndarray:
        if (observer := self._observer) and observer.latest_psi is not None:
            return observer.latest_psi[self._copies, observer.action_space.encode_rows(chosen)]
        return psi(self._simulator.networks, chosen[:, None].copy(), *self._simulator.observer.sizes).ravel()


@kernel
def _pay(
    records: np.ndarray, scores: np.ndarray, running: np.ndarray, totals: np.ndarray, outcomes: np.ndarray
) -> None:
    terms = records[0]
    for b in range(len(outcomes)):
        outcome = outcomes[b]
        total = totals[b]
        if not running[b]:
            continue
        if outcome.step == 0:
            total.distance = total.energy = 0.0
            total.n_reported = 0
        total.distance += outcome.mock_distance
        total.n_reported += outcome.n_reports > 0
        total.energy += outcome.energy
        outcome.reward = scores[b]
        if outcome.step == terms.n_steps - 1:
            distance = total.distance / total.n_reported / terms.usual_distance if total.n_reported else 1.0
            settlement = DISTANCE_WEIGHT * DISTANCE_GOAL * (1 - distance)
            settlement += ENERGY_WEIGHT * ENERGY_GOAL * (1 - total.energy / terms.usual_energy)
            outcome.reward = settlement * terms.settlement_scale


class CustomReward:
    """A user's function. It is called for each running copy or, if it is batched, once for them all."""

    def __init__(self, simulator: Simulator, function: RewardFunction) -> None:
        if not callable(function):
            raise TypeError(f"reward_fn should be a function of (state, outcome), got {function!r}")
        self._simulator = simulator
        self._function = function

    def step(self, chosen: np.ndarray) -> Step:
        """Step the simulator, and rewrite the rewards."""
        running = np.flatnonzero(self._simulator.running)
        if not len(running):
            return self._simulator.step(chosen)
        return (self._step_all if is_batched(self._function) else self._step_each)(chosen, running)

    def _step_all(self, chosen: np.ndarray, running: np.ndarray) -> Step:
        states = StateBatch(self._simulator.networks.rows(running))
        step = self._simulator.step(chosen)
        step.outcomes["reward"][running] = _finite_rewards(
            self._function(states, self._outcomes(step, running)), states
        )
        return step

    def _step_each(self, chosen: np.ndarray, running: np.ndarray) -> Step:
        states = [self._simulator.state(b) for b in running.tolist()]
        step = self._simulator.step(chosen)
        rewards = []
        rows = zip(states, step.outcomes["n_members"][running].tolist(), *self._outcomes(step, running), strict=False)
        for state, n, members, estimate, covariance, energy, distance, bearings, variances in rows:
            own = Outcome(
                members[:n], estimate, covariance, float(energy), float(distance), bearings[:n], variances[:n]
            )
            rewards.append(_finite_reward(self._function(state, own), state))
        step.outcomes["reward"][running] = rewards
        return step

    def _outcomes(self, step: Step, running: np.ndarray) -> Outcome:
        """Those of a batch. Indexing by an array makes copies, where views would lead to the truth."""
        d = self._simulator.scenario.dimensions
        return Outcome(
            members=step.members["node"][running],
            estimate=step.outcomes["estimated_position"][running, :d],
            covariance=step.outcomes["position_covariance"][running, :d, :d],
            energy=step.outcomes["energy"][running],
            mock_distance=step.outcomes["mock_distance"][running],
            bearings=step.members["azimuth"][running],
            bearing_variances=step.members["azimuth_variance"][running],
        )


def _finite_reward(returned: Any, state: NetworkState) -> float:
    try:
        reward = float(returned)
    except (TypeError, ValueError):
        reward = math.nan
    if not math.isfinite(reward):
        raise InputError(f"reward_fn returned {returned!s:.60} at step {state.step}; it should be finite")
    return reward


def _finite_rewards(returned: Any, states: StateBatch) -> np.ndarray:
    rewards = np.asarray(returned)
    if rewards.shape != (len(states),) or rewards.dtype.kind not in "fiub" or not np.isfinite(rewards).all():
        raise InputError(
            f"a batched reward_fn should return a finite number for each of {len(states)} copies; "
            f"it returned the shape {rewards.shape}: {returned!s:.60}"
        )
    return rewards


def rewarded_step(
    simulator: Simulator, reward_fn: RewardFunction | None = None, observer: Observer | None = None
) -> Callable[[np.ndarray], Step]:
    """The simulator's ``step``, with the reward that the user or else the scenario asks for."""
    if reward_fn is not None:
        return CustomReward(simulator, reward_fn).step
    return PaperReward(simulator, observer).step if simulator.scenario.reward.kind == "paper" else simulator.step
