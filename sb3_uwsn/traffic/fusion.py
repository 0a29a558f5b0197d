"""One node's report goes into all tracks: weigh each pairing, associate, update, and open new tracks."""

import math
from typing import NamedTuple

import numpy as np

from sb3_uwsn.jit import Record, borrow, inlined, inner
from sb3_uwsn.tracking.angles import sight
from sb3_uwsn.tracking.association import associate
from sb3_uwsn.tracking.calibration import compass_bias
from sb3_uwsn.tracking.lone import show_node
from sb3_uwsn.tracking.updater import update
from sb3_uwsn.traffic import births, unseen
from sb3_uwsn.traffic.earshot import ODD_LEVEL, density_of_false_level, density_of_level
from sb3_uwsn.traffic.life import LEAST_EXISTENCE, note_witness
from sb3_uwsn.traffic.memory import Networks, track_of
from sb3_uwsn.traffic.sightings import SIGHTING, THOROUGH, direction_variance, likelihood, list_sightings

LEAST_WEIGHT = 0.01
"""A bearing with less of a track's weight than this does not move it."""

USUAL_WEIGHT = 20.0
FADING = 0.998
"""The calibrating tracker learns how often targets are heard, and how often alarms are false. What it was told counts
as that many reports, and the reports so far keep this share of their weight at each new one."""

MOST_RATIO = 1e9
"""Larger likelihood ratios would leave the messages' sums no digits."""


class Room(NamedTuple):
    """Arrays to work in, for any number of reports."""

    sightings: np.ndarray  # (tracks,) SIGHTING
    pairings: np.ndarray  # (2, tracks, bearings)
    bearings: np.ndarray  # (2, bearings)
    moments: np.ndarray  # (n_motion + 1, n_motion)


@inner
def make_room(networks: Networks, most_bearings: int) -> Room:
    """For the networks of a batch, one at a time."""
    n_tracks = networks.tracks.shape[1]
    n = networks.model[0].n_motion
    pairings = np.empty((2, n_tracks, most_bearings))
    return Room(np.empty(n_tracks, SIGHTING), pairings, np.empty((2, most_bearings)), np.empty((n + 1, n)))


@inlined
def borrowed(room: Room) -> Room:
    return Room(borrow(room.sightings), borrow(room.pairings), borrow(room.bearings), borrow(room.moments))


@inner
def share_heard(net: Networks) -> float:
    """How often targets are heard, as a share of what the model says. Animals that call now and then make it small."""
    status = net.status
    return min((USUAL_WEIGHT + status.n_heard) / (USUAL_WEIGHT + status.n_expected), 1.0)


@inner
def false_alarms(net: Networks) -> float:
    """In a report, on average."""
    status = net.status
    return (USUAL_WEIGHT * net.beliefs.false_alarms + status.n_false) / (USUAL_WEIGHT + status.n_reports)


@inner
def weigh(net: Networks, node: Record, azimuths: np.ndarray, levels: np.ndarray, room: Room) -> np.ndarray:
    """Write the ratios that :func:`associate` takes into ``room.pairings[0]``, and into ``room.bearings[0]`` the chance
    that a bearing which is no track's is a new target's. Returns the sightings that the rows stand for."""
    share = share_heard(net)
    sightings = list_sightings(net, node, share, THOROUGH, room.sightings)
    for j in range(len(azimuths)):
        new = share * births.along_ray(net, node, azimuths[j], levels[j]).density
        other = new + false_alarms(net) / math.tau * density_of_false_level(net.model, levels[j])
        room.bearings[0, j] = new / other
        net.status.evidence += math.log(other)
        for i in range(len(sightings)):
            track = track_of(net, sightings[i].track)
            existence = track.status.existence
            paired = existence * likelihood(track, node, sightings[i], azimuths[j], levels[j])
            room.pairings[0, i, j] = min(paired / ((1 - existence * sightings[i].chance) * other), MOST_RATIO)
    return sightings


@inner
def _try_update(net: Networks, node: Record, sighting: Record, azimuth: float, level: float) -> None:
    """Update a copy of a track with one bearing, in the spare place."""
    spare = track_of(net, len(net.tracks) - 1)
    for s in range(net.model.n_motion):
        spare.mean[s] = net.means[sighting.track, s]
        for t in range(net.model.n_motion):
            spare.covariance[s, t] = net.covariances[sighting.track, s, t]
    spare.status.n_slots = spare.status.n_wakeups = 0
    spare.status.n_judged = 0.0
    shown = show_node(spare, node)
    shown.azimuth = azimuth
    shown.elevation = shown.reading = math.nan
    line = sight(net.model, spare.mean, shown)
    shown.variance = direction_variance(net.model, line, sighting.level, sighting.level_variance, level)
    update(spare, spare.nodes)


@inner
def _learn_source_level(model: Record, status: Record, sighting: Record, level: float, weight: float) -> None:
    if not math.isnan(level):
        weight *= 1 - ODD_LEVEL / density_of_level(model, level, sighting.level, sighting.level_variance)
        gain = weight * status.source_variance / (sighting.level_variance + model.level_variance)
        status.source_level += gain * (level - sighting.level)
        status.source_variance *= 1 - gain


@inner
def _update_track(
    net: Networks, index: int, sighting: Record, azimuths: np.ndarray, levels: np.ndarray, own: np.ndarray, room: Room
) -> float:
    """Replace a track by the one Gaussian that matches the mixture of its updates, and return the chance that it was
    heard.

    :param own: The probability that each bearing is this track's.
    """
    node = net.nodes[index]
    track = track_of(net, sighting.track)
    spare = track_of(net, len(net.tracks) - 1)
    status = track.status
    heard = 0.0
    for j in range(len(own)):
        heard += own[j]
    unheard = status.existence * (1 - sighting.chance) / (1 - status.existence * sighting.chance)
    status.existence = heard + max(1 - heard, 0.0) * unheard
    if not heard > LEAST_WEIGHT * status.existence:
        return heard

    n = net.model.n_motion
    added = room.moments  # to the second moments about the old mean and, in the last row, to the mean
    for s in range(n + 1):
        for t in range(n):
            added[s, t] = 0.0
    bias, bias_variance = float(node.bias), float(node.bias_variance)
    for j in range(len(own)):
        weight = own[j] / status.existence
        if weight > LEAST_WEIGHT:
            _try_update(net, node, sighting, azimuths[j], levels[j])
            for s in range(n):
                moved = spare.mean[s] - track.mean[s]
                added[n, s] += weight * moved
                for t in range(n):
                    change = spare.covariance[s, t] - track.covariance[s, t] + moved * (spare.mean[t] - track.mean[t])
                    added[s, t] += weight * change
            _learn_source_level(net.model, status, sighting, levels[j], weight)
            if weight > 0.5:
                note_witness(status, index)
            if net.model.calibrates and status.identity > 0:
                new_bias, new_variance = compass_bias(spare, spare.nodes[0])
                bias += own[j] * (new_bias - node.bias)
                bias_variance += own[j] * (new_variance - node.bias_variance)
    node.bias, node.bias_variance = bias, bias_variance
    for s in range(n):
        track.mean[s] += added[n, s]
        for t in range(n):
            track.covariance[s, t] += added[s, t] - added[n, s] * added[n, t]
    return heard


@inner
def absorb(
    net: Networks, index: int, azimuths: np.ndarray, levels: np.ndarray, sightings: np.ndarray, room: Room
) -> None:
    """Update the tracks and the map by the probabilities in ``room.pairings[0]``, and those in ``room.bearings[1]``
    that a bearing is no track's."""
    status = net.status
    n = len(azimuths)
    share = share_heard(net)
    expected = heard = n_false = 0.0
    for i in range(len(sightings)):
        track = net.tracks[sightings[i].track]
        status.evidence += math.log(1 - track.existence * sightings[i].chance)
        is_sure = track.identity > 0 and track.existence > 0.9
        own = _update_track(net, index, sightings[i], azimuths, levels, room.pairings[0, i, :n], room)
        if is_sure:
            expected += sightings[i].chance / share
            heard += own
    for j in range(n):
        existence = room.bearings[1, j] * room.bearings[0, j]
        n_false += room.bearings[1, j] - existence
        if existence > LEAST_EXISTENCE:
            births.open_on_ray(net, index, azimuths[j], levels[j], existence)
    status.evidence -= unseen.clear_around(net, net.nodes[index], share) + false_alarms(net)
    if net.model.calibrates:
        status.n_expected = FADING * status.n_expected + expected
        status.n_heard = FADING * status.n_heard + heard
        status.n_reports = FADING * status.n_reports + 1
        status.n_false = FADING * status.n_false + n_false


@inner
def fuse_report(net: Networks, index: int, azimuths: np.ndarray, levels: np.ndarray, room: Room) -> None:
    """Take in all that one node has heard, which may be nothing. A level is NaN where none was measured."""
    sightings = weigh(net, net.nodes[index], azimuths, levels, room)
    m, n = len(sightings), len(azimuths)
    net.status.evidence += associate(room.pairings[0, :m, :n], room.pairings[1, :m, :n], room.bearings[1, :n])
    absorb(net, index, azimuths, levels, sightings, room)
