"""Pictures of a network at work: the field, and a close-up of the target, whose error is too small to see there."""

import math
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon, Rectangle
from matplotlib.text import Annotation
from matplotlib.ticker import PercentFormatter

from sb3_uwsn.envs.simulator import Simulator, Step
from sb3_uwsn.network.memory import NOBODY

WIDE = (9.6, 5.6)
TALL = (4.8, 10.4)
"""The sizes of a scene in inches, with its panels side by side or one above the other."""

MAX_TRAIL = 300
MAX_NAMES = 30
MAX_TRAFFIC = 20_000
SIGMAS_95 = math.sqrt(-2 * math.log(0.05))

INK = "#14212b"
MUTED = "#5c6b77"
WATER = "#f0f6fa"
BEARING = "#d98200"
ESTIMATE = "#c2185b"
BATTERY = LinearSegmentedColormap.from_list("battery", ["#ffffff", "#a9d3e6", "#1b6ca8"])


class Frame(NamedTuple):
    """One moment of an episode. Positions are east and north, in m."""

    caption: str
    nodes: np.ndarray  # (n_nodes, 2)
    charge: np.ndarray  # (n_nodes,) as a share of the capacity
    candidates: np.ndarray  # node indices
    head: int
    members: np.ndarray
    azimuths: np.ndarray  # of the members, NaN where no report came
    truths: np.ndarray  # (steps, 2) so far in this pass
    estimates: np.ndarray
    covariance: np.ndarray  # (2, 2)


class Camera:
    """Takes frames of one copy. It remembers the pass so far, if it is shown every step."""

    def __init__(self, index: int = 0) -> None:
        self._index = index
        self._step: Step | None = None
        self._frame: Frame | None = None
        self._moment = (0, -1)
        self._upcoming = np.zeros(0, int)
        self._upcoming_nodes = np.zeros((0, 2))

    def take(self, simulator: Simulator, step: Step | None) -> Frame:
        """The step that was just made or, with none, the choice that lies ahead."""
        if step is not None and step is self._step and self._frame is not None:
            return self._frame
        scenario = simulator.scenario
        state = simulator.state(self._index)
        world = simulator.worlds.truth[self._index]
        moment = int(world["key"]), int(world["tick"])
        follows = moment == (self._moment[0], self._moment[1] + 1)
        nodes = state.node_positions[:, :2]
        charge = state.batteries / scenario.battery.capacity
        if step is None:
            head = NOBODY if state.head is None else state.head
            nobody = np.zeros(0, int)
            track = np.array([[world["east"], world["north"]]]), state.estimate[None, :2], state.covariance[:2, :2]
            frame = Frame(
                f"Before step {state.step + 1}", nodes, charge, state.candidates, head, nobody, nobody, *track
            )
        else:
            outcome = step.outcomes[self._index]
            members = step.members[self._index, : outcome["n_members"]]
            truths = outcome["true_position"][None, :2]
            estimates = outcome["estimated_position"][None, :2]
            if follows and outcome["step"] > 0 and self._frame is not None and self._step is not None:
                truths = np.vstack([self._frame.truths[1 - MAX_TRAIL :], truths])
                estimates = np.vstack([self._frame.estimates[1 - MAX_TRAIL :], estimates])
            error = np.linalg.norm(outcome["true_position"] - outcome["estimated_position"])
            caption = f"Pass {outcome['pass_index'] + 1}, step" if scenario.n_passes > 1 else "Step"
            caption += (
                f" {outcome['step'] + 1} of {scenario.n_steps}:  error {error:,.1f} m,  {outcome['energy']:.3g} J"
            )
            cluster = self._upcoming if follows else members["node"], int(outcome["head"]), members["node"]
            track = truths, estimates, outcome["position_covariance"][:2, :2]
            listening_from = self._upcoming_nodes if follows else nodes  # a current has moved them since
            frame = Frame(caption, listening_from, charge, *cluster, members["azimuth"], *track)
        self._step = step
        self._frame = frame
        self._moment = moment
        self._upcoming = state.candidates
        self._upcoming_nodes = nodes
        return frame


class _Panel:
    """A square view with a scale bar, and what both views show: bearings, tracks and the ellipse."""

    def __init__(self, axes: Axes, close: bool) -> None:
        self.axes = axes
        self._overshoot = 2.0 if close else 0.12
        axes.set(xticks=[], yticks=[], facecolor=WATER, aspect="equal", autoscale_on=False)
        axes.spines[:].set_color("#b9c6d0")
        self.bearings = LineCollection([], colors=BEARING, linewidths=1.4 if close else 1.1, zorder=2)
        self.ellipse = Polygon(np.zeros((3, 2)), fc=(ESTIMATE, 0.13), ec=ESTIMATE, lw=1.2, zorder=5)
        axes.add_collection(self.bearings, autolim=False)
        axes.add_artist(self.ellipse)
        dots: dict[str, Any] = {"marker": "." if close else "", "ms": 5, "zorder": 6}
        (self.truths,) = axes.plot([], [], color=INK, lw=1.4, **dots)
        (self.estimates,) = axes.plot([], [], color=ESTIMATE, lw=1.1, ls=(0, (3, 2)), **dots)
        (self.truth,) = axes.plot([], [], "o", color=INK, mec="white", ms=9 if close else 5, zorder=7)
        (self.estimate,) = axes.plot([], [], "X", color=ESTIMATE, mec="white", ms=11, zorder=8, visible=close)
        (self._bar,) = axes.plot([], [], color=INK, lw=2, solid_capstyle="butt", transform=axes.transAxes, zorder=9)
        self._length = axes.text(0.03, 0.04, "", transform=axes.transAxes, color=INK, size=9, zorder=9)

    def show(self, frame: Frame, centre: np.ndarray, reach: float) -> None:
        self.axes.set(xlim=(centre[0] - reach, centre[0] + reach), ylim=(centre[1] - reach, centre[1] + reach))
        decade = 10 ** math.floor(math.log10(reach / 2))
        length = max(step * decade for step in (1, 2, 5) if step * decade <= reach / 2 * (1 + 1e-9))
        self._bar.set_data([0.03, 0.03 + length / (2 * reach)], [0.025, 0.025])
        self._length.set_text(f"{length / 1000:g} km" if length >= 1000 else f"{length:g} m")

        heard = np.isfinite(frame.azimuths)
        starts = frame.nodes[frame.members[heard]]
        azimuths = frame.azimuths[heard]
        lengths = 1.1 * np.linalg.norm(starts - frame.truths[-1], axis=1) + self._overshoot * reach
        ends = starts + lengths[:, None] * np.column_stack([np.sin(azimuths), np.cos(azimuths)])
        self.bearings.set_segments(list(np.stack([starts, ends], axis=1)))
        variances, directions = np.linalg.eigh(frame.covariance)
        turn = np.linspace(0, 2 * np.pi, 80)
        outline = np.column_stack([np.cos(turn), np.sin(turn)]) * SIGMAS_95 * np.sqrt(variances.clip(0))
        self.ellipse.set_xy(frame.estimates[-1] + outline @ directions.T)
        for trail, mark, track in (
            (self.truths, self.truth, frame.truths),
            (self.estimates, self.estimate, frame.estimates),
        ):
            trail.set_data(*track.T)
            mark.set_data(*track[-1:].T)


def pixels(figure: Figure) -> np.ndarray:
    """A figure's picture (height, width, 3) in uint8."""
    canvas = figure.canvas if isinstance(figure.canvas, FigureCanvasAgg) else FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()


class Scene:
    """The drawing of a simulator's frames on a figure of size ``WIDE`` or ``TALL``."""

    def __init__(self, figure: Figure, simulator: Simulator) -> None:
        self.figure = figure
        self._site = simulator.site
        self._nodes_move = simulator.scenario.sea.carries_nodes
        self._labels: list[Annotation] = []
        self._range = simulator.scenario.sensor.range
        self._spread = simulator.observer.scale.spread
        width, height = figure.get_size_inches()
        wide = width > height

        def box(left: float, top: float, across: float, down: float) -> tuple[float, float, float, float]:
            return left / width, 1 - (top + down) / height, across / width, down / height

        self._field = _Panel(figure.add_axes(box(0.15, 0.4, 4.5, 4.5)), close=False)
        self._close = _Panel(figure.add_axes(box(*((4.95, 0.4) if wide else (0.15, 5.25)), 4.5, 4.5)), close=True)
        self._close.axes.set_title("Close-up of the target", loc="left", size=11, color=MUTED)
        axes = self._field.axes
        self._caption = axes.set_title("", loc="left", size=11, color=INK)
        self._nodes = axes.scatter([], [], 30, [], cmap=BATTERY, vmin=0, vmax=1, ec=MUTED, lw=0.6, zorder=4)
        hollow: dict[str, Any] = {"ls": "", "mfc": "none", "zorder": 3}
        (self._candidates,) = axes.plot([], [], marker="o", ms=11, mec=MUTED, mew=0.9, **hollow)
        (self._members,) = axes.plot([], [], "o", ms=12.5, color=BEARING, zorder=3)
        (self._head,) = axes.plot([], [], marker="D", ms=14, mec=INK, mew=1.3, **hollow)
        self._window = Rectangle((0, 0), 0, 0, fill=False, ec=INK, lw=0.6, zorder=8)
        axes.add_artist(self._window)
        self._draw_site(axes)

        keys = {
            "candidate": self._candidates,
            "member": self._members,
            "head": self._head,
            "bearing": Line2D([], [], color=BEARING),
            "truth": Line2D([], [], color=INK, marker="o", mec="white"),
            "estimate, 95%": Line2D([], [], color=ESTIMATE, marker="X", ms=9, mec="white", ls=(0, (3, 2))),
        }
        spacing: dict[str, Any] = {"columnspacing": 1.1, "handletextpad": 0.3, "markerscale": 0.8, "handlelength": 1.7}
        place: dict[str, Any] = {
            "loc": "center left",
            "bbox_to_anchor": (0.05 / width, 0.33 / height),
            "ncols": 6 if wide else 3,
        }
        figure.legend(keys.values(), keys, frameon=False, fontsize=10 if wide else 8.5, **place, **spacing)
        bar = figure.add_axes(box(width - (1.7 if wide else 1.2), height - 0.36, 1.35 if wide else 0.85, 0.1))
        figure.colorbar(self._nodes, bar, orientation="horizontal", ticks=[0, 1], format=PercentFormatter(1))
        bar.tick_params(length=0, labelsize=8.5, colors=MUTED)
        bar.set_title("battery", size=9, pad=3)

    def show(self, frame: Frame) -> None:
        """Move everything to where the frame has it."""
        self._caption.set_text(frame.caption)
        self._nodes.set_offsets(frame.nodes)
        self._nodes.set_array(frame.charge)
        for label, position in zip(self._labels, frame.nodes, strict=False):
            label.xy = tuple(position)
        head = [] if frame.head == NOBODY else [frame.head]
        for marks, nodes in ((self._candidates, frame.candidates), (self._members, frame.members), (self._head, head)):
            marks.set_data(*frame.nodes[nodes].T)

        truth = frame.truths[-1]
        centre = self._site.centre
        if self._nodes_move:
            centre = (frame.nodes.min(0) + frame.nodes.max(0)) / 2
        reach = 1.05 * max(self._site.size.max() / 2, np.abs(np.vstack([frame.truths, frame.nodes]) - centre).max())
        if self._site.n_nodes > 500 and reach > 2 * self._range:  # too many nodes to tell apart: follow the target
            centre = np.round(truth / self._range) * self._range
            reach = 2 * self._range
        self._field.show(frame, centre, reach)
        needed = 1.1 * (np.abs(frame.estimates[-1] - truth) + SIGMAS_95 * np.sqrt(frame.covariance.diagonal())).max()
        usual = 9 * self._spread
        reach = usual * 2.0 ** math.ceil(math.log2(max(needed / usual, 1.0)))  # by doubling, so that it seldom moves
        self._close.show(frame, truth, reach)
        self._window.set_bounds(truth[0] - reach, truth[1] - reach, 2 * reach, 2 * reach)

    def pixels(self) -> np.ndarray:
        """The picture (height, width, 3) in uint8."""
        return pixels(self.figure)

    def _draw_site(self, axes: Axes) -> None:
        """What a user's files add: the real traffic, and the nodes' names."""
        site = self._site
        samples = self._site.passes.samples
        if len(samples):
            traffic = samples[:: math.ceil(len(samples) / MAX_TRAFFIC), :2].T
            axes.plot(*traffic, ".", ms=1.6, mew=0, color="#9aabb8", zorder=1, rasterized=True)
        if site.names is not None and site.positions is not None and site.n_nodes <= MAX_NAMES:
            style: dict[str, Any] = {"textcoords": "offset points", "size": 8, "color": MUTED, "parse_math": False}
            for name, position in zip(site.names, site.positions, strict=True):
                self._labels.append(axes.annotate(f"{name!s:.16}", tuple(position[:2]), (8, 6), clip_on=True, **style))


class Renderer:
    """Draws for an environment.

    :param window: Whether to show each picture in a window, or to return it. With no display nothing is shown.
    :param fps: The window's pace.
    """

    size = WIDE

    def __init__(self, window: bool, fps: int) -> None:
        self._window = window
        self._fps = fps
        self._figure: Figure | None = None
        self._scene: Scene | None = None
        self._cameras: dict[int, Camera] = {}

    def draw(self, simulator: Simulator, last_step: Step | None, index: int = 0) -> np.ndarray | None:
        """The picture (height, width, 3) of one copy, or None if it goes to the window."""
        self._figure = figure = self._figure or self._new_figure()
        self._show(figure, simulator, last_step, index)
        if not self._window:
            return pixels(figure)
        from matplotlib import pyplot

        if figure.canvas.required_interactive_framework and pyplot.fignum_exists(figure.number):
            figure.canvas.draw_idle()
            figure.canvas.start_event_loop(1 / self._fps)
        return None

    def close(self) -> None:
        """Close the window, if there is one."""
        if self._window and self._figure is not None:
            from matplotlib import pyplot

            pyplot.close(self._figure)
        self._figure = self._scene = None

    def _show(self, figure: Figure, simulator: Simulator, last_step: Step | None, index: int) -> None:
        self._scene = self._scene or Scene(figure, simulator)
        self._scene.show(self._cameras.setdefault(index, Camera(index)).take(simulator, last_step))

    def _new_figure(self) -> Figure:
        if not self._window:
            return Figure(self.size, dpi=100)
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=self.size, dpi=100)
        if figure.canvas.required_interactive_framework:
            figure.show()
        return figure
