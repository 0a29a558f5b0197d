"""The tracker and scheduler of a real network, one step at a time."""

import logging
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from sb3_uwsn.envs.features import HORIZON
from sb3_uwsn.envs.user_observation import ObservationFunction
from sb3_uwsn.errors import InputError
from sb3_uwsn.live import kernels, storage
from sb3_uwsn.live.nodes import MOST_AZIMUTH, ByNode, Nodes, is_drawn_from, live_scenario
from sb3_uwsn.live.tracker_state import TrackerState, has_reported
from sb3_uwsn.physics.motion import VX, VY, X, Y
from sb3_uwsn.schedulers.adapters import as_scheduler
from sb3_uwsn.schedulers.base import EnvLike, Scheduler, parts_of

if TYPE_CHECKING:
    from sb3_uwsn.scenario.layouts import Layout

logger = logging.getLogger(__name__)


@dataclass
class _Clock:
    time: float | None = None  # s
    in_step: bool = False  # whether nodes were woken at that time, whose reports may still come
    steps_done: int = 0  # in this pass
    pass_length: int | None = None
    overdue: list[int] = field(default_factory=list)  # the nodes that woke in the last step and did not report
    doubtful: list[int] = field(default_factory=list)  # those of them that have now reported, with no time given


class OnlineTracker:
    """Chooses the nodes to wake, and tracks one target from their bearings::

        tracker = OnlineTracker("array.yaml", "pretrained")
        nodes = tracker.listen(time, levels)
        state = tracker.update(bearings)

    A node is known by its index, or by its name. Where names are numbers, give them as text. Values by node come
    as a mapping, or as an array with one entry for every node and NaN for none. A call that refuses its input changes
    nothing.

    :param scenario: A Scenario, a dict of settings, a YAML path, an environment or its id. The tracker is the
        calibrating one unless the scenario names another, as an environment's always does.
    :param scheduler: A name, a scheduler, a model, a model's path, or a function of the state.
    :param positions: In place of the scenario's layout: a ``Layout``, or (n, 3) east, north and depth in metres.
        With (n, 2), nodes lie at the target's depth, unless the scenario gives a ``node_depth``.
    :param trust: Whether a model file may run pickled code, as those of other algorithms than ``D3QNPER`` must.
    :param observation_fn: The observation of your own that the model was trained on.
    """

    ignored: Counter[str]
    """How many values were left out as ``late``, ``repeated``, ``not finite``, ``not woken`` or ``unknown node``."""

    def __init__(
        self,
        scenario: EnvLike,
        scheduler: Any = "pretrained",
        positions: "Layout | ArrayLike | None" = None,
        trust: bool = False,
        observation_fn: ObservationFunction | None = None,
    ) -> None:
        if parts_of(scenario).tracker is not None:
            raise InputError("this environment has a tracker of your own, and OnlineTracker runs our filter")
        self.scenario = live_scenario(scenario, positions)
        self._nodes = Nodes(self.scenario)
        self.names = self._nodes.names
        self.origin = self._nodes.site.origin
        # Prices are measured on the array itself, unless it stands for an episode of an environment.
        priced = scenario if positions is not None and is_drawn_from(scenario, self._nodes) else self.scenario
        if positions is not None and isinstance(scheduler, Scheduler):  # one that is already made keeps its prices
            priced = self.scenario.replace(layout=scheduler.scenario.layout)
        self.scheduler = as_scheduler(scheduler, priced, trust, observation_fn or parts_of(scenario).observation_fn)
        self._has_doubted = False
        self.ignored = Counter()
        self._networks = self._nodes.deploy(self.scenario.n_candidates)
        self._clock = _Clock()
        # The networks hold the step's reports unfused, so that one that comes later gives the same result.
        self._fused: TrackerState | None = None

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

    def listen(self, time: float, levels: ByNode, variances: ByNode | None = None) -> np.ndarray:
        """Begin a step, and return the indices of the nodes to wake. Their energy is charged now.

        Steps may be uneven. Given the same time again, this returns the same nodes and charges nothing.

        :param time: Seconds on any clock that does not run backwards.
        :param levels: The level in dB at each node that hears the target.
        :param variances: Of the nodes' bearings in rad², where they are known. By default they follow from the levels.
        """
        ignored = Counter[str]()
        heard = self._nodes.read_levels(levels, ignored)
        known = {} if variances is None else self._nodes.read(variances, "variances", ignored)
        if min(known.values(), default=1) <= 0:
            raise InputError("variances: each should be above zero")
        if self._clock.in_step and time == self._clock.time:
            self._note(Counter(repeated=len(heard)))
            return self._members()
        self._advance(time)
        self._note(ignored)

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
        now = self._clock.time
        if now is None or (time is not None and not time <= now):
            raise InputError("no step has begun at that time: call listen() first, and give update() the same time")
        if not self._clock.in_step or time not in (None, now):
            ignored["late"] += len(azimuths)
            azimuths = {}

        listed = self._listed()
        places = {node: place for place, (node, woken) in enumerate(listed[["node", "woken"]].tolist()) if woken}
        reported = has_reported(listed).tolist()
        for node, azimuth in azimuths.items():
            if node not in places:
                ignored["not woken"] += 1
            elif self._accepts(node, reported[places[node]], time is not None, ignored):
                candidate = listed[places[node]]
                candidate["azimuth"] = azimuth
                if upward or further or reported[places[node]]:
                    candidate["elevation"] = upward.get(node, math.nan)
                    candidate["reading"] = further.get(node, math.nan)
                self._fused = None
        self._note(ignored)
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
        place = [*_finite(position, "position", (2,), (3,)).tolist(), self.scenario.target.depth]
        speed = _finite((0, 0) if velocity is None else velocity, "velocity", (2,)).tolist()
        matrix = None if covariance is None else _finite(covariance, "covariance", (4, 4))
        if matrix is not None and not (np.allclose(matrix, matrix.T) and np.linalg.eigvalsh(matrix)[0] > 0):
            raise InputError("covariance: expected a symmetric, positive definite matrix")
        self._advance(time)
        networks = self._networks
        motion = [X, Y, VX, VY]
        kernels.cue(networks, (place[0], place[1], place[2]), tuple(speed))
        if matrix is not None:
            networks.covariance[0][np.ix_(motion, motion)] = matrix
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
        self._show_progress()

    def nominal_levels(self, nodes: Iterable[Any]) -> dict[Any, float]:
        """Levels for :meth:`listen`, for nodes that detect a target but measure no level. The nearest are loudest."""
        state = self.state
        reach = self.scenario.sensor.range
        variance = float(state.covariance.trace())
        known = state.tracking and variance < reach**2
        return self._nodes.nominal_levels(nodes, state.estimate if known else None, variance)

    def save(self, path: str | Path) -> None:
        """Write all that :meth:`restore` needs, at any point of a step. An interruption keeps the earlier file."""
        generators = {name: generator.bit_generator.state for name, generator in self._generators().items()}
        header = {"setup": self._setup(), "clock": asdict(self._clock), "ignored": self.ignored}
        storage.write_state(path, header | {"generators": generators}, self._networks)

    def restore(self, path: str | Path) -> None:
        """Go on from a saved state. The nodes and the kind of filter must be the same; the scheduler need not be."""
        header, arrays = storage.read_state(path)
        for key, value in self._setup().items():
            if (saved := header["setup"].get(key, value)) != value:
                raise InputError(f"{path} was saved with {key} {saved!r}, but this tracker has {value!r}")
        networks = self._nodes.deploy(self.scenario.n_candidates)
        storage.fill(networks, arrays)
        charted = np.column_stack([networks.nodes[axis][0] for axis in ("east", "north", "depth")])
        n_known = 3 if self._nodes.has_depths else 2  # assumed depths stay as they were saved
        if (moved := np.abs(charted - self._nodes.positions)[:, :n_known].max(1) > 0.01).any():
            raise InputError(f"{path} was saved with node {self.names[moved.argmax()]} in another place")
        self._networks = networks
        self._clock = _Clock(**header["clock"])
        self._fused = None
        self._show_progress()
        self.ignored = Counter(header["ignored"])
        for name, generator in self._generators().items():
            generator.bit_generator.state = header["generators"].get(name, generator.bit_generator.state)

    def _advance(self, time: float) -> None:
        """End the step, if one is under way, and let time pass."""
        clock = self._clock
        if not (isinstance(time, int | float | np.number) and math.isfinite(time)):
            raise InputError(f"time: expected a finite number of seconds, got {time!r}")
        if clock.time is not None and time < clock.time:
            raise InputError(f"time: {time} is before the latest time given, {clock.time}")
        if clock.in_step:
            listed = self._listed()
            clock.overdue = listed["node"][listed["woken"] & ~has_reported(listed)].tolist()
            clock.doubtful = []
            for own, fused in zip(self._networks[1:], self.state.arrays[1:], strict=True):
                own.view(np.uint8)[:] = fused.view(np.uint8)  # as records, they would be copied field by field
            self._networks.status["n_candidates"] = 0
            clock.steps_done = clock.steps_done + 1
            clock.in_step = False
        if clock.time is not None and time > clock.time:
            kernels.wait(self._networks, float(time) - clock.time)
        clock.time = float(time)
        self._fused = None
        self._show_progress()

    def _show_progress(self) -> None:
        """Tell the network how far the pass has come. An end that is unknown, or overrun, always looks far away."""
        clock = self._clock
        status = self._networks.status
        status["step"] = clock.steps_done
        if clock.pass_length is not None and clock.steps_done < clock.pass_length:
            status["pass_length"] = clock.pass_length
        else:
            status["pass_length"] = max(self.scenario.n_steps, clock.steps_done + HORIZON)

    def _accepts(self, node: int, has_reported: bool, is_timed: bool, ignored: Counter[str]) -> bool:
        """Whether a woken node's report is the one to fuse in this step."""
        clock = self._clock
        if node in clock.doubtful:  # reports come in order, so the one before answered the last step
            clock.doubtful.remove(node)
            ignored["late"] += 1
            return True
        if has_reported:
            ignored["repeated"] += 1
            return False
        if node in clock.overdue and not is_timed:
            clock.doubtful.append(node)
            if not self._has_doubted:
                logger.warning(
                    "Node %s did not report in the last step, so this report may be late. It is fused as new: give "
                    "update() the time of the step that reports answer, as time=, and late ones are left out.",
                    self.names[node],
                )
            self._has_doubted = True
        return True

    def _listed(self) -> np.ndarray:
        return self._networks.candidates[0, : self._networks.status["n_candidates"][0]]

    def _members(self) -> np.ndarray:
        listed = self._listed()
        return listed["node"][listed["woken"]]

    def _note(self, ignored: Counter[str]) -> None:
        for reason, count in ignored.items():
            if count:
                if not self.ignored[reason]:
                    logger.warning("Ignored a value (%s). Further ones are only counted, in tracker.ignored.", reason)
                self.ignored[reason] += count

    def _setup(self) -> dict[str, Any]:
        """The settings that give a saved state its meaning."""
        scenario = self.scenario
        return {
            "n_nodes": len(self.names),
            "n_candidates": scenario.n_candidates,
            "dimensions": scenario.dimensions,
            "tracker": scenario.tracker,
            "battery.capacity": scenario.battery.capacity,
            "a turning target": scenario.target.turn_rate_deg > 0,
            "drifting nodes": scenario.faults.drift_radius > 0,
        }

    def _generators(self) -> dict[str, np.random.Generator]:
        """The NumPy generators that the scheduler, or the user's rule within it, keeps as attributes."""
        owners = (self.scheduler, getattr(self.scheduler, "rule", None))
        attributes = (item for owner in owners for item in getattr(owner, "__dict__", {}).items())
        return {name: value for name, value in attributes if isinstance(value, np.random.Generator)}


def _finite(values: ArrayLike, what: str, *shapes: tuple[int, ...]) -> np.ndarray:
    array = np.array(values, float)
    if array.shape not in shapes or not np.isfinite(array).all():
        raise InputError(
            f"{what}: expected finite numbers of shape {' or '.join(map(str, shapes))}, got {values!r:.60}"
        )
    return array
