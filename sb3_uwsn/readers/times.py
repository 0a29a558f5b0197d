"""Time columns: dates in any usual spelling, times of day, and plain numbers."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
from dateutil import parser

from sb3_uwsn.readers.cells import parse_number
from sb3_uwsn.readers.columns import SECONDS, Column
from sb3_uwsn.readers.tables import Table

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_DAY = 86400.0
_SAMPLE = 50
_MAX_DAYS = 40_000
_A_TIME = "a time such as 2024-01-31 13:02:11 (UTC)"
_CLOCK = re.compile(r"(?<![\d:+])(\d\d?:\d\d)")
_TIME_OF_DAY = re.compile(
    r"(\d+):([0-5]\d)(?::([0-6]\d(?:[.,]\d+)?))?\s*(?:([AP])\.?M\.?)?\s*(?:Z|UTC|GMT)?\s*(?:([-+])(\d\d?):?(\d\d)?)?"
)
_DAY_AND_MONTH = re.compile(r"(?<![\d./-])(\d\d?)([./-])(\d\d?)\2(?:\d{4}|\d\d)(?![\d./-])")


@dataclass(frozen=True)
class Times:
    """Each row's time in seconds, NaN where it has none. With ``dated`` they count from 1970 in UTC."""

    seconds: np.ndarray
    dated: bool

    def from_start(self) -> tuple[np.ndarray, datetime | None]:
        """Dated times as seconds since the earliest, and that moment. Other times stay as they are."""
        if not self.dated:
            return self.seconds, None
        first = float(np.nanmin(self.seconds))
        return np.round(self.seconds - first, 6), EPOCH + timedelta(seconds=first)


def read_times(table: Table, unit: str | None, *, intervals_only: bool = False) -> Times | None:
    """The times of a table's rows, from a time column, a date column or both. None if it has neither.

    :param table: A loaded table.
    :param unit: The ``time_unit`` setting.
    :param intervals_only: Accept dates whose day and month could be swapped, if that changes no interval.
    """
    time, date = table.find("time"), table.find("date")
    column = time or date
    if column is None:
        return None
    if _holds_numbers(table, column):
        times = _from_numbers(table, column, unit)
        if time and date and not times.dated:
            if not (unit or time.factor(SECONDS)) and np.nanmin(times.seconds) >= 100:
                problem = "could be seconds or a time of day; set time_unit, or write it as hh:mm:ss"
                raise table.cell_error(time, np.isfinite(times.seconds), problem)
            if len(table.names(date)[1]) > 1:
                raise table.error(
                    f"{time.label!r} holds plain numbers beside several dates in {date.label!r};"
                    " write it as hh:mm:ss, or set columns: {date: null} if it counts on through the days"
                )
    else:
        times = read_moments(table, column, table.source.day_first, intervals_only=intervals_only)
        if time and date and not times.dated:
            days = read_moments(table, date, table.source.day_first, intervals_only=intervals_only)
            times = Times(days.seconds // _DAY * _DAY + times.seconds, dated=days.dated)
        elif not times.dated and (back := np.diff(times.seconds, prepend=np.nan) < -_DAY / 2).any():
            raise table.cell_error(column, back, "may lie past midnight; add a date column")
    table.check_readable(column, times.seconds, _A_TIME)
    return times


def read_moments(table: Table, column: Column, day_first: bool | None, *, intervals_only: bool = False) -> Times:
    """A column of dates, times of day, or both. Times without an offset are UTC."""
    cells = table.cells(column)
    if cells.dtype.kind == "M":
        return Times(_seconds(pd.DatetimeIndex(cells)), dated=True)
    if cells.dtype != "str":
        cells = cells.map(lambda cell: str(cell).removesuffix(".0"), na_action="ignore")
    is_iso = np.isfinite(_parse_iso(cells.iloc[:_SAMPLE])).any()
    iso = _parse_iso(cells) if is_iso else np.full(len(cells), np.nan)
    rest = np.isnan(iso) & cells.notna().to_numpy()
    if not rest.any():
        return Times(iso, dated=True)
    codes, texts = pd.factorize(cells[rest])
    pieces = [_CLOCK.split(text, maxsplit=1) for text in texts.tolist()]
    # Dates and clocks repeat far more often than whole cells do, so each distinct one is parsed once.
    day_codes, days = pd.factorize(np.array([piece[0] for piece in pieces], object))
    clock_codes, clocks = pd.factorize(np.array(["".join(piece[1:]) or "0:00" for piece in pieces], object))
    time_of_day = np.array([_parse_clock(clock) for clock in clocks])[clock_codes]
    no_date = (days == "")[day_codes]
    if 2 * no_date[codes].sum() > cells.count():
        seconds = np.full(len(cells), np.nan)
        seconds[rest] = np.where(no_date, time_of_day, np.nan)[codes]
        return Times(seconds, dated=False)
    if len(days) > _MAX_DAYS:
        raise table.cell_error(column, rest, f"is not {_A_TIME}")
    readings = []
    for order in _day_orders(table, column, days.tolist(), day_first):
        readings.append(iso.copy())
        readings[-1][rest] = (np.array([_parse_day(day, order) for day in days])[day_codes] + time_of_day)[codes]
    shift = readings[-1] - readings[0]
    shift = shift[np.isfinite(shift)]
    if shift.any() and not (intervals_only and np.ptp(shift) < 1e-3):
        swapped = np.abs(readings[-1] - readings[0]) > 0
        raise table.cell_error(column, swapped, "could have the day or the month first; set day_first to true or false")
    return Times(readings[0], dated=True)


def _holds_numbers(table: Table, column: Column) -> bool:
    """Whether a column counts time, rather than spelling it. 20160112 and 20160112130211 are spelt."""
    cells = table.cells(column).dropna()
    texts = [str(cell).strip().removesuffix(".0") for cell in cells.iloc[:: max(1, len(cells) // _SAMPLE)]]
    if all(re.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?", text) for text in texts):
        return False
    return 2 * sum(np.isfinite(parse_number(text, None)[0]) for text in texts) >= len(texts)


def _from_numbers(table: Table, column: Column, unit: str | None) -> Times:
    stated = column.factor(SECONDS)
    seconds = table.numbers(column, SECONDS)
    usual = np.nanmedian(seconds)
    if unit:
        seconds = seconds / (stated or 1.0) * SECONDS[unit]
    elif stated is None and usual > 1e11:  # Unix time in milli-, micro- or nanoseconds
        seconds = seconds / 1000.0 ** np.ceil(np.log10(usual / 1e11) / 3)
    elif stated is None and (3e4 < usual < 6e4 or 7e5 < usual < 8e5):
        steps = np.diff(np.unique(seconds[np.isfinite(seconds)]))
        if len(steps) and np.median(steps) < 0.05:
            problem = "looks like a spreadsheet's or MATLAB's count of days; set time_unit to d or s"
            raise table.cell_error(column, np.isfinite(seconds), problem)
    dated = unit != "d" and bool(3e8 < np.nanmedian(seconds) < 3e9)  # as Unix time, from 1979 to 2065
    return Times(np.where(np.abs(seconds - 2e9) < 8e9, seconds, np.nan) if dated else seconds, dated)


def _parse_iso(texts: pd.Series) -> np.ndarray:
    return _seconds(pd.to_datetime(pd.Index(texts), format="ISO8601", utc=True, errors="coerce", cache=False))


def _seconds(moments: pd.DatetimeIndex) -> np.ndarray:
    return np.where(moments.isna(), np.nan, moments.as_unit("us").asi8 / 1e6)


def _parse_clock(text: str) -> float:
    """Seconds since midnight UTC, from a text such as ``1:02:11 PM +01:00``."""
    match = _TIME_OF_DAY.fullmatch(text.strip().upper())
    if match is None:
        return np.nan
    hours, minutes, seconds, half, sign, zone_hours, zone_minutes = match.groups(default="0")
    hour = int(hours) if half == "0" else int(hours) % 12 + 12 * (half == "P")
    zone = (int(zone_hours) * 60 + int(zone_minutes)) * (-1 if sign == "-" else 1)
    return (hour * 60 + int(minutes) - zone) * 60 + float(seconds.replace(",", "."))


def _parse_day(text: str, day_first: bool) -> float:
    """Seconds since 1970 of a whole date. dateutil fills in the parts that are absent, which two defaults expose."""
    match = _DAY_AND_MONTH.search(text)
    if match and int(match[3 if day_first else 1]) > 12:
        return np.nan
    with suppress(ValueError, OverflowError):
        first, second = (
            parser.parse(text.strip("'T_, "), default=default, dayfirst=day_first and match is not None, ignoretz=True)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
        if first == second:
            return first.replace(tzinfo=UTC).timestamp()
    return np.nan


def _day_orders(table: Table, column: Column, days: list[str], setting: bool | None) -> list[bool]:
    """The values of ``day_first`` that fit the dates."""
    matches = [match for day in days if (match := _DAY_AND_MONTH.search(day))]
    day_first = next((match[0] for match in matches if int(match[1]) > 12 >= int(match[3])), None)
    month_first = next((match[0] for match in matches if int(match[3]) > 12 >= int(match[1])), None)
    if (day_first and month_first) or (month_first and setting) or (day_first and setting is False):
        dates = " and ".join(repr(day) for day in (day_first, month_first) if day)
        raise table.error(
            f"column {column.label!r} has {dates}, so no single order of day and month fits; check day_first"
        )
    if setting is not None:
        return [setting]
    if day_first or month_first or not matches:
        return [bool(day_first)]
    # Dotted dates have the day first, and so has the Danish Maritime Authority's export.
    is_danish = any(other.label.lower() == "type of mobile" for other in table.columns)
    return [True] if matches[0][2] == "." or is_danish else [True, False]
