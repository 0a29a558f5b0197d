"""Comparing the schedulers of the watch: the power that each needs to keep a promise, and the days that it leaves."""

from sb3_uwsn.evaluation.watch.results import WatchResults

__all__ = ["WatchResults"]
