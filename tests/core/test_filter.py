from datetime import datetime, timedelta

import numpy as np
import pytest
from scipy import linalg, optimize, stats
from stonesoup.models.measurement.nonlinear import Cartesian2DToBearing, CombinedReversibleGaussianMeasurementModel
from stonesoup.models.transition.linear import CombinedLinearGaussianTransitionModel, ConstantVelocity
from stonesoup.predictor.kalman import KalmanPredictor
from stonesoup.types.angle import Bearing
from stonesoup.types.array import StateVector
from stonesoup.types.detection import Detection
from stonesoup.types.hypothesis import SingleHypothesis
from stonesoup.types.state import GaussianState
from stonesoup.updater.kalman import IteratedKalmanUpdater

from .harness import dp, errors, fly, nees, offsets, places, started, wrapped

ORDER = [0, 2, 1, 3]
"""Stone Soup's state is x, vx, y, vy."""


def azimuth_variances(directions, lines, covariance):
    """What the filter assumes, in rad², given the directions' variances and the lines of sight."""
    return directions * ((lines**2).sum(1) + np.trace(covariance)) / (lines[:, :2] ** 2).sum(1)


def beside_stone_soup(simulator, rule):
    """For each step of both filters on the same bearings: the gap between their estimates in standard deviations,
    and the relative gap between their covariances."""
    predictor = KalmanPredictor(CombinedLinearGaussianTransitionModel([ConstantVelocity(0.25)] * 2))
    updater, time, networks = IteratedKalmanUpdater(None, tolerance=1e-3), datetime(2025, 1, 1), simulator.networks
    track = GaussianState(networks.mean[0, ORDER], networks.covariance[0][np.ix_(ORDER, ORDER)], time)
    rows = []
    while simulator.running.all():
        state, chosen = simulator.state(), rule(simulator)
        _, (outcome,), (members,) = simulator.step(chosen)
        estimate, covariance = outcome["estimated_position"][:2], outcome["position_covariance"][:2, :2]
        nodes = state.node_positions[members["node"]]
        lines = [*estimate, 20] - nodes
        variances = azimuth_variances(state.arrays.candidates["variance"][0, chosen[0]], lines, state.covariance)
        model = CombinedReversibleGaussianMeasurementModel(
            [
                Cartesian2DToBearing(4, (0, 2), np.array([[variance]]), translation_offset=node[:2, None])
                for node, variance in zip(nodes, variances, strict=True)
            ]
        )
        bearings = StateVector([Bearing(np.pi / 2 - azimuth) for azimuth in members["azimuth"]])
        track = updater.update(SingleHypothesis(track, Detection(bearings, time, measurement_model=model)))
        gap, theirs = np.asarray(track.mean, float)[::2, 0] - estimate, np.asarray(track.covar, float)[::2, ::2]
        mismatch = abs(linalg.eigvalsh(covariance, theirs) - 1).max()
        rows.append((np.sqrt(gap @ np.linalg.solve(theirs, gap)), mismatch))
        time += timedelta(seconds=1)
        track = predictor.predict(track, timestamp=time)
    return [np.array(column) for column in zip(*rows, strict=True)]


def aimed(east, north, vx, vy, seed):
    """A straight pass that comes to an offset from the middle node of a grid after 15 s."""
    simulator = started(seed=seed, layout="grid", n_nodes=49, target={"source_level_db": 140})
    truth, mean = simulator.worlds.truth, simulator.networks.mean
    simulator.step(places()(simulator))
    truth["east"], truth["north"], truth["vx"], truth["vy"] = east - 15 * vx, north - 15 * vy, vx, vy
    mean[0] = east - 15 * vx + 8, north - 15 * vy - 8, vx + 1, vy - 1
    simulator.step(places()(simulator))
    return simulator


def middle_node_and_two_more(simulator):
    candidates = simulator.state().candidates
    return np.sort(np.argsort(candidates != 24, kind="stable")[:3])[None]


def beside_the_exact_posterior(simulator, rule):
    """For each update, against Bayes' rule on a grid: the gap between the means in standard deviations, the relative
    gap between the covariances, the azimuths, and the horizontal range to the nearest member."""
    offsets = np.stack(np.meshgrid(*[np.linspace(-7, 7, 141)] * 2), axis=-1).reshape(-1, 2)
    rows = []
    while simulator.running.all():
        state, chosen = simulator.state(), rule(simulator)
        _, (outcome,), (members,) = simulator.step(chosen)
        estimate, covariance = outcome["estimated_position"][:2], outcome["position_covariance"][:2, :2]
        points = estimate + offsets @ np.linalg.cholesky(covariance).T
        nodes = state.node_positions[members["node"]]
        lines = np.column_stack([points, np.full(len(points), 20)])[:, None] - nodes
        directions = state.arrays.candidates["variance"][0, chosen[0]]
        deviations = np.sqrt(directions * (lines**2).sum(2) / (lines[..., :2] ** 2).sum(2))
        residuals = wrapped(members["azimuth"] - np.arctan2(lines[..., 0], lines[..., 1]))
        weights = stats.multivariate_normal.pdf(points, state.estimate, state.covariance)
        weights *= stats.norm.pdf(residuals, scale=deviations).prod(1)
        gap, exact = np.average(points, 0, weights) - estimate, np.cov(points.T, aweights=weights)
        mismatch = abs(linalg.eigvalsh(covariance, exact) - 1).max()
        nearest = np.hypot(*(estimate - nodes[:, :2]).T).min()
        rows.append((np.sqrt(gap @ np.linalg.solve(exact, gap)), mismatch, members["azimuth"], nearest))
    return [np.array(column) for column in zip(*rows, strict=True)]


@pytest.mark.parametrize("seed", range(3))
def test_the_filter_agrees_with_stone_soup_where_bearings_are_nearly_linear(seed):
    settings = {"filter": {"cue_position_sd": 1, "cue_velocity_sd": 0.5}, "sensor": {"bearing_floor_deg": 0.1}}
    simulator = started(seed=seed, target={"source_level_db": 180}, **settings)
    gaps, mismatches = beside_stone_soup(simulator, places(3, 5, 7))
    assert gaps.max() < 0.05
    assert mismatches.max() < 0.03


@pytest.mark.parametrize("seed", range(3))
def test_an_update_agrees_with_bayes_rule(seed):
    gaps, mismatches, _, _ = beside_the_exact_posterior(started(seed=seed, target={"source_level_db": 138}), dp)
    assert gaps.mean() < 0.07 and gaps.max() < 0.5
    assert mismatches.mean() < 0.07


def test_an_update_agrees_with_bayes_rule_across_the_cut_at_pi():
    gaps, mismatches, azimuths, _ = beside_the_exact_posterior(aimed(0, -70, 3, 0, seed=0), middle_node_and_two_more)
    assert azimuths.min() < -3.1 and azimuths.max() > 3.1
    assert gaps.mean() < 0.07 and gaps.max() < 0.5
    assert mismatches.mean() < 0.07


@pytest.mark.parametrize("seed", range(4))
def test_an_update_agrees_with_bayes_rule_on_a_close_pass(seed):
    """Near a node the update takes the prior for a wedge, where the oracle takes it for a Gaussian."""
    gaps, mismatches, _, ranges = beside_the_exact_posterior(aimed(0, 15, 6, 0, seed), middle_node_and_two_more)
    assert ranges.min() < 25
    assert gaps.mean() < 0.15 and gaps.max() < 1
    assert mismatches.mean() < 0.12


def test_ten_thousand_dp_episodes_are_consistent_and_keep_their_tracks():
    outcomes = fly(started(10_000)).outcomes
    assert nees(outcomes).mean() == pytest.approx(1, abs=0.2)
    assert np.mean(errors(outcomes).max(0) > 50) < 0.005


@pytest.mark.parametrize("node_depth", [20, 70], ids=["at the target's depth", "below it"])
def test_the_filter_stays_consistent_when_the_target_runs_over_a_member(node_depth):
    simulator = started(1500, node_depth=node_depth)
    flight = fly(simulator, places(0, 1, 2))
    close = np.linalg.norm(offsets(simulator, flight)[..., :2], axis=-1).min(2) < 8
    assert close.sum() > 200
    assert nees(flight.outcomes[close]).mean() == pytest.approx(1, abs=0.3)
    assert nees(flight.outcomes[-1, close.any(0)]).mean() == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_fisher_information_matches_finite_differences(dimensions):
    def angles(position, node):
        east, north, down = np.append(position, 20)[:3] - node
        return np.array([np.arctan2(east, north), np.arctan2(-down, np.hypot(east, north))])[: dimensions - 1]

    simulator = started(5, dimensions=dimensions)
    fly(simulator, n_steps=5)
    for state in map(simulator.state, range(5)):
        nodes, directions = state.node_positions[state.candidates], state.arrays.candidates["variance"][0]
        for node, direction, information in zip(nodes, directions, state.information, strict=False):
            line = np.append(state.estimate, 20)[:3] - node
            azimuth = azimuth_variances(direction, line[None], state.covariance)[0]
            variances = np.array([azimuth, azimuth * (line[:2] @ line[:2]) / (line @ line)])[: dimensions - 1]
            jacobian = optimize.approx_fprime(state.estimate, angles, 1e-6, node).reshape(-1, dimensions)
            expected = jacobian.T @ (jacobian / variances[:, None])
            assert information == pytest.approx(expected, abs=1e-4 * expected.trace())


def test_the_mock_distance_compares_the_bearings_with_those_of_the_updated_estimate():
    simulator = started(seed=1, target={"source_level_db": 138})
    for _ in range(30):
        state = simulator.state()
        _, (outcome,), (members,) = simulator.step(np.array([[2, 4, 6]]))
        lines = [*outcome["estimated_position"][:2], 20] - state.node_positions[members["node"]]
        variances = azimuth_variances(state.arrays.candidates["variance"][0, [2, 4, 6]], lines, state.covariance)
        residuals = wrapped(members["azimuth"] - np.arctan2(lines[:, 0], lines[:, 1]))
        assert outcome["mock_distance"] == pytest.approx(np.sqrt(np.sum(residuals**2 / variances)), rel=0.02)
