"""A Stone Soup predictor and updater in place of our filter."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from sb3_uwsn.extras import require

require("stonesoup", "stonesoup")

from stonesoup.models.measurement.nonlinear import Cartesian2DToBearing, CartesianToElevationBearing  # noqa: E402
from stonesoup.predictor import Predictor  # noqa: E402
from stonesoup.predictor.particle import ParticlePredictor  # noqa: E402
from stonesoup.types.angle import Bearing, Elevation  # noqa: E402
from stonesoup.types.array import StateVector, StateVectors  # noqa: E402
from stonesoup.types.detection import Detection  # noqa: E402
from stonesoup.types.hypothesis import SingleHypothesis  # noqa: E402
from stonesoup.types.state import GaussianState, ParticleState  # noqa: E402
from stonesoup.updater import Updater  # noqa: E402

from sb3_uwsn.errors import InputError  # noqa: E402
from sb3_uwsn.tracking.outside import Report  # noqa: E402

START = datetime(2000, 1, 1)
"""Stone Soup needs dates. Only their differences matter."""


class StoneSoupTracker:
    """Give it as ``tracker=``. Its state is Stone Soup's usual one: x, vx, y, vy and, in 3-D, z and vz, with z up.

    Each report comes with its own measurement model, so the updater needs none. A sensor's further reading is not used.

    :param predictor: With a transition model over that state.
    :param updater: One that takes nonlinear measurements.
    :param n_particles: How many particles a track starts with, if the predictor is a particle one.
    """

    def __init__(self, predictor: Predictor, updater: Updater, n_particles: int = 10_000) -> None:
        self.predictor = predictor
        self.updater = updater
        self.n_particles = n_particles
        self.state: Any = None
        self.seed(0)

    def seed(self, seed: int) -> None:
        """Make the episode's draws follow from a seed."""
        self._generator = np.random.default_rng(seed)

    def start(self, mean: np.ndarray, covariance: np.ndarray) -> None:
        n_states = len(mean)
        if (theirs := self.predictor.transition_model.ndim_state) != n_states:
            raise InputError(
                f"tracker: the transition model has {theirs} states, but a {n_states // 2}-D scenario has {n_states}: "
                "a position and a velocity on each axis"
            )
        # Our state lists the positions and then the velocities, with depth downward.
        dimensions = n_states // 2
        signs = np.tile([1, 1, -1][:dimensions], 2)
        self._to_theirs = np.diag(signs)[np.arange(n_states).reshape(2, dimensions).T.ravel()]
        mean = self._to_theirs @ mean
        covariance = self._to_theirs @ covariance @ self._to_theirs.T
        if isinstance(self.predictor, ParticlePredictor):
            particles = StateVectors(self._generator.multivariate_normal(mean, covariance, self.n_particles).T)
            weights = np.full(self.n_particles, -math.log(self.n_particles))
            self.state = ParticleState(particles, log_weight=weights, timestamp=START)
        else:
            self.state = GaussianState(mean, covariance, timestamp=START)

    def update(self, reports: list[Report]) -> tuple[np.ndarray, np.ndarray]:
        with self._own_draws():
            for report in reports:
                if math.isfinite(report.bearing):
                    self.state = self.updater.update(SingleHypothesis(self.state, self._detection(report)))
        return self._moments()

    def predict(self, dt: float) -> tuple[np.ndarray, np.ndarray]:
        with self._own_draws():
            self.state = self.predictor.predict(self.state, timestamp=self.state.timestamp + timedelta(seconds=dt))
        return self._moments()

    @contextmanager
    def _own_draws(self) -> Iterator[None]:
        """Stone Soup draws from NumPy's global generator, which the learner and the other copies use too."""
        others = np.random.get_state()
        np.random.seed(self._generator.integers(2**32))
        try:
            yield
        finally:
            np.random.set_state(others)

    def _detection(self, report: Report) -> Detection:
        east, north, depth = report.position
        bearing = Bearing(math.pi / 2 - report.bearing)  # anticlockwise from east
        n_states = len(self._to_theirs)
        if math.isfinite(report.elevation):
            noise = np.diag([report.direction_variance, report.bearing_variance])
            offset = StateVector([east, north, -depth])
            model = CartesianToElevationBearing(n_states, (0, 2, 4), noise, translation_offset=offset)
            return Detection(StateVector([Elevation(report.elevation), bearing]), self.state.timestamp, model)
        noise = np.array([[report.bearing_variance]])
        model = Cartesian2DToBearing(n_states, (0, 2), noise, translation_offset=StateVector([east, north]))
        return Detection(StateVector([bearing]), self.state.timestamp, model)

    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        to_ours = self._to_theirs.T
        mean = np.asarray(self.state.mean, float).ravel()
        return to_ours @ mean, to_ours @ np.asarray(self.state.covar, float) @ to_ours.T
