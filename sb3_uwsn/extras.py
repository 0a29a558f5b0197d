"""The message for an optional dependency that is not installed."""

from importlib.util import find_spec


class MissingExtraError(ImportError):
    """A feature needs one of the package's extras."""


def require(extra: str, *modules: str) -> None:
    """Raise, with the install command, unless these top-level modules can be imported."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise MissingExtraError(
            f"this needs {', '.join(missing)}, from the '{extra}' extra: "
            f'install sb3_uwsn again with [{extra}] after its name, as pip install ".[{extra}]" does in a clone'
        )
