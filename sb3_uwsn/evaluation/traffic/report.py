"""Traffic's report: one page that needs nothing else."""

from pathlib import Path

from sb3_uwsn.evaluation import export
from sb3_uwsn.evaluation.figures import as_address
from sb3_uwsn.evaluation.pages import render_page, settings_text
from sb3_uwsn.evaluation.traffic import figures, wording
from sb3_uwsn.evaluation.traffic.tables import TrafficTables


def write_report(results: TrafficTables, path: str | Path) -> None:
    """Write the page."""
    page = render_page(
        "sb3_uwsn.evaluation",
        "traffic.html",
        results=results,
        verdict=wording.verdict(results),
        method=wording.method(results),
        main=wording.main_grid(results),
        details=wording.details_grid(results),
        accounts=wording.accounts_grid(results),
        pictures={name: as_address(figure, "svg") for name, figure in figures.charts(results).items()},
        settings=settings_text(results.scenario),
    )
    export.write_text(page, path)
