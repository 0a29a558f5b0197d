import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymap3d.vincenty import vdist

from sb3_uwsn import read_layout
from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.readers.geo import to_geographic, to_local

CLEAN = "name,lat,lon,depth\nA,60.5,-3.25,20\nB,60.51,-3.2,30\nC,60.55,-3.3,40\n"
# The same nodes, with their UTM coordinates in zone 30.
BOTH = """name,utmx,utmy,lat,long
A,486266,6707123,60.5,{}3.25
B,489016,6708228,60.51,{}3.2
C,483545,6712704,60.55,{}3.3
"""


@given(st.floats(-85, 85), st.floats(-180, 180), st.floats(-2e6, 2e6), st.floats(-2e6, 2e6))
def test_the_projection_has_an_inverse(lat, lon, east, north):
    back = to_local(*to_geographic(east, north, (lat, lon)), (lat, lon))
    np.testing.assert_allclose(back, (east, north), atol=0.01)


@pytest.mark.parametrize(("origin", "point"), [((70.4, -145.5), (70.1, -144.9)), ((-17.0, 179.9), (-16.8, -179.7))])
def test_the_projection_agrees_with_geodesics(origin, point):
    east, north = to_local(*point, origin)
    distance, azimuth = vdist(*origin, *point)
    assert np.hypot(east, north) == pytest.approx(distance, abs=0.05)
    assert np.degrees(np.arctan2(east, north)) == pytest.approx(azimuth, abs=1e-3)


def test_the_far_side_of_the_earth_stays_far():
    assert np.hypot(*to_local(-50.0, 179.0, (50.0, -1.0))) > 1.9e7


@pytest.mark.parametrize(
    "text",
    [
        "station,latitude,longitude,depth\n,degrees_north,degrees_east,m\nA,60.5,-3.25,20\nB,60.51,-3.2,30\nC,60.55,-3.3,40",
        "Name,Lon (°W),Lat (°N),Depth (km)\nA,3.25,60.5,.02\nB,3.2,60.51,.03\nC,3.3,60.55,.04",
        "name,lat,lon,z\nA,60°30'N,3°15'W,-20\nB,60 30.6 N,3 12 W,-30\nC,60.55N,3.3W,-40",
        "name,lat_deg,lat_min,lon_deg,lon_min,E/W,depth\nA,60,30,3,15,W,20\nB,60,30.6,3,12,W,30\nC,60,33,3,18,W,40",
        "name,lat,lon,depth\nA,60.5,356.75,20\nB,60.51,356.8,\nC,60.55,356.7,40\nspare,,,\nlost,0,0,\nC,60.55,356.7,40",
        "station_name,ins_serial_no,stn_lat,stn_long,deploy_lat,deploy_long,recover_lat,bottom_depth,instrument_depth\n"
        "A,9,,,60.5,-3.25,60.6,50,20\nB,8,,,60.51,-3.2,,50,-9999\nC,7,,,60.55,-3.3,,50,40",
        "site,latitude,longitude,deployLat,deployLon,depth\nA,,,60.5,-3.25,20\nB,,,60.51,-3.2,30\nC,,,60.55,-3.3,40",
    ],
    ids=["units row", "units in header", "hemispheres", "parts", "gaps", "receiver database", "empty columns"],
)
def test_exports_equal_the_clean_file(write, text):
    clean, layout = read_layout(write(CLEAN)), read_layout(write(text))
    assert layout.names == ("A", "B", "C")
    assert layout.origin == pytest.approx((60.51, -3.25))
    np.testing.assert_allclose(layout.positions, clean.positions, atol=1e-3)


def test_the_parts_of_an_angle_are_roles(write):
    path = write("lat,lat_min,Hemisphäre,lon\n60,30,S,3\n")
    layout = read_layout(path, columns={"lat_side": "Hemisphäre"})
    assert (layout.origin, layout.roles["lat_min"]) == ((-60.5, 3), "lat_min")


def test_metres_are_kept_and_other_lengths_converted(write):
    layout = read_layout(write("east_km,north_km,depth_ft\n500,1.5,100\n501,2,50\n"))
    assert (layout.origin, layout.names) == (None, ("1", "2"))
    np.testing.assert_allclose(layout.positions, [[500_000, 1500, 30.48], [501_000, 2000, 15.24]])


def test_an_array_across_the_180th_meridian(write):
    east = read_layout(write("lat,lon\n0,179.99\n0,-179.99\n")).positions[:, 0]
    np.testing.assert_allclose(east, [-1113.19, 1113.19], atol=0.01)


def test_projected_columns_reveal_westward_longitudes(write, caplog):
    clean = read_layout(write(CLEAN)).positions[:, :2]
    np.testing.assert_allclose(read_layout(write(BOTH.format(*"---"))).positions[:, :2], clean)
    assert "positive west" not in caplog.text
    path = write(BOTH.format(*"+++"))
    np.testing.assert_allclose(read_layout(path).positions[:, :2], clean)
    assert "positive west" in caplog.text
    np.testing.assert_allclose(read_layout(path, positive_west=True).positions[:, :2], clean)
    with pytest.raises(ScenarioError, match="mirror images; check positive_west"):
        read_layout(path, positive_west=False)
    assert read_layout(path, columns={"x": "utmx", "y": "utmy"}).positions[0, 0] == 486266


def test_a_straight_array_is_not_mirrored(write):
    layout = read_layout(write("x,y,lat,lon\n0,0,0,3.02\n1113,0,0,3.01\n2226,0,0,3.0\n"))
    np.testing.assert_allclose(layout.positions[:, 0], [-1113, 0, 1113], atol=1)


def test_one_deployment_is_chosen(write):
    path = write("id,x,y,year,site\na,0,0,2012,4\nb,9,0,2013,4\nc,0,9,2013,4\nd,9,9,2013,5\n")
    for where, unsettled in (({}, "year is '2012', '2013'"), ({"year": 2013}, "site is '4', '5'")):
        with pytest.raises(ScenarioError, match=f"several deployments .{unsettled}.*where"):
            read_layout(path, where=where)
    assert read_layout(path, where={"Year": 2013.0, "site": "4"}).names == ("b", "c")
    assert read_layout(path, where={"year": 2013, "site": [4, 5]}).names == ("b", "c", "d")
    with pytest.raises(ScenarioError, match="'year' is never '1999', but '2012', '2013'"):
        read_layout(path, where={"year": 1999})


def test_a_deployment_is_chosen_by_day(write):
    rows = "a,0,0,2020-05-01,2020-09-01\nb,9,0,2021-05-01,2021-09-01\nc,0,9,2020-05-01,\n"
    path = write("station,x,y,deploy_date,recover_date\n" + rows)
    with pytest.raises(ScenarioError, match=r"line 2 was recovered before .* line 3 .* deployed_on"):
        read_layout(path)
    assert read_layout(path, deployed_on="2021-06-01").names == ("b", "c")


def test_dates_that_decide_nothing_need_no_setting(write):
    path = write("x,y,deployed,recovered\n0,0,04/03/2024,20/09/2024\n90,0,05/03/2024,21/09/2024\n")
    assert len(read_layout(path).names) == 2


def test_dropped_rows_and_filled_depths_are_reported(write, caplog):
    layout = read_layout(write("name,x,y,depth\nA,0,0,10\nA,0,0,10\nB,,,\nC,50,0,\nTotal,50,0,10\n"))
    assert layout.dropped == {"without a position": 1, "with a total": 1, "repeated": 1}
    assert layout.positions.tolist() == [[0, 0, 10], [50, 0, 10]]
    assert caplog.text.count(": dropped") == 1
    assert "1 of 2 nodes have no depth" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "A,60.6,-3.3,5", "'A' has two positions, on lines 2 and 5"),
        (CLEAN + "D,6O.6,-3.3,5", "line 5, column 'lat': '6O.6'"),
        (CLEAN + "D,606,-3.3,5", "line 5, column 'lat'.*out of range"),
        (CLEAN + "D,-60.6,-3.3,5", "line 5 lies 13,4.. km"),
        (CLEAN + "D,60.6,-3.3,-5", "line 5, column 'depth'"),
        ("lat,lon\n145.1,70.2\n145.2,70.3", "out of range for degrees"),
        ("X,Y\n-3.25,60.5\n-3.2,60.51", "look like degrees; set columns: {lon: X, lat: Y}"),
        ("lat_a,lat_b,lon\n60,61,3\n60.1,61.1,3", "columns: {lat: lat_a} or columns: {lat: lat_b}"),
        ("deploy_lat,deploy_lon,recover_lat\n60,3,60\n,,60.1", "line 3, column 'recover_lat'"),
        (BOTH.format(*"---").replace("6708228", "6709228"), "differ by .* m on line"),
    ],
    ids=range(10),
)
def test_doubtful_layouts_are_refused(write, text, message):
    with pytest.raises(ScenarioError, match=message):
        read_layout(write(text))


def test_a_mark_beside_a_hemisphere_means_no_position(write):
    layout = read_layout(write("name,lat,lon\nA,50N,3W\nB,50.1N,999\nC,50.2N,3W"))
    assert (layout.names, layout.dropped) == (("A", "C"), {"without a position": 1})


def test_a_layout_says_whether_it_has_depths(write):
    assert read_layout(write(CLEAN)).has_depths
    for text in ("x,y\n0,0\n90,0\n", "x,y,depth\n0,0,\n90,0,NA\n"):
        assert not read_layout(write(text)).has_depths
        assert read_layout(write(text), missing_depth=0).has_depths
