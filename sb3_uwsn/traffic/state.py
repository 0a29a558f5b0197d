"""The public, read-only view of a network among traffic."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from sb3_uwsn.jit import Record, inner, kernel, record
from sb3_uwsn.physics.motion import VX, X
from sb3_uwsn.traffic import life
from sb3_uwsn.traffic.memory import LEDGER, N_SHARED, Networks, one


class Tracks(NamedTuple):
    """The confirmed tracks that probably exist, in the order of their identities."""

    identities: np.ndarray
    """(n,) from 1. A track keeps its own for good, and none is given twice."""
    positions: np.ndarray
    """(n, 2) east and north, m."""
    velocities: np.ndarray
    """(n, 2) m/s."""
    covariances: np.ndarray
    """(n, 2, 2) of the positions, m²."""
    existences: np.ndarray
    """(n,) the probability that each is a target."""
    unheard_for: np.ndarray
    """(n,) the time since a node last heard it, s."""
    inside: np.ndarray
    """(n,) whether it lies in the field."""


LISTED = record(
    identity=np.int64,
    position=(float, 2),
    velocity=(float, 2),
    covariance=(float, (2, 2)),
    existence=float,
    unheard_for=float,
    inside=bool,
)
"""One of the :class:`Tracks`."""


@inner
def write_listed(net: Networks, index: int, row: Record) -> None:
    """Copy a track into a ``LISTED`` record."""
    track = net.tracks[index]
    row.identity, row.existence, row.unheard_for = track.identity, track.existence, track.unheard_for
    row.inside = life.is_inside(net, index)
    for axis in range(2):
        row.position[axis], row.velocity[axis] = net.means[index, X + axis], net.means[index, VX + axis]
        for other in range(2):
            row.covariance[axis, other] = net.covariances[index, X + axis, X + other]


@kernel
def _list_tracks(networks: Networks) -> np.ndarray:
    """The reported tracks of the first network as ``LISTED`` records, in no order."""
    net = one(networks, 0)
    listed = np.empty(net.status.n_tracks, LISTED)
    n = 0
    for index in range(len(listed)):
        if life.is_reported(net, index):
            write_listed(net, index, listed[n])
            n += 1
    return listed[:n]


@kernel
def _count_unfound(networks: Networks) -> float:
    net = one(networks, 0)
    return life.expected_errors(net)[1] / (net.beliefs.cutoff / 2)


class TrafficState:
    """A snapshot of what one network knows, in SI units. Later steps do not change it.

    :param networks: A batch.
    :param index: Which of them.
    """

    def __init__(self, networks: Networks, index: int = 0) -> None:
        self._own = Networks(*networks[:N_SHARED], *(field[index : index + 1].copy() for field in networks[N_SHARED:]))
        self._nodes = self._own.nodes[0]

    @cached_property
    def tracks(self) -> Tracks:
        """The tracker's answer, inside the field and beyond it."""
        listed = _list_tracks(self._own)
        listed = listed[np.argsort(listed["identity"])]
        return Tracks(*(listed[name] for name in LISTED.names or ()))

    @property
    def n_unfound(self) -> float:
        """How many further targets the network expects in the field."""
        return _count_unfound(self._own)

    @property
    def node_positions(self) -> np.ndarray:
        """(n_nodes, 3) as charted, m."""
        return np.column_stack([self._nodes[axis] for axis in ("east", "north", "depth")])

    @property
    def heads(self) -> np.ndarray:
        """(n_nodes,) the node to which each reports. The sink's is itself, and one that cannot be reached has -1."""
        return self._nodes["head"].copy()

    @property
    def batteries(self) -> np.ndarray:
        """(n_nodes,) energy left, J."""
        return self._nodes["charge"].copy()

    @property
    def ledger(self) -> dict[str, np.ndarray]:
        """Each node's spending (n_nodes,) in J, by account."""
        return dict(zip(LEDGER, self._nodes["ledger"].T.copy(), strict=True))

    @property
    def energy(self) -> float:
        """What all nodes have spent since deployment, J."""
        return float(self._nodes["ledger"].sum())

    @property
    def biases(self) -> np.ndarray:
        """(n_nodes,) the estimate of each compass's bias, rad. They are zero with the plain tracker."""
        return self._nodes["bias"].astype(float)

    @property
    def bias_variances(self) -> np.ndarray:
        """(n_nodes,) of those, rad²."""
        return self._nodes["bias_variance"].astype(float)
