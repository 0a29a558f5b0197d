import base64
import csv
import json
import re
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from sb3_uwsn import compare
from sb3_uwsn.evaluation import Results, export, figures, report
from sb3_uwsn.evaluation.verdict import verdict

NAME = r"=<i>$\a_{$ & 5%"
SAMPLE = Path(__file__).parent / "data" / "results_v1.npz"


@pytest.fixture(scope="module")
def results(harbour):
    return compare(
        {NAME: "greedy", "_x": "nearest"}, n_episodes=20, sweep={"dp": [0.1, 0.9]}, real_modems=True, **harbour
    )


def test_saved_results_come_back_whole(results, tmp_path):
    results.save(tmp_path / "saved")
    loaded = Results.load(tmp_path / "saved")
    for table in ("table", "episodes", "by_step", "frontier", "equal_terms", "modems"):
        pd.testing.assert_frame_equal(getattr(loaded, table), getattr(results, table))
    pd.testing.assert_frame_equal(loaded.battery_life(), results.battery_life())
    assert (str(loaded), verdict(loaded)) == (str(results), verdict(results))
    assert (loaded.scenario, loaded.seeds) == (results.scenario, list(results.seeds))


def test_the_first_format_still_opens():
    stored = Results.load(SAMPLE)
    assert stored.summary.loc["battery", ["rmse", "life"]].tolist() == pytest.approx([4.3627314, 26.65])
    assert stored.frontier.loc["dp"].index.tolist() == [0.2, 0.9]


def test_the_first_format_keeps_its_figures_and_withholds_a_far_match(tmp_path):
    """The file has ``greedy`` and ``every=all`` with 0 to 3 members, and the table beside it was written with it."""
    stored = Results.load(SAMPLE.with_name("far_points_v1.npz"))
    table = pd.read_csv(SAMPLE.with_name("far_points_v1.csv"), index_col="scheduler")
    pd.testing.assert_frame_equal(stored.table, table, check_dtype=False)
    assert stored.references == ["every"]
    assert not stored.reaches("greedy", "dp")
    with pytest.raises(ValueError, match="too far apart"):
        stored.matched("greedy", "dp")
    assert "too far apart" in " ".join(str(stored).split())

    stored.save(tmp_path / "again.npz")
    pd.testing.assert_frame_equal(Results.load(tmp_path / "again.npz").frontier, stored.frontier)


def test_newer_and_damaged_files_are_refused(tmp_path):
    np.savez(tmp_path / "newer.npz", header=json.dumps({"format_version": 5}).encode())
    with pytest.raises(ValueError, match="upgrade"):
        Results.load(tmp_path / "newer.npz")
    np.save(tmp_path / "array.npy", np.zeros(3))
    for content in (SAMPLE.read_bytes()[:900], b"", b"a,b\n1,2", (tmp_path / "array.npy").read_bytes()):
        (tmp_path / "bad.npz").write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            Results.load(tmp_path / "bad.npz")


def test_the_printed_table_fits_the_terminal(results, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    text = str(results)
    assert max(map(len, text.splitlines())) <= 80
    assert all(cell.value in text and cell.interval in text for cell in export.main_grid(results).rows[NAME])


def test_names_stay_text_in_csv(results, tmp_path):
    results.to_csv(tmp_path / "table.csv")
    export.write_csv(results.episodes, tmp_path / "episodes.csv")
    first = next(csv.DictReader((tmp_path / "table.csv").read_text().splitlines()))
    assert first["scheduler"] == f"'{NAME}"
    assert float(first["energy_diff"]) == results.table["energy_diff"].iloc[0] < 0
    assert pd.read_csv(tmp_path / "episodes.csv")["vessel"].str.startswith("'@ship").all()


def test_names_stay_text_in_latex(results):
    text = results.to_latex()
    assert r"=\textless{}i\textgreater{}\$\textbackslash{}a\_\{\$ \& 5\% &" in text
    assert {len(re.findall(r"(?<!\\)&", line)) for line in text.splitlines() if line.endswith(r"\\")} == {
        1 + len(export.as_set_grid(results).columns)
    }
    assert "Scheduler & RMSE vs dp & RMSE &" in text and r" & (\% at equal energy) & (m) &" in text
    assert text.isascii()


def test_the_report_needs_nothing_else_and_names_stay_text(results, tmp_path):
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    results.to_html(tmp_path / "report.html")
    parser.feed((tmp_path / "report.html").read_text(encoding="utf-8"))

    assert not {tag for tag, _ in tags} & {"script", "i", "b"}
    assert {NAME, results.battery_life().loc["dp", "node"], export.number(results.summary.loc["dp", "rmse"])} < set(
        texts
    )
    assert str(results.scenario.layout.path.parent) not in "".join(texts)
    links = [value for _, attributes in tags for key, value in attributes.items() if key in ("src", "srcset", "href")]
    assert all(link.startswith("data:") for link in links)
    pictures = [base64.b64decode(link.partition(",")[2]) for link in links]
    assert (sum(b"<svg" in p[:300] for p in pictures), sum(p.startswith(b"\x89PNG") for p in pictures)) == (4, 2)


def test_the_report_takes_an_array_of_nodes_and_shows_no_folder_of_a_model(results, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "_pictures", lambda *_: {})
    models = {"motion": f"{tmp_path}/mine.py:Zigzag", "propagation": {"class": "table", "path": tmp_path / "loss.csv"}}
    scenario = results.scenario.replace(layout=np.ones((50, 3)), models=models)
    replace(results, scenario=scenario).to_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(part in page for part in ("50 by 3 values", "mine.py:Zigzag", "loss.csv"))
    assert str(tmp_path) not in page


def test_the_report_leads_on_equal_terms_and_forecasts_no_battery_life(tmp_path):
    results = compare(["greedy"], n_episodes=30, sweep="quick")
    results.to_html(tmp_path / "report.html")
    page = re.sub(r'"data:[^"]*"', "", (tmp_path / "report.html").read_text(encoding="utf-8"))
    parts = ["At equal energy", "As each was set, greedy", "% at equal energy", "Energy vs dp", ">evologics<"]
    assert sorted(parts, key=page.index) == parts
    assert page.count("counted as free") == 1

    budget = results.battery_life().loc["dp"]
    assert budget["past_shelf_life"] and export.number(budget["days"]) not in page
    assert budget["listening_days"] == pytest.approx(0.99 * 675_000 / (budget["drain"] + 0.158 * 86_400))
    assert "no forecast" in page and export.number(budget["listening_days"]) in page


def test_charts_show_every_name_and_the_tables_values(results):
    figure = figures.charts(results)["rmse_by_step"]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == [NAME, "_x", "dp"]
    assert np.array_equal(figure.axes[0].lines[2].get_ydata(), results.by_step.loc["dp", "rmse"])
    assert len({line.get_marker() for line in figure.axes[0].lines}) == 3


def test_figures_and_the_animation_are_written(tmp_path):
    results = compare(["dp"], n_episodes=2, n_steps=3)
    paths = results.save_figures(tmp_path, "pdf")
    assert {path.stem for path in paths} == {"scene", "trade_off", "rmse_by_step", "energy_by_step"}
    assert all(path.read_bytes().startswith(b"%PDF") for path in paths)
    results.save_animation(tmp_path / "episode.gif")
    with Image.open(tmp_path / "episode.gif") as animation:
        assert animation.n_frames == 3
    with pytest.raises(ValueError, match="pdf, svg, png"):
        results.save_figures(tmp_path, "docx")


@pytest.mark.parametrize(
    ("value", "text"), [(4.0, "4.00"), (9.996, "10.0"), (54356.3, "54,356"), (-0.02071, "-0.0207")]
)
def test_numbers_keep_three_digits(value, text):
    assert export.number(value) == text
