"""Tables as text: for the terminal, CSV, LaTeX and the report. Names stay text in each."""

import math
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from sb3_uwsn.evaluation.statistics import METRICS
from sb3_uwsn.files import atomic_write

if TYPE_CHECKING:
    from sb3_uwsn.evaluation.results import Results

_FORMULA_STARTS = ("=", "+", "-", "@")
_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {"~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\\": r"\textbackslash{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    | {"µ": r"$\mu$", "é": r"\'e", "\n": " ", "\r": " "}
)


class Cell(NamedTuple):
    """A figure, and its interval if it has one."""

    value: str
    interval: str = ""


class Grid(NamedTuple):
    """A table that is ready to show."""

    columns: list[str]
    rows: dict[str, list[Cell]]


def number(value: float) -> str:
    """Three significant digits, or all those before the point."""
    if not math.isfinite(value):
        return "n/a" if math.isnan(value) else "unlimited"
    rounded = float(f"{value:.3g}")
    if rounded == 0 or abs(rounded) < 1e-4:
        return f"{value:.3g}"
    return f"{value:,.{max(2 - math.floor(math.log10(abs(rounded))), 0)}f}"


def cell(row: pd.Series, column: str) -> Cell:
    """One column of a row with its interval, in the unit that :func:`title` names."""
    values = [row.get(f"{column}{end}", math.nan) for end in ("", "_low", "_high")]
    if column.endswith("percent"):
        texts = [f"{value:+.{2 if abs(values[0]) < 1 else 1}f}" for value in values]
    elif column in ("lost", "idle_share", "outlived"):
        texts = [f"{100 * value:.1f}" for value in values]
    else:
        texts = [number(value * (1e6 if column == "decision_time" else 1)) for value in values]
    if math.isnan(values[0]):
        return Cell("n/a")
    return Cell(texts[0], "" if math.isnan(values[1]) else f"{texts[1]} to {texts[2]}")


def title(column: str, baseline: str) -> str:
    """The heading of a column of one of the results' tables."""
    special = {
        "lost": "Lost tracks (%)",
        "decision_time": "Decision (µs)",
        "life_ratio": f"Life / {baseline}'s",
        "rmse_shared": "RMSE, shared passes (m)",
        "rmse_shared_percent": f"RMSE, shared passes, vs {baseline} (%)",
        "outlived": "Still alive (%)",
    }
    if column in special:
        return special[column]
    metric = METRICS[column.removesuffix("_percent")]
    return f"{metric.title} vs {baseline} (%)" if column.endswith("_percent") else metric.label


def grid(table: pd.DataFrame, columns: list[str], baseline: str) -> Grid:
    """Some columns of a table by scheduler. The baseline is not compared with itself."""
    rows = {
        str(name): [
            Cell("") if name == baseline and column.endswith(("_percent", "_ratio")) else cell(row, column)
            for column in columns
        ]
        for name, row in table.iterrows()
    }
    return Grid([title(column, baseline) for column in columns], rows)


def main_grid(results: "Results") -> Grid:
    """The figures that matter most."""
    columns = ["rmse", "rmse_percent", "energy", "energy_percent", "lost", "nees", "decision_time"]
    life = ["life", "life_percent"] if results.open_ended else []
    return grid(results.table, life + columns, results.baseline)


def method(results: "Results") -> str:
    """One sentence on the episodes and the intervals."""
    n = len(results.seeds)
    episodes = f"{n:,} paired episode{'s' * (n != 1)}"
    if results.n_vessels > 1:
        held_out = " held-out" * (results.scenario.vessels == "test")
        return f"{episodes} of {results.n_vessels}{held_out} vessels; 95% intervals by vessel."
    return f"{episodes}{' of one vessel' * results.n_vessels}; " + ("95% intervals." if n > 1 else "no intervals.")


def plain_text(results: "Results") -> str:
    """The main table, with each interval under its figure, in as many blocks as the terminal's width needs."""
    columns, rows = main_grid(results)
    headings = [heading.partition(" (") for heading in columns]
    lines = [["", *(name for name, _, _ in headings)], ["", *(unit.removesuffix(")") for _, _, unit in headings)]]
    for name, cells in rows.items():
        shown = "".join(mark if mark.isprintable() else " " for mark in name)
        lines += [[shown, *(cell.value for cell in cells)], ["", *(cell.interval for cell in cells)]]
    names, *others = zip(*lines, strict=True)
    margin = [name.ljust(max(map(len, names))) for name in names]
    blocks, room = [margin], shutil.get_terminal_size((120, 24)).columns
    for column in others:
        width = 2 + max(map(len, column))
        if blocks[-1] is not margin and len(blocks[-1][0]) + width > room:
            blocks.append(margin)
        blocks[-1] = [line + text.rjust(width) for line, text in zip(blocks[-1], column, strict=True)]
    texts = ("\n".join(line.rstrip() for line in block if line.strip()) for block in blocks)
    return "\n\n".join(texts) + "\n" + method(results)


def latex(results: "Results", path: str | Path | None) -> str:
    """The main table for ``booktabs``, with each interval under its figure."""
    columns, rows = main_grid(results)

    def line(first: str, texts: list[str], size: str = "") -> str:
        escaped = (size + text.translate(_LATEX) if text else "" for text in texts)
        return " & ".join([first.translate(_LATEX), *escaped]) + r" \\"

    headings = [heading.partition(" (") for heading in columns]
    lines = [f"% {method(results)}", rf"\begin{{tabular}}{{l{'r' * len(columns)}}}", r"\toprule"]
    lines += [line("Scheduler", [name for name, _, _ in headings])]
    lines += [line("", [unit and f"({unit}" for _, _, unit in headings]), r"\midrule"]
    for name, cells in rows.items():
        lines += [line(name, [cell.value for cell in cells]), line("", [cell.interval for cell in cells], r"\tiny ")]
    text = "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])
    if path is not None:
        write_text(text, path)
    return text


def write_csv(table: pd.DataFrame, path: str | Path) -> None:
    """Write a table with its index. Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def as_text(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS) else value

    flat = table.reset_index()
    for column in flat.select_dtypes(exclude="number"):
        flat[column] = flat[column].map(as_text)
    write_text(flat.to_csv(index=False, lineterminator="\r\n"), path)


def write_text(text: str, path: str | Path) -> None:
    """Write UTF-8. An interruption keeps the old file."""
    with atomic_write(path) as file:
        file.write(text.encode())
