"""Comparisons on traffic: GOSPA with its parts, identity switches and energy."""

from sb3_uwsn.evaluation.traffic.results import TrafficResults
from sb3_uwsn.evaluation.traffic.scoring import gospa

__all__ = ["TrafficResults", "gospa"]
