"""The watch's charts: where the power goes, who sleeps when, and which nodes drain first."""

from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from sb3_uwsn.envs.field_drawing import LISTENING, draw_field
from sb3_uwsn.envs.rendering import BEARING, ESTIMATE, MUTED
from sb3_uwsn.evaluation.figures import COLOURS, MARKERS, SIZE, chart_axes, short_name, stacked_bars, with_legend
from sb3_uwsn.evaluation.watch.tables import WatchTables
from sb3_uwsn.scenario.outline import distances_beyond
from sb3_uwsn.watch.memory import LEDGER

MODES = {"listening": LISTENING, "reporting": BEARING}
HOLDING = {"target missed": ESTIMATE, "target held": "#7fbf9b"}


def charts(results: WatchTables) -> dict[str, Figure]:
    """Every chart, by name. Those of the scheduler at place ``i`` are ``sleep_i`` and ``drain_i``, from 1."""
    found = {"accounts": _accounts(results), "trade_off": _trade_off(results)}
    for place, name in enumerate(results.runs, 1):
        found |= {f"sleep_{place}": _sleep(results, name), f"drain_{place}": _drain(results, name)}
    return found


def _accounts(results: WatchTables) -> Figure:
    colours = COLOURS[6], COLOURS[5], *COLOURS[:4]
    return stacked_bars(results.equal_terms[list(LEDGER)], "Power of all nodes (W)", colours)


def _trade_off(results: WatchTables) -> Figure:
    axes = chart_axes("Power of all nodes (W)", "Held (%)")
    lines = {}
    for i, (name, runs) in enumerate(results.runs.items()):
        ordered = [runs[factor] for factor in sorted(runs)]
        powers = [
            run.visits["energy"].sum() / run.visits["steps"].sum() / results.scenario.step_time for run in ordered
        ]
        look: dict[str, Any] = {"color": COLOURS[i % len(COLOURS)], "marker": MARKERS[i % len(MARKERS)]}
        (lines[name],) = axes.plot(powers, [100 * run.held for run in ordered], ms=5, lw=1.2, **look)
    lines["the promise"] = axes.axhline(100 * results.scenario.hold_share, color="black", lw=1, ls=(0, (5, 2)))
    axes.set_xlim(left=0)
    return with_legend(axes, lines)


def _sleep(results: WatchTables, name: str) -> Figure:
    run = results.nearest_run(name)
    depths = -distances_beyond(results.edges, run.positions)
    bearings = np.arctan2(*(run.positions - run.positions.mean(0)).T)
    order = np.lexsort((bearings, depths.round()))
    minutes = len(run.modes) * results.scenario.step_time / 60
    strip, axes = Figure(SIZE).subplots(2, sharex=True, height_ratios=(1, 16), gridspec_kw={"hspace": 0.06})
    for own, values, colours in ((strip, run.holding[None], HOLDING), (axes, run.modes.T[order], MODES)):
        shades = ListedColormap(["white", *colours.values()])
        own.imshow(values, shades, vmin=0, vmax=2, aspect="auto", interpolation="none", extent=(0, minutes, 0, 1))
        own.set_yticks([])
        own.spines[:].set_color(MUTED)
    strip.tick_params(bottom=False)
    strip.set_title(short_name(name), loc="left", size=11, parse_math=False)
    axes.set(xlabel="Minutes", ylabel="Nodes, with the outermost on top")
    return with_legend(axes, {label: Patch(color=colour) for label, colour in (MODES | HOLDING).items()})


def _drain(results: WatchTables, name: str) -> Figure:
    run = results.nearest_run(name)
    seconds = results.scenario.n_steps * results.scenario.step_time
    powers = run.spent[0] / seconds if results.scenario.layout == "random" else results.node_power(name)
    figure = Figure(SIZE, layout="constrained")
    axes = figure.add_subplot()
    draw_field(axes, results.edges, run.positions.mean(0), margin=np.ptp(run.positions, axis=0).max() / 20)
    size = min(8000 / len(powers), 110)
    east, north = run.positions.T
    dots = axes.scatter(east, north, size, 1000 * powers, cmap="YlOrRd", vmin=0, ec=MUTED, lw=0.4)
    figure.colorbar(dots, label="Mean power (mW)", shrink=0.8)
    busiest = int(powers.argmax())
    axes.plot(*run.positions[busiest], "o", ms=np.sqrt(size) + 6, mfc="none", mec="black", mew=1.2)
    label = short_name(results.node_names[busiest] if results.node_names else f"node {busiest}")
    axes.set_title(f"{short_name(name)}: {label} drains first", loc="left", size=11, parse_math=False)
    return figure
