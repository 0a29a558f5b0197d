"""The algorithms that have configs here, and the entries of those configs. Reading them needs no RL Zoo."""

import inspect
import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from sb3_uwsn.errors import InputError
from sb3_uwsn.scenario.yaml_files import read_yaml

CONFIGS = Path(__file__).parent.parent / "zoo_configs"

ALGORITHMS = {
    "d3qn_per": "sb3_uwsn.d3qn_per:D3QNPER",
    "dqn": "stable_baselines3:DQN",
    "qrdqn": "sb3_contrib:QRDQN",
    "maskable_ppo": "sb3_contrib:MaskablePPO",
}

_SET_BY_THE_RUN = {"self", "env", "seed", "verbose", "device", "tensorboard_log", "_init_setup_model"}
_EXPONENT_FORM = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d{1,2}")


def algorithm_class(name: str) -> Any:
    """The class behind one of ``ALGORITHMS``."""
    return resolve_name(ALGORITHMS[name])


def shipped_entry(algorithm: str, env_id: str) -> dict[str, Any] | None:
    """This package's hyperparameters for an algorithm on an environment, if it has any."""
    config = CONFIGS / f"{algorithm}.yml"
    return read_yaml(config).get(env_id) if config.is_file() else None


def with_numbers(value: Any) -> Any:
    """The value with each text such as ``1e-4``, which YAML does not read as a number, made one."""
    if isinstance(value, dict):
        return {key: with_numbers(item) for key, item in value.items()}
    if isinstance(value, str) and _EXPONENT_FORM.fullmatch(value):
        number = float(value)
        return int(number) if number.is_integer() else number
    return value


def linear_start(name: str, schedule: str) -> float:
    """The first value of a schedule that falls linearly to zero, which the zoo writes as ``lin_1e-3``."""
    try:
        return float(schedule.partition("_")[2])
    except ValueError:
        raise InputError(f"{name}: expected a number, or a schedule such as lin_1e-3; got {schedule!r:.60}") from None


def hyperparameter_names(algorithm: type) -> set[str]:
    """What an algorithm's constructor takes. One with ``**kwargs`` also takes what its base class does."""
    names = set()
    for constructor in (vars(base)["__init__"] for base in algorithm.__mro__[:-1] if "__init__" in vars(base)):
        parameters = inspect.signature(constructor).parameters.values()
        names |= {each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}
        if not any(each.kind is each.VAR_KEYWORD for each in parameters):
            break
    return names - _SET_BY_THE_RUN


def check_names(algorithm: type, names: Iterable[str]) -> None:
    """Refuse a hyperparameter that the algorithm does not take."""
    known = sorted(hyperparameter_names(algorithm))
    for name in names:
        if name not in known:
            close = get_close_matches(str(name), known, n=1)
            fix = f"did you mean {close[0]!r}?" if close else f"it takes {', '.join(known)}"
            raise InputError(f"{algorithm.__name__} has no hyperparameter {name!r}: {fix}")


def check_policy(algorithm: Any, policy: Any) -> None:
    """Refuse the name of a policy that the algorithm does not have."""
    if not isinstance(policy, type) and str(policy) not in algorithm.policy_aliases:
        raise InputError(f"{algorithm.__name__} has no policy {policy!r}: it has {', '.join(algorithm.policy_aliases)}")
