"""A policy as an ONNX graph that picks among the valid actions."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

import torch as th
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecNormalize

from sb3_uwsn.d3qn_per import D3QNPER
from sb3_uwsn.d3qn_per.normalization import Normalization, describe_statistics, read_statistics
from sb3_uwsn.d3qn_per.policies import D3QNPolicy
from sb3_uwsn.d3qn_per.team_actions import TeamActions
from sb3_uwsn.errors import InputError
from sb3_uwsn.extras import require
from sb3_uwsn.files import atomic_write
from sb3_uwsn.integrations.onnx_inputs import describe_columns
from sb3_uwsn.policies.goal_network import GoalQNetwork
from sb3_uwsn.policies.masks import best_valid
from sb3_uwsn.subsets import NO_ITEM, MemberListSpace, Subsets, SubsetSpace

FORMAT_VERSION = 1
NO_GOALS = "a policy of traffic cannot be exported, since its search is no graph: run it in an OnlineTracker"
OPSET = 18
METADATA_KEY = "sb3_uwsn"


class _Normalize(th.nn.Module):
    """``VecNormalize``: clip((x - mean) / sqrt(variance + epsilon), -limit, limit).

    It works in float64, as SB3 does. A column that hardly varies has a tiny deviation, which would magnify rounding.
    """

    mean: th.Tensor
    deviation: th.Tensor

    def __init__(self, normalization: Normalization) -> None:
        super().__init__()
        self.register_buffer("mean", th.tensor(normalization.mean, dtype=th.float64))
        self.register_buffer("deviation", th.tensor(normalization.deviation, dtype=th.float64))
        self.limit = normalization.limit

    def forward(self, observation: th.Tensor) -> th.Tensor:
        return ((observation.double() - self.mean) / self.deviation).float().clamp(-self.limit, self.limit)


class _Decision(th.nn.Module):
    """The graph for numbered actions. Where the valid ones do not follow from the observation, they are an input."""

    table: th.Tensor | None

    def __init__(self, policy: D3QNPolicy, normalization: Normalization | None) -> None:
        super().__init__()
        self.normalize = th.nn.Identity() if normalization is None else _Normalize(normalization).to(policy.device)
        self.q_net = policy.q_net
        self.mask = policy.observed_mask
        space = policy.action_space
        self.register_buffer("table", th.tensor(space.table) if isinstance(space, SubsetSpace) else None)

    def forward(self, observation: th.Tensor, allowed: th.Tensor | None = None) -> tuple[th.Tensor, ...]:
        values = self.q_net(self.normalize(observation))
        valid = allowed if self.mask is None else self.mask(observation)
        action = best_valid(values, valid)
        places = () if self.table is None else (self.table[action],)
        return action, values, *places, *(() if self.mask is None else (valid,))


class _ListedDecision(th.nn.Module):
    """The graph for actions that are lists: of a subset's members, which it searches for, or of branches' choices."""

    def __init__(self, policy: D3QNPolicy, normalization: Normalization | None) -> None:
        super().__init__()
        self.normalize = th.nn.Identity() if normalization is None else _Normalize(normalization).to(policy.device)
        self.q_net = policy.q_net
        self.actions = policy.actions

    def forward(self, observation: th.Tensor, allowed: th.Tensor | None = None) -> tuple[th.Tensor, ...]:
        valid = self.actions.valid(observation, allowed)
        action, values = self.actions.best(self.q_net, self.normalize(observation), valid)
        space = self.actions.space
        places = (th.where(action == space.n_items, NO_ITEM, action),) if isinstance(space, MemberListSpace) else ()
        return action, values.mean(1), *places, *((valid,) if allowed is None else ())


class _AgentDecision(th.nn.Module):
    """The graph for one agent of a team, such as a node of the watch."""

    def __init__(self, policy: D3QNPolicy, normalization: None) -> None:
        super().__init__()
        self.q_net: Any = policy.q_net

    def forward(self, row: th.Tensor) -> tuple[th.Tensor, ...]:
        values = self.q_net(row)
        valid = self.q_net.mask(row)
        return self.q_net.choose(row, values, valid), values, valid


def export_onnx(
    policy: D3QNPER | D3QNPolicy, path: str | Path, normalization: Normalization | VecNormalize | None = None
) -> dict[str, Any]:
    """Write a policy for any batch size, and return the description that the file holds in its metadata.

    A team's policy is written for one agent, whose row is then the observation.

    :param policy: A model, or a policy from ``model.policy`` or ``load_policy``. Its observations must be flat. The
        ``VecNormalize`` statistics that it was trained under go into the graph.
    :param path: The ``.onnx`` file.
    :param normalization: The statistics that it was trained under, if it does not have them.
    """
    require("onnx", "onnx", "onnxscript")
    if isinstance(policy, D3QNPER):
        normalization = normalization or policy.get_vec_normalize_env()
        policy = policy.policy
    if not isinstance(policy, D3QNPolicy):
        raise InputError(f"only D3QNPER's models and policies can be exported, not a {type(policy).__name__}")
    if isinstance(policy.q_net, GoalQNetwork):
        raise InputError(NO_GOALS)
    space = policy.observation_space
    if not (isinstance(space, spaces.Box) and len(space.shape) == 1):
        raise InputError(f"only a policy with flat observations can be exported, and this one has {space}")
    if isinstance(normalization, VecNormalize):
        normalization = read_statistics(describe_statistics(normalization))
    elif normalization is None:
        normalization = read_statistics(policy.normalization)
    if normalization is not None and normalization.mean.shape != space.shape:
        raise InputError(
            f"the VecNormalize statistics have the shape {normalization.mean.shape}, but the policy takes {space.shape}"
        )
    description = describe(policy, normalization)
    example = [th.zeros(2, description["inputs"]["observation"]["shape"][1], device=policy.device)]
    if policy.observed_mask is None:
        example.append(th.ones(2, policy.actions.mask_width, dtype=th.bool, device=policy.device))

    decision: Any = _Decision if isinstance(policy.action_space, spaces.Discrete) else _ListedDecision
    if isinstance(policy.actions, TeamActions):
        decision = _AgentDecision
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists the optional libraries that are absent
    with warnings.catch_warnings(action="ignore"):  # the exporter's own deprecations
        program: Any = th.onnx.export(
            decision(policy, normalization).eval(),
            tuple(example),
            input_names=list(description["inputs"]),
            output_names=list(description["outputs"]),
            dynamic_shapes=[{0: th.export.Dim("batch")}] * len(example),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with the exporting machine's paths
    model.metadata_props.add(key=METADATA_KEY, value=json.dumps(description))
    with atomic_write(path) as file:
        file.write(model.SerializeToString())
    return description


def describe(policy: D3QNPolicy, normalization: Normalization | None = None) -> dict[str, Any]:
    """The inputs and outputs of a policy's graph, in order. It has ``normalization`` only if the graph applies one."""

    def tensor(kind: str, meaning: str, *shape: int) -> dict[str, Any]:
        return {"type": kind, "shape": ["batch", *shape], "meaning": meaning}

    actions = policy.action_space
    (n_columns,) = policy.observation_space.shape or ()
    is_team = isinstance(policy.actions, TeamActions)
    n_columns = actions.n_inputs if is_team else n_columns
    columns, meanings = describe_columns(actions, n_columns)
    inputs = {"observation": tensor("float32", "the environment's observation", n_columns) | {"columns": columns}}
    n_choices = policy.actions.mask_width
    if is_team:
        n_choices = actions.n_choices
        inputs["observation"]["meaning"] = "one agent's row of the environment's observation"
        outputs = {
            "action": tensor(
                "int64", "its choice; in the watch, twice its sleep's place in watch.sleeps, +1 to report"
            ),
            "q_values": tensor("float32", "every choice's value, valid or not", n_choices),
        }
    elif isinstance(actions, spaces.Discrete):
        outputs = {
            "action": tensor("int64", "the valid action of highest value"),
            "q_values": tensor("float32", "every action's value, valid or not", n_choices),
        }
    else:
        outputs = {
            "action": tensor("int64", "the best valid action that was found", *actions.shape),
            "q_value": tensor("float32", "its value"),
        }
    if isinstance(actions, Subsets):
        meaning = "the action's places in the candidate list, loudest first; -1 and empty places wake nobody"
        outputs["places"] = tensor("int64", meaning, actions.max_size)
    (inputs if policy.observed_mask is None else outputs)["mask"] = tensor("bool", "the valid actions", n_choices)
    description = {"format_version": FORMAT_VERSION, "inputs": inputs, "outputs": outputs, "column_meanings": meanings}
    if normalization is not None:
        description["normalization"] = "the graph applies the VecNormalize statistics itself: give it raw observations"
    return description
