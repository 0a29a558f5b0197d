"""Telling apart the deployments in one table of nodes, so that they are never mixed unasked."""

import re
from datetime import date, timedelta

import numpy as np
import pandas as pd

from sb3_uwsn.readers.cells import pasted
from sb3_uwsn.readers.tables import Table
from sb3_uwsn.readers.times import DAY, EPOCH, possible_moments, read_moments

_NOT_A_NODE = re.compile(r"release|tag|transmitter|beacon|pinger|source", re.IGNORECASE)


def choose_deployment(table: Table, day: date | None) -> None:
    """Keep the rows of the nodes that were in the water on a day. Refuse rows that still are of several arrays."""
    if day:
        table.frame = table.frame[_in_water(table, day)]
    for column, kinds in table.groups("kind").items():
        if 0 < len(nodes := [kind for kind in kinds if not _NOT_A_NODE.search(kind)]) < len(kinds):
            raise table.mixed_error("kinds of station", "kind", {column: kinds}, choice=f"[{pasted(*nodes)}]")
    mixed = {
        column: values
        for column, values in table.groups("group").items()
        # A day settles a period. In any other column, another value in each row labels nodes, not groups.
        if (not day if column.words & {"year", "season"} else len(values) < table[column].count())
    }
    if mixed:
        raise table.mixed_error("deployments", "group", mixed)
    if not day and table.rivals("recovered") and (start := table.find("deployed")) and (end := table.find("recovered")):
        starts, ends = (possible_moments(table, column) for column in (start, end))
        for order in starts.keys() & ends.keys():
            if starts[order].dated and ends[order].dated:
                _check_overlap(table, starts[order].seconds, ends[order].seconds)


def _in_water(table: Table, day: date) -> np.ndarray:
    times = [column and read_moments(table, column) for column in (table.find("deployed"), table.find("recovered"))]
    start, end = (own.seconds if own and own.dated else np.full(len(table.frame), np.nan) for own in times)
    if np.isnan(start).all():
        raise table.missing_error("the dates that deployed_on needs", "deployed: ..., recovered: ...")
    midnight = (day - EPOCH.date()).days * DAY
    rows = (start < midnight + DAY) & ~(end < midnight)
    if not rows.any():
        raise table.error(f"no node was in the water on {day}; check deployed_on")
    if name := table.find("name"):  # A station's later deployment replaces its earlier one.
        rows &= ~(start < pd.Series(start).where(rows).groupby(table.names(name)).transform("max").to_numpy())
    return rows


def _check_overlap(table: Table, start: np.ndarray, end: np.ndarray) -> None:
    """Refuse nodes that were never in the water together."""
    if np.fmax.reduce(start) > np.fmin.reduce(end):
        last_day = (EPOCH + timedelta(seconds=np.nanmax(start))).date()
        raise table.error(
            f"the node on {table.place(np.nanargmin(end))} was recovered before the one on"
            f" {table.place(np.nanargmax(start))} was deployed; choose a day, as in deployed_on: {last_day}, check"
            " day_first, or keep all with columns: {recovered: null}"
        )
