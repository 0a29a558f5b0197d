"""The replay buffers' compiled loops. One transition is a *slot*: ``row * n_envs + env``."""

import numpy as np

from sb3_uwsn.errors import InputError
from sb3_uwsn.jit import kernel


@kernel
def follow_episodes(
    slots: np.ndarray, n_steps: int, newest_row: int, dones: np.ndarray, timeouts: np.ndarray, unusable: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The slots (batch, n_steps) that each return sums, padded with its last one, and how many they are."""
    n_rows, n_envs = dones.shape
    paths = np.empty((len(slots), n_steps), np.int64)
    lengths = np.ones(len(slots), np.int64)
    for i in range(len(slots)):
        row, env = divmod(slots[i], n_envs)
        paths[i, 0] = slots[i]
        for step in range(1, n_steps):
            following = (row + 1) % n_rows
            if not (row == newest_row or dones[row, env] or timeouts[row, env] or unusable[following, env]):
                row = following
                lengths[i] += 1
            paths[i, step] = row * n_envs + env
    return paths, lengths


@kernel
def outcomes(
    slots: np.ndarray,
    last: np.ndarray,
    weights: np.ndarray,
    dones: np.ndarray,
    timeouts: np.ndarray,
    unusable: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Columns of terminations at the ``last`` slots, and of loss weights for the first ``slots``."""
    terminated = np.empty((len(slots), 1), np.float32)
    kept = np.empty((len(slots), 1), np.float32)
    for i in range(len(slots)):
        terminated[i, 0] = dones.flat[last[i]] * (1 - timeouts.flat[last[i]])
        kept[i, 0] = 0.0 if unusable.flat[slots[i]] else weights[i]
    return terminated, kept


@kernel
def priorities_from_errors(
    current: np.ndarray, slots: np.ndarray, errors: np.ndarray, alpha: float, epsilon: float
) -> tuple[np.ndarray, float]:
    """The new priorities and their maximum. An empty slot stays empty."""
    priorities = np.empty(len(slots))
    largest = 0.0
    for i in range(len(slots)):
        if not 0 <= slots[i] < len(current):
            raise InputError("An index is outside the replay buffer: pass the indices of a sampled batch.")
        if not np.isfinite(errors[i]):
            raise InputError("A TD error is not finite: the Q-values diverged. Lower the learning rate or the rewards.")
        priorities[i] = (abs(errors[i]) + epsilon) ** alpha if current[slots[i]] > 0 else 0.0
        largest = max(largest, priorities[i])
    return priorities, largest
