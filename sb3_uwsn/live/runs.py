"""The filter's way through a recording: with every node awake, or with those that a scheduler wakes.

Both take the network through the same cycle as a live tracker does. Only a scheduler needs Python between the steps.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from tqdm import tqdm

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.jit import Record, inner, kernel, record
from sb3_uwsn.live.kernels import write_nominal_levels
from sb3_uwsn.live.nodes import Nodes
from sb3_uwsn.live.recording import Recording
from sb3_uwsn.live.tracker import OnlineTracker
from sb3_uwsn.live.tracker_state import TrackerState
from sb3_uwsn.network import cycle
from sb3_uwsn.network.memory import Networks, one
from sb3_uwsn.physics.motion import X, Y
from sb3_uwsn.scenario.settings import MAX_CANDIDATES
from sb3_uwsn.tracking.state import HEARD

ROW = record(
    east_m=float,
    north_m=float,
    var_east_m2=float,
    cov_east_north_m2=float,
    var_north_m2=float,
    tracking=bool,
    n_bearings=np.int64,
    n_rejected=np.int64,
    mock_distance=float,
    energy_j=float,
)
"""One step of a run, as it is written to a table."""


@dataclass(frozen=True)
class Run:
    """One scheduler's way through a log."""

    steps: pd.DataFrame
    """One row for each step. Its energy includes the idling since the step before."""
    wakes: np.ndarray
    """(n_nodes,) how often each node woke."""
    lasts: list[TrackerState]
    """The state at the end of each target. Each has a network of its own."""

    @property
    def last(self) -> TrackerState:
        """The state at the end."""
        return self.lasts[-1]

    @property
    def positions(self) -> np.ndarray:
        """(steps, 2) east and north, m."""
        return self.steps[["east_m", "north_m"]].to_numpy()

    @property
    def covariances(self) -> np.ndarray:
        """(steps, 2, 2) of the positions, m²."""
        entries = ["var_east_m2", "cov_east_north_m2", "cov_east_north_m2", "var_north_m2"]
        return self.steps[entries].to_numpy().reshape(-1, 2, 2)

    @property
    def health(self) -> np.ndarray:
        """(n_nodes,) the least that each had at the end of a target."""
        return np.min([last.health for last in self.lasts], axis=0)

    @property
    def spent(self) -> np.ndarray:
        """(n_nodes,) J."""
        return np.sum([account for last in self.lasts for account in last.ledger.values()], axis=0)


@dataclass(frozen=True)
class Trace:
    """What the filter made of every bearing."""

    rows: np.ndarray  # (steps,) ROW
    states: np.ndarray  # (steps, n_motion)
    variances: np.ndarray  # (reports,) of the direction, as the filter took it; NaN where the node did not wake
    lasts: list[TrackerState]


def trace_everyone(recording: Recording) -> Trace:
    """Filter a recording with every node awake."""
    nodes = Nodes(recording.scenario)
    reports = recording.reports
    first_reports = recording.first_reports
    n_candidates = min(max(int(np.diff(first_reports).max()), recording.scenario.n_candidates), MAX_CANDIDATES)
    rows = np.zeros(len(recording.times), ROW)
    states = np.zeros((len(rows), nodes.model["n_motion"][0]))
    variances = np.full(len(reports), np.nan)
    lasts = []
    for own in recording.target_steps:
        networks = nodes.deploy(n_candidates)
        log = recording.times[own], first_reports[own.start : own.stop + 1], reports
        _filter(networks, nodes.source_level, recording.separate, *log, rows[own], states[own], variances)
        lasts.append(TrackerState(networks))
    if not rows["n_bearings"].any():
        raise _nobody_woke(recording, nodes)
    return Trace(rows, states, variances, lasts)


def run_everyone(recording: Recording) -> Run:
    """The run with every node awake."""
    trace = trace_everyone(recording)
    woken = recording.reports[~np.isnan(trace.variances)]
    names = np.array(recording.layout.names, object)[woken["node"]].tolist()
    ends = np.searchsorted(woken["step"], np.arange(len(trace.rows) + 1)).tolist()
    lists = ["|".join(names[first:last]) for first, last in pairwise(ends)]
    wakes = np.bincount(woken["node"], minlength=len(recording.layout.names))
    return Run(pd.DataFrame(trace.rows).assign(woken=lists), wakes, trace.lasts)


def run_scheduled(recording: Recording, make_tracker: Callable[[], OnlineTracker], progress_bar: bool) -> Run:
    """The run of a live tracker that is shown only the bearings of the nodes that it wakes."""
    rows = []
    lists = []
    lasts = []
    wakes = np.zeros(len(recording.layout.names), int)
    with tqdm(total=len(recording.times), unit="step", leave=False, disable=None if progress_bar else True) as bar:
        for own in recording.target_steps:
            tracker = make_tracker()
            spent = 0.0
            for step in range(own.start, own.stop):
                woken, state = _take_step(tracker, recording, step)
                (var_east, shared), (_, var_north) = state.covariance.tolist()
                track = (*state.estimate.tolist(), var_east, shared, var_north, state.tracking)
                rows.append(
                    (*track, len(state.reported), len(state.rejected), state.mock_distance, state.energy - spent)
                )
                lists.append("|".join(tracker.names[node] for node in woken))
                wakes[woken] += 1
                spent = state.energy
                bar.update()
            lasts.append(tracker.state)
    return Run(pd.DataFrame(np.array(rows, ROW)).assign(woken=lists), wakes, lasts)


def _take_step(tracker: OnlineTracker, recording: Recording, step: int) -> tuple[np.ndarray, TrackerState]:
    time = float(recording.times[step])
    reports = recording.reports[slice(*recording.first_reports[step : step + 2])]
    names = [tracker.names[node] for node in reports["node"].tolist()]

    def by_node(values: np.ndarray) -> np.ndarray:
        spread = np.full((len(tracker.names), *values.shape[1:]), np.nan)
        spread[reports["node"]] = values
        return spread

    if recording.separate:
        tracker.new_pass(time, n_steps=1)
    levels = tracker.nominal_levels(names) if np.isnan(reports["level"]).all() else by_node(reports["level"])
    places = None if recording.log.positions is None else recording.log.positions[step]
    woken = tracker.listen(time, levels, by_node(reports["variance"]), places)
    revealed = np.full(len(tracker.names), np.nan)
    revealed[woken] = recording.log.bearings[step, woken]
    return woken, tracker.update(revealed, time=time)


@kernel
def _filter(
    networks: Networks,
    source_level: float,
    separate: bool,
    times: np.ndarray,
    first_reports: np.ndarray,
    reports: np.ndarray,
    rows: np.ndarray,
    states: np.ndarray,
    variances: np.ndarray,
) -> None:
    net = one(networks, 0)
    room = np.empty(len(net.nodes), HEARD)
    report_of_node = np.zeros(len(net.nodes), np.int64)
    every_place = np.arange(len(net.candidates))
    for step in range(len(times)):
        spent = net.status.total_spent
        own = reports[first_reports[step] : first_reports[step + 1]]
        heard = room[: len(own)]
        for i in range(len(own)):
            heard[i].node = own[i].node
            heard[i].level = own[i].level
            report_of_node[own[i].node] = first_reports[step] + i
        if separate:
            net.status.tracking = False
        if len(own) > 0 and math.isnan(own[0].level):
            write_nominal_levels(net, source_level, heard)
        if step > 0 and times[step] > times[step - 1]:
            cycle.wait(net, times[step] - times[step - 1])
        if separate:
            cycle.begin_pass(net)
        for i in range(len(own)):
            net.nodes[own[i].node].east = own[i].east
            net.nodes[own[i].node].north = own[i].north

        cycle.sense(net, heard)
        cycle.wake_members(net, every_place)
        for c in range(net.status.n_candidates):
            candidate = net.candidates[c]
            index = report_of_node[candidate.node]
            if math.isfinite(reports[index].variance):
                candidate.variance = reports[index].variance
            if candidate.woken:
                candidate.azimuth = reports[index].azimuth
                variances[index] = candidate.variance
        rows[step].mock_distance = cycle.fuse(net)
        rows[step].energy_j = net.status.total_spent - spent
        _write_row(net, rows[step], states[step])
    net.status.n_candidates = 0  # their reports are fused


@inner
def _write_row(net: Networks, row: Record, state: np.ndarray) -> None:
    row.east_m, row.north_m = net.mean[X], net.mean[Y]
    row.var_east_m2 = net.covariance[X, X]
    row.cov_east_north_m2 = net.covariance[X, Y]
    row.var_north_m2 = net.covariance[Y, Y]
    row.tracking = net.status.tracking
    for c in range(net.status.n_candidates):
        row.n_bearings += cycle.has_reported(net.candidates[c])
        row.n_rejected += net.candidates[c].rejected
    for s in range(len(state)):
        state[s] = net.mean[s]


def _nobody_woke(recording: Recording, nodes: Nodes) -> ScenarioError:
    least = max(nodes.model["member_level"][0], nodes.model["head_level"][0])
    levels = recording.log.levels
    if levels is not None and (loudest := np.nanmax(levels, initial=-np.inf)) <= least:
        return ScenarioError(
            f"no node ever woke: the loudest level is {loudest:.1f} dB, and the scenario's threshold is {least:.1f} dB "
            "re 1 µPa; lower sensor.member_snr_db and sensor.head_snr_db, or leave the levels out"
        )
    return ScenarioError("no node with a bearing ever woke: check battery.capacity and the sensor's thresholds")
