"""The candidates' features: the observation of every id but the paper's. They come from the network alone."""

import math

import numpy as np

from sb3_uwsn.envs.task import charge_left, mean_charge_left, priced_cost
from sb3_uwsn.jit import Record, borrow, inner, kernel
from sb3_uwsn.network.bearings import information, position_covariance, sight
from sb3_uwsn.network.calibration import compass_bias, health
from sb3_uwsn.network.memory import NOBODY, Networks, one
from sb3_uwsn.physics import symmetric
from sb3_uwsn.physics.motion import VX, VY, X, Y
from sb3_uwsn.physics.symmetric import Symmetric
from sb3_uwsn.planning.objective import Objective
from sb3_uwsn.subsets import AVAILABLE, COST, GAIN, ItemLayout

RANGE, CLOSING, DEFICIT, SUSPICION, DOUBT = range(COST + 1, COST + 6)
"""A candidate's further features. Only the ``health`` observation has the last two."""

ENERGY, HEAD_ENERGY, DRAIN = range(3)
N_EXTRAS = 3
"""The columns that follow them."""

LOG_SPREAD, TIME_LEFT, CARRY, MEAN_USED, HEAD_DEFICIT = range(5)
N_CONTEXT = 5
"""The context."""

HORIZON = 10
"""Steps beyond which the end of the pass looks equally far."""

LIMIT = 100.0
"""No entry is larger in size."""


def item_layout(dimensions: int, with_health: bool) -> ItemLayout:
    """The layout of the features."""
    return ItemLayout(dimensions, DOUBT + 1 if with_health else DEFICIT + 1, N_EXTRAS, N_CONTEXT)


@inner
def _put(values: np.ndarray, first: int, matrix: Symmetric, n_packed: int) -> None:
    for entry in range(n_packed):
        values[first + entry] = matrix[entry]


@inner
def _major_axis(covariance: Symmetric) -> tuple[float, float]:
    """The cosine and sine of the horizontal direction of the greatest variance."""
    half_difference, shared = (covariance[0] - covariance[2]) / 2, covariance[1]
    radius = math.sqrt(half_difference**2 + shared**2)
    double_cos = half_difference / radius if radius > 1e-9 * covariance[0] else 1.0
    return math.sqrt(max(1 + double_cos, 0.0) / 2), math.copysign(math.sqrt(max(1 - double_cos, 0.0) / 2), shared)


@inner
def _describe(task: Record, net: Networks, candidate: Record, row: np.ndarray, n_features: int) -> Symmetric:
    """Write a candidate's features and extras, all but its gain, and return its information."""
    model, node = net.model, net.nodes[candidate.node]
    line, charge = sight(model, net.mean, node), charge_left(net, candidate.node)
    approach = -(line.east * net.mean[VX] + line.north * net.mean[VY]) * model.step_time
    row[AVAILABLE] = 1.0
    row[COST] = priced_cost(task, net, candidate)
    row[RANGE] = line.slant / model.sensing_range
    row[CLOSING] = min(max(5 * approach / line.slant**2, -2.0), 2.0)
    row[DEFICIT] = mean_charge_left(net) - charge
    if n_features > SUSPICION:
        bias_variance = compass_bias(net, node)[1]
        row[SUSPICION], row[DOUBT] = 1 - health(node), bias_variance / (bias_variance + candidate.variance)
    own, head = candidate.own_cost / task.energy, candidate.head_cost / task.energy
    row[n_features + ENERGY], row[n_features + HEAD_ENERGY] = own + head, head
    row[n_features + DRAIN] = own / charge + head / charge_left(net, net.status.head)
    return information(net, candidate, line)


@inner
def write_features(task: Record, net: Networks, values: np.ndarray) -> None:
    """Fill one observation. Matrices are in the axes of the prior's ellipse, and in units of its total variance."""
    model, status, n_packed = net.model, net.status, 3 * (net.model.dimensions - 1)
    first_context = len(values) - N_CONTEXT - n_packed
    row_size = first_context // len(net.candidates)
    prior = position_covariance(net)
    variance, (cos, sin) = symmetric.trace(prior), _major_axis(prior)
    for i in range(status.n_candidates * row_size, first_context):
        values[i] = 0.0
    for c in range(status.n_candidates):
        row = values[c * row_size : (c + 1) * row_size]
        matrix = _describe(task, net, net.candidates[c], row, row_size - n_packed - N_EXTRAS)
        total = max(symmetric.trace(matrix), 1e-300)
        row[GAIN] = math.log(1 + total * variance)
        _put(row, row_size - n_packed, symmetric.scale(symmetric.rotate(matrix, cos, sin), 1 / total), n_packed)

    context, mean_charge = values[first_context:], mean_charge_left(net)
    context[LOG_SPREAD] = math.log(variance / task.spread**2) / 2
    context[TIME_LEFT] = min(max(model.n_steps - status.step, 0) / HORIZON, 1.0)
    context[CARRY] = 2 * model.step_time * (net.covariance[X, VX] + net.covariance[Y, VY]) / variance
    context[MEAN_USED] = 1 - mean_charge
    context[HEAD_DEFICIT] = 0.0 if status.head == NOBODY else mean_charge - charge_left(net, status.head)
    _put(values, first_context + N_CONTEXT, symmetric.scale(symmetric.rotate(prior, cos, sin), 1 / variance), n_packed)
    for i in range(len(values)):
        values[i] = min(max(values[i], np.float32(-LIMIT)), np.float32(LIMIT))


@kernel
def write_all_features(task: np.ndarray, networks: Networks, observations: np.ndarray) -> None:
    """Fill an observation for each network of a batch."""
    for b in range(len(observations)):
        write_features(task[0], one(networks, b), borrow(observations)[b])


@kernel
def _read(
    observations: np.ndarray, dimensions: int, row_size: int, cost_column: int, price: float
) -> tuple[np.ndarray, ...]:
    n_packed, batch = 3 * (dimensions - 1), len(observations)
    first_context = observations.shape[1] - N_CONTEXT - n_packed
    n_candidates = first_context // row_size
    n_available, base = np.empty(batch, np.int64), np.empty((batch, 6))
    informations, costs, weight = np.empty((batch, n_candidates, 6)), np.empty((batch, n_candidates)), np.empty(batch)
    for b in range(batch):
        values = borrow(observations)[b]
        n_available[b], weight[b] = 0, math.exp(values[first_context + LOG_SPREAD])
        for c in range(n_candidates):
            first = c * row_size
            n_available[b] += values[first + AVAILABLE] > 0.5
            costs[b, c], size = price * values[first + cost_column], math.exp(float(values[first + GAIN])) - 1
            for entry in range(6):
                informations[b, c, entry] = (
                    size * values[first + row_size - n_packed + entry] if entry < n_packed else 0
                )
        for entry in range(6):
            base[b, entry] = values[first_context + N_CONTEXT + entry] if entry < n_packed else 0
        prior = symmetric.inverse((base[b, 0], base[b, 1], base[b, 2], base[b, 3], base[b, 4], base[b, 5]), dimensions)
        for entry in range(6):
            base[b, entry] = prior[entry]
    return n_available, base, informations, costs, weight


def read_objective(layout: ItemLayout, features: np.ndarray, extra: int, price: float, fisher: bool) -> Objective:
    """The posterior's spread in the scenario's units, plus ``price`` times one of the candidates' extra columns."""
    n_available, *rest = _read(features, layout.dimensions, layout.row_size, layout.n_features + extra, float(price))
    base, informations, costs, weight = rest
    return Objective(fisher, layout.dimensions, n_available, base, informations, costs, weight, np.zeros(len(weight)))
