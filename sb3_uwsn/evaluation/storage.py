"""The results file: NumPy's ``.npz`` with a JSON header, and no pickle.

The header lists the runs, and run ``i`` has an array ``i_part`` for each part of :class:`Run`.
"""

import json
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from sb3_uwsn import __version__
from sb3_uwsn.errors import InputError
from sb3_uwsn.evaluation.measurements import Measurements
from sb3_uwsn.evaluation.tally import Run
from sb3_uwsn.files import atomic_write
from sb3_uwsn.scenario.settings import Scenario

FORMAT_VERSION = 4
_PARTS = [part.name for part in fields(Run)]
_IN_HEADER = (
    *("baseline", "vessels", "node_names", "references"),
    *("lost_distance", "modem_rows", "tracker_name", "spread_limit"),
)


def save(path: str | Path, results: Measurements) -> None:
    """Write the results. An interruption keeps the old file."""
    listed: list[dict[str, Any]] = [{"group": "runs", "name": name} for name in results.runs]
    runs = list(results.runs.values())
    for group, frontiers in (("sweeps", results.sweeps), ("probes", results.probes)):
        for name, frontier in frontiers.items():
            listed += [{"group": group, "name": name, "value": value} for value in frontier]
            runs += frontier.values()
    header = {"runs": listed} | {key: getattr(results, key) for key in _IN_HEADER}
    arrays = {f"{i}_{part}": getattr(run, part) for i, run in enumerate(runs) for part in _PARTS}
    write(path, results.scenario, results.seeds, header, arrays)


def write(path: str | Path, scenario: Scenario, seeds: Sequence[int], header: dict[str, Any], arrays: Any) -> None:
    """Write the results of any task."""
    header = header | {
        "format_version": FORMAT_VERSION,
        "written_by": f"sb3_uwsn {__version__}",
        "scenario": scenario.model_dump(mode="json"),
    }
    with atomic_write(path) as file:
        np.savez_compressed(file, header=json.dumps(header).encode(), seeds=np.array(seeds), **arrays)


def pack_runs(runs: dict[str, dict[float, Any]]) -> tuple[list[tuple[str, float]], dict[str, np.ndarray]]:
    """The list for a header, and the arrays, of runs that are named tuples and are kept by scheduler and factor."""
    listed = [(name, factor) for name, own in runs.items() for factor in own]
    parts = [runs[name][factor]._asdict() for name, factor in listed]
    return listed, {f"{i}_{part}": values for i, own in enumerate(parts) for part, values in own.items()}


def unpack_runs(listed: Sequence[tuple[str, float]], stored: Any, kind: Any) -> dict[str, dict[float, Any]]:
    """The reverse of :func:`pack_runs`, for runs of this class."""
    runs: dict[str, dict[float, Any]] = {}
    for i, (name, factor) in enumerate(listed):
        runs.setdefault(name, {})[factor] = kind(*(stored[f"{i}_{part}"] for part in kind._fields))
    return runs


def read(path: str | Path, unpackers: dict[str, Callable[[dict[str, Any], Any], Any]]) -> Any:
    """What the function for the file's task makes of its header and its arrays."""
    try:
        with Path(path).open("rb") as file, np.load(file, allow_pickle=False) as stored:
            header = json.loads(stored["header"].item())
            is_newer = header["format_version"] > FORMAT_VERSION
            task = header["scenario"].get("task", "track") if not is_newer else None
            if task in unpackers:
                return unpackers[task](header, stored)
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is damaged, or is not a file from Results.save") from error
    if not is_newer:
        raise InputError(f"{path} holds the results of another task: open it with Results.load")
    raise InputError(
        f"{path} has format version {header['format_version']}, and this release reads up to {FORMAT_VERSION}: "
        "upgrade sb3_uwsn"
    )


def _from_format_1(header: dict[str, Any], stored: Any) -> dict[str, Any]:
    """Format 1 had no probes and no modems, and did not name its references. Their rows of choices are too wide."""
    most_members = np.max(header["scenario"]["cluster_size"])
    listed = []
    references = []
    for i, (name, value) in enumerate(header["runs"]):
        listed.append({"group": "runs" if value is None else "sweeps", "name": name, "value": value})
        if value is None and (name.lower() == "all" or stored[f"{i}_opening"].shape[1] > most_members):
            references.append(name)
    absent: dict[str, Any] = {"lost_distance": None, "modem_rows": [], "tracker_name": None}
    return header | absent | {"runs": listed, "references": references}


def unpack(header: dict[str, Any], stored: Any) -> dict[str, Any]:
    """The arguments of :class:`Measurements` that an open file holds."""
    header = _from_format_1(header, stored) if header["format_version"] == 1 else header
    header = {"spread_limit": None} | header  # which formats 1 and 2 did not have
    groups: dict[str, dict] = {"runs": {}, "sweeps": {}, "probes": {}}
    for i, entry in enumerate(header["runs"]):
        run = Run(*(stored[f"{i}_{part}"] for part in _PARTS))
        if entry["group"] == "runs":
            groups["runs"][entry["name"]] = run
        else:
            groups[entry["group"]].setdefault(entry["name"], {})[entry["value"]] = run
    given = {key: header[key] for key in _IN_HEADER}
    return given | groups | {"scenario": Scenario(**header["scenario"]), "seeds": stored["seeds"].tolist()}
