"""The sweep file: scenarios, schedulers, algorithms and seeds."""

import re
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from sb3_uwsn.errors import InputError, ScenarioError
from sb3_uwsn.evaluation.episodes import MAX_EPISODES, MAX_SEED
from sb3_uwsn.evaluation.statistics import METRICS
from sb3_uwsn.scenario.base import Settings
from sb3_uwsn.scenario.groups import Number
from sb3_uwsn.scenario.presets import DEFAULT_ID
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.scenario.yaml_files import read_yaml
from sb3_uwsn.sweeps.axes import Axes, Keys, Variant, expand, hyperparameter_axes, n_variants, scenario_axes, within

FORMAT_VERSION = 1
MAX_CELLS = 100_000

_NAME = re.compile(r"\w[^\x00-\x1f]{0,99}")  # so that no spreadsheet takes a name for a formula
_FIXED_COLUMNS = {"scenario", "name", "seed", "n_seeds", "reference", "seconds", "model", "record", "step", *METRICS}


class AlgorithmEntry(Settings):
    """A learner, trained anew in each cell."""

    algorithm: str
    """The name or the import path of an SB3 algorithm. By default the entry's name."""
    config: str | None = None
    """The environment id whose entry in the zoo's config gives the defaults. By default the scenario's."""
    hyperparameters: dict[str, JsonValue] = Field(default_factory=dict)
    """Changes to that entry, ``n_timesteps`` and ``n_envs`` among them."""
    train_on: dict[str, Any] = Field(default_factory=dict)
    """Changes to the scenario while training, such as another observation or reward."""
    reward_fn: str | None = None
    """A reward of your own to train on, as ``module:name``."""

    @property
    def axes(self) -> Axes:
        """The lists of values among the hyperparameters and the changes to the scenario."""
        hyperparameters = within("hyperparameters", hyperparameter_axes(self.hyperparameters))
        return hyperparameters | within("train_on", scenario_axes(self.train_on))


class Sweep(Settings):
    """Every scheduler and algorithm, in every scenario, with every seed."""

    version: int = FORMAT_VERSION
    """The version of the file format."""
    seeds: tuple[Annotated[int, Field(ge=0, le=MAX_SEED), Number], ...] = (0, 1, 2, 3, 4)
    """A list, or how many from 0 on. A seed fixes the training and the episodes on which all are evaluated."""
    episodes: Annotated[int, Field(ge=1, le=MAX_EPISODES), Number] = 1000
    """Evaluation episodes in each cell."""
    scenarios: dict[str, dict[str, Any]] = Field(default={DEFAULT_ID: {"env": DEFAULT_ID}}, min_length=1)
    """For each name: ``env``, ``scenario`` (a file or an example) and single settings, as for ``gym.make``."""
    schedulers: dict[str, str] = Field(default_factory=dict)
    """For each name, what ``sb3-uwsn compare`` takes: ``greedy:price=0.1``, ``rules.py:mine``, a saved model."""
    algorithms: dict[str, AlgorithmEntry] = Field(default_factory=dict)
    """For each name, a learner."""
    reference: str | None = None
    """Whom the paired differences are taken from. By default ``dp`` if it is there, else the first entry."""

    @classmethod
    def from_yaml(cls, path: str | Path) -> Self:
        """Read a sweep file."""
        values = read_yaml(path)
        try:
            return cls(**values)
        except ScenarioError as error:
            raise ScenarioError(f"{path}: {error}") from None

    @cached_property
    def scenario_variants(self) -> list[tuple[Variant, dict[str, Any]]]:
        """The scenarios, each once for every combination of the values on its axes."""

        def column(keys: Keys) -> str:
            return "scenario_file" if keys == ("scenario",) else ".".join(keys)

        return [
            variant
            for name, settings in self.scenarios.items()
            for variant in expand(name, settings, scenario_axes(settings), column)
        ]

    @cached_property
    def algorithm_variants(self) -> list[tuple[Variant, AlgorithmEntry]]:
        """The algorithms, likewise."""
        taken = _FIXED_COLUMNS.union(*(variant.point for variant, _ in self.scenario_variants))

        def column(keys: Keys) -> str:
            short = ".".join(keys).removeprefix("hyperparameters.")
            return ".".join(keys) if short in taken else short  # a scenario and PPO both have n_steps

        return [
            (variant, AlgorithmEntry(**values))
            for name, entry in self.algorithms.items()
            for variant, values in expand(name, dict(entry), entry.axes, column)
        ]

    @property
    def names(self) -> list[str]:
        """The schedulers, and then the algorithms."""
        return [*self.schedulers, *(variant.name for variant, _ in self.algorithm_variants)]

    @property
    def reference_name(self) -> str:
        """The reference, with its default filled in."""
        return self.reference or ("dp" if "dp" in self.names else self.names[0])

    @model_validator(mode="before")
    @classmethod
    def _refuse_other_formats(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("version", FORMAT_VERSION) != FORMAT_VERSION:  # said before any key that is new to this release
            raise InputError(f"version: {values['version']!r} is not a known sweep format: upgrade sb3_uwsn")
        return values

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_seeds(cls, seeds: Any) -> Any:
        if type(seeds) is int and not 1 <= seeds <= MAX_CELLS:
            raise InputError(f"give a list, or a count from 1 to {MAX_CELLS:,}; got {seeds}")
        return range(seeds) if type(seeds) is int else seeds

    @field_validator("scenarios", mode="before")
    @classmethod
    def _spell_out_scenarios(cls, scenarios: Any) -> Any:
        def spelt(name: str, entry: Any) -> Any:
            if isinstance(entry, list):
                if name not in (*Scenario.model_fields, "env", "scenario"):
                    raise InputError(f"{name}: put a list of values under a setting, as in {{n_nodes: [25, 64]}}")
                return {name: entry}
            if not isinstance(entry, str):
                return entry
            return {"env" if re.search(r"-v\d+$", entry) else "scenario": entry}

        return {name: spelt(name, entry) for name, entry in _named(scenarios).items()}

    @field_validator("schedulers", mode="before")
    @classmethod
    def _spell_out_schedulers(cls, schedulers: Any) -> Any:
        for name, entry in (named := _named(schedulers)).items():
            if not isinstance(entry, str):
                raise InputError(f"{name}: write a scheduler and its options as one text, such as greedy:price=0.1")
        return named

    @field_validator("algorithms", mode="before")
    @classmethod
    def _spell_out_algorithms(cls, algorithms: Any) -> Any:
        return {
            name: {"algorithm": name} | entry if isinstance(entry, dict) else {"algorithm": entry}
            for name, entry in _named(algorithms).items()
        }

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not (self.schedulers or self.algorithms):
            raise InputError("there is nothing to run: list some schedulers or algorithms")
        if not self.seeds:
            raise InputError("seeds: give at least one")
        n_scenarios = sum(n_variants(scenario_axes(settings)) for settings in self.scenarios.values())
        n_entries = len(self.schedulers) + sum(n_variants(entry.axes) for entry in self.algorithms.values())
        # Counted before any variant is made. An empty list, which is refused below, must not hide the others.
        if (n_cells := max(n_scenarios, 1) * max(n_entries, 1) * len(self.seeds)) > MAX_CELLS:
            raise InputError(f"this makes {n_cells:,} cells, and a sweep may have {MAX_CELLS:,}")
        _refuse_repeats([variant.name for variant, _ in self.scenario_variants])
        _refuse_repeats(self.names)
        _refuse_repeats([f"seed {seed}" for seed in self.seeds])
        if self.reference_name not in self.names:
            raise InputError(f"reference: {self.reference!r} is not one of {', '.join(map(repr, self.names)):.500}")
        return self


def _named(entries: Any) -> dict[str, Any]:
    """A mapping from names to entries. A bare name, alone or in a list, is its own entry."""
    pairs: list[tuple[Any, Any]] = []
    for item in entries if isinstance(entries, list | tuple) else [] if entries is None else [entries]:
        pairs += item.items() if isinstance(item, dict) else [(item, None)]
    named = {}
    for key, entry in pairs:
        name = str(key).lstrip("./~") if entry is None else str(key)
        if not _NAME.fullmatch(name):
            raise InputError(f"a name starts with a letter or a digit and has at most 100 characters, unlike {key!r}")
        if name in named:
            raise InputError(f"{name!r} is given twice")
        named[name] = str(key) if entry is None else entry
    return named


def _refuse_repeats(names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{repeated[0]!r} is given twice")
