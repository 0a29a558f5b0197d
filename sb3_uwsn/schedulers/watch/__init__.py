"""The schedulers of the watch. Each is one node's rule, which every node runs on its own inputs."""

from sb3_uwsn.schedulers.watch.base import WatchScheduler

__all__ = ["WatchScheduler"]
