"""The energy ledger. A node pays only what it has, so no battery goes negative."""

import math

from sb3_uwsn.jit import Record, inner
from sb3_uwsn.models.slots import energy
from sb3_uwsn.network.memory import COMMANDS, FUSING, HANDOVER, NOBODY, RECEIVING, SENDING, SENSING, Networks


@inner
def battery(status: Record, node: Record) -> float:
    """The node's energy left, J."""
    return max(node.charge - status.idle_drain, 0.0)


@inner
def exhausted(model: Record, status: Record) -> bool:
    """Whether any node's battery is down to the members' reserve."""
    return status.lowest_charge - status.idle_drain <= model.member_reserve


@inner
def separation(a: Record, b: Record) -> float:
    """The slant range between two nodes, m."""
    return math.sqrt((a.east - b.east) ** 2 + (a.north - b.north) ** 2 + (a.depth - b.depth) ** 2)


@inner
def _bill(model: Record, distance: float, is_head: bool) -> tuple[float, float, float, float]:
    """A member's (command heard, report sent), and the head's (command sent, report heard), in J."""
    if is_head:
        return 0.0, 0.0, 0.0, 0.0
    modem = energy(model)
    command_heard = float(modem.receive(model.command_bits))
    report_sent = float(modem.send(model.report_bits, distance))
    command_sent = float(modem.send(model.command_bits, distance))
    report_heard = float(modem.receive(model.report_bits))
    return command_heard, report_sent, command_sent, report_heard


@inner
def price(model: Record, candidate: Record, distance: float, is_head: bool) -> None:
    """Work out what waking a candidate at this distance from the head costs each of the two."""
    command_heard, report_sent, command_sent, report_heard = _bill(model, distance, is_head)
    candidate.distance = distance
    candidate.own_cost = model.sensing_energy + command_heard + report_sent
    candidate.head_cost = model.fusion_energy + command_sent + report_heard


@inner
def pay(node: Record, account: int, joules: float) -> None:
    """Charge a node that pays for its own idling, as those of the watch and of traffic do."""
    paid = min(joules, node.charge)
    node.charge -= paid
    node.ledger[account] += paid


@inner
def _spend(status: Record, node: Record, account: int, joules: float) -> None:
    paid = min(joules, battery(status, node))
    node.charge -= paid
    node.ledger[account] += paid
    status.total_spent += paid
    status.lowest_charge = min(status.lowest_charge, node.charge)


@inner
def hand_over(net: Networks) -> None:
    """Pass the track to the head, if another node holds it."""
    model = net.model
    status = net.status
    if status.head != NOBODY:
        if status.holder != NOBODY and status.holder != status.head:
            old = net.nodes[status.holder]
            new = net.nodes[status.head]
            _spend(status, old, HANDOVER, energy(model).send(model.handover_bits, separation(old, new)))
            _spend(status, new, HANDOVER, energy(model).receive(model.handover_bits))
        status.holder = status.head


@inner
def wake(net: Networks, candidate: Record) -> None:
    """Wake a candidate and charge for its report, unless it or the head cannot pay."""
    model = net.model
    status = net.status
    member = net.nodes[candidate.node]
    head = net.nodes[status.head]
    is_head = candidate.node == status.head
    head_cost = candidate.head_cost + (candidate.own_cost if is_head else 0.0)
    if candidate.woken or battery(status, member) < candidate.own_cost or battery(status, head) < head_cost:
        return
    candidate.woken = True
    command_heard, report_sent, command_sent, report_heard = _bill(model, candidate.distance, is_head)
    for account, joules in ((COMMANDS, command_heard), (SENSING, model.sensing_energy), (SENDING, report_sent)):
        _spend(status, member, account, joules)
    for account, joules in ((COMMANDS, command_sent), (RECEIVING, report_heard), (FUSING, model.fusion_energy)):
        _spend(status, head, account, joules)


@inner
def idle(net: Networks, duration: float) -> None:
    """Drain every battery for a time. Nodes are visited only once one of them is empty."""
    status = net.status
    drain = net.model.idle_power * duration
    status.total_spent += drain * len(net.nodes)
    if status.lowest_charge - status.idle_drain < drain:
        for i in range(len(net.nodes)):
            status.total_spent -= max(drain - battery(status, net.nodes[i]), 0.0)
    status.idle_drain += drain
