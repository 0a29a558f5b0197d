"""Time columns: dates in any usual spelling, times of day, and plain numbers."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
from dateutil import parser

from sb3_uwsn.readers.cells import readings
from sb3_uwsn.readers.columns import DURATION, Column, squash
from sb3_uwsn.readers.tables import Table

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
DAY = 86400.0

_MAX_DAYS = 40_000
_CLOCK_DIGITS = {"hhmmss": 1, "hhmm": 100}  # the factor to hhmmss
_A_TIME = "a time such as 2024-01-31 13:02:11 (UTC)"
_CLOCK = re.compile(r"(?<![\d:+])(\d\d?:\d\d.*)")
_TIME_OF_DAY = re.compile(
    r"(\d+):([0-5]\d)(?::([0-6]\d(?:[.,]\d+)?))?\s*(?:([AP])\.?M\.?)?\s*(?:Z|UTC|GMT)?\s*(?:([-+])(\d\d?):?(\d\d)?)?"
)
_DAY_AND_MONTH = re.compile(r"(?<![\d./-])(\d\d?)([./-])(\d\d?)\2(?:\d{4}|\d\d)(?![\d./-])")


@dataclass(frozen=True)
class Times:
    """Each row's time in seconds, NaN where it has none. With ``dated`` they count from 1970 in UTC."""

    seconds: np.ndarray
    dated: bool = False
    is_clock: bool = False

    def from_start(self) -> tuple[np.ndarray, datetime | None]:
        """Dated times as seconds since the earliest, and that moment. Other times stay as they are."""
        if not self.dated:
            return self.seconds, None
        first = float(np.nanmin(self.seconds))
        return np.round(self.seconds - first, 6), EPOCH + timedelta(seconds=first)


def read_times(table: Table, intervals_only: bool = False) -> Times | None:
    """The times of a table's rows, from a time column, a date column or both. None if it has neither.

    :param intervals_only: Accept dates whose day and month could be swapped, if that changes no interval.
    """
    column = table.find("time") or table.find("date")
    if column is None:
        return None
    dates = [date for date in table.rivals("date") if date != column]
    counts = _holds_numbers(table[column])
    times = _read_numbers(table, column, bool(dates)) if counts else read_moments(table, column, intervals_only)
    if dates and times.dated and not (times.seconds >= DAY).any():  # Spreadsheets date a bare time to 1900.
        times = Times(times.seconds % DAY, is_clock=True)
    if times.is_clock and dates and (date := table.find("date")):
        days = read_moments(table, date, intervals_only)
        table.check_readable(date, days.seconds, "a date such as 2024-01-31")
        midnights = _seconds(table[date].dt.normalize()) if table[date].dtype.kind == "M" else days.seconds // DAY * DAY
        times = Times(midnights + times.seconds, days.dated)
    elif times.is_clock:
        back = np.diff(times.seconds, prepend=np.nan) < -DAY / 2
        table.refuse(column, back, "may lie past midnight; add a date column")
    elif dates and not times.dated and table[dates[0]].nunique() > 1:
        problem = "is a plain number beside several dates; write it as hh:mm:ss, or set columns: {date: null}"
        table.refuse(column, np.isfinite(times.seconds), problem)
    table.check_readable(column, times.seconds, _A_TIME)
    return times


def read_moments(table: Table, column: Column, intervals_only: bool = False) -> Times:
    """A column of dates, times of day, or both, if it can be read in only one way."""
    possible = list(possible_moments(table, column).values())
    if not possible:
        raise table.error(f"no single order of day and month fits the dates in {column.label!r}; check day_first")
    shift = possible[-1].seconds - possible[0].seconds
    if not (intervals_only and np.fmax.reduce(shift) - np.fmin.reduce(shift) < 1e-3):
        table.refuse(column, np.abs(shift) > 0, "could have the day or the month first; set day_first to true or false")
    return possible[0]


def possible_moments(table: Table, column: Column) -> dict[bool, Times]:
    """A column's times under each value of ``day_first`` that fits it. Times without an offset are UTC."""
    cells = table[column]
    if cells.dtype.kind in "mM":
        dated = cells.dtype.kind == "M"
        seconds = _seconds(cells) if dated else cells.dt.total_seconds().to_numpy(float)
        return dict.fromkeys((True, False), Times(seconds, dated, is_clock=not dated))
    codes, distinct = pd.factorize(cells)
    texts = distinct if distinct.dtype == "str" else distinct.astype(str).str.removesuffix(".0")
    iso = _seconds(pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce", cache=False))
    rest = np.flatnonzero(np.isnan(iso))
    pieces = [_CLOCK.split(text, maxsplit=1) for text in texts[rest].tolist()]
    clocks = np.array([_parse_clock(piece[1]) if piece[1:] else 0.0 for piece in pieces])
    day_codes, days = pd.factorize(np.array([piece[0] for piece in pieces], object))

    def by_row(usual: np.ndarray, others: np.ndarray) -> np.ndarray:
        seconds = np.append(usual, np.nan)
        seconds[rest] = others
        return seconds[codes]

    no_date = (days == "")[day_codes]
    if 2 * no_date.sum() > len(texts):
        seconds = by_row(np.full(len(texts), np.nan), np.where(no_date, clocks, np.nan))
        return dict.fromkeys((True, False), Times(seconds, is_clock=True))
    if len(days) > _MAX_DAYS:
        table.refuse(column, np.isin(codes, rest), f"is not {_A_TIME}")
    midnights = _parse_days(table, days.tolist())
    return {order: Times(by_row(iso, own[day_codes] + clocks), dated=True) for order, own in midnights.items()}


def _holds_numbers(cells: pd.Series) -> bool:
    """Whether a column counts time, rather than spelling it. 20160112 and 20160112130211 are spelt."""
    cells = cells.dropna()
    texts = [str(cell).strip().removesuffix(".0") for cell in cells.iloc[:: max(1, len(cells) // 50)]]
    is_compact = all(re.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?", text) for text in texts)
    return not is_compact and 2 * sum(bool(readings(text)) for text in texts) >= len(texts)


def _read_numbers(table: Table, column: Column, has_date: bool) -> Times:
    """Times from a column of numbers: a count in some unit, Unix time, or the digits of a clock."""
    unit = table.use("time_unit") or next(iter(column.words & _CLOCK_DIGITS.keys()), "")
    factor = DURATION.factor(unit) if unit else column.factor(DURATION)
    seconds = table.numbers(column, DURATION, factor or 1.0)
    known = np.isfinite(seconds)
    has_minutes = any(squash(other) in ("min", "minute", "minutes") for other in table.columns)
    if has_minutes and DURATION.factor(squash(column)) and "time" not in table.named:
        raise table.missing_error("the whole time, which is in parts,", "time: ...")
    if not known.any():
        return Times(seconds)
    if not (unit or factor):
        unit = _unstated_unit(table, column, seconds, has_date)
    if unit in _CLOCK_DIGITS:
        seconds = _clock_seconds(seconds * _CLOCK_DIGITS[unit])
        table.refuse(column, known & np.isnan(seconds), f"is no time of day as {unit}; correct it, or check time_unit")
        return Times(seconds, is_clock=True)
    usual = np.median(seconds[known])
    # Unix time may count milli-, micro- or nanoseconds.
    per_second = 1000.0 ** np.ceil(np.log10(usual / 1e11) / 3) if factor is None and usual > 1e11 else 1.0
    seconds /= per_second
    dated = unit != "d" and bool(3e8 < usual / per_second < 3e9)  # from 1979 to 2065
    return Times(np.where(np.abs(seconds - 2e9) < 8e9, seconds, np.nan) if dated else seconds, dated)


def _unstated_unit(table: Table, column: Column, values: np.ndarray, has_date: bool) -> str:
    """The unit of numbers that state none: seconds, or a clock's digits if nothing else fits. In doubt, a question."""
    known = np.isfinite(values)
    distinct = np.unique(values[known])
    steps = np.diff(distinct)
    usual = distinct[len(distinct) // 2]
    is_day_number = 3e4 < usual < 6e4 or 7e5 < usual < 8e5 or (has_date and distinct[0] > 0 and distinct[-1] < 1)
    if is_day_number and len(steps) and np.median(steps) < 0.05:
        table.refuse(column, known, "looks like a count of days, as in spreadsheets; set time_unit: d or time_unit: s")
    digits = "hhmm" if distinct[-1] < 2400 and not (distinct % 1).any() else "hhmmss"
    clock = _clock_seconds(distinct * _CLOCK_DIGITS[digits])
    is_clock = np.isfinite(clock).all()
    if has_date and is_clock and distinct[-1] > DAY:
        return digits
    # A clock's digits jump where the last two pass 59. Seconds may too, so a count from near 0 needs more evidence.
    is_likely = is_clock and (has_date or clock[0] >= 3600 or (len(steps) > 5 and np.ptp(np.diff(clock)) < 5))
    jumps = is_likely and np.ptp(distinct // 100) and (distinct % 100).any() and (len(steps) < 2 or np.ptp(steps) >= 40)
    if jumps or (has_date and distinct[0] >= 100 and usual < 3e8):
        table.refuse(column, known, f"could be seconds or a time of day; set time_unit: {digits} or time_unit: s")
    return "s"


def _clock_seconds(hhmmss: np.ndarray) -> np.ndarray:
    """Seconds since midnight from numbers such as 91500 for 9:15:00, and NaN from those that no clock shows."""
    hours = np.floor(hhmmss / 10_000)
    minutes = np.floor(hhmmss / 100) - 100 * hours
    seconds = hhmmss - 10_000 * hours - 100 * minutes
    valid = (hours >= 0) & (hhmmss <= 240_000) & (minutes < 60) & (seconds < 60)
    return np.where(valid, hours * 3600 + minutes * 60 + seconds, np.nan)


def _seconds(cells: pd.Series | pd.Index) -> np.ndarray:
    seconds = pd.DatetimeIndex(cells).as_unit("us").asi8 / 1e6
    return np.where(np.abs(seconds) < 1e10, seconds, np.nan)  # Beyond lie NaT, and marks such as -999 read as years.


def _parse_clock(text: str) -> float:
    """Seconds since midnight UTC, from a text such as ``1:02:11 PM +01:00``."""
    match = _TIME_OF_DAY.fullmatch(text.strip().upper())
    if match is None:
        return np.nan
    hours, minutes, seconds, half, sign, zone_hours, zone_minutes = match.groups(default="0")
    hour = int(hours) if half == "0" else int(hours) % 12 + 12 * (half == "P")
    zone = (int(zone_hours) * 60 + int(zone_minutes)) * (-1 if sign == "-" else 1)
    return (hour * 60 + int(minutes) - zone) * 60 + float(seconds.replace(",", "."))


def _parse_days(table: Table, days: list[str]) -> dict[bool, np.ndarray]:
    """The midnights of dates, under each value of ``day_first`` that reads all those which the other does."""
    both = {order: np.array([_parse_day(day, order) for day in days]) for order in (True, False)}
    fitting = {order: own for order, own in both.items() if not (np.isnan(own) > np.isnan(both[not order])).any()}
    marks = {match[2] for match in map(_DAY_AND_MONTH.search, days) if match}
    setting = table.use("day_first") if marks else None
    # Dotted dates have the day first, and so has the Danish Maritime Authority's export.
    is_european = marks == {"."} or any(squash(column) == "typeofmobile" for column in table.columns)
    if setting is None and is_european and len(fitting) > 1:
        setting = True
    return {order: own for order, own in fitting.items() if setting in (None, order)}


def _parse_day(text: str, day_first: bool) -> float:
    """Seconds since 1970 of a whole date. dateutil fills in the parts that are absent, which two defaults expose."""
    match = _DAY_AND_MONTH.search(text)
    # Six bare digits could be in any order.
    if (match and int(match[3 if day_first else 1]) > 12) or re.fullmatch(r"\d{,6}", text.strip()):
        return np.nan
    text = text.lstrip("'").rstrip("T_, ")
    with suppress(ValueError, OverflowError):
        first, second = (
            parser.parse(text, default=default, dayfirst=day_first and match is not None, ignoretz=True)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
        if first == second:
            return first.replace(tzinfo=UTC).timestamp()
    return np.nan
