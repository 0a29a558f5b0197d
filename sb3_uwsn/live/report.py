"""What a replay saved and lost, in sentences and as a page that needs nothing else."""

import base64
import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from sb3_uwsn.evaluation.export import number
from sb3_uwsn.evaluation.figures import COLOURS, encode
from sb3_uwsn.evaluation.pages import render_page
from sb3_uwsn.live.replay import Replay

MOST_POINTS = 20_000
MOST_LABELS = 20
MOST_NODE_ROWS = 200
SUSPECT_SIGMA = 15.0
"""Degrees. Working sensors fit one target's track better than this."""


def summary(replay: Replay, truth: np.ndarray | None, name: str) -> list[str]:
    """The result, and what the reader must know to judge it."""
    scores = replay.scores(truth)
    own = scores.loc["scheduled"]
    every = scores.loc["everyone"]
    saved = 100 * (1 - own["energy"] / every["energy"]) if every["energy"] else 0.0
    lines = [
        f"{name} spends {abs(saved):.1f}% {'less' if saved >= 0 else 'more'} energy than waking every node: "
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
    if every["bearing_sigma"] > SUSPECT_SIGMA:
        lines.append(
            "Even with every node the bearings fit badly, so do not trust this track. Check the log's unit and "
            "convention, the layout's orientation, and the scenario's target; for several sources use --separate."
        )
    logged = np.isfinite(replay.log.bearings).sum()
    if unused := logged - replay.everyone.steps["n_bearings"].sum():
        lines.append(
            f"{unused:,} of {logged:,} bearings were out of reach even with every node awake: their nodes were below "
            "the sensor's thresholds, beyond modem.range from the head, or out of energy."
        )
    if own["n_spent"] or every["n_spent"]:
        lines.append(
            f"{own['n_spent']:.0f} nodes ran out of energy (every node: {every['n_spent']:.0f}), which distorts the "
            "comparison; check battery.capacity."
        )
    if replay.scenario.tracker == "plain":
        lines.append("The scenario names the plain tracker, which neither rejects outliers nor calibrates compasses.")
    if replay.log.levels is None:
        lines.append("The log has no levels, so a node is taken to hear the target wherever it has a bearing.")
    if replay.log.times is None:
        lines.append(
            f"The log has no times, so each row is its own fix, {replay.scenario.step_time:g} s after the last."
        )
    return lines


def page(replay: Replay, truth: np.ndarray | None, name: str) -> str:
    """The report as HTML."""
    return render_page(
        __package__,
        "track.html",
        name=name,
        replay=replay,
        summary=summary(replay, truth, name),
        scores=replay.scores(truth).set_axis([name, "Every node"]),
        against="truth" if truth is not None else "every node",
        nodes=_node_table(replay).head(MOST_NODE_ROWS),
        picture=base64.b64encode(encode(_map(replay, truth), "png")).decode(),
    )


def _node_table(replay: Replay) -> pd.DataFrame:
    """The nodes that have a bearing, the least healthy first. Their faults are judged from all bearings."""
    known = replay.everyone.last
    columns = {
        "name": replay.layout.names,
        "bearings": np.isfinite(replay.log.bearings).sum(0),
        "wakes": replay.scheduled.wakes,
        "energy": replay.scenario.battery.capacity - replay.scheduled.last.batteries,
        "health": known.health,
        "bias": np.degrees(known.biases),
    }
    return pd.DataFrame(columns).query("bearings > 0").sort_values("health", kind="stable")


def _map(replay: Replay, truth: np.ndarray | None) -> Figure:
    figure = Figure((8, 6), layout="constrained")
    axes = figure.subplots()
    nodes = replay.layout.positions[:, :2]
    unit, metres = ("km", 1000) if np.ptp(nodes, axis=0).max() > 5000 else ("m", 1)
    shown = slice(None, None, math.ceil(len(replay.scored) / MOST_POINTS))
    dots: dict[str, Any] = {"ls": "", "marker": ".", "ms": 3, "alpha": 0.4, "mew": 0}
    for positions, label, colour, dashes in (
        (replay.everyone.positions, "every node", COLOURS[1], "--"),
        (replay.scheduled.positions, "scheduled", COLOURS[0], "-"),
        (truth, "truth", "black", ":"),
    ):
        if positions is not None:
            places = np.where(replay.scored[:, None], positions, np.nan)[shown] / metres
            style = dots if replay.separate else {"ls": dashes, "marker": ".", "ms": 2}
            axes.plot(*places.T, color=colour, label=label, **style)
    axes.plot(*(nodes / metres).T, "^", color="black", mfc="white", label="nodes")
    if len(nodes) <= MOST_LABELS:
        for name, place in zip(replay.layout.names, nodes / metres, strict=True):
            axes.annotate(name[:16], place, (5, 4), textcoords="offset points", fontsize=8, parse_math=False)
    axes.set(xlabel=f"East ({unit})", ylabel=f"North ({unit})")
    axes.set_aspect("equal", "datalim")
    legend = figure.legend(loc="outside upper center", ncols=4, frameon=False)
    for handle in legend.get_lines():
        handle.set(alpha=1, markersize=8)
    return figure
