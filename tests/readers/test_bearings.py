from datetime import UTC, datetime

import numpy as np
import pytest

from sb3_uwsn import read_bearings
from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.scenario.bearings import BearingLog
from sb3_uwsn.scenario.layouts import Layout

DEGREES = [[90, 350], [np.nan, 5]]
LEVELS = [[100, 90], [np.nan, 95]]


def check(log, levels=None):
    assert log.nodes == ("N2", "N10")
    np.testing.assert_allclose(np.degrees(log.bearings), DEGREES, atol=1e-3)
    np.testing.assert_equal(log.levels, levels)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("time,sensor,azimuth\n5,N10,365\n0,N10,-10\n0,N2,90\n5,N2,-999", {}),
        ("t,N2,N10,comment\n0,90°,350°,calm\n5,,5°,", {}),
        ("t,N2,N10\n0,90,350\n5,-1,725", {"missing": -1}),
        ("t,N2,N10\ns,rad,rad\n0,1.570796,-0.174533\n5,NaN,0.087266", {}),
        ("t,N2,N10\n0,0,1.745329\n5,NA,1.483530", {"unit": "radians", "convention": "math"}),
        ("time,battery,bearing_N2 (deg),bearing_N10 (deg),bearing_N2_sigma\n0,9,90,350,2\n5,9,,5,2", {}),
        (
            "Zeit,Ort,Peilung\n0,N2,90\n0,N10,350\n5,N10,5",
            {"columns": {"time": "zeit", "node": "Ort", "bearing": "Peilung"}},
        ),
        ("time,call,node,bearing\n0,a,N2,90\n2,a,N10,350\n5,b,N10,5", {"columns": {"event": "call"}}),
    ],
    ids=["long", "wide", "own mark", "units row", "math", "prefixes", "named columns", "events"],
)
def test_forms_units_and_conventions(write, text, options):
    log = read_bearings(write(text), **options)
    check(log)
    assert (log.times.tolist(), log.start) == ([0, 5], None)


def test_levels_from_each_source(write):
    check(read_bearings(write("event,node,doa,SPL (dB)\n1,N2,90,100\n1,N10,350,90\n2,N10,5,95")), LEVELS)
    check(read_bearings(write("N2_bearing,N10_bearing,N10_level,N2_level\n90,350,90,100\nNA,5,95,NA")), LEVELS)
    path = write("N2,N10\n90,350\n,5\n")
    log = read_bearings(path, levels_path=write("RMS_received_N2,RMS_received_N10\n100,90\n\nNA,95\n", "levels.csv"))
    check(log, LEVELS)
    assert log.times is None
    with pytest.raises(ScenarioError, match="has 1 rows and .* has 2; check levels_path"):  # noqa: RUF043
        read_bearings(path, levels_path=write("N2,N10\n100,90\n", "levels.csv"))


def test_a_levels_file_stays_in_step(write):
    levels = write("A,B\n1,2\n3,4\nNA,NA\n", "levels.csv")
    log = read_bearings(write("A,B\nNA,NA\n30,40\n50,60\n"), levels_path=levels)
    np.testing.assert_equal(log.levels, [[3, 4], [np.nan, np.nan]])
    log = read_bearings(write("t,A\n0,30\n5,50\n"), levels_path=write("t,A\n5,2\n0,1\n", "levels.csv"))
    assert log.levels.tolist() == [[1], [2]]


def test_dates_give_the_start(write):
    path = write("time,A\n01/02/2024 10:00:01.5,20\n01/02/2024 10:00:00,10\n")
    with pytest.raises(ScenarioError, match="day_first"):
        read_bearings(path)
    log = read_bearings(path, day_first=True)
    assert (log.start, log.times.tolist()) == (datetime(2024, 2, 1, 10, tzinfo=UTC), [0, 1.5])


def test_dropped_reports_are_counted(write):
    log = read_bearings(write("time,node,bearing\n0,A,-1e-20\n0,A,20\n,A,30\n1,,40\n2,A,oops\n"))
    assert log.dropped == {"unreadable values": 1, "without a time": 1, "without a node": 1, "repeated bearings": 1}
    np.testing.assert_equal(log.bearings, [[0], [np.nan]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,A,B\n0,1.5,3.1\n1,1.6,6.1", "may be radians; set unit"),
        ("node,bearing\nA,10\nB,20", "time or event"),
        ("time,node,theta\n0,A,10\n0,B,20", "columns: {node: ..., bearing"),
        ("bearing_A,bearing_B,level_C\n10,20,90", "do not fit the nodes"),
    ],
    ids=range(4),
)
def test_doubtful_logs_are_refused(write, text, message):
    with pytest.raises(ScenarioError, match=message):
        read_bearings(write(text))


def arrange(nodes, names):
    values = np.arange(len(nodes), dtype=float)[None]
    return BearingLog(None, None, tuple(nodes), values, values).for_layout(Layout(np.zeros((3, 3)), tuple(names)))


@pytest.mark.parametrize(
    ("nodes", "names", "expected"),
    [
        ("ca", "ABC", [1, np.nan, 0]),
        ("123", "321", [2, 1, 0]),
        ("123", ["N03", "N01", "N02"], [2, 0, 1]),
        ("213", ["S510A0", "S510B0", "S510C0"], [1, 0, 2]),
        ("012", "123", [0, 1, 2]),
    ],
)
def test_columns_follow_a_layout(nodes, names, expected):
    log = arrange(nodes, names)
    assert log.nodes == tuple(names)
    np.testing.assert_equal([log.bearings[0], log.levels[0]], [expected, expected])


@pytest.mark.parametrize("nodes", ["12", "ABD", ["E1", "E2", "E3"]])
def test_unknown_nodes_are_refused(nodes):
    with pytest.raises(ScenarioError, match="not among the layout's 3"):
        arrange(nodes, "ABC")
