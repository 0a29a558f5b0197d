"""What a woken node reports of a crowd: unlabelled bearings with their levels, the loudest first."""

import math

import numpy as np

from sb3_uwsn.jit import inner, record
from sb3_uwsn.physics.acoustics import CLUTTER_EXCESS
from sb3_uwsn.physics.geometry import wrap
from sb3_uwsn.tracking.state import DETECTION_FIELDS, NOBODY
from sb3_uwsn.world import hearing, noise
from sb3_uwsn.world.crowd import Crowds, world_of
from sb3_uwsn.world.field import has_failed
from sb3_uwsn.world.truth import Worlds

SOUND = record(**DETECTION_FIELDS, target=np.int64, direction=float, level=float)
"""A target within range of a node: its place in the crowd, and its true azimuth and level."""

REPORTED = record(azimuth=float, level=float, source=np.int64)
"""One bearing of a report. Its source is a target's serial, or NOBODY, and is never shown to the network."""

LOSS, COUNT = range(2)
"""The draws of one report. Those of its false alarms follow."""


@inner
def _sounds_in_range(world: Worlds, crowd: Crowds, index: int, sounds: np.ndarray) -> np.ndarray:
    node = world.nodes[index]
    reach = 2 * world.nature.reach  # which allows for drift, and for the sound's travel
    n = 0
    for k in range(crowd.census.n_targets):
        truth = crowd.targets[k]
        if abs(truth.east - node.east) < reach and abs(truth.north - node.north) < reach:
            own = world_of(world, truth)
            line = hearing.true_line(own, index)
            if line.flat <= world.nature.sensing_range:
                sounds[n].target = k
                sounds[n].direction = math.atan2(line.east, line.north)
                sounds[n].level = hearing.true_level(own, line)
                n += 1
    return sounds[:n]


@inner
def _is_masked(sounds: np.ndarray, i: int, angle: float) -> bool:
    is_masked = False
    for other in range(len(sounds)):
        is_close = abs(wrap(sounds[other].direction - sounds[i].direction)) < angle
        is_masked |= is_close and sounds[other].level > sounds[i].level
    return is_masked


@inner
def _insert(report: np.ndarray, n: int, azimuth: float, level: float, source: int) -> int:
    """Put a bearing in its place among the first ``n``, and return their new number. A full report loses its last."""
    place = n
    while place > 0 and report[place - 1].level < level:
        if place < len(report):
            report[place] = report[place - 1]
        place -= 1
    if place < len(report):
        report[place].azimuth = azimuth
        report[place].level = level
        report[place].source = source
    return min(n + 1, len(report))


@inner
def _key(world: Worlds, index: int) -> noise.Key:
    return noise.split(noise.split(noise.split(world.truth.key, noise.CLUTTER), world.truth.tick), index)


@inner
def write_report(world: Worlds, crowd: Crowds, index: int, room: np.ndarray, report: np.ndarray) -> int:
    """Write what a node hears into ``REPORTED`` records, and return how many there are.

    :param room: A ``SOUND`` for each place of the crowd.
    """
    nature = world.nature
    threshold = nature.noise_level + crowd.habits.least_snr
    sounds = _sounds_in_range(world, crowd, index, room)
    n = 0
    for i in range(len(sounds)):
        sound = sounds[i]
        truth = crowd.targets[sound.target]
        levels = noise.split(noise.split(truth.key, noise.LEVELS), truth.tick)
        level = sound.level + math.sqrt(nature.level_variance) * noise.normal(levels, index)
        if level > threshold and not _is_masked(sounds, i, crowd.habits.mask_angle):
            sound.node = index
            sound.azimuth = math.nan
            hearing.detect(world_of(world, truth), sound, True)
            if math.isfinite(sound.azimuth):
                n = _insert(report, n, sound.azimuth, level, truth.episode)

    key = _key(world, index)
    for alarm in range(1, 1 + noise.poisson(key, COUNT, crowd.habits.false_alarms)):
        level = threshold - CLUTTER_EXCESS * math.log(noise.uniform(key, 2 * alarm))
        n = _insert(report, n, noise.between(key, 2 * alarm + 1, -math.pi, math.pi), level, NOBODY)
    return n


@inner
def is_silent(world: Worlds, index: int) -> bool:
    """Whether a node has failed."""
    return world.nature.failure_rate > 0 and has_failed(world.nature, world.truth, index)


@inner
def is_lost(world: Worlds, index: int) -> bool:
    """Whether a node's report of this step is lost on its way."""
    return noise.uniform(_key(world, index), LOSS) < world.nature.packet_loss
