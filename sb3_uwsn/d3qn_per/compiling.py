"""``compile=True``: what ``torch.compile`` needs to make one graph of the update.

PyTorch's compiler is slow to import, so it is imported on use.
"""

import copy
import inspect
import sysconfig
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from sb3_uwsn.errors import InputError

_MAX_GRAPHS = 6
"""For one model. A new batch size, mask or layer takes another; a hook that keeps a record would take one each step."""


def check_can_compile() -> None:
    """Say what this machine lacks, before any time is spent on training."""
    remedy = "Or pass compile=False, also to load()."
    if "isolate_recompiles" not in inspect.signature(th.compile).parameters:
        raise InputError(f"compile=True needs a newer PyTorch than {th.__version__}, such as 2.13. {remedy}")

    from torch._inductor.cpp_builder import get_cpp_compiler

    try:
        get_cpp_compiler()
    except RuntimeError as error:
        raise InputError(f"compile=True needs a C++ compiler. Install g++, or name another in CXX. {remedy}") from error
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        raise InputError(f"compile=True needs Python's C headers. Install python3-dev or its like. {remedy}")


def with_plain_sizes(space: spaces.Space) -> spaces.Space:
    """A copy for SB3's ``preprocess_obs`` with Python's integers as sizes. The compiler takes NumPy's for data."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, with_plain_sizes(part)) for key, part in space.items()])
    plain: Any = copy.copy(space)
    if isinstance(space, spaces.Discrete):
        plain.n = int(space.n)
    if isinstance(space, spaces.MultiDiscrete):
        plain.nvec = space.nvec.tolist()
    return plain


def _has_gradient_hooks(optimizer: th.optim.Optimizer) -> bool:
    parameters = (parameter for group in optimizer.param_groups for parameter in group["params"])
    return any(parameter._backward_hooks or parameter._post_accumulate_grad_hooks for parameter in parameters)


class CompiledUpdate:
    """Calls a function of a policy as one graph. If one graph cannot do what the function does, it warns and stops.

    PyTorch checks on each call that nothing that it traced has changed, and otherwise traces again.

    :param function: Its first argument is the policy
    :param device: The policy's
    """

    def __init__(self, function: Callable[..., Any], device: th.device) -> None:
        from torch._dynamo import config, exc

        th.compiler.assume_constant_result(is_image_space)  # it reads a space's bounds, which would count as data
        self._config = config
        self._untraceable = (exc.Unsupported, exc.UserError, exc.FailOnRecompileLimitHit)
        self._function = function
        self._device = device
        self._graph: Callable[..., Any] | None = th.compile(  # type: ignore[call-overload]
            function,
            fullgraph=True,
            dynamic=False,
            recompile_limit=_MAX_GRAPHS,
            isolate_recompiles=True,
            # With this, no Python runs between the kernels. For a GPU it would need the CUDA toolkit.
            options={"cpp_wrapper": device.type == "cpu"},
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._function, self._device)  # a copy of a model compiles its own

    def settings(self) -> AbstractContextManager[Any]:
        """The compiler's settings: the backward pass joins the graph, and a hook that is added later is noticed.

        Each call enters this block, which is quicker when an outer one is open.
        """
        if self._config.trace_autograd_ops and not self._config.skip_nnmodule_hook_guards:
            return nullcontext()
        return self._config.patch(trace_autograd_ops=True, skip_nnmodule_hook_guards=False)

    def __call__(self, policy: Any, *arguments: Any) -> Any:
        if self._graph is not None and _has_gradient_hooks(policy.optimizer):
            self._stop("a graph would skip the hooks on the parameters' gradients")
        if self._graph is not None:
            try:
                with self.settings():
                    return self._graph(policy, *arguments)
            except self._untraceable as error:  # raised while tracing, so nothing has run yet
                self._stop(f"PyTorch cannot keep it as one graph ({str(error).strip().splitlines()[0]})")
        return self._function(policy, *arguments)

    def _stop(self, reason: str) -> None:
        self._graph = None
        warnings.warn(f"Despite compile=True, the update runs uncompiled from here on: {reason}.", stacklevel=1)
