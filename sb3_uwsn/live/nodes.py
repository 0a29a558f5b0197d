"""A real array: its scenario, its nodes, and the values that users give node by node."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from sb3_uwsn.errors import InputError, ScenarioError
from sb3_uwsn.live import kernels
from sb3_uwsn.network import memory
from sb3_uwsn.network.model import build_model
from sb3_uwsn.physics.acoustics import transmission_loss
from sb3_uwsn.scenario.presets import PRESETS, resolve
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.scenario.site import Site, array_site, load_site
from sb3_uwsn.schedulers.base import EnvLike, scenario_of

if TYPE_CHECKING:
    from sb3_uwsn.scenario.layouts import Layout

ByNode = Mapping[Any, float | None] | ArrayLike
"""A mapping from a node's index or name to a value, or one value for every node with NaN for none."""

MOST_LEVEL = 1000.0
MOST_AZIMUTH = 4 * math.pi


def live_scenario(source: EnvLike) -> Scenario:
    """The scenario for real measurements. Its tracker calibrates, unless the source names one, as an env does."""
    scenario = resolve(scenario=source) if isinstance(source, dict) else scenario_of(source)
    is_named = "tracker" in scenario.model_fields_set or (isinstance(source, str) and source in PRESETS)
    return scenario if is_named else scenario.replace(tracker="calibrating")


class Nodes:
    """The nodes of a scenario's layout file, or those at given positions.

    :param scenario: Describes the nodes, the sea and the target.
    :param positions: A ``Layout``, or (n, 3) east, north and depth in metres. With (n, 2), nodes lie at the target's
        depth.
    """

    def __init__(self, scenario: Scenario, positions: "Layout | ArrayLike | None") -> None:
        self.scenario, self.site = scenario, _site(scenario, positions)
        self.positions = np.asarray(self.site.positions)
        self.names = tuple(self.site.names or ())
        self.model = build_model(scenario, self.site)
        self._indices: dict[Any, int] = {key: i for i, name in enumerate(self.names) for key in (i, name)}

    def deploy(self, n_candidates: int) -> memory.Networks:
        """A batch of one network, with full batteries and no track."""
        networks = memory.allocate(self.model, 1, len(self.names), n_candidates)
        for axis, values in zip(("east", "north", "depth"), self.positions.T, strict=True):
            networks.nodes[axis][0] = values
        kernels.deploy(networks)
        return networks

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
            if (index := self._indices.get(node)) is None:
                ignored["unknown node"] += 1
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
        return np.array(possible, memory.HEARD)

    def nominal_levels(self, nodes: Iterable[Any], near: np.ndarray | None, variance: float) -> dict[int, float]:
        """The levels of the scenario's middling target, raised where need be to let the nodes take part.

        :param nodes: Those that hear it, by index or name.
        :param near: Its east and north, if they are known.
        :param variance: The total variance of those, m².
        """
        indices = [self._indices[node] for node in nodes if node in self._indices]
        if not indices:
            return {}
        model, places = self.model[0], self.positions[indices]
        if near is None:
            near, variance = places[:, :2].mean(0), model["sensing_range"] ** 2 / 2
        distances = np.sqrt(np.square(places - (*near[:2], model["target_depth"])).sum(1) + variance).tolist()
        spreading, absorption = float(model["spreading"]), float(model["absorption"])
        losses = np.array([transmission_loss(distance, spreading, absorption) for distance in distances])
        least = max(model["member_level"], model["head_level"]) + 1 / (1 + losses)  # which keeps the nearest loudest
        levels = np.maximum(sum(self.scenario.target.source_level_db) / 2 - losses, least)
        return dict(zip(indices, levels.tolist(), strict=True))


def _site(scenario: Scenario, positions: "Layout | ArrayLike | None") -> Site:
    site = load_site(scenario if scenario.tracks is None else scenario.replace(tracks=None))
    if positions is None:
        if site.positions is None:
            raise ScenarioError(
                f"layout: {scenario.layout!r} does not say where real nodes are; name a layout file, or give positions"
            )
        return site

    from sb3_uwsn.scenario.layouts import Layout

    if not isinstance(positions, Layout):
        places = np.array(positions, float)
        if places.ndim != 2 or places.shape[1] not in (2, 3) or not len(places) or not np.isfinite(places).all():
            raise InputError("positions: expected a row of finite east, north and depth in metres for each node")
        if places.shape[1] == 2:
            places = np.column_stack([places, np.full(len(places), scenario.target.depth)])
        positions = Layout(places, tuple(map(str, range(len(places)))))
    if (np.abs(positions.positions[:, :2] - site.centre) > site.size / 2).any():
        return array_site(scenario, positions)
    named = {"names": positions.names, "origin": positions.origin or site.origin}
    return replace(site, n_nodes=len(positions.names), positions=positions.positions, **named)  # type: ignore[arg-type]
