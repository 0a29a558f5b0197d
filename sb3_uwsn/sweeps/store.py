"""Finished cells on disk. A cell's files are named after its settings, so new settings overwrite nothing."""

import json
import logging
from pathlib import Path
from tempfile import TemporaryFile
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


class Store:
    """The ``cells`` folder of a sweep's results."""

    def __init__(self, out: Path) -> None:
        self.folder = out / "cells"

    def prepare(self) -> None:
        """Make the folder, and find out before any work is done whether it takes files."""
        self.folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=self.folder).close()

    def path(self, cell: Cell, suffix: str = ".json") -> Path:
        """A cell's record; with ``.npz`` its results, with ``.zip`` its model, with ``.error.txt`` its failure."""
        return self.folder / f"{cell.key}{suffix}"

    def read(self, cell: Cell) -> dict[str, Any] | None:
        """The cell's record, if the cell is finished."""
        record = read_record(self.path(cell))
        suffixes = (".npz", ".zip") if cell.trains else (".npz",)
        return record if all(self.path(cell, suffix).is_file() for suffix in suffixes) else None

    def write(self, cell: Cell, finished: Finished) -> dict[str, Any]:
        """Store the results and the model, and then the record, which marks the cell as finished."""
        for suffix, content in finished.files.items():
            with atomic_write(self.path(cell, suffix)) as file:
                file.write(content)
        names = {"scenario": cell.scenario_name, "name": cell.name, "seed": cell.seed}
        record = {"format_version": FORMAT_VERSION, **names, "settings": cell.settings, "inputs": cell.inputs}
        record |= finished.values
        with atomic_write(self.path(cell)) as file:
            file.write(json.dumps(record).encode())
        self.path(cell, ".error.txt").unlink(missing_ok=True)
        return record

    def write_failure(self, cell: Cell, failure: Failure) -> None:
        """Keep a failure's traceback until the cell succeeds."""
        with atomic_write(self.path(cell, ".error.txt")) as file:
            file.write(f"{cell}: {failure.message}\n\n{failure.traceback}".encode(errors="replace"))
