"""The arrays in which a batch of networks keeps all that it knows."""

from typing import NamedTuple

import numpy as np

from sb3_uwsn.jit import Record, borrow, inlined, record
from sb3_uwsn.tracking.state import DETECTION_FIELDS, NODE_FIELDS, TRACK_FIELDS
from sb3_uwsn.tracking.state import NOBODY as NOBODY

LEAST_SLOTS = 64
"""The filter estimates the bias and drift of this many nodes jointly, or of as many as there are candidates, so that
all who report in one step have a slot. The least recently woken one makes room."""

SENSING, SENDING, RECEIVING, FUSING, COMMANDS, HANDOVER = range(6)
LEDGER = ("sensing", "sending", "receiving", "fusing", "commands", "handover")

NODE = record(
    **NODE_FIELDS,
    charge=float,  # J: the capacity less the ledger; idle drain is counted once for all nodes
    ledger=(float, len(LEDGER)),
)

CANDIDATE = record(
    **DETECTION_FIELDS,  # its report, which is all NaN until one arrives
    level=float,  # as measured, dB
    distance=float,  # to the head, m
    own_cost=float,  # J that it spends if woken
    head_cost=float,  # J that the head spends on it
    woken=bool,
)

STATUS = record(
    **TRACK_FIELDS,
    step=np.int64,  # within the pass
    pass_length=np.int64,  # in steps, as far as it is known
    pass_index=np.int64,
    thin_steps=np.int64,  # those of the pass's steps with fewer than two candidates
    n_candidates=np.int64,
    head=np.int64,
    holder=np.int64,  # the last head, which holds the track until a hand-over
    idle_drain=float,  # J that idling has asked of each node
    lowest_charge=float,
    total_spent=float,  # J by all nodes, idling included
)


class Networks(NamedTuple):
    """A batch of networks. :func:`one` drops the leading axis of each field."""

    model: Record  # (1,) shared by the batch
    status: Record  # (batch,) STATUS
    nodes: np.ndarray  # (batch, n_nodes) NODE
    candidates: np.ndarray  # (batch, n_candidates) CANDIDATE, the loudest first
    mean: np.ndarray  # (batch, n_states): the motion state, then each slot's nuisance states
    covariance: np.ndarray  # (batch, n_states, n_states)
    slots: np.ndarray  # (batch, n_slots): the node in each

    def rows(self, rows: slice | np.ndarray) -> "Networks":
        """Some of the networks: views for a slice, copies for an index array."""
        if isinstance(rows, slice):
            return Networks(self.model, *(field[rows] for field in self[1:]))
        return Networks(self.model, *(field.take(rows, 0) for field in self[1:]))  # indexing copies field by field


def allocate(model: np.ndarray, n_networks: int, n_nodes: int, n_candidates: int) -> Networks:
    """Empty networks, whose nodes have yet to be placed and deployed."""
    n_slots = min(n_nodes, max(LEAST_SLOTS, n_candidates)) if model["slot_size"][0] else 0
    n_states = model["n_motion"][0] + n_slots * model["slot_size"][0]
    return Networks(
        model,
        np.zeros(n_networks, STATUS),
        np.zeros((n_networks, n_nodes), NODE),
        np.zeros((n_networks, n_candidates), CANDIDATE),
        np.zeros((n_networks, n_states)),
        np.zeros((n_networks, n_states, n_states)),
        np.zeros((n_networks, n_slots), np.int64),
    )


@inlined
def one(networks: Networks, b: int) -> Networks:
    """Network ``b`` of a batch."""
    return Networks(
        networks.model[0],
        networks.status[b],
        borrow(networks.nodes)[b],
        borrow(networks.candidates)[b],
        borrow(networks.mean)[b],
        borrow(networks.covariance)[b],
        borrow(networks.slots)[b],
    )
