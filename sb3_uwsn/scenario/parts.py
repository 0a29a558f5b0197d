"""The settings that name a user's models, and those that let the network's beliefs differ from the world."""

import json
from os import PathLike, fspath
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, PlainSerializer

from sb3_uwsn.scenario.base import Settings

CLASS = "class"
CODE = "code_digest"
"""The keys of a part's settings that are not its parameters. The digest tells apart versions of a class in memory."""

ASSUMABLE = ("target", "sea", "sensor", "faults", "models")


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, PathLike):
        return fspath(value)
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", exclude_unset=True)
    raise ValueError(f"expected numbers or arrays of them, got {value!r:.60}")


class Frozen(str):
    """A mapping as JSON text, which keeps the settings that hold it frozen and hashable."""

    @classmethod
    def of(cls, values: dict[str, Any]) -> "Frozen":
        return cls(json.dumps(values, default=_plain, sort_keys=True))

    @property
    def values(self) -> dict[str, Any]:
        return json.loads(self)


def part_settings(part: Any) -> dict[str, Any] | None:
    """The settings of a part that is given as an object, as a class, as a class's name, or as settings."""
    if part is None:
        return None
    if isinstance(part, str):
        return part.values if isinstance(part, Frozen) else {CLASS: part}
    if isinstance(part, dict):
        if not isinstance(part.get(CLASS), str):
            raise ValueError(f"name the class, as in {{{CLASS}: my_models.py:Zigzag, period: 10}}")
        return part

    from sb3_uwsn.models.freezing import freeze, is_part  # Numba is slow to import

    kind = part if isinstance(part, type) else type(part)
    if not is_part(kind):
        raise ValueError(
            f"{kind.__name__} should be a NamedTuple with methods, as in class {kind.__name__}(NamedTuple)"
        )
    parameters = {} if part is kind else part._asdict()
    return {CLASS: f"{kind.__module__}:{kind.__qualname__}", CODE: freeze(kind), **parameters}


def _freeze_part(part: Any) -> Frozen | None:
    return None if (settings := part_settings(part)) is None else Frozen.of(settings)


def _assumed_part(part: Any) -> dict[str, Any] | None:
    """Parameters without a class are changes to the world's own part."""
    return part if isinstance(part, dict) and CLASS not in part else part_settings(part)


def _freeze_assumptions(groups: Any) -> Frozen:
    groups = groups.values if isinstance(groups, Frozen) else groups
    if not isinstance(groups, dict) or not all(isinstance(group, dict | BaseModel) for group in groups.values()):
        raise ValueError("should hold groups of settings, as {target: {process_noise: 1}}")
    if others := [name for name in groups if name not in ASSUMABLE]:
        raise ValueError(f"the network cannot be wrong about {others[0]}, only about {', '.join(ASSUMABLE)}")
    if isinstance(groups.get("models"), dict):
        groups = groups | {"models": {slot: _assumed_part(part) for slot, part in groups["models"].items()}}
        if "energy" in groups["models"]:
            raise ValueError("the network knows its own batteries, so it cannot assume another energy model")
    return Frozen.of(groups)


def _thaw(text: str | None) -> dict[str, Any] | None:
    return None if text is None else json.loads(text)


Part = Annotated[Any, BeforeValidator(_freeze_part), PlainSerializer(_thaw)]
Assumptions = Annotated[Any, BeforeValidator(_freeze_assumptions), PlainSerializer(_thaw)]


class Models(Settings):
    """Your own models, in place of the built-in ones that the other settings describe.

    Each is an object, or its import path and parameters: ``motion: {class: my_models.py:Zigzag, period: 10}``.
    """

    motion: Part = None
    """How the target moves."""
    sensor: Part = None
    """What a woken node measures, and how well."""
    propagation: Part = None
    """The transmission loss. Two ship: ``{class: table, path: FILE}`` and
    ``{class: transition, transition_range: METRES}``."""
    energy: Part = None
    """What a packet costs."""
