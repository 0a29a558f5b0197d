"""Which of the reports that reach a live tracker are fused, and the count of those that are not."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sb3_uwsn.live.clock import Clock
from sb3_uwsn.live.tracker_state import has_reported

logger = logging.getLogger("sb3_uwsn.live.tracker")


class Reports(NamedTuple):
    """What one call brings, by node index. A node with only a reading has an azimuth of NaN."""

    azimuths: dict[int, float]
    elevations: dict[int, float]
    readings: dict[int, float]
    is_timed: bool  # whether the call says which step they answer


class Inbox:
    """Sorts the reports of some named nodes."""

    def __init__(self, names: Sequence[str]) -> None:
        self.ignored = Counter[str]()
        self._names = names
        self._has_doubted = False

    def note(self, ignored: Counter[str]) -> None:
        """Count values that were left out, and log the first of each kind."""
        for reason, count in ignored.items():
            if count:
                if not self.ignored[reason]:
                    logger.warning("Ignored a value (%s). Further ones are only counted, in tracker.ignored.", reason)
                self.ignored[reason] += count

    def deliver(self, reports: Reports, candidates: np.ndarray, clock: Clock) -> bool:
        """Write the woken nodes' reports into the step's candidates, and return whether there were any."""
        ignored = Counter[str]()
        places = {node: place for place, (node, woken) in enumerate(candidates[["node", "woken"]].tolist()) if woken}
        reported = has_reported(candidates).tolist()
        has_delivered = False
        for node, azimuth in reports.azimuths.items():
            if node not in places:
                ignored["not woken"] += 1
            elif self._accepts(node, reported[places[node]], reports.is_timed, clock, ignored):
                candidate = candidates[places[node]]
                candidate["azimuth"] = azimuth
                if reports.elevations or reports.readings or reported[places[node]]:
                    candidate["elevation"] = reports.elevations.get(node, math.nan)
                    candidate["reading"] = reports.readings.get(node, math.nan)
                has_delivered = True
        self.note(ignored)
        return has_delivered

    def _accepts(self, node: int, has_reported: bool, is_timed: bool, clock: Clock, ignored: Counter[str]) -> bool:
        """Whether a woken node's report is the one to fuse in this step."""
        if node in clock.doubtful:  # reports come in order, so the one before answered the last step
            clock.doubtful.remove(node)
            ignored["late"] += 1
            return True
        if has_reported:
            ignored["repeated"] += 1
            return False
        if node in clock.overdue and not is_timed:
            clock.doubtful.append(node)
            if not self._has_doubted:
                logger.warning(
                    "Node %s did not report in the last step, so this report may be late. It is fused as new: give "
                    "update() the time of the step that reports answer, as time=, and late ones are left out.",
                    self._names[node],
                )
            self._has_doubted = True
        return True
