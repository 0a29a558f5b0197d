"""What the readers know of columns, as data: their usual names, their units, and the values that they can hold."""

import math
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache


@dataclass(frozen=True)
class Quantity:
    """What a column of numbers measures."""

    units: dict[str, float]
    """The factor to SI of each unit. A key lists its spellings."""
    noun: str = ""
    """What most of the column's cells must be. If empty, any number of them may be unreadable."""
    limit: float = math.inf
    """No value is larger, in SI units. A quantity with a limit also has marks for no value, such as -9999."""
    excess: str = ""
    """What to say of a value beyond the limit."""

    def factor(self, *words: str) -> float | None:
        """The factor to SI of the first of these words that is one of the units."""
        return next((factor for word in words for key, factor in self.units.items() if word in key.split()), None)


_LENGTHS = {
    "m meter meters metre metres": 1.0,
    "km kilometers kilometres": 1000.0,
    "cm": 0.01,
    "ft feet foot": 0.3048,
    "yd yds yards": 0.9144,
    "fm fath fathom fathoms": 1.8288,
    "nm nmi": 1852.0,
}
_DURATIONS = {
    "ns nanoseconds": 1e-9,
    "us microseconds": 1e-6,
    "ms msec millis milliseconds": 1e-3,
    "s sec secs second seconds": 1.0,
    "min mins minute minutes": 60.0,
    "h hr hrs hour hours": 3600.0,
    "d day days": 86400.0,
}
_ANGLES = {
    "deg degs degree degrees °": math.pi / 180,
    "rad rads radian radians": 1.0,
    "mrad mrads milliradian milliradians": 1e-3,
    "cdeg centideg centidegrees": math.pi / 18_000,
    "arcmin arcmins arcminutes": math.pi / 10_800,
    "mil mils": math.pi / 3200,  # NATO's, of which 6,400 make a turn
    "gon gons gradians": math.pi / 200,
}
NUMBER = Quantity({})
LENGTH = Quantity(_LENGTHS, "a number")
DURATION = Quantity(_DURATIONS)
DEPTH = Quantity(_LENGTHS, "", 11_000, "is not a depth in the sea")
DEGREES = Quantity({}, "an angle")
LEVEL = Quantity({}, "a number", 400, "is no level in dB; columns: {level: null} ignores the levels")
BEARING = Quantity(_ANGLES, "a number", math.radians(900), "is too large for a bearing; check unit and columns")
UNITS = set(" ".join([*_LENGTHS, *_DURATIONS, *_ANGLES, "utc gmt db dd decimal dec wgs true hhmmss hhmm"]).split())

ROW_NAMES = "row.names"
"""The name of the column that R writes without one."""


@lru_cache(maxsize=16384)
def split_words(text: str) -> tuple[str, ...]:
    """The lower-case words and numbers of a header: ``"GPSDeployLat_2"`` gives gps, deploy, lat and 2."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})", " ", text)
    return tuple(re.findall(r"[^\W\d_]+|\d+|°", spaced.lower()))


def squash(text: object) -> str:
    """A name without case, spaces and punctuation."""
    return "".join(split_words(str(text)))


@dataclass(frozen=True)
class Column:
    """A column of a table: its place, its header, and its cell in the units row if there is one."""

    index: int
    label: str
    unit_cell: str = ""

    def __str__(self) -> str:
        return self.label

    @property
    def words(self) -> set[str]:
        """The words of the header and of the unit."""
        return set(split_words(f"{self.label} {self.unit_cell}"))

    def factor(self, quantity: Quantity) -> float | None:
        """The factor to SI of the unit that the column states, if it is one of a quantity's."""
        return quantity.factor(*split_words(f"{self.label} {self.unit_cell}"))


class Role:
    """The names of the column that holds one thing.

    :param tiers: Patterns of whole names, between spaces, the plainest first. Columns that fit the same one are rivals.
    :param unless: The pattern of words that rule a column out, as those for a quantity's error always do.
    """

    def __init__(self, tiers: str, unless: str = "err") -> None:
        self._given = tiers, unless

    @cached_property
    def _patterns(self) -> tuple[re.Pattern[str], re.Pattern[str]]:
        """Compiled on first use, since a simulation reads no table."""
        tiers, unless = self._given
        statistics = "err|error|sigma|std|stdev|sd|var|variance|accuracy|uncertainty|rate|quality|conf|confidence"
        ranked = "|".join(f"(?P<_{rank}>{tier})" for rank, tier in enumerate(tiers.split()))
        return re.compile(ranked), re.compile(_word(f"{statistics}|{unless}"))

    def rank(self, label: str) -> int | None:
        """The first tier that a header fits, or None."""
        tiers, unless = self._patterns
        names = _spellings(label[:200])
        ranks = [int(str(match.lastgroup)[1:]) for match in map(tiers.fullmatch, names) if match]
        return min(ranks) if ranks and not unless.fullmatch(names[0]) else None


@lru_cache(maxsize=16384)
def _spellings(label: str) -> tuple[str, ...]:
    """A header as words, as one word, and without its unit and its remark in brackets."""
    words = split_words(re.split(r"[(\[]", label)[0])
    bare = "".join(words[:1] + tuple(word for word in words[1:] if word not in UNITS))
    return tuple(dict.fromkeys((" ".join(split_words(label)), squash(label), bare)))


def _word(words: str) -> str:
    """The pattern of any name that has one of these words."""
    return rf"(.*\s)?({words})(\s.*)?"


def _moment(event: str) -> str:
    return f"({event})(datetime|timestamp) ({event})date ({event})(time)?"


def _positions(plainest: str) -> dict[str, Role]:
    """The roles of coordinates. ``plainest`` is the first tier of an angle, with ANGLE for the angle's words."""
    roles = {}
    for role, angle, sides in (("lat", _LATITUDE, "ns"), ("lon", _LONGITUDE, "ew")):
        parts = {"min": "min|minutes", "sec": "sec|seconds", "side": f"dir|direction|hem|hemisphere|{sides}"}
        # "lat_min" is a part of a latitude, but "lat (deg min)" is a whole one. "long_name" is none.
        is_part = f"^(?!.*(deg|°))(.* )?({'|'.join(parts.values())}|name)"
        roles[role] = Role(f"{plainest.replace('ANGLE', angle)} {_word(angle)}", unless=is_part)
        for part, words in parts.items():
            alone = sides if part == "side" else ""
            roles[f"{role}_{part}"] = Role(f"(?={_word(angle)}$){_word(words)} {alone}", unless="deg|degrees|°")
    return roles | {
        "x": Role(f"x|east|eastings?|utmx|utme|xutm|posx|xpos|positionx|localx|xcoord|pointx e {_word('easting')}"),
        "y": Role(f"y|north|northings?|utmy|utmn|yutm|posy|ypos|positiony|localy|ycoord|pointy n {_word('northing')}"),
    }


_LATITUDE = "lat|latitude|latdd"
_LONGITUDE = "lon|long|lng|longitude|londd|longdd"
_ID = "(id|name|no|number|code)?"
_SENSOR = "sensor|receiver|recorder|hydrophone|sonobuoy|buoy|mooring"
_TARGET = "vessel|ship|boat|target|animal|individual|whale|tag|vehicle|platform"
TIME_ROLES = {
    "time": Role(
        "basedatetime (datetime|timestamp)utc timeutc|utctime|utc datetime timestamp time t epoch|unixtime"
        f" seconds|secs|elapsed {_word('(msg|gps|fix|pos|local|date)?time|timestamp')}",
        unless="zone|eta|step|delta|duration|delay|travel|diff|^utc milliseconds",
    ),
    "date": Role(f"dateutc|utcdate date {_word('date')}"),
}
LAYOUT_ROLES = {
    "name": Role(
        f"node{_ID} station{_ID} name id {' '.join(kind + _ID for kind in _SENSOR.split('|'))} label"
        f" ({_SENSOR})ref(erence)?id channel rownames"
    ),
    # A position that was only planned, or taken at recovery, gives way to any other.
    **_positions(f"(?!.*(recover|retriev|plan|intend|nominal|stn|dm)){_word('(deploy|deployment|actual)?(ANGLE)')}"),
    "depth": Role(
        "(instrument|receiver|sensor|node|hydrophone)depth depth z|down deploydepth (bottom|water)depth"
        f" elevation|altitude {_word('depth')}"
    ),
    "deployed": Role(f"{_moment('deploy(ment)?')} (date)?deployed {_moment('start')} st datetime|timestamp date time"),
    "recovered": Role(f"{_moment('recovery?|retrieval')} (date)?(recovered|retrieved) {_moment('end|stop')}"),
    "group": Role(  # Different values in such a column stand for different deployments.
        "(deploy|deployment)?year|season|campaign|cruise|deployment(id|no|number)?|site(id|name)?"
        "|array(id|name)?|(otn|glatos)array|project(code)?|glatosproject"
    ),
    "kind": Role("(station|device|instrument)?(type|kind)"),
}
TRACK_ROLES = {
    "name": Role(
        f"mmsi|ssvid track(id)? ({_TARGET})id|individuallocalidentifier ({_TARGET})(name)? name id imo {_word('mmsi')}"
    ),
    **TIME_ROLES,
    **_positions(f"({_TARGET}|deploy|actual)?(ANGLE)"),
    "depth": Role("(target|vehicle)?depth z|down"),
}

_CARRIER = f"{_SENSOR}|node|station|array|observer"
_NODE = Role(f"node{_ID} station{_ID} name|({_SENSOR}|drifter){_ID} id|label|channel{_ID}")
_BEARING_WORDS = "bearings?|azimuth?|az|doa|aoa|brg"
_NO_BEARING = "back|offset|bias|correction|residual|diff|ambiguity|sun|solar|wind"
_CALL_TYPES = "(call|sound|signal|song|vocali[sz]ation)(type|class|category)"


def _nodes_own(names: str) -> Role:
    """A node's coordinate, in a table that may also hold a target's. Other owners, such as a ship, are in doubt."""
    return Role(f"({_CARRIER})(gps|pos|position)?({names})|({names})({_CARRIER}) (gps|pos|position)?({names})")


_NODE_POSITIONS = _positions("") | {
    "lat": _nodes_own(_LATITUDE),
    "lon": _nodes_own(_LONGITUDE),
    "x": _nodes_own("x|east|eastings?|utmx|utme"),
    "y": _nodes_own("y|north|northings?|utmy|utmn"),
}
GPS_ROLES = {
    "node": _NODE,
    **TIME_ROLES,
    **_positions(f"({_CARRIER}|gps)(ANGLE) ANGLE"),
}
BEARING_ROLES = {
    **TIME_ROLES,
    "event": Role("event(id)? call(id)? step|frame|ping"),
    "node": _NODE,
    "bearing": Role(f"{_word(_BEARING_WORDS)} angle|direction", unless=f"rel|relative|{_NO_BEARING}"),
    "level": Role(
        f"level|receivedlevel|rl|spl|signalamplitude {_word('levels?|rl|spl|rms')}", unless="noise|source|battery|water"
    ),
    "target": Role(
        f"({_TARGET}|indiv|individu|bird|bat|fish|collar|transmitter|track){_ID}|mmsi|trackedgroup|commonname"
        f" {_word('species')} id|name|label {_CALL_TYPES}"
    ),
    **_NODE_POSITIONS,
    "heading": Role(_word("heading|hdg|yaw"), unless=f"target|whale|animal|source|{_NO_BEARING}"),
}
RELATIVE_BEARING = Role(f"(?={_word('rel|relative')}$){_word(f'{_BEARING_WORDS}|angle')}", unless=_NO_BEARING)
CALL_TYPE = Role(_CALL_TYPES)
VAGUE_NAMES = ("id", "name", "label")
"""Headers that do not say what they name."""
NAME_ROLES = ("name", "node", "event", "target", "group", "kind")
"""The roles whose cells are text, even if they look like numbers."""
NODE_STATE = Role(
    _word(f"{_LATITUDE}|{_LONGITUDE}|easting|northing|heading|hdg|yaw|x|y") + r" (utm|gps|node|sensor)?[xy]\d*"
)
"""The columns of a log that may say where a node was, or which way it faced."""
