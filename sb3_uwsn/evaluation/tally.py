"""The sums that a run keeps in place of its steps."""

from dataclasses import dataclass

import numpy as np

from sb3_uwsn.jit import Record, inner, kernel, record
from sb3_uwsn.physics import symmetric

EAST, NORTH, DOWN = range(3)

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
    bound=float,  # NaN where the scenario has none
    nees=float,
    energy=float,
    reward=float,
    cost=float,
    members=float,
    mock_distance=float,
    over_limit=float,  # steps whose spread is over the comparison's limit; files of formats 1 and 2 lack it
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

    @property
    def n_episodes(self) -> int:
        """How many episodes were played."""
        return int(np.count_nonzero(self.passes["number"] == 0))

    @property
    def outlived(self) -> float:
        """The share of episodes whose passes ran out before the event that would have ended them."""
        return float(self.passes["truncated"].sum() / self.n_episodes)


@kernel
def add_step(
    n_steps: int,
    dimensions: int,
    lost_distance: float,
    spread_limit: float,
    outcomes: np.ndarray,
    running: np.ndarray,
    bounds: np.ndarray,
    passes: np.ndarray,
    by_step: np.ndarray,
) -> np.ndarray:
    """Add one step to each running copy's pass, and return the copies whose pass it ended."""
    ended = np.zeros(len(outcomes), np.bool_)
    for b in range(len(outcomes)):
        if not running[b]:
            continue
        outcome = outcomes[b]
        squared_error, nees = _errors(outcome, dimensions)

        sums = passes[b]
        sums.number = outcome.pass_index
        sums.vessel = outcome.vessel
        sums.truncated = outcome.truncated
        sums.complete = outcome.step + 1 == n_steps
        sums.lost = sums.complete and squared_error > lost_distance**2
        sums.steps += 1
        sums.squared_error += squared_error
        sums.bound += bounds[b]
        sums.nees += nees
        sums.energy += outcome.energy
        sums.reward += outcome.reward
        sums.cost -= outcome.accuracy_reward + outcome.energy_reward
        sums.over_limit += outcome.spread > spread_limit
        sums.members += outcome.n_members
        if outcome.n_reports > 0:
            sums.reported += 1
            sums.mock_distance += outcome.mock_distance
        ended[b] = sums.complete or outcome.terminated or outcome.truncated

        span = by_step[outcome.step * len(by_step) // n_steps]
        span.steps += 1
        span.squared_error += squared_error
        span.bound += bounds[b]
        span.energy += outcome.energy
    return ended


@inner
def _errors(outcome: Record, dimensions: int) -> tuple[float, float]:
    """The squared position error ``e' e`` in m², and the normalised one, ``e' P^-1 e``."""
    truth = outcome.true_position
    estimate = outcome.estimated_position
    p = outcome.position_covariance
    error = (truth[EAST] - estimate[EAST], truth[NORTH] - estimate[NORTH], truth[DOWN] - estimate[DOWN])
    covariance = (p[EAST, EAST], p[EAST, NORTH], p[NORTH, NORTH], p[EAST, DOWN], p[NORTH, DOWN], p[DOWN, DOWN])
    information = symmetric.inverse(covariance, dimensions)
    return symmetric.dot(error, error), symmetric.dot(error, symmetric.times(information, error))
