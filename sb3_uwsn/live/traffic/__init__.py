"""Several targets from real, unlabelled bearings: one step at a time, or from a whole log."""

from sb3_uwsn.live.traffic.log import TrafficLog, track_several
from sb3_uwsn.live.traffic.tracker import TrafficTracker

__all__ = ["TrafficLog", "TrafficTracker", "track_several"]
