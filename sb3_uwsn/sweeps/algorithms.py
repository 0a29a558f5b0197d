"""The algorithms that a sweep can train, and the hyperparameters that each starts from."""

import ast
from functools import partial
from pkgutil import resolve_name
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm

from sb3_uwsn.errors import InputError
from sb3_uwsn.integrations.zoo_entries import (
    ALGORITHMS,
    algorithm_class,
    hyperparameter_names,
    shipped_entry,
    with_numbers,
)
from sb3_uwsn.integrations.zoo_trust import import_part, with_colon
from sb3_uwsn.sweeps.inputs import Inputs

BY_NAME = ALGORITHMS | {
    "a2c": "stable_baselines3:A2C",
    "ppo": "stable_baselines3:PPO",
    "trpo": "sb3_contrib:TRPO",
    "ars": "sb3_contrib:ARS",
    "recurrent_ppo": "sb3_contrib:RecurrentPPO",
    "ppo_lstm": "sb3_contrib:RecurrentPPO",  # the zoo's name
}
"""Every algorithm of SB3 and sb3-contrib that takes discrete actions."""

DEFAULT_TIMESTEPS = 200_000
"""For an algorithm that has no config here. It is the budget of DQN's."""

_COUNTS = ("n_timesteps", "n_envs")


def take_in(text: str, inputs: Inputs) -> tuple[str, Any]:
    """What the cells call an algorithm that a sweep file names, and its class."""
    if "." in text or ":" in text:
        return inputs.code(with_colon(text), partial(find_algorithm, trust=inputs.trust))
    name = _known_name(text)
    return name, find_algorithm(name, inputs.trust)


def _known_name(name: str) -> str:
    """One of ``BY_NAME``, however its words are joined: ``MaskablePPO`` is ``maskable_ppo``."""
    letters = "".join(filter(str.isalnum, name.lower()))
    for known in BY_NAME:
        if known.replace("_", "") == letters:
            return known
    raise InputError(
        f"unknown algorithm {name!r}: those for discrete actions are {', '.join(BY_NAME)}. Give any other by its "
        "import path, such as my_file.py:MyAlgorithm"
    )


def find_algorithm(path: str, trust: bool) -> Any:
    """The class behind one of ``BY_NAME`` or an import path. Without trust it is SB3's, ours or the user's own."""
    if path in BY_NAME:
        return resolve_name(BY_NAME[path])
    try:
        found = import_part(path, BaseAlgorithm, trust)
    except InputError as error:
        if trust or error.__context__:
            raise
        raise InputError(f"{error}. An algorithm from another library needs --trust") from None
    if not (isinstance(found, type) and issubclass(found, BaseAlgorithm)):
        raise InputError(f"{path} is no SB3 algorithm: it should be a subclass of BaseAlgorithm")
    return found


def hyperparameters(algorithm: Any, env_id: str, config: str | None, changes: dict[str, Any]) -> dict[str, Any]:
    """The user's changes, over the shipped config of the algorithm or of its nearest base class that has one.

    :param config: The id whose entry in that config to take, if not ``env_id``.
    """
    defaults = _shipped(algorithm, config or env_id)
    if config and not defaults:
        raise InputError(f"config: {algorithm.__name__} has no entry for {config}")
    first_policy = next((name for name in algorithm.policy_aliases if name.startswith("Mlp")), "MlpPolicy")
    values = {"policy": first_policy, "n_timesteps": DEFAULT_TIMESTEPS, "n_envs": 1} | defaults | changes
    if not isinstance(changes.get("policy_kwargs", {}), dict):
        raise InputError("policy_kwargs: give a mapping, such as {net_arch: [64, 64]}")
    if "policy_kwargs" in values:
        values["policy_kwargs"] = defaults.get("policy_kwargs", {}) | changes.get("policy_kwargs", {})
    values = with_numbers(values)
    for name in _COUNTS:
        if type(count := values[name]) not in (int, float) or count < 1 or count % 1:
            raise InputError(f"{name}: should be a whole number, at least 1; got {count!r}")
        values[name] = int(count)
    return values


def _shipped(algorithm: Any, env_id: str) -> dict[str, Any]:
    """What the algorithm takes of the nearest shipped entry, so that a subclass starts level with its base."""
    names = {algorithm_class(name): name for name in ALGORITHMS}
    nearest = next((names[base] for base in algorithm.__mro__ if base in names), None)
    entry = (nearest and shipped_entry(nearest, env_id)) or {}
    if isinstance(text := entry.get("policy_kwargs"), str):  # "dict(name=value)"
        call: Any = ast.parse(text, mode="eval").body
        entry["policy_kwargs"] = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    taken = {*hyperparameter_names(algorithm), *_COUNTS}
    return {name: value for name, value in entry.items() if name in taken}
