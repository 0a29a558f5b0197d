"""The promise of the tracker: its 95% ellipse holds the truth in 90-98% of steps, whatever the settings."""

import math

import numpy as np
import pytest
from scipy import stats

from sb3_uwsn.tracking.fix import BROAD

from .harness import dp, errors, fly, nearest, nees, places, rmse, started


def coverage(outcomes, dimensions=2):
    return np.mean(nees(outcomes, dimensions) * dimensions < stats.chi2.ppf(0.95, dimensions))


def random_settings(seed):
    """A combination in which the filter models each fault. The field is large enough to keep the target in hearing."""
    generator = np.random.default_rng(seed)

    def any_of(*values):
        return values[generator.integers(len(values))]

    step_time, n_steps = any_of((1, 30), (1, 30), (0.5, 80), (4, 15), (10, 10), (30, 5))
    side = 1000 + 25 * step_time * n_steps * (step_time > 1)
    settings = {
        "step_time": step_time,
        "n_steps": n_steps,
        "field_size": side,
        "n_nodes": int(any_of(30, 64, 150) * (side / 1000) ** 2),
        "layout": any_of("random", "grid"),
        "node_depth": any_of((40, 100), 20, (100, 200)),
        "dimensions": any_of(2, 2, 3),
        "cluster_size": any_of(1, 2, 3, 5),
        "target": {"turn_rate_deg": any_of(0, 0, 3, 15) / max(step_time, 1), "process_noise": any_of(0.01, 0.25, 1)},
        "sea": {"travel_time": any_of(False, True), "spreading": any_of(1.2, 1.5)},
        "sensor": {"bearing_floor_deg": any_of(0.5, 2, 2, 8, 15, 20), "level_noise_db": any_of(0, 3, 6)},
        "filter": {"start": any_of("cue", "bearings"), "cue_position_sd": any_of(5, 20, 100)},
        "faults": {
            "miss_rate": any_of(0, 0.3),
            "drift_radius": any_of(0, 0, 0, 5, 40),
            "failure_rate": any_of(0, 0.003),
        },
    }
    if any_of(False, True):
        share = any_of(0.2, 0.5)
        settings["tracker"] = "calibrating"
        settings["n_passes"] = any_of(1, 4)
        settings["faults"] |= {"biased_share": share, "outlier_rate": any_of(0, 0.03, 0.1)}
        settings["filter"]["compass_sd_deg"] = 12 * math.sqrt(share)
    n_copies = 6000 // (n_steps * settings.get("n_passes", 1))
    return {"n_copies": max(n_copies, 60)} | settings, any_of(dp, nearest)


@pytest.mark.parametrize("seed", range(40))
def test_the_ellipse_holds_the_truth_under_random_settings(seed):
    settings, rule = random_settings(seed)
    outcomes = fly(started(**settings), rule).outcomes
    heard = outcomes["n_members"] > 0
    assert heard.mean() > 0.8
    assert coverage(outcomes[heard], settings["dimensions"]) >= 0.90
    # A broad track's ellipse is mostly its prior. True speeds and ranges are bounded, so that holds more than 95%.
    settled = heard & (outcomes["spread"] < BROAD * 350)
    assert settled.mean() < 0.5 or coverage(outcomes[settled], settings["dimensions"]) <= 0.98


@pytest.mark.parametrize("rule", [dp, nearest])
@pytest.mark.parametrize(
    "settings",
    [
        {"dimensions": 3, "cluster_size": 1},
        {"node_depth": 20, "cluster_size": 1},
        {"cluster_size": 1, "filter": {"start": "bearings"}},
        {"sensor": {"bearing_floor_deg": 15}},
        {"sensor": {"bearing_floor_deg": 20}},
        {"target": {"turn_rate_deg": 20}},
        {"faults": {"drift_radius": 100}},
    ],
    ids=str,
)
def test_the_filter_is_consistent_where_a_bearing_is_far_from_linear(settings, rule):
    outcomes = fly(started(300, **settings), rule).outcomes
    dimensions = settings.get("dimensions", 2)
    assert nees(outcomes, dimensions).mean() == pytest.approx(1, abs=0.2)
    assert 0.90 <= coverage(outcomes, dimensions) <= 0.98


def test_more_reports_than_the_usual_slots_are_as_accurate():
    def flight(n_reports):
        sensor = {"range": 5000, "bearing_floor_deg": 0.5, "bearing_noise_deg": 0}
        settings = {"sensor": sensor, "modem": {"range": 5000}, "target": {"source_level_db": 200}}
        simulator = started(10, layout="grid", n_nodes=100, n_candidates=n_reports, tracker="calibrating", **settings)
        return fly(simulator, places(*range(n_reports))).outcomes

    most = flight(81)
    assert rmse(most) < 1.05 * rmse(flight(64))
    assert errors(most).max() < 10
