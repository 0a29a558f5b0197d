"""The map of a log's track, and a node's residuals over time."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import Formatter, MaxNLocator

from sb3_uwsn.evaluation.figures import COLOURS
from sb3_uwsn.live.log_track import ELLIPSE, LogTrack
from sb3_uwsn.live.recording import Recording
from sb3_uwsn.readers.geo import to_geographic
from sb3_uwsn.smoothing.smoother import Smoothed

MOST_POINTS = 20_000
MOST_LABELS = 20
MOST_ELLIPSES = 24
MOST_FANS = 6
"""The steps whose bearing lines are drawn."""

METRES_PER_DEGREE = 111_195.0
INK = "#14212b"
MUTED = "#8595a1"
BEARING = "#d98200"
WILD = "#c2185b"


class _Degrees(Formatter):
    """Ticks such as 117.60°W, with as many decimals as tell them apart. Longitudes may run past 180."""

    def __init__(self, positive: str, negative: str) -> None:
        self._sides = positive, negative
        self._decimals = 4

    def format_ticks(self, values: Any) -> list[str]:
        step = np.diff(values).min() if len(values) > 1 else 1.0
        self._decimals = max(math.ceil(-math.log10(step) - 1e-6), 0)
        return super().format_ticks(values)

    def __call__(self, value: float, position: int | None = None) -> str:
        wrapped = round((value + 180) % 360 - 180, self._decimals)
        side = "" if abs(wrapped) in (0, 180) else self._sides[int(wrapped < 0)]
        return f"{abs(wrapped):.{self._decimals}f}°{side}"


class Chart:
    """Axes in longitude and latitude, or in metres for a frame that has no origin."""

    def __init__(self, axes: Axes, recording: Recording) -> None:
        self.axes = axes
        self._origin = recording.layout.origin

    def place(self, points: np.ndarray) -> np.ndarray:
        """Where points (..., 2) of the frame go."""
        if self._origin is None:
            return points
        latitudes, longitudes = to_geographic(points[..., 0], points[..., 1], self._origin)
        return np.stack([self._origin[1] + (longitudes - self._origin[1] + 180) % 360 - 180, latitudes], axis=-1)

    def line(self, points: np.ndarray, is_shown: np.ndarray, breaks: np.ndarray, **style: Any) -> None:
        """Draw some of the points, with no line to those that follow a break."""
        shown = np.flatnonzero(is_shown)
        shown = shown[:: max(math.ceil(len(shown) / MOST_POINTS), 1)]
        cuts = np.flatnonzero(np.diff(np.cumsum(breaks)[shown])) + 1
        self.axes.plot(*np.insert(self.place(points[shown]), cuts, np.nan, axis=0).T, **style)

    def frame(self, points: np.ndarray) -> None:
        """Show these points with a margin, to one scale in both directions, and add a bar of that scale."""
        places = self.place(points)
        low, high = places.min(0), places.max(0)
        metres = np.ones(2)
        if self._origin is not None:
            metres = METRES_PER_DEGREE * np.array([math.cos(math.radians((low[1] + high[1]) / 2)), 1.0])
        sides = (high - low) * metres
        sides = 1.3 * np.maximum(sides, [sides.max(), 0.6 * sides.max()])
        west, south = (low + high) / 2 - sides / metres / 2
        east, north = (low + high) / 2 + sides / metres / 2
        self.axes.set(xlim=(west, east), ylim=(south, north), aspect=metres[1] / metres[0])
        for axis, sides_of_zero, name in ((self.axes.xaxis, "EW", "East"), (self.axes.yaxis, "NS", "North")):
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            if self._origin is None:
                axis.set_label_text(f"{name} (m)")
            else:
                axis.set_major_formatter(_Degrees(*sides_of_zero))
        self.axes.grid(color="#e3e9ee", lw=0.6)
        self.axes.set_axisbelow(True)

        decade = 10 ** math.floor(math.log10(sides[0] / 4))
        length = max(step * decade for step in (1, 2, 5) if step * decade <= sides[0] / 4)
        self.axes.plot([0.03, 0.03 + length / sides[0]], [0.03, 0.03], color=INK, lw=2, transform=self.axes.transAxes)
        label = f"{length / 1000:g} km" if length >= 1000 else f"{length:g} m"
        self.axes.text(0.03, 0.045, label, transform=self.axes.transAxes, size=9)


def track_map(track: LogTrack, truth: np.ndarray | None) -> Figure:
    """The nodes with their paths, the tracks, and the ellipses and bearings of some steps."""
    recording = track.recording
    best = track.smoothed or track.filtered
    figure = Figure((6.4, 6.2), layout="compressed")
    chart = Chart(figure.subplots(), recording)
    breaks = recording.is_after_silence
    dots: dict[str, Any] = {"marker": ".", "mew": 0, "ms": 3 if recording.separate else 4}
    if track.smoothed is not None:
        chart.line(track.filtered.positions, track.scored, breaks, color=MUTED, lw=0.5, label="filter", **dots)
    has_key = len(recording.target_steps) <= len(COLOURS)
    for number, own in enumerate(recording.target_steps if has_key else [slice(None)]):
        label = "filter" if track.smoothed is None else "smoothed"
        if has_key and recording.log.targets is not None:
            label = f" {recording.log.targets[own][0]:.24}"  # a leading underscore would hide it
        style: dict[str, Any] = {"color": COLOURS[number], "lw": 1.8, "label": label, "zorder": 4}
        chart.line(best.positions[own], track.scored[own], breaks[own], **style, **dots)
    seen = [best.positions[track.scored]]
    if truth is not None:
        is_known = track.scored & np.isfinite(truth[:, 0])
        chart.line(truth, is_known, breaks, color=INK, lw=1, label="truth", zorder=5, **dots)
        seen.append(truth[is_known])
    steps = _telling_steps(track)
    _draw_ellipses(chart, best.positions[steps], best.covariances[steps])
    _draw_bearings(chart, recording, best.positions, steps[:: math.ceil(len(steps) / MOST_FANS)])
    nodes = draw_nodes(chart, recording)
    chart.frame(np.vstack([nodes, *np.percentile(np.vstack(seen), [0.5, 99.5], axis=0)]))

    legend = figure.legend(loc="outside upper center", ncols=4, frameon=False, fontsize=10, columnspacing=1.2)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _telling_steps(track: LogTrack) -> np.ndarray:
    """Steps from all over a log. Where it has many bursts, they are the middles of some."""
    heard = np.flatnonzero(track.scored)
    _, firsts, counts = np.unique(np.cumsum(track.recording.is_after_silence)[heard], True, return_counts=True)
    choices = heard[firsts + counts // 2] if len(firsts) >= MOST_FANS else heard
    return np.unique(choices[np.linspace(0, len(choices) - 1, MOST_ELLIPSES).round().astype(int)])


def _draw_ellipses(chart: Chart, centres: np.ndarray, covariances: np.ndarray) -> None:
    variances, directions = np.linalg.eigh(covariances)
    turn = np.linspace(0, math.tau, 60)
    along_axes = np.sqrt(ELLIPSE * variances.clip(0))[:, None] * np.column_stack([np.cos(turn), np.sin(turn)])
    outlines = chart.place(centres[:, None] + along_axes @ directions.swapaxes(1, 2))
    colours: dict[str, Any] = {"facecolors": [(COLOURS[0], 0.06)], "edgecolors": [(COLOURS[0], 0.55)]}
    chart.axes.add_collection(PolyCollection(list(outlines), linewidths=0.8, label="95% ellipse", **colours))


def _draw_bearings(chart: Chart, recording: Recording, positions: np.ndarray, steps: np.ndarray) -> None:
    reports = recording.reports[np.isin(recording.reports["step"], steps) & np.isfinite(recording.reports["azimuth"])]
    starts = np.column_stack([reports["east"], reports["north"]])
    lengths = 1.15 * np.hypot(*(positions[reports["step"]] - starts).T)
    ways = lengths[:, None] * np.column_stack([np.sin(reports["azimuth"]), np.cos(reports["azimuth"])])
    lines = chart.place(starts[:, None] + np.linspace(0, 1, 12)[:, None] * ways[:, None])
    chart.axes.add_collection(LineCollection(list(lines), colors=BEARING, linewidths=0.6, alpha=0.6, label="bearings"))


def draw_nodes(chart: Chart, recording: Recording) -> np.ndarray:
    """Draw each node where it ends, and return points (n, 2) that bound them all."""
    paths = {
        name: place[None, :2] for name, place in zip(recording.layout.names, recording.layout.positions, strict=True)
    }
    if recording.log.positions is not None:
        paths = recording.node_paths()
        points = np.vstack(list(paths.values()))
        firsts = np.concatenate([np.arange(len(path)) == 0 for path in paths.values()])
        chart.line(points, np.ones(len(points), bool), firsts, color=INK, lw=1, ls=":", label="drift")
    ends = chart.place(np.array([path[-1] for path in paths.values()]))
    chart.axes.plot(*ends.T, "^", color=INK, mfc="white", ms=8, label="nodes", zorder=6)
    if len(paths) <= MOST_LABELS:
        for name, end in zip(paths, ends, strict=True):
            chart.axes.annotate(name[:16], end, (6, 4), textcoords="offset points", size=10, parse_math=False, zorder=7)
    return np.vstack([bound(path, axis=0) for path in paths.values() for bound in (np.min, np.max)])


def residual_plot(track: LogTrack, smoothed: Smoothed, name: str) -> Figure:
    """One node's bearings less those of the smoothed track. Those past the plot's edge are drawn on it."""
    recording = track.recording
    own = np.flatnonzero(smoothed.bearings["node"] == recording.layout.names.index(name))
    own = own[:: math.ceil(len(own) / MOST_POINTS)]
    is_wild = smoothed.good < 0.5
    edge = (
        max(1.5 * np.degrees(np.percentile(np.abs(smoothed.residuals[~is_wild]), 99)), 1.0)
        if (~is_wild).any()
        else 180.0
    )
    residuals = np.degrees(smoothed.residuals[own]).clip(-edge, edge)
    times, label = _time_axis(recording)

    figure = Figure((4.8, 2.5), layout="constrained")
    axes = figure.subplots()
    node = track.nodes.loc[name]
    axes.axhspan(node["bias_low_deg"], node["bias_high_deg"], color=BEARING, alpha=0.18, lw=0)
    axes.axhline(node["bias_deg"], color=BEARING, lw=1.2)
    axes.axhline(0, color=INK, lw=0.6)
    moments = times[smoothed.bearings["step"][own]]
    axes.plot(moments[~is_wild[own]], residuals[~is_wild[own]], ".", color=COLOURS[0], ms=4, mew=0, alpha=0.7)
    axes.plot(moments[is_wild[own]], residuals[is_wild[own]], "x", color=WILD, ms=4, mew=0.9)
    axes.update_datalim([(times.min(), 0), (times.max(), 0)])
    axes.set(xlabel=label, ylabel="Residual (°)", ylim=(-1.08 * edge, 1.08 * edge))
    axes.set_title(name[:40], loc="left", size=11, parse_math=False)
    return figure


def _time_axis(recording: Recording) -> tuple[np.ndarray, str]:
    if recording.log.times is None:
        return np.arange(1, len(recording.times) + 1), "Row"
    seconds = recording.times - recording.times.min()
    units = (("Days", 86_400), ("Hours", 3600), ("Minutes", 60))
    unit, length = next((pair for pair in units if seconds.max() > 3 * pair[1]), ("Seconds", 1))
    return seconds / length, f"{unit} from the first step"
