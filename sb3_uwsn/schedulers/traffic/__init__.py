"""The schedulers of traffic. Each chooses among all nodes of the field."""

from sb3_uwsn.schedulers.traffic.base import TrafficProblem, TrafficScheduler

__all__ = ["TrafficProblem", "TrafficScheduler"]
