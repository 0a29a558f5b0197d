"""Several targets at once: their coming and going, at random or as a real scene has it."""

import math
from typing import NamedTuple

import numpy as np

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.jit import Record, as_record, borrow, inlined, inner, record
from sb3_uwsn.physics.geometry import beyond
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.scenario.site import Site
from sb3_uwsn.world import noise, target
from sb3_uwsn.world.truth import TRUTH, Worlds
from sb3_uwsn.world.visits import aim

MAX_IN_EARSHOT = 10_000

TICKS_APART = 2**32
"""Draws are keyed by the tick. Each target's clock is ahead by this times its serial, so that it has its own."""

WARM_UP = 4.0
MOST_WARM_UP = 100_000
"""Simulated traffic has run for this many crossings of the field when an episode begins, and at most so many steps."""

ARRIVALS, SCENE_START, VESSEL_LEVELS = range(2, 5)
"""Draws of the stream ``TRAFFIC``, after those of one visit."""

CENSUS = record(
    n_targets=np.int64,  # within earshot of the field; they fill the first places
    n_come=np.int64,  # in this episode
    tick=np.int64,  # of the scene's clock, or since the traffic began
    next_visit=np.int64,  # of the scene
)


class Crowds(NamedTuple):
    """The targets of a batch of worlds. :func:`one` drops the batch axis of the fields that have one."""

    habits: Record  # (1,) the constants of the traffic and of the reports
    edges: np.ndarray  # (n_edges, 3) the field's outline
    visits: np.ndarray  # those of the site's scene, or none
    census: Record  # (batch,) CENSUS
    targets: np.ndarray  # (batch, room) TRUTH


def allocate(scenario: Scenario, site: Site, n_worlds: int) -> Crowds:
    """Crowds that have yet to begin.

    Targets are as dense in all of earshot as in the field. A straight way through that convex region is ``pi area /
    perimeter`` long on average, which sets the rate of arrivals.
    """
    traffic = scenario.traffic
    area, perimeter = site.area_and_perimeter(scenario.sensor.range)
    in_earshot = traffic.n_targets * area / site.area_and_perimeter()[0]
    slow, fast = np.maximum(scenario.target.speed, 1e-3).tolist()
    steps_per_metre = (math.log(fast / slow) / (fast - slow) if fast > slow else 1 / slow) / scenario.step_time
    crossing = math.pi * area / perimeter * steps_per_metre
    if scenario.tracks is None and in_earshot > MAX_IN_EARSHOT:
        raise ScenarioError(
            f"traffic.n_targets: {in_earshot:,.0f} targets would be within sensor.range of the field at once, and the "
            f"limit is {MAX_IN_EARSHOT:,}"
        )
    habits = as_record(
        arrivals=in_earshot / crossing,  # in a step
        warm_up=min(round(WARM_UP * crossing), MOST_WARM_UP),
        earliest_start=site.scene.earliest_start,
        latest_start=site.scene.latest_start,
        false_alarms=traffic.false_alarms,
        mask_angle=math.radians(traffic.mask_deg),
        least_snr=scenario.sensor.member_snr_db,
    )
    room = site.scene.most_at_once or 32 + round(2 * in_earshot)
    edges = np.ascontiguousarray(site.edges)
    return Crowds(habits, edges, site.scene.visits, np.zeros(n_worlds, CENSUS), np.zeros((n_worlds, room), TRUTH))


@inlined
def one(crowds: Crowds, b: int) -> Crowds:
    """Crowd ``b`` of a batch."""
    return Crowds(
        crowds.habits[0], borrow(crowds.edges), borrow(crowds.visits), crowds.census[b], borrow(crowds.targets)[b]
    )


@inlined
def world_of(world: Worlds, truth: Record) -> Worlds:
    """The world with one of the crowd as its only target."""
    return Worlds(
        world.nature,
        world.fixed_positions,
        world.samples,
        world.starts,
        world.first_start,
        truth,
        world.nodes,
        world.cell_start,
        world.by_cell,
    )


@inner
def _key(world: Worlds, draw: int) -> noise.Key:
    return noise.split(noise.split(noise.split(world.truth.key, noise.TRAFFIC), 0), draw)


@inner
def _newcomer(world: Worlds, crowd: Crowds) -> Record:
    census = crowd.census
    truth = crowd.targets[census.n_targets]
    census.n_targets += 1
    census.n_come += 1
    truth.episode = census.n_come  # its serial
    truth.key = world.truth.key
    truth.tick = census.n_come * TICKS_APART
    truth.time = world.truth.time
    return truth


@inner
def _admit_simulated(world: Worlds, crowd: Crowds) -> None:
    count = noise.poisson(_key(world, ARRIVALS), crowd.census.tick, crowd.habits.arrivals)
    for _ in range(min(count, len(crowd.targets) - crowd.census.n_targets)):
        own = world_of(world, _newcomer(world, crowd))
        target.launch(own)
        aim(own, crowd.edges, world.nature.sensing_range)


@inner
def _admit_real(world: Worlds, crowd: Crowds) -> None:
    """Let in the vessels whose visits have begun. Each keeps one source level through an episode."""
    census = crowd.census
    nature = world.nature
    while census.next_visit < len(crowd.visits) and crowd.visits[census.next_visit]["first_tick"] <= census.tick:
        visit = crowd.visits[census.next_visit]
        census.next_visit += 1
        if census.tick < visit["end_tick"]:
            truth = _newcomer(world, crowd)
            truth.vessel = visit["vessel"]
            truth.source_level = noise.between(
                _key(world, VESSEL_LEVELS), truth.vessel, nature.quietest, nature.loudest
            )
            sample = visit["sample"] + census.tick - visit["first_tick"]
            target.replay(world_of(world, truth), sample, sample + 1 if sample == visit["sample"] else sample - 1)


@inner
def advance(world: Worlds, crowd: Crowds) -> None:
    """Move every target by a step. Those that go out of earshot leave, and others come."""
    census = crowd.census
    is_real = len(crowd.visits) > 0
    census.tick += 1
    for k in range(census.n_targets - 1, -1, -1):
        truth = crowd.targets[k]
        target.move(world_of(world, truth))
        truth.time = world.truth.time
        is_far = not is_real and beyond(crowd.edges, truth.east, truth.north) > world.nature.sensing_range
        if is_far or math.isnan(truth.east):
            census.n_targets -= 1
            crowd.targets[k] = crowd.targets[census.n_targets]
    if is_real:
        _admit_real(world, crowd)
    else:
        _admit_simulated(world, crowd)


@inner
def begin(world: Worlds, crowd: Crowds) -> None:
    """Begin an episode in the midst of the traffic."""
    census = crowd.census
    habits = crowd.habits
    census.n_targets = census.n_come = census.next_visit = census.tick = 0
    is_real = len(crowd.visits) > 0
    if is_real:
        census.tick = (
            int(noise.between(_key(world, SCENE_START), 0, habits.earliest_start, habits.latest_start + 1)) - 1
        )
    for _ in range(1 if is_real else habits.warm_up):
        advance(world, crowd)
