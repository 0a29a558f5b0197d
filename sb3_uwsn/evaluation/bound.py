"""The posterior Cramér-Rao bound of a schedule. It reads the truth, so it serves evaluation only.

Tichavský's recursion is run along the true track, in covariance form, with each report's true variance::

    P <- (P^-1 + sum over reports of h h' / variance)^-1,    then    P <- F P F' + Q

Biases and the turn rate are taken as known, outliers as sound bearings, and nodes as lying where they are charted.
"""

import math

import numpy as np

from sb3_uwsn.jit import Record, inner, kernel
from sb3_uwsn.network.bearings import Sight, across
from sb3_uwsn.physics.acoustics import bearing_variance, transmission_loss
from sb3_uwsn.physics.motion import VX, VY, VZ, X, Y, Z, turn


@inner
def _start(model: Record, bound: np.ndarray) -> None:
    position = model.cue_position_variance if model.cued else model.field_variance
    velocity = model.cue_velocity_variance if model.cued else model.velocity_variance
    variances = (position, position, velocity, velocity, position, model.dive_variance)
    for i in range(len(bound)):
        for j in range(len(bound)):
            bound[i, j] = variances[i] if i == j else 0.0


@inner
def _measure(bound: np.ndarray, gradient: tuple[float, float, float], variance: float, shared: np.ndarray) -> None:
    spatial = len(bound) > Z
    for i in range(len(bound)):
        shared[i] = (
            bound[i, X] * gradient[0] + bound[i, Y] * gradient[1] + (bound[i, Z] * gradient[2] if spatial else 0)
        )
    variance += shared[X] * gradient[0] + shared[Y] * gradient[1] + (shared[Z] * gradient[2] if spatial else 0.0)
    for i in range(len(bound)):
        for j in range(len(bound)):
            bound[i, j] -= shared[i] * shared[j] / variance


@inner
def _move(model: Record, bound: np.ndarray, turn_rate: float) -> None:
    dt, n = model.step_time, len(bound)
    ahead, aside, cos, sin = turn(turn_rate, dt)
    for _ in range(2):  # F P F' is (F (F P)')'
        for j in range(n):
            vx, vy = bound[VX, j], bound[VY, j]
            bound[X, j] += ahead * vx - aside * vy
            bound[Y, j] += aside * vx + ahead * vy
            bound[VX, j], bound[VY, j] = cos * vx - sin * vy, sin * vx + cos * vy
            if n > Z:
                bound[Z, j] += dt * bound[VZ, j]
        for i in range(n):
            for j in range(i):
                bound[i, j], bound[j, i] = bound[j, i], bound[i, j]
    for position, velocity in ((X, VX), (Y, VY), (Z, VZ)):
        if position < n:
            added = dt * (model.dive_noise if position == Z else model.process_noise)
            bound[position, position] += added * dt * dt / 3
            bound[position, velocity] += added * dt / 2
            bound[velocity, position] += added * dt / 2
            bound[velocity, velocity] += added


@kernel
def advance_bounds(
    models: np.ndarray,
    truths: np.ndarray,
    nodes: np.ndarray,
    outcomes: np.ndarray,
    members: np.ndarray,
    bounds: np.ndarray,
) -> np.ndarray:
    """Take one step's reports into each copy's bound, and return the least mean squared position errors, m².

    :param truths: The worlds' truth before the step.
    :param bounds: (batch, 2 * dimensions, 2 * dimensions), kept by the caller from step to step.
    """
    model, least, shared = models[0], np.empty(len(bounds)), np.empty(bounds.shape[1])
    for b in range(len(bounds)):
        truth, bound = truths[b], bounds[b]
        if outcomes[b].step == 0:
            _start(model, bound)
        for m in range(outcomes[b].n_members):
            if math.isfinite(members[b, m].azimuth):
                node = nodes[b, members[b, m].node]
                east, north, down = truth.east - node.east, truth.north - node.north, truth.depth - node.depth
                flat = max(math.hypot(east, north), 1e-9)
                line = Sight(east, north, down, flat, math.hypot(flat, down), 0.0)
                level = truth.source_level - transmission_loss(line.slant, model.spreading, model.absorption)
                for angle in range(model.dimensions - 1):
                    _measure(bound, across(line, angle == 1), bearing_variance(model, level) * line.slant**2, shared)
        least[b] = bound[X, X] + bound[Y, Y] + (bound[Z, Z] if len(bound) > Z else 0.0)
        _move(model, bound, truth.turn_rate)
    return least
