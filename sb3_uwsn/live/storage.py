"""A live tracker's saved state: NumPy arrays by field name and a JSON header, in one ``.npz`` with no pickle."""

import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sb3_uwsn.errors import InputError
from sb3_uwsn.files import atomic_write
from sb3_uwsn.network.memory import Networks

FORMAT_VERSION = 1
_HEADER = "online_tracker"


def _fields(networks: Networks) -> Iterator[tuple[str, np.ndarray]]:
    """Writable views of all that a network has come to know, by name."""
    for name, array in zip(networks._fields[1:], networks[1:], strict=True):
        if array.dtype.names:
            yield from ((f"{name}.{field}", array[field]) for field in array.dtype.names)
        else:
            yield name, array


def write_state(path: str | Path, header: dict[str, Any], networks: Networks) -> None:
    """Write a file. An interruption keeps the earlier one."""
    text = json.dumps({"version": FORMAT_VERSION} | header)
    arrays: dict[str, Any] = {_HEADER: np.frombuffer(text.encode(), np.uint8), **dict(_fields(networks))}
    with atomic_write(path) as file:
        np.savez(file, **arrays)


def read_state(path: str | Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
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


def fill(networks: Networks, arrays: dict[str, np.ndarray]) -> None:
    """Put saved arrays into a freshly deployed network. A field that the file lacks keeps its first value."""
    networks.candidates["reading"] = np.nan
    for name, field in _fields(networks):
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
