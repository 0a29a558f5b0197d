"""Drives the simulator in hand-made units, which saves each new scenario's pilot passes."""

import numpy as np

from sb3_uwsn.envs.simulator import Simulator, Step
from sb3_uwsn.envs.task import Scale
from sb3_uwsn.planning.objective import best_subsets
from sb3_uwsn.scenario.presets import resolve

SCALE = Scale(spread=3.8, energy=0.33, price=0.15, greedy_price=0.07)
SHARP = {"bearing_floor_deg": 0.01, "bearing_noise_deg": 0, "level_noise_db": 0}
"""A sensor that is all but exact."""


def started(n_copies=1, seed=0, n_threads=1, **settings):
    """A simulator whose copies have begun the episodes of consecutive seeds."""
    simulator = Simulator(resolve(**settings), SCALE, n_copies, n_threads)
    simulator.seed(seed + np.arange(n_copies))
    simulator.reset()
    return simulator


def dp(simulator):
    observer = simulator.observer
    return best_subsets(observer.paper_objective(observer.pose(simulator.networks)), *observer.sizes)


def nearest(simulator):
    """The rule that wakes the candidates nearest to the estimate."""
    networks = simulator.networks
    listed = np.take_along_axis(networks.nodes, networks.candidates["node"], axis=1)
    distances = np.hypot(listed["east"] - networks.mean[:, :1], listed["north"] - networks.mean[:, 1:2])
    distances[np.arange(listed.shape[1]) >= networks.status["n_candidates"][:, None]] = np.inf
    return np.sort(np.argsort(distances)[:, : simulator.scenario.sizes[1]])


def places(*chosen):
    """The rule that always wakes the same places."""
    return lambda simulator: np.tile(np.array(chosen, np.int64), (simulator.n_copies, 1))


def fly(simulator, rule=dp, n_steps=np.inf):
    """The steps to the end of every episode, stacked as (steps, copies, ...)."""
    steps = []
    while simulator.running.any() and len(steps) < n_steps:
        steps.append(simulator.step(rule(simulator)))
    return Step(*map(np.stack, zip(*steps, strict=True)))


def errors(outcomes):
    return np.linalg.norm(outcomes["true_position"] - outcomes["estimated_position"], axis=-1)


def rmse(outcomes):
    return np.sqrt(np.mean(errors(outcomes) ** 2))


def nees(outcomes, dimensions=2):
    """The position's normalised squared error over its ideal mean."""
    error = (outcomes["true_position"] - outcomes["estimated_position"])[..., :dimensions]
    inverse = np.linalg.inv(outcomes["position_covariance"][..., :dimensions, :dimensions])
    return np.einsum("...i,...ij,...j", error, inverse, error) / dimensions


def positions(records):
    """(..., 3) east, north and depth of nodes or targets."""
    return np.stack([records[axis] for axis in ("east", "north", "depth")], axis=-1)


def wrapped(angles):
    return np.angle(np.exp(1j * angles))


def offsets(simulator, flight):
    """(steps, copies, members, 3) from each member to the target, for a flight of one episode."""
    nodes = positions(simulator.networks.nodes)[np.arange(simulator.n_copies)[:, None], flight.members["node"]]
    truth = flight.outcomes["true_position"].copy()
    if simulator.scenario.dimensions == 2:
        truth[..., 2] = simulator.scenario.target.depth
    return truth[:, :, None] - nodes


def azimuth_errors(simulator, flight):
    """(steps, copies, members) reported less true azimuth; NaN without a report."""
    lines = offsets(simulator, flight)
    with np.errstate(invalid="ignore"):
        return wrapped(flight.members["azimuth"] - np.arctan2(lines[..., 0], lines[..., 1]))


def thorp(kilohertz):
    """dB/km."""
    f2 = kilohertz**2
    return 0.11 * f2 / (1 + f2) + 44 * f2 / (4100 + f2) + 2.75e-4 * f2 + 0.003
