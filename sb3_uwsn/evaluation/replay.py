"""Pictures of an episode, replayed from its seed and its choices."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from sb3_uwsn.envs.core import METADATA
from sb3_uwsn.envs.rendering import WIDE, Camera, Frame, Scene
from sb3_uwsn.envs.simulator import Simulator
from sb3_uwsn.envs.user_parts import NO_PARTS, UserParts
from sb3_uwsn.errors import InputError
from sb3_uwsn.files import atomic_write
from sb3_uwsn.scenario.settings import Scenario


def _frames(simulator: Simulator, seed: int, choices: np.ndarray) -> Iterator[Frame]:
    camera = Camera()
    simulator.seed([seed])
    simulator.reset()
    camera.take(simulator, None)
    for chosen in choices:
        yield camera.take(simulator, simulator.step(np.array([chosen])))


def scene_figure(
    scenario: Scenario, seed: int, choices: np.ndarray, size: tuple[float, float] = WIDE, parts: UserParts = NO_PARTS
) -> Figure:
    """The last step of the first pass that ``choices`` reach."""
    simulator = parts.simulator(scenario)
    scene = Scene(Figure(size), simulator)
    scene.show(deque(_frames(simulator, seed, choices[: scenario.n_steps]), maxlen=1).pop())
    return scene.figure


def save_animation(
    scenario: Scenario, seed: int, choices: np.ndarray, path: str | Path, parts: UserParts = NO_PARTS
) -> None:
    """Write a GIF with a picture for each step."""

    def pictures() -> Iterator[np.ndarray]:
        simulator = parts.simulator(scenario)
        scene = Scene(Figure(WIDE, dpi=100), simulator)
        for frame in _frames(simulator, seed, choices):
            scene.show(frame)
            yield scene.pixels()

    write_gif(pictures(), path)


def write_gif(frames: Iterator[np.ndarray], path: str | Path) -> None:
    """Write pictures (height, width, 3), which are drawn only once the name is known to be good."""
    if Path(path).suffix.lower() != ".gif":
        raise InputError(f"an animation is a GIF, so its name should end in .gif; got {path}")
    pictures: list[Image.Image] = []
    for pixels in frames:
        palette = pictures[0] if pictures else None  # the first picture's legend holds every colour
        pictures.append(Image.fromarray(pixels).quantize(palette=palette, dither=Image.Dither.NONE))
    with atomic_write(path) as file:
        pictures[0].save(
            file, "GIF", save_all=True, append_images=pictures[1:], duration=1000 / METADATA["render_fps"], loop=0
        )
