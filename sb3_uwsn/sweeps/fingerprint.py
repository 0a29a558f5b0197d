"""Digests of the code that computes a cell. They are part of its key, so no table mixes the numbers of two versions."""

import hashlib
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path

LIBRARIES = {
    "stable-baselines3": "stable_baselines3",
    "sb3-contrib": "sb3_contrib",
    "gymnasium": "gymnasium",
    "torch": "torch",
    "numpy": "numpy",
    "numba": "numba",
    "deap": "deap",
}
"""The libraries on which the numbers depend, each with the name by which it is imported."""

_PACKAGE = Path(__file__).parents[1]
_COMPUTE_NO_CELL = ("cli", "live", "reproduction", "smoothing")


def digest(contents: Mapping[str, bytes]) -> str:
    """A short hash of named contents."""
    hashes = {name: hashlib.sha256(contents[name]).hexdigest() for name in sorted(contents)}
    return hashlib.sha256(repr(hashes).encode()).hexdigest()[:20]


def files_digest(files: Iterable[Path], root: Path) -> str:
    """A short hash of files, which stays the same when their root moves."""
    return digest({file.relative_to(root).as_posix(): file.read_bytes() for file in files})


@cache
def our_code() -> dict[str, str]:
    """The libraries' versions, and a digest of this package's source and shipped policies, which any fix changes."""
    files = [*_PACKAGE.rglob("*.py"), *_PACKAGE.rglob("*.zip")]
    computing = (file for file in files if file.relative_to(_PACKAGE).parts[0] not in _COMPUTE_NO_CELL)
    # The part after a plus names a build, such as torch's +cpu, which may differ between a laptop and a cluster.
    releases = {library: version(library).partition("+")[0] for library in LIBRARIES}
    return {"sb3_uwsn": files_digest(computing, _PACKAGE), **releases}
