"""Tracking and scheduling on real measurements, with the environments' own network code."""

from sb3_uwsn.live.fix import locate
from sb3_uwsn.live.tracker import OnlineTracker
from sb3_uwsn.live.tracker_state import TrackerState
from sb3_uwsn.live.traffic import TrafficTracker, track_several
from sb3_uwsn.live.watch_node import Packet, WatchNode

__all__ = ["OnlineTracker", "Packet", "TrackerState", "TrafficTracker", "WatchNode", "locate", "track_several"]
