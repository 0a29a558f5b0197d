"""What the nodes hear: noisy levels everywhere in range, and bearings where they are awake."""

import math

import numpy as np

from sb3_uwsn.jit import Record, inner
from sb3_uwsn.physics.acoustics import bearing_variance, transmission_loss
from sb3_uwsn.physics.motion import travel_time, wrap
from sb3_uwsn.world import noise
from sb3_uwsn.world.field import cell_at, drift, has_failed, true_bias
from sb3_uwsn.world.truth import Worlds

AZIMUTH, ELEVATION, MISS, LOSS, OUTLIER, OUTLIER_SIZE = range(6)
"""The draws of one report."""

LEAST_OUTLIER, MOST_OUTLIER = math.radians(20), math.radians(60)


@inner
def _offset(model: Record, truth: Record, node: Record) -> tuple[float, float, float]:
    """From a node to where the sound that reaches it now was made: east, north, down."""
    east, north = truth.east - node.east - node.drift_east, truth.north - node.north - node.drift_north
    down = truth.depth - node.depth
    if model.delayed:
        delay = travel_time(east, north, down, truth.vx, truth.vy, truth.vz, model.sound_speed)
        return east - delay * truth.vx, north - delay * truth.vy, down - delay * truth.vz
    return east, north, down


@inner
def _level(model: Record, truth: Record, slant: float) -> float:
    return truth.source_level - transmission_loss(slant, model.spreading, model.absorption)


@inner
def listen(world: Worlds, heard: np.ndarray) -> int:
    """Write the measured level of each working node in range into ``heard``, and return how many there are."""
    model, nature, truth = world.model, world.nature, world.truth
    key, level_sd = noise.split(noise.split(truth.key, noise.LEVELS), truth.tick), math.sqrt(model.level_variance)
    west, south = cell_at(model, nature, truth.east - nature.reach, truth.north - nature.reach)
    east, north = cell_at(model, nature, truth.east + nature.reach, truth.north + nature.reach)
    n = 0
    for first_cell in range(south * nature.columns, (north + 1) * nature.columns, nature.columns):
        for place in range(world.cell_start[first_cell + west], world.cell_start[first_cell + east + 1]):
            index = world.by_cell[place]
            if model.drift_variance > 0:
                drift(world, index)
            x, y, z = _offset(model, truth, world.nodes[index])
            if x * x + y * y > model.sensing_range**2 or (nature.failure_rate > 0 and has_failed(nature, truth, index)):
                continue
            heard[n].node = index
            heard[n].level = _level(model, truth, math.sqrt(x * x + y * y + z * z)) + level_sd * noise.normal(
                key, index
            )
            n += 1
    return n


@inner
def report(world: Worlds, index: int, is_head: bool) -> tuple[float, float]:
    """The azimuth and elevation that reach the head from a woken node, in rad. NaN stands for none.

    The error is the same in every direction across the line of sight, so the azimuth's grows as the line steepens.
    """
    model, nature, truth = world.model, world.nature, world.truth
    key = noise.split(noise.split(noise.split(truth.key, noise.BEARINGS), truth.tick), index)
    if noise.uniform(key, MISS) < nature.miss_rate or (not is_head and noise.uniform(key, LOSS) < nature.packet_loss):
        return math.nan, math.nan
    east, north, down = _offset(model, truth, world.nodes[index])
    flat = max(math.sqrt(east * east + north * north), 1e-9)
    slant = math.sqrt(flat * flat + down * down)
    sd = math.sqrt(bearing_variance(model, _level(model, truth, slant)))
    azimuth = math.atan2(east, north) + sd * slant / flat * noise.normal(key, AZIMUTH) + true_bias(nature, truth, index)
    if noise.uniform(key, OUTLIER) < nature.outlier_rate:
        size = noise.between(key, OUTLIER_SIZE, LEAST_OUTLIER - MOST_OUTLIER, MOST_OUTLIER - LEAST_OUTLIER)
        azimuth += size + math.copysign(LEAST_OUTLIER, size)
    if model.dimensions == 2:
        return wrap(azimuth), math.nan
    return wrap(azimuth), math.atan2(-down, flat) + sd * noise.normal(key, ELEVATION)
