"""The track's prediction through time."""

import math

from sb3_uwsn.jit import inner, scratch
from sb3_uwsn.tracking.linearisation import LinearMotion, linearise_at, linearise_over, propagate
from sb3_uwsn.tracking.state import (
    DRIFT_EAST,
    DRIFT_NORTH,
    Tracker,
    first_state,
    n_states,
)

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
def _predict_motion(tracker: Tracker, dt: float) -> None:
    model = tracker.model
    n = model.n_motion
    work = scratch(2 * n + 1, n)
    motion = LinearMotion(centre=work[2 * n], slopes=work[:n], added=work[n : 2 * n])
    if model.is_linear:
        linearise_at(model, tracker.mean, tracker.status.pass_time, dt, motion)
    else:
        linearise_over(model, tracker.mean, tracker.covariance, tracker.status.pass_time, dt, motion)
    for s in range(n):
        tracker.mean[s] = motion.centre[s]
    propagate(tracker.covariance, n, n_states(tracker), motion)
    tracker.status.pass_time += dt


@inner
def predict(tracker: Tracker, dt: float) -> None:
    """Move the track on by ``dt``. Unless the motion is linear, a long time is taken a step at a time."""
    model = tracker.model
    n_parts = 1 if model.is_linear else int(min(max(dt / model.step_time + 0.5, 1.0), MAX_PARTS))
    for _ in range(n_parts):
        _predict_motion(tracker, dt / n_parts)
    if model.drift_variance > 0:
        for slot in range(tracker.status.n_slots):
            for drift in (DRIFT_EAST, DRIFT_NORTH):
                _relax(tracker, first_state(model, slot) + drift, model.drift_variance, model.drift_time, dt)
