"""The set network as a policy for sb3-contrib's ``MaskablePPO``."""

from collections.abc import Sequence
from typing import Any

import torch as th
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import nn

from sb3_uwsn.errors import InputError
from sb3_uwsn.policies.masks import check_layout
from sb3_uwsn.policies.set_network import SET_ARCH, SetQNetwork
from sb3_uwsn.subsets import SubsetSpace

_LOGITS_PER_UNIT = 10.0
"""Good subsets differ by hundredths of a reward, so the network's scores are magnified to make a sharp policy."""


class _ActorAndCritic(nn.Module):
    """Takes the place of SB3's ``MlpExtractor``, and gives the logits and the value themselves."""

    def __init__(self, network: SetQNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, features: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        encoding = self.network.encode(features)
        return _LOGITS_PER_UNIT * self.network.score(encoding, self.network.all_subsets()), encoding.value

    def forward_actor(self, features: th.Tensor) -> th.Tensor:
        return self(features)[0]

    def forward_critic(self, features: th.Tensor) -> th.Tensor:
        return self.network.encode(features).value


class MaskableSetPolicy(MaskableActorCriticPolicy):
    """A subset's logit is a :class:`SetQNetwork`'s ``A(S)``, and the critic is its ``V``.

    A softmax needs every action, so the action space must be a :class:`~sb3_uwsn.subsets.SubsetSpace`. It takes the
    arguments of sb3-contrib's policy, with ``net_arch`` as one list, and those of the network:

    :param set_arch: The hidden layers of the joint term.
    :param joint_pace: How fast that term learns beside the additive ones.
    :param reads_outcomes: Whether the network is told what a subset would leave, where the layout offers it.
    """

    def __init__(
        self,
        *args: Any,
        net_arch: Sequence[int] = (32,),
        activation_fn: type[nn.Module] = nn.ReLU,
        set_arch: Sequence[int] = SET_ARCH,
        joint_pace: float = 1.0,
        reads_outcomes: bool = True,
        **kwargs: Any,
    ) -> None:
        if isinstance(net_arch, dict):
            raise InputError("The actor and the critic share one set network, so give net_arch as a list of widths.")
        self.set_options: dict[str, Any] = {
            "set_arch": list(set_arch),
            "joint_pace": joint_pace,
            "reads_outcomes": reads_outcomes,
        }
        kwargs |= {"net_arch": list(net_arch), "activation_fn": activation_fn}
        super().__init__(*args, **kwargs)

    def _build(self, lr_schedule: Schedule) -> None:
        space = self.action_space
        if not (isinstance(space, SubsetSpace) and space.shares_weights):
            raise InputError(
                f"MaskableSetPolicy needs a SubsetSpace whose layout has a row for each item, not {space}."
            )
        check_layout(space, self.observation_space)
        network = SetQNetwork(space, list(self.net_arch), self.activation_fn, **self.set_options)  # type: ignore[arg-type]
        self.mlp_extractor = _ActorAndCritic(network)  # type: ignore[assignment]
        self.action_net = nn.Identity()
        self.value_net = nn.Identity()  # type: ignore[assignment]
        options: dict[str, Any] = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class(self.parameters(), **options)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | self.set_options
