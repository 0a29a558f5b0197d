"""Making a part's class ready for Numba, under a name that changes whenever its code does.

Numba takes a function's globals as constants, and keeps compiled code on disk. So each class is copied with the
functions and values that it uses now, and is known by a digest of those. The digest is of the bytecode, since a
notebook has no source file.
"""

import builtins
import hashlib
import inspect
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple, cast

import cloudpickle
import numba
import numpy as np
from numba.core.typing.templates import infer_getattr, make_overload_method_template
from numba.extending import is_jitted, overload

from sb3_uwsn.import_paths import is_users_file
from sb3_uwsn.jit import INLINING, inner, source_digest

PACKAGE = __name__.partition(".")[0]

FROZEN: dict[str, type] = {}
"""The copies that this process has made, by their digests. Kernels can call their methods."""


class _Padding(NamedTuple):
    """Numba cannot pass on a tuple with no fields, so the copy of such a class gets one."""

    unused: float = 0.0


def is_part(kind: Any) -> bool:
    """Whether this is a ``NamedTuple`` class."""
    return isinstance(kind, type) and issubclass(kind, tuple) and hasattr(kind, "_fields")


def freeze(kind: type) -> str:
    """Copy a class as it is now, and return its digest."""
    if known := next((digest for digest, frozen in FROZEN.items() if frozen is kind), None):
        return known
    copier = _Copier()
    frozen = copier.copy(kind)
    digest = copier.hash.hexdigest()[:16]
    if digest not in FROZEN:
        for function in copier.functions:
            inner(function)
        for name in copier.method_names:
            _let_kernels_call(name)
        FROZEN[digest] = frozen
    return digest


def pickled_class(digest: str) -> bytes:
    """A frozen class with all its code, for another process that this program starts."""
    kind = FROZEN[digest]
    home = sys.modules.get(kind.__module__)
    if home is None or not _is_users(kind) or home.__name__ in cloudpickle.list_registry_pickle_by_value():
        return cloudpickle.dumps(kind)
    cloudpickle.register_pickle_by_value(home)
    try:
        return cloudpickle.dumps(kind)
    finally:
        cloudpickle.unregister_pickle_by_value(home)


def adopt_class(digest: str, pickled: bytes) -> None:
    """Know a class from :func:`pickled_class` by the digest that it had."""
    if digest not in FROZEN:
        known = set(FROZEN)
        here = freeze(cloudpickle.loads(pickled))
        FROZEN[digest] = FROZEN[here] if here in known else FROZEN.pop(here)


@cache
def _let_kernels_call(name: str) -> None:
    """Teach Numba that ``part.name(...)`` runs the method of the part's own class."""

    def method_of(part: Any, *arguments: Any) -> Any:
        method: Any = getattr(part.instance_class, name, None)
        return (lambda part, *arguments: method(part, *arguments)) if isinstance(method, FunctionType) else None

    # Numba's overload_method would claim the name in every named tuple, and so hide fields that have it.
    template: Any = make_overload_method_template(numba.types.BaseNamedTuple, name, method_of, inline="never")

    @infer_getattr
    class OnlyMethods(template):
        def _resolve(self, part: Any, attribute: str) -> Any:
            is_method = isinstance(getattr(part.instance_class, attribute, None), FunctionType)
            return super()._resolve(part, attribute) if is_method else None

    overload(method_of, strict=False, jit_options=INLINING)(method_of)


def _methods(kind: type) -> Iterator[tuple[str, FunctionType]]:
    for name, value in inspect.getmembers_static(kind, inspect.isfunction):
        is_generated = value.__module__ == "collections" or name.startswith("__") or name in ("_asdict", "_replace")
        if not is_generated and name != "check":
            yield name, value


def _all_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _all_code(constant)


def _is_users(thing: Any) -> bool:
    """Whether the user's code defines a function, a class or a module. A notebook's has no file."""
    name = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__ or ""
    file = getattr(sys.modules.get(name), "__file__", None)
    return is_users_file(Path(file).resolve()) if file else name not in sys.stdlib_module_names


class _Copier:
    """Copies a class and all of the user's code that it reaches, and hashes it on the way."""

    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.functions: list[FunctionType] = []
        self.method_names: set[str] = set()
        self._copies: dict[int, Any] = {}

    def copy(self, value: Any, names: tuple[str, ...] = ()) -> Any:
        """The value to compile in place of this one. ``names`` are those that the code may look up in it."""
        if id(value) in self._copies:
            return self._copies[id(value)]
        if is_part(value):
            return self._copy_class(value)
        if isinstance(value, ModuleType) and _is_users(value):
            module = ModuleType(value.__name__)
            rest = tuple(name for name in names if not isinstance(getattr(value, name, None), ModuleType))
            vars(module).update({name: self.copy(getattr(value, name), rest) for name in names if hasattr(value, name)})
            return module
        if is_jitted(value) and _is_users(value.py_func):
            return self._copy_function(cast(FunctionType, value.py_func))
        if isinstance(value, FunctionType) and _is_users(value):
            return self._copy_function(value)
        if isinstance(value, FunctionType) and value.__module__.startswith(PACKAGE):
            self._note(value.__qualname__, source_digest(Path(value.__code__.co_filename)))
        elif isinstance(value, np.ndarray):
            self._note(value.dtype, value.shape, value.tobytes())
            return value.copy()
        elif isinstance(value, tuple):
            items = [self.copy(item) for item in value]
            return self.copy(type(value))(*items) if is_part(type(value)) else tuple(items)
        else:
            self._note(getattr(value, "__name__", value))
        return value

    def _copy_class(self, kind: Any) -> type:
        self._note(kind._fields, kind._field_defaults)
        if not any(_methods(kind)):  # such as Target, which must stay the very same class
            return kind
        # These are not compiled, but the copy must not outlive an edit to them either.
        self._note([vars(base).get("__annotations__") for base in kind.__mro__])
        if isinstance(check := getattr(kind, "check", None), FunctionType):
            self._note_code(check.__code__)
        bases = (kind,) if kind._fields else (_Padding, kind)
        frozen = self._copies[id(kind)] = type(kind.__name__, bases, {"__slots__": (), "__module__": kind.__module__})
        for name, method in _methods(kind):
            self._note(name)
            self.method_names.add(name)
            setattr(frozen, name, self._copy_function(method))
        return frozen

    def _copy_function(self, function: FunctionType) -> FunctionType:
        if id(function) in self._copies:
            return self._copies[id(function)]
        code = function.__code__
        cells = tuple(CellType() for _ in function.__closure__ or ())
        own_globals = {"__builtins__": vars(builtins), "__name__": function.__module__}
        copy = self._copies[id(function)] = FunctionType(code, own_globals, None, function.__defaults__, cells)
        self.functions.append(copy)
        self.copy(function.__defaults__)
        self._note_code(code)
        for each in _all_code(code):
            for name in each.co_names:
                if name in function.__globals__:
                    own_globals[name] = self.copy(function.__globals__[name], each.co_names)
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = self.copy(original.cell_contents, code.co_names)
        return copy

    def _note_code(self, code: CodeType) -> None:
        for each in _all_code(code):
            self._note(each.co_code, each.co_names, [c for c in each.co_consts if not isinstance(c, CodeType)])

    def _note(self, *values: Any) -> None:
        self.hash.update(repr(values).encode())
