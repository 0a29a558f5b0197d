"""All that a log says of its targets: the filter's track, the smoothed one, the compasses' biases and the noise."""

import logging
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import chdtri, ndtri

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.live.log_noise import smooth_recording, with_logs_noise
from sb3_uwsn.live.recording import Recording, prepare
from sb3_uwsn.live.runs import Run, run_everyone
from sb3_uwsn.scenario.bearings import BearingLog
from sb3_uwsn.schedulers.base import EnvLike
from sb3_uwsn.smoothing.smoother import Smoothed, TooLargeError

logger = logging.getLogger("sb3_uwsn")

LEVEL = 0.95
ELLIPSE = float(chdtri(2, 1 - LEVEL))
"""The squared Mahalanobis radius of the ellipse that should hold that share of the true positions."""
INTERVAL = float(ndtri((1 + LEVEL) / 2))
"""Half of the interval that should hold that share of the true biases, in standard deviations."""


@dataclass(frozen=True)
class LogTrack:
    """The result of :func:`track_log`."""

    recording: Recording
    """The log as steps, its nodes, and the scenario that the filter ran with."""
    filtered: Run
    """The filter's track with every node awake. A step uses no later bearing."""
    smoothed: Smoothed | None
    """None for a log past the smoother's limit."""
    has_logs_noise: bool
    """Whether the filter ran with the noise that the smoother found, and not with the scenario's."""

    @property
    def times(self) -> np.ndarray:
        """(steps,) s."""
        return self.recording.times

    @cached_property
    def scored(self) -> np.ndarray:
        """(steps,) where there was a bearing to be had."""
        return self.filtered.steps["n_bearings"].to_numpy() > 0

    @cached_property
    def nodes(self) -> pd.DataFrame:
        """For each node that has a bearing: their number, its bias with a 95% interval, scatter and outliers."""
        if self.smoothed is None:
            return pd.DataFrame()
        smoothed = self.smoothed
        bearings = pd.DataFrame(
            {"variance": smoothed.noise.scatter_variances(smoothed.bearings), "wild": 1 - smoothed.good}
        ).groupby(smoothed.bearings["node"])
        heard = bearings.size().index
        biases = np.degrees(smoothed.biases[heard])
        margins = INTERVAL * np.degrees(smoothed.bias_sds[heard])
        columns = {
            "n_bearings": bearings.size().to_numpy(),
            "bias_deg": biases,
            "bias_low_deg": biases - margins,
            "bias_high_deg": biases + margins,
            "scatter_deg": np.degrees(np.sqrt(bearings["variance"].median().to_numpy())),
            "outlier_share": bearings["wild"].mean().to_numpy(),
        }
        return pd.DataFrame(columns, pd.Index(np.array(self.recording.layout.names, object)[heard], name="node"))

    def scores(self, truth: np.ndarray) -> pd.DataFrame:
        """The errors in m of the ``filter`` and the ``smoothed`` track, and the share ``held`` by their 95% ellipses.

        :param truth: (steps, 2) true positions, NaN where unknown.
        """
        is_scored = self.scored & np.isfinite(truth[:, 0])
        if not is_scored.any():
            raise ScenarioError("the truth covers none of the steps that have a bearing")
        rows = {}
        for name, track in (("filter", self.filtered), ("smoothed", self.smoothed)):
            if track is not None:
                errors = (track.positions - truth)[is_scored]
                distances = np.hypot(*errors.T)
                rows[name] = {
                    "n_scored": len(errors),
                    "rmse": math.sqrt(np.square(distances).mean()),
                    "median_error": np.median(distances),
                    "held": np.mean(is_held(errors, track.covariances[is_scored])),
                }
        return pd.DataFrame(rows).T


def is_held(errors: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """Whether each error (n, 2) lies within the 95% ellipse of its covariance."""
    return np.einsum("ki,ki->k", errors, np.linalg.solve(covariances, errors[..., None])[..., 0]) <= ELLIPSE


def track_log(log: BearingLog, scenario: EnvLike = "sonobuoys", separate: bool = False) -> LogTrack:
    """Filter and smooth a log, with the noise that the log itself shows.

    :param log: From ``read_bearings``. It needs a layout in the scenario unless it holds its nodes' positions.
    :param scenario: As for :class:`OnlineTracker`. Its ``from_log`` says what the log may overrule.
    :param separate: Take each call for another source. That is always so in a log with no times.
    """
    return track_recording(prepare(log, scenario, separate))


def track_recording(recording: Recording) -> LogTrack:
    """As :func:`track_log`, for a log that is prepared."""
    try:
        smoothed = smooth_recording(recording)
    except TooLargeError as error:
        logger.warning("There is no smoothed track, and the filter has the scenario's noise: %s", error)
        return LogTrack(recording, run_everyone(recording), None, False)
    has_logs_noise = "noise" in recording.scenario.from_log and recording.scenario.tracker == "calibrating"
    if has_logs_noise:
        recording = with_logs_noise(recording, smoothed)
    return LogTrack(recording, run_everyone(recording), smoothed, has_logs_noise)
