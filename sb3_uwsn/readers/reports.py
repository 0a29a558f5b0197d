"""The bearings and levels in each row of a log, long (one report per row) or wide (one column per node)."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.readers.angles import read_true_bearings, wrapped
from sb3_uwsn.readers.cells import listing, pasted, tidy_name
from sb3_uwsn.readers.columns import (
    LEVEL,
    NUMBER,
    RELATIVE_BEARING,
    ROW_NAMES,
    VAGUE_NAMES,
    Column,
    Role,
    split_words,
    squash,
)
from sb3_uwsn.readers.node_state import STATE_ROLES, state_columns, views_by_node
from sb3_uwsn.readers.tables import Table

_NOT_A_NODE = Role(r"^$|index|row(names)?|no|unnamed\d+|comments?|notes?|(depth|freq|frequency|snr|range|toa|tdoa)\d*")
_QUANTITY = re.compile(
    r"(?i)(?<![a-z])(bearings?|azimuth?|az|doa|aoa|brg|levels?|rl|spl|rms|received|deg|degrees|rad|radians|mils|db|true"
    r"|rel|relative|mag|magnetic)"
    r"(?:(?![a-z])|(?-i:(?<=[a-z])(?=[A-Z])))|\(.*\)|\[.*\]|°"
)
_VERSION = re.compile(  # words that tell two versions of one bearing apart, and so name no node
    r"true|truth|real|actual|gps|difar|mag|magnetic|compass|grid|raw|corr|corrected|adj|adjusted|calibrated|smoothed"
    r"|filtered|meas|measured|obs|observed|est|estimated|pred|predicted|expected|mean|median|avg|min|max|start|end"
    r"|first|last|left|right|ambiguous|target|source|ship|boat|vessel|whale|animal|angle|direction"
)


@dataclass(frozen=True)
class Reports:
    """The values in a table's rows, NaN where missing."""

    nodes: tuple[str, ...]
    bearings: np.ndarray
    """Radians clockwise from north: (rows, 1) in a long table, (rows, nodes) in a wide one."""
    levels: np.ndarray | None
    """dB, in the shape of ``bearings``."""
    views: list[Table]
    """For each column of ``bearings``, the table in which to look for its node's position and heading."""
    places: np.ndarray | None = None
    """In a long table, each row's index into ``nodes``, or -1."""

    @property
    def node_indices(self) -> np.ndarray:
        """The node of each bearing, or -1, in the shape of ``bearings``."""
        indices = np.arange(len(self.nodes)) if self.places is None else self.places[:, None]
        return np.broadcast_to(indices, self.bearings.shape)


def read_reports(table: Table) -> Reports:
    """Load a log, and read it as true bearings."""
    if not table.candidates["bearing"] and table.candidates["heading"]:
        table.candidates["bearing"] = [c for c in table.columns if RELATIVE_BEARING.rank(c.label) is not None]
    bearings = table.candidates["bearing"]
    # In a wide table, an id or a name is the row's own.
    nodes = [column for column in table.candidates["node"] if len(bearings) == 1 or squash(column) not in VAGUE_NAMES]
    is_long = nodes and len(table.named.get("bearing", ())) < 2
    table.load(everything=not (bearings or is_long), also=() if is_long else state_columns(table))
    reports = _read_long(table) if is_long else _read_wide(table)
    return replace(reports, bearings=wrapped(reports.bearings + _offsets(table, reports.nodes)[reports.node_indices]))


def read_wide_levels(table: Table, nodes: tuple[str, ...], alone: bool = False) -> np.ndarray:
    """(rows, nodes) levels. In a table that holds them ``alone``, bare names will do."""
    columns = _wide_columns(table, "level") if alone else table.candidates["level"]
    in_order = list(range(len(nodes))) if len(table.named.get("level", ())) == len(nodes) else None
    places = match_nodes(list(map(_node_name, columns)), nodes) or in_order
    if places is None:
        raise table.error(
            f"the level columns {listing(columns)} do not fit the nodes {listing(nodes)};"
            " list one per node with columns: {level: [..., ...]}, or ignore them with columns: {level: null}"
        )
    table.roles["level"] = tuple(map(str, columns))
    return spread(np.column_stack([table.numbers(column, LEVEL) for column in columns]), places, len(nodes))


def match_nodes(names: Sequence[str], known: Sequence[str], by_order: bool = True) -> list[int] | None:
    """The index into ``known`` of each name, or None if they cannot all be told.

    :param by_order: Whether names that only count the known ones may stand for them in their order.
    """
    simplifications: list[Callable[[str], object]] = [str, str.casefold, squash]
    for simplify in simplifications + [_number] * (_are_numbers(names) or _are_numbers(known)):
        index = {simplify(name): place for place, name in enumerate(known)}
        places = [index.get(simplify(name), -1) for name in names]
        if len(index) == len(known) and -1 not in index and -1 not in places and len(set(places)) == len(names):
            return places
    numbers = list(map(_number, names))
    for first in (0, 1) if by_order else ():
        if _are_numbers(names) and sorted(numbers) == list(range(first, first + len(known))):
            return [number - first for number in numbers]
    return None


def spread(values: np.ndarray, places: list[int], count: int) -> np.ndarray:
    """``count`` columns, with those of ``values`` at their places and NaN elsewhere."""
    wider = np.full((len(values), count, *values.shape[2:]), np.nan)
    wider[:, places] = values
    return wider


def _offsets(table: Table, nodes: tuple[str, ...]) -> np.ndarray:
    """What the setting ``offsets_deg`` adds to each node's bearings in rad, and a last zero for rows with no node."""
    offsets = np.zeros(len(nodes) + 1)
    given = dict(table.source.offsets_deg)
    if given:
        places = match_nodes([tidy_name(name) for name in given], nodes, by_order=False)
        if places is None:
            raise table.error(f"offsets_deg names {listing(given)}, but the nodes are {listing(nodes)}")
        offsets[places] = np.radians(list(given.values()))
    return offsets


def _read_long(table: Table) -> Reports:
    if len(rivals := table.rivals("bearing")) > 1 and all(map(_names_a_node, rivals)):
        raise _shape_error(table, "bearing", rivals)
    bearing = table.find("bearing")
    node = table.find("node")
    if node is None or bearing is None:
        raise table.missing_error("the nodes or the bearings", "node: ..., bearing: ...")
    if table.numbers_rows(node):
        raise table.missing_error(f"the nodes, as {node.label!r} may only number the rows,", "node: ...")
    names = table.names(node)
    nodes = sorted(names.categories, key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name))
    levels = table.numbers(level, LEVEL)[:, None] if (level := table.find("level")) else None
    bearings = read_true_bearings(table, [bearing], [table])
    return Reports(tuple(nodes), bearings, levels, [table], names.reorder_categories(nodes).codes)


def _read_wide(table: Table) -> Reports:
    columns = _wide_columns(table, "bearing")
    table.roles["bearing"] = tuple(map(str, columns))
    nodes = tuple(map(_node_name, columns))
    levels = read_wide_levels(table, nodes) if table.candidates["level"] else None
    views = views_by_node(table, nodes)
    return Reports(nodes, read_true_bearings(table, columns, views), levels, views)


def _wide_columns(table: Table, role: str) -> list[Column]:
    """A wide table's columns of one quantity: those named for it, else bare names that are plainly nodes'."""
    columns = table.candidates[role]
    # A column T beside another of times is a node, and so may North or X be.
    roles = [own for name, own in table.candidates.items() if name not in STATE_ROLES or name in table.named]
    taken = {c for own in roles for c in own if c.label != "T" or table.rivals("time") == [c]}
    others = [column for column in table.columns if column not in taken and _NOT_A_NODE.rank(column.label) is None]
    if not columns:  # Under bare names, a column of words is a remark.
        columns = [c for c in others if np.isfinite(table.numbers(c, NUMBER)).any() or not table[c].count()]
        is_plain = bool(columns) and (role == "level" or _are_labels(columns))
    elif len(columns) == 1 and not (_names_a_node(columns[0]) and _are_labels(columns)):
        if others and "node" not in table.named and role == "bearing":
            answer = ROW_NAMES if table.columns[0].label == ROW_NAMES else "..."
            raise table.missing_error("the nodes", f"node: {answer}}}, or, for one fixed node, columns: {{node: null")
        is_plain = True
    else:
        is_plain = role in table.named or all(map(_names_a_node, columns))
    if not is_plain or len(set(map(_node_name, columns))) < len(columns):
        raise _shape_error(table, role, columns)
    return columns


def _shape_error(table: Table, role: str, columns: list[Column]) -> ScenarioError:
    return table.error(
        f"cannot tell the {role}s among {listing(table.columns, 40)}. For one report in each row, set columns:"
        f" {{node: ..., {role}: ...}}; for a column for each node, list them, as in"
        f" columns: {{{role}: [{pasted(*columns) or '..., ...'}]}}"
    )


def _node_name(column: Column) -> str:
    """``"bearing_A (deg)"`` belongs to node A, and a bare ``"bearing"`` to node 1."""
    return _QUANTITY.sub("", column.label).strip(" _-.:/") or "1"


def _names_a_node(column: Column) -> bool:
    """Whether a header such as ``bearing_A`` has a name beside its quantity. ``RealBearing`` has none."""
    return any(not (_VERSION.fullmatch(word) or _QUANTITY.fullmatch(word)) for word in column.words)


def _are_labels(columns: list[Column]) -> bool:
    """Whether bare headers are plainly nodes: A and B, N2 and N10, Buoy NW and Buoy SE, or North and South."""
    names = [split_words(_node_name(column)) for column in columns]
    shared = set.intersection(*map(set, names)) if len(names) > 1 else set()
    letters = {"".join(word for word in name if word not in shared and not word.isdigit()) for name in names}
    are_coordinates = letters & {"x", "east"} and letters & {"y", "north"} and not letters & {"w", "west", "south"}
    label = re.compile(r".{0,2}|(north|south)?(east|west)?|cent(re|er)")
    return not are_coordinates and all(map(label.fullmatch, letters))


def _number(name: str) -> int:
    """The number in a name such as ``node_07``, or -1."""
    match = re.fullmatch(r"\D*([0-9]{1,18})", name)
    return int(match[1]) if match else -1


def _are_numbers(names: Sequence[str]) -> bool:
    """Whether names are only numbers, perhaps after a word that says nothing about the node."""
    return all(re.fullmatch(r"(node|sensor|ch|channel|b|v)?\d+", squash(name)) for name in names)
