"""The candidates' features: a step's problem, encoded for a learner. They are the observation of every id but the
paper's.

A row for each place holds ``ROW_COLUMNS``, ``EXTRA_COLUMNS`` and the direction of the candidate's information. The
context that follows holds ``CONTEXT_COLUMNS`` and the shape of the prior. Those tables give the columns' order.
"""

import math
from typing import NamedTuple

import numpy as np

from sb3_uwsn.envs.task import price_of
from sb3_uwsn.jit import Record, borrow, inner, kernel
from sb3_uwsn.network.memory import Networks, one
from sb3_uwsn.physics import symmetric
from sb3_uwsn.physics.symmetric import Symmetric
from sb3_uwsn.planning.posing import CandidateFacts, StepFacts, bias_share, drain, pose_candidate, pose_step
from sb3_uwsn.subsets import AVAILABLE, COST, GAIN, ItemLayout

HORIZON = 10
"""Steps beyond which the end of the pass looks equally far."""

CLOSING_STEPS = 5
MAX_CLOSING = 2.0
"""The target's approach is shown over this many steps, and up to this many times the range."""

LIMIT = 100.0
"""No entry is larger in size."""


class Column(NamedTuple):
    """An entry of the observation, as the manual and an exported policy describe it."""

    name: str
    meaning: str


ROW_COLUMNS = (
    Column("available", "1 if the place holds a candidate; an empty place is all zeros"),
    Column("gain", "log(1 + the trace of its information times the prior's total variance)"),
    Column("cost", "the price that the reward puts on waking it"),
    Column("range", "its slant range to the estimate, over the sensing range"),
    Column("closing", "five times the share of that range by which the target nears it in a step, within -2..2"),
    Column("deficit", "the mean battery less its own, as a share of the capacity"),
    Column("suspicion", "1 less its health"),
    Column("doubt", "the share of its bearing's variance that is doubt about its compass bias"),
)
"""What a shared network reads of a candidate. Only the ``health`` observation has the last two."""
RANGE, CLOSING, DEFICIT, SUSPICION, DOUBT = range(COST + 1, len(ROW_COLUMNS))

EXTRA_COLUMNS = (
    Column("energy", "what waking it costs it and the head, in the scenario's unit of energy"),
    Column("head_energy", "the head's part of that"),
    Column("drain", "the same two costs, each over the share of its payer's battery that is left"),
)
N_EXTRAS = len(EXTRA_COLUMNS)
ENERGY, HEAD_ENERGY, DRAIN = range(N_EXTRAS)

CONTEXT_COLUMNS = (
    Column("log_spread", "the log of the root of the prior's total variance, in the scenario's unit of spread"),
    Column("time_left", f"steps left in the pass over {HORIZON}, at most 1; 1 on an open-ended track"),
    Column("carry", "the share by which the velocity's error grows the prior's total variance in a step"),
    Column("mean_used", "the share of the mean battery that is spent"),
    Column("head_deficit", "the mean battery less the head's, as a share of the capacity"),
)
N_CONTEXT = len(CONTEXT_COLUMNS)
LOG_SPREAD, TIME_LEFT, CARRY, MEAN_USED, HEAD_DEFICIT = range(N_CONTEXT)

_PACKED_ENTRIES = ("xx", "xy", "yy", "xz", "yz", "zz")
_FRAME = "scaled to unit trace, with x along the major axis of the prior's ellipse"


def item_layout(dimensions: int, with_health: bool) -> ItemLayout:
    """The layout of the features."""
    return ItemLayout(dimensions, DOUBT + 1 if with_health else DEFICIT + 1, N_EXTRAS, N_CONTEXT)


def named_columns(layout: ItemLayout) -> tuple[list[Column], list[Column]]:
    """Every column of a place's row, and every column of the context, in order."""
    entries = _PACKED_ENTRIES[: layout.n_packed]
    direction = [Column(f"direction_{entry}", f"its information matrix, {_FRAME}") for entry in entries]
    prior = [Column(f"prior_{entry}", f"the prior's covariance, {_FRAME}") for entry in entries]
    return [*ROW_COLUMNS[: layout.n_features], *EXTRA_COLUMNS, *direction], [*CONTEXT_COLUMNS, *prior]


@inner
def _put(values: np.ndarray, first: int, matrix: Symmetric, n_packed: int) -> None:
    for entry in range(n_packed):
        values[first + entry] = matrix[entry]


@inner
def _major_axis(covariance: Symmetric) -> tuple[float, float]:
    """The cosine and sine of the horizontal direction of the greatest variance."""
    xx, xy, yy, _, _, _ = covariance
    half_difference = (xx - yy) / 2
    radius = math.sqrt(half_difference**2 + xy**2)
    double_cos = half_difference / radius if radius > 1e-9 * xx else 1.0  # a circle has no major axis
    return math.sqrt(max(1 + double_cos, 0.0) / 2), math.copysign(math.sqrt(max(1 - double_cos, 0.0) / 2), xy)


@inner
def _write_row(
    task: Record, model: Record, step: StepFacts, facts: CandidateFacts, row: np.ndarray, n_features: int
) -> None:
    """A candidate's features and extras, all but its gain."""
    closing = CLOSING_STEPS * model.step_time * facts.closing_speed / facts.range
    row[AVAILABLE] = 1.0
    row[COST] = price_of(task, model.capacity, step, facts.own_cost, facts.battery, facts.head_cost)
    row[RANGE] = facts.range / model.sensing_range
    row[CLOSING] = min(max(closing, -MAX_CLOSING), MAX_CLOSING)
    row[DEFICIT] = (step.mean_battery - facts.battery) / model.capacity
    if n_features > SUSPICION:
        row[SUSPICION] = 1 - facts.health
        row[DOUBT] = bias_share(facts)
    drained = drain(facts.own_cost, facts.battery, facts.head_cost, step.head_battery)
    row[n_features + ENERGY] = (facts.own_cost + facts.head_cost) / task.energy
    row[n_features + HEAD_ENERGY] = facts.head_cost / task.energy
    row[n_features + DRAIN] = drained * (model.capacity / task.energy)


@inner
def _write_context(task: Record, model: Record, step: StepFacts, context: np.ndarray) -> None:
    variance = symmetric.trace(step.prior)
    context[LOG_SPREAD] = math.log(variance / task.spread**2) / 2
    context[TIME_LEFT] = min(step.steps_left / HORIZON, 1.0)
    context[CARRY] = model.step_time * step.variance_rate / variance
    context[MEAN_USED] = 1 - step.mean_battery / model.capacity
    context[HEAD_DEFICIT] = (step.mean_battery - step.head_battery) / model.capacity


@inner
def write_features(task: Record, net: Networks, values: np.ndarray) -> None:
    """Fill one observation. Matrices are in the axes of the prior's ellipse, and in units of its total variance."""
    n_packed = 3 * (net.model.dimensions - 1)
    first_context = len(values) - N_CONTEXT - n_packed
    row_size = first_context // len(net.candidates)
    step = pose_step(net)
    variance = symmetric.trace(step.prior)
    cos, sin = _major_axis(step.prior)

    for place in range(net.status.n_candidates):
        row = values[place * row_size : (place + 1) * row_size]
        facts = pose_candidate(net, net.candidates[place])
        _write_row(task, net.model, step, facts, row, row_size - n_packed - N_EXTRAS)
        total = max(symmetric.trace(facts.information), 1e-300)
        row[GAIN] = math.log(1 + total * variance)
        direction = symmetric.scale(symmetric.rotate(facts.information, cos, sin), 1 / total)
        _put(row, row_size - n_packed, direction, n_packed)
    for i in range(net.status.n_candidates * row_size, first_context):
        values[i] = 0.0

    _write_context(task, net.model, step, values[first_context:])
    shape = symmetric.scale(symmetric.rotate(step.prior, cos, sin), 1 / variance)
    _put(values, first_context + N_CONTEXT, shape, n_packed)
    for i in range(len(values)):
        values[i] = min(max(values[i], np.float32(-LIMIT)), np.float32(LIMIT))


@kernel
def write_all_features(task: np.ndarray, networks: Networks, observations: np.ndarray) -> None:
    """Fill an observation for each network of a batch."""
    for b in range(len(observations)):
        write_features(task[0], one(networks, b), borrow(observations)[b])
