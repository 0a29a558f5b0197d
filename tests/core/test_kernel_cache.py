import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from sb3_uwsn import jit
from sb3_uwsn.envs import stepping

SOURCES = {
    "step.py": "from sb3_uwsn.parts import (\n    SPOKES,\n    wheel,\n)\n",
    "parts/__init__.py": "from sb3_uwsn.parts.hub import SPOKES\n",
    "parts/hub.py": "SPOKES = 8\n",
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


def test_the_key_follows_every_import_that_the_parser_finds():
    package = Path(jit.__file__).parent
    for file in package.rglob("*.py"):
        imports = [node for node in ast.parse(file.read_bytes()).body if isinstance(node, ast.ImportFrom)]
        places = [package.parent.joinpath(*node.module.split(".")) for node in imports]
        named = [place / alias.name for place, node in zip(places, imports, strict=True) for alias in node.names]
        expected = {path.with_suffix(".py") for path in places + named if path.with_suffix(".py").is_file()}
        assert expected <= set(jit._imported_files(file.read_bytes())), file


def test_the_step_is_cached_under_its_key():
    assert jit.source_digest(Path(stepping.__file__)) in Path(stepping.advance.stats.cache_path).parts


def test_the_package_imports_itself_only_in_the_form_that_the_key_follows():
    for file in Path(jit.__file__).parent.rglob("*.py"):
        source = file.read_text(encoding="utf-8")
        for node in ast.walk(ast.parse(source)) if "sb3_uwsn.jit" in source else ():
            assert not (isinstance(node, ast.ImportFrom) and node.level), file
            assert not (isinstance(node, ast.Import) and node.names[0].name.startswith("sb3_uwsn")), file


def third(values):
    return jit.borrow(values)[2]


@pytest.fixture
def new_kernel(tmp_path, monkeypatch):
    """Makes a kernel that knows only what is on disk, as in a new process."""
    monkeypatch.setattr(jit.CONFIG, "CACHE_DIR", str(tmp_path))
    return lambda: jit.kernel(third)


def flip_machine_code(data):
    """The pickle stays valid, so only a checksum can tell."""
    middle = len(data) // 4
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        ("nbi", lambda data: data[: len(data) // 2]),
        ("nbi", lambda data: b""),
        ("nbc", lambda data: data[: len(data) // 2]),
        ("nbc", lambda data: bytes(len(data))),
        ("nbc", flip_machine_code),
    ],
)
def test_a_damaged_file_is_compiled_again_once(new_kernel, tmp_path, suffix, damage):
    new_kernel()(np.arange(3))
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    for n_hits in (0, 1):
        kernel = new_kernel()
        assert kernel(np.arange(3)) == 2
        assert len(kernel.stats.cache_hits) == n_hits


def test_code_without_bounds_checks_is_not_reused_with_them(new_kernel, monkeypatch):
    monkeypatch.setattr(jit.CONFIG, "BOUNDSCHECK", 0)
    new_kernel()(np.arange(3))
    monkeypatch.setattr(jit.CONFIG, "BOUNDSCHECK", 1)
    with pytest.raises(IndexError):
        new_kernel()(np.arange(3)[:2])


EPISODES = """
import gymnasium, sb3_uwsn.envs.scale
sb3_uwsn.envs.scale.N_PASSES = 2  # the pilot passes are slow in plain Python
rewards = []
for name in ("UWSNTrack-v0", "UWSNLifetime-v0", "UWSNFaulty-v0"):
    env = gymnasium.make(name)
    scheduler = sb3_uwsn.make_scheduler("greedy", env)
    observation, _ = env.reset(seed=0)
    for _ in range(8):
        observation, reward, *_ = env.step(scheduler.predict(observation)[0])
        rewards.append(float(reward))
print(rewards)
"""


def test_the_envs_give_the_same_rewards_without_the_compiler():
    def rewards(disabled):
        variables = os.environ | {"NUMBA_DISABLE_JIT": disabled}
        return json.loads(subprocess.check_output([sys.executable, "-W", "error", "-c", EPISODES], env=variables))

    assert rewards("1") == pytest.approx(rewards("0"), rel=1e-5)
