"""The hyperparameters that an environment recommends to ``D3QNPER``."""

from typing import Any

from sb3_uwsn.scenario.settings import Scenario

MANY_ACTIONS = 2000
"""From this many actions on, updates are smaller and fewer, since each scores every action."""


class LinearDecay:
    """A learning rate that falls linearly to zero over training."""

    def __init__(self, start: float) -> None:
        self.start = start

    def __call__(self, progress_remaining: float) -> float:
        return self.start * max(progress_remaining, 0.0)

    def __repr__(self) -> str:
        return f"LinearDecay({self.start})"


def recommended_hyperparameters(scenario: Scenario, n_actions: int) -> dict[str, Any]:
    """Arguments for ``D3QNPER``. The paper's observation gets the paper's Table 1.

    Otherwise the discount is short, as a bearing's effect on the track fades within a few steps. Exploration stays
    high: only actions off the greedy path tell a subset's worth apart from that of the state.
    """
    if scenario.observation == "paper":
        return {
            "learning_rate": 2.5e-4,
            "buffer_size": 100_000,
            "learning_starts": 128,
            "batch_size": 128,
            "gamma": 0.93,
            "train_freq": 1,
            "target_update_interval": 30,
            "exploration_initial_eps": 0.017,
            "exploration_final_eps": 0.017,
            "loss": "mse",
            "policy_kwargs": {"net_arch": [128, 128]},
        }
    batch_size, train_freq = (128, 8) if n_actions < MANY_ACTIONS else (32, 16)
    return {
        "learning_rate": LinearDecay(5e-3),
        "buffer_size": 200_000,
        "learning_starts": 1000,
        "batch_size": batch_size,
        "gamma": 0.7,
        "train_freq": train_freq,
        "target_update_interval": 400,
        "exploration_fraction": 0.2,
        "exploration_final_eps": 0.5,
        "policy_kwargs": {"net_arch": [32]},
    }
