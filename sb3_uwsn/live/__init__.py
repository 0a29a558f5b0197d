"""Tracking and scheduling on real measurements, with the environments' own network code."""

from sb3_uwsn.live.fix import locate
from sb3_uwsn.live.tracker import OnlineTracker
from sb3_uwsn.live.tracker_state import TrackerState

__all__ = ["OnlineTracker", "TrackerState", "locate"]
