"""Sampling 128 transitions and updating their priorities, against Tianshou and cpprb; memory against SB3's buffer.

    python benchmarks/replay.py --peers-python PYTHON_WITH_TIANSHOU_AND_CPPRB

The buffers are full, with 120 floats per observation. Ours returns tensors; the peers are timed up to NumPy arrays,
which is less work. It needs about 4 GB of memory.
"""

import argparse
import itertools
import pickle
import sys
from functools import partial

import timing

# isort: split
import numpy as np

WIDTH, BATCH, CHUNK = 120, 128, 1000
RNG = np.random.default_rng(0)
OBSERVATIONS = RNG.standard_normal((CHUNK, WIDTH), np.float32)
ACTIONS, ZEROS = np.zeros(CHUNK, np.int64), np.zeros(CHUNK, np.float32)
ERRORS = itertools.cycle(RNG.uniform(0.1, 2, (1000, BATCH)).astype(np.float32))


def filled(buffer_class, capacity):
    """A slot's place in memory does not depend on n_envs, so many environments just fill the buffer sooner."""
    from gymnasium import spaces

    buffer = buffer_class(capacity, spaces.Box(-9, 9, (WIDTH,)), spaces.Discrete(WIDTH), "cpu", n_envs=CHUNK)
    while not buffer.full:
        buffer.add(OBSERVATIONS, OBSERVATIONS, ACTIONS, ZEROS, ZEROS, [{}] * CHUNK)
    return buffer


def array_bytes(buffer):
    arrays = []
    pickle.dumps(buffer, protocol=5, buffer_callback=arrays.append)
    return sum(array.raw().nbytes for array in arrays)


def cpprb(capacity):
    from cpprb import PrioritizedReplayBuffer

    layout = {"obs": {"shape": WIDTH}, "next_obs": {"shape": WIDTH}, "act": {"dtype": np.int64}, "rew": {}, "done": {}}
    buffer = PrioritizedReplayBuffer(capacity, layout, alpha=0.6)
    while buffer.get_stored_size() < capacity:
        buffer.add(obs=OBSERVATIONS, next_obs=OBSERVATIONS, act=ACTIONS, rew=ZEROS, done=ZEROS)
    return lambda: buffer.update_priorities(buffer.sample(BATCH, beta=0.4)["indexes"], next(ERRORS))


def tianshou(capacity):
    from tianshou.data import Batch, PrioritizedReplayBuffer, ReplayBuffer

    chunk, buffer = ReplayBuffer(CHUNK), PrioritizedReplayBuffer(capacity, alpha=0.6, beta=0.4)
    for observation in OBSERVATIONS:
        chunk.add(Batch(obs=observation, obs_next=observation, act=0, rew=0.0, terminated=False, truncated=False))
    while len(buffer) < capacity:
        buffer.update(chunk)
    return lambda: buffer.update_weight(buffer.sample(BATCH)[1], next(ERRORS))


PEERS = {"Tianshou": tianshou, "cpprb": cpprb}


def compare(capacity, peers_python):
    from stable_baselines3.common.buffers import ReplayBuffer

    from sb3_uwsn import PrioritizedReplayBuffer

    stock_bytes = array_bytes(filled(ReplayBuffer, capacity))
    buffer = filled(PrioritizedReplayBuffer, capacity)
    commands = {name: (peers_python, __file__, "--serve", name, str(capacity)) for name in PEERS}
    ours = {"ours": lambda: buffer.update_priorities(buffer.sample(BATCH).indices, next(ERRORS))}
    times = timing.race_with_peers(ours, commands, seconds=0.3, rounds=7)
    print(f"{capacity:,} transitions: {array_bytes(buffer) / stock_bytes:.3f} times the memory of SB3's buffer")
    for name, seconds in times.items():
        print(f"  {name:10}{seconds * 1e6:7.1f} us   ours / this: {times['ours'] / seconds:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers-python", default=sys.executable, help="an interpreter with tianshou and cpprb")
    parser.add_argument("--serve", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        return timing.serve(partial(PEERS[args.serve[0]], int(args.serve[1])))
    for capacity in (100_000, 1_000_000):
        compare(capacity, args.peers_python)


if __name__ == "__main__":
    main()
