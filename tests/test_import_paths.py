"""Text from a file or a command line calls nothing but schedulers and the user's own code."""

import subprocess
import sys

import pytest

from sb3_uwsn import Scenario
from sb3_uwsn.errors import InputError
from sb3_uwsn.import_paths import import_object
from sb3_uwsn.schedulers.adapters import as_scheduler

RULES = """
import functools, os, subprocess
from os import system
from subprocess import Popen
from numpy import sin
from sb3_uwsn import make_scheduler

def first(state, n=3):
    return state.candidates[:n]

class Rota:
    def select(self, state):
        return first(state)

class Note:
    def __init__(self, file):
        open(file, "w").close()

bound, rota, cached = functools.partial(first, n=3), Rota(), functools.cache(first)
nearest = make_scheduler("nearest", "UWSNTrack-v0")
shell = functools.partial(Popen, shell=True)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "own_rules.py").write_text(RULES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", sys.path.copy())
    yield tmp_path
    for name in ("own_rules", "lab", "lab.rules"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    "path",
    [
        "subprocess:Popen",
        "os:system",
        "posix:system",
        "builtins:eval",
        f"{subprocess.__file__}:Popen",
        "numpy:load",
        "yaml:unsafe_load",
        "sb3_uwsn:compare",
        "sb3_uwsn.files:atomic_write",
        "sb3_uwsn.schedulers.adapters:as_scheduler",
        "sb3_uwsn.schedulers.adapters:yaml.unsafe_load",
        "own_rules:Popen",
        "own_rules:system",
        "own_rules:sin",
        "own_rules:shell",
        "own_rules:os",
        "own_rules.py:subprocess.Popen",
        "own_rules.py:first.__globals__",
        "own_rules.py:nearest.scenario.to_yaml",
    ],
)
def test_other_peoples_code_is_refused(path):
    with pytest.raises(InputError, match="not your own code"):
        import_object(path)


@pytest.mark.parametrize(
    "text", ["subprocess:Popen:args=touch ran,shell=true", "own_rules:Popen:args=touch ran,shell=true"]
)
def test_a_command_is_never_started(text, monkeypatch):
    monkeypatch.setattr(subprocess.Popen, "__init__", lambda *_, **__: pytest.fail("it was called"))
    with pytest.raises(InputError, match="is no scheduler"):
        as_scheduler(text, Scenario())


def test_a_class_that_is_no_scheduler_is_not_made(folder):
    with pytest.raises(InputError, match="is no scheduler"):
        as_scheduler("own_rules:Note:file=ran", Scenario())
    assert not (folder / "ran").exists()


@pytest.mark.parametrize("module", ["this", "numpy.f2py.__main__", "sb3_uwsn.__main__"])
def test_other_peoples_modules_are_not_even_imported(module):
    sys.modules.pop(module, None)
    with pytest.raises(InputError, match="not your own code"):
        import_object(f"{module}:main")
    assert module not in sys.modules


@pytest.mark.parametrize("name", ["first", "Rota", "bound", "rota", "rota.select", "cached", "nearest.select"])
def test_the_users_own_rules_are_found(name):
    assert as_scheduler(f"own_rules:{name}", Scenario()).max_batch == 1


def test_our_schedulers_can_be_named_by_their_path():
    assert as_scheduler("sb3_uwsn.schedulers.one_step:Greedy:price=0.5", Scenario()).price == 0.5


@pytest.mark.parametrize(
    ("records", "is_users"),
    [
        ({}, False),
        ({"direct_url.json": "{}", "INSTALLER": "conda"}, False),
        ({"direct_url.json": "{}", "INSTALLER": "pip"}, True),
        ({"METADATA": "Name: lab\nRequires-Dist: sb3-uwsn>=0.1\n"}, True),
    ],
)
def test_an_installed_package_is_the_users_if_it_came_from_source_or_depends_on_us(folder, records, is_users):
    site = folder / "site-packages"
    files = {"lab/__init__.py": "", "lab/rules.py": "def first(state): return state.candidates[:3]"}
    records = {"METADATA": "Name: lab\n", "RECORD": "".join(f"{name},,\n" for name in files)} | records
    for name, text in (files | {f"lab-1.0.dist-info/{name}": text for name, text in records.items()}).items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text)
    sys.path.append(str(site))
    if is_users:
        assert import_object("lab.rules:first").__name__ == "first"
    else:
        with pytest.raises(InputError, match="not your own code"):
            import_object("lab.rules:first")
        assert "lab" not in sys.modules
