"""How parts reach the kernels: inside a record of constants.

The record holds each part's parameters, and a field that is named after the digest of its class. That name makes the
record a type of its own, so Numba compiles and caches a kernel for each combination of classes, while a change of
parameters compiles nothing. In a kernel, ``motion(model).move(...)`` makes the part again and calls it, at no cost.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, cast

import numpy as np
from numba.extending import overload

from sb3_uwsn.jit import INLINING, Record
from sb3_uwsn.models.energy import AcousticModem
from sb3_uwsn.models.freezing import FROZEN, freeze
from sb3_uwsn.models.motion import CoordinatedTurn
from sb3_uwsn.models.propagation import Spreading
from sb3_uwsn.models.sensor import Hydrophone


def part_fields(slot: str, part: Any, digest: str) -> dict[str, Any]:
    """The fields that put a part into a record."""
    return {f"{slot}_class_{digest}": True} | {f"{slot}__{name}": value for name, value in part._asdict().items()}


def _class_in(slot: str, field_names: Iterable[str]) -> Any:
    prefix = f"{slot}_class_"
    return next(FROZEN[name.removeprefix(prefix)] for name in field_names if name.startswith(prefix))


def _reader(slot: str) -> Callable[[Record], Any]:
    """The function that takes one slot's part from a record, in Python and in kernels."""

    def read(model: Record) -> Any:
        kind = _class_in(slot, model.dtype.names)
        values = (model[f"{slot}__{name}"] for name in kind._fields)
        return kind(*(value if np.ndim(value) else value.item() for value in values))

    @overload(read, jit_options=INLINING, strict=False)
    def _compile(model: Any) -> Any:
        kind = _class_in(slot, model.fields)
        arguments = ", ".join(f"model.{slot}__{name}" for name in kind._fields)
        return eval(f"lambda model: kind({arguments})", {"kind": kind})  # Numba needs the fields spelt out

    return read


# Any class with the same methods can stand in a slot.
motion = cast(Callable[[Record], CoordinatedTurn], _reader("motion"))
sensor = cast(Callable[[Record], Hydrophone], _reader("sensor"))
propagation = cast(Callable[[Record], Spreading], _reader("propagation"))
energy = cast(Callable[[Record], AcousticModem], _reader("energy"))

built_in_digest: Callable[[type], str] = cache(freeze)
"""The digest of one of this package's classes, whose code does not change."""
