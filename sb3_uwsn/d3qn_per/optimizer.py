"""One gradient step, with as little Python around it as PyTorch's public interface allows."""

import math
from typing import Any

import torch as th
from torch.optim.adam import adam

from sb3_uwsn.errors import InputError

_ADAM_OPTIONS = ("lr", "eps", "weight_decay", "decoupled_weight_decay", "amsgrad", "maximize", "capturable", "fused")


class FusedAdam(th.optim.Adam):
    """PyTorch's fused Adam, with the same options and state.

    On small networks, the profiler marks and hooks around an optimizer's ``step`` cost as much as the update, so this
    one goes straight to PyTorch's functional Adam. Step hooks do not run.
    """

    def __init__(self, params: Any, **options: Any) -> None:
        super().__init__(params, fused=True, **options)
        self.step = self._step  # type: ignore[method-assign]  # a method named `step` would be wrapped again

    def _step(self, closure: Any = None) -> Any:
        group = self.param_groups[0]
        parameters = [parameter for parameter in group["params"] if parameter.grad is not None]
        states = [self.state[parameter] for parameter in parameters]
        if closure is not None or len(self.param_groups) > 1 or not all(states):  # the first step makes the states
            return super().step(closure)
        with th.no_grad():
            adam(
                parameters,
                [parameter.grad for parameter in parameters],
                [state["exp_avg"] for state in states],
                [state["exp_avg_sq"] for state in states],
                [state["max_exp_avg_sq"] for state in states] if group["amsgrad"] else [],
                [state["step"] for state in states],
                beta1=group["betas"][0],
                beta2=group["betas"][1],
                **{name: group[name] for name in _ADAM_OPTIONS},
            )
        return None


def descend(optimizer: th.optim.Optimizer, loss: th.Tensor, max_grad_norm: float) -> None:
    """Step down the gradient of the loss, with its norm clipped."""
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    for parameter in parameters:
        parameter.grad = None
    loss.backward()
    gradient = th.cat([grad.ravel() for parameter in parameters if (grad := parameter.grad) is not None])
    norm = math.sqrt(gradient.dot(gradient).item())
    if not math.isfinite(norm):
        raise InputError(
            "The gradient is not finite, so training stopped before the weights changed. Check the rewards and "
            "observations, or lower the learning rate."
        )
    if norm > max_grad_norm:
        th.nn.utils.clip_grads_with_norm_(parameters, max_grad_norm, th.tensor(norm))
    optimizer.step()
