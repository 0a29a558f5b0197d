"""A log that is ready to be tracked: placed, made into steps, and with a scenario that fits it."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.jit import record
from sb3_uwsn.live import from_log
from sb3_uwsn.live.calls import call_window, has_whole_calls, merged_into_steps
from sb3_uwsn.live.nodes import Nodes, live_scenario
from sb3_uwsn.live.placing import place_log
from sb3_uwsn.scenario.bearings import BearingLog
from sb3_uwsn.scenario.layouts import Layout
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.schedulers.base import EnvLike

SILENCE_IN_STEPS = 10.0
SHORTEST_SILENCE = 20.0
"""A silence lasts this many of the log's usual intervals, and at least this many seconds."""

LEAST_SPEED = 1.0
"""m/s. Over a long time even a target that lies still may go anywhere."""

REPORT = record(
    step=np.int64,
    node=np.int64,
    azimuth=float,  # rad clockwise from the frame's north; NaN for none, as with the next two
    level=float,  # dB
    variance=float,  # of the direction, rad², where it is not to follow from the level
    east=float,  # the node's position, m
    north=float,
)


@dataclass(frozen=True)
class Recording:
    """What the trackers are run on."""

    scenario: Scenario
    """With the layout, and with what was taken from the log."""
    layout: Layout
    """A node that moves is at its median position."""
    log: BearingLog
    """One row for each step, and one column for each node."""
    separate: bool
    """Whether each step is a fix of its own, and not a part of one track."""
    reports: np.ndarray
    """The same log as ``REPORT`` records, step by step."""

    @cached_property
    def times(self) -> np.ndarray:
        """(steps,) s. A log without any has one ``step_time`` between its rows."""
        return np.arange(len(self.log.bearings)) * self.scenario.step_time if self.log.times is None else self.log.times

    @cached_property
    def first_reports(self) -> np.ndarray:
        """(steps + 1,) where each step's reports begin."""
        return np.searchsorted(self.reports["step"], np.arange(len(self.times) + 1))

    @cached_property
    def target_steps(self) -> list[slice]:
        """The steps of each target."""
        return [slice(*ends) for ends in pairwise([*np.flatnonzero(self.log.begins_target).tolist(), len(self.times)])]

    @cached_property
    def is_fresh(self) -> np.ndarray:
        """(steps,) where the target is another one, or has had the time to cross the whole range."""
        speed = max(self.scenario.believed().target.speed[1], LEAST_SPEED)
        return self.separate | self.log.begins_target | (self._pauses * speed > self.scenario.sensor.range)

    @cached_property
    def is_after_silence(self) -> np.ndarray:
        """(steps,) where a track is broken: no line is drawn to these steps."""
        pauses = self._pauses[self._pauses > 0]
        longest = max(SILENCE_IN_STEPS * np.median(pauses), SHORTEST_SILENCE) if len(pauses) else np.inf
        return self.is_fresh | (self._pauses > longest)

    @cached_property
    def _pauses(self) -> np.ndarray:
        """(steps,) the seconds since the target's last bearing, for the steps that have one. Zero for the others."""
        heard = np.flatnonzero(np.isfinite(self.log.bearings).any(1))
        targets = np.cumsum(self.log.begins_target)[heard]
        pauses = np.zeros(len(self.times))
        pauses[heard[1:]] = np.where(np.diff(targets) == 0, np.diff(self.times[heard]), 0.0)
        return pauses

    def node_paths(self) -> dict[str, np.ndarray]:
        """The positions (n, 2) at which each node reported, in the order of time."""
        reports = self.reports[np.argsort(self.times[self.reports["step"]], kind="stable")]
        nodes = pd.DataFrame(reports[["east", "north"]]).groupby(reports["node"])
        return {self.layout.names[node]: path.to_numpy() for node, path in nodes}

    def first(self, n_steps: int) -> "Recording":
        """The beginning of it."""
        if n_steps >= len(self.times):
            return self
        reports = self.reports[: self.first_reports[n_steps]]
        return replace(self, log=self.log.select(rows=slice(n_steps)), reports=reports)


def prepare(log: BearingLog, source: EnvLike, separate: bool = False) -> Recording:
    """Place a log's nodes, gather the reports of each call, and take from it the ranges and the step if asked to."""
    scenario = live_scenario(source)
    if scenario.task == "traffic" or log.is_unlabelled:
        raise ScenarioError("this is for one target at a time; for unlabelled bearings of several, use track_several")
    if scenario.dimensions != 2:
        raise ScenarioError("dimensions: a log of bearings holds no elevations; set dimensions to 2")
    log, layout = place_log(log, scenario)
    scenario = from_log.settled(scenario, layout)
    if log.positions is not None:
        scenario = scenario.replace(layout=layout)
    separate = separate or log.times is None

    span = from_log.hearing_span(log, layout)
    window = call_window(span, scenario.sea.sound_speed)
    if not separate:
        log = merged_into_steps(log, window if "step" in scenario.from_log else scenario.step_time / 2)
    elif log.times is not None and not has_whole_calls(log):
        log = merged_into_steps(log, window)
    if "step" in scenario.from_log and log.times is not None:
        scenario = from_log.with_step(scenario, log)
    if "ranges" in scenario.from_log:
        scenario = from_log.with_ranges(scenario, log, layout, span)

    nodes = Nodes(scenario)
    layout = Layout(nodes.positions, nodes.names, nodes.site.origin)
    reports = as_reports(log, layout)
    if "ranges" in scenario.from_log and log.levels is not None:  # levels on any scale then serve to rank the nodes
        shortfall = nodes.model["member_level"][0] + 1 - np.fmin.reduce(reports["level"])
        reports["level"] += np.fmax(shortfall, 0.0)
    return Recording(scenario, layout, log, separate, reports)


def as_reports(log: BearingLog, layout: Layout) -> np.ndarray:
    """A log as ``REPORT`` records, step by step."""
    steps, nodes = np.nonzero(log.reported)
    reports = np.empty(len(steps), REPORT)
    reports["step"] = steps
    reports["node"] = nodes
    reports["azimuth"] = log.bearings[steps, nodes]
    reports["level"] = reports["variance"] = np.nan
    if log.levels is not None:  # a node with a bearing and no level counts as the quietest
        levels = log.levels[steps, nodes]
        reports["level"] = np.where(np.isnan(levels), np.fmin.reduce(log.levels, axis=1)[steps], levels)
    places = layout.positions[nodes, :2] if log.positions is None else log.positions[steps, nodes]
    reports["east"], reports["north"] = places.T
    return reports
