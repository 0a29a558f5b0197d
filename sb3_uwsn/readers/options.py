"""The options that every table takes."""

from collections.abc import Mapping
from os import PathLike
from os.path import expanduser
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, PlainSerializer, field_validator, model_validator

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.readers.columns import Role


def _texts(value: Any) -> tuple[str, ...]:
    values = value if isinstance(value, list | tuple | range) else () if value is None else (value,)
    return tuple(map(str, values))


def _freeze(choices: Any) -> tuple[tuple[str, tuple[str, ...]], ...]:
    if choices and not isinstance(choices, Mapping):
        raise ValueError(f"should be a mapping such as {{key: value}}, got {choices!r:.60}")
    return tuple(sorted((str(key), _texts(value)) for key, value in (choices or {}).items()))


def _thaw(choices: Any) -> dict[str, Any]:
    return {key: values[0] if len(values) == 1 else list(values) or None for key, values in choices}


Texts = Annotated[tuple[str, ...], BeforeValidator(_texts)]
# A mapping from a key to one or more texts, held as sorted pairs so that it is frozen and hashable.
Choices = Annotated[tuple[tuple[str, Texts], ...], BeforeValidator(_freeze), PlainSerializer(_thaw)]


class TableOptions(BaseModel):
    """A file, and how to read it. A bare path stands for the file with the default options."""

    roles: ClassVar[dict[str, Role]] = {}
    may_be_grid: ClassVar[bool] = False  # whose header is a corner and then numbers

    path: Annotated[Path, AfterValidator(lambda path: Path(expanduser(path)))]
    """A text table, or a .zip or .gz file that holds one."""
    where: Choices = ()
    """The rows to keep: a value or a list of values for each column, as in ``{year: 2013, site: [4, 5]}``."""
    columns: Choices = ()
    """The file's column for each role that is not recognised, as in ``{lat: Breite}``. ``None`` ignores a role."""
    header: Texts = ()
    """The names of all columns, for a file that has no header: ``[time, node, bearing]``."""
    day_first: bool | None = None
    """Whether 01/02/2024 is the first of February. Needed only where the file does not show it."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Needed only where the file does not show it."""
    missing: Texts = ()
    """Further marks for a missing value, such as -1."""
    encoding: str = "utf-8-sig"
    """The text encoding, by its Python name."""

    @classmethod
    def of(cls, source: "str | PathLike[str] | Self", /, **options: Any) -> Self:
        """The settings for a path, or a copy of existing settings, with ``options`` applied."""
        values = source.model_dump() if isinstance(source, TableOptions) else {"path": source}
        return cls(**(values | options))

    def error(self, message: str) -> ScenarioError:
        """An error that names the file."""
        return ScenarioError(" ".join(f"{self.path}: {message}".split()))

    @model_validator(mode="before")
    @classmethod
    def _accept_bare_path(cls, values: Any) -> Any:
        return {"path": values} if isinstance(values, str | PathLike) else values

    @field_validator("columns")
    @classmethod
    def _check_roles(cls, columns: Choices) -> Choices:
        for role, names in columns:
            if role not in cls.roles:
                raise ValueError(f"unknown role {role!r}: the roles are {', '.join(cls.roles)}")
            if len(names) > 1 and role not in ("bearing", "level"):
                raise ValueError(f"the role {role!r} takes one column, got {len(names)}")
        return columns
