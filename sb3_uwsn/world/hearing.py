"""What the nodes hear: noisy levels everywhere in range, and bearings where they are awake."""

import math

import numpy as np

from sb3_uwsn.jit import Record, inner
from sb3_uwsn.models.slots import propagation, sensor
from sb3_uwsn.physics.geometry import Line, line_of_sight, wrap
from sb3_uwsn.world import noise
from sb3_uwsn.world.field import cells_in_reach, drift, has_failed, persistent_error, true_bias
from sb3_uwsn.world.truth import Worlds, true_target

AZIMUTH, ELEVATION, MISS, LOSS, OUTLIER, OUTLIER_SIZE, READING = range(7)
"""The draws of one report."""

LEAST_OUTLIER = math.radians(20)
MOST_OUTLIER = math.radians(60)


@inner
def true_line(world: Worlds, index: int) -> Line:
    """From where a node really is to the target."""
    node = world.nodes[index]
    east, north = node.east + node.drift_east, node.north + node.drift_north
    return line_of_sight(true_target(world.truth), east, north, node.depth, world.nature.sound_speed)


@inner
def true_level(world: Worlds, line: Line) -> float:
    """The level at the end of a line, dB."""
    return world.truth.source_level - propagation(world.nature).loss(line)


@inner
def listen(world: Worlds, heard: np.ndarray) -> int:
    """Write the measured level of each working node in range into ``heard``, and return how many there are."""
    nature = world.nature
    truth = world.truth
    key = noise.split(noise.split(truth.key, noise.LEVELS), truth.tick)
    level_sd = math.sqrt(nature.level_variance)
    west, east, south, north = cells_in_reach(nature, truth)
    n = 0
    for first_cell in range(south * nature.columns, (north + 1) * nature.columns, nature.columns):
        for place in range(world.cell_start[first_cell + west], world.cell_start[first_cell + east + 1]):
            index = world.by_cell[place]
            if nature.drift_variance > 0:
                drift(world, index)
            line = true_line(world, index)
            if line.east**2 + line.north**2 > nature.sensing_range**2:
                continue
            if nature.failure_rate > 0 and has_failed(nature, truth, index):
                continue
            heard[n].node = index
            heard[n].level = true_level(world, line) + level_sd * noise.normal(key, index)
            n += 1
    return n


@inner
def detect(world: Worlds, report: Record, is_head: bool) -> None:
    """Write what reaches the head from a woken node: its ``azimuth``, ``elevation`` and ``reading``, if any.

    The error is the same in every direction across the line of sight, so the azimuth's grows as the line steepens.
    """
    nature = world.nature
    truth = world.truth
    key = noise.split(noise.split(noise.split(truth.key, noise.BEARINGS), truth.tick), report.node)
    if noise.uniform(key, MISS) < nature.miss_rate or (not is_head and noise.uniform(key, LOSS) < nature.packet_loss):
        return
    line = true_line(world, report.node)
    snr = true_level(world, line) - nature.noise_level
    if nature.has_reading:
        sd = math.sqrt(sensor(nature).reading_variance(line, snr))
        if math.isfinite(sd):
            report.reading = sensor(nature).reading(line) + sd * noise.normal(key, READING)

    sd = math.sqrt(sensor(nature).bearing_variance(line, snr))
    if not math.isfinite(sd):
        return
    azimuth = math.atan2(line.east, line.north) + sd * line.slant / line.flat * noise.normal(key, AZIMUTH)
    azimuth += true_bias(nature, truth, report.node)
    if nature.persistent_sd > 0:
        azimuth += persistent_error(nature, truth, report.node)
    if noise.uniform(key, OUTLIER) < nature.outlier_rate:
        size = noise.between(key, OUTLIER_SIZE, LEAST_OUTLIER - MOST_OUTLIER, MOST_OUTLIER - LEAST_OUTLIER)
        azimuth += size + math.copysign(LEAST_OUTLIER, size)
    report.azimuth = wrap(azimuth)
    if nature.dimensions == 3:
        report.elevation = math.atan2(-line.down, line.flat) + sd * noise.normal(key, ELEVATION)
