"""What a node does with its own track: move it on, fuse a bearing, or take over one that it was sent.

The track travels from node to node with the reports. The filter is that of the other tasks.
"""

import math

from sb3_uwsn.jit import Record, inner
from sb3_uwsn.physics import symmetric
from sb3_uwsn.physics.motion import X, Y
from sb3_uwsn.tracking.angles import sight
from sb3_uwsn.tracking.calibration import compass_bias
from sb3_uwsn.tracking.deleter import has_coasted_too_far
from sb3_uwsn.tracking.information import information
from sb3_uwsn.tracking.initiator import open_blind
from sb3_uwsn.tracking.lone import Track, show_bearing
from sb3_uwsn.tracking.predictor import predict
from sb3_uwsn.tracking.state import position_covariance, position_variance
from sb3_uwsn.tracking.updater import update

APART = 3.0
"""Two positions contradict each other if they are this many spreads apart."""


@inner
def drop(track: Track) -> None:
    track.status.tracking = False
    track.status.strikes = 0


@inner
def catch_up(track: Track, time: float, life: float) -> None:
    """Predict a track up to this time, or drop it if it has outlived its life in seconds or says nothing any more."""
    status = track.status
    if status.tracking and time > status.time:
        if time - status.fused_at <= life:
            predict(track, time - status.time)
        if time - status.fused_at > life or has_coasted_too_far(track):
            drop(track)
    status.time = time


@inner
def is_out_of_earshot(track: Track, node: Record) -> bool:
    """Whether a track is too far from a node to be of a target that the node hears."""
    distance = math.hypot(track.mean[X] - node.east, track.mean[Y] - node.north)
    return distance > track.model.sensing_range + APART * math.sqrt(position_variance(track))


@inner
def variance_after(track: Track, reporter: Record) -> float:
    """The total variance of the position that fusing a node's bearing would leave, m²."""
    show_bearing(track, reporter)
    shown = track.nodes[0]
    dimensions = track.model.dimensions
    added = information(track, shown, sight(track.model, track.mean, shown))
    prior = symmetric.inverse(position_covariance(track), dimensions)
    return symmetric.trace(symmetric.inverse(symmetric.add(prior, added), dimensions))


@inner
def fuse(track: Track, reporter: Record) -> tuple[float, float]:
    """Fuse a node's bearing, starting afresh if there is no track or the bearing ends it.

    :return: What the filter now takes the node's compass bias to be in rad, and the variance of that. The track keeps
        neither, since a packet has no room for them.
    """
    status = track.status
    for _ in range(2):
        show_bearing(track, reporter)
        status.n_slots = 0
        if not status.tracking:
            status.pass_time = 0.0
            open_blind(track, track.nodes)
        update(track, track.nodes)
        if status.tracking:
            break
    status.fused_at = status.time
    bias = compass_bias(track, track.nodes[0])
    status.n_slots = 0
    return bias


@inner
def gives_way(own: Track, sent: Track, life: float) -> bool:
    """Whether a track that was sent should replace one's own, which is of the same time: it is sharper, or is news of
    another target, or one's own will not live through the step."""
    if not own.status.tracking or own.status.time + own.model.step_time - own.status.fused_at > life:
        return True
    own_variance = position_variance(own)
    sent_variance = position_variance(sent)
    apart = (own.mean[X] - sent.mean[X]) ** 2 + (own.mean[Y] - sent.mean[Y]) ** 2
    return sent_variance <= own_variance or apart > APART**2 * (own_variance + sent_variance)


@inner
def adopt(own: Track, sent: Track) -> None:
    """Take over a track."""
    for s in range(own.model.n_motion):
        own.mean[s] = sent.mean[s]
        for t in range(own.model.n_motion):
            own.covariance[s, t] = sent.covariance[s, t]
    own.status.tracking = True
    own.status.strikes = sent.status.strikes
    own.status.pass_time = sent.status.pass_time
    own.status.time = sent.status.time
    own.status.fused_at = sent.status.fused_at
