"""The order of the smoother's unknowns, which keeps its matrix a narrow band."""

import numpy as np

from sb3_uwsn.smoothing.banded import Shape
from sb3_uwsn.smoothing.sightings import Sightings

LONGEST_MEMORY = 10_000.0
MOST_STEPS_BETWEEN = 100
"""A node's error starts afresh after this many seconds, or steps of other nodes, without a bearing."""


class Unknowns:
    """Each step has its motion state and then some nodes' persistent errors. The compasses' biases come last.

    A node has an error in the steps of its bearings, and in those between two of them. Each error then depends only on
    the one in the step before.
    """

    motion: np.ndarray
    """(steps, n_motion) the columns of the motion states."""
    errors: np.ndarray
    """(errors,) the columns of the persistent errors, node by node and then in the order of time."""
    intervals: np.ndarray
    """(errors,) the seconds since the error before, or infinity where it starts afresh."""
    error_of_bearing: np.ndarray
    """(bearings,) columns."""
    biases: np.ndarray
    """(n_nodes,) columns."""

    def __init__(self, sightings: Sightings, n_motion: int) -> None:
        steps, bearings, n_nodes = sightings
        by_node = np.argsort(bearings["node"], kind="stable")
        heard = bearings["step"][by_node]
        targets = np.cumsum(steps["is_first"])[heard]
        is_linked = (np.diff(bearings["node"][by_node]) == 0) & (np.diff(targets) == 0)
        is_linked &= (np.diff(heard) <= MOST_STEPS_BETWEEN) & (np.diff(steps["time"][heard]) <= LONGEST_MEMORY)

        # Each bearing has an error in its own step, and in each further one before the next that it is linked to.
        counts = np.append(np.where(is_linked, np.diff(heard), 1), 1)
        own = np.cumsum(counts) - counts
        error_steps = np.repeat(heard - own, counts) + np.arange(counts.sum())
        self.intervals = np.diff(steps["time"][error_steps], prepend=0.0)
        self.intervals[own[np.append(True, ~is_linked)]] = np.inf

        in_time = np.argsort(error_steps, kind="stable")
        self.errors = np.empty(len(error_steps), np.int64)
        self.errors[in_time] = np.arange(len(error_steps)) + n_motion * (error_steps[in_time] + 1)
        sizes = n_motion + np.bincount(error_steps, minlength=len(steps))
        self.motion = (np.cumsum(sizes) - sizes)[:, None] + np.arange(n_motion)
        self.error_of_bearing = np.empty(len(bearings), np.int64)
        self.error_of_bearing[by_node] = self.errors[own]
        n_banded = int(sizes.sum())
        self.biases = n_banded + np.arange(n_nodes)

        between_errors = np.diff(self.errors)[np.isfinite(self.intervals[1:])].max(initial=0)
        self.shape = Shape(n_banded, int(max(sizes.max() + n_motion - 1, between_errors)), n_nodes)
