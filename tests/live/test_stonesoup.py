from datetime import datetime, timedelta
from itertools import combinations

import numpy as np
import pytest

pytest.importorskip("stonesoup")

from stonesoup.models.transition.linear import (
    CombinedLinearGaussianTransitionModel,
    ConstantAcceleration,
    ConstantVelocity,
)
from stonesoup.predictor.kalman import KalmanPredictor
from stonesoup.sensormanager import SensorManager
from stonesoup.types.array import StateVector
from stonesoup.types.groundtruth import GroundTruthState
from stonesoup.types.hypothesis import SingleHypothesis
from stonesoup.types.state import GaussianState
from stonesoup.types.track import Track
from stonesoup.updater.kalman import ExtendedKalmanUpdater

from sb3_uwsn.errors import InputError
from sb3_uwsn.integrations.stonesoup import BearingNode, SchedulerManager

START = datetime(2024, 1, 1)
PREDICTOR = KalmanPredictor(CombinedLinearGaussianTransitionModel([ConstantVelocity(0.25)] * 2))
UPDATER = ExtendedKalmanUpdater(None)


def make_nodes(grid, sigmas_deg=(2,) * 9, **state):
    return [
        BearingNode(position=StateVector(place[:2]), noise_covar=[[np.radians(sigma) ** 2]], seed=seed, **state)
        for seed, (place, sigma) in enumerate(zip(grid, sigmas_deg, strict=True))
    ]


def make_track():
    return Track([GaussianState([-85, 4, 25, 2], np.diag([400, 4, 100, 4]), START)])


def updated(state, detections):
    for detection in detections:
        state = UPDATER.update(SingleHypothesis(state, detection))
    return state


def woken(choice):
    return {node for node, (switch,) in choice.items() if switch.target_value}


@pytest.mark.parametrize("scheduler", ["dp", "pretrained", lambda state: state.candidates[:3]])
def test_tracks_a_target_in_a_stone_soup_loop(grid, scheduler):
    nodes, track, errors = make_nodes(grid), make_track(), []
    manager = SchedulerManager(sensors=set(nodes), predictor=PREDICTOR, scheduler=scheduler)
    assert isinstance(manager, SensorManager)
    for second in range(1, 21):
        now = START + timedelta(seconds=second)
        truth = GroundTruthState([-100 + 6 * second, 6, 40 + second, 1], timestamp=now)
        for node, actions in manager.choose_actions({track}, now)[0].items():
            node.add_actions(actions)
            node.act(now)
        detections = [detection for node in nodes for detection in node.measure({truth})]
        assert len(detections) == 3
        track.append(updated(PREDICTOR.predict(track, timestamp=now), detections))
        errors.append(np.linalg.norm((track.state_vector - truth.state_vector)[::2]))
    assert np.mean(errors[5:]) < 4
    assert manager.tracker.state.energy > 60 * 0.01


def test_free_energy_gives_stone_soups_own_best_subset(grid):
    nodes, track, now = make_nodes(grid, (2, 9, 2, 12, 6, 1, 3, 2, 1)), make_track(), START + timedelta(seconds=1)
    ahead = PREDICTOR.predict(track, timestamp=now)
    for node in nodes:
        node.awake = True
    expected = {node: node.measure({GroundTruthState(ahead.mean, timestamp=now)}, noise=False).pop() for node in nodes}
    best = min(combinations(nodes, 3), key=lambda some: updated(ahead, map(expected.get, some)).covar[::2, ::2].trace())
    manager = SchedulerManager(sensors=set(nodes), predictor=PREDICTOR, scheduler="greedy:price=0")
    assert woken(manager.choose_actions({track}, now)[0]) == set(best)


def test_without_a_track_only_levels_wake_nodes(grid):
    nodes = make_nodes(grid)
    manager = SchedulerManager(sensors=set(nodes), predictor=PREDICTOR, scheduler="greedy")
    assert woken(manager.choose_actions(set(), START)[0]) == set()
    assert woken(manager.choose_actions(set(), START, levels=dict.fromkeys(nodes[:2], 100))[0]) == set(nodes[:2])


@pytest.mark.parametrize(
    ("models", "mean", "position_mapping"),
    [
        ([ConstantAcceleration(0.1)] * 2, [-140, 4, 0, 140, 2, 0], (0, 3)),
        ([ConstantVelocity(0.1)] * 3, [20, 0, 140, 2, -140, 4], (4, 2)),
    ],
)
def test_the_track_is_read_through_the_sensors_mapping(grid, models, mean, position_mapping):
    def nearest(state):
        seen.append((*state.estimate, *state.velocity))
        return state.candidates[:3]

    seen = []
    nodes = make_nodes(grid, ndim_state=6, position_mapping=position_mapping)
    predictor = KalmanPredictor(CombinedLinearGaussianTransitionModel(models))
    manager = SchedulerManager(sensors=set(nodes), predictor=predictor, scheduler=nearest)
    (choice,) = manager.choose_actions({Track([GaussianState(mean, np.eye(6), START)])}, START + timedelta(seconds=1))
    assert {tuple(node.position.ravel()) for node in woken(choice)} == {(-150, 150), (0, 150), (-150, 0)}
    assert seen == [pytest.approx((-136, 142, 4, 2))]


def test_a_state_that_the_sensors_do_not_explain_is_refused(grid):
    def manager(nodes, **arguments):
        return SchedulerManager(sensors=set(nodes), predictor=PREDICTOR, scheduler="greedy", **arguments)

    positions_first = make_nodes(grid, position_mapping=(0, 1))
    larger = make_nodes(grid, ndim_state=6, position_mapping=(0, 3))
    manager(positions_first, state_mapping=(0, 1, 2, 3))
    with pytest.raises(InputError, match="give the four indices"):
        manager(positions_first)
    with pytest.raises(InputError, match="does not fit"):
        manager(larger, state_mapping=(0, 2, 1, 3))
    with pytest.raises(InputError, match="all need the same"):
        manager(positions_first[:4] + larger[4:])
    with pytest.raises(InputError, match="ndim_state=6"):
        manager(larger).choose_actions({make_track()}, START)


def test_the_manager_follows_sensors_that_drift():
    start = datetime(2024, 1, 1)
    nodes = [BearingNode(position=StateVector([east, 50.0]), noise_covar=[[0.001]]) for east in (-200, -100, 0, 600)]
    predictor = KalmanPredictor(CombinedLinearGaussianTransitionModel([ConstantVelocity(0.25)] * 2))
    manager = SchedulerManager(sensors=set(nodes), predictor=predictor, scheduler="all")
    track = Track([GaussianState([0, 0, 0, 0], np.eye(4), start)])
    woken = []
    for second in (1, 2):
        (actions,) = manager.choose_actions({track}, start + timedelta(seconds=second))
        woken.append([actions[node][0].target_value for node in nodes])
        for node in nodes:
            node.position = node.position - StateVector([300, 0])
    assert woken == [[True, True, True, False], [False, False, True, True]]
