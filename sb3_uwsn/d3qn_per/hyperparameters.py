"""Which value each hyperparameter takes: the explicit one, else the environment's, else the default."""

import inspect
from math import gcd
from typing import Any

from stable_baselines3 import DQN
from stable_baselines3.common.vec_env import VecEnv

from sb3_uwsn.d3qn_per.vec_envs import env_attribute, reports_attributes
from sb3_uwsn.errors import InputError

_NOT_TUNED = {"policy", "env", "stats_window_size", "tensorboard_log", "verbose", "seed", "device", "_init_setup_model"}
_FOR_COPIES = "recommended_hyperparameters_for"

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


def resolve(arguments: dict[str, Any], env: VecEnv | None) -> dict[str, Any]:
    """A value for each key of ``DEFAULTS``.

    :param arguments: The constructor's arguments, in which None means unset
    :param env: Its ``recommended_hyperparameters``, if it has them, are meant for a single environment. Its method
        ``recommended_hyperparameters_for(n_envs)``, if it has that, replaces them.
    """
    explicit = {name: arguments[name] for name in DEFAULTS if arguments[name] is not None}
    fitted = _recommended_for_copies(env)
    recommended = (env_attribute(env, "recommended_hyperparameters") or {}) if fitted is None else fitted
    if unknown := sorted(set(recommended) - set(DEFAULTS)):
        raise InputError(f"The environment recommends {unknown}, which are not hyperparameters of D3QNPER.")
    values = DEFAULTS | recommended | explicit
    for name in ("policy_kwargs", "replay_buffer_kwargs"):
        values[name] = {**(recommended.get(name) or {}), **explicit.get(name, {})}
    if "dueling" not in explicit:
        values["dueling"] = values["policy_kwargs"].get("dueling", values["dueling"])
    values["policy_kwargs"].pop("dueling", None)
    if env is not None and fitted is None and ({"train_freq", "gradient_steps"} & set(recommended)) - set(explicit):
        values |= _keep_updates_per_transition(values["train_freq"], values["gradient_steps"], env.num_envs, explicit)
    return values


def _recommended_for_copies(env: VecEnv | None) -> dict[str, Any] | None:
    """What the environment recommends for its number of copies, if it has a method for that."""
    if env is None or not reports_attributes(env) or not env.has_attr(_FOR_COPIES):
        return None
    # Called where the copy lives: fetching a bound method from another process would pickle the environment.
    return env.env_method(_FOR_COPIES, env.num_envs, indices=[0])[0]


def _keep_updates_per_transition(
    train_freq: int | tuple[int, str], gradient_steps: int, n_envs: int, explicit: dict[str, Any]
) -> dict[str, int]:
    """A step of n environments gives n transitions, so train more often, and then longer."""
    steps, unit = (train_freq, "step") if isinstance(train_freq, int) else train_freq
    if unit != "step" or gradient_steps < 0:
        return {}
    if "gradient_steps" in explicit:
        return {"train_freq": max(round(steps / n_envs), 1)}
    if "train_freq" in explicit:
        return {"gradient_steps": gradient_steps * n_envs}
    common = gcd(steps, n_envs)
    return {"train_freq": steps // common, "gradient_steps": gradient_steps * n_envs // common}
