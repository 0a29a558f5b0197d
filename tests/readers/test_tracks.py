from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sb3_uwsn import read_tracks
from sb3_uwsn.errors import ScenarioError

START = datetime(2024, 3, 12, 23, 59, 30)
FIXES = [
    (START + timedelta(seconds=10 * i), mmsi, round(lat + 0.0005 * i, 4), -1.1)
    for i in range(6)
    for mmsi, lat in ((235000002, 50.7), (235000001, 50.8))
]
SOLENT = "Time,MMSI,Latitude_degrees,Longitude_degrees,COG_degrees", "{0:%Y-%m-%d %H:%M:%S.%f},{1},{2},{3},0"
FORMS = {
    "solent": SOLENT,
    "marine cadastre": ("MMSI,BaseDateTime,LAT,LON,VesselName,Draft", '{1},{0:%Y-%m-%dT%H:%M:%S},{2},{3},"A, B",3'),
    "longitude first": ("mmsi,base_date_time,longitude,latitude", "{1},{0},{3},{2}"),
    "danish": (
        "\ufeff# Timestamp,Type of mobile,MMSI,Latitude,Longitude,Name,ETA,A",
        "{0:%d/%m/%Y %H:%M:%S},Class A,{1},{2},{3},,01/04/2024 06:00:00,10",
    ),
    "date and time": ("Date,Time,mmsi,lat,lon", "{0:%d.%m.%y},{0:%H:%M:%S},{1},{2},{3}"),
    "twelve hours": ("time,mmsi,lat,lon", "{0:%m/%d/%Y %I:%M:%S %p},{1},{2},{3}"),
    "month names": ("time,mmsi,lat,lon", "{0:%d-%b-%Y %H:%M:%S} UTC,{1},{2},{3}"),
    "weekdays": ("time,mmsi,lat,lon", "{0:%a %d %B %Y %H:%M:%S},{1},{2},{3}"),
    "compact": ("time,mmsi,lat,lon", "{0:%Y%m%d%H%M%S},{1}.0,{2},{3}"),
    "two times": ("received_time,timestamp,mmsi,lat,lon", "2024-04-01,{0}Z,{1},{2},{3}"),
    "unix": ("time,mmsi,lat,lon", "{unix},{1},{2},{3}"),
    "unix milliseconds": ("time,mmsi,lat,lon", "{unix}000,{1},{2},{3}"),
}


def ais(form=SOLENT, fixes=FIXES):
    rows = (form[1].format(*fix, unix=1_700_000_000 + int((fix[0] - START).total_seconds())) for fix in fixes)
    return "\n".join([form[0], *rows])


def plain(times, xs, header="time,x,y"):
    return "\n".join([header, *(f"{time},{x},500" for time, x in zip(times, xs, strict=True))])


def check_ferries(tracks):
    assert [track.name for track in tracks] == ["235000001", "235000002"]
    for track in tracks:
        assert track.times.tolist() == [0, 10, 20, 30, 40, 50]
        np.testing.assert_allclose(np.diff(track.positions, axis=0), [[0, 55.62]] * 5, atol=0.01)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_ais_forms(write, form):
    tracks = read_tracks(write(ais(form)))
    check_ferries(tracks)
    assert tracks.dropped == {}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=10)
@given(
    st.permutations(
        [*FIXES, *FIXES[:2], (START, 235000001, 91, 181), (START + timedelta(0, 25), 235000001, 50.8, 54.8)]
    )
)
def test_order_repeats_and_bad_fixes_change_nothing(write, fixes):
    tracks = read_tracks(write(ais(fixes=fixes)))
    check_ferries(tracks)
    assert tracks.dropped == {"without a position": 1, "repeated": 2, "wild": 1}
    assert tracks.origin == pytest.approx((50.8, -1.1))


def test_tracks_take_a_layouts_frame(write):
    path = write(ais(fixes=[(*fix[:3], 1.1) for fix in FIXES]))
    (track,) = tracks = read_tracks(path, origin=(50.7, -1.1), positive_west=True, where={"mmsi": 235000002})
    assert tracks.origin == (50.7, -1.1)
    np.testing.assert_allclose(track.positions[0], 0, atol=1e-6)


def test_a_track_across_the_180th_meridian(write):
    (track,) = read_tracks(write("t,lat,lon\n0,0,179.999\n20,0,180\n40,0,-179.999\n"))
    np.testing.assert_allclose(np.diff(track.positions[:, 0]), 111.32, atol=0.01)


def test_day_first_is_needed_only_where_it_changes_an_interval(write):
    (track,) = read_tracks(write(plain(["01/02/2024 10:00", "01/02/2024 10:01"], [0, 90])))
    assert track.times.tolist() == [0, 60]
    path = write(plain(["01/02/2024 23:59", "02/02/2024 00:00"], [0, 90]))
    with pytest.raises(ScenarioError, match=r"line 2, column 'time'.*day_first"):
        read_tracks(path)
    assert read_tracks(path, day_first=True)[0].times.tolist() == [0, 60]


def test_offsets_and_units_of_time(write):
    for text, options in (
        (plain(["2024-03-31T00:59:00+00:00", "31 Mar 2024 02:00 +01:00"], [0, 90]), {}),
        (plain([0, 1], [0, 90], "time_min,x,y"), {}),
        (plain([45355.5, 45355.5 + 1 / 1440], [0, 90]), {"time_unit": "d"}),
    ):
        assert np.diff(read_tracks(write(text), **options)[0].times) == pytest.approx(60)


@pytest.mark.parametrize(("interval", "speed"), [(1, 1.5), (30, 0.15), (600, 8.0), (3600, 0.5)])
def test_slow_and_coarse_tracks_split_at_gaps_and_lose_only_wild_fixes(write, interval, speed):
    times = np.r_[0:30, 400:430] * interval
    xs = times * speed
    wild = [0, 12, 13, 59]
    xs[wild] += 100 + 25 * speed * interval * (1 + 5 / interval)
    tracks = read_tracks(write(plain(times, xs)))
    assert (len(tracks), tracks.dropped) == (2, {"wild": 4})
    np.testing.assert_array_equal(np.concatenate([track.times for track in tracks]), np.delete(times, wild))


def test_max_gap_and_impossible_jumps_split(write):
    path = write(plain([0, 10, 20, 100, 110, 500], [0, 10, 20, 100, 110, 500]))
    assert [len(track.times) for track in read_tracks(path)] == [5]
    tracks = read_tracks(path, max_gap=60)
    assert ([len(track.times) for track in tracks], tracks.dropped) == ([3, 2], {"isolated": 1})
    steps = np.arange(20)
    assert [len(track.times) for track in read_tracks(write(plain(steps, 5 * steps + 9000 * (steps > 9))))] == [10, 10]


def test_a_moored_spell_splits_a_voyage(write):
    times = np.arange(0, 2400, 10)
    xs = 5 * (np.minimum(times, 600) + np.maximum(times - 1800, 0)) + np.random.default_rng(0).normal(0, 2, 240)
    path = write(plain(times, xs))
    arrival, departure = tracks = read_tracks(path)
    assert 590 <= arrival.times[-1] <= 630 and 1770 <= departure.times[0] <= 1810
    assert list(tracks.dropped) == ["moored"]
    assert len(read_tracks(path, min_speed=0)) == 1


def test_a_round_trip_and_a_brief_departure_are_travel(write):
    times = np.arange(0, 1210, 10)
    assert read_tracks(write(plain(times, 200 * np.sin(times * np.pi / 150)))).dropped == {}
    (track,) = read_tracks(write(plain(np.arange(30) * 60, np.maximum(np.arange(30) - 25, 0) * 300)))
    assert track.positions[:, 0].tolist() == [300, 600, 900, 1200]


def test_depths_and_row_numbers(write):
    (track,) = read_tracks(write("id,t,x,y,z\n1,0,0,0,-10\n2,10,20,0,\n3,20,40,0,-30\n"))
    assert track.positions.tolist() == [[0, 0, 10], [20, 0, 20], [40, 0, 30]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n0,0\n50,50", "the time.*columns: {time"),
        (plain(["soon", "later"], [0, 90]), "line 2, column 'time': 'soon' is not a time"),
        (plain(["23:59:00", "00:00:00"], [0, 90]), "line 3.*past midnight"),
        (plain([45355.5, 45355.501], [0, 90]), "time_unit"),
        (plain(["13/02/2024 10:00", "02/14/2024 10:00"], [0, 90]), "no single order"),
        ("time,x,y,depth\n0,0,0,10\n10,90,0,65535", "line 3, column 'depth'.* not a depth in the sea"),
        ("time,x,y\n125959,0,0\n130009,90,0", "seconds or a time of day"),
        (plain(range(0, 900, 60), [7] * 15), "no moving target .dropped 15 moored.; check min_speed"),
        (plain(range(20), np.arange(20) + np.arange(20) % 2 * 200), "several targets.*columns: {name"),
        (plain([0, 0, 9, 9], [0, 30, 10, 40]), "several targets"),
    ],
    ids=range(10),
)
def test_doubtful_tracks_are_refused(write, text, message):
    with pytest.raises(ScenarioError, match=message):
        read_tracks(write(text))


@pytest.mark.parametrize("chunk_rows", [1, 2, 100])
@pytest.mark.parametrize(
    ("last", "seconds"),
    [
        ("2024-03-12T10:00:30.5", [30.5]),
        ("2024-03-12 11:00:30+01:00", [30]),
        ("2024-03-12 10:00:30.000000001Z", [30]),
        ("12 Mar 2024 10:00:30", [30]),
        ("soon", []),
        ("NA", []),
        ("-999", []),
    ],
)
def test_iso_times_may_turn_into_another_spelling(write, monkeypatch, chunk_rows, last, seconds):
    monkeypatch.setattr("sb3_uwsn.readers.rows._CHUNK_CELLS", 20 * chunk_rows)
    (track,) = tracks = read_tracks(write(plain(["2024-03-12 10:00", "2024-03-12 10:00:10", last], [0, 20, 60])))
    assert track.times.tolist() == [0, 10, *seconds]
    assert tracks.dropped == ({} if seconds else {"without a time": 1})


def test_where_and_messages_see_iso_times_as_written(write):
    path = write(plain(["2024-03-12T10:00", "2024-03-12T10:01", "2024-03-12T10:02"], [0, 90, 180]))
    (track,) = read_tracks(path, where={"time": ["2024-03-12T10:00", "2024-03-12T10:02"]})
    assert track.times.tolist() == [0, 120]
    with pytest.raises(ScenarioError, match="line 2, column 'time': '2024-03-12T10:00' is not a number"):
        read_tracks(path, columns={"time": "time", "x": "time"})


def test_batches_do_not_change_the_tracks(write, monkeypatch):
    times = np.arange(0, 2400, 10)
    lats = 50 + 5e-5 * (np.minimum(times, 600) + np.maximum(times - 1800, 0)) + 0.1 * (times == 300)
    path = write(ais(fixes=[(START + timedelta(0, int(t)), 7, lat, -1.1) for t, lat in zip(times, lats, strict=True)]))
    whole = read_tracks(path)
    for name in ("rows._CHUNK_CELLS", "positions._BATCH", "cleaning._BATCH"):
        monkeypatch.setattr(f"sb3_uwsn.readers.{name}", 17)
    parts = read_tracks(path)
    assert (len(parts), list(parts.dropped), parts.dropped) == (2, ["wild", "moored"], whole.dropped)
    for one, other in zip(whole, parts, strict=True):
        np.testing.assert_allclose(one.positions, other.positions, atol=1e-6)
