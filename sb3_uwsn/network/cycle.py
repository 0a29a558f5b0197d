"""A network's life: ``deploy``; for each pass ``begin_pass`` and ``cue``; and for each step ``sense``,
``wake_members``, :func:`~sb3_uwsn.network.update.fuse` and ``wait``."""

import numpy as np

from sb3_uwsn.jit import inner
from sb3_uwsn.network.cluster import form_cluster
from sb3_uwsn.network.energy import battery, hand_over, idle, wake
from sb3_uwsn.network.filter import open_track, position_variance, predict
from sb3_uwsn.network.memory import LEDGER, NOBODY, Networks
from sb3_uwsn.network.starter import open_blind

N_ACCOUNTS = len(LEDGER)


@inner
def deploy(net: Networks) -> None:
    """Fill the batteries and forget everything but the nodes' positions."""
    model, status = net.model, net.status
    for i in range(len(net.nodes)):
        node = net.nodes[i]
        node.charge, node.slot, node.last_woken = model.capacity, NOBODY, 0
        node.bias, node.bias_variance = 0.0, model.compass_variance
        node.residual_sum = node.residual_weight = 0.0
        for account in range(N_ACCOUNTS):
            node.ledger[account] = 0.0
    status.step = status.pass_index = status.n_candidates = status.n_slots = status.n_wakeups = 0
    status.idle_drain, status.total_spent, status.lowest_charge = 0.0, 0.0, model.capacity
    status.pass_length = model.n_steps
    status.n_judged = status.n_gated = 0.0
    status.head, status.holder, status.tracking = NOBODY, NOBODY, False


@inner
def begin_pass(net: Networks) -> None:
    """Drop the track, for a new target. Batteries and calibration carry over."""
    status = net.status
    status.step = status.thin_steps = status.strikes = 0
    status.pass_length = net.model.n_steps
    status.holder = NOBODY
    status.tracking = False


@inner
def cue(net: Networks, position: tuple[float, float, float], velocity: tuple[float, float]) -> None:
    """Open a track from an outside report."""
    model = net.model
    variance = model.cue_position_variance
    open_track(net, position, velocity, (variance, variance), (model.cue_velocity_variance, model.dive_variance))
    net.status.tracking = True


@inner
def _without_the_empty(net: Networks, heard: np.ndarray) -> np.ndarray:
    """A node whose battery is empty measures nothing. The others move to the front of ``heard``."""
    n = 0
    for i in range(len(heard)):
        if battery(net.status, net.nodes[heard[i].node]) > 0:
            heard[n].node = heard[i].node
            heard[n].level = heard[i].level
            n += 1
    return heard[:n]


@inner
def sense(net: Networks, heard: np.ndarray) -> None:
    """Take in the levels heard (HEARD records), start a track if there is none, and form the cluster."""
    model = net.model
    heard = _without_the_empty(net, heard)
    coasted_too_far = model.restarts and len(heard) > 0 and position_variance(net) > model.sensing_range**2
    if coasted_too_far or not net.status.tracking:
        open_blind(net, heard)
    form_cluster(net, heard)


@inner
def wake_members(net: Networks, chosen: np.ndarray) -> None:
    """Hand the track over, and wake the chosen places of the candidate list. Empty places are passed over."""
    hand_over(net)
    for i in range(len(chosen)):
        if 0 <= chosen[i] < net.status.n_candidates:
            wake(net, net.candidates[chosen[i]])


@inner
def wait(net: Networks, duration: float) -> None:
    """Let time pass."""
    idle(net, duration)
    predict(net, duration)
