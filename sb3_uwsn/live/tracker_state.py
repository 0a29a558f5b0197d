"""What a live tracker answers with."""

from typing import Any

import numpy as np

from sb3_uwsn.live import kernels
from sb3_uwsn.network.memory import Networks
from sb3_uwsn.network.state import NetworkState


def has_reported(candidates: np.ndarray) -> Any:
    """Whether each candidate's report has arrived."""
    return np.isfinite(candidates["azimuth"]) | np.isfinite(candidates["reading"])


class TrackerState(NetworkState):
    """A :class:`~sb3_uwsn.NetworkState` after the step's bearings have been fused. Later steps do not change it.

    :param networks: A batch of one, whose candidates hold the reports. It is left as it is.
    """

    mock_distance: float
    """The Mahalanobis distance between the step's bearings and those that the estimate would give."""

    def __init__(self, networks: Networks) -> None:
        super().__init__(networks)
        self.__dict__["mock_distance"] = kernels.fuse(self.arrays)

    @property
    def tracking(self) -> bool:
        """False until a track has started, and once it is lost. The estimate then means little."""
        return bool(self.arrays.status["tracking"][0])

    @property
    def energy(self) -> float:
        """What all nodes have spent since deployment, idling included, J."""
        return float(self.arrays.status["total_spent"][0])

    @property
    def reported(self) -> np.ndarray:
        """The nodes whose reports have arrived in this step."""
        return self.candidates[self._listed(has_reported(self.arrays.candidates))]

    @property
    def rejected(self) -> np.ndarray:
        """Those of them whose bearings the calibrating tracker left out."""
        return self.candidates[self._listed(self.arrays.candidates["rejected"])]
