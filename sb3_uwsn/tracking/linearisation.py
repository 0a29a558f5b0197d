"""A motion part as a linear model. It is found by differences, so a part needs no Jacobian and no noise matrix."""

import math
from typing import NamedTuple

import numpy as np

from sb3_uwsn.jit import Record, inner, scratch
from sb3_uwsn.models.slots import motion
from sb3_uwsn.physics.motion import N_DRAWS, Noise
from sb3_uwsn.tracking.state import as_target, put_target

REACH = math.sqrt(3)
"""Differences are taken this many standard deviations from the mean, which matches a Gaussian's fourth moment."""

NO_DRAW = -1
FLAT_STATES = 4


class LinearMotion(NamedTuple):
    """The motion of a state ``x`` as ``centre + F (x - mean) + noise``."""

    centre: np.ndarray  # (n,)
    slopes: np.ndarray  # (n, n) the transpose of F
    added: np.ndarray  # (n, n) the noise's covariance Q; zeros before it is written


@inner
def in_rows(work: np.ndarray) -> LinearMotion:
    """A linear motion that lives in a matrix (2 n + 1, n) of zeros."""
    n = work.shape[1]
    return LinearMotion(centre=work[2 * n], slopes=work[:n], added=work[n : 2 * n])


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
def _move(model: Record, state: np.ndarray, time: float, dt: float, draw: int) -> None:
    """Apply the motion to a vector of motion states, in place."""
    put_target(model, motion(model).move(as_target(model, state), time, dt, _only(draw)), state)


@inner
def _copy(source: np.ndarray, point: np.ndarray) -> None:
    for s in range(len(point)):
        point[s] = source[s]


@inner
def _add_square(matrix: np.ndarray, vector: np.ndarray, weight: float) -> None:
    for s in range(len(vector)):
        if vector[s] != 0:
            for t in range(len(vector)):
                matrix[s, t] += weight * vector[s] * vector[t]


@inner
def square_root(covariance: np.ndarray, root: np.ndarray) -> None:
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
def _centre_and_noise(model: Record, mean: np.ndarray, time: float, dt: float, linear: LinearMotion) -> None:
    """Write where the mean goes, and the covariance that the draws add to it."""
    centre = linear.centre
    _copy(mean, centre)
    _move(model, centre, time, dt, NO_DRAW)
    effect = linear.slopes[0]
    for draw in range(N_DRAWS):
        _copy(mean, effect)
        _move(model, effect, time, dt, draw)
        for s in range(len(effect)):
            effect[s] -= centre[s]
        _add_square(linear.added, effect, 1.0)


@inner
def linearise_at(model: Record, mean: np.ndarray, time: float, dt: float, linear: LinearMotion) -> None:
    """Take the slopes over one unit of each state, which is exact where the motion is linear."""
    _centre_and_noise(model, mean, time, dt, linear)
    for i in range(len(linear.slopes)):
        row = linear.slopes[i]
        _copy(mean, row)
        row[i] += 1
        _move(model, row, time, dt, NO_DRAW)
        for s in range(len(row)):
            row[s] -= linear.centre[s]


@inner
def linearise_over(
    model: Record, mean: np.ndarray, covariance: np.ndarray, time: float, dt: float, linear: LinearMotion
) -> None:
    """Fit the slopes over the state's spread, and allow for the motion's curvature there.

    With ``H_ij`` the second differences along the spread's directions, the mean gains ``sum H_ii / 2`` and the
    covariance ``sum H_ij H_ij' / 2`` over all i and j (a second-order divided-difference filter). In a turn, the cross
    terms are the error of the speed times that of the turn rate.
    """
    _centre_and_noise(model, mean, time, dt, linear)
    centre, slopes, added = linear
    n = len(centre)
    work = scratch(2 * n + 3, n)
    root = work[:n]
    curvatures = work[n : 2 * n]  # H_ii
    forward = work[2 * n]
    backward = work[2 * n + 1]
    shift = work[2 * n + 2]
    square_root(covariance, root)
    for i in range(n):
        for j in range(i, -1, -1):
            for s in range(n):
                step = REACH * (root[i, s] + (root[j, s] if j != i else 0.0))
                forward[s] = mean[s] + step
                backward[s] = mean[s] - step
            _move(model, forward, time, dt, NO_DRAW)
            _move(model, backward, time, dt, NO_DRAW)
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
def _transform(vector: np.ndarray, n: int, linear: LinearMotion) -> None:
    """Multiply the first ``n`` states of a vector by ``F``, in place."""
    result = scratch(1, n)[0]
    for i in range(n):
        for s in range(n):
            result[s] += linear.slopes[i, s] * vector[i]
    for s in range(n):
        vector[s] = result[s]


@inner
def propagate(covariance: np.ndarray, n_moving: int, n_states: int, linear: LinearMotion) -> None:
    """``P <- F P F' + Q`` over ``n_states``, of which all but the first ``n_moving`` stay as they are."""
    if n_moving == FLAT_STATES:  # the usual size as a constant, which lets the compiler unroll the loops
        _propagate(covariance, FLAT_STATES, n_states, linear)
    else:
        _propagate(covariance, n_moving, n_states, linear)


@inner
def _propagate(covariance: np.ndarray, n_moving: int, n_states: int, linear: LinearMotion) -> None:
    for s in range(n_states):
        _transform(covariance[s], n_moving, linear)
    for s in range(n_moving):  # F P F' is ((P F')' F')', and symmetric
        for t in range(s + 1, n_moving):
            covariance[s, t], covariance[t, s] = covariance[t, s], covariance[s, t]
        for t in range(n_moving, n_states):
            covariance[s, t] = covariance[t, s]
    for s in range(n_moving):
        _transform(covariance[s], n_moving, linear)
    for s in range(n_moving):
        for t in range(s + 1):
            covariance[s, t] = covariance[t, s] = covariance[s, t] + linear.added[s, t]
