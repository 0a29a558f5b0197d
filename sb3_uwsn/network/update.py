"""The iterated Kalman update on the members' bearings, with outlier rejection and the mock-data distance."""

import math

import numpy as np

from sb3_uwsn.jit import Record, inner, record
from sb3_uwsn.network.bearings import Sight, across, sight
from sb3_uwsn.network.calibration import admit, note_residual
from sb3_uwsn.network.filter import BIAS, DRIFT_EAST, DRIFT_NORTH, first_state, n_states, position_variance
from sb3_uwsn.network.memory import Networks
from sb3_uwsn.network.starter import first_guess, report_variance, takes_fix
from sb3_uwsn.physics.motion import VX, VY, VZ, X, Y, Z, wrap
from sb3_uwsn.physics.symmetric import Vector, dot

MAX_ITERATIONS = 10
TOLERANCE = 0.003
"""Iteration stops once the position moves by less than this share of the nearest member's range."""

SMALL_ANGLE, NEAR = 0.3, 1.0
"""An angle is linearised in the usual way if its residual is below SMALL_ANGLE rad, and its node is more than NEAR
times the prior's spread away."""

CONTRADICTION = 6.0
STRIKES = 3
"""A track is lost once most bearings are CONTRADICTION standard deviations from it, in STRIKES steps in a row."""

# One angle, linearised and scaled to metres across the line of sight.
ROW = record(
    candidate=np.int64,
    vertical=bool,
    used=bool,
    n_terms=np.int64,
    states=(np.int64, 9),  # the gradient's nonzero terms
    slopes=(float, 9),
    range=float,  # m per rad
    residual=float,  # measured less predicted, m
    offset=float,  # the azimuth as reported less the predicted one, with no correction for bias, rad
    variance=float,  # m²
    innovation=float,  # whitened, given the rows before it
)


@inner
def _add_term(row: Record, state: int, slope: float) -> None:
    row.states[row.n_terms], row.slopes[row.n_terms] = state, slope
    row.n_terms += 1


@inner
def _apply(row: Record, vector: np.ndarray) -> float:
    """The row's gradient times a vector of states."""
    total = 0.0
    for term in range(row.n_terms):
        total += row.slopes[term] * vector[row.states[term]]
    return total


@inner
def _off_ray(line: Sight, azimuth: float, elevation: float, vertical: bool, near: bool) -> tuple[Vector, float]:
    """The gradient and the residual of the distance from a measured ray to the end of a line of sight.

    With no elevation, a point that is clearly behind the node is nearest to the node itself.
    """
    east, north = math.sin(azimuth), math.cos(azimuth)
    if vertical:
        gradient = -east * math.sin(elevation), -north * math.sin(elevation), -math.cos(elevation)
    elif not near and math.isnan(elevation) and east * line.east + north * line.north < 0:
        gradient = line.east / line.flat, line.north / line.flat, 0.0
    else:
        gradient = north, -east, 0.0
    return gradient, -dot(gradient, (line.east, line.north, line.down))


@inner
def _linearise(net: Networks, row: Record, state: np.ndarray) -> None:
    """Linearise one angle about a state.

    Far from the measured ray an angle's gradient points around the node instead of at the ray, and Gauss-Newton
    steps would orbit it. Near the node it points anywhere. In both cases the row measures the distance to the ray
    itself. A fix starts on a ray, and a bearing that is far from there is an outlier.
    """
    model, candidate = net.model, net.candidates[row.candidate]
    node = net.nodes[candidate.node]
    line, first = sight(model, state, node), first_state(model, node.slot)
    azimuth = candidate.azimuth - (state[first + BIAS] if model.calibrates else 0.0)
    turn, tilt, elevation = wrap(azimuth - math.atan2(line.east, line.north)), 0.0, math.nan
    if model.dimensions == 3 and math.isfinite(candidate.elevation):
        tilt, elevation = candidate.elevation - math.atan2(-line.down, line.flat), candidate.elevation
    row.range = line.slant if row.vertical else line.flat
    near = line.flat**2 < NEAR**2 * position_variance(net)
    if (near or max(abs(turn), abs(tilt)) > SMALL_ANGLE) and not takes_fix(net):
        gradient, row.residual = _off_ray(line, azimuth, elevation, row.vertical, near)
    else:
        gradient, row.residual = across(line, row.vertical), row.range * (tilt if row.vertical else turn)
    row.n_terms, row.offset = 0, wrap(turn + candidate.azimuth - azimuth)
    if model.calibrates and not row.vertical:
        _add_term(row, first + BIAS, line.flat)
    row.variance = report_variance(net, line, candidate.variance, row.residual)
    for axis in range(model.dimensions):
        _add_term(row, (X, Y, Z)[axis], gradient[axis])
        if model.delayed:
            _add_term(row, (VX, VY, VZ)[axis], -line.delay * gradient[axis])
    if model.drift_variance > 0:
        _add_term(row, first + DRIFT_EAST, -gradient[0])
        _add_term(row, first + DRIFT_NORTH, -gradient[1])


@inner
def _solve(net: Networks, rows: np.ndarray, gains: np.ndarray, state: np.ndarray) -> None:
    """Move ``state`` to the posterior mean of the rows as they are linearised there.

    The rows are taken one by one, and the covariance is left alone: the posterior's is ``P - gains' gains``.
    """
    n = len(state)
    for j in range(len(rows)):
        row, gain = rows[j], gains[j]
        for s in range(n):
            gain[s] = _apply(row, net.covariance[s]) if row.used else 0.0
        innovation = row.residual + _apply(row, state) - _apply(row, net.mean)
        for earlier in range(j if row.used else 0):
            overlap = _apply(row, gains[earlier])
            innovation -= overlap * rows[earlier].innovation
            for s in range(n):
                gain[s] -= overlap * gains[earlier, s]
        whitening = 1 / math.sqrt(max(_apply(row, gain), 0.0) + row.variance)
        row.innovation = innovation * whitening
        for s in range(n):
            gain[s] *= whitening
    for s in range(n):
        state[s] = net.mean[s]
        for j in range(len(rows)):
            state[s] += gains[j, s] * rows[j].innovation


@inner
def _iterate(net: Networks, rows: np.ndarray, gains: np.ndarray, state: np.ndarray) -> None:
    """Gauss-Newton steps to the most probable state. Each row is left with its residual there."""
    for s in range(len(state)):
        state[s] = net.mean[s]
    state[X], state[Y] = first_guess(net)
    settled = False
    for iteration in range(MAX_ITERATIONS + 1):
        nearest = math.inf
        for j in range(len(rows)):
            _linearise(net, rows[j], state)
            nearest = min(nearest, rows[j].range)
        if settled or iteration == MAX_ITERATIONS:
            return
        east, north = state[X], state[Y]
        _solve(net, rows, gains, state)
        settled = (state[X] - east) ** 2 + (state[Y] - north) ** 2 < (TOLERANCE * nearest) ** 2


@inner
def _prior_variance(net: Networks, row: Record) -> float:
    total = 0.0
    for term in range(row.n_terms):
        total += row.slopes[term] * _apply(row, net.covariance[row.states[term]])
    return total


@inner
def _reject_worst(net: Networks, rows: np.ndarray, gains: np.ndarray) -> bool:
    """Drop the report that the prior and the other reports predict worst, if it is outside the gate."""
    worst, limit = -1, net.model.gate_squared
    for j in range(len(rows)):
        row = rows[j]
        if row.used:
            explained = _prior_variance(net, row)
            for other in range(len(rows)):
                explained -= _apply(row, gains[other]) ** 2
            surprise = row.residual**2 / max(row.variance - explained, 1e-3 * row.variance)
            if surprise > limit:
                worst, limit = row.candidate, surprise
    for j in range(len(rows)):
        if rows[j].candidate == worst:
            rows[j].used, net.candidates[worst].rejected = False, True
    return worst >= 0


@inner
def _count_strike(net: Networks, rows: np.ndarray, state: np.ndarray) -> None:
    contradicting = 0
    for j in range(len(rows)):
        row = rows[j]
        innovation = row.residual + _apply(row, state) - _apply(row, net.mean)
        contradicting += innovation**2 > CONTRADICTION**2 * (_prior_variance(net, row) + row.variance)
    net.status.strikes = net.status.strikes + 1 if net.model.dimensions * contradicting > len(rows) else 0
    if net.model.restarts and net.status.strikes >= STRIKES:
        net.status.tracking = False


@inner
def _doubt_the_track(net: Networks, n_rejected: int) -> None:
    """Triple the position's variance after two rejections with no clean step between.

    Outliers seldom come in pairs. More likely one got in earlier, and the gate is now shutting out the good bearings.
    """
    net.status.rejections = net.status.rejections + n_rejected if n_rejected else 0
    if net.status.rejections >= 2:
        variance = position_variance(net)
        net.covariance[X, X] += variance
        net.covariance[Y, Y] += variance


@inner
def _compare_with_mock_data(net: Networks, rows: np.ndarray) -> float:
    """The Mahalanobis distance of eq. (8), in which a rejected angle counts as the gate. Health is noted too."""
    squared = 0.0
    for j in range(len(rows)):
        row = rows[j]
        squared += row.residual**2 / row.variance if row.used else net.model.gate_squared
        if not row.vertical:
            node = net.nodes[net.candidates[row.candidate].node]
            note_residual(node, row.offset, row.variance / row.range**2)
    return math.sqrt(squared)


@inner
def fuse(net: Networks) -> float:
    """Update the track with the candidates' reports, and return the mock-data distance (zero without reports)."""
    model, n_rows = net.model, 0
    all_rows = np.empty(2 * net.status.n_candidates, ROW)
    for c in range(net.status.n_candidates):
        candidate = net.candidates[c]
        for vertical in range(model.dimensions - 1):
            if math.isfinite(candidate.azimuth) and (not vertical or math.isfinite(candidate.elevation)):
                row = all_rows[n_rows]
                row.candidate, row.vertical, row.used = c, vertical == 1, True
                n_rows += 1
                if model.slot_size > 0:
                    admit(net, candidate.node)
    if n_rows == 0:
        return 0.0

    n = n_states(net)
    work = np.empty((n_rows + 1, n))
    rows, gains, state = all_rows[:n_rows], work[:n_rows], work[n_rows]
    n_rejected = 0
    while True:
        _iterate(net, rows, gains, state)
        if not (model.calibrates and _reject_worst(net, rows, gains)):
            break
        n_rejected += 1
    _count_strike(net, rows, state)
    for s in range(n):
        net.mean[s] = state[s]
        for j in range(n_rows):
            for t in range(n):
                net.covariance[s, t] -= gains[j, s] * gains[j, t]
    _doubt_the_track(net, n_rejected)
    return _compare_with_mock_data(net, rows)
