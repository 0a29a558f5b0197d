"""Traffic's one compiled reset and step. It carries bearings and levels from each world to its network, and nothing
else."""

from typing import NamedTuple

import numpy as np

from sb3_uwsn.envs.stepping import RESET, REST, STEP, lay_out
from sb3_uwsn.jit import Record, borrow, inner, kernel, record
from sb3_uwsn.physics.geometry import beyond
from sb3_uwsn.physics.motion import X, Y
from sb3_uwsn.traffic import clusters, cycle, fusion, life, memory, posing
from sb3_uwsn.traffic.fusion import Room
from sb3_uwsn.traffic.memory import Networks
from sb3_uwsn.world import crowd, field, reports, truth
from sb3_uwsn.world.crowd import Crowds
from sb3_uwsn.world.truth import Worlds

OUTCOME = record(
    reward=float,
    terminated=bool,
    truncated=bool,
    energy=float,  # J by all nodes
    track_error=float,  # the GOSPA that the network expects of its tracks, m
    search_error=float,  # and of the targets that they lack
    n_members=np.int64,
    n_targets=np.int64,  # in the field
    n_tracks=np.int64,  # that are reported, and in the field
)

MEMBER = record(node=np.int64, n_bearings=np.int64)
"""A woken node. It has -1 bearings if its report did not arrive."""

POINT = record(identity=np.int64, position=(float, 2))


class Step(NamedTuple):
    """The result of one step of a batch, in fresh arrays. Only the first entries of a list, as an outcome counts them,
    are in use."""

    observations: np.ndarray  # (batch, size) for the next decision
    outcomes: np.ndarray  # (batch,) OUTCOME
    members: np.ndarray  # (batch, most members) MEMBER
    reports: np.ndarray  # (batch, most members, most bearings) REPORTED
    targets: np.ndarray  # (batch, room) POINT
    tracks: np.ndarray  # (batch, room) POINT


@inner
def _gather(
    world: Worlds, own: Crowds, net: Networks, chosen: np.ndarray, sounds: np.ndarray, step: Step, b: int
) -> None:
    """Wake the chosen nodes that are available, charge for them, and list what they report."""
    outcome = step.outcomes[b]
    for place in range(len(chosen)):
        index = chosen[place]
        if index >= 0 and clusters.is_available(net.model, net.nodes[index]):
            member = step.members[b, outcome.n_members]
            member.node = index
            member.n_bearings = -1
            clusters.command(net, index)
            if not reports.is_silent(world, index):
                n = reports.write_report(world, own, index, sounds, borrow(step.reports)[b, outcome.n_members])
                clusters.report(net, index, n)
                if index == net.status.sink or not reports.is_lost(world, index):
                    member.n_bearings = n
            outcome.n_members += 1


@inner
def _fuse(net: Networks, members: np.ndarray, reported: np.ndarray, heard: np.ndarray, room: Room) -> None:
    for i in range(len(members)):
        n = members[i].n_bearings
        if n >= 0:
            for j in range(n):
                heard[0, j], heard[1, j] = reported[i, j].azimuth, reported[i, j].level
            fusion.fuse_report(net, members[i].node, heard[0, :n], heard[1, :n], room)
    life.review(net)


@inner
def _list_points(own: Crowds, net: Networks, outcome: Record, targets: np.ndarray, tracks: np.ndarray) -> None:
    """The targets and the reported tracks that lie in the field. They are for the user, and not for the reward."""
    for k in range(own.census.n_targets):
        target = own.targets[k]
        if beyond(own.edges, target.east, target.north) <= 0:
            point = targets[outcome.n_targets]
            point.identity = target.episode
            point.position[0], point.position[1] = target.east, target.north
            outcome.n_targets += 1
    for index in range(net.status.n_tracks):
        if life.is_reported(net, index) and life.is_inside(net, index):
            point = tracks[outcome.n_tracks]
            point.identity = net.tracks[index].identity
            point.position[0], point.position[1] = net.means[index, X], net.means[index, Y]
            outcome.n_tracks += 1


@inner
def _let_nodes_drift(world: Worlds) -> None:
    for i in range(len(world.nodes) if world.nature.drift_variance > 0 else 0):
        field.drift(world, i)


@kernel
def advance(
    energy_price: float,
    worlds: Worlds,
    crowds: Crowds,
    networks: Networks,
    orders: np.ndarray,
    chosen: np.ndarray,
    step: Step,
    first: int,
    last: int,
) -> None:
    """Carry out the orders for copies ``first`` to ``last - 1``, and fill a step's arrays of zeros.

    :param energy_price: What the reward charges for a joule, in m.
    :param chosen: (batch, most members) nodes, each at most once, padded with -1.
    """
    owned = fusion.make_room(networks, step.reports.shape[2])
    sounds = np.empty(crowds.targets.shape[1], reports.SOUND)
    heard = np.empty((2, step.reports.shape[2]))
    relevant = np.empty(networks.outside.shape)
    gains = np.empty(posing.N_LINKS)
    for b in range(first, last):
        world = truth.one(worlds, b)
        own = crowd.one(crowds, b)
        net = memory.one(networks, b)
        room = fusion.borrowed(owned)
        outcome = step.outcomes[b]
        if orders[b] == RESET:
            lay_out(world, net.nodes)
            crowd.begin(world, own)
            cycle.deploy(net)
            clusters.form(net)
            orders[b] = STEP
        elif orders[b] == STEP:
            spent_before = clusters.total_spent(net)
            _let_nodes_drift(world)
            _gather(world, own, net, borrow(chosen)[b], borrow(sounds), step, b)
            _fuse(net, borrow(step.members)[b, : outcome.n_members], borrow(step.reports)[b], borrow(heard), room)
            _list_points(own, net, outcome, borrow(step.targets)[b], borrow(step.tracks)[b])
            outcome.track_error, outcome.search_error = life.expected_errors(net)

            world.truth.tick += 1
            world.truth.time += world.nature.step_time
            crowd.advance(world, own)
            cycle.wait(net, net.model.step_time)
            spent = clusters.total_spent(net) - spent_before
            outcome.energy = spent + (spent_before if world.truth.tick == 1 else 0.0)  # the first clusters' forming
            outcome.reward = -(outcome.track_error + outcome.search_error + energy_price * spent) / net.beliefs.cutoff
            outcome.truncated = world.truth.tick >= net.model.n_steps
            orders[b] = REST if outcome.truncated else STEP
        posing.pose(net, posing.sheet_of(step.observations, b, len(net.nodes), relevant, gains), room.sightings)
