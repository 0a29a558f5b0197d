"""The posterior Cramér-Rao bound of a schedule. It reads the truth, so it serves evaluation only.

The recursion of Tichavský, Muravchik and Nehorai (1998) is run along the true track, in covariance form, with each
report's true variance::

    P <- (P^-1 + sum over reports of h h' / variance)^-1,    then    P <- F P F' + Q

It holds for a tracker that knows the cue and the bearings. Biases and the turn rate are taken as known, outliers as
sound bearings, and nodes as lying where they are charted, all of which can only help the tracker.
"""

import math

import numpy as np

from sb3_uwsn.envs.simulator import Step
from sb3_uwsn.evaluation.diagnosis import LOST_SHARE_OF_RANGE
from sb3_uwsn.jit import Record, as_record, inner, kernel, scratch
from sb3_uwsn.models.slots import propagation, sensor
from sb3_uwsn.physics.geometry import AT_ONCE, line_of_sight
from sb3_uwsn.physics.motion import VX, VY, VZ, Target, X, Y, Z
from sb3_uwsn.physics.symmetric import Vector
from sb3_uwsn.scenario.physics import physics_fields
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.tracking.angles import across
from sb3_uwsn.tracking.linearisation import in_rows, linearise_at, propagate
from sb3_uwsn.tracking.state import put_target


def why_no_bound(scenario: Scenario) -> str | None:
    """What in the scenario breaks the bound's assumptions, or None if it holds. Nothing else decides this."""
    if scenario.tracks is not None:
        return "real tracks follow no known model of motion"
    if scenario.models.motion is not None or scenario.models.sensor is not None:
        return "it is derived for the built-in motion and sensor"
    if scenario.sea.carries_nodes:
        return "it is derived for nodes that stay where they are"
    if scenario.filter.start != "cue":
        return "a track without a cue starts from the levels, which the bound does not count"
    if math.sqrt(scenario.dimensions) * scenario.filter.cue_position_sd > LOST_SHARE_OF_RANGE * scenario.sensor.range:
        return "the cue says less than the levels do, which the bound does not count"
    if scenario.sizes[0] < 2:
        return "the scatter of a lone member's bearings says something of the range, which the bound does not count"
    return None


class Bound:
    """The bound in each copy of a batch, from step to step.

    :param lost_distance: The error at which a track is lost, m. Once the bound itself is that wide, the levels may
        say more than the bearings have, and a restart reads them. The rest of that pass then counts as zero, which
        keeps the bound true.
    """

    def __init__(self, scenario: Scenario, n_copies: int, lost_distance: float) -> None:
        self._physics = as_record(**physics_fields(scenario), lost_variance=lost_distance**2)
        deviations = np.empty(VZ + 1)
        deviations[[X, Y, Z]] = scenario.filter.cue_position_sd
        deviations[[VX, VY]] = scenario.filter.cue_velocity_sd
        deviations[VZ] = scenario.target.dive_speed
        self._cue = np.diag(deviations[: 2 * scenario.dimensions] ** 2)
        self._covariances = np.zeros((n_copies, *self._cue.shape))
        self._counts = np.zeros(n_copies, bool)
        self._holds = why_no_bound(scenario) is None

    def advance(self, truths: np.ndarray, nodes: np.ndarray, step: Step) -> np.ndarray:
        """Take in one step's reports, and return each copy's least mean squared position error in m², or NaN.

        :param truths: The worlds' truth before the step.
        :param nodes: (batch, n_nodes) the worlds' nodes.
        """
        if not self._holds:
            return np.full(len(truths), np.nan)
        starting = step.outcomes["step"] == 0
        self._covariances[starting] = self._cue
        self._counts[starting] = True
        return _advance(self._physics, truths, nodes, step.outcomes, step.members, self._covariances, self._counts)


@kernel
def _advance(
    records: np.ndarray,
    truths: np.ndarray,
    nodes: np.ndarray,
    outcomes: np.ndarray,
    members: np.ndarray,
    covariances: np.ndarray,
    counts: np.ndarray,
) -> np.ndarray:
    physics = records[0]
    least = np.zeros(len(covariances))
    for b in range(len(covariances)):
        covariance = covariances[b]
        if _position_variance(covariance) > physics.lost_variance:
            counts[b] = False
        if not counts[b]:
            continue
        truth = truths[b]
        target = Target(truth.east, truth.north, truth.depth, truth.vx, truth.vy, truth.vz, truth.turn_rate)
        for m in range(outcomes[b].n_members):
            if math.isfinite(members[b, m].azimuth):
                _take_report(physics, covariance, target, truth.source_level, nodes[b, members[b, m].node])
        least[b] = _position_variance(covariance)
        _predict(physics, covariance, target)
    return least


@inner
def _position_variance(covariance: np.ndarray) -> float:
    horizontal = covariance[X, X] + covariance[Y, Y]
    return horizontal + covariance[Z, Z] if len(covariance) > Z else horizontal


@inner
def _take_report(physics: Record, covariance: np.ndarray, target: Target, source_level: float, node: Record) -> None:
    """Each angle measures the position along a unit vector across the line of sight, to its error times the range."""
    line = line_of_sight(target, node.east, node.north, node.depth, AT_ONCE)
    snr = source_level - propagation(physics).loss(line) - physics.noise_level
    variance = sensor(physics).bearing_variance(line, snr) * line.slant**2
    for which in range(physics.dimensions - 1):
        _update(covariance, across(line, which == 1), variance)


@inner
def _update(covariance: np.ndarray, gradient: Vector, variance: float) -> None:
    """``P <- P - P h h' P / (h' P h + variance)``, for the gradient ``h``."""
    east, north, down = gradient
    n = len(covariance)
    cross = scratch(1, n)[0]
    for i in range(n):
        cross[i] = covariance[i, X] * east + covariance[i, Y] * north
        if n > Z:
            cross[i] += covariance[i, Z] * down
    innovation_variance = variance + cross[X] * east + cross[Y] * north
    if n > Z:
        innovation_variance += cross[Z] * down
    for i in range(n):
        for j in range(n):
            covariance[i, j] -= cross[i] * cross[j] / innovation_variance


@inner
def _predict(physics: Record, covariance: np.ndarray, target: Target) -> None:
    """``P <- F P F' + Q`` at the true state. The turn rate is known, so its row and column are left out."""
    n = physics.n_motion
    linear = in_rows(scratch(2 * n + 1, n))
    state = scratch(1, n)[0]
    put_target(physics, target, state)
    linearise_at(physics, state, 0.0, physics.step_time, linear)
    propagate(covariance, len(covariance), len(covariance), linear)
