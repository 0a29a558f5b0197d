"""Sensor scheduling for underwater bearing-only tracking, and D3QNPER for Stable-Baselines3.

Importing the package registers its environments. Everything else loads on first use, so that the command line
starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium

if TYPE_CHECKING:
    from sb3_uwsn.d3qn_per import D3QNPER, PrioritizedReplayBuffer
    from sb3_uwsn.envs.batch_functions import batched
    from sb3_uwsn.envs.batched import make_batched_env
    from sb3_uwsn.errors import InputError, ScenarioError
    from sb3_uwsn.evaluation import compare
    from sb3_uwsn.live import OnlineTracker
    from sb3_uwsn.network.state import NetworkState
    from sb3_uwsn.scenario.bearings import read_bearings
    from sb3_uwsn.scenario.layouts import read_layout
    from sb3_uwsn.scenario.settings import Scenario
    from sb3_uwsn.scenario.tracks import read_tracks
    from sb3_uwsn.schedulers import Scheduler, make_scheduler
    from sb3_uwsn.schedulers.traffic import TrafficScheduler
    from sb3_uwsn.schedulers.watch import WatchScheduler

__version__ = "0.2.0"

__all__ = [
    "D3QNPER",
    "InputError",
    "NetworkState",
    "OnlineTracker",
    "PrioritizedReplayBuffer",
    "Scenario",
    "ScenarioError",
    "Scheduler",
    "TrafficScheduler",
    "WatchScheduler",
    "batched",
    "compare",
    "make_batched_env",
    "make_scheduler",
    "read_bearings",
    "read_layout",
    "read_tracks",
]

_HOMES = {
    "D3QNPER": "d3qn_per",
    "InputError": "errors",
    "NetworkState": "network.state",
    "OnlineTracker": "live",
    "PrioritizedReplayBuffer": "d3qn_per",
    "Scenario": "scenario.settings",
    "ScenarioError": "errors",
    "Scheduler": "schedulers",
    "TrafficScheduler": "schedulers.traffic",
    "WatchScheduler": "schedulers.watch",
    "batched": "envs.batch_functions",
    "compare": "evaluation",
    "make_batched_env": "envs.batched",
    "make_scheduler": "schedulers",
    "read_bearings": "scenario.bearings",
    "read_layout": "scenario.layouts",
    "read_tracks": "scenario.tracks",
}

CLUSTER_IDS = ("UWSNTrack-v0", "UWSNTrackPaper-v0", "UWSNLifetime-v0", "UWSNFaulty-v0")
"""Those in which a scheduler chooses the members of a cluster."""
ENV_IDS = (*CLUSTER_IDS, "UWSNWatch-v0", "UWSNTraffic-v0")

for _env_id in ENV_IDS:
    gymnasium.register(
        _env_id,
        entry_point="sb3_uwsn.envs.single:UWSNEnv",
        vector_entry_point="sb3_uwsn.envs.vector:UWSNVectorEnv",
        kwargs={"env_id": _env_id},
    )


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
