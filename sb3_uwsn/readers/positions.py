"""Horizontal positions and depths from a table, in degrees or metres, checked against each other."""

from dataclasses import dataclass, replace

import numpy as np

from sb3_uwsn.readers.cells import pasted
from sb3_uwsn.readers.columns import BEARING, DEGREES, DEPTH, LENGTH, NUMBER, Column
from sb3_uwsn.readers.geo import Origin, centre, to_local
from sb3_uwsn.readers.tables import Table

_BATCH = 10_000  # rows projected at once, whose intermediate arrays stay in the processor's cache
_SIDES = {"lat": ({"s", "south"}, {"n", "north"}), "lon": ({"w", "west"}, {"e", "east"})}  # negative, positive


@dataclass(frozen=True)
class Positions:
    """Two coordinates per row, NaN where it has none: longitude and latitude if ``geographic``, else metres."""

    east: np.ndarray
    north: np.ndarray
    columns: tuple[Column, Column]
    geographic: bool = False

    @property
    def known(self) -> np.ndarray:
        """The rows that have a position."""
        return np.isfinite(self.east) & np.isfinite(self.north)

    def project(self, rows: np.ndarray, origin: Origin | None = None) -> tuple[np.ndarray, Origin | None]:
        """Some rows as metres east + i north, and the origin: by default their centre, None for metres."""
        points = np.column_stack([self.east[rows], self.north[rows]])
        if self.geographic:
            origin = origin or centre(points[:, 1], points[:, 0])
            for part in np.array_split(points, len(rows) // _BATCH + 1):
                part[:, 0], part[:, 1] = to_local(part[:, 1], part[:, 0], origin)
        return points.view(complex)[:, 0], origin if self.geographic else None


def read_positions(table: Table) -> Positions:
    """The positions of a table's rows. Where it has both kinds, they must agree, and the degrees are used."""
    x = table.find("x", partner="y")
    y = table.find("y")
    wants_metres = (table.named.get("x") or table.named.get("y")) and not table.named.keys() & {"lat", "lon"}
    has_degrees = not (x and y and wants_metres) and bool(table.rivals("lat") and table.rivals("lon"))
    length = replace(LENGTH, noun="") if has_degrees else LENGTH
    metres = Positions(table.numbers(x, length), table.numbers(y, length), (x, y)) if x and y else None
    if has_degrees:
        table.roles = {role: label for role, label in table.roles.items() if role not in ("x", "y")}
        degrees, may_flip = _read_degrees(table)
        return _reconcile(table, degrees, metres, may_flip) if metres and not _looks_like_degrees(metres) else degrees
    if metres is None:
        raise table.missing_error("the positions", "lat: ..., lon: ...} or {x: ..., y: ...")
    if not wants_metres and _looks_like_degrees(metres):
        raise table.error(
            f"{x} and {y} look like degrees; set columns: {{lon: {pasted(x)}, lat: {pasted(y)}}},"
            f" or columns: {{x: {pasted(x)}, y: {pasted(y)}}} if they are metres"
        )
    return metres


def read_depths(table: Table, column: Column, origin_depth: float | None = None) -> np.ndarray:
    """Depths in metres, positive down, NaN where missing. A mostly negative column holds heights.

    :param origin_depth: Read the column as heights above this depth.
    """
    values = table.numbers(column, DEPTH)
    if origin_depth is not None or (values < 0).sum() > (values > 0).sum():
        return (origin_depth or 0.0) - values
    if column.words & {"elevation", "altitude"} and "depth" not in table.named:
        problem = "is a height; set origin_depth to the depth that it counts from, or columns: {depth: null}"
        table.refuse(column, values > 0, problem)
    return values


def _looks_like_degrees(metres: Positions) -> bool:
    if any(column.factor(BEARING) for column in metres.columns):
        return True
    x = metres.east[metres.known]
    y = metres.north[metres.known]
    if len(x) < 2 or any(column.factor(LENGTH) for column in metres.columns) or np.median(np.abs(y)) > 90:
        return False
    spread = max(np.ptp(np.percentile(values, [5, 95])) for values in (x, y))
    is_centred = np.median(np.hypot(x, y)) < 2  # A small frame is likelier than a survey at 0° N, 0° E.
    return bool(np.median(np.abs(x)) <= 360 and not is_centred and 0 < spread < 2 and (y % 1).any())


def _read_angle(table: Table, role: str, column: Column) -> tuple[np.ndarray, bool]:
    """Signed degrees, and whether the file states the hemisphere, in the cells, a column or the header."""
    values = table.numbers(column, DEGREES)
    if column.factor(BEARING) == 1.0:
        values = np.degrees(values)
    if not (values > np.floor(values)).any():
        for part, share in (("min", 60), ("sec", 3600)):
            if other := table.find(f"{role}_{part}"):
                values = values + np.copysign(np.nan_to_num(table.numbers(other, NUMBER)) / share, values)
    negative, positive = _SIDES[role]
    if side := table.find(f"{role}_side"):
        return np.where(table[side].astype(str).str.strip().str.lower().isin(negative), -np.abs(values), values), True
    says_negative = column.words & negative and not column.words & {*positive, "negative", "neg"}
    if says_negative and column not in table.lettered and (values > 0).sum() >= (values < 0).sum():
        return -values, True
    return values, column in table.lettered


def _read_degrees(table: Table) -> tuple[Positions, bool]:
    """The positions, and whether neither the file nor the user has said which way longitudes grow."""
    lat_column = table.find("lat", partner="lon")
    lon_column = table.find("lon")
    assert lat_column and lon_column
    lat, _ = _read_angle(table, "lat", lat_column)
    lon, stated = _read_angle(table, "lon", lon_column)
    positive_west = False if stated else table.use("positive_west")
    # AIS writes 91 and 181 for "no position", but 181 is a real longitude in a file that counts from 0 to 360.
    lat[(lat == 91) | ((lon == 181) & ~((lon > 180) & (lon != 181) & (lon <= 360)).any())] = np.nan
    for column, values, limit in ((lat_column, lat, 90), (lon_column, lon, 360)):
        outside = (np.abs(values) > limit) & np.isfinite(lat + lon)
        if table.strict or 2 * outside.sum() > np.isfinite(lat).sum():
            problem = "is out of range for degrees; correct it, list it under missing, or check columns"
            table.refuse(column, outside & ~np.isin(np.abs(values), (999, 9999)), problem)
        lat[outside] = np.nan
    zero = (lat == 0) & (lon == 0)
    if zero.any() and not (~zero & (np.hypot(lat, lon) < 1)).any():
        lat[zero] = np.nan
    return Positions(-lon if positive_west else lon, lat, (lon_column, lat_column), True), positive_west is None


def _reconcile(table: Table, degrees: Positions, metres: Positions, may_flip: bool) -> Positions:
    """The degrees, with the sign of longitude that the projected columns bear out."""
    rows = np.flatnonzero(degrees.known & metres.known)
    rows = rows[:: max(1, len(rows) // 2000)]
    if len(rows) < 2:
        return degrees
    local, grid = (positions.project(rows)[0] for positions in (degrees, metres))
    if len(rows) > 100:  # Tracks, where a few wild fixes are to be expected.
        near = np.abs(local) <= np.percentile(np.abs(local), 90)
        rows = rows[near]
        local = local[near]
        grid = grid[near]
    off, turn = _misfit(local, grid)
    mirror_off, mirror_turn = _misfit(-local.conj(), grid)
    tolerance = max(25.0, 0.03 * np.abs(local - local.mean()).max())
    fits = off.max() <= tolerance
    mirror_fits = mirror_off.max() <= tolerance
    # A straight line of points fits its mirror image too, but only after a turn that no map grid has.
    mirrored = mirror_fits and mirror_turn < 10 and (not fits or (turn > 20 and np.abs(local).max() > tolerance))
    lon, lat, x, y = (column.label for column in degrees.columns + metres.columns)
    if mirrored and may_flip:
        table.warn(f"read {lon!r} as positive west, since it would otherwise mirror {x!r} and {y!r}")
        return replace(degrees, east=-degrees.east)
    if fits and not mirrored:
        return degrees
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
