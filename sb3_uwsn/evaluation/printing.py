"""The main table for the terminal and for LaTeX, with each interval under its figure. Names stay text."""

import shutil
import textwrap

from sb3_uwsn.evaluation.export import main_grid, method, printable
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
    """What is wrong with the runs, if anything; the table, in as many blocks as the terminal needs; and its notes."""
    room = shutil.get_terminal_size((120, 24)).columns
    columns, rows = main_grid(results)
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
        if blocks[-1] is not margin and len(blocks[-1][0]) + width > room:
            blocks.append(margin)
        blocks[-1] = [line + text.rjust(width) for line, text in zip(blocks[-1], column, strict=True)]
    table = "\n\n".join("\n".join(line.rstrip() for line in block if line.strip()) for block in blocks)

    def filled(sentences: list[str]) -> list[str]:
        return [textwrap.fill(printable(sentence), room) for sentence in sentences]

    notes = [*unmatched(results), f"{method(results)} {FREE_LEVELS}"]
    return "\n".join([*filled(cautions(results)), table, *filled(notes)])


def latex(results: Measurements) -> str:
    """The table for ``booktabs``. Its notes are comments, for the caption."""
    columns, rows = main_grid(results)
    titles, units = _headings(columns)
    notes = [method(results), FREE_LEVELS, *cautions(results), *unmatched(results)]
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
