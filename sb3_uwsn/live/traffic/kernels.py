"""Traffic's network as kernels that Python can call one at a time, on a batch of one."""

import math

import numpy as np

from sb3_uwsn.jit import borrow, inner, kernel, record
from sb3_uwsn.live.nodes import AXES, Nodes
from sb3_uwsn.scenario.bearings import MAX_AT_ONCE
from sb3_uwsn.traffic import births, clusters, cycle, fusion, life, memory, posing
from sb3_uwsn.traffic.memory import Networks, one
from sb3_uwsn.traffic.sightings import SIGHTING
from sb3_uwsn.traffic.state import LISTED, write_listed

ARRIVAL = record(time=float, node=np.int64, azimuth=float, level=float, east=float, north=float)
"""One bearing, and where its node was. With an azimuth of NaN the node heard nothing, and with a node of -1 only time
passes. The level and the place may be NaN."""


def deployed(nodes: Nodes) -> Networks:
    """A batch of one network, with full batteries and no track."""
    networks = memory.allocate(nodes.scenario, nodes.site, 1)
    for axis, values in zip(AXES, nodes.positions.T, strict=True):
        networks.nodes[axis][0] = values
    _deploy(networks)
    return networks


@kernel
def _deploy(networks: Networks) -> None:
    net = one(networks, 0)
    cycle.deploy(net)
    clusters.form(net)


@kernel
def _pose(
    networks: Networks, observations: np.ndarray, relevant: np.ndarray, gains: np.ndarray, room: np.ndarray
) -> None:
    net = one(networks, 0)
    posing.pose(net, posing.sheet_of(observations, 0, len(net.nodes), relevant, gains), room)


def observe(networks: Networks) -> np.ndarray:
    """The observation (1, size)."""
    observations = np.zeros((1, posing.goal_layout(networks).size(networks.nodes.shape[1])), np.float32)
    room = np.empty(networks.outside.shape), np.empty(posing.N_LINKS), np.empty(networks.tracks.shape[1], SIGHTING)
    _pose(networks, observations, *room)
    return observations


@kernel
def command(networks: Networks, chosen: np.ndarray) -> np.ndarray:
    """Wake those of some nodes that are available, and return them."""
    net = one(networks, 0)
    woken = np.array([index for index in chosen if index >= 0 and clusters.is_available(net.model, net.nodes[index])])
    for index in woken:
        clusters.command(net, index)
    return woken


@kernel
def cue(networks: Networks, east: float, north: float) -> int:
    """Open a confirmed track, and return its place, or -1 if there is no room."""
    net = one(networks, 0)
    place = births.free_place(net, life.SURE)
    if place >= 0:
        births.open_track(net, place, east, north, life.SURE)
        life.confirm(net, net.tracks[place])
    return place


@inner
def _gather(net: Networks, arrivals: np.ndarray, first: int, heard: np.ndarray) -> tuple[int, int]:
    """Copy the bearings and levels of one report, and return their number and where the next report begins."""
    opening = arrivals[first]
    if not math.isnan(opening.east):
        net.nodes[opening.node].east, net.nodes[opening.node].north = opening.east, opening.north
    n = 0
    end = first
    while end < len(arrivals) and arrivals[end].node == opening.node and arrivals[end].time == opening.time:
        if not math.isnan(arrivals[end].azimuth):
            heard[0, n], heard[1, n] = arrivals[end].azimuth, arrivals[end].level
            n += 1
        end += 1
    return n, end


@kernel
def take_in(networks: Networks, now: float, arrivals: np.ndarray, is_charged: bool) -> tuple[np.ndarray, np.ndarray]:
    """Fuse ``ARRIVAL`` records, which are sorted by time and then by node.

    :param now: The time that the network has reached.
    :return: After each time's reports, the reported tracks that they have updated: the index of that time's last
        arrival for each, and their ``LISTED`` records.
    """
    net = one(networks, 0)
    room = fusion.make_room(networks, MAX_AT_ONCE)
    heard = np.empty((2, MAX_AT_ONCE))
    rows = np.empty(4 * len(arrivals) + len(net.tracks), np.int64)  # a bearing seldom updates even two such tracks
    listed = np.empty(len(rows), LISTED)
    n_listed = first = 0
    while first < len(arrivals):
        index = arrivals[first].node
        if arrivals[first].time > now:
            cycle.wait(net, arrivals[first].time - now)
            now = arrivals[first].time
        if index < 0:
            first += 1
            continue
        n, first = _gather(net, arrivals, first, borrow(heard))
        if is_charged:
            clusters.report(net, index, n)
        fusion.fuse_report(net, index, borrow(heard)[0, :n], borrow(heard)[1, :n], fusion.borrowed(room))
        if first == len(arrivals) or arrivals[first].time > now:
            life.review(net)
            for place in range(net.status.n_tracks):
                if net.tracks[place].unheard_for == 0 and life.is_reported(net, place) and n_listed < len(rows):
                    rows[n_listed] = first - 1
                    write_listed(net, place, listed[n_listed])
                    n_listed += 1
    return rows[:n_listed], listed[:n_listed]
