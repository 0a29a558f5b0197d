"""A target's state, and the pieces that its motion is made of."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

import numba
from numba.extending import overload_method

from sb3_uwsn.jit import inner

X, Y, VX, VY, Z, VZ = range(6)
"""A motion state as a vector: east, north and their rates and, in 3-D, depth and its rate. A turn rate may follow."""

N_DRAWS = 7
Noise = tuple[float, float, float, float, float, float, float]
"""The independent standard normal draws of one move."""


class Target(NamedTuple):
    """Where a target is, in m, and how it moves, in m/s. The turn rate is anticlockwise, in rad/s."""

    east: float
    north: float
    depth: float
    vx: float
    vy: float
    vz: float
    turn_rate: float


def _replace(
    target: Target,
    east: Any = None,
    north: Any = None,
    depth: Any = None,
    vx: Any = None,
    vy: Any = None,
    vz: Any = None,
    turn_rate: Any = None,
) -> Target:
    return Target(
        target.east if east is None else float(east),
        target.north if north is None else float(north),
        target.depth if depth is None else float(depth),
        target.vx if vx is None else float(vx),
        target.vy if vy is None else float(vy),
        target.vz if vz is None else float(vz),
        target.turn_rate if turn_rate is None else float(turn_rate),
    )


@overload_method(numba.types.BaseNamedTuple, "_replace")
@wraps(_replace)
def _compile_replace(target: Any, *_: Any, **__: Any) -> Callable[..., Target] | None:
    """Numba lacks a named tuple's ``_replace``, which is the natural way to change a target."""
    return _replace if target.instance_class is Target else None


@inner
def steer(target: Target, turn_rate: float, dt: float) -> Target:
    """The target after ``dt`` at a constant speed and this turn rate. A rate of zero keeps it straight."""
    angle = turn_rate * dt
    cos = 1.0
    sin = angle
    ahead = dt
    aside = dt * angle / 2
    if abs(angle) >= 1e-6:
        cos = math.cos(angle)
        sin = math.sin(angle)
        ahead = sin / turn_rate
        aside = (1 - cos) / turn_rate
    return Target(
        target.east + ahead * target.vx - aside * target.vy,
        target.north + aside * target.vx + ahead * target.vy,
        target.depth + target.vz * dt,
        cos * target.vx - sin * target.vy,
        sin * target.vx + cos * target.vy,
        target.vz,
        target.turn_rate,
    )


@inner
def accelerate(target: Target, dt: float, noise: Noise, density: float, dive_density: float = 0.0) -> Target:
    """The target with the effect of white acceleration over ``dt``. It uses the first six draws.

    On each axis, the position and the velocity gain the covariance ``density [[dt³/3, dt²/2], [dt²/2, dt]]``.

    :param density: The spectral density on each horizontal axis, m²/s³.
    :param dive_density: That on the vertical axis.
    """
    flat = math.sqrt(density * dt)
    dive = math.sqrt(dive_density * dt)
    return Target(
        target.east + flat * dt * (noise[0] / 2 + noise[1] / math.sqrt(12)),
        target.north + flat * dt * (noise[2] / 2 + noise[3] / math.sqrt(12)),
        target.depth + dive * dt * (noise[4] / 2 + noise[5] / math.sqrt(12)),
        target.vx + flat * noise[0],
        target.vy + flat * noise[2],
        target.vz + dive * noise[4],
        target.turn_rate,
    )
