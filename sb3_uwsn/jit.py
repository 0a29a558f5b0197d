"""The decorator of every Numba kernel, with a disk cache that cannot go stale.

Numba checks only the file that defines a kernel, so it misses an edit to a kernel or a constant imported from
another file. Here each module's cache lives in a folder named after its own source and all that it imports from
this package. The folder is in the user's cache, so a read-only install works. Where even that cannot be
written, each process compiles for itself. A damaged file is compiled again.
"""

import hashlib
import os
import pickle
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import cgutils
from numba.core.caching import CompileResultCacheImpl, FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps
from numba.extending import lower_builtin, register_jitable, type_callable
from numba.np.arrayobj import populate_array
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])

Record = Any
"""One element of an array whose type :func:`record` made."""

CONFIG: Any = numba.config
"""Numba's settings, which it makes at run time from the environment."""

INLINING: Any = {"error_model": "numpy", "no_cfunc_wrapper": True, "forceinline": True}
"""Numba's options for a function that is compiled as part of its callers."""

_PACKAGE = Path(__file__).parent
# To parse every file instead would add a fifth of a second to each start.
_OWN_IMPORT = re.compile(r"^from (sb3_uwsn[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def _imported_files(source: bytes) -> Iterator[Path]:
    for module, names in _OWN_IMPORT.findall(source.decode()):
        place = _PACKAGE.parent.joinpath(*module.split("."))
        if (file := place.with_suffix(".py")).is_file():
            yield file
            continue
        for name in re.findall(r"\w+", names):  # a module of the package, or a name that the package offers
            yield file if (file := place / f"{name}.py").is_file() else place / "__init__.py"


@cache
def source_digest(file: Path) -> str:
    """A hash of a module's source and of every module of this package that it imports, directly or not."""
    source = file.read_bytes()
    imported = "".join(source_digest(other) for other in dict.fromkeys(_imported_files(source)))
    return hashlib.sha256(source + imported.encode()).hexdigest()[:16]


class _Checksummed(CompileResultCacheImpl):
    """Stores compiled code with a checksum, since damaged machine code would load and then crash or miscompute."""

    def reduce(self, compiled: Any) -> tuple[int, bytes]:
        payload = dumps(super().reduce(compiled))
        return zlib.crc32(payload), payload

    def rebuild(self, target_context: Any, stored: tuple[int, bytes]) -> Any:
        checksum, payload = stored
        if zlib.crc32(payload) != checksum:
            raise pickle.UnpicklingError("the checksum differs")
        return super().rebuild(target_context, pickle.loads(payload))


class _KernelCache(FunctionCache):
    """Numba's cache, except that a damaged file or a full disk costs only a compilation.

    Each signature has files of its own. Under one index, two processes that compile different users' models at once
    could take the same file name.
    """

    _impl_class = _Checksummed

    def _open_files(self, signature: Any) -> None:
        name = f"{self._impl.filename_base}-{hashlib.sha256(str(signature).encode()).hexdigest()[:16]}"
        self._cache_file = IndexDataCacheFile(self._cache_path, name, self._impl.locator.get_source_stamp())

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        self._open_files(signature)
        try:
            return super().load_overload(signature, target_context)
        except Exception:  # unpickling a damaged file can raise anything
            try:
                self.flush()
            except OSError:
                self.disable()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._open_files(signature)
        with suppress(OSError):
            super().save_overload(signature, compiled)


def cache_root() -> Path:
    """The folder of all compiled code."""
    return (Path(CONFIG.CACHE_DIR) if CONFIG.CACHE_DIR else user_cache_path()) / _PACKAGE.name


def _cache_folder(function: Callable[..., Any]) -> Path:
    folder = cache_root() / source_digest(Path(function.__code__.co_filename))
    return folder / "boundscheck" if CONFIG.BOUNDSCHECK else folder  # Numba's own key leaves this setting out


def kernel(function: Function) -> Function:
    """Compile a function on its first call. It releases the GIL, and division by zero follows NumPy."""
    if CONFIG.DISABLE_JIT:
        return _interpreted(function)
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy")(function)
    folder = _cache_folder(function)
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if os.access(folder, os.W_OK):
        # Numba has no argument for a cache's folder or class. It reads this setting as the cache is made.
        users_folder = CONFIG.CACHE_DIR
        CONFIG.CACHE_DIR = str(folder)
        try:
            dispatcher._cache = _KernelCache(function)
        finally:
            CONFIG.CACHE_DIR = users_folder
    return cast(Function, dispatcher)


def _interpreted(function: Function) -> Function:
    """A kernel as plain Python, for ``NUMBA_DISABLE_JIT=1``. As in compiled code, arithmetic gives no warnings."""

    @wraps(function)
    def run(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*arguments)

    return cast(Function, run)


def inner(function: Function) -> Function:
    """A function that kernels may call, compiled as part of them. Called from Python, it runs as written."""
    return cast(Function, register_jitable(**INLINING)(function))


def inlined(function: Function) -> Function:
    """An :func:`inner` function that is copied into its callers, as one that returns a tuple of records must be."""
    return cast(Function, numba.njit(inline="always")(function))


def borrow(array: np.ndarray) -> np.ndarray:
    """In a kernel, a view that takes no part in reference counting. The caller must keep the array alive.

    Numba counts references atomically each time that it passes an array on, which costs more than small kernels do.
    Called from Python, it returns the array.
    """
    return array


@type_callable(borrow)
def _type_borrow(typing_context: Any) -> Any:
    return lambda array: array


@lower_builtin(borrow, numba.types.Array)
def _compile_borrow(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    view = context.make_array(signature.return_type)(context, builder, arguments[0])
    view.meminfo = view.meminfo.type(None)
    view.parent = view.parent.type(None)
    return view._getvalue()


SCRATCH_SIZE = 128
"""The most numbers that :func:`scratch` can give."""

_MATRIX = numba.types.Array(numba.float64, 2, "C")


def scratch(n_rows: int, n_columns: int) -> np.ndarray:
    """A small matrix of zeros, which a kernel keeps on its stack. It must not be returned, or exceed ``SCRATCH_SIZE``.

    It spares a kernel that runs in a fraction of a microsecond an allocation, and the counting of references.
    """
    return np.zeros((n_rows, n_columns))


@type_callable(scratch)
def _type_scratch(typing_context: Any) -> Any:
    return lambda n_rows, n_columns: _MATRIX


@lower_builtin(scratch, numba.intp, numba.intp)
def _compile_scratch(context: Any, builder: Any, signature: Any, shape: Any) -> Any:
    data = cgutils.alloca_once(builder, context.get_data_type(numba.float64), SCRATCH_SIZE)
    item_size = context.get_constant(numba.intp, 8)
    row_size = builder.mul(shape[1], item_size)
    cgutils.memset(builder, data, builder.mul(shape[0], row_size), 0)
    matrix = context.make_array(_MATRIX)(context, builder)
    return populate_array(matrix, data, list(shape), [row_size, item_size], item_size, None)._getvalue()


class _PythonRecord(np.void):  # type: ignore[misc]
    """Has its fields as attributes, for ``NUMBA_DISABLE_JIT=1``. ``np.record`` does too, but several times slower."""

    def __getattribute__(self, name: str) -> Any:
        try:
            return self[name]
        except ValueError:
            return super().__getattribute__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


@cache  # Numba recognises the same type quicker than an equal one
def record(**fields: Any) -> np.dtype:
    """The type of a record with named fields, which kernels read as attributes."""
    dtype = np.dtype(list(fields.items()), align=True)
    return np.dtype((_PythonRecord, dtype)) if CONFIG.DISABLE_JIT else dtype


def as_record(**values: Any) -> np.ndarray:
    """An array of one record, whose fields take their types from the values: numbers, or arrays of floats."""
    types: dict[str, Any] = {
        name: (float, value.shape) if isinstance(value, np.ndarray) else type(value) for name, value in values.items()
    }
    return np.array([tuple(values.values())], record(**types))
