"""Checking a user's part before it is compiled into the step, where an error would be pages long."""

import inspect
import linecache
import math
import os
import re
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.import_paths import is_users_file
from sb3_uwsn.jit import CONFIG, cache_root
from sb3_uwsn.models.freezing import is_part
from sb3_uwsn.models.sensor import Hydrophone
from sb3_uwsn.physics.geometry import AT_ONCE, line_of_sight
from sb3_uwsn.physics.motion import N_DRAWS, Target

_TARGET = Target(80.0, 60.0, 20.0, 3.0, -4.0, 0.0, 0.0)
_LINE = line_of_sight(_TARGET, 0.0, 0.0, 70.0, AT_ONCE)

METHODS: dict[str, dict[str, dict[str, Any]]] = {
    "motion": {"move": {"target": _TARGET, "time": 0.0, "dt": 1.0, "noise": (0.0,) * N_DRAWS}},
    "sensor": {
        "bearing_variance": {"line": _LINE, "snr": 20.0},
        "reading": {"line": _LINE},
        "reading_variance": {"line": _LINE, "snr": 20.0},
    },
    "propagation": {"loss": {"line": _LINE}},
    "energy": {"send": {"bits": 256.0, "distance": 100.0}, "receive": {"bits": 256.0}},
}
"""Each slot's methods, with arguments to try them on."""

_PLACE = re.compile(r'(File "|During: .* at |Raised from )(?P<file>[^"\n]+?)(", line | \()(?P<line>\d+)')
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_PREAMBLE = re.compile(r"Failed in nopython|During:|There are \d|- |Overload |With argument|Rejected|>>>|$")


def completed(slot: str, kind: Any) -> type:
    """The class, with the methods that it may leave out. A sensor need not take a further reading."""
    if not is_part(kind):
        raise ScenarioError(f"models.{slot}: {kind!r:.60} should be a NamedTuple, as in class Mine(NamedTuple)")
    if slot != "sensor" or hasattr(kind, "reading") or hasattr(kind, "reading_variance"):
        return kind
    methods: dict[str, Any] = {
        "reading": Hydrophone.reading,
        "reading_variance": Hydrophone.reading_variance,
        "lacks_reading": True,
    }
    return type(kind.__name__, (kind,), {"__slots__": (), **methods})


def check_part(slot: str, part: Any, digest: str) -> None:
    """Run each method once in Python and compile it, and say in a line what is wrong."""
    name = f"models.{slot}: {type(part).__name__}"
    if hasattr(part, "check") and (fault := part.check()):
        raise ScenarioError(f"{name}: {fault}")
    for method, arguments in METHODS[slot].items():
        try:
            inspect.signature(getattr(part, method)).bind(*arguments.values())
        except (AttributeError, TypeError):
            raise ScenarioError(f"{name} needs a method {method}(self, {', '.join(arguments)})") from None
        result = getattr(part, method)(*arguments.values())
        if wanted := _wanted_instead(method, result):
            raise ScenarioError(f"{name}.{method} should return {wanted}, but returned {result!r:.80}")
        if not np.array_equal(result, getattr(part, method)(*arguments.values()), equal_nan=True):
            raise ScenarioError(f"{name}.{method} gives another result each time; only move's noise may be random")
    if not CONFIG.DISABLE_JIT:
        _check_compiles(slot, part, digest)


def _wanted_instead(method: str, result: Any) -> str | None:
    if method == "move":
        return None if isinstance(result, Target) and np.isfinite(result).all() else "a Target of finite numbers"
    if not isinstance(result, int | float | np.number):
        return "a number"
    if method.endswith("variance"):
        return None if result > 0 else "a variance above zero"
    if method in ("send", "receive"):
        return None if 0 <= result < math.inf else "joules, from zero up"
    return None if method == "reading" or math.isfinite(result) else "a finite number"


def _check_compiles(slot: str, part: Any, digest: str) -> None:
    """A class that has passed leaves a mark in the cache, so that later runs do not compile it for nothing."""
    mark = cache_root() / f"compiles-{slot}-{digest}"
    if mark in _passed() or mark.exists():
        return
    for method, arguments in METHODS[slot].items():
        function = getattr(type(part), method)
        try:
            numba.njit(function)(part, *arguments.values())
        except IndexError:  # which is all that Numba says of it
            reason = "give every field of a NamedTuple that is made in a method, or make it outside"
            raise ScenarioError(f"models.{slot}: {_short_message(function, reason)}") from None
        except Exception as error:  # Numba raises many kinds
            raise ScenarioError(f"models.{slot}: {_short_message(function, str(error))}") from None
    _passed().add(mark)
    if mark.parent.is_dir() and os.access(mark.parent, os.W_OK):
        mark.touch()


@cache
def _passed() -> set[Path]:
    return set()


def _short_message(function: Any, message: str) -> str:
    """The innermost of Numba's nested complaints, and the user's line that it is about."""
    message = _COLOUR.sub("", message)
    places = [place for place in _PLACE.finditer(message) if is_users_file(Path(place["file"]).resolve())]
    file = str(Path(places[0]["file"]).resolve()) if places else function.__code__.co_filename
    line = int(places[0]["line"]) if places else function.__code__.co_firstlineno
    before = message[: places[0].start()] if places else message
    before = before.removesuffix(". ")
    innermost = before.rpartition("Failed in nopython mode pipeline")[2].splitlines()[1:] or before.splitlines()
    reason = next((text.strip() for text in innermost if not _PREAMBLE.match(text.strip())), "it is not supported")
    return (
        f"Numba cannot compile {function.__qualname__}: {reason:.200}\n"
        f'  File "{file}", line {line}\n    {linecache.getline(file, line).strip()}\n'
        "A part's methods can use numbers, tuples, math, NumPy and your own functions that do the same"
    )
