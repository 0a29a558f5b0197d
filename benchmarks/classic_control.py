"""D3QNPER with no arguments against RL Zoo's tuned DQN, PPO and SBX's DQN, on Gymnasium's small environments.

    python benchmarks/classic_control.py --cache runs/classic_control --algorithms D3QNPER
    python benchmarks/classic_control.py --cache runs/classic_control --limit-seconds 120

It reports the steps and the CPU time to first reach each environment's reward threshold. Without a limit it also
reports the score of the model that `learn` returns. Evaluation is not timed. Finished runs are kept in the cache folder
under a hash of their settings, so an interrupted benchmark resumes.

LunarLander needs `gymnasium[box2d]`, and SBX needs `sbx-rl`.
"""

import argparse
import ast
import hashlib
import json
import time
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pandas as pd
import torch as th
import yaml
from joblib import Parallel, delayed
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecNormalize

from sb3_uwsn import D3QNPER

STEPS = {
    "CartPole-v1": 50_000,
    "Acrobot-v1": 100_000,
    "LunarLander-v3": 300_000,
    "MountainCar-v0": 120_000,
    "FrozenLake-v1": 100_000,
}
CHECKS = 50  # within the steps above; a peer with a longer budget is checked at the same interval
# The seeds of the episodes: a quick look, its confirmation, and the final score. Training uses none of them.
LOOK = range(10_000, 10_010)
CONFIRMATION = range(20_000, 20_100)
FINAL = range(30_000, 30_100)


class Algorithm(NamedTuple):
    class_name: str
    zoo_config: str | None


ALGORITHMS = {
    "D3QNPER": Algorithm("sb3_uwsn:D3QNPER", None),
    "DQN": Algorithm("stable_baselines3:DQN", "dqn.yml"),
    "PPO": Algorithm("stable_baselines3:PPO", "ppo.yml"),
    "SBX": Algorithm("sbx:DQN", "dqn.yml"),
}


def entry(algorithm, env_id):
    """The run's settings in the zoo's form, or None if the zoo has none that are tuned for this environment."""
    config = ALGORITHMS[algorithm].zoo_config
    if config is None:
        return {"policy": "MlpPolicy", "n_timesteps": STEPS[env_id]}
    folder = Path(find_spec("rl_zoo3").origin).parent / "hyperparams"
    return yaml.safe_load((folder / config).read_text()).get(env_id)


def parse(value):
    """RL Zoo writes a mapping as "dict(name=value)", and a value that falls to zero as "lin_0.001"."""
    if isinstance(value, str) and value.startswith("dict("):
        keywords = ast.parse(value, mode="eval").body.keywords
        return {keyword.arg: ast.literal_eval(keyword.value) for keyword in keywords}
    if isinstance(value, str) and value.startswith("lin_"):
        return LinearSchedule(float(value.removeprefix("lin_")), 0.0, 1.0)
    return value


def build(algorithm, env_id, seed):
    arguments = {name: parse(value) for name, value in entry(algorithm, env_id).items() if name != "n_timesteps"}
    # SB3 would ask for rgb_array, in which LunarLander also simulates its exhaust and takes most of the time.
    env = make_vec_env(env_id, arguments.pop("n_envs", 1), seed=seed, env_kwargs={"render_mode": None})
    if arguments.pop("normalize", False):
        env = VecNormalize(env, gamma=arguments["gamma"])
    return resolve_name(ALGORITHMS[algorithm].class_name)(env=env, seed=seed, device="cpu", **arguments)


def score(model, env_id, seeds):
    """The greedy policy's mean return, over one episode per seed. They run side by side, and each stops at its end."""
    normalizer = model.get_vec_normalize_env()
    envs = [gym.make(env_id, disable_env_checker=True) for _ in seeds]
    running = {env: env.reset(seed=seed)[0] for env, seed in zip(envs, seeds, strict=True)}
    total = 0.0
    while running:
        observations = np.array(list(running.values()))
        if normalizer is not None:
            observations = normalizer.normalize_obs(observations)
        actions, _ = model.predict(observations, deterministic=True)
        for env, action in zip(list(running), actions.tolist(), strict=True):
            running[env], reward, terminated, truncated, _ = env.step(action)
            total += float(reward)
            if terminated or truncated:
                del running[env]
    return total / len(seeds)


class ThresholdClock(BaseCallback):
    """Scores the greedy policy at even intervals until it reaches the threshold, and times only the training."""

    def __init__(self, env_id, limit_seconds):
        super().__init__()
        self.env_id = env_id
        self.limit_seconds = limit_seconds
        self.next_check = STEPS[env_id] // CHECKS
        self.updates_at_last_check = 0
        self.started = time.process_time()
        self.seconds_to_threshold = np.inf
        self.steps_to_threshold = np.inf

    def seconds(self):
        return time.process_time() - self.started

    def _on_step(self):
        # PPO collects for long between updates, so a check waits for the policy to change.
        if self.num_timesteps < self.next_check or self.model._n_updates == self.updates_at_last_check:
            return True
        interval = STEPS[self.env_id] // CHECKS
        self.next_check = (self.num_timesteps // interval + 1) * interval
        self.updates_at_last_check = self.model._n_updates
        seconds = self.seconds()
        threshold = gym.spec(self.env_id).reward_threshold
        reached = all(score(self.model, self.env_id, seeds) >= threshold for seeds in (LOOK, CONFIRMATION))
        self.started = time.process_time() - seconds
        if reached:
            self.seconds_to_threshold = seconds
            self.steps_to_threshold = self.num_timesteps
            self.next_check = np.inf
        return self.limit_seconds is None or (not reached and seconds < self.limit_seconds)


def train(algorithm, env_id, seed, limit_seconds):
    """One run. With a limit it ends there or at the threshold, and has no final score."""
    th.set_num_threads(1)
    warm_up(algorithm, env_id)
    model = build(algorithm, env_id, seed)
    clock = ThresholdClock(env_id, limit_seconds)
    model.learn(int(entry(algorithm, env_id)["n_timesteps"]), callback=clock)
    return {
        "steps to threshold": clock.steps_to_threshold,
        "s to threshold": clock.seconds_to_threshold,
        "steps": model.num_timesteps,
        "s": clock.seconds(),
        "final score": score(model, env_id, FINAL) if limit_seconds is None else np.nan,
    }


def warm_up(algorithm, env_id):
    """Keep what a process does only once, such as imports at the first update, off the clock."""
    model = build(algorithm, env_id, seed=0)
    model.learn(max(getattr(model, "learning_starts", 0), 256) + 1)


def cached_run(algorithm, env_id, seed, limit_seconds, cache):
    settings = entry(algorithm, env_id)
    if algorithm == "D3QNPER":
        settings |= D3QNPER("MlpPolicy", env_id).hyperparameters
    if limit_seconds is not None:
        settings["limit_seconds"] = limit_seconds
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:8]
    file = cache / f"{algorithm}_{env_id}_{seed}_{digest}.json"
    if not file.exists():
        file.write_text(json.dumps(train(algorithm, env_id, seed, limit_seconds)))
    return {"env": env_id, "algorithm": algorithm, "seed": seed, **json.loads(file.read_text())}


def summarize(runs):
    """A run that never reaches the threshold counts as infinitely slow in the medians."""
    env_id, _ = runs.name
    return pd.Series(
        {
            "seeds": len(runs),
            "reach it": np.isfinite(runs["s to threshold"]).sum(),
            "end above it": (runs["final score"] >= gym.spec(env_id).reward_threshold).sum(),
            **runs[["steps to threshold", "s to threshold", "s", "final score"]].median(),
        }
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cache", type=Path, required=True, help="folder for the finished runs")
    parser.add_argument("--algorithms", nargs="+", choices=list(ALGORITHMS), default=list(ALGORITHMS))
    parser.add_argument("--envs", nargs="+", choices=list(STEPS), default=list(STEPS))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--limit-seconds", type=float, help="end each run at the threshold, or after this CPU time")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()

    args.cache.mkdir(parents=True, exist_ok=True)
    runs = Parallel(args.jobs, batch_size=1)(
        delayed(cached_run)(algorithm, env_id, seed, args.limit_seconds, args.cache)
        for env_id in args.envs
        for algorithm in args.algorithms
        if entry(algorithm, env_id) is not None
        for seed in range(args.seeds)
    )
    runs = pd.DataFrame(runs)
    print(runs.round(2).to_string(index=False))
    medians = runs.groupby(["env", "algorithm"], sort=False).apply(summarize)
    print(f"\nMedians\n{medians.round(2).to_string()}")
    if "D3QNPER" in args.algorithms:
        seconds = medians["s to threshold"].unstack()
        ratios = seconds.rdiv(seconds["D3QNPER"], axis="index").drop(columns="D3QNPER")
        print(f"\nD3QNPER's time to the threshold over each peer's\n{ratios.round(2).to_string()}")


if __name__ == "__main__":
    main()
