import gzip
import re
import zipfile
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sb3_uwsn import read_bearings, read_layout, read_tracks
from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.readers.cells import parse_degrees, parse_number
from sb3_uwsn.scenario import layouts
from sb3_uwsn.scenario.base import Settings
from sb3_uwsn.scenario.sources import LayoutFile

LAYOUT = "name,x,y,depth\nA,0,10.5,20\nB,1250.25,-300,30.5\nC,-400,800,25\n"
TRACKS = "time,vessel,x,y\n0,7,0,10.5\n10.5,7,40,20\n20,7,80.25,30\n"
LONG = "time,node,bearing\n0,A,10.5\n0,B,200\n1.5,A,12\n"
WIDE = "time,A,B\n0,10.5,200\n1.5,12,\n"
POSITIONS = [[0, 10.5, 20], [1250.25, -300, 30.5], [-400, 800, 25]]


def header(change):
    return lambda text: change(text.split("\n", 1)[0]) + "\n" + text.split("\n", 1)[1]


FORMS = {
    "clean": str,
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", " | "),
    "spaces": lambda text: "  " + text.replace(",\n", ",NA\n").replace(",", "   ").replace("\n", "\n "),
    "hash and spaces": lambda text: "# " + text.replace(",\n", ",NA\n").replace(",", " "),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', text),
    "all quoted": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "padded": lambda text: text.replace(",", " , "),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "upper case": header(str.upper),
    "hash": header(lambda line: f"# {line}"),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n,,\n"),
    "trailing separators": lambda text: text.replace("\n", ",,\n"),
    "title": lambda text: "Trial 3; position, time and depth\nYear,2024,,\n\n" + text,
    "separator hint": lambda text: "sep=;\n" + text.replace(",", ";"),
    "repeated header": lambda text: text + text.split("\n")[0],
    "row numbers": lambda text: "".join(f"{i or ''},{line}\n" for i, line in enumerate(text.splitlines())),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_reader_takes_the_form(write, form):
    layout = read_layout(write(form(LAYOUT)))
    assert (layout.names, layout.positions.tolist(), layout.dropped) == (("A", "B", "C"), POSITIONS, {})
    (track,) = read_tracks(write(form(TRACKS)))
    assert (track.name, track.times.tolist()) == ("7", [0, 10.5, 20])
    assert track.positions.tolist() == [[0, 10.5], [40, 20], [80.25, 30]]
    for text in (LONG, WIDE):
        log = read_bearings(write(form(text)))
        assert (log.nodes, log.times.tolist()) == (("A", "B"), [0, 1.5])
        np.testing.assert_allclose(np.degrees(log.bearings), [[10.5, 200], [12, np.nan]])


def test_compressed_files(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(LAYOUT.encode()))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", LAYOUT)
    for name in ("a.csv.gz", "a.zip"):
        assert read_layout(tmp_path / name).positions.tolist() == POSITIONS


def test_another_encoding_is_named(write):
    path = write(LAYOUT.replace("A", "Ø"), encoding="cp1252")
    with pytest.raises(ScenarioError, match="set encoding"):
        read_layout(path)
    with pytest.raises(ScenarioError, match="unknown encoding: ansi-x"):
        read_layout(path, encoding="ansi-x")
    assert read_layout(path, encoding="cp1252").names[0] == "Ø"


@pytest.mark.parametrize(("cell", "thousands", "fraction"), [("1.000", ",", "."), ("1,000", ".", ",")])
def test_a_mark_that_could_group_thousands_needs_the_setting(write, cell, thousands, fraction):
    path = write(f"x;y\n{cell};5\n30;70\n")
    with pytest.raises(ScenarioError, match="set decimal"):
        read_layout(path)
    assert read_layout(path, decimal=thousands).positions[0, 0] == 1000
    assert read_layout(path, decimal=fraction).positions[0, 0] == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        ("1,2\n3,4\n", "no header"),
        ("x,y\n", "no rows"),
        ("foo,bar\n1,2\n", "'foo', 'bar'; name it with columns"),
        ("name,x,y\nA,1,2\nB, north,30,40\n", "line 3 has more cells"),
        ("x,y\n" + "1,2\n" * 400 + "1,2,3,4,5\n", "line 402 has more cells"),
        ("x,y\n" + "," * 6000, "5,000 columns"),
    ],
    ids=range(7),
)
def test_a_broken_table_gets_the_cause(write, text, message):
    with pytest.raises(ScenarioError, match=message):
        read_layout(write(text))


def test_an_absent_or_overlong_file(write, tmp_path, monkeypatch):
    with pytest.raises(ScenarioError, match=r"absent\.csv: cannot be read"):
        read_layout(tmp_path / "absent.csv")
    monkeypatch.setattr(layouts, "MAX_ROWS", 3)
    with pytest.raises(ScenarioError, match="more than 3 lines"):
        read_layout(write(LAYOUT))


def test_chunks_do_not_change_the_result(write, monkeypatch):
    monkeypatch.setattr("sb3_uwsn.readers.rows._CHUNK_CELLS", 4)
    layout = read_layout(write(LAYOUT.replace("30.5", "30.5 m") + "\nD,5,5,5\n"), where={"Name": ["a", "B", "C"]})
    assert (layout.names, layout.positions.tolist()) == (("A", "B", "C"), POSITIONS)


@pytest.mark.parametrize("cell", ["-1234.5", "-1,234.5", "-1.234,5", "\u22121\xa0234,5", "-1'234.5", "-1.2345E3"])
def test_number_spellings(cell):
    assert parse_number(cell, None) == (-1234.5, "")


@pytest.mark.parametrize(
    "cell", ["-1,51", "1.51W", "W 1.51°", "1°30.6'W", "1° 30' 36\" w", "-1:30:36", "1º30\u203236\u2033W"]
)
def test_angle_spellings(cell):
    assert parse_degrees(cell)[0] == pytest.approx(-1.51)


CELLS = [
    "",
    "NA",
    "0",
    "1",
    "-7.5",
    "1,5",
    "91",
    "1e400",
    "9" * 23,
    "A",
    "True",
    '"',
    "12:00",
    "1/2/2024",
    "2024-01-02",
    " ",
]
NAMES = ["time", "date", "x", "y", "lat", "lon", "node", "bearing", "depth", "level", "year", "A", "start", "end"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.sampled_from(NAMES), max_size=3),
    st.sampled_from([["x", "y", "time"], ["lat", "lon", "time"], ["time", "node", "bearing"]]),
    st.lists(st.lists(st.sampled_from(CELLS), min_size=6, max_size=6), max_size=4),
)
def test_any_table_gives_a_result_or_a_one_line_error(write, extra, names, rows):
    names = names + extra
    path = write("\n".join(";".join(row[: len(names)]) for row in [names, *rows]))
    frame = pd.DataFrame([row[: len(names)] for row in rows], columns=names)
    for reader, table in product((read_layout, read_tracks, read_bearings), (path, frame)):
        try:
            reader(table)
        except ScenarioError as error:
            assert str(error).startswith((str(path), "DataFrame"))
            assert "\n" not in str(error)


def test_file_settings_are_hashable_and_survive_json(write):
    class Holder(Settings):
        layout: LayoutFile

    path = write(LAYOUT)
    assert Holder(layout=str(path)).layout == LayoutFile(path=path)
    source = LayoutFile(path=path, where={"name": ["A", "C"]}, columns={"depth": None}, missing_depth=9)
    assert {source} == {LayoutFile(**source.model_dump(mode="json"))}
    assert read_layout(source, missing_depth=4).positions.tolist() == [[0, 10.5, 4], [-400, 800, 4]]
    with pytest.raises(ScenarioError, match="unknown role 'latitude'"):
        read_layout(path, columns={"latitude": "y"})
