"""The tracks of a log of several targets as tables, as GeoJSON, in words and as a page."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from sb3_uwsn.evaluation.export import number, write_csv, write_text
from sb3_uwsn.evaluation.figures import COLOURS, as_address
from sb3_uwsn.evaluation.pages import render_page, settings_text
from sb3_uwsn.live.figures import Chart, draw_nodes
from sb3_uwsn.live.log_track import INTERVAL
from sb3_uwsn.live.outputs import cut_lines, feature, labelled
from sb3_uwsn.live.traffic.log import TrafficLog
from sb3_uwsn.readers.geo import to_geographic

MOST_LISTED = 60
"""The page names at most this many tracks, the longest first."""


def write_outputs(result: TrafficLog, folder: Path) -> None:
    """Write ``track.csv``, ``biases.csv``, ``report.html`` and, for nodes in degrees, ``track.geojson``."""
    table = labelled(result.tracks.drop(columns=["target", "time_s"]), result.recording, result.rows)
    write_csv(table.set_axis(pd.Index(result.tracks["target"])), folder / "track.csv")
    write_csv(_biases(result), folder / "biases.csv")
    if result.recording.layout.origin is not None:
        write_text(_geojson(result, table), folder / "track.geojson")
    longest = _overview(result).nlargest(MOST_LISTED, "n_fixes").sort_index()
    page = render_page(
        "sb3_uwsn.live",
        "several.html",
        findings=findings(result),
        overview=longest,
        n_tracks=result.tracks["target"].nunique(),
        picture=as_address(_map(result, set(longest.index)), "png"),
        settings=settings_text(result.recording.scenario),
    )
    write_text(page, folder / "report.html")


def findings(result: TrafficLog) -> list[str]:
    """What was found, and under which assumptions."""
    recording = result.recording
    scenario = recording.scenario
    n_tracks = result.tracks["target"].nunique()
    n_bearings = np.count_nonzero(np.isfinite(recording.log.bearings))
    sentences = [
        f"{n_tracks:,} track{'s' * (n_tracks != 1)} from {n_bearings:,} bearings of {len(recording.layout.names):,} "
        f"nodes, over {number(np.ptp(recording.times))} s."
    ]
    if not n_tracks:
        sentences.append(
            f"A track needs {scenario.traffic.least_nodes} nodes that hear its target, and a spread under "
            f"{number(scenario.cutoff / 2)} m: see traffic.least_nodes and traffic.cutoff."
        )
    fits = {
        "ranges": f"a sensing range of {number(scenario.sensor.range)} m, with the levels left out",
        "noise": f"bearings that scatter by {scenario.sensor.bearing_floor_deg:g}°",
    }
    if result.chosen:
        sentences.append(
            f"Of those tried, the log is most probable under {'; and '.join(map(fits.pop, result.chosen))}."
        )
    slow, fast = scenario.target.speed
    return [*sentences, f"Targets were taken to move at {slow:g} to {fast:g} m/s (target.speed)."]


def _overview(result: TrafficLog) -> pd.DataFrame:
    tracks = result.tracks
    columns = {
        "time": tracks["time_s"] - result.recording.times[0],
        "speed": np.hypot(tracks["east_m_s"], tracks["north_m_s"]),
        "spread": np.sqrt(tracks["var_east_m2"] + tracks["var_north_m2"]),
    }
    wanted = {"first": ("time", "min"), "last": ("time", "max"), "n_fixes": ("time", "size")}
    wanted |= {"speed": ("speed", "median"), "spread": ("spread", "median")}
    return pd.DataFrame(columns).groupby(tracks["target"]).agg(**wanted)


def _biases(result: TrafficLog) -> pd.DataFrame:
    biases = np.degrees(result.last.biases)
    margins = INTERVAL * np.degrees(np.sqrt(result.last.bias_variances))
    columns = {"n_bearings": np.isfinite(result.recording.log.bearings).sum(0), "bias_deg": biases}
    columns |= {"bias_low_deg": biases - margins, "bias_high_deg": biases + margins}
    return pd.DataFrame(columns, pd.Index(result.recording.layout.names, name="node")).round(3)


def _geojson(result: TrafficLog, table: pd.DataFrame) -> str:
    layout = result.recording.layout
    assert layout.origin is not None
    latitudes, longitudes = to_geographic(layout.positions[:, 0], layout.positions[:, 1], layout.origin)
    nodes = zip(layout.names, longitudes.round(7), latitudes.round(7), strict=True)
    features = [feature("Point", [lon, lat], kind="node", name=name) for name, lon, lat in nodes]
    for target, own in table.groupby(result.tracks["target"].to_numpy()):
        if lines := cut_lines(own[["longitude", "latitude"]].to_numpy(), np.zeros(len(own), bool)):
            features.append(feature("MultiLineString", lines, kind="track", target=str(target)))
    return json.dumps({"type": "FeatureCollection", "features": features}, allow_nan=False)


def _map(result: TrafficLog, named: set[int]) -> Figure:
    figure = Figure((7.2, 6.4), layout="constrained")
    chart = Chart(figure.add_subplot(), result.recording)
    bounds = draw_nodes(chart, result.recording)
    points, identities = result.estimates["position"], result.estimates["identity"]
    starts = np.diff(identities, prepend=0) != 0
    for i, colour in enumerate(COLOURS):
        chart.line(points, identities % len(COLOURS) == i, starts, color=colour, lw=1.6, zorder=7)
    for last in np.flatnonzero(np.diff(identities, append=0) != 0):
        if identities[last] in named:
            colour = COLOURS[identities[last] % len(COLOURS)]
            end = tuple(chart.place(points[last]))
            chart.axes.plot(*end, "o", ms=4, color=colour, zorder=8)
            chart.axes.annotate(str(identities[last]), end, (4, 4), textcoords="offset points", color=colour, zorder=8)
    chart.frame(np.vstack([bounds, points]))
    return figure
