"""The one reader behind layouts, tracks and bearing logs: from a text file to columns of numbers and names."""

import csv
import gzip
import logging
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from io import TextIOWrapper
from itertools import islice
from typing import IO, Any

import numpy as np
import pandas as pd

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.readers.cells import MISSING, could_be_thousands, parse_degrees, parse_number, tidy_name
from sb3_uwsn.readers.columns import TIME_ROLES, Column, Role, squash
from sb3_uwsn.readers.header import SPACES, Header, find_header

logger = logging.getLogger("sb3_uwsn")

MAX_COLUMNS = 5_000
_HEAD_LINES, _HEAD_CHARACTERS = 300, 1 << 20
_CHUNK_ROWS, _CHUNK_CELLS = 100_000, 2_000_000
_TOO_WIDE = "has more cells than the header; put quotes around any cell that contains the separator"


class _MixedDatesError(Exception):
    """A column starts as ISO dates, but has other spellings or offsets further down. It must be read as text."""


class Table:
    """A user's table. Opening it finds the header; :meth:`load` then reads the columns that are needed.

    :param source: The file and its options.
    :param roles: The columns to recognise.
    :param max_rows: A file with more lines is refused before it is parsed.
    """

    def __init__(self, source: Any, roles: dict[str, Role], max_rows: int) -> None:
        self.source, self.roles = source, roles
        self.named = dict(source.columns)
        self.dropped: Counter[str] = Counter()
        self.header = self._read_header(max_rows)
        self.columns = self.header.columns
        self.decimal = source.decimal or self.header.decimal
        self.frame = pd.DataFrame()  # indexed by line number
        self.length = 0  # lines under the header, empty ones included

    def error(self, message: str) -> ScenarioError:
        """An error that names the file."""
        return ScenarioError(" ".join(f"{self.source.path}: {message}".split()))

    def cell_error(self, column: Column, rows: np.ndarray, problem: str) -> ScenarioError:
        """An error about the first cell of a column where ``rows`` is true."""
        row = int(np.argmax(rows))
        cell = str(self.cells(column).iloc[row])
        return self.error(f"line {self.frame.index[row]}, column {column.label!r}: {cell[:40]!r} {problem}")

    def missing_error(self, what: str, example: str) -> ScenarioError:
        """An error about a column that was not found."""
        labels = listing(column.label for column in self.columns)
        return self.error(f"found no filled column for {what} among {labels}; name it with columns: {{{example}}}")

    def column(self, label: str, setting: str) -> Column:
        """The column that a setting names, whatever its case and spacing."""
        for simplify in (str, squash, lambda name: squash(re.split(r"[(\[]", name)[0])):
            for column in self.columns:
                if simplify(column.label) == simplify(label):
                    return column
        raise self.error(f"{setting} names {label!r}, but the columns are {listing(c.label for c in self.columns)}")

    def candidates(self, role: str) -> list[Column]:
        """The columns that might play a role: those that the user named, else those with a usual name."""
        if role in self.named:
            return [self.column(label, "columns") for label in self.named[role]]
        taken = {self.column(label, "columns") for labels in self.named.values() for label in labels}
        return [c for c in self.columns if c not in taken and self.roles[role].rank(c.label) is not None]

    def find(self, role: str) -> Column | None:
        """The loaded column that plays a role: the best-named one that is not empty."""
        ranks = {column: self.roles[role].rank(column.label) or 0 for column in self.candidates(role)}
        for rank in sorted(set(ranks.values())):
            filled = [column for column in ranks if ranks[column] == rank and self.cells(column).notna().any()]
            for other in filled[1:]:
                if not self.cells(other).equals(self.cells(filled[0])):
                    raise self.error(
                        f"both {filled[0].label!r} and {other.label!r} could be the {role} column;"
                        f" choose with columns: {{{role}: {filled[0].label}}}"
                    )
            if filled:
                return filled[0]
        return None

    def load(self, columns: Iterable[Column] = (), names: Iterable[Column] = ()) -> None:
        """Read the rows that ``where`` selects.

        :param columns: Columns to read besides the candidates for each role.
        :param names: Columns to keep as text, even where they look like numbers.
        """
        where = [(self.column(label, "where"), values) for label, values in self.source.where]
        as_text = {*names, *(column for column, _ in where)}
        times = {column for role in self.roles.keys() & TIME_ROLES for column in self.candidates(role)}
        others = {*columns, *as_text, *(c for role in self.roles.keys() - TIME_ROLES for c in self.candidates(role))}
        wanted = sorted(times | others, key=lambda column: column.index)
        dates = [column.index for column in times - others if column.index in self.header.dated]
        try:
            chunks = self._select(self._chunks(wanted, as_text, dates), where)
        except _MixedDatesError:
            chunks = self._select(self._chunks(wanted, as_text, []), where)
        if wanted and not chunks:
            raise self.error("has no rows of data under its header")
        for column in as_text if len(chunks) > 1 else ():  # Categories stay cheap only if all chunks share them.
            categories = pd.unique(np.concatenate([chunk[column.index].cat.categories for chunk in chunks]))
            for chunk in chunks:
                chunk[column.index] = chunk[column.index].cat.set_categories(categories)
        self.frame = pd.concat(chunks or [pd.DataFrame()])

    def cells(self, column: Column) -> pd.Series:
        """A loaded column as it was parsed: numbers, text or, for times that are all ISO dates, moments."""
        return self.frame[column.index]

    def names(self, column: Column) -> tuple[np.ndarray, list[str]]:
        """A column of names: each row's index into the distinct names (-1 where missing), and those names."""
        return _factorize(self.cells(column))

    def numbers(self, column: Column, units: dict[str, float] | None = None) -> np.ndarray:
        """A column's values, NaN where missing or unreadable.

        :param units: Convert lengths or durations to SI by the unit in the header or the cell. Only these are ever
            large enough to have marks between thousands.
        """
        factor = column.factor(units or {}) or 1.0
        decimal = self.decimal if units else None

        def parse(text: str) -> float:
            if units and decimal is None and could_be_thousands(text) and text.count(",") == 1:
                raise self._unclear_mark(column, text)
            value, unit = parse_number(text, decimal)
            return value * units.get(unit, np.nan) / factor if units and unit else value

        if units and decimal is None and column.index in self.header.unclear:
            raise self._unclear_mark(column, self.header.unclear[column.index])
        return self._convert(column, parse) * factor

    def degrees(self, column: Column) -> tuple[np.ndarray, bool]:
        """Latitudes or longitudes in any usual notation, and whether the cells state their hemisphere."""
        letters = set()

        def parse(text: str) -> float:
            value, letter = parse_degrees(text)
            letters.add(letter)
            return value

        values = self._convert(column, parse)
        self.check_readable(column, values, "an angle")
        return values, any(letters)

    def check_readable(self, column: Column, values: np.ndarray, what: str = "a number") -> np.ndarray:
        """The filled cells that gave no value. If they are the majority, the column is misread, which is an error."""
        unreadable = np.isnan(values) & self.cells(column).notna().to_numpy()
        if unreadable.sum() > np.isfinite(values).sum():
            raise self.cell_error(column, unreadable, f"is not {what}; correct it, or list it under missing")
        return unreadable

    def drop(self, rows: np.ndarray, reason: str) -> None:
        """Count the rows where ``rows`` is true as dropped."""
        if count := int(np.count_nonzero(rows)):
            self.dropped[reason] += count

    def summary(self) -> str:
        """The dropped rows in words."""
        return ", ".join(f"{count:,} {reason}" for reason, count in self.dropped.items())

    def report(self) -> dict[str, int]:
        """Log the dropped rows, and return their count by reason."""
        if self.dropped:
            logger.warning("%s: dropped %s", self.source.path, self.summary())
        return dict(self.dropped)

    def _unclear_mark(self, column: Column, text: str) -> ScenarioError:
        return self.error(
            f"{text!r} in column {column.label!r} could be a fraction or thousands; set decimal to '.' or ','"
        )

    def _convert(self, column: Column, parse: Callable[[str], float]) -> np.ndarray:
        """Floats from a column. Only the cells that are not plain numbers go through ``parse``, each text once."""
        cells = self.cells(column)
        if cells.dtype.kind in "fiu":
            values = cells.to_numpy(float, copy=True)
        else:
            codes, distinct = pd.factorize(cells)
            distinct = np.asarray(distinct, object)
            parsed = np.array([*(cell if type(cell) in (int, float) else np.nan for cell in distinct), np.nan], float)
            if self.decimal != ",":
                parsed[:-1] = pd.to_numeric(distinct, errors="coerce")
            rest = np.flatnonzero(np.isnan(parsed[:-1]))
            parsed[rest] = [parse(str(cell).strip()) for cell in distinct[rest]]
            values = parsed[codes]
        marks = [parse_number(mark, None)[0] for mark in self.source.missing]
        values[np.isinf(values) | np.isin(values, marks)] = np.nan
        return values

    @contextmanager
    def _open(self) -> Iterator[IO[str]]:
        """The file's text. Whatever goes wrong in reading it becomes a ScenarioError."""
        path = self.source.path.expanduser()
        try:
            with ExitStack() as stack:
                if path.suffix.lower() == ".zip":
                    archive = stack.enter_context(zipfile.ZipFile(path))
                    members = [m for m in archive.namelist() if not m.endswith("/") and not m.startswith("__MACOSX")]
                    if len(members) != 1:
                        raise self.error(f"holds {len(members)} files; unpack the table and name that file")
                    stream: Any = archive.open(members[0])
                else:
                    stream = gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")  # noqa: SIM115
                yield TextIOWrapper(stack.enter_context(stream), self.source.encoding)
        except UnicodeError:
            raise self.error(
                "is not text in the expected encoding; save it as CSV in UTF-8, or set encoding (say cp1252 or utf-16)"
            ) from None
        except pd.errors.ParserError as error:
            line = re.search(r"fields in line (\d+)", str(error))
            problem = f"line {int(line[1]) + self.header.lines} {_TOO_WIDE}" if line else f"is not a table: {error}"
            raise self.error(problem) from None
        except (OSError, EOFError, LookupError, zipfile.BadZipFile, zlib.error, csv.Error) as error:
            raise self.error(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None

    def _read_header(self, max_rows: int) -> Header:
        named = {squash(label) for labels in self.named.values() for label in labels}

        @cache
        def is_known(label: str) -> bool:
            return squash(label) in named or any(role.rank(label) is not None for role in self.roles.values())

        with self._open() as text:
            head = text.read(_HEAD_CHARACTERS)
            count = head.count("\n")
            while count <= max_rows and (block := text.read(_HEAD_CHARACTERS)):
                # NumPy counts several times faster than str.count.
                count += int(np.count_nonzero(np.frombuffer(block.encode(), np.uint8) == ord("\n")))
            if count > max_rows:
                raise self.error(f"has more than {max_rows:,} lines, the limit; cut it down to the part you need")
            lines = [f"{line}\n" for line in head.lstrip("\ufeff").split("\n", _HEAD_LINES)[:_HEAD_LINES]]
            if any(line.count(mark) >= MAX_COLUMNS for line in lines for mark in ",;\t|"):
                raise self.error(f"has more than {MAX_COLUMNS:,} columns, the limit")
            header = find_header(lines, is_known)
        if header is None:
            raise self.error("has no header; put a row of column names above the data")
        return header

    def _select(
        self, chunks: Iterable[pd.DataFrame], where: list[tuple[Column, tuple[str, ...]]]
    ) -> list[pd.DataFrame]:
        """The rows of each chunk that ``where`` selects, if it has any."""
        seen: dict[Column, dict[str, None]] = {column: {} for column, _ in where}
        selected = []
        for chunk in chunks:
            for column, values in where:
                codes, texts = _factorize(chunk[column.index])
                seen[column].update(dict.fromkeys(texts[:20]))
                keys = set(map(_match_key, values))
                chunk = chunk[np.array([*(_match_key(text) in keys for text in texts), False])[codes]]
            if len(chunk):
                selected.append(chunk)
        for column, values in reversed(where):
            if seen[column] and not selected:
                found = f"{column.label!r} is never {listing(values)}, but {listing(sorted(seen[column]))}"
                raise self.error(f"where selects no row: {found}")
        return selected

    def _chunks(self, wanted: list[Column], as_text: set[Column], dates: list[int]) -> Iterator[pd.DataFrame]:
        """The wanted columns, without empty rows and repeated headers. Those in ``dates`` never become text."""
        header, indices = self.header, [column.index for column in wanted]
        # One byte of each other cell, and of a spare column, is enough to see that a row's cells have shifted.
        dtypes = {index: "S1" for index in range(header.width + 1) if index not in indices}
        date_types: dict[int, Any] = {}
        self.length = 0
        with self._open() as text:
            list(islice(text, header.lines))
            for chunk in pd.read_csv(
                text,
                sep=r"\s+" if header.separator == SPACES else header.separator,
                header=None,
                names=range(header.width + 1),
                dtype=dtypes | {column.index: "category" for column in as_text},
                parse_dates=dates,
                date_format="ISO8601",
                decimal=self.decimal or ".",
                na_values=[*MISSING, *self.source.missing],
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
                chunksize=min(_CHUNK_ROWS, _CHUNK_CELLS // header.width),
            ):
                for index in dates:
                    dtype = chunk[index].dtype
                    if dtype.kind != "M" or dtype != date_types.setdefault(index, dtype):
                        raise _MixedDatesError
                self.length += len(chunk)
                chunk.index += header.lines + 1
                rows = chunk[indices]
                filled = rows.notna().to_numpy().any(axis=1)
                rows = rows[filled]
                for index in range(len(header.columns), header.width + 1):
                    spilled = rows.index[np.asarray(chunk[index], "S1")[filled] > b" "]
                    if len(spilled):
                        raise self.error(f"line {spilled[0]} {_TOO_WIDE}")
                texts = [column for column in wanted if rows[column.index].dtype.kind not in "fiuM"]
                if len(texts) > 1:
                    rows = rows[np.sum([rows[c.index].array == c.label for c in texts], axis=0) < 2]
                yield rows


def listing(texts: Iterable[str], most: int = 12) -> str:
    """The first few texts, quoted, for a message."""
    shown = [repr(text[:40]) for text in islice(texts, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def _factorize(cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    codes, distinct = pd.factorize(cells)
    trimmed = [tidy_name(str(cell)) or None for cell in distinct.tolist()]
    merged, names = pd.factorize(np.array([*trimmed, None], object))
    return merged[codes], names.tolist()


def _match_key(text: str) -> str | float:
    """What ``where`` compares: 4, 4.0 and 04 are the same, and case does not matter."""
    value, unit = parse_number(tidy_name(text), None)
    return tidy_name(text).casefold() if unit or np.isnan(value) else value
