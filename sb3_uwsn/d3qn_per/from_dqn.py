"""Carrying on from a run of SB3's own ``DQN``: its settings, its weights and its replay buffer."""

import warnings
from typing import Any, TypeVar

import torch as th
from stable_baselines3 import DQN, dqn
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.type_aliases import GymEnv
from torch import nn

from sb3_uwsn.d3qn_per import checks
from sb3_uwsn.d3qn_per.dueling import DuelingQNetwork
from sb3_uwsn.d3qn_per.masked_dqn import MaskedDQN
from sb3_uwsn.d3qn_per.policies import CnnPolicy, D3QNPolicy, MlpPolicy, MultiInputPolicy
from sb3_uwsn.d3qn_per.storage import PathOrFile, archive_path
from sb3_uwsn.errors import InputError
from sb3_uwsn.subsets import SubsetSpace

STOCK_POLICIES: dict[type, type] = {
    dqn.MlpPolicy: MlpPolicy,
    dqn.CnnPolicy: CnnPolicy,
    dqn.MultiInputPolicy: MultiInputPolicy,
}
STOCK_BUFFERS = (ReplayBuffer, DictReplayBuffer, NStepReplayBuffer)

# Written out, so that a run does not depend on the defaults for new models, or on what an environment recommends.
_ADDED_SETTINGS = {"dueling": True, "double_q": True, "loss": "huber", "per_alpha": 0.6, "per_beta": 0.4}
_BUILT_ANEW = {"policy", "q_net", "q_net_target", "batch_norm_stats", "batch_norm_stats_target"}

Model = TypeVar("Model", bound=MaskedDQN)


def load(
    model_class: type[Model],
    path: PathOrFile,
    env: GymEnv | str | None,
    device: th.device | str = "auto",
    custom_objects: dict[str, Any] | None = None,
    print_system_info: bool = False,
    force_reset: bool = True,
    **changes: Any,
) -> Model:
    """A model that continues the run in a ``DQN``'s file. The further arguments are those of SB3's ``load``."""
    venv = None if env is None else model_class._wrap_env(env)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`n_steps=.*` is ignored")  # SB3 says so of its own n-step buffer
        stock = DQN.load(archive_path(path), venv, device, custom_objects, print_system_info, force_reset)
    attributes = _attributes(stock, changes)
    if not issubclass(attributes["policy_class"], D3QNPolicy):
        raise InputError(
            f"{path} has the custom policy class {stock.policy_class.__name__}. Derive a class with the same layers "
            "from sb3_uwsn.d3qn_per.D3QNPolicy, and pass it to load() as policy_class=."
        )
    model = model_class(policy=attributes["policy_class"], env=None, device=device, _init_setup_model=False)  # type: ignore[arg-type]
    vars(model).update(attributes)
    model._setup_model()
    parameters = stock.get_parameters()
    for group in parameters["policy.optimizer"]["param_groups"]:
        if fused := model.policy.optimizer.defaults.get("fused"):  # the saved None would turn it off
            group["fused"] = fused
    model.set_parameters(parameters)  # type: ignore[arg-type]
    return model


def _attributes(stock: DQN, changes: dict[str, Any]) -> dict[str, Any]:
    """The attributes of a ``D3QNPER`` that continues a ``DQN``, with the changes that the user gave to ``load``."""
    attributes = {name: value for name, value in vars(stock).items() if name not in _BUILT_ANEW}
    attributes["policy_class"] = STOCK_POLICIES.get(stock.policy_class, stock.policy_class)
    attributes["replay_buffer"] = None
    if stock.replay_buffer_class in STOCK_BUFFERS:
        # The length of the returns in use is the buffer's, whatever the model's n_steps says.
        buffer_kwargs = dict(stock.replay_buffer_kwargs)
        buffer_kwargs.pop("n_steps", None)
        buffer_kwargs.pop("gamma", None)
        attributes["n_steps"] = getattr(stock.replay_buffer, "n_steps", 1)
        attributes["replay_buffer_kwargs"] = buffer_kwargs
        attributes["replay_buffer_class"] = None
    attributes |= _ADDED_SETTINGS | changes
    attributes["prioritized"] = checks.uses_priorities(changes.get("prioritized"), attributes["replay_buffer_class"])
    attributes["policy_kwargs"] = stock.policy_kwargs | _plain_network(stock) | changes.get("policy_kwargs", {})
    return attributes


def _plain_network(stock: DQN) -> dict[str, bool]:
    """The policy's arguments that keep ``DQN``'s MLP on a subset action space."""
    if not isinstance(stock.action_space, SubsetSpace):
        return {}
    is_garbled = stock.env is not None and checks.what_garbles_observations(stock) is not None
    return {"shared_weights": False, "reads_layout": not is_garbled}


def with_dueling_head(parameters: dict[str, Any], policy: D3QNPolicy) -> dict[str, Any]:
    """Fit the ``get_parameters()`` of a model without a dueling head to a policy with one. Others pass unchanged.

    The old Q-values become the advantages and their mean the state value, so that ``V + A - mean A`` equals them.
    """
    network = policy.q_net
    if type(network) is not DuelingQNetwork or not network.dueling or "policy" not in parameters:
        return parameters
    head = f"q_net.{len(network.q_net) - 1}"
    weights = dict(parameters["policy"])
    if len(weights.get(f"q_net.{head}.bias", ())) != network.n_advantages:
        return parameters
    for name in weights:
        if name.startswith((f"q_net.{head}.", f"q_net_target.{head}.")):
            weights[name] = th.cat([weights[name], weights[name].mean(dim=0, keepdim=True)])
    converted = parameters | {"policy": weights}
    if "policy.optimizer" in parameters:
        converted["policy.optimizer"] = _without_head(parameters["policy.optimizer"], policy, network.q_net[-1])
    return converted


def _without_head(saved: dict[str, Any], policy: D3QNPolicy, head: nn.Module) -> dict[str, Any]:
    """An optimizer's state, in which the head's momentum starts afresh: its gradients mean something else now."""
    current = policy.optimizer.state_dict()["state"]
    state = dict(saved["state"])
    for index, parameter in enumerate(policy.q_net.parameters()):
        if any(parameter is own for own in head.parameters()):
            state[index] = current.get(index, {})
    return saved | {"state": state}
