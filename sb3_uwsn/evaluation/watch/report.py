"""The watch's report: one page that needs nothing else."""

from pathlib import Path

from sb3_uwsn.evaluation import export
from sb3_uwsn.evaluation.figures import as_address
from sb3_uwsn.evaluation.pages import render_page, settings_text
from sb3_uwsn.evaluation.watch import figures, wording
from sb3_uwsn.evaluation.watch.tables import WatchTables


def write_report(results: WatchTables, path: str | Path) -> None:
    """Write the page."""
    *reasons, conclusion = wording.verdict(results)
    pictures = {
        name: as_address(figure, "png" if name.startswith("sleep") else "svg")
        for name, figure in figures.charts(results).items()
    }
    page = render_page(
        "sb3_uwsn.evaluation",
        "watch.html",
        results=results,
        scenario=results.scenario,
        verdict=[conclusion, *reasons],
        promise=wording.promise(results),
        method=wording.method(results),
        at_promise=wording.promise_grid(results),
        as_set=wording.as_set_grid(results),
        accounts=wording.accounts_grid(results),
        pictures=pictures,
        settings=settings_text(results.scenario),
    )
    export.write_text(page, path)
