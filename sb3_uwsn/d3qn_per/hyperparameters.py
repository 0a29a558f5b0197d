"""Which value each hyperparameter takes: the explicit one, else the environment's, else a default.

There are two sets of defaults. ``VECTOR_DEFAULTS`` work untuned on vector observations, and ``DEFAULTS`` are DQN's.
"""

import inspect
from collections.abc import Iterable
from functools import partial
from math import gcd
from typing import Any

from gymnasium import spaces
from stable_baselines3 import DQN, dqn
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from stable_baselines3.common.type_aliases import TrainFrequencyUnit
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv

from sb3_uwsn.d3qn_per.buffers import UniformReplayBuffer
from sb3_uwsn.d3qn_per.policies import MlpPolicy, MultiInputPolicy
from sb3_uwsn.d3qn_per.vec_envs import env_attribute, reports_attributes
from sb3_uwsn.errors import InputError

_NOT_TUNED = {"policy", "env", "stats_window_size", "tensorboard_log", "verbose", "seed", "device", "_init_setup_model"}
_FOR_COPIES = "recommended_hyperparameters_for"
_MLP_POLICIES = ("MlpPolicy", "MultiInputPolicy", MlpPolicy, MultiInputPolicy, dqn.MlpPolicy, dqn.MultiInputPolicy)
_FLATTENING_EXTRACTORS = (FlattenExtractor, CombinedExtractor)

DQN_DEFAULTS = {
    name: parameter.default for name, parameter in inspect.signature(DQN).parameters.items() if name not in _NOT_TUNED
}
DEFAULTS: dict[str, Any] = {
    **DQN_DEFAULTS,
    "dueling": True,
    "double_q": True,
    "prioritized": None,  # true, unless a replay_buffer_class without priorities is given
    "loss": "huber",
    "per_alpha": 0.6,
    "per_beta": 0.4,
}

# What changes for vector observations and one environment. docs/defaults.md has the reason for each value.
VECTOR_DEFAULTS: dict[str, Any] = {
    # It ends above zero, because a run of many short calls to `learn` spends most of its time near the end.
    "learning_rate": LinearSchedule(start=6e-3, end=5e-4, end_fraction=1.0),
    "policy_kwargs": {"layer_norm": True},  # which the high rate and the fresh target need
    "target_update_interval": 32,
    "loss": "mse",
    "n_steps": 4,
    "gamma": 0.995,
    "buffer_size": 50_000,
    "batch_size": 64,
    "train_freq": 8,
    "exploration_fraction": 0.02,
}
_TRANSITIONS_PER_UPDATE = VECTOR_DEFAULTS["train_freq"]


def resolve(arguments: dict[str, Any], env: VecEnv | None) -> dict[str, Any]:
    """A value for each key of ``DEFAULTS``.

    :param arguments: The constructor's arguments, in which None means unset
    :param env: It may recommend values, which are laid over DQN's defaults
    """
    explicit = {name: arguments[name] for name in DEFAULTS if arguments[name] is not None}
    recipe = {} if env is None else _recommended(env, explicit)
    if env is not None and not recipe and _takes_vector_defaults(arguments, explicit, env.observation_space):
        recipe = _vector_defaults(env.num_envs, explicit)
    values = DEFAULTS | recipe | explicit
    for name in ("policy_kwargs", "replay_buffer_kwargs"):
        values[name] = {**(recipe.get(name) or {}), **explicit.get(name, {})}
    if "dueling" not in explicit:
        values["dueling"] = values["policy_kwargs"].get("dueling", values["dueling"])
    values["policy_kwargs"].pop("dueling", None)
    return values


def _recommended(env: VecEnv, explicit: dict[str, Any]) -> dict[str, Any]:
    """What the environment recommends for its number of copies, which may be nothing."""
    recommended = dict(env_attribute(env, "recommended_hyperparameters") or {})
    # Called where the copy lives: fetching a bound method from another process would pickle the environment.
    ask = partial(env.env_method, _FOR_COPIES, indices=[0])
    # A dict that a user or a wrapper has changed says more than the method beneath it.
    if reports_attributes(env) and env.has_attr(_FOR_COPIES) and (not recommended or recommended == ask(1, {})[0]):
        recommended = ask(env.num_envs, explicit.get("policy_kwargs", {}))[0]
    elif ({"train_freq", "gradient_steps"} & set(recommended)) - set(explicit):
        values = DEFAULTS | recommended | explicit
        recommended |= _scale_updates(values["train_freq"], values["gradient_steps"], env.num_envs, explicit)
    if unknown := sorted(set(recommended) - set(DEFAULTS)):
        raise InputError(f"The environment recommends {unknown}, which are not hyperparameters of D3QNPER.")
    return recommended


def _takes_vector_defaults(arguments: dict[str, Any], explicit: dict[str, Any], observations: spaces.Space) -> bool:
    """Whether this is a new, untuned model of the kind that ``VECTOR_DEFAULTS`` were found on: our MLP on vectors."""
    # SB3's `load` builds this shell, and a value that it cannot read from the file keeps the shell's.
    is_for_loading = not arguments["_init_setup_model"] and isinstance(arguments["policy"], type) and not explicit
    # Every tuned recipe for DQN sets these two, and counts on DQN's defaults for what it leaves out.
    is_tuned = {"learning_rate", "target_update_interval"} <= set(explicit)
    extractor = explicit.get("policy_kwargs", {}).get("features_extractor_class", FlattenExtractor)
    is_our_mlp = arguments["policy"] in _MLP_POLICIES and extractor in _FLATTENING_EXTRACTORS
    return is_our_mlp and not (is_for_loading or is_tuned or _has_image(observations))


def _has_image(space: spaces.Space) -> bool:
    """Whether any part has three axes or more. SB3's own test would miss an image that is already scaled to floats."""
    if isinstance(space, spaces.Dict):
        return any(_has_image(part) for part in space.values())
    return len(space.shape or ()) >= 3


def _vector_defaults(n_envs: int, explicit: dict[str, Any]) -> dict[str, Any]:
    """``VECTOR_DEFAULTS``, fitted to the number of environments and to the values that the user has set."""
    values = VECTOR_DEFAULTS | _vector_updates(n_envs, explicit)
    if explicit.get("tau", 1.0) < 1.0:  # a soft update is meant to follow each gradient step
        values["target_update_interval"] = _TRANSITIONS_PER_UPDATE
    # The target cannot be updated more often than once in a step of all environments.
    values["target_update_interval"] = max(values["target_update_interval"], n_envs)
    if not issubclass(explicit.get("replay_buffer_class", UniformReplayBuffer), UniformReplayBuffer):
        # SB3 passes neither of these to a buffer class, so one that sums rewards discounts them as DQN does.
        values["n_steps"] = DEFAULTS["n_steps"]
        values["gamma"] = DEFAULTS["gamma"]
    return values


def _vector_updates(n_envs: int, explicit: dict[str, Any]) -> dict[str, int]:
    """The ``train_freq`` and ``gradient_steps`` that keep the default number of updates per transition."""
    if "train_freq" not in explicit:
        return _scale_updates(_TRANSITIONS_PER_UPDATE, explicit.get("gradient_steps", 1), n_envs, explicit)
    steps, unit = _with_unit(explicit["train_freq"])
    if unit != "step":
        return {"gradient_steps": -1}  # one per transition: SB3's only count that follows an episode's length
    return {"gradient_steps": max(round(steps * n_envs / _TRANSITIONS_PER_UPDATE), 1)}


def _scale_updates(
    train_freq: int | tuple[int, str], gradient_steps: int, n_envs: int, fixed: Iterable[str]
) -> dict[str, int]:
    """A step of n environments gives n transitions, so train more often, and then longer.

    :param fixed: The names of the settings that must not change
    """
    steps, unit = _with_unit(train_freq)
    if unit != "step" or gradient_steps < 0:
        return {}
    if "gradient_steps" in fixed:
        return {"train_freq": max(round(steps / n_envs), 1)}
    if "train_freq" in fixed:
        return {"gradient_steps": gradient_steps * n_envs}
    common = gcd(steps, n_envs)
    return {"train_freq": steps // common, "gradient_steps": gradient_steps * n_envs // common}


def _with_unit(train_freq: Any) -> tuple[int, str]:
    """The count and its unit. Like SB3, it takes whatever is not a tuple for a count of steps."""
    steps, unit = train_freq if isinstance(train_freq, tuple) else (train_freq, "step")
    return steps, unit.value if isinstance(unit, TrainFrequencyUnit) else unit  # as in another model's train_freq
