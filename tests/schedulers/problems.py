"""Networks to decide on, and the objectives worked out from their public state."""

from itertools import combinations

import numpy as np

from sb3_uwsn.envs.scale import measure_scale
from sb3_uwsn.envs.simulator import Simulator
from sb3_uwsn.planning.objective import good_subsets
from sb3_uwsn.scenario.settings import Scenario

DEFAULT = Scenario()
LARGE = Scenario(n_nodes=600, n_candidates=100, cluster_size=8, n_steps=10)
GRID = [(east, north, 60) for east in (-100, 0, 100) for north in (-100, 0, 100)]
SCENARIOS = {
    "default": DEFAULT,
    "sparse": Scenario(n_nodes=14),
    "3-D": Scenario(dimensions=3),
    "one node": Scenario(cluster_size=1),
    "free size": Scenario(n_nodes=30, n_candidates=7, cluster_size=(0, 4)),
    "two to four": Scenario(n_nodes=20, n_candidates=7, cluster_size=(2, 4), dimensions=3, tracker="calibrating"),
}


def under_way(scenario, n_copies, n_steps=5, seed=0):
    """A simulator in the scenario's own units after some greedy steps, and its features."""
    simulator = Simulator(scenario, measure_scale(scenario), n_copies, 1)
    simulator.seed(seed + np.arange(n_copies))
    features = simulator.reset()
    for _ in range(n_steps):
        objective = simulator.observer.spread_objective(simulator.observer.pose(simulator.networks), 0.1)
        features = simulator.step(good_subsets(objective, *scenario.sizes)).features
    return simulator, features


def posed(scenario, n_copies, n_steps=5):
    """The problem of such a simulator."""
    simulator = under_way(scenario, n_copies, n_steps)[0]
    return simulator.observer.pose(simulator.networks)


def run(scheduler, n_copies):
    """The outcomes (steps, copies) of whole episodes."""
    (simulator, features), outcomes = under_way(scheduler.scenario, n_copies, 0), []
    while simulator.running.any():
        features, outcome, _ = simulator.step(scheduler.decide(simulator.networks, features))
        outcomes.append(outcome)
    return np.stack(outcomes)


def subsets(state, sizes):
    n = len(state.candidates)
    return [list(subset) for size in range(min(sizes[0], n), sizes[1] + 1) for subset in combinations(range(n), size)]


def chosen_places(scheduler, state):
    return [state.candidates.tolist().index(node) for node in scheduler.select(state)]


def spread_and_energy(state, subset, scale, price):
    posterior = np.linalg.inv(np.linalg.inv(state.covariance) + state.information[subset].sum(0))
    return np.sqrt(posterior.trace()) / scale.spread + price * state.costs[subset].sum() / scale.energy


def psi(state, sizes, weight):
    """Eq. (2) as a function of the subset, scaled as the manual says."""
    n, information, listed = len(state.candidates), state.information, state.arrays.candidates[0]
    size = min(n, sizes[1])
    prior = np.linalg.inv(state.covariance) * (size == 1)

    def determinant(subset):
        return np.linalg.det(prior + information[subset].sum(0))

    built = [information.trace(axis1=1, axis2=2).argmax()]
    while len(built) < size:
        built.append(max(set(range(n)) - set(built), key=lambda place: determinant([*built, place])))
    drains = listed["own_cost"][:n] / state.batteries[state.candidates]
    drains += listed["head_cost"][:n] / state.batteries[state.head]
    cheapest, dearest = np.sort(drains)[: sizes[0]].sum(), np.sort(drains)[-size:].sum()

    def score(subset):
        thrift = (dearest - drains[subset].sum()) / (dearest - cheapest) if n > sizes[0] else 1
        return weight * determinant(subset) / determinant(built) + (1 - weight) * thrift

    return score
