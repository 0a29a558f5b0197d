"""Each feature through each interface, at its usual size and at ten times it. Usage: features.py [WORD]

WORD keeps the groups or rows whose names hold it. Fields and modems are ones that no kernel or policy was tuned on.
"""

import timing  # noqa: I001 (it must come before NumPy)

import itertools
import logging
import sys
import tempfile
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import gymnasium as gym
import numba
import numpy as np
import pandas as pd
from simulated_buoys import simulate
from stable_baselines3.common.vec_env import VecEnv
from steps import batched as batched_steps

from sb3_uwsn import D3QNPER, OnlineTracker, batched, compare, make_batched_env, make_scheduler, read_bearings
from sb3_uwsn.cli import app
from sb3_uwsn.envs.watch.each_node import EachNode
from sb3_uwsn.live import WatchNode, track_several
from sb3_uwsn.live.log_track import track_log
from sb3_uwsn.scenario.presets import resolve

TRACK, WATCH, TRAFFIC = "UWSNTrack-v0", "UWSNWatch-v0", "UWSNTraffic-v0"
FOLDER = tempfile.TemporaryDirectory()

# Each case below takes the factor on its size. It returns the work, and how many units one call of that does.


def reward(state, outcome):
    return float(outcome.covariance.trace() < 25) - outcome.energy / state.batteries.min()


@batched
def rewards(states, outcomes):
    return (outcomes.covariance.trace(axis1=1, axis2=2) < 25) - outcomes.energy / states.batteries.min(1)


@numba.njit
def _compiled(covariances, energies, batteries):
    return np.array([(np.trace(covariances[b]) < 25) - energies[b] / batteries[b].min() for b in range(len(energies))])


@batched
def compiled_rewards(states, outcomes):
    return _compiled(outcomes.covariance, outcomes.energy, states.batteries)


def loudness(state):
    return state.levels[:, None] / 100


@batched
def all_loudness(states):
    return states.levels[..., None] / 100


class Coasting:
    """A tracker that does no work, so that only the cost of calling one shows."""

    def start(self, mean, covariance):
        self.track = mean, covariance

    def update(self, _):
        return self.track

    predict = update


def own_parts(size, **parts):
    return batched_steps(TRACK, 100 * size, n_nodes=70, **parts), 30 * 100 * size


def field(env_id, size):
    """A random field, which has ten times the nodes, the area and the traffic at ten times the size."""
    settings = {"layout": "random", "n_nodes": 90 * size, "field_size": 1400 * size**0.5, "n_steps": 100_000}
    traffic = {"traffic": {"n_targets": 8 * size}, "cluster_size": [0, 12 * size]}
    return settings | {"modem": "evologics"} | (traffic if env_id == TRAFFIC else {})


def scheduled(env_id, name, make, size):
    """A step with a scheduler's decision, once the tracks have formed."""
    env = make(env_id, **field(env_id, size))
    options = {"sentry": {"quiet": 11}, "pretrained": {"budget": 1} if env_id == WATCH else {}}
    scheduler = make_scheduler(name, env, **options.get(name, {}))
    latest = [env.reset() if isinstance(env, VecEnv) else env.reset(seed=0)[0]]

    def step():
        latest[0] = env.step(scheduler.predict(latest[0])[0])[0]

    for _ in range(50):
        step()
    return step, getattr(env, "num_envs", 1)


def each_node(size):
    env = EachNode(make_batched_env(WATCH, 16, seed=0, **field(WATCH, size)))
    env.reset()
    return partial(env.step, np.full(env.num_envs, 8)), 16


def petting_zoo(size):
    from sb3_uwsn.integrations.pettingzoo import parallel_env

    env = parallel_env(**field(WATCH, size))
    env.reset(seed=0)
    return partial(env.step, dict.fromkeys(env.agents, 8)), 1


def learning(env_id, settings, size):
    model = D3QNPER("MlpPolicy", make_batched_env(env_id, 16, **settings(size)), learning_starts=0, buffer_size=2000)
    return partial(model.learn, 128, reset_num_timesteps=False), 128


def comparing(schedulers, env, n_episodes, size, **settings):
    return lambda: compare(schedulers, env, n_episodes * size, **settings).equal_terms, n_episodes * size


def cheapest(state):
    return state.candidates[np.argsort(state.costs)[:3]]


def heard_in_traffic(size, n_steps):
    """The nodes of a field, and what the woken ones report in each step."""
    env = gym.make(TRAFFIC, **field(TRAFFIC, size))
    observation, _ = env.reset(seed=0)
    greedy, steps = make_scheduler("greedy", env), []
    for _ in range(n_steps):
        observation, *_, info = env.step(greedy.predict(observation)[0])
        rows = zip(info["members"].tolist(), info["bearings"], strict=True)
        steps.append({node: bearings[np.isfinite(bearings)] for node, bearings in rows})
    return env, env.unwrapped.state.node_positions, steps


def live_traffic(size):
    env, positions, steps = heard_in_traffic(size, 200)
    tracker, clock = OnlineTracker(env.unwrapped.scenario, "greedy", positions), itertools.count()

    def step():
        heard = steps[(tick := next(clock)) % len(steps)]
        return tracker.update({node: heard[node] for node in tracker.listen(4 * tick).tolist() if node in heard}).tracks

    return step, 1


def watch_node(size):
    scenario = resolve(WATCH, **field(WATCH, size))
    positions = np.random.default_rng(0).uniform(0, scenario.field_size[0], (scenario.n_nodes, 2))
    node, clock = WatchNode(0, scenario, positions), itertools.count()

    def step():
        node.listen(4.0 * next(clock), 100.0, 1.0)
        node.act(1)
        return node.report()

    return step, 1


def onnx_decision(size):
    import onnxruntime

    path = f"{FOLDER.name}/{size}.onnx"
    run_command("export", "pretrained", "--out", path, "--set", f"n_candidates={10 * size}", "--set", "n_nodes=600")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    observation, _ = gym.make(TRACK, n_candidates=10 * size, n_nodes=600).reset(seed=0)
    return partial(onnxruntime.InferenceSession(path, options).run, ["action"], {"observation": observation[None]}), 1


def run_command(*words):
    with redirect_stdout(None):
        app(list(words), standalone_mode=False)


def buoys(use, size):
    path = Path(FOLDER.name, f"buoys{size}.csv")
    log = simulate(1000, n_bursts=100 * size, n_calls=30).log
    log.rename(columns={"time": "time (s)"}).to_csv(path, index=False)
    return partial(use, path), len(log)


def track_command(path):
    run_command("track", str(path), "--scenario", "sonobuoys", "--out", str(path.with_suffix("")), "--overwrite")


def unlabelled_log(size):
    env, positions, steps = heard_in_traffic(1, 700 * size)
    rows = [(4 * i, node, each) for i, heard in enumerate(steps) for node, own in heard.items() for each in own]
    log = read_bearings(pd.DataFrame(rows, columns=["time (s)", "node", "bearing (rad)"]), unlabelled=True)
    return partial(track_several, log, env.unwrapped.scenario.replace(layout=positions)), len(rows)


INTERFACES = {
    "`gym.make`": gym.make,
    "`gym.make_vec`": partial(gym.make_vec, num_envs=16),
    "`make_batched_env`": partial(make_batched_env, n_envs=16, seed=0),
}
WRAPPED = gym.wrappers.ClipReward(gym.make(TRACK, n_nodes=70), -1, 1)
GROUPS = {
    "Your own parts, in µs a step and copy | 100 copies | 1,000 copies": {
        "None": own_parts,
        "`reward_fn`, batched": partial(own_parts, reward_fn=rewards),
        "`reward_fn`, batched and compiled": partial(own_parts, reward_fn=compiled_rewards),
        "`reward_fn`, for each copy": partial(own_parts, reward_fn=reward),
        "`observation_fn`, batched": partial(own_parts, observation_fn=all_loudness),
        "`observation_fn`, for each copy": partial(own_parts, observation_fn=loudness),
        "`tracker`, without its own work": partial(own_parts, tracker=Coasting()),
    },
    "The watch, in µs a step and copy | 90 nodes | 900 nodes": {
        **{
            f"{label}, with `{name}`": partial(scheduled, WATCH, name, make)
            for name in ("sentry", "pretrained")
            for label, make in INTERFACES.items()
        },
        "`EachNode`": each_node,
        "PettingZoo": petting_zoo,
    },
    "Traffic, in µs a step and copy | 8 targets, 90 nodes | 80 targets, 900 nodes": {
        f"{label}, with `{name}`": partial(scheduled, TRAFFIC, name, make)
        for name in ("greedy", "pretrained")
        for label, make in INTERFACES.items()
    },
    "Training on 16 copies, in µs a step | Usual | Ten times": {
        "3 of 10 candidates, and 3 of 100": partial(
            learning, TRACK, lambda size: {"n_nodes": 600, "n_candidates": 10 * size}
        ),
        "The watch": partial(learning, WATCH, partial(field, WATCH)),
        "Traffic": partial(learning, TRAFFIC, partial(field, TRAFFIC)),
    },
    "`compare` with equal terms, in µs an episode | Usual | Ten times the episodes": {
        "`greedy` and `dp`, 100 episodes": partial(comparing, ["greedy"], TRACK, 100, n_nodes=70),
        "A function of yours and `dp`, 20 episodes": partial(comparing, [cheapest], TRACK, 20, n_nodes=70),
        "`greedy` and `dp` through a wrapper, 5 episodes": partial(comparing, ["greedy"], WRAPPED, 5),
        "The watch's `sentry`, 4 episodes": partial(comparing, ["sentry"], WATCH, 4, baseline=None),
        "Traffic's `greedy` and `nearest`, 2 episodes": partial(comparing, ["nearest"], TRAFFIC, 2),
    },
    "Live, in µs a step | Usual | Ten times": {
        "`OnlineTracker` in traffic, with `greedy`": live_traffic,
        "`WatchNode`": watch_node,
        "The ONNX policy, for 3 of 10 and 3 of 100": onnx_decision,
    },
    "Logs, in µs a bearing | About 10,000 bearings | 100,000": {
        "`read_bearings`": partial(buoys, read_bearings),
        "`track_log`": partial(buoys, lambda path: track_log(read_bearings(path), "sonobuoys")),
        "`sb3-uwsn track`, without its start": partial(buoys, track_command),
        "`track_several`": unlabelled_log,
    },
}


def microseconds(case):
    """For a unit of work at each size. The sizes take turns."""
    works = {size: case(size) for size in (1, 10)}
    times = timing.race({size: work for size, (work, _) in works.items()}, seconds=0.25, rounds=3)
    return [1e6 * times[size] / units for size, (_, units) in works.items()]


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    word = "".join(sys.argv[1:2])
    for heading, cases in GROUPS.items():
        if chosen := {name: case for name, case in cases.items() if word in heading or word in name}:
            print(f"\n| {heading} |\n|---|---|---|")
        for name, case in chosen.items():
            figures = (f"{float(f'{each:.2g}'):,g}" for each in microseconds(case))
            print(f"| {name} | {' | '.join(figures)} |", flush=True)
