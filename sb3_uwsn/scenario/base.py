"""The base of all settings: frozen, with no unknown keys, and with errors that name the key and the fix."""

import re
from difflib import get_close_matches
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from sb3_uwsn.errors import ScenarioError

_EXPECTED = {
    "model_type": "should be a group of settings, as {key: value}",
    "path_type": "should be the path of one file",
    "float_parsing": "should be a plain number with no unit or comma, as 1500 or 0.05",
    "int_parsing": "should be a whole number with no unit or comma",
    "int_from_float": "should be a whole number",
}
"""Plain words for those of pydantic's errors that speak of Python."""


class Settings(BaseModel):
    """A frozen group of settings."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, ser_json_inf_nan="constants")

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise ScenarioError("; ".join(dict.fromkeys(map(_describe, error.errors())))) from None

    @model_validator(mode="before")
    @classmethod
    def _check_keys_and_spell_choices(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        fields = cls.model_fields
        for key in values:
            if key not in fields:
                raise ValueError(f"unknown setting {key!r}: {cls._advice(str(key))}")
        return values | {
            key: spelt(value)
            for key, value in values.items()
            if isinstance(value, str) and spelt(value) in _choices(fields[key].annotation)
        }

    @classmethod
    def groups(cls) -> dict[str, type["Settings"]]:
        """The settings that are themselves groups of settings."""
        return {key: type(each.default) for key, each in cls.model_fields.items() if isinstance(each.default, Settings)}

    @classmethod
    def _advice(cls, key: str) -> str:
        name = spelt(key).rpartition(".")[2]
        homes = [group for group, kind in cls.groups().items() if name in kind.model_fields]
        if homes and name not in cls.model_fields:
            return "it belongs in a group, as " + " or ".join(f"{group}: {{{name}: ...}}" for group in homes)
        close = get_close_matches(spelt(key), cls.model_fields, n=1)
        return f"did you mean {close[0]!r}?" if close else f"the settings are {', '.join(cls.model_fields)}"


def spelt(word: str) -> str:
    """A key or a choice in the settings' own spelling: ``First death`` is ``first_death``."""
    return re.sub(r"[-\s]+", "_", word.strip().lower())


def _choices(annotation: Any) -> tuple[Any, ...]:
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    return tuple(choice for part in get_args(annotation) for choice in _choices(part))


def _describe(problem: Any) -> str:
    key = ".".join(part for part in problem["loc"] if isinstance(part, str) and not any(mark in part for mark in "[-"))
    if problem["type"] == "value_error":
        message = str(problem["ctx"]["error"])
    elif problem["type"] == "missing":
        message = "this setting is required"
    else:
        expected = _EXPECTED.get(problem["type"], problem["msg"].replace("Input should", "should"))
        message = f"{expected}, got {problem['input']!r:.60}"
    return f"{key}: {message}" if key else message
