"""A log's tracks as tables and as GeoJSON."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sb3_uwsn.evaluation.export import write_csv, write_text
from sb3_uwsn.live.log_track import LogTrack
from sb3_uwsn.live.recording import Recording
from sb3_uwsn.live.runs import Run
from sb3_uwsn.readers.geo import Origin, to_geographic
from sb3_uwsn.smoothing.smoother import Smoothed

MOST_BIAS_COLUMNS = 16
"""The smoothed track's table repeats the biases of at most this many nodes."""

_BIAS = ("bias_deg", "bias_low_deg", "bias_high_deg")
_DECIMALS = {"east_m": 3, "north_m": 3, "latitude": 7, "longitude": 7, "mock_distance": 4, "error_m": 3}
_DECIMALS |= {"all_nodes_east_m": 3, "all_nodes_north_m": 3, "energy_j": 9, "east_m_s": 4, "north_m_s": 4}


def write_tracks(track: LogTrack, run: Run, truth: np.ndarray | None, folder: Path) -> None:
    """Write ``track.csv`` for one of the filter's runs, and whichever of the other files there is something for."""
    filtered = track_table(track, run, truth)
    write_csv(filtered, folder / "track.csv")
    smoothed = None
    if track.smoothed is not None:
        smoothed = smoothed_table(track, track.smoothed, truth)
        write_csv(smoothed, folder / "smoothed.csv")
        write_csv(track.nodes.round(3), folder / "biases.csv")
    if (origin := track.recording.layout.origin) is not None:
        write_text(geojson(track, filtered, smoothed, origin), folder / "track.geojson")


def track_table(track: LogTrack, run: Run, truth: np.ndarray | None) -> pd.DataFrame:
    """One of the filter's runs, step by step from 1. Positions are empty where nothing has been heard to track."""
    table = run.steps.copy()
    table[["all_nodes_east_m", "all_nodes_north_m"]] = track.filtered.positions
    if truth is not None:
        table["error_m"] = np.hypot(*(run.positions - truth).T)
    for each, prefix in ((run, ""), (track.filtered, "all_nodes_")):
        unheard = ~each.steps["tracking"] & (each.steps["n_bearings"] == 0)
        table.loc[unheard, [f"{prefix}east_m", f"{prefix}north_m"]] = np.nan
    return labelled(table, track.recording)


def smoothed_table(track: LogTrack, smoothed: Smoothed, truth: np.ndarray | None) -> pd.DataFrame:
    """The smoothed track in the same steps. Positions are empty before a stretch's first bearing and after its last."""
    table = pd.DataFrame(smoothed.positions, columns=["east_m", "north_m"])
    table["var_east_m2"] = smoothed.covariances[:, 0, 0]
    table["cov_east_north_m2"] = smoothed.covariances[:, 0, 1]
    table["var_north_m2"] = smoothed.covariances[:, 1, 1]
    table[["east_m_s", "north_m_s"]] = smoothed.velocities
    if truth is not None:
        table["error_m"] = np.hypot(*(smoothed.positions - truth).T)
    stretches = np.cumsum(track.recording.is_after_silence)
    heard = pd.Series(track.scored)
    table.loc[~(heard.groupby(stretches).cummax() & heard[::-1].groupby(stretches[::-1]).cummax())] = np.nan
    if len(track.nodes) <= MOST_BIAS_COLUMNS:
        nodes = track.nodes.round(3)
        table = table.assign(**{f"{key}_{name}": nodes.loc[name, key] for name in nodes.index for key in _BIAS})
    return labelled(table, track.recording)


def labelled(table: pd.DataFrame, recording: Recording, rows: Any = slice(None)) -> pd.DataFrame:
    """The table with each step's number, target, time, latitude and longitude in front.

    :param rows: The row of the log for each of the table's.
    """
    log = recording.log
    if recording.layout.origin is not None:
        latitudes, longitudes = to_geographic(table["east_m"], table["north_m"], recording.layout.origin)
        table.insert(0, "longitude", longitudes)
        table.insert(0, "latitude", latitudes)
    if log.times is not None and log.start is not None:
        moments = (pd.Timestamp(log.start) + pd.to_timedelta(log.times[rows], unit="s")).round("ms").tz_localize(None)
        table.insert(0, "time", np.datetime_as_string(moments.to_numpy(), "ms", "UTC"))
    elif log.times is not None:
        table.insert(0, "time_s", log.times[rows])
    if log.targets is not None:
        table.insert(0, "target", log.targets[rows])
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="step")).round(_DECIMALS)


def geojson(track: LogTrack, filtered: pd.DataFrame, smoothed: pd.DataFrame | None, origin: Origin) -> str:
    """The nodes, the two tracks with a point for each step, and the paths of nodes that move. Each has its ``kind``."""
    features = _nodes(track, origin)
    features += _track(track.recording, filtered, "track", "estimate")
    if smoothed is not None:
        features += _track(track.recording, smoothed, "smoothed track", "smoothed estimate")
    if track.recording.log.positions is not None:
        for name, path in track.recording.node_paths().items():
            latitudes, longitudes = to_geographic(path[:, 0], path[:, 1], origin)
            if lines := cut_lines(np.column_stack([longitudes, latitudes]).round(7), np.zeros(len(path), bool)):
                features.append(feature("MultiLineString", lines, kind="node path", name=name))
    return json.dumps({"type": "FeatureCollection", "features": features}, allow_nan=False)


def _nodes(track: LogTrack, origin: Origin) -> list[dict[str, Any]]:
    layout = track.recording.layout
    latitudes, longitudes = to_geographic(layout.positions[:, 0], layout.positions[:, 1], origin)
    found = track.nodes.round(3).to_dict("index")
    nodes = zip(layout.names, longitudes.round(7), latitudes.round(7), track.filtered.health.round(3), strict=True)
    return [
        feature("Point", [lon, lat], kind="node", name=name, health=health, **found.get(name, {}))
        for name, lon, lat, health in nodes
    ]


def _track(recording: Recording, table: pd.DataFrame, line_kind: str, point_kind: str) -> list[dict[str, Any]]:
    """A line for each target, unless the fixes are separate, and then the points."""
    features = []
    places = table[["longitude", "latitude"]].to_numpy(copy=True)
    places[~(np.isfinite(recording.log.bearings).any(1) & table.get("tracking", True))] = np.nan
    is_lost = np.zeros(len(table), bool) if "tracking" not in table else ~table["tracking"].to_numpy()
    breaks = recording.is_after_silence | is_lost
    for own in recording.target_steps:
        if lines := cut_lines(places[own], breaks[own]):
            target = {"target": table["target"].iloc[own.start]} if "target" in table else {}
            features.append(feature("MultiLineString", lines, kind=line_kind, **target))
    points = table.dropna(subset="latitude").reset_index()
    points["spread_m"] = np.sqrt(points["var_east_m2"] + points["var_north_m2"]).round(3)
    kept = points.columns.intersection(["step", "target", "time", "time_s", "spread_m", "tracking", "woken"])
    coordinates = points[["longitude", "latitude"]].to_numpy().tolist()
    for place, properties in zip(coordinates, points[kept].to_dict("records"), strict=True):
        features.append(feature("Point", place, kind=point_kind, **properties))
    return features


def feature(shape: str, coordinates: list[Any], **properties: Any) -> dict[str, Any]:
    """One of GeoJSON."""
    return {"type": "Feature", "geometry": {"type": shape, "coordinates": coordinates}, "properties": properties}


def cut_lines(places: np.ndarray, breaks: np.ndarray) -> list[list[list[float]]]:
    """The known ones of some longitudes and latitudes, cut before each break and at the 180th meridian."""
    is_known = np.isfinite(places[:, 0])
    pieces = np.cumsum(breaks)[is_known]
    places = places[is_known]
    cuts = np.flatnonzero((np.diff(pieces) > 0) | (np.abs(np.diff(places[:, 0])) > 180)) + 1
    return [piece.tolist() for piece in np.split(places, cuts) if len(piece) > 1]
