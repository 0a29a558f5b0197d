"""What a scenario asks of a scheduler: the units of accuracy and energy, their exchange rate, and when to stop."""

import math
from dataclasses import dataclass

import numpy as np

from sb3_uwsn.jit import Record, as_record, inner
from sb3_uwsn.network.energy import battery
from sb3_uwsn.network.memory import Networks
from sb3_uwsn.planning.posing import StepFacts, pose_step
from sb3_uwsn.scenario.settings import Scenario

LIFETIME_BONUS = 2.0
"""What a step of life earns on top of the tracking reward."""


@dataclass(frozen=True)
class Scale:
    """A scenario's own units, which make observations and rewards alike at any physical scale.

    :param spread: DP's mean position spread (the root of the covariance's trace), m.
    :param energy: DP's mean spending on members in a step, J.
    :param price: The reward's price of that much energy, in units of that spread.
    :param greedy_price: The price at which a one-step scheduler strikes the same balance. It is lower, because a
        bearing goes on improving the track in later steps, which such a scheduler does not count.
    :param mock_distance: DP's mean mock-data distance.
    :param step_energy: DP's mean spending in a step, with hand-overs and idling, J.
    """

    spread: float
    energy: float
    price: float = 0.0
    greedy_price: float = 0.0
    mock_distance: float = 1.0
    step_energy: float = 1.0


def build_task(scenario: Scenario, scale: Scale) -> np.ndarray:
    """The task's constants, as one record for the kernels."""
    reward = scenario.reward
    price = scale.price * reward.energy_weight
    lives = reward.kind == "lifetime"
    return as_record(
        spread=scale.spread,
        energy=scale.energy,
        price=price,
        battery_exponent=reward.battery_exponent,
        calibration_weight=reward.calibration_weight if scenario.tracker == "calibrating" else 0.0,
        baseline=1 + price + (LIFETIME_BONUS if lives else 0.0),
        least_reward=0.0 if lives else -np.inf,
        n_passes=scenario.n_passes,
        pass_gap=scenario.pass_gap,
        ends_at_death=scenario.ends_at == "first_death",
        ends_at_coverage=scenario.ends_at == "coverage",
    )


@inner
def scarcity(mean_charge: float, charge: float, exponent: float) -> float:
    """How many times dearer a node's energy is for the share of the capacity that it has left.

    These are the multiplicative weights that balance loads in max-min problems. They start to act while batteries are
    still well filled, which a ratio of charges does not.
    """
    return math.exp(exponent * (mean_charge - charge))


@inner
def scarce_energy(
    step: StepFacts, own: float, battery_left: float, head: float, capacity: float, exponent: float
) -> float:
    """``own`` joules from a node with this much battery and ``head`` joules from the head, each times its scarcity."""
    if exponent > 0:
        mean_charge = step.mean_battery / capacity
        own *= scarcity(mean_charge, battery_left / capacity, exponent)
        head *= scarcity(mean_charge, step.head_battery / capacity, exponent)
    return own + head


@inner
def price_of(task: Record, capacity: float, step: StepFacts, own: float, battery_left: float, head: float) -> float:
    """What the reward charges for that energy."""
    return task.price * scarce_energy(step, own, battery_left, head, capacity, task.battery_exponent) / task.energy


@inner
def priced_cost(task: Record, net: Networks, candidate: Record) -> float:
    """What the reward charges for waking a candidate."""
    battery_left = battery(net.status, net.nodes[candidate.node])
    return price_of(task, net.model.capacity, pose_step(net), candidate.own_cost, battery_left, candidate.head_cost)
