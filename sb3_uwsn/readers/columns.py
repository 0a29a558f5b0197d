"""The usual names and units of columns."""

import math
import re
from dataclasses import dataclass, field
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
RADIANS = _spellings(("deg degs degree degrees °", math.pi / 180), ("rad rads radian radians", 1.0))
UNITS = {*METRES, *SECONDS, *RADIANS, "utc", "gmt", "db", "dd", "decimal", "dec", "wgs", "true"}

# Words that mark a statistic of a quantity, not the quantity itself.
_STATISTICS = frozenset(("error", "err", "sigma", "std", "sd", "var", "variance", "accuracy", "uncertainty", "rate"))


@lru_cache(maxsize=16384)
def split_words(text: str) -> tuple[str, ...]:
    """The lower-case words and numbers of a header: ``"deployLat_2"`` gives deploy, lat and 2."""
    return tuple(re.findall(r"[^\W\d_]+|\d+|°", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text).lower()))


def squash(text: str) -> str:
    """A name without case, spaces and punctuation."""
    return "".join(split_words(text))


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class Role:
    """How to recognise the column that holds one quantity.

    :param names: Whole names without units, best first. Names joined by ``|`` rank equally.
    :param words: Words that give the column away inside a longer name. Such a match ranks last.
    :param unless: Words that rule a column out, unless it also speaks of degrees.
    """

    names: str
    words: str = ""
    unless: str = ""
    _ranks: dict[str, int] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        for rank, names in enumerate(self.names.split()):
            self._ranks.update(dict.fromkeys(names.split("|"), rank))

    def rank(self, label: str) -> int | None:
        """How well a header fits (lower is better), or None if it does not."""
        words = set(split_words(label))
        if words & _STATISTICS or (words.intersection(self.unless.split()) and not words.intersection(RADIANS)):
            return None
        for name in _readings(label):
            if name in self._ranks:
                return self._ranks[name]
        if words.intersection(self.words.split()):
            return len(self._ranks)
        return None


@lru_cache(maxsize=16384)
def _readings(label: str) -> tuple[str, ...]:
    """A header as it stands, and without its remark in brackets and its units."""
    words = split_words(re.split(r"[(\[]", label)[0])
    return squash(label), "".join(words[:1] + tuple(word for word in words[1:] if word not in UNITS))


def _angle(names: str, words: str) -> Role:
    placed = "|".join(f"{stage}{name}" for stage in ("deploy", "deployment", "actual") for name in names.split("|"))
    return Role(f"{names} {placed}", words, unless="min minutes sec seconds dir direction hem hemisphere ns ew")


POSITION_ROLES = {
    "lat": _angle("lat|latitude|latdd", "lat latitude"),
    "lon": _angle("lon|long|lng|longitude|londd|longdd", "lon long lng longitude"),
    "x": Role("x|east|easting|eastings|utmx|utme|xutm|posx|xpos|positionx|localx|xcoord|pointx e", "easting"),
    "y": Role("y|north|northing|northings|utmy|utmn|yutm|posy|ypos|positiony|localy|ycoord|pointy n", "northing"),
}
TIME_ROLES = {
    "time": Role(
        "basedatetime datetimeutc|timestamputc timeutc|utctime|utc datetime timestamp time t epoch|unixtime"
        " seconds|secs|elapsed",
        "time timestamp datetime",
        unless="zone eta step",
    ),
    "date": Role("dateutc|utcdate date", "date"),
}
LAYOUT_ROLES = POSITION_ROLES | {
    "name": Role(
        "node|nodeid|nodename station|stationname|stationid|stationno name id sensor|sensorid|sensorname"
        " receiver|receiverid|receivername recorder|recorderid hydrophone|hydrophoneid buoy mooring label"
    ),
    "depth": Role(
        "instrumentdepth|receiverdepth|sensordepth|nodedepth|hydrophonedepth depth z|down deploydepth"
        " bottomdepth|waterdepth elevation|altitude",
        "depth",
    ),
    "deployed": Role(
        "deploydatetime|deploymentdatetime deploydate|deploymentdate|datedeployed|deployed deploytime|deploymenttime"
        " start|startdate|starttime|st"
    ),
    "recovered": Role(
        "recoverdatetime|recoverydatetime recoverdate|recoverydate|daterecovered|recovered|retrievaldate"
        " recovertime|recoverytime end|enddate|endtime"
    ),
}
TRACK_ROLES = (POSITION_ROLES | TIME_ROLES) | {
    "name": Role(
        "mmsi|ssvid trackid|track vesselid|shipid|targetid|animalid|individuallocalidentifier|tagid|vehicleid"
        " vessel|vesselname|ship|shipname|target|animal|individual|whale|tag|vehicle|platform name id imo",
        "mmsi",
    ),
    "depth": Role("depth|targetdepth|vehicledepth z|down"),
}
BEARING_ROLES = TIME_ROLES | {
    "event": Role("eventid|event callid|call step|frame|ping"),
    "node": LAYOUT_ROLES["name"],
    "bearing": Role("bearing|bearings azimuth|az|doa|aoa|brg angle|direction", "bearing azimuth az doa aoa brg"),
    "level": Role("level|receivedlevel|rl|spl", "level levels rl spl rms", unless="noise source battery"),
}

# Columns whose different values, in a layout, stand for different deployments.
DEPLOYMENT = Role(
    "year|deployyear|deploymentyear season campaign|cruise deployment|deploymentid|deploymentno|deploymentnumber"
    " site|siteid|sitename array|arrayid|arrayname|otnarray|glatosarray project|projectcode|glatosproject"
)
