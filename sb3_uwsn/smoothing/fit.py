"""The most probable track, biases and persistent errors, by Gauss-Newton steps that reweigh the bearings."""

import math

import numpy as np

from sb3_uwsn.physics.motion import X, Y
from sb3_uwsn.smoothing.banded import Equations, Posterior
from sb3_uwsn.smoothing.equations import SLOPED_STATES, motion_equations, sights
from sb3_uwsn.smoothing.noise import Noise, normal_density
from sb3_uwsn.smoothing.sightings import Sightings
from sb3_uwsn.smoothing.unknowns import Unknowns
from sb3_uwsn.tracking.outliers import WILD_VARIANCE, wild_density

LONGEST_MOVE = 0.5
"""One iteration moves a position by at most this share of its spread and its distance from the nearest node heard."""

LONGEST_TURN = math.radians(10)
"""It changes a bias by at most this."""

LOOSE = 0.35
"""A bearing's tilt fades where the track's spread passes this share of its range, as the expansion behind it fails."""

MOST_BLUNTING = 0.35
"""A broad track blunts the bearings of near nodes, and blunt bearings broaden the track. So that this has an end, its
spread counts as at most this share of the range of the farthest node that has a bearing."""

LEAST_FRESH_SHARE = 1e-6
"""At least this share of a persistent error's variance is new in each step, however short that is."""

NEEDED = 0.2
"""A position rests on a bearing whose leverage is within this of 1."""

DAMPING = 0.3
"""The share of its weight that a bearing keeps. Two that contradict each other would otherwise take turns."""

ERROR = len(SLOPED_STATES)
"""The place of the persistent error among a bearing's unknowns."""


class Fit:
    """A track through some sightings, on its way to the most probable one.

    :param model: The network's record of models and constants.
    :param states: (steps, n_motion) a first guess, such as a filter's.
    :param spreads: (steps,) the total variance of its positions, m².
    """

    good: np.ndarray
    """(bearings,) the probability that each is no outlier."""
    sights: np.ndarray
    """(bearings,) ``SIGHT`` records, against the track as it is now."""
    offsets: np.ndarray
    """(bearings,) what its node's bias and persistent error add to each, rad."""
    doubts: np.ndarray
    """(bearings,) the variance of what the fit predicts for each, rad²."""
    posterior: Posterior
    """Of the last iteration."""

    def __init__(self, model: np.ndarray, sightings: Sightings, states: np.ndarray, spreads: np.ndarray) -> None:
        self.sightings = sightings
        self.unknowns = unknowns = Unknowns(sightings, states.shape[1])
        self._model = model.copy()
        self._spreads = spreads
        self._tilt: np.ndarray | float = 0.0
        self._values = np.zeros(unknowns.shape.n_banded + sightings.n_nodes)
        self._values[unknowns.motion] = states
        bearings = sightings.bearings
        self._centres = _centres_of_hearing(bearings, states)
        self._bearing_columns = np.column_stack(
            [
                unknowns.motion[bearings["step"]][:, SLOPED_STATES],
                unknowns.error_of_bearing,
                unknowns.biases[bearings["node"]],
            ]
        )
        before = unknowns.motion[np.maximum(np.arange(len(states)) - 1, 0)]
        self._motion_columns = np.hstack([before, unknowns.motion]).repeat(states.shape[1], axis=0)
        earlier = np.where(np.isfinite(unknowns.intervals), np.roll(unknowns.errors, 1), unknowns.errors)
        self._error_columns = np.column_stack([earlier, unknowns.errors])
        self.good = np.ones(len(bearings))
        self.doubts = np.zeros(len(bearings))
        self._gains = np.ones(len(bearings))
        self._look()

    @property
    def states(self) -> np.ndarray:
        """(steps, n_motion)."""
        return self._values[self.unknowns.motion]

    @property
    def biases(self) -> np.ndarray:
        """(n_nodes,) rad."""
        return self._values[self.unknowns.biases]

    def position_covariances(self) -> np.ndarray:
        """(steps, 2, 2) m²."""
        columns = np.ascontiguousarray(self.unknowns.motion[:, [X, Y]])
        return np.stack(
            [self.posterior.covariances(columns, np.tile(axis, (len(columns), 1))) for axis in np.eye(2)], 1
        )

    def azimuth_variances(self, noise: Noise) -> np.ndarray:
        """(bearings,) the variance of each one's scatter, rad²."""
        scatter = noise.scatter_variances(self.sightings.bearings) * self.sights["steepness"]
        return scatter + self.sights["curvature"] * self._depth_in_spread

    def weigh_gently(self, noise: Noise) -> None:
        """Weigh the bearings by Cauchy's law, under which even those far from a poor track still pull at it."""
        variances = self.azimuth_variances(noise) + noise.persistent_sd**2
        self.good = 1 / (1 + self.sights["residual"] ** 2 / (4 * variances))

    def weigh(self, noise: Noise) -> None:
        """Judge each bearing by the track of all the others, so that an outlier cannot vouch for itself.

        With the leverage ``h``, the residual without the bearing is ``residual / (1 - h)``, and the variance of the
        prediction ``doubt / (1 - h)``.
        """
        variances = self.azimuth_variances(noise)
        left = np.maximum(1 - self.good * self.doubts / variances, 1e-6)
        residuals = np.clip(self.sights["residual"] / left, -math.pi, math.pi)
        doubts = self.doubts / left
        as_good = (1 - noise.outlier_share) * normal_density(residuals, variances + doubts)
        # Where a position rests on this very bearing, the others cannot tell it from an outlier.
        blur = np.where(left < NEEDED, doubts / (doubts + WILD_VARIANCE), 0.0)
        as_wild = (1 - blur) ** 2 * wild_density(residuals) + blur * normal_density(residuals, doubts + WILD_VARIANCE)
        good = as_good / (as_good + noise.outlier_share * as_wild)
        self.good = DAMPING * self.good + (1 - DAMPING) * good

    def improve(self, noise: Noise, to_peak: bool = False) -> float:
        """Make one iteration, and return the mean square of the positions' moves, in their own variances.

        :param to_peak: Seek the posterior's peak and not its bulk, which runs far out while the track is loose.
        """
        to_peak = to_peak or bool(self.sightings.steps["is_first"].all())  # a lone fix is where its bearings cross
        self._gains = self._gains_for(noise)
        self._look()
        self.posterior, _ = self.solve(noise, 0.0 if to_peak else self._tilt)
        change = self.posterior.mean
        change = change * LONGEST_TURN / max(np.abs(change[self.unknowns.biases]).max(), LONGEST_TURN)
        covariances = self.posterior.covariances(self._bearing_columns, self._bearing_slopes)
        self.doubts = np.maximum(np.einsum("ij,ij->i", covariances, self._bearing_slopes), 0.0)
        self._tilt = 0.0 if to_peak else self._away_from_nodes(noise, covariances[:, X], covariances[:, Y])
        self._spreads = self.position_covariances().trace(axis1=1, axis2=2)

        motion = self.unknowns.motion
        moves = np.hypot(change[motion[:, X]], change[motion[:, Y]])
        nearest = np.full(len(motion), np.inf)
        np.minimum.at(nearest, self.sightings.bearings["step"], self.sights["range"])
        allowed = LONGEST_MOVE * (nearest + np.sqrt(self._spreads))
        change[motion] *= np.minimum(allowed / np.maximum(moves, 1e-12), 1.0)[:, None]
        self._values += change
        self._look()
        return float(np.mean(moves**2 / self._spreads))

    def solve(self, noise: Noise, tilt: np.ndarray | float = 0.0) -> tuple[Posterior, float]:
        """The Gaussian over a change of the unknowns, and the summed log variances of its equations' errors."""
        groups = self._of_motion(noise), self._of_errors(noise), self._of_biases(noise), self._of_bearings(noise)
        posterior = Posterior(self.unknowns.shape, [equations for equations, _ in groups], tilt)
        return posterior, sum(log_variances for _, log_variances in groups)

    def _away_from_nodes(self, noise: Noise, with_east: np.ndarray, with_north: np.ndarray) -> np.ndarray:
        """The tilt that takes the track from the posterior's peak to its bulk.

        Close to a node, slight wiggles of the track explain any noise, so the peak lies too near the nodes. Few tracks
        fit there, as the bearings' wedges are narrow. The tilt is the gradient of ``-log det (normal matrix) / 2``: for
        each bearing ``-weight H c``, with ``H`` its Hessian and ``c`` its prediction's covariance with the position.
        """
        east, north = self.sights["slopes"][:, X], self.sights["slopes"][:, Y]
        diagonal = 2 * east * north  # H is [[diagonal, mixed], [mixed, -diagonal]]
        mixed = north**2 - east**2
        looseness = self._spreads[self.sightings.bearings["step"]] / (LOOSE * self.sights["range"]) ** 2
        weights = self.good / self.azimuth_variances(noise) / (1 + looseness**2)
        size = len(self._values)
        eastward = np.bincount(
            self._bearing_columns[:, X], -weights * (diagonal * with_east + mixed * with_north), size
        )
        northward = np.bincount(
            self._bearing_columns[:, Y], -weights * (mixed * with_east - diagonal * with_north), size
        )
        return eastward + northward

    def _look(self) -> None:
        bearings = self.sightings.bearings
        self.offsets = self._gains * self._values[self.unknowns.error_of_bearing] + self.biases[bearings["node"]]
        states = self.states
        farthest = np.zeros(len(states))
        east, north = states[bearings["step"]][:, [X, Y]].T
        np.maximum.at(farthest, bearings["step"], np.hypot(east - bearings["east"], north - bearings["north"]))
        farthest = np.maximum(farthest, np.median(farthest[bearings["step"]]))  # only a near node may have heard a call
        spreads = np.minimum(self._spreads, (MOST_BLUNTING * farthest) ** 2)
        self.sights = sights(self._model, bearings, self.offsets, states, spreads)
        # The curvature ends at 1 rad², which would still pin a position to a node within its spread.
        self._depth_in_spread = np.clip(spreads[bearings["step"]] / self.sights["range"] ** 2, 1.0, 1e3) ** 2
        self._bearing_slopes = np.column_stack([self.sights["slopes"], self._gains, np.ones(len(bearings))])

    def _gains_for(self, noise: Noise) -> np.ndarray:
        """(bearings,) the factor on each persistent error. Near a node it also stands for two more errors that last:
        the straying of the sensor, and the curvature of the bearing over the track's spread."""
        straying = noise.drift_sd**2 / (self.sights["range"] ** 2 + self._spreads[self.sightings.bearings["step"]])
        return np.sqrt(1 + (straying + self.sights["curvature"]) / noise.persistent_sd**2)

    def _of_motion(self, noise: Noise) -> tuple[Equations, float]:
        if noise.process_noise is not None:
            self._model["motion__process_noise"] = noise.process_noise
        slopes, residuals, log_variance = motion_equations(
            self._model, self.sightings.steps, self._centres, self.states
        )
        return Equations(self._motion_columns, slopes.reshape(residuals.size, -1), residuals.ravel()), log_variance

    def _of_errors(self, noise: Noise) -> tuple[Equations, float]:
        """``error = kept error_before + fresh``, with ``kept = exp(-dt / persistent_time)``."""
        kept = np.exp(-self.unknowns.intervals / noise.persistent_time)
        fresh = noise.persistent_sd * np.sqrt(np.maximum(1 - kept**2, LEAST_FRESH_SHARE))
        slopes = np.column_stack([-kept / fresh, 1 / fresh])
        residuals = -np.einsum("ij,ij->i", slopes, self._values[self._error_columns])
        return Equations(self._error_columns, slopes, residuals), 2 * float(np.log(fresh).sum())

    def _of_biases(self, noise: Noise) -> tuple[Equations, float]:
        columns = self.unknowns.biases[:, None].copy()
        equations = Equations(columns, np.full(columns.shape, 1 / noise.compass_sd), -self.biases / noise.compass_sd)
        return equations, 2 * len(columns) * math.log(noise.compass_sd)

    def _of_bearings(self, noise: Noise) -> tuple[Equations, float]:
        """Each bearing counts as far as it is good."""
        variances = self.azimuth_variances(noise)
        scale = np.sqrt(self.good / variances)
        gains = self._gains_for(noise)
        slopes = self._bearing_slopes * scale[:, None]
        slopes[:, ERROR] = gains * scale
        residuals = self.sights["residual"] + (self._gains - gains) * self._values[self.unknowns.error_of_bearing]
        equations = Equations(self._bearing_columns, slopes, residuals * scale)
        return equations, float(self.good @ np.log(variances))


def _centres_of_hearing(bearings: np.ndarray, states: np.ndarray) -> np.ndarray:
    """(steps, 2) the middle of the nodes that have a bearing. In a step without any, it is the guess of the track."""
    counts = np.bincount(bearings["step"], minlength=len(states))[:, None]
    sums = np.column_stack([np.bincount(bearings["step"], bearings[axis], len(states)) for axis in ("east", "north")])
    return np.where(counts > 0, sums / np.maximum(counts, 1), states[:, [X, Y]])
