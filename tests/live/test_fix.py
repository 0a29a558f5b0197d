import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares

from sb3_uwsn import OnlineTracker
from sb3_uwsn.live import locate

ARRAY = 1000 * np.array([(0, -9), (6, -5), (0, -2), (6, 2), (0, 5), (0, 12)], float)


@pytest.mark.parametrize("source", [(3e3, 0), (-12e3, 4e3), (3e3, -20e3)])
def test_a_wild_bearing_is_outvoted(source, bearings_to):
    for node in range(6):
        bearings = bearings_to(source, ARRAY)
        bearings[node] += 2.5
        fix = locate("bowhead", bearings, positions=ARRAY)
        error = fix.estimate - source
        assert error @ np.linalg.solve(fix.covariance, error) < 2


def test_agrees_with_least_squares_on_good_bearings(grid, bearings_to):
    bearings = bearings_to((60, 80), grid) + np.random.default_rng(0).normal(0, 0.005, 9)
    best = least_squares(lambda place: np.sin(bearings - bearings_to(place, grid)), (50, 50)).x
    assert_allclose(locate({"sensor": {"bearing_noise_deg": 0}}, bearings, positions=grid).estimate, best, atol=0.3)


def test_the_covariance_is_honest(bearings_to):
    generator, squares = np.random.default_rng(1), []
    for source in generator.uniform(-10e3, 10e3, (200, 2)):
        fix = locate("bowhead", bearings_to(source, ARRAY) + generator.normal(0, math.radians(5), 6), positions=ARRAY)
        squares.append((fix.estimate - source) @ np.linalg.solve(fix.covariance, fix.estimate - source))
    assert np.median(squares) == pytest.approx(2 * math.log(2), rel=0.35)  # of a chi-square with two degrees


def test_is_the_first_step_of_a_track(bearings_to):
    bearings, levels = bearings_to((9e3, 4e3), ARRAY) + np.linspace(-0.1, 0.1, 6), np.linspace(80, 95, 6)
    tracker = OnlineTracker("bowhead", "all", ARRAY)
    tracker.listen(0, levels)
    assert_allclose(locate("bowhead", bearings, levels, ARRAY).estimate, tracker.update(bearings).estimate)


@pytest.mark.parametrize(
    ("bearings", "message"), [({0: 1.0, 1: math.nan}, "two bearings"), ({0: 1, 7: 1}, "not among")]
)
def test_too_few_or_unknown_nodes_are_refused(bearings, message):
    with pytest.raises(ValueError, match=message):
        locate("bowhead", bearings, positions=ARRAY)
