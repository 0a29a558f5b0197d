"""A replay's track as a table and as GeoJSON."""

import json
from typing import Any

import numpy as np
import pandas as pd

from sb3_uwsn.live.replay import Replay
from sb3_uwsn.readers.geo import Origin, to_geographic

_DECIMALS = {"east_m": 3, "north_m": 3, "latitude": 7, "longitude": 7, "mock_distance": 4, "error_m": 3}
_DECIMALS |= {"all_nodes_east_m": 3, "all_nodes_north_m": 3, "energy_j": 9}


def track_table(replay: Replay, truth: np.ndarray | None) -> pd.DataFrame:
    """The scheduled run, step by step from 1. Positions are empty where nothing has been heard to track."""
    log = replay.log
    table = replay.scheduled.steps.copy()
    table[["all_nodes_east_m", "all_nodes_north_m"]] = replay.everyone.positions
    if truth is not None:
        table["error_m"] = np.hypot(*(replay.scheduled.positions - truth).T)
    for run, prefix in ((replay.scheduled, ""), (replay.everyone, "all_nodes_")):
        unheard = ~run.steps["tracking"] & (run.steps["n_bearings"] == 0)
        table.loc[unheard, [f"{prefix}east_m", f"{prefix}north_m"]] = np.nan
    if replay.layout.origin is not None:
        latitudes, longitudes = to_geographic(table["east_m"], table["north_m"], replay.layout.origin)
        table.insert(0, "longitude", longitudes)
        table.insert(0, "latitude", latitudes)
    if log.times is not None and log.start is not None:
        moments = pd.Timestamp(log.start) + pd.to_timedelta(log.times, unit="s")
        table.insert(0, "time", moments.round("ms").strftime("%Y-%m-%dT%H:%M:%S.%f").str[:-3] + "Z")
    elif log.times is not None:
        table.insert(0, "time_s", log.times)
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="step")).round(_DECIMALS)


def geojson(replay: Replay, table: pd.DataFrame, origin: Origin) -> str:
    """The nodes, the track unless the fixes are separate, and a point for each step. Each has its ``kind``."""
    latitudes, longitudes = to_geographic(replay.layout.positions[:, 0], replay.layout.positions[:, 1], origin)
    nodes = zip(replay.layout.names, longitudes.round(7), latitudes.round(7), replay.scheduled.last.health, strict=True)
    features = [
        _feature("Point", [lon, lat], kind="node", name=name, health=round(health, 3))
        for name, lon, lat, health in nodes
    ]
    if not replay.separate and (lines := _lines(table)):
        features.append(_feature("MultiLineString", lines, kind="track"))
    points = table.dropna(subset="latitude").reset_index()
    points["spread_m"] = np.sqrt(points["var_east_m2"] + points["var_north_m2"]).round(3)
    kept = points.columns.intersection(["step", "time", "time_s", "spread_m", "tracking", "woken"])
    places = points[["longitude", "latitude"]].to_numpy().tolist()
    for place, properties in zip(places, points[kept].to_dict("records"), strict=True):
        features.append(_feature("Point", place, kind="estimate", **properties))
    return json.dumps({"type": "FeatureCollection", "features": features}, allow_nan=False)


def _feature(shape: str, coordinates: list[Any], **properties: Any) -> dict[str, Any]:
    return {"type": "Feature", "geometry": {"type": shape, "coordinates": coordinates}, "properties": properties}


def _lines(table: pd.DataFrame) -> list[list[list[float]]]:
    """The track, cut where it is lost and at the 180th meridian."""
    pieces = (~table["tracking"] | (table["longitude"].diff().abs() > 180)).cumsum()
    held = table.loc[table["tracking"], ["longitude", "latitude"]]
    return [piece.to_numpy().tolist() for _, piece in held.groupby(pieces) if len(piece) > 1]
