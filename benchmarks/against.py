"""Steps and decisions of this tree against those of another checkout, taking turns. Usage: against.py FOLDER [WORD]

Make the folder with ``git worktree add FOLDER COMMIT``. WORD keeps the rows whose names hold it.
"""

import timing  # noqa: I001 (it must come before NumPy)

import itertools
import os
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

ROUNDS, SECONDS = 9, 0.04
IDS = ("UWSNTrack-v0", "UWSNTrackPaper-v0", "UWSNLifetime-v0", "UWSNFaulty-v0")  # which every checkout has


def workloads():
    """For each name, a function that makes the work, and the steps or decisions in one call of it."""
    import gymnasium as gym
    import numpy as np
    from steps import batched, single

    from sb3_uwsn import OnlineTracker, Scenario, make_batched_env, make_scheduler

    def decisions(name, scenario, n_copies):
        from sb3_uwsn.envs.scale import measure_scale
        from sb3_uwsn.envs.simulator import Simulator

        simulator = Simulator(scenario, measure_scale(scenario), n_copies)
        simulator.seed(np.arange(n_copies))
        features = simulator.reset()
        for _ in range(10):
            features = simulator.step(np.tile(np.arange(scenario.sizes[1]), (n_copies, 1))).features
        return partial(make_scheduler(name, scenario).decide, simulator.networks, features)

    def predictions(name, n_copies):
        env = gym.make("UWSNTrack-v0") if n_copies == 1 else make_batched_env("UWSNTrack-v0", n_copies, seed=0)
        return partial(make_scheduler(name, env).predict, env.reset(seed=0)[0] if n_copies == 1 else env.reset())

    def selections(name):
        env = gym.make("UWSNTrack-v0")
        env.reset(seed=0)
        return partial(make_scheduler(name, env).select, env.unwrapped.state)

    def live():
        nodes = np.random.default_rng(0).uniform(0, 300, (64, 3))
        tracker, clock = OnlineTracker({}, "greedy", nodes), itertools.count()
        levels, bearings = np.linspace(100, 110, 64), np.arctan2(150 - nodes[:, 0], 150 - nodes[:, 1])
        return lambda: tracker.update({node: bearings[node] for node in tracker.listen(next(clock), levels)})

    work = {f"step, {env_id}": (partial(single, env_id), 1) for env_id in IDS}
    work |= {f"step, 256 of {env_id}": (partial(batched, env_id, 256), 30 * 256) for env_id in IDS}
    work["step, live"] = live, 1
    for name in ("dp", "greedy", "nearest", "battery", "health", "pretrained", "convex", "rollout"):
        work[f"predict, {name}"] = partial(predictions, name, 1), 1
        work[f"predict, 256 of {name}"] = partial(predictions, name, 256), 256
        work[f"select, {name}"] = partial(selections, name), 1
    large = Scenario(n_nodes=600, n_candidates=100, cluster_size=8)
    for name, n_copies in itertools.product(("greedy", "convex"), (1, 256)):
        work[f"decide, {n_copies} of {name}, 8 of 100"] = partial(decisions, name, large, n_copies), n_copies
    for name, n_copies in itertools.product(("dp", "greedy", "nearest"), (1, 256)):
        work[f"decide, {n_copies} of {name}"] = partial(decisions, name, Scenario(), n_copies), n_copies
    work["decide, 1 of ga"] = partial(decisions, "ga", Scenario(), 1), 1
    return work


def serve():
    work, made = workloads(), {}
    print(*work, sep=";", flush=True)
    for name in map(str.strip, sys.stdin):
        make, n_each = work[name]
        if name not in made:
            made = {name: make()}
        print(timing.seconds_per_call(made[name], SECONDS) / n_each, flush=True)


def main(other, word=""):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    workers = [
        subprocess.Popen([sys.executable, __file__], env=os.environ | {"PYTHONPATH": str(tree.resolve())}, **pipes)
        for tree in (Path(other), Path(__file__).parents[1])
    ]
    names, _ = (worker.stdout.readline().strip().split(";") for worker in workers)
    print(f"{'µs each':40}{'other':>9}{'this':>9}{'ratio':>7}")
    for name in (name for name in names if word in name):
        times = []
        for _, worker in itertools.product(range(ROUNDS + 1), workers):
            print(name, file=worker.stdin)
            times.append(float(worker.stdout.readline()) * 1e6)
        theirs, ours = times[2::2], times[3::2]  # the first round warms up
        ratio = statistics.median(mine / its for mine, its in zip(ours, theirs, strict=True))
        print(f"{name:40}{statistics.median(theirs):9.2f}{statistics.median(ours):9.2f}{ratio:7.2f}", flush=True)
    for worker in workers:
        worker.communicate()


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else serve()
