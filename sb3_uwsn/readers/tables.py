"""The one reader behind layouts, tracks and bearing logs: which column has which role, and what its cells say."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache

import numpy as np
import pandas as pd

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.readers.cells import could_be_thousands, decimal_mark, listing, parse_number, pasted, tidy_name
from sb3_uwsn.readers.columns import RADIANS, Column, Role, squash
from sb3_uwsn.readers.options import TableOptions
from sb3_uwsn.readers.rows import FrameRows, TextRows

logger = logging.getLogger("sb3_uwsn")

Roles = dict[str, str | tuple[str, ...]]

_NAME_ROLES = ("name", "node", "event", "target", "group", "kind")
# Options that only some tables have a use for. The code that uses one takes it out of Table.idle.
_CONDITIONAL = ("day_first", "time_unit", "positive_west", "missing_depth", "origin_depth")


class Table:
    """A user's table. Opening it finds the header; :meth:`load` then reads the columns that are needed.

    :param source: The file and its options.
    :param known: The columns to recognise, by role.
    :param max_rows: A longer table is refused before it is parsed.
    :param frame: Rows to read in place of the file.
    """

    def __init__(
        self, source: TableOptions, known: dict[str, Role], max_rows: int, frame: pd.DataFrame | None = None
    ) -> None:
        self.source = source
        self.known = known
        self.named = dict(source.columns)
        self.error = source.error
        self.roles: Roles = {}
        self.dropped: Counter[str] = Counter()
        self.idle = {option for option in _CONDITIONAL if getattr(source, option, None) is not None}
        labels = {squash(label) for labels in self.named.values() for label in labels}

        @cache
        def is_known(label: str) -> bool:
            return squash(label) in labels or any(role.rank(label) is not None for role in known.values())

        self.rows = TextRows(source, is_known, max_rows) if frame is None else FrameRows(source, frame, max_rows)
        if frame is not None:
            self.idle |= source.model_fields_set & {"encoding", "header"}
        self.columns = self.rows.header.columns
        self.decimal = source.decimal or decimal_mark(cell for row in self.rows.header.sample for cell in row)
        self.frame = pd.DataFrame()  # the loaded rows, indexed by line number
        self.length = 0  # rows under the header, empty ones included

    def cell_error(self, column: Column, rows: np.ndarray, problem: str) -> ScenarioError:
        """An error about the first cell of a column where ``rows`` is true."""
        row = int(np.argmax(rows))
        cell = str(self.cells(column).iloc[row]).removesuffix(".0")
        return self.error(f"{self.place(row)}, column {column.label!r}: {cell[:40]!r} {problem}")

    def missing_error(self, what: str, example: str) -> ScenarioError:
        """An error about a column that was not found."""
        labels = listing((column.label for column in self.columns), 40)
        return self.error(f"found no filled column for {what} among {labels}; name it with columns: {{{example}}}")

    def place(self, row: int | np.integer) -> str:
        """Where a loaded row is, for a message."""
        return f"{self.rows.noun} {self.frame.index[row]}"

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
        return [c for c in self.columns if c not in taken and self.known[role].rank(c.label) is not None]

    def rivals(self, role: str) -> list[Column]:
        """The filled columns with the plainest name for a role, less copies. Row numbers yield to names that recur."""
        filled = [column for column in self.candidates(role) if self.cells(column).notna().any()]
        if len(filled) > 1 and (keys := list(filter(self.numbers_rows, filled))):
            repeating = [column for column in filled if 1 < self.cells(column).nunique() < len(self.frame)]
            filled = [column for column in filled if not (repeating and column in keys)]
        ranks = [self.known[role].rank(column.label) or 0 for column in filled]
        best = [column for column, rank in zip(filled, ranks, strict=True) if rank == min(ranks)]
        return best[:1] + [column for column in best[1:] if not self.cells(column).equals(self.cells(best[0]))]

    def find(self, role: str, partner: str | None = None) -> Column | None:
        """The one column that plainly has a role, which is noted in ``roles``. Of several, the user must choose.

        :param partner: A role whose columns pair with this one's, so that one answer settles both.
        """
        rivals = self.rivals(role)
        if len(rivals) > 1:
            answers = [f"{role}: {pasted(column.label)}" for column in rivals]
            if partner and len(partners := self.rivals(partner)) == len(rivals):
                answers = [f"{a}, {partner}: {pasted(b.label)}" for a, b in zip(answers, partners, strict=True)]
            raise self.error(
                f"{listing(column.label for column in rivals)} could each be the {role} column; choose with "
                + " or ".join(f"columns: {{{answer}}}" for answer in answers[:6])
            )
        if rivals:
            self.roles[role] = rivals[0].label
        return rivals[0] if rivals else None

    def numbers_rows(self, column: Column) -> bool:
        """Whether a column is a database's key: a bare "id", with another number in each row."""
        if column.words != ("id",) or self.named.keys() & {"name", "node"}:
            return False
        return self.cells(column).is_unique and tidy_name(str(self.cells(column).iloc[0])).isdigit()

    def groups(self, role: str) -> dict[Column, list[str]]:
        """The values of each of a role's columns that splits the rows, unless ``where`` lists them."""
        chosen = {self.column(label, "where") for label, _ in self.source.where}
        values = {column: self.names(column)[1] for column in self.candidates(role) if column not in chosen}
        return {column: own for column, own in values.items() if len(own) > 1}

    def load(self, others: Iterable[Column] = ()) -> None:
        """Read the candidates for each role, and some other columns, in the rows that ``where`` selects."""
        where = {self.column(label, "where"): values for label, values in self.source.where}
        kinds = dict.fromkeys(others, "number")
        for role in self.known:
            kind = "name" if role in _NAME_ROLES else "time" if role in ("time", "date") else "number"
            kinds |= dict.fromkeys(self.candidates(role), kind)
        kinds = dict(sorted((kinds | dict.fromkeys(where, "name")).items()))
        seen: dict[Column, set[str]] = {column: set() for column in where}
        chunks = []
        for chunk in self.rows.chunks(kinds, self.decimal):
            self.length += len(chunk)
            chunk = _without_gaps(chunk, list(kinds))
            for column, values in where.items():
                codes, texts = _factorize(chunk[column.index])
                seen[column].update(texts[:20])
                keys = set(map(_match_key, values))
                chunk = chunk[np.array([*(_match_key(text) in keys for text in texts), False])[codes]]
            if len(chunk):
                chunks.append(chunk)
        for column in reversed(where):
            if seen[column] and not chunks:
                found = f"{column.label!r} is never {listing(where[column])}, but {listing(sorted(seen[column]))}"
                raise self.error(f"where selects no row: {found}")
        if kinds and not chunks:
            raise self.error("has no rows of data under its header")
        self.frame = _joined(chunks) if chunks else pd.DataFrame()

    def cells(self, column: Column) -> pd.Series:
        """A loaded column as it was parsed: numbers, text or moments."""
        return self.frame[column.index]

    def names(self, column: Column) -> tuple[np.ndarray, list[str]]:
        """A column of names: each row's index into the distinct names (-1 where missing), and those names."""
        return _factorize(self.cells(column))

    def numbers(self, column: Column, units: dict[str, float] | None = None, factor: float = 1.0) -> np.ndarray:
        """A column's values in its own unit, NaN where missing or unreadable.

        :param units: The units that a cell may state, with their factors to SI.
        :param factor: That of the column's own unit.
        """
        may_be_large = units not in (None, RADIANS)  # Only lengths and durations have marks between thousands.
        is_unclear = may_be_large and self.decimal is None

        def unclear(text: str) -> ScenarioError:
            problem = "could be a fraction or thousands; set decimal: '.' or decimal: ','"
            return self.error(f"{text!r} in column {column.label!r} {problem}")

        def parse(text: str) -> float:
            if is_unclear and could_be_thousands(text) and text.count(",") == 1:
                raise unclear(text)
            value, unit = parse_number(text, self.decimal if may_be_large else None)
            return value * units.get(unit, np.nan) / factor if units and unit else value

        if is_unclear and self.rows.header.separator == ";":  # Semicolons often come with points between thousands.
            for row in self.rows.header.sample:
                if column.index < len(row) and could_be_thousands(row[column.index]):
                    raise unclear(row[column.index])
        return self.convert(column, parse)

    def convert(self, column: Column, parse: Callable[[str], float]) -> np.ndarray:
        """Floats from a column. Only the cells that are not plain numbers go through ``parse``, each text once."""
        cells = self.cells(column)
        if cells.dtype.kind in "fiu":
            values = cells.to_numpy(float, copy=True, na_value=np.nan)
        else:
            codes, distinct = pd.factorize(cells)
            distinct = np.asarray(distinct.astype(object))
            parsed = np.array([*(cell if type(cell) in (int, float) else np.nan for cell in distinct), np.nan], float)
            if self.decimal != ",":
                parsed[:-1] = pd.to_numeric(distinct.astype(str).astype(object), errors="coerce")
            rest = np.flatnonzero(np.isnan(parsed[:-1]))
            parsed[rest] = [parse(str(cell).strip()) for cell in distinct[rest]]
            values = parsed[codes]
        marks = [parse_number(mark, None)[0] for mark in self.source.missing]
        values[np.isinf(values) | np.isin(values, marks)] = np.nan
        return values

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
        """Log the roles, the options that did nothing and the dropped rows. Returns the rows' count by reason."""
        path = self.source.path
        roles = {role: listing([own] if isinstance(own, str) else own) for role, own in self.roles.items()}
        logger.info("%s: %s", path, "; ".join(f"{role} from {roles[role]}" for role in self.known if role in roles))
        unused = {role for role, labels in self.named.items() if labels} - {*roles, "target", "group", "kind"}
        if idle := sorted(self.idle) + [f"columns.{role}" for role in sorted(unused)]:
            logger.warning("%s: no effect on this table: %s", path, ", ".join(idle))
        if self.dropped:
            logger.warning("%s: dropped %s", path, self.summary())
        return dict(self.dropped)


def _without_gaps(chunk: pd.DataFrame, columns: list[Column]) -> pd.DataFrame:
    """A chunk without empty rows and repeated headers."""
    chunk = chunk[chunk.notna().to_numpy().any(axis=1)]
    texts = [column for column in columns if chunk[column.index].dtype.kind not in "fiumM"]
    if len(texts) < 2:
        return chunk
    return chunk[np.sum([chunk[column.index].array == column.label for column in texts], axis=0) < 2]


def _joined(chunks: list[pd.DataFrame]) -> pd.DataFrame:
    if len(chunks) == 1:
        return chunks[0]
    for index in chunks[0].select_dtypes("category"):  # Categories stay cheap only if all chunks share them.
        categories = pd.unique(np.concatenate([chunk[index].cat.categories for chunk in chunks]))
        for chunk in chunks:
            chunk[index] = chunk[index].cat.set_categories(categories)
    return pd.concat(chunks)


def _factorize(cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    codes, distinct = pd.factorize(cells)
    trimmed = [tidy_name(str(cell)) or None for cell in distinct.tolist()]
    merged, names = pd.factorize(np.array([*trimmed, None], object))
    return merged[codes], names.tolist()


def _match_key(text: str) -> str | float:
    """What ``where`` compares: 4, 4.0 and 04 are the same, and case does not matter."""
    value, unit = parse_number(tidy_name(text), None)
    return tidy_name(text).casefold() if unit or np.isnan(value) else value
