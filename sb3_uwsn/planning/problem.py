"""The problem that one step poses to a scheduler: what each candidate would add to the track, and at what cost."""

import numpy as np

from sb3_uwsn.network.memory import NOBODY, Networks
from sb3_uwsn.network.state import NetworkState
from sb3_uwsn.physics.symmetric import UNPACKED
from sb3_uwsn.planning.posing import CANDIDATE_DETAILS, STEP_DETAILS, Details, Terms, pose_details, pose_terms


class Problem:
    """One step's choice in each network of a batch, in SI units and float64. It holds nothing of the truth.

    A network lists its candidates in its first places, the loudest first. The other places are empty, and hold zeros.
    What depends on the target has an axis of tracks, of which a network holds one. Fields are worked out when they are
    first read, so read them before the networks move on.

    :param networks: The batch.
    :param dimensions: Those of its scenario.
    """

    dimensions: int
    """2 or 3: east, north and depth."""
    n_places: int
    """The length of a full candidate list."""
    n_available: np.ndarray
    """(batch,) how many places hold a candidate."""

    _terms: Terms | None = None
    _details: Details | None = None

    def __init__(self, networks: Networks, dimensions: int) -> None:
        self._networks = networks
        self.dimensions = dimensions
        self.n_places = networks.candidates.shape[1]
        self.n_available = networks.status["n_candidates"].copy()

    def __len__(self) -> int:
        return len(self.n_available)

    @property
    def available(self) -> np.ndarray:
        """(batch, places) which places hold a candidate."""
        return np.arange(self.n_places) < self.n_available[:, None]

    @property
    def nodes(self) -> np.ndarray:
        """(batch, places) the index of the node in each place, and -1 in an empty one."""
        return np.where(self.available, self.networks.candidates["node"], NOBODY)

    @property
    def priors(self) -> np.ndarray:
        """(batch, tracks, dimensions, dimensions) the covariance of the predicted position, m²."""
        return self._unpacked(self._field(self.details.steps, "prior"))[:, None]

    @property
    def information(self) -> np.ndarray:
        """(batch, tracks, places, dimensions, dimensions) the Fisher information that a report adds, 1/m²."""
        return self._unpacked(self.terms.information)[:, None]

    @property
    def ranges(self) -> np.ndarray:
        """(batch, tracks, places) the slant range to the predicted position, m."""
        return self._field(self.details.candidates, "range")[:, None]

    @property
    def closing_speeds(self) -> np.ndarray:
        """(batch, tracks, places) how fast the target's horizontal motion shortens that range, m/s."""
        return self._field(self.details.candidates, "closing_speed")[:, None]

    @property
    def costs(self) -> np.ndarray:
        """(batch, places) what waking a candidate costs it and the head together, J."""
        return self.terms.costs

    @property
    def own_costs(self) -> np.ndarray:
        """(batch, places) the candidate's part of that, J."""
        return self._field(self.details.candidates, "own_cost")

    @property
    def head_costs(self) -> np.ndarray:
        """(batch, places) the head's part of that, J."""
        return self._field(self.details.candidates, "head_cost")

    @property
    def batteries(self) -> np.ndarray:
        """(batch, places) the energy that a candidate has left, J."""
        return self._field(self.details.candidates, "battery")

    @property
    def head_batteries(self) -> np.ndarray:
        """(batch,) the energy that the head has left, J."""
        return self._field(self.details.steps, "head_battery")

    @property
    def mean_batteries(self) -> np.ndarray:
        """(batch,) the energy left, on average over all nodes, J."""
        return self._field(self.details.steps, "mean_battery")

    @property
    def health(self) -> np.ndarray:
        """(batch, places) from 1 down to 0, as a node's bearings stand further off the mock data."""
        return self._field(self.details.candidates, "health")

    @property
    def bearing_variances(self) -> np.ndarray:
        """(batch, places) of the noise in a candidate's bearing, rad²."""
        return self._field(self.details.candidates, "bearing_variance")

    @property
    def bias_variances(self) -> np.ndarray:
        """(batch, places) of its compass bias, rad². They are zero with the plain tracker."""
        return self._field(self.details.candidates, "bias_variance")

    @property
    def bias_shares(self) -> np.ndarray:
        """(batch, places) the bias variance over the sum of the two."""
        return self._field(self.details.candidates, "bias_share")

    @property
    def steps_left(self) -> np.ndarray:
        """(batch,) in this pass, counting this one."""
        return self._field(self.details.steps, "steps_left")

    def state(self, index: int) -> NetworkState:
        """All that one of the networks knows."""
        return NetworkState(self.networks, index)

    @property
    def networks(self) -> Networks:
        """The networks' own arrays, for a rule that simulates ahead. It must not change them."""
        return self._networks

    @property
    def terms(self) -> Terms:
        """The priors, information and costs in the packed form that the searches read."""
        if self._terms is None:
            self._terms = Terms(*pose_terms(self.networks))
        return self._terms

    @property
    def details(self) -> Details:
        """The other fields, as records for kernels."""
        if self._details is None:
            shape = len(self), self.n_places
            self._details = Details(np.empty(len(self), STEP_DETAILS), np.zeros(shape, CANDIDATE_DETAILS))
            pose_details(self.networks, *self._details)
        return self._details

    def _field(self, records: np.ndarray, name: str) -> np.ndarray:
        return records[name]

    def _unpacked(self, packed: np.ndarray) -> np.ndarray:
        return packed[..., UNPACKED[: self.dimensions, : self.dimensions]]
