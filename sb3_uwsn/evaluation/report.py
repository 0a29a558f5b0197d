"""The report: one page that needs nothing else."""

import base64
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import yaml
from matplotlib.figure import Figure

from sb3_uwsn.envs.rendering import TALL
from sb3_uwsn.evaluation import export, figures
from sb3_uwsn.evaluation.export import Cell, Grid
from sb3_uwsn.evaluation.pages import render_page
from sb3_uwsn.evaluation.statistics import METRICS
from sb3_uwsn.evaluation.verdict import verdict

if TYPE_CHECKING:
    from sb3_uwsn.evaluation.results import Results

_FURTHER = ["cost", "cost_percent", "return", "bound", "members", "mock_distance"]
_LIFE = ["life", "life_days", "life_ratio", "rmse", "rmse_shared", "rmse_shared_percent", "tracking_life", "outlived"]


def write_report(
    results: "Results", path: str | Path, learning_curve: pd.DataFrame | None, passes_per_day: float | None
) -> None:
    """Write the page."""
    scenario, baseline, battery = results.scenario, results.baseline, results.battery_life(passes_per_day)
    pictures = {name: _address(figure, "svg") for name, figure in figures.charts(results).items()}
    if learning_curve is not None:
        pictures["learning"] = _address(figures.learning_chart(learning_curve, baseline), "svg")
    if (wide := figures.scene(results)) and (tall := figures.scene(results, TALL)):
        pictures |= {"scene": _address(wide, "png"), "tall_scene": _address(tall, "png")}
    settings = scenario.model_dump(mode="json")
    for source in (settings["layout"], settings["tracks"]):
        if isinstance(source, dict):  # the page may be passed on, and a folder's name tells the reader nothing
            source["path"] = Path(source["path"]).name
    if isinstance(settings["layout"], dict):  # the file has settled these
        settings = {key: value for key, value in settings.items() if key not in ("n_nodes", "field_size", "node_depth")}

    further = _FURTHER + ["tracking_life"] * (scenario.n_passes > 1 and not results.open_ended)
    page = render_page(
        __package__,
        "report.html",
        results=results,
        scenario=scenario,
        verdict=verdict(results),
        method=export.method(results),
        main=export.main_grid(results),
        further=export.grid(results.table, further, baseline),
        life=export.grid(results.lifetime(), _LIFE, baseline) if results.open_ended else None,
        matched=_matched_grid(results) if results.sweeps else None,
        battery=_battery_grid(battery),
        passes_per_day=f"{battery['passes_per_day'].iloc[0]:g}",
        pictures=pictures,
        settings=yaml.safe_dump(settings, sort_keys=False, allow_unicode=True, default_flow_style=None),
    )
    export.write_text(page, path)


def _address(figure: Figure, format: str) -> str:
    kind = {"svg": "svg+xml", "png": "png"}[format]
    return f"data:image/{kind};base64,{base64.b64encode(figures.encode(figure, format)).decode()}"


def _matched_grid(results: "Results") -> Grid | None:
    """Each scheduler against each frontier that reaches it."""
    metric, at = ("life", "rmse") if results.open_ended else ("rmse", "energy")
    rows = {}
    for name in results.runs:
        reached = [along for along in results.sweeps if along != name and results.reaches(name, along, at)]
        if reached:
            cells = {along: export.cell(results.matched(name, along, metric, at), "percent") for along in reached}
            rows[name] = [cells.get(along, Cell("")) for along in results.sweeps]
    return Grid([f"{METRICS[metric].title} vs {along} (%)" for along in results.sweeps], rows) if rows else None


def _battery_grid(battery: pd.DataFrame) -> Grid:
    columns = {"node": "Node", "days": "Life (days)", "idle_share": "Idling's share (%)"}
    if (battery["node"] != "average").any():
        columns["average_node_days"] = "Average node (days)"
    rows = {
        str(name): [Cell(row[key]) if key == "node" else export.cell(row, key) for key in columns]
        for name, row in battery.iterrows()
    }
    return Grid(list(columns.values()), rows)
