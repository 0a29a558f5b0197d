"""A whole scene of real tracks in its own time, for traffic."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.scenario.outline import visits
from sb3_uwsn.scenario.settings import Scenario

VISIT = np.dtype([(name, np.int64) for name in ("first_tick", "end_tick", "sample", "vessel")])
"""A vessel's time within earshot of the field, and the index of its first sample."""


class Scene(NamedTuple):
    """When each vessel comes, and when an episode may begin. A tick is a step of the scene's clock."""

    visits: np.ndarray  # VISIT, in the order of their first ticks
    earliest_start: int
    latest_start: int

    @property
    def most_at_once(self) -> int:
        """How many vessels are within earshot at the busiest moment."""
        gone = np.searchsorted(np.sort(self.visits["end_tick"]), self.visits["first_tick"], "left")
        return int((np.arange(1, len(gone) + 1) - gone).max(initial=0))


NO_SCENE = Scene(np.zeros(0, VISIT), 0, 0)


def cut_scene(
    scenario: Scenario, edges: np.ndarray, tracks: Sequence[np.ndarray], ticks: Sequence[int], vessels: Sequence[int]
) -> tuple[np.ndarray, Scene]:
    """The samples of all tracks, with NaN after each visit, and their scene in the half that the scenario asks for.

    :param tracks: Each one's positions (n, 3), a step apart.
    :param ticks: The tick of each one's first position.
    :param vessels: The number of each one's vessel.
    """
    pieces = []
    found = []
    offset = 0
    for track, tick, vessel in zip(tracks, ticks, vessels, strict=True):
        samples, firsts = visits(track, edges, scenario.sensor.range, near_enough=scenario.sensor.range)
        gaps = np.flatnonzero(np.isnan(samples[:, 0]))
        ends = gaps[np.searchsorted(gaps, firsts)]
        found += [(tick + first, tick + end, offset + first, vessel) for first, end in zip(firsts, ends, strict=True)]
        pieces.append(samples)
        offset += len(samples)
    if not found:
        raise ScenarioError("tracks: none is near the nodes for a whole step; lower step_time, or widen the field")

    listed = np.array(sorted(found), VISIT)
    first, end = int(listed["first_tick"][0]), int(listed["end_tick"].max())
    middle = (first + end) // 2
    first, end = {"all": (first, end), "test": (middle, end)}.get(scenario.vessels, (first, middle))
    if end - first < scenario.n_steps:
        span = "the scene" if scenario.vessels == "all" else "half of the scene, as for training or for testing,"
        raise ScenarioError(
            f"n_steps: {span} lasts only {end - first:,} steps; lower n_steps from {scenario.n_steps:,}, or step_time"
        )
    return np.concatenate(pieces), Scene(listed, first, end - scenario.n_steps)
