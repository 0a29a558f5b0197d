"""A k-of-n task that has nothing to do with the sea."""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from sb3_uwsn.subsets import RowLayout, SubsetSpace


@dataclass(frozen=True)
class Weighed(RowLayout):
    n_outcomes = 1

    def amounts(self, items, context):
        return [items[..., 1]]

    def outcomes(self, totals, context):
        return [(totals[0] - context).abs()]


class Parcel(gym.Env):
    """Pack available items whose weights come close to a target. No sum of scores for single items can do that."""

    def __init__(self, n_items=6, size=2, space=SubsetSpace, layout=RowLayout):
        self.action_space = space(n_items, size, layout(2, 1, marks_available=True))
        self.observation_space = spaces.Box(0, np.inf, (2 * n_items + 1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        space = self.action_space
        self.available = self.np_random.random(space.n_items) < 0.8
        self.weights = self.np_random.random(space.n_items)
        self.target = self.np_random.uniform(0.3, 0.7) * space.max_size
        return np.append(np.column_stack([self.available, self.weights]), self.target).astype(np.float32), {}

    def step(self, action):
        chosen = [item for item in self.action_space.decode(action) if self.available[item]]
        assert len(chosen) >= min(self.action_space.min_size, self.available.sum()), "invalid action"
        reward = -abs(self.weights[chosen].sum() - self.target)
        return self.reset()[0], reward, True, False, {}

    def action_masks(self):
        return self.action_space.masks(self.available[None])[0]


def observations(env, count):
    return np.array([env.reset(seed=seed)[0] for seed in range(count)])


def mean_reward(env, act, count=200):
    return np.mean([env.step(act(env.reset(seed=seed)[0]))[1] for seed in range(count)])
