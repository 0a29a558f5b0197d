"""GOSPA and the association probabilities against Stone Soup's."""

from datetime import datetime
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from stonesoup.dataassociator.probability import JPDA
from stonesoup.hypothesiser.probability import PDAHypothesiser
from stonesoup.metricgenerator.ospametric import GOSPAMetric
from stonesoup.models.measurement.nonlinear import Cartesian2DToBearing
from stonesoup.models.transition.linear import CombinedLinearGaussianTransitionModel, ConstantVelocity
from stonesoup.predictor.kalman import KalmanPredictor
from stonesoup.types.angle import Bearing
from stonesoup.types.detection import Detection
from stonesoup.types.state import GaussianState, State
from stonesoup.types.track import Track
from stonesoup.updater.kalman import ExtendedKalmanUpdater

from sb3_uwsn import InputError
from sb3_uwsn.evaluation import gospa
from sb3_uwsn.evaluation.traffic.scoring import count_switches
from sb3_uwsn.tracking.association import along_tracks, associate, between_tracks_and_bearings

NOW = datetime(2020, 1, 1)


@given(st.integers(0, 7), st.integers(1, 7), st.booleans(), st.floats(20, 300), st.integers(0, 10**6))
def test_gospa_and_its_parts_are_stone_soups(n_targets, n_tracks, is_swapped, cutoff, seed):
    generator = np.random.default_rng(seed)
    sets = [generator.uniform(0, 400, (n, 2)) for n in (n_targets, n_tracks)]
    targets, tracks = sets[::-1] if is_swapped else sets
    as_states = ([State(point, NOW) for point in points] for points in (tracks, targets))
    theirs = GOSPAMetric(p=1, c=cutoff).compute_gospa_metric(*as_states)[0].value
    expected = [theirs[part] for part in ("distance", "localisation", "missed", "false")]
    assert_allclose(gospa(targets, tracks, cutoff), expected, atol=1e-6)


def test_gospa_takes_empty_and_padded_lists():
    assert gospa([], []) == (0, 0, 0, 0)
    assert gospa([[0, 0], [np.nan, np.nan]], [[3, 4], [500, 0]]) == (55, 5, 0, 50)
    with pytest.raises(InputError, match="shape"):
        gospa([1, 2], [[0, 0]])


def test_a_switch_is_a_targets_change_of_track_within_one_episode():
    episodes, targets, tracks = np.array(
        [[0, 1, 1], [0, 2, 2], [1, 1, 9], [0, 1, 2], [0, 2, 2], [0, 1, 1], [1, 1, 9]]
    ).T
    assert count_switches(episodes, targets, tracks, 3).tolist() == [2, 0, 0]


def propagated(ratios, method=associate):
    probabilities, unclaimed = np.array(ratios, float), np.empty(np.shape(ratios)[1])
    log_weight = method(probabilities, np.empty_like(probabilities), unclaimed)
    return probabilities, unclaimed, log_weight


def jpda_case(generator, n_tracks, n_bearings, sector):
    """Stone Soup's likelihood ratios and exact probabilities, for tracks within a sector of one node's view."""
    model = Cartesian2DToBearing(4, (0, 2), np.array([[np.radians(4) ** 2]]))
    predictor = KalmanPredictor(CombinedLinearGaussianTransitionModel([ConstantVelocity(0.05)] * 2))
    hypothesiser = PDAHypothesiser(predictor, ExtendedKalmanUpdater(model), 0.3 / (2 * np.pi), 0.85, include_all=True)
    angles = generator.uniform(0, sector, max(n_tracks, n_bearings))
    places = 250 * np.column_stack([np.cos(angles), np.sin(angles)])[:n_tracks]
    tracks = [Track(GaussianState([x, 0, y, 0], np.diag([100.0, 1, 100, 1]), NOW)) for x, y in places]
    heard = angles[:n_bearings] + generator.normal(0, np.radians(4.6), n_bearings)
    detections = [Detection([Bearing(angle)], NOW, measurement_model=model) for angle in heard]
    alone = [hypothesiser.hypothesise(track, set(detections), NOW) for track in tracks]
    joint = JPDA(hypothesiser).associate(set(tracks), set(detections), NOW)
    missed = [float(own.get_missed_detection_probability()) for own in alone]
    ratios = [
        [float(own[each].probability) / miss for each in detections] for own, miss in zip(alone, missed, strict=True)
    ]
    return ratios, [[float(joint[track][each].probability) for each in detections] for track in tracks]


@pytest.mark.parametrize("shape", [(1, 1), (1, 6), (4, 1), (2, 2), (2, 4), (3, 3), (4, 4)])
def test_small_cases_have_the_probabilities_of_exact_jpda(shape):
    generator = np.random.default_rng(0)
    for _ in range(4):
        ratios, exact = jpda_case(generator, *shape, sector=0.5)
        assert_allclose(propagated(ratios)[0], exact, atol=1e-4)


def test_a_long_report_has_the_pairs_of_exact_jpda():
    generator = np.random.default_rng(0)
    errors = []
    for shape in [(3, 5), (4, 5), (4, 6)] * 3:
        ratios, exact = jpda_case(generator, *shape, sector=np.pi)
        probabilities = propagated(ratios)[0]
        errors.append(np.abs(probabilities - exact).mean())
        assert (probabilities[np.array(exact) > 0.6] > 0.5).all()
    assert np.mean(errors) < 0.03


@pytest.mark.parametrize("method", [along_tracks, between_tracks_and_bearings])
@given(st.integers(0, 4), st.integers(0, 4), st.integers(0, 10**6))
def test_probabilities_add_up_and_the_weight_is_that_of_all_pairings(method, n_tracks, n_bearings, seed):
    ratios = np.exp(np.random.default_rng(seed).normal(0, 3, (n_tracks, n_bearings)))
    probabilities, unclaimed, log_weight = propagated(ratios, method)
    assert_allclose(probabilities.sum(0) + unclaimed, 1, atol=0.01)
    assert (probabilities.sum(1) <= 1 + 1e-9).all()
    pairings = set(permutations([*range(n_bearings), *[-1] * n_tracks], n_tracks))
    exact = np.log(sum(np.prod([ratios[i, j] for i, j in enumerate(own) if j >= 0]) for own in pairings))
    has_loops = method is not along_tracks and min(n_tracks, n_bearings) > 1
    slack = has_loops * min(n_tracks, n_bearings) * np.log(2) / 2  # Bethe's estimate is a lower bound, within this
    assert exact - slack - 0.01 <= log_weight <= exact + 0.01
