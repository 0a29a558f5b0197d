"""What a log shows and what scheduling would have saved, in sentences."""

import math

import numpy as np
import pandas as pd

from sb3_uwsn.evaluation.export import number
from sb3_uwsn.live.log_track import ELLIPSE, INTERVAL, LogTrack
from sb3_uwsn.live.replay import Replay, robust_sigma
from sb3_uwsn.scenario.sources import BearingsFile
from sb3_uwsn.smoothing.smoother import Smoothed

SUSPECT_SIGMA = 15.0
SUSPECT_OUTLIERS = 0.3
SUSPECT_COMPASS = 20.0
"""Working sensors fit one target's track with residuals in degrees, a share of outliers and biases below these."""

SUSPECT_TURN = 5.0
"""Degrees. Compasses seldom share a larger bias."""


def extent(track: LogTrack) -> str:
    """How much the log holds."""
    recording = track.recording
    log = recording.log
    heard = np.isfinite(log.bearings)
    text = f"{heard.sum():,} bearings from {heard.any(0).sum():,} nodes, in {len(heard):,} "
    text += "separate fixes" if recording.separate else "steps"
    if log.targets is not None:
        text += f" of {len(recording.target_steps):,} targets"
    if log.times is not None and log.start is not None:
        first, last = pd.Timestamp(log.start) + pd.to_timedelta([log.times.min(), log.times.max()], unit="s")
        text += f", from {first:%Y-%m-%d %H:%M:%S} to {last:%Y-%m-%d %H:%M:%S} UTC"
    return text + "."


def findings(track: LogTrack, truth: np.ndarray | None) -> list[str]:
    """How good the track is, and what the reader must know to judge it."""
    lines = [*_doubts(track), _accuracy(track) if truth is None else _errors(track, truth)]
    if track.smoothed is not None:
        noise = track.smoothed.noise
        lasting = f", an error of {math.degrees(noise.persistent_sd):.1f}° lasts about {noise.persistent_time:,.0f} s"
        lines.append(
            f"From the log alone: bearings scatter by {track.nodes['scatter_deg'].median():.1f}°"
            f"{'' if track.recording.separate else lasting}, and {noise.outlier_share:.0%} are outliers."
        )
    scenario = track.recording.scenario
    if scenario.tracker == "plain":
        lines.append("The scenario names the plain tracker, which neither rejects outliers nor calibrates compasses.")
    elif track.smoothed is not None and not track.has_logs_noise:
        lines.append("The filter has the scenario's noise in place of that; --set from_log=[noise] gives it the log's.")
    logged = np.isfinite(track.recording.log.bearings).sum()
    if unused := logged - track.filtered.steps["n_bearings"].sum():
        lines.append(
            f"{unused:,} of {logged:,} bearings were out of reach even with every node awake: their nodes were below "
            "the sensor's thresholds, beyond modem.range from the head, or out of energy. To use them all, add --set "
            "from_log=[noise,ranges]."
        )
    if track.recording.log.times is None:
        lines.append(f"The log has no times, so each row is its own fix, {scenario.step_time:g} s after the last.")
    return lines


def _accuracy(track: LogTrack) -> str:
    def reach(covariances: np.ndarray) -> str:
        return number(np.median(np.sqrt(ELLIPSE * np.linalg.eigvalsh(covariances[track.scored])[:, -1])))

    text = f"The filter's 95% ellipse reaches a median {reach(track.filtered.covariances)} m from its centre"
    if track.smoothed is not None:
        text += f", and the smoothed track's {reach(track.smoothed.covariances)} m"
    return text + "."


def _errors(track: LogTrack, truth: np.ndarray) -> str:
    scores = track.scores(truth)
    names = {"filter": "the filter with every node", "smoothed": "the smoothed track"}
    parts = [
        f"{names[str(name)]} has an RMS error of {number(row['rmse'])} m, and its 95% ellipse holds the truth in "
        f"{row['held']:.0%}"
        for name, row in scores.iterrows()
    ]
    return f"Over the {scores['n_scored'].max():,.0f} steps that have a bearing and a truth, {'; '.join(parts)}."


def _doubts(track: LogTrack) -> list[str]:
    smoothed = track.smoothed
    if smoothed is None:
        return []
    misfit = robust_sigma(smoothed.residuals - smoothed.biases[smoothed.bearings["node"]])
    noise = smoothed.noise
    if (
        misfit > SUSPECT_SIGMA
        or noise.outlier_share > SUSPECT_OUTLIERS
        or math.degrees(noise.compass_sd) > SUSPECT_COMPASS
    ):
        return [
            "The bearings fit badly, so do not trust this track. Check the log's unit, convention and declination, and "
            "the nodes' positions; for several sources use --separate, or name the column that tells them apart."
        ]
    if abs(turn := _shared_bias(smoothed)) > SUSPECT_TURN:
        return [
            f"All compasses share a bias of about {turn:+.0f}°. If the bearings are magnetic, check declination_deg."
        ]
    return []


def _shared_bias(smoothed: Smoothed) -> float:
    """The mean bias in degrees, if every node's interval lies on its side of zero. Else zero."""
    heard = np.unique(smoothed.bearings["node"])
    biases = smoothed.biases[heard]
    is_shared = len(heard) > 2 and (biases * np.sign(biases.mean()) > INTERVAL * smoothed.bias_sds[heard]).all()
    return math.degrees(biases.mean()) if is_shared else 0.0


def noise_rows(track: LogTrack) -> list[tuple[str, str, str]]:
    """Each estimate's meaning, its value, and the setting that gives it to a live tracker."""
    if track.smoothed is None:
        return []
    noise = track.smoothed.noise
    scatter = track.nodes["scatter_deg"].median()
    rows = [
        ("Scatter of a bearing, at the median node (°)", f"{scatter:.1f}", "sensor.bearing_floor_deg"),
        ("Spread of the compasses' biases (°)", f"{math.degrees(noise.compass_sd):.1f}", "filter.compass_sd_deg"),
        ("Share of outliers", f"{noise.outlier_share:.3f}", "faults.outlier_rate"),
    ]
    if noise.level_slope:
        rows.append(("Fall of the scatter's variance with the level (dB/dB)", f"{noise.level_slope:.2f}", ""))
    if not track.recording.separate:
        rows.append(("Persistent error (°)", f"{math.degrees(noise.persistent_sd):.1f}", "faults.persistent_deg"))
        rows.append(("How long it lasts (s)", number(noise.persistent_time), "faults.persistent_time"))
        if noise.drift_sd:
            rows.append(
                ("How far a sensor strays from its position (m)", number(noise.drift_sd), "faults.drift_radius")
            )
        if noise.process_noise is not None:
            rows.append(("The target's acceleration (m²/s³)", number(noise.process_noise), "target.process_noise"))
    return rows


def corrections(source: BearingsFile) -> list[str]:
    """What was added to the logged bearings."""
    lines = []
    if source.declination_deg:
        lines.append(f"A declination of {source.declination_deg:+g}° was added to the bearings.")
    if source.offsets_deg:
        lines.append(f"Offsets were added: {', '.join(f'{node} {angle:+g}°' for node, angle in source.offsets_deg)}.")
    return lines or ["No declination or offset was added to the bearings."]


def truth_of(replay: Replay, truth: np.ndarray | None) -> np.ndarray | None:
    """The truth in the steps that were replayed, if it covers any."""
    own = None if truth is None else truth[: len(replay.scored)]
    return own if own is not None and np.isfinite(own[replay.scored]).any() else None


def savings(track: LogTrack, replay: Replay, truth: np.ndarray | None, name: str) -> list[str]:
    """What a scheduler saved and lost."""
    truth = truth_of(replay, truth)
    scores = replay.scores(truth)
    own = scores.loc["scheduled"]
    every = scores.loc["everyone"]
    saved = 100 * (1 - own["energy"] / every["energy"]) if every["energy"] else 0.0
    part = f" in the first {len(replay.scored):,} steps" if len(replay.scored) < len(track.scored) else ""
    lines = [
        f"{name} spends {abs(saved):.1f}% {'less' if saved >= 0 else 'more'} energy than waking every node{part}: "
        f"{number(own['energy'])} J against {number(every['energy'])} J."
    ]
    if truth is None:
        lines.append(
            f"Its estimates lie a median {number(own['median_error'])} m (RMS {number(own['rmse'])} m) from those of "
            "every node. With no truth, the error of those is unknown."
        )
    else:
        lines.append(
            f"Its RMSE is {number(own['rmse'])} m, against {number(every['rmse'])} m with every node, over the "
            f"{own['n_scored']:,.0f} of {len(truth):,} steps that have a bearing and a truth."
        )
    lines.append(
        f"Its mock-data score is {own['mock_score']:.2f} (every node: {every['mock_score']:.2f}), and it misses the "
        f"logged bearings by a robust sigma of {own['bearing_sigma']:.1f}° (every node: {every['bearing_sigma']:.1f}°)."
    )
    if own["n_spent"] or every["n_spent"]:
        lines.append(
            f"{own['n_spent']:.0f} nodes ran out of energy (every node: {every['n_spent']:.0f}), which distorts the "
            "comparison; check battery.capacity."
        )
    if replay.log.levels is None:
        lines.append("The log has no levels, so a node is taken to hear the target wherever it has a bearing.")
    return lines
