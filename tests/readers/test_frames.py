"""A DataFrame gives what its file would, whatever the types of its columns."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from sb3_uwsn import read_bearings, read_layout, read_tracks
from sb3_uwsn.errors import ScenarioError

MOMENTS = pd.Series(pd.to_datetime(["2022-05-06 23:59:50", "2022-05-07 00:00:00", "2022-05-07 00:00:10"]))
TABLE = pd.DataFrame(
    {"time": MOMENTS, "name": 7, "x": [0, 40, 80], "y": [0.5, 1.5, 2.5], "bearing": [10.0, np.nan, 30.0]}
)
FORMS = {
    "plain": lambda frame: frame,
    "zone": lambda frame: frame.assign(time=MOMENTS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
    "nanoseconds": lambda frame: frame.assign(time=MOMENTS.dt.as_unit("ns")),
    "unix": lambda frame: frame.assign(time=MOMENTS.dt.as_unit("ns").astype("int64")),
    "nullable": lambda frame: frame.convert_dtypes(),
    "categories": lambda frame: frame.astype("category"),
    "objects": lambda frame: frame.astype(object),
    "text": lambda frame: frame.astype(str).fillna("NA"),
    "strings": lambda frame: frame.astype("string"),
    "date and clock": lambda frame: frame.assign(date=MOMENTS.dt.date, time=MOMENTS.dt.time),
    "date and duration": lambda frame: frame.assign(date=MOMENTS.dt.floor("D"), time=MOMENTS - MOMENTS.dt.floor("D")),
    "spreadsheet clock": lambda frame: frame.assign(
        date=MOMENTS.dt.floor("D"), time=MOMENTS - MOMENTS.dt.floor("D") + pd.Timestamp("1899-12-30")
    ),
    "named index": lambda frame: frame.set_index(["name", "time"]),
    "bare time index": lambda frame: frame.set_index("time").rename_axis(None),
    "index and column": lambda frame: frame.set_index("time", drop=False),
    "repeated index": lambda frame: frame.set_axis([5, 5, 2]),
    "other columns": lambda frame: frame.assign(blob=b"\xff", parts=[[1], [2], [3]], ok=True),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_reader_takes_a_frame_and_leaves_it_alone(form):
    frame = form(TABLE)
    before = frame.copy(deep=True)
    log = read_bearings(frame, missing=-5)
    assert (log.nodes, log.times.tolist()) == (("7",), [0, 10, 20])
    assert log.start == datetime(2022, 5, 6, 23, 59, 50, tzinfo=UTC)
    np.testing.assert_allclose(np.degrees(log.bearings[:, 0]), [10, np.nan, 30])
    (track,) = read_tracks(frame, where={"name": 7})
    assert (track.name, track.times.tolist()) == ("7", [0, 10, 20])
    layout = read_layout(frame, columns={"name": None})
    assert track.positions.tolist() == layout.positions[:, :2].tolist() == [[0, 0.5], [40, 1.5], [80, 2.5]]
    pd.testing.assert_frame_equal(frame, before)


def test_a_query_with_padded_names():
    with closing(sqlite3.connect(":memory:")) as database:
        query = "select 0 as time, 'A   ' as node, 10 as bearing union select 0, 'B   ', null"
        log = read_bearings(pd.read_sql(query, database))
    assert log.nodes == ("A", "B")


def test_words_in_the_index_name_the_nodes_and_numbers_may_name_columns():
    assert read_layout(pd.DataFrame({"x": [0, 90], "y": 0}, index=["P", "Q"])).names == ("P", "Q")
    log = read_bearings(pd.DataFrame([[10, 20], [30, 40]], index=pd.to_timedelta([0, 1.5], "s")))
    assert (log.nodes, log.times.tolist()) == (("0", "1"), [0, 1.5])


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame(), "found no filled column for the positions"),
        (pd.DataFrame(columns=["x", "y"]), "has no rows"),
        (pd.DataFrame({"x": [0, "9O"], "y": 0}), "row 1, column 'x': '9O' is not a number"),
        (pd.DataFrame({"x": MOMENTS, "y": 0}), "row 0, column 'x'.* is not a number"),
        (pd.DataFrame([[0, 1, 2]], columns=["x", "x", "y"]), "could each be the x column"),
    ],
    ids=range(5),
)
def test_a_bad_frame_gets_the_cause(frame, message):
    with pytest.raises(ScenarioError, match=f"^DataFrame: .*{message}"):
        read_layout(frame)
