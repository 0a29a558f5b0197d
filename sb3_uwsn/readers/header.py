"""Finding the separator, the header and the units row in the first lines of a table."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import zip_longest

from sb3_uwsn.readers.cells import is_numeric, is_word
from sb3_uwsn.readers.columns import ROW_NAMES, UNITS, Column, split_words, squash
from sb3_uwsn.readers.options import TableOptions

SPACES = " "
_HEADER_LINES = 100


@dataclass(frozen=True)
class Header:
    """The shape of a table."""

    columns: tuple[Column, ...]
    sample: list[list[str]]
    """The cells of the first rows of data."""
    separator: str = ""
    lines: int = 0
    """The number of lines above the data."""


def find_header(source: TableOptions, lines: list[str], is_known: Callable[[str], bool]) -> Header:
    """The header among the first lines of a file.

    :param is_known: Whether a cell is the name of a column that the reader uses.
    """
    separator = _find_separator(lines[:_HEADER_LINES], is_known)
    rows = _split(lines, separator)
    labels = list(source.header)
    if labels:
        data = (line for line, cells in rows.items() if len(cells) >= len(labels) and any(map(is_numeric, cells)))
        last = next(data, 0) - 1
        if last < 0:
            raise source.error(f"has no row of data with the {len(labels)} columns that header names")
    else:
        last = _header_line(source, rows, is_known)
        labels = rows[last][1:] if rows[last][0] in ("#", "%") and separator == SPACES else rows[last]
    units: list[str] = []
    for line, cells in rows.items():
        if line > last and not _is_units_row(cells):
            break
        if line > last:
            last = line
            units = cells
    while labels and not labels[-1]:
        labels.pop()
    sample = [cells for line, cells in rows.items() if line > last]
    if not source.header and _has_row_names(labels, sample, separator, quoted=lines[last - 1].startswith('"')):
        labels = [ROW_NAMES, *labels]
    named = zip_longest(labels, units[: len(labels)], fillvalue="")
    columns = tuple(Column(index, label.lstrip("#% "), unit) for index, (label, unit) in enumerate(named))
    return Header(columns, sample, separator, last)


def _split(lines: list[str], separator: str) -> dict[int, list[str]]:
    """The rows that are not empty, by the number of their last line."""
    if separator == SPACES:
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    return {line: cells for line, cells in rows if any(cells)}


def _find_separator(lines: list[str], is_known: Callable[[str], bool]) -> str:
    """The separator that reveals the most known names, else the one that gives the most rows of one width."""
    scores = {}
    for separator in "\t;|,":
        rows = _split(lines, separator).values()
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        if widths.total() > 1 or len(rows) == widths.total() == 1:
            known = max(sum(map(is_known, filter(is_word, cells))) for cells in rows if len(cells) > 1)
            scores[separator] = (known if known > 1 else 0, max(widths.values()))
    return max(scores, key=scores.__getitem__, default=SPACES)


def _header_line(source: TableOptions, rows: dict[int, list[str]], is_known: Callable[[str], bool]) -> int:
    """The first line that has the most known names, else the most words, among those as wide as the data."""
    table = list(rows.values())[:_HEADER_LINES]
    filled = [sum(map(bool, cells)) for cells in table]
    usual = sorted(filled)[len(table) // 2] if table else 0
    scores = {}
    for row, (line, cells) in enumerate(zip(rows, table, strict=False)):
        words = [cell for cell in cells if is_word(cell)]
        below = table[row + 1 : row + 4]
        known = sum(map(is_known, words))
        if words and filled[row] >= max(usual - 1, min(usual, 2)) and not _is_data(cells, below, known):
            as_wide = any(len(cells) - (cells[0] in "#%") == len(other) for other in below)
            scores[line] = (min(known, 2), as_wide, known, len(words))
    if not scores:
        names = ", ".join(f"c{number}" for number in range(1, min(max(map(len, table), default=2), 30) + 1))
        raise source.error(
            f"has no header; put a row of names above the data, or give them as header: [{names}], with such names as"
            f" {', '.join(source.roles[:5])} in their places"
        )
    return max(scores, key=scores.__getitem__)


def _is_data(cells: list[str], below: list[list[str]], known: int) -> bool:
    """A header may number its nodes, as in "time,1,2", but it holds no dates, and some word stands above a number."""
    numbers = list(filter(is_numeric, cells))
    if not numbers or (known < 2 and not all(map(str.isalnum, numbers))):
        return bool(numbers)
    return not any(
        is_numeric(under) and is_word(cell) for row in below for cell, under in zip(cells, row, strict=False)
    )


def _is_units_row(cells: list[str]) -> bool:
    is_rule = all(re.fullmatch(r"[-=: ]*", cell) for cell in cells)
    has_unit = any(UNITS.intersection(split_words(cell)) for cell in cells)
    return is_rule or (has_unit and not any(map(is_numeric, cells)))


def _has_row_names(labels: list[str], sample: list[list[str]], separator: str, quoted: bool) -> bool:
    """Whether R's write.table wrote this: each row starts with a name of its own, which has no header."""
    if not sample or any(len(cells) != len(labels) + 1 or not cells[-1] for cells in sample):
        return False
    firsts = [cells[0] for cells in sample]
    if quoted:
        return len(set(firsts)) == len(firsts)
    could_count = squash(labels[0]) in ("id", "no", "node", "name", "station", "time", "t")
    return separator in " \t" and not could_count and firsts == [str(row + 1) for row in range(len(firsts))]
