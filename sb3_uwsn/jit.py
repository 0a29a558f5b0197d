"""The decorator of every Numba kernel, with a disk cache that cannot go stale.

Numba checks only the file that defines a kernel, so it misses an edit to a kernel or a constant imported from
another file. Here each module's cache lives in a folder named after its own source and all that it imports from
this package. The folder is in the user's cache, so a read-only install works. Where even that cannot be
written, each process compiles for itself.
"""

import ast
import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import intrinsic, register_jitable
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])

Record = Any
"""One element of an array whose type :func:`record` made."""

CONFIG: Any = numba.config
"""Numba's settings, which it makes at run time from the environment."""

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


def kernel(function: Function) -> Function:
    """Compile a function on its first call. It releases the GIL, and division by zero follows NumPy."""
    chosen = CONFIG.CACHE_DIR
    root = Path(chosen) if chosen else user_cache_path()
    folder = root / _PACKAGE.name / source_digest(Path(function.__code__.co_filename))
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    CONFIG.CACHE_DIR = str(folder)
    try:
        return cast(Function, numba.njit(cache=os.access(folder, os.W_OK), nogil=True, error_model="numpy")(function))
    finally:
        CONFIG.CACHE_DIR = chosen


def inner(function: Function) -> Function:
    """A function that kernels may call, compiled as part of them. Called from Python, it runs as written."""
    return cast(Function, register_jitable(error_model="numpy", no_cfunc_wrapper=True, forceinline=True)(function))


def inlined(function: Function) -> Function:
    """An :func:`inner` function that is copied into its callers, as one that returns a tuple of records must be."""
    return cast(Function, numba.njit(inline="always")(function))


@intrinsic
def _borrow(typing_context: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        view.meminfo, view.parent = view.meminfo.type(None), view.parent.type(None)
        return view._getvalue()

    return array(array), generate


borrow = cast(Callable[[np.ndarray], np.ndarray], _borrow)
"""In a kernel, a view that takes no part in reference counting. The caller must keep the array alive.

Numba counts references atomically each time that it passes an array on, which costs more than small kernels do.
"""


def record(**fields: Any) -> np.dtype:
    """The type of a record with named fields, which kernels read as attributes."""
    return np.dtype(list(fields.items()), align=True)
