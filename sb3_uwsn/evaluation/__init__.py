"""Paired Monte Carlo comparison of schedulers: runs, statistics, exports and the report."""

from sb3_uwsn.evaluation.comparison import compare
from sb3_uwsn.evaluation.episodes import episode_seeds
from sb3_uwsn.evaluation.results import Results

__all__ = ["Results", "compare", "episode_seeds"]
