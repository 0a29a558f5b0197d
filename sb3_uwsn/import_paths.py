"""Finding the object that ``module:name`` or ``file.py:name`` names, in the user's own code alone.

Such text comes from command lines and from YAML files, which people pass around as data. So it may name the user's
code and this package's schedulers and models, and nothing of Python's or of any other library.

An installed package is the user's if it was installed from a folder, a file or a repository rather than from an index,
or if it depends on this package.
"""

import importlib
import importlib.metadata
import importlib.util
import inspect
import re
import sys
from functools import cache, partial
from itertools import accumulate
from pathlib import Path
from types import ModuleType
from typing import Any

from sb3_uwsn.errors import InputError

IMPORT_PATH = re.compile(r"(?P<module>.+\.py|[A-Za-z_]\w*(\.\w+)*):(?P<attribute>[A-Za-z_][\w.]*)")
WITH_OPTIONS = re.compile(r"(?P<target>.+?):(?P<options>\w+=.*)", re.DOTALL)
"""A name, a file or an import path, and then the options of what it names."""

_PACKAGE = Path(__file__).resolve().parent
_OFFERED = (_PACKAGE / "schedulers", _PACKAGE / "models")
_REQUIRES_US = re.compile(r"sb3[-_.]uwsn\b", re.IGNORECASE)


def without_options(text: str) -> str:
    """The text without its ``:key=value,...``, if it has that."""
    return match["target"] if (match := WITH_OPTIONS.fullmatch(text)) else text


def import_object(path: str) -> Any:
    """The object that ``module:name`` or ``file.py:name`` names. Modules are also looked for in the working folder.

    A module that is not the user's is refused before it is imported, and so is what a user's module only took from one.
    """
    if not (isinstance(path, str) and (match := IMPORT_PATH.fullmatch(path))):
        raise InputError(f"expected an import path such as my_module:name or my_file.py:name, got {path!r}")
    source = match["module"]
    try:
        found = _run_file(source, path) if source.endswith(".py") else _import_module(source, path)
    except (ImportError, SyntaxError) as error:
        raise InputError(f"cannot import {source}: {error}") from None
    for name in match["attribute"].split("."):
        if name.startswith("__") or (inspect.ismodule(found) and not _may_look_in(found)):
            raise _refusal(path)
        if not hasattr(found, name):
            raise InputError(f"{source} has no {match['attribute']!r}")
        found = getattr(found, name)
    if not _may_call(found):
        raise _refusal(path)
    return found


def _refusal(path: str) -> InputError:
    return InputError(
        f"{path} is no scheduler or model of ours, and is not your own code, so it is refused. An import path may "
        "name what your own files define, or a package that was installed from its source or that lists sb3-uwsn "
        "among its dependencies"
    )


def _run_file(source: str, path: str) -> ModuleType:
    file = Path(source).expanduser().resolve()
    if not file.is_file():
        raise InputError(f"cannot import {source}: there is no such file")
    if not is_users_file(file):
        raise _refusal(path)
    _also_search(file.parent)
    spec: Any = importlib.util.spec_from_file_location("_user_" + re.sub(r"\W", "_", str(file)), file)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import_module(source: str, path: str) -> ModuleType:
    """Import a module, once each package on the way to it has been found to be the user's."""
    _also_search(Path.cwd())
    for name in accumulate(source.split("."), "{}.{}".format):
        if name in sys.modules:
            allowed = _may_look_in(sys.modules[name])
        elif spec := importlib.util.find_spec(name):
            is_namespace = spec.origin is None  # a bare folder, which has no code to run
            allowed = is_namespace or (spec.has_location and _may_import(Path(spec.origin or "")))
        else:
            raise InputError(f"cannot import {source}: there is no module named {name!r}")
        if not allowed:
            raise _refusal(path)
    return importlib.import_module(source)


def _also_search(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _may_import(file: Path) -> bool:
    file = file.resolve()
    return file == _PACKAGE / "__init__.py" or file.parent in _OFFERED or is_users_file(file)


def _may_look_in(module: ModuleType) -> bool:
    if file := getattr(module, "__file__", None):
        return _may_import(Path(file))
    return module.__name__ not in sys.stdlib_module_names  # a notebook and a bare folder have no file either


def _may_call(thing: Any) -> bool:
    """Whether it is a scheduler, a model that the user's code has made, or something that the user's code defines."""
    if isinstance(thing, partial):
        return _may_call(thing.func)
    if isinstance(thing, type):
        return _is_ours(thing) or _is_defined_by_user(thing)
    if inspect.ismethod(thing) and thing.__name__ == "select" and _is_ours(type(thing.__self__)):
        return True
    return not inspect.ismodule(thing) and (hasattr(thing, "predict") or _is_defined_by_user(thing))


def _is_ours(kind: type) -> bool:
    """Whether a class is one of our schedulers or models, or derives from one."""
    homes = tuple(f"{_PACKAGE.name}.{folder.name}." for folder in _OFFERED)
    is_offered = hasattr(kind, "choose") or hasattr(kind, "_fields")
    return is_offered and any(base.__module__.startswith(homes) for base in kind.__mro__)


def _is_defined_by_user(thing: Any) -> bool:
    module = sys.modules.get(getattr(thing, "__module__", None) or "builtins")
    if file := getattr(module, "__file__", None):
        return is_users_file(Path(file).resolve())
    return module is not None and module.__name__ == "__main__"


def is_users_file(file: Path) -> bool:
    """Whether a file belongs neither to Python, nor to a library, nor to this package."""
    if file.is_relative_to(_PACKAGE):
        return False
    for folder in file.parents:
        if folder.name in ("site-packages", "dist-packages"):
            return file.relative_to(folder).parts[0] not in _library_entries(folder)
        if (folder / "os.py").is_file():  # the landmark by which Python finds its own library
            return False
    return True


@cache
def _library_entries(site: Path) -> set[str]:
    """The names of the files and folders that libraries have put in a folder of installed packages."""
    entries: set[str] = set()
    for package in importlib.metadata.distributions(path=[str(site)]):
        # PEP 610: an installer records any source but an index. Conda's record names the machine that built it.
        from_source = package.read_text("direct_url.json") and "conda" not in (package.read_text("INSTALLER") or "")
        if not (from_source or any(map(_REQUIRES_US.match, package.requires or ()))):
            entries |= {re.split("[/,]", line)[0] for line in (package.read_text("RECORD") or "").splitlines()}
            for name in (package.read_text("top_level.txt") or "").split():  # system packages have no RECORD
                entries |= {name, f"{name}.py"}
    return entries
