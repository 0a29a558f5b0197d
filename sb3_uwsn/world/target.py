"""The target: a simulated one, or a real track replayed."""

import math

from sb3_uwsn.jit import inner
from sb3_uwsn.models.slots import motion
from sb3_uwsn.world import noise
from sb3_uwsn.world.truth import Worlds, true_target

LEVEL, VESSEL, START, SPEED, HEADING, EAST, NORTH, DEPTH, DIVE, TURN, CUE = range(11)
"""The draws of one pass."""

MARGIN = 0.1
"""A simulated pass is aimed to stay this share of the field's size from its edges, where the field allows."""


@inner
def replay(world: Worlds, sample: int, toward: int) -> None:
    """Put the target at a sample of its track, moving as it does between there and a neighbouring sample."""
    truth = world.truth
    truth.sample = sample
    truth.east, truth.north, truth.depth = world.samples[sample]
    east, north, depth = world.samples[toward]
    dt = world.nature.step_time * (toward - sample)
    truth.vx = (east - truth.east) / dt
    truth.vy = (north - truth.north) / dt
    truth.vz = (depth - truth.depth) / dt


@inner
def _pass_key(world: Worlds) -> noise.Key:
    return noise.split(noise.split(world.truth.key, noise.PASS), world.truth.tick)


@inner
def launch(world: Worlds) -> None:
    """Start a pass. A replayed one draws a vessel and then a stretch of its track, so that vessels count equally."""
    nature = world.nature
    truth = world.truth
    key = _pass_key(world)
    truth.pass_time = 0.0
    truth.source_level = noise.between(key, LEVEL, nature.quietest, nature.loudest)
    if len(world.starts) > 0:
        truth.vessel = int(noise.uniform(key, VESSEL) * (len(world.first_start) - 1))
        first, last = world.first_start[truth.vessel], world.first_start[truth.vessel + 1]
        start = world.starts[first + int(noise.uniform(key, START) * (last - first))]
        replay(world, start, start + 1)
        return

    truth.vessel = -1
    speed = noise.between(key, SPEED, nature.slowest, nature.fastest)
    heading = 2 * math.pi * noise.uniform(key, HEADING)
    truth.vx, truth.vy = speed * math.sin(heading), speed * math.cos(heading)
    truth.turn_rate = math.sqrt(nature.turn_variance) * noise.normal(key, TURN)

    # Draw the middle of the pass, and go back from there.
    half = nature.n_steps * nature.step_time / 2
    room_east = max(nature.width * (0.5 - MARGIN) - abs(truth.vx) * half, 0.0)
    room_north = max(nature.height * (0.5 - MARGIN) - abs(truth.vy) * half, 0.0)
    truth.east = nature.centre_east + noise.between(key, EAST, -room_east, room_east) - truth.vx * half
    truth.north = nature.centre_north + noise.between(key, NORTH, -room_north, room_north) - truth.vy * half
    truth.east += nature.current_east * truth.time  # to where the field has been carried
    truth.north += nature.current_north * truth.time
    truth.depth = nature.target_depth
    truth.vz = 0.0
    if nature.dimensions == 3:
        truth.depth *= 0.5 + noise.uniform(key, DEPTH)
        truth.vz = math.sqrt(nature.dive_variance) * noise.normal(key, DIVE)


@inner
def noisy_cue(world: Worlds) -> tuple[tuple[float, float, float], tuple[float, float]]:
    """An outside report of the position and the horizontal velocity at the start of a pass."""
    truth = world.truth
    key = noise.split(_pass_key(world), CUE)
    position_sd = math.sqrt(world.nature.cue_position_variance)
    velocity_sd = math.sqrt(world.nature.cue_velocity_variance)
    east = truth.east + position_sd * noise.normal(key, 0)
    north = truth.north + position_sd * noise.normal(key, 1)
    vx = truth.vx + velocity_sd * noise.normal(key, 2)
    vy = truth.vy + velocity_sd * noise.normal(key, 3)
    depth = truth.depth + position_sd * noise.normal(key, 4)
    return (east, north, depth), (vx, vy)


@inner
def move(world: Worlds) -> None:
    """Advance the target and the clock by one step."""
    truth = world.truth
    dt = world.nature.step_time
    truth.tick += 1
    truth.time += dt
    if len(world.starts) > 0:
        replay(world, truth.sample + 1, truth.sample)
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
    moved = motion(world.nature).move(true_target(truth), truth.pass_time, dt, draws)
    truth.pass_time += dt
    truth.east, truth.north = moved.east, moved.north
    truth.vx, truth.vy = moved.vx, moved.vy
    truth.turn_rate = moved.turn_rate
    if world.nature.dimensions == 3:
        truth.depth = moved.depth
        truth.vz = moved.vz
