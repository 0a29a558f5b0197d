"""The map on which the watch and traffic are drawn."""

import numpy as np
from matplotlib.axes import Axes

from sb3_uwsn.envs.rendering import MUTED, WATER
from sb3_uwsn.scenario.outline import corners

LISTENING = "#1b6ca8"


def draw_field(axes: Axes, edges: np.ndarray, inside: np.ndarray, margin: float) -> None:
    """The outline of a field, given a point inside it, with a margin in m around it."""
    outline = corners(edges, inside)
    axes.fill(*outline.T, fc=WATER, ec=MUTED, lw=0.8, ls=(0, (4, 3)), zorder=0)
    (west, south), (east, north) = outline.min(0) - margin, outline.max(0) + margin
    axes.set(xlim=(west, east), ylim=(south, north), aspect="equal", xlabel="East (m)", ylabel="North (m)")
    axes.spines[["top", "right"]].set_visible(False)
