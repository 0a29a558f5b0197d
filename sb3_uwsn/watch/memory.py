"""The arrays in which a batch of watching networks keeps all that its nodes know."""

from typing import NamedTuple

import numpy as np

from sb3_uwsn.jit import Record, as_record, borrow, inlined, inner, record
from sb3_uwsn.network.model import build_model
from sb3_uwsn.scenario.physics import parts_of
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.scenario.site import Site
from sb3_uwsn.tracking.lone import BEARING, Track
from sb3_uwsn.tracking.state import DETECTION_FIELDS, NODE_FIELDS, TRACK_FIELDS

SLEEPING, WAKING, LISTENING, SENDING, RECEIVING, FUSING = range(6)
LEDGER = ("sleeping", "waking", "listening", "sending", "receiving", "fusing")

LONG_AGO = 10**6
"""In steps."""

NODE = record(
    **NODE_FIELDS,
    **DETECTION_FIELDS,  # its latest bearing
    level=float,  # its latest, dB
    hears=bool,  # whether that level is of this step, and above the threshold
    is_awake=bool,
    timer=np.int64,  # further steps of sleep
    wants_to_report=bool,
    has_reported=bool,  # in this step
    n_on_air=np.int64,  # packets that were on air around it in this step
    awake_for=np.int64,  # steps since it woke
    since_packet=np.int64,  # steps since it last received or sent one
    since_heard=np.int64,  # steps since it last heard a target
    dice=float,  # its own random number, from 0 to 1
    charge=float,  # J
    ledger=(float, len(LEDGER)),
)

TRACK = record(
    **TRACK_FIELDS,
    time=float,  # that the track is for, s
    fused_at=float,  # the time of its last bearing, s
)


class Watchers(NamedTuple):
    """A batch of networks. :func:`one` drops the batch axis of the fields that have one.

    There is one more track than there are nodes. The last is the sharpest that any node has sent, and no node reads it.
    """

    model: Record  # (1,) what every node assumes, as in the other tasks
    costs: Record  # (1,) the watch's own constants
    edges: np.ndarray  # (n_edges, 3) the field's outline
    nodes: np.ndarray  # (batch, n_nodes) NODE
    tracks: np.ndarray  # (batch, n_nodes + 1) TRACK
    means: np.ndarray  # (batch, n_nodes + 1, n_states)
    covariances: np.ndarray  # (batch, n_nodes + 1, n_states, n_states)
    bearing: np.ndarray  # (batch, 1) BEARING
    slots: np.ndarray  # (batch, 1) the filter's one slot

    def rows(self, rows: np.ndarray) -> "Watchers":
        """Copies of some of the networks."""
        return Watchers(*self[:3], *(field[rows] for field in self[3:]))


def build_costs(scenario: Scenario, site: Site) -> np.ndarray:
    """The joules of each thing that a node does, and the other constants of the watch."""
    modem = scenario.modem
    watch = scenario.watch
    link, _ = parts_of(scenario)["energy"]
    listen_power = modem.receive_power if modem.listen_power is None else modem.listen_power
    awake_power = listen_power + scenario.sensor.power + scenario.battery.idle_power
    receive = float(link.receive(float(watch.packet_bits)))
    return as_record(
        sleep=(modem.sleep_power + scenario.battery.idle_power) * scenario.step_time,
        wake=awake_power * watch.wake_time,
        listen=awake_power * scenario.step_time,
        send=float(link.send(float(watch.packet_bits), modem.range)),
        receive=receive,
        receive_awake=max(receive - listen_power * watch.packet_bits / modem.bit_rate, 0.0),  # beyond its listening
        most_reports=scenario.sizes[1],
        track_life=(watch.track_life + 0.5) * scenario.step_time,  # s, with room for rounding
        hold_radius=scenario.hold_radius,
        width=float(site.size[0]),
        height=float(site.size[1]),
    )


def allocate(scenario: Scenario, site: Site, n_networks: int, n_nodes: int) -> Watchers:
    """Networks whose nodes have yet to be placed and deployed."""
    model = build_model(scenario, site)
    n_states = int(model["n_motion"][0] + model["slot_size"][0])
    shape = n_networks, n_nodes + 1
    return Watchers(
        model,
        build_costs(scenario, site),
        np.ascontiguousarray(site.edges),
        np.zeros((n_networks, n_nodes), NODE),
        np.zeros(shape, TRACK),
        np.zeros((*shape, n_states)),
        np.zeros((*shape, n_states, n_states)),
        np.zeros((n_networks, 1), BEARING),
        np.zeros((n_networks, 1), np.int64),
    )


@inlined
def one(watchers: Watchers, b: int) -> Watchers:
    """Network ``b`` of a batch."""
    return Watchers(
        watchers.model[0],
        watchers.costs[0],
        borrow(watchers.edges),
        borrow(watchers.nodes)[b],
        borrow(watchers.tracks)[b],
        borrow(watchers.means)[b],
        borrow(watchers.covariances)[b],
        borrow(watchers.bearing)[b],
        borrow(watchers.slots)[b],
    )


@inlined
def track_of(net: Watchers, index: int) -> Track:
    """The track of one node or, past the last node, the sharpest that was sent."""
    return Track(net.model, net.tracks[index], net.bearing, net.means[index], net.covariances[index], net.slots)


@inner
def deploy(net: Watchers) -> None:
    """Fill the batteries, wake every node, and forget all but their positions."""
    for i in range(len(net.nodes)):
        node = net.nodes[i]
        node.charge = net.model.capacity
        for account in range(len(node.ledger)):
            node.ledger[account] = 0.0
        node.bias = 0.0
        node.bias_variance = net.model.compass_variance
        node.is_awake = True
        node.hears = node.wants_to_report = node.has_reported = False
        node.timer = node.n_on_air = node.awake_for = 0
        node.since_packet = node.since_heard = LONG_AGO
    for i in range(len(net.tracks)):
        track = net.tracks[i]
        track.tracking = False
        track.strikes = track.n_slots = track.n_wakeups = track.n_opened = 0
        track.n_judged = track.n_gated = track.time = 0.0
