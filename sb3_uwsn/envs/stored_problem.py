"""The problem behind a stored observation, for ``predict`` where the network itself is out of reach."""

import math

import numpy as np

from sb3_uwsn.envs import features as columns
from sb3_uwsn.envs.features import LOG_SPREAD, N_CONTEXT, N_EXTRAS
from sb3_uwsn.envs.observation import EncodedProblem, Observer
from sb3_uwsn.errors import InputError
from sb3_uwsn.jit import borrow, kernel
from sb3_uwsn.network.memory import Networks
from sb3_uwsn.physics import symmetric
from sb3_uwsn.planning.objective import packed_row
from sb3_uwsn.planning.posing import CANDIDATE_DETAILS, N_PACKED, STEP_DETAILS, Details, Terms
from sb3_uwsn.subsets import AVAILABLE, GAIN

_NEVER_HELD = ("steps_left", "closing_speed", "bias_variance", "bearing_variance")
"""The features hold these only capped, or as a ratio."""
_HELD_WITH_HEALTH = ("health", "bias_share")


def out_of_reach(what: str) -> InputError:
    """The error for a rule that asks more of a stored observation than it holds."""
    return InputError(
        f"the scheduler needs {what}, which this observation does not hold. So predict() works only on the latest "
        "observation of the env that it was made with, in this process; else use select(state) or compare()"
    )


@kernel
def _read_terms(
    observations: np.ndarray, dimensions: int, row_size: int, spread: float, energy: float, capacity: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    batch = len(observations)
    n_packed = 3 * (dimensions - 1)
    first_context = observations.shape[1] - N_CONTEXT - n_packed
    n_places = first_context // row_size
    first_extra = row_size - n_packed - N_EXTRAS

    n_available = np.zeros(batch, np.int64)
    prior_information = np.zeros((batch, N_PACKED))
    information = np.zeros((batch, n_places, N_PACKED))
    costs = np.empty((batch, n_places))
    drains = np.empty((batch, n_places))
    for b in range(batch):
        values = borrow(observations)[b]
        variance = (spread * math.exp(values[first_context + LOG_SPREAD])) ** 2
        for place in range(n_places):
            row = values[place * row_size :]
            n_available[b] += row[AVAILABLE] > 0.5
            costs[b, place] = energy * row[first_extra + columns.ENERGY]
            drains[b, place] = energy / capacity * row[first_extra + columns.DRAIN]
            total = (math.exp(float(row[GAIN])) - 1) / variance
            for entry in range(n_packed):
                information[b, place, entry] = total * row[first_extra + N_EXTRAS + entry]
        for entry in range(n_packed):  # first the covariance, and then its inverse
            prior_information[b, entry] = variance * values[first_context + N_CONTEXT + entry]
        known = symmetric.inverse(packed_row(prior_information, b), dimensions)
        for entry in range(n_packed):
            prior_information[b, entry] = known[entry]
    return n_available, prior_information, information, costs, drains


class StoredProblem(EncodedProblem):
    """As much of a problem as the candidates' features hold, to the precision of float32.

    Matrices are in the axes of the prior's ellipse, since the features do not say where north is.

    :param observer: Who made the features.
    :param features: A batch of them.
    :param are_the_rules: Whether they are also those that the rule would get from its own observer.
    """

    def __init__(self, observer: Observer, features: np.ndarray, are_the_rules: bool) -> None:
        scenario = observer.scenario
        self._observer = observer
        self._stored = features
        self._features = features if are_the_rules else None
        self.dimensions = scenario.dimensions
        self.n_places = scenario.n_candidates
        units = observer.scale.spread, observer.scale.energy, scenario.battery.capacity
        self.n_available, *terms = _read_terms(features, self.dimensions, observer.layout.row_size, *units)
        self._terms = Terms(*terms)

    @property
    def networks(self) -> Networks:
        raise out_of_reach("the network's state")

    @property
    def details(self) -> Details:
        """What the features hold of the other fields. The rest is zero, and reading it by name is refused."""
        if self._details is None:
            rows, context = self._observer.layout.split(self._stored.astype(float))
            steps = self._read_steps(context)
            self._details = Details(steps, self._read_candidates(rows, steps["mean_battery"]))
        return self._details

    def _read_steps(self, context: np.ndarray) -> np.ndarray:
        capacity = self._observer.scenario.battery.capacity
        variance = (self._observer.scale.spread * np.exp(context[:, LOG_SPREAD, None])) ** 2
        steps = np.zeros(len(context), STEP_DETAILS)
        steps["prior"][:, : self._observer.layout.n_packed] = variance * context[:, N_CONTEXT:]
        steps["mean_battery"] = capacity * (1 - context[:, columns.MEAN_USED])
        steps["head_battery"] = steps["mean_battery"] - capacity * context[:, columns.HEAD_DEFICIT]
        return steps

    def _read_candidates(self, rows: np.ndarray, mean_batteries: np.ndarray) -> np.ndarray:
        scenario = self._observer.scenario
        extras = rows[..., self._observer.layout.n_features :]
        deficits = scenario.battery.capacity * rows[..., columns.DEFICIT]
        candidates = np.zeros(rows.shape[:2], CANDIDATE_DETAILS)
        candidates["range"] = scenario.sensor.range * rows[..., columns.RANGE]
        candidates["head_cost"] = self._observer.scale.energy * extras[..., columns.HEAD_ENERGY]
        candidates["own_cost"] = self.costs - candidates["head_cost"]
        candidates["battery"] = (mean_batteries[:, None] - deficits) * rows[..., AVAILABLE]
        if scenario.observation == "health":
            candidates["health"] = rows[..., AVAILABLE] - rows[..., columns.SUSPICION]
            candidates["bias_share"] = rows[..., columns.DOUBT]
        return candidates

    def _field(self, records: np.ndarray, name: str) -> np.ndarray:
        has_health = self._observer.scenario.observation == "health"
        if name in _NEVER_HELD or (name in _HELD_WITH_HEALTH and not has_health):
            raise out_of_reach(f"the {name.replace('_', ' ')}")
        return records[name]
