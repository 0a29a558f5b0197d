"""The watch's traffic: one target after another, each from beyond earshot of the field, with quiet spells between."""

import math

import numpy as np

from sb3_uwsn.jit import Record, inner, record
from sb3_uwsn.physics.geometry import beyond
from sb3_uwsn.world import noise, target
from sb3_uwsn.world.truth import Worlds

VISIT = record(
    is_on=bool,  # whether there is a target
    due=np.int64,  # the tick at which the next one comes
)

QUIET, COURSE = range(2)
"""The draws of one visit."""


@inner
def _key(world: Worlds) -> noise.Key:
    return noise.split(noise.split(world.truth.key, noise.TRAFFIC), world.truth.tick)


@inner
def begin_quiet(world: Worlds, visit: Record, mean_time: float, least_steps: int) -> None:
    """Start a quiet spell. Beyond its least length it has no memory, so nothing foretells the next target."""
    steps = -math.log(noise.uniform(_key(world), QUIET)) * mean_time / world.nature.step_time
    visit.is_on = False
    visit.due = world.truth.tick + least_steps + 1 + int(steps)


@inner
def _stretch_within(edges: np.ndarray, margin: float, x: float, y: float, dx: float, dy: float) -> tuple[float, float]:
    """How far along a line it enters and leaves the field, widened by a margin. If it misses, it leaves first."""
    enters = -math.inf
    leaves = math.inf
    for edge in range(len(edges)):
        room = edges[edge, 2] + margin - edges[edge, 0] * x - edges[edge, 1] * y
        outward = edges[edge, 0] * dx + edges[edge, 1] * dy
        if outward < 0:
            enters = max(enters, room / outward)
        else:
            leaves = min(leaves, room / outward)
    return enters, leaves


@inner
def aim(world: Worlds, edges: np.ndarray, margin: float) -> None:
    """Put a launched target at the limit of earshot, on any line of its heading that comes this near to the field."""
    nature = world.nature
    truth = world.truth
    key = noise.split(_key(world), COURSE)
    speed = math.hypot(truth.vx, truth.vy)
    dx, dy = truth.vx / speed, truth.vy / speed
    widest = math.hypot(nature.width, nature.height) / 2 + 2 * margin
    attempt = 0
    while True:
        aside = noise.between(key, attempt, -widest, widest)
        east = nature.centre_east + aside * dy
        north = nature.centre_north - aside * dx
        enters, leaves = _stretch_within(edges, margin, east, north, dx, dy)
        if enters < leaves:
            enters, _ = _stretch_within(edges, nature.sensing_range, east, north, dx, dy)
            truth.east, truth.north = east + enters * dx, north + enters * dy
            return
        attempt += 1


@inner
def advance_visit(world: Worlds, visit: Record, edges: np.ndarray, quiet_time: float) -> bool:
    """Advance the target, if there is one, and the clock by a step. Returns whether a visit has just ended."""
    truth = world.truth
    is_replayed = len(world.starts) > 0
    if not visit.is_on:
        truth.tick += 1
        truth.time += world.nature.step_time
        if truth.tick >= visit.due:
            visit.is_on = True
            target.launch(world)
            if not is_replayed:
                aim(world, edges, 0.0)
        return False

    target.move(world)
    if math.isnan(truth.east) or (
        not is_replayed and beyond(edges, truth.east, truth.north) > world.nature.sensing_range
    ):
        begin_quiet(world, visit, quiet_time, 0)
    return not visit.is_on
