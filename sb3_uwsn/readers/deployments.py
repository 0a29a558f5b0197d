"""Telling apart the deployments in one table of nodes, so that they are never mixed unasked."""

import re
from contextlib import suppress
from datetime import date, timedelta

import numpy as np

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.readers.cells import listing, pasted
from sb3_uwsn.readers.tables import Table
from sb3_uwsn.readers.times import DAY, EPOCH, read_moments

_NOT_A_NODE = re.compile(r"release|tag|transmitter|beacon|pinger|source", re.IGNORECASE)


def choose_deployment(table: Table, day: date | None) -> None:
    """Keep the rows of the nodes that were in the water on a day. Refuse rows that still are of several arrays."""
    if day:
        table.frame = table.frame[_in_water(table, day)]
    for column, kinds in table.groups("kind").items():
        nodes = [kind for kind in kinds if not _NOT_A_NODE.search(kind)]
        if 0 < len(nodes) < len(kinds):
            raise table.error(
                f"{column.label!r} is {listing(kinds)}, so some rows may be no nodes; choose with"
                f" where: {{{pasted(column.label)}: [{', '.join(map(pasted, nodes[:12]))}]}}"
            )
    mixed = {}
    for column, values in table.groups("group").items():
        is_period = bool({"year", "season"}.intersection(column.words))
        # Another value in each row labels nodes, not groups.
        is_label = len(values) == table.cells(column).count()
        if (is_period and not day) or not (is_period or is_label):
            mixed[column.label] = values
    if mixed:
        found = "; ".join(f"{label} is {listing(sorted(values), 8)}" for label, values in mixed.items())
        example = ", ".join(f"{pasted(label)}: {pasted(values[0])}" for label, values in mixed.items())
        raise table.error(
            f"holds several deployments ({found}); choose one with where: {{{example}}}, or keep all with"
            " columns: {group: null}"
        )
    if not day and table.rivals("recovered") and table.find("deployed") and table.find("recovered"):
        _check_periods(table)


def _periods(table: Table, day_first: bool | None) -> list[np.ndarray]:
    """When each row's node went into the water and came out, NaN where unknown."""
    columns = (table.find("deployed"), table.find("recovered"))
    readings = [read_moments(table, column, day_first) if column else None for column in columns]
    return [times.seconds if times and times.dated else np.full(len(table.frame), np.nan) for times in readings]


def _in_water(table: Table, day: date) -> np.ndarray:
    start, end = _periods(table, table.source.day_first)
    if np.isnan(start).all():
        raise table.missing_error("the dates that deployed_on needs", "deployed: ..., recovered: ...")
    midnight = (day - EPOCH.date()).days * DAY
    rows = (start < midnight + DAY) & ~(end < midnight)
    if not rows.any():
        raise table.error(f"no node was in the water on {day}; check deployed_on")
    if name := table.find("name"):  # A station's later deployment replaces its earlier one.
        codes, names = table.names(name)
        latest = np.full(len(names) + 1, -np.inf)
        np.maximum.at(latest, codes[rows], start[rows])
        rows &= (start == latest[codes]) | (codes < 0)
    return rows


def _check_periods(table: Table) -> None:
    """Refuse nodes that were never in the water together."""
    readings = []
    for day_first in (True, False) if table.source.day_first is None else (table.source.day_first,):
        with suppress(ScenarioError):  # The dates rule this order out. They serve only as a check here.
            readings.append(_periods(table, day_first))
    for start, end in readings:
        if np.isfinite(start).any() and np.isfinite(end).any() and np.nanmax(start) > np.nanmin(end):
            last_day = (EPOCH + timedelta(seconds=np.nanmax(start))).date()
            raise table.error(
                f"the node on {table.place(np.nanargmin(end))} was recovered before the one on"
                f" {table.place(np.nanargmax(start))} was deployed; choose a day, as in deployed_on: {last_day}, check"
                " day_first, or keep all with columns: {recovered: null}"
            )
