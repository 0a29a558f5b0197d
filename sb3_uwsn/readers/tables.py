"""The one reader behind layouts, tracks and bearing logs: which column has which role, and what its cells say."""

import logging
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.readers.cells import decimal_mark, listing, parse_degrees, parse_number, pasted, readings, tidy_name
from sb3_uwsn.readers.columns import DEGREES, DURATION, LENGTH, NAME_ROLES, TIME_ROLES, Column, Quantity, squash
from sb3_uwsn.readers.options import TableOptions
from sb3_uwsn.readers.rows import FrameRows, TextRows

logger = logging.getLogger("sb3_uwsn")

Roles = dict[str, str | tuple[str, ...]]
Options = TypeVar("Options", bound=TableOptions)

# Options that only some tables have a use for. The code that uses one gets it from Table.use.
_CONDITIONAL = {"day_first", "time_unit", "positive_west", "missing_depth", "origin_depth"}
_NO_VALUE = (-99999, -9999, -999.99, -999.9, -999, 9999, 99999)
_NO_SMALL_VALUE = (999, 999.9, 999.99)  # no bearing in degrees, but a depth, or a bearing in mils, like any other


class Table(Generic[Options]):
    """A user's table. Opening it finds the header; :meth:`load` then reads the columns that are needed.

    :param kind: The class of its settings, which knows the roles.
    :param data: A path, a DataFrame, or settings of that class.
    :param options: Further settings.
    :param max_rows: A longer table is refused before it is parsed.
    :param strict: Every row counts, so that one mistyped number is an error.
    """

    def __init__(self, kind: type[Options], data: Any, options: dict, max_rows: int, strict: bool = False) -> None:
        is_frame = isinstance(data, pd.DataFrame)
        self.source = source = kind.of("DataFrame" if is_frame else data, **options)
        self.strict = strict
        self.named = dict(source.columns)
        self.error = source.error
        self.rows = FrameRows(source, data, max_rows) if is_frame else TextRows(source, self._is_known, max_rows)
        self.columns = self.rows.columns
        self.decimal = source.decimal or decimal_mark([cell for row in self.rows.sample for cell in row])
        # The columns that might play each role: those that the user named, else those with a usual name.
        chosen = {role: [self.column(label, "columns") for label in labels] for role, labels in self.named.items()}
        free = [column for column in self.columns if not any(column in own for own in chosen.values())]
        usual = {name: [c for c in free if role.rank(c.label) is not None] for name, role in kind.roles.items()}
        self.candidates = usual | chosen
        self.where = {self.column(label, "where"): values for label, values in source.where}
        self.frame = pd.DataFrame()  # the loaded rows, indexed by line number
        self.length = 0  # rows under the header, empty ones included
        self.roles: Roles = {}
        self.dropped: Counter[str] = Counter()
        self.lettered: set[Column] = set()  # those whose cells state a hemisphere
        self.idle = {option for option in _CONDITIONAL if getattr(source, option, None) is not None}
        self.idle |= source.model_fields_set & {"encoding", "header"} if is_frame else set()

    def __getitem__(self, column: Column) -> pd.Series:
        """A loaded column as it was parsed: numbers, text or moments."""
        return self.frame[column.index]

    def _is_known(self, label: str) -> bool:
        is_named = any(squash(label) == squash(other) for labels in self.named.values() for other in labels)
        return is_named or any(role.rank(label) is not None for role in self.source.roles.values())

    def column(self, label: str, setting: str) -> Column:
        """The column that a setting names, whatever its case and spacing."""
        for simplify in (str, squash, lambda name: squash(re.split(r"[(\[]", name)[0])):
            for column in self.columns:
                if simplify(column.label) == simplify(label):
                    return column
        raise self.error(f"{setting} names {label!r}, but the columns are {listing(self.columns)}")

    def load(self, everything: bool = False, also: Iterable[Column] = ()) -> None:
        """Read the candidates for each role and ``also`` some others, or every column, in the rows of ``where``."""
        kinds = dict.fromkeys(self.columns if everything else also, "number")
        for role, columns in self.candidates.items():
            kind = "name" if role in NAME_ROLES else "time" if role in TIME_ROLES else "number"
            kinds |= dict.fromkeys(columns, kind)
        kinds |= dict.fromkeys(self.where, "name")
        problem = "has no rows of data under its header"
        chunks = []
        for chunk in self.rows.chunks({column.index: kind for column, kind in kinds.items()}, self.decimal):
            self.length += len(chunk)
            texts = [column for column in kinds if chunk[column.index].dtype.kind not in "fiumM"]
            own_labels = np.sum([chunk[column.index].array == column.label for column in texts if texts[1:]], axis=0)
            chunk = chunk[chunk.notna().to_numpy().any(axis=1) & (own_labels < 2)]  # no empty row or repeated header
            for column, values in self.where.items():
                names = _names(chunk[column.index])
                keys = set(map(_match_key, values))
                chunk = chunk[names.isin([name for name in names.categories if _match_key(name) in keys])]
                if len(names) and not len(chunk):
                    found = listing(sorted(names.categories))
                    problem = f"where selects no row: {column.label!r} is never {listing(values)}, but {found}"
            chunks += [chunk] if len(chunk) else []
        if kinds and not chunks:
            raise self.error(problem)
        for index in (column.index for column in kinds if len(chunks) > 1 and kinds[column] == "name"):
            # Categories stay cheap only if all chunks share them.
            shared = pd.unique(np.concatenate([chunk[index].cat.categories for chunk in chunks]))
            for chunk in chunks:
                chunk[index] = chunk[index].cat.set_categories(shared)
        self.frame = pd.concat(chunks or [self.frame])

    def rivals(self, role: str) -> list[Column]:
        """The filled columns with the plainest name for a role, less copies. Row numbers yield to names that recur."""
        filled = [column for column in self.candidates[role] if not self[column].array.isna().all()]
        if any(map(self.numbers_rows, filled)) and any(1 < self[c].nunique() < len(self.frame) for c in filled):
            filled = [column for column in filled if not self.numbers_rows(column)]
        ranks = [self.source.roles[role].rank(column.label) or 0 for column in filled]
        best = [column for column, rank in zip(filled, ranks, strict=True) if rank == min(ranks)]
        return best[:1] + [column for column in best[1:] if not self[column].equals(self[best[0]])]

    def find(self, role: str, partner: str | None = None) -> Column | None:
        """The one column that plainly has a role, which is noted in ``roles``. Of several, the user must choose.

        :param partner: A role whose columns pair with this one's, so that one answer settles both.
        """
        rivals = self.rivals(role)
        if len(rivals) > 1:
            answers = [f"{role}: {pasted(column)}" for column in rivals]
            if partner and len(partners := self.rivals(partner)) == len(rivals):
                answers = [f"{own}, {partner}: {pasted(other)}" for own, other in zip(answers, partners, strict=True)]
            choices = " or ".join(f"columns: {{{answer}}}" for answer in answers[:6])
            raise self.error(f"{listing(rivals)} could each be the {role} column; choose with {choices}")
        if rivals:
            self.roles[role] = rivals[0].label
        return rivals[0] if rivals else None

    def numbers_rows(self, column: Column) -> bool:
        """Whether a column is a database's key: a bare "id", with another number in each row."""
        is_bare = column.words == {"id"} and not self.named.keys() & {"name", "node"}
        return is_bare and self[column].is_unique and tidy_name(self[column].iloc[0]).isdigit()

    def groups(self, role: str) -> dict[Column, list[str]]:
        """The values of each of a role's columns that splits the rows, unless ``where`` lists them."""
        values = {c: self.names(c).categories.tolist() for c in self.candidates[role] if c not in self.where}
        return {column: own for column, own in values.items() if len(own) > 1}

    def names(self, column: Column) -> pd.Categorical:
        """A column of names. Its categories are in the order of their first rows."""
        return _names(self[column])

    def numbers(self, column: Column, quantity: Quantity, factor: float | None = None) -> np.ndarray:
        """A column's values in SI units, checked against the quantity, and NaN where missing or unreadable.

        :param factor: That of the column's unit. By default that of the unit which it states, else 1.
        """
        scale = factor or column.factor(quantity) or 1.0
        if self.rows.separator == ";" and not self.decimal:  # pandas has taken 1.000 for 1, but here it may be 1000.
            for cell in (row[column.index] for row in self.rows.sample if column.index < len(row)):
                if "." in cell:
                    self._parse(cell, column, quantity, scale)
        if self[column].dtype.kind in "fiu":
            values = self[column].to_numpy(float, copy=True, na_value=np.nan)
        else:  # Each text that is no plain number is parsed once.
            codes, distinct = pd.factorize(self[column].astype(object).to_numpy())
            parsed = np.array([*(cell if type(cell) in (int, float) else np.nan for cell in distinct), np.nan], float)
            if self.decimal != ",":
                parsed[:-1] = pd.to_numeric(distinct.astype(str).astype(object), errors="coerce")
            rest = np.flatnonzero(np.isnan(parsed[:-1]))
            parsed[rest] = [self._parse(str(cell).strip(), column, quantity, scale) for cell in distinct[rest]]
            values = parsed[codes]
        values[np.isinf(values)] = np.nan
        unreadable = self.check_readable(column, values, quantity.noun)
        values[np.isin(values, [parse_number(mark, None)[0] for mark in self.source.missing])] = np.nan
        if quantity.excess:
            self.drop(unreadable & bool(quantity.noun), "unreadable values")
            values[np.isin(values, _NO_VALUE + (_NO_SMALL_VALUE if 999 * scale > quantity.limit / 2 else ()))] = np.nan
            problem = f"{quantity.excess}. If it stands for no value, list it under missing"
            self.refuse(column, np.abs(values) > quantity.limit / scale, problem)
        return np.multiply(values, scale, out=values)

    def header_number(self, column: Column, quantity: Quantity) -> float:
        """The value in SI units of a header that is itself a number, as in a grid."""
        if np.isnan(value := self._parse(column.label, column, quantity, 1.0)):
            raise self.error(f"{column.label!r} in the header is not a number")
        return value

    def _parse(self, text: str, column: Column, quantity: Quantity, scale: float) -> float:
        """A cell's value in its column's unit, whose factor to SI is ``scale``."""
        if quantity is DEGREES:
            value, letter = parse_degrees(text)
            self.lettered.update([column] if letter else [])
            return value
        may_be_large = quantity.units in (LENGTH.units, DURATION.units)  # Only these have marks between thousands.
        is_doubtful = may_be_large and not self.decimal and ("," in text or self.rows.separator == ";")
        if is_doubtful and len(set(readings(text).values())) > 1:
            problem = "could be a fraction or thousands; set decimal: '.' or decimal: ','"
            raise self.error(f"{text!r} in column {column.label!r} {problem}")
        value, unit = parse_number(text, self.decimal if may_be_large else None)
        return value * (quantity.factor(unit) or np.nan) / scale if unit and quantity.units else value

    def check_readable(self, column: Column, values: np.ndarray, what: str) -> np.ndarray:
        """The filled cells that gave no value. If they are the majority, the column is not ``what``."""
        unreadable = np.isnan(values) & ~self[column].array.isna()
        problem = f"is not {what or 'a number'}; correct it, or list it under missing"
        if what and np.count_nonzero(unreadable) > np.count_nonzero(np.isfinite(values)):
            self.refuse(column, unreadable, problem)
        if self.strict and unreadable.any():  # Words, or a row of one cell, are a remark.
            has_digits = self[column].astype(str).str.contains(r"\d", na=False) & (self.frame.count(axis=1) > 1)
            self.refuse(column, unreadable & has_digits.to_numpy(), problem)
        return unreadable

    def refuse(self, column: Column, rows: np.ndarray, problem: str) -> None:
        """Raise an error about the first cell of a column where ``rows`` is true, if there is one."""
        if rows.any():
            cell = str(self[column].iloc[rows.argmax()]).removesuffix(".0")
            raise self.error(f"{self.place(rows.argmax())}, column {column.label!r}: {cell[:40]!r} {problem}")

    def missing_error(self, what: str, example: str) -> ScenarioError:
        """An error about a column that was not found."""
        labels = listing(self.columns, 40)
        return self.error(f"found no filled column for {what} among {labels}; name it with columns: {{{example}}}")

    def mixed_error(self, what: str, role: str, groups: dict[Column, list[str]], choice: str = "") -> ScenarioError:
        """An error about columns of a role whose values split the rows. It offers ``choice``, else the first value."""
        found = "; ".join(f"{column} is {listing(sorted(values), 8)}" for column, values in groups.items())
        example = ", ".join(f"{pasted(column)}: {choice or pasted(values[0])}" for column, values in groups.items())
        answers = f"choose with where: {{{example}}}, or keep all rows with columns: {{{role}: null}}"
        return self.error(f"may hold several {what} ({found}); {answers}")

    def place(self, row: int | np.integer) -> str:
        """Where a loaded row is, for a message."""
        return f"{self.rows.noun} {self.frame.index[row]}"

    def use(self, option: str) -> Any:
        """The value of an option, which is thereby known to have an effect."""
        self.idle.discard(option)
        return getattr(self.source, option)

    def drop(self, rows: np.ndarray, reason: str) -> np.ndarray:
        """Count the rows where ``rows`` is true as dropped. Returns the mask of the others."""
        self.dropped += Counter({reason: int(np.count_nonzero(rows))})
        return ~rows

    def summary(self) -> str:
        """The dropped rows in words."""
        return ", ".join(f"{count:,} {reason}" for reason, count in self.dropped.items())

    def warn(self, message: str) -> None:
        """Log a warning that names the file."""
        logger.warning("%s: %s", self.source.path, message)

    def report(self) -> dict[str, int]:
        """Log the roles, the options that did nothing and the dropped rows. Returns the rows' count by reason."""
        roles = {role: listing([own] if isinstance(own, str) else own) for role, own in self.roles.items()}
        taken = "; ".join(f"{role} from {roles[role]}" for role in self.candidates if role in roles)
        logger.info("%s: %s", self.source.path, taken)
        unused = {role for role, labels in self.named.items() if labels} - {*roles, "target", "group", "kind"}
        if idle := sorted(self.idle) + [f"columns.{role}" for role in sorted(unused)]:
            self.warn(f"no effect on this table: {', '.join(idle)}")
        if self.dropped:
            self.warn(f"dropped {self.summary()}")
        return dict(self.dropped)


def _names(cells: pd.Series) -> pd.Categorical:
    codes, distinct = pd.factorize(cells.array)
    merged, names = pd.factorize(np.array([*(tidy_name(cell) or None for cell in distinct.tolist()), None], object))
    return pd.Categorical.from_codes(merged[codes], pd.Index(names, object), validate=False)


def _match_key(text: str) -> str | float:
    """What ``where`` compares: 4, 4.0 and 04 are the same, and case does not matter."""
    value, unit = parse_number(tidy_name(text), None)
    return tidy_name(text).casefold() if unit or np.isnan(value) else value
