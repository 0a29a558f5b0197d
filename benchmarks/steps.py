"""Random steps through each interface, as work to be timed."""

import itertools

import gymnasium as gym
import numpy as np

import sb3_uwsn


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
