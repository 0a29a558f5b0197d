"""A log's angles, and what turns them into true bearings: a heading, the declination and each node's offset."""

import math

import numpy as np

from sb3_uwsn.readers.cells import listing, pasted
from sb3_uwsn.readers.columns import BEARING, Column
from sb3_uwsn.readers.tables import Table

_MAYBE_NO_VALUE = (-1, -9, -88, -99, -99.9, 400, 511, 555, 666, 777, 888)  # each could also be an angle to wrap
_RELATIVE = {"rel", "relative"}
_MAGNETIC = {"mag", "magnetic"}
_FROM_NORTH = {"true", "abs", "absolute", *_MAGNETIC}


def read_true_bearings(table: Table, columns: list[Column], views: list[Table]) -> np.ndarray:
    """(rows, columns) radians clockwise from true north, not yet wrapped.

    :param views: For each column, the table in which to look for its heading.
    """
    angles = _read_angles(table, columns)
    references = []  # the columns that say where north is
    for index, (column, view) in enumerate(zip(columns, views, strict=True)):
        heading = _heading_for(view, column)
        references.append(heading or column)
        if heading:
            headings = _read_angles(table, [heading])[:, 0]
            table.drop(np.isnan(headings) & np.isfinite(angles[:, index]), "without a heading")
            angles[:, index] += headings
    if table.source.convention == "math":
        angles = np.pi / 2 - angles
    return angles + _declination(table, references)


def wrapped(angles: np.ndarray) -> np.ndarray:
    """The same directions in [0, 2π)."""
    turned = angles % math.tau
    return np.where(turned == math.tau, 0.0, turned)  # what a tiny negative angle rounds to


def _heading_for(table: Table, bearing: Column) -> Column | None:
    """The column that a bearing counts from, or None if it counts from north."""
    if "heading" in table.named:
        return table.find("heading")
    if bearing.words & _RELATIVE:
        if heading := table.find("heading"):
            return heading
        raise table.missing_error(f"the heading that {bearing.label!r} counts from", "heading: ...")
    if (headings := table.rivals("heading")) and not bearing.words & _FROM_NORTH:
        raise table.error(
            f"{bearing.label!r} could count from north or from {headings[0].label!r}; set columns: {{heading: null}} "
            f"for north, or columns: {{heading: {pasted(headings[0])}}}"
        )
    return None


def _declination(table: Table, references: list[Column]) -> float:
    degrees = table.source.declination_deg
    if degrees is None and (magnetic := [column for column in references if column.words & _MAGNETIC]):
        raise table.error(
            f"{listing(magnetic)} counts from magnetic north; give the declination, east positive, as "
            "declination_deg: 11.7, or declination_deg: 0 if it has been added already"
        )
    if degrees and (true := [column for column in references if "true" in column.words]):
        table.warn(f"declination_deg is added to {listing(true)}, whose name says that it is true already")
    return math.radians(degrees or 0.0)


def _read_angles(table: Table, columns: list[Column]) -> np.ndarray:
    """(rows, columns) radians, in the file's own convention."""
    stated = [BEARING.factor(table.source.unit) or column.factor(BEARING) for column in columns]
    factors = np.array([factor or next(filter(None, stated), math.radians(1)) for factor in stated])
    angles = np.column_stack([table.numbers(c, BEARING, factor) for c, factor in zip(columns, factors, strict=True)])
    written = angles / factors
    known = written[np.isfinite(written)]
    if not any(stated) and len(known) > 3 and np.abs(known).max() < 6.3 and (known.round(9) % 1).any():
        raise table.error(
            f"all of {listing(columns)} lie within 2π, so they may be radians; set unit: radians or unit: degrees"
        )
    outside = (angles < 0) | (angles > math.tau + 1e-9)
    if len(marks := np.unique(written[outside].round(9))) and np.isin(marks, _MAYBE_NO_VALUE).all():
        first = outside.any(axis=0).argmax()
        listed = ", ".join([*map(pasted, table.source.missing), *(f"{mark:g}" for mark in marks)])
        problem = f"may stand for no bearing; set missing: [{listed}], or write it as a positive angle within one turn"
        table.refuse(columns[first], outside[:, first], problem)
    return angles
