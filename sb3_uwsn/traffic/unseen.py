"""The map of the targets that have no track: they flow in across the edge, and listening clears them away."""

import math

from sb3_uwsn.jit import Record, inner
from sb3_uwsn.traffic.earshot import FARTHEST, N_CHANCES
from sb3_uwsn.traffic.memory import N_HEADINGS, Networks

EASTWARD, WESTWARD, NORTHWARD, SOUTHWARD = range(N_HEADINGS)

LEAST_SHARE = 0.002
"""However many nodes have listened, this share of the usual density may have escaped them, as behind louder ones."""


@inner
def _usual(beliefs: Record) -> float:
    """The number in one cell and heading, where nobody has listened."""
    return beliefs.usual_density * beliefs.cell**2 / N_HEADINGS


@inner
def know_nothing(net: Networks) -> None:
    """Fill the map as if nobody had ever listened."""
    for row in range(net.beliefs.rows):
        for column in range(net.beliefs.columns):
            for heading in range(N_HEADINGS):
                net.unseen[row, column, heading] = _usual(net.beliefs)


@inner
def _shift(net: Networks, moved: float, renewed: float) -> None:
    """Move a share of each cell to the next, and bring another share back to the usual. Beyond the map all is usual."""
    unseen = net.unseen
    usual = _usual(net.beliefs)
    last_row, last_column = net.beliefs.rows - 1, net.beliefs.columns - 1
    kept = (1 - moved) * (1 - renewed)
    moved *= 1 - renewed
    fresh = usual * renewed
    for row in range(last_row + 1):
        for column in range(last_column + 1):
            # Each heading is swept from its far side, so that it reads a neighbour that has yet to change.
            east = unseen[row, column + 1, WESTWARD] if column < last_column else usual
            north = unseen[row + 1, column, SOUTHWARD] if row < last_row else usual
            unseen[row, column, WESTWARD] = kept * unseen[row, column, WESTWARD] + moved * east + fresh
            unseen[row, column, SOUTHWARD] = kept * unseen[row, column, SOUTHWARD] + moved * north + fresh
            r, c = last_row - row, last_column - column
            west = unseen[r, c - 1, EASTWARD] if c > 0 else usual
            south = unseen[r - 1, c, NORTHWARD] if r > 0 else usual
            unseen[r, c, EASTWARD] = kept * unseen[r, c, EASTWARD] + moved * west + fresh
            unseen[r, c, NORTHWARD] = kept * unseen[r, c, NORTHWARD] + moved * south + fresh


@inner
def flow(net: Networks, dt: float) -> None:
    """Let time pass."""
    beliefs = net.beliefs
    cells = beliefs.drift_speed * dt / beliefs.cell
    if cells > max(beliefs.rows, beliefs.columns):
        know_nothing(net)
        return
    n_parts = math.ceil(cells)
    for _ in range(n_parts):
        _shift(net, cells / n_parts, 1 - math.exp(-beliefs.surprise_rate * dt / n_parts))


@inner
def cell_of(beliefs: Record, east: float, north: float) -> tuple[int, int]:
    """The row and column of a point, which may lie beyond the map."""
    return math.floor((north - beliefs.south) / beliefs.cell), math.floor((east - beliefs.west) / beliefs.cell)


@inner
def in_cell(net: Networks, row: int, column: int) -> float:
    """The expected number of unseen targets in a cell of the map."""
    unseen = net.unseen
    return unseen[row, column, 0] + unseen[row, column, 1] + unseen[row, column, 2] + unseen[row, column, 3]


@inner
def density_at(net: Networks, east: float, north: float) -> float:
    """Per m²."""
    beliefs = net.beliefs
    row, column = cell_of(beliefs, east, north)
    if 0 <= row < beliefs.rows and 0 <= column < beliefs.columns:
        return max(in_cell(net, row, column) / beliefs.cell**2, LEAST_SHARE * beliefs.usual_density)
    return beliefs.usual_density


@inner
def cells_around(beliefs: Record, east: float, north: float, reach: float) -> tuple[int, int, int, int]:
    """The first and the end row, and the first and the end column, of the cells whose centres may be within reach."""
    reach -= beliefs.cell / 2
    first_row, first_column = cell_of(beliefs, east - reach, north - reach)
    last_row, last_column = cell_of(beliefs, east + reach, north + reach)
    return (
        max(first_row, 0),
        min(last_row + 1, beliefs.rows),
        max(first_column, 0),
        min(last_column + 1, beliefs.columns),
    )


@inner
def chance_in_cell(net: Networks, node: Record, row: int, column: int) -> float:
    """That a node hears an unseen target in a cell."""
    beliefs = net.beliefs
    east = beliefs.west + (column + 0.5) * beliefs.cell - node.east
    north = beliefs.south + (row + 0.5) * beliefs.cell - node.north
    place = (east * east + north * north) * (N_CHANCES / (FARTHEST * net.model.sensing_range) ** 2)
    return net.chances[int(place)] if place < N_CHANCES else 0.0


@inner
def clear_around(net: Networks, node: Record, share_heard: float) -> float:
    """A node has listened, so only what it may have missed stays. Returns how many it was expected to hear."""
    expected = 0.0
    reach = FARTHEST * net.model.sensing_range
    first_row, end_row, first_column, end_column = cells_around(net.beliefs, node.east, node.north, reach)
    for row in range(first_row, end_row):
        for column in range(first_column, end_column):
            chance = share_heard * chance_in_cell(net, node, row, column)
            expected += chance * in_cell(net, row, column)
            for heading in range(N_HEADINGS):
                net.unseen[row, column, heading] *= 1 - chance
    return expected


@inner
def take_back(net: Networks, east: float, north: float, spread: float, existence: float) -> None:
    """Put a track that is given up back on the map, evenly over a square of its spread."""
    beliefs = net.beliefs
    reach = max(min(spread, net.model.sensing_range), beliefs.cell)
    first_row, end_row, first_column, end_column = cells_around(beliefs, east, north, reach)
    share = existence * (beliefs.cell / (2 * reach)) ** 2 / N_HEADINGS
    for row in range(first_row, end_row):
        for column in range(first_column, end_column):
            for heading in range(N_HEADINGS):
                net.unseen[row, column, heading] += share


@inner
def in_field(net: Networks) -> float:
    """The expected number of unseen targets in the field."""
    total = 0.0
    per_cell = net.model.sensing_range / net.beliefs.cell
    for row in range(net.beliefs.rows):
        for column in range(net.beliefs.columns):
            total += in_cell(net, row, column) * min(max(0.5 - net.outside[row, column] * per_cell, 0.0), 1.0)
    return total
