"""The rows of a log that are reports of one sound, made into one step."""

from dataclasses import replace

import numpy as np

from sb3_uwsn.jit import kernel
from sb3_uwsn.scenario.bearings import BearingLog

STAMP_SLACK = 0.5
"""Seconds by which two nodes' stamps of one sound may differ, beyond its travel between them."""

MOSTLY = 0.9


def call_window(span: float, sound_speed: float) -> float:
    """The seconds over which the reports of one call arrive, at nodes that are up to ``span`` metres apart."""
    return span / sound_speed + STAMP_SLACK


def has_whole_calls(log: BearingLog) -> bool:
    """Whether each row is known to be a call already: by the table's shape, or since its nodes share their stamps."""
    is_long = "node" in log.roles and "event" not in log.roles
    return not is_long or np.mean(log.reported.sum(1) > 1) > MOSTLY


def merged_into_steps(log: BearingLog, window: float) -> BearingLog:
    """Rows of one target that repeat no node, within ``window`` seconds of the first, become one step at its time."""
    times = np.asarray(log.times)
    starts = np.flatnonzero(_begins_step(times, log.reported, log.begins_target, window))
    if len(starts) == len(times):
        return log

    def merged(values: np.ndarray | None) -> np.ndarray | None:
        return None if values is None else np.fmax.reduceat(values, starts)

    positions = None if log.positions is None else np.where(log.reported[..., None], log.positions, np.nan)
    return replace(
        log,
        times=times[starts],
        bearings=np.fmax.reduceat(log.bearings, starts),
        levels=merged(log.levels),
        positions=merged(positions),
        targets=None if log.targets is None else log.targets[starts],
    )


@kernel
def _begins_step(times: np.ndarray, reported: np.ndarray, begins_target: np.ndarray, window: float) -> np.ndarray:
    begins = begins_target.copy()
    last_row = np.full(reported.shape[1], -1)  # of each node
    start = 0
    for row in range(len(times)):
        begins[row] |= times[row] - times[start] >= window
        for node in range(len(last_row)):
            if reported[row, node]:
                begins[row] |= last_row[node] >= start
                last_row[node] = row
        if begins[row]:
            start = row
    return begins
