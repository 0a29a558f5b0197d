"""How a target moves, and where a node hears it."""

import math

from sb3_uwsn.jit import inner

X, Y, VX, VY, Z, VZ = range(6)
"""A motion state: east, north and their rates and, in 3-D, depth and its rate. A turn rate may follow."""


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
def travel_time(east: float, north: float, down: float, vx: float, vy: float, vz: float, sound_speed: float) -> float:
    """How long ago the sound that arrives now left a target with this present offset and velocity, in s."""
    closing = east * vx + north * vy + down * vz
    margin = max(sound_speed**2 - (vx * vx + vy * vy + vz * vz), sound_speed**2 / 2)
    return (math.sqrt(closing * closing + margin * (east * east + north * north + down * down)) - closing) / margin


@inner
def wrap(angle: float) -> float:
    """The same direction in [-π, π)."""
    return angle - 2 * math.pi * math.floor(angle / (2 * math.pi) + 0.5)
