"""Dueling double DQN with prioritized replay, for Stable-Baselines3."""

from sb3_uwsn.d3qn_per.actions import Actions
from sb3_uwsn.d3qn_per.buffers import PrioritizedReplayBuffer, ReplaySamples, UniformReplayBuffer
from sb3_uwsn.d3qn_per.d3qn_per import D3QNPER
from sb3_uwsn.d3qn_per.masks import FinalActionMask
from sb3_uwsn.d3qn_per.policies import CnnPolicy, D3QNPolicy, MlpPolicy, MultiInputPolicy
from sb3_uwsn.d3qn_per.storage import load_policy, read_description, save_policy

__all__ = [
    "D3QNPER",
    "Actions",
    "CnnPolicy",
    "D3QNPolicy",
    "FinalActionMask",
    "MlpPolicy",
    "MultiInputPolicy",
    "PrioritizedReplayBuffer",
    "ReplaySamples",
    "UniformReplayBuffer",
    "load_policy",
    "read_description",
    "save_policy",
]
