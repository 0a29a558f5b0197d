"""An outside report of a target, as a user gives it to a live tracker."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sb3_uwsn.errors import InputError
from sb3_uwsn.scenario.settings import Scenario


class Cue(NamedTuple):
    """In m and m/s."""

    position: tuple[float, float, float]
    velocity: tuple[float, float]
    covariance: np.ndarray | None  # (4, 4) of east, north and their rates


def read_cue(scenario: Scenario, position: ArrayLike, velocity: ArrayLike | None, covariance: ArrayLike | None) -> Cue:
    """The checked values. A depth that is not given is the scenario's, and a velocity zero."""
    east, north, depth = np.append(_finite(position, "position", (2,), (3,)), scenario.target.depth)[:3].tolist()
    vx, vy = _finite((0, 0) if velocity is None else velocity, "velocity", (2,)).tolist()
    matrix = None if covariance is None else _finite(covariance, "covariance", (4, 4))
    if matrix is not None and not (np.allclose(matrix, matrix.T) and np.linalg.eigvalsh(matrix)[0] > 0):
        raise InputError("covariance: expected a symmetric, positive definite matrix")
    return Cue((east, north, depth), (vx, vy), matrix)


def _finite(values: ArrayLike, what: str, *shapes: tuple[int, ...]) -> np.ndarray:
    array = np.array(values, float)
    if array.shape not in shapes or not np.isfinite(array).all():
        raise InputError(
            f"{what}: expected finite numbers of shape {' or '.join(map(str, shapes))}, got {values!r:.60}"
        )
    return array
