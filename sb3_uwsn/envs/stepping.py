"""The one compiled reset and step. They carry levels and bearings from each world to its network, and nothing else."""

import math

import numpy as np

from sb3_uwsn.envs.features import LIMIT, write_features
from sb3_uwsn.envs.task import priced_cost
from sb3_uwsn.jit import Record, borrow, inner, kernel, record
from sb3_uwsn.network import cycle, memory
from sb3_uwsn.network.bearings import azimuth_variance
from sb3_uwsn.network.calibration import members_bias_entropy
from sb3_uwsn.network.energy import exhausted
from sb3_uwsn.network.filter import position_variance
from sb3_uwsn.network.memory import NOBODY, Networks
from sb3_uwsn.network.update import fuse
from sb3_uwsn.physics.motion import X, Y, Z
from sb3_uwsn.world import field, hearing, noise, target, truth
from sb3_uwsn.world.truth import Worlds

RESET, STEP, REST = range(3)
"""What :func:`advance` does with each copy."""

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
)

MEMBER = record(node=np.int64, azimuth=float, elevation=float, azimuth_variance=float)


@inner
def _deploy(world: Worlds, net: Networks) -> None:
    state = world.truth
    state.key = noise.split(noise.split(state.seed, 0), state.episode)
    state.episode, state.tick, state.time = state.episode + 1, 0, 0.0
    field.lay_out(world)
    for i in range(len(net.nodes)):
        charted, placed = net.nodes[i], world.nodes[i]
        charted.east, charted.north, charted.depth = placed.east, placed.north, placed.depth
    cycle.deploy(net)


@inner
def _begin_pass(world: Worlds, net: Networks) -> None:
    target.launch(world)
    cycle.begin_pass(net)
    if net.model.cued:
        position, velocity = target.noisy_cue(world)
        cycle.cue(net, position, velocity)


@inner
def _act(task: Record, world: Worlds, net: Networks, chosen: np.ndarray, outcome: Record, members: np.ndarray) -> None:
    """Wake the members, fuse their reports, and work out the reward from what the network then knows."""
    status = net.status
    outcome.n_members = outcome.n_reports = 0
    outcome.energy_reward = outcome.member_energy = 0.0
    for i in range(len(members)):
        members[i].node, members[i].azimuth, members[i].elevation = NOBODY, math.nan, math.nan
        members[i].azimuth_variance = math.nan
    for i in range(len(chosen)):  # priced before any battery changes, as the observation showed
        if 0 <= chosen[i] < status.n_candidates:
            outcome.energy_reward -= min(priced_cost(task, net, net.candidates[chosen[i]]), LIMIT)
    cycle.wake_members(net, chosen)
    for c in range(status.n_candidates):
        candidate = net.candidates[c]
        if candidate.woken:
            candidate.azimuth, candidate.elevation = hearing.report(
                world, candidate.node, candidate.node == status.head
            )
            member = members[outcome.n_members]
            member.node, member.azimuth, member.elevation = candidate.node, candidate.azimuth, candidate.elevation
            if math.isfinite(candidate.azimuth):
                member.azimuth_variance = azimuth_variance(net, candidate)
            outcome.n_members += 1
            outcome.n_reports += math.isfinite(candidate.azimuth)
            outcome.member_energy += candidate.own_cost + candidate.head_cost
    entropy = members_bias_entropy(net) if task.calibration_weight > 0 else 0.0
    outcome.mock_distance = fuse(net)
    if task.calibration_weight > 0:
        outcome.calibration_reward = task.calibration_weight * (entropy - members_bias_entropy(net))
    outcome.spread = math.sqrt(position_variance(net))
    outcome.accuracy_reward = -min(outcome.spread / task.spread, LIMIT)
    terms = outcome.accuracy_reward + outcome.energy_reward + outcome.calibration_reward
    outcome.reward = max(task.baseline + terms, task.least_reward)


@inner
def _record(world: Worlds, net: Networks, outcome: Record) -> None:
    outcome.head, outcome.step, outcome.pass_index = net.status.head, net.status.step, net.status.pass_index
    outcome.vessel, axes = world.truth.vessel, (X, Y, Z)
    for i in range(net.model.dimensions):
        outcome.true_position[i] = (world.truth.east, world.truth.north, world.truth.depth)[i]
        outcome.estimated_position[i] = net.mean[axes[i]]
        for j in range(net.model.dimensions):
            outcome.position_covariance[i, j] = net.covariance[axes[i], axes[j]]


@inner
def _pass_time(task: Record, world: Worlds, net: Networks, outcome: Record) -> bool:
    """Go on to the next step, and say whether it begins another pass."""
    model, status = net.model, net.status
    status.thin_steps += status.n_candidates < 2
    status.step += 1
    pass_over = status.step == model.n_steps
    last = pass_over and status.pass_index + 1 == task.n_passes
    gap = task.pass_gap if pass_over and not last else 0.0
    target.move(world)
    world.truth.time += gap
    cycle.wait(net, model.step_time + gap)
    status.pass_index += pass_over

    died = task.ends_at_death and exhausted(model, status)
    uncovered = task.ends_at_coverage and pass_over and 2 * status.thin_steps > model.n_steps
    open_ended = task.ends_at_death or task.ends_at_coverage
    outcome.terminated = died or uncovered or (last and not open_ended)
    outcome.truncated = last and not outcome.terminated
    return pass_over and not last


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
    first: int,
    last: int,
) -> None:
    """Carry out the orders for copies ``first`` to ``last - 1``, and write their next features.

    A step wakes the candidate places in the copy's row of ``chosen``, and fills its ``outcomes`` and ``members``.
    Once its episode ends, the copy's order becomes ``REST``; after a reset it becomes ``STEP``.
    """
    task, heard = tasks[0], np.empty(networks.nodes.shape[1], memory.HEARD)
    for b in range(first, last):
        world, net, order = truth.one(worlds, b), memory.one(networks, b), orders[b]
        if order != REST:
            new_pass, orders[b] = order == RESET, STEP
            if new_pass:
                _deploy(world, net)
            else:
                outcome, spent = outcomes[b], net.status.total_spent
                _act(task, world, net, borrow(chosen)[b], outcome, borrow(members)[b])
                _record(world, net, outcome)
                new_pass = _pass_time(task, world, net, outcome)
                outcome.energy = net.status.total_spent - spent
                if outcome.terminated or outcome.truncated:
                    orders[b] = REST
            if new_pass:
                _begin_pass(world, net)
            cycle.sense(net, borrow(heard)[: hearing.listen(world, borrow(heard))])
        write_features(task, net, borrow(features)[b])
