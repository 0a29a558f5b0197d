"""The results file: NumPy's ``.npz`` with a JSON header, and no pickle."""

import json
import zipfile
import zlib
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sb3_uwsn import __version__
from sb3_uwsn.errors import InputError
from sb3_uwsn.evaluation.tally import Run
from sb3_uwsn.files import atomic_write
from sb3_uwsn.scenario.settings import Scenario

if TYPE_CHECKING:
    from sb3_uwsn.evaluation.results import Results

FORMAT_VERSION = 1
_PARTS = [part.name for part in fields(Run)]


def save(path: str | Path, results: "Results") -> None:
    """Write the results. An interruption keeps the old file."""
    listed: list[tuple[str, float | None, Run]] = [(name, None, run) for name, run in results.runs.items()]
    listed += [(name, value, run) for name, sweep in results.sweeps.items() for value, run in sweep.items()]
    header = {
        "format_version": FORMAT_VERSION,
        "written_by": f"sb3_uwsn {__version__}",
        "scenario": results.scenario.model_dump(mode="json"),
        "baseline": results.baseline,
        "vessels": list(results.vessels),
        "node_names": list(results.node_names),
        "runs": [[name, value] for name, value, _ in listed],
    }
    arrays: dict[str, Any] = {
        f"{i}_{part}": getattr(run, part) for i, (*_, run) in enumerate(listed) for part in _PARTS
    }
    with atomic_write(path) as file:
        np.savez_compressed(file, header=json.dumps(header).encode(), seeds=np.array(results.seeds), **arrays)


def load(path: str | Path) -> dict[str, Any]:
    """The arguments of :class:`Results` that a file holds."""
    try:
        with Path(path).open("rb") as file, np.load(file, allow_pickle=False) as stored:
            header = json.loads(stored["header"].item())
            if header["format_version"] <= FORMAT_VERSION:
                return _unpack(header, stored)
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not a file from Results.save") from error
    raise InputError(
        f"{path} has format version {header['format_version']}, and this release reads up to {FORMAT_VERSION}: "
        "upgrade sb3_uwsn"
    )


def _unpack(header: dict[str, Any], stored: Any) -> dict[str, Any]:
    runs, sweeps = {}, {}  # type: ignore[var-annotated]
    for i, (name, value) in enumerate(header["runs"]):
        run = Run(*(stored[f"{i}_{part}"] for part in _PARTS))
        if value is None:
            runs[name] = run
        else:
            sweeps.setdefault(name, {})[value] = run
    given = {key: header[key] for key in ("baseline", "vessels", "node_names")}
    scenario = Scenario(**header["scenario"])
    return given | {"scenario": scenario, "seeds": stored["seeds"].tolist(), "runs": runs, "sweeps": sweeps}
