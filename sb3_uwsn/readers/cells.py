"""Names, numbers and angles as people and spreadsheets write them."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable

from sb3_uwsn.readers.columns import UNITS

_MISSING_WORDS = ("na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "?", "\u2013", "\u2014")
MISSING = frozenset({"", "NaN", "None", *_MISSING_WORDS, *map(str.upper, _MISSING_WORDS)})

_PLAIN = str.maketrans("\u2212\u2013\u00ba\u2019", "--°'")
_NUMBER = r"([-+]?)(?=[.,]?\d)([1-9]\d{0,2}(?:[%s ']\d{3})+|\d*)(?:[%s](\d*))?(e[-+]?\d+)?\s*([a-z°]*)"
_NUMBERS = {".": re.compile(_NUMBER % (",", ".")), ",": re.compile(_NUMBER % (".", ","))}  # by decimal mark
_PART = r"(\d+(?:\.\d*)?)"
_BREAK = r"[\s°d:'\"\u2032\u201d]"
_DEGREES = re.compile(rf"([-+NSEW]?)\s*{_PART}(?:{_BREAK}+{_PART})?(?:{_BREAK}+{_PART})?{_BREAK}*([NSEW]?)")


def tidy_name(cell: object) -> str:
    """A name without the marks of its way through a spreadsheet: odd spaces, 7.0 for 7, or a grouped MMSI."""
    name = " ".join(unicodedata.normalize("NFC", str(cell)).split())
    if re.fullmatch(r"\d{3}([ .,])\d{3}\1\d{3}", name):
        return re.sub(r"\D", "", name)
    return re.sub(r"^(\d+)\.0$", r"\1", name)


def listing(items: Iterable[object], most: int = 12) -> str:
    """The first few names or columns, quoted, for a message."""
    shown = [repr(str(item)[:40]) for item in items]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def pasted(*items: object) -> str:
    """Names or columns as a setting spells them: in quotes, if YAML would read them as something else."""
    plain = re.compile(r"(?i)(?!(null|true|false|yes|no|on|off)$)[a-z][\w .()-]*|0|[1-9]\d*")
    texts = map(str, items[:40])
    return ", ".join(text if plain.fullmatch(text) else json.dumps(text, ensure_ascii=False) for text in texts)


def readings(cell: str) -> dict[str, tuple[float, str]]:
    """A cell's value and unit under each decimal mark that fits it. ``1,234 m`` has two, and ``1,23`` has one."""
    found = {}
    for mark, pattern in _NUMBERS.items():
        if (match := pattern.fullmatch(_plain(cell).lower())) and (not match[5] or match[5] in UNITS):
            sign, whole, fraction, exponent, unit = match.groups(default="")
            found[mark] = float(sign + re.sub(r"\D", "", whole) + "." + fraction + exponent), unit
    return found


def decimal_mark(cells: list[str]) -> str | None:
    """The decimal mark that these cells prove, if any. Neither 1,234 nor 12.01.2016 proves one."""
    return next((mark for mark in ".," for cell in cells if mark in cell[:-1] and list(readings(cell)) == [mark]), None)


def parse_number(cell: str, decimal: str | None) -> tuple[float, str]:
    """The value of a cell (NaN if it has none) and its unit. With no ``decimal``, 1,234 and 1.234 are fractions."""
    found = readings(cell)
    return found.get(decimal or ("," if "," in cell else ".")) or next(iter(found.values()), (math.nan, ""))


def parse_degrees(cell: str) -> tuple[float, str]:
    """The signed value of a cell such as ``50°46.38'N`` (NaN if it has none) and its hemisphere letter."""
    match = _DEGREES.fullmatch(_plain(cell).replace(",", ".").upper().replace("D", "d"))
    if match is None or max(float(match[3] or 0), float(match[4] or 0)) > 60:
        return math.nan, ""
    prefix, degrees, minutes, seconds, suffix = match.groups(default="0")
    sign = -1 if {prefix, suffix} & {"-", "S", "W"} else 1
    return sign * (float(degrees) + float(minutes) / 60 + float(seconds) / 3600), suffix or prefix.strip("+-")


def _plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell.translate(_PLAIN)).lstrip("'")
