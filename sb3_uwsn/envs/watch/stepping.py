"""The watch's one compiled reset and step. It carries sound from each world to the nodes that are awake, and packets
between nodes, and nothing else. Only the reward asks where the target is."""

import math
from typing import NamedTuple

import numpy as np

from sb3_uwsn.envs.stepping import RESET, REST, STEP, lay_out
from sb3_uwsn.envs.watch.credit import blame
from sb3_uwsn.jit import Record, borrow, inner, kernel, record
from sb3_uwsn.network.energy import separation
from sb3_uwsn.physics.geometry import beyond
from sb3_uwsn.physics.motion import X, Y, Z
from sb3_uwsn.tracking.state import HEARD
from sb3_uwsn.watch import memory, node, tracks
from sb3_uwsn.watch.inputs import write_inputs
from sb3_uwsn.watch.memory import Watchers, track_of
from sb3_uwsn.world import hearing, noise, truth, visits
from sb3_uwsn.world.truth import Worlds

OUTCOME = record(
    reward=float,
    terminated=bool,
    truncated=bool,
    energy=float,  # J by all nodes
    target_present=bool,  # in the field
    held=bool,
    n_awake=np.int64,
    n_reports=np.int64,
    penalty=float,  # what the reward charges for a missed step
    penalty_allowance=float,  # as much of that as the promise allows, on average
    true_position=(float, 3),  # NaN while there is no target
    estimated_position=(float, 3),  # NaN while there is no track
    position_covariance=(float, (3, 3)),
    has_left=bool,  # a target has just gone out of earshot
    vessel=np.int64,
)

OWN_COST, PENALTY = range(2)
"""The two parts of a node's costs: its energy, and the penalty that it is told of."""


class Step(NamedTuple):
    """The result of one step of a batch, in fresh arrays. Outcomes and costs are zero for copies at rest."""

    inputs: np.ndarray  # (batch, n_nodes, n_columns) for the next decisions
    outcomes: np.ndarray  # (batch,) OUTCOME
    node_costs: np.ndarray  # (batch, n_nodes, 2) in the reward's units


@inner
def _next_sender(net: Watchers) -> int:
    """The node whose turn it is, or -1."""
    sender = -1
    soonest = math.inf
    for i in range(len(net.nodes)):
        turn = node.turn_to_send(net, i) if net.nodes[i].wants_to_report else math.inf
        if turn < soonest:
            sender = i
            soonest = turn
    return sender


@inner
def _exchange_reports(world: Worlds, net: Watchers) -> int:
    """Let the nodes send in turn, and return how many do. Each packet reaches those in range whose modems are on,
    unless it is lost on the way to one."""
    n_reports = 0
    sharpest = track_of(net, len(net.nodes))
    key = noise.split(noise.split(world.truth.key, noise.LINKS), world.truth.tick)
    while True:
        index = _next_sender(net)
        if index < 0:
            return n_reports
        node.send(net, index)
        n_reports += 1
        sender = net.nodes[index]
        sent = track_of(net, index)
        if tracks.gives_way(sharpest, sent, net.costs.track_life):
            tracks.adopt(sharpest, sent)
        links = noise.split(key, index)
        for i in range(len(net.nodes)):
            other = net.nodes[i]
            is_on = i != index and (other.is_awake or other.wants_to_report)
            if is_on and separation(sender, other) <= net.model.modem_range:
                node.notice_packet(net, other)
                if noise.uniform(links, i) >= world.nature.packet_loss:
                    node.receive(net, i, sender, sent)


@inner
def _listen(world: Worlds, net: Watchers, in_earshot: np.ndarray) -> None:
    """Bring the tracks of the nodes that are awake up to date, and let those nodes hear the target."""
    for i in range(len(net.tracks)):
        if i == len(net.nodes) or net.nodes[i].is_awake:
            tracks.catch_up(track_of(net, i), world.truth.time, net.costs.track_life)
    for i in range(len(in_earshot)):
        listener = net.nodes[in_earshot[i].node]
        if listener.is_awake:
            listener.node = in_earshot[i].node
            listener.azimuth = listener.elevation = listener.reading = math.nan
            hearing.detect(world, listener, True)
            node.hear(net, listener.node, in_earshot[i].level)


@inner
def _score(world: Worlds, visit: Record, net: Watchers, outcome: Record) -> None:
    """Record where the target and the sharpest track are, and whether the step is held."""
    sharpest = track_of(net, len(net.nodes))
    has_track = sharpest.status.tracking
    axes = X, Y, Z
    position = world.truth.east, world.truth.north, world.truth.depth
    squared_error = 0.0
    for i in range(net.model.dimensions):
        outcome.true_position[i] = position[i] if visit.is_on else math.nan
        outcome.estimated_position[i] = sharpest.mean[axes[i]] if has_track else math.nan
        squared_error += (outcome.true_position[i] - outcome.estimated_position[i]) ** 2
        for j in range(net.model.dimensions):
            outcome.position_covariance[i, j] = sharpest.covariance[axes[i], axes[j]] if has_track else math.nan
    outcome.target_present = visit.is_on and beyond(net.edges, world.truth.east, world.truth.north) <= 0
    outcome.held = outcome.target_present and squared_error <= net.costs.hold_radius**2
    outcome.vessel = world.truth.vessel


@inner
def _reward(task: Record, net: Watchers, in_earshot: np.ndarray, outcome: Record, node_costs: np.ndarray) -> None:
    """Minus the energy, in units of every node listening for a step, and minus the price of a step that is missed."""
    outcome.reward = -outcome.energy / task.energy_unit
    if outcome.target_present:
        outcome.penalty_allowance = task.miss_price * (1 - task.hold_share)
        outcome.penalty = 0.0 if outcome.held else task.miss_price
        outcome.reward -= outcome.penalty
        blame(task, net, in_earshot, outcome, node_costs[:, PENALTY])


@kernel
def advance(
    tasks: np.ndarray,
    sleeps: np.ndarray,
    worlds: Worlds,
    ongoing: np.ndarray,
    watchers: Watchers,
    orders: np.ndarray,
    choices: np.ndarray,
    inputs: np.ndarray,
    outcomes: np.ndarray,
    node_costs: np.ndarray,
    first: int,
    last: int,
) -> None:
    """Carry out the orders for copies ``first`` to ``last - 1``, and fill a ``Step``'s arrays of zeros.

    A node's choice is twice the place of its sleep in ``sleeps``, plus 1 if it reports.
    """
    task = tasks[0]
    room = np.empty(watchers.nodes.shape[1], HEARD)
    charges = np.empty(watchers.nodes.shape[1])
    for b in range(first, last):
        world = truth.one(worlds, b)
        net = memory.one(watchers, b)
        visit = ongoing[b]
        outcome = outcomes[b]
        if orders[b] == RESET:
            lay_out(world, net.nodes)
            memory.deploy(net)
            visits.begin_quiet(world, visit, task.quiet_time, sleeps[-1])
            orders[b] = STEP
        elif orders[b] == STEP:
            for i in range(len(net.nodes)):
                charges[i] = net.nodes[i].charge
                node.begin_step(net, net.nodes[i], sleeps[choices[b, i] // 2], choices[b, i] % 2 == 1)
            outcome.n_reports = _exchange_reports(world, net)
            outcome.has_left = visits.advance_visit(world, visit, net.edges, task.quiet_time)
            in_earshot = borrow(room)[: hearing.listen(world, borrow(room)) if visit.is_on else 0]
            _listen(world, net, in_earshot)

            for i in range(len(net.nodes)):
                spent = charges[i] - net.nodes[i].charge
                node_costs[b, i, OWN_COST] = spent / task.energy_unit
                outcome.energy += spent
                outcome.n_awake += net.nodes[i].is_awake
            _score(world, visit, net, outcome)
            _reward(task, net, in_earshot, outcome, borrow(node_costs)[b])
            outcome.truncated = world.truth.tick >= net.model.n_steps
            orders[b] = REST if outcome.truncated else STEP

        dice = noise.split(noise.split(world.truth.key, noise.DICE), world.truth.tick)
        for i in range(len(net.nodes)):
            if net.nodes[i].is_awake:
                net.nodes[i].dice = noise.uniform(dice, i)
                write_inputs(net, i, borrow(inputs)[b, i])
