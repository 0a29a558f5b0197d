"""The update of the track with the members' angles, one at a time, and the mock-data distance.

An extended Kalman filter takes a bearing for a strip across the sea, where it is a wedge. Repeated bearings then seem
to tell the range, which they do not, and the track ends up sure of itself and near a node. Here the covariance follows
the measured ray, as in the modified-gain filter (Song and Speyer, IEEE Trans. Automatic Control 30(10), 1985).
"""

import math

import numpy as np

from sb3_uwsn.jit import Record, inner
from sb3_uwsn.network.bearings import Angle, angle_of, cross_range_variance, n_angles, project
from sb3_uwsn.network.calibration import admit_reporters, note_residual
from sb3_uwsn.network.filter import BIAS, first_state, n_states, position_variance
from sb3_uwsn.network.memory import Networks
from sb3_uwsn.network.starter import find_fix, surprise_in_fix, takes_fix, trusts_fix, variance_in_fix
from sb3_uwsn.physics.motion import X, Y, wrap
from sb3_uwsn.physics.symmetric import Vector

CONTRADICTION = 6.0
STRIKES = 3
"""A track is lost once most bearings are rejected, or CONTRADICTION standard deviations from it, in STRIKES steps in a
row."""

USUAL_WILD_SHARE = 0.03
"""Where this share of the angles is wild, one at the gate is as likely to be wild as good."""

USUAL_WEIGHT = 50.0
"""That share counts as this many angles, beside those that the tracker has judged itself."""

LEAST_WILD = 0.32
WILD_VARIANCE = 0.5
"""An outlier's error is taken to be at least the first, in rad, with a mean square of the second."""

FADING = 0.999
"""The weight that the angles judged so far keep at each new one."""


@inner
def _covariance_along(
    net: Networks, node: Record, angle: Angle, direction: Vector, bias_slope: float, result: np.ndarray
) -> float:
    """Write ``P h`` for the gradient ``h`` of a direction, and return ``h' P h``."""
    for s in range(len(result)):
        result[s] = project(net.model, node, angle.line, direction, bias_slope, net.covariance[s])
    return project(net.model, node, angle.line, direction, bias_slope, result)


@inner
def _wild_share(net: Networks) -> float:
    """The share of the angles that are outliers: as the tracker has found it, or more if it was told so."""
    if not net.model.calibrates:
        return 0.0
    found = (USUAL_WILD_SHARE * USUAL_WEIGHT + net.status.n_gated) / (USUAL_WEIGHT + net.status.n_judged)
    return max(found, net.model.outlier_rate)


@inner
def _judge(net: Networks, surprise: float, variance: float) -> float:
    """The probability that an angle is no outlier.

    :param surprise: Its squared residual, in standard deviations.
    :param variance: That of the residual, rad². The larger it is, the more outliers look like good angles.
    """
    model = net.model
    status = net.status
    if not model.calibrates:
        return 1.0
    odds = math.exp(min(surprise - model.gate_squared, 1000.0) / 2) / USUAL_WILD_SHARE
    odds += 2 * variance / (variance + LEAST_WILD**2)
    odds *= _wild_share(net)
    status.n_judged = FADING * status.n_judged + 1
    status.n_gated = FADING * status.n_gated + (surprise > model.gate_squared)
    return 1 / (1 + odds)


@inner
def _outward_step(angle: Angle, distance: float, variance: float, innovation: float, holds_scale: bool) -> float:
    """How far the wedge's widening moves the estimate along the ray, per m² of the variance there.

    Along the ray the density is ``t N(t; distance, variance)``, and this is the way to its mode. Where several
    drifting nodes fix the target, the whole picture can grow and give the same bearings, and small residuals would make
    it do so. With ``holds_scale`` the step therefore only offsets the inward pull of the residual, which is in
    proportion to ``innovation``, its square over its variance. A bearing that is far astray keeps the whole step.
    """
    step = 2 / max(math.sqrt(distance * distance + 4 * variance) + distance, 1e-9)
    if holds_scale:
        astray = min(2 * (1 - angle.cos), 1.0)
        step *= astray + (1 - astray) * min(innovation, 9.0)
    return step


@inner
def _update(net: Networks, report: Record, vertical: bool, holds_scale: bool, work: np.ndarray) -> float:
    """Update the track with one angle, and return its squared residual in standard deviations.

    The normal ``g`` of the measured ray gives the error ``e`` of the estimate without approximation::

        residual = range sin(angle) = g' e + noise

    So for any gain ``K``, and an angle that is good with the probability ``p``::

        mean <- mean + p K residual
        P    <- p [(I - K g') P (I - K g')' + K R K'] + (1 - p) P + p (1 - p) residual² K K'

    A gain from ``g`` would share the bearing's noise, and pull the track towards the node. The gain is therefore
    Kalman's for a normal ``v`` that is the predicted one, and turns towards ``g`` as the residual is signal.
    """
    model = net.model
    node = net.nodes[report.node]
    angle = angle_of(net, report, net.mean, vertical)
    cos = angle.cos
    sin = angle.sin
    residual = angle.range * sin
    noise = cross_range_variance(angle.line, report.variance, position_variance(net) + 2 * model.drift_variance)

    # The covariance, in the directions across the predicted line and along it
    across = work[0]
    along = work[1]
    across_variance = _covariance_along(net, node, angle, angle.across, angle.bias_slope, across)
    along_variance = _covariance_along(net, node, angle, angle.along, 0.0, along)
    shared = project(model, node, angle.line, angle.across, angle.bias_slope, along)
    total_variance = across_variance + along_variance
    ray_variance = max(cos * cos * across_variance - 2 * cos * sin * shared + sin * sin * along_variance, 0.0)

    surprise = residual**2 / (ray_variance + noise)
    if cos < 0:  # the estimate lies behind the node
        surprise = max(surprise, angle.range**2 / (along_variance + noise))
    good = _judge(net, surprise, (ray_variance + noise) / angle.range**2)
    report.rejected |= good < 0.5

    # The gain's normal v, as (v_across, v_along)
    turned = (across_variance / (across_variance + noise)) ** 3
    size = max(math.sqrt(1 - 2 * turned * (1 - turned) * (1 - cos)), 1e-9)
    v_across = (1 - turned + turned * cos) / size
    v_along = -turned * sin / size
    with_across = v_across * across_variance + v_along * shared
    with_along = v_across * shared + v_along * along_variance
    variance = max(v_across * with_across + v_along * with_along, 0.0) + noise

    # The distance along the measured ray, once the residual is known
    with_ray = sin * with_across + cos * with_along
    distance = angle.range * cos + with_ray / variance * residual
    distance_variance = max(total_variance - ray_variance - with_ray**2 / variance, 0.0)
    outward = turned * _outward_step(angle, distance, distance_variance, residual**2 / variance, holds_scale)

    # P <- P - K B' - B K'. A predicted normal scales the noise by the predicted range, not by the true one.
    gain = work[2]
    partner = work[3]
    noise = turned * noise + (1 - turned) * report.variance * angle.line.slant**2
    spread = (ray_variance + noise + (1 - good) * residual**2) / 2
    for s in range(len(gain)):
        gain[s] = (v_across * across[s] + v_along * along[s]) / variance
        partner[s] = good * (cos * across[s] - sin * along[s] - spread * gain[s])
        net.mean[s] += good * (gain[s] * residual + outward * (sin * across[s] + cos * along[s] - gain[s] * with_ray))
    for s in range(len(gain)):
        for t in range(len(gain)):
            net.covariance[s, t] -= gain[s] * partner[t] + partner[s] * gain[t]
    return surprise


@inner
def _update_at_fix(net: Networks, work: np.ndarray, n_reports: int) -> bool:
    """The Kalman update of a broad track, with every angle linearised about the most probable position.

    Returns whether it was made.
    """
    model = net.model
    fix = work[0]
    gain = work[1]
    for s in range(len(fix)):
        fix[s] = net.mean[s]
    fix_variance = find_fix(net, fix)
    offset = work[2]
    if not trusts_fix(net, fix, fix_variance):
        return False
    precision = 0.0
    for c in range(net.status.n_candidates):
        report = net.candidates[c]
        node = net.nodes[report.node]
        for which in range(n_angles(model, report)):
            angle = angle_of(net, report, fix, which == 1)
            for s in range(len(fix)):
                offset[s] = fix[s] - net.mean[s]
            residual = angle.range * math.atan2(angle.sin, angle.cos)
            report.rejected |= surprise_in_fix(model, report, angle, fix_variance) > model.gate_squared
            residual += project(model, node, angle.line, angle.across, angle.bias_slope, offset)
            variance = max(_covariance_along(net, node, angle, angle.across, angle.bias_slope, gain), 0.0)
            variance += variance_in_fix(model, report, angle, fix_variance)
            precision += 1 / (report.variance + model.compass_variance)
            for s in range(len(fix)):
                net.mean[s] += gain[s] * residual / variance
                for t in range(len(fix)):
                    net.covariance[s, t] -= gain[s] * gain[t] / variance

    # Few bearings cannot outvote a wild one, so the position bears some of the variance that outliers have.
    widening = _wild_share(net) * WILD_VARIANCE / (n_reports - 1) ** 2 * precision / n_reports
    for s in (X, Y):
        for t in (X, Y):
            net.covariance[s, t] *= 1 + widening
    return True


@inner
def _compare_with_mock_data(net: Networks, prior_variance: float) -> float:
    """The Mahalanobis distance of eq. (8), in which a rejected angle counts as the gate. Health is noted too."""
    model = net.model
    squared = 0.0
    for c in range(net.status.n_candidates):
        report = net.candidates[c]
        node = net.nodes[report.node]
        for which in range(n_angles(model, report)):
            angle = angle_of(net, report, net.mean, which == 1)
            residual = math.atan2(angle.sin, angle.cos)
            variance = cross_range_variance(angle.line, report.variance, prior_variance)
            squared += model.gate_squared if report.rejected else (angle.range * residual) ** 2 / variance
            if which == 0:
                bias = net.mean[first_state(model, node.slot) + BIAS] if model.calibrates else 0.0
                turn = residual * angle.range / angle.line.flat
                note_residual(node, wrap(turn + bias), variance / angle.line.flat**2)
    return math.sqrt(squared)


@inner
def fuse(net: Networks) -> float:
    """Update the track with the candidates' reports, and return the mock-data distance (zero without reports)."""
    model = net.model
    status = net.status
    n_reports = 0
    for c in range(status.n_candidates):
        n_reports += math.isfinite(net.candidates[c].azimuth)
    if n_reports == 0:
        return 0.0
    if model.slot_size > 0:
        admit_reporters(net)

    work = np.empty((4, n_states(net)))
    n_contradicting = 0
    prior_variance = position_variance(net)
    if takes_fix(net) and _update_at_fix(net, work, n_reports):
        prior_variance = position_variance(net)
    else:
        holds_scale = model.drift_variance > 0 and n_reports > 1
        # The quietest go first. They are the farthest, so the prior's spread bends their wedges least.
        for c in range(status.n_candidates - 1, -1, -1):
            surprise = 0.0
            for which in range(n_angles(model, net.candidates[c])):
                surprise = max(surprise, _update(net, net.candidates[c], which == 1, holds_scale, work))
            n_contradicting += net.candidates[c].rejected or surprise > CONTRADICTION**2
    status.strikes = status.strikes + 1 if 2 * n_contradicting > n_reports else 0
    if model.restarts and status.strikes >= STRIKES:
        status.tracking = False
    return _compare_with_mock_data(net, prior_variance)
