"""The training in a cell."""

import math
import time
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.callbacks import BaseCallback

from sb3_uwsn.envs.batched import make_batched_env
from sb3_uwsn.envs.recommended import LinearDecay
from sb3_uwsn.integrations.zoo_entries import algorithm_class, check_names
from sb3_uwsn.network.memory import Networks
from sb3_uwsn.scenario.groups import Reward
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.schedulers.adapters import as_scheduler, import_object
from sb3_uwsn.schedulers.base import Scheduler

FIRST_SEED, SEEDS_PER_RUN = 2**60, 2**26
"""Each run has a block of episode seeds to itself, apart from those of ``compare`` and of the pilot passes."""
MAX_CURVE_POINTS = 1000


class AsTrained(Scheduler):
    """A model that was trained on another reward. Observations hold priced costs, so it gets them at its own price."""

    def __init__(self, scenario: Scenario, model: Any, reward: Reward) -> None:
        super().__init__(scenario)
        self._inner = as_scheduler(model, scenario.replace(reward=reward.model_dump()))

    def reset(self, seeds: np.ndarray) -> None:
        self._inner.reset(seeds)

    def decide(self, networks: Networks, features: np.ndarray | None = None) -> np.ndarray:
        return self._inner.decide(networks)


class _Curve(BaseCallback):
    """Notes when each training episode ended, and its return."""

    def __init__(self) -> None:
        super().__init__()
        self.episodes: list[tuple[int, float]] = []

    def _on_step(self) -> bool:
        for index in self.locals["dones"].nonzero()[0]:
            self.episodes.append((self.num_timesteps, float(self.locals["infos"][index]["episode"]["r"])))
        return True

    def points(self) -> dict[str, list[float]]:
        """The curve. In a long run each point is the mean of several episodes."""
        size = math.ceil(len(self.episodes) / MAX_CURVE_POINTS) or 1
        spans = [self.episodes[start : start + size] for start in range(0, len(self.episodes), size)]
        return {"step": [span[-1][0] for span in spans], "return": [np.mean(span, 0)[1].item() for span in spans]}


def train(
    env_id: str,
    seed: int,
    algorithm: str,
    hyperparameters: dict[str, Any],
    scenario: dict[str, Any],
    reward_fn: str | None,
) -> tuple[Any, dict[str, Any]]:
    """The final model, and an account of its training. It runs on one CPU thread, to be the same everywhere."""
    kind, arguments = algorithm_class(algorithm), {key: _parsed(value) for key, value in hyperparameters.items()}
    n_timesteps, n_envs = arguments.pop("n_timesteps"), arguments.pop("n_envs")
    check_names(kind, arguments)
    reward = import_object(reward_fn) if reward_fn else None
    env = make_batched_env(env_id, n_envs, scenario=scenario, reward_fn=reward, n_threads=1)
    n_threads, curve = th.get_num_threads(), _Curve()
    th.set_num_threads(1)
    try:
        model = kind(env=env, seed=seed, device="cpu", **arguments)
        env.seed(FIRST_SEED + seed * SEEDS_PER_RUN)
        start = time.process_time()
        model.learn(n_timesteps, curve, log_interval=None)
        seconds = time.process_time() - start
    finally:
        th.set_num_threads(n_threads)
    vars(model).pop("replay_buffer", None)  # else it lingers, in a cycle of references, while later cells run
    used = getattr(model, "hyperparameters", hyperparameters)
    return model, {"steps": model.num_timesteps, "seconds": seconds, "hyperparameters": used, "curve": curve.points()}


def _parsed(value: Any) -> Any:
    """The zoo's ways to write a falling schedule, ``lin_1e-3``, and a pair such as ``[1, episode]``."""
    if isinstance(value, str) and value.startswith("lin_"):
        return LinearDecay(float(value.removeprefix("lin_")))
    return tuple(value) if isinstance(value, list) else dict(value) if isinstance(value, dict) else value
