"""The usual names and units of columns."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache


def _spellings(*units: tuple[str, float]) -> dict[str, float]:
    return {word: factor for words, factor in units for word in words.split()}


METRES = _spellings(
    ("m meter meters metre metres", 1.0),
    ("km kilometers kilometres", 1000.0),
    ("cm", 0.01),
    ("ft feet foot", 0.3048),
    ("yd yds yards", 0.9144),
    ("fm fath fathom fathoms", 1.8288),
    ("nm nmi", 1852.0),
)
SECONDS = _spellings(
    ("ns nanoseconds", 1e-9),
    ("us microseconds", 1e-6),
    ("ms msec millis milliseconds", 1e-3),
    ("s sec secs second seconds", 1.0),
    ("min mins minute minutes", 60.0),
    ("h hr hrs hour hours", 3600.0),
    ("d day days", 86400.0),
)
RADIANS = _spellings(
    ("deg degs degree degrees °", math.pi / 180),
    ("rad rads radian radians", 1.0),
    ("mil mils", math.pi / 3200),  # NATO's, of which 6,400 make a turn
    ("gon gons gradians", math.pi / 200),
)
UNITS = {*METRES, *SECONDS, *RADIANS, "utc", "gmt", "db", "dd", "decimal", "dec", "wgs", "true", "hhmmss", "hhmm"}

VAGUE_NAMES = ("id", "name", "label")
"""Headers that do not say what they name."""
ROW_NAMES = "row.names"
"""The name of the column that R writes without one."""


@lru_cache(maxsize=16384)
def split_words(text: str) -> tuple[str, ...]:
    """The lower-case words and numbers of a header: ``"GPSDeployLat_2"`` gives gps, deploy, lat and 2."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})", " ", text)
    return tuple(re.findall(r"[^\W\d_]+|\d+|°", spaced.lower()))


def squash(text: str) -> str:
    """A name without case, spaces and punctuation."""
    return "".join(split_words(text))


@dataclass(frozen=True, order=True)
class Column:
    """A column of a table: its place, its header, and its cell in the units row if there is one."""

    index: int
    label: str
    unit_cell: str = ""

    @property
    def words(self) -> tuple[str, ...]:
        """The words of the header and of the unit."""
        return split_words(f"{self.label} {self.unit_cell}")

    def factor(self, units: dict[str, float]) -> float | None:
        """The factor to SI of the unit that the column states, if it is one of ``units``."""
        return next((units[word] for word in self.words if word in units), None)


def _word(words: str) -> str:
    """The pattern of any name that has one of these words."""
    return rf"(.*\s)?({words})(\s.*)?"


class Role:
    """The names of the column that holds one quantity.

    :param tiers: Patterns of whole names, between spaces, the plainest first. Columns that fit the same one are rivals.
    :param unless: The pattern of words that rule a column out, as those for a quantity's error always do.
    """

    def __init__(self, tiers: str, unless: str = "err") -> None:
        self._tiers = [re.compile(tier) for tier in tiers.split()]
        statistics = "err|error|sigma|std|stdev|sd|var|variance|accuracy|uncertainty|rate|quality|conf|confidence"
        self._unless = re.compile(_word(f"{statistics}|{unless}"))

    def rank(self, label: str) -> int | None:
        """The first tier that a header fits, or None."""
        names = _readings(label[:200])
        if self._unless.fullmatch(names[0]):
            return None
        return next((rank for rank, tier in enumerate(self._tiers) if any(map(tier.fullmatch, names))), None)


@lru_cache(maxsize=16384)
def _readings(label: str) -> tuple[str, ...]:
    """A header as words, as one word, and without its unit and its remark in brackets."""
    words = split_words(re.split(r"[(\[]", label)[0])
    bare = "".join(words[:1] + tuple(word for word in words[1:] if word not in UNITS))
    return tuple(dict.fromkeys((" ".join(split_words(label)), squash(label), bare)))


LATITUDE = "lat|latitude|latdd"
LONGITUDE = "lon|long|lng|longitude|londd|longdd"
ANGLE_PARTS = {"minutes": "min|minutes", "seconds": "sec|seconds", "side": "dir|direction|hem|hemisphere|ns|ew"}

# "lat_min" is a part of a latitude, but "lat (deg min)" is a whole one. "long_name" is none.
_PART = f"^(?!.*(deg|°))(.* )?({'|'.join(ANGLE_PARTS.values())}|name)"
_ID = "(id|name|no|number|code)?"
_SENSOR = "sensor|receiver|recorder|hydrophone|sonobuoy|buoy|mooring"
_TARGET = "vessel|ship|boat|target|animal|individual|whale|tag|vehicle|platform"
_METRE_ROLES = {
    "x": Role(f"x|east|eastings?|utmx|utme|xutm|posx|xpos|positionx|localx|xcoord|pointx e {_word('easting')}"),
    "y": Role(f"y|north|northings?|utmy|utmn|yutm|posy|ypos|positiony|localy|ycoord|pointy n {_word('northing')}"),
}
_TIME_ROLES = {
    "time": Role(
        "basedatetime (datetime|timestamp)utc timeutc|utctime|utc datetime timestamp time t epoch|unixtime"
        f" seconds|secs|elapsed {_word('(msg|gps|fix|pos|local|date)?time|timestamp')}",
        unless="zone|eta|step|delta|duration|delay|travel|diff|^utc milliseconds",
    ),
    "date": Role(f"dateutc|utcdate date {_word('date')}"),
}


def _moment(event: str) -> str:
    return f"({event})(datetime|timestamp) ({event})date ({event})(time)?"


def _node_angle(angle: str) -> Role:
    """Any latitude may be the node's, though one that was only planned, or taken at recovery, gives way to others."""
    not_second_best = "(?!.*(recover|retriev|plan|intend|nominal|stn|dm))"
    return Role(f"{not_second_best}({_word(angle)}|(deploy|deployment|actual)({angle})) {_word(angle)}", unless=_PART)


def _target_angle(angle: str) -> Role:
    return Role(f"({_TARGET}|deploy|actual)?({angle}) {_word(angle)}", unless=_PART)


LAYOUT_ROLES = {
    "name": Role(
        f"node{_ID} station{_ID} name id {' '.join(kind + _ID for kind in _SENSOR.split('|'))} label"
        f" ({_SENSOR})ref(erence)?id channel rownames"
    ),
    "lat": _node_angle(LATITUDE),
    "lon": _node_angle(LONGITUDE),
    **_METRE_ROLES,
    "depth": Role(
        "(instrument|receiver|sensor|node|hydrophone)depth depth z|down deploydepth (bottom|water)depth"
        f" elevation|altitude {_word('depth')}"
    ),
    "deployed": Role(
        f"{_moment('deploy|deployment')} (date)?deployed {_moment('start')} st datetime|timestamp date time"
    ),
    "recovered": Role(f"{_moment('recovery?|retrieval')} (date)?(recovered|retrieved) {_moment('end|stop')}"),
    # Different values in such a column stand for different deployments.
    "group": Role(
        "(deploy|deployment)?year|season|campaign|cruise|deployment(id|no|number)?|site(id|name)?"
        "|array(id|name)?|(otn|glatos)array|project(code)?|glatosproject"
    ),
    "kind": Role("(station|device|instrument)?(type|kind)"),
}
TRACK_ROLES = {
    "name": Role(
        f"mmsi|ssvid track(id)? ({_TARGET})id|individuallocalidentifier ({_TARGET})(name)? name id imo {_word('mmsi')}"
    ),
    **_TIME_ROLES,
    "lat": _target_angle(LATITUDE),
    "lon": _target_angle(LONGITUDE),
    **_METRE_ROLES,
    "depth": Role("(target|vehicle)?depth z|down"),
}
BEARING_ROLES = {
    **_TIME_ROLES,
    "event": Role("event(id)? call(id)? step|frame|ping"),
    "node": Role(f"node{_ID} station{_ID} name|({_SENSOR}){_ID} id|label|channel{_ID}"),
    "bearing": Role(
        f"{_word('bearings?|azimuth?|az|doa|aoa|brg')} angle|direction",
        unless="rel|relative|back|offset|bias|correction|residual|diff|ambiguity|sun|solar|wind",
    ),
    "level": Role(f"level|receivedlevel|rl|spl {_word('levels?|rl|spl|rms')}", unless="noise|source|battery|water"),
    "target": Role(
        f"({_TARGET}|indiv|individu|bird|bat|fish|collar|transmitter|track){_ID}|mmsi|trackedgroup|commonname"
        f" {_word('species')} id|name|label"
    ),
}
NODE_STATE = Role(_word(f"{LATITUDE}|{LONGITUDE}|easting|northing|heading|hdg") + r" (utm|gps|node|sensor)?[xy]\d*")
"""The columns of a log that may say where a node was, or which way it faced."""
