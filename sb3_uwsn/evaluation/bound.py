"""The posterior Cramér-Rao bound of a schedule. It reads the truth, so it serves evaluation only.

The recursion of Tichavský, Muravchik and Nehorai (1998) is run along the true track, in covariance form, with each
report's true variance::

    P <- (P^-1 + sum over reports of h h' / variance)^-1,    then    P <- F P F' + Q

It holds for a tracker that knows the cue and the bearings. Biases and the turn rate are taken as known, outliers as
sound bearings, and nodes as lying where they are charted, all of which can only help the tracker.
"""

import math
from typing import NamedTuple

import numpy as np

from sb3_uwsn.envs.simulator import Step
from sb3_uwsn.evaluation.diagnosis import LOST_SHARE_OF_RANGE
from sb3_uwsn.jit import Record, inner, kernel
from sb3_uwsn.physics.acoustics import ambient_noise, bearing_variance, thorp_absorption, transmission_loss
from sb3_uwsn.physics.motion import VX, VY, VZ, X, Y, Z, turn
from sb3_uwsn.scenario.settings import Scenario


def why_no_bound(scenario: Scenario) -> str | None:
    """What in the scenario breaks the bound's assumptions, or None if it holds. Nothing else decides this."""
    if scenario.tracks is not None:
        return "real tracks follow no known model of motion"
    if scenario.filter.start != "cue":
        return "a track without a cue starts from the levels, which the bound does not count"
    if math.sqrt(scenario.dimensions) * scenario.filter.cue_position_sd > LOST_SHARE_OF_RANGE * scenario.sensor.range:
        return "the cue says less than the levels do, which the bound does not count"
    if scenario.sizes[0] < 2:
        return "the scatter of a lone member's bearings says something of the range, which the bound does not count"
    return None


class Physics(NamedTuple):
    """What the bound needs of the scenario, in SI units, radians and dB."""

    step_time: float
    process_noise: float
    dive_noise: float
    spreading: float
    absorption: float
    noise_level: float
    floor_variance: float
    noise_variance: float
    lost_variance: float


class Bound:
    """The bound in each copy of a batch, from step to step.

    :param lost_distance: The error at which a track is lost, m. Once the bound itself is that wide, the levels may
        say more than the bearings have, and a restart reads them. The rest of that pass then counts as zero, which
        keeps the bound true.
    """

    def __init__(self, scenario: Scenario, n_copies: int, lost_distance: float) -> None:
        sensor = scenario.sensor
        noise_density = ambient_noise(sensor.frequency, scenario.sea.shipping, scenario.sea.wind)
        self._physics = Physics(
            step_time=scenario.step_time,
            process_noise=scenario.target.process_noise,
            dive_noise=scenario.target.dive_noise,
            spreading=scenario.sea.spreading,
            absorption=thorp_absorption(sensor.frequency),
            noise_level=noise_density + 10 * math.log10(sensor.bandwidth) - sensor.directivity_db,
            floor_variance=math.radians(sensor.bearing_floor_deg) ** 2,
            noise_variance=math.radians(sensor.bearing_noise_deg) ** 2,
            lost_variance=lost_distance**2,
        )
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
    physics: Physics,
    truths: np.ndarray,
    nodes: np.ndarray,
    outcomes: np.ndarray,
    members: np.ndarray,
    covariances: np.ndarray,
    counts: np.ndarray,
) -> np.ndarray:
    least = np.zeros(len(covariances))
    scratch = np.empty(covariances.shape[1])
    for b in range(len(covariances)):
        covariance = covariances[b]
        if _position_variance(covariance) > physics.lost_variance:
            counts[b] = False
        if not counts[b]:
            continue
        for m in range(outcomes[b].n_members):
            if math.isfinite(members[b, m].azimuth):
                _take_report(physics, covariance, truths[b], nodes[b, members[b, m].node], scratch)
        least[b] = _position_variance(covariance)
        _predict(physics, covariance, truths[b].turn_rate)
    return least


@inner
def _position_variance(covariance: np.ndarray) -> float:
    horizontal = covariance[X, X] + covariance[Y, Y]
    return horizontal + covariance[Z, Z] if len(covariance) > Z else horizontal


@inner
def _take_report(physics: Physics, covariance: np.ndarray, truth: Record, node: Record, scratch: np.ndarray) -> None:
    """Each angle measures the position along a unit vector across the line of sight, to its error times the range."""
    east = truth.east - node.east
    north = truth.north - node.north
    down = truth.depth - node.depth
    flat = max(math.hypot(east, north), 1e-9)
    slant = math.hypot(flat, down)
    level = truth.source_level - transmission_loss(slant, physics.spreading, physics.absorption)
    variance = bearing_variance(physics, level) * slant**2
    _update(covariance, north / flat, -east / flat, 0.0, variance, scratch)
    if len(covariance) > Z:
        tilt = down / (flat * slant)
        _update(covariance, east * tilt, north * tilt, -flat / slant, variance, scratch)


@inner
def _update(covariance: np.ndarray, east: float, north: float, down: float, variance: float, cross: np.ndarray) -> None:
    """``P <- P - P h h' P / (h' P h + variance)``, where ``h`` is (east, north, down). ``cross`` receives ``P h``."""
    n = len(covariance)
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
def _predict(physics: Physics, covariance: np.ndarray, turn_rate: float) -> None:
    """``P <- F P F' + Q``, for a turn at a known rate and white acceleration."""
    dt = physics.step_time
    n = len(covariance)
    ahead, aside, cos, sin = turn(turn_rate, dt)
    for _ in range(2):  # F P F' is (F (F P)')'
        for j in range(n):
            vx = covariance[VX, j]
            vy = covariance[VY, j]
            covariance[X, j] += ahead * vx - aside * vy
            covariance[Y, j] += aside * vx + ahead * vy
            covariance[VX, j] = cos * vx - sin * vy
            covariance[VY, j] = sin * vx + cos * vy
            if n > Z:
                covariance[Z, j] += dt * covariance[VZ, j]
        for i in range(n):
            for j in range(i):
                covariance[i, j], covariance[j, i] = covariance[j, i], covariance[i, j]
    for position, velocity in ((X, VX), (Y, VY), (Z, VZ)):
        if position < n:
            density = physics.dive_noise if position == Z else physics.process_noise
            covariance[position, position] += density * dt**3 / 3
            covariance[position, velocity] += density * dt**2 / 2
            covariance[velocity, position] += density * dt**2 / 2
            covariance[velocity, velocity] += density * dt
