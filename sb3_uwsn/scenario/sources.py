"""Settings that name a user's file and say how to read it."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainSerializer

from sb3_uwsn.readers.columns import BEARING_ROLES, GPS_ROLES, LAYOUT_ROLES, TRACK_ROLES
from sb3_uwsn.readers.options import TableOptions
from sb3_uwsn.scenario.base import Settings

TimeUnit = Literal["ms", "s", "min", "h", "d", "hhmmss", "hhmm"]
Turn = Annotated[float, Field(ge=-360, le=360)]


def _as_pairs(offsets: Any) -> list[tuple[str, Any]]:
    if not isinstance(offsets, Mapping):
        raise ValueError(f"should give degrees by node, as {{A: 3.5, B: -2}}; got {offsets!r:.60}")
    return [(str(node), degrees) for node, degrees in offsets.items()]


class PositionsFile(TableOptions, Settings):
    """A table with positions, in degrees or in metres."""

    positive_west: bool | None = None
    """Whether longitudes grow westward. By default they grow eastward, unless the file itself shows otherwise."""


class LayoutFile(PositionsFile):
    """A table of node positions, one node per row."""

    roles = LAYOUT_ROLES

    deployed_on: date | None = None
    """Keep the nodes that were in the water on this day."""
    missing_depth: float | None = Field(default=None, ge=0)
    """Depth in metres of nodes that have none. By default the median of the others."""
    origin_depth: float | None = Field(default=None, ge=0)
    """For a file whose z points up from a centre under water, the depth of that centre in metres."""


class TracksFile(PositionsFile):
    """A table of target positions over time, such as an AIS download."""

    roles = TRACK_ROLES

    time_unit: TimeUnit | None = None
    """The unit of times that are plain numbers. By default the one in the header, else seconds."""
    max_gap: float | None = Field(default=None, gt=0)
    """A longer silence, in seconds, splits a track. By default five of the usual intervals, and at least 200 s."""
    max_speed: float = Field(default=60.0, gt=0)
    """No target is faster than this, in m/s."""
    min_speed: float | None = Field(default=None, ge=0)
    """A target slower than this for five minutes, in m/s, is moored. By default 0.25 for AIS, else 0.05."""


class GpsFile(PositionsFile):
    """A table of the positions of moving nodes over time."""

    roles = GPS_ROLES

    time_unit: TimeUnit | None = None
    """The unit of times that are plain numbers. By default the one in the header, else seconds."""
    max_gap: float | None = Field(default=None, gt=0)
    """The longest time between two fixes, in seconds, over which a node is taken to move in a straight line. By default
    about an hour, if that is at most three of its usual intervals or the node moved at most 300 m."""


class BearingsFile(PositionsFile):
    """A log of bearings: long (one report per row) or wide (one column per node)."""

    roles = BEARING_ROLES

    time_unit: TimeUnit | None = None
    """The unit of times that are plain numbers. By default the one in the header, else seconds."""
    unit: Literal["degrees", "radians", "mils", "gradians"] | None = None
    """The unit of the bearings. By default the one in the header, else degrees."""
    convention: Literal["compass", "math"] = "compass"
    """``compass`` is clockwise from north, ``math`` counter-clockwise from east."""
    levels_path: Path | None = None
    """A second, wide table with the received levels in dB for the same rows and nodes."""
    declination_deg: Annotated[float, Field(ge=-180, le=180)] | None = None
    """Degrees added to magnetic bearings: positive where magnetic north lies east of true north."""
    offsets_deg: Annotated[tuple[tuple[str, Turn], ...], BeforeValidator(_as_pairs), PlainSerializer(dict)] = ()
    """Degrees added to the bearings of some nodes, as in ``{NW: 3.5, SE: -2}``."""
    max_gap: float | None = Field(default=None, gt=0)
    """As for :class:`GpsFile`, where a row lacks its node's position."""
