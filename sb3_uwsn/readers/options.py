"""The options that every table takes."""

from collections.abc import Mapping
from os import PathLike
from os.path import expanduser
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, field_serializer, field_validator, model_validator

from sb3_uwsn.errors import ScenarioError

# A mapping from a key to one or more texts, held as sorted pairs so that it is frozen and hashable.
Choices = tuple[tuple[str, tuple[str, ...]], ...]


class TableOptions(BaseModel, use_attribute_docstrings=True):
    """A file, and how to read it. A bare path stands for the file with the default options."""

    roles: ClassVar[tuple[str, ...]] = ()

    path: Path
    """A text table, or a .zip or .gz file that holds one."""
    where: Choices = ()
    """The rows to keep: a value or a list of values for each column, as in ``{year: 2013, site: [4, 5]}``."""
    columns: Choices = ()
    """The file's column for each role that is not recognised, as in ``{lat: Breite}``. ``None`` ignores a role."""
    header: tuple[str, ...] = ()
    """The names of all columns, for a file that has no header: ``[time, node, bearing]``."""
    day_first: bool | None = None
    """Whether 01/02/2024 is the first of February. Needed only where the file does not show it."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Needed only where the file does not show it."""
    missing: tuple[str, ...] = ()
    """Further marks for a missing value, such as -1."""
    encoding: str = "utf-8-sig"
    """The text encoding, by its Python name."""

    def error(self, message: str) -> ScenarioError:
        """An error that names the file."""
        return ScenarioError(" ".join(f"{self.path}: {message}".split()))

    @model_validator(mode="before")
    @classmethod
    def _accept_bare_path(cls, values: Any) -> Any:
        return {"path": values} if isinstance(values, str | PathLike) else values

    @field_validator("path")
    @classmethod
    def _expand_home(cls, path: Path) -> Path:
        return Path(expanduser(path))

    @field_validator("where", "columns", mode="before")
    @classmethod
    def _freeze(cls, choices: Any) -> Choices:
        if choices is None or choices == ():
            return ()
        if not isinstance(choices, Mapping):
            raise ValueError(f"should be a mapping such as {{key: value}}, got {choices!r:.60}")
        return tuple(sorted((str(key), cls._texts(value)) for key, value in choices.items()))

    @field_validator("missing", "header", mode="before")
    @classmethod
    def _texts(cls, value: Any) -> tuple[str, ...]:
        if value is None:
            return ()
        return tuple(map(str, value)) if isinstance(value, list | tuple | range) else (str(value),)

    @field_validator("columns")
    @classmethod
    def _check_roles(cls, columns: Choices) -> Choices:
        for role, names in columns:
            if role not in cls.roles:
                raise ValueError(f"unknown role {role!r}: the roles are {', '.join(cls.roles)}")
            if len(names) > 1 and role not in ("bearing", "level"):
                raise ValueError(f"the role {role!r} takes one column, got {len(names)}")
        return columns

    @field_serializer("where", "columns")
    def _thaw(self, choices: Choices) -> dict[str, Any]:
        return {key: values[0] if len(values) == 1 else list(values) or None for key, values in choices}
