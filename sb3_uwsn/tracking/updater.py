"""The update of the track with a step's detections, one angle at a time.

An extended Kalman filter takes a bearing for a strip across the sea, where it is a wedge. Repeated bearings then seem
to tell the range, which they do not, and the track ends up sure of itself and near a node. Here the covariance follows
the measured ray, as in the modified-gain filter of Song and Speyer.
"""

import math

import numpy as np

from sb3_uwsn.jit import Record, inner
from sb3_uwsn.tracking.angles import Angle, angle_of, covariance_along, cross_range_variance, n_angles, project
from sb3_uwsn.tracking.calibration import admit_reporters
from sb3_uwsn.tracking.deleter import CONTRADICTION, count_strike
from sb3_uwsn.tracking.fix import update_at_fix
from sb3_uwsn.tracking.outliers import judge
from sb3_uwsn.tracking.persistent import foretells, is_vague, update_on_predicted_line, update_vague_track
from sb3_uwsn.tracking.readings import update_with_reading
from sb3_uwsn.tracking.state import Tracker, n_states, position_variance

TURNING_POWER = 3
"""The gain's normal turns by this power of the residual's share of signal. Simulation chose it: lower powers let noise
in where a lone member is near, and with no turning a sharp bearing takes several steps to tell."""

MOST_INNOVATION = 9.0
"""A squared residual counts as at most this many variances, in the outward step."""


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
        step *= astray + (1 - astray) * min(innovation, MOST_INNOVATION)
    return step


@inner
def _update_with_angle(
    tracker: Tracker, detection: Record, vertical: bool, holds_scale: bool, work: np.ndarray
) -> float:
    """Update the track with one angle, and return its squared residual in standard deviations.

    The normal ``g`` of the measured ray gives the error ``e`` of the estimate without approximation::

        residual = range sin(angle) = g' e + noise

    So for any gain ``K``, and an angle that is good with the probability ``p``::

        mean <- mean + p K residual
        P    <- p [(I - K g') P (I - K g')' + K R K'] + (1 - p) P + p (1 - p) residual² K K'

    A gain from ``g`` would share the bearing's noise, and pull the track towards the node. The gain is therefore
    Kalman's for a normal ``v`` that is the predicted one, and turns towards ``g`` as the residual is signal.
    """
    model = tracker.model
    node = tracker.nodes[detection.node]
    angle = angle_of(tracker, detection, tracker.mean, vertical)
    cos = angle.cos
    sin = angle.sin
    residual = angle.range * sin
    noise = cross_range_variance(angle.line, detection.variance, position_variance(tracker) + 2 * model.drift_variance)

    # The covariance, in the directions across the predicted line and along it
    across = work[0]
    along = work[1]
    across_variance = covariance_along(tracker, node, angle, angle.across, angle.bias_slope, across)
    along_variance = covariance_along(tracker, node, angle, angle.along, 0.0, along)
    shared = project(model, node, angle.line, angle.across, angle.bias_slope, along)
    total_variance = across_variance + along_variance
    ray_variance = max(cos * cos * across_variance - 2 * cos * sin * shared + sin * sin * along_variance, 0.0)

    surprise = residual**2 / (ray_variance + noise)
    if cos < 0:  # the estimate lies behind the node
        surprise = max(surprise, angle.range**2 / (along_variance + noise))
    good = judge(tracker, surprise, (ray_variance + noise) / angle.range**2)
    detection.rejected |= good < 0.5

    # The gain's unit normal v, the covariance of v' e with the two directions, and the residual's variance
    turned = (across_variance / (across_variance + noise)) ** TURNING_POWER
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

    # A predicted normal scales the noise by the predicted range, and only a measured one by the true range.
    noise = turned * noise + (1 - turned) * detection.variance * angle.line.slant**2

    # The covariance's equation is P <- P - K B' - B K', where B is the partner.
    gain = work[2]
    partner = work[3]
    half_variance = (ray_variance + noise + (1 - good) * residual**2) / 2
    for s in range(len(gain)):
        gain[s] = (v_across * across[s] + v_along * along[s]) / variance
        partner[s] = good * (cos * across[s] - sin * along[s] - half_variance * gain[s])
        with_distance = sin * across[s] + cos * along[s] - gain[s] * with_ray
        tracker.mean[s] += good * (gain[s] * residual + outward * with_distance)
    for s in range(len(gain)):
        for t in range(len(gain)):
            tracker.covariance[s, t] -= gain[s] * partner[t] + partner[s] * gain[t]
    return surprise


@inner
def update(tracker: Tracker, detections: np.ndarray) -> float:
    """Update the track with DETECTION records, the loudest first, and mark those that are rejected.

    :return: The position's total variance in m² with which their angles were weighed.
    """
    model = tracker.model
    prior_variance = position_variance(tracker)
    if len(detections) == 0:
        return prior_variance
    if model.slot_size > 0:
        admit_reporters(tracker, detections)
    work = np.empty((4, n_states(tracker)))

    n_contradicting = 0
    # Where errors persist, this module's update is left only the lone bearings that surprise, and the fixes in 3-D.
    persists = model.persistent_variance > 0
    can_cross = len(detections) > 1
    keeps_line = persists and (can_cross or foretells(tracker, detections[0], work))
    needs_fix = persists and can_cross and is_vague(tracker, detections, work)
    if needs_fix and model.dimensions == 2:
        n_contradicting = update_vague_track(tracker, detections, work)
        prior_variance = position_variance(tracker)
    elif (needs_fix or not persists) and update_at_fix(tracker, detections, work):
        prior_variance = position_variance(tracker)
    else:
        holds_scale = model.drift_variance > 0 and can_cross
        # The quietest go first. They are the farthest, so the prior's spread bends their wedges least.
        for i in range(len(detections) - 1, -1, -1):
            surprise = 0.0
            for which in range(n_angles(model, detections[i])):
                if keeps_line:
                    own = update_on_predicted_line(tracker, detections[i], which == 1, work)
                else:
                    own = _update_with_angle(tracker, detections[i], which == 1, holds_scale, work)
                surprise = max(surprise, own)
            n_contradicting += detections[i].rejected or surprise > CONTRADICTION**2
    count_strike(tracker, 2 * n_contradicting > len(detections))

    # The angles have narrowed the track by now, so the readings are nearly linear over it.
    for i in range(len(detections) if model.has_reading else 0):
        if math.isfinite(detections[i].reading):
            update_with_reading(tracker, detections[i], work)
    return prior_variance
