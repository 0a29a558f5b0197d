"""Users' own models. A new set of classes compiles the whole step, so these tests share few sets."""

import math
import subprocess
import sys
from typing import NamedTuple

import gymnasium as gym
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from sb3_uwsn import OnlineTracker, Scenario, ScenarioError, compare, make_batched_env
from sb3_uwsn.jit import as_record, kernel
from sb3_uwsn.models import Target
from sb3_uwsn.models.slots import propagation
from sb3_uwsn.physics.geometry import AT_ONCE, line_of_sight
from sb3_uwsn.scenario.physics import physics_fields
from sb3_uwsn.sweeps import run_sweep

ROOT_12 = math.sqrt(12)


def kicked(position, velocity, size, dt, first, second):
    return position + velocity * dt + size * dt * (first / 2 + second / ROOT_12), velocity + size * first


class Straight(NamedTuple):
    density: float = 0.25
    swerve: float = 0.0  # m/s² eastward, in the first half of each ten seconds

    def move(self, target, time, dt, noise):
        size = math.sqrt(self.density * dt)
        east, vx = kicked(target.east, target.vx, size, dt, noise[0], noise[1])
        north, vy = kicked(target.north, target.vy, size, dt, noise[2], noise[3])
        return target._replace(east=east, north=north, vx=vx + self.swerve * dt * (time % 10 < 5), vy=vy)


class Ranging(NamedTuple):
    range_variance: float = math.inf
    floor: float = math.radians(2)

    def bearing_variance(self, line, snr):
        return min(self.floor**2 + math.radians(10) ** 2 * 10 ** (-snr / 10), 1.0) if self.floor < 10 else math.inf

    def reading(self, line):
        return line.slant

    def reading_variance(self, line, snr):
        return self.range_variance


class Practical(NamedTuple):
    def loss(self, line):
        return 15 * math.log10(max(line.slant, 1.0)) + 6.900409e-5 * line.slant


class Modem(NamedTuple):
    start_up: float = 0.0

    def power(self, distance):
        share = (distance / 700) ** 1.5 * 10 ** (6.104805e-3 * (distance - 700) / 10)
        return 0.158 + (50 - 0.158) * min(share, 1.0)

    def send(self, bits, distance):
        return self.start_up + self.power(distance) * bits / 5400

    def receive(self, bits):
        return 0.158 * bits / 5400


MINE = {"motion": Straight(), "sensor": Ranging(), "propagation": Practical(), "energy": Modem()}


def episode(**settings):
    env = gym.make("UWSNTrack-v0", **settings)
    observation, rows = env.reset(seed=4)[0], []
    for step in range(30):
        observation, reward, *_, info = env.step(step * 37 % 120)
        rows.append([*observation, reward, info["energy"], *info["true_position"], *info["estimated_position"]])
    return np.array(rows)


def summary(**settings):
    return compare(["greedy"], n_episodes=200, baseline=None, **settings).summary.iloc[0]


def test_models_that_repeat_the_built_in_ones_give_the_same_trajectory():
    assert_allclose(episode(models=MINE), episode(), rtol=1e-4, atol=1e-5)


def test_a_range_reading_sharpens_the_track_and_the_filter_stays_consistent():
    without = summary(models=MINE, cluster_size=1)
    ranging = summary(models=MINE | {"sensor": Ranging(range_variance=4.0)}, cluster_size=1)
    assert ranging["rmse"] < 0.5 * without["rmse"]
    assert ranging["nees"] == pytest.approx(2, abs=0.3)


def test_ranges_alone_keep_a_track():
    ranging = summary(models=MINE | {"sensor": Ranging(range_variance=4.0, floor=100.0)})
    assert ranging["rmse"] < 5
    assert ranging["nees"] == pytest.approx(2, abs=0.5)


def test_each_packet_pays_the_start_up_cost():
    def joules(start_up):
        env = gym.make("UWSNTrack-v0", models=MINE | {"energy": Modem(start_up)})
        env.reset(seed=0)
        info = env.step(119)[-1]
        return info["energy"], sum(info["members"] != info["head"])

    (plain, n_senders), (dearer, _) = joules(0.0), joules(0.5)
    assert n_senders == 3
    assert dearer - plain == pytest.approx(2 * 3 * 0.5)


def test_the_network_follows_a_motion_that_depends_on_time_only_if_it_knows_it():
    swerving = MINE | {"motion": Straight(swerve=1.5)}
    assert summary(models=swerving, n_passes=2)["nees"] == pytest.approx(2, abs=0.3)
    assert summary(models=swerving, assumed={"models": {"motion": Straight()}})["nees"] > 4


@pytest.mark.parametrize(
    "settings",
    [
        {"target": {"process_noise": 4}, "assumed": {"target": {"process_noise": 0.25}}},
        {"sensor": {"bearing_floor_deg": 4}, "assumed": {"sensor": {"bearing_floor_deg": 2}}},
    ],
)
def test_a_mismatch_changes_the_belief_and_not_the_world(settings):
    matched = {key: value for key, value in settings.items() if key != "assumed"}
    true_positions = slice(-4, -2)
    assert_allclose(episode(**settings)[:, true_positions], episode(**matched)[:, true_positions])
    assert summary(**matched)["nees"] == pytest.approx(2, abs=0.25)
    assert summary(**settings)["nees"] > 4


def test_the_batched_env_and_the_live_tracker_take_the_models():
    models = MINE | {"sensor": Ranging(range_variance=0.01), "energy": Modem(1.0)}
    batch = make_batched_env("UWSNTrack-v0", 2, seed=4, models=models)
    batch.reset()
    assert_allclose(batch.step(np.zeros(2, int))[0][0], episode(models=models)[0, :128], rtol=1e-6)

    tracker = OnlineTracker({"models": models}, "nearest", [(0, 0, 20), (200, 0, 20), (0, 200, 20)])
    tracker.cue(0, (60, 90))
    assert tracker.listen(0, {0: 110}).tolist() == [0]
    assert np.hypot(*tracker.update({0: math.atan2(3, 4)}, readings={0: 100}).estimate) == pytest.approx(100, abs=1.5)


def test_a_sweep_sends_a_class_that_has_no_file_to_its_workers(tmp_path):
    settings = {"models": MINE | {"motion": Straight(1.0)}}
    sweep = {"scenarios": {"mine": settings}, "schedulers": ["greedy", "dp"], "seeds": [0], "episodes": 20}
    results = run_sweep(sweep, tmp_path, n_jobs=2)
    assert not results.failures
    here = compare(["greedy", "dp"], n_episodes=20, equal_terms=False, **settings).summary["rmse"]
    assert_allclose(sorted(results.cells["rmse"]), sorted(here))


@kernel
def loss_at_100_m(records):
    return propagation(records[0]).loss(line_of_sight(Target(100.0, 0, 0, 0, 0, 0, 0), 0.0, 0.0, 0.0, AT_ONCE))


def compiled_loss(part):
    return loss_at_100_m(as_record(**physics_fields(Scenario(models={"propagation": part}))))


def test_a_class_or_a_constant_that_is_edited_in_a_notebook_takes_effect():
    notebook = {"NamedTuple": NamedTuple, "__name__": "__main__"}
    cell = "class Mine(NamedTuple):\n    def loss(self, line):\n        return EXTRA + line.slant / {}"
    exec("EXTRA = 1.0\n" + cell.format(10), notebook)
    first = Scenario(models={"propagation": notebook["Mine"]()})
    assert compiled_loss(notebook["Mine"]()) == 11
    notebook["EXTRA"] = 2.0
    assert compiled_loss(notebook["Mine"]()) == 12
    exec(cell.format(5), notebook)
    assert compiled_loss(notebook["Mine"]()) == 22
    assert loss_at_100_m(as_record(**physics_fields(first))) == 11


def test_a_scenario_file_names_a_class_beside_it_and_an_edit_takes_effect(tmp_path, capsys):
    (tmp_path / "sea.yaml").write_text("models: {propagation: {class: mine.py:Mine, extra: 3}}")
    for divisor in (10, 5):
        lines = ["from typing import NamedTuple", "class Mine(NamedTuple):", "    extra: float = 0"]
        lines += ["    def loss(self, line):", f"        return self.extra + line.slant / {divisor}", "print('run')"]
        (tmp_path / "mine.py").write_text("\n".join(lines))
        Scenario.from_yaml(tmp_path / "sea.yaml").to_yaml(tmp_path / "elsewhere" / "saved.yaml")
        saved = Scenario.from_yaml(tmp_path / "elsewhere" / "saved.yaml")
        assert loss_at_100_m(as_record(**physics_fields(saved))) == 3 + 100 / divisor
        physics_fields(saved)
        assert capsys.readouterr().out == "run\n"


def test_a_class_has_the_same_digest_in_every_process():
    code = "from sb3_uwsn.models import *; from sb3_uwsn.models.freezing import freeze; print(freeze(LossTable))"
    first, second = (subprocess.check_output([sys.executable, "-c", code]) for _ in range(2))
    assert first == second


class Table(NamedTuple):
    loss: float


def test_a_field_may_have_the_name_of_a_parts_method():
    compiled_loss(Practical())
    assert numba.njit(lambda table: table.loss)(Table(3.0)) == 3


class Uncompilable(NamedTuple):
    def loss(self, line):
        table = {"near": 1.0, 2: "far"}
        return table["near"]


class Random(NamedTuple):
    def loss(self, line):
        return 40 + np.random.normal()


class CallsALibrary(NamedTuple):
    def loss(self, line):
        return np.polyfit([0.0, 1.0], [line.slant, 1.0], 1)[0]


@pytest.mark.parametrize(("kind", "text"), [(Uncompilable, 'table = {"near"'), (CallsALibrary, "np.polyfit(")])
def test_code_that_cannot_be_compiled_gets_a_short_message_with_the_line(kind, text):
    with pytest.raises(ScenarioError, match=f"cannot compile {kind.__name__}.loss") as caught:
        gym.make("UWSNTrack-v0", models={"propagation": kind()})
    message = str(caught.value)
    assert __file__ in message and text in message
    assert len(message) < 600


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"models": {"motion": Practical()}}, r"needs a method move\(self, target, time, dt, noise\)"),
        ({"models": {"propagation": Random()}}, "another result each time"),
        ({"models": {"motion": object()}}, "should be a NamedTuple"),
        ({"models": {"energy": Modem(-5.0)}}, "should return joules"),
        ({"models": {"energy": Modem("much")}}, "expected a number"),
        ({"models": {"motion": "subprocess:Popen"}}, "not your own code"),
        ({"models": {"propagation": {"class": "transition", "range": 5}}}, "has the parameters transition_range"),
        ({"assumed": {"battery": {"capacity": 5}}}, "cannot be wrong about battery"),
        ({"assumed": {"target": {"proces_noise": 5}}}, "did you mean 'process_noise'"),
    ],
)
def test_a_wrong_model_is_refused_with_the_cause(settings, message):
    with pytest.raises(ScenarioError, match=message):
        gym.make("UWSNTrack-v0", **settings)
