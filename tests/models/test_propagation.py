import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import RegularGridInterpolator

from sb3_uwsn import Scenario, ScenarioError
from sb3_uwsn.models import LossTable, Target, Transition
from sb3_uwsn.physics.geometry import AT_ONCE, line_of_sight
from sb3_uwsn.scenario.physics import parts_of

RANGES, DEPTHS = np.array([10.0, 50, 200, 1000]), np.array([5.0, 40, 100])
LOSSES = np.random.default_rng(0).uniform(20, 70, (3, 4)).round(2)
GRID = pd.DataFrame(LOSSES, DEPTHS, RANGES)
ROWS = GRID.rename_axis(index="Depth (m)", columns="Range").stack().rename("TL (dB)").reset_index()


def line(flat, depth=20.0):
    return line_of_sight(Target(flat, 0, 20, 0, 0, 0, 0), 0, 0, depth, AT_ONCE)


@given(st.floats(10, 1000), st.floats(5, 100))
def test_a_table_is_interpolated_as_scipy_does(flat, depth):
    expected = RegularGridInterpolator((DEPTHS, RANGES), LOSSES)((depth, flat))
    assert LossTable(RANGES, DEPTHS, LOSSES).loss(line(flat, depth)) == pytest.approx(expected)


def test_a_table_goes_on_spherically_past_its_last_range():
    table = LossTable(RANGES, DEPTHS, LOSSES)
    assert table.loss(line(10_000)) == pytest.approx(table.loss(line(1000)) + 20)


def test_spreading_is_spherical_up_to_the_transition():
    part = Transition(100, spreading=1.5, absorption=0.001)
    assert part.loss(line(10)) == pytest.approx(20 + 0.01)
    assert part.loss(line(1000)) == pytest.approx(40 + 15 + 1)


def saved(frame, path, **options):
    frame.to_csv(path, **options)
    return path


@pytest.mark.parametrize(
    "source",
    [
        lambda path: {"Ranges": RANGES, "Depths": DEPTHS, "TL Grid": LOSSES},
        lambda path: 10 ** (-GRID / 20) * np.exp(1j),
        lambda path: GRID.iloc[::-1],
        lambda path: ROWS,
        lambda path: saved(GRID, path),
        lambda path: saved(GRID, path, sep="\t", index_label="depth"),
        lambda path: saved(GRID, path, sep=";", decimal=","),
        lambda path: saved(GRID, path, sep=" ", index_label="depth/range"),
        lambda path: saved(GRID.set_axis(["10", "50", "200", "1,000"], axis=1), path),
        lambda path: saved(GRID.set_axis(["10", "50", "200", "1.000"], axis=1), path, sep=";", decimal=","),
        lambda path: saved(GRID.set_axis(["10 m", "50 m", "0.2 km", "1 km"], axis=1), path),
        lambda path: saved(GRID.assign(**{"": None}), saved(pd.DataFrame(columns=["Bellhop"]), path), mode="a"),
        lambda path: pd.read_csv(saved(GRID, path)),
        lambda path: saved(ROWS.assign(site="A").set_index("site"), path),
        lambda path: saved(10 ** (-GRID / 20) * np.exp(1j), path),
        lambda path: saved(ROWS.sample(frac=1, random_state=0), path, index=False, sep=";", decimal=","),
        lambda path: saved(ROWS.assign(Range=ROWS.Range / 1000).rename(columns={"Range": "range_km"}), path),
    ],
)
def test_every_form_gives_the_same_table(source, tmp_path):
    for read, expected in zip(LossTable.read(source(tmp_path / "loss.csv")), (RANGES, DEPTHS, LOSSES), strict=True):
        np.testing.assert_allclose(read, expected)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (ROWS.iloc[1:], "no loss at depth 5 and range 10"),
        (ROWS.rename(columns={"TL (dB)": "level"}), "no filled column for the loss"),
        (pd.concat([ROWS, ROWS.assign(**{"TL (dB)": 1})]), "several losses"),
        (ROWS.assign(**{"TL (dB)": -ROWS["TL (dB)"]}), "positive dB"),
        (ROWS.assign(**{"Depth (m)": -ROWS["Depth (m)"]}), "each depth should be"),
        (GRID.T.reset_index(names="range"), "depths down and ranges across"),
        (GRID.reset_index(names="depth/range (km)"), "both in metres"),
        (GRID.rename(columns={1000: "1.000"}).reset_index(), "out of order: '10', '50', '200', '1'"),
    ],
)
def test_a_wrong_table_is_refused_with_the_cause(frame, message, tmp_path):
    part = {"class": "table", "path": saved(frame, tmp_path / "loss.csv", index=False)}
    with pytest.raises(ScenarioError, match=message):
        parts_of(Scenario(models={"propagation": part}))
