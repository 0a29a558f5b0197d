"""Traffic's charts and its animation."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sb3_uwsn.envs.rendering import pixels
from sb3_uwsn.envs.traffic.rendering import SIZE, draw_step
from sb3_uwsn.evaluation.figures import (
    COLOURS,
    DASHES,
    MARKERS,
    chart_axes,
    log_if_wide,
    short_name,
    stacked_bars,
    with_legend,
)
from sb3_uwsn.evaluation.replay import write_gif
from sb3_uwsn.evaluation.traffic.runs import PARTS
from sb3_uwsn.evaluation.traffic.tables import TrafficTables


def charts(results: TrafficTables) -> dict[str, Figure]:
    """Every chart, by name."""
    name = next(iter(results.runs))
    scene = Figure(SIZE)
    _draw_opening(scene, results, name, len(results.runs[name][1.0].opening))
    return {"frontier": _frontier(results), "parts": _parts(results), "by_step": _by_step(results), "scene": scene}


def _frontier(results: TrafficTables) -> Figure:
    axes = chart_axes("Energy (J per step)", "GOSPA (m)")
    lines = {}
    for i, name in enumerate(results.runs):
        own = results.frontier.xs(name)
        look: dict[str, Any] = {"color": COLOURS[i % len(COLOURS)], "marker": MARKERS[i % len(MARKERS)]}
        as_set = [own.index.tolist().index(1.0)]
        (lines[name],) = axes.plot(own["energy"], own["gospa"], ms=7, lw=1.2, markevery=as_set, **look)
    log_if_wide(axes, "x", results.frontier["energy"])
    log_if_wide(axes, "y", results.frontier["gospa"])
    return with_legend(axes, lines)


def _parts(results: TrafficTables) -> Figure:
    return stacked_bars(results.summary[list(PARTS)], "GOSPA (m)", COLOURS[: len(PARTS)])


def _by_step(results: TrafficTables) -> Figure:
    axes = chart_axes("Time in the episode (s)", "GOSPA (m)")
    times = np.arange(results.scenario.n_steps) * results.scenario.step_time
    lines = {}
    for i, (name, runs) in enumerate(results.runs.items()):
        look: dict[str, Any] = {"color": COLOURS[i % len(COLOURS)], "ls": DASHES[i % len(DASHES)]}
        (lines[name],) = axes.plot(times, runs[1.0].by_step, lw=1.2, **look)
    axes.set_ylim(bottom=0)
    return with_legend(axes, lines)


def _draw_opening(figure: Figure, results: TrafficTables, name: str, number: int) -> None:
    run = results.runs[name][1.0]
    position, missed, false, energy, n_switches = run.opening[number - 1]
    caption = (
        f"{short_name(name)}, step {number}:  {energy:.3g} J,  switches so far: {n_switches:.0f}\n"
        f"GOSPA {position + missed + false:,.0f} m:  "
        f"position {position:,.0f},  missed {missed:,.0f},  false {false:,.0f}"
    )
    draw_step(figure, results.edges, run.nodes, results.scenario.sensor.range, run.film, number, caption)


def save_animation(results: TrafficTables, name: str, path: str | Path) -> None:
    """Write a GIF of the opening of one scheduler's first episode."""

    def pictures() -> Iterator[np.ndarray]:
        figure = Figure(SIZE, dpi=100)
        for number in range(1, len(results.runs[name][1.0].opening) + 1):
            _draw_opening(figure, results, name, number)
            yield pixels(figure)

    write_gif(pictures(), path)
