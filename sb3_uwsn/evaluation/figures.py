"""The report's charts. Each scheduler has its own marker and dashes, so they read in greyscale."""

import base64
import io
import logging
import math
from collections.abc import Iterable
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from sb3_uwsn.envs.rendering import WIDE
from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.evaluation.export import printable
from sb3_uwsn.evaluation.measurements import Measurements
from sb3_uwsn.evaluation.replay import scene_figure
from sb3_uwsn.evaluation.statistics import METRICS, estimate

logger = logging.getLogger(__name__)

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a7a7a")
MARKERS = "o^Dv<P>X*"
DASHES = ("-", (0, (5, 2)), (0, (1, 1)), (0, (6, 1.5, 1, 1.5)))
MAX_LABEL = 22
SIZE = (4.8, 3.9)
"""Of a chart, in inches."""

_PLAIN = FuncFormatter(lambda value, _: f"{value:,g}")


def frontier_axis(results: Measurements) -> str:
    """What accuracy is traded against."""
    return "life" if results.open_ended else "energy"


def charts(results: Measurements) -> dict[str, Figure]:
    """Every chart that applies, by name."""
    found = {"trade_off": _trade_off(results, results.runs)}
    if results.sweeps:
        found["frontier"] = _trade_off(results, results.sweeps, swept=True)
    steps = results.by_step.reset_index("step").set_index("time", append=True)
    found["rmse_by_step"] = _lines(results, steps["rmse"], "Time in the pass (s)", METRICS["rmse"].label)
    found["energy_by_step"] = _lines(results, steps["energy"], "Time in the pass (s)", "Energy (J per step)")
    if results.scenario.n_passes > 1:
        passes = results.by_pass.rename(index=lambda number: number + 1, level="pass")
        found["rmse_by_pass"] = _lines(results, passes["rmse"][passes["alive"] >= 0.25], "Pass", METRICS["rmse"].label)
        if results.open_ended:
            found["alive_by_pass"] = _lines(results, 100 * passes["alive"], "Pass", "Networks alive (%)", log=False)
    return found


def scene(results: Measurements, size: tuple[float, float] = WIDE) -> Figure | None:
    """The first scheduler at the end of its first pass. There is none if a file or the user's tracker has gone."""
    try:
        opening = next(iter(results.runs.values())).opening
        return scene_figure(results.scenario, results.seeds[0], opening, size, results.replay_parts)
    except ScenarioError as error:
        logger.warning("The scene is left out: %s", error)
        return None


def learning_chart(curve: pd.DataFrame, baseline: str) -> Figure:
    """A model's return above the baseline's. The scale is linear near zero and logarithmic far from it."""
    axes = chart_axes("Training steps", f"Return minus {short_name(baseline)}'s")
    gain = curve["return"] - curve["baseline"]
    (model,) = axes.plot(gain.index, gain, color=COLOURS[0], marker="o", ms=4)
    near = 10.0 ** math.ceil(math.log10(max(gain.abs().median(), 1e-3)))
    if gain.abs().max() > 3 * near:
        axes.set_yscale("symlog", linthresh=near, linscale=2)
        axes.yaxis.set_major_formatter(_PLAIN)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return with_legend(axes, {"the model": model, baseline: axes.axhline(0, color="black", lw=1.2, ls=DASHES[1])})


def encode(figure: Figure, format: str) -> bytes:
    """A figure as the contents of a file."""
    file = io.BytesIO()
    figure.savefig(
        file,
        format=format,
        dpi=150,
        metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")) if format == "svg" else None,
    )
    return file.getvalue()


def as_address(figure: Figure, format: str) -> str:
    """A figure as the source of an image in a page."""
    kind = {"svg": "svg+xml", "png": "png"}[format]
    return f"data:image/{kind};base64,{base64.b64encode(encode(figure, format)).decode()}"


def _style(results: Measurements, name: str) -> dict[str, Any]:
    if name == results.baseline:
        return {"color": "black", "marker": "s", "mfc": "white", "ls": "-", "zorder": 2.1}
    i = [other for other in results.runs if other != results.baseline].index(name)
    look = {"color": COLOURS[i % len(COLOURS)], "marker": MARKERS[i % len(MARKERS)], "ls": DASHES[i % len(DASHES)]}
    return look | {"zorder": 2.5 if i == 0 else 2.2}


def _lines(results: Measurements, values: pd.Series, x_label: str, y_label: str, log: bool = True) -> Figure:
    axes = chart_axes(x_label, y_label)
    lines = {}
    for i, name in enumerate(results.runs):
        series = values.loc[name]
        gap = math.ceil(len(series) / 5)
        marks = (i * gap // len(results.runs), gap)  # staggered, since the best lines overlap
        (lines[name],) = axes.plot(series.index, series, lw=1.3, ms=5, markevery=marks, **_style(results, name))
    if x_label == "Pass":
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, nbins="auto"))
    if log:
        log_if_wide(axes, "y", values)
    return with_legend(axes, lines)


def _trade_off(results: Measurements, names: Iterable[str], swept: bool = False) -> Figure:
    x = frontier_axis(results)
    axes = chart_axes(METRICS[x].label, METRICS["rmse"].label)
    marks = {}
    drawn = []
    for name in names:
        style = _style(results, name)
        own = results.summary.loc[[name], [x, "rmse"]]
        (marks[name],) = axes.plot(own[x], own["rmse"], ms=8, lw=0, **style)
        drawn.append(own)
        if swept:
            points = results.points(name)
            curve = pd.DataFrame({key: [estimate(key, run, results.scenario) for run in points] for key in own})
            (marks[name],) = axes.plot(curve[x], curve["rmse"], lw=1.3, ms=3.5, **style)
            drawn.append(curve)
    shown = pd.concat(drawn)
    log_if_wide(axes, "x", shown[x])
    log_if_wide(axes, "y", shown["rmse"])
    return with_legend(axes, marks)


def stacked_bars(table: pd.DataFrame, label: str, colours: Iterable[str]) -> Figure:
    """A bar for each scheduler's row, made of its columns."""
    axes = chart_axes(label, "")
    places = range(len(table))
    starts = table.cumsum(axis=1) - table
    bars = {
        part: axes.barh(places, table[part], 0.6, starts[part], color=colour, zorder=2)
        for part, colour in zip(table.columns, colours, strict=True)
    }
    axes.set_yticks(places, [short_name(name) for name in table.index], parse_math=False)
    axes.invert_yaxis()
    axes.grid(False, axis="y")
    return with_legend(axes, bars)


def chart_axes(x_label: str, y_label: str) -> Axes:
    """The axes of a new chart."""
    axes = Figure(SIZE).add_subplot()
    axes.set_xlabel(x_label, parse_math=False)
    axes.set_ylabel(y_label, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e4e8eb", lw=0.8)
    return axes


def log_if_wide(axes: Axes, which: str, values: pd.Series) -> None:
    """Make the ``"x"`` or the ``"y"`` axis logarithmic, if its values span a wide range."""
    if 0 < 6 * values.min() < values.max():
        axes.set(**{f"{which}scale": "log"})
        axis = axes.xaxis if which == "x" else axes.yaxis
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if values.max() < 300 * values.min() else (1,)))
        axis.set(major_formatter=_PLAIN, minor_formatter=NullFormatter())


def with_legend(axes: Axes, keys: dict[str, Any]) -> Figure:
    """The figure, with a legend of these artists by name."""
    figure: Any = axes.figure
    labels = [short_name(name) for name in keys]
    n_columns = 4 if max(map(len, labels)) <= 8 else 3 if max(map(len, labels)) <= 12 else 2
    blanks = [" "] * len(keys)  # matplotlib treats some labels as commands, so the names go in afterwards
    legend = figure.legend(keys.values(), blanks, loc="lower center", ncols=n_columns, frameon=False, fontsize=9)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False, usetex=False)
    # Margins in inches, from counts of letters and rows. A layout engine would take as long as the drawing.
    left = 0.45 + 0.09 * max((len(label.get_text()) for label in axes.get_yticklabels()), default=0)
    bottom = min(0.65 + 0.2 * math.ceil(len(keys) / n_columns), 2.5)
    width, height = figure.get_size_inches()
    figure.subplots_adjust(left / width, bottom / height, 1 - 0.25 / width, 1 - 0.3 / height)
    return figure


def short_name(name: str) -> str:
    """A name that fits a legend."""
    shown = printable(name)
    return shown if len(shown) <= MAX_LABEL else f"{shown[:7]}…{shown[8 - MAX_LABEL :]}"
