"""The batch that an id and its settings call for."""

from typing import Any

from sb3_uwsn.envs.base_core import Core
from sb3_uwsn.envs.core import EnvCore
from sb3_uwsn.envs.rewards import RewardFunction
from sb3_uwsn.envs.traffic.core import TrafficCore
from sb3_uwsn.envs.user_observation import ObservationFunction
from sb3_uwsn.envs.user_parts import UserParts, split_tracker
from sb3_uwsn.envs.watch.core import WatchCore
from sb3_uwsn.scenario.presets import DEFAULT_ID, ScenarioLike, resolve


def make_core(
    n_copies: int,
    env_id: str = DEFAULT_ID,
    scenario: ScenarioLike = None,
    reward_fn: RewardFunction | None = None,
    render_mode: str | None = None,
    n_threads: int | None = None,
    observation_fn: ObservationFunction | None = None,
    **settings: Any,
) -> Core:
    """Its arguments are those of :class:`~sb3_uwsn.envs.single.UWSNEnv`."""
    tracker, settings = split_tracker(settings)
    resolved = resolve(env_id, scenario, **settings)
    parts = UserParts(reward_fn, observation_fn, tracker)
    if resolved.task != "track":
        parts.refuse_any(resolved.task)
        return (WatchCore if resolved.task == "watch" else TrafficCore)(resolved, n_copies, n_threads, render_mode)
    return EnvCore(env_id, resolved, parts, n_copies, n_threads, render_mode)
