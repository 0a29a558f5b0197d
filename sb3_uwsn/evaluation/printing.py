"""The main table for the terminal and for LaTeX, with each interval under its figure. Names stay text."""

import shutil
import textwrap

from sb3_uwsn.evaluation.export import Grid, main_grid, method, printable
from sb3_uwsn.evaluation.measurements import Measurements
from sb3_uwsn.evaluation.verdict import cautions, unmatched

FREE_LEVELS = "Level reports are counted as free."

LATEX_ESCAPES = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {"~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\\": r"\textbackslash{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    | {"µ": r"$\mu$", "é": r"\'e", "\n": " ", "\r": " "}
)


def plain_text(results: Measurements) -> str:
    """What is wrong with the runs, if anything; the table; and its notes."""
    notes = [*unmatched(results), f"{method(results)} {FREE_LEVELS}"]
    return "\n".join([*map(filled, cautions(results)), grid_as_text(main_grid(results)), *map(filled, notes)])


def filled(sentence: str) -> str:
    """A sentence in lines that fit the terminal."""
    return textwrap.fill(printable(sentence), _room())


def _room() -> int:
    return shutil.get_terminal_size((120, 24)).columns


def grid_as_text(grid: Grid) -> str:
    """A table, in as many blocks as the terminal needs."""
    columns, rows = grid
    titles, units = _headings(columns)
    lines = [["", *titles], ["", *units]]
    for name, cells in rows.items():
        lines.append([printable(name), *(cell.value for cell in cells)])
        lines.append(["", *(cell.interval for cell in cells)])
    names, *others = zip(*lines, strict=True)
    margin = [name.ljust(max(map(len, names))) for name in names]
    blocks = [margin]
    for column in others:
        width = 2 + max(map(len, column))
        if blocks[-1] is not margin and len(blocks[-1][0]) + width > _room():
            blocks.append(margin)
        blocks[-1] = [line + text.rjust(width) for line, text in zip(blocks[-1], column, strict=True)]
    return "\n\n".join("\n".join(line.rstrip() for line in block if line.strip()) for block in blocks)


def latex(results: Measurements) -> str:
    """The main table, with its notes."""
    return grid_as_latex(main_grid(results), [method(results), FREE_LEVELS, *cautions(results), *unmatched(results)])


def grid_as_latex(grid: Grid, notes: list[str]) -> str:
    """A table for ``booktabs``. Its notes are comments, for the caption."""
    columns, rows = grid
    titles, units = _headings(columns)
    lines = [f"% {printable(note)}" for note in notes]
    lines += [rf"\begin{{tabular}}{{l{'r' * len(columns)}}}", r"\toprule"]
    lines += [_latex_row("Scheduler", titles), _latex_row("", [unit and f"({unit})" for unit in units]), r"\midrule"]
    for name, cells in rows.items():
        lines.append(_latex_row(name, [cell.value for cell in cells]))
        lines.append(_latex_row("", [cell.interval for cell in cells], size=r"\tiny "))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _latex_row(first: str, texts: list[str], size: str = "") -> str:
    escaped = (size + text.translate(LATEX_ESCAPES) if text else "" for text in texts)
    return " & ".join([first.translate(LATEX_ESCAPES), *escaped]) + r" \\"


def _headings(columns: list[str]) -> tuple[list[str], list[str]]:
    """Each heading's title, and the unit that it ends with in brackets."""
    parts = [heading.rsplit(" (", 1) if heading.endswith(")") else [heading, ""] for heading in columns]
    return [title for title, _ in parts], [unit.removesuffix(")") for _, unit in parts]
