"""The user's files that travel with cells: layouts, tracks, models and Python files."""

import ast
import hashlib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.schedulers import SCHEDULERS

_TARGET = re.compile(r"(?P<source>.*?)(?P<attribute>:[A-Za-z_][\w.]*)?(?P<options>:\w+=.*)?", re.DOTALL)
_BESIDE_A_MODEL = ("*-v[0-9]*/config.yml", "*-v[0-9]*/vecnormalize.pkl")  # in a run folder of the zoo


class Inputs:
    """Reads each file once, and names it after its content. So an edit changes the cells that use the file.

    :param folder: What relative paths start from.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.contents: dict[str, bytes] = {}
        """The content of each file, by its name in the cells."""
        self.paths: dict[str, str] = {}
        """The user's path for each name that a cell may hold."""
        self._digests: dict[tuple[Path, ...], str] = {}

    def scenario(self, scenario: Scenario) -> dict[str, Any]:
        """All of a scenario's settings."""
        settings = scenario.model_dump(mode="json")
        for source in (settings["layout"], settings["tracks"]):
            if isinstance(source, dict):
                path = self.locate(source["path"])
                source["path"] = self._add(path, path.parent, [path])
        return settings

    def reference(self, text: str) -> str:
        """A scheduler or a reward. Names, and modules that are installed, stay as they are."""
        source, attribute, options = _TARGET.fullmatch(text).groups("")  # type: ignore[union-attr]
        path = self.locate(source)
        if attribute:
            path = path if path.suffix == ".py" else self.locate(f"{source}.py")
            if not path.is_file() and not source.endswith(".py"):
                return text
            return self._add(path, path.parent, _with_imports(path)) + attribute + options
        path = path if path.exists() else Path(f"{path}.zip") if Path(f"{path}.zip").is_file() else path
        if source.lower() in SCHEDULERS or (source.isidentifier() and not path.exists()):
            return text
        run = path if path.is_dir() else path.parent
        models = set(run.glob("*.zip")) - set(run.glob("rl_model_*_steps.zip")) if path.is_dir() else {path}
        beside = [file for pattern in _BESIDE_A_MODEL for file in run.glob(pattern)]
        return self._add(path, run, [*models, *beside]) + options

    def used_by(self, settings: dict[str, Any]) -> dict[str, str]:
        """The part of :attr:`paths` that some settings need."""
        text = str(settings)
        return {name: path for name, path in self.paths.items() if name.partition("/")[0] in text}

    def locate(self, path: str) -> Path:
        """The place of a path that the sweep names."""
        return self.folder / Path(path).expanduser()

    def _add(self, path: Path, root: Path, files: Iterable[Path]) -> str:
        """Take in some files under ``root``, and return the name of ``path`` among them."""
        group = tuple(sorted(files))
        if group not in self._digests:
            contents = {file.relative_to(root).as_posix(): _read(file) for file in group}
            digests = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
            self._digests[group] = digest = "input-" + hashlib.sha256(repr(digests).encode()).hexdigest()[:20]
            self.contents |= {f"{digest}/{name}": content for name, content in contents.items()}
        name = (self._digests[group] / path.relative_to(root)).as_posix()
        self.paths[name] = str(path.resolve())
        return name


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise ScenarioError(f"cannot read {file}: {error.strerror}") from None


def _with_imports(file: Path) -> list[Path]:
    """A Python file, and the files beside it that it imports, directly or not."""
    files = [file]
    for each in files:
        try:
            nodes = list(ast.walk(ast.parse(_read(each), str(each))))
        except SyntaxError as error:
            raise ScenarioError(f"{each} is not valid Python: {error}") from None
        names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
        names |= {node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module}
        files += [path for name in names if (path := file.with_name(f"{name}.py")).is_file() and path not in files]
    return files
