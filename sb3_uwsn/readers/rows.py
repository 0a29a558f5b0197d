"""The rows of a text file or of a DataFrame, in portions whose columns are numbered from 0."""

import csv
import gzip
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from io import TextIOWrapper
from itertools import islice
from typing import IO, Any

import numpy as np
import pandas as pd

from sb3_uwsn.readers.cells import MISSING
from sb3_uwsn.readers.columns import ROW_NAMES, Column
from sb3_uwsn.readers.header import SPACES, Header, find_header
from sb3_uwsn.readers.options import TableOptions

MAX_COLUMNS = 5_000
_HEAD_LINES = 300
_BLOCK = 1 << 20  # characters
_CHUNK_ROWS = 100_000
_CHUNK_CELLS = 2_000_000
_TOO_WIDE = (
    "has more cells than the header; put quotes around any cell that contains the separator, or name every column"
    " with header: [..., ...]"
)


class TextRows:
    """A text table. Its rows are indexed by their line number."""

    noun = "line"

    def __init__(self, source: TableOptions, is_known: Callable[[str], bool], max_rows: int) -> None:
        self.source = source
        with self._open() as text:
            head = text.read(_BLOCK)
            count = head.count("\n")
            while count <= max_rows and (block := text.read(_BLOCK)):
                # NumPy counts several times faster than str.count.
                count += int(np.count_nonzero(np.frombuffer(block.encode(), np.uint8) == ord("\n")))
            if count > max_rows:
                raise source.error(f"has more than {max_rows:,} lines, the limit; cut it down to the part you need")
            lines = [f"{line}\n" for line in head.lstrip("\ufeff").split("\n", _HEAD_LINES)[:_HEAD_LINES]]
            if any(line.count(mark) >= MAX_COLUMNS for line in lines for mark in ",;\t|"):
                raise source.error(f"has more than {MAX_COLUMNS:,} columns, the limit")
            self.header = find_header(source, lines, is_known)
        self.first = self.header.lines + 1

    def chunks(self, kinds: dict[Column, str], decimal: str | None) -> Iterator[pd.DataFrame]:
        """Some columns, each of the kind "name", "time" or "number". Cells that are not of their kind stay text."""
        header = self.header
        width = max(map(len, [header.columns, *header.sample])) + 1
        wanted = [column.index for column in kinds]
        # One byte of each other cell, and of a spare column, is enough to see that a row's cells have shifted.
        dtypes = {index: "S1" for index in range(width) if index not in wanted}
        dated = [i for row in header.sample[:1] for i, cell in enumerate(row) if re.match(r"\d{4}-\d\d-\d\d", cell)]
        with self._open() as text:
            list(islice(text, header.lines))
            for chunk in pd.read_csv(
                text,
                sep=r"\s+" if header.separator == SPACES else header.separator,
                header=None,
                names=range(width),
                dtype=dtypes | {column.index: "category" for column in kinds if kinds[column] == "name"},
                parse_dates=[column.index for column in kinds if kinds[column] == "time" and column.index in dated],
                date_format="ISO8601",
                decimal=decimal or ".",
                na_values=[*MISSING, *self.source.missing],
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
                chunksize=min(_CHUNK_ROWS, max(1, _CHUNK_CELLS // width)),
            ):
                chunk.index += self.first
                for index in range(len(header.columns), width):
                    if len(spilled := chunk.index[np.asarray(chunk[index], "S1") > b" "]):
                        raise self.source.error(f"line {spilled[0]} {_TOO_WIDE}")
                yield chunk[wanted]

    @contextmanager
    def _open(self) -> Iterator[IO[str]]:
        """The file's text. Whatever goes wrong in reading it becomes a ScenarioError."""
        try:
            with ExitStack() as stack:
                yield _decoded(self.source, stack)
        except UnicodeError:
            raise self.source.error(
                "is not text in the expected encoding; save it as CSV in UTF-8, or set encoding (say cp1252 or utf-16)"
            ) from None
        except pd.errors.ParserError as error:
            line = re.search(r"fields in line (\d+)", str(error))
            problem = f"line {int(line[1]) + self.header.lines} {_TOO_WIDE}" if line else f"is not a table: {error}"
            raise self.source.error(problem) from None
        except (OSError, EOFError, zipfile.BadZipFile, zlib.error, csv.Error) as error:
            raise self.source.error(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _decoded(source: TableOptions, stack: ExitStack) -> IO[str]:
    suffix = source.path.suffix.lower()
    try:
        if suffix == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(source.path))
            members = [name for name in archive.namelist() if not (name.endswith("/") or name.startswith("__MACOSX"))]
            if len(members) != 1:
                raise source.error(f"holds {len(members)} files; unpack the table and name that file")
            stream: Any = stack.enter_context(archive.open(members[0]))
        else:
            stream = stack.enter_context((gzip.open if suffix == ".gz" else open)(source.path, "rb"))
        return TextIOWrapper(stream, source.encoding)
    except (LookupError, RuntimeError) as error:  # an unknown encoding; an archive's password or method
        raise source.error(f"cannot be read: {error}") from None


class FrameRows:
    """A DataFrame. Its rows are indexed by position, and an index that has a name, times or words is a column."""

    noun = "row"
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
        sample = [list(map(str, row)) for row in frame.head(_HEAD_LINES).select_dtypes(exclude="number").to_numpy()]
        self.header = Header(tuple(Column(index, label.strip()) for index, label in enumerate(labels)), sample)

    def chunks(self, kinds: dict[Column, str], decimal: str | None) -> Iterator[pd.DataFrame]:
        """Some columns, at once. Numbers, moments and durations keep their type, and all else becomes text."""
        chunk = pd.DataFrame({column.index: self.cells[column.index] for column in kinds})
        for index, cells in chunk.items():
            if cells.dtype.kind not in "fiumM":
                texts = cells.astype(object).astype(str).str.strip()
                chunk[index] = texts.mask(texts.isin(self.marks))
        yield chunk
