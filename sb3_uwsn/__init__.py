"""Sensor scheduling for underwater bearing-only tracking, and D3QNPER for Stable-Baselines3.

Importing the package registers its environments. Everything else loads on first use, so that the command line
starts quickly.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "D3QNPER": "d3qn_per",
    "PrioritizedReplayBuffer": "d3qn_per",
    "read_bearings": "scenario.bearings",
    "read_layout": "scenario.layouts",
    "read_tracks": "scenario.tracks",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
