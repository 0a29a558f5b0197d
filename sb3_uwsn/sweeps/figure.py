"""A sweep's figure: a column of panels for each axis, and a row for each main metric."""

import math
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from sb3_uwsn.evaluation import export
from sb3_uwsn.evaluation.figures import COLOURS, DASHES, MARKERS
from sb3_uwsn.sweeps.axes import shown
from sb3_uwsn.sweeps.cells import Cell
from sb3_uwsn.sweeps.tables import main_metrics

MAX_SERIES = 20
"""More lines than this cannot be told apart in one panel."""
MAX_TICKS = 12
MAX_NAMED_TICKS = 24
LOG_FROM = 12
"""An axis whose values span this ratio is logarithmic."""
PANEL_WIDTH = 5.2  # inches
PANEL_HEIGHT = 2.5
LEGEND_LINE = 0.21

Row = tuple[str, str]
"""A row of the summary: a scenario and a name."""


class Label(NamedTuple):
    """Whose line it is, and in which scenario, if the column has several."""

    name: str
    scenario: str = ""

    def __str__(self) -> str:
        return f"{self.name} in {self.scenario}" if self.scenario else self.name


@dataclass
class Column:
    """What is drawn against one axis.

    :param series: For each label, the row of the summary at each value of the axis.
    :param levels: Rows that do not vary along the axis, such as a rule's beside a learner's hyperparameter.
    """

    axis: str
    series: dict[Label, dict[Any, Row]] = field(default_factory=dict)
    levels: dict[Label, Row] = field(default_factory=dict)


def draw(summary: pd.DataFrame, cells: Mapping[Row, Cell], axes: list[str]) -> Figure:
    """The means over seeds, with their 95% intervals.

    :param cells: One of the cells behind each row of the summary.
    """
    columns = [_along(axis, cells) for axis in axes]
    drawn = {row for column in columns for rows in column.series.values() for row in rows.values()}
    drawn |= {row for column in columns for row in column.levels.values()}
    if others := [row for row in cells if row not in drawn]:
        columns.append(_by_scenario(others))

    metrics = main_metrics(summary)
    n_labels = max((min(len(column.series) + len(column.levels), MAX_SERIES) for column in columns), default=0)
    legend_height = LEGEND_LINE * (n_labels + 2)  # with room for a title and a margin
    size = (PANEL_WIDTH * max(len(columns), 1), PANEL_HEIGHT * len(metrics) + legend_height)
    figure = Figure(size, layout="constrained")
    title = "Means over seeds, with 95% intervals" if (summary["n_seeds"] > 1).any() else "One seed, so no intervals"
    figure.suptitle(title if columns else "No cell has finished", fontsize=10)
    if columns:
        for column, part in zip(columns, figure.subfigures(1, len(columns), squeeze=False).flat, strict=True):
            plots, key = part.subfigures(2, 1, height_ratios=[PANEL_HEIGHT * len(metrics), legend_height])
            handles = _draw_column(plots, column, summary, metrics)
            _legend(key, handles, len(column.series) + len(column.levels))
    return figure


def _along(axis: str, cells: Mapping[Row, Cell]) -> Column:
    on_axis = {row: cell for row, cell in cells.items() if axis in cell.point}
    scenarios = {cell.scenario.without(axis).name for cell in on_axis.values()}

    def label(cell: Cell) -> Label:
        return Label(cell.entry.without(axis).name, cell.scenario.without(axis).name if len(scenarios) > 1 else "")

    column = Column(axis)
    for row, cell in on_axis.items():
        column.series.setdefault(label(cell), {})[cell.point[axis]] = row
    learnt_in = {cell.scenario_name for cell in on_axis.values() if axis in cell.entry.point}
    for row, cell in cells.items():
        if cell.scenario_name in learnt_in and not cell.entry.point:
            column.levels[label(cell)] = row
    return column


def _by_scenario(rows: list[Row]) -> Column:
    column = Column("Scenario")
    for scenario, name in rows:
        column.series.setdefault(Label(name), {})[scenario] = (scenario, name)
    return column


def _styles(labels: list[Label]) -> dict[Label, dict[str, Any]]:
    """A colour for each name. Markers and dashes tell the scenarios apart, or else the names, for print in grey."""
    names = list(dict.fromkeys(label.name for label in labels))
    scenarios = list(dict.fromkeys(label.scenario for label in labels))
    styles = {}
    for index, label in enumerate(labels):
        by_scenario = len(scenarios) > 1 and len(names) <= len(COLOURS)
        shape = scenarios.index(label.scenario) if by_scenario else index
        styles[label] = {
            "color": COLOURS[names.index(label.name) % len(COLOURS)],
            "marker": MARKERS[shape % len(MARKERS)],
            "linestyle": DASHES[shape % len(DASHES)],
            "linewidth": 1.3,
        }
    return styles


def _draw_column(plots: SubFigure, column: Column, summary: pd.DataFrame, metrics: list[str]) -> dict[Label, Any]:
    """Draw a panel for each metric, and return what stands for each label in the legend."""
    panels = plots.subplots(len(metrics), 1, sharex=True, squeeze=False)[:, 0]
    values = list(dict.fromkeys(value for rows in column.series.values() for value in rows))
    is_numeric = all(type(value) in (int, float) for value in values)
    places = {value: value if is_numeric else index for index, value in enumerate(values)}

    styles = _styles([*column.series, *column.levels][:MAX_SERIES])
    handles: dict[Label, Any] = {}
    for panel, metric in zip(panels, metrics, strict=True):
        table = summary[[metric, f"{metric}_low", f"{metric}_high"]] * (100 if metric == "lost" else 1)
        for index, (label, style) in enumerate(styles.items()):
            if label in column.levels:
                mean, low, high = table.loc[column.levels[label]]
                handles[label] = panel.axhline(mean, **style | {"marker": ""})
                panel.axhspan(low, high, color=style["color"], alpha=0.12, lw=0)
                continue
            rows = column.series[label]
            order = sorted(rows, key=places.__getitem__)
            x = np.array([places[value] for value in order], float)
            if not is_numeric:  # names have no order, so their points stand side by side, with no line between
                x += 0.6 * ((index + 0.5) / min(len(column.series), MAX_SERIES) - 0.5)
                style["linestyle"] = "none"
            mean, low, high = table.loc[[rows[value] for value in order]].to_numpy().T
            reach = np.abs([mean - low, high - mean])
            handles[label] = panel.errorbar(x, mean, reach, ms=5, capsize=3, **style)
        panel.set_ylabel(export.title(metric, ""))
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(axis="y", color="#e4e8eb")
    _label_axis(panels[-1], column.axis, places, is_numeric)
    return handles


def _label_axis(panel: Axes, axis: str, places: dict[Any, float], is_numeric: bool) -> None:
    if not is_numeric:
        panel.set_xlim(-0.5, len(places) - 0.5)
    elif 0 < LOG_FROM * min(places) <= max(places):
        panel.set_xscale("log")
    if len(places) <= MAX_TICKS or not is_numeric:
        ticks = list(places)[:: math.ceil(len(places) / MAX_NAMED_TICKS)]
        texts = [textwrap.fill(shown(value), 18, max_lines=3, placeholder="…") for value in ticks]
        slant: dict[str, Any] = {"rotation": 45, "ha": "right"} if len(places) > 4 and not is_numeric else {}
        panel.set_xticks([places[value] for value in ticks], texts, parse_math=False, **slant)
        panel.set_xticks([], minor=True)
    panel.set_xlabel(axis, parse_math=False)


def _legend(key: SubFigure, handles: dict[Label, Any], n_series: int) -> None:
    title = f"The first {len(handles)} of {n_series}; summary.csv has all" if n_series > len(handles) else None
    blanks = [" "] * len(handles)  # Matplotlib treats some labels as commands, so the names go in afterwards
    legend = key.legend(handles.values(), blanks, loc="upper center", frameon=False, fontsize=9, title=title)
    for text, label in zip(legend.get_texts(), map(str, handles), strict=True):
        text.set(text=label if len(label) <= 64 else f"{label[:24]}…{label[-39:]}", parse_math=False)
