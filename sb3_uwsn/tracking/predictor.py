"""The track's prediction through time."""

import math

from sb3_uwsn.jit import Record, inner, scratch
from sb3_uwsn.tracking.linearisation import LinearMotion, in_rows, linearise_at, linearise_over, propagate
from sb3_uwsn.tracking.state import DRIFT_EAST, DRIFT_NORTH, OFFSET, Tracker, first_state, n_states

MAX_PARTS = 100
"""A long silence is predicted in at most this many parts."""


@inner
def _relax(tracker: Tracker, state: int, stationary_variance: float, correlation_time: float, dt: float) -> None:
    """Predict a state that wanders about zero (an Ornstein-Uhlenbeck process)."""
    kept = math.exp(-dt / correlation_time)
    tracker.mean[state] *= kept
    for other in range(n_states(tracker)):
        tracker.covariance[state, other] *= kept
        tracker.covariance[other, state] *= kept
    tracker.covariance[state, state] += stationary_variance * (1 - kept * kept)


@inner
def _relax_offset(tracker: Tracker, slot: int, dt: float) -> None:
    """Predict a node's offset, which wanders about its compass's bias::

    offset <- kept offset + (1 - kept) bias + noise        kept = exp(-dt / persistent_time)
    """
    model = tracker.model
    p = tracker.covariance
    offset = first_state(model, slot) + OFFSET
    bias = first_state(model, slot) + model.compass_state
    kept = math.exp(-dt / model.persistent_time)
    tracker.mean[offset] = kept * tracker.mean[offset] + (1 - kept) * tracker.mean[bias]
    for other in range(n_states(tracker)):
        p[offset, other] = kept * p[offset, other] + (1 - kept) * p[bias, other]
    p[offset, offset] = kept * p[offset, offset] + (1 - kept) * p[offset, bias]
    p[offset, offset] += model.persistent_variance * (1 - kept * kept)
    for other in range(n_states(tracker)):
        p[other, offset] = p[offset, other]


@inner
def move_mean(tracker: Tracker, dt: float, linear: LinearMotion) -> None:
    """Move the mean on, and write the linear model by which the covariance is to follow."""
    time = tracker.status.pass_time
    if tracker.model.is_linear:
        linearise_at(tracker.model, tracker.mean, time, dt, linear)
    else:
        linearise_over(tracker.model, tracker.mean, tracker.covariance, time, dt, linear)
    for s in range(len(linear.centre)):
        tracker.mean[s] = linear.centre[s]
    tracker.status.pass_time += dt


@inner
def _predict_motion(tracker: Tracker, dt: float) -> None:
    n = tracker.model.n_motion
    linear = in_rows(scratch(2 * n + 1, n))
    move_mean(tracker, dt, linear)
    propagate(tracker.covariance, n, n_states(tracker), linear)


@inner
def count_parts(model: Record, dt: float) -> int:
    """In how many parts a time is predicted. Unless the motion is linear, it is taken a step at a time."""
    return 1 if model.is_linear else int(min(max(dt / model.step_time + 0.5, 1.0), MAX_PARTS))


@inner
def predict(tracker: Tracker, dt: float) -> None:
    """Move the track on by ``dt``."""
    model = tracker.model
    n_parts = count_parts(model, dt)
    for _ in range(n_parts):
        _predict_motion(tracker, dt / n_parts)
    if model.drift_variance > 0:
        for slot in range(tracker.status.n_slots):
            for drift in (DRIFT_EAST, DRIFT_NORTH):
                _relax(tracker, first_state(model, slot) + drift, model.drift_variance, model.drift_time, dt)
    if model.persistent_variance > 0:
        for slot in range(tracker.status.n_slots):
            _relax_offset(tracker, slot, dt)
