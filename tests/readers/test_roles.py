"""A role goes to the one column that plainly has it. Otherwise the error asks, and its answer can be pasted."""

import logging
import re
from datetime import UTC, datetime

import numpy as np
import pytest
import yaml

from sb3_uwsn import read_bearings, read_layout, read_tracks
from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.live.truth import read_truth
from sb3_uwsn.scenario.sources import TracksFile

OPTION = re.compile(r"(?:columns|where): \{[^}]*\}|missing: \[.*?\]|(?:deployed_on|time_unit|origin_depth): [\w-]+")


def answered(reader, path):
    """The result of pasting the first option that the reader's question offers."""
    with pytest.raises(ScenarioError) as question:
        reader(path)
    return reader(path, **yaml.safe_load(OPTION.search(str(question.value))[0]))


def check(log, nodes, degrees):
    assert log.nodes == tuple(nodes)
    np.testing.assert_allclose(np.degrees(log.bearings), degrees, atol=1e-9)


def test_the_roles_are_kept_and_logged(write, caplog):
    caplog.set_level(logging.INFO, "sb3_uwsn")
    layout = read_layout(write("Station,Lat,Long,battery\nA,10,20,3\nB,10.1,20,4"))
    assert layout.roles == {"name": "Station", "lat": "Lat", "lon": "Long"}
    (line,) = caplog.messages
    assert line.endswith("table.csv: name from 'Station'; lat from 'Lat'; lon from 'Long'")
    tracks = read_tracks(write("mmsi,msgtime,x,y\n7,2022-05-06T07:00:00Z,0,0\n7,2022-05-06T07:01:00Z,90,0"))
    assert tracks.roles == {"name": "mmsi", "time": "msgtime", "x": "x", "y": "y"}
    assert read_bearings(write("t,A,B\n0,10,20")).roles == {"time": "t", "bearing": ("A", "B")}


@pytest.mark.parametrize("node", ["Channel", "Buoy"])
def test_a_database_key_is_not_the_node(write, node):
    rows = "".join(f"{11 + i},2022-05-06 07:00:0{i // 2},250,{i % 2},{10 * i + 10}\n" for i in range(4))
    log = read_bearings(write(f"Id,UTC,UTCMilliseconds,{node},DIFARBearing\n{rows}"))
    check(log, "01", [[10, 20], [30, 40]])
    assert log.roles == {"time": "UTC", "node": node, "bearing": "DIFARBearing"}


@pytest.mark.parametrize(
    ("text", "nodes", "degrees"),
    [
        ("t,node,DIFARBearing,RealBearing\n0,A,10,15\n0,B,20,25", "AB", [[10, 20]]),
        ('t,node,"bearing [raw, deg]",bearing\n0,A,10,15\n0,B,20,25', "AB", [[10, 20]]),
        ("t,node,bearing,Species\n0,A,10,no\n0,B,20,no\n5,A,30,fin", "AB", [[10, 20]]),
        ("t,A,B,tag_id\n0,10,20,010\n5,30,40,8", "AB", [[10, 20]]),
        ("t,ID,station,azimuth\n0,f1,A,10\n1,m2,A,50\n5,f1,A,20\n6,m2,A,60", "A", [[10], [20]]),
        ("t,A,B\n0,10,-1\n5,30,40", "AB", [[10, np.nan], [30, 40]]),
        ("t,node,bearing\n0,A,10\n0,B,511\n5,B,-99", "AB", [[10, np.nan], [np.nan, np.nan]]),
        ("  x y bearing\n1 5 5 10\n2 70 5 20\n", "12", [[10, 20]]),
    ],
    ids=["two bearings", "odd name", "species", "tags", "animals", "minus one", "other marks", "R"],
)
def test_a_logs_question_has_its_answer(write, text, nodes, degrees):
    check(answered(read_bearings, write(text)), nodes, degrees)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Id,time,bearing\n1,0,10\n2,0,20", "'Id' may only number the rows"),
        ("Date,Heure,Northing,Easting,Azimut\n2022-05-06,20:00,4900100,300200,75", "the nodes among .*'Heure'"),
        ("time,Observer,SignalBearing\n0,Ann,75", "the nodes among"),
        ("time,speed,course\n0,5,75", r"columns: {bearing: \[speed, course\]}"),
        ("time,x,y\n0,5,75", "cannot tell the bearings"),
        ("time,bearing_true,bearing_mag\n0,70,75", "cannot tell the bearings"),
        ("time,channel,bearing_A,bearing_B\n0,1,70,75", r"bearing: \[bearing_A, bearing_B\]"),
        ("time,node,rel_bearing\n0,A,75", "columns: {node: ..., bearing: ...}"),
        ("Selection\tChannel\tBegin Time (s)\tLow Freq (Hz)\n1\t1\t3.5\t20", "columns: {node: ..., bearing: ...}"),
        ("time,node,bearing\n0,A,75\n5,A,2400", "line 3, column 'bearing': '2400' is too large"),
        ("time,node,bearing (rad)\n0,A,75", "too large"),
        ("time,node,bearing,level\n0,A,75,31000", "no level in dB"),
        ("date,node,bearing\n" + "".join(f"2022-05-06,A,{b}\n" for b in (10, 20, 30)), "2 of 3 bearings differ"),
        ("05/26/98 10:00:00 7 S 1 40\n05/26/98 10:30:00 7 M 1 44", r"has no header.*header: \[c1, .*c6\]"),
        ("05/26/98 10:00:00 7 S 1 40\n05/26/98 10:30:00 7 2 1 44", "has no header"),
        ("date,time,A\n2022-05-06,0.4271,10\n2022-05-06,0.4278,20", "count of days"),
    ],
    ids=range(16),
)
def test_a_log_is_not_guessed_at(write, text, message):
    with pytest.raises(ScenarioError, match=message):
        read_bearings(write(text))


@pytest.mark.parametrize("nodes", [("1", "2"), ("NW", "SE"), ("North", "South"), ("Buoy A", "Buoy B"), ("S", "T")])
def test_bare_labels_are_nodes(write, nodes):
    check(read_bearings(write(f"time,{','.join(nodes)},snr\n0,10,20,3\n5,30,40,3")), nodes, [[10, 20], [30, 40]])


@pytest.mark.parametrize("ids", ["1234", "1122", "pqpq"], ids=["rows", "calls", "nodes"])
def test_an_id_that_names_no_target_asks_nothing(write, ids):
    rows = (f"{ids[i]},{i // 2},{'AB'[i % 2]},{10 * i},1" for i in range(4))
    check(read_bearings(write("\n".join(["id,t,node,bearing,bearing_offset", *rows]))), "AB", [[0, 10], [20, 30]])


def test_units_of_angle(write):
    check(read_bearings(write("t,A (mils),B (gon)\n0,1600,100\n5,999,-999")), "AB", [[90, 90], [56.19375, np.nan]])
    check(read_bearings(write("t,A [mrad],B (cdeg),C (arcmin)\n0,100,450,600")), "ABC", [[18 / np.pi, 4.5, 10]])
    check(read_bearings(write("t,A\n0,4800"), unit="mils"), "A", [[270]])
    check(read_bearings(write("t,A\n0,1 rad\n5,-1.5")), "A", [[180 / np.pi], [358.5]])


def test_a_clocks_digits(write):
    log = read_bearings(write("Date,Time,A\n2022-05-06,125959,1\n2022-05-06,130000,2\n2022-05-07,90000,30"))
    assert (log.start, log.times.tolist()) == (datetime(2022, 5, 6, 12, 59, 59, tzinfo=UTC), [0, 1, 72001])
    for times, steps in (
        ([125959, 130000], [1]),
        ([1045, 1100, 1110], [900, 600]),
        ([0, 20, 40, 100, 120, 140, 200], [1200] * 6),
    ):
        path = write("time,A\n" + "".join(f"{time},10\n" for time in times))
        assert np.diff(answered(read_bearings, path).times).tolist() == steps
        assert read_bearings(path, time_unit="s").times.tolist() == times
    with pytest.raises(ScenarioError, match="line 2.*no time of day as hhmmss"):  # noqa: RUF043
        read_bearings(write("time (hhmmss),A\n127500,10"))


@pytest.mark.parametrize("times", [[0, 10, 20, 600, 610, 620], [100, 150, 200, 250], [36000, 36070, 36140]])
def test_plain_seconds_need_no_setting(write, times):
    assert read_bearings(write("t,A\n" + "".join(f"{time},10\n" for time in times))).times.tolist() == times


def test_a_header_can_be_given(write):
    path = write("Exported track\n05/26/2022 10:01:00,T,TRACK,10.001,20\n05/26/2022 10:00:00,T,TRACK,10,20\n")
    with pytest.raises(ScenarioError, match="has no header"):
        read_tracks(path)
    (track,) = read_tracks(path, header=["time", "name", "c3", "lat", "lon"])
    assert (track.name, track.times.tolist()) == ("T", [0, 60])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hour,minute,seconds,x,y\n1,1,50,0,0\n1,2,0,50,0", "the whole time"),
        ("date,Uhr,name,x,y\n2022-05-06,10:00,A,0,0\n2022-05-06,10:01,A,50,0", "the time of day.*'Uhr'"),
        ("t,BoatLat,BoatLon,lat,lon\n0,10,20,11,21\n9,10,20,11,21", "columns: {lat: BoatLat, lon: BoatLon} or"),
    ],
    ids=range(3),
)
def test_tracks_are_not_guessed_at(write, text, message):
    with pytest.raises(ScenarioError, match=message):
        read_tracks(write(text))


def test_a_buoys_position_is_told_from_a_fix(write):
    rows = "1,0,10,20,,\n2,1,10,20.02,,\n3,0,10,20,10.1,20.1\n4,1,10,20.02,10.2,20.1"
    layout = answered(read_layout, write(f"Id,Channel,BuoyLatitude,BuoyLongitude,Latitude,Longitude\n{rows}"))
    assert (layout.names, layout.origin) == (("0", "1"), pytest.approx((10, 20.01)))


def test_redeployments_are_not_mixed(write):
    rows = [
        f"{name},{x + year % 2},0,{year}-06-01T00:00Z,{year + 1}-05-01T00:00Z"
        for year in (2018, 2019)
        for name, x in (("P", 0), ("Q", 800))
    ]
    layout = answered(read_layout, write("\n".join(["receiver_reference_id,x,y,time,recovery_datetime_utc", *rows])))
    assert (layout.names, layout.positions[:, 0].tolist()) == (("P", "Q"), [1, 801])


def test_periods_in_date_and_time_columns_are_checked(write):
    rows = "0,0,2018-06-01,10:00,2018-09-01,11:00\n90,0,2019-06-01,10:00,2019-09-01,11:00"
    layout = answered(read_layout, write(f"x,y,start_date,start_time,end_date,end_time\n{rows}"))
    assert layout.positions[:, 0].tolist() == [90]


def test_release_sites_are_not_nodes_and_groups_can_be_kept(write):
    rows = "Station.name,x,y,Array,Type\nP,0,0,A1,Hydrophone\nQ,900,0,A2,Hydrophone\nR,5,70,A1,"
    assert answered(read_layout, write(rows + "Release")).names == ("P", "Q")
    assert read_layout(write(rows + "Hydrophone"), columns={"group": None}).names == ("P", "Q", "R")


def test_a_small_frame_around_its_centre(write):
    layout = answered(read_layout, write("x,y,z\n-0.3,-0.3,-0.25\n0.3,-0.3,0.25\n0,0.4,-0.25"))
    assert layout.positions.tolist() == [[-0.3, -0.3, 20.25], [0.3, -0.3, 19.75], [0, 0.4, 20.25]]
    with pytest.raises(ScenarioError, match="is a height"):
        read_layout(write("x,y,altitude\n0,0,2\n90,0,3"))


def test_rows_named_by_r(write):
    layout = read_layout(write('"x" "y"\n"4" 0 5\n"9" 90 7\n'))
    assert (layout.names, layout.positions[:, :2].tolist()) == (("4", "9"), [[0, 5], [90, 7]])
    with pytest.raises(ScenarioError, match="more cells than the header"):  # The last column may lack its name.
        read_layout(write("id x y\n1 0 5 30\n2 90 7 30\n"))


def test_options_without_effect_are_named(write, caplog):
    text = "time,x,y\n2022-05-06 10:00,0,0\n2022-05-06 10:01,90,0"
    read_tracks(write(text), time_unit="min", day_first=True, positive_west=True)
    read_layout(write("x,y,depth\n0,0,5\n90,0,5"), missing_depth=3)
    read_bearings(write("t,call,A\n0,1,10"), columns={"event": "call"})
    idle = [message.rpartition(": ")[2] for message in caplog.messages]
    assert idle == ["day_first, positive_west, time_unit", "missing_depth", "columns.event"]
    caplog.clear()
    read_tracks(write("time,lat,lon\n0,10,20\n1,10.001,20"), time_unit="min", positive_west=True)
    read_bearings(write("time,A\n01/02/2022 10:00,10"), day_first=True)
    assert not caplog.messages


def test_a_truth_in_another_kind_of_frame_needs_the_origin(write):
    log = read_bearings(write("t,A\n0,10\n10,20"))
    metres = TracksFile(path=write("t,x,y\n0,0,0\n10,50,0", "metres.csv"))
    degrees = TracksFile(path=write("t,lat,lon\n0,10,20\n10,10.001,20", "degrees.csv"))
    with pytest.raises(ScenarioError, match="origin: the layout is in degrees and the truth in metres"):
        read_truth(metres, log, (10, 20))
    with pytest.raises(ScenarioError, match="origin: the layout is in metres and the truth in degrees"):
        read_truth(degrees, log, None)
    assert read_truth(metres, log, (10, 20), origin_given=True)[0].positions.tolist() == [[0, 0], [50, 0]]
