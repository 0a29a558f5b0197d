"""The training in a cell."""

import math
import time
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from sb3_uwsn.envs.batched import make_batched_env
from sb3_uwsn.envs.recommended import LinearDecay
from sb3_uwsn.import_paths import import_object
from sb3_uwsn.integrations.zoo_entries import check_names, check_policy, linear_start
from sb3_uwsn.integrations.zoo_trust import import_part, with_colon
from sb3_uwsn.sweeps.algorithms import find_algorithm

FIRST_SEED = 2**60
SEEDS_PER_RUN = 2**26
"""Each run has a block of episode seeds to itself, apart from those of ``compare`` and of the pilot passes."""
MAX_CURVE_POINTS = 1000


class _Curve(VecEnvWrapper):
    """Notes when each training episode ended, and its return. A callback could not: ARS shows it no episodes."""

    def __init__(self, venv: VecEnv) -> None:
        super().__init__(venv)
        self._n_steps = 0
        self._ends: list[int] = []
        self._returns: list[float] = []

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        self._n_steps += self.num_envs
        for index in np.flatnonzero(dones):
            self._ends.append(self._n_steps)
            self._returns.append(float(infos[index]["episode"]["r"]))
        return observations, rewards, dones, infos

    def points(self) -> dict[str, list[Any]]:
        """The curve. In a long run each point is the mean of several episodes."""
        size = math.ceil(len(self._ends) / MAX_CURVE_POINTS) or 1
        spans = [slice(start, start + size) for start in range(0, len(self._ends), size)]
        return {
            "step": [max(self._ends[span]) for span in spans],
            "return": [float(np.mean(self._returns[span])) for span in spans],
        }


def train(
    env_id: str,
    seed: int,
    trust: bool,
    algorithm: str,
    hyperparameters: dict[str, Any],
    scenario: dict[str, Any],
    reward_fn: str | None,
) -> tuple[Any, dict[str, Any]]:
    """The final model, and an account of its training. It runs on one CPU thread, to be the same everywhere."""
    kind = find_algorithm(algorithm, trust)
    arguments = {name: _parsed(name, value) for name, value in hyperparameters.items()}
    n_timesteps = arguments.pop("n_timesteps")
    n_envs = arguments.pop("n_envs")
    check_names(kind, arguments)
    if "." in str(arguments["policy"]):  # an import path, as in the zoo
        arguments["policy"] = import_part(with_colon(arguments["policy"]), BasePolicy, trust)
    else:
        check_policy(kind, arguments["policy"])
    reward = import_object(reward_fn) if reward_fn else None
    env = _Curve(make_batched_env(env_id, n_envs, scenario=scenario, reward_fn=reward, n_threads=1))
    n_threads = th.get_num_threads()
    th.set_num_threads(1)
    try:
        model = kind(env=env, seed=seed, device="cpu", **arguments)
        env.seed(FIRST_SEED + seed * SEEDS_PER_RUN)
        start = time.process_time()
        model.learn(n_timesteps)
        seconds = time.process_time() - start
    finally:
        th.set_num_threads(n_threads)
    vars(model).pop("replay_buffer", None)  # else it lingers, in a cycle of references, while later cells run
    used = getattr(model, "hyperparameters", hyperparameters)
    return model, {"steps": model.num_timesteps, "seconds": seconds, "hyperparameters": used, "curve": env.points()}


def _parsed(name: str, value: Any) -> Any:
    """The zoo's ways to write a falling schedule, ``lin_1e-3``, and a pair such as ``[1, episode]``.

    Any other text stays text: no hyperparameter is evaluated or imported.
    """
    if isinstance(value, str) and value.startswith("lin_"):
        return LinearDecay(linear_start(name, value))
    if isinstance(value, list):
        return tuple(value)
    return dict(value) if isinstance(value, dict) else value  # a copy, since SB3 adds to policy_kwargs
