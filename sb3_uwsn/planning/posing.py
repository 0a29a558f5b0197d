"""Reading one step's problem from the networks.

:func:`pose_step` and :func:`pose_candidate` are the only readers. Rules get their results as a
:class:`~sb3_uwsn.planning.problem.Problem`, and the observation encodes the same results.
"""

from typing import Any, NamedTuple

import numpy as np

from sb3_uwsn.jit import Record, inner, kernel, record
from sb3_uwsn.network.energy import battery
from sb3_uwsn.network.memory import NOBODY, Networks, one
from sb3_uwsn.physics import symmetric
from sb3_uwsn.physics.motion import VX, VY, X, Y
from sb3_uwsn.physics.symmetric import Symmetric
from sb3_uwsn.tracking.angles import sight
from sb3_uwsn.tracking.calibration import compass_bias, health
from sb3_uwsn.tracking.information import information
from sb3_uwsn.tracking.state import position_covariance

N_PACKED = len(symmetric.ZERO)


class StepFacts(NamedTuple):
    """What all candidates of a step have in common."""

    prior: Symmetric  # the predicted position's covariance, m²
    variance_rate: float  # at which its trace grows through the position's tie to the velocity, m²/s
    steps_left: int
    mean_battery: float  # J
    head_battery: float  # J; the mean where there is no head


class CandidateFacts(NamedTuple):
    """What is known of one candidate. ``Problem`` explains the fields."""

    information: Symmetric
    range: float
    closing_speed: float
    own_cost: float
    head_cost: float
    battery: float
    health: float
    bias_variance: float
    bearing_variance: float


@inner
def mean_battery(net: Networks) -> float:
    """The energy left in a node, on average over all nodes, J."""
    return max(net.model.capacity - net.status.total_spent / len(net.nodes), 0.0)


@inner
def pose_step(net: Networks) -> StepFacts:
    status = net.status
    mean = mean_battery(net)
    return StepFacts(
        prior=position_covariance(net),
        variance_rate=2 * (net.covariance[X, VX] + net.covariance[Y, VY]),
        steps_left=max(status.pass_length - status.step, 0),
        mean_battery=mean,
        head_battery=mean if status.head == NOBODY else battery(status, net.nodes[status.head]),
    )


@inner
def pose_candidate(net: Networks, candidate: Record) -> CandidateFacts:
    node = net.nodes[candidate.node]
    line = sight(net.model, net.mean, node)
    _, bias_variance = compass_bias(net, node)
    return CandidateFacts(
        information=information(net, candidate, line),
        range=line.slant,
        closing_speed=-(line.east * net.mean[VX] + line.north * net.mean[VY]) / line.slant,
        own_cost=candidate.own_cost,
        head_cost=candidate.head_cost,
        battery=battery(net.status, node),
        health=health(node),
        bias_variance=bias_variance,
        bearing_variance=candidate.variance,
    )


@inner
def bias_share(facts: CandidateFacts) -> float:
    """The share of a bearing's variance that is doubt about the node's compass bias."""
    return facts.bias_variance / (facts.bias_variance + facts.bearing_variance)


class Terms(NamedTuple):
    """The part of a problem that every search needs, as kernels read it. Empty places hold zeros."""

    prior_information: np.ndarray  # (batch, 6) the inverse of the prior covariance, packed, 1/m²
    information: np.ndarray  # (batch, places, 6) packed, 1/m²
    costs: np.ndarray  # (batch, places) J
    drains: np.ndarray  # (batch, places)


STEP_DETAILS = record(prior=(float, N_PACKED), steps_left=np.int64, mean_battery=float, head_battery=float)
CANDIDATE_DETAILS = record(
    range=float,
    closing_speed=float,
    own_cost=float,
    head_cost=float,
    battery=float,
    health=float,
    bias_variance=float,
    bearing_variance=float,
    bias_share=float,
)


class Details(NamedTuple):
    """The rest of a problem, which is worked out only for a rule that asks for some of it."""

    steps: np.ndarray  # (batch,) STEP_DETAILS
    candidates: np.ndarray  # (batch, places) CANDIDATE_DETAILS


@inner
def drain(own_cost: Any, own_battery: Any, head_cost: Any, head_battery: Any) -> Any:
    """The shares of their remaining batteries that a report takes from the member and the head: the paper's eq. (4)."""
    return own_cost / own_battery + head_cost / head_battery


@kernel
def pose_terms(networks: Networks) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The fields of :class:`Terms` for a batch."""
    batch, n_places = networks.candidates.shape
    prior_information = np.empty((batch, N_PACKED))
    informations = np.empty((batch, n_places, N_PACKED))
    costs = np.empty((batch, n_places))
    drains = np.empty((batch, n_places))
    for b in range(batch):
        net = one(networks, b)
        step = pose_step(net)
        known = symmetric.inverse(step.prior, net.model.dimensions)
        for entry in range(N_PACKED):
            prior_information[b, entry] = known[entry]
        for place in range(n_places):
            matrix = symmetric.ZERO
            costs[b, place] = drains[b, place] = 0.0
            if place < net.status.n_candidates:
                facts = pose_candidate(net, net.candidates[place])
                matrix = facts.information
                costs[b, place] = facts.own_cost + facts.head_cost
                drains[b, place] = drain(facts.own_cost, facts.battery, facts.head_cost, step.head_battery)
            for entry in range(N_PACKED):
                informations[b, place, entry] = matrix[entry]
    return prior_information, informations, costs, drains


@kernel
def pose_details(networks: Networks, steps: np.ndarray, candidates: np.ndarray) -> None:
    """Fill the fields of :class:`Details` for a batch."""
    for b in range(len(steps)):
        net = one(networks, b)
        step = pose_step(net)
        for entry in range(N_PACKED):
            steps[b].prior[entry] = step.prior[entry]
        steps[b].steps_left = step.steps_left
        steps[b].mean_battery = step.mean_battery
        steps[b].head_battery = step.head_battery
        for place in range(net.status.n_candidates):
            facts = pose_candidate(net, net.candidates[place])
            row = candidates[b, place]
            row.range = facts.range
            row.closing_speed = facts.closing_speed
            row.own_cost = facts.own_cost
            row.head_cost = facts.head_cost
            row.battery = facts.battery
            row.health = facts.health
            row.bias_variance = facts.bias_variance
            row.bearing_variance = facts.bearing_variance
            row.bias_share = bias_share(facts)
