"""The gradient of one batch. ``compile=True`` turns this same code into one graph."""

from functools import lru_cache
from typing import Any, NamedTuple

import torch as th
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import nn
from torch.nn import functional as F

from sb3_uwsn.d3qn_per.policies import D3QNPolicy

LOSSES = {"huber": F.smooth_l1_loss, "mse": F.mse_loss}


class Batch(NamedTuple):
    """The tensors of ``ReplaySamples``, with nothing left out but the masks."""

    observations: PyTorchObs
    actions: th.Tensor
    next_observations: PyTorchObs
    dones: th.Tensor
    rewards: th.Tensor
    discounts: th.Tensor
    weights: th.Tensor
    next_action_masks: th.Tensor | None


@lru_cache(maxsize=4)
def _scalar(value: float, device: th.device) -> th.Tensor:
    return th.tensor(value, dtype=th.float32, device=device)


def as_batch(samples: Any, gamma: float) -> Batch:
    """The samples of any replay buffer. SB3's have neither weights nor masks."""
    return Batch(
        samples.observations,
        samples.actions,
        samples.next_observations,
        samples.dones,
        samples.rewards,
        _scalar(gamma, samples.rewards.device) if samples.discounts is None else samples.discounts,
        samples.weights if hasattr(samples, "weights") else _scalar(1.0, samples.rewards.device),
        getattr(samples, "next_action_masks", None),
    )


def compute_gradients(
    policy: D3QNPolicy, batch: Batch, double_q: bool, loss_name: str, max_grad_norm: float
) -> tuple[th.Tensor, th.Tensor, th.Tensor]:
    """Leave the clipped gradient of ``mean(w * loss(Q(s, a), y))`` in the online network, which starts in eval mode.

    The target is ``y = r + discount * Q_target(s', a')``, where ``a'`` is the best valid action: by the online network
    with ``double_q`` (van Hasselt et al., 2016), and otherwise by the target network. ``w`` are the importance weights
    of prioritized replay (Schaul et al., 2016). With several branches, ``Q_target`` and the loss are means over the
    branches (Tavakoli et al., 2018).

    :return: The loss, the errors (batch, n_branches), and the gradient's norm before clipping
    """
    actions = policy.actions
    online = policy.q_net

    # Choosing a' is a prediction: it takes no dropout, and must not move batch norm's statistics.
    with th.no_grad():
        chooser = online if double_q else None
        next_values = actions.state_values(
            policy.q_net_target, chooser, batch.next_observations, batch.next_action_masks
        )
        targets = th.where(batch.dones.bool(), batch.rewards, batch.rewards.addcmul(batch.discounts, next_values))

    policy.set_training_mode(True)
    q_values = actions.q_values(online, batch.observations, batch.actions)
    loss = (batch.weights * LOSSES[loss_name](q_values, targets.expand_as(q_values), reduction="none")).mean()
    loss.backward()

    parameters = list(online.parameters())
    gradients = [parameter.grad.flatten() for parameter in parameters if parameter.grad is not None]
    norm = th.linalg.vector_norm(th.cat(gradients))
    if th.compiler.is_compiling() or norm > max_grad_norm:  # a graph cannot branch, and scales by 1 instead
        nn.utils.clip_grads_with_norm_(parameters, max_grad_norm, norm, foreach=False)
    return loss.detach(), q_values.detach() - targets, norm
