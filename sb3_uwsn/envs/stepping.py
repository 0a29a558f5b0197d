"""The one compiled reset and step, as a list of phases. They carry levels, reports, the cue and the nodes' positions
from each world to its network, and nothing else."""

import math

import numpy as np

from sb3_uwsn.envs.features import LIMIT, write_features
from sb3_uwsn.envs.task import priced_cost
from sb3_uwsn.jit import Record, borrow, inner, kernel, record
from sb3_uwsn.network import cycle, memory
from sb3_uwsn.network.energy import exhausted, idle
from sb3_uwsn.network.memory import NOBODY, Networks
from sb3_uwsn.physics.motion import X, Y, Z
from sb3_uwsn.tracking.angles import azimuth_variance
from sb3_uwsn.tracking.calibration import compare_with_mock_data, compass_bias
from sb3_uwsn.tracking.initiator import open_from_cue
from sb3_uwsn.tracking.predictor import predict
from sb3_uwsn.tracking.state import DETECTION, HEARD, position_variance
from sb3_uwsn.tracking.updater import update
from sb3_uwsn.world import field, hearing, noise, target, truth
from sb3_uwsn.world.truth import Worlds

RESET, STEP, REST = range(3)
"""What :func:`advance` does with each copy."""

DETECT, UPDATE, MOVE, PREDICT, LISTEN = (1 << bit for bit in range(5))
ALL_PHASES = DETECT | UPDATE | MOVE | PREDICT | LISTEN
"""The phases of a step, in their order. An outside tracker takes the place of ``UPDATE`` and ``PREDICT``."""

OUTCOME = record(
    reward=float,
    terminated=bool,
    truncated=bool,
    energy=float,  # J by all nodes
    head=np.int64,
    n_members=np.int64,
    accuracy_reward=float,
    energy_reward=float,
    calibration_reward=float,
    mock_distance=float,
    true_position=(float, 3),
    estimated_position=(float, 3),
    position_covariance=(float, (3, 3)),
    spread=float,  # m
    member_energy=float,  # J, without hand-over and idling
    n_reports=np.int64,  # that reached the head
    step=np.int64,  # within the pass, from 0
    pass_index=np.int64,
    vessel=np.int64,
    # What one phase leaves for a later one
    spent_before=float,  # J
    prior_variance=float,  # of the position, m²
    duration=float,  # s until the next step
    has_next_pass=bool,  # which begins with the next step
)

MEMBER = record(node=np.int64, azimuth=float, elevation=float, azimuth_variance=float)


@inner
def _chart(world: Worlds, nodes: np.ndarray) -> None:
    """Tell the network where its nodes are."""
    for i in range(len(nodes)):
        charted = nodes[i]
        placed = world.nodes[i]
        charted.east, charted.north, charted.depth = placed.east, placed.north, placed.depth


@inner
def lay_out(world: Worlds, nodes: np.ndarray) -> None:
    """Begin a world's next episode, and chart its nodes."""
    state = world.truth
    state.key = noise.split(noise.split(state.seed, 0), state.episode)
    state.episode += 1
    state.tick = 0
    state.time = 0.0
    field.lay_out(world)
    _chart(world, nodes)


@inner
def _begin_pass(world: Worlds, net: Networks) -> None:
    target.launch(world)
    cycle.begin_pass(net)
    if net.model.cued:
        position, velocity = target.noisy_cue(world)
        open_from_cue(net, position, velocity)


@inner
def _wake(task: Record, net: Networks, chosen: np.ndarray, outcome: Record) -> None:
    outcome.spent_before = net.status.total_spent
    for i in range(len(chosen)):  # priced before any battery changes, as the observation showed
        if 0 <= chosen[i] < net.status.n_candidates:
            outcome.energy_reward -= min(priced_cost(task, net, net.candidates[chosen[i]]), LIMIT)
    cycle.wake_members(net, chosen)


@inner
def _detect(world: Worlds, net: Networks, outcome: Record, members: np.ndarray) -> None:
    """Bring the woken nodes' reports to the head."""
    for i in range(len(members)):
        members[i].node = NOBODY
        members[i].azimuth = members[i].elevation = members[i].azimuth_variance = math.nan
    for c in range(net.status.n_candidates):
        candidate = net.candidates[c]
        if candidate.woken:
            hearing.detect(world, candidate, candidate.node == net.status.head)
            member = members[outcome.n_members]
            member.node = candidate.node
            member.azimuth = candidate.azimuth
            member.elevation = candidate.elevation
            if math.isfinite(candidate.azimuth):
                member.azimuth_variance = azimuth_variance(net, candidate)
            outcome.n_members += 1
            outcome.n_reports += cycle.has_reported(candidate)
            outcome.member_energy += candidate.own_cost + candidate.head_cost
    outcome.prior_variance = position_variance(net)


@inner
def _members_bias_entropy(net: Networks) -> float:
    """The summed entropy of the woken nodes' biases, in nats and up to a constant."""
    total = 0.0
    for c in range(net.status.n_candidates):
        if net.candidates[c].woken:
            _, variance = compass_bias(net, net.nodes[net.candidates[c].node])
            total += math.log(max(variance, 1e-30)) / 2
    return total


@inner
def _update(task: Record, net: Networks, detections: np.ndarray, outcome: Record) -> None:
    """Run our filter on the detections, and pay for what it learns of the compasses."""
    entropy = _members_bias_entropy(net) if task.calibration_weight > 0 else 0.0
    outcome.prior_variance = update(net, detections)
    if task.calibration_weight > 0:
        outcome.calibration_reward = task.calibration_weight * (entropy - _members_bias_entropy(net))


@inner
def _reward(task: Record, net: Networks, detections: np.ndarray, outcome: Record) -> None:
    """Work out the reward from what the network now knows."""
    outcome.mock_distance = compare_with_mock_data(net, detections, outcome.prior_variance)
    outcome.spread = math.sqrt(position_variance(net))
    outcome.accuracy_reward = -min(outcome.spread / task.spread, LIMIT)
    terms = outcome.accuracy_reward + outcome.energy_reward + outcome.calibration_reward
    outcome.reward = max(task.baseline + terms, task.least_reward)


@inner
def _record(world: Worlds, net: Networks, outcome: Record) -> None:
    outcome.head = net.status.head
    outcome.step = net.status.step
    outcome.pass_index = net.status.pass_index
    outcome.vessel = world.truth.vessel
    axes = X, Y, Z
    position = world.truth.east, world.truth.north, world.truth.depth
    for i in range(net.model.dimensions):
        outcome.true_position[i] = position[i]
        outcome.estimated_position[i] = net.mean[axes[i]]
        for j in range(net.model.dimensions):
            outcome.position_covariance[i, j] = net.covariance[axes[i], axes[j]]


@inner
def _move(task: Record, world: Worlds, net: Networks, outcome: Record) -> None:
    """Let time pass for the target, the nodes and the batteries, and see whether the pass or the episode is over."""
    model = net.model
    status = net.status
    status.thin_steps += status.n_candidates < 2
    status.step += 1
    pass_over = status.step == model.n_steps
    last = pass_over and status.pass_index + 1 == task.n_passes
    status.pass_index += pass_over
    outcome.has_next_pass = pass_over and not last

    gap = task.pass_gap if outcome.has_next_pass else 0.0
    target.move(world)
    world.truth.time += gap
    outcome.duration = model.step_time + gap
    if world.nature.carries_nodes:
        field.carry(world, outcome.duration)
        _chart(world, net.nodes)
    idle(net, outcome.duration)
    outcome.energy = status.total_spent - outcome.spent_before

    died = task.ends_at_death and exhausted(model, status)
    uncovered = task.ends_at_coverage and pass_over and 2 * status.thin_steps > model.n_steps
    open_ended = task.ends_at_death or task.ends_at_coverage
    outcome.terminated = died or uncovered or (last and not open_ended)
    outcome.truncated = last and not outcome.terminated


@kernel
def advance(
    tasks: np.ndarray,
    worlds: Worlds,
    networks: Networks,
    orders: np.ndarray,
    chosen: np.ndarray,
    features: np.ndarray,
    outcomes: np.ndarray,
    members: np.ndarray,
    phases: int,
    first: int,
    last: int,
) -> None:
    """Carry out some phases of the orders for copies ``first`` to ``last - 1``. ``LISTEN`` writes their next features.

    A step wakes the candidate places in the copy's row of ``chosen``, and fills its ``outcomes``, which start as zeros,
    and its ``members``. Once its episode ends, the copy's order becomes ``REST``; after a reset it becomes ``STEP``.
    """
    task = tasks[0]
    heard = np.empty(networks.nodes.shape[1], HEARD)
    room = np.empty(networks.candidates.shape[1], DETECTION)
    for b in range(first, last):
        world = truth.one(worlds, b)
        net = memory.one(networks, b)
        outcome = outcomes[b]
        if orders[b] == STEP:
            if phases & DETECT:
                _wake(task, net, borrow(chosen)[b], outcome)
                _detect(world, net, outcome, borrow(members)[b])
            detections = cycle.collect_detections(net, borrow(room))
            if phases & UPDATE:
                _update(task, net, detections, outcome)
            if phases & MOVE:
                _reward(task, net, detections, outcome)
                _record(world, net, outcome)
                _move(task, world, net, outcome)
            if phases & PREDICT:
                predict(net, outcome.duration)

        if phases & LISTEN:
            if orders[b] == RESET:
                lay_out(world, net.nodes)
                cycle.deploy(net)
            if orders[b] == RESET or outcome.has_next_pass:
                _begin_pass(world, net)
            if orders[b] != REST:
                cycle.sense(net, borrow(heard)[: hearing.listen(world, borrow(heard))])
                orders[b] = REST if outcome.terminated or outcome.truncated else STEP
            write_features(task, net, borrow(features)[b])
