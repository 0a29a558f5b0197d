"""Horizontal positions and depths from a table, in degrees or metres, checked against each other."""

import re
from dataclasses import dataclass

import numpy as np

from sb3_uwsn.readers.cells import parse_degrees, pasted
from sb3_uwsn.readers.columns import ANGLE_PARTS, LATITUDE, LONGITUDE, METRES, RADIANS, Column, squash
from sb3_uwsn.readers.geo import Origin, centre, to_local
from sb3_uwsn.readers.tables import Table, logger

_SAMPLE = 2_000
_BATCH = 10_000  # rows projected at once, whose intermediate arrays stay in the processor's cache
_NO_DEPTH = (-99999, -9999, -999, -999.9, -999.99, 9999, 99999)


@dataclass(frozen=True)
class Positions:
    """Two coordinates per row, NaN where it has none: longitude and latitude if ``geographic``, else metres."""

    east: np.ndarray
    north: np.ndarray
    columns: tuple[Column, Column]
    geographic: bool

    @property
    def known(self) -> np.ndarray:
        """The rows that have a position."""
        return np.isfinite(self.east) & np.isfinite(self.north)

    def project(self, rows: np.ndarray, origin: Origin | None = None) -> tuple[np.ndarray, Origin | None]:
        """Some rows as (n, 2) metres east and north, and the origin: by default their centre, None for metres."""
        east = self.east[rows]
        north = self.north[rows]
        if not self.geographic:
            return np.column_stack([east, north]), None
        origin = origin or centre(north, east)
        flat = np.empty((len(rows), 2))
        for start in range(0, len(rows), _BATCH):
            part = slice(start, start + _BATCH)
            flat[part, 0], flat[part, 1] = to_local(north[part], east[part], origin)
        return flat, origin


def angle_parts(table: Table) -> list[Column]:
    """The columns that may hold the minutes, seconds or hemisphere of a latitude or longitude."""
    return [column for role in ("lat", "lon") for column in _parts(table, role).values()]


def read_positions(table: Table, positive_west: bool | None) -> Positions:
    """The positions of a table's rows. Where it has both kinds, they must agree, and the degrees are used."""
    x = table.find("x", partner="y")
    y = table.find("y")
    metres = Positions(_read_lengths(table, x), _read_lengths(table, y), (x, y), False) if x and y else None
    wants_metres = (table.named.get("x") or table.named.get("y")) and not table.named.keys() & {"lat", "lon"}
    if not (metres and wants_metres) and table.rivals("lat") and table.rivals("lon"):
        table.roles = {role: label for role, label in table.roles.items() if role not in ("x", "y")}
        return _read_degrees(table, positive_west, metres)
    if metres is None:
        raise table.missing_error("the positions", "lat: ..., lon: ...} or {x: ..., y: ...")
    if not wants_metres and _looks_like_degrees(metres):
        east, north = (pasted(column.label) for column in metres.columns)
        raise table.error(
            f"{east} and {north} look like degrees; set columns: {{lon: {east}, lat: {north}}},"
            f" or columns: {{x: {east}, y: {north}}} if they are metres"
        )
    for column, values in zip(metres.columns, (metres.east, metres.north), strict=True):
        table.check_readable(column, values)
    return metres


def read_depths(table: Table, column: Column, origin_depth: float | None = None) -> np.ndarray:
    """Depths in metres, positive down, NaN where missing. A mostly negative column holds heights.

    :param origin_depth: Read the column as heights above this depth.
    """
    factor = column.factor(METRES) or 1.0
    values = table.numbers(column, METRES, factor)
    values = np.where(np.isin(values, _NO_DEPTH), np.nan, values * factor)
    if origin_depth is not None or (values < 0).sum() > (values > 0).sum():
        return (origin_depth or 0.0) - values
    if {"elevation", "altitude"}.intersection(column.words) and "depth" not in table.named and (values > 0).any():
        problem = "is a height; set origin_depth to the depth that it counts from, or columns: {depth: null}"
        raise table.cell_error(column, values > 0, problem)
    return values


def _read_lengths(table: Table, column: Column) -> np.ndarray:
    factor = column.factor(METRES) or 1.0
    return table.numbers(column, METRES, factor) * factor


def _looks_like_degrees(metres: Positions) -> bool:
    if any(column.factor(RADIANS) for column in metres.columns):
        return True
    x = metres.east[metres.known]
    y = metres.north[metres.known]
    if len(x) < 2 or any(column.factor(METRES) for column in metres.columns):
        return False
    spread = max(np.ptp(np.percentile(values, [5, 95])) for values in (x, y))
    in_range = np.median(np.abs(x)) <= 360 and np.median(np.abs(y)) <= 90
    is_centred = np.median(np.hypot(x, y)) < 2  # A small frame is likelier than a survey at 0° N, 0° E.
    return bool(in_range and not is_centred and 0 < spread < 2 and (y % 1).any())


def _parts(table: Table, role: str) -> dict[str, Column]:
    angle, side = (LATITUDE, "ns") if role == "lat" else (LONGITUDE, "ew")
    parts = {}
    for column in table.columns:
        if squash(column.label) == side:
            parts["side"] = column
        elif any(re.fullmatch(angle, word) for word in column.words):
            parts |= {part: column for part, words in ANGLE_PARTS.items() if set(words.split("|")) & set(column.words)}
    return parts


def _read_angle(table: Table, role: str, column: Column) -> tuple[np.ndarray, bool]:
    """Signed degrees, and whether the file states the hemisphere, in the cells, a column or the header."""
    letters = set()

    def parse(text: str) -> float:
        value, letter = parse_degrees(text)
        letters.add(letter)
        return value

    values = table.convert(column, parse)
    table.check_readable(column, values, "an angle")
    if column.factor(RADIANS) == 1.0:
        values = np.degrees(values)
    parts = _parts(table, role)
    if not (values > np.floor(values)).any():
        for part, share in (("minutes", 60), ("seconds", 3600)):
            if part in parts and parts[part] != column:
                values = values + np.copysign(np.nan_to_num(table.numbers(parts[part])) / share, values)
    negative, positive = (("s", "south"), ("n", "north")) if role == "lat" else (("w", "west"), ("e", "east"))
    if "side" in parts:
        codes, sides = table.names(parts["side"])
        flipped = np.array([*(side.lower() in negative for side in sides), False])[codes]
        return np.where(flipped, -np.abs(values), values), any(letters) or bool(sides)
    words = set(column.words)
    says_negative = words.intersection(negative) and words.isdisjoint((*positive, "negative", "neg"))
    if not any(letters) and says_negative and (values > 0).sum() >= (values < 0).sum():
        return -values, True
    return values, any(letters)


def _read_degrees(table: Table, positive_west: bool | None, metres: Positions | None) -> Positions:
    lat_column = table.find("lat", partner="lon")
    lon_column = table.find("lon")
    assert lat_column and lon_column
    lat, _ = _read_angle(table, "lat", lat_column)
    lon, stated = _read_angle(table, "lon", lon_column)
    if not stated:
        table.idle.discard("positive_west")
    # AIS writes 91 and 181 for "no position", but 181 is a real longitude in a file that counts from 0 to 360.
    unavailable = (lat == 91) | ((lon == 181) & ~((lon > 180) & (lon != 181) & (lon <= 360)).any())
    for column, outside in ((lat_column, np.abs(lat) > 90), (lon_column, np.abs(lon) > 360)):
        if 2 * (outside & ~unavailable).sum() > (np.isfinite(lat) & ~unavailable).sum():
            problem = "is out of range for degrees; name the right ones with columns: {lat: ..., lon: ...}"
            raise table.cell_error(column, outside & ~unavailable, problem)
        unavailable |= outside
    zero = (lat == 0) & (lon == 0)
    if zero.any() and not (~zero & (np.hypot(lat, lon) < 1)).any():
        unavailable |= zero
    lat[unavailable] = np.nan
    degrees = Positions(-lon if positive_west and not stated else lon, lat, (lon_column, lat_column), True)
    if metres is None or _looks_like_degrees(metres):
        return degrees
    return _reconcile(table, degrees, metres, may_flip=positive_west is None and not stated)


def _reconcile(table: Table, degrees: Positions, metres: Positions, may_flip: bool) -> Positions:
    """The degrees, with the sign of longitude that the projected columns bear out."""
    rows = np.flatnonzero(degrees.known & metres.known)
    rows = rows[:: max(1, len(rows) // _SAMPLE)]
    if len(rows) < 2:
        return degrees
    local, grid = (positions.project(rows)[0] @ [1, 1j] for positions in (degrees, metres))
    if len(rows) > 100:  # Tracks, where a few wild fixes are to be expected.
        near = np.abs(local) <= np.percentile(np.abs(local), 90)
        rows, local, grid = rows[near], local[near], grid[near]
    off, turn = _misfit(local, grid)
    mirror_off, mirror_turn = _misfit(-local.conj(), grid)
    tolerance = max(25.0, 0.03 * np.abs(local - local.mean()).max())
    fits = off.max() <= tolerance
    mirror_fits = mirror_off.max() <= tolerance
    # A straight line of points fits its mirror image too, but only after a turn that no map grid has.
    mirrored = mirror_fits and mirror_turn < 10 and (not fits or (turn > 20 and np.abs(local).max() > tolerance))
    if fits and not mirrored:
        return degrees
    lon, lat, x, y = (column.label for column in degrees.columns + metres.columns)
    if mirrored and may_flip:
        message = "%s: read %r as positive west, since it would otherwise mirror %r and %r"
        logger.warning(message, table.source.path, lon, x, y)
        return Positions(-degrees.east, degrees.north, degrees.columns, True)
    apart = f"differ by {off.max():,.0f} m on {table.place(rows[off.argmax()])};"
    raise table.error(
        f"{lat!r}/{lon!r} and {x!r}/{y!r} {'are mirror images; check positive_west, or' if mirror_fits else apart} set"
        f" columns: {{x: {pasted(x)}, y: {pasted(y)}}} to use the metres or columns: {{x: null}} to use the degrees"
    )


def _misfit(local: np.ndarray, grid: np.ndarray) -> tuple[np.ndarray, float]:
    """Each point's distance after the best shift, turn and scaling of complex points, and that turn in degrees."""
    local = local - local.mean()
    grid = grid - grid.mean()
    factor = np.vdot(grid, local) / max(np.vdot(grid, grid).real, 1e-12)
    return np.abs(local - factor * grid), abs(float(np.angle(factor, deg=True)))
