"""What goes wrong with the bearings of a log, and how freely its target moves."""

import math
from dataclasses import dataclass

import numpy as np

from sb3_uwsn.physics.acoustics import NEPERS_PER_DB


@dataclass(frozen=True)
class Noise:
    """A bearing is the true one, plus its compass's bias, a persistent error and scatter; or else it is an outlier."""

    scatter_factors: np.ndarray
    """(n_nodes,) each node's variance from one bearing to the next, over that of the scenario's sensor."""
    level_slope: float
    """That variance falls by this many dB for each dB by which a call is louder than usual at its node."""
    persistent_sd: float
    """rad."""
    persistent_time: float
    """The correlation time of the persistent errors, s."""
    drift_sd: float
    """How far a sensor strays from its node's known position, m. Across the line of sight that is one more error which
    persists, and it is taken to last as long. Zero if the scenario has no ``faults.drift_radius``."""
    compass_sd: float
    """How widely the compasses' biases are spread, rad."""
    outlier_share: float
    """Of all bearings."""
    process_noise: float | None
    """As ``target.process_noise``, m²/s³. None with a motion model of the user's, which is taken as it is."""

    def scatter_variances(self, bearings: np.ndarray) -> np.ndarray:
        """The variance of the direction of each ``BEARING`` record, rad²."""
        with_level = np.exp(-NEPERS_PER_DB * self.level_slope * bearings["loudness"])
        return bearings["variance"] * self.scatter_factors[bearings["node"]] * with_level


def normal_density(residuals: np.ndarray, variances: np.ndarray | float) -> np.ndarray:
    """That of a normal law with a mean of zero."""
    return np.exp(-(residuals**2) / (2 * variances)) / np.sqrt(math.tau * variances)
