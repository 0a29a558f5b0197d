"""The report: one page that needs nothing else."""

from pathlib import Path

import pandas as pd

from sb3_uwsn.envs.rendering import TALL
from sb3_uwsn.evaluation import export, figures
from sb3_uwsn.evaluation.battery import SHELF_YEARS
from sb3_uwsn.evaluation.bound import why_no_bound
from sb3_uwsn.evaluation.diagnosis import is_capped, track_fault
from sb3_uwsn.evaluation.equal_terms import Way, matches, why_withheld
from sb3_uwsn.evaluation.export import Cell, Grid
from sb3_uwsn.evaluation.measurements import Measurements
from sb3_uwsn.evaluation.modems import IDEALISED, is_idealised
from sb3_uwsn.evaluation.pages import render_page, settings_text
from sb3_uwsn.evaluation.statistics import METRICS
from sb3_uwsn.evaluation.verdict import unmatched, verdict

_LIFE = ["life", "life_days", "life_ratio", "rmse", "rmse_shared", "rmse_shared_percent", "tracking_life", "outlived"]


def write_report(
    results: Measurements, path: str | Path, learning_curve: pd.DataFrame | None, passes_per_day: float | None
) -> None:
    """Write the page."""
    scenario = results.scenario
    battery = results.battery_life(passes_per_day)
    equal = export.equal_terms_grid(results)
    page = render_page(
        __package__,
        "report.html",
        results=results,
        scenario=scenario,
        verdict=verdict(results),
        method=export.method(results),
        equal=Grid(equal.columns, {name: cells for name, cells in equal.rows.items() if set(cells) != {Cell("")}}),
        unmatched=unmatched(results),
        as_set=export.as_set_grid(results),
        idealised=is_idealised(scenario.modem),
        modems=_modem_grid(results) if results.modem_rows else None,
        modem_notes=_modem_notes(results),
        further=_further_grid(results),
        no_bound=why_no_bound(scenario),
        life=export.grid(results.lifetime(), _LIFE, results.baseline) if results.open_ended else None,
        matched=_matched_grid(results),
        battery=_battery_grid(battery),
        passes_per_day=f"{battery['passes_per_day'].iloc[0]:g}",
        shelf_years=SHELF_YEARS,
        pictures=_pictures(results, learning_curve),
        settings=settings_text(scenario, results.tracker_name),
    )
    export.write_text(page, path)


def _pictures(results: Measurements, learning_curve: pd.DataFrame | None) -> dict[str, str]:
    pictures = {name: figures.as_address(figure, "svg") for name, figure in figures.charts(results).items()}
    if learning_curve is not None:
        pictures["learning"] = figures.as_address(figures.learning_chart(learning_curve, results.baseline), "svg")
    if (wide := figures.scene(results)) and (tall := figures.scene(results, TALL)):
        pictures |= {"scene": figures.as_address(wide, "png"), "tall_scene": figures.as_address(tall, "png")}
    return pictures


def _further_grid(results: Measurements) -> Grid:
    columns = ["cost", "cost_percent", "return", "bound", "members", "mock_distance"]
    if why_no_bound(results.scenario):
        columns.remove("bound")
    if results.scenario.n_passes > 1 and not results.open_ended:
        columns.append("tracking_life")
    return export.grid(results.table, columns, results.baseline)


def _matched_grid(results: Measurements) -> Grid | None:
    """Each scheduler against each swept frontier that has a point close to it."""
    scenario = results.scenario
    sound = [name for name, run in results.runs.items() if not track_fault(scenario, run)]
    frontiers = [name for name in results.sweeps if name in sound and len(results.points(name)) > 1]
    match, *_ = matches(scenario, results.runs[results.baseline])
    rows = {}
    for name in sound:
        if name in results.references or (match.metric == "life" and is_capped(results.runs[name])):
            continue
        cells = {
            along: export.cell(results.matched(name, along, *match), "percent")
            for along in frontiers
            if along != name and not why_withheld(results, Way(name, along, match))
        }
        if cells:
            rows[name] = [cells.get(along, Cell("")) for along in frontiers]
    unit = f"% at equal {METRICS[match.at].noun}"
    return Grid([f"{METRICS[match.metric].title} vs {along} ({unit})" for along in frontiers], rows) if rows else None


def _modem_grid(results: Measurements) -> Grid:
    """A column for each modem, and a row for each figure."""
    table = pd.DataFrame(results.modem_rows)
    modems = [table[table["modem"] == modem].set_index("scheduler") for modem in table["modem"].unique()]
    rows = {
        f"Energy of {results.baseline} (J per pass)": [export.cell(each.iloc[0], "baseline_energy") for each in modems],
        "Share that a scheduler can save (%)": [export.cell(each.iloc[0], "avoidable") for each in modems],
    }
    for name in table["scheduler"].unique():
        for column in ("life_percent", "energy_percent", "rmse_percent"):
            if name not in ("", results.baseline) and column in table:
                cells = [export.cell(each.reindex([name]).iloc[0], column) for each in modems]
                rows[f"{name}: {export.title(column, results.baseline)}"] = cells
    return Grid([f"{modem} (idealised)" if modem == IDEALISED else modem for modem in table["modem"].unique()], rows)


def _modem_notes(results: Measurements) -> list[str]:
    notes = []
    for row in results.modem_rows:
        if "episodes" in row:
            notes.append(f"From the first {row['episodes']:,} episodes, with each scheduler as it was set.")
        if row.get("step_time", 0) > results.scenario.step_time:
            notes.append(f"With {row['modem']} a step takes {row['step_time']:g} s, so a pass has fewer of them.")
        if row.get("capacity", results.scenario.battery.capacity) != results.scenario.battery.capacity:
            notes.append("Batteries are scaled to each modem's spending, so that lives stay about as long.")
        if row["withheld"]:
            notes.append(f"No figure with {row['modem']}: {row['withheld']}.")
    return list(dict.fromkeys(notes))


def _battery_grid(battery: pd.DataFrame) -> Grid:
    def days(row: pd.Series, column: str) -> Cell:
        return Cell("past shelf life") if row[column] > SHELF_YEARS * 365 else export.cell(row, column)

    spans = {"days": "Days of capacity", "listening_days": "Days, if the modem listens"}
    if (battery["node"] != "average").any():
        spans["average_node_days"] = "Days, for the average node"
    rows = {
        str(name): [
            Cell(row["node"]),
            export.cell(row, "drain"),
            export.cell(row, "idle_share"),
            *(days(row, column) for column in spans),
        ]
        for name, row in battery.iterrows()
    }
    return Grid(["Node", "Drain (J per day)", "Idling's share (%)", *spans.values()], rows)
