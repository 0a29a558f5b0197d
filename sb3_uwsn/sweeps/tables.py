"""A sweep's summary as text, for the terminal and for LaTeX. Names and values stay text in both."""

from collections.abc import Iterable, Mapping

import pandas as pd

from sb3_uwsn.evaluation import export
from sb3_uwsn.evaluation.printing import FREE_LEVELS, LATEX_ESCAPES
from sb3_uwsn.sweeps.axes import shown
from sb3_uwsn.sweeps.cells import Cell

METHOD = f"Means over seeds, with 95% intervals. Changes are paired by seed, with each as it was set. {FREE_LEVELS}"


def main_metrics(summary: pd.DataFrame) -> list[str]:
    """The metrics to show: life only where it varies, and lost tracks only where there are some."""
    life = ["life"] if "life" in summary and summary["life"].nunique() > 1 else []
    lost = ["lost"] if "lost" in summary and (summary["lost"] > 0).any() else []
    return [*life, "rmse", "energy", *lost]


def _columns(summary: pd.DataFrame) -> list[str]:
    """Each main metric, followed by its change from the reference."""
    pairs = ([metric] if metric == "lost" else [metric, f"{metric}_percent"] for metric in main_metrics(summary))
    return [column for pair in pairs for column in pair]


def _figures(row: pd.Series, name: str, columns: list[str]) -> list[export.Cell]:
    """The reference is not compared with itself."""
    blank = [column for column in columns if name == row["reference"] and column.endswith("_percent")]
    return [export.Cell("") if column in blank else export.cell(row, column) for column in columns]


def plain_text(scenario: str, summary: pd.DataFrame, reference: str) -> str:
    """The rows of one scenario."""
    columns = _columns(summary)
    rows = {}
    for (_, name), row in summary.iterrows():
        figures = _figures(row, name, columns)
        texts = (f"{figure.value} ({figure.interval})" if figure.interval else figure.value for figure in figures)
        rows[name] = [row["n_seeds"], *texts]
    headings = ["Seeds", *(export.title(column, reference) for column in columns)]
    return pd.DataFrame(rows.values(), list(rows), pd.Index(headings, name=scenario)).to_string()


def latex(summary: pd.DataFrame, cells: Mapping[tuple[str, str], Cell], axes: list[str], reference: str) -> str:
    """A table for ``booktabs``, with a column for each axis, and each interval under its figure.

    :param cells: One of the cells behind each row.
    """
    columns = _columns(summary)
    labels = ["Scenario", "Name", *axes]
    no_labels = [""] * len(labels)
    titles = [export.title(column, reference).rpartition(" (") for column in columns]
    lines = [
        f"% {METHOD}",
        rf"\begin{{tabular}}{{ll{'r' * (len(axes) + len(columns))}}}",
        r"\toprule",
        _line([*labels, *(title for title, _, _ in titles)]),
        _line([*no_labels, *(f"({unit}" for _, _, unit in titles)]),
    ]
    previous = None
    for (scenario, name), row in summary.iterrows():
        if scenario != previous:
            lines.append(r"\midrule")
        previous = scenario
        cell = cells[scenario, name]
        values = [shown(cell.point[axis]) if axis in cell.point else "" for axis in axes]
        figures = _figures(row, name, columns)
        lines.append(_line([cell.scenario.base, cell.entry.base, *values, *(figure.value for figure in figures)]))
        if any(figure.interval for figure in figures):
            lines.append(_line([*no_labels, *(figure.interval for figure in figures)], r"\tiny "))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _line(texts: Iterable[str], size: str = "") -> str:
    return " & ".join(size + text.translate(LATEX_ESCAPES) if text else "" for text in texts) + r" \\"
