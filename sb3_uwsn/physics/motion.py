"""How a target moves, and where a node hears it."""

import math
from typing import NamedTuple

from sb3_uwsn.jit import Record, inner

X, Y, VX, VY, Z, VZ = range(6)
"""A motion state: east, north and their rates and, in 3-D, depth and its rate. A turn rate may follow."""

N_DRAWS = 7
Noise = tuple[float, float, float, float, float, float, float]
"""The independent standard normal draws of one move."""


class Target(NamedTuple):
    """Where a target is, in m, and how it moves, in m/s and rad/s."""

    east: float
    north: float
    depth: float
    vx: float
    vy: float
    vz: float
    turn_rate: float


@inner
def turn(rate: float, dt: float) -> tuple[float, float, float, float]:
    """An anticlockwise turn in rad/s for ``dt``, as (ahead, aside, cos, sin).

    The target moves by ``ahead`` times its velocity and ``aside`` times that velocity turned left, and the velocity
    rotates by the angle of ``cos`` and ``sin``. A rate of zero gives the constant-velocity model.
    """
    angle = rate * dt
    if abs(angle) < 1e-6:
        return dt, dt * angle / 2, 1.0, angle
    cos, sin = math.cos(angle), math.sin(angle)
    return sin / rate, (1 - cos) / rate, cos, sin


@inner
def white_acceleration(density: float, dt: float, first: float, second: float) -> tuple[float, float]:
    """What white acceleration adds to a position and a velocity over ``dt``, given two standard normal draws."""
    size = math.sqrt(density * dt)
    return size * dt * (first / 2 + second / math.sqrt(12)), size * first


@inner
def move(model: Record, target: Target, dt: float, noise: Noise) -> Target:
    """The target ``dt`` later. The world calls this with random draws, and the filter works out what they can do."""
    ahead, aside, cos, sin = turn(target.turn_rate, dt)
    dx, dvx = white_acceleration(model.process_noise, dt, noise[0], noise[1])
    dy, dvy = white_acceleration(model.process_noise, dt, noise[2], noise[3])
    dz, dvz = white_acceleration(model.dive_noise, dt, noise[4], noise[5])
    turn_rate = 0.0
    if model.turn_variance > 0:
        kept = math.exp(-dt / model.turn_time)
        turn_rate = kept * target.turn_rate + math.sqrt(model.turn_variance * (1 - kept * kept)) * noise[6]
    return Target(
        target.east + ahead * target.vx - aside * target.vy + dx,
        target.north + aside * target.vx + ahead * target.vy + dy,
        target.depth + target.vz * dt + dz,
        cos * target.vx - sin * target.vy + dvx,
        sin * target.vx + cos * target.vy + dvy,
        target.vz + dvz,
        turn_rate,
    )


@inner
def travel_time(east: float, north: float, down: float, vx: float, vy: float, vz: float, sound_speed: float) -> float:
    """How long ago the sound that arrives now left a target with this present offset and velocity, in s."""
    closing = east * vx + north * vy + down * vz
    margin = max(sound_speed**2 - (vx * vx + vy * vy + vz * vz), sound_speed**2 / 2)
    return (math.sqrt(closing * closing + margin * (east * east + north * north + down * down)) - closing) / margin


@inner
def wrap(angle: float) -> float:
    """The same direction in [-π, π)."""
    return angle - 2 * math.pi * math.floor(angle / (2 * math.pi) + 0.5)
