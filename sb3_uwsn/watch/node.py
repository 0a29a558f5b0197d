"""One node's step: it is given its orders, sleeps or listens, sends and receives, and pays for each."""

import math

from sb3_uwsn.jit import Record, inner
from sb3_uwsn.models.slots import sensor
from sb3_uwsn.network.energy import pay
from sb3_uwsn.physics.acoustics import NEPERS_PER_DB
from sb3_uwsn.physics.geometry import AT_ONCE, line_of_sight
from sb3_uwsn.physics.motion import Target
from sb3_uwsn.tracking.angles import sight
from sb3_uwsn.tracking.lone import Track
from sb3_uwsn.tracking.state import NOBODY
from sb3_uwsn.watch import tracks
from sb3_uwsn.watch.memory import FUSING, LISTENING, RECEIVING, SENDING, SLEEPING, WAKING, Watchers, track_of


@inner
def begin_step(net: Watchers, node: Record, sleep: int, reports: bool) -> None:
    """Take a decision, if the node was awake to make one. It then sleeps or listens through the step that begins.

    A report goes out within this step, also from a node that is otherwise asleep.
    """
    costs = net.costs
    was_awake = node.is_awake
    node.wants_to_report = reports and node.hears and node.charge >= costs.send
    if was_awake:
        node.timer = sleep
    node.is_awake = node.timer == 0 and node.charge > net.model.member_reserve
    node.timer = max(node.timer - 1, 0)
    node.awake_for = node.awake_for + 1 if was_awake else 0
    node.since_packet += 1
    node.since_heard += 1
    node.n_on_air = 0
    node.hears = node.has_reported = False
    if not node.is_awake:
        pay(node, SLEEPING, costs.sleep)
        return
    if not was_awake:
        pay(node, WAKING, costs.wake)
    pay(node, LISTENING, costs.listen)


@inner
def turn_to_send(net: Watchers, index: int) -> float:
    """How long a node that wants to report holds back, on a scale that only orders the nodes.

    The one whose report would leave the sharpest track goes first. Those without a track go last, the loudest first.
    """
    node = net.nodes[index]
    track = track_of(net, index)
    if track.status.tracking:
        return tracks.variance_after(track, node)
    return 4 * net.model.sensing_range**2 * (1 + math.exp(-NEPERS_PER_DB * (node.level - net.model.member_level)))


@inner
def send(net: Watchers, index: int) -> None:
    """Fuse the node's bearing into its track, which is then what its packet holds."""
    node = net.nodes[index]
    node.bias, node.bias_variance = tracks.fuse(track_of(net, index), node)
    pay(node, FUSING, net.model.fusion_energy)
    pay(node, SENDING, net.costs.send)
    node.wants_to_report = False
    node.has_reported = True
    node.since_packet = 0
    node.n_on_air += 1


@inner
def notice_packet(net: Watchers, node: Record) -> None:
    """A packet is on air around a node whose modem is on. That costs the same whether or not it can be decoded."""
    costs = net.costs
    pay(node, RECEIVING, costs.receive_awake if node.is_awake else costs.receive)
    node.n_on_air += 1
    if node.n_on_air >= costs.most_reports:
        node.wants_to_report = False


@inner
def receive(net: Watchers, index: int, sender: Record, sent: Track) -> None:
    """Take over the track in a packet or, if the node's own is sharper, fuse the packet's bearing into that."""
    node = net.nodes[index]
    own = track_of(net, index)
    node.since_packet = 0
    tracks.catch_up(own, sent.status.time, net.costs.track_life)
    if tracks.gives_way(own, sent, net.costs.track_life):
        tracks.adopt(own, sent)
    else:
        tracks.fuse(own, sender)
        pay(node, FUSING, net.model.fusion_energy)


@inner
def hear(net: Watchers, index: int, level: float) -> None:
    """Take in a level, and judge from it how good the bearing is that the node holds. Its track must be up to date."""
    model = net.model
    node = net.nodes[index]
    track = track_of(net, index)
    if level <= model.member_level or not (math.isfinite(node.azimuth) or math.isfinite(node.reading)):
        return
    node.hears = True
    node.level = level
    node.since_heard = 0
    if track.status.tracking and tracks.is_out_of_earshot(track, node):
        tracks.drop(track)

    node.slot = NOBODY
    line = sight(model, track.mean, node)
    if not track.status.tracking:  # at the RMS range of a target that may be anywhere in earshot
        usual = Target(0.0, model.sensing_range / math.sqrt(2), model.target_depth, 0.0, 0.0, 0.0, 0.0)
        line = line_of_sight(usual, 0.0, 0.0, node.depth, AT_ONCE)
    # A bearing's variance is convex in the level, so its mean is that of a somewhat lower one.
    snr = level - NEPERS_PER_DB / 2 * model.level_variance - model.noise_level
    node.variance = sensor(model).bearing_variance(line, snr)
    node.reading_variance = sensor(model).reading_variance(line, snr)
