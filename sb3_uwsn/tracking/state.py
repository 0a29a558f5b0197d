"""What the tracker keeps: one Gaussian over the target's motion and the biases and drifts of the nodes in its slots."""

from typing import Protocol

import numpy as np

from sb3_uwsn.jit import Record, inner, record
from sb3_uwsn.physics.motion import VX, VY, VZ, Target, X, Y, Z
from sb3_uwsn.physics.symmetric import Symmetric

NOBODY = -1

OFFSET, DRIFT_EAST, DRIFT_NORTH = range(3)
"""The states of one slot. The offset is all that a node adds to its bearings, and the other two exist only where nodes
drift. Without persistent errors the offset is the compass's bias. With them it wanders about that bias, which is then
one more state, at ``model.compass_state``."""

TRACK_FIELDS = {
    "tracking": bool,  # false until a track has started, and after it is lost
    "n_opened": np.int64,  # tracks since deployment
    "pass_time": float,  # s since the pass began
    "strikes": np.int64,  # steps in a row whose bearings contradicted the track
    "n_judged": float,  # angles that the calibrating tracker has judged, with the earlier ones fading
    "n_gated": float,  # those of them that lay outside the gate
    "n_slots": np.int64,
    "n_wakeups": np.int64,
}
"""The tracker's part of a network's status."""

NODE_FIELDS = {
    "east": float,  # charted position, m
    "north": float,
    "depth": float,
    "slot": np.int32,  # its place among the filter's states, or NOBODY
    "last_woken": np.int32,  # in wake-ups since deployment
    "bias": np.float32,  # rad; with its variance, what is remembered while it has no slot
    "bias_variance": np.float32,
    "residual_sum": np.float32,  # of its mock-data residuals over their variances
    "residual_weight": np.float32,
}
"""The tracker's part of a node."""

DETECTION_FIELDS = {
    "node": np.int64,
    "azimuth": float,  # rad clockwise from north; NaN for none, as with the next two
    "elevation": float,  # rad upward
    "reading": float,  # a sensor's further measurement
    "variance": float,  # of the direction, rad², as the levels suggest
    "reading_variance": float,
    "rejected": bool,
}
DETECTION = record(**DETECTION_FIELDS)

HEARD = record(node=np.int64, level=float)  # dB


class Tracker(Protocol):
    """The fields of one network that this package reads and writes."""

    @property
    def model(self) -> Record:
        """What the network assumes."""

    @property
    def status(self) -> Record:
        """With ``TRACK_FIELDS``."""

    @property
    def nodes(self) -> np.ndarray:
        """(n_nodes,) with ``NODE_FIELDS``."""

    @property
    def mean(self) -> np.ndarray:
        """The motion state, and then each slot's states."""

    @property
    def covariance(self) -> np.ndarray:
        """Of those states."""

    @property
    def slots(self) -> np.ndarray:
        """The node in each slot."""


@inner
def n_states(tracker: Tracker) -> int:
    """How many of the filter's states are in use."""
    return tracker.model.n_motion + tracker.status.n_slots * tracker.model.slot_size


@inner
def first_state(model: Record, slot: int) -> int:
    """Where a slot's states begin."""
    return model.n_motion + slot * model.slot_size


@inner
def as_target(model: Record, state: np.ndarray) -> Target:
    """A state's target. In 2-D its depth is the known one, and a turn rate that is not estimated is zero."""
    depth = state[Z] if model.dimensions == 3 else model.target_depth
    vz = state[VZ] if model.dimensions == 3 else 0.0
    turn_rate = state[2 * model.dimensions] if model.n_motion > 2 * model.dimensions else 0.0
    return Target(state[X], state[Y], depth, state[VX], state[VY], vz, turn_rate)


@inner
def put_target(model: Record, target: Target, state: np.ndarray) -> None:
    """The reverse of :func:`as_target`."""
    state[X], state[Y] = target.east, target.north
    state[VX], state[VY] = target.vx, target.vy
    if model.dimensions == 3:
        state[Z] = target.depth
        state[VZ] = target.vz
    if model.n_motion > 2 * model.dimensions:
        state[2 * model.dimensions] = target.turn_rate


@inner
def position_variance(tracker: Tracker) -> float:
    """The trace of the position's covariance, m²."""
    flat = tracker.covariance[X, X] + tracker.covariance[Y, Y]
    return flat + tracker.covariance[Z, Z] if tracker.model.dimensions == 3 else flat


@inner
def position_covariance(tracker: Tracker) -> Symmetric:
    """The covariance of the estimated position, m²."""
    p = tracker.covariance
    if tracker.model.dimensions == 3:
        return p[X, X], p[X, Y], p[Y, Y], p[X, Z], p[Y, Z], p[Z, Z]
    return p[X, X], p[X, Y], p[Y, Y], 0.0, 0.0, 0.0


@inner
def forget(tracker: Tracker, state: int, mean: float, variance: float) -> None:
    """Give one state a fresh prior that is independent of the others."""
    for other in range(n_states(tracker)):
        tracker.covariance[state, other] = tracker.covariance[other, state] = 0.0
    tracker.mean[state] = mean
    tracker.covariance[state, state] = variance


@inner
def absorb(tracker: Tracker, cross: np.ndarray, residual: float, variance: float) -> None:
    """Kalman's update with one residual of this variance, whose covariance with the states is ``cross``."""
    for s in range(len(cross)):
        tracker.mean[s] += cross[s] * residual / variance
        for t in range(len(cross)):
            tracker.covariance[s, t] -= cross[s] * cross[t] / variance
