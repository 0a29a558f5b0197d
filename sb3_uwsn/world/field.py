"""The nodes as they really are: layout, current, drift and faults, and a grid that finds those near the target."""

import math

from sb3_uwsn.jit import Record, inner
from sb3_uwsn.world import noise
from sb3_uwsn.world.truth import Worlds

N_WAVES = 24
"""A persistent error is a sum of this many waves."""


@inner
def cell_at(nature: Record, east: float, north: float) -> tuple[int, int]:
    """The column and row of the grid cell nearest to a point."""
    column = (east - nature.centre_east + nature.width / 2) / nature.cell
    row = (north - nature.centre_north + nature.height / 2) / nature.cell
    return int(min(max(column, 0.0), nature.columns - 1.0)), int(min(max(row, 0.0), nature.rows - 1.0))


@inner
def lay_out(world: Worlds) -> None:
    """Place the episode's nodes, and sort them by cell."""
    nature = world.nature
    nodes = world.nodes
    starts = world.cell_start
    fixed = world.fixed_positions
    key = noise.split(world.truth.key, noise.LAYOUT)
    for cell in range(len(starts)):
        starts[cell] = 0
    for i in range(len(nodes)):
        node = nodes[i]
        if len(fixed) > 0:
            node.east, node.north, node.depth = fixed[i, 0], fixed[i, 1], fixed[i, 2]
        else:
            node.east = nature.centre_east + nature.width * (noise.uniform(key, 3 * i) - 0.5)
            node.north = nature.centre_north + nature.height * (noise.uniform(key, 3 * i + 1) - 0.5)
        if len(fixed) == 0 or math.isnan(node.depth):
            node.depth = noise.between(key, 3 * i + 2, nature.shallowest, nature.deepest)
        node.drift_east = node.drift_north = 0.0
        node.drift_since = -math.inf  # so that its first offset is a draw from the stationary law
        column, row = cell_at(nature, node.east, node.north)
        starts[row * nature.columns + column] += 1
    # A counting sort: each cell's count becomes its end, and then moves back to its start.
    for cell in range(1, len(starts)):
        starts[cell] += starts[cell - 1]
    for i in range(len(nodes)):
        column, row = cell_at(nature, nodes[i].east, nodes[i].north)
        starts[row * nature.columns + column] -= 1
        world.by_cell[starts[row * nature.columns + column]] = i


@inner
def carry(world: Worlds, duration: float) -> None:
    """Move every node with the current, and with a velocity of its own that it keeps through the episode."""
    nature = world.nature
    key = noise.split(world.truth.key, noise.CURRENT)
    spread = nature.current_spread
    for i in range(len(world.nodes)):
        node = world.nodes[i]
        node.east += duration * (nature.current_east + noise.between(key, 2 * i, -spread, spread))
        node.north += duration * (nature.current_north + noise.between(key, 2 * i + 1, -spread, spread))


@inner
def cells_in_reach(nature: Record, truth: Record) -> tuple[int, int, int, int]:
    """The western and eastern column, and the southern and northern row, of the cells whose nodes may hear the target.

    The grid holds the nodes where they were laid. So it is searched up the current, as widely as they may have spread.
    """
    east = truth.east - nature.current_east * truth.time
    north = truth.north - nature.current_north * truth.time
    reach = nature.reach + nature.current_spread * truth.time
    first_column, first_row = cell_at(nature, east - reach, north - reach)
    last_column, last_row = cell_at(nature, east + reach, north + reach)
    return first_column, last_column, first_row, last_row


@inner
def drift(world: Worlds, index: int) -> None:
    """Bring a node's wandering up to the present, by an exact Ornstein-Uhlenbeck step."""
    nature = world.nature
    truth = world.truth
    node = world.nodes[index]
    key = noise.split(noise.split(truth.key, noise.DRIFT), truth.tick)
    kept = math.exp((node.drift_since - truth.time) / nature.drift_time)
    fresh = math.sqrt(nature.drift_variance * (1 - kept * kept))
    node.drift_east = kept * node.drift_east + fresh * noise.normal(key, 2 * index)
    node.drift_north = kept * node.drift_north + fresh * noise.normal(key, 2 * index + 1)
    node.drift_since = truth.time


@inner
def has_failed(nature: Record, truth: Record, index: int) -> bool:
    """Whether a node has reached the end of its exponentially distributed life."""
    luck = noise.uniform(noise.split(truth.key, noise.FAULTS), 4 * index)
    return luck > math.exp(-nature.failure_rate * truth.time)


@inner
def true_bias(nature: Record, truth: Record, index: int) -> float:
    """A node's standing compass bias in this episode, rad."""
    key = noise.split(truth.key, noise.FAULTS)
    if noise.uniform(key, 4 * index + 1) >= nature.biased_share:
        return 0.0
    size = noise.between(key, 4 * index + 2, nature.least_bias, nature.most_bias)
    return math.copysign(size, noise.uniform(key, 4 * index + 3) - 0.5)


@inner
def persistent_error(nature: Record, truth: Record, index: int) -> float:
    """The slowly changing error of a node's bearings now, rad.

    Waves of random phase whose frequencies follow Cauchy's law have the correlation ``exp(-lag / persistent_time)``, as
    an Ornstein-Uhlenbeck process has. Unlike that process they need no memory, so a node that sleeps costs nothing.
    """
    key = noise.split(noise.split(truth.key, noise.PERSISTENCE), index)
    total = 0.0
    for wave in range(N_WAVES):
        quantile = (wave + noise.uniform(key, 2 * wave)) / N_WAVES
        frequency = math.tan(quantile * math.pi / 2) / nature.persistent_time
        total += math.cos(frequency * truth.time + 2 * math.pi * noise.uniform(key, 2 * wave + 1))
    return nature.persistent_sd * math.sqrt(2 / N_WAVES) * total
