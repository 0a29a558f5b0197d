"""The noise that makes a log most likely. No truth is needed, since the bearings must agree with each other."""

import math
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import huber

from sb3_uwsn.smoothing.fit import Fit
from sb3_uwsn.smoothing.noise import Noise
from sb3_uwsn.tracking.outliers import USUAL_WEIGHT

SHARED_WEIGHT = 10.0
"""The scatter of all nodes together counts as this many of each node's own bearings."""

MOST_OUTLIERS = 0.4
"""With more, they could outvote the good bearings."""

NUDGE = 1e-3
CURVATURE_STEP = 0.1
"""The steps in a parameter's logarithm by which the likelihood's slope and its curvature are found."""

FARTHEST = 10.0
"""One search changes a parameter by at most this factor, since the fit that it is made on must then follow."""

CLOSE = 1.3
"""The searches end once one changes no parameter by this factor."""

CAUTION = 0.7
MOST_DOUBT = 0.6
"""The logarithms of the parameters that widen an ellipse are raised by the first times their standard deviation, which
counts as at most the second. Simulation chose both."""

RULED_OUT = 3.0
"""An error that the log puts this many times below the expected one is not raised, as only its prior keeps it up."""

_WIDENING = ("persistent_sd", "compass_sd", "process_noise")


class _Prior(NamedTuple):
    """The logarithm of a parameter has this spread about that of the scenario's value. The bounds are its own."""

    spread: float
    least: float
    most: float


_PRIORS = {
    "scatter_factors": _Prior(spread=2.0, least=1e-4, most=1e4),  # all nodes' together
    "persistent_sd": _Prior(spread=1.0, least=math.radians(0.01), most=math.radians(30)),
    "persistent_time": _Prior(spread=1.5, least=1.0, most=3600.0),
    "drift_sd": _Prior(spread=0.7, least=0.01, most=1e5),
    "compass_sd": _Prior(spread=0.5, least=math.radians(0.01), most=math.radians(90)),
    "process_noise": _Prior(spread=3.0, least=1e-8, most=1e4),
    "level_slope": _Prior(spread=1.5, least=1e-3, most=2.0),
}


def deviance(fit: Fit, noise: Noise) -> float:
    """Minus twice the log likelihood of the bearings, with the track, the biases and the errors integrated out.

    That integral is Laplace's approximation about the fit, and exact where bearings are linear in the position::

        misfit + sum of the equations' log variances + log det (normal matrix)
    """
    posterior, log_variances = fit.solve(noise)
    return posterior.misfit + log_variances + posterior.log_determinant


class _Search:
    """The posterior of the noise for a fit as it stands, over the logarithms of its parameters.

    The nodes' scatters keep their ratios. A parameter that is zero or None in ``expected`` is left alone.
    """

    def __init__(self, fit: Fit, noise: Noise, expected: Noise) -> None:
        self._fit = fit
        self._noise = noise
        self.names = [name for name in _PRIORS if np.all(getattr(expected, name))]
        self._spreads, least, most = np.array([_PRIORS[name] for name in self.names]).T
        self.bounds = np.log([least, most])
        self.start = self._logarithms(noise)
        self.centre = self._logarithms(expected)

    def noise_at(self, point: np.ndarray) -> Noise:
        ratios = zip(self.names, np.exp(point - self.start).tolist(), strict=True)
        return replace(self._noise, **{name: getattr(self._noise, name) * ratio for name, ratio in ratios})

    def cost(self, point: np.ndarray) -> float:
        """Minus twice the log posterior. The priors have Huber's long tails, since a scenario may be far off."""
        return deviance(self._fit, self.noise_at(point)) + 2 * huber(0.5, (point - self.centre) / self._spreads).sum()

    def deviations(self) -> np.ndarray:
        """Each parameter's standard deviation from the cost's curvature at the start, and at most its prior's."""
        steps = CURVATURE_STEP * np.eye(len(self.start))
        middle = self.cost(self.start)
        forward = np.array([self.cost(self.start + step) for step in steps])
        backward = np.array([self.cost(self.start - step) for step in steps])
        curvature = np.diag(forward + backward - 2 * middle)
        for i, j in combinations(range(len(steps)), 2):
            both = self.cost(self.start + steps[i] + steps[j])
            curvature[i, j] = curvature[j, i] = both - forward[i] - forward[j] + middle
        in_spreads = curvature / (2 * CURVATURE_STEP**2) * np.outer(self._spreads, self._spreads)
        precisions, directions = np.linalg.eigh(in_spreads)
        return self._spreads * np.sqrt(directions**2 @ (1 / np.maximum(precisions, 1.0)))

    def _logarithms(self, noise: Noise) -> np.ndarray:
        return np.array([np.log(getattr(noise, name)).mean() for name in self.names])


def most_likely(fit: Fit, noise: Noise, expected: Noise) -> Noise:
    """The noise of highest posterior density.

    :param noise: Where the search starts.
    :param expected: The centre of the priors.
    """
    search = _Search(fit, noise, expected)
    # The scatter is known far better than the rest. In these units the search sees slopes of one size.
    units = np.where(np.array(search.names) == "scatter_factors", min(10 / math.sqrt(len(fit.good)), 1.0), 1.0)
    first_cost = search.cost(search.start)
    found = minimize(
        lambda scaled: search.cost(scaled * units) - first_cost,
        search.start / units,
        method="L-BFGS-B",
        bounds=(np.clip(search.start + np.log([[1 / FARTHEST], [FARTHEST]]), *search.bounds) / units).T,
        options={"eps": NUDGE, "ftol": 1e-3, "gtol": 0.2, "maxfun": 150, "maxls": 6},
    )
    return search.noise_at(found.x * units)


def is_close(noise: Noise, other: Noise) -> bool:
    """Whether two estimates differ too little for a further search."""
    pairs = [(getattr(noise, name), getattr(other, name)) for name in _PRIORS]
    return all(abs(np.log(own / others).mean()) < math.log(CLOSE) for own, others in pairs if np.all(own))


def allowing_for_doubt(fit: Fit, noise: Noise, expected: Noise) -> Noise:
    """The most likely noise, raised where the log leaves it in doubt.

    Too small an error costs an ellipse more than too large a one gains it. So ellipses that took the estimates for
    exact would hold the truth too seldom, as a normal interval does where Student's is due.
    """
    search = _Search(fit, noise, expected)
    is_raised = np.isin(search.names, _WIDENING) & (search.start > search.centre - math.log(RULED_OUT))
    margins = CAUTION * np.minimum(search.deviations(), MOST_DOUBT) * is_raised
    return search.noise_at(np.minimum(search.start + margins, search.bounds[1]))


def with_each_nodes_scatter(fit: Fit, noise: Noise, expected: Noise) -> Noise:
    """One step of expectation-maximisation for the ratios of the nodes' scatters, and for the share of outliers."""
    nodes = fit.sightings.bearings["node"]
    n_nodes = fit.sightings.n_nodes
    surprises = (fit.sights["residual"] ** 2 + fit.doubts) / fit.azimuth_variances(noise)
    counts = np.bincount(nodes, fit.good, n_nodes)
    sums = np.bincount(nodes, fit.good * surprises, n_nodes) * noise.scatter_factors
    usual = math.exp(np.average(np.log(noise.scatter_factors), weights=counts + 1e-9))
    factors = (sums + SHARED_WEIGHT * usual) / (counts + SHARED_WEIGHT)
    share = ((1 - fit.good).sum() + USUAL_WEIGHT * expected.outlier_share) / (len(nodes) + USUAL_WEIGHT)
    limits = _PRIORS["scatter_factors"]
    factors = np.clip(factors, limits.least, limits.most)
    return replace(noise, scatter_factors=factors, outlier_share=min(float(share), MOST_OUTLIERS))
