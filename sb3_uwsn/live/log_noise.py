"""Smoothing a recording, and handing the noise that this finds to the filter."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sb3_uwsn.live.from_log import LONGEST, node_spacing
from sb3_uwsn.live.nodes import Nodes
from sb3_uwsn.live.recording import Recording
from sb3_uwsn.live.runs import trace_everyone
from sb3_uwsn.scenario.settings import Scenario, merge
from sb3_uwsn.smoothing.noise import Noise
from sb3_uwsn.smoothing.sightings import BEARING, STEP, Sightings
from sb3_uwsn.smoothing.smoother import Smoothed, smooth, with_more_freedom
from sb3_uwsn.tracking.outliers import USUAL_WILD_SHARE

USUAL_LEVEL_SLOPE = 0.3
"""Where noise alone limits a bearing its variance falls dB for dB, and at the sensor's floor it does not fall."""

LEAST_PROCESS_NOISE = 1e-6
"""m²/s³. A search in the logarithm cannot start from zero."""

MOST_BENT_STEPS = 10
"""The smoother follows a motion that is not linear through at most this many steps without a bearing."""

FASTEST = 100.0
"""m/s."""

RANGE_IN_RMS = 2.0
"""The sensing range, in RMS distances from a node to the target that it hears."""

MOST_LOUDNESS = 30.0
"""A level counts as at most this many dB from the node's usual one."""


def smooth_recording(recording: Recording) -> Smoothed:
    """The smoothed track and the noise. The first guess is that of the filter, with a target that is free to move."""
    expected = _expected_noise(recording)
    rough = replace(recording, scenario=_with_noise(recording, with_more_freedom(expected)))
    trace = trace_everyone(rough)
    is_used = np.isfinite(trace.variances) & np.isfinite(recording.reports["azimuth"])
    reports = recording.reports[is_used]
    bearings = np.zeros(len(reports), BEARING)
    for field in ("step", "node", "azimuth", "east", "north"):
        bearings[field] = reports[field]
    bearings["variance"] = trace.variances[is_used]
    bearings["depth"] = recording.layout.positions[reports["node"], 2]
    if recording.log.levels is not None:
        levels = pd.Series(recording.log.levels[reports["step"], reports["node"]])
        loudness = levels - levels.groupby(reports["node"]).transform("median")
        bearings["loudness"] = loudness.fillna(0.0).clip(-MOST_LOUDNESS, MOST_LOUDNESS)

    model = Nodes(rough.scenario).model
    sightings = Sightings(_steps(recording, model["is_linear"][0]), bearings, len(recording.layout.names))
    spreads = trace.rows["var_east_m2"] + trace.rows["var_north_m2"]
    return smooth(model, sightings, trace.states, spreads, expected)


def with_logs_noise(recording: Recording, smoothed: Smoothed) -> Recording:
    """The recording with the noise that the smoother found. Neither its track nor its biases are passed on."""
    reports = recording.reports.copy()
    n_nodes = len(recording.layout.names)
    fitted = smoothed.bearings
    indices = np.searchsorted(reports["step"] * n_nodes + reports["node"], fitted["step"] * n_nodes + fitted["node"])
    reports["variance"][indices] = smoothed.noise.scatter_variances(fitted)
    scenario = _with_noise(recording, smoothed.noise)
    return replace(recording, scenario=_believing(scenario, _first_guesses(recording, smoothed)), reports=reports)


def _first_guesses(recording: Recording, smoothed: Smoothed) -> dict[str, Any]:
    """How fast and how far off a new target is taken to be, from the mean squares of the smoothed track."""
    beliefs: dict[str, Any] = {}
    if not recording.separate:  # speeds that are uniform up to this have that mean square
        fastest = math.sqrt(3 * np.square(smoothed.velocities).sum(1).mean())
        slow, fast = recording.scenario.believed().target.speed
        beliefs["target"] = {"speed": (slow, max(fast, min(fastest, FASTEST)))}
    if "ranges" in recording.scenario.from_log:
        bearings = smoothed.bearings
        offsets = smoothed.positions[bearings["step"]] - np.column_stack([bearings["east"], bearings["north"]])
        reach = RANGE_IN_RMS * math.sqrt(np.square(offsets).sum(1).mean())
        beliefs["sensor"] = {"range": float(np.clip(reach, node_spacing(recording.layout), LONGEST))}
    return beliefs


def _expected_noise(recording: Recording) -> Noise:
    believed = recording.scenario.believed()
    faults = believed.faults
    has_own_motion = believed.models.motion is not None
    # Separate sources share no error but the compass's.
    persistent_deg = 0.01 if recording.separate else faults.persistent_deg or believed.sensor.bearing_floor_deg / 2
    return Noise(
        scatter_factors=np.ones(len(recording.layout.names)),
        level_slope=0.0 if recording.log.levels is None else USUAL_LEVEL_SLOPE,
        persistent_sd=math.radians(persistent_deg),
        persistent_time=faults.persistent_time,
        drift_sd=0.0 if recording.separate else faults.drift_radius,
        compass_sd=math.radians(believed.filter.compass_sd_deg),
        outlier_share=faults.outlier_rate or USUAL_WILD_SHARE,
        process_noise=None if has_own_motion else max(believed.target.process_noise, LEAST_PROCESS_NOISE),
    )


def _with_noise(recording: Recording, noise: Noise) -> Scenario:
    beliefs: dict[str, Any] = {
        "faults": {
            "persistent_deg": 0.0 if recording.separate else math.degrees(noise.persistent_sd),
            "persistent_time": noise.persistent_time,
            "outlier_rate": noise.outlier_share,
            "drift_radius": noise.drift_sd,
        }
    }
    if noise.drift_sd:
        beliefs["faults"]["drift_speed"] = noise.drift_sd / noise.persistent_time
    if noise.process_noise is not None:
        beliefs["target"] = {"process_noise": noise.process_noise}
    compass_sd_deg = float(np.clip(math.degrees(noise.compass_sd), 0.01, 90))
    return _believing(recording.scenario, beliefs).replace(
        tracker="calibrating", filter={"compass_sd_deg": compass_sd_deg}
    )


def _believing(scenario: Scenario, beliefs: dict[str, Any]) -> Scenario:
    """The scenario with other beliefs. The world in which a scheduler's prices are measured stays as it is."""
    return scenario.replace(assumed=merge(scenario.assumed.values, beliefs))


def _steps(recording: Recording, is_linear: bool) -> np.ndarray:
    steps = np.zeros(len(recording.times), STEP)
    for own in recording.target_steps:
        steps["time"][own] = recording.times[own] - recording.times[own.start]
    steps["is_first"] = recording.separate | recording.log.begins_target
    steps["is_fresh"] = recording.is_fresh
    steps["is_after_silence"] = recording.is_after_silence
    if not is_linear:
        steps["is_fresh"] |= np.diff(steps["time"], prepend=0.0) > MOST_BENT_STEPS * recording.scenario.step_time
    return steps
