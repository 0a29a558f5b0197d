"""A log as the smoother takes it."""

from typing import NamedTuple

import numpy as np

from sb3_uwsn.jit import record

STEP = record(
    time=float,  # s since the target's first step
    is_first=bool,  # of a target, so that nothing carries over from the step before
    is_fresh=bool,  # the target may have gone anywhere since the step before
    is_after_silence=bool,
)

BEARING = record(
    step=np.int64,
    node=np.int64,
    azimuth=float,  # rad clockwise from the frame's north
    variance=float,  # of the direction as the sensor's model has it, rad²
    loudness=float,  # dB above the node's usual level; 0 if unknown
    east=float,  # the node's position at the time, m
    north=float,
    depth=float,
)


class Sightings(NamedTuple):
    """The steps of a log, and its bearings in their order. A node has at most one in a step."""

    steps: np.ndarray  # STEP
    bearings: np.ndarray  # BEARING
    n_nodes: int

    def part(self, is_kept: np.ndarray) -> "Sightings":
        """Some of the steps. Nothing carries over those that are left out."""
        steps = self.steps.copy()
        follows_a_cut = np.append(True, ~is_kept[:-1])
        steps["is_first"] |= follows_a_cut
        steps["is_fresh"] |= follows_a_cut
        bearings = self.bearings[is_kept[self.bearings["step"]]]
        bearings["step"] = (np.cumsum(is_kept) - 1)[bearings["step"]]
        return Sightings(steps[is_kept], bearings, self.n_nodes)
