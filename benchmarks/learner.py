"""The speed of learn() and predict(), against stock DQN, Tianshou and SBX, on one thread.

    python benchmarks/learner.py --peers-python PYTHON_WITH_TIANSHOU_AND_SBX

All contenders of a case get the same settings, explore as at the end of a run, and start with 100,000 transitions.
Tianshou runs dueling double DQN with priorities, like D3QNPER. Stock DQN and SBX run plain DQN, which is less work.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import timing

# isort: split
import gymnasium as gym
import numpy as np

WIDTH = 120
CAPACITY = 100_000
EPSILON = 0.05
LEARNING_RATE = 1e-4
TARGET_INTERVAL = 10_000
STEPS = 400  # environment steps in one timed call


class Noise(gym.Env):
    """Episodes of 30 random observations. An action earns the entry that it points at."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (WIDTH,), np.float32)
    action_space = gym.spaces.Discrete(WIDTH)
    episodes = np.random.default_rng(0).standard_normal((200, 31, WIDTH), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.time = self.np_random.integers(len(self.episodes)), 0
        return self.episodes[self.episode, 0], {}

    def step(self, action):
        self.time += 1
        before, after = self.episodes[self.episode, self.time - 1 : self.time + 1]
        return after, float(before[action]), self.time == 30, False, {}


class Case(NamedTuple):
    make_env: Callable[[], gym.Env]
    net_arch: list[int]
    batch_size: int
    train_freq: int
    gradient_steps: int


CARTPOLE = partial(gym.make, "CartPole-v1")
CASES = {
    "default": Case(CARTPOLE, [64, 64], 32, 4, 1),  # DQN's own defaults
    "default-1": Case(CARTPOLE, [64, 64], 32, 1, 1),
    "large-1": Case(Noise, [128, 128], 128, 1, 1),
    "large-8": Case(Noise, [128, 128], 128, 8, 8),
}


def filled_model(model_class, case, policy_kwargs=None, **more):
    model = model_class(
        "MlpPolicy",
        case.make_env(),
        learning_rate=LEARNING_RATE,
        buffer_size=CAPACITY,
        learning_starts=CAPACITY,
        batch_size=case.batch_size,
        tau=1.0,
        gamma=0.99,
        n_steps=1,
        train_freq=case.train_freq,
        gradient_steps=case.gradient_steps,
        target_update_interval=TARGET_INTERVAL,
        exploration_initial_eps=EPSILON,
        exploration_final_eps=EPSILON,
        policy_kwargs={"net_arch": case.net_arch, **(policy_kwargs or {})},
        seed=0,
        device="cpu",
        **more,
    )
    buffer = model.learn(CAPACITY // 20, log_interval=None).replay_buffer  # random actions, repeated to fill it
    while not buffer.full:
        row = buffer.pos - CAPACITY // 20
        stored = (buffer.observations, buffer.next_observations, buffer.actions, buffer.rewards, buffer.dones)
        buffer.add(*(array[row] for array in stored), [{}])
    model.learning_starts = 0
    return model


def learning(model):
    return partial(model.learn, STEPS, log_interval=None, reset_num_timesteps=False)


def sbx(case):
    from sbx import DQN

    return learning(filled_model(DQN, case))


def tianshou(case):
    from tianshou.algorithm.modelfree.dqn import DQN, DiscreteQLearningPolicy
    from tianshou.algorithm.optim import AdamOptimizerFactory
    from tianshou.data import Collector, PrioritizedReplayBuffer, ReplayBuffer
    from tianshou.env import DummyVectorEnv
    from tianshou.utils.net.common import Net
    from tianshou.utils.torch_utils import policy_within_training_step

    network = Net(state_shape=WIDTH, action_shape=WIDTH, hidden_sizes=case.net_arch, dueling_param=({}, {}))
    policy = DiscreteQLearningPolicy(model=network, action_space=Noise.action_space, eps_training=EPSILON)
    optimizer = AdamOptimizerFactory(lr=LEARNING_RATE)
    learner = DQN(policy=policy, optim=optimizer, target_update_freq=TARGET_INTERVAL, huber_loss_delta=1.0)
    warm_up, buffer = ReplayBuffer(5000), PrioritizedReplayBuffer(CAPACITY, alpha=0.6, beta=0.4)
    Collector(learner, DummyVectorEnv([Noise]), warm_up).collect(n_step=5000, random=True, reset_before_collect=True)
    while len(buffer) < CAPACITY:
        buffer.update(warm_up)
    collector = Collector(learner, DummyVectorEnv([Noise]), buffer, exploration_noise=True)
    collector.reset(reset_buffer=False)

    def learn():
        with policy_within_training_step(policy):
            for _ in range(STEPS):
                collector.collect(n_step=1)
                learner.update(buffer, case.batch_size)

    return learn


PEERS = {"Tianshou": tianshou, "SBX": sbx}


def compare(name, peers_python):
    from stable_baselines3 import DQN

    from sb3_uwsn import D3QNPER

    case = CASES[name]
    ours = partial(filled_model, D3QNPER, case, {"layer_norm": False})
    models = {"D3QNPER": ours(), "D3QNPER, compiled": ours(compile=True), "DQN": filled_model(DQN, case)}
    peers = list(PEERS) if name == "large-1" else ["SBX"]
    commands = {peer: (peers_python, __file__, "--serve", peer, "--cases", name) for peer in peers}
    contenders = {label: learning(model) for label, model in models.items()}
    times = timing.race_with_peers(contenders, commands, seconds=0.1, rounds=15)
    print(f"\n{name:20}{'env steps/s':>12}{'our speed-up':>14}{'compiled':>10}")
    for label, seconds in times.items():
        eager, compiled = (seconds / times[own] for own in ("D3QNPER", "D3QNPER, compiled"))
        print(f"{label:20}{STEPS / seconds:12.0f}{eager:14.2f}{compiled:10.2f}")

    observation, _ = case.make_env().reset(seed=0)
    predictions = {
        label: partial(models[label].predict, observation, deterministic=True) for label in ("D3QNPER", "DQN")
    }
    times = timing.race(predictions, seconds=0.05, rounds=15)
    print(f"predict() on one observation: {times['D3QNPER'] * 1e6:.0f} us, and DQN's {times['DQN'] * 1e6:.0f} us")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers-python", default=sys.executable, help="an interpreter with tianshou and sbx-rl")
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--serve", choices=list(PEERS), help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        return timing.serve(partial(PEERS[args.serve], CASES[args.cases[0]]))
    for name in args.cases:
        compare(name, args.peers_python)


if __name__ == "__main__":
    main()
