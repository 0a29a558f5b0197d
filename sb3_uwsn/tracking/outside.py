"""What a tracker of your own must offer, and what it is given."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike


class Report(NamedTuple):
    """What one woken node has measured. NaN stands for what it has not."""

    node: int
    position: np.ndarray
    """The node's charted east, north and depth, m."""
    bearing: float
    """rad, clockwise from north."""
    bearing_variance: float
    """rad², as the network expects it from the levels and the predicted position."""
    elevation: float
    """rad, upward. Only a 3-D scenario has it."""
    direction_variance: float
    """Of the direction across the line of sight, and so of the elevation, rad²."""
    reading: float
    """The further measurement of a sensor of your own."""
    reading_variance: float


class OutsideTracker(Protocol):
    """Any object with these methods can be given as ``tracker=``. Each copy of an environment gets a deep copy of it.

    A state is the position and then the velocity: east, north, and their rates, or in 3-D east, north, depth, and their
    rates, in m and m/s. If the object has a method ``seed(seed)``, that is called before each episode.
    """

    def start(self, mean: np.ndarray, covariance: np.ndarray) -> None:
        """Begin a track with this prior: at the start of a pass, or once its spread exceeds the sensing range."""

    def update(self, reports: list[Report]) -> tuple[ArrayLike, ArrayLike]:
        """Take in one step's reports, of which there may be none. Return the state's mean and covariance."""

    def predict(self, dt: float) -> tuple[ArrayLike, ArrayLike]:
        """Move the track on by ``dt`` seconds. Return the state's mean and covariance."""
