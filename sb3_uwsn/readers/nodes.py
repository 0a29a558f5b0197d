"""Nodes' names: finding them in a wide table's header, and matching those of two tables."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from sb3_uwsn.readers.columns import Column, split_words, squash

_QUANTITY = re.compile(
    r"(?<![a-z])(bearings?|azimuth?|az|doa|aoa|brg|levels?|rl|spl|rms|received|deg|degrees|rad|radians|mils|db|true)"
    r"(?:(?![a-z])|(?-i:(?<=[a-z])(?=[A-Z])))|\(.*\)|\[.*\]|°",
    re.IGNORECASE,
)
# Words that tell two versions of one bearing apart, and so name no node.
_VERSION = re.compile(
    r"true|truth|real|actual|gps|difar|mag|magnetic|compass|grid|raw|corr|corrected|adj|adjusted|calibrated|smoothed"
    r"|filtered|meas|measured|obs|observed|est|estimated|pred|predicted|expected|mean|median|avg|min|max|start|end"
    r"|first|last|left|right|ambiguous|target|source|ship|boat|vessel|whale|animal|angle|direction"
)


def node_name(column: Column) -> str:
    """``"bearing_A (deg)"`` belongs to node A, and a bare ``"bearing"`` to node 1."""
    return _QUANTITY.sub("", column.label).strip(" _-.:/") or "1"


def names_a_node(column: Column) -> bool:
    """Whether a header such as ``bearing_A`` has a name beside its quantity. ``RealBearing`` has none."""
    return any(not _VERSION.fullmatch(word) for word in split_words(_QUANTITY.sub("", " ".join(column.words))))


def are_labels(columns: list[Column]) -> bool:
    """Whether bare headers are plainly nodes: A and B, N2 and N10, Buoy NW and Buoy SE, or North and South."""
    names = [split_words(node_name(column)) for column in columns]
    shared = set.intersection(*map(set, names)) if len(names) > 1 else set()
    letters = ["".join(word for word in name if word not in shared and not word.isdigit()) for name in names]
    are_coordinates = set(letters) & {"x", "east"} and set(letters) & {"y", "north"}
    if are_coordinates and not set(letters) & {"w", "west", "south"}:
        return False
    return all(re.fullmatch(r".{0,2}|(north|south)?(east|west)?|cent(re|er)", own) for own in letters)


def match_nodes(names: Sequence[str], known: Sequence[str]) -> list[int] | None:
    """The index into ``known`` of each name, or None if they cannot all be told."""
    by_number = [_number] if _bare(names) or _bare(known) else []
    simplifications: list[Callable[[str], object]] = [str, str.casefold, squash, *by_number]
    for simplify in simplifications:
        index = {simplify(name): place for place, name in enumerate(known)}
        places = [index.get(simplify(name), -1) for name in names]
        if len(index) == len(known) and None not in index and -1 not in places and len(set(places)) == len(names):
            return places
    numbers = [_number(name) for name in names]
    for first in (0, 1):
        if _bare(names) and set(numbers) == set(range(first, first + len(known))) and len(names) == len(known):
            return [int(number or 0) - first for number in numbers]
    return None


def spread(values: np.ndarray, places: list[int], count: int) -> np.ndarray:
    """``count`` columns, with those of ``values`` at their places and NaN elsewhere."""
    wider = np.full((len(values), count), np.nan)
    wider[:, places] = values
    return wider


def _number(name: str) -> int | None:
    """The number in a name such as ``node_07``."""
    match = re.fullmatch(r"\D*([0-9]{1,18})", name)
    return int(match[1]) if match else None


def _bare(names: Sequence[str]) -> bool:
    """Whether names are only numbers, perhaps after a word that says nothing about the node."""
    return all(re.fullmatch(r"(node|sensor|ch|channel|b|v)?\d+", squash(name)) for name in names)
