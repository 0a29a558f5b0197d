"""The columns and rows of a text file or of a DataFrame. Rows come in chunks, whose columns are numbered from 0."""

import csv
import gzip
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from itertools import islice, takewhile, zip_longest
from typing import IO

import numpy as np
import pandas as pd

from sb3_uwsn.readers.cells import MISSING
from sb3_uwsn.readers.columns import ROW_NAMES, UNITS, Column, split_words, squash
from sb3_uwsn.readers.options import TableOptions

MAX_COLUMNS = 5_000
_HEAD_LINES = 300
_BLOCK = 1 << 20  # characters
_CHUNK_CELLS = 2_000_000
_TOO_WIDE = "has more cells than the header; quote cells that hold the separator, or name all with header: [..., ...]"

_is_numeric = re.compile(r"[-+]?[.,]?\d").match  # as numbers, dates and times start
_is_word = re.compile(r"[\W_]*[^\W\d_]").match


class FrameRows:
    """A DataFrame. Its rows are indexed by position, and an index that has a name, times or words is a column."""

    noun = "row"
    separator = ""
    first = 0

    def __init__(self, source: TableOptions, frame: pd.DataFrame, max_rows: int) -> None:
        if len(frame) > max_rows or frame.shape[1] > MAX_COLUMNS:
            raise source.error(f"has more than {max_rows:,} rows or {MAX_COLUMNS:,} columns, the limits")
        self.marks = [*MISSING, *source.missing]
        labels = [" ".join(map(str, label)) if isinstance(label, tuple) else str(label) for label in frame.columns]
        self.cells = [cells.array for _, cells in frame.items()]
        for level in map(frame.index.get_level_values, range(frame.index.nlevels)):
            label = level.name if level.name is not None else "time" if level.dtype.kind in "mM" else ROW_NAMES
            if str(label) not in labels and (level.name is not None or level.dtype.kind not in "iuf"):
                labels.append(str(label))
                self.cells.append(level.array)
        self.columns = [Column(index, label.strip()) for index, label in enumerate(labels)]
        texts = frame.head(_HEAD_LINES).select_dtypes(exclude="number")
        self.sample = [list(map(str, row)) for row in texts.to_numpy()]

    def chunks(self, kinds: dict[int, str], decimal: str | None) -> Iterator[pd.DataFrame]:
        """Some columns, at once. Numbers, moments and durations keep their type, and all else becomes text."""
        chunk = pd.DataFrame({index: self.cells[index] for index in kinds})
        for index, cells in chunk.items():
            if cells.dtype.kind not in "fiumM":
                texts = cells.astype(object).astype(str).str.strip()
                chunk[index] = texts.mask(texts.isin(self.marks))
        yield chunk


class TextRows:
    """A text table. Its rows are indexed by their line number, from ``first``, and ``sample`` has the first few."""

    noun = "line"

    def __init__(self, source: TableOptions, is_known: Callable[[str], bool], max_rows: int) -> None:
        self.source = source
        with self._open() as text:
            head = text.read(_BLOCK)
            count = head.count("\n")
            while count <= max_rows and (block := text.read(_BLOCK)):
                count += int(np.count_nonzero(np.frombuffer(block.encode(), np.uint8) == ord("\n")))
            if count > max_rows:
                raise source.error(f"has more than {max_rows:,} lines, the limit; cut it down to the part you need")
            lines = [f"{line}\n" for line in head.lstrip("\ufeff").split("\n", _HEAD_LINES)[:_HEAD_LINES]]
            if any(line.count(mark) >= MAX_COLUMNS for line in lines for mark in ",;\t|"):
                raise source.error(f"has more than {MAX_COLUMNS:,} columns, the limit")
            self.separator, rows, last = _find_header(source, lines, is_known)
        labels = list(source.header) or rows[last]
        while not labels[-1] and len(labels) > 1:
            labels.pop()
        units: list[str] = []
        self.first = last + 1
        for line in takewhile(lambda line: _is_units_row(rows[line]), [line for line in rows if line > last]):
            units = rows[line]
            self.first = line + 1
        self.sample = [cells for line, cells in rows.items() if line >= self.first]
        if not source.header and self._has_row_names(labels, is_quoted=lines[last - 1].startswith('"')):
            labels.insert(0, ROW_NAMES)
        named = zip_longest(labels, units[: len(labels)], fillvalue="")
        self.columns = [Column(index, label.lstrip("#% "), unit) for index, (label, unit) in enumerate(named)]

    def chunks(self, kinds: dict[int, str], decimal: str | None) -> Iterator[pd.DataFrame]:
        """Some columns, each of the kind "name", "time" or "number". Cells that are not of their kind stay text."""
        width = max([len(self.columns), *map(len, self.sample)]) + 1
        # One byte of each other cell, and of a spare column, is enough to see that a row's cells have shifted.
        dtypes = {index: "S1" for index in range(width) if index not in kinds}
        dated = [i for row in self.sample[:1] for i, cell in enumerate(row) if re.match(r"\d{4}-\d\d-\d\d", cell)]
        with self._open() as text:
            list(islice(text, self.first - 1))
            for chunk in pd.read_csv(
                text,
                sep=self.separator.replace(" ", r"\s+"),
                names=range(width),
                dtype=dtypes | {index: "category" for index in kinds if kinds[index] == "name"},
                parse_dates=[index for index in dated if kinds.get(index) == "time"],
                date_format="ISO8601",
                decimal=decimal or ".",
                na_values=[*MISSING, *self.source.missing],
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
                chunksize=max(1, _CHUNK_CELLS // max(width, 20)),
            ):
                chunk.index += self.first
                for index in range(len(self.columns), width):
                    if len(spilled := chunk.index[np.asarray(chunk[index], "S1") > b" "]):
                        raise self.source.error(f"line {spilled[0]} {_TOO_WIDE}")
                yield chunk[list(kinds)]

    def _has_row_names(self, labels: list[str], is_quoted: bool) -> bool:
        """Whether R's write.table wrote this: each row starts with a name of its own, which has no header."""
        firsts = [cells[0] for cells in self.sample if len(cells) == len(labels) + 1 and cells[-1]]
        could_count = squash(labels[0]) in ("id", "no", "node", "name", "station", "time", "t")
        counts = self.separator in " \t" and firsts == [str(row + 1) for row in range(len(firsts))]
        return 0 < len(set(firsts)) == len(self.sample) and (is_quoted or (counts and not could_count))

    @contextmanager
    def _open(self) -> Iterator[IO[str]]:
        """The file's text. Whatever goes wrong in reading it becomes a ScenarioError."""
        error = self.source.error
        try:
            with _decoded(self.source) as text:
                yield text
        except UnicodeError:
            raise error("is in another encoding; save it as CSV in UTF-8, or set encoding (cp1252, utf-16)") from None
        except pd.errors.ParserError as cause:
            line = re.search(r"fields in line (\d+)", str(cause))
            problem = f"line {int(line[1]) + self.first - 1} {_TOO_WIDE}" if line else f"is not a table: {cause}"
            raise error(problem) from None
        except (OSError, EOFError, zipfile.BadZipFile, zlib.error, csv.Error) as cause:
            raise error(f"cannot be read: {getattr(cause, 'strerror', None) or cause}") from None


def _decoded(source: TableOptions) -> IO[str]:
    suffix = source.path.suffix.lower()
    try:
        if suffix != ".zip":
            return (gzip.open if suffix == ".gz" else open)(source.path, "rt", encoding=source.encoding)
        with zipfile.ZipFile(source.path) as archive:
            members = [name for name in archive.namelist() if not (name.endswith("/") or name.startswith("__MACOSX"))]
            if len(members) != 1:
                raise source.error(f"holds {len(members)} files; unpack the table and name that file")
            return TextIOWrapper(archive.open(members[0]), source.encoding)
    except (LookupError, RuntimeError) as error:  # an unknown encoding; an archive's password or method
        raise source.error(f"cannot be read: {error}") from None


def _find_header(
    source: TableOptions, lines: list[str], is_known: Callable[[str], bool]
) -> tuple[str, dict[int, list[str]], int]:
    """The separator, the rows that it gives, and the number of the header's line: the best pair of the two."""
    tables = {mark: _split(lines, mark) for mark in "\t;|," if sum(mark in line for line in lines) > 1}
    tables = tables or {mark: _split(lines, mark) for mark in "\t;|, " if mark == " " or mark in lines[0]}
    scores: dict[tuple[str, int], tuple[int, ...]] = {}
    for mark, rows in tables.items():
        table = list(rows.values())[:100]
        usual = sorted(sum(map(bool, cells)) for cells in table)[len(table) // 2] if table else 0
        least = 1 if mark == " " and usual < 2 else max(usual - 1, 2)  # filled cells in a header
        for row, (line, cells) in enumerate(zip(rows, table, strict=False)):
            if source.header:
                if len(cells) >= len(source.header) and any(map(_is_numeric, cells)):
                    return mark, rows, line - 1
            elif source.may_be_grid and heads_grid(cells) and not any(known > 1 for known, *_ in scores.values()):
                return mark, rows, line
            elif score := _header_score(cells, table[row + 1 : row + 4], least, is_known):
                scores[mark, line] = score
    if source.header:
        raise source.error(f"has no row of data with the {len(source.header)} columns that header names")
    if not scores:
        width = max((len(cells) for rows in tables.values() for cells in rows.values()), default=2)
        raise source.error(
            "has no header; put a row of names above the data, or give them as header:"
            f" [{', '.join(f'c{index + 1}' for index in range(min(width, 30)))}], with such names as"
            f" {', '.join([role for role in source.roles if '_' not in role][:5])} in their places"
        )
    mark, line = max(scores, key=scores.__getitem__)
    return mark, tables[mark], line


def heads_grid(cells: list[str]) -> bool:
    """Whether a row is a corner and then numbers. The corner is a word or empty, unlike in a first row of data."""
    corner, *labels = cells
    filled = list(filter(None, labels))
    return len(filled) > 1 and not _is_numeric(corner) and all(map(_is_numeric, filled))


def _split(lines: list[str], separator: str) -> dict[int, list[str]]:
    """The rows that are not empty, by the number of their last line."""
    if separator == " ":
        lines = [line.replace("\t", " ").strip().removeprefix("# ").removeprefix("% ") for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = ((reader.line_num, list(map(str.strip, cells))) for cells in reader)
    return {line: cells for line, cells in rows if any(cells)}


def _header_score(
    cells: list[str], below: list[list[str]], least: int, is_known: Callable[[str], bool]
) -> tuple[int, ...]:
    """How much a row looks like the header: by its known names, its width and its words. Empty if it cannot be."""
    numbers = list(filter(_is_numeric, cells))
    words = {index: cell for index, cell in enumerate(cells) if _is_word(cell) and cell not in MISSING}
    if numbers:  # A header may number its nodes, as in "time,1,2". Then only the words above numbers count.
        words = {i: word for i, word in words.items() if any(i < len(row) and _is_numeric(row[i]) for row in below)}
    if not words or sum(map(bool, cells)) < least:
        return ()
    known = sum(map(is_known, words.values()))
    is_data = known < 2 and not all(map(str.isalnum, numbers))
    return () if is_data else (min(known, 2), any(len(row) == len(cells) for row in below), known, len(words))


def _is_units_row(cells: list[str]) -> bool:
    is_rule = all(re.fullmatch(r"[-=: ]*", cell) for cell in cells)
    has_unit = any(UNITS.intersection(split_words(cell)) for cell in cells)
    return is_rule or (has_unit and not any(map(_is_numeric, cells)))
