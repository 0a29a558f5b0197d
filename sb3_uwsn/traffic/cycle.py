"""A network's life among traffic: ``deploy``, and then for each step the reports of the woken nodes, and ``wait``."""

from sb3_uwsn.jit import inner
from sb3_uwsn.tracking.state import NOBODY
from sb3_uwsn.traffic import clusters, life, unseen
from sb3_uwsn.traffic.memory import Networks


@inner
def deploy(net: Networks) -> None:
    """Fill the batteries, and forget everything but the nodes' positions. The clusters have yet to form."""
    for i in range(len(net.nodes)):
        node = net.nodes[i]
        node.charge = net.model.capacity
        for account in range(len(node.ledger)):
            node.ledger[account] = 0.0
        node.slot = NOBODY
        node.bias = node.asleep_for = 0.0
        node.bias_variance = net.model.compass_variance
    status = net.status
    status.n_tracks = status.n_confirmed = status.n_crowded_out = 0
    status.n_expected = status.n_heard = status.n_reports = status.n_false = status.evidence = 0.0
    status.sink = NOBODY
    unseen.know_nothing(net)


@inner
def wait(net: Networks, duration: float) -> None:
    """Let time pass."""
    life.move_on(net, duration)
    if clusters.idle(net, duration):
        clusters.form(net)
