"""The smoother and its noise estimates, against dense algebra and against simulated buoys."""

import math
import runpy
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares
from scipy.stats import Covariance, multivariate_normal

from sb3_uwsn import read_bearings
from sb3_uwsn.live.log_track import track_log
from sb3_uwsn.live.nodes import Nodes
from sb3_uwsn.live.runs import run_everyone
from sb3_uwsn.physics.motion import accelerate, steer
from sb3_uwsn.scenario.presets import resolve_live
from sb3_uwsn.smoothing import smoother
from sb3_uwsn.smoothing.banded import Equations, Posterior, Shape
from sb3_uwsn.smoothing.estimation import deviance
from sb3_uwsn.smoothing.fit import Fit
from sb3_uwsn.smoothing.noise import Noise
from sb3_uwsn.smoothing.sightings import BEARING, STEP, Sightings

BUOYS = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "simulated_buoys.py")
Errors, simulate = BUOYS["Errors"], BUOYS["simulate"]


def tracked(trial, scenario="sonobuoys"):
    return track_log(read_bearings(trial.log, time_unit="s"), scenario)


def test_the_banded_solver_agrees_with_a_dense_one():
    generator = np.random.default_rng(0)
    firsts = generator.integers(0, 26, 200)
    columns = np.column_stack([firsts[:, None] + [0, 2, 4], generator.integers(30, 33, 200)])
    slopes, residuals = generator.normal(size=(200, 4)), generator.normal(size=200)
    posterior = Posterior(Shape(30, 4, 3), [Equations(columns, slopes, residuals)])
    dense = np.zeros((200, 33))
    np.put_along_axis(dense, columns, slopes, axis=1)
    mean, (misfit,), *_ = np.linalg.lstsq(dense, residuals)
    covariance = np.linalg.inv(dense.T @ dense)
    assert_allclose(posterior.mean, mean)
    assert posterior.misfit == pytest.approx(misfit)
    assert posterior.log_determinant == pytest.approx(-np.linalg.slogdet(covariance)[1])
    assert_allclose(posterior.covariances(columns, slopes), np.take_along_axis(dense @ covariance, columns, axis=1))


def test_the_fit_is_that_of_the_model_written_out_in_full():
    """The oracle has no states for the errors or the velocities: only their covariances over all times."""
    generator = np.random.default_rng(1)
    times = np.array([0, 2, 5, 6, 40, 43, 45, 100.0])
    places = np.array([(-2000, -1000), (2000, -1000), (900, 2500.0)])
    step, node = np.nonzero(generator.random((8, 3)) < [[2], *[[0.7]] * 7])
    path = np.column_stack([3 * times, 200 - times])
    sd, noise = 0.002, Noise(np.ones(3), 0.0, 0.003, 30.0, 0.0, 0.004, 0.0, 0.05)
    azimuths = np.arctan2(*(path[step] - places[node]).T) + generator.normal(0, 0.005, len(step))

    shorter, longer = np.minimum.outer(times, times), np.maximum.outer(times, times)
    motion = 8000**2 / 4 + 6.0 * np.outer(times, times) + 0.05 * shorter**2 * (longer / 2 - shorter / 6)
    lags = np.abs(np.subtract.outer(times[step], times[step]))
    errors = np.equal.outer(node, node) * (0.004**2 + 0.003**2 * np.exp(-lags / 30)) + sd**2 * np.eye(len(step))

    def misses(offsets):
        return azimuths - np.arctan2(*(offsets.reshape(8, 2)[step] + places.mean(0) - places[node]).T)

    roots = np.linalg.cholesky(errors), np.linalg.cholesky(np.kron(motion, np.eye(2)))
    best = least_squares(
        lambda x: np.append(np.linalg.solve(roots[0], misses(x)), np.linalg.solve(roots[1], x)),
        (path - places.mean(0)).ravel(),
        "3-point",
        xtol=1e-12,
    )
    covariance = np.linalg.inv(best.jac.T @ best.jac)
    slopes = -roots[0] @ best.jac[: len(step)]
    of_bearings = slopes @ roots[1] @ roots[1].T @ slopes.T + errors
    joint = multivariate_normal(cov=Covariance.from_cholesky(np.linalg.cholesky(of_bearings)))
    likelihood = joint.logpdf(misses(best.x) + slopes @ best.x)

    steps = np.array([(time, time == 0, time == 0, False) for time in times], STEP)
    bearings = np.array(
        [(k, i, a, sd**2, 0, *places[i], 20) for k, i, a in zip(step, node, azimuths, strict=True)], BEARING
    )
    scenario = resolve_live(layout=places, sensor={"range": 8000}, modem={"range": 8000}, target={"speed": [0, 6]})
    fit = Fit(Nodes(scenario).model, Sightings(steps, bearings, 3), np.zeros((8, 4)), np.ones(8))
    for _ in range(8):
        fit.improve(noise, to_peak=True)
    assert_allclose(fit.states[:, :2], best.x.reshape(8, 2) + places.mean(0), atol=0.02)
    blocks = [covariance[2 * k : 2 * k + 2, 2 * k : 2 * k + 2] for k in range(8)]
    assert_allclose(fit.position_covariances(), blocks, rtol=0.01, atol=0.1)
    assert deviance(fit, noise) == pytest.approx(-2 * likelihood - len(step) * math.log(math.tau), abs=0.02)


@pytest.mark.parametrize(
    "errors", [Errors(2, 1, 30, 2, 0.02), Errors(5, 4, 60, 5, 0.1), Errors(3, 6, 300, 5, 0.1, 50)], ids=str
)
def test_ellipses_and_intervals_are_honest_and_the_noise_is_found(errors):
    held, has_bias, found = [], [], []
    for seed in range(12):
        trial = simulate(seed, errors, n_bursts=30, n_calls=10)
        track = tracked(trial)
        held.append(track.scores(trial.truth_at(track.times))["held"])
        has_bias.append((track.nodes["bias_low_deg"] < trial.biases) & (trial.biases < track.nodes["bias_high_deg"]))
        noise = track.smoothed.noise
        sizes = track.nodes["scatter_deg"].mean(), math.degrees(noise.persistent_sd)
        found.append((*sizes, noise.persistent_time, noise.outlier_share))
    assert ((np.mean(held, axis=0) >= 0.9) & (np.mean(held, axis=0) <= 0.98)).all()
    assert np.mean(has_bias) >= 0.85
    scatter, persistent, time, outliers = np.median(found, axis=0)
    assert (scatter, persistent, outliers) == pytest.approx(
        (errors.scatter, errors.persistent, errors.outliers), rel=0.25
    )
    assert 0.5 < time / errors.time < 2


def test_a_long_log_is_searched_on_a_sample_and_smoothed_whole(monkeypatch):
    trial = simulate(0, n_bursts=80)
    whole = tracked(trial).scores(trial.truth_at(tracked(trial).times))
    monkeypatch.setattr(smoother, "MOST_SAMPLED", 1500)
    track = tracked(trial)
    assert_allclose(track.scores(trial.truth_at(track.times))["rmse"], whole["rmse"], rtol=0.1)
    assert whole.loc["smoothed", "rmse"] < 0.7 * whole.loc["filter", "rmse"]


def test_a_log_past_the_limit_is_still_filtered(monkeypatch, caplog):
    monkeypatch.setattr(smoother, "MAX_CELLS", 1000)
    track = tracked(simulate(0, n_bursts=3))
    assert track.smoothed is None and len(track.filtered.steps) == 45
    assert "the limit is 1,000" in caplog.text


def test_a_silence_of_a_year_loses_nothing():
    trial = simulate(2, n_bursts=10)
    later = trial.log.assign(time=trial.log["time"] + 3e7)
    track = tracked(trial._replace(log=later.set_axis(later.index + 10_000).combine_first(trial.log)))
    first, second = np.split(track.smoothed.positions, 2)
    assert np.abs(first - second).max() < 1
    assert np.isfinite(track.filtered.covariances).all()


class Circling(NamedTuple):
    rate: float

    def move(self, target, time, dt, noise):
        return accelerate(steer(target, self.rate, dt), dt, noise, 1e-6)


def test_the_smoother_follows_a_motion_of_the_users():
    """Only the right model can carry the track round a bend in which nothing was heard."""

    def circle(generator, times, radius):
        return 600 * np.column_stack([np.cos(times / 200), np.sin(times / 200)])

    trial = simulate(0, Errors(6, 0, 30, 0, 0), n_bursts=40, n_calls=1, silence=200, move=circle)
    trial.log[["x", "y"]] -= trial.truth_at(trial.log["time"]) - circle(None, trial.log["time"], 0)
    errors = []
    for models in ({}, {"motion": Circling(1 / 200)}):
        track = tracked(trial, resolve_live("sonobuoys", models=models))
        errors.append(track.scores(circle(None, track.times, 0)).loc["smoothed", "rmse"])
    assert track.smoothed.noise.process_noise is None
    assert errors[1] < 0.5 * errors[0]


def test_a_turning_target_and_late_sound_are_smoothed():
    trial = simulate(3, n_bursts=2, n_calls=100)
    track = tracked(trial, resolve_live("sonobuoys", target={"turn_rate_deg": 0.5}, sea={"travel_time": True}))
    scores = track.scores(trial.truth_at(track.times))
    assert scores.loc["smoothed", "rmse"] < 1.5 * tracked(trial).scores(trial.truth_at(track.times))["rmse"].min()


def test_louder_calls_are_found_to_be_sharper():
    trial = simulate(0, Errors(0.01, 2, 60, 3, 0.02))
    levels = np.random.default_rng(0).uniform(70, 90, len(trial.log))
    scatter = np.random.default_rng(1).normal(0, 4, len(levels)) * 10 ** (-0.8 * (levels - 80) / 20)
    log = trial.log.assign(level=levels, bearing=(trial.log["bearing"] + scatter) % 360)
    assert tracked(trial._replace(log=log)).smoothed.noise.level_slope == pytest.approx(0.8, abs=0.15)


def test_the_filters_track_uses_no_later_bearing():
    track = tracked(simulate(1, n_bursts=6))
    reports = track.recording.reports.copy()
    reports["azimuth"][reports["step"] >= 40] += 1
    spoiled = run_everyone(replace(track.recording, reports=reports)).positions
    assert (spoiled[:40] == track.filtered.positions[:40]).all() and (spoiled[40] != track.filtered.positions[40]).any()


def test_the_lone_bearings_of_a_near_buoy_do_not_seem_to_tell_the_range():
    """A filter knows less than the smoother, so its ellipse should hardly ever be much smaller."""
    is_sharper = []
    for seed in range(4):
        track = tracked(simulate(seed, Errors(4, 7, 800, 6, 0.05, 25), reach=1600, n_bursts=12))
        is_sharper.extend(np.linalg.det(track.filtered.covariances) < np.linalg.det(track.smoothed.covariances) / 2)
    assert np.mean(is_sharper) < 0.05
