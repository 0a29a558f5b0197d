"""A step with a user's tracker in place of our filter: the same compiled phases, with Python between them."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sb3_uwsn.envs.stepping import DETECT, LISTEN, MOVE, RESET, STEP
from sb3_uwsn.errors import InputError
from sb3_uwsn.network.memory import Networks
from sb3_uwsn.physics.motion import VX, VY, VZ, X, Y, Z
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.tracking.outside import OutsideTracker, Report


def without_our_filter(scenario: Scenario) -> Scenario:
    """The scenario in which the network holds only the position and the velocity, as an outside tracker gives them."""
    return scenario.replace(tracker="plain", assumed={"target": {"turn_rate_deg": 0}, "faults": {"drift_radius": 0}})


class OutsideTracking:
    """A copy of the user's tracker for each network of a batch."""

    def __init__(self, tracker: OutsideTracker, networks: Networks, dimensions: int) -> None:
        if isinstance(tracker, type):
            raise InputError(f"tracker: give an object, as {tracker.__name__}(), and not its class")
        if missing := [name for name in ("start", "update", "predict") if not callable(getattr(tracker, name, None))]:
            raise InputError(
                f"tracker: expected 'plain', 'calibrating', or an object with the methods start, update and predict; "
                f"{type(tracker).__name__} lacks {', '.join(missing)}"
            )
        self._networks = networks
        self._trackers = [copy.deepcopy(tracker) for _ in networks.status]
        self._dimensions = dimensions
        self._states = [*(X, Y, Z)[:dimensions], *(VX, VY, VZ)[:dimensions]]
        self._block = np.ix_(self._states, self._states)

    def advance(
        self,
        run: Callable[[int], None],
        orders: np.ndarray,
        outcomes: np.ndarray,
        members: np.ndarray,
        seed_of: Callable[[int], int],
    ) -> None:
        """Carry out the copies' orders.

        :param run: Runs compiled phases, which fill ``outcomes`` and ``members``.
        :param seed_of: A seed for the episode that a copy has begun.
        """
        status = self._networks.status
        stepping = np.flatnonzero(orders == STEP).tolist()
        is_reset = orders == RESET
        n_opened = status["n_opened"].copy()
        run(DETECT)
        for b in stepping:
            self._take(b, "update", self._trackers[b].update(self._reports(b, members[b])))
        run(MOVE)
        for b in stepping:
            duration = float(outcomes["duration"][b])
            self._take(b, "predict", self._trackers[b].predict(duration))
            status["pass_time"][b] += duration
        run(LISTEN)
        for b in np.flatnonzero(is_reset | (status["n_opened"] != n_opened)).tolist():
            if is_reset[b] and (seed := getattr(self._trackers[b], "seed", None)) and callable(seed):
                seed(seed_of(b))
            self._trackers[b].start(self._networks.mean[b, self._states], self._networks.covariance[b][self._block])

    def _reports(self, b: int, members: np.ndarray) -> list[Report]:
        listed = self._networks.candidates[b, : self._networks.status["n_candidates"][b]]
        return [
            Report(
                node=int(candidate["node"]),
                position=np.array(self._networks.nodes[b, candidate["node"]][["east", "north", "depth"]].item()),
                bearing=float(candidate["azimuth"]),
                bearing_variance=float(member["azimuth_variance"]),
                elevation=float(candidate["elevation"]),
                direction_variance=float(candidate["variance"]),
                reading=float(candidate["reading"]),
                reading_variance=float(candidate["reading_variance"]),
            )
            for candidate, member in zip(listed[listed["woken"]], members, strict=False)
            if math.isfinite(candidate["azimuth"]) or math.isfinite(candidate["reading"])
        ]

    def _take(self, b: int, method: str, returned: Any) -> None:
        """Make what the tracker returned the network's own track."""
        n = len(self._states)
        try:
            mean, covariance = (np.asarray(part, float) for part in returned)
            is_valid = (
                mean.size == n and covariance.shape == (n, n) and np.isfinite([*mean.flat, *covariance.flat]).all()
            )
        except (TypeError, ValueError):
            is_valid = False
        if not (is_valid and covariance.diagonal().min() >= 0):
            raise InputError(
                f"{type(self._trackers[b]).__name__}.{method} should return the mean ({n},) and the covariance "
                f"({n}, {n}) of the position and the velocity, as finite numbers; it returned {returned!r:.100}"
            )
        self._networks.mean[b, self._states] = mean.ravel()
        # Particles can all coincide, and a spread of zero would give infinite information.
        self._networks.covariance[b][self._block] = (covariance + covariance.T) / 2 + 1e-12 * np.eye(n)
