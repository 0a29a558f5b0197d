"""What a user gets from an install: every file, every dependency, and a message for each missing extra."""

import ast
import re
import sys
import tomllib
import zipfile
from importlib import import_module
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
import yaml
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import sb3_uwsn
from sb3_uwsn import cli
from sb3_uwsn.extras import MissingExtraError

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
DATA = [
    "py.typed",
    *(f"schedulers/weights/{task}.zip" for task in ("track", "lifetime", "faulty")),
    *(f"scenario/examples/{name}.yaml" for name in ("bowhead", "dasar", "dense", "rough", "solent", "sonobuoys")),
    *(f"zoo_configs/{algorithm}.yml" for algorithm in ("d3qn_per", "dqn", "qrdqn", "maskable_ppo")),
    "evaluation/templates/base.html",
    "evaluation/templates/report.html",
    "live/templates/track.html",
    "reproduction/paper.yaml",
    "reproduction/mock_data.yaml",
]


def names(requirements):
    return {canonicalize_name(Requirement(text).name) for text in requirements}


def libraries(file):
    nodes = list(ast.walk(ast.parse(file.read_text(encoding="utf-8"))))
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    return {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"sb3_uwsn"}


def test_the_wheel_holds_the_whole_package_and_nothing_else(tmp_path):
    with zipfile.ZipFile(next(WheelBuilder(str(ROOT)).build(directory=str(tmp_path)))) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
        entry_points = wheel.read(f"sb3_uwsn-{sb3_uwsn.__version__}.dist-info/entry_points.txt").decode()
    files = (file for file in (ROOT / "sb3_uwsn").rglob("*") if file.is_file() and "__pycache__" not in file.parts)
    assert packed == {file.relative_to(ROOT).as_posix() for file in files}
    assert packed >= {f"sb3_uwsn/{name}" for name in DATA}
    assert "sb3-uwsn = sb3_uwsn.cli:main" in entry_points


def test_every_imported_library_is_declared():
    providers, always = packages_distributions(), names(PROJECT["dependencies"])
    optional = always | names(text for extra in set(EXTRAS) - {"docs", "dev"} for text in EXTRAS[extra])
    undeclared = set()
    for file in (ROOT / "sb3_uwsn").rglob("*.py"):
        is_optional = file.parent.name == "integrations" or file.parts[-2:] == ("sweeps", "cluster.py")
        for library in libraries(file):
            if not names(providers.get(library, [library])) & (optional if is_optional else always):
                undeclared.add((file.name, library))
    assert undeclared == set()


def test_the_constraints_pin_a_version_that_each_requirement_allows():
    lines = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#")]
    assert [line for line in lines if not re.fullmatch(r"[a-z0-9-]+==[\w.]+", line)] == []
    pins = dict(line.split("==") for line in lines)
    for text in [*PROJECT["dependencies"], *(text for extra in EXTRAS.values() for text in extra)]:
        if (requirement := Requirement(text)).name != "sb3_uwsn":
            assert pins[canonicalize_name(requirement.name)] in requirement.specifier


def test_the_version_is_the_same_everywhere():
    assert PROJECT["version"] == sb3_uwsn.__version__ == yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"]
    assert f"## {sb3_uwsn.__version__}\n" in (ROOT / "CHANGELOG.md").read_text()


@pytest.mark.parametrize(
    ("extra", "module", "command"),
    [("zoo", "rl_zoo3", "train"), ("zoo", "rl_zoo3", "enjoy"), ("onnx", "onnx", "export pretrained")],
)
def test_a_command_without_its_extra_says_how_to_install_it(extra, module, command, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtraError, match=re.escape(f'pip install ".[{extra}]"')):
        cli.app(command.split(), standalone_mode=False)


def test_the_stone_soup_manager_without_its_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "stonesoup", None)
    monkeypatch.delitem(sys.modules, "sb3_uwsn.integrations.stonesoup", raising=False)
    with pytest.raises(MissingExtraError, match=re.escape('pip install ".[stonesoup]"')):
        import_module("sb3_uwsn.integrations.stonesoup")
