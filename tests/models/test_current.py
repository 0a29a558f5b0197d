"""Simulated buoys in a current, and bearing errors that last."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sb3_uwsn.envs.simulator import Simulator
from sb3_uwsn.envs.task import Scale
from sb3_uwsn.scenario.presets import resolve


def fly(n_copies, **settings):
    """Each step's nodes (copies, nodes, 2), candidates, outcomes and members, with the first three places woken."""
    simulator = Simulator(resolve(**settings), Scale(spread=3.8, energy=0.33), n_copies, 1)
    simulator.seed(np.arange(n_copies))
    simulator.reset()
    steps = []
    while simulator.running.any():
        networks = simulator.networks
        nodes = np.stack([networks.nodes["east"], networks.nodes["north"]], axis=-1)
        n_candidates = networks.status["n_candidates"].copy()
        steps.append((nodes, n_candidates, *simulator.step(np.tile(np.arange(3), (n_copies, 1)))[1:]))
    return map(np.stack, zip(*steps, strict=True))


def bearing_errors(nodes, outcomes, members):
    lines = outcomes["true_position"][:, :, None, :2] - np.take_along_axis(nodes, members["node"][..., None], axis=2)
    return np.angle(np.exp(1j * (members["azimuth"] - np.arctan2(lines[..., 0], lines[..., 1]))))


def test_nodes_hear_from_where_the_current_has_carried_them():
    sensor = {"bearing_floor_deg": 0.01, "bearing_noise_deg": 0, "member_snr_db": -100, "head_snr_db": -100}
    sea = {"current": [3, -2], "current_spread": 0.5}
    nodes, n_candidates, outcomes, members = fly(4, sea=sea, sensor=sensor, n_candidates=64, n_passes=3, pass_gap=200)
    velocities = (nodes[-1] - nodes[0]) / (89 + 2 * 200)
    assert_allclose(np.abs(velocities - [3, -2]).max(axis=(0, 1)), 0.5, atol=0.02)
    ranges = np.linalg.norm(nodes - outcomes["true_position"][:, :, None, :2], axis=-1)
    assert_array_equal(n_candidates, (ranges <= 350).sum(-1))
    assert n_candidates.min() > 3
    assert np.abs(bearing_errors(nodes, outcomes, members)).max() < np.radians(0.3)


def test_a_persistent_error_has_its_size_and_its_memory():
    sensor = {
        "bearing_floor_deg": 0.01,
        "bearing_noise_deg": 0,
        "range": 1e4,
        "member_snr_db": -100,
        "head_snr_db": -100,
    }
    faults = {"persistent_deg": 4, "persistent_time": 10}
    nodes, _, outcomes, members = fly(300, n_nodes=3, faults=faults, sensor=sensor, modem={"range": 1e4})
    by_node = np.take_along_axis(bearing_errors(nodes, outcomes, members), members["node"].argsort(-1), axis=-1)
    errors = np.degrees(by_node)
    assert errors.std() == pytest.approx(4, rel=0.05)
    for lag in (2, 10, 25):
        assert np.mean(errors[lag:] * errors[:-lag]) / 16 == pytest.approx(np.exp(-lag / 10), abs=0.07)


@pytest.mark.parametrize("settings", [{}, {"dimensions": 3}, {"filter": {"start": "bearings"}}])
def test_the_calibrating_tracker_stays_honest_where_errors_last(settings):
    faults = {"persistent_deg": 5, "persistent_time": 20, "outlier_rate": 0.05}
    tracking = {"filter": {"compass_sd_deg": 0.1} | settings.get("filter", {})}

    def held(**assumed):
        *_, outcomes, _ = fly(100, **settings | tracking, tracker="calibrating", faults=faults, assumed=assumed)
        errors = (outcomes["true_position"] - outcomes["estimated_position"])[..., :2]
        inverses = np.linalg.inv(outcomes["position_covariance"][..., :2, :2])
        return np.mean(np.einsum("...i,...ij,...j", errors, inverses, errors) < 5.991)

    assert 0.9 < held() < 0.98
    assert held(faults={"persistent_deg": 0}) < 0.8
