"""Finished cells on disk. A cell's files are named after its settings, so new settings overwrite nothing."""

import hashlib
import json
import logging
from pathlib import Path
from typing import Any

from sb3_uwsn.errors import InputError
from sb3_uwsn.files import atomic_write
from sb3_uwsn.sweeps.cells import Cell, Failure, Finished

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_REQUIRED = {"settings", "versions", "metrics", "training"}


def read_record(path: str | Path) -> dict[str, Any] | None:
    """A stored cell, or None if it is missing or damaged. One of a newer format is refused."""
    try:
        record = json.loads(Path(path).read_bytes())
        is_newer = record["format_version"] > FORMAT_VERSION
        if not is_newer and (missing := _REQUIRED - set(record)):
            raise KeyError(missing)
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        logger.warning("%s is damaged, so its cell will run again.", path)
        return None
    if is_newer:
        raise InputError(
            f"{path} has format version {record['format_version']}, and this release reads up to {FORMAT_VERSION}: "
            "upgrade sb3_uwsn"
        )
    return record


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class Store:
    """The ``cells`` folder of a sweep's results."""

    def __init__(self, out: Path) -> None:
        self.folder = out / "cells"

    def path(self, cell: Cell, suffix: str = ".json") -> Path:
        """A cell's record; with ``.npz`` its results, with ``.zip`` its model, with ``.error.txt`` its failure."""
        return self.folder / f"{cell.key}{suffix}"

    def read(self, cell: Cell) -> dict[str, Any] | None:
        """The cell's record, if the cell is finished and each of its files is as it was written."""
        if (record := read_record(self.path(cell))) is None:
            return None
        files = [self.path(cell, suffix) for suffix in ((".npz", ".zip") if cell.trains else (".npz",))]
        if record.get("files") != {file.suffix: _checksum(file.read_bytes()) for file in files if file.is_file()}:
            logger.warning("A file of %s is missing or damaged, so the cell will run again.", cell)
            return None
        return record

    def n_from_other_code(self, keys: set[str], code: dict[str, str]) -> int:
        """How many stored cells, apart from these, another version of this package or of its libraries computed."""
        others = (file for file in self.folder.glob("*.json") if file.stem not in keys)
        return sum(json.dumps(code).encode() not in file.read_bytes() for file in others)

    def write(self, cell: Cell, finished: Finished) -> dict[str, Any]:
        """Store the results and the model, and then the record, which marks the cell as finished."""
        for suffix, content in finished.files.items():
            with atomic_write(self.path(cell, suffix)) as file:
                file.write(content)
        names = {"scenario": cell.scenario_name, "name": cell.name, "seed": cell.seed, "axes": cell.point}
        record = {"format_version": FORMAT_VERSION, **names, "settings": cell.settings, "inputs": cell.inputs}
        record |= finished.values
        record["files"] = {suffix: _checksum(content) for suffix, content in finished.files.items()}
        with atomic_write(self.path(cell)) as file:
            file.write(json.dumps(record).encode())
        self.path(cell, ".error.txt").unlink(missing_ok=True)
        return record

    def write_failure(self, cell: Cell, failure: Failure) -> Path:
        """Keep a failure's traceback until the cell succeeds, and return its file."""
        path = self.path(cell, ".error.txt")
        with atomic_write(path) as file:
            file.write(f"{cell}: {failure.message}\n\n{failure.traceback}".encode(errors="replace"))
        return path
