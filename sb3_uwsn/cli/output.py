"""What ``demo`` and ``compare`` write and print."""

from pathlib import Path
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    import pandas as pd

    from sb3_uwsn.evaluation import Results, TrafficResults, WatchResults

RESULTS = ("report.html", "results.csv", "results.npz", "episodes.csv", "equal_terms.csv", "frontier.csv")
"""What :func:`write_results` writes."""


def write_results(
    results: "Results | WatchResults | TrafficResults",
    folder: Path,
    passes_per_day: float | None,
    learning_curve: "pd.DataFrame | None" = None,
) -> None:
    """Write the report and its tables."""
    from sb3_uwsn.evaluation import Results, TrafficResults
    from sb3_uwsn.evaluation.export import write_csv

    results.save(folder / "results.npz")
    write_csv(results.episodes, folder / "episodes.csv")
    write_csv(results.equal_terms, folder / "equal_terms.csv")
    if isinstance(results, TrafficResults):
        write_csv(results.frontier, folder / "frontier.csv")
    if not isinstance(results, Results):
        results.to_csv(folder / "results.csv")
        results.to_html(folder / "report.html")
        return
    write_csv(results.table.join(results.battery_life(passes_per_day).add_prefix("battery_")), folder / "results.csv")
    if results.sweeps:
        write_csv(results.frontier, folder / "frontier.csv")
    results.to_html(folder / "report.html", learning_curve, passes_per_day)


def print_results(results: "Results | WatchResults | TrafficResults", folder: Path) -> None:
    """Print the table and the verdict, and say where the report is."""
    from sb3_uwsn.evaluation import Results
    from sb3_uwsn.evaluation.printing import filled
    from sb3_uwsn.evaluation.verdict import cautions

    where = f"The report is {folder / 'report.html'}"
    if not isinstance(results, Results):
        typer.echo("\n\n".join([str(results), where, "\n".join(map(filled, results.verdict))]))
        return
    above_the_table = cautions(results)
    sentences = [sentence for sentence in results.verdict if sentence not in above_the_table]
    paragraphs = [str(results), "\n".join(sentences), where]
    typer.echo("\n\n".join(filter(None, paragraphs)))
