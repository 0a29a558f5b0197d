"""What a config or a run's folder may make the zoo do, unless the user trusts it.

The zoo passes some of a config's texts to ``eval``, and imports and calls the classes that others name. Without trust
a text must be plain data, and a class must be of the kind that its place asks for, from SB3's family of packages or
from the user's own code. Each is checked before the zoo sees it. Nothing here needs RL Zoo.
"""

import ast
import re
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import gymnasium as gym
import yaml
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecEnv

from sb3_uwsn.errors import InputError
from sb3_uwsn.import_paths import import_object
from sb3_uwsn.scenario.yaml_files import parse_yaml

_FAMILY = re.compile(
    r"""( (stable_baselines3 | sb3_contrib) (\.[a-z]\w*)*
        | gymnasium (\.wrappers (\.[a-z]\w*)*)?
        | sb3_uwsn\.policies
        | rl_zoo3\.(wrappers | callbacks)
        | sb3_uwsn (\.d3qn_per (\.[a-z]\w*)*)?
        ) : [A-Za-z]\w*""",
    re.VERBOSE,
)
"""Import paths into the modules that hold algorithms, policies, wrappers and callbacks. Importing them does nothing."""

_EVALUATED = ("normalize", "policy_kwargs", "replay_buffer_class", "replay_buffer_kwargs", "monitor_kwargs")
_CALLED = {"env_wrapper": gym.Wrapper, "vec_env_wrapper": VecEnv, "callback": BaseCallback}
_KNOWN_CLASS = re.compile(r"((th\.)?nn|th\.optim)\.[A-Z]\w*|RMSpropTFLike|HerReplayBuffer")
_PLAIN_SYNTAX = (ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.keyword, ast.Load, ast.UnaryOp, ast.BinOp)
_ARITHMETIC = (ast.UAdd, ast.USub, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv)
_TAGS_OF_DATA = re.compile(rb"!!python/(tuple|object/apply:collections\.OrderedDict|name:torch\.[\w.]+)(?=\s)")
"""What the zoo writes for tuples, ordered dicts and layers. A run is watched as well without these tags."""


def untrusted(reason: str) -> InputError:
    """The refusal of a file that could run any code."""
    return InputError(f"{reason}. If you trust the file, add --trust, or trust=True in Python")


def import_part(path: str, base: type, trust: bool = False) -> Any:
    """A subclass of ``base`` from SB3's family of packages, or anything of the user's own.

    :param path: ``module:name``, ``module.name`` or ``file.py:name``.
    :param trust: Whether the subclass may come from any other package too.
    """
    path = with_colon(path)
    if ".py:" in path or not (trust or _FAMILY.fullmatch(path)):
        return import_object(path)
    try:
        found = resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise InputError(f"cannot import {path}: {error}") from None
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{path} is no {base.__name__}")
    return found


def with_colon(path: str) -> str:
    """An import path as ``module:name``. The zoo writes ``module.name``."""
    return path if ":" in path else ":".join(path.rsplit(".", 1))


def check_entry(entry: dict[str, Any], source: str | Path) -> None:
    """Refuse a config's entry that would have the zoo run other code than SB3's parts and the user's own."""
    for key, value in entry.items():
        if key in _EVALUATED and isinstance(value, str) and not _is_data(_parse(value, f"{source}: {key}")):
            raise untrusted(f"{source}: {key} holds Python code that is more than plain values: {value!r:.80}")
        try:
            if key == "policy" and "." in str(value):
                import_part(str(value), BasePolicy)
            if key in _CALLED:
                for path in _named_classes(value):
                    import_part(path, _CALLED[key])
        except InputError as error:
            raise untrusted(f"{source}: {key}: {error}") from None


def _parse(text: str, place: str) -> ast.AST:
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # the last two are for deep nesting
        raise InputError(f'{place}: expected Python such as "dict(net_arch=[64, 64])", got {text!r:.80}') from None


def _is_data(expression: ast.AST) -> bool:
    """Whether it holds only literals, arithmetic, ``dict(...)`` and the names of layers and optimisers."""
    waiting = [expression]
    while waiting:
        match node := waiting.pop():
            case ast.Call(func=ast.Name(id="dict"), args=[]):
                waiting += node.keywords
            case ast.Name() | ast.Attribute() if _KNOWN_CLASS.fullmatch(ast.unparse(node)):
                pass
            case _ if isinstance(node, _PLAIN_SYNTAX + _ARITHMETIC):
                waiting += ast.iter_child_nodes(node)
            case _:
                return False
    return True


def _named_classes(value: Any) -> list[str]:
    """The import paths in a wrapper's or a callback's key: one or a list, each bare or as ``{path: arguments}``."""
    items = value if isinstance(value, list) else [] if value is None else [value]
    return [str(path) for item in items for path in (item if isinstance(item, dict) else [item])]


def read_run_file(file: Path, trust: bool) -> dict[str, Any]:
    """The ``config.yml`` or ``args.yml`` of a run, which is empty if there is none."""
    if not file.is_file():
        return {}
    try:
        if trust:
            return dict(yaml.load(file.read_bytes(), yaml.UnsafeLoader))
        values = parse_yaml(_TAGS_OF_DATA.sub(b"", file.read_bytes()))
        return dict(*values) if isinstance(values, list) else dict(values)  # an OrderedDict is a list of its arguments
    except (yaml.YAMLError, TypeError, ValueError) as error:
        if not trust and "python/" in str(error):
            raise untrusted(f"{file} holds Python objects, and making them runs code") from None
        raise InputError(f"{file} is damaged: {' '.join(str(error).split()):.200}") from None
