"""The target: a simulated one, or a real track replayed."""

import math

from sb3_uwsn.jit import inner
from sb3_uwsn.physics import motion
from sb3_uwsn.world import noise
from sb3_uwsn.world.truth import Worlds

LEVEL, VESSEL, START, SPEED, HEADING, EAST, NORTH, DEPTH, DIVE, TURN, CUE = range(11)
"""The draws of one pass."""

MARGIN = 0.1
"""A simulated pass is aimed to stay this share of the field's size from its edges, where the field allows."""


@inner
def _replay(world: Worlds, sample: int, toward: int) -> None:
    """Put the target at a sample of its track, moving as it does between there and a neighbouring sample."""
    truth, here, there = world.truth, world.samples[sample], world.samples[toward]
    truth.sample, truth.east, truth.north, truth.depth = sample, here[0], here[1], here[2]
    dt = world.model.step_time * (toward - sample)
    truth.vx, truth.vy, truth.vz = (there[0] - here[0]) / dt, (there[1] - here[1]) / dt, (there[2] - here[2]) / dt


@inner
def _pass_key(world: Worlds) -> noise.Key:
    return noise.split(noise.split(world.truth.key, noise.PASS), world.truth.tick)


@inner
def launch(world: Worlds) -> None:
    """Start a pass. A replayed one draws a vessel and then a stretch of its track, so that vessels count equally."""
    model, nature, truth, key = world.model, world.nature, world.truth, _pass_key(world)
    truth.source_level = noise.between(key, LEVEL, nature.quietest, nature.loudest)
    if len(world.starts) > 0:
        truth.vessel = int(noise.uniform(key, VESSEL) * (len(world.first_start) - 1))
        first, last = world.first_start[truth.vessel], world.first_start[truth.vessel + 1]
        start = world.starts[first + int(noise.uniform(key, START) * (last - first))]
        _replay(world, start, start + 1)
        return
    speed, heading = (
        noise.between(key, SPEED, nature.slowest, nature.fastest),
        2 * math.pi * noise.uniform(key, HEADING),
    )
    truth.vessel, truth.vx, truth.vy = -1, speed * math.sin(heading), speed * math.cos(heading)
    half = model.n_steps * model.step_time / 2
    room_east = max(nature.width * (0.5 - MARGIN) - abs(truth.vx) * half, 0.0)
    room_north = max(nature.height * (0.5 - MARGIN) - abs(truth.vy) * half, 0.0)
    truth.east = model.centre_east + noise.between(key, EAST, -room_east, room_east) - truth.vx * half
    truth.north = model.centre_north + noise.between(key, NORTH, -room_north, room_north) - truth.vy * half
    truth.turn_rate = math.sqrt(model.turn_variance) * noise.normal(key, TURN)
    truth.depth, truth.vz = model.target_depth, 0.0
    if model.dimensions == 3:
        truth.depth *= 0.5 + noise.uniform(key, DEPTH)
        truth.vz = math.sqrt(model.dive_variance) * noise.normal(key, DIVE)


@inner
def noisy_cue(world: Worlds) -> tuple[tuple[float, float, float], tuple[float, float]]:
    """An outside report of the position and the horizontal velocity at the start of a pass."""
    truth, key = world.truth, noise.split(_pass_key(world), CUE)
    near, slow = math.sqrt(world.model.cue_position_variance), math.sqrt(world.model.cue_velocity_variance)
    east, north = truth.east + near * noise.normal(key, 0), truth.north + near * noise.normal(key, 1)
    velocity = truth.vx + slow * noise.normal(key, 2), truth.vy + slow * noise.normal(key, 3)
    return (east, north, truth.depth + near * noise.normal(key, 4)), velocity


@inner
def move(world: Worlds) -> None:
    """Advance the target and the clock by one step."""
    model, truth, dt = world.model, world.truth, world.model.step_time
    truth.tick += 1
    truth.time += dt
    if len(world.starts) > 0:
        _replay(world, truth.sample + 1, truth.sample)
        return
    key = noise.split(noise.split(truth.key, noise.MOTION), truth.tick)
    draws = (
        noise.normal(key, 0),
        noise.normal(key, 1),
        noise.normal(key, 2),
        noise.normal(key, 3),
        noise.normal(key, 4),
        noise.normal(key, 5),
        noise.normal(key, 6),
    )
    before = motion.Target(truth.east, truth.north, truth.depth, truth.vx, truth.vy, truth.vz, truth.turn_rate)
    after = motion.move(model, before, dt, draws)
    truth.east = after.east
    truth.north = after.north
    truth.vx = after.vx
    truth.vy = after.vy
    truth.turn_rate = after.turn_rate
    if model.dimensions == 3:
        truth.depth = after.depth
        truth.vz = after.vz
