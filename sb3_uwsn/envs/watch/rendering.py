"""Pictures of the watch: who listens, who reports, and where the target and its track are."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from sb3_uwsn.envs.field_drawing import LISTENING, draw_field
from sb3_uwsn.envs.rendering import BEARING, ESTIMATE, INK, MUTED, Renderer


class WatchRenderer(Renderer):
    """Draws for the watch."""

    size = (6.4, 6.4)

    def _show(self, figure: Figure, simulator: Any, last_step: Any, index: int) -> None:
        scenario = simulator.scenario
        state = simulator.state(index)
        figure.clear()
        axes = figure.add_axes((0.13, 0.16, 0.84, 0.78))
        places = state.node_positions[:, :2]
        draw_field(axes, simulator.site.edges, places.mean(0), scenario.sensor.range)
        axes.plot(*places[~state.awake].T, "o", ms=4, mfc="white", mec=MUTED, mew=0.6, label="asleep")
        axes.plot(*places[state.awake].T, "o", ms=7, color=LISTENING, label="listening")
        axes.plot(*places[state.reported].T, "o", ms=13, mfc="none", mec=BEARING, mew=2, label="reporting")
        truth = estimate = np.full(2, np.nan)
        caption = f"Step {simulator.worlds.truth['tick'][index]} of {scenario.n_steps}"
        if last_step is not None:
            outcome = last_step.outcomes[index]
            truth, estimate = outcome["true_position"][:2], outcome["estimated_position"][:2]
            caption += f":  {outcome['energy'] / scenario.step_time:.3g} W"
            caption += (",  held" if outcome["held"] else ",  not held") * bool(outcome["target_present"])
        if np.isfinite(truth).all():
            axes.add_artist(Circle(tuple(truth), scenario.sensor.range, fill=False, ec=INK, lw=0.5))
        axes.plot(*truth, "o", color=INK, ms=6, label="target")
        axes.plot(*estimate, "x", color=ESTIMATE, ms=9, mew=2, label="track")
        axes.set_title(caption, loc="left", size=11, color=INK)
        figure.legend(loc="lower center", ncols=5, frameon=False, handletextpad=0.1, columnspacing=1.0)
