"""A network's life: ``deploy``; for each pass ``begin_pass``; and for each step ``sense``, ``wake_members``, ``fuse``
and ``wait``."""

import math

import numpy as np

from sb3_uwsn.jit import Record, inner
from sb3_uwsn.network.cluster import form_cluster
from sb3_uwsn.network.energy import battery, hand_over, idle, wake
from sb3_uwsn.network.memory import LEDGER, NOBODY, Networks
from sb3_uwsn.tracking.calibration import compare_with_mock_data
from sb3_uwsn.tracking.deleter import has_coasted_too_far
from sb3_uwsn.tracking.initiator import open_blind
from sb3_uwsn.tracking.predictor import predict
from sb3_uwsn.tracking.state import DETECTION
from sb3_uwsn.tracking.updater import update

N_ACCOUNTS = len(LEDGER)


@inner
def deploy(net: Networks) -> None:
    """Fill the batteries and forget everything but the nodes' positions."""
    model = net.model
    for i in range(len(net.nodes)):
        node = net.nodes[i]
        node.charge = model.capacity
        node.slot = NOBODY
        node.last_woken = 0
        node.bias = node.residual_sum = node.residual_weight = 0.0
        node.bias_variance = model.compass_variance
        for account in range(N_ACCOUNTS):
            node.ledger[account] = 0.0
    status = net.status
    status.pass_index = status.n_candidates = status.n_slots = status.n_wakeups = status.n_opened = 0
    status.idle_drain = status.total_spent = status.n_judged = status.n_gated = 0.0
    status.lowest_charge = model.capacity
    status.head = NOBODY
    begin_pass(net)


@inner
def begin_pass(net: Networks) -> None:
    """Drop the track, for a new target. Batteries and calibration carry over."""
    status = net.status
    status.step = status.thin_steps = status.strikes = 0
    status.pass_length = net.model.n_steps
    status.pass_time = 0.0
    status.holder = NOBODY
    status.tracking = False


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
    heard = _without_the_empty(net, heard)
    if not net.status.tracking or (len(heard) > 0 and has_coasted_too_far(net)):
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
def has_reported(candidate: Record) -> bool:
    """Whether a report from this candidate has reached the head."""
    return math.isfinite(candidate.azimuth) or math.isfinite(candidate.reading)


@inner
def collect_detections(net: Networks, detections: np.ndarray) -> np.ndarray:
    """The candidates' reports as a list for the tracker, in the front of an array with room for all."""
    n = 0
    for c in range(net.status.n_candidates):
        candidate = net.candidates[c]
        if has_reported(candidate):
            detection = detections[n]
            detection.node = candidate.node
            detection.azimuth = candidate.azimuth
            detection.elevation = candidate.elevation
            detection.reading = candidate.reading
            detection.variance = candidate.variance
            detection.reading_variance = candidate.reading_variance
            detection.rejected = False
            n += 1
    return detections[:n]


@inner
def note_rejections(net: Networks, detections: np.ndarray) -> None:
    """Mark the candidates whose detections, from :func:`collect_detections`, the tracker has rejected."""
    n = 0
    for c in range(net.status.n_candidates):
        if has_reported(net.candidates[c]):
            net.candidates[c].rejected = detections[n].rejected
            n += 1


@inner
def fuse(net: Networks) -> float:
    """Update the track with the candidates' reports, and return the mock-data distance (zero without reports)."""
    detections = collect_detections(net, np.empty(net.status.n_candidates, DETECTION))
    prior_variance = update(net, detections)
    note_rejections(net, detections)
    return compare_with_mock_data(net, detections, prior_variance)


@inner
def wait(net: Networks, duration: float) -> None:
    """Let time pass."""
    idle(net, duration)
    predict(net, duration)
