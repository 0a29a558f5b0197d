"""A track that is one of many, and is shown one node's bearing at a time.

A node's bias would couple every track that has heard from it. So each node keeps its own estimate, which joins a track
for one update only.
"""

from typing import NamedTuple

import numpy as np

from sb3_uwsn.jit import Record, inner, record
from sb3_uwsn.tracking.state import DETECTION_FIELDS, NOBODY, NODE_FIELDS

BEARING = record(**NODE_FIELDS, **DETECTION_FIELDS, level=float)
"""A bearing on its way into a track. It serves the filter as the node, the level and the detection at once."""


class Track(NamedTuple):
    """One track as the filter takes it. Its ``nodes`` are one ``BEARING``, and it has one slot."""

    model: Record
    status: Record
    nodes: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray
    slots: np.ndarray


@inner
def show_node(track: Track, node: Record) -> Record:
    """Copy a node to where the filter reads it, so that the filter changes nothing of that node. Returns the copy."""
    shown = track.nodes[0]
    shown.east, shown.north, shown.depth = node.east, node.north, node.depth
    shown.bias = node.bias
    shown.bias_variance = node.bias_variance
    shown.slot = NOBODY
    shown.node = 0
    shown.rejected = False
    return shown


@inner
def show_bearing(track: Track, reporter: Record) -> None:
    """As :func:`show_node`, for a node whose record holds its bearing too."""
    shown = show_node(track, reporter)
    shown.level = reporter.level
    shown.azimuth = reporter.azimuth
    shown.elevation = reporter.elevation
    shown.reading = reporter.reading
    shown.variance = reporter.variance
    shown.reading_variance = reporter.reading_variance
