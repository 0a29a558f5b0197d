"""The user's files that travel with cells: layouts, tracks, models and Python files."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from sb3_uwsn.errors import InputError
from sb3_uwsn.import_paths import IMPORT_PATH, import_object, without_options
from sb3_uwsn.models.freezing import FROZEN, pickled_class
from sb3_uwsn.scenario.parts import CLASS, CODE
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.schedulers import SCHEDULERS
from sb3_uwsn.sweeps.fingerprint import digest
from sb3_uwsn.sweeps.user_code import Sources, fresh_imports, read

MODULE_MARK = "@"
"""In the cells, ``input-<digest>/rules.py`` names a file, and ``input-<digest>@pkg.rules`` a module."""

_GROUP = re.compile(r"input-[0-9a-f]{20}")
_BESIDE_A_MODEL = ("config.yml", "scenario.yaml", "vecnormalize.pkl")  # in a run folder of the zoo


def group_of(name: str) -> str:
    """The folder that holds an input file, together with the files that it needs."""
    return re.split(f"[/{MODULE_MARK}]", name)[0]


def class_file(code_digest: str) -> str:
    """The name of the pickle of a class from the sweep's own program. No group of the user's files has that digest."""
    return f"input-{digest({'': code_digest.encode()})}/class.pickle"


def parts_in(settings: dict[str, Any]) -> list[dict[str, Any]]:
    """The settings of each of the user's models, among all those of a scenario."""
    return list(filter(None, [*settings["models"].values(), *settings["assumed"].get("models", {}).values()]))


class Inputs:
    """Reads each file once, and names it after its content. So an edit changes the cells that use the file.

    :param folder: What relative paths start from.
    :param trust: Whether a model file may run pickled code.
    """

    def __init__(self, folder: Path, trust: bool) -> None:
        self.folder = folder
        self.trust = trust
        self.contents: dict[str, bytes] = {}
        """The content of each file, by its name in the cells."""
        self._paths: dict[str, dict[str, str]] = {}  # for each group, the user's path for each name
        self._modules: dict[str, set[str]] = {}  # for each group
        self._groups: dict[tuple[Any, ...], str] = {}
        self._code: dict[tuple[str, bool], tuple[str, Any]] = {}

    def scenario(self, scenario: Scenario) -> dict[str, Any]:
        """All of a scenario's settings. This is the place for each setting that names a file or the user's code."""
        settings = scenario.model_dump(mode="json")
        parts = parts_in(settings)
        for source in (settings["layout"], settings["tracks"], *parts):
            if isinstance(source, dict) and isinstance(source.get("path"), str):
                path = self.locate(source["path"])
                source["path"] = self._add(path, path.parent, [path])
        for part in parts:
            if part.get(CODE) in FROZEN:
                part[CLASS] = self._class_in_memory(part[CODE], part[CLASS])
            elif IMPORT_PATH.fullmatch(part.get(CLASS, "")):
                part[CLASS], _ = self.code(part[CLASS])
        return settings

    def _class_in_memory(self, code_digest: str, name: str) -> str:
        """Take in a model's class that the program gave as an object. A notebook's has no file to send."""
        file = class_file(code_digest)
        self.contents[file] = pickled_class(code_digest)
        self._paths[group_of(file)] = {file: name}
        return file

    def scheduler(self, text: str) -> str:
        """A scheduler with its options. A name stays as it is."""
        target = without_options(text)
        options = text.removeprefix(target)
        path = self.locate(target)
        if IMPORT_PATH.fullmatch(target) and not os.path.exists(path):
            name, _ = self.code(target)
            return name + options
        if not os.path.exists(path) and os.path.isfile(f"{path}.zip"):
            path = Path(f"{path}.zip")
        if target.lower() in SCHEDULERS or (target.isidentifier() and not os.path.exists(path)):
            return text
        return self._model(path) + options

    def code(self, path: str, load: Callable[[str], Any] | None = None) -> tuple[str, Any]:
        """Take in what ``module:name`` or ``file.py:name`` names, with all of the user's code that it imports.

        What a sweep file may not name is refused here, by its original file: a copy would pass for the user's own.

        :param load: Finds the object or refuses it, for a caller that needs the object. By default it is only checked.
        :return: The import path for the cells, and what ``load`` gave.
        """
        key = (path, load is None)
        if key not in self._code:
            self._code[key] = self._take_code(path, load or _check)
        return self._code[key]

    def used_by(self, settings: dict[str, Any]) -> tuple[dict[str, str], frozenset[str]]:
        """The user's path for each name in some settings, and the user's modules that go with those."""
        groups = sorted(set(_GROUP.findall(str(settings))))
        paths = {name: path for group in groups for name, path in self._paths.get(group, {}).items()}
        return paths, frozenset(module for group in groups for module in self._modules.get(group, ()))

    def locate(self, path: str) -> Path:
        """The place of a path that the sweep names."""
        return self.folder / os.path.expanduser(path)

    def _model(self, path: Path) -> str:
        """A model file, or a run's folder."""
        from sb3_uwsn.schedulers.model_files import open_model  # PyTorch is slow to import

        run = path if path.is_dir() else path.parent
        models = set(run.glob("*.zip")) - set(run.glob("rl_model_*_steps.zip")) if path.is_dir() else {path}
        beside = [file for name in _BESIDE_A_MODEL for file in run.glob(f"*-v[0-9]*/{name}")]
        name = self._add(path, run, [*models, *beside])
        if not self.trust:
            open_model(path)  # refuses, before any cell runs, what only pickle can open
        return name

    def _take_code(self, path: str, load: Callable[[str], Any]) -> tuple[str, Any]:
        if not (match := IMPORT_PATH.fullmatch(path)):
            raise InputError(f"expected an import path such as my_module:name or my_file.py:name, got {path!r}")
        source, attribute = match.group("module", "attribute")
        file = Path(os.path.normpath(self.locate(source))) if source.endswith(".py") else None
        root = self.folder if file is None or file.is_relative_to(self.folder) else file.parent
        folders = [file.parent, root] if file else [root]
        sources = Sources(folders)
        if file:
            sources.add_file(file)
        else:
            sources.add_module(source)
            sources.modules |= sources.installed.keys() & {source.partition(".")[0]}  # it may have been reinstalled
        with fresh_imports(folders, sources.modules):
            found = load(f"{file or source}:{attribute}")

        # What lies elsewhere does not travel, but an edit to it changes the cells all the same.
        travelling = {each for each in sources.files if each.is_relative_to(root)}
        elsewhere = [digest({each.name: read(each)}) for each in sources.files - travelling]
        group = self._group(root, travelling, repr(sorted([*elsewhere, *sources.installed.values()])))
        name = f"{group}/{file.relative_to(root).as_posix()}" if file else f"{group}{MODULE_MARK}{source}"
        self._paths[group][name] = str(file or source)
        self._modules[group] = self._modules.get(group, set()) | sources.modules
        return f"{name}:{attribute}", found

    def _add(self, path: Path, root: Path, files: Iterable[Path]) -> str:
        """Take in some files under ``root``, and return the name of ``path`` among them."""
        group = self._group(root, files)
        name = (group / path.relative_to(root)).as_posix()
        self._paths[group][name] = str(path.resolve())
        return name

    def _group(self, root: Path, files: Iterable[Path], depends_on: str = "") -> str:
        """Take in some files under ``root``, and return the name of their folder in the cells."""
        files = sorted(files)
        key = (root, depends_on, *files)
        if key not in self._groups:
            contents = {file.relative_to(root).as_posix(): read(file) for file in files}
            group = self._groups[key] = "input-" + digest(contents | {"": depends_on.encode()})
            self.contents |= {f"{group}/{name}": content for name, content in contents.items()}
            self._paths.setdefault(group, {})
        return self._groups[key]


def _check(path: str) -> None:
    """A refusal ends the sweep. Code that fails by itself is left to its cells: it may need a cluster's packages."""
    try:
        import_object(path)
    except InputError as error:
        if not isinstance(error.__context__, ImportError):
            raise
    except (Exception, SystemExit):
        pass
