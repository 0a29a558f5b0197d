"""The tracker and scheduler of a real network among several targets, one step at a time."""

import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from sb3_uwsn.errors import InputError
from sb3_uwsn.live import storage
from sb3_uwsn.live.clock import Clock
from sb3_uwsn.live.cues import read_cue
from sb3_uwsn.live.inbox import Inbox
from sb3_uwsn.live.nodes import MOST_AZIMUTH, MOST_LEVEL, Nodes, live_scenario
from sb3_uwsn.live.traffic import kernels
from sb3_uwsn.scenario.bearings import MAX_AT_ONCE
from sb3_uwsn.schedulers.adapters import as_scheduler
from sb3_uwsn.schedulers.base import EnvLike
from sb3_uwsn.traffic.memory import N_SHARED
from sb3_uwsn.traffic.state import TrafficState

if TYPE_CHECKING:
    from sb3_uwsn.scenario.layouts import Layout

logger = logging.getLogger("sb3_uwsn.live.tracker")

ListsByNode = Mapping[Any, Sequence[float] | float | None]
"""For each node that has reported, by its index or its name, all that it heard: a list, which may be empty."""

Report = list[tuple[float, float]]
"""Bearings with their levels."""


class TrafficTracker:
    """Chooses the nodes to wake, and tracks several targets from their unlabelled bearings::

        tracker = OnlineTracker({"task": "traffic", "layout": "array.csv"})
        nodes = tracker.listen(time)
        state = tracker.update({"N4": [0.52, 2.9], "N7": []})

    ``OnlineTracker`` gives one of these for a scenario of traffic, and takes no ``observation_fn`` or ``names`` then.
    An empty list says that a node listened and heard nothing, which ends false tracks. A node that is left out says
    nothing. A call that refuses its input changes nothing.
    """

    def __init__(
        self,
        scenario: EnvLike,
        scheduler: Any = "pretrained",
        positions: "Layout | ArrayLike | None" = None,
        trust: bool = False,
    ) -> None:
        self.scenario = live_scenario(scenario, positions).replace(tracks=None)
        if self.scenario.task != "traffic":
            raise InputError("several targets need a scenario with task: traffic")
        self._nodes = Nodes(self.scenario)
        self.names = self._nodes.names
        self.origin = self._nodes.site.origin
        self.scheduler = as_scheduler(scheduler, self.scenario, trust)
        self._inbox = Inbox(self.names)
        self._networks = kernels.deployed(self._nodes)
        self._clock = Clock()
        self._woken: list[int] = []  # at the latest time
        self._reported: list[int] = []
        self._has_moved = False

    @property
    def ignored(self) -> Counter[str]:
        """Reports left out, as ``late``, ``repeated``, ``not finite``, ``not woken`` or ``unknown node``."""
        return self._inbox.ignored

    @property
    def time(self) -> float | None:
        """The latest time given, s."""
        return self._clock.time

    @property
    def state(self) -> TrafficState:
        """What is known now. Its ``tracks`` are the answer."""
        return TrafficState(self._networks)

    def listen(self, time: float, *, positions: Any = None) -> np.ndarray:
        """Begin a step, and return the indices of the nodes to wake. Their commands are charged now.

        Steps may be uneven. Given the same time again, this returns the same nodes and charges nothing.

        :param time: Seconds on any clock that does not run backwards.
        :param positions: Where nodes that move are now, as for :meth:`OnlineTracker.listen`.
        """
        if not (self._clock.in_step and time == self._clock.time):
            self._advance(time, positions)
            (chosen,) = self.scheduler.decide(kernels.observe(self._networks))
            self._woken = kernels.command(self._networks, chosen.copy()).tolist()
            self._clock.in_step = True
        return np.array(self._woken, np.int64)

    def update(
        self, bearings: ListsByNode, levels: ListsByNode | None = None, time: float | None = None
    ) -> TrafficState:
        """Fuse the woken nodes' reports, and charge for them. They may come in several calls; a node's first stands.

        :param bearings: Radians clockwise from north.
        :param levels: In dB, one for each bearing. They make new tracks quicker and surer.
        :param time: The time that was given to :meth:`listen` for the step that these reports answer. Reports for an
            earlier step are then ignored as late.
        """
        ignored = Counter[str]()
        reports = self._read(bearings, levels, ignored)
        is_late = self._clock.is_late(time)
        wanted = {} if is_late else {node: report for node, report in reports.items() if node in self._woken}
        ignored["late" if is_late else "not woken"] += len(reports) - len(wanted)
        return self._fuse(wanted, ignored, is_charged=True)

    def accept(
        self, time: float, bearings: ListsByNode, levels: ListsByNode | None = None, positions: Any = None
    ) -> TrafficState:
        """Fuse reports that nobody asked for, as from nodes that always listen. No energy is charged for them.

        Its arguments are as for :meth:`listen` and :meth:`update`. Reports from before the latest time are ignored.
        """
        ignored = Counter[str]()
        reports = self._read(bearings, levels, ignored)
        if self._clock.time is not None and time < self._clock.time:
            return self._fuse({}, ignored + Counter(late=len(reports)), is_charged=False)
        self._advance(time, positions)
        return self._fuse(reports, ignored, is_charged=False)

    def cue(
        self, time: float, position: ArrayLike, velocity: ArrayLike | None = None, covariance: ArrayLike | None = None
    ) -> int:
        """Open a further track from an outside report, as for :meth:`OnlineTracker.cue`. Returns its identity."""
        given = read_cue(self.scenario, position, velocity, covariance)
        self._advance(time, None)
        networks = self._networks
        place = kernels.cue(networks, *given.position[:2])
        if place < 0:
            raise InputError("there is no room for another track: raise traffic.n_targets")
        networks.means[0, place, 2:4] = given.velocity
        if given.covariance is not None:
            networks.covariances[0, place, :4, :4] = given.covariance
        elif velocity is not None:
            networks.covariances[0, place, [2, 3], [2, 3]] = networks.model["cue_velocity_variance"]
        return int(networks.tracks["identity"][0, place])

    def save(self, path: str | Path) -> None:
        """Write all that :meth:`restore` needs, at any point of a step. An interruption keeps the earlier file."""
        is_placed = np.ones(len(self.names), bool)
        memory = storage.Memory(self._networks, self._clock, self.ignored, is_placed, self._has_moved)
        storage.save(path, memory, self._nodes, self.scheduler, N_SHARED, woken=self._woken, reported=self._reported)

    def restore(self, path: str | Path) -> None:
        """Go on from a saved state. The nodes and the kind of filter must be the same; the scheduler need not be."""
        memory, header = storage.restore(path, self._nodes, self.scheduler, kernels.deployed(self._nodes), N_SHARED)
        self._networks, self._clock, self._inbox.ignored, _, self._has_moved = memory
        self._woken, self._reported = header["woken"], header["reported"]

    def _advance(self, time: float, positions: Any) -> None:
        """Let time pass, and put the nodes where they are now."""
        clock = self._clock
        clock.check(time)
        ignored = Counter[str]()
        moves = None if positions is None else self._nodes.read_positions(positions, ignored)
        self._inbox.note(ignored)
        if clock.time is not None and time > clock.time:
            waiting = np.array([(time, -1, *[math.nan] * 4)], kernels.ARRIVAL)
            kernels.take_in(self._networks, clock.time, waiting, False)
            self._woken, self._reported = [], []
            clock.in_step = False
        clock.time = float(time)
        if moves is not None:
            self._nodes.move(self._networks.nodes[0], *moves)
            self._has_moved = True

    def _read(self, bearings: Any, levels: Any, ignored: Counter[str]) -> dict[int, Report]:
        """Each node's report, by its index."""
        if not (hasattr(bearings, "items") and (levels is None or hasattr(levels, "items"))):
            raise InputError("bearings and levels: expected a mapping from each node that has reported to a list")
        measured = {} if levels is None else {self._nodes.index(node): values for node, values in levels.items()}
        reports: dict[int, Report] = {}
        for node, values in bearings.items():
            if (index := self._nodes.index(node)) is None or values is None or index in reports:
                ignored["unknown node" if index is None else "not finite" if values is None else "repeated"] += 1
            else:
                reports[index] = _as_report(self.names[index], values, measured.get(index))
        return reports

    def _fuse(self, reports: dict[int, Report], ignored: Counter[str], is_charged: bool) -> TrafficState:
        fresh = sorted(reports.keys() - set(self._reported))
        self._inbox.note(ignored + Counter(repeated=len(reports) - len(fresh)))
        now = float(self._clock.time or 0.0)
        rows = [(now, node, *pair, math.nan, math.nan) for node in fresh for pair in reports[node]]
        crowded_out = self._networks.status["n_crowded_out"][0]
        kernels.take_in(self._networks, now, np.array(rows, kernels.ARRIVAL), is_charged)
        self._reported += fresh
        if self._networks.status["n_crowded_out"][0] and not crowded_out:
            logger.warning("There is no room for more tracks, so new targets are missed: raise traffic.n_targets.")
        return self.state


def _as_report(name: str, bearings: Any, levels: Any) -> Report:
    """An empty report has one bearing of NaN, which is padding anywhere."""
    try:
        azimuths = np.array(bearings, float, ndmin=1).tolist()
        measured = [math.nan] * len(azimuths) if levels is None else np.array(levels, float, ndmin=1).tolist()
        pairs = zip(azimuths, measured, strict=True)
        report = [(float(azimuth), level if abs(level) <= MOST_LEVEL else math.nan) for azimuth, level in pairs]
    except (TypeError, ValueError):
        report = None
    if report is None or len(report) > MAX_AT_ONCE:
        raise InputError(f"node {name}: expected a list of at most {MAX_AT_ONCE} bearings and, if any, as many levels")
    for azimuth in azimuths:
        if abs(azimuth) > MOST_AZIMUTH:
            raise InputError(f"bearings: expected radians, got {azimuth:g} from node {name}")
    return report or [(math.nan, math.nan)]
