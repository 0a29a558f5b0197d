"""The cost of a step through each interface, in CartPole-v1 steps. Usage: environments.py"""

import timing  # noqa: I001 (it must come before NumPy)

import itertools
import statistics
import time

import gymnasium as gym
import numpy as np

import sb3_uwsn

CARTPOLE = "CartPole-v1"
CROWDED = {"n_nodes": 10_000, "field_size": 12_500}  # the default density


def actions_of(space, shape=()):
    return itertools.cycle(np.random.default_rng(0).integers(space.n, size=(997, *shape)))


def single(env_id, **settings):
    env = gym.make(env_id, **settings)
    env.reset(seed=0)
    actions = actions_of(env.action_space)

    def step():
        _, _, terminated, truncated, _ = env.step(next(actions))
        if terminated or truncated:
            env.reset()

    return step


def episodes_of(env, actions):
    def run():  # one episode, with its reset
        for _ in range(30):
            env.step(next(actions))

    return run


def batched(env_id, n_envs, **settings):
    env = sb3_uwsn.make_batched_env(env_id, n_envs, seed=0, **settings)
    env.reset()
    return episodes_of(env, actions_of(env.action_space, (n_envs,)))


def vector(env_id, n_envs, **settings):
    env = gym.make_vec(env_id, n_envs, **settings)
    env.reset(seed=0)
    return episodes_of(env, actions_of(env.single_action_space, (n_envs,)))


def step_costs():
    track = "UWSNTrack-v0"
    work = {  # name: (function, steps in a call)
        CARTPOLE: (single(CARTPOLE), 1),
        **{f"gym.make {env_id}": (single(env_id), 1) for env_id in sb3_uwsn.ENV_IDS},
        "gym.make, 10,000 nodes": (single(track, **CROWDED), 1),
        "gym.make, example rough": (single(track, scenario="rough"), 1),
        "gym.make, 4 of 30": (single(track, n_candidates=30, cluster_size=4), 1),
        "make_batched_env, 256": (batched(track, 256), 30 * 256),
        "make_batched_env, 2,560": (batched(track, 2560), 30 * 2560),
        "make_batched_env, 256, faulty": (batched("UWSNFaulty-v0", 256), 30 * 256),
        "make_batched_env, 64, 10,000 nodes": (batched(track, 64, **CROWDED), 30 * 64),
        "gym.make_vec, 256": (vector(track, 256), 30 * 256),
    }
    times = timing.race({name: function for name, (function, _) in work.items()}, seconds=0.2)
    for name, (_, steps) in work.items():
        each = times[name] / steps
        print(f"{name:38} {each * 1e6:7.1f} us per step and copy {each / times[CARTPOLE]:6.2f} CartPole steps")


def second_core():
    for make, n_envs in itertools.product((batched, vector), (256, 2560)):
        runs = {n_threads: make("UWSNTrack-v0", n_envs, n_threads=n_threads) for n_threads in (1, 2)}
        walls = {n_threads: [] for n_threads in runs}
        for _, (n_threads, run) in itertools.product(range(9), runs.items()):
            start = time.perf_counter()
            run()
            walls[n_threads].append(time.perf_counter() - start)
        gain = statistics.median(walls[1]) / statistics.median(walls[2])
        print(f"{'make_batched_env' if make is batched else 'gym.make_vec'}, {n_envs}: {gain:.2f} x from a second core")


if __name__ == "__main__":
    step_costs()
    second_core()
