"""A recorded log of bearings, replayed as if only the scheduled nodes had been awake."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from sb3_uwsn.envs.user_observation import ObservationFunction
from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.live.recording import Recording, prepare
from sb3_uwsn.live.runs import Run, run_everyone, run_scheduled
from sb3_uwsn.live.tracker import OnlineTracker
from sb3_uwsn.scenario.bearings import BearingLog
from sb3_uwsn.scenario.layouts import Layout
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.schedulers.base import EnvLike

MAD_TO_SIGMA = 1.4826
"""A normal error's standard deviation over its median size."""


@dataclass(frozen=True)
class Replay:
    """A log under one scheduler, and with every node awake."""

    recording: Recording
    scheduled: Run
    everyone: Run

    @property
    def scenario(self) -> Scenario:
        """With the layout, and with what was taken from the log."""
        return self.recording.scenario

    @property
    def layout(self) -> Layout:
        """The nodes."""
        return self.recording.layout

    @property
    def log(self) -> BearingLog:
        """One row for each step, and one column for each node."""
        return self.recording.log

    @property
    def separate(self) -> bool:
        """Whether each step is a fix of its own, and not a part of one track."""
        return self.recording.separate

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
        reports = self.recording.reports[np.isfinite(self.recording.reports["azimuth"])]
        east, north = run.positions[reports["step"]].T
        targets = np.cumsum(self.log.begins_target)[reports["step"]] - 1
        biases = np.array([last.biases for last in run.lasts])[targets, reports["node"]]
        return reports["azimuth"] - biases - np.arctan2(east - reports["east"], north - reports["north"])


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
    :param scenario: As for :class:`OnlineTracker`. It needs a layout, unless the log holds its nodes' positions. The
        filter has the scenario's noise, and not the log's.
    :param scheduler: As for :class:`OnlineTracker`.
    :param separate: Take each row for another source. That is always so in a log with no times.
    :param progress_bar: Show one in a terminal.
    :param trust: Whether a model file may run pickled code.
    :param observation_fn: As for :class:`OnlineTracker`.
    """
    return replay_recording(prepare(log, scenario, separate), scheduler, progress_bar, trust, observation_fn)


def replay_recording(
    recording: Recording,
    scheduler: Any,
    progress_bar: bool = False,
    trust: bool = False,
    observation_fn: ObservationFunction | None = None,
) -> Replay:
    """As :func:`replay`, for a log that is prepared."""
    everyone = run_everyone(recording)
    make_tracker = partial(OnlineTracker, recording.scenario, scheduler, trust=trust, observation_fn=observation_fn)
    return Replay(recording, run_scheduled(recording, make_tracker, progress_bar), everyone)
