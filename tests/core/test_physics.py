import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, stats

from sb3_uwsn.physics.acoustics import ambient_noise, thorp_absorption, transmission_loss
from sb3_uwsn.physics.geometry import wrap
from sb3_uwsn.physics.motion import Target, steer
from sb3_uwsn.world import noise

from .harness import SHARP, azimuth_errors, fly, offsets, places, positions, started, thorp


@pytest.mark.parametrize(
    ("kilohertz", "absorption", "level"),
    [(1, 0.0690, 60.95), (10, 1.187, 46.09), (25, 6.105, 38.55), (50, 17.47, 32.84)],
)
def test_absorption_and_noise_match_their_check_values(kilohertz, absorption, level):
    assert thorp_absorption(kilohertz * 1000) * 1000 == pytest.approx(absorption, rel=1e-3)
    assert ambient_noise(kilohertz * 1000, 0.5, 5) == pytest.approx(level, abs=0.01)


def test_transmission_loss_is_spreading_plus_absorption():
    assert transmission_loss(1000, 1.5, 0.006) == pytest.approx(45 + 6)
    assert transmission_loss(0, 2, 0.006) == 0


@given(st.floats(-1, 1), st.floats(0.01, 10))
def test_a_turn_is_the_exponential_of_its_dynamics(rate, dt):
    dynamics = np.array([[0, 0, 1, 0], [0, 0, 0, 1], [0, 0, 0, -rate], [0, 0, rate, 0]])
    moved = steer(Target(0, 0, 0, 1, 0, 0, 0), rate, dt)
    assert (moved.east, moved.north, moved.vx, moved.vy) == pytest.approx(linalg.expm(dynamics * dt)[:, 2], abs=1e-8)


@given(st.floats(-50, 50))
def test_wrapping_keeps_the_direction(angle):
    assert abs(wrap(angle)) <= np.pi + 1e-12
    assert np.exp(1j * wrap(angle)) == pytest.approx(np.exp(1j * angle))


def test_draws_have_their_distributions_and_neighbours_are_independent():
    @numba.njit
    def draws(n):
        values = np.empty((4, n))
        for i in range(n):
            values[0, i], values[1, i] = noise.uniform(np.uint64(7), i), noise.normal(np.uint64(8), i)
            values[2, i], values[3, i] = noise.normal(np.uint64(8), i + 1), noise.normal(np.uint64(i), 0)
        return values

    values = draws(400_000)
    for sample, law in zip(values, ("uniform", "norm", "norm", "norm"), strict=True):
        assert stats.kstest(sample, law).pvalue > 0.001
    assert np.mean(abs(values[1]) > 3) == pytest.approx(2 * stats.norm.sf(3), rel=0.1)
    assert np.corrcoef(values) == pytest.approx(np.eye(4), abs=0.006)


def test_the_generator_is_splitmix64():
    with np.errstate(over="ignore"):
        assert [noise.split(np.uint64(0), i) for i in range(2)] == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


def received(source_level, slant):
    return source_level - 15 * np.log10(slant) - thorp(1) * slant / 1000


def test_levels_follow_the_sonar_equation_with_3_db_of_noise():
    simulator = started(300, n_candidates=64, target={"source_level_db": [170, 180]})
    networks, truth = simulator.networks, simulator.worlds.truth
    copy, place = np.nonzero(np.arange(64) < networks.status["n_candidates"][:, None])
    listed = networks.candidates[copy, place]
    slant = np.linalg.norm(positions(networks.nodes[copy, listed["node"]]) - positions(truth[copy]), axis=1)
    assert stats.kstest(listed["level"] - received(truth["source_level"][copy], slant), "norm", (0, 3)).pvalue > 0.001
    assert stats.kstest(truth["source_level"], "uniform", (170, 10)).pvalue > 0.001


@pytest.mark.parametrize("dimensions", [2, 3])
def test_bearing_errors_follow_the_signal_to_noise_ratio(dimensions):
    simulator = started(100, dimensions=dimensions, target={"source_level_db": 132})
    flight = fly(simulator, places(0, 4, 8))
    lines, reported = offsets(simulator, flight), flight.members["node"] >= 0
    slant, flat = np.linalg.norm(lines, axis=-1), np.linalg.norm(lines[..., :2], axis=-1)
    snr = 10 ** ((received(132, slant) - (60.95 + 30 - 4.8)) / 10)
    sd = np.radians(np.sqrt(2**2 + 10**2 / snr))
    assert stats.kstest((azimuth_errors(simulator, flight) / (sd * slant / flat))[reported], "norm").pvalue > 0.001
    if dimensions == 3:
        elevation_errors = flight.members["elevation"] - np.arcsin(-lines[..., 2] / slant)
        assert stats.kstest((elevation_errors / sd)[reported], "norm").pvalue > 0.001


def test_the_target_follows_the_constant_velocity_model():
    simulator = started(4000, step_time=2, sensor=SHARP)
    before = simulator.worlds.truth.copy()
    fly(simulator, places(), 1)
    after = simulator.worlds.truth
    assert stats.kstest(np.hypot(before["vx"], before["vy"]), "uniform", (4, 6)).pvalue > 0.001
    for position, velocity in (("east", "vx"), ("north", "vy")):
        jolts = after[position] - before[position] - 2 * before[velocity], after[velocity] - before[velocity]
        assert np.cov(jolts) == pytest.approx(0.25 * np.array([[8 / 3, 2], [2, 2]]), rel=0.08)
