"""A tracker of the user's in place of our filter."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose
from stonesoup.models.transition.linear import CombinedLinearGaussianTransitionModel, ConstantVelocity
from stonesoup.predictor.kalman import KalmanPredictor
from stonesoup.predictor.particle import ParticlePredictor
from stonesoup.resampler.particle import ESSResampler
from stonesoup.updater.kalman import ExtendedKalmanUpdater
from stonesoup.updater.particle import ParticleUpdater

from sb3_uwsn import InputError, Scenario, compare, make_batched_env
from sb3_uwsn.evaluation import Results
from sb3_uwsn.evaluation.figures import scene
from sb3_uwsn.evaluation.verdict import verdict
from sb3_uwsn.integrations.stonesoup_tracker import StoneSoupTracker
from sb3_uwsn.live import kernels
from sb3_uwsn.network import memory
from sb3_uwsn.network.model import build_model
from sb3_uwsn.scenario.site import load_site


class Ours:
    """Our own filter, fed through the outside interface alone."""

    def __init__(self, dimensions=2):
        scenario = Scenario(dimensions=dimensions)
        self.networks = memory.allocate(build_model(scenario, load_site(scenario)), 1, 3, 3)
        self.states = [0, 1, 2, 3] if dimensions == 2 else [0, 1, 4, 2, 3, 5]

    def moments(self):
        return self.networks.mean[0, self.states], self.networks.covariance[0][np.ix_(self.states, self.states)]

    def start(self, mean, covariance):
        self.networks.mean[0, self.states] = mean
        self.networks.covariance[0][np.ix_(self.states, self.states)] = covariance

    def update(self, reports):
        self.networks.status["n_candidates"] = len(reports)
        for i, report in enumerate(reports):
            node, candidate = self.networks.nodes[0, i], self.networks.candidates[0, i]
            node["east"], node["north"], node["depth"] = report.position
            candidate["node"], candidate["variance"] = i, report.direction_variance
            candidate["azimuth"], candidate["elevation"] = report.bearing, report.elevation
        kernels.fuse(self.networks)
        return self.moments()

    def predict(self, dt):
        kernels.wait(self.networks, dt)
        return self.moments()


def steps(n_envs, **settings):
    env, rows = make_batched_env("UWSNTrack-v0", n_envs, seed=3, **settings), []
    env.reset()
    for step in range(70):
        observations, rewards, _, infos = env.step(np.full(n_envs, step * 37 % 120))
        values = [[info["energy"], info["mock_distance"], *info["estimated_position"]] for info in infos]
        rows.append(np.column_stack([observations, rewards, values]))
    return np.array(rows)


@pytest.mark.parametrize(
    "settings", [{}, {"dimensions": 3}, {"n_passes": 2, "pass_gap": 9, "faults": {"miss_rate": 0.3}}]
)
def test_a_tracker_that_repeats_ours_gives_the_same_trajectory(settings):
    tracker = Ours(settings.get("dimensions", 2))
    assert_allclose(steps(3, tracker=tracker, **settings), steps(3, **settings), rtol=1e-5, atol=1e-6)
    assert not tracker.networks.mean.any()


def test_compare_takes_the_tracker_as_a_keyword_or_from_the_env():
    def rmse(*env, **settings):
        return compare(["greedy"], *env, n_episodes=4, baseline=None, **settings).summary["rmse"].item()

    class Deaf(Ours):
        def update(self, reports):
            return self.moments()

    assert rmse(tracker=Ours()) == pytest.approx(rmse())
    assert rmse(tracker=Deaf()) == rmse(gym.make("UWSNTrack-v0", tracker=Deaf())) > 5 * rmse()


def test_saved_results_name_the_tracker_and_never_draw_our_filters_track_for_it(tmp_path):
    class Cocksure(Ours):
        def update(self, reports):
            mean, covariance = super().update(reports)
            return mean, covariance / 1000

    results = compare(["dp"], n_episodes=2, n_steps=5, tracker=Cocksure())
    results.save(tmp_path / "results.npz")
    loaded = Results.load(tmp_path / "results.npz")
    assert "Check that Cocksure allows for" in " ".join(verdict(loaded))
    assert scene(loaded) is None
    with pytest.raises(InputError, match="tracked by Cocksure"):
        loaded.save_animation(tmp_path / "episode.gif")


def transitions(dimensions=2):
    return CombinedLinearGaussianTransitionModel([ConstantVelocity(q) for q in (0.25, 0.25, 0.01)[:dimensions]])


@pytest.mark.parametrize("dimensions", [2, 3])
def test_stone_soups_extended_filter_tracks_about_as_well_as_ours(dimensions):
    def row(**settings):
        return compare(["greedy"], n_episodes=6, baseline=None, dimensions=dimensions, **settings).summary.iloc[0]

    theirs = row(tracker=StoneSoupTracker(KalmanPredictor(transitions(dimensions)), ExtendedKalmanUpdater(None)))
    assert theirs["rmse"] == pytest.approx(row()["rmse"], rel=0.15)
    assert theirs["nees"] == pytest.approx(dimensions, rel=0.5)


def test_a_particle_filter_follows_the_episodes_seed_and_leaves_numpys_generator_alone():
    def errors():
        updater = ParticleUpdater(None, resampler=ESSResampler())
        tracker = StoneSoupTracker(ParticlePredictor(transitions()), updater)
        return compare(["dp"], n_episodes=2, n_steps=8, tracker=tracker).episodes["rmse"].tolist()

    np.random.seed(1)
    first, draw = errors(), np.random.random()
    assert draw == np.random.RandomState(1).random()
    assert errors() == first
    assert max(first) < 15


class Broken(Ours):
    def predict(self, dt):
        return self.moments()[0][:2], np.eye(2)


@pytest.mark.parametrize(
    ("tracker", "message"),
    [(object, "not its class"), (3, "lacks start, update, predict"), (Broken(), r"Broken.predict should return")],
)
def test_a_wrong_tracker_is_refused_with_the_cause(tracker, message):
    with pytest.raises(InputError, match=message):
        steps(1, tracker=tracker)
