"""Settings that name a user's file and say how to read it."""

from collections.abc import Mapping
from datetime import date
from os import PathLike
from os.path import expanduser
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_serializer, field_validator, model_validator

from sb3_uwsn.scenario.base import Settings

# A mapping from a key to one or more texts, held as sorted pairs so that it is frozen and hashable.
Choices = tuple[tuple[str, tuple[str, ...]], ...]


class TableFile(Settings):
    """What all tables share. A bare path stands for the file with the default options."""

    roles: ClassVar[tuple[str, ...]] = ()

    path: Path
    """A text table, or a .zip or .gz file that holds one."""
    where: Choices = ()
    """The rows to keep: a value or a list of values for each column, as in ``{year: 2013, site: [4, 5]}``."""
    columns: Choices = ()
    """The file's column for each role that is not recognised, as in ``{lat: Breite}``. ``None`` ignores a role."""
    day_first: bool | None = None
    """Whether 01/02/2024 is the first of February. Needed only where the file does not show it."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Needed only where the file does not show it."""
    missing: tuple[str, ...] = ()
    """Further marks for a missing value, such as -1."""
    encoding: str = "utf-8-sig"
    """The text encoding, by its Python name."""

    @classmethod
    def of(cls, source: "str | PathLike[str] | Self", /, **options: Any) -> Self:
        """The settings for a path, or a copy of existing settings, with ``options`` applied."""
        values = source.model_dump() if isinstance(source, TableFile) else {"path": source}
        return cls(**(values | options))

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
        return tuple(sorted((str(key), _texts(value)) for key, value in choices.items()))

    @field_validator("missing", mode="before")
    @classmethod
    def _list_marks(cls, marks: Any) -> tuple[str, ...]:
        return _texts(marks)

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


class PositionsFile(TableFile):
    """A table with positions, in degrees or in metres."""

    positive_west: bool | None = None
    """Whether longitudes grow westward. By default they grow eastward, unless the file itself shows otherwise."""


class LayoutFile(PositionsFile):
    """A table of node positions, one node per row."""

    roles = ("name", "lat", "lon", "x", "y", "depth", "deployed", "recovered")

    deployed_on: date | None = None
    """Keep the nodes that were in the water on this day."""
    missing_depth: float | None = Field(default=None, ge=0)
    """Depth in metres of nodes that have none. By default the median of the others, or 0 if no node has one."""


TimeUnit = Literal["ms", "s", "min", "h", "d"]


class TracksFile(PositionsFile):
    """A table of target positions over time, such as an AIS download."""

    roles = ("name", "time", "date", "lat", "lon", "x", "y", "depth")

    time_unit: TimeUnit | None = None
    """The unit of times that are plain numbers. By default the one in the header, else seconds."""
    max_gap: float | None = Field(default=None, gt=0)
    """A longer silence, in seconds, splits a track. By default five of the usual intervals, and at least 200 s."""
    max_speed: float = Field(default=60.0, gt=0)
    """No target is faster than this, in m/s."""
    min_speed: float | None = Field(default=None, ge=0)
    """A target slower than this for five minutes, in m/s, is moored. By default 0.25 for AIS, else 0.05."""


class BearingsFile(TableFile):
    """A log of bearings: long (one report per row) or wide (one column per node)."""

    roles = ("time", "date", "event", "node", "bearing", "level")

    time_unit: TimeUnit | None = None
    """The unit of times that are plain numbers. By default the one in the header, else seconds."""
    unit: Literal["degrees", "radians"] | None = None
    """The unit of the bearings. By default the one in the header, else degrees."""
    convention: Literal["compass", "math"] = "compass"
    """``compass`` is clockwise from north, ``math`` counter-clockwise from east."""
    levels_path: Path | None = None
    """A second, wide table with the received levels in dB for the same rows and nodes."""


def _texts(value: Any) -> tuple[str, ...]:
    if value is None:
        return ()
    return tuple(map(str, value)) if isinstance(value, list | tuple | range) else (str(value),)
