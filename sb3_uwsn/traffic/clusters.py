"""The clusters that carry commands down and reports up, and what each node pays for that.

The *sink* keeps the tracks. It is the node nearest to the field's centre, and heads all within the modem's range.
Each further node joins the nearest one that is a hop closer to the sink, which thereby becomes a head. A node needs
``battery.head_reserve`` to be a head, and once one falls below it the clusters form anew.
"""

import math
from typing import Any

import numpy as np

from sb3_uwsn.jit import Record, inner
from sb3_uwsn.models.slots import energy
from sb3_uwsn.network.energy import pay, separation
from sb3_uwsn.network.memory import COMMANDS, FUSING, HANDOVER, NOBODY, RECEIVING, SENDING, SENSING
from sb3_uwsn.traffic.memory import FORMING, IDLING, Networks


@inner
def _send(model: Record, sender: Record, receiver: Record, bits: float, sent_to: int, heard_to: int) -> None:
    """Charge one packet to the two nodes' accounts."""
    pay(sender, sent_to, energy(model).send(bits, separation(sender, receiver)))
    pay(receiver, heard_to, energy(model).receive(bits))


@inner
def _link_cost(model: Record, distance: float, bits: float) -> float:
    return float(energy(model).send(bits, distance) + energy(model).receive(bits))


@inner
def _can_lead(model: Record, node: Record) -> bool:
    return node.charge >= model.head_reserve and node.charge > model.member_reserve


@inner
def _choose_sink(net: Networks) -> None:
    """The old sink hands its tracks to the new one."""
    model = net.model
    old = net.status.sink
    sink = NOBODY
    least = math.inf
    for i in range(len(net.nodes)):
        node = net.nodes[i]
        distance = math.hypot(node.east - model.centre_east, node.north - model.centre_north)
        if distance < least and _can_lead(model, node):
            sink = i
            least = distance
    if old != NOBODY and sink != NOBODY and old != sink:
        bits = model.handover_bits * (net.status.n_tracks + 1)
        _send(model, net.nodes[old], net.nodes[sink], bits, HANDOVER, HANDOVER)
    net.status.sink = sink


@inner
def _join(net: Networks, index: int, head_index: int) -> None:
    """The head invites the node, and the node answers."""
    model = net.model
    node = net.nodes[index]
    head = net.nodes[head_index]
    node.head = head_index
    node.hops = head.hops + 1
    head.is_head = True
    distance = separation(node, head)
    empty = _link_cost(model, distance, model.command_bits)
    longer = _link_cost(model, distance, model.command_bits + net.beliefs.bearing_bits)
    node.path_cost = head.path_cost + 2 * empty
    node.bearing_cost = head.bearing_cost + longer - empty
    _send(model, head, node, model.command_bits, FORMING, FORMING)
    _send(model, node, head, model.command_bits, FORMING, FORMING)


@inner
def form(net: Networks) -> None:
    """Choose the sink, and give each node that can be reached its head, ring by ring."""
    model = net.model
    nodes = net.nodes
    for i in range(len(nodes)):
        nodes[i].head = NOBODY
        nodes[i].is_head = False
    _choose_sink(net)
    if net.status.sink == NOBODY:
        return
    sink = nodes[net.status.sink]
    sink.head = net.status.sink
    sink.hops = 0
    sink.is_head = True
    sink.path_cost = model.sensing_energy
    sink.bearing_cost = model.fusion_energy

    leaders = np.full(len(nodes), net.status.sink)  # the possible heads, ring after ring
    first, end = 0, 1
    while first < end:
        next_end = end
        for i in range(len(nodes)):
            if nodes[i].head == NOBODY and nodes[i].charge > model.member_reserve:
                head = NOBODY
                nearest = model.modem_range
                for place in range(first, end):
                    distance = separation(nodes[i], nodes[leaders[place]])
                    if distance <= nearest:
                        head = leaders[place]
                        nearest = distance
                if head != NOBODY:
                    _join(net, i, head)
                    leaders[next_end] = i
                    next_end += _can_lead(model, nodes[i])
        first, end = end, next_end


@inner
def is_available(model: Record, node: Record) -> Any:
    """Whether a node can be woken. From Python it takes arrays of records too."""
    return (node["head"] != NOBODY) & (node["charge"] > model["member_reserve"])


@inner
def command(net: Networks, index: int) -> None:
    """Charge a command to a node, at every hop from the sink."""
    node = net.nodes[index]
    node.asleep_for = 0.0
    while node.hops > 0:
        _send(net.model, net.nodes[node.head], node, net.model.command_bits, COMMANDS, COMMANDS)
        node = net.nodes[node.head]


@inner
def report(net: Networks, index: int, n_bearings: int) -> None:
    """Charge a node's listening, its report at every hop to the sink, and the fusion there."""
    model = net.model
    node = net.nodes[index]
    pay(node, SENSING, model.sensing_energy)
    while node.hops > 0:
        bits = model.command_bits + n_bearings * net.beliefs.bearing_bits
        _send(model, node, net.nodes[node.head], bits, SENDING, RECEIVING)
        node = net.nodes[node.head]
    pay(node, FUSING, n_bearings * model.fusion_energy)


@inner
def idle(net: Networks, duration: float) -> bool:
    """Drain every battery for a time, and return whether the clusters must form anew."""
    has_tired_head = False
    for i in range(len(net.nodes)):
        node = net.nodes[i]
        pay(node, IDLING, net.model.idle_power * duration)
        has_tired_head |= node.is_head and not _can_lead(net.model, node)
    return has_tired_head


@inner
def total_spent(net: Networks) -> float:
    """By all nodes since deployment, J."""
    total = 0.0
    for i in range(len(net.nodes)):
        for account in range(len(net.nodes[i].ledger)):
            total += net.nodes[i].ledger[account]
    return total
