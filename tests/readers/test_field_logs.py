"""Logs as the field writes them: nodes that move, bearings that are not yet true, and several targets."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sb3_uwsn import read_bearings
from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.readers.geo import to_geographic
from sb3_uwsn.scenario.node_paths import read_gps

PLACES = [[[0, 0], [900, 0]], [[10, 5], [910, 5]]]


@pytest.mark.parametrize(
    "text",
    [
        "t,node,x,y,bearing\n0,A,0,0,40\n0,B,900,0,310\n60,B,910,5,305\n60,A,10,5,38",
        "t,node,whale_x,whale_y,buoy_x (km),buoy_y (km),bearing\n0,A,7,7,0,0,40\n0,B,7,7,.9,0,310\n"
        "60,A,8,8,.01,.005,38\n60,B,8,8,.91,.005,305",
        "t,bearing_A,bearing_B,x_A,y_A,B x,B y\n0,40,310,0,0,900,0\n60,38,305,10,5,910,5",
    ],
    ids=["long", "beside a target's", "wide"],
)
def test_each_bearing_has_its_own_rows_position(write, text):
    log = read_bearings(write(text))
    assert_allclose(log.positions, PLACES)
    assert log.origin is None


def test_degrees_across_the_180th_meridian(write):
    log = read_bearings(write("t,Buoy,BuoyLat,BuoyLong,bearing\n0,A,-60,179.99,40\n0,B,-60,-179.99,310"))
    assert log.roles == {"time": "t", "node": "Buoy", "bearing": "bearing", "lat": "BuoyLat", "lon": "BuoyLong"}
    assert_allclose(to_geographic(*log.positions[0].T, log.origin), [[-60, -60], [179.99, -179.99]], atol=1e-8)


@pytest.mark.parametrize("header", ["lat,lon", "ShipLat,ShipLon"])
def test_positions_that_may_be_a_targets_are_named_and_not_used(write, caplog, header):
    path = write(f"t,node,{header},bearing\n0,A,40,9,40\n0,B,40,9,310\n60,A,40.1,9,38\n60,B,40.1,9,305")
    assert read_bearings(path).positions is None
    assert "not used: '" in caplog.text
    assert read_bearings(path, columns=dict(zip(["lat", "lon"], header.split(","), strict=True))).origin is not None


def drifting(times):
    """Two buoys that go east at 1 m/s, 900 m apart."""
    rows = [(time, node, time + start, 0.0) for time in times for node, start in (("A", 0), ("B", 900))]
    return pd.DataFrame(rows, columns=["time (s)", "buoy", "x", "y"])


def test_a_missing_position_is_filled_in_and_a_wild_one_is_not_used():
    rows = drifting(np.arange(0.0, 200, 10)).assign(bearing=45)
    rows.loc[10, ["x", "y"]] = np.nan
    rows.loc[21, "y"] = 40_000
    log = read_bearings(rows)
    assert_allclose(log.positions[5, 0], [50, 0])
    assert np.isnan(log.positions[10, 1]).all()
    assert log.dropped == {"wild positions": 1}


def test_a_gps_table_is_followed_between_its_fixes_but_not_through_its_gaps():
    gps = drifting([*range(0, 301, 60), *range(3000, 3301, 60)])
    log = read_bearings(drifting([30, 320, 1500, 3100, 9000]).drop(columns=["x", "y"]).assign(bearing=45))
    assert_allclose(log.with_positions(read_gps(gps)).positions[:, 0, 0], [30, 300, np.nan, 3100, np.nan])
    assert_allclose(log.with_positions(read_gps(gps, max_gap=3000)).positions[:4, 1, 0], [930, 1220, 2400, 4000])


def test_a_gps_table_keeps_its_own_dates(write):
    log = read_bearings(write("time,buoy,bearing\n2024-05-01 10:00:30,a,10\n2024-05-01 10:00:30,moored,20"))
    gps = write("time,buoy,x,y\n2024-05-01T12:00+02:00,A,0,0\n2024-05-01T12:01+02:00,A,60,0", "gps.csv")
    assert_array_equal(log.with_positions(read_gps(gps)).positions, [[[30, 0], [np.nan, np.nan]]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,buoy,x,y\n7200,A,0,0\n7260,A,60,0", "one clock and time zone"),
        ("t,buoy,x,y\n0,Z,0,0", "not among the GPS table's"),
        ("time,buoy,x,y\n2024-05-01 10:00,A,0,0", "write both alike"),
        ("t,x,y\n0,0,0", "the nodes"),
        ("t,buoy,x,y\n0,A,0,0\n0,A,900,0\n60,A,5,0\n60,A,905,0", "several places at one time"),
    ],
)
def test_a_gps_table_that_does_not_fit_is_refused(write, text, message):
    log = read_bearings(write("t,buoy,bearing\n0,A,10\n0,B,20"))
    with pytest.raises(ScenarioError, match=message):
        log.with_positions(read_gps(write(text, "gps.csv")))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("t,node,mag_bearing\n0,A,355\n0,B,80", {"declination_deg": 10}),
        ("t,node,bearing\n0,A,12\n0,B,100", {"declination_deg": -10, "offsets_deg": {"a": 3}}),
        ("t,A,B\n0,5,92", {"offsets_deg": {"B": -2}}),
        ("t,node,rel_bearing,heading\n0,A,-45,50\n0,B,190,260", {}),
        ("t,node,bearing,hdg_mag\n0,A,-45,40\n0,B,190,250", {"columns": {"heading": "hdg_mag"}, "declination_deg": 10}),
        ("t,node,bearing,heading\n0,A,5,50\n0,B,90,260", {"columns": {"heading": None}}),
        ("t,node,true_bearing,heading\n0,A,5,50\n0,B,90,260", {}),
        ("t,rel_bearing_A,rel_bearing_B,heading_A,heading_B\n0,-45,190,50,260", {}),
        ("t,rel_bearing_A,rel_bearing_B,ship heading\n0,-45,40,50", {}),
    ],
    ids=range(9),
)
def test_bearings_become_true(write, text, options):
    log = read_bearings(write(text), **options)
    assert log.nodes == ("A", "B")
    assert_allclose(np.degrees(log.bearings), [[5, 90]])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("t,node,mag_bearing\n0,A,10", {}, "declination_deg: 11.7"),
        ("t,node,bearing,heading\n0,A,10,50", {}, "could count from north or from 'heading'"),
        ("t,node,rel_bearing\n0,A,10", {"columns": {"bearing": "rel_bearing"}}, "the heading that"),
        ("t,node,bearing\n0,A,10", {"offsets_deg": {"Z": 3}}, "offsets_deg names 'Z'"),
        ("t,node,bearing\n0,A,10", {"offsets_deg": 3}, "degrees by node"),
    ],
    ids=range(5),
)
def test_north_is_not_guessed_at(write, text, options, message):
    with pytest.raises(ScenarioError, match=message):
        read_bearings(write(text), **options)


def test_a_bearing_without_its_heading_is_dropped(write):
    log = read_bearings(write("t,node,rel_bearing,heading\n0,A,10,\n0,B,20,30"))
    assert_allclose(np.degrees(log.bearings), [[np.nan, 50]])
    assert log.dropped == {"without a heading": 1}


def test_a_target_column_splits_the_log(write):
    path = write("t,node,bearing,species,tag\n0,A,10,fin,1\n0,A,20,blue,1\n5,A,30,fin,2\n9,A,40,fin,1\n9,B,50,,")
    log = read_bearings(path, by_target=True)
    assert log.targets.tolist() == ["blue / 1", "fin / 1", "fin / 1", "fin / 2"]
    assert_allclose(np.column_stack([log.times, np.degrees(log.bearings[:, 0])]), [[0, 20], [0, 10], [9, 40], [5, 30]])
    assert log.dropped == {"without a target": 1}


@pytest.mark.parametrize("by_target", [False, True])
def test_call_types_may_or_may_not_be_targets(write, by_target):
    path = write("t,node,bearing,call_type\n0,A,10,upcall\n5,A,200,gunshot")
    with pytest.raises(ScenarioError, match="call_type"):
        read_bearings(path, by_target=by_target)
    assert read_bearings(path, by_target=by_target, columns={"target": None}).targets is None
    assert read_bearings(path, by_target=True, columns={"target": "call_type"}).targets.tolist() == [
        "gunshot",
        "upcall",
    ]
