"""The cost of a step through each interface, in CartPole-v1 steps. Usage: environments.py"""

import timing  # noqa: I001 (it must come before NumPy)

import itertools
import math
import statistics
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from timeit import timeit
from typing import NamedTuple

import numba
import numpy as np
from steps import batched, single, vector

import sb3_uwsn
from sb3_uwsn.models import accelerate, steer

POOL = ThreadPoolExecutor(2)
CARTPOLE = "CartPole-v1"
CROWDED = {"n_nodes": 10_000, "field_size": 12_500}  # the default density


class Straight(NamedTuple):
    def move(self, target, time, dt, noise):
        return accelerate(steer(target, 0.0, dt), dt, noise, 0.25)


class Bearings(NamedTuple):
    def bearing_variance(self, line, snr):
        return min(math.radians(2) ** 2 + math.radians(10) ** 2 * 10 ** (-snr / 10), 1.0)


class Practical(NamedTuple):
    def loss(self, line):
        return 15 * math.log10(max(line.slant, 1.0)) + 6.900409e-5 * line.slant


class Modem(NamedTuple):
    def send(self, bits, distance):
        share = (distance / 700) ** 1.5 * 10 ** (6.104805e-3 * (distance - 700) / 10)
        return (0.158 + (50 - 0.158) * min(share, 1.0)) * bits / 5400

    def receive(self, bits):
        return 0.158 * bits / 5400


OWN = {"models": {"motion": Straight(), "sensor": Bearings(), "propagation": Practical(), "energy": Modem()}}
"""The four built-in models again, as a user would write them."""


def step_costs():
    track = "UWSNTrack-v0"
    work = {  # name: (function, steps in a call)
        CARTPOLE: (single(CARTPOLE), 1),
        **{f"gym.make {env_id}": (single(env_id), 1) for env_id in sb3_uwsn.CLUSTER_IDS},
        "gym.make, 10,000 nodes": (single(track, **CROWDED), 1),
        "gym.make, example rough": (single(track, scenario="rough"), 1),
        "gym.make, 4 of 30": (single(track, n_candidates=30, cluster_size=4), 1),
        "gym.make, own models": (single(track, **OWN), 1),
        "make_batched_env, 256": (batched(track, 256), 30 * 256),
        "make_batched_env, 256, own models": (batched(track, 256, **OWN), 30 * 256),
        "make_batched_env, 2,560": (batched(track, 2560), 30 * 2560),
        "make_batched_env, 256, faulty": (batched("UWSNFaulty-v0", 256), 30 * 256),
        "make_batched_env, 64, 10,000 nodes": (batched(track, 64, **CROWDED), 30 * 64),
        "gym.make_vec, 256": (vector(track, 256), 30 * 256),
    }
    times = timing.race({name: function for name, (function, _) in work.items()}, seconds=0.2)
    for name, (_, steps) in work.items():
        each = times[name] / steps
        print(f"{name:38} {each * 1e6:7.1f} us per step and copy {each / times[CARTPOLE]:6.2f} CartPole steps")


@numba.njit(nogil=True)
def _arithmetic(n):
    values = np.arange(64.0)
    for _ in range(n):
        for i in range(len(values)):
            values[i] = math.log(values[i] + 2.0)
    return values[0]


def arithmetic(n_threads):
    """Work that needs no lock, no memory and no waiting. It shows what this machine's second core can give."""
    return lambda: list(POOL.map(_arithmetic, [200_000 // n_threads] * n_threads))


def gain(make):
    """The median ratio of the wall times on one thread and on two, which take turns."""
    one, two = make(n_threads=1), make(n_threads=2)
    return statistics.median(timeit(one, number=1) / timeit(two, number=1) for _ in range(25))


def second_core():
    print(f"pure arithmetic: {gain(arithmetic):.2f} x from a second core")
    for make, n_envs in itertools.product((batched, vector), (256, 2560)):
        name = "make_batched_env" if make is batched else "gym.make_vec"
        print(f"{name}, {n_envs}: {gain(partial(make, 'UWSNTrack-v0', n_envs)):.2f} x from a second core")


if __name__ == "__main__":
    step_costs()
    second_core()
