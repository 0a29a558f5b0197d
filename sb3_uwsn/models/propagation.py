"""How much of a target's sound is lost on the way to a node."""

import math
from typing import Any, NamedTuple

import numpy as np

from sb3_uwsn.jit import inner
from sb3_uwsn.physics.acoustics import transmission_loss
from sb3_uwsn.physics.geometry import Line


class Spreading(NamedTuple):
    """``10 k log10(r) + alpha r``, with ``r`` the slant range in m."""

    spreading: float = 1.5
    """``k``: 1 is cylindrical, and 2 spherical."""
    absorption: float = 0.0
    """``alpha``, dB/m."""

    def loss(self, line: Line) -> float:
        """The transmission loss in dB, from 1 m."""
        return transmission_loss(line.slant, self.spreading, self.absorption)


class Transition(NamedTuple):
    """Spherical spreading out to the range at which sound has met the surface and the seabed, and weaker beyond."""

    transition_range: float
    """m."""
    spreading: float = 1.5
    """Beyond that range."""
    absorption: float = 0.0
    """dB/m."""

    def loss(self, line: Line) -> float:
        """The transmission loss in dB, from 1 m."""
        near = transmission_loss(min(line.slant, self.transition_range), 2 - self.spreading, 0.0)
        return near + transmission_loss(line.slant, self.spreading, self.absorption)

    def check(self) -> str | None:
        """What is wrong with the parameters, if anything."""
        return None if self.transition_range >= 1 else "transition_range should be at least 1 m"


class LossTable(NamedTuple):
    """The loss from one source depth over horizontal range and the node's depth, as Bellhop or ``pyram`` give it.

    It is interpolated linearly in dB, and held at the shallowest and the deepest row. Outside its ranges it goes on by
    spherical spreading, so a target is never heard from afar as if it were at the table's edge.
    """

    ranges: np.ndarray
    """(n,) rising, m."""
    depths: np.ndarray
    """(m,) rising, m."""
    losses: np.ndarray
    """(m, n) dB."""

    @classmethod
    def read(cls, source: Any, **options: Any) -> "LossTable":
        """The table in the results of ``pyram``, a file or a DataFrame.

        A file or a DataFrame is a grid with depths down and ranges across, in metres, or has the columns range, depth
        and loss, which take the options of any table. Complex numbers are pressures, as Bellhop gives them.
        """
        from sb3_uwsn.readers.losses import read_losses  # pandas is slow to import

        return cls(*read_losses(source, **options))

    def loss(self, line: Line) -> float:
        """The transmission loss in dB, from 1 m."""
        column, right = _between(self.ranges, line.flat)
        row, lower = _between(self.depths, line.node_depth)
        next_column = min(column + 1, len(self.ranges) - 1)
        next_row = min(row + 1, len(self.depths) - 1)
        above = (1 - right) * self.losses[row, column] + right * self.losses[row, next_column]
        below = (1 - right) * self.losses[next_row, column] + right * self.losses[next_row, next_column]
        loss = (1 - lower) * above + lower * below
        edge = min(max(line.flat, self.ranges[0]), self.ranges[-1])
        if edge != line.flat:
            loss += 20 * math.log10(max(line.slant, 1.0) / max(math.hypot(edge, line.down), 1.0))
        return loss

    def check(self) -> str | None:
        """What is wrong with the table, if anything."""
        if np.ndim(self.ranges) != 1 or np.ndim(self.depths) != 1 or len(self.ranges) < 2 or not len(self.depths):
            return "it needs a list of two ranges or more, and a list of depths"
        if (shape := np.shape(self.losses)) != (len(self.depths), len(self.ranges)):
            return f"losses should have a row for each depth and a column for each range, but has the shape {shape}"
        if (np.diff(self.ranges) <= 0).any() or (np.diff(self.depths) <= 0).any():
            return "ranges and depths should rise"
        if np.median(self.losses) <= 0:
            return "losses should be positive dB, as -20 log10 |p|"
        return None


@inner
def _between(grid: np.ndarray, value: float) -> tuple[int, float]:
    """The last point of a grid that is not above a value, and how far the value lies towards the next, from 0 to 1."""
    low = 0
    high = len(grid) - 1
    if value <= grid[low] or value >= grid[high]:
        return (low if value <= grid[low] else high), 0.0
    while high - low > 1:
        middle = (low + high) // 2
        if grid[middle] <= value:
            low = middle
        else:
            high = middle
    return low, (value - grid[low]) / (grid[high] - grid[low])
