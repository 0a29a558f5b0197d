"""How likely an angle is to be wild. Only the calibrating tracker expects any to be."""

import math
from typing import Any

import numpy as np

from sb3_uwsn.jit import inner
from sb3_uwsn.tracking.state import Tracker

USUAL_WILD_SHARE = 0.03
"""Where this share of the angles is wild, one at the gate is as likely to be wild as good."""

USUAL_WEIGHT = 50.0
"""That share counts as this many angles, beside those that the tracker has judged itself."""

LEAST_WILD = 0.32
WILD_VARIANCE = 0.5
"""An outlier's error is taken to be at least the first, in rad, with a mean square of the second."""

ANYWHERE = 0.3
"""This share of the outliers points anywhere. The others scatter about the target, but seldom close to it."""

FADING = 0.999
"""The weight that the angles judged so far keep at each new one."""


@inner
def wild_share(tracker: Tracker) -> float:
    """The share of the angles that are outliers: as the tracker has found it, or more if it was told so."""
    if not tracker.model.calibrates:
        return 0.0
    found = (USUAL_WILD_SHARE * USUAL_WEIGHT + tracker.status.n_gated) / (USUAL_WEIGHT + tracker.status.n_judged)
    return max(found, tracker.model.outlier_rate)


@inner
def wild_density(error: Any) -> Any:
    """The density per rad of an outlier's error, for a number or an array. It dips where good bearings lie."""
    squared = error * error
    scatter = WILD_VARIANCE / 3  # which gives this law the mean square WILD_VARIANCE
    return ANYWHERE / math.tau + (1 - ANYWHERE) * squared / scatter * np.exp(-squared / (2 * scatter)) / math.sqrt(
        math.tau * scatter
    )


@inner
def judge(tracker: Tracker, surprise: float, variance: float) -> float:
    """The probability that an angle is no outlier.

    :param surprise: Its squared residual, in standard deviations.
    :param variance: That of the residual, rad². The larger it is, the more outliers look like good angles.
    """
    model = tracker.model
    status = tracker.status
    if not model.calibrates:
        return 1.0
    # The odds of an outlier rise with the residual, and stay above those of one that happens to fall near the track.
    odds = math.exp(min(surprise - model.gate_squared, 1000.0) / 2) / USUAL_WILD_SHARE
    odds += 2 * variance / (variance + LEAST_WILD**2)
    odds *= wild_share(tracker)
    status.n_judged = FADING * status.n_judged + 1
    status.n_gated = FADING * status.n_gated + (surprise > model.gate_squared)
    return 1 / (1 + odds)
