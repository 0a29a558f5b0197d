"""A scenario's units are kept on disk, and are measured again if anything is amiss."""

import pytest

from sb3_uwsn import Scenario, jit
from sb3_uwsn.envs import scale

SMALL = Scenario(n_steps=3, n_nodes=20)


@pytest.fixture
def measure(tmp_path, monkeypatch):
    """Measures as a new process would, and says whether it had to run the pilot passes."""
    scale.measure_scale(SMALL)  # the kernels load from the usual folder
    monkeypatch.setattr(jit.CONFIG, "CACHE_DIR", str(tmp_path / "cache"))
    pilots, runs = scale._measure, []
    monkeypatch.setattr(scale, "_measure", lambda pilot: runs.append(pilot) or pilots(pilot))

    def in_new_process(scenario):
        scale._remembered.cache_clear()
        runs.clear()
        return scale.measure_scale(scenario), bool(runs)

    return in_new_process


def test_a_later_process_reads_them_for_the_same_settings_alone(measure):
    units, was_measured = measure(SMALL)
    assert was_measured
    assert measure(SMALL) == (units, False)
    others, was_measured = measure(SMALL.replace(modem={"transmit_power": 20}))
    assert was_measured
    assert others != units


@pytest.mark.parametrize("damage", [lambda text: text[:9], lambda text: "[[1" + text[2:], lambda text: "7"])
def test_a_damaged_file_is_replaced(measure, tmp_path, damage):
    units, _ = measure(SMALL)
    (file,) = tmp_path.rglob("*.json")
    file.write_text(damage(file.read_text()))
    assert measure(SMALL) == (units, True)
    assert measure(SMALL) == (units, False)


def test_a_cache_that_cannot_be_written_costs_only_time(measure, tmp_path):
    (tmp_path / "cache").write_text("a file, where the folder should be")
    assert measure(SMALL) == (measure(SMALL)[0], True)


def test_those_of_a_users_file_are_never_kept(measure, tmp_path):
    (tmp_path / "array.csv").write_text("x,y\n0,0\n200,0\n0,200\n200,200\n")
    measure(Scenario(n_steps=3, layout=tmp_path / "array.csv"))
    assert not list(tmp_path.rglob("*.json"))
