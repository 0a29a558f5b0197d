"""A policy as an ONNX graph that picks among the valid actions."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

import torch as th
from gymnasium import spaces

from sb3_uwsn.d3qn_per.dueling import best_valid
from sb3_uwsn.d3qn_per.policies import D3QNPolicy
from sb3_uwsn.errors import InputError
from sb3_uwsn.extras import require
from sb3_uwsn.files import atomic_write
from sb3_uwsn.integrations.onnx_inputs import describe_columns
from sb3_uwsn.subsets import SubsetSpace

FORMAT_VERSION = 1
OPSET = 18
METADATA_KEY = "sb3_uwsn"


class _Decision(th.nn.Module):
    """The graph. Where the valid actions do not follow from the observation, they are a second input."""

    table: th.Tensor | None

    def __init__(self, policy: D3QNPolicy) -> None:
        super().__init__()
        self.q_net, self.mask, space = policy.q_net, policy.observed_mask, policy.action_space
        self.register_buffer("table", th.tensor(space.table) if isinstance(space, SubsetSpace) else None)

    def forward(self, observation: th.Tensor, allowed: th.Tensor | None = None) -> tuple[th.Tensor, ...]:
        values, valid = self.q_net(observation), allowed if self.mask is None else self.mask(observation)
        action = best_valid(values, valid)
        places = () if self.table is None else (self.table[action],)
        return action, values, *places, *(() if self.mask is None else (valid,))


def export_onnx(policy: D3QNPolicy, path: str | Path) -> dict[str, Any]:
    """Write a policy for any batch size, and return the description that the file holds in its metadata.

    :param policy: ``model.policy``, or one from ``load_policy``. Its observations must be flat.
    :param path: The ``.onnx`` file.
    """
    require("onnx", "onnx", "onnxscript")
    space = policy.observation_space
    if not (isinstance(space, spaces.Box) and len(space.shape) == 1):
        raise InputError(f"only a policy with flat observations can be exported, and this one has {space}")
    description = describe(policy)
    example = [th.zeros(2, *space.shape, device=policy.device)]
    if policy.observed_mask is None:
        example.append(th.ones(2, int(policy.action_space.n), dtype=th.bool, device=policy.device))

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists the optional libraries that are absent
    with warnings.catch_warnings(action="ignore"):  # the exporter's own deprecations
        program: Any = th.onnx.export(
            _Decision(policy).eval(),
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


def describe(policy: D3QNPolicy) -> dict[str, Any]:
    """The inputs and outputs of a policy's graph, in order."""

    def tensor(kind: str, meaning: str, *shape: int) -> dict[str, Any]:
        return {"type": kind, "shape": ["batch", *shape], "meaning": meaning}

    actions, (n_columns,) = policy.action_space, policy.observation_space.shape or ()
    columns, meanings = describe_columns(actions, n_columns)
    inputs = {"observation": tensor("float32", "the environment's observation", n_columns) | {"columns": columns}}
    outputs = {
        "action": tensor("int64", "the valid action of highest value"),
        "q_values": tensor("float32", "every action's value, valid or not", int(actions.n)),
    }
    if isinstance(actions, SubsetSpace):
        meaning = "the action's places in the candidate list, loudest first; -1 and empty places wake nobody"
        outputs["places"] = tensor("int64", meaning, actions.max_size)
    (inputs if policy.observed_mask is None else outputs)["mask"] = tensor("bool", "the valid actions", int(actions.n))
    return {"format_version": FORMAT_VERSION, "inputs": inputs, "outputs": outputs, "column_meanings": meanings}
