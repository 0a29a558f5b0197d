"""The filter's models of the motion and of a bearing, as linear equations for a change of the unknowns."""

import math

import numpy as np

from sb3_uwsn.jit import Record, inner, kernel, record, scratch
from sb3_uwsn.physics.geometry import line_of_sight, wrap
from sb3_uwsn.physics.motion import VX, VY, X, Y
from sb3_uwsn.tracking.angles import across, cross_range_variance, curvature_variance
from sb3_uwsn.tracking.linearisation import in_rows, linearise_at, linearise_over, propagate, square_root
from sb3_uwsn.tracking.predictor import count_parts
from sb3_uwsn.tracking.state import as_target

LEAST_SLACK = 1e-6
"""In a step, a position may stray from its model by this share of the sensing range, and a velocity by a thousandth of
that each second. Without that, a model with no noise would give equations of infinite weight."""

SLOPED_STATES = [X, Y, VX, VY]
"""The states on which a bearing depends. The velocity counts where the sound's travel time does."""

SIGHT = record(
    residual=float,  # the measured azimuth less the predicted one, rad
    slopes=(float, len(SLOPED_STATES)),  # of the predicted one
    steepness=float,  # the azimuth's variance over the direction's
    curvature=float,  # the variance that the slopes miss, rad²
    range=float,  # m
)


@inner
def _start(model: Record, centre: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> None:
    """The prior of a target that may be anywhere in range of some nodes, as a track without a cue has it."""
    for s in range(len(mean)):
        mean[s] = 0.0
        covariance[s, s] = model.velocity_variance if s in (VX, VY) else model.turn_variance
    mean[X], mean[Y] = centre[X], centre[Y]
    covariance[X, X] = covariance[Y, Y] = model.sensing_range**2 / 4


@inner
def _predict(
    model: Record, time: float, dt: float, mean: np.ndarray, covariance: np.ndarray, slopes: np.ndarray
) -> None:
    """Move a known state on as the filter would. Write its covariance, and its slopes by the state that it was."""
    n = len(mean)
    for s in range(n):
        slopes[s, s] = 1.0
    n_parts = count_parts(model, dt)
    for part in range(n_parts):
        linear = in_rows(scratch(2 * n + 1, n))
        if model.is_linear:
            linearise_at(model, mean, time, dt, linear)
        else:
            _add_slack(model, covariance)  # so that the differences have a width
            linearise_over(model, mean, covariance, time + part * dt / n_parts, dt / n_parts, linear)
        propagate(covariance, n, n, linear)
        column = linear.added[0]
        for t in range(n):
            mean[t] = linear.centre[t]
            for s in range(n):
                column[s] = slopes[s, t]
            for s in range(n):
                slopes[s, t] = 0.0
                for i in range(n):
                    slopes[s, t] += linear.slopes[i, s] * column[i]


@inner
def _add_slack(model: Record, covariance: np.ndarray) -> None:
    slack = LEAST_SLACK * model.sensing_range
    for s in range(len(covariance)):
        covariance[s, s] += slack**2 if s in (X, Y) else (slack / 1000) ** 2


@kernel
def motion_equations(
    models: np.ndarray, steps: np.ndarray, centres: np.ndarray, states: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """For each step, ``change - F change_before = predicted - state``, scaled by the root of the motion's noise ``Q``.

    :param centres: (steps, 2) about where a fresh target is looked for.
    :return: The slopes (steps, n, 2 n) for the step before and this one, the residuals (steps, n), and the sum of
        ``log det Q``.
    """
    model = models[0]
    n = states.shape[1]
    slopes = np.zeros((len(steps), n, 2 * n))
    residuals = np.empty((len(steps), n))
    log_determinant = 0.0
    for k in range(len(steps)):
        covariance = scratch(n, n)
        transition = scratch(n, n)
        root = scratch(n, n)
        predicted = scratch(1, n)[0]
        if steps[k].is_fresh:
            _start(model, centres[k], predicted, covariance)
        else:
            for s in range(n):
                predicted[s] = states[k - 1, s]
            _predict(model, steps[k - 1].time, steps[k].time - steps[k - 1].time, predicted, covariance, transition)
        _add_slack(model, covariance)
        square_root(covariance, root)
        for s in range(n):  # forward substitution, since the root is triangular
            residuals[k, s] = predicted[s] - states[k, s]
            slopes[k, s, n + s] = 1.0
            for t in range(n):
                slopes[k, s, t] = -transition[s, t]
            for earlier in range(s):
                residuals[k, s] -= root[earlier, s] * residuals[k, earlier]
                for t in range(2 * n):
                    slopes[k, s, t] -= root[earlier, s] * slopes[k, earlier, t]
            residuals[k, s] /= root[s, s]
            for t in range(2 * n):
                slopes[k, s, t] /= root[s, s]
            log_determinant += 2 * math.log(root[s, s])
    return slopes, residuals, log_determinant


@kernel
def sights(
    models: np.ndarray, bearings: np.ndarray, offsets: np.ndarray, states: np.ndarray, spreads: np.ndarray
) -> np.ndarray:
    """Each bearing against a track, as ``SIGHT`` records.

    :param offsets: (bearings,) what its node's bias and persistent error add, rad.
    :param spreads: (steps,) the total variance of the position, m². Close to a node, it blunts that node's bearing.
    """
    model = models[0]
    result = np.empty(len(bearings), SIGHT)
    for j in range(len(bearings)):
        bearing = bearings[j]
        sight = result[j]
        spread = spreads[bearing.step]
        target = as_target(model, states[bearing.step])
        line = line_of_sight(target, bearing.east, bearing.north, bearing.depth, model.sound_speed)
        east, north, _ = across(line, False)
        sight.residual = wrap(bearing.azimuth - offsets[j] - math.atan2(line.east, line.north))
        sight.slopes[X] = east / line.flat
        sight.slopes[Y] = north / line.flat
        sight.slopes[VX] = -line.delay * sight.slopes[X]
        sight.slopes[VY] = -line.delay * sight.slopes[Y]
        sight.steepness = cross_range_variance(line, 1.0, spread) / line.flat**2
        sight.curvature = curvature_variance(line.flat, spread)
        sight.range = line.flat
    return result
