"""Lists of values as axes: an entry of a sweep file stands for each combination of them."""

import json
import math
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import product
from os import PathLike
from typing import Any, get_args, get_origin

import numpy as np

from sb3_uwsn.errors import InputError
from sb3_uwsn.integrations.zoo_entries import with_numbers
from sb3_uwsn.scenario.arrays import LayoutArray
from sb3_uwsn.scenario.base import Settings
from sb3_uwsn.scenario.settings import Scenario

Keys = tuple[str, ...]
"""The way to a value in nested mappings, such as ``("sensor", "range")``."""

Axes = dict[Keys, list[Any]]


@dataclass(frozen=True)
class Variant:
    """An entry of a sweep file, with one value chosen on each of its axes.

    :param base: The entry's name in the file.
    :param point: The chosen values, by the names of their columns.
    """

    base: str
    point: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """Such as ``dense, n_nodes=144``."""
        return ", ".join([self.base, *(f"{column}={shown(value)}" for column, value in self.point.items())])

    def without(self, column: str) -> "Variant":
        """What the variants along one axis have in common."""
        return Variant(self.base, {other: value for other, value in self.point.items() if other != column})


def shown(value: Any) -> str:
    """A value on an axis as one line of text."""
    return value if isinstance(value, str) and value.isprintable() else json.dumps(value, default=str)


def scenario_axes(settings: dict[str, Any], group: type[Settings] = Scenario) -> Axes:
    """The lists among a scenario's settings, except those that are one value, as ``cluster_size: [0, 3]`` is."""
    axes: Axes = {}
    for key, value in settings.items():
        known = group.model_fields.get(key)
        if known is None and group is not Scenario:  # it is of another kind of this group, or will be refused by name
            continue
        kinds = list(_alternatives(known.annotation)) if known else []
        is_list = isinstance(value, list | tuple) and not hasattr(value, "_fields")  # a user's model is a named tuple
        if (
            is_list
            and not (key == "layout" and _is_array(value))
            and not any(_is_value_of(kind, value) for kind in kinds)
        ):
            axes[key,] = list(value)
        if key == "assumed" and isinstance(value, dict):
            axes |= within(key, scenario_axes(value))
        for kind in kinds:
            if isinstance(value, dict) and isinstance(kind, type) and issubclass(kind, Settings):
                axes |= within(key, scenario_axes(value, kind))
    return axes


def hyperparameter_axes(hyperparameters: dict[str, Any], level: int = 0) -> Axes:
    """The lists among an algorithm's arguments, except those that are one value, as ``net_arch: [64, 64]`` is."""
    axes: Axes = {}
    for key, value in hyperparameters.items():
        if isinstance(value, dict):
            axes |= within(key, hyperparameter_axes(value, level + 1))
        elif isinstance(value, list):
            # Below policy_kwargs lie the arguments of extractors and optimisers, such as Adam's two betas.
            takes_list = key == "net_arch" or level > 1 or (key == "train_freq" and _has(value, str))
            if _has(value, list | dict) or not takes_list:
                axes[key,] = value
    return axes


def within(key: str, axes: Axes) -> Axes:
    """The axes of a group, as seen from the mapping that holds the group."""
    return {(key, *keys): values for keys, values in axes.items()}


def n_variants(axes: Axes) -> int:
    """How many combinations there are."""
    return math.prod(map(len, axes.values()))


def expand(
    name: str, entry: dict[str, Any], axes: Axes, column: Callable[[Keys], str]
) -> Iterator[tuple[Variant, dict[str, Any]]]:
    """Each variant of an entry, and the entry with that variant's values in place of the lists."""
    for keys, values in axes.items():
        if not values:
            raise InputError(f"{name}: {'.'.join(keys)}: a list of values needs at least one")
    for combination in product(*axes.values()):
        chosen = dict(entry)
        point = {}
        for keys, value in zip(axes, combination, strict=True):
            *groups, last = keys
            holder = chosen
            for group in groups:
                holder[group] = dict(holder[group])  # a copy, as the variants share the entry
                holder = holder[group]
            holder[last] = value
            point[column(keys)] = _array_name(value) if last == "layout" and _is_array(value) else _in_a_column(value)
        yield Variant(name, point), chosen


def _in_a_column(value: Any) -> str | float:
    """A number as a number, and anything else as text."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, PathLike):
        return str(value)
    return with_numbers(value) if isinstance(value, str | int | float) else shown(value)


def _is_array(layout: Any) -> bool:
    """Whether this is one layout's positions: rows of numbers, a ``Layout`` or a DataFrame."""
    if isinstance(layout, list | tuple):
        rows = (np.array(row, object) for row in layout)
        return bool(layout) and all(row.ndim == 1 and all(map(np.isscalar, row)) for row in rows)
    return isinstance(layout, np.ndarray) or hasattr(layout, "positions") or hasattr(layout, "iloc")


def _array_name(layout: Any) -> str:
    """Such as ``49 nodes (1c291ca3)``. The checksum tells apart arrays of one size."""
    positions = LayoutArray.of(layout).positions
    return f"{len(positions)} nodes ({zlib.crc32(repr(positions).encode()):08x})"


def _has(values: list[Any], kind: Any) -> bool:
    return any(isinstance(value, kind) for value in values)


def _alternatives(annotation: Any) -> Iterator[Any]:
    """The types in a union, without their annotations."""
    if get_origin(annotation) in (None, tuple, list, dict):
        yield annotation
    else:
        for part in get_args(annotation):
            yield from _alternatives(part)


def _is_value_of(kind: Any, value: Any) -> bool:
    """Whether a value has the shape of a type: as deeply nested, and as long where the length is fixed."""
    is_sequence = isinstance(value, list | tuple)
    if get_origin(kind) not in (tuple, list):
        return not is_sequence
    parts = get_args(kind)
    has_any_length = get_origin(kind) is list or ... in parts
    if not is_sequence or not (has_any_length or len(value) == len(parts)):
        return False
    return all(any(_is_value_of(part, item) for part in _alternatives(parts[0])) for item in value)
