"""A recorded log of bearings, replayed as if only the scheduled nodes had been awake."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from sb3_uwsn.envs.user_observation import ObservationFunction
from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.live.nodes import Nodes, live_scenario
from sb3_uwsn.live.tracker import OnlineTracker
from sb3_uwsn.live.tracker_state import TrackerState
from sb3_uwsn.scenario.bearings import BearingLog
from sb3_uwsn.scenario.layouts import Layout
from sb3_uwsn.scenario.settings import MAX_CANDIDATES, Scenario
from sb3_uwsn.schedulers.base import EnvLike

MAD_TO_SIGMA = 1.4826
"""A normal error's standard deviation over its median size."""
_COLUMNS = ["east_m", "north_m", "var_east_m2", "cov_east_north_m2", "var_north_m2", "tracking", "n_bearings"]
_COLUMNS += ["n_rejected", "mock_distance", "energy_j", "woken"]


@dataclass(frozen=True)
class Run:
    """One scheduler's way through a log."""

    steps: pd.DataFrame
    """One row for each step. Its energy includes the idling since the step before."""
    wakes: np.ndarray
    """(n_nodes,) how often each node woke."""
    last: TrackerState

    @property
    def positions(self) -> np.ndarray:
        """(steps, 2) east and north, m."""
        return self.steps[["east_m", "north_m"]].to_numpy()


@dataclass(frozen=True)
class Replay:
    """A log under one scheduler, and with every node awake."""

    scenario: Scenario
    layout: Layout
    log: BearingLog
    """One row for each step, and one column for each node."""
    separate: bool
    """Whether each step is a fix of its own, and not a part of one track."""
    scheduled: Run
    everyone: Run

    @cached_property
    def scored(self) -> np.ndarray:
        """(steps,) where there was a bearing to be had."""
        return self.everyone.steps["n_bearings"].to_numpy() > 0

    def scores(self, truth: np.ndarray | None = None) -> pd.DataFrame:
        """The figures of the ``scheduled`` run and of ``everyone``.

        :param truth: (steps, 2) true positions, NaN where unknown. Without it, errors are from ``everyone``'s track.
        """
        reference = self.everyone.positions if truth is None else truth
        rows = {}
        for name, run in (("scheduled", self.scheduled), ("everyone", self.everyone)):
            errors = np.hypot(*(run.positions - reference).T)[self.scored]
            errors = errors[np.isfinite(errors)]
            steps = run.steps
            if not len(errors):
                raise ScenarioError("the truth covers none of the steps that have a bearing")
            rows[name] = {
                "energy": steps["energy_j"].sum(),
                "wakes": run.wakes.sum(),
                "n_scored": len(errors),
                "rmse": math.sqrt(np.square(errors).mean()),
                "median_error": np.median(errors),
                "mock_score": math.sqrt(np.square(steps["mock_distance"]).sum() / max(steps["n_bearings"].sum(), 1)),
                "bearing_sigma": robust_sigma(self._residuals(run)),
                "n_spent": np.count_nonzero(run.last.batteries <= run.last.arrays.model["member_reserve"]),
            }
        return pd.DataFrame(rows).T

    def _residuals(self, run: Run) -> np.ndarray:
        """From a run's estimates to every logged bearing, less the biases that the run ends with, in rad."""
        steps, nodes = np.nonzero(np.isfinite(self.log.bearings))
        predicted = np.arctan2(*(run.positions[steps] - self.layout.positions[nodes, :2]).T)
        return self.log.bearings[steps, nodes] - run.last.biases[nodes] - predicted


def robust_sigma(angles: np.ndarray) -> float:
    """The standard deviation in degrees that the median size of errors in rad implies."""
    return MAD_TO_SIGMA * math.degrees(np.median(np.abs(np.angle(np.exp(1j * angles)))))


def replay(
    log: BearingLog,
    scenario: EnvLike,
    scheduler: Any = "pretrained",
    separate: bool = False,
    progress_bar: bool = False,
    trust: bool = False,
    observation_fn: ObservationFunction | None = None,
) -> Replay:
    """Replay a log twice: revealing only the bearings of the nodes that a scheduler wakes, and then all of them.

    :param log: From ``read_bearings``. Without levels, a node hears the target wherever it has a bearing.
    :param scenario: As for :class:`OnlineTracker`. It must name a layout file.
    :param scheduler: As for :class:`OnlineTracker`.
    :param separate: Take each row for another source. That is always so in a log with no times.
    :param progress_bar: Show one in a terminal.
    :param trust: Whether a model file may run pickled code.
    :param observation_fn: As for :class:`OnlineTracker`.
    """
    scenario = live_scenario(scenario)
    if scenario.dimensions != 2:
        raise ScenarioError("dimensions: a log of bearings holds no elevations; set dimensions to 2")
    nodes = Nodes(scenario)
    layout = Layout(nodes.positions, nodes.names, nodes.site.origin)
    separate = separate or log.times is None
    log = log.for_layout(layout)
    log = log if separate else _merged_into_steps(log, scenario.step_time)
    tracker = OnlineTracker(scenario, scheduler, trust=trust, observation_fn=observation_fn)

    most_heard = int(
        np.isfinite(log.bearings if log.levels is None else np.fmax(log.levels, log.bearings)).sum(1).max()
    )
    wide = scenario.replace(n_candidates=min(max(most_heard, scenario.n_candidates), MAX_CANDIDATES))
    with tqdm(total=2 * len(log.bearings), unit="step", leave=False, disable=None if progress_bar else True) as bar:
        everyone = _run(OnlineTracker(wide, "all"), log, separate, bar)
        if not everyone.steps["n_bearings"].any():
            raise _nobody_woke(log, nodes)
        return Replay(scenario, layout, log, separate, _run(tracker, log, separate, bar), everyone)


def _merged_into_steps(log: BearingLog, step_time: float) -> BearingLog:
    """Nodes stamp one sound at slightly different times. Rows within half a step that repeat no node become one."""
    times = np.asarray(log.times)
    present = np.isfinite(log.bearings)
    if log.levels is not None:
        present |= np.isfinite(log.levels)
    starts = [0]
    taken = present[0]
    for row in range(1, len(times)):
        if times[row] - times[starts[-1]] < step_time / 2 and not (taken & present[row]).any():
            taken = taken | present[row]
        else:
            starts.append(row)
            taken = present[row]
    levels = None if log.levels is None else np.fmax.reduceat(log.levels, starts)
    return replace(log, times=times[starts], bearings=np.fmax.reduceat(log.bearings, starts), levels=levels)


def _levels(tracker: OnlineTracker, log: BearingLog, step: int) -> Any:
    """What the nodes heard. A node with a bearing and no level counts as the quietest."""
    detected = np.isfinite(log.bearings[step])
    if log.levels is None or np.isnan(levels := log.levels[step]).all():
        return tracker.nominal_levels(tracker.names[node] for node in np.flatnonzero(detected))
    return np.where(detected & np.isnan(levels), np.nanmin(levels), levels)


def _run(tracker: OnlineTracker, log: BearingLog, separate: bool, bar: tqdm) -> Run:
    times = np.arange(len(log.bearings)) * tracker.scenario.step_time if log.times is None else log.times
    rows = []
    wakes = np.zeros(len(tracker.names), int)
    spent = 0.0
    for step, time in enumerate(times.tolist()):
        if separate:
            tracker.new_pass(time, n_steps=1)
        woken = tracker.listen(time, _levels(tracker, log, step))
        revealed = np.full(len(wakes), np.nan)
        revealed[woken] = log.bearings[step, woken]
        state = tracker.update(revealed)
        (var_east, shared), (_, var_north) = state.covariance.tolist()
        track = (*state.estimate.tolist(), var_east, shared, var_north, state.tracking)
        reports = (len(state.reported), len(state.rejected), state.mock_distance)
        rows.append((*track, *reports, state.energy - spent, "|".join(tracker.names[node] for node in woken)))
        wakes[woken] += 1
        spent = state.energy
        bar.update()
    return Run(pd.DataFrame(rows, columns=_COLUMNS), wakes, tracker.state)


def _nobody_woke(log: BearingLog, nodes: Nodes) -> ScenarioError:
    least = max(nodes.model["member_level"][0], nodes.model["head_level"][0])
    if log.levels is not None and (loudest := np.nanmax(log.levels, initial=-np.inf)) <= least:
        return ScenarioError(
            f"no node ever woke: the loudest level is {loudest:.1f} dB, and the scenario's threshold is {least:.1f} dB "
            "re 1 µPa; lower sensor.member_snr_db and sensor.head_snr_db, or leave the levels out"
        )
    return ScenarioError("no node with a bearing ever woke: check battery.capacity and the sensor's thresholds")
