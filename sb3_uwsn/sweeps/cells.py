"""A cell of a sweep, and what comes of running it. All are plain data, so they can travel."""

import hashlib
import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sb3_uwsn.sweeps.axes import Variant


@dataclass(frozen=True)
class Cell:
    """One scheduler or algorithm, in one scenario, with one seed.

    :param settings: Everything that decides the result, as JSON values. An input file appears under a name that
        depends on its content.
    :param inputs: For each such name, the user's path.
    :param modules: The top-level names of the user's modules that the cell may import.
    :param trust: Whether a model file may run pickled code.
    """

    scenario: Variant
    entry: Variant
    settings: dict[str, Any]
    inputs: dict[str, str]
    modules: frozenset[str]
    trust: bool

    @property
    def scenario_name(self) -> str:
        return self.scenario.name

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def point(self) -> dict[str, Any]:
        """The cell's value on each axis."""
        return self.scenario.point | self.entry.point

    @property
    def seed(self) -> int:
        return self.settings["seed"]

    @property
    def trains(self) -> bool:
        return "training" in self.settings

    @cached_property
    def key(self) -> str:
        """A digest of the settings. The names of the scenario and of the entry play no part."""
        return hashlib.sha256(json.dumps(self.settings, sort_keys=True).encode()).hexdigest()[:20]

    def __str__(self) -> str:
        return f"{self.scenario_name} / {self.name} / seed {self.seed}"


@dataclass(frozen=True)
class Finished:
    """A cell's result.

    :param values: The ``metrics``, the ``versions`` and the ``training``, as JSON values.
    :param files: The content of the files that go with them, by suffix.
    """

    values: dict[str, Any]
    files: dict[str, bytes]


@dataclass(frozen=True)
class Failure:
    """Why a cell has no result."""

    message: str
    traceback: str = ""


Outcome = Finished | Failure


def with_paths(value: Any, paths: dict[str, str]) -> Any:
    """Settings or a message, with the name of each input file replaced by a path."""
    if isinstance(value, dict):
        return {key: with_paths(item, paths) for key, item in value.items()}
    if isinstance(value, list):
        return [with_paths(item, paths) for item in value]
    if isinstance(value, str) and paths:
        names = "|".join(map(re.escape, sorted(paths, key=len, reverse=True)))
        return re.sub(names, lambda match: paths[match[0]], value)
    return value
