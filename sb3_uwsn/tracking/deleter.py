"""When a track is lost."""

from sb3_uwsn.jit import inner
from sb3_uwsn.tracking.state import Tracker, position_variance

CONTRADICTION = 6.0
"""A bearing contradicts the track if it is rejected, or this many standard deviations off."""

STRIKES = 3
"""A track is lost once most bearings contradict it, in this many steps in a row."""


@inner
def count_strike(tracker: Tracker, is_contradicted: bool) -> None:
    """Note the verdict of a step's detections on the track."""
    status = tracker.status
    status.strikes = status.strikes + 1 if is_contradicted else 0
    if tracker.model.restarts and status.strikes >= STRIKES:
        status.tracking = False


@inner
def has_coasted_too_far(tracker: Tracker) -> bool:
    """Whether the track says less than the mere fact that some node hears the target."""
    return tracker.model.restarts and position_variance(tracker) > tracker.model.sensing_range**2
