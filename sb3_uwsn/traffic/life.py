"""A track's life: it is confirmed, reported, moved on and given up."""

import math

from sb3_uwsn.jit import Record, inner
from sb3_uwsn.physics.geometry import beyond
from sb3_uwsn.physics.motion import X, Y
from sb3_uwsn.tracking.predictor import predict
from sb3_uwsn.tracking.state import position_variance
from sb3_uwsn.traffic import unseen
from sb3_uwsn.traffic.earshot import below
from sb3_uwsn.traffic.memory import MOST_WITNESSES, Networks, track_of

LEAST_EXISTENCE = 0.002
SURE = 0.95
"""A track is given up below the first probability, and may be confirmed above the second."""

BROADEST = 0.7
"""A track whose spread is past this share of the sensing range goes back on the map."""

SOURCE_WANDER = 0.02
"""The share of its prior variance that a source level regains in a step, as the target turns or changes speed."""

BIAS_WANDER = 0.001
"""Likewise for a compass. It makes up for the correlations with the tracks, which are not kept."""


@inner
def note_witness(track: Record, node: int) -> None:
    """Count a node among those that have heard a track."""
    track.unheard_for = 0.0
    is_new = track.n_witnesses < MOST_WITNESSES
    for i in range(track.n_witnesses):
        is_new &= track.witnesses[i] != node
    if is_new:
        track.witnesses[track.n_witnesses] = node
        track.n_witnesses += 1


@inner
def spread_of(net: Networks, index: int) -> float:
    """The root of the total variance of a track's position, m."""
    return math.sqrt(position_variance(track_of(net, index)))


@inner
def confirm(net: Networks, track: Record) -> None:
    """Give a track the next identity, which it keeps for good."""
    net.status.n_confirmed += 1
    track.identity = net.status.n_confirmed


@inner
def review(net: Networks) -> None:
    """Confirm the tracks that have earned it, and give up those that are improbable or say too little."""
    status = net.status
    beliefs = net.beliefs
    for index in range(status.n_tracks - 1, -1, -1):
        track = net.tracks[index]
        spread = spread_of(net, index)
        is_sure = track.existence > SURE and spread < beliefs.cutoff / 2
        if not (track.existence > LEAST_EXISTENCE and spread < BROADEST * net.model.sensing_range):
            unseen.take_back(net, net.means[index, X], net.means[index, Y], spread, track.existence)
            status.n_tracks -= 1
            _move(net, status.n_tracks, index)
        elif track.identity == 0 and track.n_witnesses >= beliefs.least_nodes and is_sure:
            confirm(net, track)


@inner
def _move(net: Networks, source: int, place: int) -> None:
    net.tracks[place] = net.tracks[source]
    for s in range(net.model.n_motion):
        net.means[place, s] = net.means[source, s]
        for t in range(net.model.n_motion):
            net.covariances[place, s, t] = net.covariances[source, s, t]


@inner
def is_reported(net: Networks, index: int) -> bool:
    """Whether a track is one of the tracker's answers."""
    track = net.tracks[index]
    return track.identity > 0 and track.existence > 0.5 and spread_of(net, index) < net.beliefs.cutoff


@inner
def is_inside(net: Networks, index: int) -> bool:
    """Whether a track lies in the field."""
    return beyond(net.edges, net.means[index, X], net.means[index, Y]) <= 0


@inner
def expected_errors(net: Networks) -> tuple[float, float]:
    """The GOSPA in m that the network expects in the field: that of its answers, and that of the targets they lack."""
    penalty = net.beliefs.cutoff / 2
    of_tracks = 0.0
    n_unfound = unseen.in_field(net)
    for index in range(net.status.n_tracks):
        existence = net.tracks[index].existence
        spread = spread_of(net, index)
        outside = beyond(net.edges, net.means[index, X], net.means[index, Y])
        is_there = existence * below(-outside / (spread / math.sqrt(2)))  # the chance of a target in the field
        if outside <= 0 and is_reported(net, index):  # a round Gaussian's mean length is that share of its spread
            of_tracks += is_there * math.sqrt(math.pi) / 2 * spread + (1 - is_there) * penalty
        else:
            n_unfound += is_there
    return of_tracks, penalty * n_unfound


@inner
def move_on(net: Networks, dt: float) -> None:
    """Predict the tracks and the map. Targets vanish anywhere at the rate at which they appear."""
    beliefs = net.beliefs
    model = net.model
    survival = math.exp(-beliefs.surprise_rate * dt)
    steps = dt / model.step_time
    regained = 1 - math.exp(-SOURCE_WANDER * steps)
    for index in range(net.status.n_tracks):
        track = track_of(net, index)
        predict(track, dt)
        track.status.existence *= survival
        track.status.unheard_for += dt
        track.status.source_variance += regained * (beliefs.source_variance - track.status.source_variance)
    regained = 1 - math.exp(-BIAS_WANDER * steps)
    for i in range(len(net.nodes)):
        node = net.nodes[i]
        node.bias_variance += regained * (model.compass_variance - node.bias_variance)
        node.asleep_for += dt
    unseen.flow(net, dt)
    review(net)
