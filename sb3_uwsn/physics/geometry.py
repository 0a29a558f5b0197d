"""The line from a node to a target, and how far a point lies outside a field."""

import math
from typing import NamedTuple

import numpy as np

from sb3_uwsn.jit import inner
from sb3_uwsn.physics.motion import Target

AT_ONCE = math.inf
"""The sound speed at which a node hears a target where it is now."""


class Line(NamedTuple):
    """The line from a node to where it hears the target, in m and s."""

    east: float
    north: float
    down: float
    flat: float
    """The horizontal range. It is never quite zero."""
    slant: float
    """The length of the line."""
    node_depth: float
    target_depth: float
    closing_speed: float
    """How fast the target shortens the line, m/s."""
    delay: float
    """How long ago the sound left the target."""


@inner
def line_of_sight(target: Target, east: float, north: float, depth: float, sound_speed: float) -> Line:
    """The line from a node at this position to where the sound that reaches it now was made."""
    dx = target.east - east
    dy = target.north - north
    dz = target.depth - depth
    delay = 0.0
    if sound_speed != AT_ONCE:
        delay = _travel_time(dx, dy, dz, target, sound_speed)
        dx -= delay * target.vx
        dy -= delay * target.vy
        dz -= delay * target.vz
    flat_squared = dx * dx + dy * dy
    if flat_squared < 1e-24:  # straight above the node, or so nearly that the square has lost its digits
        dx, dy, flat_squared = 0.0, 1e-6, 1e-12
    slant = math.sqrt(flat_squared + dz * dz)
    closing_speed = -(dx * target.vx + dy * target.vy + dz * target.vz) / slant
    return Line(dx, dy, dz, math.sqrt(flat_squared), slant, depth, depth + dz, closing_speed, delay)


@inner
def _travel_time(dx: float, dy: float, dz: float, target: Target, sound_speed: float) -> float:
    """The root ``t`` of ``|offset - t velocity| = t sound_speed``, in s."""
    receding = dx * target.vx + dy * target.vy + dz * target.vz
    speed_squared = target.vx * target.vx + target.vy * target.vy + target.vz * target.vz
    margin = max(sound_speed**2 - speed_squared, sound_speed**2 / 2)  # an estimate's speed may be absurd
    return (math.sqrt(receding * receding + margin * (dx * dx + dy * dy + dz * dz)) - receding) / margin


@inner
def wrap(angle: float) -> float:
    """The same direction in [-π, π)."""
    return angle - 2 * math.pi * math.floor(angle / (2 * math.pi) + 0.5)


@inner
def beyond(edges: np.ndarray, east: float, north: float) -> float:
    """How far a point lies beyond the farthest edge of a convex field, m. Inside, it is negative.

    :param edges: (n_edges, 3) each one's outward unit normal (east, north), and its offset along that normal.
    """
    farthest = -math.inf
    for edge in range(len(edges)):
        farthest = max(farthest, edges[edge, 0] * east + edges[edge, 1] * north - edges[edge, 2])
    return farthest
