"""Finding the separator, the header and the units row in the first lines of a table."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from sb3_uwsn.readers.cells import could_be_thousands, decimal_mark, is_word
from sb3_uwsn.readers.columns import UNITS, Column, split_words

SPACES = " "
_SEPARATORS = ("\t", ";", "|", ",")
_HEADER_LINES = 100


@dataclass(frozen=True)
class Header:
    """The shape of a table."""

    separator: str
    columns: tuple[Column, ...]
    lines: int
    """The number of lines above the data."""
    width: int
    """The most cells in any of the first rows."""
    decimal: str | None
    """The decimal mark, if the first rows prove one."""
    unclear: dict[int, str]
    """By column, a cell such as 1.250 in a table with semicolons, which often comes with points between thousands."""
    dated: frozenset[int]
    """The columns whose first cell starts with an ISO date."""


def find_header(lines: list[str], is_known: Callable[[str], bool]) -> Header | None:
    """The header among the first lines of a file, or None if no line can be one.

    :param lines: The lines, with their endings.
    :param is_known: Whether a cell is the name of a column that the reader uses.
    """
    separator = _find_separator(lines[:_HEADER_LINES], is_known)
    rows = _split(lines, separator)
    row = _best_row(rows[:_HEADER_LINES], is_known)
    if row is None:
        return None
    labels = rows[row][1]
    units: list[str] = []
    if labels[0] in ("#", "%") and separator == SPACES:
        labels = labels[1:]
    last_line, body = rows[row][0], rows[row + 1 :]
    while body and _is_units_row(body[0][1]):
        (last_line, units), body = body[0], body[1:]
    while not labels[-1]:
        labels = labels[:-1]
    units = units + [""] * len(labels)
    columns = tuple(Column(i, label.lstrip("#% "), units[i]) for i, label in enumerate(labels))
    width = max([len(labels), *(len(cells) for _, cells in body)])
    decimal = decimal_mark(cell for _, cells in body for cell in cells)
    doubtful = body if separator == ";" and decimal is None else []
    unclear = {i: cell for _, cells in doubtful for i, cell in enumerate(cells) if could_be_thousands(cell)}
    dated = frozenset(i for _, cells in body[:1] for i, cell in enumerate(cells) if re.match(r"\d{4}-\d\d-\d\d", cell))
    return Header(separator, columns, last_line, width, decimal, unclear, dated)


def _split(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """The rows that are not empty, each with the number of its last line."""
    if separator == SPACES:
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    return [(line, cells) for line, cells in rows if any(cells)]


def _find_separator(lines: list[str], is_known: Callable[[str], bool]) -> str:
    """The separator that reveals the most known names, else the one that gives the most rows of one width."""
    scores = {}
    for separator in _SEPARATORS:
        rows = [cells for _, cells in _split(lines, separator)]
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        if widths.total() > 1 or len(rows) == widths.total() == 1:
            known = max(sum(map(is_known, filter(is_word, cells))) for cells in rows if len(cells) > 1)
            scores[separator] = (known if known > 1 else 0, max(widths.values()))
    return max(scores, key=scores.__getitem__, default=SPACES)


def _best_row(rows: list[tuple[int, list[str]]], is_known: Callable[[str], bool]) -> int | None:
    """The first row that has the most known names, else the most words, among those as wide as the data."""
    filled = [sum(map(bool, cells)) for _, cells in rows]
    usual = sorted(filled)[len(rows) // 2] if rows else 0
    scores = {}
    for row, (_, cells) in enumerate(rows):
        words = [cell for cell in cells if is_word(cell)]
        if words and filled[row] >= max(usual - 1, min(usual, 2)):
            as_wide = any(len(cells) - (cells[0] in "#%") == len(other) for _, other in rows[row + 1 : row + 4])
            known = sum(map(is_known, words))
            scores[row] = (min(known, 2), as_wide, known, len(words))
    return max(scores, key=scores.__getitem__, default=None)


def _is_units_row(cells: list[str]) -> bool:
    if all(re.fullmatch(r"[-=: ]*", cell) for cell in cells):
        return True  # a rule under the header
    has_unit = any(UNITS.intersection(split_words(cell)) for cell in cells)
    return has_unit and not any(re.match(r"[-+]?[.,]?\d", cell) for cell in cells)
