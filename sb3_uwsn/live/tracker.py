"""The tracker and scheduler of a real network, one step at a time."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from sb3_uwsn.envs.user_observation import ObservationFunction
from sb3_uwsn.errors import InputError
from sb3_uwsn.live import kernels, storage
from sb3_uwsn.live.clock import Clock
from sb3_uwsn.live.cues import read_cue
from sb3_uwsn.live.inbox import Inbox, Reports
from sb3_uwsn.live.nodes import MOST_AZIMUTH, ByNode, Nodes, is_drawn_from, live_scenario
from sb3_uwsn.live.tracker_state import TrackerState, has_reported
from sb3_uwsn.live.traffic.tracker import TrafficTracker
from sb3_uwsn.physics.motion import VX, VY, X, Y
from sb3_uwsn.schedulers import instantiate
from sb3_uwsn.schedulers.adapters import as_scheduler
from sb3_uwsn.schedulers.base import EnvLike, Scheduler, parts_of
from sb3_uwsn.tracking.state import HEARD

if TYPE_CHECKING:
    from sb3_uwsn.scenario.layouts import Layout


class OnlineTracker:
    """Chooses the nodes to wake, and tracks one target from their bearings::

        tracker = OnlineTracker("array.yaml", "pretrained")
        nodes = tracker.listen(time, levels)
        state = tracker.update(bearings)

    A node is known by its index, or by its name. Where names are numbers, give them as text. Values by node come
    as a mapping, or as an array with one entry for every node and NaN for none. A call that refuses its input changes
    nothing.

    For a scenario with ``task: traffic``, or ``UWSNTraffic-v0``, this gives a :class:`TrafficTracker`.

    :param scenario: A Scenario, a dict of settings, a YAML path, an environment or its id. The tracker is the
        calibrating one unless the scenario names another, as an environment's always does.
    :param scheduler: A name, a scheduler, a model, a model's path, or a function of the state. The watch needs none.
    :param positions: In place of the scenario's layout: a ``Layout``, or (n, 3) east, north and depth in metres.
        With (n, 2), nodes lie at the target's depth, unless the scenario gives a ``node_depth``.
    :param trust: Whether a model file may run pickled code, as those of other algorithms than ``D3QNPER`` must.
    :param observation_fn: The observation of your own that the model was trained on.
    :param names: In place of any layout: the nodes' names. Each takes part once :meth:`listen` has had its position.
        Without names or a layout, a scenario with a current has ``n_nodes`` such nodes.
    """

    def __new__(cls, scenario: EnvLike = None, *arguments: Any, **options: Any) -> Any:
        if scenario is None or live_scenario(scenario).task != "traffic":
            return super().__new__(cls)
        return instantiate(TrafficTracker, scenario, *arguments, **options)

    def __init__(
        self,
        scenario: EnvLike,
        scheduler: Any = "pretrained",
        positions: "Layout | ArrayLike | None" = None,
        trust: bool = False,
        observation_fn: ObservationFunction | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        if parts_of(scenario).tracker is not None:
            raise InputError("this environment has a tracker of your own, and OnlineTracker runs our filter")
        self.scenario = live_scenario(scenario, positions)
        self._nodes = Nodes(self.scenario, names)
        self.scenario = self._nodes.scenario
        self.names = self._nodes.names
        self.origin = self._nodes.site.origin
        # Prices are measured on the array itself, unless it stands for an episode of an environment.
        priced = scenario if positions is not None and is_drawn_from(scenario, self._nodes) else self.scenario
        if positions is not None and isinstance(scheduler, Scheduler):  # one that is already made keeps its prices
            priced = self.scenario.replace(layout=scheduler.scenario.layout)
        observation_fn = observation_fn or parts_of(scenario).observation_fn
        is_watch = self.scenario.task == "watch"  # whose nodes schedule themselves
        self.scheduler = None if is_watch else as_scheduler(scheduler, priced, trust, observation_fn)
        self._inbox = Inbox(self.names)
        self._is_placed = np.full(len(self.names), self._nodes.has_layout)
        self._has_moved = False
        self._networks = self._nodes.deploy(self.scenario.n_candidates)
        self._clock = Clock()
        # The networks hold the step's reports unfused, so that one that comes later gives the same result.
        self._fused: TrackerState | None = None

    @property
    def ignored(self) -> Counter[str]:
        """How many values were left out, as ``late``, ``repeated``, ``not finite``, ``not woken``, ``unknown node`` or
        ``no position``."""
        return self._inbox.ignored

    @property
    def time(self) -> float | None:
        """The latest time given, s."""
        return self._clock.time

    @property
    def state(self) -> TrackerState:
        """What is known now."""
        if self._fused is None:
            self._fused = TrackerState(self._networks)
        return self._fused

    def listen(self, time: float, levels: ByNode, variances: ByNode | None = None, positions: Any = None) -> np.ndarray:
        """Begin a step, and return the indices of the nodes to wake. Their energy is charged now.

        Steps may be uneven. Given the same time again, this returns the same nodes and charges nothing.

        :param time: Seconds on any clock that does not run backwards.
        :param levels: The level in dB at each node that hears the target.
        :param variances: Of the nodes' bearings in rad², where they are known. By default they follow from the levels.
        :param positions: Where nodes that move are now: east, north and perhaps depth in m, as a mapping or as a row
            for every node. A node that is left out, or given NaN, stays where it last was.
        """
        if self.scheduler is None:
            raise InputError("the nodes of the watch wake by themselves: give their reports to accept()")
        ignored = Counter[str]()
        heard = self._nodes.read_levels(levels, ignored)
        known = {} if variances is None else self._nodes.read(variances, "variances", ignored)
        if min(known.values(), default=1) <= 0:
            raise InputError("variances: each should be above zero")
        moves = None if positions is None else self._nodes.read_positions(positions, ignored)
        if self._clock.in_step and time == self._clock.time:
            self._inbox.note(Counter(repeated=len(heard)))
            return self._members()
        self._advance(time)
        if moves is not None:
            self._move_nodes(*moves)
        if not self._nodes.has_layout:
            ignored["no position"] += int(np.count_nonzero(~self._is_placed[heard["node"]]))
            heard = heard[self._is_placed[heard["node"]]]
        self._inbox.note(ignored)

        networks = self._networks
        kernels.sense(networks, heard)
        if known:
            for candidate in self._listed():
                candidate["variance"] = known.get(int(candidate["node"]), candidate["variance"])
        kernels.wake_members(networks, np.array(self.scheduler.decide(networks)[0], np.int64))
        self._clock.in_step = True
        return self._members()

    def update(
        self,
        bearings: ByNode,
        elevations: ByNode | None = None,
        time: float | None = None,
        readings: ByNode | None = None,
    ) -> TrackerState:
        """Fuse the woken nodes' reports. They may come in several calls, or never; a node's first one stands.

        :param bearings: Radians clockwise from north.
        :param elevations: Radians upward, in a 3-D scenario.
        :param time: The time that was given to :meth:`listen` for the step that these reports answer. Reports for an
            earlier step are then ignored as late. Without it, a report from a node that still owes one for the last
            step is fused with a warning, and gives way if the node reports again in this step.
        :param readings: The further measurements of a sensor of your own.
        """
        ignored = Counter[str]()
        azimuths = self._nodes.read_angles(bearings, "bearings", MOST_AZIMUTH, ignored)
        upward = {} if elevations is None else self._nodes.read_angles(elevations, "elevations", math.pi, Counter())
        further = {} if readings is None else self._nodes.read(readings, "readings", Counter())
        if further and not self._networks.model["has_reading"][0]:
            raise InputError("readings: the scenario's sensor takes none; give one that does, as models.sensor")
        azimuths = dict.fromkeys(further, math.nan) | azimuths
        if self._clock.is_late(time):
            ignored["late"] += len(azimuths)
            azimuths = {}

        self._inbox.note(ignored)
        if self._inbox.deliver(Reports(azimuths, upward, further, time is not None), self._listed(), self._clock):
            self._fused = None
        return self.state

    def accept(
        self, time: float, bearings: ByNode, levels: ByNode | None = None, elevations: ByNode | None = None
    ) -> TrackerState:
        """Fuse reports that nobody asked for, as the nodes of the watch send them. No energy is charged for them.

        They may come in any number of calls. Those from before the latest time given are ignored as late.

        :param time: When the bearings were taken, s.
        :param bearings: Radians clockwise from north.
        :param levels: In dB. Without them, the nearest nodes are taken to be the loudest.
        :param elevations: Radians upward, in a 3-D scenario.
        """
        ignored = Counter[str]()
        azimuths = self._nodes.read_angles(bearings, "bearings", MOST_AZIMUTH, ignored)
        upward = {} if elevations is None else self._nodes.read_angles(elevations, "elevations", math.pi, Counter())
        measured = {} if levels is None else dict(self._nodes.read_levels(levels, Counter()).tolist())
        if self._clock.time is not None and time < self._clock.time:
            self._inbox.note(ignored + Counter(late=len(azimuths)))
            return self.state
        if self._clock.in_step and time == self._clock.time:  # the step starts again, with the earlier reports
            earlier = self._listed()[has_reported(self._listed())]
            ignored["repeated"] += len(azimuths.keys() & set(earlier["node"].tolist()))
            azimuths |= dict(earlier[["node", "azimuth"]].tolist())
            upward |= dict(earlier[["node", "elevation"]].tolist())
            measured |= dict(earlier[["node", "level"]].tolist())
        else:
            self._advance(time)
        self._inbox.note(ignored)

        heard = np.array([(node, 0.0) for node in sorted(azimuths) if self._is_placed[node]], HEARD)
        kernels.nominal_levels(self._networks, self._nodes.source_level, heard)
        heard["level"] = [measured.get(node, nominal) for node, nominal in heard.tolist()]
        kernels.sense(self._networks, heard)
        self._listed()["woken"] = True
        self._clock.in_step = True
        self._inbox.deliver(Reports(azimuths, upward, {}, True), self._listed(), self._clock)
        self._fused = None
        return self.state

    def cue(
        self, time: float, position: ArrayLike, velocity: ArrayLike | None = None, covariance: ArrayLike | None = None
    ) -> None:
        """Open the track from an outside report. Without one it starts from the first levels and bearings.

        :param time: s.
        :param position: East, north and, if known, depth in m.
        :param velocity: East and north in m/s, if known.
        :param covariance: (4, 4) of east, north and their rates. By default it is the scenario's, under ``filter``.
        """
        given = read_cue(self.scenario, position, velocity, covariance)
        self._advance(time)
        networks = self._networks
        motion = [X, Y, VX, VY]
        kernels.cue(networks, given.position, given.velocity)
        if given.covariance is not None:
            networks.covariance[0][np.ix_(motion, motion)] = given.covariance
        elif velocity is None:
            networks.covariance[0, [VX, VY], [VX, VY]] = networks.model["velocity_variance"]

    def new_pass(self, time: float, n_steps: int | None = None) -> None:
        """Drop the track for a new target. Batteries and calibration carry over.

        :param time: s.
        :param n_steps: How many steps the pass will last, if that is known. Otherwise its end always looks far away.
        """
        if n_steps is not None and not (isinstance(n_steps, int | np.integer) and n_steps > 0):
            raise InputError(f"n_steps: expected a whole number above zero, got {n_steps!r}")
        self._advance(time)
        clock = self._clock
        self._networks.status["pass_index"] += clock.steps_done > 0
        kernels.begin_pass(self._networks)
        clock.steps_done = 0
        clock.pass_length = None if n_steps is None else int(n_steps)
        clock.show_progress(self._networks.status, self.scenario.n_steps)

    def nominal_levels(self, nodes: Iterable[Any]) -> dict[Any, float]:
        """Levels for :meth:`listen`, for nodes that detect a target but measure no level. The nearest are loudest."""
        return self._nodes.nominal_levels(nodes, self.state.arrays)

    def save(self, path: str | Path) -> None:
        """Write all that :meth:`restore` needs, at any point of a step. An interruption keeps the earlier file."""
        memory = storage.Memory(self._networks, self._clock, self.ignored, self._is_placed, self._has_moved)
        storage.save(path, memory, self._nodes, self.scheduler)

    def restore(self, path: str | Path) -> None:
        """Go on from a saved state. The nodes and the kind of filter must be the same; the scheduler need not be."""
        fresh = self._nodes.deploy(self.scenario.n_candidates)
        fresh.candidates["reading"] = np.nan  # which format 1 did not have
        memory, _ = storage.restore(path, self._nodes, self.scheduler, fresh)
        self._networks = memory.networks
        self._clock = memory.clock
        self._inbox.ignored = memory.ignored
        self._is_placed = memory.is_placed
        self._has_moved = memory.has_moved
        self._fused = None
        self._clock.show_progress(self._networks.status, self.scenario.n_steps)

    def _advance(self, time: float) -> None:
        """End the step, if one is under way, and let time pass."""
        clock = self._clock
        clock.check(time)
        if clock.in_step:
            listed = self._listed()
            clock.end_step(overdue=listed["node"][listed["woken"] & ~has_reported(listed)].tolist())
            for own, fused in zip(self._networks[1:], self.state.arrays[1:], strict=True):
                own.view(np.uint8)[:] = fused.view(np.uint8)  # as records, they would be copied field by field
            self._networks.status["n_candidates"] = 0
        if clock.time is not None and time > clock.time:
            kernels.wait(self._networks, float(time) - clock.time)
        clock.time = float(time)
        self._fused = None
        clock.show_progress(self._networks.status, self.scenario.n_steps)

    def _move_nodes(self, indices: np.ndarray, places: np.ndarray) -> None:
        self._nodes.move(self._networks.nodes[0], indices, places)
        self._is_placed[indices] = True
        self._has_moved = True

    def _listed(self) -> np.ndarray:
        return self._networks.candidates[0, : self._networks.status["n_candidates"][0]]

    def _members(self) -> np.ndarray:
        listed = self._listed()
        return listed["node"][listed["woken"]]
