"""Paired Monte Carlo comparison of schedulers: runs, statistics, exports and the report."""

from sb3_uwsn.evaluation.comparison import compare
from sb3_uwsn.evaluation.episodes import episode_seeds
from sb3_uwsn.evaluation.results import Results
from sb3_uwsn.evaluation.traffic import TrafficResults, gospa
from sb3_uwsn.evaluation.watch import WatchResults

__all__ = ["Results", "TrafficResults", "WatchResults", "compare", "episode_seeds", "gospa"]
