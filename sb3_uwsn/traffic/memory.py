"""The arrays in which a batch of networks keeps all that it knows of the traffic."""

import math
from typing import NamedTuple

import numpy as np

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.jit import Record, as_record, borrow, inlined, record
from sb3_uwsn.network.memory import LEDGER as CLUSTER_LEDGER
from sb3_uwsn.network.model import build_model
from sb3_uwsn.scenario.outline import distances_beyond
from sb3_uwsn.scenario.physics import parts_of
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.scenario.site import Site
from sb3_uwsn.tracking.lone import BEARING, Track
from sb3_uwsn.tracking.state import NODE_FIELDS, TRACK_FIELDS
from sb3_uwsn.traffic.earshot import chances_by_range

LEDGER = (*CLUSTER_LEDGER, "forming", "idling")
FORMING, IDLING = range(len(CLUSTER_LEDGER), len(LEDGER))

MAX_NODES = 10_000
MAX_CELLS = 250_000
MOST_WITNESSES = 4

LEAST_ROOM = 48
"""There is room for this many tracks, or for four times the targets that are expected within earshot."""

CELLS_IN_RANGE = 4
"""The map of unseen targets has this many cells in a sensing range, and on each side of a sector."""

N_HEADINGS = 4
"""Unseen targets go east, west, north or south."""

SURPRISES = 0.2
"""In the time of one crossing, this share of the usual number of targets may appear anywhere, and not at the edge."""

NODE = record(
    **NODE_FIELDS,
    charge=float,  # J
    ledger=(float, len(LEDGER)),
    head=np.int64,  # to which it reports; the sink's is itself, and one that cannot be reached has NOBODY
    hops=np.int64,  # to the sink
    is_head=bool,
    path_cost=float,  # J that all spend on a command to it and its empty report
    bearing_cost=float,  # J that all spend on each bearing of that report
    asleep_for=float,  # s
)

TRACK = record(
    **TRACK_FIELDS,
    existence=float,  # the probability that it is a target
    identity=np.int64,  # from 1, once it is confirmed; until then 0
    source_level=float,  # dB
    source_variance=float,
    unheard_for=float,  # s
    n_witnesses=np.int64,  # different nodes that have heard it
    witnesses=(np.int64, MOST_WITNESSES),
)

STATUS = record(
    n_tracks=np.int64,  # which fill the first places
    n_confirmed=np.int64,  # since deployment
    n_crowded_out=np.int64,  # probable tracks for which there was no room
    sink=np.int64,
    n_expected=float,  # bearings that confirmed tracks should have made, with the earlier ones fading
    n_heard=float,  # those that they did make
    n_reports=float,  # likewise fading
    n_false=float,  # the false alarms in them
    evidence=float,  # the log of the density of all reports so far
)


class Networks(NamedTuple):
    """A batch of networks. :func:`one` drops the batch axis of the fields that have one."""

    model: Record  # (1,) what the network assumes, as in the other tasks
    beliefs: Record  # (1,) what it assumes of the traffic, and the shape of its map
    edges: np.ndarray  # (n_edges, 3) the field's outline
    outside: np.ndarray  # (rows, columns) how far each cell lies outside the field, in sensing ranges
    chances: np.ndarray  # that a node hears an unseen target, by the square of its distance
    status: Record  # (batch,) STATUS
    nodes: np.ndarray  # (batch, n_nodes) NODE
    tracks: np.ndarray  # (batch, room + 1) TRACK; the last is for trying an update
    means: np.ndarray  # (batch, room + 1, n_states)
    covariances: np.ndarray  # (batch, room + 1, n_states, n_states)
    unseen: np.ndarray  # (batch, rows, columns, N_HEADINGS) the expected number of targets that have no track
    bearing: np.ndarray  # (batch, 1) BEARING
    slots: np.ndarray  # (batch, 1) the filter's one slot


N_SHARED = 5
"""The leading fields, which have no batch axis."""


def _energy_unit(scenario: Scenario) -> float:
    """What waking a node costs if it is half the modem's range from the sink, and reports one bearing, J."""
    modem = scenario.modem
    link, _ = parts_of(scenario)["energy"]
    packets = float(modem.command_bits), float(modem.command_bits + scenario.traffic.bearing_bits)
    on_air = sum(float(link.send(bits, modem.range / 2) + link.receive(bits)) for bits in packets)
    return max(on_air + scenario.sensor.power * scenario.step_time + scenario.battery.fusion_energy, 1e-12)


def _beliefs(scenario: Scenario, site: Site) -> np.ndarray:
    believed = scenario.believed()
    traffic = believed.traffic
    reach = believed.sensor.range
    extent = site.size + 2 * reach
    cell = max(reach / CELLS_IN_RANGE, math.sqrt(extent.prod() / MAX_CELLS))
    columns, rows = np.ceil(extent / cell).astype(int).tolist()
    area, perimeter = site.area_and_perimeter()
    speed = max(sum(believed.target.speed) / 2, 1e-3)
    quietest, loudest = believed.target.source_level_db
    return as_record(
        half_side=float(site.size.max()) / 2,
        cell=cell,
        west=float(site.centre[0]) - columns * cell / 2,
        south=float(site.centre[1]) - rows * cell / 2,
        columns=columns,
        rows=rows,
        usual_number=max(traffic.n_targets, 1.0),
        usual_density=traffic.n_targets / max(area, math.pi * reach**2),  # per m²
        drift_speed=4 / math.pi * speed,  # along four headings, it gives the flux of all headings across a line
        surprise_rate=SURPRISES * speed / max(math.pi * area / perimeter, reach),  # per s
        source_level=(quietest + loudest) / 2,
        source_variance=max((loudest - quietest) ** 2 / 12, 1.0),
        node_depth=sum(scenario.node_depth) / 2,
        most_chance=0.95 * (1 - believed.faults.miss_rate),
        delivery=1 - believed.faults.packet_loss,
        false_alarms=max(traffic.false_alarms, 0.01),
        mask_angle=math.radians(traffic.mask_deg),
        bearing_bits=float(scenario.traffic.bearing_bits),
        least_nodes=min(traffic.least_nodes, site.n_nodes),
        cutoff=scenario.cutoff,
        energy_unit=_energy_unit(scenario),
    )


def allocate(scenario: Scenario, site: Site, n_networks: int) -> Networks:
    """Networks whose nodes have yet to be placed and deployed."""
    if site.n_nodes > MAX_NODES:
        raise ScenarioError(f"n_nodes: traffic takes at most {MAX_NODES:,} nodes, and this field has {site.n_nodes:,}")
    model = build_model(scenario, site)
    if model["has_reading"][0]:
        raise ScenarioError("models.sensor: several targets are tracked from bearings and levels, with no reading")
    model["restarts"] = False  # a track ends by its existence, and association takes the place of the gate
    model["gate_squared"] = math.inf
    beliefs = _beliefs(scenario, site)
    own = beliefs[0]
    north, east = (np.mgrid[: own["rows"], : own["columns"]] + 0.5) * own["cell"]
    edges = np.ascontiguousarray(site.edges)
    outside = distances_beyond(edges, np.stack([own["west"] + east, own["south"] + north], -1))
    n_states = int(model["n_motion"][0] + model["slot_size"][0])
    in_earshot = own["usual_density"] * site.area_and_perimeter(scenario.sensor.range)[0]
    shape = n_networks, max(LEAST_ROOM, round(4 * in_earshot)) + 1
    return Networks(
        model,
        beliefs,
        edges,
        outside / model["sensing_range"][0],
        chances_by_range(model, beliefs),
        np.zeros(n_networks, STATUS),
        np.zeros((n_networks, site.n_nodes), NODE),
        np.zeros(shape, TRACK),
        np.zeros((*shape, n_states)),
        np.zeros((*shape, n_states, n_states)),
        np.zeros((n_networks, *outside.shape, N_HEADINGS)),
        np.zeros((n_networks, 1), BEARING),
        np.zeros((n_networks, 1), np.int64),
    )


@inlined
def one(networks: Networks, b: int) -> Networks:
    """Network ``b`` of a batch."""
    return Networks(
        networks.model[0],
        networks.beliefs[0],
        borrow(networks.edges),
        borrow(networks.outside),
        borrow(networks.chances),
        networks.status[b],
        borrow(networks.nodes)[b],
        borrow(networks.tracks)[b],
        borrow(networks.means)[b],
        borrow(networks.covariances)[b],
        borrow(networks.unseen)[b],
        borrow(networks.bearing)[b],
        borrow(networks.slots)[b],
    )


@inlined
def track_of(net: Networks, index: int) -> Track:
    """One track, as the filter takes it."""
    return Track(net.model, net.tracks[index], net.bearing, net.means[index], net.covariances[index], net.slots)
