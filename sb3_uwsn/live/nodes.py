"""A real array: its scenario, its nodes, and the values that users give node by node."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from sb3_uwsn.errors import InputError, ScenarioError
from sb3_uwsn.live import kernels
from sb3_uwsn.network import memory
from sb3_uwsn.network.model import build_model
from sb3_uwsn.scenario.arrays import LayoutArray
from sb3_uwsn.scenario.presets import PRESETS, resolve_live
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.scenario.site import load_layout, load_site
from sb3_uwsn.schedulers.base import EnvLike, scenario_of
from sb3_uwsn.tracking.state import HEARD

if TYPE_CHECKING:
    from sb3_uwsn.scenario.layouts import Layout

ByNode = Mapping[Any, float | None] | ArrayLike
"""A mapping from a node's index or name to a value, or one value for every node with NaN for none."""

AXES = ("east", "north", "depth")
MOST_LEVEL = 1000.0
MOST_AZIMUTH = 4 * math.pi


def live_scenario(source: EnvLike, positions: "Layout | ArrayLike | None" = None) -> Scenario:
    """The scenario for real measurements. Its tracker calibrates, unless the source names one, as an env does.

    :param positions: The layout: a ``Layout``, or (n, 3) east, north and depth in metres. With (n, 2), nodes lie at the
        target's depth, unless the scenario gives a ``node_depth``.
    """
    is_settings = isinstance(source, Scenario | dict | Path) or (isinstance(source, str) and source not in PRESETS)
    scenario = resolve_live(source) if is_settings else scenario_of(source)
    changes: dict[str, Any] = {"tracker": scenario.tracker}
    if positions is not None:
        layout = LayoutArray.of(positions)
        if layout.names is None and len(layout.positions[0]) == 2 and "node_depth" not in scenario.model_fields_set:
            layout = LayoutArray.of([(*row, scenario.target.depth) for row in layout.positions])
        changes["layout"] = layout
    return scenario.replace(**changes)


def is_drawn_from(source: EnvLike, nodes: "Nodes") -> bool:
    """Whether the nodes could be an episode's of the environment that the source is, or is the scenario of."""
    if isinstance(source, dict | Path) or (isinstance(source, str) and source not in PRESETS):
        return False
    scenario = scenario_of(source)
    if not isinstance(scenario.layout, str) or (source is scenario and "tracker" not in scenario.model_fields_set):
        return False
    field = load_site(scenario)
    flat = nodes.positions[:, :2]
    is_inside = (np.abs(flat - field.centre) <= field.size / 2).all()
    return bool(len(flat) == field.n_nodes and is_inside and np.ptp(flat[:, 0]) > field.size[0] / 2)


class Nodes:
    """The nodes of a scenario's layout, which is a file or an array; or moving nodes that have only names as yet."""

    def __init__(self, scenario: Scenario, names: Sequence[str] | None = None) -> None:
        self.has_layout = not isinstance(scenario.layout, str)
        if self.has_layout and names is not None:
            raise InputError("names: the layout names the nodes already")
        if not self.has_layout and names is None and not scenario.sea.carries_nodes:
            raise ScenarioError(
                f"layout: {scenario.layout!r} does not say where real nodes are; name a layout file, or give positions"
            )
        self.scenario = scenario if names is None else scenario.replace(n_nodes=max(len(names), 1))
        self.site = load_site(self.scenario if scenario.tracks is None else self.scenario.replace(tracks=None))
        self.model = build_model(self.scenario, self.site)
        self.source_level = sum(scenario.target.source_level_db) / 2
        if self.has_layout:
            layout = load_layout(scenario)
            self.has_depths = layout.has_depths
            self.names = tuple(layout.names)
            are_named = not layout.roles or "name" in layout.roles  # and not just counted
            positions = np.asarray(self.site.positions)
        else:
            self.has_depths = False
            self.names = tuple(map(str, range(self.site.n_nodes) if names is None else names))
            if isinstance(names, str) or len(set(self.names)) != self.site.n_nodes:
                raise InputError("names: expected a list with a name of its own for each node")
            are_named = True
            positions = np.full((len(self.names), 3), np.nan)
            positions[:, :2] = 0.0
        self.positions = np.nan_to_num(positions, nan=sum(scenario.node_depth) / 2)
        self._indices: dict[Any, int] = {name: i for i, name in enumerate(self.names)}
        self._ambiguous: set[int] = set()
        if are_named:
            numbered = {int(name): i for i, name in enumerate(self.names) if name.isdecimal()}
            self._ambiguous = {number for number, i in numbered.items() if i != number < len(self.names)}
            self._indices |= numbered
        self._indices |= {i: i for i in range(len(self.names))}

    def index(self, node: Any) -> int | None:
        """The index of the node that an index or a name stands for, if there is one."""
        if node in self._ambiguous:
            raise InputError(
                f"node {node} could be the one named '{node}' or the one at index {node}, which is named "
                f"'{self.names[node]}'. With such names, give them as text: str(name), or tracker.names[index]"
            )
        return self._indices.get(node)

    def deploy(self, n_candidates: int) -> memory.Networks:
        """A batch of one network, with full batteries and no track."""
        networks = memory.allocate(self.model, 1, len(self.names), n_candidates)
        for axis, values in zip(AXES, self.positions.T, strict=True):
            networks.nodes[axis][0] = values
        kernels.deploy(networks)
        return networks

    @staticmethod
    def move(records: np.ndarray, indices: np.ndarray, places: np.ndarray) -> None:
        """Put a network's nodes where :meth:`read_positions` has them."""
        for axis, values in zip(AXES, places.T, strict=True):
            is_given = np.isfinite(values)
            records[axis][indices[is_given]] = values[is_given]

    def read(self, values: ByNode, what: str, ignored: Counter[str]) -> dict[int, float]:
        """The finite values by node index. Those of a mapping that cannot be used are counted in ``ignored``."""
        if not hasattr(values, "items"):
            array = np.asarray(values, float)
            if array.shape != (len(self.names),):
                raise InputError(
                    f"{what}: expected a mapping from node to value, or one value for each of {len(self.names)} nodes "
                    f"with NaN for none; got the shape {array.shape}"
                )
            given = np.flatnonzero(np.isfinite(array))
            return dict(zip(given.tolist(), array[given].tolist(), strict=True))
        found: dict[int, float] = {}
        for node, value in values.items():
            if (index := self.index(node)) is None:
                ignored["unknown node"] += 1
            elif isinstance(value, list | tuple):
                raise InputError(f"{what}: node {node} has a list; for several targets, set task: traffic")
            elif value is None or not math.isfinite(value):
                ignored["not finite"] += 1
            elif index in found:
                ignored["repeated"] += 1
            else:
                found[index] = float(value)
        return found

    def read_angles(self, values: ByNode, what: str, most: float, ignored: Counter[str]) -> dict[int, float]:
        """As :meth:`read`, for radians up to ``most`` in size."""
        angles = self.read(values, what, ignored)
        for node, angle in angles.items():
            if abs(angle) > most:
                raise InputError(f"{what}: expected radians, got {angle:g} from node {self.names[node]}")
        return angles

    def read_levels(self, levels: ByNode, ignored: Counter[str]) -> np.ndarray:
        """``HEARD`` records, in the order of the nodes."""
        found = self.read(levels, "levels", ignored)
        possible = sorted(item for item in found.items() if abs(item[1]) <= MOST_LEVEL)
        if len(possible) < len(found):
            ignored["not finite"] += len(found) - len(possible)
        return np.array(possible, HEARD)

    def read_positions(self, positions: Any, ignored: Counter[str]) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the nodes whose east and north are given, and (m, 3) those with their depths or NaN."""
        is_mapping = hasattr(positions, "items")
        given = dict(positions) if is_mapping else {}
        known = {index: place for node, place in given.items() if (index := self.index(node)) is not None}
        try:
            rows = [np.asarray(np.full(2, np.nan) if place is None else place, float) for place in known.values()]
            rows = rows if is_mapping else list(np.asarray(positions, float))
            is_valid = all(row.shape in ((2,), (3,)) for row in rows) and (is_mapping or len(rows) == len(self.names))
        except (TypeError, ValueError):
            is_valid = False
        if not is_valid:
            raise InputError(
                "positions: expected east, north and perhaps depth in metres, as a mapping from node to those or as a "
                f"row for each of {len(self.names)} nodes with NaN for none"
            )
        places = np.full((len(rows), 3), np.nan)
        for place, row in zip(places, rows, strict=True):
            place[: len(row)] = row
        is_given = np.isfinite(places[:, :2]).all(1)
        if is_given.any() and (problem := _implausible(places[is_given], self.site.size.max())):
            raise InputError(f"positions: {problem}")
        ignored["unknown node"] += len(given) - len(known)
        ignored["not finite"] += int(np.count_nonzero(~is_given)) if is_mapping else 0
        indices = np.array(list(known), int) if is_mapping else np.arange(len(rows))
        return indices[is_given], places[is_given]

    def nominal_levels(self, nodes: Iterable[Any], networks: memory.Networks) -> dict[Any, float]:
        """The levels of the scenario's middling target at some nodes, by index or name, as a network would expect."""
        indices = [index for node in nodes if (index := self.index(node)) is not None]
        heard = np.array([(index, 0.0) for index in indices], HEARD)
        kernels.nominal_levels(networks, self.source_level, heard)
        keys = [self.names[index] for index in indices] if self._ambiguous else indices
        return dict(zip(keys, heard["level"].tolist(), strict=True))


def _implausible(places: np.ndarray, extent: float) -> str:
    """What is wrong with rows of east, north and depth for an array of this extent in m, if anything is."""
    if (places[:, 2] < 0).any():
        return "the third value is the depth, which grows downward, but some are below zero"
    if (
        extent > 100
        and len(places) > 1
        and np.abs(places[:, :2]).max() <= 360
        and np.ptp(places[:, :2], axis=0).max() < 1
    ):
        return "these look like degrees; turn them into metres east and north with sb3_uwsn.readers.geo.to_local"
    return ""
