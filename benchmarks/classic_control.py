"""D3QNPER against stock DQN on classic control, each with its tuned settings, at RL Zoo's step budgets.

    python benchmarks/classic_control.py --cache runs/classic_control

It reports the final score and the CPU time to first reach each environment's reward threshold. Evaluation is not
timed. Finished runs are kept in the cache folder under a hash of their settings, so an interrupted benchmark resumes.
"""

import argparse
import ast
import hashlib
import json
import time
from importlib.util import find_spec
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import torch as th
import yaml
from joblib import Parallel, delayed
from scipy import stats
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecNormalize

import sb3_uwsn

ENVS = ["CartPole-v1", "Acrobot-v1", "MountainCar-v0"]
CONFIGS = {"DQN": ("rl_zoo3", "hyperparams/dqn.yml"), "D3QNPER": ("sb3_uwsn", "zoo_configs/d3qn_per.yml")}
CHECKS, CHECK_EPISODES, FINAL_EPISODES = 50, 20, 100


def tuned_settings(algorithm, env_id):
    package, file = CONFIGS[algorithm]
    return yaml.safe_load((Path(find_spec(package).origin).parent / file).read_text())[env_id]


def parse_dict(text):
    """RL Zoo writes a mapping as "dict(name=value)"."""
    return {keyword.arg: ast.literal_eval(keyword.value) for keyword in ast.parse(text, mode="eval").body.keywords}


def constructor_arguments(settings):
    arguments = {key: value for key, value in settings.items() if key not in ("n_timesteps", "n_envs", "normalize")}
    arguments["policy_kwargs"] = parse_dict(arguments["policy_kwargs"])
    if isinstance(arguments["learning_rate"], str):
        arguments["learning_rate"] = LinearSchedule(float(arguments["learning_rate"].removeprefix("lin_")), 0.0, 1.0)
    return arguments


def score(model, env_id, episodes, seed):
    env = make_vec_env(env_id, episodes, seed=seed)
    if normalizer := model.get_vec_normalize_env():
        env = VecNormalize(env, training=False, norm_reward=False)
        env.obs_rms = normalizer.obs_rms
    return float(evaluate_policy(model, env, episodes)[0])


class ThresholdClock(BaseCallback):
    """Scores the greedy policy at even intervals until it reaches the threshold, and times only the training."""

    def __init__(self, env_id, interval):
        super().__init__()
        self.env_id, self.interval = env_id, interval
        self.next_check = interval
        self.started = time.process_time()
        self.reached = {"seconds_to_threshold": None, "steps_to_threshold": None}

    def seconds(self):
        return time.process_time() - self.started

    def _on_step(self):
        if self.num_timesteps >= self.next_check:
            seconds = self.seconds()
            self.next_check += self.interval
            if score(self.model, self.env_id, CHECK_EPISODES, 10_000) >= gym.spec(self.env_id).reward_threshold:
                self.reached = {"seconds_to_threshold": seconds, "steps_to_threshold": self.num_timesteps}
                self.next_check = np.inf
            self.started = time.process_time() - seconds
        return True


def train(algorithm, env_id, seed, settings):
    th.set_num_threads(1)
    steps = int(settings["n_timesteps"])
    env = make_vec_env(env_id, settings.get("n_envs", 1), seed=seed)
    if "normalize" in settings:
        env = VecNormalize(env, **parse_dict(settings["normalize"]))
    model_class = DQN if algorithm == "DQN" else sb3_uwsn.D3QNPER
    model = model_class(env=env, seed=seed, device="cpu", **constructor_arguments(settings))
    clock = ThresholdClock(env_id, steps // CHECKS)
    model.learn(steps, callback=clock)
    return {"seconds": clock.seconds(), **clock.reached, "score": score(model, env_id, FINAL_EPISODES, 20_000)}


def cached_run(algorithm, env_id, seed, cache):
    settings = tuned_settings(algorithm, env_id)
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:8]
    file = cache / f"{algorithm}_{env_id}_{seed}_{digest}.json"
    if not file.exists():
        file.write_text(json.dumps(train(algorithm, env_id, seed, settings)))
    return {"env": env_id, "algorithm": algorithm, "seed": seed, **json.loads(file.read_text())}


def summarize(runs):
    """A run that never reaches the threshold counts as infinitely slow in the median."""
    seconds = runs["seconds_to_threshold"].astype(float).fillna(np.inf)
    return pd.Series(
        {
            "score": runs["score"].mean(),
            "95% interval": stats.t.ppf(0.975, len(runs) - 1) * runs["score"].sem(),
            "seeds at threshold": np.isfinite(seconds).sum(),
            "median s to threshold": seconds.median(),
            "median s in all": runs["seconds"].median(),
        }
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cache", type=Path, required=True, help="folder for the finished runs")
    parser.add_argument("--algorithms", nargs="+", choices=list(CONFIGS), default=list(CONFIGS))
    parser.add_argument("--envs", nargs="+", choices=ENVS, default=ENVS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()

    args.cache.mkdir(parents=True, exist_ok=True)
    runs = Parallel(args.jobs, batch_size=1)(
        delayed(cached_run)(algorithm, env_id, seed, args.cache)
        for algorithm in args.algorithms
        for env_id in args.envs
        for seed in range(args.seeds)
    )
    table = pd.DataFrame(runs).groupby(["env", "algorithm"], sort=False).apply(summarize).sort_index()
    print(table.round(1).to_string())
    if len(args.algorithms) == len(CONFIGS):
        seconds = table["median s to threshold"].unstack()
        print("\nTime to threshold, D3QNPER / DQN")
        print((seconds["D3QNPER"] / seconds["DQN"]).round(2).to_string())


if __name__ == "__main__":
    main()
