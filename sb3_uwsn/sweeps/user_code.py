"""The user's Python files: finding all that one of them imports, and importing them afresh."""

import ast
import importlib
import importlib.util
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.sweeps.fingerprint import LIBRARIES, files_digest

_NOT_THE_USERS = {*sys.stdlib_module_names, *LIBRARIES.values(), "sb3_uwsn", "__main__"}
_IMPORT_BY_NAME = {"import_module", "__import__", "spec_from_file_location", "run_path"}


def read(file: Path) -> bytes:
    """The content of an input file."""
    try:
        return file.read_bytes()
    except OSError as error:
        raise ScenarioError(f"cannot read {file}: {error.strerror}") from None


class Sources:
    """Some of the user's files and all that they import, directly or not. It reads their text, and runs none of it.

    :param folders: Where modules are looked for, before Python's own search path.
    """

    def __init__(self, folders: Iterable[Path]) -> None:
        self._folders = list(folders)
        self.files: set[Path] = set()
        self.modules: set[str] = set()
        """The top-level names under which the files are imported."""
        self.installed: dict[str, str] = {}
        """A digest of the source of each installed package that they import."""

    def add_module(self, name: str) -> None:
        """Take in a module, with the packages that hold it. A name that is no module is passed over."""
        top, *_ = parts = name.split(".")
        if top in _NOT_THE_USERS or top in self.installed or not all(map(str.isidentifier, parts)):
            return
        roots = [folder for folder in self._folders if _module_files(folder, parts)] or _roots_on_path(top)
        for root in roots[:1]:
            if root.name in ("site-packages", "dist-packages"):
                self.installed[top] = files_digest([*root.glob(f"{top}.py"), *root.glob(f"{top}/**/*.py")], root)
            else:
                self.modules.add(top)
                for file in _module_files(root, parts):
                    self.add_file(file)

    def add_file(self, file: Path) -> None:
        """Take in a Python file."""
        if file in self.files:
            return
        self.files.add(file)
        source = read(file)
        try:
            nodes = list(ast.walk(ast.parse(source, str(file))))
        except (SyntaxError, ValueError):  # the second is for null bytes. If it is ever imported, that will say so
            return
        names = {getattr(node, "id", None) or getattr(node, "attr", None) for node in nodes}
        texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
        # What the file names relative to itself: data, and folders that it may add to the search path.
        beside = [file.parent / text for text in sorted(texts) if text] if "__file__" in names else []
        beside = [Path(os.path.normpath(path)) for path in beside if os.path.exists(path)]
        self.files |= {path for path in beside if path.is_file() and path.suffix != ".py"}
        if {"sys", "path"} <= names:
            named = [*map(str, beside), *sorted(texts)]
            self._folders += [Path(os.path.abspath(path)) for path in named if os.path.isdir(path)]
        for node in nodes:
            self._follow(node, file)
        if names & _IMPORT_BY_NAME:  # the name may be computed, so any neighbour may be meant
            for neighbour in (*file.parent.glob("*.py"), *(path for path in beside if path.suffix == ".py")):
                self.modules.add(neighbour.stem)
                self.add_file(neighbour)
            for text in sorted(texts):
                self.add_module(text)
            self.modules -= _NOT_THE_USERS

    def _follow(self, node: ast.AST, file: Path) -> None:
        match node:
            case ast.Import():
                for alias in node.names:
                    self.add_module(alias.name)
            case ast.ImportFrom(level=0):
                for alias in node.names:  # each name may be a module of the package
                    self.add_module(f"{node.module}.{alias.name}".removesuffix(".*"))
            case ast.ImportFrom() if node.level <= len(file.parents):
                package = file.parents[node.level - 1]
                for alias in node.names:
                    parts = [package.name, *filter(None, (node.module or "").split(".")), alias.name]
                    for found in _module_files(package.parent, parts):
                        self.add_file(found)


def _module_files(root: Path, parts: list[str]) -> list[Path]:
    """The files under ``root`` that run when ``a.b.c`` is imported: those of ``a``, ``a.b`` and ``a.b.c``."""
    places = [root.joinpath(*parts[: depth + 1]) for depth in range(len(parts))]
    files = (file for place in places for file in (place / "__init__.py", place.with_name(f"{place.name}.py")))
    return list(filter(os.path.isfile, files))


def _roots_on_path(top: str) -> list[Path]:
    """The folders in which Python would find a top-level module. Looking runs none of its code."""
    try:
        spec = importlib.util.find_spec(top)
    except ValueError:  # a module that was made in memory
        return []
    if spec is None:
        return []
    places = spec.submodule_search_locations or ([spec.origin] if spec.has_location and spec.origin else [])
    return [Path(place).absolute().parent for place in places]


@contextmanager
def fresh_imports(folders: Iterable[Path], modules: Iterable[str]) -> Iterator[None]:
    """Within the block these top-level modules are imported anew, from these folders first. Afterwards they are gone.

    A process may hold an earlier version of them: from another cell, or from before an edit in a notebook.
    """
    tops = set(modules)

    def take_out() -> dict[str, object]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in tops}

    search_path = list(sys.path)
    dont_write_bytecode = sys.dont_write_bytecode
    loaded = set(sys.modules)
    earlier = take_out()
    sys.path[:0] = map(str, folders)
    sys.dont_write_bytecode = True  # Python takes bytecode for current if the size and the second of an edit match
    importlib.invalidate_caches()
    try:
        yield
    finally:
        take_out()
        for name in set(sys.modules) - loaded:
            if name.startswith("_user_"):  # a file that import_object ran
                del sys.modules[name]
        sys.modules.update(earlier)  # type: ignore[arg-type]
        sys.path[:] = search_path
        sys.dont_write_bytecode = dont_write_bytecode
