import ast
from pathlib import Path

import pytest

from sb3_uwsn import jit
from sb3_uwsn.envs import stepping

SOURCES = {
    "step.py": "from sb3_uwsn.parts import wheel\n",
    "parts/wheel.py": "from sb3_uwsn.constants import RADIUS\n",
    "constants.py": "RADIUS = 1\n",
    "unrelated.py": "",
}


@pytest.mark.parametrize("edited", SOURCES)
def test_the_key_changes_with_every_file_that_a_kernel_depends_on_and_no_other(tmp_path, monkeypatch, edited):
    def digest(folder, extra):
        package = tmp_path / folder / "sb3_uwsn"
        (package / "parts").mkdir(parents=True)
        for name, source in SOURCES.items():
            (package / name).write_text(source + (extra if name == edited else ""))
        monkeypatch.setattr(jit, "_PACKAGE", package)
        return jit.source_digest(package / "step.py")

    assert (digest("before", "") == digest("after", "RADIUS = 2\n")) == (edited == "unrelated.py")


def test_the_step_is_cached_under_its_key():
    assert jit.source_digest(Path(stepping.__file__)) in Path(stepping.advance.stats.cache_path).parts


def test_the_package_imports_itself_only_in_the_form_that_the_key_follows():
    for file in Path(jit.__file__).parent.rglob("*.py"):
        source = file.read_text(encoding="utf-8")
        for node in ast.walk(ast.parse(source)) if "sb3_uwsn.jit" in source else ():
            assert not (isinstance(node, ast.ImportFrom) and node.level), file
            assert not (isinstance(node, ast.Import) and node.names[0].name.startswith("sb3_uwsn")), file
