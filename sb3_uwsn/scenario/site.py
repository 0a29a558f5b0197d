"""A scenario's place: the field, the nodes of a layout file, and the passes cut from a tracks file."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.scenario.arrays import LayoutArray
from sb3_uwsn.scenario.outline import corners, hull, rectangle, visits
from sb3_uwsn.scenario.scene import NO_SCENE, Scene, cut_scene
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.scenario.sources import LayoutFile, TracksFile

if TYPE_CHECKING:
    from sb3_uwsn.scenario.layouts import Layout
    from sb3_uwsn.scenario.tracks import Track, Tracks

MAX_TRACK_SAMPLES = 100_000_000
MAX_NODES_IN_RANGE = 20_000


class Passes(NamedTuple):
    """Real tracks sampled once a step, and the places in them at which a whole pass lies inside the field.

    For the watch and traffic, they are where a vessel comes into earshot. Its visit ends at a sample of NaN.
    """

    samples: np.ndarray  # (n_samples, 3) east, north, depth
    starts: np.ndarray  # (n_starts,) indices into the samples, grouped by vessel
    first_start: np.ndarray  # (n_vessels + 1,) where each vessel's starts begin


_NO_PASSES = Passes(np.zeros((0, 3)), np.zeros(0, np.int64), np.zeros(1, np.int64))


@dataclass(frozen=True)
class Site:
    """What a scenario's files hold, in one frame of metres east and north."""

    n_nodes: int
    centre: np.ndarray  # (2,)
    size: np.ndarray  # (2,)
    spacing: float  # the typical distance between neighbouring nodes
    origin: tuple[float, float] | None
    positions: np.ndarray | None = None  # (n_nodes, 3), of a real array; NaN for a depth that node_depth gives
    names: Sequence[str] | None = None
    vessels: tuple[str, ...] = ()
    passes: Passes = _NO_PASSES
    scene: Scene = NO_SCENE

    @property
    def edges(self) -> np.ndarray:
        """The outline of the field that is guarded: a generated layout's rectangle, or a real array's hull."""
        if self.positions is None:
            return rectangle(self.centre, self.size)
        return hull(self.positions[:, :2], margin=self.spacing / 2)

    def area_and_perimeter(self, margin: float = 0.0) -> tuple[float, float]:
        """Of that field in m² and m, with its edges moved outward by a margin."""
        inside = self.centre if self.positions is None else self.positions[:, :2].mean(0)
        points = (corners(self.edges + np.array([0, 0, margin]), inside) - inside) @ [1, 1j]
        following = np.roll(points, 1)
        return abs(float((points.conj() * following).imag.sum())) / 2, float(np.abs(points - following).sum())


def load_site(scenario: Scenario) -> Site:
    """Read the scenario's files, if it names any. A file is parsed again only once it has changed."""
    _check_packets(scenario)
    if not isinstance(scenario.layout, str):
        site = _array_site(scenario, load_layout(scenario))
    else:
        size = np.array(scenario.field_size)
        n_nodes = scenario.n_nodes
        spacing = size[0] / n_nodes if scenario.layout == "line" else math.sqrt(size.prod() / n_nodes)
        site = Site(n_nodes, np.zeros(2), size, spacing, scenario.origin)
        shares = np.minimum(2 * scenario.sensor.range / size, 1)
        if (in_range := n_nodes * (shares[0] if scenario.layout == "line" else shares.prod())) > MAX_NODES_IN_RANGE:
            raise ScenarioError(
                f"n_nodes: some {in_range:,.0f} nodes would be in range of the target at once, and the limit is "
                f"{MAX_NODES_IN_RANGE:,}; widen field_size, or lower n_nodes or sensor.range"
            )
    if scenario.tracks is None:
        return site
    tracks = _tracks(scenario.tracks, site.origin, _stamp(scenario.tracks))
    if site.positions is None:
        if tracks.origin is None:  # metres of an unknown frame: lay the field over them
            site = replace(site, centre=np.median(np.concatenate([track.positions[:, :2] for track in tracks]), axis=0))
        site = replace(site, origin=site.origin or tracks.origin)
    elif site.origin is None and tracks.origin is not None:
        raise ScenarioError("origin: the layout is in metres and the tracks in degrees; give the layout's [lat, lon]")
    elif site.origin is not None and tracks.origin is None and scenario.origin is None:
        raise ScenarioError(
            "origin: the layout is in degrees and the tracks in metres; give the [lat, lon] of the tracks' (0, 0)"
        )
    return _with_passes(scenario, site, tracks)


def file_stamps(scenario: Scenario) -> tuple[object, ...]:
    """Values that change when one of the scenario's files does."""
    sources = (scenario.layout, scenario.tracks)
    return tuple(_stamp(source) for source in sources if isinstance(source, LayoutFile | TracksFile))


def load_layout(scenario: Scenario) -> "Layout":
    """The nodes of a scenario whose layout is a file or an array."""
    from sb3_uwsn.scenario.layouts import Layout

    source = scenario.layout
    if not isinstance(source, LayoutArray):
        return _layout(source, _stamp(cast(LayoutFile, source)))
    rows = np.array(source.positions)
    positions = np.pad(rows, [(0, 0), (0, 3 - rows.shape[1])])
    names = source.names or tuple(map(str, range(len(rows))))
    return Layout(positions, names, source.origin, has_depths=rows.shape[1] == 3)


def _check_packets(scenario: Scenario) -> None:
    """Refuse packets too short for what they carry, which would save energy at no cost in accuracy.

    Rounding an angle to a step of the bearing's floor adds a twelfth to its variance, which we neglect. A hand-over
    holds the track's mean and covariance, at a byte for each number.
    """
    n_states = 2 * scenario.dimensions
    needed = {
        "report_bits": (scenario.dimensions - 1) * math.ceil(math.log2(360 / scenario.sensor.bearing_floor_deg)),
        "handover_bits": 8 * n_states * (n_states + 3) // 2,
    }
    contents = {"report_bits": "angles as fine as sensor.bearing_floor_deg", "handover_bits": "a track"}
    if scenario.task == "watch":
        if (bits := scenario.watch.packet_bits) < (least := sum(needed.values())):
            raise ScenarioError(
                f"watch.packet_bits: {bits} bits cannot carry a bearing and a track; that takes at least {least}"
            )
        return
    if scenario.task == "traffic" and (bits := scenario.traffic.bearing_bits) < (least := needed.pop("report_bits")):
        raise ScenarioError(f"traffic.bearing_bits: {bits} bits cannot carry a bearing; that takes at least {least}")
    for key, least in needed.items():
        if (bits := getattr(scenario.modem, key)) < least:
            raise ScenarioError(f"modem.{key}: {bits} bits cannot carry {contents[key]}; that takes at least {least}")


def _stamp(source: LayoutFile | TracksFile) -> tuple[object, ...]:
    if not source.path.is_file():
        key = "layout" if isinstance(source, LayoutFile) else "tracks"
        raise ScenarioError(f"no such file: {source.path}; say where it is, as with --set {key}.path=FILE")
    return source.path.resolve(), source.path.stat().st_mtime_ns, source.path.stat().st_size


@lru_cache(maxsize=4)
def _layout(source: LayoutFile, stamp: object) -> "Layout":
    from sb3_uwsn.scenario.layouts import read_layout

    return read_layout(source)


@lru_cache(maxsize=4)
def _tracks(source: TracksFile, origin: tuple[float, float] | None, stamp: object) -> "Tracks":
    from sb3_uwsn.scenario.tracks import read_tracks

    return read_tracks(source, origin=origin)


def _array_site(scenario: Scenario, layout: "Layout") -> Site:
    """The site of a real array, whose field reaches half a spacing beyond its outermost nodes."""
    from scipy.spatial import KDTree

    from sb3_uwsn.readers.geo import to_geographic, to_local

    flat = np.unique(layout.positions[:, :2], axis=0)
    if len(flat) < 2:
        raise ScenarioError("layout: tracking needs nodes in at least two places")
    spacing = float(np.median(KDTree(flat).query(flat, k=2)[0][:, 1]))
    for key, reach in (("sensor.range", 2 * scenario.sensor.range), ("modem.range", scenario.modem.range)):
        if spacing > reach:
            raise ScenarioError(
                f"{key}: the layout's nodes are about {spacing:,.0f} m apart, too far for two to track together; "
                f"set sensor.range and modem.range to those of your nodes (say {3 * spacing:,.0f}), and step_time "
                "and target to match, as in the example scenario 'dasar'"
            )
    positions = np.array(layout.positions)
    if not layout.has_depths:
        positions[:, 2] = np.nan
    if layout.origin is not None and scenario.origin is not None:
        geographic = to_geographic(positions[:, 0], positions[:, 1], layout.origin)
        positions[:, 0], positions[:, 1] = to_local(*geographic, scenario.origin)
    low = positions[:, :2].min(0)
    high = positions[:, :2].max(0)
    origin = scenario.origin or layout.origin
    return Site(len(positions), (low + high) / 2, high - low + spacing, spacing, origin, positions, layout.names)


def _sample(track: "Track", scenario: Scenario, start: float) -> np.ndarray:
    times = np.arange(start, track.times[-1] + 1e-9, scenario.step_time)
    samples = np.full((len(times), 3), scenario.target.depth)
    for axis in range(min(track.positions.shape[1], scenario.dimensions)):
        samples[:, axis] = np.interp(times, track.times, track.positions[:, axis])
    return samples


def _with_passes(scenario: Scenario, site: Site, tracks: "Tracks") -> Site:
    def outside(positions: np.ndarray) -> np.ndarray:
        return np.hypot(*np.maximum(np.abs(positions[:, :2] - site.centre) - site.size / 2, 0).T)

    gaps = [outside(track.positions).min() for track in tracks]
    reach = math.sqrt(2) * scenario.sensor.range if scenario.task == "traffic" else 0.0  # as far as a corner's margin
    near = [track for track, gap in zip(tracks, gaps, strict=True) if gap <= reach]
    if 0 not in gaps:
        raise ScenarioError(
            f"tracks: none meets the field of nodes; the nearest passes {min(gaps, default=math.inf):,.0f} m outside "
            "it. Check origin, field_size and positive_west"
        )
    if sum(np.ptp(track.times) for track in near) / scenario.step_time > MAX_TRACK_SAMPLES:
        raise ScenarioError(f"tracks: over {MAX_TRACK_SAMPLES:,} steps in all; raise step_time or choose fewer rows")

    if scenario.task == "traffic":
        return _with_scene(scenario, site, near)
    length = scenario.n_steps + 1  # the last sample gives the final observation
    edges = site.edges
    pieces = []
    offset = 0
    starts: dict[str, list[np.ndarray]] = {}
    for track in near:
        samples = _sample(track, scenario, track.times[0])
        if scenario.task == "watch":
            samples, found = visits(samples, edges, scenario.sensor.range)
        else:
            inside = np.concatenate([[0], np.cumsum(outside(samples) == 0)])
            found = np.flatnonzero(inside[length:] - inside[:-length] == length)
        if len(found):
            starts.setdefault(track.name, []).append(found + offset)
            pieces.append(samples)
            offset += len(samples)
    if not starts and scenario.task == "watch":
        raise ScenarioError("tracks: none is among the nodes for a whole step; lower step_time, or widen the field")
    if not starts:
        raise ScenarioError(
            f"tracks: none stays in the field for a pass of {scenario.n_steps * scenario.step_time:g} s; "
            "lower n_steps or step_time, or widen the field"
        )
    vessels = _half(list(starts), scenario.vessels)
    by_vessel = [np.concatenate(starts[name]) for name in vessels]
    passes = Passes(np.concatenate(pieces), np.concatenate(by_vessel), np.cumsum([0, *map(len, by_vessel)]))
    return replace(site, vessels=vessels, passes=passes)


def _with_scene(scenario: Scenario, site: Site, tracks: Sequence["Track"]) -> Site:
    """All vessels on one clock, which ticks once a step from the earliest fix."""
    zero = min(track.times[0] for track in tracks)
    ticks = [math.ceil((track.times[0] - zero) / scenario.step_time) for track in tracks]
    sampled = [
        _sample(track, scenario, zero + tick * scenario.step_time) for track, tick in zip(tracks, ticks, strict=True)
    ]
    vessels, numbers = np.unique([track.name for track in tracks], return_inverse=True)
    samples, scene = cut_scene(scenario, site.edges, sampled, ticks, numbers.tolist())
    passes = Passes(samples, np.ascontiguousarray(scene.visits["sample"]), _NO_PASSES.first_start)
    return replace(site, vessels=tuple(vessels.tolist()), passes=passes, scene=scene)


def _half(names: list[str], which: str) -> tuple[str, ...]:
    """Deal the vessels into two halves, in an order that depends on their names alone."""
    dealt = tuple(sorted(names, key=lambda name: (zlib.crc32(name.encode()), name)))
    if which == "all":
        return dealt
    if len(dealt) < 2:
        raise ScenarioError(
            "vessels: only one vessel crosses the field, so none can be held out; "
            "set 'vessels: all' to train and report on the same one"
        )
    return dealt[1::2] if which == "test" else dealt[::2]
