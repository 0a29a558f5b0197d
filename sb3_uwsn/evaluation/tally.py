"""The sums that a run keeps in place of its steps."""

from dataclasses import dataclass

import numpy as np

from sb3_uwsn.jit import kernel, record
from sb3_uwsn.physics import symmetric

MAX_STEP_BINS = 1000
"""The steps of a longer pass are pooled into this many spans."""

PASS = record(
    episode=np.int32,
    number=np.int32,  # within the episode, from 0
    vessel=np.int32,  # of a replayed track, else -1
    steps=np.int32,
    reported=np.int32,  # steps in which a report reached the head
    complete=bool,  # the episode did not end before the pass did
    lost=bool,
    truncated=bool,  # the passes ran out here, before the event that ends the episode
    squared_error=float,  # this and the rest are sums over the steps
    bound=float,
    nees=float,
    energy=float,
    reward=float,
    cost=float,
    members=float,
    mock_distance=float,
)

STEP = record(steps=np.int64, squared_error=float, bound=float, energy=float)


@dataclass(frozen=True)
class Run:
    """What one scheduler did in all the episodes."""

    passes: np.ndarray  # PASS, by episode and then by number
    by_step: np.ndarray  # STEP, for each step of a pass
    spent: np.ndarray  # (n_nodes,) J in all episodes, without idling
    most_spent: np.ndarray  # (n_episodes,) J by each episode's busiest node, without idling
    timing: np.ndarray  # the number of timed calls, and the mean and the variance of the seconds per decision
    opening: np.ndarray  # (steps, size) the places chosen at the start of the first episode, to replay it


@kernel
def add_step(
    models: np.ndarray,
    outcomes: np.ndarray,
    running: np.ndarray,
    bounds: np.ndarray,
    passes: np.ndarray,
    by_step: np.ndarray,
) -> np.ndarray:
    """Add one step to each running copy's pass, and return the copies whose pass it ended."""
    model, ended = models[0], np.zeros(len(outcomes), np.bool_)
    for b in range(len(outcomes)):
        if not running[b]:
            continue
        outcome, sums = outcomes[b], passes[b]
        truth, estimate, p = outcome.true_position, outcome.estimated_position, outcome.position_covariance
        error = (truth[0] - estimate[0], truth[1] - estimate[1], truth[2] - estimate[2])
        information = symmetric.inverse((p[0, 0], p[0, 1], p[1, 1], p[0, 2], p[1, 2], p[2, 2]), model.dimensions)
        squared_error = symmetric.dot(error, error)

        sums.number, sums.vessel, sums.truncated = outcome.pass_index, outcome.vessel, outcome.truncated
        sums.complete = outcome.step + 1 == model.n_steps
        sums.lost = sums.complete and squared_error > (model.spacing / 2) ** 2
        sums.steps += 1
        sums.squared_error += squared_error
        sums.bound += bounds[b]
        sums.nees += symmetric.dot(error, symmetric.times(information, error))
        sums.energy += outcome.energy
        sums.reward += outcome.reward
        sums.cost -= outcome.accuracy_reward + outcome.energy_reward
        sums.members += outcome.n_members
        if outcome.n_reports > 0:
            sums.reported += 1
            sums.mock_distance += outcome.mock_distance
        ended[b] = sums.complete or outcome.terminated or outcome.truncated

        span = by_step[outcome.step * len(by_step) // model.n_steps]
        span.steps += 1
        span.squared_error += squared_error
        span.bound += bounds[b]
        span.energy += outcome.energy
    return ended
