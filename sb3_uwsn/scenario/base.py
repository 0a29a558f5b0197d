"""The base of all settings: frozen, with no unknown keys, and with errors that name the key and the fix."""

from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator


class ScenarioError(ValueError):
    """A setting or an input file is wrong. The message names the cause."""


class Settings(BaseModel):
    """A frozen group of settings."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise ScenarioError("; ".join(_describe(problem) for problem in error.errors())) from None

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                close = get_close_matches(str(key).lower(), cls.model_fields, n=1)
                fix = f"did you mean {close[0]!r}?" if close else f"the settings are {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown setting {key!r}: {fix}")
        return values


def _describe(problem: Any) -> str:
    key = ".".join(str(part) for part in problem["loc"] if not any(mark in str(part) for mark in "[-"))
    if problem["type"] == "value_error":
        message = str(problem["ctx"]["error"])
    elif problem["type"] == "missing":
        message = "this setting is required"
    else:
        message = f"{problem['msg'].replace('Input should', 'should')}, got {problem['input']!r:.60}"
    return f"{key}: {message}" if key else message
