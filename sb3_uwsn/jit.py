"""The decorator of every Numba kernel, with a disk cache that cannot go stale.

Numba checks only the file that defines a kernel, so it misses an edit to a kernel or a constant imported from
another file. Here each module's cache lives in a folder named after its own source and all that it imports from
this package. The folder is in the user's cache, so a read-only install works.
"""

import ast
import hashlib
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent


def _imported_files(source: bytes) -> Iterator[Path]:
    for node in ast.parse(source).body:
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith(_PACKAGE.name):
            module = _PACKAGE.parent.joinpath(*(node.module or "").split("."))
            paths = [module, *(module / alias.name for alias in node.names)]
            yield from (file for path in paths if (file := path.with_suffix(".py")).is_file())


@cache
def source_digest(file: Path) -> str:
    """A hash of a module's source and of every module of this package that it imports, directly or not."""
    source = file.read_bytes()
    imported = "".join(source_digest(other) for other in _imported_files(source))
    return hashlib.sha256(source + imported.encode()).hexdigest()[:16]


def _compile(function: Function, **options: Any) -> Function:
    chosen = numba.config.CACHE_DIR
    root = Path(chosen) if chosen else user_cache_path()
    numba.config.CACHE_DIR = str(root / _PACKAGE.name / source_digest(Path(function.__code__.co_filename)))
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function))
    finally:
        numba.config.CACHE_DIR = chosen


def kernel(function: Function) -> Function:
    """Compile a function on its first call. It releases the GIL, and division by zero follows NumPy."""
    return _compile(function)
