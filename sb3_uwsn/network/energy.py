"""The energy ledger. A node pays only what it has, so no battery goes negative."""

import math

from sb3_uwsn.jit import Record, inner
from sb3_uwsn.network.memory import COMMANDS, FUSING, HANDOVER, NOBODY, RECEIVING, SENDING, SENSING, Networks
from sb3_uwsn.physics.acoustics import NEPERS_PER_DB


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
def link_power(model: Record, distance: float) -> float:
    """The power in W that sending over a distance draws.

    With power control it follows the transmission loss, ``d^k 10^(alpha d / 10)``, from the receiver's power at no
    distance to the full power at the modem's range.
    """
    if not model.power_control or distance >= model.modem_range:
        return model.transmit_power
    spreading = model.spreading * math.log(max(distance, 1e-9) / model.modem_range)
    share = math.exp(spreading + NEPERS_PER_DB * model.modem_absorption * (distance - model.modem_range))
    return model.receive_power + (model.transmit_power - model.receive_power) * share


@inner
def _bill(model: Record, power: float, is_head: bool) -> tuple[float, float, float, float]:
    """A member's (command heard, report sent), and the head's (command sent, report heard), in J."""
    if is_head:
        return 0.0, 0.0, 0.0, 0.0
    hear, command, report = model.receive_power, model.command_time, model.report_time
    return hear * command, power * report, power * command, hear * report


@inner
def price(model: Record, candidate: Record, distance: float, is_head: bool) -> None:
    """Work out what waking a candidate at this distance from the head costs each of the two."""
    candidate.link_power = link_power(model, distance)
    command_heard, report_sent, command_sent, report_heard = _bill(model, candidate.link_power, is_head)
    candidate.own_cost = model.sensing_energy + command_heard + report_sent
    candidate.head_cost = model.fusion_energy + command_sent + report_heard


@inner
def _spend(status: Record, node: Record, account: int, energy: float) -> None:
    paid = min(energy, battery(status, node))
    node.charge -= paid
    node.ledger[account] += paid
    status.total_spent += paid
    status.lowest_charge = min(status.lowest_charge, node.charge)


@inner
def hand_over(net: Networks) -> None:
    """Pass the track to the head, if another node holds it."""
    model, status = net.model, net.status
    if status.head != NOBODY:
        if status.holder != NOBODY and status.holder != status.head:
            old, new = net.nodes[status.holder], net.nodes[status.head]
            _spend(status, old, HANDOVER, link_power(model, separation(old, new)) * model.handover_time)
            _spend(status, new, HANDOVER, model.receive_power * model.handover_time)
        status.holder = status.head


@inner
def wake(net: Networks, candidate: Record) -> None:
    """Wake a candidate and charge for its report, unless it or the head cannot pay."""
    model, status = net.model, net.status
    member, head, is_head = net.nodes[candidate.node], net.nodes[status.head], candidate.node == status.head
    head_cost = candidate.head_cost + (candidate.own_cost if is_head else 0.0)
    if candidate.woken or battery(status, member) < candidate.own_cost or battery(status, head) < head_cost:
        return
    candidate.woken = True
    command_heard, report_sent, command_sent, report_heard = _bill(model, candidate.link_power, is_head)
    for account, energy in ((COMMANDS, command_heard), (SENSING, model.sensing_energy), (SENDING, report_sent)):
        _spend(status, member, account, energy)
    for account, energy in ((COMMANDS, command_sent), (RECEIVING, report_heard), (FUSING, model.fusion_energy)):
        _spend(status, head, account, energy)


@inner
def idle(net: Networks, duration: float) -> None:
    """Drain every battery for a time. Nodes are visited only once one of them is empty."""
    status, drain = net.status, net.model.idle_power * duration
    status.total_spent += drain * len(net.nodes)
    if status.lowest_charge - status.idle_drain < drain:
        for i in range(len(net.nodes)):
            status.total_spent -= max(drain - battery(status, net.nodes[i]), 0.0)
    status.idle_drain += drain
