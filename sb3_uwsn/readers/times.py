"""Time columns: dates in any usual spelling, times of day, and plain numbers."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
from dateutil import parser

from sb3_uwsn.readers.cells import parse_number
from sb3_uwsn.readers.columns import SECONDS, Column, squash
from sb3_uwsn.readers.tables import Table

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

DAY = 86400.0
_SAMPLE = 50
_MAX_DAYS = 40_000
_CLOCK_DIGITS = {"hhmmss": 1, "hhmm": 100}  # the factor to hhmmss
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

    :param unit: The ``time_unit`` setting.
    :param intervals_only: Accept dates whose day and month could be swapped, if that changes no interval.
    """
    column = table.find("time") or table.find("date")
    if column is None:
        return None
    dates = [date for date in table.rivals("date") if date != column]
    if _holds_numbers(table, column):
        table.idle.discard("time_unit")
        times, is_clock = _from_numbers(table, column, unit, has_date=bool(dates))
    else:
        times = read_moments(table, column, table.source.day_first, intervals_only=intervals_only)
        is_clock = not times.dated
        if dates and times.dated and not (times.seconds >= DAY).any():  # Spreadsheets date a bare time to 1900.
            times = Times(times.seconds % DAY, dated=False)
            is_clock = True
    if is_clock and dates and (date := table.find("date")):
        days = read_moments(table, date, table.source.day_first, intervals_only=intervals_only)
        table.check_readable(date, days.seconds, "a date such as 2024-01-31")
        is_zoned = isinstance(table.cells(date).dtype, pd.DatetimeTZDtype)
        midnights = _seconds(table.cells(date).dt.normalize()) if is_zoned else days.seconds // DAY * DAY
        times = Times(midnights + times.seconds, days.dated)
    elif is_clock and (back := np.diff(times.seconds, prepend=np.nan) < -DAY / 2).any():
        raise table.cell_error(column, back, "may lie past midnight; add a date column")
    elif dates and not times.dated and table.cells(dates[0]).nunique() > 1:
        raise table.error(
            f"{column.label!r} holds plain numbers beside several dates in {dates[0].label!r};"
            " write it as hh:mm:ss, or set columns: {date: null} if it counts on through the days"
        )
    table.check_readable(column, times.seconds, _A_TIME)
    return times


def read_moments(table: Table, column: Column, day_first: bool | None, *, intervals_only: bool = False) -> Times:
    """A column of dates, times of day, or both. Times without an offset are UTC."""
    cells = table.cells(column)
    if cells.dtype.kind in "mM":
        dated = cells.dtype.kind == "M"
        return Times(_seconds(cells) if dated else cells.dt.total_seconds().to_numpy(float), dated)
    if cells.dtype != "str":
        cells = cells.astype(str).str.removesuffix(".0")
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


def _from_numbers(table: Table, column: Column, unit: str | None, has_date: bool) -> tuple[Times, bool]:
    """Times from a column of numbers, and whether those are the digits of a clock."""
    digits = unit or next((word for word in column.words if word in _CLOCK_DIGITS), "")
    factor = SECONDS.get(unit) if unit else column.factor(SECONDS)
    values = table.numbers(column, SECONDS, factor or 1.0)
    known = np.isfinite(values)
    labels = {squash(other.label) for other in table.columns}
    if "time" not in table.named and squash(column.label) in SECONDS and labels & {"min", "minute", "minutes"}:
        raise table.missing_error("the whole time, which is in parts,", "time: ...")
    if not (digits or factor) and known.any():
        digits = _check_plain_numbers(table, column, values, has_date)
    if digits in _CLOCK_DIGITS:
        seconds = _clock_seconds(values * _CLOCK_DIGITS[digits])
        if (wrong := known & np.isnan(seconds)).any():
            raise table.cell_error(column, wrong, f"is no time of day as {digits}; correct it, or check time_unit")
        return Times(seconds, dated=False), True
    seconds = values * (factor or 1.0)
    usual = np.median(seconds[known]) if known.any() else 0.0
    if factor is None and usual > 1e11:  # Unix time in milli-, micro- or nanoseconds
        per_second = 1000.0 ** np.ceil(np.log10(usual / 1e11) / 3)
        seconds /= per_second
        usual /= per_second
    dated = unit != "d" and bool(3e8 < usual < 3e9)  # as Unix time, from 1979 to 2065
    return Times(np.where(np.abs(seconds - 2e9) < 8e9, seconds, np.nan) if dated else seconds, dated), False


def _check_plain_numbers(table: Table, column: Column, values: np.ndarray, has_date: bool) -> str:
    """The unit of numbers that state none: seconds, or a clock's digits if nothing else fits. In doubt, a question."""
    known = np.isfinite(values)
    distinct = np.unique(values[known])
    steps = np.diff(distinct)
    usual = np.median(distinct)
    is_day_number = 3e4 < usual < 6e4 or 7e5 < usual < 8e5 or (has_date and distinct[0] > 0 and distinct[-1] < 1)
    if len(steps) and np.median(steps) < 0.05 and is_day_number:
        problem = "looks like a spreadsheet's or MATLAB's count of days; set time_unit: d or time_unit: s"
        raise table.cell_error(column, known, problem)
    digits = "hhmm" if distinct[-1] < 2400 and not (distinct % 1).any() else "hhmmss"
    clock = _clock_seconds(distinct * _CLOCK_DIGITS[digits])
    is_clock = np.isfinite(clock).all()
    if has_date and is_clock and distinct[-1] > DAY:
        return digits
    # A clock's digits jump where the last two pass 59. Seconds may too, so a count from near 0 needs more evidence.
    jumps = np.ptp(distinct // 100) > 0 and (distinct % 100).any() and (len(steps) == 1 or np.ptp(steps) >= 40)
    is_likely = is_clock and (has_date or clock[0] >= 3600 or (len(steps) > 5 and np.ptp(np.diff(clock)) < 5))
    if (has_date and distinct[0] >= 100 and usual < 3e8) or (jumps and is_likely):
        problem = f"could be seconds or a time of day; set time_unit: {digits} or time_unit: s"
        raise table.cell_error(column, known, problem)
    return "s"


def _clock_seconds(hhmmss: np.ndarray) -> np.ndarray:
    """Seconds since midnight from numbers such as 91500 for 9:15:00, and NaN from those that no clock shows."""
    hours, rest = np.divmod(hhmmss, 10_000)
    minutes, seconds = np.divmod(rest, 100)
    valid = (hours >= 0) & (hhmmss <= 240_000) & (minutes < 60) & (seconds < 60)
    return np.where(valid, hours * 3600 + minutes * 60 + seconds, np.nan)


def _parse_iso(texts: pd.Series) -> np.ndarray:
    return _seconds(pd.to_datetime(pd.Index(texts), format="ISO8601", utc=True, errors="coerce", cache=False))


def _seconds(cells: pd.Series | pd.Index) -> np.ndarray:
    moments = pd.DatetimeIndex(cells)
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
    # Six bare digits could be in any order.
    if (match and int(match[3 if day_first else 1]) > 12) or re.fullmatch(r"\d{,6}", text.strip()):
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
    if matches:
        table.idle.discard("day_first")
    if setting is not None:
        return [setting]
    if day_first or month_first or not matches:
        return [bool(day_first)]
    # Dotted dates have the day first, and so has the Danish Maritime Authority's export.
    is_danish = any(other.label.lower() == "type of mobile" for other in table.columns)
    return [True] if matches[0][2] == "." or is_danish else [True, False]
