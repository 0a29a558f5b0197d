"""What each node is told of the penalty for missed steps, to learn from. The reward itself does not use it.

One node's sleep changes the chance of a miss very little, and a learner would need years of the team's reward to
notice. So only the nodes in earshot are told, they are told the chance of a miss and not its luck, and the allowance is
taken off. None of that changes what a node's choice is worth while the target is in its earshot.
"""

import math

import numpy as np

from sb3_uwsn.jit import Record, inner
from sb3_uwsn.watch.memory import Watchers

N_DIRECTIONS = 4

ASTRAY = 4.0
"""A track that is this many spreads from the target is simply wrong, whatever its covariance says."""


@inner
def chance_of_miss(outcome: Record, dimensions: int, radius: float) -> float:
    """The chance that an error of the track's covariance is longer than the radius. With variances ``a`` and ``b``
    along the axes of a flat ellipse, it is the mean over all directions ``t`` of::

        exp(-radius² / (2 (a cos² t + b sin² t)))

    In 3-D the vertical variance is shared between the two.
    """
    p = outcome.position_covariance
    total = squared_error = 0.0
    for i in range(dimensions):
        total += p[i, i]
        squared_error += (outcome.true_position[i] - outcome.estimated_position[i]) ** 2
    if not squared_error < ASTRAY**2 * total:  # NaN without a track
        return 0.0 if outcome.held else 1.0
    difference = math.hypot(p[0, 0] - p[1, 1], 2 * p[0, 1])  # a - b
    chance = 0.0
    for i in range(N_DIRECTIONS):
        chance += math.exp(-(radius**2) / (total + difference * math.cos(math.pi * (i + 0.5) / N_DIRECTIONS)))
    return chance / N_DIRECTIONS


@inner
def blame(task: Record, net: Watchers, in_earshot: np.ndarray, outcome: Record, penalties: np.ndarray) -> None:
    """Give the step's expected penalty, less its allowance, to each node that could have heard the target."""
    expected = task.miss_price * chance_of_miss(outcome, net.model.dimensions, net.costs.hold_radius)
    for i in range(len(in_earshot)):
        penalties[in_earshot[i].node] = expected - outcome.penalty_allowance
