"""Starting a track: from a cue, or with no prior from the levels."""

import math

import numpy as np

from sb3_uwsn.jit import inner
from sb3_uwsn.physics.acoustics import NEPERS_PER_DB
from sb3_uwsn.physics.motion import VX, VY, VZ, Z
from sb3_uwsn.tracking.state import Tracker, forget

LEAST_SPREAD = 0.2
"""Levels place a target no better than this share of the sensing range, on each axis."""

MOST_SPEEDUP = 3.0
"""A target that is found again is taken to be at most this many times faster than targets usually are."""


@inner
def _open_track(
    tracker: Tracker,
    position: tuple[float, float, float],
    velocity: tuple[float, float],
    position_variances: tuple[float, float],
    velocity_variances: tuple[float, float],
) -> None:
    """Start the motion state afresh. Variances are (horizontal, vertical). What is known of the nodes stays."""
    model = tracker.model
    east, north, depth = position
    vx, vy = velocity
    flat, vertical = position_variances
    speed, dive = velocity_variances
    means = (east, north, vx, vy, depth, 0.0)
    variances = (flat, flat, speed, speed, vertical, dive)
    for state in range(model.n_motion):
        if state < 2 * model.dimensions:
            forget(tracker, state, means[state], variances[state])
        else:
            forget(tracker, state, 0.0, model.turn_variance)
    tracker.status.strikes = 0
    tracker.status.n_opened += 1


@inner
def open_from_cue(tracker: Tracker, position: tuple[float, float, float], velocity: tuple[float, float]) -> None:
    """Open a track from an outside report."""
    model = tracker.model
    variance = model.cue_position_variance
    _open_track(tracker, position, velocity, (variance, variance), (model.cue_velocity_variance, model.dive_variance))
    tracker.status.tracking = True


@inner
def open_at(tracker: Tracker, east: float, north: float) -> None:
    """Open a track at a point, with a cue's spread and nothing known of its velocity."""
    model = tracker.model
    variance = model.cue_position_variance
    speeds = model.velocity_variance, model.dive_variance
    _open_track(tracker, (east, north, model.target_depth), (0.0, 0.0), (variance, variance), speeds)
    tracker.status.tracking = True


@inner
def _power(heard: np.ndarray, i: int) -> float:
    """A level as a power, relative to the first one."""
    return math.exp(NEPERS_PER_DB * min(max(heard[i].level - heard[0].level, -300.0), 300.0))


@inner
def _centre_of_hearing(tracker: Tracker, heard: np.ndarray) -> tuple[float, float, float]:
    """The power-weighted centre of the nodes that hear, and the variance of the target about it on each axis.

    Nodes all around the target would fill a disc of the sensing range, with a mean square radius of half its square.
    Whatever their own scatter lacks of that, the target may be off to one side: outside a small array, say. Nor is the
    centre better than a mean of as many points of that disc as carry the weight.
    """
    total = squares = east = north = 0.0
    for i in range(len(heard)):
        node = tracker.nodes[heard[i].node]
        power = _power(heard, i)
        total += power
        squares += power * power
        east += power * node.east
        north += power * node.north
    east /= total
    north /= total
    scatter = 0.0
    for i in range(len(heard)):
        node = tracker.nodes[heard[i].node]
        scatter += ((node.east - east) ** 2 + (node.north - north) ** 2) / len(heard)
    disc = tracker.model.sensing_range**2 / 4  # the variance of its points on each axis
    least = (LEAST_SPREAD * tracker.model.sensing_range) ** 2
    return east, north, max(disc - scatter / 2, disc * squares / total**2, least)


@inner
def _mean_square(tracker: Tracker, state: int, about: float) -> float:
    return (tracker.mean[state] - about) ** 2 + tracker.covariance[state, state]


@inner
def open_blind(tracker: Tracker, heard: np.ndarray) -> None:
    """Open a track among the nodes that hear, or over the whole field if none does.

    A target that is found again may have dived or sped up since its pass began, as far as the lost track suggests.
    """
    model = tracker.model
    east = model.centre_east
    north = model.centre_north
    variance = model.field_variance
    if len(heard) > 0:
        east, north, variance = _centre_of_hearing(tracker, heard)
    depth = model.target_depth
    depth_variance = 1 + depth * depth / 12  # uniform from half the usual depth to one and a half times it
    speed_variance = model.velocity_variance
    dive_variance = model.dive_variance
    if tracker.status.tracking or tracker.status.strikes > 0:
        lost_speed = (_mean_square(tracker, VX, 0.0) + _mean_square(tracker, VY, 0.0)) / 2
        speed_variance = min(max(lost_speed, speed_variance), MOST_SPEEDUP**2 * speed_variance)
        if model.dimensions == 3:
            depth_variance += min(_mean_square(tracker, Z, depth), model.sensing_range**2)
            dive_variance += min(_mean_square(tracker, VZ, 0.0), speed_variance)
    _open_track(tracker, (east, north, depth), (0.0, 0.0), (variance, depth_variance), (speed_variance, dive_variance))
    tracker.status.tracking = len(heard) > 0
