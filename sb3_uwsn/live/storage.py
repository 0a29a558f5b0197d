"""A live tracker's saved state: NumPy arrays by field name and a JSON header, in one ``.npz`` with no pickle."""

import json
import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sb3_uwsn.errors import InputError
from sb3_uwsn.files import atomic_write
from sb3_uwsn.live.clock import Clock
from sb3_uwsn.live.nodes import AXES, Nodes
from sb3_uwsn.readers.cells import listing

FORMAT_VERSION = 1
_HEADER = "online_tracker"
_PERSISTENT = "persistent errors"
_SEVERAL = "several targets"


class Memory(NamedTuple):
    """All that a tracker has come to know."""

    networks: Any  # a batch of one, of any task
    clock: Clock
    ignored: Counter[str]
    is_placed: np.ndarray  # (n_nodes,) whether each has a position
    has_moved: bool  # whether any was given to it during its work


def save(path: str | Path, memory: Memory, nodes: Nodes, scheduler: Any, n_shared: int = 1, **further: Any) -> None:
    """Write a tracker's memory, with what is needed to tell whether another tracker may take it over.

    :param n_shared: How many leading fields of the networks follow from the scenario, and are not saved.
    :param further: For the header.
    """
    header = further | {
        "setup": _setup(nodes),
        "clock": asdict(memory.clock),
        "ignored": memory.ignored,
        "generators": {name: generator.bit_generator.state for name, generator in _generators(scheduler).items()},
    }
    if memory.has_moved or not nodes.has_layout:
        header["moving"] = {"names": nodes.names, "unplaced": np.flatnonzero(~memory.is_placed).tolist()}
    _write_state(path, header, dict(_fields(memory.networks, n_shared)))


def restore(
    path: str | Path, nodes: Nodes, scheduler: Any, networks: Any, n_shared: int = 1
) -> tuple[Memory, dict[str, Any]]:
    """Read a memory into freshly deployed networks, and put the scheduler's generators back. Returns the header too."""
    header, arrays = _read_state(path)
    saved_setup = {_PERSISTENT: False, _SEVERAL: False} | header["setup"]
    for key, value in _setup(nodes).items():
        if (saved := saved_setup.get(key, value)) != value:
            raise InputError(f"{path} was saved with {key} {saved!r}, but this tracker has {value!r}")
    _fill(networks, n_shared, arrays)
    is_placed = np.ones(len(nodes.names), bool)
    if moving := header.get("moving"):  # nodes that move are known by their names, and others by their places
        is_placed[moving["unplaced"]] = False
        if tuple(moving["names"]) != nodes.names:
            raise InputError(f"{path} was saved with the nodes {listing(moving['names'])}, not {listing(nodes.names)}")
    else:
        charted = np.column_stack([networks.nodes[axis][0] for axis in AXES])
        n_known = 3 if nodes.has_depths else 2  # assumed depths stay as they were saved
        if (moved := np.abs(charted - nodes.positions)[:, :n_known].max(1) > 0.01).any():
            raise InputError(f"{path} was saved with node {nodes.names[moved.argmax()]} in another place")
    for name, generator in _generators(scheduler).items():
        generator.bit_generator.state = header["generators"].get(name, generator.bit_generator.state)
    return Memory(networks, Clock(**header["clock"]), Counter(header["ignored"]), is_placed, bool(moving)), header


def _setup(nodes: Nodes) -> dict[str, Any]:
    """The settings that give a saved state its meaning."""
    scenario = nodes.scenario
    of_traffic = {"sensor.range": scenario.sensor.range, "traffic.n_targets": scenario.traffic.n_targets}
    return (of_traffic if scenario.task == "traffic" else {}) | {
        _SEVERAL: scenario.task == "traffic",
        "n_nodes": len(nodes.names),
        "n_candidates": scenario.n_candidates,
        "dimensions": scenario.dimensions,
        "tracker": scenario.tracker,
        "battery.capacity": scenario.battery.capacity,
        "a turning target": scenario.target.turn_rate_deg > 0,
        "drifting nodes": scenario.faults.drift_radius > 0,
        _PERSISTENT: bool(nodes.model["persistent_variance"][0] > 0),
    }


def _generators(scheduler: Any) -> dict[str, np.random.Generator]:
    """The NumPy generators that the scheduler, or the user's rule within it, keeps as attributes."""
    owners = (scheduler, getattr(scheduler, "rule", None))
    attributes = (item for owner in owners for item in getattr(owner, "__dict__", {}).items())
    return {name: value for name, value in attributes if isinstance(value, np.random.Generator)}


def _fields(networks: Any, n_shared: int) -> Iterator[tuple[str, np.ndarray]]:
    """Writable views of all that a network has come to know, by name."""
    for name, array in zip(networks._fields[n_shared:], networks[n_shared:], strict=True):
        if array.dtype.names:
            yield from ((f"{name}.{field}", array[field]) for field in array.dtype.names)
        else:
            yield name, array


def _write_state(path: str | Path, header: dict[str, Any], fields: dict[str, np.ndarray]) -> None:
    """Write a file. An interruption keeps the earlier one."""
    text = json.dumps({"version": FORMAT_VERSION} | header)
    arrays: dict[str, Any] = {_HEADER: np.frombuffer(text.encode(), np.uint8), **fields}
    with atomic_write(path) as file:
        np.savez(file, **arrays)


def _read_state(path: str | Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """A file's header and arrays."""
    with Path(path).open("rb") as file:
        try:
            arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
            header = json.loads(arrays.pop(_HEADER).tobytes())
            is_newer = header["version"] > FORMAT_VERSION
        except (zipfile.BadZipFile, EOFError, OSError, LookupError, ValueError, TypeError, NotImplementedError):
            raise InputError(f"{path} is damaged, or was not saved by OnlineTracker") from None
    if is_newer:
        raise InputError(
            f"{path} has format version {header['version']}, and this release reads {FORMAT_VERSION}: upgrade sb3_uwsn"
        )
    return header, arrays


def _fill(networks: Any, n_shared: int, arrays: dict[str, np.ndarray]) -> None:
    """Put saved arrays into a freshly deployed network. A field that the file lacks keeps its first value."""
    for name, field in _fields(networks, n_shared):
        if name in arrays:
            saved = arrays[name]
            may_be_smaller = name in ("mean", "covariance", "slots")  # the filter may have more slots now
            if (
                saved.ndim != field.ndim
                or np.greater(saved.shape, field.shape).any()
                or not (may_be_smaller or saved.shape == field.shape)
            ):
                raise InputError(f"the saved {name} has the shape {saved.shape}, not {field.shape}")
            field[tuple(map(slice, saved.shape))] = saved
