"""From a log and a filter's rough track to the smoothed track, the biases and the noise."""

from dataclasses import dataclass, replace

import numpy as np

from sb3_uwsn.errors import InputError
from sb3_uwsn.physics.motion import VX, VY, X, Y
from sb3_uwsn.smoothing.estimation import allowing_for_doubt, is_close, most_likely, with_each_nodes_scatter
from sb3_uwsn.smoothing.fit import Fit
from sb3_uwsn.smoothing.noise import Noise
from sb3_uwsn.smoothing.sightings import Sightings
from sb3_uwsn.smoothing.unknowns import Unknowns

MAX_CELLS = 300_000_000
"""The most numbers in the band and its border."""

SAMPLE_WORK = 3_000_000
MOST_SAMPLED = 12_000
LEAST_SAMPLED = 1_500
N_STRETCHES = 16
"""The likelihood is searched on stretches from all over a long log. They hold fewer bearings where the band is wide."""

FIRST_FREEDOM = 100.0
"""The search starts from this many times the expected process noise. A track that is too stiff would take a burst of
good bearings for outliers, and never come back to them."""

N_GENTLE = 3
MAX_SEARCHES = 6
MAX_ITERATIONS = 12
TOLERANCE = 0.03**2
"""The track has settled once its positions move by this mean square, in their own variances."""


class TooLargeError(InputError):
    """A log is past the smoother's limit."""


@dataclass(frozen=True)
class Smoothed:
    """What a whole log says, with each step informed by the later bearings too."""

    positions: np.ndarray
    """(steps, 2) east and north, m."""
    velocities: np.ndarray
    """(steps, 2) m/s."""
    covariances: np.ndarray
    """(steps, 2, 2) of the positions, m²."""
    biases: np.ndarray
    """(n_nodes,) what each compass adds to its bearings, rad."""
    bias_sds: np.ndarray
    """(n_nodes,) their standard deviations, rad."""
    noise: Noise
    """As estimated from the log."""
    bearings: np.ndarray
    """The ``BEARING`` records that were fitted."""
    residuals: np.ndarray
    """(bearings,) each less the bearing of the track, rad. The bias and the persistent error are still in it."""
    good: np.ndarray
    """(bearings,) the probability that each is no outlier."""


def smooth(
    model: np.ndarray, sightings: Sightings, states: np.ndarray, spreads: np.ndarray, expected: Noise
) -> Smoothed:
    """Fit the noise and then the track.

    :param model: The network's record of models and constants.
    :param states: (steps, n_motion) a first guess, such as a filter's.
    :param spreads: (steps,) the total variance of its positions, m².
    :param expected: The noise that the scenario suggests. It counts where the log says little.
    :raises TooLargeError: If the log is too long for the number of nodes that report together.
    """
    n_banded, bandwidth, n_nodes = Unknowns(sightings, states.shape[1]).shape
    if (n_cells := n_banded * (bandwidth + n_nodes)) > MAX_CELLS:
        raise TooLargeError(
            f"smoothing this log takes {n_cells:,} numbers, and the limit is {MAX_CELLS:,}; split it into parts"
        )
    work_per_bearing = n_cells * (bandwidth + n_nodes) / len(sightings.bearings)
    is_sampled = _sample(sightings, int(np.clip(SAMPLE_WORK / work_per_bearing, LEAST_SAMPLED, MOST_SAMPLED)))
    fit = Fit(model, sightings.part(is_sampled), states[is_sampled], spreads[is_sampled])
    noise = with_more_freedom(expected)
    _approach(fit, noise)
    for _ in range(MAX_SEARCHES):
        found = most_likely(fit, noise, expected)
        has_settled = is_close(found, noise)
        noise = _settle(fit, found, expected)
        if has_settled:
            break
    noise = allowing_for_doubt(fit, noise, expected)
    if not is_sampled.all():
        fit = Fit(model, sightings, states, spreads)
        _approach(fit, noise)
    return _result(fit, _settle(fit, noise, expected))


def with_more_freedom(noise: Noise) -> Noise:
    """The noise with which to make a first guess of a track."""
    return noise if noise.process_noise is None else replace(noise, process_noise=FIRST_FREEDOM * noise.process_noise)


def _sample(sightings: Sightings, n_bearings: int) -> np.ndarray:
    """(steps,) which to search on. Every second stretch spans a silence, which shows how far the target can get."""
    steps = sightings.bearings["step"]
    is_sampled = np.full(len(sightings.steps), len(steps) <= n_bearings)
    half = n_bearings // (2 * N_STRETCHES)
    middles = np.linspace(half, len(steps) - half, N_STRETCHES).astype(int)
    is_bridged = sightings.steps["is_after_silence"] & ~sightings.steps["is_fresh"]
    if len(silences := np.searchsorted(steps, np.flatnonzero(is_bridged))):
        middles[::2] = silences[np.minimum(np.searchsorted(silences, middles[::2]), len(silences) - 1)]
    for first, last in steps.take(middles[:, None] + [-half, half], mode="clip"):
        is_sampled[first : last + 1] = True
    return is_sampled


def _approach(fit: Fit, noise: Noise) -> None:
    """Bring a first guess near enough for its outliers to be told."""
    for _ in range(N_GENTLE):
        fit.weigh_gently(noise)
        fit.improve(noise, to_peak=True)
    fit.weigh(noise)


def _settle(fit: Fit, noise: Noise, expected: Noise) -> Noise:
    """Iterate until the track stays put, and return the noise with the scatters and the outliers that it then has."""
    for iteration in range(MAX_ITERATIONS):
        moved = fit.improve(noise)
        if iteration > 1 and moved < TOLERANCE:
            break
        fit.weigh(noise)
        noise = with_each_nodes_scatter(fit, noise, expected)
    return noise


def _result(fit: Fit, noise: Noise) -> Smoothed:
    states = fit.states
    return Smoothed(
        positions=states[:, [X, Y]],
        velocities=states[:, [VX, VY]],
        covariances=fit.position_covariances(),
        biases=fit.biases,
        bias_sds=np.sqrt(fit.posterior.shared_covariance.diagonal()),
        noise=noise,
        bearings=fit.sightings.bearings,
        residuals=np.angle(np.exp(1j * (fit.sights["residual"] + fit.offsets))),
        good=fit.good,
    )
