"""Gradient steps per second through learn(), and the time of predict(), against stock DQN, Tianshou and SBX.

    python benchmarks/learner.py --peers-python PYTHON_WITH_TIANSHOU_AND_SBX

All use one thread, a 128x128 MLP, batches of 128, a full buffer of 100,000, and one environment step per gradient
step, on an environment that costs almost nothing. Tianshou runs dueling double DQN with priorities, like D3QNPER.
Stock DQN and SBX run plain DQN, which is less work.
"""

import argparse
import sys
from functools import partial

import timing

# isort: split
import gymnasium as gym
import numpy as np

WIDTH, BATCH, CAPACITY, HIDDEN = 120, 128, 100_000, [128, 128]
EPSILON, LEARNING_RATE, TARGET_INTERVAL = 0.05, 1e-4, 1000
STEPS = 200  # gradient steps in one timed call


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


def filled_model(model_class, steps_per_call=1):
    model = model_class(
        "MlpPolicy",
        Noise(),
        learning_rate=LEARNING_RATE,
        buffer_size=CAPACITY,
        learning_starts=0,
        batch_size=BATCH,
        train_freq=steps_per_call,
        gradient_steps=steps_per_call,
        target_update_interval=TARGET_INTERVAL,
        exploration_initial_eps=EPSILON,
        exploration_final_eps=EPSILON,
        policy_kwargs={"net_arch": HIDDEN},
        seed=0,
        device="cpu",
    )
    for step, action in enumerate(np.random.default_rng(0).integers(WIDTH, size=(CAPACITY, 1))):
        episode, time = Noise.episodes[step // 30 % len(Noise.episodes)], step % 30
        before, after = episode[time, None], episode[time + 1, None]
        model.replay_buffer.add(before, after, action, before[0, action], np.array([time == 29]), [{}])
    return model


def learning(model):
    return partial(model.learn, STEPS, log_interval=None, reset_num_timesteps=False)


def sbx(steps_per_call):
    from sbx import DQN

    return learning(filled_model(DQN, steps_per_call))


def tianshou():
    from tianshou.algorithm.modelfree.dqn import DQN, DiscreteQLearningPolicy
    from tianshou.algorithm.optim import AdamOptimizerFactory
    from tianshou.data import Collector, PrioritizedReplayBuffer, ReplayBuffer
    from tianshou.env import DummyVectorEnv
    from tianshou.utils.net.common import Net
    from tianshou.utils.torch_utils import policy_within_training_step

    network = Net(state_shape=WIDTH, action_shape=WIDTH, hidden_sizes=HIDDEN, dueling_param=({}, {}))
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
                learner.update(buffer, BATCH)

    return learn


PEERS = {"Tianshou": tianshou, "SBX": partial(sbx, 1), "SBX, 8 steps per call": partial(sbx, 8)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers-python", default=sys.executable, help="an interpreter with tianshou and sbx-rl")
    parser.add_argument("--serve", choices=list(PEERS), help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        return timing.serve(PEERS[args.serve])

    from stable_baselines3 import DQN

    from sb3_uwsn import D3QNPER

    models = {"D3QNPER": filled_model(D3QNPER), "DQN": filled_model(DQN)}
    contenders = {name: learning(model) for name, model in models.items()}
    contenders["D3QNPER, 8 steps per call"] = learning(filled_model(D3QNPER, 8))
    commands = {name: (args.peers_python, __file__, "--serve", name) for name in PEERS}
    times = timing.race_with_peers(contenders, commands, seconds=0.4, rounds=7)
    print(f"{'learn()':28}{'steps/s':>8}  D3QNPER's speed-up at equal steps per call")
    for name, seconds in times.items():
        ours = times["D3QNPER, 8 steps per call" if "8 steps" in name else "D3QNPER"]
        print(f"{name:28}{STEPS / seconds:8.0f}  {seconds / ours:.2f}")

    observation = Noise.episodes[0, 0]
    predictions = {name: partial(model.predict, observation, deterministic=True) for name, model in models.items()}
    times = timing.race(predictions, seconds=0.2)
    print(f"\n{'predict(), one observation':28}{'us':>8}  speed-up")
    for name, seconds in times.items():
        print(f"{name:28}{seconds * 1e6:8.1f}  {seconds / times['D3QNPER']:.2f}")


if __name__ == "__main__":
    main()
