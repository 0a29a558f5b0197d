"""The time of one live step: levels in, nodes out, bearings in, and the estimate, batteries and health read.

python benchmarks/live.py
"""

from timing import race  # isort: skip

import tempfile
from datetime import datetime, timedelta
from itertools import combinations, count
from pathlib import Path

import numpy as np

from sb3_uwsn import OnlineTracker, Scenario

N_STEPS = 300


def measurements(n_nodes):
    """Nodes at the default density, and a target that circles among them once in ``N_STEPS`` seconds."""
    generator, side = np.random.default_rng(0), 125 * n_nodes**0.5
    positions = np.column_stack([generator.uniform(-side / 2, side / 2, (n_nodes, 2)), np.full(n_nodes, 70)])
    steps = []
    for angle in np.linspace(0, 2 * np.pi, N_STEPS, endpoint=False):
        offsets = 250 * np.array([np.cos(angle), np.sin(angle)]) - positions[:, :2]
        ranges = np.hypot(*offsets.T)
        levels = 135 - 15 * np.log10(np.hypot(ranges, 50)) + generator.normal(0, 3, n_nodes)
        steps.append(
            (np.where(ranges < 350, levels, np.nan), np.arctan2(*offsets.T) + generator.normal(0, 0.04, n_nodes))
        )
    return Scenario(n_nodes=n_nodes, field_size=side), positions, steps


def live_step(scheduler, n_nodes=64, tracker="calibrating", save_to=None):
    scenario, positions, steps = measurements(n_nodes)
    live, clock = OnlineTracker(scenario.replace(tracker=tracker), scheduler, positions), count()

    def step():
        levels, bearings = steps[(time := next(clock)) % N_STEPS]
        state = live.update({node: bearings[node] for node in live.listen(time, levels).tolist()})
        if save_to:
            live.save(save_to)
        return state.estimate, state.covariance, state.batteries, state.health

    return step


def stone_soup_choices():
    """Choosing 3 of 10 sensors in Stone Soup: with our manager, and with its own search over the same subsets."""
    from stonesoup.models.transition.linear import CombinedLinearGaussianTransitionModel, ConstantVelocity
    from stonesoup.predictor.kalman import KalmanPredictor
    from stonesoup.sensormanager.reward import UncertaintyRewardFunction
    from stonesoup.types.array import StateVector
    from stonesoup.types.state import GaussianState
    from stonesoup.types.track import Track
    from stonesoup.updater.kalman import ExtendedKalmanUpdater

    from sb3_uwsn.integrations.stonesoup import BearingNode, SchedulerManager

    start, clock = datetime(2024, 1, 1), count(1)
    predictor = KalmanPredictor(CombinedLinearGaussianTransitionModel([ConstantVelocity(0.25)] * 2))
    nodes = [BearingNode(position=StateVector(place[:2]), noise_covar=[[0.0016]]) for place in measurements(10)[1]]
    manager = SchedulerManager(sensors=set(nodes), predictor=predictor, scheduler="greedy")
    reward = UncertaintyRewardFunction(predictor, ExtendedKalmanUpdater(None))

    def scene():
        now = start + timedelta(seconds=next(clock))
        return {Track([GaussianState([0, 4, 0, 2], np.diag([25, 1, 25, 1]), now - timedelta(seconds=1))])}, now

    def stock():
        tracks, now = scene()
        wake = {node: [next(iter(node.actions(now, start))).action_from_value(True)] for node in nodes}
        return max(combinations(nodes, 3), key=lambda some: reward({node: wake[node] for node in some}, tracks, now))

    for node in nodes:
        node.timestamp = start
    return {"SchedulerManager, greedy": lambda: manager.choose_actions(*scene()), "UncertaintyRewardFunction": stock}


def main():
    with tempfile.TemporaryDirectory() as folder:
        contenders = {name: live_step(name) for name in ("pretrained", "greedy", "dp")}
        contenders["pretrained, plain tracker"] = live_step("pretrained", tracker="plain")
        contenders["pretrained, 10,000 nodes"] = live_step("pretrained", 10_000)
        contenders["pretrained, saved each step"] = live_step("pretrained", save_to=Path(folder, "state.npz"))
        for name, seconds in race(contenders | stone_soup_choices(), seconds=0.25, rounds=3).items():
            print(f"{name:32}{1000 * seconds:9.3f} ms")


if __name__ == "__main__":
    main()
