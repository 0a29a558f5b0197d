"""Numbers and angles as people and spreadsheets write them."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable
from itertools import islice

from sb3_uwsn.readers.columns import UNITS

_MISSING_WORDS = ("na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "?", "–", "—")  # noqa: RUF001
MISSING = frozenset({"", "NaN", "None", *_MISSING_WORDS, *map(str.upper, _MISSING_WORDS)})

_PLAIN = str.maketrans("\u2212\u2013\u00ba", "--°")
_NUMBER = re.compile(r"([-+]?[\d.,]+(?:e[-+]?\d+)?)\s*([a-z°]*)")
_GROUP_SPACE = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*")
_LONG_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_FRACTION = re.compile(r"[-+]?[\d.,]*\d([.,])\d+")
_PART = r"(\d+(?:\.\d*)?)"
_BREAK = r"[\s°d:'\"\u2032\u2019\u201d]"
_DEGREES = re.compile(rf"([-+NSEW]?)\s*{_PART}(?:{_BREAK}+{_PART})?(?:{_BREAK}+{_PART})?{_BREAK}*([NSEW]?)")


def tidy_name(cell: str) -> str:
    """A name without the marks of its way through a spreadsheet: odd spaces, 7.0 for 7, or a grouped MMSI."""
    name = " ".join(unicodedata.normalize("NFC", cell).split())
    if re.fullmatch(r"\d{3}([ .,])\d{3}\1\d{3}", name):
        return re.sub(r"\D", "", name)
    return re.sub(r"^(\d+)\.0$", r"\1", name)


def is_word(cell: str) -> bool:
    """Whether a cell could be a column's name: it starts with no digit and marks no missing value."""
    return cell not in MISSING and re.match(r"[\W_]*[^\W\d_]", cell) is not None


def is_numeric(cell: str) -> bool:
    """Whether a cell starts as a number, a date or a time does."""
    return re.match(r"[-+]?[.,]?\d", cell) is not None


def listing(texts: Iterable[str], most: int = 12) -> str:
    """The first few texts, quoted, for a message."""
    shown = [repr(text[:40]) for text in islice(texts, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def pasted(text: str) -> str:
    """A text as it is written in a setting: in quotes, if YAML would read it as something else."""
    is_plain = re.fullmatch(r"(?i)(?!(null|true|false|yes|no|on|off)$)[a-z][\w .()-]*|0|[1-9]\d*", text)
    return text if is_plain else json.dumps(text, ensure_ascii=False)


def could_be_thousands(cell: str) -> bool:
    """Whether a cell reads as a whole number with marks between its thousands, such as 1,234 or 1.234."""
    return _GROUPED.fullmatch(cell) is not None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that these cells prove, if any. Neither 1,234 nor 12.01.2016 proves one."""
    found = None
    for cell in cells:
        if (match := _FRACTION.fullmatch(cell)) and cell.count(match[1]) == 1 and not could_be_thousands(cell):
            found = match[1]
            if found == ".":
                break
    return found


def _plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell.translate(_PLAIN)).lstrip("'")


def parse_number(cell: str, decimal: str | None) -> tuple[float, str]:
    """The value of a cell (NaN if it has none) and the unit that follows it.

    :param cell: Such as ``1 234,5 m``.
    :param decimal: The file's decimal mark. With None, 1,234 and 1.234 are both fractions.
    """
    match = _NUMBER.fullmatch(_GROUP_SPACE.sub("", _plain(cell).lower()))
    if match is None or (match[2] and match[2] not in UNITS):
        return math.nan, ""
    digits = match[1]
    marks = re.findall("[.,]", digits)
    if len(marks) > 1 and not _LONG_GROUPED.fullmatch(digits):
        return math.nan, ""
    if len(marks) > 1 or (could_be_thousands(digits) and decimal not in (None, marks[0])):
        digits = digits.replace(marks[0], "")
    try:
        return float(digits.replace(",", ".")), match[2]
    except ValueError:
        return math.nan, ""


def parse_degrees(cell: str) -> tuple[float, str]:
    """The signed value of a cell such as ``50°46.38'N`` (NaN if it has none) and its hemisphere letter."""
    match = _DEGREES.fullmatch(_plain(cell).replace(",", ".").upper().replace("D", "d"))
    if match is None:
        return math.nan, ""
    prefix, *parts, suffix = match.groups(default="0")
    degrees, minutes, seconds = map(float, parts)
    if max(minutes, seconds) > 60:
        return math.nan, ""
    sign = -1 if {prefix, suffix} & {"-", "S", "W"} else 1
    return sign * (degrees + minutes / 60 + seconds / 3600), suffix or prefix.strip("+-")
