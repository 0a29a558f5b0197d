"""The chance that a node hears a target, and the densities of the levels that it reports."""

import math

import numpy as np

from sb3_uwsn.jit import Record, inner, kernel
from sb3_uwsn.models.slots import propagation
from sb3_uwsn.physics.acoustics import CLUTTER_EXCESS
from sb3_uwsn.physics.geometry import AT_ONCE, Line, line_of_sight
from sb3_uwsn.physics.motion import Target

N_CHANCES = 64
FARTHEST = 1.15
"""The table of chances has that many entries, out to this many sensing ranges."""

ODD_LEVEL = 0.02 / 60
"""Per dB: one level in fifty may be anything within 60 dB. So levels that fit no model count for nothing."""


@inner
def below(deviations: float) -> float:
    """The standard normal distribution function, to within 0.01 and with a logistic's longer tails."""
    return 1 / (1 + math.exp(min(-1.702 * deviations, 700.0)))


@inner
def normal_density(residual: float, variance: float) -> float:
    return math.exp(-residual * residual / (2 * variance)) / math.sqrt(math.tau * variance)


@inner
def line_at(model: Record, distance: float, node_depth: float) -> Line:
    """From a node to a target at this horizontal distance."""
    return line_of_sight(Target(0.0, distance, model.target_depth, 0.0, 0.0, 0.0, 0.0), 0.0, 0.0, node_depth, AT_ONCE)


@inner
def chance_of_level(model: Record, level: float, variance: float) -> float:
    """That a level with this mean in dB and variance is measured above the threshold."""
    return below((level - model.member_level) / math.sqrt(variance + model.level_variance))


@inner
def density_of_level(model: Record, measured: float, level: float, variance: float) -> float:
    """The density per dB of measuring such a level. If none is given, it is the chance of any above the threshold."""
    if math.isnan(measured):
        return chance_of_level(model, level, variance)
    return normal_density(measured - level, variance + model.level_variance) + ODD_LEVEL


@inner
def density_of_false_level(model: Record, measured: float) -> float:
    """The same for a false alarm."""
    if math.isnan(measured):
        return 1.0
    excess = measured - model.member_level
    return (math.exp(-excess / CLUTTER_EXCESS) / CLUTTER_EXCESS if excess >= 0 else 0.0) + ODD_LEVEL


@kernel
def chances_by_range(models: np.ndarray, beliefs: np.ndarray) -> np.ndarray:
    """The chance that a node hears a target of which only the cell is known, at even steps of the squared distance."""
    model = models[0]
    belief = beliefs[0]
    chances = np.empty(N_CHANCES)
    for i in range(N_CHANCES):
        distance = FARTHEST * model.sensing_range * math.sqrt((i + 0.5) / N_CHANCES)
        level = belief.source_level - propagation(model).loss(line_at(model, distance, belief.node_depth))
        in_range = below((model.sensing_range - distance) / (0.07 * model.sensing_range))
        chances[i] = belief.most_chance * in_range * chance_of_level(model, level, belief.source_variance)
    return chances
