"""Pictures of traffic: who is awake, what each hears, and the targets with their tracks."""

from collections import deque
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from sb3_uwsn.envs.field_drawing import LISTENING, draw_field
from sb3_uwsn.envs.rendering import BEARING, ESTIMATE, INK, MUTED, Renderer
from sb3_uwsn.envs.traffic.film import Film, frame, joined

SIZE = (6.4, 6.4)
TRAIL = 20
"""In steps."""


def _draw_trails(axes: Axes, seen: np.ndarray, number: int, **look: Any) -> np.ndarray:
    """Draw the recent way of each that is there in this step, and return their rows of this step."""
    now = seen[seen["step"] == number]
    recent = seen[(number - TRAIL < seen["step"]) & (seen["step"] <= number)]
    axes.add_collection(LineCollection([recent["position"][recent["identity"] == i] for i in now["identity"]], **look))
    return now


def draw_step(
    figure: Figure, edges: np.ndarray, nodes: np.ndarray, reach: float, film: Film, number: int, caption: str
) -> None:
    """One step of a film.

    :param nodes: (n_nodes, 2) their positions.
    :param reach: The sensing range, m.
    """
    figure.clear()
    axes = figure.add_axes((0.14, 0.16, 0.83, 0.75))
    draw_field(axes, edges, nodes.mean(0), reach / 2)
    heard = film.bearings[film.bearings["step"] == number]
    axes.plot(*nodes.T, "o", ms=4, mfc="white", mec=MUTED, mew=0.6, label="asleep")
    axes.plot(*nodes[heard["node"]].T, "o", ms=6, color=LISTENING, label="awake")
    rays = heard[np.isfinite(heard["azimuth"])]
    starts = nodes[rays["node"]]
    ends = starts + reach * np.column_stack([np.sin(rays["azimuth"]), np.cos(rays["azimuth"])])
    axes.add_collection(LineCollection(list(np.stack([starts, ends], 1)), color=BEARING, lw=0.7, label="bearing"))
    targets = _draw_trails(axes, film.targets, number, color=INK, lw=1.0)
    tracks = _draw_trails(axes, film.tracks, number, color=ESTIMATE, lw=1.0)
    axes.plot(*targets["position"].T, "o", color=INK, ms=6, label="target")
    axes.plot(*tracks["position"].T, "x", color=ESTIMATE, ms=9, mew=1.8, label="track")
    for identity, position in zip(tracks["identity"], tracks["position"], strict=True):
        axes.annotate(str(identity), tuple(position), (6, 6), textcoords="offset points", color=ESTIMATE, size=9)
    axes.set_title(caption, loc="left", size=10, color=INK, parse_math=False)
    figure.legend(loc="lower center", ncols=5, frameon=False, handletextpad=0.3, columnspacing=1.0)


class TrafficRenderer(Renderer):
    """Draws for traffic. It shows trails if it is shown every step."""

    size = SIZE

    def __init__(self, window: bool, fps: int) -> None:
        super().__init__(window, fps)
        self._frames: dict[int, tuple[tuple[int, int], deque[Film]]] = {}

    def _show(self, figure: Figure, simulator: Any, last_step: Any, index: int) -> None:
        scenario = simulator.scenario
        key, number = simulator.worlds.truth[["key", "tick"]][index].tolist()
        (last_key, last_number), frames = self._frames.get(index, ((key, -1), deque(maxlen=TRAIL)))
        if key != last_key or number < last_number:
            frames.clear()
        caption = f"Step {number} of {scenario.n_steps}"
        if last_step is not None:
            outcome = last_step.outcomes[index]
            caption += f":  {outcome['n_targets']} targets,  {outcome['n_tracks']} tracks,  {outcome['energy']:.3g} J"
            frames.extend([frame(last_step, index, number)] * ((key, number) != (last_key, last_number)))
        self._frames[index] = (key, number), frames
        nodes = simulator.state(index).node_positions[:, :2]
        draw_step(figure, simulator.site.edges, nodes, scenario.sensor.range, joined(frames), number, caption)
