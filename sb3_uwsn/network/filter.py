"""The track's state, and its prediction through time."""

import math

import numpy as np

from sb3_uwsn.jit import Record, inner
from sb3_uwsn.network.memory import Networks
from sb3_uwsn.physics.motion import VX, VY, VZ, X, Y, Z, turn

BIAS, DRIFT_EAST, DRIFT_NORTH = range(3)
"""The nuisance states of one slot. The last two exist only where nodes drift."""


@inner
def n_states(net: Networks) -> int:
    """How many of the filter's states are in use."""
    return net.model.n_motion + net.status.n_slots * net.model.slot_size


@inner
def first_state(model: Record, slot: int) -> int:
    """Where a slot's nuisance states begin."""
    return model.n_motion + slot * model.slot_size


@inner
def target_depth(net: Networks) -> float:
    """The estimated depth in 3-D, and the known one in 2-D."""
    return net.mean[Z] if net.model.dimensions == 3 else net.model.target_depth


@inner
def position_variance(net: Networks) -> float:
    """The trace of the position's covariance, m²."""
    flat = net.covariance[X, X] + net.covariance[Y, Y]
    return flat + net.covariance[Z, Z] if net.model.dimensions == 3 else flat


@inner
def forget(net: Networks, state: int, mean: float, variance: float) -> None:
    """Give one state a fresh prior that is independent of the others."""
    for other in range(n_states(net)):
        net.covariance[state, other] = net.covariance[other, state] = 0.0
    net.mean[state], net.covariance[state, state] = mean, variance


@inner
def open_track(
    net: Networks,
    position: tuple[float, float, float],
    velocity: tuple[float, float],
    position_variance: float,
    depth_variance: float,
    velocity_variance: float,
) -> None:
    """Start the motion state afresh. What is known of the nodes stays."""
    model = net.model
    means = (position[0], position[1], velocity[0], velocity[1], position[2], 0.0)
    flat = (position_variance, position_variance, velocity_variance, velocity_variance)
    variances = (*flat, depth_variance, model.dive_variance)
    for state in range(model.n_motion):
        if state < 2 * model.dimensions:
            forget(net, state, means[state], variances[state])
        else:
            forget(net, state, 0.0, model.turn_variance)
    net.status.strikes = net.status.rejections = 0


@inner
def _add_acceleration(covariance: np.ndarray, position: int, velocity: int, density: float, dt: float) -> None:
    covariance[position, position] += density * dt**3 / 3
    covariance[position, velocity] += density * dt**2 / 2
    covariance[velocity, position] += density * dt**2 / 2
    covariance[velocity, velocity] += density * dt


@inner
def _relax(net: Networks, state: int, stationary_variance: float, correlation_time: float, dt: float) -> None:
    """Predict a state that wanders about zero (an Ornstein-Uhlenbeck process)."""
    kept = math.exp(-dt / correlation_time)
    net.mean[state] *= kept
    for other in range(n_states(net)):
        net.covariance[state, other] *= kept
        net.covariance[other, state] *= kept
    net.covariance[state, state] += stationary_variance * (1 - kept * kept)


@inner
def predict(net: Networks, dt: float) -> None:
    """Move the track on by ``dt``: constant velocity, or a coordinated turn where targets manoeuvre."""
    model, mean, covariance = net.model, net.mean, net.covariance
    turns, turn_state = model.turn_variance > 0, 2 * model.dimensions
    ahead, aside, cos, sin = turn(mean[turn_state] if turns else 0.0, dt)
    vx, vy = mean[VX], mean[VY]
    dx, dy = ahead * vx - aside * vy, aside * vx + ahead * vy
    mean[X], mean[Y], mean[VX], mean[VY] = mean[X] + dx, mean[Y] + dy, cos * vx - sin * vy, sin * vx + cos * vy
    if model.dimensions == 3:
        mean[Z] += dt * mean[VZ]

    n = n_states(net)
    for _ in range(2):  # F P F' is (F (F P)')'
        for j in range(n):
            vx, vy, rate = covariance[VX, j], covariance[VY, j], covariance[turn_state, j] if turns else 0.0
            covariance[X, j] += ahead * vx - aside * vy - dy * dt / 2 * rate
            covariance[Y, j] += aside * vx + ahead * vy + dx * dt / 2 * rate
            covariance[VX, j] = cos * vx - sin * vy - mean[VY] * dt * rate
            covariance[VY, j] = sin * vx + cos * vy + mean[VX] * dt * rate
            if model.dimensions == 3:
                covariance[Z, j] += dt * covariance[VZ, j]
        for i in range(model.n_motion):
            for j in range(i + 1, model.n_motion):
                covariance[i, j], covariance[j, i] = covariance[j, i], covariance[i, j]
        n = model.n_motion
    for i in range(model.n_motion):
        for j in range(i + 1, n_states(net)):
            covariance[j, i] = covariance[i, j]

    for position, velocity in ((X, VX), (Y, VY), (Z, VZ)):
        if position != Z or model.dimensions == 3:
            density = model.dive_noise if position == Z else model.process_noise
            _add_acceleration(covariance, position, velocity, density, dt)
    if turns:
        _relax(net, turn_state, model.turn_variance, model.turn_time, dt)
    if model.drift_variance > 0:
        for slot in range(net.status.n_slots):
            for drift in (DRIFT_EAST, DRIFT_NORTH):
                _relax(net, first_state(model, slot) + drift, model.drift_variance, model.drift_time, dt)
