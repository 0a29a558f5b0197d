"""Our versions of the paper's Figs. 3, 4 and 5."""

from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from sb3_uwsn.evaluation import Results
from sb3_uwsn.evaluation.figures import encode
from sb3_uwsn.files import atomic_write
from sb3_uwsn.schedulers.adapters import as_scheduler

STYLES: dict[str, dict[str, Any]] = {
    "printed": {"label": "D3QN-PER as printed", "color": "#D55E00"},
    "ours": {"label": "D3QN-PER, ours", "color": "#0072B2"},
    "dp": {"label": "DP", "color": "black", "linestyle": "--"},
    "ga": {"label": "GA", "color": "#009E73", "linestyle": ":"},
}
WINDOW = 10
"""Episodes in the moving mean of Fig. 4."""


def scene(model: str, seed: int) -> Figure:
    """Fig. 3: the field and one pass, as the model tracks it, with a close view beside it."""
    env = gym.make("UWSNTrackPaper-v0")
    scheduler = as_scheduler(model, env)
    observation, _ = env.reset(seed=seed)
    nodes = env.get_wrapper_attr("state").node_positions
    infos = []
    done = False
    while not done:
        action, _ = scheduler.predict(observation)
        observation, _, done, _, info = env.step(action)
        infos.append(info)
    truth, estimate = (np.array([info[key] for info in infos]) for key in ("true_position", "estimated_position"))
    woken = nodes[np.unique(np.concatenate([info["members"] for info in infos]))]

    figure = Figure(figsize=(9, 4.8), layout="constrained")
    field, close = figure.subplots(1, 2)
    for axes in (field, close):
        axes.scatter(*nodes[:, :2].T, 16, "0.65", label="Node")
        axes.scatter(*woken[:, :2].T, 28, "#0072B2", label="Woken in this pass")
        axes.plot(*truth.T, color="black", label="True track")
        axes.plot(*estimate.T, ".", markersize=4, color=STYLES["printed"]["color"], label="Estimate")
        axes.plot(*truth[0], "s", color="black", fillstyle="none", label="Start")
        axes.set(xlabel="East (m)", ylabel="North (m)", aspect="equal")
    east, north = truth.mean(axis=0)
    reach = 0.7 * np.ptp(truth, axis=0).max()  # the whole track, and a margin
    close.set(xlim=(east - reach, east + reach), ylim=(north - reach, north + reach))
    field.indicate_inset_zoom(close)
    figure.legend(*close.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    return figure


def training(curves: pd.DataFrame, dp_return: float) -> Figure:
    """Fig. 4: the printed recipe's return in each training episode."""
    returns = pd.DataFrame({seed: table["return"].to_numpy() for seed, table in curves.groupby("seed")})
    returns.index += 1
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.plot(returns.iloc[:, 0], color="0.75", linewidth=0.8, label="Each episode of the first seed")
    smooth = returns.mean(axis=1).rolling(WINDOW, center=True, min_periods=1).mean()
    axes.plot(smooth, color=STYLES["printed"]["color"], label=f"Mean over the seeds and {WINDOW} episodes")
    axes.axhline(dp_return, color="black", linestyle="--", label="DP's mean")
    axes.set(xlabel="Training episode", ylabel="Return, eq. (10)")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def accuracy_and_energy(runs: Results, groups: dict[str, list[str]]) -> Figure:
    """Fig. 5: RMSE and the energy spent so far. A line is the mean of a group's runs, and a band spans them."""
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    accuracy, energy = figure.subplots(1, 2)
    for group, style in STYLES.items():
        tables = [runs.by_step.loc[name] for name in groups[group]]
        time = tables[0]["time"] + runs.scenario.step_time
        errors = [table["rmse"] for table in tables]
        spent = [table["energy"].cumsum() for table in tables]
        for axes, lines in ((accuracy, errors), (energy, spent)):
            axes.plot(time, np.mean(lines, 0), **style)
            axes.fill_between(time, np.min(lines, 0), np.max(lines, 0), color=style["color"], alpha=0.15, linewidth=0)
    accuracy.set(xlabel="Time (s)", ylabel="RMSE (m)", ylim=0)
    energy.set(xlabel="Time (s)", ylabel="Energy spent (J)", ylim=0)
    figure.legend(*accuracy.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return figure


def save(figure: Figure, path: Path) -> None:
    """Write an SVG file."""
    with atomic_write(path) as file:
        file.write(encode(figure, "svg"))
