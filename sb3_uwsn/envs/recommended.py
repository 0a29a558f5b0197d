"""The hyperparameters that an environment recommends to ``D3QNPER``."""

from dataclasses import dataclass
from typing import Any

from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.subsets import can_be_numbered

TRANSITIONS_PER_UPDATE = 64
"""A step of the simulator costs little beside an update, so updates are few and large."""


@dataclass(frozen=True)
class LinearDecay:
    """A learning rate that falls linearly to zero over training."""

    start: float

    def __call__(self, progress_remaining: float) -> float:
        return self.start * max(progress_remaining, 0.0)

    def __repr__(self) -> str:
        return f"LinearDecay({self.start})"


def asks_for_flat_network(policy_kwargs: dict[str, Any]) -> bool:
    """Whether the user's arguments for a policy turn its shared weights off."""
    is_shared = all(policy_kwargs.get(switch, True) for switch in ("shared_weights", "reads_layout"))
    return not is_shared or "features_extractor_class" in policy_kwargs


def recommended_hyperparameters(scenario: Scenario, n_copies: int, own_reward: bool, is_flat: bool) -> dict[str, Any]:
    """Arguments for ``D3QNPER``. The paper's observation gets the paper's Table 1.

    Otherwise the discount is short, as a bearing's effect on the track fades within a few steps. Exploration stays
    high: only actions off the greedy path tell a subset's worth apart from that of the state.

    :param n_copies: How many copies of the environment it trains on.
    :param own_reward: Whether the reward is a user's, which may have any form.
    :param is_flat: Whether the network is an ordinary MLP, and not the set network.
    """
    if scenario.observation == "paper":
        return {
            "learning_rate": 2.5e-4,
            "buffer_size": 100_000,
            "learning_starts": 128,
            "batch_size": 128,
            "gamma": 0.93,
            **_one_update_for(1, n_copies),
            "target_update_interval": 30,
            "exploration_initial_eps": 0.017,
            "exploration_final_eps": 0.017,
            "loss": "mse",
            "policy_kwargs": {"net_arch": [128, 128]},
        }
    recommended: dict[str, Any] = {
        "learning_rate": LinearDecay(0.02),
        "buffer_size": 200_000,
        "learning_starts": 1000,
        "batch_size": 256,
        "gamma": 0.7,
        **_one_update_for(TRANSITIONS_PER_UPDATE, n_copies),
        "target_update_interval": 400,
        "exploration_fraction": 0.2,
        # With one copy, the greedy action takes longer than all the rest of a step.
        "exploration_final_eps": 0.8 if n_copies == 1 else 0.5,
        # Our rewards have nearly the form of the additive terms, so a quicker joint term would only add noise.
        "policy_kwargs": {"net_arch": [32], "joint_pace": 0.005},
    }
    if not can_be_numbered(scenario.n_candidates, scenario.sizes) and not is_flat:
        # A search costs more than an update, and a random subset of so many is unlike any good one.
        recommended |= {"learning_rate": LinearDecay(0.01), "batch_size": 128, "exploration_final_eps": 0.3}
        # The search picks whichever of the many items the network overrates, so its terms must stay smooth.
        recommended["policy_kwargs"]["optimizer_kwargs"] = {"weight_decay": 3e-3}
    if own_reward:
        recommended |= {
            "learning_rate": LinearDecay(0.01),
            "gamma": 0.8,
            "exploration_final_eps": 0.3,
            "loss": "mse",
            "policy_kwargs": {"net_arch": [32], "joint_pace": 0.5},
        }
    if is_flat:  # it has far more to learn
        recommended |= {"learning_rate": LinearDecay(5e-3), "batch_size": 128, "exploration_final_eps": 0.5}
        recommended |= _one_update_for(8, n_copies)
    return recommended


def recommended_for_watch(n_copies: int, is_flat: bool) -> dict[str, Any]:
    """Arguments for ``D3QNPER`` on the watch, where one step gives some ten transitions of single nodes.

    Whether a step is held owes little to any one node, so batches are large, and the discount spans a crossing.

    :param is_flat: Whether the network reads all nodes' rows at once, so that a transition is a whole step.
    """
    return {
        "learning_rate": LinearDecay(2e-3),
        "buffer_size": 20_000 if is_flat else 1_000_000,
        "learning_starts": 2000,
        "batch_size": 64 if is_flat else 1024,
        "gamma": 0.96,
        **_one_update_for(TRANSITIONS_PER_UPDATE, n_copies),
        "target_update_interval": 1280,
        "exploration_fraction": 0.3,
        "exploration_initial_eps": 0.05,
        "exploration_final_eps": 0.002,
        "loss": "mse",
        "per_alpha": 0.0,
        "policy_kwargs": {"net_arch": [64, 64], "temperature": 0.1},
    }


def recommended_for_traffic(n_copies: int) -> dict[str, Any]:
    """Arguments for ``D3QNPER`` on traffic. An observation takes some 20 kB, so the buffer is small."""
    return {
        "learning_rate": LinearDecay(0.01),
        "buffer_size": 20_000,
        "learning_starts": 1000,
        "batch_size": 128,
        "gamma": 0.9,
        **_one_update_for(TRANSITIONS_PER_UPDATE, n_copies),
        "target_update_interval": 640,
        "exploration_fraction": 0.1,
        "exploration_final_eps": 0.4,
        "loss": "mse",
        "per_alpha": 0.0,
        "policy_kwargs": {"net_arch": [32]},
    }


def _one_update_for(n_transitions: int, n_copies: int) -> dict[str, int]:
    return {
        "train_freq": max(round(n_transitions / n_copies), 1),
        "gradient_steps": max(round(n_copies / n_transitions), 1),
    }
