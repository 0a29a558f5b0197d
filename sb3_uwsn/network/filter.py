"""The track's state, and its prediction through time."""

import math

import numpy as np

from sb3_uwsn.jit import Record, inner, scratch
from sb3_uwsn.network.memory import Networks
from sb3_uwsn.physics.motion import N_DRAWS, VX, VY, VZ, Noise, Target, X, Y, Z, move

BIAS, DRIFT_EAST, DRIFT_NORTH = range(3)
"""The nuisance states of one slot. The last two exist only where nodes drift."""

REACH = math.sqrt(3)
"""Differences are taken this many standard deviations from the mean, which matches a Gaussian's fourth moment."""

MAX_PARTS = 100
"""A long silence is predicted in at most this many parts."""

NO_DRAW = -1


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
    position_variances: tuple[float, float],
    velocity_variances: tuple[float, float],
) -> None:
    """Start the motion state afresh. Variances are (horizontal, vertical). What is known of the nodes stays."""
    model = net.model
    means = (position[0], position[1], velocity[0], velocity[1], position[2], 0.0)
    flat, depth = position_variances
    speed, dive = velocity_variances
    variances = (flat, flat, speed, speed, depth, dive)
    for state in range(model.n_motion):
        if state < 2 * model.dimensions:
            forget(net, state, means[state], variances[state])
        else:
            forget(net, state, 0.0, model.turn_variance)
    net.status.strikes = 0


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
def _only(draw: int) -> Noise:
    """Draws that are all zero but for one, which is 1."""
    return (
        1.0 * (draw == 0),
        1.0 * (draw == 1),
        1.0 * (draw == 2),
        1.0 * (draw == 3),
        1.0 * (draw == 4),
        1.0 * (draw == 5),
        1.0 * (draw == 6),
    )


@inner
def _move(model: Record, state: np.ndarray, dt: float, draw: int) -> None:
    """Apply the motion to a vector of motion states, in place."""
    spatial = model.dimensions == 3
    turn_state = 2 * model.dimensions
    turns = model.n_motion > turn_state
    depth, vz = (state[Z], state[VZ]) if spatial else (model.target_depth, 0.0)
    before = Target(state[X], state[Y], depth, state[VX], state[VY], vz, state[turn_state] if turns else 0.0)
    after = move(model, before, dt, _only(draw))
    state[X], state[Y] = after.east, after.north
    state[VX], state[VY] = after.vx, after.vy
    if spatial:
        state[Z] = after.depth
        state[VZ] = after.vz
    if turns:
        state[turn_state] = after.turn_rate


@inner
def _start_at_mean(net: Networks, point: np.ndarray) -> None:
    for s in range(len(point)):
        point[s] = net.mean[s]


@inner
def _add_square(matrix: np.ndarray, vector: np.ndarray, weight: float) -> None:
    for s in range(len(vector)):
        if vector[s] != 0:
            for t in range(len(vector)):
                matrix[s, t] += weight * vector[s] * vector[t]


@inner
def _square_root(covariance: np.ndarray, root: np.ndarray) -> None:
    """Cholesky's factor, a direction in each row. It bears a covariance that rounding has made singular."""
    for i in range(len(root)):
        for s in range(len(root)):
            left = covariance[i, s]
            for earlier in range(i):
                left -= root[earlier, i] * root[earlier, s]
            if s == i:
                root[i, s] = math.sqrt(max(left, 1e-12 * covariance[i, i], 1e-18))
            else:
                root[i, s] = left / root[i, i] if s > i else 0.0


@inner
def _probe(net: Networks, root: np.ndarray, i: int, j: int, reach: float, dt: float, point: np.ndarray) -> None:
    """Move the state that lies ``reach`` from the mean along direction ``i`` and, if it is another, along ``j``."""
    for s in range(len(point)):
        point[s] = net.mean[s] + reach * (root[i, s] + (root[j, s] if j != i else 0.0))
    _move(net.model, point, dt, NO_DRAW)


@inner
def _linearise_over_spread(net: Networks, dt: float, centre: np.ndarray, slopes: np.ndarray, added: np.ndarray) -> None:
    """Fit the slopes over the state's spread, and allow for the motion's curvature there.

    With ``H_ij`` the second differences along the spread's directions, the mean gains ``sum H_ii / 2`` and the
    covariance ``sum H_ij H_ij' / 2`` over all i and j (a second-order divided-difference filter). In a turn, the cross
    terms are the error of the speed times that of the turn rate.
    """
    n = len(centre)
    work = scratch(2 * n + 3, n)
    root = work[:n]
    curvatures = work[n : 2 * n]  # H_ii
    forward = work[2 * n]
    backward = work[2 * n + 1]
    shift = work[2 * n + 2]
    _square_root(net.covariance, root)
    for i in range(n):
        for j in range(i, -1, -1):
            _probe(net, root, i, j, REACH, dt, forward)
            _probe(net, root, i, j, -REACH, dt, backward)
            for s in range(n):
                second = (forward[s] + backward[s] - 2 * centre[s]) / REACH**2
                if j == i:
                    slopes[i, s] = (forward[s] - backward[s]) / (2 * REACH)
                    shift[s] += second / 2
                    forward[s] = curvatures[i, s] = second
                else:
                    forward[s] = (second - curvatures[i, s] - curvatures[j, s]) / 2
            _add_square(added, forward, 0.5 if j == i else 1.0)
    for i in range(n - 1, -1, -1):  # from slopes along the directions to slopes along the states
        centre[i] += shift[i]
        for s in range(n):
            for later in range(i + 1, n):
                slopes[i, s] -= root[i, later] * slopes[later, s]
            slopes[i, s] /= root[i, i]


@inner
def _linearise(net: Networks, dt: float, centre: np.ndarray, slopes: np.ndarray, added: np.ndarray) -> None:
    """Write the motion as ``centre + F (x - mean)`` plus noise. ``slopes`` gets ``F'``, ``added`` the noise's ``Q``."""
    model = net.model
    n = len(centre)
    _start_at_mean(net, centre)
    _move(model, centre, dt, NO_DRAW)
    effect = slopes[0]
    for draw in range(N_DRAWS):
        _start_at_mean(net, effect)
        _move(model, effect, dt, draw)
        for s in range(n):
            effect[s] -= centre[s]
        _add_square(added, effect, 1.0)
    if not model.is_linear:
        _linearise_over_spread(net, dt, centre, slopes, added)
        return
    for i in range(n):
        _start_at_mean(net, slopes[i])
        slopes[i, i] += 1
        _move(model, slopes[i], dt, NO_DRAW)
        for s in range(n):
            slopes[i, s] -= centre[s]


@inner
def _transform(vector: np.ndarray, slopes: np.ndarray, result: np.ndarray) -> None:
    """Multiply the motion states of a vector by ``F``, in place."""
    for s in range(len(result)):
        total = 0.0
        for i in range(len(result)):
            total += slopes[i, s] * vector[i]
        result[s] = total
    for s in range(len(result)):
        vector[s] = result[s]


@inner
def _predict_motion(net: Networks, dt: float) -> None:
    """``P <- F P F' + Q``, in which ``F`` leaves the nodes' states alone."""
    covariance = net.covariance
    n = net.model.n_motion
    work = scratch(2 * n + 1, n)
    slopes = work[:n]
    added = work[n : 2 * n]
    centre = work[2 * n]
    _linearise(net, dt, centre, slopes, added)
    for s in range(n):
        net.mean[s] = centre[s]
    for s in range(n_states(net)):
        _transform(covariance[s], slopes, centre)
    for s in range(n):  # F P F' is ((P F')' F')', and symmetric
        for t in range(s + 1, n_states(net)):
            covariance[s, t], covariance[t, s] = covariance[t, s], covariance[s, t] if t < n else covariance[t, s]
    for s in range(n):
        _transform(covariance[s], slopes, centre)
    for s in range(n):
        for t in range(s + 1):
            covariance[s, t] = covariance[t, s] = covariance[s, t] + added[s, t]


@inner
def predict(net: Networks, dt: float) -> None:
    """Move the track on by ``dt``. Unless the motion is linear, a long time is taken a step at a time."""
    model = net.model
    n_parts = 1 if model.is_linear else int(min(max(dt / model.step_time + 0.5, 1.0), MAX_PARTS))
    for _ in range(n_parts):
        _predict_motion(net, dt / n_parts)
    if model.drift_variance > 0:
        for slot in range(net.status.n_slots):
            for drift in (DRIFT_EAST, DRIFT_NORTH):
                _relax(net, first_state(model, slot) + drift, model.drift_variance, model.drift_time, dt)
