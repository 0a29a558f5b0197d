"""Each setting of the sea against a closed form, and the filter's consistency under it."""

import numpy as np
import pytest
from scipy import linalg, optimize, stats

from sb3_uwsn.network.memory import LEAST_SLOTS

from .harness import SHARP, azimuth_errors, errors, fly, nees, offsets, places, positions, rmse, started, wrapped

FAULTY = {"env_id": "UWSNFaulty-v0"}
SETTINGS = {
    "turns": {"target": {"turn_rate_deg": 5}},
    "3-D": {"dimensions": 3},
    "drift": {"faults": {"drift_radius": 10}},
    "failures": {"faults": {"failure_rate": 0.02}},
    "travel time": {"sea": {"travel_time": True}, "target": {"speed": 25}},
    "short modem range": {"modem": {"range": 150}},
    "fixed power": {"modem": "nm3", "step_time": 4},
    "grid": {"layout": "grid"},
    "line": {"layout": "line", "n_nodes": 12, "field_size": (1000, 400)},
    "start from bearings": {"filter": {"start": "bearings"}},
    "one node": {"cluster_size": 1},
    "free size": {"cluster_size": (0, 5)},
    "lost reports": {"faults": {"miss_rate": 0.2, "packet_loss": 0.2}},
    "calibrating, healthy": {"tracker": "calibrating", "filter": {"compass_sd_deg": 0.1}},
    "calibrating, biased": {"tracker": "calibrating", "faults": {"biased_share": 0.2}},
    "faulty": FAULTY | {"n_copies": 60},
    "faulty, past the slots": FAULTY | {"n_copies": 20, "n_nodes": 200, "n_passes": 30},
    "all at once": {
        "dimensions": 3,
        "tracker": "calibrating",
        "target": {"turn_rate_deg": 3},
        "sea": {"travel_time": True},
        "faults": {"drift_radius": 5, "failure_rate": 0.005, "biased_share": 0.2, "outlier_rate": 0.03},
    },
}


@pytest.mark.parametrize("name", SETTINGS)
def test_the_filter_is_consistent(name):
    simulator = started(**{"n_copies": 500} | SETTINGS[name])
    assert nees(fly(simulator).outcomes, simulator.scenario.dimensions).mean() == pytest.approx(1, abs=0.3)


def test_turn_rates_have_their_spread_and_their_duration():
    simulator = started(1000, target={"turn_rate_deg": 5, "turn_time": 10, "process_noise": 0})
    legs = np.diff(fly(simulator, places()).outcomes["true_position"] @ [1, 1j, 0], axis=0)
    rates = np.degrees(np.angle(legs[1:] / legs[:-1]))
    assert rates.std() == pytest.approx(5, rel=0.07)
    assert np.mean(rates[10:] * rates[:-10]) / rates.var() == pytest.approx(np.exp(-1), abs=0.05)
    assert abs(legs[-1]) == pytest.approx(abs(legs[0]), rel=0.01)


def test_a_turning_track_is_predicted_with_the_moments_of_the_exact_motion():
    simulator = started(target={"turn_rate_deg": 20})
    fly(simulator, n_steps=15)
    mean, covariance = simulator.networks.mean[0], simulator.networks.covariance[0]
    draws = stats.qmc.MultivariateNormalQMC(mean, covariance, seed=0).random(2**14)
    position, velocity, rate = draws[:, :2] @ [1, 1j], draws[:, 2:4] @ [1, 1j], draws[:, 4]
    position, velocity = position + velocity * np.expm1(1j * rate) / (1j * rate), velocity * np.exp(1j * rate)
    moved = np.array([position.real, position.imag, velocity.real, velocity.imag, rate * np.exp(-1 / 15)])
    added = linalg.block_diag(
        0.25 * np.kron([[1 / 3, 1 / 2], [1 / 2, 1]], np.eye(2)), np.radians(20) ** 2 * (1 - np.exp(-2 / 15))
    )
    expected = np.cov(moved) + added
    fly(simulator, places(), 1)
    gap = mean - moved.mean(1)
    assert np.sqrt(gap @ np.linalg.solve(expected, gap)) < 0.02
    assert linalg.eigvalsh(covariance, expected) == pytest.approx(np.ones(5), abs=0.2)


def test_sharp_angles_fix_a_target_in_three_dimensions():
    outcomes = fly(started(50, dimensions=3, sensor=SHARP)).outcomes
    assert outcomes["true_position"][..., 2].std() > 5
    assert rmse(outcomes[5:]) < 0.1


def test_drift_is_an_ornstein_uhlenbeck_process_that_moves_the_bearings():
    faults = {"drift_radius": 10, "drift_speed": 0.5}
    simulator = started(200, n_nodes=16, field_size=100, target={"speed": 0}, sensor=SHARP, faults=faults)
    nodes = simulator.worlds.nodes
    first = nodes.copy()
    flight = fly(simulator, places(0), 1)
    member = first[np.arange(200), flight.members["node"][0, :, 0]]
    lines = offsets(simulator, flight)[0, :, 0]
    expected = np.arctan2(lines[:, 0] - member["drift_east"], lines[:, 1] - member["drift_north"])
    assert np.median(abs(wrapped(flight.members["azimuth"][0, :, 0] - expected))) < 1e-3
    fly(simulator, places(), 19)
    for axis in ("drift_east", "drift_north"):
        expected = 100 * np.array([[1, np.exp(-1)], [np.exp(-1), 1]])
        assert np.cov(first[axis].ravel(), nodes[axis].ravel()) == pytest.approx(expected, abs=8)


def test_nodes_fail_for_good_at_their_rate():
    everywhere = {"sensor": {"range": 5000}, "modem": {"range": 5000}, "target": {"source_level_db": 200}}
    simulator = started(100, n_candidates=64, faults={"failure_rate": 0.03}, **everywhere)
    working = set(range(64))
    for t in range(30):
        share = simulator.networks.status["n_candidates"].mean() / 64
        assert share == pytest.approx(np.exp(-0.03 * t), abs=0.02)
        earlier, working = working, set(simulator.state().candidates)
        assert working <= earlier
        fly(simulator, places(), 1)


def test_a_bearing_points_to_where_the_sound_was_made():
    simulator = started(
        30, sea={"travel_time": True}, sensor=SHARP, target={"speed": 40, "process_noise": 0}, n_steps=8
    )
    truth = simulator.worlds.truth.copy()
    flight = fly(simulator, places(3))
    for b, line in enumerate(offsets(simulator, flight)[0, :, 0]):
        velocity = np.array([truth["vx"][b], truth["vy"][b], 0])
        delay = optimize.brentq(lambda t, x, v: np.linalg.norm(x - t * v) - 1500 * t, 0, 1, (line, velocity))
        east, north, _ = line - delay * velocity
        assert abs(wrapped(flight.members["azimuth"][0, b, 0] - np.arctan2(east, north))) < 1e-3


def test_layouts_have_their_patterns():
    def nodes(**settings):
        return positions(started(field_size=(600, 400), **settings).networks.nodes)

    grid = [(east, north) for north in (-100, 100) for east in (-200, 0, 200)]
    assert nodes(layout="grid", n_nodes=6)[0, :, :2] == pytest.approx(np.array(grid))
    assert nodes(layout="line", n_nodes=3)[0, :, :2] == pytest.approx(np.array([(-200, 0), (0, 0), (200, 0)]))
    scattered = nodes(n_copies=50).reshape(-1, 3)
    for values, span in zip(scattered.T, [(-300, 600), (-200, 400), (40, 60)], strict=True):
        assert stats.kstest(values, "uniform", span).pvalue > 0.001


def test_a_track_started_from_bearings_catches_up_with_a_cued_one():
    blind = started(300, filter={"start": "bearings"})
    assert not blind.networks.mean[:, 2:].any()
    assert rmse(fly(blind).outcomes[10:]) == pytest.approx(rmse(fly(started(300)).outcomes[10:]), rel=0.05)


@pytest.mark.parametrize("tracker", ["plain", "calibrating"])
def test_a_lost_track_restarts(tracker):
    def share_found(restart):
        simulator = started(100, tracker=tracker, filter={"restart": restart})
        fly(simulator, n_steps=12)
        simulator.networks.mean[:, :2] += 200
        return np.mean(errors(fly(simulator, n_steps=10).outcomes[4:]) < 30)

    assert share_found(restart=True) > 0.8
    assert share_found(restart=False) < 0.5


def test_reports_go_missing_at_their_rates_and_the_head_loses_no_packet():
    simulator = started(300, faults={"miss_rate": 0.1, "packet_loss": 0.3})
    flight = fly(simulator, places(0, 1, 2))
    missing, nodes = np.isnan(flight.members["azimuth"]), flight.members["node"]
    is_head = nodes == flight.outcomes["head"][..., None]
    assert missing[is_head].mean() == pytest.approx(0.1, abs=0.015)
    assert missing[~is_head & (nodes >= 0)].mean() == pytest.approx(1 - 0.9 * 0.7, abs=0.015)


def test_outliers_have_their_rate_and_size():
    simulator = started(200, sensor=SHARP, faults={"outlier_rate": 0.1})
    wrong = np.degrees(azimuth_errors(simulator, fly(simulator, places(4, 5, 6))))
    outliers = wrong[abs(wrong) > 1]
    assert len(outliers) / np.isfinite(wrong).sum() == pytest.approx(0.1, abs=0.01)
    assert stats.kstest(abs(outliers), "uniform", (20, 40)).pvalue > 0.001
    assert np.mean(outliers > 0) == pytest.approx(0.5, abs=0.05)


def test_the_calibrating_tracker_rejects_outliers():
    def error(tracker, rate):
        return rmse(fly(started(200, tracker=tracker, n_passes=3, faults={"outlier_rate": rate})).outcomes)

    assert error("plain", 0.05) > 1.5 * error("plain", 0)
    assert error("calibrating", 0.05) < min(1.15 * error("calibrating", 0), 0.8 * error("plain", 0.05))


def true_biases(n_copies):
    """(copies, nodes) in rad, read off the exact bearings of the same seeds' nodes."""
    everywhere = {"sensor": SHARP | {"range": 5000}, "modem": {"range": 5000}, "target": {"source_level_db": 200}}
    simulator = started(n_copies, n_candidates=64, faults={"biased_share": 0.2}, **everywhere)
    flight, biases = fly(simulator, places(*range(64)), 1), np.empty((n_copies, 64))
    np.put_along_axis(biases, flight.members["node"][0], azimuth_errors(simulator, flight)[0], axis=1)
    return biases


def test_biases_have_their_share_and_size():
    biases = np.degrees(true_biases(60))
    biased = biases[abs(biases) > 1]
    assert len(biased) / biases.size == pytest.approx(0.2, abs=0.02)
    assert stats.kstest(abs(biased), "uniform", (9, 6)).pvalue > 0.001
    assert np.mean(biased > 0) == pytest.approx(0.5, abs=0.06)


def test_biases_are_estimated_and_health_finds_the_biased_nodes():
    simulator, truth = started(20, **FAULTY), true_biases(20)
    fly(simulator)
    states = [simulator.state(b) for b in range(20)]
    biases, variances, health = (
        np.array([getattr(state, name) for state in states]) for name in ("biases", "bias_variances", "health")
    )
    known, biased = variances < np.radians(1) ** 2, abs(truth) > np.radians(1)
    assert known.mean() > 0.3
    assert np.mean((biases - truth)[known] ** 2 / variances[known]) == pytest.approx(1, abs=0.3)
    assert np.mean((health < 0.5)[known] == biased[known]) > 0.98


def test_the_least_recently_woken_node_gives_up_its_slot_and_its_bias_is_remembered():
    simulator, order, n_evicted = started(n_nodes=300, n_passes=12, tracker="calibrating"), {}, 0
    while simulator.running.all():
        before = simulator.state()
        for node in fly(simulator, places(0, 4, 8), 1).members["node"].ravel().tolist():
            order[node] = order.pop(node, None)
        held, after = simulator.networks.slots[0, : len(order)], simulator.state()
        assert set(held) == set(list(order)[-LEAST_SLOTS:])
        for node in set(np.flatnonzero(before.arrays.nodes["slot"][0] >= 0)) - set(held):
            assert after.biases[node] == pytest.approx(before.biases[node])
            assert after.bias_variances[node] == pytest.approx(before.bias_variances[node])
            n_evicted += 1
    assert n_evicted > 20
