"""One real node of the watch. It works out its policy's inputs with the simulator's own code."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sb3_uwsn.errors import InputError
from sb3_uwsn.jit import kernel
from sb3_uwsn.live.nodes import AXES, MOST_AZIMUTH, Nodes, live_scenario
from sb3_uwsn.scenario.presets import WATCH_ID
from sb3_uwsn.schedulers.base import EnvLike
from sb3_uwsn.watch import memory, node, tracks
from sb3_uwsn.watch.inputs import COLUMNS, write_inputs
from sb3_uwsn.watch.memory import Watchers, one, track_of

if TYPE_CHECKING:
    from sb3_uwsn.scenario.layouts import Layout

OWN, SENDER = range(2)
"""A node's memory has room for two: itself, and the sender of the packet at hand."""

DEPLOY, BEGIN, HEAR, TURN, SEND, RECEIVE = range(6)

_OF_BEARING = ("level", "azimuth", "elevation", "variance", "bias", "bias_variance")
_OF_TRACK = ("strikes", "pass_time")


class Packet(NamedTuple):
    """A report, in SI units and radians. How it is packed into ``watch.packet_bits`` is up to the modem's user."""

    node: int
    time: float
    """That of the bearing and of the track."""
    level: float
    azimuth: float
    elevation: float
    variance: float
    """Of the bearing's direction."""
    bias: float
    bias_variance: float
    """What the sender knows of its compass."""
    strikes: int
    """The bearings in a row that have contradicted the track."""
    pass_time: float
    """The track's age."""
    mean: np.ndarray
    covariance: np.ndarray
    """East, north and their rates; then the depth and its rate in 3-D; then the turn rate, if that is estimated."""


class WatchNode:
    """What one node knows, from one step to the next::

        inputs = node.listen(time, level, bearing)   # at the end of a step in which it was awake
        node.act(choice)                             # from a scheduler's predict, or from the ONNX graph
        node.receive(packet)                         # whenever one arrives
        packet = node.report()                       # once its turn has come

    :param name: Its name or index in the layout.
    :param scenario: A watch with a layout of real nodes, as an environment, a Scenario or a saved scenario's path.
    :param positions: In place of that layout, as for :class:`OnlineTracker`.
    :param seed: Of its dice. Give each node another, or none.
    """

    def __init__(
        self,
        name: Any,
        scenario: EnvLike = WATCH_ID,
        positions: "Layout | ArrayLike | None" = None,
        seed: int | None = None,
    ) -> None:
        self.scenario = live_scenario(scenario, positions)
        if self.scenario.task != "watch":
            raise InputError(f"a WatchNode needs a scenario of {WATCH_ID}: pass that environment, or set task: watch")
        self._chart = Nodes(self.scenario)
        if (index := self._chart.index(name)) is None:
            raise InputError(f"the layout has no node {name!r}")
        self.index = index
        self._generator = np.random.default_rng(seed)
        self._memory = memory.allocate(self.scenario, self._chart.site, 1, n_nodes=2)
        self._own, self._sender = self._memory.nodes[0]
        self._place(self._own, index)
        self._time: float | None = None  # at which the step under way began
        self._has_acted = False
        self._run(DEPLOY)

    @property
    def timer(self) -> int:
        """The steps that it sleeps after the one under way."""
        return int(self._own["timer"])

    @property
    def turn(self) -> float | None:
        """Among nodes that want to report, the one with the least goes first. None if it does not want to any more."""
        return self._run(TURN) if self._own["wants_to_report"] else None

    def listen(
        self, time: float, level: float | None = None, bearing: float | None = None, elevation: float | None = None
    ) -> np.ndarray:
        """End a step, and return the row of inputs for the decision. It is all zeros if the node should be asleep.

        :param time: Seconds on a clock that all nodes share. Steps are ``step_time`` apart.
        :param level: In dB, if it hears a target.
        :param bearing: Radians clockwise from north.
        :param elevation: Radians upward, in 3-D.
        """
        level, bearing, elevation = (math.nan if each is None else float(each) for each in (level, bearing, elevation))
        if abs(bearing) > MOST_AZIMUTH:
            raise InputError(f"bearing: expected radians, got {bearing:g}")
        if not math.isfinite(time) or (self._time is not None and time <= self._time):
            raise InputError(f"time: expected a finite time after {self._time}, got {time}")
        self._reach_step(time - self.scenario.step_time)
        self._time = float(time)
        self._has_acted = False
        self._own["azimuth"] = bearing if math.isfinite(level) else math.nan
        self._own["elevation"] = elevation
        self._own["reading"] = math.nan
        self._own["dice"] = self._generator.random()
        row = np.zeros(len(COLUMNS), np.float32)
        self._run(HEAR, level=level, row=row)
        return row

    def act(self, choice: int) -> int:
        """Take a decision, and return how many steps to sleep before listening through one."""
        sleeps = self.scenario.watch.sleeps
        choices = np.ravel(choice)
        if not (choices.dtype.kind in "iu" and choices.size == 1 and 0 <= choices[0] < 2 * len(sleeps)):
            raise InputError(f"the choice should be a whole number in 0..{2 * len(sleeps) - 1}, got {choice!r}")
        if self._time is None or self._has_acted:
            raise InputError("a node acts once after each listen()")
        place, reports = divmod(int(choices[0]), 2)
        self._run(BEGIN, sleep=sleeps[place], reports=bool(reports))
        self._has_acted = True
        return sleeps[place]

    def report(self) -> Packet | None:
        """The packet to send now, or None if the node does not want to report, or enough others have."""
        if self.turn is None or self._time is None:
            return None
        self._run(SEND)
        n = int(self._memory.model["n_motion"][0])
        track = self._memory.tracks[0, OWN]
        values = {name: self._own[name].item() for name in _OF_BEARING} | {
            name: track[name].item() for name in _OF_TRACK
        }
        values["mean"] = self._memory.means[0, OWN, :n].copy()
        values["covariance"] = self._memory.covariances[0, OWN, :n, :n].copy()
        return Packet(self.index, self._time, **values)

    def receive(self, packet: Packet) -> None:
        """Take in another node's report. One that is older than the step under way is ignored."""
        n = int(self._memory.model["n_motion"][0])
        is_sound = np.shape(packet.mean) == (n,) and np.shape(packet.covariance) == (n, n)
        if not (is_sound and np.isfinite([packet.time, *packet.mean, *np.ravel(packet.covariance)]).all()):
            raise InputError(f"a packet should have a finite time, and a finite track of {n} states")
        if not 0 <= packet.node < len(self._chart.names):
            raise InputError(f"the layout has no node {packet.node!r}")
        if packet.node == self.index or (self._time is not None and packet.time < self._time - 1e-6):
            return
        self._reach_step(packet.time)
        self._place(self._sender, packet.node)
        self._sender["reading"] = math.nan
        track = self._memory.tracks[0, SENDER]
        for record, names in ((self._sender, _OF_BEARING), (track, _OF_TRACK)):
            for name in names:
                record[name] = getattr(packet, name)
        track["time"] = track["fused_at"] = packet.time
        self._memory.means[0, SENDER, :n] = packet.mean
        self._memory.covariances[0, SENDER, :n, :n] = packet.covariance
        self._run(RECEIVE)

    def _reach_step(self, start: float) -> None:
        """Let steps pass until the one that begins at this time is under way."""
        if self._time is not None:
            n_steps = round((start - self._time) / self.scenario.step_time) + (not self._has_acted)
            for _ in range(min(n_steps, memory.LONG_AGO)):
                self._run(BEGIN)
        self._time = start
        self._has_acted = True

    def _place(self, record: np.ndarray, index: int) -> None:
        for axis, value in zip(AXES, self._chart.positions[index], strict=True):
            record[axis] = value

    def _run(
        self, job: int, sleep: int = 0, reports: bool = False, level: float = 0.0, row: np.ndarray | None = None
    ) -> float:
        row = np.zeros(0, np.float32) if row is None else row
        return _work(self._memory, job, sleep, reports, float(self._time or 0.0), level, row)


@kernel
def _work(watchers: Watchers, job: int, sleep: int, reports: bool, time: float, level: float, row: np.ndarray) -> float:
    """Do one of a node's jobs. Only ``TURN`` has a result."""
    net = one(watchers, 0)
    own = net.nodes[OWN]
    if job == DEPLOY:
        memory.deploy(net)
    elif job == BEGIN:
        node.begin_step(net, own, sleep, reports)
    elif job == HEAR and own.is_awake:
        tracks.catch_up(track_of(net, OWN), time, net.costs.track_life)
        node.hear(net, OWN, level)
        write_inputs(net, OWN, row)
    elif job == TURN:
        return node.turn_to_send(net, OWN)
    elif job == SEND:
        node.send(net, OWN)
    elif job == RECEIVE and (own.is_awake or own.wants_to_report):
        node.notice_packet(net, own)
        node.receive(net, OWN, net.nodes[SENDER], track_of(net, SENDER))
    return 0.0
