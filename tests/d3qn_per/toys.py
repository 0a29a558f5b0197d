"""Small environments and models for the learner's tests."""

import gymnasium as gym
import numpy as np
import torch as th
from gymnasium import spaces

from sb3_uwsn.d3qn_per import D3QNPER
from sb3_uwsn.subsets import AVAILABLE, ItemLayout, SubsetSpace

NEXT_STATE = np.array([[1, 2, 0], [2, 3, 0], [3, 0, 1], [0, 1, -1]])  # -1 ends the episode
REWARD = np.array([[0.0, -0.2, 0.9], [0.1, 0.4, -0.5], [0.8, 0.0, 0.2], [-0.3, 0.6, 0.5]])
VALID = np.array([[1, 1, 0], [1, 0, 1], [0, 1, 1], [1, 0, 1]], bool)  # each state's best action is forbidden


class Maze(gym.Env):
    """Four states and three actions, with a time limit of three steps."""

    def __init__(self):
        self.observation_space, self.action_space = spaces.Discrete(4), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.time = int(self.np_random.integers(4)), 0
        return self.state, {}

    def step(self, action):
        reward, following = REWARD[self.state, action], int(NEXT_STATE[self.state, action])
        self.state, self.time = max(following, 0), self.time + 1
        return self.state, float(reward), following < 0, self.time == 3, {}


class MaskedMaze(Maze):
    def action_masks(self):
        return VALID[self.state]

    def step(self, action):
        assert VALID[self.state, action], "invalid action"
        return super().step(action)


def exact_q_values(gamma, valid):
    q = np.zeros_like(REWARD)
    for _ in range(200):
        q = REWARD + gamma * np.where(NEXT_STATE < 0, 0, np.where(valid, q, -np.inf).max(axis=1)[NEXT_STATE])
    return q


class Noise(gym.Env):
    """Random observations from any space, and rewards of mean zero."""

    def __init__(self, observation_space=None, n_actions=3):
        self.observation_space = spaces.Box(-1, 1, (3,)) if observation_space is None else observation_space
        self.action_space = spaces.Discrete(n_actions)

    def observe(self):
        return self.observation_space.sample()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        return self.observe(), float(self.np_random.normal()), False, self.time == 10, {}


class Shelf(Noise):
    """Choose among items of which about half are available, as the observation says."""

    layout = ItemLayout(dimensions=2, n_features=4, n_extras=0, n_context=2)

    def __init__(self, n_items=6, size=2):
        super().__init__(spaces.Box(0, 1, (n_items * self.layout.row_size + self.layout.context_size,)))
        self.action_space = SubsetSpace(n_items, size, self.layout)

    def observe(self):
        observation = super().observe()
        items, context = self.layout.split(observation[None])
        items[..., AVAILABLE] = items[..., AVAILABLE] > 0.5
        items[..., -3:], context[:, -3:] = (1, 0, 0), (0.5, 0, 0.5)
        self.valid = self.action_space.masks(items[..., AVAILABLE])[0]
        return observation

    def step(self, action):
        assert self.valid[action], "invalid action"
        return super().step(action)


NVEC = [2, 4, 1, 3]


class Dials(Noise):
    """Set four dials. The observation shows what each position of each dial earns."""

    first_columns = np.cumsum(NVEC) - NVEC

    def __init__(self):
        super().__init__(spaces.Box(-1, 1, (sum(NVEC),)))
        self.action_space = spaces.MultiDiscrete(NVEC)

    def observe(self):
        self.earnings = super().observe()
        return self.earnings

    def step(self, action):
        reward = float(self.earnings[self.first_columns + action].sum())
        observation, _, *rest = super().step(action)
        return observation, reward, *rest


class MaskedDials(Dials):
    @staticmethod
    def masks_of(earnings):
        """The positions that earn no more than the dial's median."""
        return np.concatenate([dial <= np.median(dial) for dial in np.split(earnings, Dials.first_columns[1:])])

    def action_masks(self):
        return self.masks_of(self.earnings)

    def step(self, action):
        assert self.action_masks()[self.first_columns + action].all(), "invalid action"
        return super().step(action)


SMALL = {"buffer_size": 200, "learning_starts": 16, "batch_size": 8, "seed": 0, "device": "cpu"}
SMALL |= {"learning_rate": 1e-4, "target_update_interval": 10_000}  # DQN's, which bring its other defaults


def small_model(env="CartPole-v1", policy="MlpPolicy", **arguments):
    policy_kwargs = {"net_arch": [8], **arguments.pop("policy_kwargs", {})}
    return D3QNPER(policy, env, policy_kwargs=policy_kwargs, **SMALL | arguments)


def weights(model):
    return th.nn.utils.parameters_to_vector(model.q_net.parameters()).detach().clone()
