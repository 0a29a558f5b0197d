"""The mean and covariance of a position, summed over a grid. That needs no linear bearings, and no single peak.

After a silence, a few poor bearings may cross in several places, or far away. The most probable of those places can lie
kilometres off and still look sharp. The moments of the whole posterior weigh them all.
"""

import math

import numpy as np

from sb3_uwsn.jit import inner, scratch
from sb3_uwsn.physics.geometry import wrap
from sb3_uwsn.physics.motion import X, Y
from sb3_uwsn.tracking.linearisation import square_root
from sb3_uwsn.tracking.outliers import wild_density, wild_share
from sb3_uwsn.tracking.state import OFFSET, Tracker, first_state

HALF_WIDTH = 10
REACH = 3.8
"""The grid has this many points to each side of the mean on each axis, out to this many standard deviations."""

MAX_GRIDS = 5
SHRINKING = 0.5
"""Each grid is laid over the result of the last, until that keeps this share of its variance."""

MOST_BEARINGS = 12
"""Only this many of the loudest bearings are summed, which pin a position down well enough."""

OFFSET_EAST, OFFSET_NORTH, VARIANCE, GOOD, GOOD_HERE = range(5)
"""What is kept for each bearing: how its node's offset depends on the position, its variance at a known position, and
its chance of being no outlier, over the grid and at one point."""


@inner
def on_position(covariance: np.ndarray, state: int) -> tuple[float, float]:
    """By how much a state is expected to change for each metre by which the target lies further east, and north."""
    p = covariance
    determinant = max(p[X, X] * p[Y, Y] - p[X, Y] ** 2, 1e-12 * p[X, X] * p[Y, Y])
    east = (p[Y, Y] * p[state, X] - p[X, Y] * p[state, Y]) / determinant
    north = (p[X, X] * p[state, Y] - p[X, Y] * p[state, X]) / determinant
    return east, north


@inner
def position_moments(tracker: Tracker, detections: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Write the posterior's mean (2,) and covariance (2, 2). Return a table with a row for each bearing summed."""
    p = tracker.covariance
    table = np.zeros((min(len(detections), MOST_BEARINGS), GOOD_HERE + 1))
    for i in range(len(table)):
        offset = first_state(tracker.model, tracker.nodes[detections[i].node].slot) + OFFSET
        east, north = on_position(p, offset)
        table[i, OFFSET_EAST], table[i, OFFSET_NORTH] = east, north
        table[i, VARIANCE] = max(p[offset, offset] - east * p[offset, X] - north * p[offset, Y], 0.0)
    for s in (X, Y):
        mean[s] = tracker.mean[s]
        for t in (X, Y):
            covariance[s, t] = p[s, t]
    for _ in range(MAX_GRIDS):
        before = covariance[X, X] * covariance[Y, Y] - covariance[X, Y] ** 2
        _sum_over_grid(tracker, detections, table, mean, covariance)
        if covariance[X, X] * covariance[Y, Y] - covariance[X, Y] ** 2 > SHRINKING**2 * before:
            break
    return table


@inner
def _sum_over_grid(
    tracker: Tracker, detections: np.ndarray, table: np.ndarray, mean: np.ndarray, covariance: np.ndarray
) -> None:
    """Replace some moments by those of the posterior, on a grid that is laid over them."""
    cell = scratch(2, 2)  # the grid's two steps, one in each row
    prior = scratch(2, 2)
    square_root(covariance, cell)
    square_root(tracker.covariance, prior)
    for s in (X, Y):
        for t in (X, Y):
            cell[s, t] *= REACH / HALF_WIDTH
    total = sum_east = sum_north = east_east = east_north = north_north = 0.0
    table[:, GOOD] = 0.0
    for column in range(-HALF_WIDTH, HALF_WIDTH + 1):
        for row in range(-HALF_WIDTH, HALF_WIDTH + 1):
            if column * column + row * row > (HALF_WIDTH + 0.5) ** 2:
                continue
            east = column * cell[0, X]
            north = column * cell[0, Y] + row * cell[1, Y]
            first = (mean[X] + east - tracker.mean[X]) / prior[0, X]
            second = (mean[Y] + north - tracker.mean[Y] - first * prior[0, Y]) / prior[1, Y]
            weight = math.exp(-(first * first + second * second) / 2)
            weight *= _likelihood(tracker, detections, table, mean[X] + east, mean[Y] + north, cell)
            total += weight
            sum_east += weight * east
            sum_north += weight * north
            east_east += weight * east * east
            east_north += weight * east * north
            north_north += weight * north * north
            for i in range(len(table)):
                table[i, GOOD] += weight * table[i, GOOD_HERE]
    total = max(total, 1e-300)
    east, north = sum_east / total, sum_north / total
    mean[X] += east
    mean[Y] += north
    # Each point stands for its cell, whose own variance is a twelfth of the square of its steps.
    covariance[X, X] = east_east / total - east * east + cell[0, X] ** 2 / 12
    covariance[X, Y] = covariance[Y, X] = east_north / total - east * north + cell[0, X] * cell[0, Y] / 12
    covariance[Y, Y] = north_north / total - north * north + (cell[0, Y] ** 2 + cell[1, Y] ** 2) / 12
    for i in range(len(table)):
        table[i, GOOD] /= total


@inner
def _likelihood(
    tracker: Tracker, detections: np.ndarray, table: np.ndarray, east: float, north: float, cell: np.ndarray
) -> float:
    """The density of the bearings if the target is in the cell about a point."""
    share = wild_share(tracker)
    density = 1.0
    for i in range(len(table)):
        detection = detections[i]
        if not math.isfinite(detection.azimuth):
            continue
        node = tracker.nodes[detection.node]
        dx, dy = east - node.east, north - node.north
        flat_squared = max(dx * dx + dy * dy, 1e-12)
        offset = tracker.mean[first_state(tracker.model, node.slot) + OFFSET]
        offset += table[i, OFFSET_EAST] * (east - tracker.mean[X]) + table[i, OFFSET_NORTH] * (north - tracker.mean[Y])
        residual = wrap(detection.azimuth - offset - math.atan2(dx, dy))
        steepness = 1 + (tracker.model.target_depth - node.depth) ** 2 / flat_squared
        blur = ((dy * cell[0, X] - dx * cell[0, Y]) ** 2 + (dx * cell[1, Y]) ** 2) / (12 * flat_squared)
        variance = detection.variance * steepness + table[i, VARIANCE]
        variance += (blur + tracker.model.drift_variance) / flat_squared
        as_good = (1 - share) * math.exp(-residual * residual / (2 * variance)) / math.sqrt(math.tau * variance)
        either = as_good + share * wild_density(residual)
        table[i, GOOD_HERE] = as_good / either
        density *= either
    return density
