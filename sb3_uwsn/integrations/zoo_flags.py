"""Reading the flags that the zoo's scripts share."""

import argparse
from difflib import get_close_matches
from importlib import import_module
from typing import Any

import gymnasium as gym
from rl_zoo3.utils import StoreDict

from sb3_uwsn.errors import InputError
from sb3_uwsn.scenario.presets import DEFAULT_ID

DEFAULT_ALGORITHM = "d3qn_per"


class StoreExpressions(StoreDict):
    """The zoo's ``key:expression`` flags, with a message where the zoo would give a traceback."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        try:
            super().__call__(parser, namespace, values, option_string)
        except (NameError, SyntaxError) as error:
            raise InputError(
                f"{option_string} {' '.join(values)}: expected key:value, where the value is Python. "
                "Text needs quotes of its own, as in \"tracker:'plain'\""
            ) from error


def add_env_flags(parser: argparse.ArgumentParser) -> None:
    """The flags that say which environment to make."""
    parser.add_argument("--env", default=DEFAULT_ID, help="The environment's id")
    parser.add_argument("--gym-packages", nargs="+", default=[], help="Modules that register environments")
    parser.add_argument("--env-kwargs", nargs="+", action=StoreExpressions, default={}, help="key:value, in Python")


def check_env(flags: argparse.Namespace) -> None:
    """Import ``--gym-packages``, and refuse an ``--env`` that is not registered by then."""
    for module in flags.gym_packages:
        try:
            import_module(module)
        except ModuleNotFoundError as error:
            raise InputError(f"--gym-packages {module}: {error}") from None
    if flags.env not in gym.registry:
        close = get_close_matches(flags.env, gym.registry, n=1)
        fix = f"did you mean {close[0]}?" if close else "name the module that registers it with --gym-packages"
        raise InputError(f"unknown environment {flags.env!r}: {fix}")
