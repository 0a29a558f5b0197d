"""A layout that is given as numbers, in place of a file."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from sb3_uwsn.scenario.base import Settings

MAX_NODES = 1_000_000

Origin = tuple[Annotated[float, Field(ge=-90, le=90)], Annotated[float, Field(ge=-180, le=180)]]


class LayoutArray(Settings):
    """The nodes' positions themselves. An array, a DataFrame or a ``Layout`` from ``read_layout`` stands for one."""

    positions: tuple[tuple[float, ...], ...]
    """A row for each node: east, north and depth in metres. Without the depths, ``node_depth`` gives them."""
    names: tuple[str, ...] | None = None
    """The nodes' names. By default they are their indices."""
    origin: Origin | None = None
    """Latitude and longitude of the point (0, 0)."""

    @classmethod
    def of(cls, source: Any) -> Self:
        """The settings for rows of positions, for a ``Layout``, or for a DataFrame that ``read_layout`` takes."""
        if hasattr(source, "iloc"):
            from sb3_uwsn.scenario.layouts import read_layout  # pandas is slow to import

            source = read_layout(source)
        if not hasattr(source, "names"):
            return cls(positions=source)
        positions = source.positions if source.has_depths else source.positions[:, :2]
        return cls(positions=positions, names=source.names, origin=source.origin)

    @field_validator("positions", mode="before")
    @classmethod
    def _rows_of_numbers(cls, positions: Any) -> list[list[float]]:
        try:
            rows = np.array(positions, float)
        except (TypeError, ValueError):
            rows = np.zeros(0)
        if rows.ndim != 2 or rows.shape[1] not in (2, 3) or not len(rows) or not np.isfinite(rows).all():
            raise ValueError("expected a row of finite east, north and depth in metres for each node")
        if len(rows) > MAX_NODES:
            raise ValueError(f"there are {len(rows):,} nodes, and the limit is {MAX_NODES:,}")
        if (rows[:, 2:] < 0).any():
            raise ValueError("the third column is the depth, which grows downward, but some are below zero")
        extent = np.ptp(rows[:, :2], axis=0).max()
        if 0 < extent < 1 and 10 * extent < np.abs(rows[:, :2]).max() <= 360:
            raise ValueError(
                "these look like degrees, but rows are east and north in metres; give a DataFrame with the columns "
                "lat and lon, or centre an array that really is this small on (0, 0)"
            )
        return rows.tolist()

    @model_validator(mode="after")
    def _a_name_for_each(self) -> Self:
        if self.names is not None and not len(set(self.names)) == len(self.names) == len(self.positions):
            raise ValueError(f"names: expected a name of its own for each of {len(self.positions)} nodes")
        return self
